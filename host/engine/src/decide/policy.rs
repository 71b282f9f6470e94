//! A policy: which scorers run, and how much each counts.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

pub use crate::model::policy::{
    Config, LimitsSpec, MetricAges, OnFault, PolicyError, PolicySpec, ScorerSpec, Unknown,
};

use crate::base::wording::unknown;
use crate::base::{Patience, Span, Timestamp, limits};
use crate::decide::decision::ScoreCache;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, Touched};
use crate::model::answer::PolicyId;
use crate::model::input::{Input, PairInput};
use crate::model::plugin::{Plugin, Setup};
use crate::model::spec::{Kind, WorkloadSpec, check_range};

/// A policy that is ready to decide: an immutable [`Description`], paired with a cache of the
/// scores that its plugins have given.
///
/// The pair travels together so that whoever keeps a policy keeps its cache warm. Its clones share
/// its plugins and its cache. It dereferences to its description.
#[derive(Clone)]
pub struct Policy {
    pub id: PolicyId,
    description: Description,
    cache: ScoreCache,
}

/// All that a policy's decisions depend on: its settings and its scorers. Deciding never changes
/// it.
#[derive(Clone)]
pub struct Description {
    pub(crate) max_metric_age: MetricAges,
    pub(crate) preemption: bool,
    pub(crate) reserve_after: Patience,
    pub(crate) scorers: Arc<[Scorer]>,
}

/// One use of a plugin in a policy: the configured plugin, what it reads, and how much it counts.
#[derive(Clone)]
pub(crate) struct Scorer {
    pub name: String,
    pub weight: f64,
    kinds: Vec<Kind>,
    /// What an unknown score counts as; `None` refuses the node.
    pub unknown: Option<f64>,
    pub on_fault: OnFault,
    pub lowest: f64,
    pub highest: f64,
    pub may_veto: bool,
    pub inputs: Vec<Input>,
    pub reason_inputs: Vec<Input>,
    pub plugin: Arc<dyn Plugin>,
    /// The parts of a node's record that its inputs follow.
    pub watches: Touched,
}

impl Policy {
    /// `start` is given each scorer's index, and returns its plugin, configured.
    pub fn new(
        name: String,
        digest: String,
        spec: &PolicySpec,
        mut start: impl FnMut(usize) -> Result<(Setup, Box<dyn Plugin>), String>,
    ) -> Result<Self, PolicyError> {
        spec.check()?;
        let mut scorers = Vec::with_capacity(spec.scorers.len());
        for (index, scorer) in spec.scorers.iter().enumerate() {
            let blame = |cause| spec.blame(index, cause);
            let (setup, plugin) = start(index).map_err(blame)?;
            scorers.push(Scorer::new(scorer, &setup, plugin).map_err(blame)?);
        }
        let cache = ScoreCache::new(scorers.len());
        let description = Description {
            max_metric_age: spec.max_metric_age.clone(),
            preemption: spec.preemption,
            reserve_after: spec.reserve_after.unwrap_or(Patience::After(Span::from_seconds(300))),
            scorers: scorers.into(),
        };
        Ok(Self { id: PolicyId { name, digest, version: None }, description, cache })
    }

    /// A policy with no scorers, for when only the filters have a say.
    pub fn blank() -> Self {
        Self::new(String::new(), String::new(), &PolicySpec::default(), |_| Err(String::new()))
            .expect("it has no scorer to start")
    }

    pub fn max_metric_age(&self, metric: &str) -> Span {
        self.max_metric_age.of(metric)
    }

    pub fn preempts(&self) -> bool {
        self.preemption
    }

    /// Whether outcomes can change its scores.
    pub fn reads_profiles(&self) -> bool {
        let mut inputs = self.scorers.iter().flat_map(|scorer| &scorer.inputs);
        inputs.any(|input| {
            matches!(input, Input::Pair(PairInput::Profile(_) | PairInput::ProfileScope))
        })
    }

    /// Has every node scored anew in every decision. The answers are the same.
    pub fn keeping_no_scores(self) -> Self {
        Self { cache: self.cache.disabled(), ..self }
    }

    /// The same plugins and kept scores, with other weights for some scorers.
    pub fn reweighted(&self, weights: &BTreeMap<String, f64>) -> Result<Self, String> {
        let mut scorers = self.scorers.to_vec();
        for (name, &weight) in weights {
            let Some(scorer) = scorers.iter_mut().find(|scorer| scorer.name == *name) else {
                let names: Vec<_> =
                    self.scorers.iter().map(|scorer| scorer.name.as_str()).collect();
                return Err(unknown("scorer", name, &names));
            };
            check_range(&format!("the weight of {name}"), weight, 0.0, limits::WEIGHT)?;
            scorer.weight = weight;
        }
        Ok(self.with_scorers(scorers.into()))
    }

    /// The same policy and kept scores, calling `plugins` in place of its own: one for each scorer.
    pub fn calling(&self, plugins: impl IntoIterator<Item = Arc<dyn Plugin>>) -> Self {
        let scorers = self.scorers.iter().zip(plugins);
        let scorers = scorers.map(|(scorer, plugin)| Scorer { plugin, ..scorer.clone() });
        self.with_scorers(scorers.collect())
    }

    /// Shares the cache, so `scorers` must give the same raw scores as its own.
    fn with_scorers(&self, scorers: Arc<[Scorer]>) -> Self {
        Self {
            id: self.id.clone(),
            description: Description { scorers, ..self.description.clone() },
            cache: self.cache.clone(),
        }
    }

    pub(crate) fn cache(&self) -> &ScoreCache {
        &self.cache
    }

    /// Whether telemetry can change its scores.
    pub fn reads_metrics(&self) -> bool {
        self.scorers.iter().flat_map(|scorer| &scorer.inputs).any(Input::follows_telemetry)
    }

    /// Whether any scorer that judges `workload` reads how far a node is from its peers.
    pub(crate) fn weighs_distances(&self, workload: &WorkloadSpec) -> bool {
        let judging = self.scorers.iter().filter(|scorer| scorer.applies_to(workload));
        judging.flat_map(|scorer| &scorer.inputs).any(|input| {
            use PairInput::{PeersUnlinked, RttMax, RttMean};
            matches!(input, Input::Pair(RttMean | RttMax | PeersUnlinked))
        })
    }

    /// Whether any of its scorers can refuse a node.
    pub(crate) fn may_bar(&self) -> bool {
        self.scorers.iter().any(|scorer| scorer.may_veto || scorer.unknown.is_none())
    }

    /// The metrics that its scorers read, as they would see them on `node`.
    pub fn readings(
        &self,
        fleet: &Fleet,
        node: &str,
        now: Timestamp,
    ) -> BTreeMap<String, Option<f64>> {
        let view = FleetView { fleet, now, max_metric_age: &self.max_metric_age };
        let inputs = self
            .scorers
            .iter()
            .flat_map(|scorer| scorer.inputs.iter().chain(&scorer.reason_inputs));
        let metrics = inputs.filter_map(|input| match input {
            Input::Node(input) => input.metric(),
            _ => None,
        });
        let reading = |metric: &str| {
            let sample = fleet.node(fleet.node_id(node)?).sample(metric)?;
            let is_fresh = sample.at.unix_ms() as f64 >= view.fresh_from_ms(metric);
            is_fresh.then_some(sample.value)
        };
        metrics.map(|metric| (metric.to_owned(), reading(metric))).collect()
    }
}

impl Deref for Policy {
    type Target = Description;

    fn deref(&self) -> &Description {
        &self.description
    }
}

impl Scorer {
    fn new(spec: &ScorerSpec, setup: &Setup, plugin: Box<dyn Plugin>) -> Result<Self, String> {
        check_range("its lowest score", setup.lowest, -limits::SCORE, limits::SCORE)?;
        check_range("its highest score", setup.highest, setup.lowest, limits::SCORE)?;
        let inputs = setup.inputs.len() + setup.reason_inputs.len();
        limits::at_most(inputs, limits::INPUTS_PER_SCORER, "inputs")?;
        let parse =
            |names: &[String]| names.iter().map(|name| name.parse()).collect::<Result<_, _>>();
        let unknown = match spec.unknown {
            Unknown::Worst => Some(setup.lowest),
            Unknown::Exclude => None,
            Unknown::Score(score) => Some(score),
        };
        let inputs: Vec<Input> = parse(&setup.inputs)?;
        // Deciding without a scorer that may veto would silently drop its limit.
        let guards = setup.may_veto || unknown.is_none();
        Ok(Self {
            name: spec.name().to_owned(),
            weight: spec.weight,
            kinds: spec.kinds.clone(),
            unknown,
            on_fault: spec.on_fault.unwrap_or(if guards { OnFault::Fail } else { OnFault::Skip }),
            lowest: setup.lowest,
            highest: setup.highest,
            may_veto: setup.may_veto,
            watches: inputs.iter().fold(Touched::NOTHING, |all, input| all | input.watches()),

            inputs,
            reason_inputs: parse(&setup.reason_inputs)?,
            plugin: plugin.into(),
        })
    }

    /// Whether it scores this workload. Every scorer scores the probe, whose job is to run them
    /// all.
    pub fn applies_to(&self, workload: &WorkloadSpec) -> bool {
        self.kinds.is_empty()
            || self.kinds.contains(&workload.kind)
            || workload.name == crate::fleet::PROBE
    }

    /// The number that a raw score adds to a total, before its weight.
    pub fn counted(&self, score: f64) -> f64 {
        if score.is_nan() { self.unknown.unwrap_or(0.0) } else { score }
    }
}
