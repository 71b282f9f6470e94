//! Everything known about one node.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::Touched;
use super::forecast::Forecast;
use super::ledger::{Ledger, position};
use super::sample::Sample;
use crate::base::{Reading, Span, Timestamp, limits};
use crate::fleet::learning::Record;
use crate::model::spec::{Devices, FailedMoves, Moved, NodeSpec, SampledAt, Size, WorkloadSpec};

/// A node's record: its declaration, its ledger, its metrics and the replicas on it.
#[derive(Clone)]
pub(crate) struct Node {
    /// As declared, less its metrics, which are in `samples`.
    pub spec: Arc<NodeSpec>,
    pub ledger: Ledger,
    /// What has been learned of the node itself.
    pub record: Option<Box<Record>>,
    /// In order of name.
    samples: Vec<Sample>,
    /// In order of workload and replica.
    residents: Vec<Resident>,
    /// In the same order.
    standbys: Vec<Standby>,
    /// Worked out on first use, and dropped when the ledger changes.
    forecast: OnceLock<Arc<Forecast>>,
}

/// A replica on this node.
#[derive(Clone)]
pub(crate) struct Resident {
    /// With the replica's own size, if that lags behind.
    pub workload: Arc<WorkloadSpec>,
    pub replica: u32,
    pub devices: Devices,
    pub placed_at: Option<Timestamp>,
    /// When it should end, if its duration is known.
    pub ends_at: Option<Timestamp>,
    pub placed_by: Option<Arc<str>>,
    pub role: Role,
    /// On the node that it is on, or going to.
    pub ties: Option<Arc<Ties>>,
}

/// Whether a replica is staying on a node, or migrating to or from it. A migrating replica is a
/// resident of both its nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Settled,
    Arriving,
    Leaving,
}

/// The parts of an allocation that most have none of.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Ties {
    pub standby: Option<String>,
    pub from: Option<String>,
    pub from_standby: Option<String>,
    pub size: Option<Arc<Size>>,
    pub from_size: Option<Arc<Size>>,
    pub learned_duration: Option<Span>,
    pub moved: Option<Moved>,
    pub failed_moves: Option<FailedMoves>,
}

/// A replica that this node would take over.
#[derive(Clone)]
pub(crate) struct Standby {
    pub workload: Arc<WorkloadSpec>,
    pub replica: u32,
    pub primary: Arc<str>,
}

impl Resident {
    pub fn is_preemptible(&self) -> bool {
        self.role == Role::Settled && self.workload.is_preemptible()
    }

    /// Whether a pass may move it, or evict it to place it anew.
    pub fn is_movable(&self) -> bool {
        self.role == Role::Settled && self.workload.is_movable()
    }

    /// Whether it is evicted if its node is overbooked, or holds a replica that it must avoid.
    pub fn gives_way(&self) -> bool {
        self.is_movable() && !self.workload.ignored_during_execution
    }

    pub fn is_leaving(&self) -> bool {
        self.role == Role::Leaving
    }
}

impl Node {
    pub fn new(mut spec: NodeSpec, now: Timestamp) -> Result<Self, String> {
        spec.check()?;
        let ledger = Ledger::new(&spec)?;
        let mut samples = Vec::with_capacity(spec.metrics.len());
        for (metric, value) in std::mem::take(&mut spec.metrics) {
            let given_at = spec.sampled_at(&metric);
            let reading = Reading { value, at: given_at.unwrap_or(now).min(now), window: None };
            let sample = Sample::new(metric.into(), reading, &[]);
            samples.push(Sample { is_dated: given_at.is_some(), ..sample });
        }
        spec.metrics_at = None;
        Ok(Self {
            spec: Arc::new(spec),
            ledger,
            record: None,
            samples,
            residents: Vec::new(),
            standbys: Vec::new(),
            forecast: OnceLock::new(),
        })
    }

    pub fn to_spec(&self) -> NodeSpec {
        let named = |sample: &Sample| sample.metric.to_string();
        let times: BTreeMap<String, Timestamp> = self
            .samples
            .iter()
            .filter(|sample| sample.is_dated)
            .map(|sample| (named(sample), sample.at))
            .collect();
        let metrics_at = match times.values().next() {
            None => None,
            Some(&first)
                if self.samples.iter().all(|sample| sample.is_dated && sample.at == first) =>
            {
                Some(SampledAt::All(first))
            }
            Some(_) => Some(SampledAt::Each(times)),
        };
        let metrics = self.samples.iter().map(|sample| (named(sample), sample.reported)).collect();
        NodeSpec { metrics, metrics_at, ..NodeSpec::clone(&self.spec) }
    }

    pub fn sample(&self, metric: &str) -> Option<&Sample> {
        self.sample_position(metric).ok().map(|at| &self.samples[at])
    }

    fn sample_position(&self, metric: &str) -> Result<usize, usize> {
        position(&self.samples, |sample| &sample.metric, metric)
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// Leaves out the impossible ones.
    pub fn readings(&self) -> impl Iterator<Item = (&str, &str, f64, Timestamp)> {
        let possible = self.samples.iter().filter(|sample| sample.is_possible());
        possible.map(|sample| (self.spec.name.as_str(), &*sample.metric, sample.value, sample.at))
    }

    /// Takes in a reading, unless it has a newer one.
    pub(super) fn record(
        &mut self,
        metric: &str,
        reading: Reading,
        now: Timestamp,
    ) -> Result<Touched, String> {
        match self.sample_position(metric) {
            Ok(index) => {
                let old = &self.samples[index];
                if !reading.replaces(old.at, now) {
                    return Ok(Touched::NOTHING);
                }
                let new = Sample::new(old.metric.clone(), reading, &self.residents);
                let is_same =
                    old.value.to_bits() == new.value.to_bits() && old.cpu_since == new.cpu_since;
                self.samples[index] = new;
                if is_same {
                    return Ok(Touched::NOTHING);
                }
            }
            Err(index) => {
                limits::at_most(self.samples.len() + 1, limits::KEYS, "metrics on one node")?;
                self.samples.insert(index, Sample::new(metric.into(), reading, &self.residents));
            }
        }
        Ok(Touched::metric(metric))
    }

    pub fn residents(&self) -> &[Resident] {
        &self.residents
    }

    pub fn forecast(&self) -> &Forecast {
        self.forecast.get_or_init(|| Arc::new(Forecast::new(&self.ledger, &self.residents)))
    }

    pub(super) fn drop_forecast(&mut self) {
        self.forecast.take();
    }

    pub fn position(&self, workload: &str, replica: u32) -> Result<usize, usize> {
        let key = (workload, replica);
        self.residents.binary_search_by(|resident| {
            (resident.workload.name.as_str(), resident.replica).cmp(&key)
        })
    }

    pub fn resident(&self, workload: &str, replica: u32) -> Option<&Resident> {
        self.residents.get(self.position(workload, replica).ok()?)
    }

    pub fn hosts(&self, workload: &str) -> bool {
        let (Ok(at) | Err(at)) = self.position(workload, 0);
        self.residents.get(at).is_some_and(|resident| resident.workload.name == workload)
    }

    pub fn standbys(&self) -> &[Standby] {
        &self.standbys
    }

    fn standby_position(&self, workload: &str, replica: u32) -> Result<usize, usize> {
        self.standbys.binary_search_by(|standby| {
            (standby.workload.name.as_str(), standby.replica).cmp(&(workload, replica))
        })
    }

    pub(super) fn stand_by(&mut self, standby: Standby) {
        self.ledger.stand_by(&standby.workload, &standby.primary, true);
        let (Ok(at) | Err(at)) = self.standby_position(&standby.workload.name, standby.replica);
        self.standbys.insert(at, standby);
    }

    pub(super) fn stand_down(&mut self, workload: &str, replica: u32) {
        if let Ok(at) = self.standby_position(workload, replica) {
            let Standby { workload, primary, .. } = self.standbys.remove(at);
            self.ledger.stand_by(&workload, &primary, false);
        }
    }

    /// Puts another value in place of a sample's, and leaves its time.
    pub(super) fn revise(&mut self, metric: &str, value: f64) -> Touched {
        if let Ok(index) = self.sample_position(metric) {
            self.samples[index].value = value;
        }
        Touched::metric(metric)
    }

    /// Takes a replica in, whether or not it fits. It is given any devices that it does not name.
    pub(super) fn admit(&mut self, mut resident: Resident) {
        for (resource, picked) in self.ledger.pick_devices(&resident.workload) {
            resident.devices.entry(resource).or_insert(picked);
        }
        resident.devices.retain(|_, held| !held.is_empty());
        self.ledger.take(&resident.workload, &resident.devices);
        for sample in &mut self.samples {
            sample.cpu_since += sample.unseen_cpu(&resident);
        }
        // A fleet is loaded in this order, and a search would miss the CPU's cache at each step.
        if self.residents.last().is_none_or(|last| last.workload.name < resident.workload.name) {
            self.residents.push(resident);
            return;
        }
        let (Ok(at) | Err(at)) = self.position(&resident.workload.name, resident.replica);
        self.residents.insert(at, resident);
    }

    /// Takes in the replicas and standbys of the node as it was. Replicas keep their devices where
    /// they can.
    pub(super) fn inherit(&mut self, old: &Self) {
        // A declaration carries a sample's value and time, but not its window.
        for sample in &mut self.samples {
            let same = old.sample(&sample.metric).filter(|known| known.at == sample.at);
            sample.window = same.and_then(|known| known.window);
        }
        let (keeping, losing): (Vec<_>, Vec<_>) =
            old.residents.iter().cloned().partition(|resident| {
                !resident.devices.is_empty()
                    && self.ledger.check_devices(&resident.workload, &resident.devices).is_ok()
            });
        let losing =
            losing.into_iter().map(|resident| Resident { devices: Devices::new(), ..resident });
        for resident in keeping.into_iter().chain(losing) {
            self.admit(resident);
        }
        for standby in &old.standbys {
            self.stand_by(standby.clone());
        }
        self.record = old.record.clone();
    }

    pub(super) fn release(&mut self, workload: &str, replica: u32) {
        let Ok(at) = self.position(workload, replica) else { return };
        let resident = self.residents.remove(at);
        self.ledger.give_back(&resident.workload, &resident.devices);
        for sample in &mut self.samples {
            sample.cpu_since -= sample.unseen_cpu(&resident);
        }
    }
}
