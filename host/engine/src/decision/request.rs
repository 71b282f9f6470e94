use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Fleet;
use crate::filter::Filters;
use crate::fleet::{NodeId, TextColumn, Workload};
use crate::input::Mix;
use crate::learning::Profiles;
use crate::rtt::Distances;
use crate::scene::Scene;
use crate::spec::WorkloadSpec;
use crate::topology::{Spreading, nodes_of};

/// What the decisions about one workload's replicas share. It holds while only they change the fleet.
pub(crate) struct Request {
    /// No other request has it.
    pub serial: u64,
    pub workload: Arc<WorkloadSpec>,
    pub filters: Filters,
    /// Replicas of its class, for the nodes that have any, ascending.
    pub replicas: Vec<(NodeId, u32)>,
    pub spreads: Vec<Spreading>,
    pub profiles: Arc<Profiles>,
    /// The node of the replica, when it is a standby that is asked for.
    pub standby_for: Option<NodeId>,
    /// Worked out only if a scorer asks.
    distances: OnceCell<Distances>,
    mix: OnceCell<Mix>,
}

fn peers(fleet: &Fleet, workload: &WorkloadSpec) -> Vec<NodeId> {
    nodes_of(fleet.workloads().unit(workload)).collect()
}

impl Request {
    pub fn new(scene: Scene, workload: &Workload) -> Self {
        let (fleet, spec) = (scene.fleet, &workload.spec);
        let mut nodes: Vec<_> = nodes_of(fleet.workloads().spread_with(spec, None)).collect();
        nodes.sort_unstable();
        let replicas = nodes.chunk_by(NodeId::eq).map(|it| (it[0], it.len() as u32)).collect();
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: NEXT.fetch_add(1, Ordering::Relaxed),
            workload: spec.clone(),
            filters: Filters::new(scene, workload),
            replicas,
            spreads: spec.spread.iter().map(|rule| Spreading::new(fleet, workload, rule)).collect(),
            profiles: fleet.profiles_of(spec.class(), scene.now),
            standby_for: None,
            distances: OnceCell::new(),
            mix: OnceCell::new(),
        }
    }

    /// Scorers see a request for just what a standby holds and reserves.
    pub fn for_standby(scene: Scene, workload: &Workload, primary: NodeId) -> Self {
        let requests = workload
            .spec
            .standby_demands()
            .map(|(resource, amount, _)| (resource.to_owned(), amount));
        Self {
            workload: Arc::new(WorkloadSpec {
                requests: requests.collect(),
                shared: None,
                ..WorkloadSpec::clone(&workload.spec)
            }),
            filters: Filters::for_standby(scene, &workload.spec, primary),
            standby_for: Some(primary),
            ..Self::new(scene, workload)
        }
    }

    /// Weighs the nodes that the workload has in `fleet`, each beside the others.
    pub fn among_members(self, fleet: &Fleet) -> Self {
        let distances = Distances::to(fleet, &peers(fleet, &self.workload), true).into();
        Self { distances, ..self }
    }

    /// Where no node's replica bears on another node, one decision places a whole system workload.
    pub fn takes_every_node(&self) -> bool {
        self.workload.follows_nodes() && !self.filters.couple_nodes()
    }

    pub fn distances(&self, fleet: &Fleet) -> &Distances {
        self.distances.get_or_init(|| Distances::to(fleet, &peers(fleet, &self.workload), false))
    }

    /// By code; unknown for the nodes without a value.
    pub fn replicas_by_group(&self, groups: &TextColumn) -> Vec<f64> {
        let mut counts = vec![0.0; groups.unset() + 1];
        self.replicas
            .iter()
            .for_each(|&(node, count)| counts[groups.code(node)] += f64::from(count));
        counts[groups.unset()] = f64::NAN;
        counts
    }

    pub fn mix(&self, scene: Scene) -> &Mix {
        self.mix.get_or_init(|| Mix::of(scene))
    }

    pub fn placed(&mut self, fleet: &Fleet, node: NodeId) {
        self.filters.placed(node);
        match self.replicas.binary_search_by_key(&node, |it| it.0) {
            Ok(at) => self.replicas[at].1 += 1,
            Err(at) => self.replicas.insert(at, (node, 1)),
        }
        self.spreads.iter_mut().for_each(|spread| spread.placed(node));
        self.distances.get_mut().into_iter().for_each(|it| it.add_peer(fleet, node));
    }
}
