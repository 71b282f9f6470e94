//! Tells the workloads that no amount of waiting would place, on the nodes as they are.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::Quantity;
use crate::decide::claims::Claims;
use crate::fleet::{Fleet, NodeSet};
use crate::model::spec::{Resources, WorkloadSpec};
use crate::model::waiting::{NearestNode, Wait, WaitsFor};
use crate::schedule::Pass;
use crate::schedule::queue::lineup::Unit;
use crate::schedule::queue::parked::Shape;
use crate::schedule::queue::prospects::is_large_enough;
use crate::schedule::reserve::Start;
use crate::schedule::reserve::search::{self, Wish};

/// What has been found for each shape, so that a long line is looked at once.
#[derive(Default)]
pub(super) struct Misfits {
    /// The nearest node of a workload, if it is too large for all.
    nearest: HashMap<Shape, Option<NearestNode>>,
    /// Whether a unit would fit once enough had ended.
    could_fit: HashMap<Shape, bool>,
}

impl Misfits {
    /// The wait of `spec`, if it is too large for every node that would have it.
    pub fn too_large(&mut self, pass: &Pass, spec: &Arc<WorkloadSpec>) -> Option<Wait> {
        let fleet = pass.fleet();
        let shape = Shape::of(fleet, &vec![spec.clone()]);
        let found = self.nearest.entry(shape).or_insert_with(|| {
            let suited = pass.filters(spec).suited(pass.view(spec), None);
            if suited.iter().any(|node| is_large_enough(fleet.node(node), spec)) {
                return None;
            }
            nearest(fleet, spec, &suited)
        });
        let nearest = found.clone()?;
        let mut lacks = Vec::new();
        for (resource, amount) in &nearest.shortfall {
            lacks.push(format!("{} {resource}", Quantity::readable(amount.milli().into())));
        }
        let reason = format!(
            "{} is too large for every node that would have it; the nearest, {}, lacks {}",
            spec.name,
            nearest.node,
            lacks.join(" and ")
        );
        Some(Wait {
            waits_for: Some(WaitsFor::Room),
            wait_reason: Some(reason),
            nearest: Some(nearest),
            ..Wait::default()
        })
    }

    /// `reason`, and then a word of warning if `unit` would not fit once all that can end has ended.
    pub fn with_outlook(&mut self, pass: &Pass, unit: &Unit, reason: String) -> String {
        // Where other workloads bear on it, their ends may open nodes that are closed now.
        let is_tied = |spec: &Arc<WorkloadSpec>| {
            spec.anchor().is_some() || pass.filters(spec).look_at_other_nodes()
        };
        let could_fit = *self.could_fit.entry(Shape::of(pass.fleet(), unit)).or_insert_with(|| {
            let anywhere = Wish::From(Start::Now);
            unit.iter().any(is_tied)
                || search::soonest(pass, unit, &Claims::default(), pass.now(), anywhere).is_some()
        });
        if could_fit {
            return reason;
        }
        format!("{reason}; on these nodes, no wait will make room for it")
    }
}

/// The one of `nodes` that, if it were empty, would lack the smallest share of the request.
fn nearest(fleet: &Fleet, spec: &WorkloadSpec, nodes: &NodeSet) -> Option<NearestNode> {
    let shortfall = |node| {
        let ledger = &fleet.node(node).ledger;
        spec.demands().map(move |(resource, amount)| {
            let capacity = ledger.account(resource).map_or(0, |account| account.capacity.milli());
            (resource, amount.milli(), amount.milli().saturating_sub(capacity))
        })
    };
    let distance = |node| -> f64 {
        shortfall(node).map(|(_, wanted, lacking)| lacking as f64 / wanted as f64).sum()
    };
    let node = nodes.iter().min_by(|&one, &other| {
        distance(one).total_cmp(&distance(other)).then(fleet.name(one).cmp(fleet.name(other)))
    })?;
    let mut lacks = Resources::new();
    for (resource, _, lacking) in shortfall(node).filter(|&(_, _, lacking)| lacking > 0) {
        lacks.insert(resource.to_owned(), Quantity::from_milli(lacking.into())?);
    }
    Some(NearestNode { node: fleet.name(node).to_owned(), shortfall: lacks })
}
