//! One workload's request for nodes: its filters, and the counts that its scorers read.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::decide::attraction::{AffinityFrom, Attraction};
use crate::decide::filter::Filters;
use crate::decide::input::Mix;
use crate::decide::rtt::Distances;
use crate::decide::topology::{Spreading, nodes_of};
use crate::decide::view::FleetView;
use crate::fleet::learning::Profiles;
use crate::fleet::{Fleet, NodeId, TextColumn, Workload};
use crate::model::spec::{Size, WorkloadSpec};

/// What the decisions about one workload's replicas share. It stays valid as long as the placements
/// of those replicas are the only changes to the fleet.
pub(crate) struct Request {
    /// A number that no other request has, by which the score cache recognises it.
    pub serial: u64,
    pub workload: Arc<WorkloadSpec>,
    pub filters: Filters,
    /// Replicas of its class, for the nodes that have any, ascending.
    pub replicas: Vec<(NodeId, u32)>,
    pub spreads: Vec<Spreading>,
    /// The rules of its `affinity_to` that have a weight.
    pub attractions: Vec<Attraction>,
    pub profiles: Arc<Profiles>,
    /// The node of the replica, when it is a standby that is asked for.
    pub standby_for: Option<NodeId>,
    /// Worked out only if a scorer asks.
    distances: OnceLock<Distances>,
    mix: OnceLock<Mix>,
    affinities_from: OnceLock<Vec<AffinityFrom>>,
}

fn peers(fleet: &Fleet, workload: &WorkloadSpec) -> Vec<NodeId> {
    nodes_of(fleet.workloads().unit(workload)).collect()
}

impl Request {
    pub fn new(view: FleetView, workload: &Workload) -> Self {
        let fleet = view.fleet;
        let spec = &workload.spec;
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: NEXT.fetch_add(1, Ordering::Relaxed),
            workload: spec.clone(),
            filters: Filters::new(view, workload),
            replicas: fleet.replicas_of_class(spec.class()),
            spreads: spec.spread.iter().map(|rule| Spreading::new(fleet, workload, rule)).collect(),
            attractions: Attraction::preferred(fleet, spec),
            profiles: fleet.profiles_of(spec.class(), view.now),
            standby_for: None,
            distances: OnceLock::new(),
            mix: OnceLock::new(),
            affinities_from: OnceLock::new(),
        }
    }

    /// Scorers see a request for just what a standby holds and reserves. `size` is the replica's,
    /// if it has kept an old one, since its standby is booked at that size too.
    pub fn for_standby(
        view: FleetView,
        workload: &Workload,
        size: Option<&Size>,
        primary: NodeId,
    ) -> Self {
        let spec = workload.spec.at_size(size);
        let requests =
            spec.standby_demands().map(|(resource, amount, _)| (resource.to_owned(), amount));
        Self {
            workload: Arc::new(WorkloadSpec {
                requests: requests.collect(),
                shared: None,
                ..WorkloadSpec::clone(&spec)
            }),
            filters: Filters::for_standby(view, &spec, primary),
            standby_for: Some(primary),
            ..Self::new(view, workload)
        }
    }

    /// Weighs the nodes that the workload has in `fleet`, each beside the others.
    pub fn among_members(self, fleet: &Fleet) -> Self {
        self.among(fleet, &[])
    }

    /// The same, as if it had `more` nodes too.
    pub fn among(self, fleet: &Fleet, more: &[NodeId]) -> Self {
        let mut members = peers(fleet, &self.workload);
        members.extend(more);
        let distances = Distances::to(fleet, &members, true).into();
        Self { distances, ..self }
    }

    /// Whether one decision can place a whole system workload, which it can if no node's replica
    /// bears on another node.
    pub fn takes_every_node(&self) -> bool {
        self.workload.follows_nodes() && !self.filters.couple_nodes()
    }

    pub fn distances(&self, fleet: &Fleet) -> &Distances {
        self.distances.get_or_init(|| Distances::to(fleet, &peers(fleet, &self.workload), false))
    }

    /// Replicas of its class in each group, by the group's code; NaN for the nodes without a value.
    pub fn replicas_by_group(&self, groups: &TextColumn) -> Vec<f64> {
        let mut counts = vec![0.0; groups.unset() + 1];
        for &(node, count) in &self.replicas {
            counts[groups.code(node)] += f64::from(count);
        }
        counts[groups.unset()] = f64::NAN;
        counts
    }

    pub fn mix(&self, view: FleetView) -> &Mix {
        self.mix.get_or_init(|| Mix::of(view))
    }

    pub fn affinities_from(&self, fleet: &Fleet) -> &[AffinityFrom] {
        self.affinities_from.get_or_init(|| AffinityFrom::all(fleet, &self.workload))
    }

    /// Counts a replica on `node` that the fleet does not have. The node's room stays as it is.
    pub fn suppose(&mut self, fleet: &Fleet, node: NodeId) {
        // Distances that were worked out later would know only the fleet's own replicas.
        self.distances(fleet);
        self.placed(fleet, node);
    }

    /// Brings it up to date after one of its replicas has been placed on `node`.
    pub fn placed(&mut self, fleet: &Fleet, node: NodeId) {
        self.filters.placed(node);
        match self.replicas.binary_search_by_key(&node, |&(other, _)| other) {
            Ok(at) => {
                let (_, count) = &mut self.replicas[at];
                *count += 1;
            }
            Err(at) => self.replicas.insert(at, (node, 1)),
        }
        for spread in &mut self.spreads {
            spread.placed(node);
        }
        for attraction in &mut self.attractions {
            attraction.placed(node);
        }
        if let Some(distances) = self.distances.get_mut() {
            distances.add_peer(fleet, node);
        }
    }
}
