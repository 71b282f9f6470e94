//! Kubernetes' objects: from files, and one at a time from a live cluster.

mod completion;
mod counts;
mod eviction;
mod excess;
mod fields;
mod file;
mod groups;
mod kinds;
mod live;
mod namespaces;
mod needs;
mod node;
mod objects;
mod priorities;
mod replicas;
mod requests;
mod rules;
mod selectors;
mod shapes;
mod sidecars;
mod snapshot;
mod storage;
mod strays;
mod surroundings;
mod taints;
mod workload;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use eviction::forbid_moves;
pub(crate) use file::is_object;
pub use groups::{GangRef, PodGroup};
pub use live::{Ending, Pod, Sighting, Verdict, note_gaps};
pub use needs::{Hold, HoldKind, Needs};
pub(crate) use snapshot::Snapshot;
pub use storage::{StockChange, VolumeProgress, VolumeWrite};
pub use surroundings::{Findings, KINDS, Kind, KindNames, Related, Surroundings};

/// The `source` of its pods.
pub const SYSTEM: &str = "kubernetes";
/// Labels that Billet adds: of a node, its InternalIP; and of a workload.
pub const ADDRESS: &str = "billet/address";
/// Marks the nodes of the cluster. All have the value [`SYSTEM`].
pub const SOURCE_LABEL: &str = "billet/source";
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

fn comma_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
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
                fields.retain(|key, field| !field.is_null() && key != "managedFields");
                for field in fields.values_mut() {
                    drop_nulls(field);
                }
            }
            Value::Array(items) => {
                for item in items {
                    drop_nulls(item);
                }
            }
            _ => {}
        }
    }
    drop_nulls(&mut object);
    serde_json::from_value(object).map_err(|error| error.to_string())
}
