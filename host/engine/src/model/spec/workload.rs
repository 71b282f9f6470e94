//! A workload as it is declared.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Access, Affinity, AffinityTo, AntiAffinity, DEFAULT_QUEUE, Effect, Labels, OnEviction,
    OnResize, Resources, Selector, Sets, Spread, StandIn, Taint, Toleration, Within, check_keys,
    check_name, is_default,
};
use crate::base::{Patience, Quantity, Span, Timestamp, limits};
use crate::model::condition::{Constraint, Grouping};

/// A workload as it is declared: what its replicas need, and where they may run.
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
    /// The team's queue that it waits in and counts against; `default` if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// If false it waits for room, even where its policy allows preemption.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempts: Option<bool>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: Resources,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<Shared>,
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
    /// What a new replica must be able to reach from its node, such as a disk.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub access: Vec<Access>,
    /// Why it may not start yet. While this is set it waits, and its replicas stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affinities: Vec<Affinity>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spread: Vec<Spread>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<AntiAffinity>,
    /// The workloads that it runs near.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affinity_to: Vec<AffinityTo>,
    /// The labels, from outer to inner, that it or its whole gang stays inside one value of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<Within>,
    /// Its constraints, anti-affinities and requests bar new replicas, and evict none that run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored_during_execution: bool,
    /// The node that it waits for. Workloads of its priority or lower must leave it its place
    /// there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nominated_node: Option<String>,
    /// Its anchor: it runs only on the nodes of that workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub colocate_with: Option<String>,
    /// The workloads of one gang are placed whole or not at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<String>,
    /// Gives each replica a second node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<StandbySpec>,
    /// How long a replica stays on a node that is down; 60s if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace_after: Option<Patience>,
    /// The most replicas that may be migrating at once; no limit if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disruption_limit: Option<u32>,
    /// Which replicas go when the count is lowered; the highest-numbered if left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale_down: ScaleDown,
    /// What becomes of a replica that outgrows its node; it is replaced if left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_resize: OnResize,
    /// The policy that places it, in place of the request's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// A server deletes it this long after it was last declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// The system that places it. Its allocations count, and Billet neither adds nor removes any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The system that Billet places its one replica for. That replica never moves, is evicted only
    /// by preemption, and is not placed a second time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed_for: Option<String>,
    /// For a workload with a `source` or `placed_for`: it is shutting down. It holds its room, and
    /// counts in no spread.
    #[serde(default, skip_serializing_if = "is_default")]
    pub terminating: bool,
    /// For a workload with a `source` or `placed_for`: what that system does if it is evicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_eviction: Option<OnEviction>,
    /// Why no plan may move it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub do_not_move: Option<String>,
    /// It is no real workload, and keeps room for another that is being moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<StandIn>,
    /// What its own system says of its placement, and Billet does not model. Each draws a warning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmodelled: Vec<String>,

    // The rest is its history, which a server keeps and a fleet file may give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitted_at: Option<Timestamp>,
    /// Since when it has lacked a replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Timestamp>,
    /// The node where room is kept for each waiting replica.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reservation: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reservation_terms: ReservationTerms,
    /// Replicas that are done, and are not placed again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finished: Vec<Finished>,
}

/// When a reservation falls due, and whether others may use its room until then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ReservationTerms {
    /// When its room should be free, if the durations of what is there are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Timestamp>,
    /// How long it should run from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Span>,
    /// Whether a workload that is behind it may use the room, if that does not put off its start.
    #[serde(skip_serializing_if = "is_default")]
    pub lends: bool,
    /// Its time has passed once, since something overran. It lends no more.
    #[serde(skip_serializing_if = "is_default")]
    pub delayed: bool,
    /// It waits for its queue's limit, and so keeps a part of that limit and no node.
    #[serde(skip_serializing_if = "is_default")]
    pub quota_only: bool,
    /// Replicas are moving to make this room. It is kept from all but a higher priority until then.
    #[serde(skip_serializing_if = "is_default")]
    pub planned: bool,
}

/// What a replica's standby node must keep for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct StandbySpec {
    /// Resources that are taken on the standby too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<String>,
    /// Resources that must stay free there, for a failover.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reserves: Vec<String>,
}

/// Resources that are charged once per node, however many replicas there ask for them by this name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shared {
    pub name: String,
    pub requests: Resources,
}

/// A replica of a batch workload that has had its final outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finished {
    pub replica: u32,
    pub success: bool,
}

/// How a workload's replicas are counted, and whether they end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Service,
    Batch,
    /// One replica on every node that passes the filters.
    System,
    /// One member on each of `count` nodes, or on every node that passes the filters.
    Lockstep,
}

/// Which replicas go when a workload's count is lowered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScaleDown {
    /// Those with the highest numbers.
    #[default]
    Highest,
    /// Those whose going leaves the rest best spread.
    Balanced,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Batch => "batch",
            Self::System => "system",
            Self::Lockstep => "lockstep",
        }
    }
}

impl WorkloadSpec {
    pub fn class(&self) -> &str {
        self.class.as_deref().unwrap_or(&self.name)
    }

    pub fn queue(&self) -> &str {
        self.queue.as_deref().unwrap_or(DEFAULT_QUEUE)
    }

    /// How many replicas it wants; `None` for one that follows the nodes, or another system.
    pub fn count(&self) -> Option<u32> {
        if self.follows_nodes() || self.is_foreign() {
            return None;
        }
        Some(self.count.unwrap_or(1))
    }

    /// Whether it wants a replica on every node that will have it.
    pub fn follows_nodes(&self) -> bool {
        self.is_own()
            && (self.kind == Kind::System || (self.kind == Kind::Lockstep && self.count.is_none()))
    }

    /// Whether a replica can be done for good, and so not be placed again.
    pub(crate) fn can_finish(&self) -> bool {
        self.kind == Kind::Batch || self.placed_for.is_some()
    }

    pub(crate) fn is_one_per_node(&self) -> bool {
        matches!(self.kind, Kind::System | Kind::Lockstep)
    }

    /// Whether its kind, or a `distinct_hosts` constraint, allows only one replica on a node.
    pub(crate) fn has_distinct_hosts(&self) -> bool {
        self.is_one_per_node() || self.constraints.contains(&Constraint::DistinctHosts(true))
    }

    /// The gang that Billet places it with. A workload with a `source` has none: its groups are its
    /// own system's business.
    pub fn gang(&self) -> Option<&str> {
        if self.is_foreign() { None } else { self.gang.as_deref() }
    }

    /// The workload that Billet colocates it with. A workload with a `source` has none.
    pub fn anchor(&self) -> Option<&str> {
        if self.is_foreign() { None } else { self.colocate_with.as_deref() }
    }

    /// The name, resource and amount of each shared request that takes anything.
    pub(crate) fn shared_demands(&self) -> impl Iterator<Item = (&str, &str, Quantity)> {
        let all = self.shared.iter().flat_map(|shared| {
            shared
                .requests
                .iter()
                .map(|(resource, &amount)| (shared.name.as_str(), resource.as_str(), amount))
        });
        all.filter(|(_, _, amount)| !amount.is_zero())
    }

    /// What it asks of a standby: each resource and amount, and whether that is held or only
    /// reserved.
    pub(crate) fn standby_demands(&self) -> impl Iterator<Item = (&str, Quantity, bool)> {
        self.demands().filter_map(|(resource, amount)| {
            let StandbySpec { holds, reserves } = self.standby.as_ref()?;
            let [held, reserved] =
                [holds, reserves].map(|list| list.iter().any(|listed| listed == resource));
            (held || reserved).then_some((resource, amount, held))
        })
    }

    /// Each resource that it takes any of, for itself or shared, in order of name.
    pub(crate) fn resources(&self) -> impl Iterator<Item = &str> {
        let own = self.demands().map(|(resource, _)| resource);
        let shared = self.shared_demands().map(|(_, resource, _)| resource);
        let mut all: Vec<&str> = own.chain(shared).collect();
        all.sort_unstable();
        all.dedup();
        all.into_iter()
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
    pub(crate) fn selects(&self, selector: Option<&Selector>, other: &Self) -> bool {
        match selector {
            None => self.class() == other.class(),
            Some(selector) => selector.picks(&other.labels),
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

    /// A sentence for each thing that it asks for and that decisions about it leave out.
    pub(crate) fn unmodelled_warnings(&self) -> Vec<String> {
        self.unmodelled
            .iter()
            .map(|field| format!("{}: {field} is not modelled", self.name))
            .collect()
    }

    /// Whether it has a `max_skew`.
    pub(crate) fn limits_skew(&self) -> bool {
        self.spread.iter().any(|rule| rule.max_skew.is_some())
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
        for (what, name) in [
            ("the job", &self.job),
            ("the queue", &self.queue),
            ("the policy", &self.policy),
            ("the source", &self.source),
            ("placed_for", &self.placed_for),
            ("the hold", &self.hold),
            ("do_not_move", &self.do_not_move),
            ("the gang", &self.gang),
            ("colocate_with", &self.colocate_with),
            ("nominated_node", &self.nominated_node),
        ] {
            if let Some(name) = name {
                check_name(what, name)?;
            }
        }
        for field in &self.unmodelled {
            check_name("an unmodelled field", field)?;
        }
        self.check_ownership()?;
        for access in &self.access {
            access.check()?;
        }
        if let Some(shared) = &self.shared {
            check_name("the shared name", &shared.name)?;
            check_keys("a resource name", &shared.requests)?;
        }
        if let Some(StandbySpec { holds, reserves }) = &self.standby {
            limits::at_most(holds.len() + reserves.len(), limits::KEYS, "resources under standby")?;
            if let Some(both) = holds.iter().find(|resource| reserves.contains(resource)) {
                return Err(format!("its standby both holds and reserves {both:?}; keep one"));
            }
            if self.follows_nodes() {
                return Err("a workload that runs on every node has no use for a standby".into());
            }
        }
        if !self.finished.is_empty() && !self.can_finish() {
            return Err("only a batch workload has finished replicas".into());
        }
        let history = self.finished.len().max(self.reservation.len());
        limits::at_most(history, limits::REPLICAS_PER_WORKLOAD as usize, "replicas")?;
        if self.ttl.is_some_and(|ttl| ttl.ms() == 0) {
            return Err("ttl must be more than 0".into());
        }
        for task in &self.tasks {
            check_name("a task", task)?;
        }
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
            (self.affinities.iter().map(|affinity| 1 + affinity.and.len()).sum(), "affinities"),
            (self.access.len(), "entries under access"),
            (self.tolerations.len(), "tolerations"),
            (self.unmodelled.len(), "unmodelled fields"),
            (self.spread.len(), "spreads"),
            (self.anti_affinity.len(), "anti-affinities"),
        ] {
            limits::at_most(count, limits::RULES, what)?;
        }
        for toleration in &self.tolerations {
            toleration.check()?;
        }
        for rule in &self.spread {
            rule.check()?;
        }
        self.check_affinity_to()?;
        self.check_within()
    }
}
