//! A policy: which scorers run, and how much each counts.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

pub use crate::model::policy::{
    Config, LimitsSpec, MetricAges, OnFault, PolicyError, PolicySpec, ScorerSpec, Unknown,
    name_of_plugin,
};
pub use crate::model::written_policy::{WrittenPolicy, WrittenScorer};

use crate::base::wording::{clipped, unknown};
use crate::base::{Patience, Span, Timestamp, limits};
use crate::decide::decision::ScoreCache;
use crate::decide::view::{FleetView, LineView, OrderPoints};
use crate::fleet::{Fleet, Touched};
use crate::model::answer::{PolicyId, Score};
use crate::model::input::{Input, PairInput, WorkloadInput};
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
    pub(crate) make_room: bool,
    pub(crate) reserve_after: Patience,
    pub(crate) reservations: usize,
    pub(crate) backfill: bool,
    pub(crate) learned_durations: bool,
    pub(crate) scorers: Arc<[Scorer]>,
    /// The scorers whose rows are waiting workloads.
    pub(crate) order: Arc<[Scorer]>,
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
    /// `start` is given each scorer's index among [`PolicySpec::all_scorers`], and returns its
    /// plugin, configured.
    pub fn new(
        name: String,
        digest: String,
        spec: &PolicySpec,
        mut start: impl FnMut(usize) -> Result<(Setup, Box<dyn Plugin>), String>,
    ) -> Result<Self, PolicyError> {
        spec.check()?;
        let mut scorers = Vec::with_capacity(spec.scorers.len());
        let mut order = Vec::with_capacity(spec.order.len());
        for (index, scorer) in spec.all_scorers().enumerate() {
            let blame = |cause| spec.blame(index, cause);
            let (setup, plugin) = start(index).map_err(blame)?;
            let scorer = Scorer::new(scorer, &setup, plugin).map_err(blame)?;
            if index < spec.scorers.len() {
                scorer.check_scores_nodes(&setup).map_err(blame)?;
                scorers.push(scorer);
            } else {
                scorer.check_scores_waiting(&setup).map_err(blame)?;
                order.push(scorer);
            }
        }
        let cache = ScoreCache::new(scorers.len());
        let description = Description {
            max_metric_age: spec.max_metric_age.clone(),
            preemption: spec.preemption,
            make_room: spec.make_room,
            reserve_after: spec.reserve_after.unwrap_or(Patience::After(Span::from_seconds(300))),
            reservations: spec.reservations.unwrap_or(limits::RESERVATIONS) as usize,
            backfill: spec.backfill.unwrap_or(true),
            learned_durations: spec.learned_durations,
            scorers: scorers.into(),
            order: order.into(),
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

    /// How long a replica waits before room is kept for it.
    pub fn reserve_after(&self) -> Patience {
        self.reserve_after
    }

    /// Whether it has scorers under `order`.
    pub fn has_order(&self) -> bool {
        !self.order.is_empty()
    }

    /// Those under `scorers`, then those under `order`.
    fn all_scorers(&self) -> impl Iterator<Item = &Scorer> {
        self.scorers.iter().chain(self.order.iter())
    }

    /// The one at `index` among those.
    pub(crate) fn scorer(&self, index: usize) -> &Scorer {
        self.scorers.get(index).unwrap_or_else(|| &self.order[index - self.scorers.len()])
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
        let mut scorers: Vec<Scorer> = self.all_scorers().cloned().collect();
        for (name, &weight) in weights {
            let Some(scorer) = scorers.iter_mut().find(|scorer| scorer.name == *name) else {
                let names: Vec<_> = self.all_scorers().map(|scorer| scorer.name.as_str()).collect();
                return Err(unknown("scorer", name, &names));
            };
            check_range(&format!("the weight of {name}"), weight, 0.0, limits::WEIGHT)?;
            scorer.weight = weight;
        }
        Ok(self.with_scorers(scorers))
    }

    /// The same policy and kept scores, calling `plugins` in place of its own: one for each of
    /// [`PolicySpec::all_scorers`].
    pub fn calling(&self, plugins: impl IntoIterator<Item = Arc<dyn Plugin>>) -> Self {
        let scorers = self.all_scorers().zip(plugins);
        let scorers = scorers.map(|(scorer, plugin)| Scorer { plugin, ..scorer.clone() });
        self.with_scorers(scorers.collect())
    }

    /// Shares the cache, so `scorers` must give the same raw scores as its own.
    fn with_scorers(&self, mut scorers: Vec<Scorer>) -> Self {
        let order = scorers.split_off(self.scorers.len()).into();
        Self {
            id: self.id.clone(),
            description: Description { scorers: scorers.into(), order, ..self.description.clone() },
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

    /// The fleet as this policy sees it.
    pub(crate) fn view<'a>(
        &'a self,
        fleet: &'a Fleet,
        now: Timestamp,
        points: Option<&'a OrderPoints>,
    ) -> FleetView<'a> {
        let line = LineView {
            backfills: self.backfill,
            learned_durations: self.learned_durations,
            points,
        };
        FleetView { fleet, now, max_metric_age: &self.max_metric_age, line }
    }

    /// Whether its scorers can tell apart two workloads of the same shape, class and labels.
    pub(crate) fn reads_name_or_duration(&self) -> bool {
        use WorkloadInput::{Count, Duration, Job, Name};
        let mut inputs = self.scorers.iter().flat_map(|scorer| &scorer.inputs);
        inputs.any(|input| matches!(input, Input::Workload(Name | Job | Count | Duration)))
    }

    /// Whether any of its scorers can refuse a node.
    pub(crate) fn may_bar(&self) -> bool {
        self.scorers.iter().any(|scorer| scorer.may_veto || scorer.unknown.is_none())
    }

    /// Whether a scorer that can refuse a node reads anything that a new replica changes.
    pub(crate) fn may_bar_by_load(&self) -> bool {
        let mut barring =
            self.scorers.iter().filter(|scorer| scorer.may_veto || scorer.unknown.is_none());
        barring.any(|scorer| {
            scorer.watches.meets(Touched::RESIDENTS)
                || scorer
                    .inputs
                    .iter()
                    .any(|input| !matches!(input, Input::Node(_) | Input::Workload(_)))
        })
    }

    /// The metrics that its scorers read, as they would see them on `node`.
    pub fn readings(
        &self,
        fleet: &Fleet,
        node: &str,
        now: Timestamp,
    ) -> BTreeMap<String, Option<f64>> {
        let view = self.view(fleet, now, None);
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

    /// Its inputs, each with the name that it has in `setup`.
    fn named_inputs<'a>(
        &'a self,
        setup: &'a Setup,
    ) -> impl Iterator<Item = (&'a String, &'a Input)> {
        let names = setup.inputs.iter().chain(&setup.reason_inputs);
        names.zip(self.inputs.iter().chain(&self.reason_inputs))
    }

    /// Refuses a plugin that cannot be listed under `scorers`.
    fn check_scores_nodes(&self, setup: &Setup) -> Result<(), String> {
        for (name, input) in self.named_inputs(setup) {
            if matches!(input, Input::Waiting(_)) {
                return Err(format!(
                    "it reads {:?}, but the rows under `scorers` are nodes; list it under `order`",
                    clipped(name, 80)
                ));
            }
        }
        Ok(())
    }

    /// Refuses a plugin that cannot be listed under `order`.
    fn check_scores_waiting(&self, setup: &Setup) -> Result<(), String> {
        for (name, input) in self.named_inputs(setup) {
            if !matches!(input, Input::Waiting(_) | Input::Fleet(_)) {
                return Err(format!(
                    "it reads {:?}, but the rows under `order` are waiting workloads; have it read \
                     `waiting.…` inputs, or list it under `scorers`",
                    clipped(name, 80)
                ));
            }
        }
        if self.may_veto {
            return Err("it may veto, but under `order` every workload keeps a place; have it \
                        give its lowest score instead"
                .into());
        }
        Ok(())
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

    /// A raw score as an answer shows it.
    pub fn shown(&self, score: f64, reason: String) -> Score {
        let is_known = !score.is_nan();
        // Adding 0 turns −0 into 0.
        let counted = self.counted(score) + 0.0;
        Score {
            scorer: self.name.clone(),
            score: is_known.then_some(counted),
            counted_as: (!is_known).then_some(counted),
            weight: self.weight,
            points: self.weight * counted + 0.0,
            reason,
        }
    }
}
