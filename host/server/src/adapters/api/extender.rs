//! kube-scheduler's extender protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::Survey;
use billet_engine::answer::Code;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::adapters::http::{Call, Json, NoQuery, Reply};
use crate::adapters::kubernetes::{KubernetesAdapter, Verb};
use crate::base::Problem;

const HIGHEST_SCORE: f64 = 10.0;

/// One list is given, as the scheduler's `nodeCacheCapable` decides, and the reply has the same one.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct Offer {
    #[serde(alias = "nodes")]
    nodes: Option<NodeList>,
    #[serde(alias = "nodenames")]
    node_names: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct NodeList {
    items: Option<Vec<Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ExtenderArgs {
    #[serde(alias = "pod")]
    pod: serde_json::Map<String, Value>,
    #[serde(flatten)]
    offer: Offer,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct ExtenderFilterResult {
    #[serde(flatten)]
    passed: Offer,
    failed_nodes: BTreeMap<String, String>,
    /// Those where preempting pods would not help.
    failed_and_unresolvable_nodes: BTreeMap<String, String>,
    error: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct HostPriority {
    host: String,
    score: u8,
}

impl Offer {
    fn names(&self) -> Vec<&str> {
        let whole = self.nodes.iter().flat_map(|list| list.items.iter().flatten());
        match &self.node_names {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => {
                whole.map(|node| node["metadata"]["name"].as_str().unwrap_or_default()).collect()
            }
        }
    }

    /// `places` ascends.
    fn only(self, places: &[usize]) -> Self {
        fn kept<T>(all: Vec<T>, places: &[usize]) -> Vec<T> {
            all.into_iter()
                .zip(0..)
                .filter(|(_, index)| places.binary_search(index).is_ok())
                .map(|(item, _)| item)
                .collect()
        }
        let nodes = if self.node_names.is_none() { self.nodes } else { None };
        Self {
            nodes: nodes
                .map(|list| NodeList { items: Some(kept(list.items.unwrap_or_default(), places)) }),
            node_names: self.node_names.map(|names| kept(names, places)),
        }
    }
}

/// The cluster that the request is about, and the request. Unlike other bodies, it must be JSON.
pub(super) fn read<T: DeserializeOwned>(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    call: &Call<NoQuery, Json<T>>,
) -> Result<(Arc<KubernetesAdapter>, T), Problem> {
    let cluster = kubernetes
        .ok_or_else(|| Problem::not_found("the server was started without --kubernetes"))?;
    let request = call.body_with(|bytes| {
        serde_json::from_slice(bytes).map_err(|error| {
            Problem::bad_request(format!("this is not an extender's request: {error}"))
        })
    })?;
    Ok((cluster, request))
}

pub fn filter(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    call: Call<NoQuery, Json<ExtenderArgs>>,
) -> Result<Reply<ExtenderFilterResult>, Problem> {
    filter_nodes(kubernetes, &call, Verb::Filter)
}

pub fn choose(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    call: Call<NoQuery, Json<ExtenderArgs>>,
) -> Result<Reply<ExtenderFilterResult>, Problem> {
    filter_nodes(kubernetes, &call, Verb::Choose)
}

/// An `Error` reaches the pod's events, and has it tried again soon. But a scheduler for which the
/// extender is `ignorable` goes on without its vetoes. So that is only for when Billet knows
/// nothing of the nodes, and any trouble with the pod or its policy refuses every node.
fn filter_nodes(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    call: &Call<NoQuery, Json<ExtenderArgs>>,
    verb: Verb,
) -> Result<Reply<ExtenderFilterResult>, Problem> {
    let (cluster, ExtenderArgs { pod, offer }) = read(kubernetes, call)?;
    let mut result = ExtenderFilterResult::default();
    if let Err(problem) = cluster.require_synced() {
        result.error = format!("Billet: {}", problem.detail);
        return Reply::json(&result);
    }
    let Survey { answer, totals, refused, .. } =
        match cluster.weigh(pod.into(), &offer.names(), verb) {
            Ok(survey) => survey,
            Err(problem) => {
                let cause = format!("Billet: {}", problem.detail);
                let refused =
                    offer.names().into_iter().map(|name| (name.to_owned(), cause.clone()));
                result.failed_and_unresolvable_nodes = refused.collect();
                return Reply::json(&ExtenderFilterResult { passed: offer.only(&[]), ..result });
            }
        };
    let knows_none = totals.is_empty() && refused.iter().all(|(_, refusal)| refusal.is_none());
    let names = offer.names();
    let winner = answer.placements.first().map(|placement| placement.node.as_str());
    for (place, refusal) in refused {
        let name = names[place].to_owned();
        match refusal {
            Some(refusal)
                if matches!(refusal.code, Code::Insufficient | Code::AntiAffinity | Code::Skew) =>
            {
                result.failed_nodes.insert(name, format!("Billet: {}", refusal.reason))
            }
            Some(refusal) => result
                .failed_and_unresolvable_nodes
                .insert(name, format!("Billet: {}", refusal.reason)),
            None => {
                if knows_none {
                    result.error = format!("Billet has not heard of node {name:?} yet");
                }
                result
                    .failed_and_unresolvable_nodes
                    .insert(name, "Billet has not heard of it yet".to_owned())
            }
        };
    }
    let passing = totals
        .iter()
        .map(|&(index, _)| index)
        .filter(|&index| verb == Verb::Filter || Some(names[index]) == winner);
    let passing: Vec<usize> = passing.collect();
    Reply::json(&ExtenderFilterResult { passed: offer.only(&passing), ..result })
}

/// Totals are spread over 0 to 10, and only the highest gets 10.
pub fn prioritize(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    call: Call<NoQuery, Json<ExtenderArgs>>,
) -> Result<Reply<Vec<HostPriority>>, Problem> {
    let (cluster, ExtenderArgs { pod, offer }) = read(kubernetes, &call)?;
    cluster.require_synced()?;
    let totals = cluster.weigh(pod.into(), &offer.names(), Verb::Prioritize)?.totals;
    let (low, high) = totals
        .iter()
        .fold((f64::MAX, f64::MIN), |(low, high), &(_, total)| (low.min(total), high.max(total)));
    let mut scores: Vec<_> = offer
        .names()
        .into_iter()
        .map(|name| HostPriority { host: name.to_owned(), score: 0 })
        .collect();
    for (place, total) in totals {
        let score = (HIGHEST_SCORE * (total - low) / (high - low)).min(HIGHEST_SCORE - 1.0);
        scores[place].score = if total == high { HIGHEST_SCORE } else { score } as u8;
    }
    Reply::json(&scores)
}
