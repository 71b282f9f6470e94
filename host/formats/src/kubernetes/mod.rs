//! Kubernetes' objects: from files, and one at a time from a live cluster.

mod node;
mod objects;
mod requests;
mod rules;
mod strays;
mod workload;

use billet_engine::spec::{NodeSpec, WorkloadSpec};
use billet_engine::{Section, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Problem;
use crate::fleet::Part;
use crate::imports::Role;
use crate::tree;

/// The `source` of its pods.
pub const SYSTEM: &str = "kubernetes";
/// Labels that Billet adds: of a node, its InternalIP; and of a workload.
pub const ADDRESS: &str = "billet/address";
const NAMESPACE: &str = "billet/namespace";
const IMAGES: &str = "images";

const CONTROLLERS: [&str; 6] =
    ["Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "ReplicationController"];
/// They bear on placement, so passing over them is worth a warning.
const UNMODELLED: [&str; 5] =
    ["CronJob", "LimitRange", "ResourceQuota", "RuntimeClass", "HorizontalPodAutoscaler"];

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
    let is_tagged = short.rsplit('/').next().is_some_and(|it| it.contains([':', '@']));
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

    pub fn pod(&self, object: Value) -> Result<Option<Pod>, String> {
        let pod: objects::Pod = typed(object)?;
        Ok(workload::pod(&pod, self)?.map(|import| {
            let seat = match import.role {
                Role::Replica { seat, .. } => seat,
                Role::Controller => None,
            };
            let bound_at = seat.as_ref().and_then(|it| it.since);
            Pod { uid: pod.metadata.uid, spec: import.spec, node: seat.map(|it| it.node), bound_at }
        }))
    }

    /// A running pod takes room even if its rules cannot be read.
    pub fn bound_pod(&self, mut object: Value) -> Result<Option<Pod>, String> {
        self.pod(object.clone()).or_else(|cause| {
            let spec = object.get_mut("spec").and_then(Value::as_object_mut).ok_or(cause)?;
            let rules = ["affinity", "nodeSelector", "tolerations", "topologySpreadConstraints"];
            spec.retain(|key, _| !rules.contains(&key.as_str()));
            self.pod(object)
        })
    }

    /// `listed` is the kind that an enclosing list gives its items.
    pub(crate) fn read(
        &self,
        object: &tree::Node,
        listed: &str,
        part: &mut Part,
    ) -> Result<(), Problem> {
        let kind = object.text("kind").unwrap_or(listed);
        if let Some(of) = kind.strip_suffix("List") {
            return object.items("items").iter().try_for_each(|item| self.read(item, of, part));
        }
        let name = object.get("metadata").and_then(|it| it.text("name")).unwrap_or_default();
        let about = |cause: String| Problem::at(object.line, format!("{kind} {name:?}: {cause}"));
        // Custom resources reuse these names: Volcano has a Job, and Longhorn a Node.
        let group = object.text("apiVersion").and_then(|it| it.split_once('/')).map(|it| it.0);
        let is_built_in = matches!(group, None | Some("apps" | "batch" | "extensions"));
        let import = match kind {
            "" => return Err(Problem::at(object.line, "this object has no kind")),
            "Node" if is_built_in => {
                part.spec.nodes.push(node::convert(object.read_foreign()?, self).map_err(about)?);
                part.lines.push((Section::Nodes, object.line));
                None
            }
            "Pod" if is_built_in => workload::pod(&object.read_foreign()?, self).map_err(about)?,
            _ if is_built_in && CONTROLLERS.contains(&kind) => {
                workload::controller(kind, &object.read_foreign()?, self).map_err(about)?
            }
            "PriorityClass" => {
                let class: objects::PriorityClass = object.read_foreign()?;
                part.imports.priorities.insert(class.metadata.name, class.value);
                None
            }
            _ => {
                let has_pods = object
                    .get("spec")
                    .is_some_and(|it| it.get("template").or(it.get("tasks")).is_some());
                if has_pods || UNMODELLED.contains(&kind) {
                    part.warnings.push(about("it is not modelled, and is left out".to_owned()));
                }
                None
            }
        };
        part.warnings.extend(import.iter().flat_map(|_| strays::warnings(object)));
        part.imports.all.extend(import.map(|it| (object.line, it)));
        Ok(())
    }
}

pub(crate) fn is_object(root: &tree::Node) -> bool {
    root.get("apiVersion").is_some()
        || (root.get("kind").is_some() && root.get("metadata").is_some())
}
