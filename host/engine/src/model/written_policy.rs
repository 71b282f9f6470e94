//! A policy as its author writes it, which may give only its differences from another.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::policy::{
    Config, LimitsSpec, MetricAges, OnFault, PolicyError, PolicySpec, ScorerSpec, Unknown,
    name_of_plugin,
};
use crate::base::wording::{clipped, suggestion};
use crate::base::{Patience, limits};
use crate::model::spec::Kind;

/// A policy in a file or a request. What it leaves out is as in the policy that it extends, or else
/// has its default. The fields are those of a `PolicySpec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct WrittenPolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A preset or a stored policy to build on: `NAME`, `NAME@VERSION` or `preset:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extends: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_metric_age: Option<MetricAges>,
    #[serde(alias = "preempt", skip_serializing_if = "Option::is_none")]
    pub preemption: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub make_room: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserve_after: Option<Patience>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservations: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backfill: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learned_durations: Option<bool>,
    /// Activates it even if it leaves markedly more of the recent requests unplaced.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    /// Required, unless it extends another policy.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "given")]
    pub scorers: Option<Vec<WrittenScorer>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<WrittenScorer>,
}

/// A scorer to add; or, if the extended policy has one of its name, the changes to that one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct WrittenScorer {
    /// Required, unless `name` is that of an inherited scorer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Removes the inherited scorer of this name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drop: bool,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "given")]
    pub weight: Option<f64>,
    /// Merged into an inherited config key by key, where null removes a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<Unknown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_fault: Option<OnFault>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<LimitsSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kinds: Option<Vec<Kind>>,
}

/// Reads a key that is there as given, even if it is empty: `scorers:` is a list of none, and
/// `weight:` is a mistake.
fn given<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl WrittenPolicy {
    /// Those under `scorers`, then those under `order`.
    pub fn all_scorers(&self) -> impl Iterator<Item = &WrittenScorer> {
        self.scorers.iter().flatten().chain(&self.order)
    }

    pub fn all_scorers_mut(&mut self) -> impl Iterator<Item = &mut WrittenScorer> {
        self.scorers.iter_mut().flatten().chain(&mut self.order)
    }

    /// The whole policy. `base` is the one that it extends, if it extends any.
    ///
    /// The index in an error counts as [`WrittenPolicy::all_scorers`] does. The result is not yet
    /// checked.
    pub fn over(&self, base: Option<PolicySpec>) -> Result<PolicySpec, PolicyError> {
        if base.is_none() && self.scorers.is_none() {
            return Err(PolicyError::Whole("missing field `scorers`".to_owned()));
        }
        limits::at_most(self.all_scorers().count(), 2 * limits::SCORERS, "scorers")
            .map_err(PolicyError::Whole)?;
        let base = base.unwrap_or_default();
        let scorers = self.scorers.as_deref().unwrap_or_default();
        Ok(PolicySpec {
            name: self.name.clone(),
            max_metric_age: base.max_metric_age.with(self.max_metric_age.as_ref()),
            preemption: self.preemption.unwrap_or(base.preemption),
            make_room: self.make_room.unwrap_or(base.make_room),
            reserve_after: self.reserve_after.or(base.reserve_after),
            reservations: self.reservations.or(base.reservations),
            backfill: self.backfill.or(base.backfill),
            learned_durations: self.learned_durations.unwrap_or(base.learned_durations),
            force: self.force,
            scorers: merged(base.scorers, scorers, 0)?,
            order: merged(base.order, &self.order, scorers.len())?,
        })
    }
}

/// Applies the entries of one list, the first of which has the index `first`. An inherited scorer
/// keeps its place, and a new one goes last.
fn merged(
    mut scorers: Vec<ScorerSpec>,
    entries: &[WrittenScorer],
    first: usize,
) -> Result<Vec<ScorerSpec>, PolicyError> {
    // A second entry of one name is added, for the check of the whole policy to refuse.
    let mut named = BTreeSet::new();
    for (index, entry) in (first..).zip(entries) {
        let name = entry.name();
        let blame = |cause| PolicyError::Scorer { index, name: clipped(name, 80), cause };
        let position = scorers.iter().position(|scorer| scorer.name() == name);
        match (position, &entry.plugin) {
            (Some(position), _) if entry.drop => {
                scorers.remove(position);
            }
            (Some(position), _) if named.insert(name) => entry.change(&mut scorers[position]),
            (_, Some(plugin)) if !entry.drop => {
                named.insert(name);
                scorers.push(entry.as_new(plugin));
            }
            (Some(_), _) => return Err(blame("it is listed twice".to_owned())),
            (None, _) => {
                let help = suggestion(name, scorers.iter().map(ScorerSpec::name));
                let cause = if entry.drop {
                    "there is no inherited scorer of this name to drop"
                } else {
                    "missing field `plugin`, and there is no inherited scorer of this name"
                };
                return Err(blame(format!("{cause}{help}")));
            }
        }
    }
    Ok(scorers)
}

impl WrittenScorer {
    /// Empty if it has neither a name nor a plugin.
    pub fn name(&self) -> &str {
        self.name.as_deref().or(self.plugin.as_deref().map(name_of_plugin)).unwrap_or_default()
    }

    fn as_new(&self, plugin: &str) -> ScorerSpec {
        ScorerSpec {
            plugin: plugin.to_owned(),
            sha256: self.sha256.clone(),
            name: self.name.clone(),
            weight: self.weight.unwrap_or(1.0),
            config: self.config.clone().unwrap_or_default(),
            unknown: self.unknown.unwrap_or_default(),
            on_fault: self.on_fault,
            limits: self.limits.clone(),
            kinds: self.kinds.clone().unwrap_or_default(),
        }
    }

    fn change(&self, scorer: &mut ScorerSpec) {
        if let Some(plugin) = &self.plugin {
            // To name the plugin again is to ask for it as it is now.
            scorer.plugin.clone_from(plugin);
            scorer.name.clone_from(&self.name);
            scorer.sha256 = None;
        }
        scorer.sha256 = self.sha256.clone().or(scorer.sha256.take());
        scorer.weight = self.weight.unwrap_or(scorer.weight);
        scorer.unknown = self.unknown.unwrap_or(scorer.unknown);
        scorer.on_fault = self.on_fault.or(scorer.on_fault);
        if let Some(config) = &self.config {
            merge_config(&mut scorer.config.0, &config.0);
        }
        if let Some(own) = &self.limits {
            let limits = scorer.limits.get_or_insert_default();
            limits.fuel_per_call = own.fuel_per_call.or(limits.fuel_per_call);
            limits.fuel_per_row = own.fuel_per_row.or(limits.fuel_per_row);
            limits.deadline = own.deadline.or(limits.deadline);
            limits.memory = own.memory.or(limits.memory);
        }
        if let Some(kinds) = &self.kinds {
            scorer.kinds.clone_from(kinds);
        }
    }
}

/// As a merge patch does: mappings merge, null removes, and anything else replaces.
fn merge_config(config: &mut Map<String, Value>, changes: &Map<String, Value>) {
    for (key, change) in changes {
        match (config.get_mut(key), change) {
            (_, Value::Null) => _ = config.remove(key),
            (Some(Value::Object(inner)), Value::Object(changes)) => merge_config(inner, changes),
            _ => _ = config.insert(key.clone(), change.clone()),
        }
    }
}

impl From<&PolicySpec> for WrittenPolicy {
    /// Leaves out whatever has its default.
    fn from(spec: &PolicySpec) -> Self {
        let if_set = |flag: bool| Some(flag).filter(|&flag| flag);
        Self {
            name: spec.name.clone(),
            extends: None,
            max_metric_age: unless_default(&spec.max_metric_age),
            preemption: if_set(spec.preemption),
            make_room: if_set(spec.make_room),
            reserve_after: spec.reserve_after,
            reservations: spec.reservations,
            backfill: spec.backfill,
            learned_durations: if_set(spec.learned_durations),
            force: spec.force,
            scorers: Some(spec.scorers.iter().map(WrittenScorer::from).collect()),
            order: spec.order.iter().map(WrittenScorer::from).collect(),
        }
    }
}

impl From<&ScorerSpec> for WrittenScorer {
    fn from(spec: &ScorerSpec) -> Self {
        Self {
            plugin: Some(spec.plugin.clone()),
            sha256: spec.sha256.clone(),
            name: spec.name.clone(),
            drop: false,
            weight: Some(spec.weight).filter(|&weight| weight != 1.0),
            config: unless_default(&spec.config),
            unknown: unless_default(&spec.unknown),
            on_fault: spec.on_fault,
            limits: spec.limits.clone(),
            kinds: unless_default(&spec.kinds),
        }
    }
}

fn unless_default<T: Clone + Default + PartialEq>(value: &T) -> Option<T> {
    Some(value.clone()).filter(|value| *value != T::default())
}
