//! Lowers the balance score, always by the best step that it knows of.
//!
//! In a small fleet every move is priced before each step. In a large one that would take too long,
//! so only the replicas whose last price was best are priced again, until none of those has a move.

use super::Planning;
use super::groups::{MoveGroup, Replica};
use super::model::{BalanceModel, Footprint, NodeIndex, ScoredMove, Targets};
use super::{blockers, detours, groups, retries, step};
use crate::fleet::{NodeId, NodeSet};
use crate::model::plan::{Goal, Objective, PlannedMove};
use crate::model::spec::Status;
use crate::plan::balance::{Demand, relief};
use crate::schedule::{Checkpoint, Pass};

/// Pairs of a replica and a node that are priced for one step, and for the first rough ranking.
const PAIRS_PER_STEP: usize = 20_000;
const PAIRS_AT_FIRST: usize = 2_000_000;
/// The default minimum gain, as a share of one node's part of the score.
const WORTHWHILE: f64 = 0.001;

/// The least that a step must gain.
pub(super) fn least_gain(model: &BalanceModel, goal: &Goal) -> f64 {
    let usual = model.score * WORTHWHILE / model.nodes.len().max(1) as f64;
    // Under the floor, a gain could be an error of rounding.
    goal.min_gain.unwrap_or(usual).max(1e-13 + model.score * 1e-9)
}

struct Mover {
    lead: Replica,
    is_tied: bool,
    /// Empty if it may not move.
    cargo: Vec<Cargo>,
    /// What the filters allow each parcel, from when one of its moves was last refused.
    openings: Option<Vec<[NodeSet; 2]>>,
    gain: f64,
    /// As priced since the last step.
    offers: Option<Vec<ScoredMove>>,
}

struct Cargo {
    parcel: MoveGroup,
    footprint: Footprint,
    shunned: Vec<NodeId>,
}

struct Allowed<'a> {
    nodes: &'a [NodeId],
    open: &'a [bool],
    openings: Option<&'a [NodeSet; 2]>,
    barred: &'a [NodeId],
    /// The first node to try, and the distance to each next.
    sample: (NodeIndex, usize),
}

impl Targets for Allowed<'_> {
    fn to_try(&self) -> impl Iterator<Item = NodeIndex> {
        (self.sample.0..self.nodes.len()).step_by(self.sample.1)
    }

    #[inline]
    fn may_run(&self, place: NodeIndex) -> bool {
        let node = self.nodes[place];
        self.open[place]
            && self.openings.is_none_or(|it| it[0].contains(node))
            && !self.barred.contains(&node)
    }

    #[inline]
    fn may_stand_by(&self, place: NodeIndex) -> bool {
        self.open[place] && self.openings.is_none_or(|it| it[1].contains(self.nodes[place]))
    }
}

impl Mover {
    /// A group's parcels are priced in turn, each with those before it moved.
    fn price(&mut self, model: &mut BalanceModel, open: &[bool], sample: (NodeIndex, usize)) {
        let (mut offers, mut undo, mut filled) = (Vec::new(), Vec::new(), Vec::new());
        for (index, Cargo { parcel, footprint, shunned }) in self.cargo.iter().enumerate() {
            let is_apart = parcel.leader().spec.is_one_per_node()
                || !parcel.leader().spec.anti_affinity.is_empty()
                || !parcel.leader().spec.constraints.is_empty();
            let barred =
                if is_apart && index > 0 { &[&shunned[..], &filled].concat() } else { shunned };
            let openings = self.openings.as_ref().and_then(|all| all.get(index));
            let Some(offer) = model.best_move(
                footprint,
                &Allowed { nodes: &model.nodes, open, openings, barred, sample },
            ) else {
                break;
            };
            offers.push(offer);
            if index + 1 < self.cargo.len() {
                filled.push(model.nodes[offer.node]);
                for (place, sign) in [(footprint.node, -1.0), (offer.node, 1.0)] {
                    undo.push((
                        place,
                        model.replace_load(
                            place,
                            model.loads[place].running(&footprint.demand, sign),
                        ),
                    ));
                }
            }
        }
        undo.into_iter().rev().for_each(|(place, load)| _ = model.replace_load(place, load));
        self.gain = offers
            .last()
            .filter(|_| offers.len() == self.cargo.len())
            .map_or(f64::NEG_INFINITY, |it| model.score - it.score);
        self.offers = Some(offers);
    }

    fn size(&self) -> usize {
        self.cargo.iter().map(|it| it.parcel.members.len()).sum()
    }
}

pub(super) fn lower_balance(pass: &mut Pass, planning: &mut Planning) {
    let start = pass.checkpoint();
    search_and_revise(pass, &start, planning);
    retries::retry_steps(pass, &start, planning);
}

/// `start` is the fleet before the plan's first move.
pub(super) fn search_and_revise(pass: &mut Pass, start: &Checkpoint, planning: &mut Planning) {
    descend(pass, planning);
    // A move that has come to look wrong is taken out of the plan, rather than left for the next to undo.
    let straight = planning.moves.len();
    if straight > 0 && planning.moves_left() > 0 && !pass.stopped {
        planning.history_from = Some(start.fleet().clone());
        descend(pass, planning);
        detours::remove_detours(pass, start, straight, planning);
    }
}

fn descend(pass: &mut Pass, planning: &mut Planning) {
    let mut model = BalanceModel::new(pass.fleet(), &planning.goal.weights);
    let is_open = |&node: &NodeId| {
        pass.fleet().node(node).spec.status() == Status::Ready
            && pass.fleet().node(node).spec.is_eligible()
    };
    let (open, nodes): (Vec<bool>, _) =
        (model.nodes.iter().map(is_open).collect(), model.nodes.len().max(1));
    let mover = |lead: Replica| Mover {
        is_tied: groups::moves_with_others(pass, &lead.spec),
        cargo: cargo(pass, &lead, planning),
        lead,
        openings: None,
        gain: 0.0,
        offers: None,
    };
    let mut movers: Vec<Mover> = groups::leaders(pass).into_iter().map(mover).collect();
    let stride = (movers.len() * nodes).div_ceil(PAIRS_AT_FIRST).clamp(1, nodes.div_ceil(4));
    let is_ranked = movers.len() * nodes > PAIRS_PER_STEP && planning.history_from.is_none();
    for (index, mover) in movers.iter_mut().enumerate().filter(|_| is_ranked) {
        mover.price(&mut model, &open, (index % stride, stride));
    }

    let (mut order, mut swept_at): (Vec<usize>, _) = ((0..movers.len()).collect(), 0);
    while planning.moves_left() > 0 && pass.tick() {
        movers.iter_mut().for_each(|it| it.offers = None);
        order.sort_by(|&a, &b| movers[b].gain.total_cmp(&movers[a].gain).then(a.cmp(&b)));
        if take_best(pass, &mut movers, &order, &mut model, &open, planning) {
            continue;
        }
        // What the filters refused before the last steps, they may allow now.
        let was_refused = movers.iter_mut().filter_map(|it| it.openings.take()).count() > 0;
        if !was_refused
            || std::mem::replace(&mut swept_at, planning.moves.len()) == planning.moves.len()
        {
            return;
        }
    }
}

fn cargo(pass: &Pass, lead: &Replica, planning: &Planning) -> Vec<Cargo> {
    let parcels = groups::for_step(pass, lead, planning).unwrap_or_default();
    let is_alone = matches!(parcels.as_slice(), [only] if only.members.len() == 1);
    let place = |node| BalanceModel::index_of(pass.fleet(), node);
    let cargo = |parcel: MoveGroup| {
        let demand = parcel
            .members
            .iter()
            .map(|super::groups::Member { spec, allocation }| {
                let mut demand = Demand::of(spec);
                let replica = allocation.replica.unwrap_or_default();
                demand.conflicts =
                    relief(pass.fleet().node(parcel.node), &spec.name, replica) as f64;
                demand
            })
            .reduce(Demand::plus)
            .unwrap_or_default();
        let standby = parcel
            .leader()
            .allocation
            .standby
            .as_deref()
            .and_then(|name| pass.fleet().node_id(name))
            .filter(|_| is_alone);
        let footprint = Footprint { demand, node: place(parcel.node), standby: standby.map(place) };
        Cargo { footprint, shunned: blockers::previous_nodes(pass, &parcel, planning), parcel }
    };
    parcels.into_iter().map(cargo).collect()
}

/// Returns false if no replica has a worthwhile move.
fn take_best(
    pass: &mut Pass,
    movers: &mut [Mover],
    order: &[usize],
    model: &mut BalanceModel,
    open: &[bool],
    planning: &mut Planning,
) -> bool {
    let nodes = model.nodes.len().max(1);
    let least = least_gain(model, planning.goal);
    for portion in order.chunks(PAIRS_PER_STEP.div_ceil(nodes).max(8)) {
        for &index in portion {
            let mover = &mut movers[index];
            if mover.is_tied
                || mover.cargo.iter().any(|cargo| cargo.footprint.demand.conflicts > 0.0)
                || mover.lead.spec.disruption_limit.or(planning.goal.disruption_limit).is_some()
            {
                mover.cargo = cargo(pass, &mover.lead, planning);
            }
            mover.price(model, open, (0, 1));
            if planning.excludes(&mover.lead.spec.name, mover.lead.number) {
                mover.gain = f64::NEG_INFINITY;
            }
        }
        let mut refusals = vec![0; portion.len()];
        // Of equals the first, where `max_by` would take the last.
        let best = |movers: &[Mover]| {
            (0..portion.len()).min_by(|&a, &b| {
                movers[portion[b]]
                    .gain
                    .total_cmp(&movers[portion[a]].gain)
                    .then(portion[a].cmp(&portion[b]))
            })
        };
        while let Some(at) =
            best(movers).filter(|&at| movers[portion[at]].gain >= least && pass.tick())
        {
            let mover = &mut movers[portion[at]];
            if mover.size() > planning.moves_left() {
                (planning.skipped_for_budget, mover.gain) = (true, f64::NEG_INFINITY);
            } else if try_mover(pass, mover, model, least, planning) {
                mover.cargo = cargo(pass, &mover.lead, planning);
                return true;
            } else {
                refusals[at] += 1;
                learn_from_refusal(pass, mover, model, refusals[at], planning);
                mover.price(model, open, (0, 1));
            }
        }
        if !pass.tick() {
            break;
        }
    }
    false
}

fn try_mover(
    pass: &mut Pass,
    mover: &Mover,
    model: &mut BalanceModel,
    least: f64,
    planning: &mut Planning,
) -> bool {
    let name = |place: NodeIndex| pass.fleet().name(model.nodes[place]);
    let offers = mover.cargo.iter().zip(mover.offers.iter().flatten());
    let step: Vec<PlannedMove> = offers
        .flat_map(|(it, offer)| {
            it.parcel.moves(name(offer.node), offer.standby.map(name), "for a better balance")
        })
        .collect();
    take_if_better(pass, step, model, least, planning)
}

pub(super) fn take_if_better(
    pass: &mut Pass,
    step: Vec<PlannedMove>,
    model: &mut BalanceModel,
    least: f64,
    planning: &mut Planning,
) -> bool {
    let named = step.iter().flat_map(|it| {
        [&it.from, &it.to].into_iter().chain(&it.standby_from).chain(&it.standby_to)
    });
    let touched: Vec<NodeIndex> = named
        .filter_map(|name| pass.fleet().node_id(name))
        .map(|node| BalanceModel::index_of(pass.fleet(), node))
        .collect();
    let (start, before) = (pass.checkpoint(), model.score);
    if planning.spreads.check_step(pass.plain_view(), &step).is_err()
        || step::take_step(pass, Objective::Balance, &step).is_err()
    {
        return false;
    }
    // The model leaves out shared requests and the like, so the books have the last word.
    model.refresh(pass.fleet(), touched.iter().copied());
    if before - model.score < least {
        pass.roll_back(&start);
        model.refresh(pass.fleet(), touched);
        return false;
    }
    planning.add(step, Some(before), model.score);
    true
}

/// First it asks the filters. If a move that they allow is refused too, its nodes are struck off.
fn learn_from_refusal(
    pass: &mut Pass,
    mover: &mut Mover,
    model: &BalanceModel,
    refusals: usize,
    planning: &Planning,
) {
    const MOST_REFUSALS: usize = 16;
    let (Some(openings), 2..) = (&mut mover.openings, refusals) else {
        let mut all = Vec::new();
        for Cargo { parcel, .. } in &mover.cargo {
            let super::groups::Member { spec: lead, allocation } = parcel.leader();
            let step::FeasibleNodes { primary: mut runs, standby: stands_by } =
                step::feasible_nodes(pass, lead, allocation, None);
            runs.remove(&blockers::barred_by_spreads(pass, parcel, planning));
            all.push([runs, stands_by]);
        }
        mover.openings = Some(all);
        return;
    };
    for (([runs, stands_by], offer), cargo) in
        openings.iter_mut().zip(mover.offers.iter().flatten()).zip(&mover.cargo)
    {
        let all = model.nodes.len();
        let struck = |place: NodeIndex| {
            if refusals < MOST_REFUSALS {
                NodeSet::of(all, [model.nodes[place]])
            } else {
                NodeSet::all(all)
            }
        };
        match offer
            .standby
            .filter(|&it| Some(it) != cargo.footprint.standby && it != cargo.footprint.node)
        {
            Some(standby) => stands_by.remove(&struck(standby)),
            None => runs.remove(&struck(offer.node)),
        }
    }
}
