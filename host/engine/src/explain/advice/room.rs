//! Finds room that is free and of no use where it is: to a pending workload, or to any that wants a GPU.

use std::collections::BTreeSet;

use super::{FindingKind, Report, few};
use crate::base::quantity::MILLI;
use crate::base::wording::counted;
use crate::fleet::{Fleet, Node};
use crate::model::plan::{Goal, Objective};
use crate::model::spec::WorkloadSpec;
use crate::plan::rebalance;
use crate::schedule::Pass;

const GPU: &str = "gpu";
/// For how many pending workloads or gangs a plan is sought.
const PENDING_TRIED: usize = 5;

pub(super) fn check(pass: &mut Pass, report: &mut Report) {
    check_pending(pass, report);
    check_stranded(pass.fleet(), report);
}

/// Tries those of the highest priority, and of those the ones that want the most GPUs.
fn check_pending(pass: &mut Pass, report: &mut Report) {
    let fleet = pass.fleet();
    let mut waiting: Vec<&WorkloadSpec> =
        fleet.waiters().filter_map(|name| fleet.workload_spec(name)).collect();
    let mut seen = BTreeSet::new();
    waiting.retain(|spec| {
        spec.hold.is_none()
            && fleet.missing(&spec.name) > 0
            && seen.insert(spec.gang().unwrap_or(spec.class()))
    });
    waiting.sort_by_key(|spec| std::cmp::Reverse((spec.priority(), spec.request(GPU))));
    let names: Vec<String> = waiting.iter().map(|spec| spec.name.clone()).collect();

    let start = pass.checkpoint();
    for name in names.into_iter().take(PENDING_TRIED) {
        let workload = Some(name.clone());
        let goal =
            Goal { objective: Objective::Room, workload, moves_foreign: true, ..Goal::default() };
        let plan = rebalance::plan_within(pass, &goal);
        pass.roll_back(&start);
        if plan.moves.is_empty() {
            continue;
        }
        let summary =
            format!("{name} waits, and would fit after {}", counted(plan.moves.len(), "move"));
        let moves = plan.moves.iter();
        let details = moves.map(|one| format!("{} from {} to {}", one.workload, one.from, one.to));
        let nodes = plan.room.unwrap_or_default().nodes.into_values().flatten().collect();
        let arguments = ["rebalance", "--objective", "room", "--for", &name];
        report.add(FindingKind::Room, summary, details.collect(), nodes, &arguments);
    }
}

/// A GPU is stranded if it is wholly free, and its node lacks something else for every workload of the
/// fleet that wants one.
fn check_stranded(fleet: &Fleet, report: &mut Report) {
    let shapes = fleet.workloads().demand.shapes().map(|shape| &*shape.example);
    let mirrored = fleet.workload_specs().filter(|spec| spec.is_foreign());
    let mut wanting: Vec<&WorkloadSpec> = shapes.chain(mirrored).collect();
    let mut seen = BTreeSet::new();
    wanting.retain(|spec| !spec.request(GPU).is_zero() && seen.insert(&spec.requests));
    if wanting.is_empty() {
        return;
    }
    let mut stranded = 0;
    let mut nodes = Vec::new();
    let mut details = Vec::new();
    for node in fleet.nodes_by_name() {
        let free = (node.ledger.room(GPU) / MILLI) as usize;
        if free == 0 || !node.spec.is_open() || wanting.iter().any(|spec| node.ledger.fits(spec)) {
            continue;
        }
        let lacking = lacking_resources(node, &wanting);
        if !lacking.is_empty() {
            let name = node.spec.name.clone();
            details.push(format!(
                "{name}: {} free, and too little {}",
                counted(free, "GPU"),
                few(&lacking)
            ));
            nodes.push(name);
            stranded += free;
        }
    }
    if stranded == 0 {
        report.notes.push("No GPU is stranded.".to_owned());
        return;
    }
    let summary =
        format!("{} stranded on {}", counted(stranded, "GPU"), counted(nodes.len(), "node"));
    let arguments = ["rebalance", "--objective", "policy"];
    report.add(FindingKind::StrandedGpus, summary, details, nodes, &arguments);
}

/// What the node lacks for the workload that lacks the least, of those that its GPUs would do for.
fn lacking_resources(node: &Node, wanting: &[&WorkloadSpec]) -> Vec<String> {
    let ledger = &node.ledger;
    let lists = wanting.iter().filter(|spec| !ledger.lacks(spec, GPU)).map(|spec| {
        spec.resources()
            .filter(|resource| ledger.lacks(spec, resource))
            .map(str::to_owned)
            .collect()
    });
    lists.min_by_key(Vec::len).unwrap_or_default()
}
