//! Workloads by the job that they name.

use std::sync::Arc;

use billet_engine::answer::{JobReport, WorkloadReport};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;

use super::paging::{Paging, page};
use super::workloads::waiting_in;
use crate::adapters::http::{Call, NoQuery, Reply};
use crate::base::Problem;
use crate::services::PlacementService;
use crate::state::Published;

#[derive(Serialize, JsonSchema)]
pub struct Jobs {
    revision: Revision,
    jobs: Vec<JobReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Job {
    #[serde(flatten)]
    report: JobReport,
    workloads: Vec<WorkloadReport>,
}

pub fn list(published: Arc<Published>, call: Call<Paging>) -> Result<Reply<Jobs>, Problem> {
    let state = published.current();
    let all =
        state.fleet.jobs(call.query.after.as_deref()).filter_map(|job| state.fleet.job_report(job));
    let (jobs, next) = page(all, call.query.limit, |job| job.name.clone())?;
    Reply::json(&Jobs { revision: state.revision, jobs, next })
}

pub fn get(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery>,
) -> Result<Reply<Job>, Problem> {
    let state = published.current();
    let fleet = &state.fleet;
    let report = fleet.job_report(&call.name).ok_or_else(|| Problem::no_such("job", &call.name))?;
    let mut workloads: Vec<_> =
        fleet.workloads_of_job(&call.name).filter_map(|name| fleet.report(name)).collect();
    let mut waits = placement.waits(&state, waiting_in(&workloads));
    for workload in &mut workloads {
        workload.wait = waits.remove(&workload.name).unwrap_or_default();
    }
    Reply::json(&Job { report, workloads })
}
