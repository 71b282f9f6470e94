use std::sync::Arc;

use crate::filter::Filters;
use crate::fleet::{NodeId, Workload};
use crate::scene::Scene;
use crate::spec::{ProfileSpec, WorkloadSpec};
use crate::topology::{Spreading, nodes_of};

/// What the decisions about one workload's replicas share. It holds while only they change the fleet.
pub(crate) struct Request {
    pub workload: Arc<WorkloadSpec>,
    pub filters: Filters,
    /// Replicas of its class, by node.
    pub replicas: Vec<u32>,
    pub spreads: Vec<Spreading>,
    pub class_profile: Option<ProfileSpec>,
    pub pair_profiles: Vec<(NodeId, ProfileSpec)>,
}

impl Request {
    pub fn new(scene: Scene, workload: &Workload) -> Self {
        let (fleet, spec) = (scene.fleet, &workload.spec);
        let mut replicas = vec![0; scene.size()];
        nodes_of(fleet.workloads().selected(spec, None)).for_each(|node| replicas[node.row()] += 1);
        let on_node =
            |profile: &ProfileSpec| Some((fleet.node_id(profile.node.as_ref()?)?, profile.clone()));
        Self {
            workload: spec.clone(),
            filters: Filters::new(scene, workload),
            replicas,
            spreads: spec.spread.iter().map(|rule| Spreading::new(fleet, workload, rule)).collect(),
            class_profile: fleet
                .profiles_of(spec.class())
                .next()
                .filter(|it| it.node.is_none())
                .cloned(),
            pair_profiles: fleet.profiles_of(spec.class()).filter_map(on_node).collect(),
        }
    }

    pub fn placed(&mut self, node: NodeId) {
        self.filters.placed(node);
        self.replicas[node.row()] += 1;
        self.spreads.iter_mut().for_each(|spread| spread.placed(node));
    }
}
