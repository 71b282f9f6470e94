//! Enters the cluster's nodes and pods in the fleet, in one transaction.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::answer::Answer;
use billet_engine::spec::{AllocationSpec, NodeSpec, Run, WorkloadSpec};
use billet_engine::{Change, DisruptionBudget, Explain, Timestamp};
use billet_formats::kubernetes::SYSTEM;
use imbl::OrdMap;

use super::assumed::AssumedPod;
use crate::base::Problem;
use crate::services::nodes::{declare_node, remove_node};
use crate::services::{PlacementService, rebalancer};
use crate::state::{Handoff, PolicySet, State};
use crate::writer::Transaction;

/// What the fleet is to have of one pod.
pub enum PodEntry {
    Bound {
        spec: WorkloadSpec,
        node: String,
        bound_at: Option<Timestamp>,
    },
    /// Billet is to place it. With `is_starting` it has done so, and the pod keeps that node.
    Pending {
        spec: WorkloadSpec,
        is_starting: bool,
    },
    /// Another scheduler has promised it a node; or it is a stand-in that has given up its own.
    Nominated(WorkloadSpec),
}

/// One pod's part of a commit.
pub struct PodEdit {
    pub name: String,
    /// Nothing if the fleet is not to have it.
    pub entry: Option<PodEntry>,
    /// The extender's answer about it.
    pub assumed: Option<Arc<AssumedPod>>,
}

/// What has become of the moves of a plan.
#[derive(Default, PartialEq)]
pub struct MoveNews {
    /// Each pod that has been replaced, and its replacement.
    pub renamed: Vec<(String, String)>,
    /// Why the rest of the plan is to be dropped.
    pub failure: Option<String>,
}

/// All that one commit is to enter.
pub struct Edits {
    pub nodes: Vec<(String, Option<NodeSpec>)>,
    pub pods: Vec<PodEdit>,
    pub runs: Vec<Run>,
    pub budgets: Option<Arc<[DisruptionBudget]>>,
    pub moves: MoveNews,
    /// Whether a pod that is new to the fleet is new to its node too.
    pub was_synced: bool,
}

/// What came of a commit.
pub struct Entered {
    /// The state right after it, which has every one of the `handoffs` and no later decision.
    pub state: Arc<State>,
    pub handoffs: OrdMap<String, Handoff>,
    /// The nodes that have changed, or on which a pod has appeared or changed.
    pub touched: BTreeSet<String>,
    pub pass: Option<PassRecord>,
}

/// The pass that placed the pending pods, as a shadow needs it.
pub struct PassRecord {
    pub before: State,
    pub policy_set: PolicySet,
    pub answer: Arc<Answer>,
    pub at: Timestamp,
    pub time: Duration,
}

/// A pod keeps its policy and its preferences, so that `why` weighs it as the extender did.
pub fn as_mirrored(pod: WorkloadSpec) -> WorkloadSpec {
    WorkloadSpec { source: Some(SYSTEM.to_owned()), nominated_node: None, ..pod }
}

pub fn is_pod(spec: &WorkloadSpec) -> bool {
    spec.run_by() == Some(SYSTEM)
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
            && self.pods.is_empty()
            && self.runs.is_empty()
            && self.budgets.is_none()
            && self.moves == MoveNews::default()
    }

    /// Makes the edits, places the pods that can be, and takes the decisions out of the state.
    pub fn enter(
        &self,
        txn: &mut Transaction,
        placement: &PlacementService,
    ) -> Result<Entered, Problem> {
        let mut touched = BTreeSet::new();
        for (name, node) in &self.nodes {
            if enter_node(txn, name, node.as_ref())? {
                touched.insert(name.clone());
            }
        }
        let mut has_new_waiters = false;
        for edit in &self.pods {
            let has_changed = enter_pod(txn, edit, self.was_synced)?;
            match &edit.entry {
                Some(PodEntry::Bound { node, .. }) if has_changed => {
                    _ = touched.insert(node.clone())
                }
                Some(PodEntry::Pending { .. }) => has_new_waiters |= has_changed,
                _ => {}
            }
        }
        for run in &self.runs {
            // Its node may have left since.
            if let Err(error) = txn.change(Change::Learn(run.clone())) {
                tracing::debug!(class = run.class, %error, "cannot learn from a pod");
            }
        }
        if let Some(budgets) = &self.budgets {
            txn.state.budgets = budgets.clone();
        }
        rebalancer::rename_in_queue(txn, &self.moves.renamed)?;
        if let Some(failure) = &self.moves.failure {
            rebalancer::drop_plan(txn, failure)?;
        }
        let pass = if has_new_waiters { Some(place(txn, placement)?) } else { None };
        let handoffs = std::mem::take(&mut txn.state.handoffs);
        Ok(Entered { state: Arc::new(txn.state.clone()), handoffs, touched, pass })
    }
}

fn place(txn: &mut Transaction, placement: &PlacementService) -> Result<PassRecord, Problem> {
    let before = txn.state.clone();
    let policy_set = placement.policy_set_for_all(&before)?;
    let started = Instant::now();
    let answer =
        txn.pass(&policy_set, Explain::default(), true, |placer| Ok(placer.reconcile(false)))?;
    Ok(PassRecord {
        before,
        policy_set,
        answer: answer.into(),
        at: txn.now,
        time: started.elapsed(),
    })
}

/// What only Billet knows of a node is kept: its metrics, its models, and a cordon made here.
/// Returns whether anything changed.
fn enter_node(txn: &mut Transaction, name: &str, node: Option<&NodeSpec>) -> Result<bool, Problem> {
    match (node, txn.state.fleet.node_spec(name)) {
        (Some(node), old) => {
            let (power, thermal) = old.map_or((None, None), |old| (old.power, old.thermal));
            declare_node(txn, &NodeSpec { power, thermal, ..node.clone() }, &mut Vec::new())
        }
        (None, Some(_)) => remove_node(txn, name).map(|_| true),
        (None, None) => Ok(false),
    }
}

/// Returns whether anything changed.
fn enter_pod(txn: &mut Transaction, edit: &PodEdit, was_synced: bool) -> Result<bool, Problem> {
    let name = edit.name.as_str();
    if txn.state.fleet.workload_spec(name).is_some_and(|spec| !is_pod(spec)) {
        tracing::warn!(pod = name, "cannot count a pod, since a workload has its name");
        return Ok(false);
    }
    let is_evicted = matches!(txn.state.handoffs.get(name), Some(Handoff::Evicted { .. }));
    match &edit.entry {
        // The scheduler has yet to hear of that, and will then look at the pod again.
        Some(_) if is_evicted => Ok(false),
        Some(PodEntry::Bound { spec, node, bound_at })
            if txn.state.fleet.node_status(node).is_some() =>
        {
            let placed_at = if was_synced { Some(txn.now) } else { *bound_at };
            enter_bound(txn, spec, node, placed_at, edit.assumed.as_deref())
        }
        Some(PodEntry::Pending { spec, is_starting: true }) => put(txn, spec),
        Some(PodEntry::Pending { spec, .. } | PodEntry::Nominated(spec)) => {
            enter_unbound(txn, spec)
        }
        Some(PodEntry::Bound { .. }) | None => remove(txn, name, "the pod is gone"),
    }
}

fn remove(txn: &mut Transaction, name: &str, reason: &str) -> Result<bool, Problem> {
    if txn.state.fleet.workload_spec(name).is_none() {
        return Ok(false);
    }
    txn.remove_workload(name, reason)?;
    Ok(true)
}

fn is_stored(txn: &Transaction, spec: &WorkloadSpec) -> bool {
    txn.state.fleet.workload_spec(&spec.name) == Some(&spec.clone().without_history())
}

fn put(txn: &mut Transaction, spec: &WorkloadSpec) -> Result<bool, Problem> {
    if is_stored(txn, spec) {
        return Ok(false);
    }
    txn.change(Change::PutWorkload(Arc::new(spec.clone())))?;
    Ok(true)
}

/// A placement stands only if it is new, and was made for the pod as it now is.
fn enter_unbound(txn: &mut Transaction, spec: &WorkloadSpec) -> Result<bool, Problem> {
    let name = spec.name.as_str();
    if txn.state.handoffs.contains_key(name) && is_stored(txn, spec) {
        return Ok(false);
    }
    if txn.state.fleet.allocation(name, 0).is_some() || txn.state.fleet.is_finished(name) {
        remove(txn, name, "the pod is not bound there")?;
    }
    // A fleet that is at its limit of workloads must still follow the pods that run.
    put(txn, spec).or_else(|problem| {
        tracing::warn!(pod = name, %problem, "cannot queue a pod");
        Ok(false)
    })
}

fn enter_bound(
    txn: &mut Transaction,
    spec: &WorkloadSpec,
    node: &str,
    placed_at: Option<Timestamp>,
    assumed: Option<&AssumedPod>,
) -> Result<bool, Problem> {
    let name = spec.name.as_str();
    txn.state.handoffs.remove(name);
    // An assumed pod is a new one, even where the last of its name ran.
    let held = txn.state.fleet.allocation(name, 0);
    if assumed.is_none() && held.as_ref().is_some_and(|held| held.node == node) {
        return put(txn, spec);
    }
    if held.is_some() || txn.state.fleet.is_finished(name) {
        remove(txn, name, "the pod is gone")?;
    }
    put(txn, spec)?;
    txn.change(Change::Allocate(AllocationSpec {
        workload: name.to_owned(),
        node: node.to_owned(),
        replica: Some(0),
        placed_at,
        placed_by: assumed.and_then(|assumed| assumed.running.policy.id.versioned()),
        ..AllocationSpec::default()
    }))?;
    if let Some(assumed) = assumed
        && let Some(mut placement) = assumed.outcome(node)
    {
        txn.keep_decision(&mut placement, &assumed.running)?;
    }
    Ok(true)
}
