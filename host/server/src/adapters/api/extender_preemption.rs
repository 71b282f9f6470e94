//! The extender's `preemptVerb`. kube-scheduler skips an extender's filter when it looks for
//! victims, so without this it would evict pods from a node that Billet then refuses.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::extender::read;
use crate::adapters::http::{Call, Json, NoQuery, Reply};
use crate::adapters::kubernetes::KubernetesAdapter;
use crate::base::Problem;

/// One of the two maps is given, as the scheduler's `nodeCacheCapable` decides.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ExtenderPreemptionArgs {
    pod: serde_json::Map<String, Value>,
    node_name_to_victims: Option<BTreeMap<String, Victims<WholePod>>>,
    node_name_to_meta_victims: Option<BTreeMap<String, Victims<MetaPod>>>,
}

/// The nodes on which preemption may go ahead, each with the victims that the scheduler chose.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ExtenderPreemptionResult {
    node_name_to_meta_victims: BTreeMap<String, Victims<MetaPod>>,
}

/// The pods that would be evicted from one node.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Victims<Pod> {
    #[serde(rename = "Pods")]
    pods: Option<Vec<Pod>>,
    #[serde(rename = "NumPDBViolations", default)]
    budgets_violated: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct MetaPod {
    #[serde(rename = "UID", alias = "uid")]
    uid: String,
}

#[derive(Deserialize, JsonSchema)]
struct WholePod {
    metadata: MetaPod,
}

impl From<Victims<WholePod>> for Victims<MetaPod> {
    fn from(Victims { pods, budgets_violated }: Victims<WholePod>) -> Self {
        let pods = pods.map(|pods| pods.into_iter().map(|pod| pod.metadata).collect());
        Self { pods, budgets_violated }
    }
}

pub fn preempt(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    call: Call<NoQuery, Json<ExtenderPreemptionArgs>>,
) -> Result<Reply<ExtenderPreemptionResult>, Problem> {
    let (cluster, request): (_, ExtenderPreemptionArgs) = read(kubernetes, &call)?;
    cluster.require_synced()?;
    let mut candidates = request.node_name_to_meta_victims.unwrap_or_default();
    let whole = request.node_name_to_victims.into_iter().flatten();
    candidates.extend(whole.map(|(node, victims)| (node, victims.into())));

    let nodes: Vec<&str> = candidates.keys().map(String::as_str).collect();
    let victims = candidates.values().flat_map(|victims| victims.pods.iter().flatten());
    let victims: HashSet<&str> = victims.map(|pod| pod.uid.as_str()).collect();
    // A pod that cannot be weighed is refused by every node, so nobody is to be evicted for it.
    let passing =
        cluster.worth_preempting_on(request.pod.into(), &nodes, &victims).unwrap_or_default();
    let passing: HashSet<String> =
        passing.into_iter().map(|place| nodes[place].to_owned()).collect();
    candidates.retain(|node, _| passing.contains(node));
    Reply::json(&ExtenderPreemptionResult { node_name_to_meta_victims: candidates })
}
