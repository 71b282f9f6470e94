//! Finds the nodes that are hot or overloaded, and hold replicas.

use super::{FindingKind, Report};
use crate::base::wording::counted;
use crate::schedule::Pass;

/// In °C, and in percent of the CPU.
const HOT: f64 = 80.0;
const OVERLOADED: f64 = 90.0;

pub(super) fn check(pass: &Pass, report: &mut Report) {
    let view = pass.plain_view();
    let mut has_readings = false;
    let mut hot = Vec::new();
    for node in pass.fleet().nodes_by_name() {
        let temp = view.fresh_reading(node, "temp");
        let load = view.fresh_reading(node, "cpu_load");
        has_readings |= temp.is_some() || load.is_some();
        let mut signs = Vec::new();
        signs.extend(temp.filter(|&temp| temp >= HOT).map(|temp| format!("{temp:.0} °C")));
        signs.extend(load.filter(|&load| load >= OVERLOADED).map(|load| format!("{load:.0}% CPU")));
        let replicas =
            node.residents().iter().filter(|one| !one.workload.serves_its_node()).count();
        if !signs.is_empty() && replicas > 0 {
            let name = node.spec.name.clone();
            let detail = format!("{name}: {}, {}", signs.join(", "), counted(replicas, "replica"));
            hot.push((temp.unwrap_or(0.0), name, detail));
        }
    }
    if hot.is_empty() {
        let note = if has_readings {
            "No node in use is hot or overloaded."
        } else {
            "Heat was not checked, since no node has a fresh temp or cpu_load."
        };
        report.notes.push(note.to_owned());
        return;
    }
    hot.sort_by(|a, b| b.0.total_cmp(&a.0));
    let summary =
        format!("{} at {HOT} °C or {OVERLOADED}% CPU, or over", counted(hot.len(), "node"));
    let (nodes, details) = hot.into_iter().map(|(_, name, detail)| (name, detail)).unzip();
    let arguments = ["rebalance", "--objective", "policy"];
    report.add(FindingKind::HotNodes, summary, details, nodes, &arguments);
}
