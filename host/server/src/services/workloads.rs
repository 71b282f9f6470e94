//! Declares workloads: checks a request, places it and commits it.

use std::collections::HashSet;
use std::sync::Arc;

use billet_engine::answer::{Answer, Progress};
use billet_engine::spec::{AllocationSpec, WorkloadSpec};
use billet_engine::{Explain, Fleet};
use billet_store::DecisionFilter;
use billet_store::Store;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::{Preconditions, Problem, limits};
use crate::services::policies::PolicyService;
use crate::services::{Confinement, PlacementService};
use crate::state::State;
use crate::writer::{DecisionRecord, JobPriority, Transaction, Writer};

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

    /// Gives the only queue of a confined token to those of its workloads that name none.
    pub fn hand_down_queue(&mut self, confinement: Option<&Confinement>) {
        let Some(confinement) = confinement else { return };
        for workload in &mut self.workloads {
            confinement.hand_down_queue(workload);
        }
    }

    /// Refuses at once what is malformed, or more than one request may ask of `fleet`.
    pub fn check(&self, fleet: &Fleet) -> Result<(), Problem> {
        Problem::at_most(
            self.workloads.len(),
            limits::WORKLOADS_PER_REQUEST,
            "workloads in one request",
        )?;
        let mut names = HashSet::new();
        let mut replicas = 0_usize;
        let mut explained = 0_usize;
        let shown = self.explain.unwrap_or_default().count().min(fleet.node_count());
        for workload in &self.workloads {
            let wrong =
                |cause: String| Problem::bad_request(cause).about("workload", &workload.name);
            workload.check().map_err(wrong)?;
            if !names.insert(&workload.name) {
                return Err(wrong("duplicate name".to_owned()));
            }
            if let Some(source) =
                fleet.workload_spec(&workload.name).and_then(|stored| stored.run_by())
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
            if workload.placed_for.is_some() {
                return Err(wrong(
                    "placed_for is set by the server, on the pods it schedules".into(),
                ));
            }
            let count = workload.count().map(|count| count as usize);
            replicas += count.unwrap_or(0);
            explained += count.map_or(fleet.node_count(), |count| count * shown);
        }
        if let Some(stray) =
            self.allocations.iter().find(|allocation| !names.contains(&allocation.workload))
        {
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

/// Yields the request. It runs in the writer, since a patch needs the workload as it then is.
pub type Intent = Box<dyn Fn(&State) -> Result<Request, Problem> + Send + Sync>;

/// One caller's wish to declare workloads, which may take several attempts.
pub struct Declaration {
    pub intent: Intent,
    pub by: String,
    pub confinement: Option<Confinement>,
    pub preconditions: Preconditions,
    /// The workload in the path, whose ETag applies.
    pub name: Option<String>,
    pub whole_only: bool,
    pub explain: Option<Explain>,
    pub policy: Option<String>,
}

impl Declaration {
    fn request(&self, state: &State, earlier: Option<&Answer>) -> Result<Request, Problem> {
        let mut request = (self.intent)(state)?;
        request.explain = request.explain.or(self.explain);
        request.policy = request.policy.or_else(|| self.policy.clone());
        if let Some(earlier) = earlier {
            let open: HashSet<_> = earlier
                .workloads
                .iter()
                .filter(|report| !report.status.is_whole())
                .map(|report| &report.name)
                .collect();
            request.workloads.retain(|spec| open.contains(&spec.name));
            request.allocations.retain(|allocation| open.contains(&allocation.workload));
        }
        request.hand_down_queue(self.confinement.as_ref());
        if let Some(confinement) = &self.confinement {
            for spec in &request.workloads {
                confinement.check_declaration(state, spec)?;
            }
        }
        match &self.name {
            Some(name) if earlier.is_none() || self.whole_only => self
                .preconditions
                .check(state.workloads.get(name.as_str()).map(|declared| declared.revision))?,
            None if earlier.is_none() => self.preconditions.check(Some(state.revision))?,
            _ => {}
        }
        request.check(&state.fleet)?;
        // Stored with the workload, so that the same policy places its later replicas.
        request.hand_down_policy();
        if let [only] = request.workloads.as_slice() {
            request.policy = only.policy.clone();
        }
        Ok(request)
    }
}

/// Commits declarations.
pub struct WorkloadService {
    pub writer: Arc<Writer>,
    pub store: Arc<dyn Store>,
    pub placement: Arc<PlacementService>,
    pub policies: Arc<PolicyService>,
}

impl WorkloadService {
    /// One commit. After the first, `earlier` is the answer so far, which the new one extends.
    pub fn attempt(
        &self,
        declaration: &Arc<Declaration>,
        earlier: Option<Arc<Answer>>,
    ) -> Result<Arc<Answer>, Problem> {
        let this = declaration.clone();
        let before = earlier.clone();
        let placement = self.placement.clone();
        let (done, revision) =
            self.writer.write(JobPriority::Normal, &declaration.by, move |txn| {
                let request = this.request(&txn.state, before.as_deref())?;
                if let Some(lowest) = request.workloads.iter().map(|spec| spec.priority()).min() {
                    placement.serve_waiters(txn, lowest)?;
                }
                let state = txn.state.clone();
                let started = std::time::Instant::now();
                // While it waited, a stored workload may have been deleted, or declared anew under
                // another policy. So it is placed as it now is, and not declared again.
                let stored = before.is_some() && !this.whole_only;
                let specs = request.workloads.iter().map(|spec| &**spec);
                let names = specs.clone().map(|spec| spec.name.as_str());
                let policy_set = if stored {
                    placement.policy_set_for_stored(&state, names.clone())?
                } else {
                    placement.policy_set(&state, request.policy.as_deref(), specs)?
                };
                let explain = request.explain.unwrap_or_default();
                let answer = txn.pass(&policy_set, explain, false, |placer| {
                    if stored {
                        return Ok(placer.place(names.clone()));
                    }
                    placer
                        .adopting(request.allocations.clone())
                        .declare(request.workloads.clone(), this.whole_only)
                })?;
                if let Some(confinement) = &this.confinement {
                    confinement.check_overbooking(&state.fleet, &txn.state.fleet, names)?;
                }
                if !stored {
                    renew(txn, &placement, &request, &answer)?;
                }
                Ok((state, policy_set, request, answer, txn.now, started.elapsed()))
            })?;
        let (state, policy_set, request, answer, now, time) = done;
        let answer = Answer { revision: Some(revision), ..answer };
        match earlier {
            Some(earlier) => self
                .extend(declaration, &earlier, answer, request.explain.unwrap_or_default())
                .map(Arc::new),
            None => {
                let answer = Arc::new(answer);
                self.policies.observe(&state, &policy_set, &request.workloads, &answer, now, time);
                Ok(answer)
            }
        }
    }

    /// `later`, with the placements of `earlier` and those that the writer made in between.
    fn extend(
        &self,
        declaration: &Declaration,
        earlier: &Answer,
        mut later: Answer,
        explain: Explain,
    ) -> Result<Answer, Problem> {
        let mut placements = earlier.placements.clone();
        for placement in &mut placements {
            placement.policy.get_or_insert(earlier.policy.clone());
        }
        if declaration.whole_only {
            placements.append(&mut later.placements);
        } else {
            let mut made = Vec::new();
            for report in &later.workloads {
                let filter = DecisionFilter {
                    workload: Some(report.name.clone()),
                    after_revision: earlier.revision,
                    ..DecisionFilter::default()
                };
                made.extend(self.store.decisions(&filter, limits::REPLICAS_PER_REQUEST)?);
            }
            made.sort_by_key(|decision| decision.id);
            for decision in made.iter().filter(|decision| Some(decision.id.0) <= later.revision) {
                let mut placement =
                    serde_json::from_str::<DecisionRecord>(&decision.body)?.placement;
                placement.candidates.truncate(explain.count());
                placements.push(placement);
            }
        }
        // The policy may have been swapped meanwhile, and the answer names the later one.
        for placement in &mut placements {
            placement.policy.take_if(|own| *own == later.policy);
        }
        let whole = earlier.workloads.iter().filter(|report| report.status.is_whole()).cloned();
        let removed = earlier.removed.iter().cloned().chain(later.removed).collect();
        Ok(Answer {
            placements,
            removed,
            workloads: whole.chain(later.workloads).collect(),
            ..later
        })
    }
}

/// Starts the `ttl` of each workload that was stored, or starts it again.
fn renew(
    txn: &mut Transaction,
    placement: &PlacementService,
    request: &Request,
    answer: &Answer,
) -> Result<(), Problem> {
    let refused = answer.workloads.iter().filter(|report| report.status == Progress::Refused);
    let refused: HashSet<_> = refused.map(|report| &report.name).collect();
    for spec in &request.workloads {
        if !refused.contains(&spec.name) {
            placement.renew_expiry(txn, &spec.name)?;
        }
    }
    Ok(())
}
