//! The fleet as a packing problem, and the way back from a layout to real steps.

mod cargo;
mod ceilings;
mod dimensions;
mod rules;
mod targets;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use cargo::{Cargo, occupies};

use super::groups::{Member, MoveGroup, Replica};
use super::{Planning, step};
use crate::fleet::{Fleet, NodeId};
use crate::model::plan::{Pin, PlannedMove};
use crate::model::spec::WorkloadSpec;
use crate::plan::packing::ordering::{self, Reached};
use crate::plan::packing::{BinId, Item, ItemId, Layout, Problem};
use crate::schedule::Pass;

/// A bin that has refused this many moves while fuller than at first is taken to be full.
const REFUSALS_WHEN_FULL: usize = 2;
/// An item that has been refused this often is left at home.
const REFUSALS_OF_ITEM: usize = 24;

/// A [`Problem`], and what its items and bins stand for.
pub(super) struct PackingModel {
    pub problem: Problem,
    /// The node of each bin, in order of name. One more bin is the home of the pending replicas.
    pub nodes: Vec<NodeId>,
    /// By item.
    pub cargo: Vec<Cargo>,
    /// By bin, the first thing there that cannot move and keeps the node in use.
    pub pins: Vec<Option<Pin>>,
    refusals_by_bin: HashMap<BinId, usize>,
    refusals_by_item: HashMap<ItemId, usize>,
}

impl PackingModel {
    /// `pending` has a workload for each replica that is to be given a node. Those are the last
    /// items. No bin has a cost yet.
    pub fn new(pass: &mut Pass, planning: &Planning, pending: &[Arc<WorkloadSpec>]) -> Self {
        let nodes: Vec<NodeId> = pass.fleet().node_ids().collect();
        let mut survey = cargo::survey(pass, planning, &nodes);
        for spec in pending {
            survey.found.push((nodes.len(), Cargo::Pending(spec.clone()), None));
        }

        let mut targets = targets::Targets::new(&nodes);
        let mut problem = Problem::default();
        let mut cargo = Vec::new();
        for (home, own, unit) in survey.found {
            problem.items.push(Item {
                home,
                size: Vec::new(),
                moves: own.moves(),
                allowed: targets.of(pass, &own, unit.is_some()),
                memberships: Vec::new(),
                unit,
            });
            cargo.push(own);
        }
        dimensions::measure(pass, &nodes, &cargo, &mut problem);
        rules::add_rules(pass.fleet(), planning, &nodes, &cargo, &mut problem);
        let (refusals_by_bin, refusals_by_item) = Default::default();
        Self { problem, nodes, cargo, pins: survey.pins, refusals_by_bin, refusals_by_item }
    }

    /// Makes the moves to `target` in the fleet, as far as the filters allow, and adds them to the
    /// plan. `reason` is given the node that a replica leaves, and whether that is to be closed.
    pub fn make_moves(
        &self,
        pass: &mut Pass,
        planning: &mut Planning,
        target: &Layout,
        reason: &dyn Fn(&str, bool) -> String,
    ) -> Reached {
        let mut bins: Vec<BinId> = self.problem.items.iter().map(|item| item.home).collect();
        ordering::make_moves(target, &mut |moves| {
            let mut step = Vec::new();
            for &(item, to) in moves {
                let from = pass.fleet().name(self.nodes[bins[item]]);
                let reason = reason(from, !target.is_open(bins[item]));
                step.extend(self.planned_moves(pass.fleet(), item, to, &reason));
            }
            if planning.spreads.check_step(pass.plain_view(), &step).is_err()
                || step::take_step(pass, planning.goal.objective, &step).is_err()
            {
                return false;
            }
            planning.add(step, None, 0.0);
            for &(item, to) in moves {
                bins[item] = to;
            }
            true
        })
    }

    fn planned_moves(
        &self,
        fleet: &Fleet,
        item: ItemId,
        to: BinId,
        reason: &str,
    ) -> Vec<PlannedMove> {
        let group_of = |replicas: &[Replica]| {
            let mut members = Vec::new();
            for Replica { spec, number } in replicas {
                let allocation = fleet.allocation(&spec.name, *number).expect("a plan stops none");
                members.push(Member { spec: spec.clone(), allocation });
            }
            let node = fleet.node_id(&members[0].allocation.node).expect("it is on that node");
            MoveGroup { node, members }
        };
        let to = fleet.name(self.nodes[to]);
        match &self.cargo[item] {
            Cargo::Replicas(replicas) => group_of(replicas).moves(to, None, reason),
            Cargo::Standby(replica) => {
                let group = group_of(std::slice::from_ref(replica));
                group.moves(fleet.name(group.node), Some(to), reason)
            }
            Cargo::Pending(_) => Vec::new(),
        }
    }

    /// Narrows the problem, so that the moves which were refused are not proposed again. The layout
    /// that was reached stays valid.
    pub fn learn(&mut self, reached: &Reached) {
        let layout = Layout::with(&self.problem, &reached.bins);
        let at_first = Layout::new(&self.problem);
        let mut cuts = HashMap::new();
        for refusal in reached.refusals.iter().filter(|refusal| refusal.was_fuller) {
            let count = self.refusals_by_bin.entry(refusal.bin).or_default();
            *count += 1;
            if *count >= REFUSALS_WHEN_FULL {
                let slacks = layout.slack(refusal.bin).iter().zip(at_first.slack(refusal.bin));
                let unused: Vec<f64> =
                    slacks.map(|(now, first)| now.min(*first).max(0.0)).collect();
                cuts.insert(refusal.bin, unused);
            }
        }
        for (&bin, unused) in &cuts {
            for (capacity, unused) in self.problem.bins[bin].capacity.iter_mut().zip(unused) {
                *capacity -= unused;
            }
        }
        for refusal in reached.refusals.iter().filter(|refusal| !cuts.contains_key(&refusal.bin)) {
            let item = &mut self.problem.items[refusal.item];
            item.forbid(refusal.bin);
            let count = self.refusals_by_item.entry(refusal.item).or_default();
            *count += 1;
            if *count >= REFUSALS_OF_ITEM {
                Arc::make_mut(&mut item.allowed).clear();
            }
        }
    }
}
