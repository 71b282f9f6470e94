//! A policy: which scorers run, and how much each counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::answer::PolicyId;
use crate::decision::Shelf;
use crate::fleet::Touched;
use crate::input::{Input, PairInput};
use crate::plugin::{Plugin, Setup};
use crate::scalar::{OneOr, one_or, parsed};
use crate::scene::Scene;
use crate::spec::{Kind, WorkloadSpec, check_name, check_range};
use crate::wording::{clipped, unknown};
use crate::{Fleet, Patience, Quantity, Span, Timestamp, limits};

/// A policy as it is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicySpec {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default)]
    pub max_metric_age: MetricAges,
    /// Whether a replica that fits nowhere may evict replicas of lower priority.
    #[serde(default, alias = "preempt", skip_serializing_if = "std::ops::Not::not")]
    pub preemption: bool,
    /// How long a replica waits before room is kept for it; 5m if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserve_after: Option<Patience>,
    pub scorers: Vec<ScorerSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScorerSpec {
    pub plugin: String,
    /// The policy is refused unless the component has this hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default = "one")]
    pub weight: f64,
    #[serde(default)]
    pub config: Config,
    #[serde(default)]
    pub unknown: Unknown,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_fault: Option<OnFault>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<LimitsSpec>,
    /// The kinds of workload that it scores; all if left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<Kind>,
}

/// A scorer's own sandbox limits, in place of the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LimitsSpec {
    pub fuel_per_call: Option<u64>,
    pub fuel_per_row: Option<u64>,
    pub deadline: Option<Span>,
    pub memory: Option<Quantity>,
}

fn one() -> f64 {
    1.0
}

/// A plugin's settings, which only the plugin can judge. Readers that otherwise keep scalars as
/// typed know this struct by its name, and give it numbers and booleans.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Config(pub serde_json::Map<String, serde_json::Value>);

impl Config {
    pub fn json(&self) -> String {
        serde_json::Value::Object(self.0.clone()).to_string()
    }
}

/// What an unknown score counts as.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Unknown {
    /// The lowest score that the plugin declared.
    #[default]
    Worst,
    Exclude,
    Score(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFault {
    Skip,
    Fail,
}

/// How old each metric may be before it is unknown. The key `default` covers the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct MetricAges(BTreeMap<String, Span>);

impl MetricAges {
    const OTHERS: &str = "default";

    pub fn of(&self, metric: &str) -> Span {
        let set = self.0.get(metric).or_else(|| self.0.get(Self::OTHERS));
        set.copied().unwrap_or(Span::from_seconds(300))
    }
}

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
    pub shelf: Arc<Shelf>,
}

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("{0}")]
    Whole(String),
    #[error("scorer {name:?}: {cause}")]
    Scorer { index: usize, name: String, cause: String },
}

impl ScorerSpec {
    /// A plugin given by path is named after its file.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| {
            let file = self.plugin.rsplit(['/', '\\']).next().unwrap_or_default();
            file.strip_suffix(".wasm").unwrap_or(file)
        })
    }

    fn check(&self, earlier: &[Self]) -> Result<(), String> {
        check_name("its name", self.name())?;
        if earlier.iter().any(|other| other.name() == self.name()) {
            return Err("duplicate name; give each use of a plugin a name of its own".into());
        }
        if let Unknown::Score(score) = self.unknown {
            check_range("unknown", score, -limits::SCORE, limits::SCORE)?;
        }
        check_range("the weight", self.weight, 0.0, limits::WEIGHT)
    }
}

impl PolicySpec {
    /// Everything that can be checked without running a plugin.
    pub fn check(&self) -> Result<(), PolicyError> {
        self.name
            .iter()
            .try_for_each(|name| check_name("the name", name))
            .map_err(PolicyError::Whole)?;
        limits::at_most(self.scorers.len(), limits::SCORERS, "scorers")
            .map_err(PolicyError::Whole)?;
        for (index, scorer) in self.scorers.iter().enumerate() {
            scorer.check(&self.scorers[..index]).map_err(|cause| self.blame(index, cause))?;
        }
        Ok(())
    }

    /// An error that names the scorer at `index`.
    pub fn blame(&self, index: usize, cause: String) -> PolicyError {
        PolicyError::Scorer { index, name: clipped(self.scorers[index].name(), 80), cause }
    }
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
}

impl Policy {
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

    /// Has every node scored anew in the next decision.
    pub fn forget_scores(&self) {
        self.scorers.iter().for_each(|it| it.shelf.forget());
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
        let scene = Scene { fleet, now, max_metric_age: &self.max_metric_age };
        let inputs = self.scorers.iter().flat_map(|it| it.inputs.iter().chain(&it.reason_inputs));
        let metrics = inputs.filter_map(|input| match input {
            Input::Node(input) => input.metric(),
            _ => None,
        });
        let reading = |metric: &str| {
            let sample = fleet.node(fleet.node_id(node)?).sample(metric)?;
            (sample.at.unix_ms() as f64 >= scene.fresh_from_ms(metric)).then_some(sample.value)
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

impl std::str::FromStr for Unknown {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "worst" => Ok(Self::Worst),
            "exclude" => Ok(Self::Exclude),
            _ => text.parse().map(Self::Score).map_err(|_| {
                format!("expected worst, exclude or a number, not {:?}", clipped(text, 40))
            }),
        }
    }
}

impl Serialize for Unknown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Worst => serializer.serialize_str("worst"),
            Self::Exclude => serializer.serialize_str("exclude"),
            Self::Score(score) => serializer.serialize_f64(score),
        }
    }
}

impl<'de> Deserialize<'de> for Unknown {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer)
    }
}

impl<'de> Deserialize<'de> for MetricAges {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match one_or(deserializer)? {
            OneOr::One(age) => {
                [(Self::OTHERS.to_owned(), age.parse().map_err(D::Error::custom)?)].into()
            }
            OneOr::Many(ages) => ages,
        }))
    }
}
