//! The objects of all the files together. A controller, its pods and their class may each be in another.

use std::collections::HashMap;

use billet_engine::spec::{AllocationSpec, AntiAffinity};

use super::objects::PriorityClass;
use super::priorities::Priorities;
use super::replicas::{LabelsInUse, Standing, labels_used_by};
use super::workload::{Controller, Pod};
use super::{Dialect, SYSTEM};
use crate::imports::{Resolver, mirrored};

/// `At` is where each object came from.
pub(crate) struct Snapshot<At> {
    pub(super) pods: Vec<(At, Pod)>,
    pub(super) controllers: Vec<(At, Controller)>,
    pub(super) classes: Vec<PriorityClass>,
    /// What is not modelled in a node or a running pod, and the name of that.
    pub(super) gaps: Vec<(String, String)>,
}

impl<At> Default for Snapshot<At> {
    fn default() -> Self {
        Self { pods: Vec::new(), controllers: Vec::new(), classes: Vec::new(), gaps: Vec::new() }
    }
}

impl<At: Clone> Snapshot<At> {
    pub fn extend<Other>(&mut self, other: Snapshot<Other>, locate: impl Fn(Other) -> At) {
        self.pods.extend(other.pods.into_iter().map(|(at, pod)| (locate(at), pod)));
        self.controllers.extend(other.controllers.into_iter().map(|(at, it)| (locate(at), it)));
        self.classes.extend(other.classes);
        self.gaps.extend(other.gaps);
    }

    /// Turns it into workloads and allocations. The result does not depend on the order of the files.
    pub fn resolve(self, dialect: &Dialect, resolver: &mut Resolver<At>) {
        let Self { mut pods, mut controllers, classes, gaps } = self;
        for (gap, name) in gaps {
            resolver.note_gap(&gap, &name);
        }
        pods.sort_by(|(_, a), (_, b)| a.template.spec.name.cmp(&b.template.spec.name));
        controllers.sort_by_cached_key(|(_, it)| (it.template.spec.name.clone(), it.kind.clone()));
        pods.retain(|(_, pod)| {
            pod.node
                .as_ref()
                .is_none_or(|node| resolver.has_node_for(node, &pod.template.spec.name))
        });
        let priorities = Priorities::new(&classes, pods.iter().map(|(_, pod)| &pod.template));
        let mut in_use = LabelsInUse::new();
        for (_, pod) in &mut pods {
            priorities.fill_in(&mut pod.template);
            // A running pod's spread binds nobody any more, unlike its anti-affinity.
            if pod.node.is_some() {
                pod.template.spec.spread.clear();
            }
            in_use.extend(labels_used_by(&pod.template.spec));
        }

        let mut by_owner = HashMap::<(String, String), Vec<&(At, Pod)>>::new();
        let mut alone = Vec::new();
        for entry @ (_, pod) in &pods {
            match &pod.owner {
                Some(kind) => {
                    let owner = (kind.clone(), pod.template.spec.class().to_owned());
                    by_owner.entry(owner).or_default().push(entry);
                }
                None => alone.push(entry),
            }
        }
        let mut families = Vec::new();
        for (at, mut controller) in controllers {
            let key = (controller.kind.clone(), controller.template.spec.name.clone());
            let own = by_owner.remove(&key).unwrap_or_default();
            let own_pods: Vec<&Pod> = own.iter().map(|(_, pod)| pod).collect();
            let revision = controller.complete_labels(&own_pods, &mut in_use, dialect);
            priorities.fill_in(&mut controller.template);
            families.push((at, controller, revision, own));
        }
        alone.extend(by_owner.into_values().flatten());
        for (at, controller, revision, own) in families {
            let standings =
                own.iter().map(|(_, pod)| controller.standing_of(pod, revision.as_ref(), &in_use));
            let own: Vec<_> = own.iter().copied().zip(standings).collect();
            alone.extend(
                own.iter().filter(|(_, standing)| *standing != Standing::Replica).map(|it| it.0),
            );
            add_controller(resolver, at, controller, &own);
        }

        // After the controllers, which so keep their names if a pod has the same.
        alone.sort_by_key(|(_, pod)| &pod.template.spec.name);
        for (at, pod) in alone {
            let spec = pod.template.spec.clone();
            let name = match pod.node {
                Some(_) => resolver.declare(at.clone(), "Pod", mirrored(spec, SYSTEM), Vec::new()),
                None => resolver.declare(at.clone(), "Pod", spec, pod.template.gaps.clone()),
            };
            add_allocation(resolver, at, pod, name, None);
        }
    }
}

fn add_controller<At: Clone>(
    resolver: &mut Resolver<At>,
    at: At,
    controller: Controller,
    pods: &[(&(At, Pod), Standing)],
) {
    let standings: Vec<(&Pod, Standing)> = pods.iter().map(|((_, pod), it)| (pod, *it)).collect();
    let has_running = |wanted: Standing| {
        standings.iter().any(|(pod, standing)| pod.node.is_some() && *standing == wanted)
    };
    let mut spec = controller.template.spec.clone();
    spec.count = controller.count_with(&standings);
    spec.ignored_during_execution = has_running(Standing::Replica);
    if spec.follows_nodes()
        && (has_running(Standing::OtherSize) || has_running(Standing::OtherRevision))
    {
        // Those pods are of its class, and their nodes need no other.
        spec.anti_affinity.push(AntiAffinity::default());
    }
    let count = spec.count;
    let name = resolver.declare(at, &controller.kind, spec, controller.template.gaps.clone());
    for (standing, difference) in [
        (Standing::OtherSize, "request other amounts"),
        (Standing::OtherRevision, "differ from its template"),
    ] {
        if has_running(standing) {
            let remark =
                format!("running replicas {difference}; they stay, and count towards the total");
            resolver.note(remark, &name);
        }
    }

    let replicas = pods.iter().filter(|(_, standing)| *standing == Standing::Replica);
    let mut running: Vec<_> =
        replicas.map(|it| it.0).filter(|(_, pod)| pod.node.is_some()).collect();
    // The highest numbers are the ones to go, so they must be those that Kubernetes would delete.
    let has_surplus = count.is_some_and(|count| running.len() > count as usize);
    controller.sort_by_staying_power(&mut running);
    for ((at, pod), number) in running.into_iter().zip(0..) {
        add_allocation(resolver, at, pod, name.clone(), has_surplus.then_some(number));
    }
}

fn add_allocation<At: Clone>(
    resolver: &mut Resolver<At>,
    at: &At,
    pod: &Pod,
    workload: String,
    replica: Option<u32>,
) {
    let Some(node) = pod.node.clone() else { return };
    let allocation = AllocationSpec {
        workload,
        replica,
        node,
        placed_at: pod.bound_at,
        ..AllocationSpec::default()
    };
    resolver.allocate(at.clone(), allocation);
}
