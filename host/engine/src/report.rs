//! Sums up where one workload stands.

use crate::answer::{Progress, WorkloadReport};
use crate::fleet::Workload;
use crate::spec::WorkloadSpec;
use crate::wording::{counted, some_of};
use crate::{Fleet, Quantity};

impl Fleet {
    /// Where a workload stands, without asking why.
    pub fn report(&self, workload: &str) -> Option<WorkloadReport> {
        self.workloads().get(workload).map(|workload| on(self, workload, None))
    }
}

/// `shortfall` says why the workload is not whole.
pub(crate) fn on(fleet: &Fleet, workload: &Workload, shortfall: Option<&str>) -> WorkloadReport {
    let placed = workload.replicas.len();
    let status = match placed {
        _ if workload.is_whole() && shortfall.is_none() => Progress::Placed,
        0 => Progress::Pending,
        _ => Progress::Partial,
    };
    let progress = match (workload.spec.count(), &workload.spec.source) {
        (Some(count), _) => format!("{placed} of {count} placed"),
        (None, Some(source)) => format!("{placed} placed by {source}"),
        (None, None) => format!("on {placed} of {}", counted(fleet.node_count(), "node")),
    };
    WorkloadReport {
        name: workload.spec.name.clone(),
        status,
        needs: needs(&workload.spec),
        summary: shortfall.iter().fold(progress, |progress, why| format!("{progress}; {why}")),
        nodes: workload.replicas.iter().map(|&(_, node)| fleet.name(node).to_owned()).collect(),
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
    parts.extend(spec.constraints.iter().map(ToString::to_string));
    parts.extend(
        spec.at.iter().map(|nodes| format!("at {}", some_of(nodes.iter().take(5), nodes.len()))),
    );
    parts.join("; ")
}
