//! A team's queue as it is declared.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resources, check_keys, check_name, check_range};
use crate::base::{Quantity, Span, Timestamp, limits};

/// The queue of the workloads that name none. It always exists.
pub const DEFAULT_QUEUE: &str = "default";

/// A queue as it is declared: one team's claim on the fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueSpec {
    pub name: String,
    /// The queue whose share, guarantee and limit it divides with its siblings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Its share of what is contended, against its siblings' weights; 1 if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// Lent to others while it is idle, and taken back when it is wanted.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub guaranteed: Resources,
    /// No replica is placed that would take it and the queues under it past this.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limit: Resources,
    /// The highest priority that its workloads may be declared with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<i32>,
    /// The policies that its workloads may name; any if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policies: Option<Vec<String>>,
    /// After this long, past use counts half as much against its share; 24h if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub half_life: Option<Span>,
    /// Its history, which a server keeps and a fleet file may give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recent_use: Option<RecentUse>,
}

/// The fading average of what a queue has used, by resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecentUse {
    /// The time that the averages run up to.
    pub at: Timestamp,
    /// By the queue's own workloads.
    #[serde(default)]
    pub own: BTreeMap<String, f64>,
    /// By those, and those of the queues under it.
    #[serde(default)]
    pub total: BTreeMap<String, f64>,
}

impl QueueSpec {
    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }

    pub fn half_life(&self) -> Span {
        self.half_life.unwrap_or(Span::from_seconds(24 * 3600))
    }

    /// Everything that can be checked without the other queues.
    pub fn check(&self) -> Result<(), String> {
        check_name("the name", &self.name)?;
        if let Some(parent) = &self.parent {
            check_name("the parent", parent)?;
        }
        check_range("the weight", self.weight(), limits::LEAST_QUEUE_WEIGHT, limits::WEIGHT)?;
        check_keys("a resource name", &self.guaranteed)?;
        check_keys("a resource name", &self.limit)?;
        let policies = self.policies.as_deref().unwrap_or_default();
        limits::at_most(policies.len(), limits::KEYS, "policies")?;
        for policy in policies {
            check_name("a policy", policy)?;
        }
        if self.half_life().ms() == 0 {
            return Err("half_life must be more than 0".into());
        }
        if let Some(recent) = &self.recent_use {
            for averages in [&recent.own, &recent.total] {
                check_keys("a resource name", averages)?;
                for &average in averages.values() {
                    check_range("a recent use", average, 0.0, most_use())?;
                }
            }
        }
        Ok(())
    }
}

/// What the most replicas could ask for together.
fn most_use() -> f64 {
    Quantity::MAX.units() * 3.0 * limits::REPLICAS as f64
}

/// The positions of `queues` in an order that has each parent before its children. Those in a cycle
/// come last.
pub fn parents_first(queues: &[QueueSpec]) -> Vec<usize> {
    let parents: BTreeMap<&str, Option<&str>> =
        queues.iter().map(|queue| (queue.name.as_str(), queue.parent.as_deref())).collect();
    let depth = |queue: &QueueSpec| {
        let ancestors =
            std::iter::successors(queue.parent.as_deref(), |name| *parents.get(name)?);
        ancestors.take(limits::QUEUE_DEPTH + 1).count()
    };
    let mut order: Vec<usize> = (0..queues.len()).collect();
    order.sort_by_cached_key(|&at| depth(&queues[at]));
    order
}

/// The first of `queues` that is its own ancestor, and the way round.
pub fn find_cycle(queues: &[QueueSpec]) -> Option<(usize, String)> {
    let parents: BTreeMap<&str, Option<&str>> =
        queues.iter().map(|queue| (queue.name.as_str(), queue.parent.as_deref())).collect();
    for (at, queue) in queues.iter().enumerate() {
        let mut chain = vec![queue.name.as_str()];
        let ancestors =
            std::iter::successors(queue.parent.as_deref(), |name| *parents.get(name)?);
        for ancestor in ancestors.take(limits::QUEUE_DEPTH) {
            chain.push(ancestor);
            if ancestor == queue.name {
                return Some((at, format!("its parents form a cycle: {}", chain.join(" → "))));
            }
        }
    }
    None
}
