//! A Node, as kube-scheduler sees it.

use std::collections::BTreeSet;

use billet_engine::Quantity;
use billet_engine::spec::{Effect, NodeSpec, Taint};

use super::{ADDRESS, Dialect, IMAGES, objects, short_image};

/// A condition, its bad status, and the taint that Kubernetes' node controller then adds.
const CONDITIONS: [(&str, &str, &str); 6] = [
    ("Ready", "False", "not-ready"),
    ("Ready", "Unknown", "unreachable"),
    ("MemoryPressure", "True", "memory-pressure"),
    ("DiskPressure", "True", "disk-pressure"),
    ("PIDPressure", "True", "pid-pressure"),
    ("NetworkUnavailable", "True", "network-unavailable"),
];

/// Cordons and conditions become taints and not a status, since some pods tolerate them: a network
/// plugin has to start on a node before that node can be ready.
pub(super) fn convert(node: objects::Node, dialect: &Dialect) -> Result<NodeSpec, String> {
    let objects::Node { metadata, spec, status } = node;
    let mut out = NodeSpec { name: metadata.name, labels: metadata.labels, ..NodeSpec::default() };
    for (resource, &usable) in status.allocatable.as_ref().unwrap_or(&status.capacity) {
        let physical = status.capacity.get(resource).map_or(usable, |&total| total.max(usable));
        if usable.is_zero() {
            continue;
        } else if *resource == dialect.gpu_resource {
            out.devices.insert("gpu".to_owned(), usable.units() as u32);
            continue;
        }
        out.capacity.insert(resource.clone(), physical);
        let reserved = Quantity::from_milli((physical.milli() - usable.milli()).into());
        out.reserved.extend(
            reserved.filter(|amount| !amount.is_zero()).map(|amount| (resource.clone(), amount)),
        );
    }

    let has = |name: &str, bad: &str| {
        status
            .conditions
            .iter()
            .any(|condition| condition.r#type == name && condition.status == bad)
    };
    let implied = CONDITIONS.iter().filter(|(name, bad, _)| has(name, bad)).map(|&(_, _, key)| key);
    let implied = implied.chain(spec.unschedulable.then_some("unschedulable")).map(|key| Taint {
        key: format!("node.kubernetes.io/{key}"),
        value: String::new(),
        effect: Effect::NoSchedule,
    });
    let given = spec.taints.into_iter().map(|taint| Taint {
        key: taint.key,
        value: taint.value,
        effect: taint.effect,
    });
    out.taints = given.chain(implied).collect::<BTreeSet<_>>().into_iter().collect();

    let images: BTreeSet<String> =
        status.images.iter().flat_map(|image| &image.names).map(|name| short_image(name)).collect();
    out.sets =
        (!images.is_empty()).then(|| [(IMAGES.to_owned(), images.into_iter().collect())].into());
    let address = status.addresses.into_iter().find(|address| address.r#type == "InternalIP");
    out.labels.extend(address.map(|address| (ADDRESS.to_owned(), address.address)));
    out.check().map(|()| out)
}
