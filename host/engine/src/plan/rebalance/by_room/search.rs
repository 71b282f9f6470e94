//! The search for the fewest moves that make room for some replicas.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{NewNodes, Unit, keep_room, replica_count, trial};
use crate::fleet::{Fleet, Levels};
use crate::model::spec::WorkloadSpec;
use crate::plan::packing::{BinId, ItemId, Layout, Search};
use crate::plan::rebalance::Planning;
use crate::plan::rebalance::packing_model::PackingModel;
use crate::schedule::Pass;

/// How many places are tried for the unit, the most promising first.
const ATTEMPTS: usize = 32;
/// The effort that one attempt may spend.
const EFFORT: u64 = 20_000_000;

/// Some bins that the pending replicas are tried in, and a guess at the moves that would take.
struct Scope {
    bins: Vec<BinId>,
    estimate: usize,
}

/// The places to try, the cheapest last: each domain of a required `within`; each node, for one
/// replica; or else the whole fleet.
fn scopes(
    fleet: &Fleet,
    model: &PackingModel,
    spec: &WorkloadSpec,
    items: &[ItemId],
) -> Vec<Scope> {
    let levels = Levels::of(fleet, spec);
    let all: Vec<BinId> = (0..model.nodes.len()).collect();
    let groups: Vec<Vec<BinId>> = if items.len() == 1 {
        all.into_iter().map(|bin| vec![bin]).collect()
    } else {
        let mut by_domain = BTreeMap::<_, Vec<BinId>>::new();
        for bin in all {
            by_domain
                .entry(fleet.domain(levels.required(), model.nodes[bin]))
                .or_default()
                .push(bin);
        }
        by_domain.into_values().collect()
    };
    let mut go_on = || true;
    let mut search = Search::new(Layout::new(&model.problem), 0, 0, &mut go_on);
    let mut scopes = Vec::new();
    for bins in groups {
        if let Some(estimate) = search.estimate_room(items, &bins) {
            scopes.push((estimate, bins));
        }
    }
    scopes.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    scopes.into_iter().rev().map(|((estimate, _), bins)| Scope { bins, estimate }).collect()
}

/// Makes the fewest moves that it finds for the `pending` replicas of the unit.
pub(super) fn find_room_for(
    pass: &mut Pass,
    planning: &mut Planning,
    unit: &Unit,
    pending: &[Arc<WorkloadSpec>],
) -> Option<NewNodes> {
    let mut model = PackingModel::new(pass, planning, pending);
    let count = model.problem.items.len();
    let items: Vec<ItemId> = (count - pending.len()..count).collect();
    let mut scopes = scopes(pass.fleet(), &model, &unit[0], &items);
    let mut max_moves = planning.moves_left();
    let start = pass.checkpoint();
    let mut best = None;
    for seed in 0..ATTEMPTS as u64 {
        let Some(mut scope) = scopes.pop().filter(|scope| scope.estimate <= max_moves) else {
            break;
        };
        if !pass.tick() {
            break;
        }
        let mut go_on = || pass.tick();
        let mut search = Search::new(Layout::new(&model.problem), max_moves, seed, &mut go_on);
        search.allow_effort(EFFORT);
        let unsuitable = match search.make_room(&items, &scope.bins) {
            Err(bins) if bins.is_empty() => continue,
            Err(bins) => bins,
            Ok(()) => {
                let target = search.layout;
                let mut attempt = Planning::new(planning.goal, planning.spreads);
                let bins: Vec<BinId> = items.iter().map(|&item| target.bins()[item]).collect();
                keep_room(pass, &node_names(pass.fleet(), &model, pending, &bins));
                let reason = |_: &str, _| format!("makes room for {}", unit[0].name);
                let reached = model.make_moves(pass, &mut attempt, &target, &reason);
                let (nodes, _) = trial(pass, unit);
                let branch = pass.set_aside(&start);
                if replica_count(&nodes) >= pending.len() && attempt.moves.len() <= max_moves {
                    max_moves = attempt.moves.len().saturating_sub(1);
                    best = Some((branch, attempt, nodes));
                    continue;
                }
                model.learn(&reached);
                if reached.refusals.is_empty() { bins } else { Vec::new() }
            }
        };
        // It is tried again with what has been learned, and without the first bin that would not do.
        scope.bins.retain(|bin| unsuitable.first() != Some(bin));
        if !scope.bins.is_empty() {
            scopes.insert(scopes.partition_point(|other| other.estimate > scope.estimate), scope);
        }
    }
    let (branch, attempt, nodes) = best?;
    pass.take_up(&start, branch);
    *planning = attempt;
    Some(nodes)
}

fn node_names(
    fleet: &Fleet,
    model: &PackingModel,
    pending: &[Arc<WorkloadSpec>],
    bins: &[BinId],
) -> NewNodes {
    let mut nodes = NewNodes::new();
    for (spec, &bin) in pending.iter().zip(bins) {
        nodes.entry(spec.name.clone()).or_default().push(fleet.name(model.nodes[bin]).to_owned());
    }
    nodes
}
