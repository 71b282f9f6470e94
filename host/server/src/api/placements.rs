//! Questions that change nothing.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use billet_engine::answer::Answer;
use billet_engine::spec::{AllocationSpec, WorkloadSpec};
use billet_engine::why::Why;
use billet_engine::{ChangeError, Explain, Fleet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::app::App;
use crate::http::{Call, NoQuery, Reply};
use crate::limits;
use crate::policies::too_slow;
use crate::problem::Problem;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PlacementRequest")]
pub struct Request {
    pub workloads: Vec<Arc<WorkloadSpec>>,
    /// For the workloads that name none of their own.
    pub policy: Option<String>,
    pub explain: Option<Explain>,
    /// Replicas of those workloads that are running already, and are to be recorded where they are.
    #[serde(default)]
    pub allocations: Vec<AllocationSpec>,
}

impl Request {
    /// Gives its `policy` to those of its workloads that name none. It covers no other workload.
    pub fn hand_down_policy(&mut self) {
        let Some(policy) = &self.policy else { return };
        for workload in self.workloads.iter_mut().filter(|workload| workload.policy.is_none()) {
            Arc::make_mut(workload).policy = Some(policy.clone());
        }
    }

    /// Refuses at once what is malformed, or more than one request may ask of `fleet`.
    pub fn check(&self, fleet: &Fleet) -> Result<(), Problem> {
        Problem::at_most(
            self.workloads.len(),
            limits::WORKLOADS_PER_REQUEST,
            "workloads in one request",
        )?;
        let (mut names, mut replicas, mut explained) = (HashSet::new(), 0_usize, 0_usize);
        let shown = self.explain.unwrap_or_default().count().min(fleet.node_count());
        for workload in &self.workloads {
            let wrong =
                |cause: String| Problem::bad_request(cause).about("workload", &workload.name);
            workload.check().map_err(wrong)?;
            if !names.insert(&workload.name) {
                return Err(wrong("duplicate name".to_owned()));
            }
            if let Some(source) =
                fleet.workload_spec(&workload.name).and_then(|it| it.source.as_ref())
            {
                return Err(Problem::conflict(format!("it is mirrored from {source:?}"))
                    .about("workload", &workload.name));
            }
            if let Some(source) = &workload.source {
                return Err(wrong(format!(
                    "{source:?} placed it, and a source is set by mirroring, not by declaring. \
                     Leave it out, and mirror it with PUT /v1/sources/NAME/allocations, or with \
                     `billet serve --kubernetes` if it is a running pod"
                )));
            }
            let count = workload.count().map(|count| count as usize);
            replicas += count.unwrap_or(0);
            explained += count.map_or(fleet.node_count(), |count| count * shown);
        }
        if let Some(stray) = self.allocations.iter().find(|it| !names.contains(&it.workload)) {
            return Err(Problem::bad_request("its workload is not in the request")
                .about("allocation of", &stray.workload));
        }
        replicas = replicas.max(self.allocations.len());
        Problem::at_most(replicas, limits::REPLICAS_PER_REQUEST, "replicas in one request")?;
        Problem::at_most(
            explained,
            limits::EXPLAINED_PER_REQUEST,
            "explained candidates (lower explain, or ask for less at once)",
        )
    }
}

/// Other weights for some of the policy's scorers, for this answer only.
type Weights = Option<BTreeMap<String, f64>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PlacementQuery")]
pub struct Query {
    workloads: Vec<Arc<WorkloadSpec>>,
    /// For the workloads that name none of their own.
    policy: Option<String>,
    explain: Option<Explain>,
    /// By scorer, in place of that policy's. The request then counts in no shadow or trial.
    weights: Weights,
}

pub fn query(app: &App, call: Call<NoQuery>) -> Result<Reply<Answer>, Problem> {
    let Query { workloads, policy, explain, weights } = call.body()?;
    let mut request = Request { workloads, policy, explain, allocations: Vec::new() };
    let state = app.published.current();
    let now = crate::now();
    request.check(&state.fleet)?;
    request.hand_down_policy();
    let serving = app
        .serving(&state, request.policy.as_deref(), request.workloads.iter().map(|it| &**it))?
        .for_query()
        .reweighted(weights.as_ref())?;

    let (mut fleet, started) = (state.fleet.clone(), Instant::now());
    fleet.assume_settled();
    let mut go_on = || started.elapsed() < limits::PASS_TIME;
    let placer = serving.placer(&mut fleet, now).explaining(request.explain.unwrap_or_default());
    let mut answer = placer.watched(&mut go_on).declare(request.workloads.clone(), false)?;
    if !go_on() {
        return Err(too_slow());
    }
    answer.warnings.extend(app.sharing.as_ref().and_then(|it| it.staleness()));
    let answer = Arc::new(Answer { revision: Some(state.revision), ..answer });
    if weights.is_none() {
        app.observe(&state, &serving, &request.workloads, &answer, now, started.elapsed());
    }
    Reply::json(&*answer)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    workload: String,
    node: String,
    replica: Option<u32>,
    /// Taken as declared, for this question only.
    #[serde(default)]
    workloads: Vec<Arc<WorkloadSpec>>,
    policy: Option<String>,
    weights: Weights,
}

pub fn why(app: &App, call: Call<NoQuery>) -> Result<Reply<Why>, Problem> {
    let Question { workload, node, replica, workloads, policy, weights } = call.body()?;
    let explain = Some(Explain::Best(0));
    let mut request = Request { workloads, policy, explain, allocations: Vec::new() };
    let state = app.published.current();
    let now = crate::now();
    request.check(&state.fleet)?;
    // The request's policy covers the workload that is asked about, even if that is a stored one.
    if request.workloads.iter().all(|spec| spec.name != workload) {
        request.workloads.extend(state.fleet.workload_spec(&workload).cloned().map(Arc::new));
    }
    request.hand_down_policy();
    let mut fleet = state.fleet.clone();
    for spec in &request.workloads {
        fleet.declaration(spec, now).into_iter().try_for_each(|change| fleet.apply(change, now))?;
    }
    let serving = app
        .serving(&state, request.policy.as_deref(), request.workloads.iter().map(|it| &**it))?
        .for_query()
        .reweighted(weights.as_ref())?;

    let started = Instant::now();
    let mut go_on = || started.elapsed() < limits::PASS_TIME;
    let beside = request.workloads.iter().map(|it| it.name.as_str());
    let why =
        serving.placer(&mut fleet, now).watched(&mut go_on).why(beside, &workload, &node, replica);
    match why {
        _ if !go_on() => Err(too_slow()),
        Err(error @ ChangeError::Unknown { .. }) => Err(Problem::not_found(error.to_string())),
        why => Reply::json(&why?),
    }
}
