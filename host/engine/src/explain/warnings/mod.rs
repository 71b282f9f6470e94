//! What is legal, but probably not what the operator meant.

mod metrics;
mod misspelt;

use std::collections::{BTreeMap, BTreeSet};

use crate::base::Bounds;
use crate::base::quantity::MILLI;
use crate::base::wording::{some_of, suggestion};
use crate::decide::policy::Policy;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, Workload, charge};
use crate::model::answer::{Answer, Code, Unplaced};
use crate::model::input::{Figure, Input, NodeInput, NodeText};
use crate::model::spec::{AntiAffinity, NodeSpec, Resources, WorkloadSpec};
use metrics::about_metric;

/// A pass gives at most this many warnings, and then says that there are more.
const MOST: usize = 20;

/// How the workloads of a pass use one node label.
struct LabelUse<'a> {
    /// The first that uses it.
    workload: &'a str,
    /// Whether any of their rules fails on a node without the label.
    is_needed: bool,
}

/// The warnings of a pass over `workloads` that came to `answer`.
pub(crate) fn about<'a>(
    view: FleetView,
    policy: &Policy,
    workloads: impl Iterator<Item = &'a WorkloadSpec>,
    answer: &Answer,
) -> Vec<String> {
    let mut metrics = metrics_read_by(policy);
    let unplaced: BTreeSet<&str> =
        answer.unplaced.iter().map(|unplaced| unplaced.workload.as_str()).collect();
    let mut labels = BTreeMap::new();
    let mut resources = BTreeMap::new();
    let mut others = Vec::new();
    for workload in workloads {
        let mut uses = |label, is_needed: bool| {
            let first = LabelUse { workload: &workload.name, is_needed: false };
            labels.entry(label).or_insert(first).is_needed |= is_needed;
        };
        let constraints =
            workload.constraints.iter().flat_map(|constraint| constraint.conditions());
        for condition in
            constraints.chain(workload.affinities.iter().flat_map(|affinity| affinity.conditions()))
        {
            if let Some(metric) = condition.input().metric() {
                metrics.entry(metric).or_default();
            }
            if let NodeInput::Text(label) = condition.input() {
                uses(label, !condition.predicate().passes_text(None));
            }
        }
        for grouping in workload.groupings() {
            uses(grouping.text(), true);
        }
        for level in &workload.within {
            uses(level.attribute.text(), true);
        }
        for rule in &workload.affinity_to {
            uses(rule.attribute.text(), true);
        }
        if unplaced.contains(workload.name.as_str()) {
            for (resource, _) in workload.demands() {
                resources.entry(resource).or_insert(&workload.name);
            }
        }
        others.extend(about_workload(view.fleet, workload));
    }

    let metrics = metrics.into_iter().flat_map(|(metric, guard)| about_metric(view, metric, guard));
    let labels = labels
        .into_iter()
        .filter_map(|(label, used)| about_label(view.fleet, label, used.workload, used.is_needed));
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

/// Each metric that the policy reads, with the first scorer whose vetoes may rest on it.
fn metrics_read_by(policy: &Policy) -> BTreeMap<&str, Option<&str>> {
    let mut metrics = BTreeMap::<&str, Option<&str>>::new();
    for scorer in policy.scorers.iter() {
        for input in &scorer.inputs {
            let Input::Node(input) = input else { continue };
            let Some(metric) = input.metric() else { continue };
            let guard = metrics.entry(metric).or_default();
            if guard.is_none() && scorer.may_veto && scorer.unknown.is_some() {
                *guard = Some(&scorer.name);
            }
        }
    }
    metrics
}

/// A rule that passes without the label, and so does not need it, is worth a warning only if it
/// looks like a typo.
fn about_label(fleet: &Fleet, label: &NodeText, user: &str, needed: bool) -> Option<String> {
    let NodeText::Label(key) = label else { return None };
    if fleet.node_count() == 0 || !fleet.texts(label).values().is_empty() {
        return None;
    }
    let hint = suggestion(key, fleet.roster().label_keys.keys().map(String::as_str));
    if !needed && hint.is_empty() {
        return None;
    }
    Some(format!("no node has the label {key:?}, which workload {user:?} uses{hint}"))
}

fn about_resource(fleet: &Fleet, resource: &str, user: &str) -> Option<String> {
    let physical = fleet.figures(&Figure::Physical(resource.to_owned()));
    if physical.is_empty() || physical.iter().any(|&amount| amount != 0.0) {
        return None;
    }
    let known = fleet.usage().into_keys().filter(|&known| known != resource);
    let hint = suggestion(resource, known);
    Some(format!("no node has any {resource:?}, which workload {user:?} requests{hint}"))
}

fn about_workload(fleet: &Fleet, workload: &WorkloadSpec) -> Vec<String> {
    let name = &workload.name;
    let mut warnings = Vec::new();
    if let Some(node) = workload.at.iter().flatten().find(|node| fleet.node_id(node).is_none()) {
        warnings
            .push(format!("workload {name:?} lists {node:?} under at, but there is no such node"));
    }
    let mut listed =
        workload.standby.iter().flat_map(|standby| standby.holds.iter().chain(&standby.reserves));
    if let Some(resource) = listed.find(|resource| !workload.requests.contains_key(*resource)) {
        let hint = suggestion(resource, workload.requests.keys().map(String::as_str));
        warnings.push(format!(
            "workload {name:?} lists {resource:?} under standby, but requests none{hint}"
        ));
    }
    warnings.extend(workload.doubt());
    let first_replica = fleet.workloads().get(name).and_then(|known| known.replicas.first());
    for (resource, request) in workload.demands() {
        let account =
            first_replica.and_then(|&(_, node)| fleet.node(node).ledger.account(resource));
        let taken = charge(request, account.is_some_and(|account| account.has_devices()));
        if taken != request.milli() {
            warnings.push(format!(
                "workload {name:?} requests {request} {resource}, which takes {} whole devices",
                taken / MILLI
            ));
        }
    }
    warnings
}

/// Warns of an amount of memory such as `512m`, which is half a byte.
fn millibytes(kind: &str, name: &str, verb: &str, amounts: &Resources) -> Option<String> {
    let memory =
        amounts.get("memory").filter(|amount| !amount.is_zero() && amount.milli() < 100 * MILLI)?;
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
        if doubts.is_empty() {
            return None;
        }
        Some(doubts.join("; "))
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
    let name = &workload.spec.name;
    let kind = workload.spec.kind.name();
    // In a rollout, the replicas of an older revision are other workloads of the same class.
    let has_older_revision = workload.spec.anti_affinity.contains(&AntiAffinity::default())
        && last.rejected.iter().any(|group| group.code == Code::AntiAffinity);
    if workload.replicas.is_empty() && !has_older_revision {
        return Some(format!("{kind} workload {name:?} runs nowhere: {}", last.reason));
    }
    let full = last.rejected.iter().filter(|group| group.code == Code::Insufficient);
    let count: usize = full.clone().map(|group| group.count).sum();
    if count == 0 {
        return None;
    }
    let nodes = some_of(full.flat_map(|group| &group.nodes).take(5), count);
    Some(format!("{kind} workload {name:?} does not fit on {nodes}"))
}

impl Fleet {
    /// A warning about those of `nodes` whose allocations take more than they have.
    pub fn overbooking<'a>(&self, nodes: impl IntoIterator<Item = &'a str>) -> Option<String> {
        let overbooked = nodes.into_iter().filter_map(|name| {
            let accounts = self.node(self.node_id(name)?).ledger.accounts();
            Some(format!(
                "{name} ({})",
                accounts.iter().find(|account| account.is_overbooked())?.resource
            ))
        });
        let overbooked: Vec<String> = overbooked.collect();
        if overbooked.is_empty() {
            return None;
        }
        let nodes = some_of(overbooked.iter().take(5), overbooked.len());
        Some(format!("existing allocations overbook {nodes}"))
    }
}
