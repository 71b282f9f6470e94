use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Affinity, AntiAffinity, Effect, Labels, Resources, Sets, Spread, Taint, Toleration, check_keys,
    check_name, is_default,
};
use crate::condition::{Constraint, Grouping};
use crate::{Quantity, Span, limits};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkloadSpec {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: Resources,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<Span>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub wants: Sets,
    /// An empty list allows no node at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub constraints: Vec<Constraint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affinities: Vec<Affinity>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spread: Vec<Spread>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<AntiAffinity>,
    /// The policy that places it, in place of the request's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// A server deletes it this long after it was last declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// The system that places it. Its allocations count, and Billet neither adds nor removes any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Service,
    Batch,
    /// One replica on every node that passes the filters.
    System,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Batch => "batch",
            Self::System => "system",
        }
    }
}

impl WorkloadSpec {
    pub fn class(&self) -> &str {
        self.class.as_deref().unwrap_or(&self.name)
    }

    /// How many replicas it wants; `None` for a system or mirrored workload, which follows something else.
    pub fn count(&self) -> Option<u32> {
        (self.kind != Kind::System && self.source.is_none()).then(|| self.count.unwrap_or(1))
    }

    pub fn priority(&self) -> i32 {
        self.priority.unwrap_or(50)
    }

    pub fn request(&self, resource: &str) -> Quantity {
        self.requests.get(resource).copied().unwrap_or_default()
    }

    /// The requests that take anything. A request of 0 fits even a node that is overbooked.
    pub(crate) fn demands(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let all = self.requests.iter().map(|(resource, &amount)| (resource.as_str(), amount));
        all.filter(|(_, amount)| !amount.is_zero())
    }

    /// Whether a rule of this workload covers `other`. With no selector, it covers its own class.
    pub(crate) fn selects(&self, selector: Option<&Labels>, other: &Self) -> bool {
        match selector {
            None => self.class() == other.class(),
            Some(labels) => labels.iter().all(|(key, value)| other.labels.get(key) == Some(value)),
        }
    }

    /// The attributes that its rules group nodes by.
    pub(crate) fn groupings(&self) -> impl Iterator<Item = &Grouping> {
        let distinct = self.constraints.iter().filter_map(|constraint| match constraint {
            Constraint::DistinctProperty { attribute, .. } => Some(attribute),
            _ => None,
        });
        let apart = self.anti_affinity.iter().map(|rule| &rule.attribute);
        self.spread.iter().map(|rule| &rule.attribute).chain(apart).chain(distinct)
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    pub(crate) fn is_barred_by(&self, taint: &Taint) -> bool {
        taint.effect != Effect::PreferNoSchedule && !self.tolerates(taint)
    }

    pub fn check(&self) -> Result<(), String> {
        check_name("the name", &self.name)?;
        check_name("the class", self.class())?;
        self.job.iter().try_for_each(|job| check_name("the job", job))?;
        self.policy.iter().try_for_each(|policy| check_name("the policy", policy))?;
        self.source.iter().try_for_each(|source| check_name("the source", source))?;
        if self.ttl.is_some_and(|ttl| ttl.ms() == 0) {
            return Err("ttl must be more than 0".into());
        }
        self.tasks.iter().try_for_each(|task| check_name("a task", task))?;
        check_keys("a resource name", &self.requests)?;
        check_keys("a label name", &self.labels)?;
        check_keys("a set name", &self.wants)?;
        if let Some(count) = self.count {
            if self.kind == Kind::System {
                return Err("a system workload runs once on every node; remove its count".into());
            }
            limits::at_most(count as usize, limits::REPLICAS_PER_WORKLOAD as usize, "replicas")?;
        }
        for (count, what) in [
            (self.constraints.iter().map(Constraint::size).sum(), "constraints"),
            (self.affinities.len(), "affinities"),
            (self.tolerations.len(), "tolerations"),
            (self.spread.len(), "spreads"),
            (self.anti_affinity.len(), "anti-affinities"),
        ] {
            limits::at_most(count, limits::RULES, what)?;
        }
        self.tolerations.iter().try_for_each(Toleration::check)?;
        self.spread.iter().try_for_each(Spread::check)
    }
}
