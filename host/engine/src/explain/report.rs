//! Sums up where a workload or a job stands.

use std::collections::BTreeSet;

use crate::base::Quantity;
use crate::base::wording::{counted, some_of};
use crate::fleet::{Fleet, Workload};
use crate::model::answer::{JobReport, Progress, WorkloadReport};
use crate::model::spec::{Kind, Status, WorkloadSpec};
use crate::model::waiting::Wait;

impl Fleet {
    /// Where a workload stands, without asking why.
    pub fn report(&self, workload: &str) -> Option<WorkloadReport> {
        self.workloads().get(workload).map(|workload| on(self, workload, None))
    }

    /// In order, from just past `after`.
    pub fn jobs(&self, after: Option<&str>) -> impl Iterator<Item = &str> + use<'_> {
        self.workloads().jobs(after)
    }

    pub fn workloads_of_job(&self, job: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.workloads().of_job(job).map(|workload| workload.spec.name.as_str())
    }

    pub fn job_report(&self, job: &str) -> Option<JobReport> {
        let all: Vec<Progress> =
            self.workloads().of_job(job).map(|workload| progress(workload, false)).collect();
        let whole = all.iter().filter(|status| status.is_whole()).count();
        let first = *all.first()?;
        let status = if all.iter().all(|&status| status == first) {
            first
        } else if whole == all.len() {
            Progress::Placed
        } else {
            Progress::Partial
        };
        let state = if status == Progress::Finished { "finished" } else { "whole" };
        Some(JobReport {
            name: job.to_owned(),
            status,
            summary: format!("{whole} of {} {state}", counted(all.len(), "workload")),
        })
    }
}

fn progress(workload: &Workload, falls_short: bool) -> Progress {
    if workload.is_finished() {
        Progress::Finished
    } else if workload.is_whole() && !falls_short {
        Progress::Placed
    } else if workload.replicas.is_empty() && workload.history.finished.is_empty() {
        Progress::Pending
    } else {
        Progress::Partial
    }
}

fn summary(fleet: &Fleet, workload: &Workload) -> String {
    let placed = workload.replicas.len();
    let spec = &workload.spec;
    let history = &workload.history;
    let mut summary = match (spec.count(), &spec.source) {
        (Some(count), _) => format!("{placed} of {count} placed"),
        (None, Some(source)) => format!("{placed} placed by {source}"),
        (None, None) => format!("on {placed} of {}", counted(fleet.node_count(), "node")),
    };
    let on = |status| {
        workload
            .replicas
            .iter()
            .filter(|&&(_, node)| fleet.node(node).spec.status() == status)
            .count()
    };
    let failed = history.finished.iter().filter(|done| !done.success).count();
    for (count, state) in [
        (history.finished.len() - failed, "succeeded"),
        (failed, "failed"),
        (on(Status::Down), "on a node that is down"),
        (on(Status::Draining), "on a draining node"),
        (workload.missing_standbys(), "without a standby"),
        (workload.undersized, "at an old size"),
        (fleet.migrating_count(&spec.name), "migrating"),
    ] {
        if count > 0 {
            summary.push_str(&format!(", {count} {state}"));
        }
    }
    let reserved: BTreeSet<&String> = history.reservation.iter().collect();
    if !reserved.is_empty() {
        let nodes = some_of(reserved.iter().take(5), reserved.len());
        summary.push_str(&format!(", room reserved on {nodes}"));
    }
    summary
}

/// `shortfall` says why the workload is not whole.
pub(crate) fn on(fleet: &Fleet, workload: &Workload, shortfall: Option<&str>) -> WorkloadReport {
    let mut nodes: Vec<String> =
        workload.replicas.iter().map(|&(_, node)| fleet.name(node).to_owned()).collect();
    if workload.spec.kind == Kind::Lockstep {
        nodes.sort();
    }
    let mut summary = summary(fleet, workload);
    if let Some(why) = shortfall {
        summary.push_str(&format!("; {why}"));
    }
    WorkloadReport {
        name: workload.spec.name.clone(),
        status: progress(workload, shortfall.is_some()),
        needs: needs(&workload.spec),
        summary,
        nodes,
        group: None,
        wait: Wait::default(),
    }
}

fn needs(spec: &WorkloadSpec) -> String {
    let amount = |(resource, request): (&str, Quantity)| {
        format!("{} {resource}", Quantity::readable(request.milli().into()))
    };
    let mut parts = vec![spec.demands().map(amount).collect::<Vec<_>>().join(", ")];
    if parts[0].is_empty() {
        parts[0] = "no resources".to_owned();
    }
    for (name, resource, request) in spec.shared_demands() {
        parts.push(format!("{} shared as {name}", amount((resource, request))));
    }
    if let Some(anchor) = spec.anchor() {
        parts.push(format!("beside {anchor}"));
    }
    if let Some(gang) = spec.gang() {
        parts.push(format!("with gang {gang}"));
    }
    parts.extend(spec.constraints.iter().map(ToString::to_string));
    if let Some(nodes) = &spec.at {
        parts.push(format!("at {}", some_of(nodes.iter().take(5), nodes.len())));
    }
    parts.join("; ")
}
