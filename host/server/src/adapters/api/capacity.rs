//! Questions about the whole fleet: how much more it would take, and what should be done about it.

use std::sync::Arc;

use billet_engine::advice::Advice;
use billet_engine::capacity::Capacity;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Assumptions, ChangeError};
use billet_engine::{OneOr, one_or};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::adapters::http::{Call, Json, NoQuery, Reply};
use crate::base::{Problem, TimeLimit, clock, limits};
use crate::services::PlacementService;
use crate::services::workloads::Request;
use crate::state::Published;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CapacityQuery {
    workload: Subject,
    /// Taken as declared, for this question only.
    #[serde(default)]
    workloads: Vec<Arc<WorkloadSpec>>,
    /// In place of the workload's own, if it names none.
    policy: Option<String>,
    #[serde(default)]
    assume: Assumptions,
}

/// The name of a workload or a class, or a whole workload.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum Subject {
    Name(String),
    Whole(Arc<WorkloadSpec>),
}

/// An untagged enum would first buffer the value, and every number in it would become text.
impl<'de> Deserialize<'de> for Subject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match one_or(deserializer)? {
            OneOr::One(name) => Self::Name(name),
            OneOr::Many(spec) => Self::Whole(spec),
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Counted {
    revision: Revision,
    #[serde(flatten)]
    capacity: Capacity,
}

pub fn count(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, Json<CapacityQuery>>,
) -> Result<Reply<Counted>, Problem> {
    let CapacityQuery { workload, mut workloads, policy, assume } = call.body()?;
    let name = match workload {
        Subject::Name(name) => name,
        Subject::Whole(spec) => workloads.push_mut(spec).name.clone(),
    };
    let mut state = placement.assuming_settled(&published.current(), &assume, Some(&name))?;
    let mut request = Request { workloads, policy, explain: None, allocations: Vec::new() };
    request.check(&state.fleet)?;
    request.hand_down_queue(call.confinement.as_ref());
    let now = clock::now();
    for spec in &request.workloads {
        if let Some(change) = state.fleet.declaration(spec, now) {
            state.fleet.apply(change, now)?;
        }
    }
    let spec = state.fleet.workload_spec(state.fleet.representative(&name));
    let mut policy_set =
        placement.policy_set(&state, request.policy.as_deref(), spec.into_iter())?;
    policy_set.default = Some(policy_set.main.clone());

    let mut limit = TimeLimit::of(limits::PASS_TIME);
    let mut go_on = || limit.go_on();
    let policy_set = policy_set.for_query();
    match policy_set.placer(&mut state.fleet, now).watched(&mut go_on).capacity(&name) {
        Err(error @ ChangeError::Unknown { .. }) => Err(Problem::not_found(error.to_string())),
        capacity => Reply::json(&Counted { revision: state.revision, capacity: capacity? }),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AdviceQuery {
    /// The labels whose values might each be lost, with commas between. By default those for racks
    /// and zones.
    domains: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Advised {
    revision: Revision,
    #[serde(flatten)]
    advice: Advice,
}

pub fn advise(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<AdviceQuery>,
) -> Result<Reply<Advised>, Problem> {
    let domains = call.query.domains.iter().flat_map(|list| list.split(','));
    let domains: Vec<String> = domains.map(str::to_owned).collect();
    let mut state = placement.assuming(&published.current(), &Assumptions::default())?;
    state.paused = false;
    let policy_set = placement.policy_set_for_plan(&state)?;
    let mut limit = TimeLimit::of(limits::PASS_TIME);
    let mut go_on = || limit.go_on();
    let placer = policy_set.placer(&mut state.fleet, clock::now()).watched(&mut go_on);
    let advice = placer.advise(&domains)?;
    Reply::json(&Advised { revision: state.revision, advice })
}
