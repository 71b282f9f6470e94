//! The state that requests read, and the telemetry that flows into it beside the log.
//!
//! A sample is visible as soon as it is accepted, whatever the writer is busy with. The writer's
//! next state is given the samples that arrived meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use billet_engine::spec::Labels;
use billet_engine::{Reading, Span, Timestamp};
use billet_store::Revision;
use tokio::sync::watch;

use super::sample::targets;
use crate::base::{Problem, clock, limits, lock};
use crate::state::{Sample, State};

/// The latest reading, by its subject and its metric.
type Readings<K> = BTreeMap<(K, String), Reading>;

/// The samples that the writer, the store or the other servers do not have yet.
#[derive(Default)]
struct Telemetry {
    /// By node and metric, since the writer last took its copy of the state.
    unseen: Readings<String>,
    selected: Readings<Labels>,
    unsaved: bool,
    /// The revision that was current when a sample last came without a commit.
    sampled_in: Option<Revision>,
    /// Absent if there are no other servers.
    unshared: Option<Unshared>,
}

/// What the other servers have yet to be told of.
#[derive(Default)]
struct Unshared {
    nodes: BTreeSet<String>,
    selectors: bool,
}

/// The current state. Reading it takes no lock.
pub struct Published {
    state: ArcSwap<State>,
    /// Also orders every change to `state`.
    telemetry: Mutex<Telemetry>,
    pub revision: watch::Sender<Revision>,
}

fn keep_newer<K: Ord>(
    readings: &mut Readings<K>,
    key: (K, String),
    reading: Reading,
    now: Timestamp,
) {
    let kept = readings.entry(key).or_insert(reading);
    if reading.replaces(kept.at, now) {
        *kept = reading;
    }
}

impl Published {
    pub fn new(state: State, is_shared: bool) -> Self {
        let telemetry = Mutex::new(Telemetry {
            unshared: is_shared.then(Unshared::default),
            ..Telemetry::default()
        });
        let revision = watch::Sender::new(state.revision);
        Self { state: ArcSwap::from_pointee(state), telemetry, revision }
    }

    pub fn current(&self) -> Arc<State> {
        self.state.load_full()
    }

    /// Whether the state is still exactly as `revision` left it, with no telemetry since.
    pub fn is_as_of(&self, revision: Revision) -> bool {
        let telemetry = lock(&self.telemetry);
        self.current().revision == revision && telemetry.sampled_in != Some(revision)
    }

    /// The writer's copy to build on.
    pub fn begin(&self) -> State {
        let mut telemetry = lock(&self.telemetry);
        telemetry.unseen.clear();
        State::clone(&self.current())
    }

    /// `declared` names the nodes that joined or changed, which selectors may now cover.
    pub fn publish(&self, mut state: State, declared: &[String]) {
        let mut telemetry = lock(&self.telemetry);
        let now = clock::now();
        // A node may have gone since its sample was accepted.
        for ((node, metric), &reading) in &telemetry.unseen {
            _ = state.fleet.record_readings(node, [(metric.as_str(), reading)], now);
        }
        for ((selector, metric), &reading) in &telemetry.selected {
            for node in declared {
                if state.fleet.has_labels(node, selector) {
                    _ = state.fleet.record_readings(node, [(metric.as_str(), reading)], now);
                }
            }
        }
        telemetry.unsaved |= !declared.is_empty();
        if !declared.is_empty() && state.revision == self.current().revision {
            telemetry.sampled_in = Some(state.revision);
        }
        let revision = state.revision;
        self.state.store(Arc::new(state));
        self.revision.send_if_modified(|last| std::mem::replace(last, revision) != revision);
    }

    /// Takes in all of the samples or none. Returns the names that are not nodes.
    pub fn record(&self, samples: &[Sample]) -> Result<Vec<String>, Problem> {
        let unknown = self.take_in(samples)?;
        if let Some(unshared) = &mut lock(&self.telemetry).unshared {
            let state = self.current();
            let nodes = samples.iter().filter_map(|sample| sample.node.as_ref());
            unshared
                .nodes
                .extend(nodes.filter(|node| state.nodes.contains_key(node.as_str())).cloned());
            unshared.selectors |= samples.iter().any(|sample| sample.selector.is_some());
        }
        Ok(unknown)
    }

    /// A node that is declared as it was, but for its metrics, makes no commit.
    pub fn note_declared(&self, nodes: &[String]) {
        if let Some(unshared) = &mut lock(&self.telemetry).unshared {
            unshared.nodes.extend(nodes.iter().cloned());
        }
    }

    /// Gives `send` what has changed since it last succeeded, if anything has.
    pub fn share(
        &self,
        send: impl FnOnce(&[Sample]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let Some(taken) = lock(&self.telemetry).unshared.as_mut().map(std::mem::take) else {
            return Ok(());
        };
        let mut samples = if taken.selectors { self.selector_samples() } else { Vec::new() };
        let state = self.current();
        samples.extend(taken.nodes.iter().flat_map(|node| Sample::all_of(&state.fleet, node)));
        if samples.is_empty() {
            return Ok(());
        }
        send(&samples).inspect_err(|_| {
            if let Some(unshared) = &mut lock(&self.telemetry).unshared {
                unshared.nodes.extend(taken.nodes);
                unshared.selectors |= taken.selectors;
            }
        })
    }

    /// As [`Self::record`], for samples that came from the store.
    pub fn take_in(&self, samples: &[Sample]) -> Result<Vec<String>, Problem> {
        for sample in samples {
            sample.check().map_err(Problem::bad_request)?;
        }
        let mut telemetry = lock(&self.telemetry);
        let mut state = State::clone(&self.current());
        let now = clock::now();
        let mut recorded = Vec::new();
        let mut selected = Vec::new();
        let mut unknown = Vec::new();
        for sample in samples {
            let nodes = targets(&state.fleet, sample);
            if nodes.is_empty() {
                unknown.extend(sample.node.clone());
            }
            for node in &nodes {
                state.fleet.record_readings(node, sample.readings(now), now)?;
            }
            for (metric, reading) in sample.readings(now) {
                for node in &nodes {
                    recorded.push(((node.clone(), metric.to_owned()), reading));
                }
                if let Some(selector) = &sample.selector {
                    selected.push(((selector.clone(), metric.to_owned()), reading));
                }
            }
        }
        for (key, reading) in recorded {
            keep_newer(&mut telemetry.unseen, key, reading, now);
        }
        for (key, reading) in selected {
            keep_newer(&mut telemetry.selected, key, reading, now);
        }
        telemetry.sampled_in = Some(state.revision);
        telemetry.forget_oldest_selectors();
        telemetry.unsaved = true;
        self.state.store(Arc::new(state));
        Ok(unknown)
    }

    /// Moves each reading that is dated in the future back by the `step` that the clock has taken,
    /// so that it keeps its age; or to now, if the step is not known.
    pub fn redate(&self, step: Option<Span>) {
        let mut telemetry = lock(&self.telemetry);
        let before = self.current();
        let now = clock::now();
        let earlier = |reading: Reading| {
            let shifted =
                step.map(|step| Timestamp::from_unix_ms(reading.at.unix_ms() - step.ms()));
            Reading { at: shifted.unwrap_or(now).min(now), ..reading }
        };
        for reading in telemetry.selected.values_mut().filter(|reading| reading.at > now) {
            *reading = earlier(*reading);
        }
        let mut state = State::clone(&before);
        for node in before.fleet.node_names() {
            for (metric, reading) in
                before.fleet.reported(node).filter(|(_, reading)| reading.at > now)
            {
                // This cannot fail, since the node has the metric already.
                _ = state.fleet.record_readings(node, [(metric, earlier(reading))], now);
                telemetry.unseen.insert((node.to_owned(), metric.to_owned()), earlier(reading));
                telemetry.sampled_in = Some(state.revision);
                telemetry.unsaved = true;
            }
        }
        self.state.store(Arc::new(state));
    }

    /// After a restore, the samples that came with the old fleet must not reach the new one.
    pub fn forget_telemetry(&self) {
        let mut telemetry = lock(&self.telemetry);
        telemetry.selected.clear();
        telemetry.unseen.clear();
    }

    /// The samples by selector, which no node's record holds.
    pub fn selector_samples(&self) -> Vec<Sample> {
        let telemetry = lock(&self.telemetry);
        let selected = telemetry.selected.iter();
        selected
            .map(|((labels, metric), &reading)| Sample::of_selector(labels, metric, reading))
            .collect()
    }

    /// Samples that would rebuild all telemetry.
    pub fn samples(&self) -> Vec<Sample> {
        let mut samples = self.selector_samples();
        let state = self.current();
        for node in state.fleet.node_names() {
            samples.extend(Sample::all_of(&state.fleet, node));
        }
        samples
    }

    /// Sets whether telemetry has changed since it was saved, and returns whether it had.
    pub fn set_unsaved(&self, unsaved: bool) -> bool {
        std::mem::replace(&mut lock(&self.telemetry).unsaved, unsaved)
    }
}

impl Telemetry {
    fn forget_oldest_selectors(&mut self) {
        while self.selected.len() > limits::SELECTORS {
            let oldest = self
                .selected
                .iter()
                .min_by_key(|(_, reading)| reading.at)
                .map(|(key, _)| key.clone());
            if let Some(key) = oldest {
                self.selected.remove(&key);
            }
        }
    }
}
