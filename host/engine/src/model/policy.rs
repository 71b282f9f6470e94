//! A whole policy: its settings and its scorers, with nothing left to inherit.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::scalar::{OneOr, one_or, parsed};
use crate::base::wording::clipped;
use crate::base::{Patience, Quantity, Span, limits};
use crate::model::spec::{Kind, check_name, check_range};

/// A whole policy, as it is stored.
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
    /// Whether other replicas are moved to make room for one that fits nowhere. That comes before
    /// preemption.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub make_room: bool,
    /// How long a replica waits before room is kept for it; 5m if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserve_after: Option<Patience>,
    /// A workload reserves no room while this many ahead of it do; 8 if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservations: Option<u32>,
    /// Whether reserved room is lent to workloads that will end in time; true if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backfill: Option<bool>,
    /// Whether a workload with no `duration` is expected to run as long as its class has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub learned_durations: bool,
    /// A server activates it even if it leaves markedly more of the recent requests unplaced. This
    /// is no part of the policy: it is not stored, and does not count in its digest.
    #[serde(default, skip_serializing)]
    pub force: bool,
    pub scorers: Vec<ScorerSpec>,
    /// Scorers whose rows are waiting workloads. Within a queue and a priority, the highest total
    /// goes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<ScorerSpec>,
}

/// One use of a plugin in a policy.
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

/// What a decision does when a scorer faults: go on without it, or place nothing.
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

    /// The same ages, but for those that `changes` gives.
    pub(super) fn with(mut self, changes: Option<&Self>) -> Self {
        self.0.extend(changes.into_iter().flat_map(|changes| changes.0.clone()));
        self
    }

    pub fn of(&self, metric: &str) -> Span {
        let set = self.0.get(metric).or_else(|| self.0.get(Self::OTHERS));
        set.copied().unwrap_or(Span::from_seconds(300))
    }
}

/// Why a policy is refused: for itself as a whole, or for one of its scorers.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("{0}")]
    Whole(String),
    /// `index` counts as [`PolicySpec::all_scorers`] does.
    #[error("scorer {name:?}: {cause}")]
    Scorer { index: usize, name: String, cause: String },
}

/// What a scorer with no name is called: after its plugin, or that plugin's file or repository.
pub fn name_of_plugin(plugin: &str) -> &str {
    let last = plugin.rsplit(['/', '\\']).next().unwrap_or_default();
    if plugin.starts_with("oci://") {
        return last.split([':', '@']).next().unwrap_or_default();
    }
    last.strip_suffix(".wasm").unwrap_or(last)
}

impl ScorerSpec {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| name_of_plugin(&self.plugin))
    }

    fn check<'a>(&self, mut earlier: impl Iterator<Item = &'a Self>) -> Result<(), String> {
        check_name("its name", self.name())?;
        if earlier.any(|other| other.name() == self.name()) {
            return Err("duplicate name; give each use of a plugin a name of its own".into());
        }
        if let Unknown::Score(score) = self.unknown {
            check_range("unknown", score, -limits::SCORE, limits::SCORE)?;
        }
        check_range("the weight", self.weight, 0.0, limits::WEIGHT)
    }

    /// Refuses the settings that would keep a workload from its turn.
    fn check_for_order(&self) -> Result<(), String> {
        if self.unknown == Unknown::Exclude {
            return Err("`unknown: exclude` cannot be used under `order`, where every workload \
                        keeps a place; use `worst` or a number"
                .into());
        }
        if self.on_fault == Some(OnFault::Fail) {
            return Err("`on_fault: fail` cannot be used under `order`, where a fault falls back \
                        to the order of submission"
                .into());
        }
        Ok(())
    }
}

impl PolicySpec {
    /// Every use of a plugin: those under `scorers`, then those under `order`.
    pub fn all_scorers(&self) -> impl Iterator<Item = &ScorerSpec> {
        self.scorers.iter().chain(&self.order)
    }

    pub fn all_scorers_mut(&mut self) -> impl Iterator<Item = &mut ScorerSpec> {
        self.scorers.iter_mut().chain(&mut self.order)
    }

    /// The one at `index` among [`PolicySpec::all_scorers`].
    pub fn scorer(&self, index: usize) -> &ScorerSpec {
        self.scorers.get(index).unwrap_or_else(|| &self.order[index - self.scorers.len()])
    }

    /// Everything that can be checked without running a plugin.
    pub fn check(&self) -> Result<(), PolicyError> {
        if let Some(name) = &self.name {
            check_name("the name", name).map_err(PolicyError::Whole)?;
        }
        limits::at_most(self.all_scorers().count(), limits::SCORERS, "scorers")
            .map_err(PolicyError::Whole)?;
        if let Some(reservations) = self.reservations {
            check_range("reservations", reservations.into(), 1.0, limits::MOST_RESERVATIONS.into())
                .map_err(PolicyError::Whole)?;
        }
        for (index, scorer) in self.all_scorers().enumerate() {
            let blame = |cause| self.blame(index, cause);
            scorer.check(self.all_scorers().take(index)).map_err(blame)?;
            if index >= self.scorers.len() {
                scorer.check_for_order().map_err(blame)?;
            }
        }
        Ok(())
    }

    /// An error that names the scorer at `index`.
    pub fn blame(&self, index: usize, cause: String) -> PolicyError {
        PolicyError::Scorer { index, name: clipped(self.scorer(index).name(), 80), cause }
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
