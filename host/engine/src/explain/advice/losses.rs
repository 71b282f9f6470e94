//! Finds the racks, zones and the like whose replicas the rest of the fleet could not take in.

use std::collections::{BTreeMap, BTreeSet};

use super::{FindingKind, Report, few};
use crate::base::wording::{counted, suggestion};
use crate::fleet::{Fleet, NodeId, NodeSet};
use crate::model::change::ChangeError;
use crate::model::spec::Status;
use crate::schedule::{Pass, assume, evict};

/// A label is taken for a failure domain if its name ends in one of these.
const USUAL: [&str; 4] = ["rack", "zone", "datacenter", "region"];

/// The labels to try: those `given`, or else the usual ones that the nodes have.
pub(super) fn labels(fleet: &Fleet, given: &[String]) -> Result<Vec<String>, ChangeError> {
    let keys: BTreeSet<&String> = fleet.nodes().flat_map(|node| node.spec.labels.keys()).collect();
    if let Some(name) = given.iter().find(|name| !keys.contains(name)) {
        let hint = suggestion(name, keys.iter().map(|key| key.as_str()));
        return Err(ChangeError::Unknown { kind: "node label", name: name.clone(), hint });
    }
    if !given.is_empty() {
        return Ok(given.to_vec());
    }
    let is_usual = |key: &&String| {
        key.rsplit(['/', '.']).next().is_some_and(|last| USUAL.contains(&&*last.to_lowercase()))
    };
    // In reverse, so that Kubernetes' labels come before the deprecated ones that repeat them.
    Ok(keys.into_iter().rev().filter(is_usual).cloned().collect())
}

/// What the loss of one domain would leave without a node.
struct Loss {
    value: String,
    replicas: usize,
    workloads: Vec<String>,
    nodes: Vec<NodeId>,
}

pub(super) fn check(pass: &mut Pass, labels: &[String], report: &mut Report) {
    if labels.is_empty() {
        let note = "Losses were not checked, since no node has a label for its rack or zone.";
        report.notes.push(note.to_owned());
        return;
    }
    let start = pass.checkpoint();
    // What cannot stay as things are is no effect of a loss.
    evict::evict_invalid(pass, false);
    let mut seen = BTreeSet::new();
    for label in labels {
        let domains = domains(pass.fleet(), label);
        if domains.len() > 1 && seen.insert(domains.values().cloned().collect::<BTreeSet<_>>()) {
            check_label(pass, label, domains, report);
        } else if domains.len() == 1
            && let Some(only) = domains.keys().next()
        {
            report.notes.push(format!("The only {label} is {only}."));
        }
    }
    pass.roll_back(&start);
}

/// The nodes that are not down, by their value of the label.
fn domains(fleet: &Fleet, label: &str) -> BTreeMap<String, Vec<NodeId>> {
    let mut domains = BTreeMap::<String, Vec<NodeId>>::new();
    for id in fleet.node_ids() {
        let spec = &fleet.node(id).spec;
        if let Some(value) = spec.labels.get(label).filter(|_| spec.status() != Status::Down) {
            domains.entry(value.clone()).or_default().push(id);
        }
    }
    domains
}

fn check_label(
    pass: &mut Pass,
    label: &str,
    domains: BTreeMap<String, Vec<NodeId>>,
    report: &mut Report,
) {
    let mut losses: Vec<Loss> = Vec::new();
    for (value, nodes) in domains {
        let loss = lose(pass, value, nodes);
        if pass.stopped {
            break;
        }
        if loss.replicas > 0 {
            losses.push(loss);
        }
    }
    losses.sort_by_key(|loss| std::cmp::Reverse(loss.replicas));
    let Some(worst) = losses.first() else {
        if !pass.stopped {
            report.notes.push(format!("The fleet would survive losing any one {label}."));
        }
        return;
    };
    let values: Vec<String> = losses.iter().map(|loss| loss.value.clone()).collect();
    let summary = match values.as_slice() {
        [only] => format!("The fleet would not survive losing {label} {only}"),
        _ => format!("The fleet would not survive losing any one {label} of {}", few(&values)),
    };
    let choice = format!("{label}={}", worst.value);
    let details = losses.iter().map(|loss| {
        let replicas = counted(loss.replicas, "replica");
        format!("{}: {replicas} would find no node, of {}", loss.value, few(&loss.workloads))
    });
    let nodes = losses.iter().flat_map(|loss| &loss.nodes);
    let nodes = nodes.map(|&node| pass.fleet().name(node).to_owned()).collect();
    let arguments = ["place", "--assume-down", &choice];
    report.add(FindingKind::DomainLoss, summary, details.collect(), nodes, &arguments);
}

/// Takes the nodes down, places what they held, and goes back.
fn lose(pass: &mut Pass, value: String, nodes: Vec<NodeId>) -> Loss {
    let start = pass.checkpoint();
    let removed_before = pass.answer.removed.len();
    let lost = NodeSet::of(pass.fleet().node_count(), nodes.iter().copied());
    for change in pass.fleet().loss_of(&lost) {
        // A workload that cannot be made Billet's own stays where it is, and is not counted.
        _ = pass.commit(change);
    }
    assume::place_displaced(pass, []);

    let removed = pass.answer.removed[removed_before..].iter();
    let displaced: BTreeSet<&String> = removed.map(|removal| &removal.workload).collect();
    let mut replicas = 0;
    let mut classes = BTreeSet::new();
    for spec in displaced.into_iter().filter_map(|name| pass.fleet().workload_spec(name)) {
        let short =
            pass.fleet().missing(&spec.name).saturating_sub(start.fleet().missing(&spec.name));
        if short > 0 {
            replicas += short;
            classes.insert(spec.class().to_owned());
        }
    }
    pass.roll_back(&start);
    pass.attempts.truncate(0);
    Loss { value, replicas, workloads: classes.into_iter().collect(), nodes }
}
