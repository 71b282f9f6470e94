//! What is legal, but probably not what the operator meant.

mod metrics;

use std::collections::{BTreeMap, BTreeSet};

use crate::base::Bounds;
use crate::base::quantity::MILLI;
use crate::base::wording::{some_of, suggestion};
use crate::decide::policy::Policy;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, NodeId, Workload, charge};
use crate::model::answer::{Answer, Code, Unplaced};
use crate::model::input::{Figure, Input, NodeInput, NodeText};
use crate::model::spec::{NodeSpec, Resources, WorkloadSpec};
use metrics::about_metric;

const MOST: usize = 20;

/// The warnings of a pass over `workloads` that came to `answer`.
pub(crate) fn about<'a>(
    view: FleetView,
    policy: &Policy,
    workloads: impl Iterator<Item = &'a WorkloadSpec>,
    answer: &Answer,
) -> Vec<String> {
    // Each metric in use, and a scorer whose vetoes may rest on it.
    let mut metrics = BTreeMap::<&str, Option<&str>>::new();
    for scorer in policy.scorers.iter() {
        for input in &scorer.inputs {
            if let Input::Node(input) = input
                && let Some(metric) = input.metric()
            {
                let guard = metrics.entry(metric).or_default();
                *guard =
                    guard.or((scorer.may_veto && scorer.unknown.is_some()).then_some(&scorer.name));
            }
        }
    }
    let unplaced: BTreeSet<&str> = answer.unplaced.iter().map(|it| it.workload.as_str()).collect();
    let (mut labels, mut resources, mut others) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for workload in workloads {
        let mut uses =
            |label, needed| labels.entry(label).or_insert((&workload.name, false)).1 |= needed;
        let constraints =
            workload.constraints.iter().flat_map(|constraint| constraint.conditions());
        for condition in
            constraints.chain(workload.affinities.iter().flat_map(|it| it.conditions()))
        {
            condition
                .input()
                .metric()
                .into_iter()
                .for_each(|metric| _ = metrics.entry(metric).or_default());
            if let NodeInput::Text(label) = condition.input() {
                uses(label, !condition.predicate().passes_text(None));
            }
        }
        workload.groupings().for_each(|grouping| uses(grouping.text(), true));
        if unplaced.contains(workload.name.as_str()) {
            workload
                .demands()
                .for_each(|(resource, _)| _ = resources.entry(resource).or_insert(&workload.name));
        }
        others.extend(about_workload(view.fleet, workload));
    }

    let metrics = metrics.into_iter().flat_map(|(metric, guard)| about_metric(view, metric, guard));
    let labels = labels
        .into_iter()
        .filter_map(|(label, (user, needed))| about_label(view.fleet, label, user, needed));
    let resources = resources
        .into_iter()
        .filter_map(|(resource, user)| about_resource(view.fleet, resource, user));
    let mut warnings: Vec<String> =
        metrics.chain(labels).chain(resources).chain(others).take(MOST + 1).collect();
    if warnings.len() > MOST {
        warnings[MOST] = "further warnings are left out".to_owned();
    }
    warnings
}

/// A rule that passes without the label, and so does not need it, is worth a warning only if it looks like a typo.
fn about_label(fleet: &Fleet, label: &NodeText, user: &str, needed: bool) -> Option<String> {
    let NodeText::Label(key) = label else { return None };
    if fleet.node_count() == 0 || !fleet.texts(label).values().is_empty() {
        return None;
    }
    let hint = suggestion(key, fleet.roster().label_keys.iter().map(String::as_str));
    (needed || !hint.is_empty())
        .then(|| format!("no node has the label {key:?}, which workload {user:?} uses{hint}"))
}

fn about_resource(fleet: &Fleet, resource: &str, user: &str) -> Option<String> {
    let physical = fleet.figures(&Figure::Physical(resource.to_owned()));
    (!physical.is_empty() && physical.iter().all(|&amount| amount == 0.0)).then(|| {
        let known = fleet.usage().into_keys().filter(|&known| known != resource);
        format!(
            "no node has any {resource:?}, which workload {user:?} requests{}",
            suggestion(resource, known)
        )
    })
}

fn about_workload(fleet: &Fleet, workload: &WorkloadSpec) -> Vec<String> {
    let name = &workload.name;
    let mut warnings = Vec::new();
    if let Some(node) = workload.at.iter().flatten().find(|node| fleet.node_id(node).is_none()) {
        warnings
            .push(format!("workload {name:?} lists {node:?} under at, but there is no such node"));
    }
    let listed = workload.standby.iter().flat_map(|it| it.holds.iter().chain(&it.reserves));
    for resource in listed.filter(|it| !workload.requests.contains_key(*it)).take(1) {
        let hint = suggestion(resource, workload.requests.keys().map(String::as_str));
        warnings.push(format!(
            "workload {name:?} lists {resource:?} under standby, but requests none{hint}"
        ));
    }
    warnings.extend(workload.doubt());
    let first_node: Option<NodeId> =
        fleet.workloads().get(name).and_then(|it| Some(it.replicas.first()?.1));
    for (resource, request) in workload.demands() {
        let account = first_node.and_then(|node| fleet.node(node).ledger.account(resource));
        let taken = charge(request, account.is_some_and(|it| it.has_devices()));
        if taken != request.milli() {
            warnings.push(format!(
                "workload {name:?} requests {request} {resource}, which takes {} whole devices",
                taken / MILLI
            ));
        }
    }
    warnings
}

/// `512m` of memory is half a byte.
fn millibytes(kind: &str, name: &str, verb: &str, amounts: &Resources) -> Option<String> {
    let memory = amounts.get("memory").filter(|it| !it.is_zero() && it.milli() < 100 * MILLI)?;
    Some(format!(
        "{kind} {name:?} {verb} {} bytes of memory; m means thousandths, so write Mi or Gi",
        memory.units()
    ))
}

impl NodeSpec {
    /// What looks like a slip, whatever the fleet is.
    pub fn doubt(&self) -> Option<String> {
        let mut doubts = Vec::from_iter(
            millibytes("node", &self.name, "has", &self.capacity)
                .or_else(|| millibytes("node", &self.name, "reserves", &self.reserved)),
        );
        for (metric, &value) in &self.metrics {
            if let Some(objection) = Bounds::of(metric).objection(metric, value) {
                doubts.push(format!(
                    "node {:?} reports {objection} and counts as unknown",
                    self.name
                ));
            }
        }
        (!doubts.is_empty()).then(|| doubts.join("; "))
    }
}

impl WorkloadSpec {
    /// What looks like a slip, whatever the fleet is.
    pub fn doubt(&self) -> Option<String> {
        millibytes("workload", &self.name, "requests", &self.requests)
    }
}

/// Nodes that a system workload belongs on, but that had no room for it.
pub(crate) fn about_system(workload: &Workload, last: &Unplaced) -> Option<String> {
    let (name, kind) = (&workload.spec.name, workload.spec.kind.name());
    if workload.replicas.is_empty() {
        return Some(format!("{kind} workload {name:?} runs nowhere: {}", last.reason));
    }
    let full = last.rejected.iter().filter(|it| it.code == Code::Insufficient);
    let count: usize = full.clone().map(|it| it.count).sum();
    let nodes = some_of(full.flat_map(|it| &it.nodes).take(5), count);
    (count > 0).then(|| format!("{kind} workload {name:?} does not fit on {nodes}"))
}

impl Fleet {
    /// A warning about those of `nodes` whose allocations take more than they have.
    pub fn overbooking<'a>(&self, nodes: impl IntoIterator<Item = &'a str>) -> Option<String> {
        let overbooked = nodes.into_iter().filter_map(|name| {
            let accounts = self.node(self.node_id(name)?).ledger.accounts();
            Some(format!("{name} ({})", accounts.iter().find(|it| it.is_overbooked())?.resource))
        });
        let overbooked: Vec<String> = overbooked.collect();
        let nodes = some_of(overbooked.iter().take(5), overbooked.len());
        (!overbooked.is_empty()).then(|| format!("existing allocations overbook {nodes}"))
    }
}
