//! What a pod takes of a node, counted as kube-scheduler counts it.

use std::collections::BTreeMap;

use billet_engine::Quantity;
use billet_engine::spec::Resources;

use super::Dialect;
use super::objects::{Container, ContainerStatus, Pod, PodStatus, Requirements};

/// Thousandths, by resource.
#[derive(Clone, Default)]
struct Sum(BTreeMap<String, u128>);

impl Sum {
    fn of(resources: &Resources) -> Self {
        Self(resources.iter().map(|(name, amount)| (name.clone(), amount.milli().into())).collect())
    }

    fn merge(mut self, other: &Self, combine: fn(u128, u128) -> u128) -> Self {
        for (name, &amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = combine(*own, amount);
        }
        self
    }

    fn plus(self, other: &Self) -> Self {
        self.merge(other, u128::saturating_add)
    }

    fn at_least(self, other: &Self) -> Self {
        self.merge(other, u128::max)
    }
}

/// A limit stands in for a missing request.
fn asked(container: &Container) -> Sum {
    let mut asked = Sum::of(&container.resources.limits);
    asked.0.extend(Sum::of(&container.resources.requests).0);
    asked
}

/// During a resize the larger size counts, unless the node has refused it for good.
fn while_resizing(
    asked: Sum,
    running_with: &Requirements,
    allocated: &Resources,
    pod: &PodStatus,
) -> Sum {
    let held = Sum::of(&running_with.requests).at_least(&Sum::of(allocated));
    if pod.cannot_resize() { held } else { asked.at_least(&held) }
}

/// For a container that runs for the whole life of its pod.
fn of_running(container: &Container, statuses: &[ContainerStatus], pod: &PodStatus) -> Sum {
    match statuses.iter().find(|status| status.name == container.name) {
        Some(ContainerStatus { resources: Some(running_with), allocated_resources, .. }) => {
            while_resizing(asked(container), running_with, allocated_resources, pod)
        }
        _ => asked(container),
    }
}

pub(super) fn of_pod(
    Pod { spec, status, .. }: &Pod,
    dialect: &Dialect,
) -> Result<Resources, String> {
    // Init containers run one at a time, each beside the sidecars that come before it.
    let mut sidecars = Sum::default();
    let mut starting = Sum::default();
    for container in &spec.init_containers {
        if container.restart_policy == "Always" {
            sidecars =
                sidecars.plus(&of_running(container, &status.init_container_statuses, status));
        } else {
            starting = starting.at_least(&asked(container).plus(&sidecars));
        }
    }
    let containers = spec
        .containers
        .iter()
        .map(|container| of_running(container, &status.container_statuses, status));
    let mut total = containers.fold(sidecars, |sum, more| sum.plus(&more)).at_least(&starting);

    // The pod's own requests replace its containers'; its limits only fill in for them.
    for (name, limit) in Sum::of(&spec.resources.limits).0 {
        total.0.entry(name).or_insert(limit);
    }
    let mut own = Sum::of(&spec.resources.requests);
    if let Some(running_with) = &status.resources {
        own = while_resizing(own, running_with, &status.allocated_resources, status);
        own.0.retain(|name, _| spec.resources.requests.contains_key(name));
    }
    total.0.extend(own.0);
    let total = total.plus(&Sum::of(&spec.overhead)).0.into_iter().filter(|&(_, milli)| milli > 0);

    let each = total.chain([("pods".to_owned(), 1000)]).map(|(name, milli)| {
        let milli = if name == "cpu" { milli } else { milli.next_multiple_of(1000) };
        let amount = Quantity::from_milli(milli).ok_or_else(|| {
            format!("its request for {name} is over the limit of {}", Quantity::MAX)
        })?;
        Ok((if name == dialect.gpu_resource { "gpu".to_owned() } else { name }, amount))
    });
    each.collect()
}
