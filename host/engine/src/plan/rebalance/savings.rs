//! What each node is worth to a consolidation, and what a plan saves.

use super::Planning;
use super::packing_model::{PackingModel, occupies};
use crate::base::wording::{counted, suggestion};
use crate::fleet::{Fleet, Node, NodeSet};
use crate::model::headroom::Spare;
use crate::model::plan::{Consolidation, Goal, Pin, Plan, Reduction};
use crate::model::spec::Status;
use crate::plan::packing::{BinId, Bound, Layout, Total};

/// The value that stands for a node's own power, and not for a label.
const WATTS: &str = "watts";

/// What switching off an empty node saves.
fn watts(node: &Node) -> Option<f64> {
    node.spec.power.map(|power| power.idle - power.off.unwrap_or(0.0))
}

fn value_of(node: &Node, value: &str) -> Option<f64> {
    let number = match value {
        WATTS => watts(node)?,
        label => node.spec.labels.get(label)?.trim().parse().ok()?,
    };
    (0.0..1e15).contains(&number).then_some(number)
}

pub(super) fn check_value(fleet: &Fleet, value: &str) -> Result<(), String> {
    if fleet.nodes().any(|node| value_of(node, value).is_some()) {
        return Ok(());
    }
    if value == WATTS {
        return Err("no node declares its power, so none has a value in watts".to_owned());
    }
    let keys = fleet.nodes().flat_map(|node| node.spec.labels.keys()).map(String::as_str);
    let hint = suggestion(value, keys.chain([WATTS]).filter(|key| *key != value));
    Err(format!("no node has a number of 0 or more in the label {value:?}{hint}"))
}

fn is_in_use(node: &Node) -> bool {
    node.spec.status() == Status::Ready
        && (node.residents().iter().any(occupies) || !node.standbys().is_empty())
}

/// The nodes before a consolidation. Each list is by bin.
pub(super) struct Appraisal {
    values: Vec<f64>,
    was_in_use: Vec<bool>,
    is_chosen: Vec<bool>,
    least_nodes: usize,
    least_value: f64,
}

impl Appraisal {
    /// Also gives the model's bins their costs, and has it keep the goal's headroom.
    pub fn new(
        fleet: &Fleet,
        goal: &Goal,
        model: &mut PackingModel,
        warnings: &mut Vec<String>,
    ) -> Self {
        let nodes: Vec<&Node> = model.nodes.iter().map(|&id| fleet.node(id)).collect();
        let chosen = match goal.nodes.as_slice() {
            [] => NodeSet::all(fleet.node_count()),
            choices => fleet.chosen_nodes(choices).unwrap_or_default(),
        };
        let is_chosen: Vec<bool> = model.nodes.iter().map(|&id| chosen.contains(id)).collect();
        let values = values(&nodes, goal, warnings);
        let was_in_use: Vec<bool> = nodes.iter().map(|node| is_in_use(node)).collect();
        for (bin, node) in nodes.iter().enumerate() {
            let is_ready = node.spec.status() == Status::Ready;
            if is_ready && is_chosen[bin] && model.pins[bin].is_none() {
                model.problem.bins[bin].cost = values[bin];
            }
        }
        model.problem.totals.extend(headroom(fleet, &nodes, goal));
        // A plan need not leave more than the nodes in use have now.
        let start = Layout::new(&model.problem);
        let open: Vec<BinId> = (0..nodes.len()).filter(|&bin| start.is_open(bin)).collect();
        for total in &mut model.problem.totals {
            total.needed = total.needed.min(open.iter().map(|&bin| total.supply[bin]).sum());
        }

        let costs: Vec<f64> = model.problem.bins.iter().map(|bin| bin.cost).collect();
        let ones: Vec<f64> = costs.iter().map(|&cost| f64::from(cost > 0.0)).collect();
        let fixed = (0..nodes.len()).filter(|&bin| was_in_use[bin] && costs[bin] == 0.0);
        Self {
            least_nodes: fixed.clone().count() + Bound::of(&model.problem, &ones).cost as usize,
            least_value: fixed.map(|bin| values[bin]).sum::<f64>()
                + Bound::of(&model.problem, &costs).cost,
            values,
            was_in_use,
            is_chosen,
        }
    }

    /// `fleet` has had the moves, after which the items are in `bins`.
    pub fn report(
        &self,
        fleet: &Fleet,
        planning: &Planning,
        model: &PackingModel,
        bins: &[BinId],
        plan: &mut Plan,
    ) {
        let layout = Layout::with(&model.problem, bins);
        let mut freed = Vec::new();
        let mut result = Consolidation::default();
        let mut value = Reduction { lower_bound: self.least_value, ..Reduction::default() };
        for (bin, node) in model.nodes.iter().map(|&id| fleet.node(id)).enumerate() {
            let before = self.was_in_use[bin];
            let after = is_in_use(node);
            let name = node.spec.name.clone();
            result.nodes.before += usize::from(before);
            result.nodes.after += usize::from(after);
            value.before += f64::from(before) * self.values[bin];
            value.after += f64::from(after) * self.values[bin];
            result.watts += (f64::from(before) - f64::from(after)) * watts(node).unwrap_or(0.0);
            match (before, after) {
                (true, false) => freed.push(name),
                (false, true) => result.opened.push(name),
                (false, false) if !layout.is_open(bin) => result.idle.push(name),
                (true, true) if self.is_chosen[bin] => {
                    plan.pinned.push(pin(planning, model, &layout, bin, name));
                }
                _ => {}
            }
        }
        result.nodes.lower_bound = self.least_nodes;
        result.value = planning.goal.value.as_ref().map(|_| value);
        plan.freed = Some(freed);
        plan.consolidation = Some(result);
    }
}

/// A node that lacks a value gets the mean of the others.
fn values(nodes: &[&Node], goal: &Goal, warnings: &mut Vec<String>) -> Vec<f64> {
    let Some(value) = &goal.value else { return vec![1.0; nodes.len()] };
    let known: Vec<f64> = nodes.iter().filter_map(|node| value_of(node, value)).collect();
    let mean = known.iter().sum::<f64>() / known.len().max(1) as f64;
    if known.len() < nodes.len() {
        let lacking = counted(nodes.len() - known.len(), "node");
        warnings.push(format!("for {lacking} without {value}, the mean of the rest stands in"));
    }
    nodes.iter().map(|node| value_of(node, value).unwrap_or(mean)).collect()
}

/// A total for each resource that the goal wants spare. What is free on a cordoned node is of no use.
fn headroom(fleet: &Fleet, nodes: &[&Node], goal: &Goal) -> Vec<Total> {
    let mut totals = Vec::new();
    for resource in fleet.usage().into_keys() {
        let (share, mut needed) = match goal.headroom.of(resource) {
            Some(Spare::Share(share)) => (share, 0.0),
            Some(Spare::Amount(amount)) => (0.0, amount.milli() as f64),
            None => continue,
        };
        let mut supply = vec![0.0; nodes.len() + 1];
        for (node, supply) in nodes.iter().zip(&mut supply) {
            let Some(account) = node.ledger.account(resource) else { continue };
            let own = node.residents().iter().filter(|resident| !occupies(resident));
            let own_use: f64 = own.map(|one| one.workload.request(resource).milli() as f64).sum();
            let work = (account.used as f64 - own_use).max(0.0);
            needed += work;
            *supply = match (node.spec.status(), node.spec.is_eligible()) {
                (Status::Ready, true) => account.capacity.milli() as f64 * (1.0 - share) - own_use,
                (Status::Ready, false) => work,
                _ => 0.0,
            }
            .max(0.0);
        }
        totals.push(Total { name: format!("{resource} for the headroom"), supply, needed });
    }
    totals
}

/// Says what keeps a node in use.
fn pin(
    planning: &Planning,
    model: &PackingModel,
    layout: &Layout,
    bin: BinId,
    node: String,
) -> Pin {
    if let Some(pin) = &model.pins[bin] {
        return pin.clone();
    }
    let problem = &model.problem;
    let contents = layout.contents(bin);
    let is_alone = |&&item: &&usize| problem.items[item].allowed.ones().all(|other| other == bin);
    let confined = contents.iter().find(is_alone);
    let moves: usize = contents.iter().map(|&item| problem.items[item].moves).sum();
    let (item, cause) = if problem.bins[bin].cost == 0.0 {
        (None, "it has no value".to_owned())
    } else if let Some(&item) = confined {
        (Some(item), "no other node would take it".to_owned())
    } else if let Some(total) = layout.total_lacking(&[], &[bin]) {
        (None, format!("the other nodes have too little {}", problem.totals[total].name))
    } else if moves > planning.moves_left() {
        (None, "emptying it takes more moves than are left".to_owned())
    } else {
        match layout.hardest_to_move(bin) {
            Some((item, true)) => (Some(item), "its rules bar the nodes that have room".to_owned()),
            Some((item, false)) => (Some(item), "no node that stays has room for it".to_owned()),
            None => (None, "the nodes that stay cannot take all its replicas".to_owned()),
        }
    };
    let replica = item.map(|item| model.cargo[item].name());
    Pin { node, replica, cause, immovable: confined.is_some() }
}
