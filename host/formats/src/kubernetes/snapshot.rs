//! The objects of all the files together. A controller, its pods and their class may each be in
//! another.

use std::collections::{HashMap, HashSet};

use billet_engine::spec::{AllocationSpec, AntiAffinity, NodeSpec, QueueSpec};

use super::completion::Completion;
use super::objects::PriorityClass;
use super::priorities::Priorities;
use super::replicas::{LabelsInUse, Standing, labels_used_by};
use super::surroundings::{Kind, Related};
use super::taints::Taints;
use super::workload::{Controller, Pod};
use super::{Dialect, SYSTEM};
use crate::imports::{Resolver, mirrored};

/// `At` is where each object came from.
pub(crate) struct Snapshot<At> {
    pub(super) pods: Vec<(At, Pod)>,
    pub(super) controllers: Vec<(At, Controller)>,
    pub(super) classes: Vec<PriorityClass>,
    /// Each with its kind and name.
    pub(super) related: Vec<(Kind, String, Related)>,
    /// What is not modelled in a node or a running pod, and the name of that.
    pub(super) gaps: Vec<(String, String)>,
    /// Whether each running pod is a workload of its own, with the rules that its replacement would
    /// have, even if its controller is in the files.
    pub keeps_pods_apart: bool,
}

impl<At> Default for Snapshot<At> {
    fn default() -> Self {
        Self {
            pods: Vec::new(),
            controllers: Vec::new(),
            classes: Vec::new(),
            related: Vec::new(),
            gaps: Vec::new(),
            keeps_pods_apart: false,
        }
    }
}

impl<At: Clone> Snapshot<At> {
    pub fn extend<Other>(&mut self, other: Snapshot<Other>, locate: impl Fn(Other) -> At) {
        self.pods.extend(other.pods.into_iter().map(|(at, pod)| (locate(at), pod)));
        self.controllers
            .extend(other.controllers.into_iter().map(|(at, controller)| (locate(at), controller)));
        self.classes.extend(other.classes);
        self.related.extend(other.related);
        self.gaps.extend(other.gaps);
    }

    /// Takes out the related objects, and gives the nodes their volumes. `queues` are all that a
    /// workload may name, unless a server is to judge that.
    pub fn relate(&mut self, nodes: &mut [NodeSpec], queues: Option<&[QueueSpec]>) -> Completion {
        Completion::new(std::mem::take(&mut self.related), nodes, queues)
    }

    /// Turns it into workloads and allocations. The result does not depend on the order of the
    /// files.
    pub fn resolve(
        self,
        dialect: &Dialect,
        nodes: &[NodeSpec],
        mut completion: Completion,
        resolver: &mut Resolver<At>,
    ) {
        let Self { mut pods, mut controllers, classes, gaps, keeps_pods_apart, .. } = self;
        for (gap, name) in gaps {
            resolver.note_gap(&gap, &name);
        }
        pods.sort_by(|(_, a), (_, b)| a.template.spec.name.cmp(&b.template.spec.name));
        controllers.sort_by_cached_key(|(_, controller)| {
            (controller.template.spec.name.clone(), controller.kind.clone())
        });
        drop_replica_sets_of_deployments(&mut controllers);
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
            if pod.node.is_some() && !keeps_pods_apart {
                pod.template.spec.spread.clear();
            }
            in_use.extend(labels_used_by(&pod.template.spec));
        }
        wait_for_victims(&mut pods);

        let replica_sets = names_of("ReplicaSet", &controllers);
        let mut by_owner = HashMap::<(String, String), Vec<&(At, Pod)>>::new();
        let mut alone = Vec::new();
        for entry @ (_, pod) in &pods {
            let owner = match (&pod.replica_set, &pod.owner) {
                (Some(name), _) if replica_sets.contains(name) => ("ReplicaSet", name.as_str()),
                (_, Some(kind)) => (kind.as_str(), pod.template.spec.class()),
                (_, None) => {
                    alone.push(entry);
                    continue;
                }
            };
            by_owner.entry((owner.0.to_owned(), owner.1.to_owned())).or_default().push(entry);
        }
        let mut families = Vec::new();
        for (at, mut controller) in controllers {
            let key = (controller.kind.clone(), controller.template.spec.name.clone());
            let own = by_owner.remove(&key).unwrap_or_default();
            let own_pods: Vec<&Pod> = own.iter().map(|(_, pod)| pod).collect();
            let revision =
                complete(&mut controller, &own_pods, &priorities, &mut in_use, dialect, resolver);
            families.push((at, controller, revision, own));
        }
        alone.extend(by_owner.into_values().flatten());
        let taints = Taints::of(nodes);
        let mut judged = Vec::new();
        let mut unmade = Vec::new();
        for (at, controller, revision, own) in families {
            let own_pods: Vec<&Pod> = own.iter().map(|(_, pod)| pod).collect();
            let mut standings =
                controller.standings(&own_pods, revision.as_ref(), &in_use, &taints);
            if keeps_pods_apart && !controller.template.spec.follows_nodes() {
                for (pod, standing) in own_pods.iter().zip(&mut standings) {
                    if *standing == Standing::Replica && pod.node.is_some() {
                        *standing = Standing::OtherRules;
                    }
                }
            }
            let own: Vec<_> = own.iter().copied().zip(standings).collect();
            alone.extend(
                own.iter()
                    .filter(|(_, standing)| *standing != Standing::Replica)
                    .map(|&(pod, _)| pod),
            );
            let missing = completion.missing_pods(&controller, &own_pods);
            unmade.extend(missing.into_iter().map(|pod| (at.clone(), pod)));
            let count = replica_count(&controller, &own, &completion);
            completion.count_members(&controller.template.needs, count.unwrap_or(0));
            judged.push((at, controller, own, count));
        }
        alone.extend(&unmade);
        for (_, pod) in alone.iter().filter(|(_, pod)| !pod.template.spec.terminating) {
            completion.count_members(&pod.template.needs, 1);
        }
        for (at, controller, own, count) in judged {
            add_controller(resolver, at, controller, &own, count, &completion);
        }

        // After the controllers, which so keep their names if a pod has the same.
        alone.sort_by_key(|(_, pod)| &pod.template.spec.name);
        for (at, pod) in alone {
            let mut spec = pod.template.spec.clone();
            let mut gaps = completion.complete(&mut spec, &pod.template.needs, pod.node.is_some());
            let name = if pod.node.is_some() && keeps_pods_apart {
                spec.source = Some(SYSTEM.to_owned());
                resolver.declare(at.clone(), "Pod", spec, Vec::new())
            } else if pod.node.is_some() {
                resolver.declare(at.clone(), "Pod", mirrored(spec, SYSTEM), Vec::new())
            } else {
                gaps.extend(pod.template.gaps.clone());
                resolver.declare(at.clone(), "Pod", spec, gaps)
            };
            add_allocation(resolver, at, pod, name, None);
        }
    }
}

/// How many replicas a controller's workload is to have. Nothing for a DaemonSet.
fn replica_count<At>(
    controller: &Controller,
    pods: &[(&(At, Pod), Standing)],
    completion: &Completion,
) -> Option<u32> {
    let standings: Vec<(&Pod, Standing)> =
        pods.iter().map(|((_, pod), standing)| (pod, *standing)).collect();
    let count = controller.count_with(&standings)?;
    if !completion.tells_pods_apart(controller) {
        return Some(count);
    }
    let replicas = standings.iter().filter(|(_, standing)| *standing == Standing::Replica);
    Some(count.min(replicas.count() as u32))
}

fn names_of<At>(kind: &str, controllers: &[(At, Controller)]) -> HashSet<String> {
    let of_kind = controllers.iter().filter(|(_, controller)| controller.kind == kind);
    of_kind.map(|(_, controller)| controller.template.spec.name.clone()).collect()
}

/// A Deployment stands for its ReplicaSets.
fn drop_replica_sets_of_deployments<At>(controllers: &mut Vec<(At, Controller)>) {
    let deployments = names_of("Deployment", controllers);
    controllers.retain(|(_, controller)| {
        controller.deployment().is_none_or(|name| !deployments.contains(&name))
    });
}

/// A nominated pod preempts no more while a pod of lower priority is terminating on its node.
fn wait_for_victims<At>(pods: &mut [(At, Pod)]) {
    let mut lowest_leaving = HashMap::<String, i32>::new();
    for (_, pod) in pods.iter().filter(|(_, pod)| pod.template.spec.terminating) {
        let Some(node) = pod.node.clone() else { continue };
        let lowest = lowest_leaving.entry(node).or_insert(i32::MAX);
        *lowest = pod.template.spec.priority().min(*lowest);
    }
    for (_, pod) in pods {
        let spec = &mut pod.template.spec;
        let lowest = spec.nominated_node.as_ref().and_then(|node| lowest_leaving.get(node));
        if lowest.is_some_and(|&lowest| lowest < spec.priority()) {
            spec.preempts = Some(false);
        }
    }
}

/// Gives the template what its pods get on their way into the cluster: containers, labels and a
/// priority. Returns the revision that the template is, if any of `pods` has it.
fn complete<At: Clone>(
    controller: &mut Controller,
    pods: &[&Pod],
    priorities: &Priorities,
    in_use: &mut LabelsInUse,
    dialect: &Dialect,
    resolver: &mut Resolver<At>,
) -> Option<String> {
    let name = controller.template.spec.name.clone();
    for container in controller.add_injected_containers(pods, dialect) {
        let remark = format!(
            "the template lacks its pods' container {container:?}; it is taken to be injected, \
             and counts in new replicas too"
        );
        resolver.note(remark, &name);
    }
    let revision = controller.complete_labels(pods, in_use, dialect);
    controller.template.spec.class = controller.deployment();

    priorities.fill_in(&mut controller.template);
    let current = pods.iter().filter(|pod| controller.revision_of(pod) == revision.as_ref());
    let newest = current.max_by_key(|pod| pod.created_at);
    if let Some(priority) =
        newest.and_then(|pod| priorities.infer_default(&mut controller.template, pod))
    {
        let remark = format!(
            "the template names no PriorityClass, so its pods' priority of {priority} is taken to \
             be the default; add the PriorityClasses to the files"
        );
        resolver.note(remark, &name);
    }
    revision
}

fn add_controller<At: Clone>(
    resolver: &mut Resolver<At>,
    at: At,
    controller: Controller,
    pods: &[(&(At, Pod), Standing)],
    count: Option<u32>,
    completion: &Completion,
) {
    let standings: Vec<(&Pod, Standing)> =
        pods.iter().map(|((_, pod), standing)| (pod, *standing)).collect();
    let has_running = |wanted: Standing| {
        standings.iter().any(|(pod, standing)| pod.node.is_some() && *standing == wanted)
    };
    let mut spec = controller.template.spec.clone();
    spec.count = count;
    let is_all_running = completion.tells_pods_apart(&controller);
    let mut gaps = completion.complete(&mut spec, &controller.template.needs, is_all_running);
    gaps.extend(controller.template.gaps.clone());
    spec.ignored_during_execution = has_running(Standing::Replica);
    let is_waiting = controller.awaited(&standings) > 0;
    let mut kinds = standings.iter().map(|(_, standing)| standing);
    let has_others =
        kinds.any(|standing| !matches!(standing, Standing::Replica | Standing::Terminating));
    if spec.follows_nodes() && (has_others || is_waiting) {
        // Those pods are of its class, and their nodes need no other.
        spec.anti_affinity.push(AntiAffinity::default());
    }
    let name = resolver.declare(at, &controller.kind, spec, gaps);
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
    if has_running(Standing::Evicted) {
        let remark = "a NoExecute taint evicts pods that differ from its template; they hold \
                      their room, and do not count towards the total";
        resolver.note(remark.to_owned(), &name);
    }
    if is_waiting && controller.template.spec.count != Some(0) {
        resolver.note("terminating pods are replaced only once they are gone".to_owned(), &name);
    }
    // Only a DaemonSet stands for a pending pod that is unlike it.
    for (pod, standing) in &standings {
        if *standing == Standing::Replica && pod.node.is_none() && !controller.can_stand_for(pod) {
            let pod_name = &pod.template.spec.name;
            let remark = "it differs from its DaemonSet's template, which is placed in its stead";
            resolver.note(remark.to_owned(), pod_name);
            for gap in &pod.template.gaps {
                resolver.note_gap(gap, pod_name);
            }
        }
    }

    let replicas = pods.iter().filter(|(_, standing)| *standing == Standing::Replica);
    let mut running: Vec<_> =
        replicas.map(|&(pod, _)| pod).filter(|(_, pod)| pod.node.is_some()).collect();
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
