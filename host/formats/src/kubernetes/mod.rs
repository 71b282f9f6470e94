//! Kubernetes' objects: from files, and one at a time from a live cluster.

mod counts;
mod excess;
mod fields;
mod file;
mod kinds;
mod node;
mod objects;
mod priorities;
mod replicas;
mod requests;
mod rules;
mod shapes;
mod sidecars;
mod snapshot;
mod strays;
mod taints;
mod workload;

use billet_engine::spec::{NodeSpec, WorkloadSpec};
use billet_engine::wording::clipped;
use billet_engine::{Timestamp, limits};
use serde::de::DeserializeOwned;
use serde_json::Value;

use excess::Excess;
pub(crate) use file::is_object;
pub(crate) use snapshot::Snapshot;

/// The `source` of its pods.
pub const SYSTEM: &str = "kubernetes";
/// Labels that Billet adds: of a node, its InternalIP; and of a workload.
pub const ADDRESS: &str = "billet/address";
const NAMESPACE: &str = "billet/namespace";
const IMAGES: &str = "images";

/// What differs from cluster to cluster.
#[derive(Clone, Debug)]
pub struct Dialect {
    /// The extended resource that stands for whole `gpu` devices.
    pub gpu_resource: String,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { gpu_resource: "nvidia.com/gpu".to_owned() }
    }
}

/// A pod that has not finished.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub spec: WorkloadSpec,
    /// Once it is bound.
    pub node: Option<String>,
    pub bound_at: Option<Timestamp>,
}

/// One spelling for `nginx`, `nginx:latest` and `docker.io/library/nginx:latest`.
fn short_image(image: &str) -> String {
    let short = image.strip_prefix("docker.io/").unwrap_or(image);
    let short = short.strip_prefix("library/").unwrap_or(short);
    let is_tagged = short.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    format!("{short}{}", if is_tagged { "" } else { ":latest" })
}

/// Go writes an empty list or time as null.
fn typed<T: DeserializeOwned>(mut object: Value) -> Result<T, String> {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, it| !it.is_null() && key != "managedFields");
                fields.values_mut().for_each(drop_nulls);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    drop_nulls(&mut object);
    serde_json::from_value(object).map_err(|error| error.to_string())
}

impl Dialect {
    pub fn node(&self, object: Value) -> Result<NodeSpec, String> {
        node::convert(typed(object)?, self)
    }

    /// What is not modelled goes with the workload, so that each decision about it can say so.
    pub fn pod(&self, object: Value) -> Result<Option<Pod>, String> {
        let omissions = fields::omissions(&object, &shapes::POD);
        let mut object: objects::Pod = typed(object)?;
        // In a live cluster, that scheduler has its own say.
        object.spec.scheduler_name.clear();
        let Some(pod) = workload::pod(&object, self, Excess::LeaveOut)? else { return Ok(None) };

        let mut spec = pod.template.spec;
        let gaps = pod.template.gaps.into_iter().chain(pod.over_limits);
        let gaps = gaps.chain(omissions.into_iter().map(|omission| omission.into_gap()));
        let gaps: std::collections::BTreeSet<String> =
            gaps.map(|gap| clipped(&gap, limits::NAME_BYTES / 2)).collect();
        spec.unmodelled = gaps.into_iter().take(limits::RULES).collect();
        Ok(Some(Pod { uid: object.metadata.uid, spec, node: pod.node, bound_at: pod.bound_at }))
    }

    /// A running pod takes room even if its rules cannot be read.
    pub fn bound_pod(&self, mut object: Value) -> Result<Option<Pod>, String> {
        self.pod(object.clone()).or_else(|cause| {
            let spec = object.get_mut("spec").and_then(Value::as_object_mut).ok_or(cause)?;
            let rules = ["affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"];
            spec.retain(|key, _| !rules.contains(&key.as_str()));
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.remove("annotations");
            }
            self.pod(object)
        })
    }
}
