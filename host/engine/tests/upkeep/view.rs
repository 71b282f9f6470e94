//! What a fleet file says of room and rules, worked out with none of the engine's logic. It knows
//! the rules that `support/specs.rs` generates.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use billet_engine::spec::{
    AllocationSpec, Effect, FleetSpec, Kind, NodeSpec, Status, WorkloadSpec,
};
use billet_engine::{Patience, Timestamp};

use crate::policies::heat_limit;

/// A fleet file, and the questions that the audit asks of it.
#[derive(Clone, Copy)]
pub struct View<'a>(pub &'a FleetSpec);

fn has_rule(workload: &WorkloadSpec, text: &str) -> bool {
    workload.constraints.iter().any(|rule| serde_json::json!(rule)["operator"] == text)
}

impl<'a> View<'a> {
    pub fn node(self, name: &str) -> &'a NodeSpec {
        self.0.nodes.iter().find(|node| node.name == name).unwrap()
    }

    pub fn workload(self, name: &str) -> &'a WorkloadSpec {
        self.0.workloads.iter().find(|workload| workload.name == name).unwrap()
    }

    pub fn replicas(self, name: &str) -> Vec<&'a AllocationSpec> {
        self.0.allocations.iter().filter(|replica| replica.workload == name).collect()
    }

    pub fn find(self, replica: &AllocationSpec) -> Option<&'a AllocationSpec> {
        self.replicas(&replica.workload).into_iter().find(|own| own.replica == replica.replica)
    }

    /// A migrating replica is on both its nodes.
    pub fn on(self, node: &str) -> impl Iterator<Item = &'a AllocationSpec> {
        self.0.allocations.iter().filter(move |replica| {
            replica.node == node || replica.migrating_from.as_deref() == Some(node)
        })
    }

    /// Its workload, at the size that it runs with: on the side that it is leaving, or else its
    /// own.
    pub fn sized(self, replica: &AllocationSpec, is_leaving: bool) -> Cow<'a, WorkloadSpec> {
        let workload = self.workload(&replica.workload);
        match if is_leaving { &replica.migrating_from_size } else { &replica.size } {
            None => Cow::Borrowed(workload),
            Some(size) => Cow::Owned(WorkloadSpec {
                requests: size.requests.clone(),
                shared: size.shared.clone(),
                ..workload.clone()
            }),
        }
    }

    /// What each replica on the node takes of it.
    pub fn sizes_on(self, node: &str) -> Vec<Cow<'a, WorkloadSpec>> {
        self.on(node).map(|replica| self.sized(replica, replica.node != node)).collect()
    }

    /// Whether the workload's own policy has a limit that the node is hotter than.
    pub fn is_vetoed(workload: &WorkloadSpec, node: &NodeSpec) -> bool {
        node.metrics["temp"] > heat_limit(workload.policy.as_deref())
    }

    /// Each workload that `node` stands by for, and the node that it would take it over from.
    pub fn standing_by(
        self,
        node: &str,
    ) -> impl Iterator<Item = (Cow<'a, WorkloadSpec>, &'a String)> {
        self.0.allocations.iter().filter_map(move |replica| {
            let from = replica.migrating_from.as_ref().unwrap_or(&replica.node);
            let primary =
                [(&replica.standby, &replica.node), (&replica.migrating_from_standby, from)]
                    .into_iter()
                    .find(|(standby, _)| standby.as_deref() == Some(node))?
                    .1;
            (replica.node != node && from != node)
                .then(|| (self.sized(replica, replica.standby.as_deref() != Some(node)), primary))
        })
    }

    /// Whether the node lacks the memory to take over from some node that it stands by for.
    pub fn fails_n1(self, node: &NodeSpec) -> bool {
        let mut by_primary = BTreeMap::<_, u64>::new();
        for (size, primary) in self.standing_by(&node.name) {
            *by_primary.entry(primary).or_default() += size.request("memory").milli();
        }
        let sizes = self.sizes_on(&node.name);
        let here = || sizes.iter();
        let shared = here()
            .filter_map(|size| Some(size.shared.as_ref()?.requests["memory"].milli()))
            .max()
            .unwrap_or(0);
        let used = shared + here().map(|size| size.request("memory").milli()).sum::<u64>();
        by_primary
            .into_values()
            .any(|reserve| reserve > 0 && node.capacity["memory"].milli() <= used + reserve)
    }

    /// How many replicas the workload lacks; below 0 if it has too many.
    pub fn lacks(self, workload: &WorkloadSpec) -> i64 {
        let wanted =
            workload.count.map(|count| (i64::from(count) - workload.finished.len() as i64).max(0));
        let placed = self.replicas(&workload.name).len() as i64;
        if workload.kind == Kind::System { 0 } else { wanted.unwrap_or(1) - placed }
    }

    /// The highest priority among the workload, its gang and what is colocated with those.
    pub fn priority(self, workload: &WorkloadSpec) -> i32 {
        let mut tied = vec![workload];
        while let Some(next) = self.0.workloads.iter().find(|other| {
            let backs = |member: &&WorkloadSpec| {
                other.colocate_with.as_ref() == Some(&member.name)
                    || (member.gang.is_some() && member.gang == other.gang)
            };
            !tied.contains(other) && tied.iter().any(backs)
        }) {
            tied.push(next);
        }
        tied.iter().map(|member| member.priority.unwrap_or(50)).max().unwrap()
    }

    /// Whether `workload` takes some of what the node has too little of, with `extra` more of its
    /// replicas.
    pub fn is_short(self, node: &NodeSpec, workload: &WorkloadSpec, extra: usize) -> bool {
        let mut here = self.sizes_on(&node.name);
        here.extend(vec![Cow::Borrowed(workload); extra]);
        let shared = |size: &WorkloadSpec, resource: &str| {
            size.shared
                .iter()
                .filter_map(|shared| shared.requests.get(resource))
                .map(|amount| amount.milli())
                .sum::<u64>()
        };
        let pooled = ["cpu", "memory", "disk"].into_iter().any(|resource| {
            let mut own: u64 = here.iter().map(|size| size.request(resource).milli()).sum();
            if resource == "disk" {
                for (size, _) in self.standing_by(&node.name) {
                    own += size.request(resource).milli();
                }
            }
            let once = here.iter().map(|size| shared(size, resource)).max().unwrap_or(0);
            workload.request(resource).milli() + shared(workload, resource) > 0
                && own + once > node.capacity.get(resource).map_or(0, |amount| amount.milli())
        });
        let mut gpus = vec![0; node.devices.get("gpu").copied().unwrap_or(0) as usize];
        for replica in self.on(&node.name) {
            let held = if replica.node == node.name {
                &replica.devices
            } else {
                &replica.migrating_from_devices
            };
            let size = self.sized(replica, replica.node != node.name);
            for &index in held.values().flatten() {
                gpus[index as usize] += size.request("gpu").milli();
            }
        }
        let gpu = workload.request("gpu").milli();
        pooled
            || (gpu > 0
                && (gpus.iter().any(|&used| used > 1000)
                    || !gpus.iter().any(|used| used + gpu * extra as u64 <= 1000)))
    }

    /// The rule that a replica breaks by being on `node`, apart from room. `own` is that replica,
    /// if it exists.
    pub fn broken_rule(
        self,
        workload: &WorkloadSpec,
        node: &NodeSpec,
        own: Option<&AllocationSpec>,
    ) -> Option<&'static str> {
        let others = || self.0.allocations.iter().filter(|&replica| Some(replica) != own);
        let same = |attribute: &str, replica: &AllocationSpec| match attribute {
            "zone" => self.node(&replica.node).labels["zone"] == node.labels["zone"],
            _ => replica.node == node.name,
        };
        let shuns = |a: &WorkloadSpec, b: &WorkloadSpec, replica: &AllocationSpec| {
            a.anti_affinity.iter().any(|rule| {
                b.labels["team"] == "red"
                    && same(serde_json::json!(rule)["attribute"].as_str().unwrap(), replica)
            })
        };
        let sibling_in = |attribute| {
            others().any(|replica| replica.workload == workload.name && same(attribute, replica))
        };
        let anchor_there = |anchor: &String| match own {
            // It follows off a draining node in its own time.
            Some(_) if node.status == Some(Status::Draining) => {
                self.0.workloads.iter().any(|replica| replica.name == *anchor)
            }
            Some(_) => self.on(&node.name).any(|replica| replica.workload == *anchor),
            None => self.replicas(anchor).iter().any(|replica| replica.node == node.name),
        };
        [
            (has_rule(workload, "!=") && node.labels["zone"] == "a", "its constraint"),
            (
                workload.tolerations.is_empty()
                    && node.taints.iter().any(|taint| taint.effect == Effect::NoExecute),
                "a NoExecute taint",
            ),
            (!workload.colocate_with.iter().all(anchor_there), "colocation"),
            (
                matches!(workload.kind, Kind::System | Kind::Lockstep) && sibling_in("node.name"),
                "one per node",
            ),
            (has_rule(workload, "distinct_property") && sibling_in("zone"), "one per zone"),
            (
                others().any(|replica| {
                    shuns(workload, self.workload(&replica.workload), replica)
                        || shuns(self.workload(&replica.workload), workload, replica)
                }),
                "anti-affinity",
            ),
        ]
        .into_iter()
        .find_map(|(broken, rule)| broken.then_some(rule))
    }

    /// Why the replica may not stay where it is, if it may not.
    pub fn invalidity(self, replica: &AllocationSpec, now: Timestamp) -> Option<&'static str> {
        let workload = self.workload(&replica.workload);
        let node = self.node(&replica.node);
        let wait_ms = match workload.replace_after {
            None => Some(60_000),
            Some(Patience::After(span)) => Some(span.ms()),
            Some(_) => None,
        };
        let is_lost = node.status == Some(Status::Down)
            && wait_ms.is_some_and(|ms| now.unix_ms() - node.status_since.unwrap().unix_ms() >= ms);
        if is_lost {
            Some("a node long down")
        } else if self.is_short(node, &self.sized(replica, false), 0) {
            Some("an overbooked node")
        } else {
            self.broken_rule(workload, node, Some(replica))
        }
    }

    pub fn is_open(node: &NodeSpec, workload: &WorkloadSpec) -> bool {
        let is_tainted = workload.tolerations.is_empty() && !node.taints.is_empty();
        matches!(node.status, None | Some(Status::Ready))
            && node.eligible != Some(false)
            && !is_tainted
    }

    /// Whether `node` would surely take one more replica. `own` is that replica, if it runs
    /// elsewhere.
    pub fn takes(
        self,
        node: &NodeSpec,
        workload: &WorkloadSpec,
        own: Option<&AllocationSpec>,
    ) -> bool {
        let mut others = self.0.workloads.iter().filter(|other| other.name != workload.name);
        let is_kept_for_a_retry = |replica: &AllocationSpec| {
            replica.workload != workload.name
                && self.node(&replica.node).status == Some(Status::Draining)
                && replica.failed_moves.as_ref().and_then(|failed| failed.to.last())
                    == Some(&node.name)
        };
        let breaks_a_rule = || {
            let mut rest = self.0.clone();
            rest.allocations.retain(|replica| Some(replica) != own);
            View(&rest).broken_rule(workload, node, None).is_some()
        };
        Self::is_open(node, workload)
            && !Self::is_vetoed(workload, node)
            && self.standing_by(&node.name).next().is_none()
            && !others.any(|other| other.reservation.contains(&node.name))
            && !self.0.allocations.iter().any(is_kept_for_a_retry)
            && !self.is_short(node, workload, 1)
            && !breaks_a_rule()
            && !self.is_split(workload)
            && self.is_at_home(workload, node, own)
            && self.is_drawn_to(workload, node, own)
    }

    pub fn node_with_room(
        self,
        workload: &WorkloadSpec,
        own: Option<&AllocationSpec>,
    ) -> Option<&'a str> {
        self.0
            .nodes
            .iter()
            .find(|node| self.takes(node, workload, own))
            .map(|node| node.name.as_str())
    }

    /// Whether it lacks a replica that needs nothing but one node.
    pub fn waits_alone(self, workload: &WorkloadSpec) -> bool {
        let lacks = self.lacks(workload);
        let is_group = workload.kind == Kind::Lockstep || !self.levels(workload, true).is_empty();
        let is_new_group = is_group && self.replicas(&workload.name).is_empty();
        workload.gang.is_none()
            && workload.standby.is_none()
            && !(is_new_group && lacks > 1)
            && (lacks > 0 || workload.kind == Kind::System)
    }

    /// The nodes on which some replica takes more than there is.
    pub fn overbooked(self) -> BTreeSet<&'a str> {
        let is_overbooked = |node: &&NodeSpec| {
            let standbys = self.standing_by(&node.name).map(|(size, _)| {
                Cow::Owned(WorkloadSpec {
                    requests: [("disk".into(), size.request("disk"))].into(),
                    ..WorkloadSpec::default()
                })
            });
            self.sizes_on(&node.name)
                .into_iter()
                .chain(standbys)
                .any(|size| self.is_short(node, &size, 0))
        };
        self.0.nodes.iter().filter(is_overbooked).map(|node| node.name.as_str()).collect()
    }
}
