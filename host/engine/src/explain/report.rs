//! Sums up where a workload or a job stands.

use std::collections::BTreeSet;

use crate::base::Quantity;
use crate::base::wording::{counted, some_of};
use crate::fleet::{Fleet, Workload};
use crate::model::answer::{JobReport, Progress, WorkloadReport};
use crate::model::spec::{Kind, Status, WorkloadSpec};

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
        self.workloads().of_job(job).map(|it| it.spec.name.as_str())
    }

    pub fn job_report(&self, job: &str) -> Option<JobReport> {
        let all: Vec<Progress> =
            self.workloads().of_job(job).map(|it| progress(it, false)).collect();
        let whole = all.iter().filter(|it| it.is_whole()).count();
        let status = match *all.first()? {
            first if all.iter().all(|&it| it == first) => first,
            _ if whole == all.len() => Progress::Placed,
            _ => Progress::Partial,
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
    match workload.replicas.len() + workload.history.finished.len() {
        _ if workload.is_finished() => Progress::Finished,
        _ if workload.is_whole() && !falls_short => Progress::Placed,
        0 => Progress::Pending,
        _ => Progress::Partial,
    }
}

fn summary(fleet: &Fleet, workload: &Workload) -> String {
    let (placed, spec, history) = (workload.replicas.len(), &workload.spec, &workload.history);
    let mut summary = match (spec.count(), &spec.source) {
        (Some(count), _) => format!("{placed} of {count} placed"),
        (None, Some(source)) => format!("{placed} placed by {source}"),
        (None, None) => format!("on {placed} of {}", counted(fleet.node_count(), "node")),
    };
    let on = |status| {
        workload.replicas.iter().filter(|it| fleet.node(it.1).spec.status() == status).count()
    };
    let failed = history.finished.iter().filter(|it| !it.success).count();
    for (count, state) in [
        (history.finished.len() - failed, "succeeded"),
        (failed, "failed"),
        (on(Status::Down), "on a node that is down"),
        (on(Status::Draining), "on a draining node"),
        (workload.missing_standbys(), "without a standby"),
        (workload.undersized, "at an old size"),
        (fleet.migrating_count(&spec.name), "migrating"),
    ] {
        summary.extend((count > 0).then(|| format!(", {count} {state}")));
    }
    let reserved: BTreeSet<&String> = history.reservation.iter().collect();
    summary.extend((!reserved.is_empty()).then(|| {
        format!(", room reserved on {}", some_of(reserved.iter().take(5), reserved.len()))
    }));
    summary
}

/// `shortfall` says why the workload is not whole.
pub(crate) fn on(fleet: &Fleet, workload: &Workload, shortfall: Option<&str>) -> WorkloadReport {
    let mut nodes: Vec<String> =
        workload.replicas.iter().map(|&(_, node)| fleet.name(node).to_owned()).collect();
    if workload.spec.kind == Kind::Lockstep {
        nodes.sort();
    }
    WorkloadReport {
        name: workload.spec.name.clone(),
        status: progress(workload, shortfall.is_some()),
        needs: needs(&workload.spec),
        summary: shortfall
            .iter()
            .fold(summary(fleet, workload), |summary, why| format!("{summary}; {why}")),
        nodes,
        group: None,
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
    parts.extend(
        spec.shared_demands()
            .map(|(name, resource, it)| format!("{} shared as {name}", amount((resource, it)))),
    );
    parts.extend(spec.anchor().map(|anchor| format!("beside {anchor}")));
    parts.extend(spec.gang().map(|gang| format!("with gang {gang}")));
    parts.extend(spec.constraints.iter().map(ToString::to_string));
    parts.extend(
        spec.at.iter().map(|nodes| format!("at {}", some_of(nodes.iter().take(5), nodes.len()))),
    );
    parts.join("; ")
}
