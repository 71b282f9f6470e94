//! From records and given profiles to the figures that scorers read.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{FAILURES, HEAT, Measures, Record, SECONDS, THROUGHPUT, above};
use crate::base::{Span, Timestamp};
use crate::fleet::{Fleet, NodeId};
use crate::model::spec::{ProfileSpec, Tally};

/// What is expected of a pair counts for as much as this many of its own samples.
const PRIOR_SAMPLES: f64 = 2.0;
/// So a rise of 25 °C is the greatest thermal impact.
const POINTS_PER_DEGREE: f64 = 4.0;
/// A record with less than this left is as good as none.
const LEAST_SAMPLES: f64 = 0.01;

/// A profile as a scorer would be given it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Profile {
    /// The class; left out for a node's own record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// Left out for a class on a node that it knows nothing of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub thermal: f64,
    pub instability: f64,
    pub performance: f64,
    /// How many runs it rests on, each counting less as it ages.
    pub samples: f64,
}

/// Whose record an estimate rests on most: the class's, the node's, or that of the class on the
/// node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Class,
    Node,
    Pair,
}

/// How a class is expected to behave, on one node or anywhere.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub scope: Scope,
    pub thermal: f64,
    pub instability: f64,
    pub performance: f64,
    pub samples: f64,
}

/// One class's profiles.
#[derive(Default)]
pub(crate) struct Profiles {
    pub class: Option<Estimate>,
    /// For the nodes of which more is known than that, ascending.
    pub nodes: Vec<(NodeId, Estimate)>,
}

fn samples(tallies: &Measures) -> f64 {
    tallies.iter().map(|tally| tally.samples).fold(0.0, f64::max)
}

/// The mean of `tally`, drawn towards `prior` while it has few samples.
fn blend(tally: Tally, prior: f64) -> f64 {
    if tally.samples > 0.0 {
        (tally.sum + PRIOR_SAMPLES * prior) / (tally.samples + PRIOR_SAMPLES)
    } else {
        prior
    }
}

/// The first failures cost the most: a tenth of runs failing is 31, and half is 80.
fn instability(failure_rate: f64) -> f64 {
    let rate = failure_rate.clamp(0.0, 1.0);
    100.0 * 4.0 * rate / (1.0 + 3.0 * rate)
}

impl Estimate {
    const PAR: Self = Self {
        scope: Scope::Class,
        thermal: 0.0,
        instability: 0.0,
        performance: 1.0,
        samples: 0.0,
    };

    fn failure_rate(self) -> f64 {
        self.instability / (400.0 - 3.0 * self.instability)
    }

    fn given(
        scope: Scope,
        &ProfileSpec { thermal, instability, performance, .. }: &ProfileSpec,
    ) -> Self {
        Self { scope, thermal, instability, performance, samples: 0.0 }
    }

    /// Rounding keeps a record that fades from changing every score each minute.
    fn learned(self) -> Self {
        let round = |value: f64, most: f64, steps: f64| {
            // The cast is quicker than `round`, which is a call on most processors.
            (value.clamp(0.0, most) * steps + 0.5) as i64 as f64 / steps
        };
        Self {
            scope: self.scope,
            thermal: round(self.thermal, 100.0, 10.0),
            instability: round(self.instability, 100.0, 10.0),
            performance: round(self.performance, 1000.0, 1000.0),
            samples: round(self.samples, 1e15, 10.0),
        }
    }

    /// With what a node does to every class.
    fn on_node(self, excess: Measures) -> Self {
        Self {
            scope: Scope::Node,
            thermal: self.thermal + POINTS_PER_DEGREE * blend(excess[HEAT], 0.0),
            instability: instability(self.failure_rate() + blend(excess[FAILURES], 0.0).max(0.0)),
            performance: self.performance
                * (1.0 + blend(excess[THROUGHPUT].plus(excess[SECONDS]), 0.0)),
            samples: samples(&excess),
        }
        .learned()
    }

    /// With the samples in `seen`. Speed is measured against `usual`, where that is known.
    fn after(self, scope: Scope, seen: Measures, usual: Measures) -> Self {
        let gain = |measure: usize| {
            let (Some(own), Some(usual)) = (seen[measure].mean(), usual[measure].mean()) else {
                return Tally::default();
            };
            let samples = seen[measure].samples;
            Tally { samples, sum: samples * above(measure, own, usual) }
        };
        Self {
            scope,
            thermal: POINTS_PER_DEGREE * blend(seen[HEAT], self.thermal / POINTS_PER_DEGREE),
            instability: instability(blend(seen[FAILURES], self.failure_rate())),
            performance: 1.0 + blend(gain(THROUGHPUT).plus(gain(SECONDS)), self.performance - 1.0),
            samples: samples(&seen),
        }
        .learned()
    }
}

/// Each node counts at most once, so that the busiest does not stand for the whole class.
fn typical<'a>(records: impl Iterator<Item = &'a Record>) -> Measures {
    records.fold(Measures::default(), |all, record| {
        std::array::from_fn(|at| {
            all[at].plus(record.seen[at].times(1.0 / (record.seen[at].samples + 1.0)))
        })
    })
}

impl Fleet {
    pub(crate) fn profiles_of(&self, class: &str, now: Timestamp) -> Arc<Profiles> {
        let is_known =
            self.given_profiles(class).next().is_some() || self.experience.class(class).is_some();
        // No class is named "", and all classes that nothing is known of are alike.
        let key = (if is_known { class.to_owned() } else { String::new() }, now.minute());
        self.estimates.get(&key, || self.estimate(class, now.minute()))
    }

    /// The mean length of the class's successful runs, if outcomes have told of any.
    pub(crate) fn learned_duration(&self, class: &str) -> Option<Span> {
        let seconds = self.experience.class(class)?.all().seen[SECONDS].mean()?;
        Some(Span::from_ms((seconds * 1000.0).round() as i64))
    }

    fn given_profiles<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a ProfileSpec> {
        let from = self.profiles.range((class.to_owned(), None)..);
        from.map(|(_, profile)| profile).take_while(move |profile| profile.workload == class)
    }

    fn estimate(&self, class: &str, minute: i64) -> Profiles {
        let pairs = self
            .experience
            .of_class(class)
            .filter_map(|(node, record)| Some((self.node_id(node)?, record.at(minute))));
        let pairs: Vec<_> =
            pairs.filter(|(_, record)| samples(&record.seen) > LEAST_SAMPLES).collect();
        let usual = typical(pairs.iter().map(|(_, record)| record));
        let given = self.given_profiles(class).next().filter(|profile| profile.node.is_none());
        let mut own = given.map(|profile| Estimate::given(Scope::Class, profile));
        if !pairs.is_empty() {
            let learned =
                own.unwrap_or(Estimate::PAR).after(Scope::Class, usual, Measures::default());
            own = Some(
                Estimate {
                    samples: pairs.iter().map(|(_, record)| samples(&record.seen)).sum(),
                    ..learned
                }
                .learned(),
            );
        }
        if !self.experience.of_nodes
            && pairs.is_empty()
            && self.given_profiles(class).all(|profile| profile.node.is_none())
        {
            return Profiles { class: own, nodes: Vec::new() };
        }

        let base = own.unwrap_or(Estimate::PAR);
        let of_node = |record: &Record| {
            Some(record.at(minute).excess).filter(|tallies| samples(tallies) > LEAST_SAMPLES)
        };
        let mut by_node: Vec<Option<Estimate>> = self
            .nodes()
            .map(|node| Some(base.on_node(of_node(node.record.as_deref()?)?)))
            .collect();
        for profile in self.given_profiles(class) {
            if let Some(node) = profile.node.as_deref().and_then(|node| self.node_id(node)) {
                by_node[node.row()] = Some(Estimate::given(Scope::Pair, profile));
            }
        }
        for (node, record) in pairs {
            let slot = &mut by_node[node.row()];
            *slot = Some(slot.unwrap_or(base).after(Scope::Pair, record.seen, usual));
        }
        let rows = by_node.into_iter().enumerate();
        let nodes = rows.filter_map(|(row, estimate)| Some((NodeId::at(row), estimate?)));
        Profiles { class: own, nodes: nodes.collect() }
    }

    /// The nodes' own records, then each class's profile and those of its pairs; from the class
    /// `from` on.
    pub fn profiles(
        &self,
        from: Option<&str>,
        now: Timestamp,
    ) -> impl Iterator<Item = Profile> + use<'_> {
        let given = self.profiles.keys().map(|(class, _)| class.as_str());
        let learned = self.experience.all().map(|(class, ..)| &**class);
        let mut classes: BTreeSet<&str> = given.chain(learned).chain([""]).collect();
        classes.split_off(from.unwrap_or_default()).into_iter().flat_map(move |class| {
            let profiles = self.estimate(class, now.minute());
            let shown = profiles
                .nodes
                .iter()
                .filter(|(_, estimate)| class.is_empty() || estimate.scope == Scope::Pair);
            let mut all: Vec<_> = shown
                .map(|&(node, estimate)| (Some(self.name(node)), estimate))
                .chain(profiles.class.map(|estimate| (None, estimate)))
                .collect();
            all.sort_by_key(|&(node, _)| node);
            all.into_iter().map(
                move |(node, Estimate { thermal, instability, performance, samples, .. })| {
                    Profile {
                        workload: (!class.is_empty()).then(|| class.to_owned()),
                        node: node.map(str::to_owned),
                        thermal,
                        instability,
                        performance,
                        samples,
                    }
                },
            )
        })
    }
}
