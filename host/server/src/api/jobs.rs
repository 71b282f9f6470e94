//! Workloads by the job that they name.

use billet_engine::answer::{JobReport, WorkloadReport};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;

use super::paging::{Paging, page};
use crate::app::App;
use crate::http::{Call, NoQuery, Reply};
use crate::problem::Problem;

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

pub fn list(app: &App, call: Call<Paging>) -> Result<Reply<Jobs>, Problem> {
    let state = app.published.current();
    let all =
        state.fleet.jobs(call.query.after.as_deref()).filter_map(|job| state.fleet.job_report(job));
    let (jobs, next) = page(all, call.query.limit, |it| it.name.clone())?;
    Reply::json(&Jobs { revision: state.revision, jobs, next })
}

pub fn get(app: &App, call: Call<NoQuery>) -> Result<Reply<Job>, Problem> {
    let fleet = &app.published.current().fleet;
    let report = fleet.job_report(&call.name).ok_or_else(|| Problem::no_such("job", &call.name))?;
    let workloads =
        fleet.workloads_of_job(&call.name).filter_map(|name| fleet.report(name)).collect();
    Reply::json(&Job { report, workloads })
}
