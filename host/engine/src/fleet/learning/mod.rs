//! Learns from runs: a fading record for each class on each node, and for each node itself.
//!
//! Only arithmetic is used, since `exp` and `ln` differ between machines in their last digits.

mod estimate;
mod experience;
mod heat;
mod records;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use estimate::Profile;
pub(crate) use estimate::{Estimate, Profiles, Scope};
pub(crate) use experience::Experience;
pub use heat::HeatWatch;

use crate::base::{Timestamp, limits};
use crate::fleet::{Fleet, Node, NodeId};
use crate::model::change::ChangeError;
use crate::model::spec::{ExperienceSpec, ProfileSpec, Run, Tallies, Tally};

/// What is left of a sample after a minute: half after six hours.
const LEFT_AFTER_A_MINUTE: f64 = 0.998_076_443_575_628_7;
/// A pair's older samples make way past this many, so that a long record cannot hide a change.
const MOST_SAMPLES: f64 = 20.0;

/// How many of a class's records are revised when it learns from a run.
const REVISED_PER_RUN: usize = 64;

/// Indices into [`Tallies::each`].
const FAILURES: usize = 0;
const HEAT: usize = 1;
const THROUGHPUT: usize = 2;
const SECONDS: usize = 3;

/// A tally for each measure: failures, heat, throughput and seconds.
type Measures = [Tally; 4];

/// What has been seen of a class on a node, or of a node itself, faded up to `minute`. `excess` is
/// how far that lies above what is usual for the class.
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    minute: i64,
    seen: Measures,
    excess: Measures,
}

impl Tally {
    fn times(self, factor: f64) -> Self {
        Self { samples: self.samples * factor, sum: self.sum * factor }
    }

    fn plus(self, other: Self) -> Self {
        Self { samples: (self.samples + other.samples).max(0.0), sum: self.sum + other.sum }
    }

    /// `None` if there are next to no samples, as where sums have cancelled but for rounding.
    fn mean(self) -> Option<f64> {
        (self.samples > 1e-4).then(|| self.sum / self.samples)
    }
}

fn sum(a: Measures, b: Measures, sign: f64) -> Measures {
    std::array::from_fn(|at| a[at].plus(b[at].times(sign)))
}

/// A measure against its usual value: more failures or degrees, or a share more speed.
fn above(measure: usize, own: f64, usual: f64) -> f64 {
    let gain = |ratio: f64| if ratio.is_nan() { 0.0 } else { ratio.min(10.0) - 1.0 };
    match measure {
        THROUGHPUT => gain(own / usual),
        SECONDS => gain(usual / own),
        _ => own - usual,
    }
}

impl Record {
    /// The record, faded up to `minute`. The power is worked out by repeated squaring.
    fn at(self, minute: i64) -> Self {
        if minute <= self.minute {
            return self;
        }
        let mut left = 1.0;
        let mut step = LEFT_AFTER_A_MINUTE;
        let mut minutes = minute - self.minute;
        while minutes > 0 {
            if minutes % 2 == 1 {
                left *= step;
            }
            step *= step;
            minutes /= 2;
        }
        let faded = |tallies: Measures| tallies.map(|tally| tally.times(left));
        Self { minute, seen: faded(self.seen), excess: faded(self.excess) }
    }

    fn note(&mut self, run: &Run) {
        // A run that failed says nothing of speed.
        let speed =
            |value: Option<f64>| value.filter(|&amount| amount > 0.0 && run.success != Some(false));
        let failed = run.success.map(|success| f64::from(u8::from(!success)));
        let values = [
            failed,
            run.temp_rise,
            speed(run.throughput),
            speed(run.duration.map(|duration| duration.seconds())),
        ];
        for (tally, value) in self.seen.iter_mut().zip(values) {
            if let Some(sum) = value {
                *tally = tally.plus(Tally { samples: 1.0, sum });
                *tally = tally.times((MOST_SAMPLES / tally.samples).min(1.0));
            }
        }
    }

    /// `all` is what its class has seen on every node, this one included.
    fn excess_over(&self, all: Measures) -> Measures {
        let elsewhere = sum(all, self.seen, -1.0);
        std::array::from_fn(|measure| {
            // A class that has run nowhere else is taken to work there.
            let fallback = if measure == FAILURES { Some(0.0) } else { None };
            let usual = elsewhere[measure].mean().or(fallback);
            let (Some(own), Some(usual)) = (self.seen[measure].mean(), usual) else {
                return Tally::default();
            };
            let samples = self.seen[measure].samples;
            Tally { samples, sum: samples * above(measure, own, usual) }
        })
    }

    fn to_spec(self, class: Option<&str>, node: &str) -> ExperienceSpec {
        ExperienceSpec {
            workload: class.map(str::to_owned),
            node: node.to_owned(),
            at: Timestamp::from_unix_ms(self.minute * 60_000),
            seen: Tallies::of(self.seen),
            excess: Tallies::of(self.excess),
        }
    }
}

fn matches((class, node): (Option<&str>, Option<&str>), own: &str, on: Option<&str>) -> bool {
    class.is_none_or(|wanted| wanted == own) && node.is_none_or(|wanted| Some(wanted) == on)
}

impl Fleet {
    /// Runs that end together are cheaper to learn from together.
    pub(crate) fn learn(&mut self, runs: &[Run], now: Timestamp) -> Result<(), ChangeError> {
        for run in runs {
            run.check()?;
            self.require_node(&run.node)?;
        }
        for runs in runs.chunk_by(|a, b| a.class == b.class) {
            self.learn_class(runs, now.minute());
        }
        Ok(())
    }

    fn learn_class(&mut self, runs: &[Run], minute: i64) {
        self.estimates = Arc::default();
        let class = runs[0].class.as_str();
        let mut nodes = BTreeMap::<Arc<str>, Record>::new();
        let known = self.experience.class(class).map(|known| &known.nodes);
        for run in runs {
            let (node, old) = match known.and_then(|records| records.get(&run.node)) {
                Some((node, old)) => (node.clone(), *old),
                None => (self.shared_name(&run.node), Record { minute, ..Record::default() }),
            };
            nodes.entry(node).or_insert(old.at(minute)).note(run);
        }
        self.experience.put(class, minute, nodes.clone());
        let Some(learned) = self.experience.class(class) else { return };
        let known = &learned.nodes;

        // The runs shift what is usual for the class, and so what each of its nodes is to blame
        // for. Some after the first in name order are looked at, so that the cost of a run has a
        // bound.
        let first = Arc::<str>::from(runs[0].node.as_str());
        let around = known.around(&first);
        let others = around.filter(|(node, _)| !nodes.contains_key(*node));
        let others = others.take((known.len() - nodes.len()).min(REVISED_PER_RUN - 1));
        let own = nodes.iter().map(|(node, record)| (node.clone(), *record, true));
        let records: Vec<_> = own
            .chain(others.map(|(node, record)| (node.clone(), record.at(minute), false)))
            .collect();
        let all = learned.all().at(minute).seen;
        let mut revised = Vec::new();
        for (node, record, is_own) in records {
            let excess = record.excess_over(all);
            let shift = |at: usize| {
                (excess[at].sum - record.excess[at].sum)
                    .abs()
                    .max((excess[at].samples - record.excess[at].samples).abs())
            };
            // Tiny shifts are left for later, or every run would rewrite every node.
            if is_own || (0..4).any(|at| shift(at) > 0.05) {
                self.amend(&node, minute, record.excess, excess);
                revised.push((node, Record { excess, ..record }));
            }
        }
        self.experience.put(class, minute, revised);
        self.experience.prune(minute);
    }

    /// The fleet's own copy of a node's name, so that a record needs none.
    fn shared_name(&self, node: &str) -> Arc<str> {
        self.node_ids.shared_name(node).unwrap_or_else(|| node.into())
    }

    /// Replaces one class's part of a node's own record.
    fn amend(&mut self, node: &str, minute: i64, old: Measures, new: Measures) {
        let Some(id) = self.node_id(node) else { return };
        let record = self
            .node(id)
            .record
            .as_deref()
            .map_or(Record { minute, ..Record::default() }, |record| record.at(minute));
        self.set_record(
            id,
            Some(Record { excess: sum(sum(record.excess, new, 1.0), old, -1.0), ..record }),
        );
    }

    fn set_record(&mut self, node: NodeId, record: Option<Record>) {
        self.experience.of_nodes |= record.is_some();
        self.set_node_record(node, record);
    }

    pub fn has_profile(&self, profile: &ProfileSpec) -> bool {
        self.profiles.get(&(profile.workload.clone(), profile.node.clone())) == Some(profile)
    }

    /// Whether there is anything to forget.
    pub fn knows_of(&self, class: Option<&str>, node: Option<&str>) -> bool {
        let of_node = |candidate: &Node| {
            candidate.record.is_some() && node.is_none_or(|name| name == candidate.spec.name)
        };
        self.profiles.keys().any(|(own, on)| matches((class, node), own, on.as_deref()))
            || self.experience.all().any(|(own, on, _)| matches((class, node), own, Some(on)))
            || (class.is_none() && self.nodes().any(of_node))
    }

    /// Drops the given and the learned profiles that match.
    pub(crate) fn forget(&mut self, class: Option<&str>, node: Option<&str>, now: Timestamp) {
        let matches = |own: &str, on: Option<&str>| matches((class, node), own, on);
        let given: Vec<_> =
            self.profiles.keys().filter(|(own, on)| matches(own, on.as_deref())).cloned().collect();
        for key in &given {
            self.profiles.remove(key);
        }
        let learned = self.experience.all().filter(|(own, on, _)| matches(own, Some(on)));
        let learned: Vec<_> =
            learned.map(|(class, node, _)| (class.clone(), node.clone())).collect();
        for (class, node) in learned {
            if let Some(record) = self.experience.remove(&class, &node) {
                self.amend(
                    &node,
                    now.minute(),
                    record.at(now.minute()).excess,
                    Measures::default(),
                );
            }
        }
        let nodes: Vec<NodeId> = match (class, node) {
            (Some(_), _) => Vec::new(),
            (None, Some(node)) => self.node_id(node).into_iter().collect(),
            (None, None) => (0..self.node_count()).map(NodeId::at).collect(),
        };
        for node in nodes {
            self.set_record(node, None);
        }
    }

    pub(crate) fn put_experience(&mut self, spec: ExperienceSpec) -> Result<(), ChangeError> {
        spec.check()?;
        let node = self.require_node(&spec.node)?;
        let record =
            Record { minute: spec.at.minute(), seen: spec.seen.each(), excess: spec.excess.each() };
        match spec.workload {
            Some(class) => {
                limits::at_most(self.experience.len() + 1, limits::LEARNED_PAIRS, "learned pairs")?;
                self.experience.put(&class, record.minute, [(spec.node.into(), record)]);
            }
            None => self.set_record(node, Some(record)),
        }
        Ok(())
    }

    pub(crate) fn experience_specs(&self) -> Vec<ExperienceSpec> {
        let nodes = self
            .nodes_by_name()
            .filter_map(|node| Some(node.record.as_deref()?.to_spec(None, &node.spec.name)));
        let pairs =
            self.experience.all().map(|(class, node, record)| record.to_spec(Some(class), node));
        nodes.chain(pairs).collect()
    }
}
