//! A node as it is declared.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Labels, Power, Resources, Sets, Thermal, check_keys, check_metrics, check_name};
use crate::base::quantity::MILLI;
use crate::base::scalar::{OneOr, one_or};
use crate::base::{Quantity, Timestamp, limits};

/// A node as it is declared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeSpec {
    pub name: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: Resources,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reserved: Resources,
    /// Factors, held as quantities so that capacity stays exact.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overcommit: Resources,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power: Option<Power>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thermal: Option<Thermal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sets: Option<Sets>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics_at: Option<SampledAt>,
    /// Ready if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status_since: Option<Timestamp>,
    /// Eligible if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eligible: Option<bool>,
}

/// Whether a node is running, being emptied, or lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ready,
    Draining,
    Down,
}

/// Keeps off a node the workloads that do not tolerate it, as in Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(default)]
    pub effect: Effect,
}

/// What a taint does to a workload that does not tolerate it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Effect {
    #[default]
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// When a node's metrics were taken: all at once, or each at its own time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum SampledAt {
    All(Timestamp),
    Each(BTreeMap<String, Timestamp>),
}

impl NodeSpec {
    pub fn status(&self) -> Status {
        self.status.unwrap_or_default()
    }

    pub fn is_eligible(&self) -> bool {
        self.eligible.unwrap_or(true)
    }

    /// Whether it takes new replicas: it is ready, and not cordoned.
    pub(crate) fn is_open(&self) -> bool {
        self.status() == Status::Ready && self.is_eligible()
    }

    /// What workloads may use of a pooled resource: (declared − reserved) × overcommit.
    pub fn allocatable(&self, resource: &str) -> Result<Quantity, String> {
        let declared = self.capacity.get(resource).copied().unwrap_or_default();
        let reserved = self.reserved.get(resource).copied().unwrap_or_default();
        let factor = self.overcommit.get(resource).copied().unwrap_or(Quantity::ONE);
        let left = declared.milli().checked_sub(reserved.milli()).ok_or_else(|| {
            format!("it reserves {reserved} {resource}, but its capacity is only {declared}")
        })?;
        Quantity::from_milli(u128::from(left) * u128::from(factor.milli()) / u128::from(MILLI))
            .ok_or_else(|| {
                format!("overcommitted {resource} is over the limit of {}", Quantity::MAX)
            })
    }

    pub fn sampled_at(&self, metric: &str) -> Option<Timestamp> {
        match self.metrics_at.as_ref()? {
            SampledAt::All(time) => Some(*time),
            SampledAt::Each(times) => times.get(metric).copied(),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        check_name("the name", &self.name)?;
        check_keys("a resource name", &self.capacity)?;
        check_keys("a device name", &self.devices)?;
        check_keys("a label name", &self.labels)?;
        if let Some(sets) = &self.sets {
            check_keys("a set name", sets)?;
        }
        check_metrics(&self.metrics)?;
        if let Some(power) = &self.power {
            power.check()?;
        }
        if let Some(thermal) = &self.thermal {
            thermal.check()?;
        }
        limits::at_most(self.taints.len(), limits::RULES, "taints")?;
        for taint in &self.taints {
            check_name("a taint's key", &taint.key)?;
        }

        for (resource, &count) in &self.devices {
            limits::at_most(count as usize, limits::DEVICES_PER_NODE as usize, "devices")?;
            if self.capacity.contains_key(resource) {
                return Err(format!("{resource} is under both capacity and devices; keep one"));
            }
        }
        for (field, amounts) in [("reserved", &self.reserved), ("overcommit", &self.overcommit)] {
            if let Some(resource) = amounts.keys().find(|key| !self.capacity.contains_key(*key)) {
                return Err(format!("{field} names {resource:?}, which is not under capacity"));
            }
        }
        if let Some((resource, _)) = self.overcommit.iter().find(|(_, factor)| factor.is_zero()) {
            return Err(format!("the overcommit of {resource} is 0; use 1 for none"));
        }
        if let Some(SampledAt::Each(times)) = &self.metrics_at
            && let Some(metric) = times.keys().find(|key| !self.metrics.contains_key(*key))
        {
            return Err(format!("metrics_at names {metric:?}, which is not under metrics"));
        }
        Ok(())
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

impl<'de> Deserialize<'de> for SampledAt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match one_or(deserializer)? {
            OneOr::One(text) => text.parse().map(Self::All).map_err(D::Error::custom),
            OneOr::Many(times) => Ok(Self::Each(times)),
        }
    }
}
