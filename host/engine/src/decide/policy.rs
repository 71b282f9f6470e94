//! A policy: which scorers run, and how much each counts.

use std::collections::BTreeMap;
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

/// A policy that is ready to decide. Its clones share its plugins.
#[derive(Clone)]
pub struct Policy {
    pub id: PolicyId,
    pub(crate) max_metric_age: MetricAges,
    pub(crate) preemption: bool,
    pub(crate) keeps_scores: bool,
    pub(crate) reserve_after: Patience,
    pub(crate) scorers: Arc<[Scorer]>,
}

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
    pub shelf: Arc<ScoreCache>,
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
        let scorers = spec.scorers.iter().enumerate().map(|(index, scorer)| {
            let started =
                start(index).and_then(|(setup, plugin)| Scorer::new(scorer, &setup, plugin));
            started.map_err(|cause| spec.blame(index, cause))
        });
        let scorers = scorers.collect::<Result<_, _>>()?;
        Ok(Self {
            id: PolicyId { name, digest, version: None },
            max_metric_age: spec.max_metric_age.clone(),
            preemption: spec.preemption,
            keeps_scores: true,
            reserve_after: spec.reserve_after.unwrap_or(Patience::After(Span::from_seconds(300))),
            scorers,
        })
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
        let mut inputs = self.scorers.iter().flat_map(|it| &it.inputs);
        inputs.any(|it| matches!(it, Input::Pair(PairInput::Profile(_) | PairInput::ProfileScope)))
    }

    /// Has every node scored anew in every decision. The answers are the same.
    pub fn keeping_no_scores(self) -> Self {
        Self { keeps_scores: false, ..self }
    }

    /// The same plugins and kept scores, with other weights for some scorers.
    pub fn reweighted(&self, weights: &BTreeMap<String, f64>) -> Result<Self, String> {
        let mut scorers = self.scorers.to_vec();
        for (name, &weight) in weights {
            let scorer = scorers.iter_mut().find(|it| it.name == *name).ok_or_else(|| {
                unknown(
                    "scorer",
                    name,
                    &self.scorers.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(),
                )
            })?;
            check_range(&format!("the weight of {name}"), weight, 0.0, limits::WEIGHT)?;
            scorer.weight = weight;
        }
        Ok(Self { scorers: scorers.into(), ..self.clone() })
    }

    /// The same policy and kept scores, calling `plugins` in place of its own: one for each scorer.
    pub fn calling(&self, plugins: impl IntoIterator<Item = Arc<dyn Plugin>>) -> Self {
        let scorers = self.scorers.iter().zip(plugins);
        let scorers = scorers.map(|(scorer, plugin)| Scorer { plugin, ..scorer.clone() });
        Self { scorers: scorers.collect(), ..self.clone() }
    }

    /// Whether telemetry can change its scores.
    pub fn reads_metrics(&self) -> bool {
        self.scorers.iter().flat_map(|it| &it.inputs).any(Input::follows_telemetry)
    }

    /// Whether any of its scorers can refuse a node.
    pub(crate) fn may_bar(&self) -> bool {
        self.scorers.iter().any(|it| it.may_veto || it.unknown.is_none())
    }

    /// The metrics that its scorers read, as they would see them on `node`.
    pub fn readings(
        &self,
        fleet: &Fleet,
        node: &str,
        now: Timestamp,
    ) -> BTreeMap<String, Option<f64>> {
        let view = FleetView { fleet, now, max_metric_age: &self.max_metric_age };
        let inputs = self.scorers.iter().flat_map(|it| it.inputs.iter().chain(&it.reason_inputs));
        let metrics = inputs.filter_map(|input| match input {
            Input::Node(input) => input.metric(),
            _ => None,
        });
        let reading = |metric: &str| {
            let sample = fleet.node(fleet.node_id(node)?).sample(metric)?;
            (sample.at.unix_ms() as f64 >= view.fresh_from_ms(metric)).then_some(sample.value)
        };
        metrics.map(|metric| (metric.to_owned(), reading(metric))).collect()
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
            watches: inputs.iter().fold(Touched::NOTHING, |all, it| all | it.watches()),
            shelf: Arc::default(),
            inputs,
            reason_inputs: parse(&setup.reason_inputs)?,
            plugin: plugin.into(),
        })
    }

    /// The probe is there to have every scorer run.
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
