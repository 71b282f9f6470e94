//! Questions that change nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use billet_engine::answer::Answer;
use billet_engine::policy::WrittenPolicy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::why::Why;
use billet_engine::{Assumptions, ChangeError, Explain};
use billet_formats::{Document, Source};
use schemars::JsonSchema;
use serde::Deserialize;

use super::workloads::waiting_in;
use crate::adapters::http::{Call, Json, NoQuery, Reply};
use crate::adapters::replication::Replication;
use crate::base::{Problem, TimeLimit, clock, limits};
use crate::services::PlacementService;
use crate::services::policies::PolicyService;
use crate::services::workloads::Request;
use crate::state::{PolicySet, Published, State};

/// A policy's changes that hold for one answer only.
struct Experiment {
    policy: Option<WrittenPolicy>,
    weights: Option<BTreeMap<String, f64>>,
}

impl Experiment {
    fn is_empty(&self) -> bool {
        self.policy.is_none() && self.weights.is_none()
    }

    /// The policies for a query about `workloads`, with the changes made to `policy`, which is the
    /// one that the answer names.
    fn policy_set(
        &self,
        placement: &PlacementService,
        state: &State,
        policy: Option<&str>,
        workloads: &[Arc<WorkloadSpec>],
    ) -> Result<PolicySet, Problem> {
        let specs = workloads.iter().map(|spec| &**spec);
        let mut policy_set = placement.policy_set(state, policy, specs)?.for_query();
        if let Some(written) = &self.policy {
            let name = policy_set.main.policy.id.name.clone();
            let stand_in =
                placement.policies.prepare_tried(state, &name, written)?.trial_instance(&name)?;
            policy_set = policy_set.substituting(&name, stand_in);
        }
        policy_set.reweighted(self.weights.as_ref())
    }
}

/// What `workloads_text` holds.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WorkloadFile {
    workloads: Vec<Arc<WorkloadSpec>>,
}

/// The workloads that a request gives as a list or as text, if it gives any.
fn given_workloads(
    list: Option<Vec<Arc<WorkloadSpec>>>,
    text: Option<String>,
) -> Result<Option<Vec<Arc<WorkloadSpec>>>, Problem> {
    let Some(text) = text else { return Ok(list) };
    if list.is_some() {
        return Err(Problem::bad_request("give workloads or workloads_text, and not both"));
    }
    let source = Source::decode("workloads_text".into(), text.as_bytes())?;
    let file: WorkloadFile = Document::parse(&source)?.read()?;
    Ok(Some(file.workloads))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PlacementQuery")]
pub struct Query {
    workloads: Option<Vec<Arc<WorkloadSpec>>>,
    /// In place of `workloads`: the text of a file that has them, in YAML or JSON.
    workloads_text: Option<String>,
    /// For the workloads that name none of their own.
    policy: Option<String>,
    /// A policy that stands in for that one, in this answer only.
    try_policy: Option<WrittenPolicy>,
    explain: Option<Explain>,
    /// By scorer, in place of that policy's. The request then counts in no shadow or trial.
    weights: Option<BTreeMap<String, f64>>,
    /// The answer then also has all that these would displace, or let in.
    #[serde(default)]
    assume: Assumptions,
}

pub fn query(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    placement: Arc<PlacementService>,
    replication: Option<Arc<Replication>>,
    call: Call<NoQuery, Json<Query>>,
) -> Result<Reply<Answer>, Problem> {
    let Query { workloads, workloads_text, policy, try_policy, explain, weights, assume } =
        call.body()?;
    let workloads = match given_workloads(workloads, workloads_text)? {
        Some(workloads) => workloads,
        None if !assume.is_empty() => Vec::new(),
        None => return Err(Problem::bad_request("body: missing field \"workloads\"")),
    };
    let experiment = Experiment { policy: try_policy, weights };
    let mut request = Request { workloads, policy, explain, allocations: Vec::new() };
    let state = published.current();
    let now = clock::now();
    request.check(&state.fleet)?;
    request.hand_down_policy();
    request.hand_down_queue(call.confinement.as_ref());
    if !assume.is_empty() {
        return Reply::json(&query_assuming(&placement, &state, request, &experiment, assume)?);
    }
    let policy_set =
        experiment.policy_set(&placement, &state, request.policy.as_deref(), &request.workloads)?;

    let mut fleet = state.fleet.clone();
    let started = Instant::now();
    fleet.assume_settled();
    let mut limit = TimeLimit::of(limits::PASS_TIME);
    let mut go_on = || limit.go_on();
    let placer = policy_set.placer(&mut fleet, now).explaining(request.explain.unwrap_or_default());
    let mut answer = placer.watched(&mut go_on).declare(request.workloads.clone(), false)?;
    if !go_on() {
        return Err(Problem::too_slow());
    }
    let time = started.elapsed();
    if !answer.is_whole() {
        let mut limit = TimeLimit::of(limits::REASON_TIME);
        let mut go_on = || limit.go_on();
        let placer = policy_set.placer(&mut fleet, now).watched(&mut go_on);
        let waits = placer.waits(waiting_in(&answer.workloads));
        answer.add_waits(waits);
    }
    answer.warnings.extend(replication.as_deref().and_then(Replication::staleness));
    let answer = Arc::new(Answer { revision: Some(state.revision), ..answer });
    if experiment.is_empty() {
        policies.observe(&state, &policy_set, &request.workloads, &answer, now, time);
    }
    Reply::json(&*answer)
}

/// The request's workloads take their turns with whatever else the assumptions set in motion.
fn query_assuming(
    placement: &PlacementService,
    state: &State,
    request: Request,
    experiment: &Experiment,
    mut assume: Assumptions,
) -> Result<Answer, Problem> {
    assume.workloads.extend(request.workloads);
    let mut state = placement.assuming(state, &assume)?;
    let policy_set =
        experiment.policy_set(placement, &state, request.policy.as_deref(), &assume.workloads)?;
    let mut limit = TimeLimit::of(limits::PASS_TIME);
    let mut go_on = || limit.go_on();
    let placer = policy_set.placer(&mut state.fleet, clock::now()).watched(&mut go_on);
    let answer = placer.explaining(request.explain.unwrap_or_default()).reconcile_and_report();
    if !go_on() {
        return Err(Problem::too_slow());
    }
    Ok(Answer { revision: Some(state.revision), ..answer })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// A class, such as a pod's controller, stands for one of its workloads.
    workload: String,
    node: String,
    replica: Option<u32>,
    /// Taken as declared, for this question only.
    workloads: Option<Vec<Arc<WorkloadSpec>>>,
    /// In place of `workloads`: the text of a file that has them, in YAML or JSON.
    workloads_text: Option<String>,
    policy: Option<String>,
    /// A policy that stands in for that one, in this answer only.
    try_policy: Option<WrittenPolicy>,
    weights: Option<BTreeMap<String, f64>>,
    #[serde(default)]
    assume: Assumptions,
}

pub fn why(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, Json<Question>>,
) -> Result<Reply<Why>, Problem> {
    let question = call.body()?;
    let Question { workload, node, replica, policy, assume, .. } = question;
    let workloads =
        given_workloads(question.workloads, question.workloads_text)?.unwrap_or_default();
    let experiment = Experiment { policy: question.try_policy, weights: question.weights };
    let explain = Some(Explain::Best(0));
    let mut request = Request { workloads, policy, explain, allocations: Vec::new() };
    let mut state = published.current();
    if !assume.is_empty() {
        state = placement.assuming_settled(&state, &assume, Some(&workload))?.into();
    }
    let now = clock::now();
    request.check(&state.fleet)?;
    request.hand_down_queue(call.confinement.as_ref());
    let is_given = request.workloads.iter().any(|spec| spec.name == workload);
    let workload =
        if is_given { workload } else { state.fleet.representative(&workload).to_owned() };
    // The request's policy covers the workload that is asked about, even if that is a stored one.
    if !is_given {
        request.workloads.extend(state.fleet.workload_spec(&workload).cloned().map(Arc::new));
    }
    request.hand_down_policy();
    let mut fleet = state.fleet.clone();
    for spec in &request.workloads {
        if let Some(change) = fleet.declaration(spec, now) {
            fleet.apply(change, now)?;
        }
    }
    let policy_set =
        experiment.policy_set(&placement, &state, request.policy.as_deref(), &request.workloads)?;

    let mut limit = TimeLimit::of(limits::PASS_TIME);
    let mut go_on = || limit.go_on();
    let beside = request.workloads.iter().map(|spec| spec.name.as_str());
    let why = policy_set
        .placer(&mut fleet, now)
        .watched(&mut go_on)
        .why(beside, &workload, &node, replica);
    match why {
        _ if !go_on() => Err(Problem::too_slow()),
        Err(error @ ChangeError::Unknown { .. }) => Err(Problem::not_found(error.to_string())),
        why => Reply::json(&why?),
    }
}
