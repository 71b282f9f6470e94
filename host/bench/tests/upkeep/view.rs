//! What a fleet file says of room and rules, worked out with none of the engine's logic. It knows the
//! rules that `history.rs` generates.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use billet_engine::spec::{
    AllocationSpec, Effect, FleetSpec, Kind, NodeSpec, Status, WorkloadSpec,
};
use billet_engine::{Patience, Timestamp};

/// The temperature above which each policy vetoes a node. The first is for workloads that name none.
pub const HEAT_LIMITS: [(Option<&str>, f64); 3] =
    [(None, 80.0), (Some("strict"), 60.0), (Some("careless"), 100.0)];

#[derive(Clone, Copy)]
pub struct View<'a>(pub &'a FleetSpec);

fn has_rule(workload: &WorkloadSpec, text: &str) -> bool {
    workload.constraints.iter().any(|it| serde_json::json!(it)["operator"] == text)
}

impl<'a> View<'a> {
    pub fn node(self, name: &str) -> &'a NodeSpec {
        self.0.nodes.iter().find(|it| it.name == name).unwrap()
    }

    pub fn workload(self, name: &str) -> &'a WorkloadSpec {
        self.0.workloads.iter().find(|it| it.name == name).unwrap()
    }

    pub fn replicas(self, name: &str) -> Vec<&'a AllocationSpec> {
        self.0.allocations.iter().filter(|it| it.workload == name).collect()
    }

    pub fn find(self, it: &AllocationSpec) -> Option<&'a AllocationSpec> {
        self.replicas(&it.workload).into_iter().find(|own| own.replica == it.replica)
    }

    /// A migrating replica is on both its nodes.
    pub fn on(self, node: &str) -> impl Iterator<Item = &'a AllocationSpec> {
        self.0
            .allocations
            .iter()
            .filter(move |it| it.node == node || it.migrating_from.as_deref() == Some(node))
    }

    /// Its workload, at the size that it runs with: on the side that it is leaving, or else its own.
    pub fn sized(self, it: &AllocationSpec, is_leaving: bool) -> Cow<'a, WorkloadSpec> {
        let workload = self.workload(&it.workload);
        match if is_leaving { &it.migrating_from_size } else { &it.size } {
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
        self.on(node).map(|it| self.sized(it, it.node != node)).collect()
    }

    /// Whether the workload's own policy has a limit that the node is hotter than.
    pub fn is_vetoed(workload: &WorkloadSpec, node: &NodeSpec) -> bool {
        let limit =
            HEAT_LIMITS.iter().find(|(name, _)| *name == workload.policy.as_deref()).unwrap().1;
        node.metrics["temp"] > limit
    }

    /// Each workload that `node` stands by for, and the node that it would take it over from.
    pub fn standing_by(
        self,
        node: &str,
    ) -> impl Iterator<Item = (Cow<'a, WorkloadSpec>, &'a String)> {
        self.0.allocations.iter().filter_map(move |it| {
            let from = it.migrating_from.as_ref().unwrap_or(&it.node);
            let primary = [(&it.standby, &it.node), (&it.migrating_from_standby, from)]
                .into_iter()
                .find(|(standby, _)| standby.as_deref() == Some(node))?
                .1;
            (it.node != node && from != node)
                .then(|| (self.sized(it, it.standby.as_deref() != Some(node)), primary))
        })
    }

    pub fn fails_n1(self, node: &NodeSpec) -> bool {
        let mut by_primary = BTreeMap::<_, u64>::new();
        self.standing_by(&node.name).for_each(|(it, primary)| {
            *by_primary.entry(primary).or_default() += it.request("memory").milli()
        });
        let sizes = self.sizes_on(&node.name);
        let here = || sizes.iter();
        let shared = here()
            .filter_map(|it| Some(it.shared.as_ref()?.requests["memory"].milli()))
            .max()
            .unwrap_or(0);
        let used = shared + here().map(|it| it.request("memory").milli()).sum::<u64>();
        by_primary
            .into_values()
            .any(|reserve| reserve > 0 && node.capacity["memory"].milli() <= used + reserve)
    }

    /// Below 0 if it has too many.
    pub fn lacks(self, workload: &WorkloadSpec) -> i64 {
        let wanted =
            workload.count.map(|count| (i64::from(count) - workload.finished.len() as i64).max(0));
        let placed = self.replicas(&workload.name).len() as i64;
        if workload.kind == Kind::System { 0 } else { wanted.unwrap_or(1) - placed }
    }

    pub fn priority(self, workload: &WorkloadSpec) -> i32 {
        let mut tied = vec![workload];
        while let Some(next) = self.0.workloads.iter().find(|other| {
            let backs = |it: &&WorkloadSpec| {
                other.colocate_with.as_ref() == Some(&it.name)
                    || (it.gang.is_some() && it.gang == other.gang)
            };
            !tied.contains(other) && tied.iter().any(backs)
        }) {
            tied.push(next);
        }
        tied.iter().map(|it| it.priority.unwrap_or(50)).max().unwrap()
    }

    /// Whether `workload` takes some of what the node has too little of, with `extra` more of its replicas.
    pub fn is_short(self, node: &NodeSpec, workload: &WorkloadSpec, extra: usize) -> bool {
        let mut here = self.sizes_on(&node.name);
        here.extend(vec![Cow::Borrowed(workload); extra]);
        let shared = |it: &WorkloadSpec, resource: &str| {
            it.shared
                .iter()
                .filter_map(|it| it.requests.get(resource))
                .map(|it| it.milli())
                .sum::<u64>()
        };
        let pooled = ["cpu", "memory", "disk"].into_iter().any(|resource| {
            let held =
                self.standing_by(&node.name).filter(|_| resource == "disk").map(|(it, _)| it);
            let own: u64 =
                here.iter().cloned().chain(held).map(|it| it.request(resource).milli()).sum();
            let once = here.iter().map(|it| shared(it, resource)).max().unwrap_or(0);
            workload.request(resource).milli() + shared(workload, resource) > 0
                && own + once > node.capacity.get(resource).map_or(0, |it| it.milli())
        });
        let mut gpus = vec![0; node.devices.get("gpu").copied().unwrap_or(0) as usize];
        for it in self.on(&node.name) {
            let held = if it.node == node.name { &it.devices } else { &it.migrating_from_devices };
            held.values().flatten().for_each(|&index| {
                gpus[index as usize] += self.sized(it, it.node != node.name).request("gpu").milli()
            });
        }
        let gpu = workload.request("gpu").milli();
        pooled
            || (gpu > 0
                && (gpus.iter().any(|&used| used > 1000)
                    || !gpus.iter().any(|used| used + gpu * extra as u64 <= 1000)))
    }

    /// The rule that a replica breaks by being on `node`, apart from room. `own` is that replica, if it exists.
    pub fn broken_rule(
        self,
        workload: &WorkloadSpec,
        node: &NodeSpec,
        own: Option<&AllocationSpec>,
    ) -> Option<&'static str> {
        let others = || self.0.allocations.iter().filter(|&it| Some(it) != own);
        let same = |attribute: &str, it: &AllocationSpec| match attribute {
            "zone" => self.node(&it.node).labels["zone"] == node.labels["zone"],
            _ => it.node == node.name,
        };
        let shuns = |a: &WorkloadSpec, b: &WorkloadSpec, it: &AllocationSpec| {
            a.anti_affinity.iter().any(|rule| {
                b.labels["team"] == "red"
                    && same(serde_json::json!(rule)["attribute"].as_str().unwrap(), it)
            })
        };
        let sibling_in =
            |attribute| others().any(|it| it.workload == workload.name && same(attribute, it));
        let anchor_there = |anchor: &String| match own {
            // It follows off a draining node in its own time.
            Some(_) if node.status == Some(Status::Draining) => {
                self.0.workloads.iter().any(|it| it.name == *anchor)
            }
            Some(_) => self.on(&node.name).any(|it| it.workload == *anchor),
            None => self.replicas(anchor).iter().any(|it| it.node == node.name),
        };
        [
            (has_rule(workload, "!=") && node.labels["zone"] == "a", "its constraint"),
            (
                workload.tolerations.is_empty()
                    && node.taints.iter().any(|it| it.effect == Effect::NoExecute),
                "a NoExecute taint",
            ),
            (!workload.colocate_with.iter().all(anchor_there), "colocation"),
            (
                matches!(workload.kind, Kind::System | Kind::Lockstep) && sibling_in("node.name"),
                "one per node",
            ),
            (has_rule(workload, "distinct_property") && sibling_in("zone"), "one per zone"),
            (
                others().any(|it| {
                    shuns(workload, self.workload(&it.workload), it)
                        || shuns(self.workload(&it.workload), workload, it)
                }),
                "anti-affinity",
            ),
        ]
        .into_iter()
        .find_map(|(broken, rule)| broken.then_some(rule))
    }

    pub fn invalidity(self, it: &AllocationSpec, now: Timestamp) -> Option<&'static str> {
        let (workload, node) = (self.workload(&it.workload), self.node(&it.node));
        let wait_ms = workload.replace_after.map_or(Some(60_000), |it| {
            if let Patience::After(span) = it { Some(span.ms()) } else { None }
        });
        let is_lost = node.status == Some(Status::Down)
            && wait_ms.is_some_and(|ms| now.unix_ms() - node.status_since.unwrap().unix_ms() >= ms);
        is_lost
            .then_some("a node long down")
            .or(self.is_short(node, &self.sized(it, false), 0).then_some("an overbooked node"))
            .or(self.broken_rule(workload, node, Some(it)))
    }

    pub fn is_open(node: &NodeSpec, workload: &WorkloadSpec) -> bool {
        let is_tainted = workload.tolerations.is_empty() && !node.taints.is_empty();
        matches!(node.status, None | Some(Status::Ready))
            && node.eligible != Some(false)
            && !is_tainted
    }

    /// Whether `node` would surely take one more replica. `own` is that replica, if it runs elsewhere.
    pub fn takes(
        self,
        node: &NodeSpec,
        workload: &WorkloadSpec,
        own: Option<&AllocationSpec>,
    ) -> bool {
        let mut others = self.0.workloads.iter().filter(|other| other.name != workload.name);
        let mut rest = self.0.clone();
        rest.allocations.retain(|it| Some(it) != own);
        Self::is_open(node, workload)
            && !Self::is_vetoed(workload, node)
            && self.standing_by(&node.name).next().is_none()
            && !others.any(|other| other.reservation.contains(&node.name))
            && !self.is_short(node, workload, 1)
            && View(&rest).broken_rule(workload, node, None).is_none()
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
        let is_new_group =
            workload.kind == Kind::Lockstep && self.replicas(&workload.name).is_empty();
        workload.gang.is_none()
            && workload.standby.is_none()
            && !(is_new_group && lacks > 1)
            && (lacks > 0 || workload.kind == Kind::System)
    }

    /// The nodes on which some replica takes more than there is.
    pub fn overbooked(self) -> BTreeSet<&'a str> {
        let is_overbooked = |node: &&NodeSpec| {
            let standbys = self.standing_by(&node.name).map(|(it, _)| {
                Cow::Owned(WorkloadSpec {
                    requests: [("disk".into(), it.request("disk"))].into(),
                    ..WorkloadSpec::default()
                })
            });
            self.sizes_on(&node.name)
                .into_iter()
                .chain(standbys)
                .any(|it| self.is_short(node, &it, 0))
        };
        self.0.nodes.iter().filter(is_overbooked).map(|node| node.name.as_str()).collect()
    }
}
