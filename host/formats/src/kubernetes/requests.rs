//! What a pod takes of a node, counted as kube-scheduler counts it.

use std::collections::BTreeMap;

use billet_engine::Quantity;
use billet_engine::spec::Resources;

use super::Dialect;
use super::objects::{Container, ContainerStatus, Pod};

/// Thousandths, by resource.
#[derive(Clone, Default)]
struct Sum(BTreeMap<String, u128>);

impl Sum {
    fn of(resources: &Resources) -> Self {
        Self(resources.iter().map(|(name, it)| (name.clone(), it.milli().into())).collect())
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

/// A limit stands in for a missing request. While a container is being resized, the larger size counts.
fn of_container(container: &Container, statuses: &[ContainerStatus]) -> Sum {
    let mut asked = Sum::of(&container.resources.limits);
    asked.0.extend(Sum::of(&container.resources.requests).0);
    let held = statuses.iter().filter(|it| it.name == container.name);
    held.flat_map(|it| [&it.resources.requests, &it.allocated_resources])
        .fold(asked, |asked, held| asked.at_least(&Sum::of(held)))
}

pub(super) fn of_pod(
    Pod { spec, status, .. }: &Pod,
    dialect: &Dialect,
) -> Result<Resources, String> {
    // Init containers run one at a time, each beside the sidecars that come before it.
    let (mut sidecars, mut starting) = (Sum::default(), Sum::default());
    for container in &spec.init_containers {
        if container.restart_policy == "Always" {
            sidecars = sidecars.plus(&of_container(container, &status.init_container_statuses));
        } else {
            starting = starting.at_least(&of_container(container, &[]).plus(&sidecars));
        }
    }
    let containers = spec.containers.iter().map(|it| of_container(it, &status.container_statuses));
    let mut total = containers.fold(sidecars, |sum, it| sum.plus(&it)).at_least(&starting);

    // The pod's own requests replace its containers'; its limits only fill in for them.
    for (name, limit) in Sum::of(&spec.resources.limits).0 {
        total.0.entry(name).or_insert(limit);
    }
    total.0.extend(Sum::of(&spec.resources.requests).0);
    let total = total.plus(&Sum::of(&spec.overhead)).0.into_iter().filter(|it| it.1 > 0);

    let each = total.chain([("pods".to_owned(), 1000)]).map(|(name, milli)| {
        let milli = if name == "cpu" { milli } else { milli.next_multiple_of(1000) };
        let amount = Quantity::from_milli(milli).ok_or_else(|| {
            format!("its request for {name} is over the limit of {}", Quantity::MAX)
        })?;
        Ok((if name == dialect.gpu_resource { "gpu".to_owned() } else { name }, amount))
    });
    each.collect()
}
