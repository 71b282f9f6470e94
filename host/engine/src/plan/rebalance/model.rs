//! The fleet as a row of loads, in which a move is priced in constant time.

use crate::base::quantity::units;
use crate::fleet::Fleet;
use crate::fleet::NodeId;
use crate::plan::balance::{Demand, Load, Scale, Sums, Weights};

/// A node's place in name order.
pub(super) type Place = usize;

pub(super) struct Model<'w> {
    weights: &'w Weights,
    pub nodes: Vec<NodeId>,
    pub loads: Vec<Load>,
    /// The memory that each keeps for each node that it stands by for.
    kept: Vec<Vec<(Place, f64)>>,
    scale: Scale,
    sums: Sums,
    shares: Vec<crate::plan::balance::Figures>,
    pub total: f64,
}

/// What is to be moved, and where it is.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub demand: Demand,
    pub node: Place,
    pub standby: Option<Place>,
}

#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub total: f64,
    pub node: Place,
    pub standby: Option<Place>,
}

/// Where a piece may go.
pub(super) trait Targets {
    fn each(&self) -> impl Iterator<Item = Place>;
    fn may_run(&self, node: Place) -> bool;
    fn may_stand_by(&self, node: Place) -> bool;
}

impl<'w> Model<'w> {
    pub fn new(fleet: &Fleet, weights: &'w Weights) -> Self {
        let nodes: Vec<NodeId> =
            fleet.node_names().filter_map(|name| fleet.node_id(name)).collect();
        let (scale, sums) = Scale::new(&[], weights, 0.0);
        let mut model = Self {
            weights,
            loads: fleet.loads(),
            kept: vec![Vec::new(); nodes.len()],
            nodes,
            scale,
            sums,
            shares: Vec::new(),
            total: 0.0,
        };
        model.refresh(fleet, 0..model.nodes.len());
        model
    }

    pub fn place(fleet: &Fleet, node: NodeId) -> Place {
        fleet.roster().rank[node.row()] as usize
    }

    /// Reads some nodes again, and works out the exact total.
    pub fn refresh(&mut self, fleet: &Fleet, places: impl IntoIterator<Item = Place>) {
        for place in places {
            let node = fleet.node(self.nodes[place]);
            let kept = node.ledger.account("memory").into_iter().flat_map(|it| it.reserves());
            self.kept[place] = kept
                .filter_map(|(name, amount)| {
                    Some((Self::place(fleet, fleet.node_id(name)?), units(amount)))
                })
                .collect();
            self.loads[place] = Load::of(node);
        }
        (self.scale, self.sums) = Scale::new(&self.loads, self.weights, 0.0);
        self.shares = self.loads.iter().map(|load| self.scale.centred(load)).collect();
        self.total = self.scale.total(&self.sums);
    }

    /// Returns the load that it had.
    pub fn set(&mut self, place: Place, load: Load) -> Load {
        self.scale.shift(&mut self.sums, &self.shares[place], &load);
        self.shares[place] = self.scale.centred(&load);
        std::mem::replace(&mut self.loads[place], load)
    }

    #[inline]
    fn kept_for(&self, standby: Place, primary: Place) -> f64 {
        self.kept[standby].iter().find(|it| it.0 == primary).map_or(0.0, |it| it.1)
    }

    /// None if any of the nodes could not bear its new load.
    fn shifted(&self, changes: &[(Place, Load)]) -> Option<Sums> {
        let mut sums = self.sums;
        for (place, load) in changes {
            load.is_sound_after(&self.loads[*place]).then_some(())?;
            self.scale.shift(&mut sums, &self.shares[*place], load);
        }
        Some(sums)
    }

    #[inline]
    fn total_with(&self, sums: &Option<Sums>, place: Place, load: &Load) -> Option<f64> {
        let sums = sums.as_ref().filter(|_| load.is_sound_after(&self.loads[place]))?;
        Some(self.scale.total_with(sums, &self.shares[place], load))
    }

    /// The move that leaves the lowest total, even if that is higher than now. Of equals, the first.
    pub fn best(&self, piece: &Piece, targets: &impl Targets) -> Option<Offer> {
        let mut best: Option<Offer> = None;
        let mut offer = |total: Option<f64>, node, standby| {
            if let Some(total) = total.filter(|&total| best.is_none_or(|best| total < best.total)) {
                best = Some(Offer { total, node, standby });
            }
        };
        let (demand, p) = (&piece.demand, piece.node);
        let emptied = self.loads[p].running(demand, -1.0);
        let Some(s) = piece.standby else {
            let left = self.shifted(&[(p, emptied)]);
            for t in targets.each().filter(|&t| t != p && targets.may_run(t)) {
                offer(self.total_with(&left, t, &self.loads[t].running(demand, 1.0)), t, None);
            }
            return best;
        };

        // `kept` is what the node already keeps for the primary.
        let standing_by = |load: &Load, kept: f64| {
            load.standing_by(demand, 1.0, load.reserve.max(kept + demand.reserves))
        };
        let others = self.kept[s]
            .iter()
            .map(|&(node, kept)| if node == p { kept - demand.reserves } else { kept });
        let relieved = self.loads[s].standing_by(demand, -1.0, others.fold(0.0, f64::max));
        let promoted = relieved.running(demand, 1.0);
        let (may_promote, may_demote) = (targets.may_run(s), targets.may_stand_by(p));

        // While the primary is down, the standby has the only copy.
        let without_standby = self.shifted(&[(s, relieved)]).filter(|_| !self.loads[p].is_down);
        let failed_over = self.shifted(&[(p, emptied), (s, promoted)]).filter(|_| may_promote);
        let standby_stays = |kept| self.shifted(&[(p, emptied), (s, standing_by(&relieved, kept))]);
        let primary_stands_by = |kept| {
            self.shifted(&[(s, relieved), (p, standing_by(&emptied, kept))]).filter(|_| may_demote)
        };
        // Most targets are strangers to both nodes, and share these.
        let (stays, demoted) = (standby_stays(0.0), primary_stands_by(0.0));
        if may_promote && may_demote {
            let swapped =
                self.shifted(&[(s, promoted), (p, standing_by(&emptied, self.kept_for(p, s)))]);
            offer(swapped.map(|sums| self.scale.total(&sums)), s, Some(p));
        }
        for t in targets.each().filter(|&t| t != p && t != s) {
            let load = &self.loads[t];
            if targets.may_stand_by(t) {
                offer(
                    self.total_with(&without_standby, t, &standing_by(load, self.kept_for(t, p))),
                    p,
                    Some(t),
                );
                offer(
                    self.total_with(&failed_over, t, &standing_by(load, self.kept_for(t, s))),
                    s,
                    Some(t),
                );
            }
            if targets.may_run(t) {
                let running = load.running(demand, 1.0);
                let total = |shared, kept: f64, own: &dyn Fn(f64) -> Option<Sums>| match kept > 0.0
                {
                    true => self.total_with(&own(kept), t, &running),
                    false => self.total_with(shared, t, &running),
                };
                offer(total(&stays, self.kept_for(s, t), &standby_stays), t, Some(s));
                offer(total(&demoted, self.kept_for(p, t), &primary_stands_by), t, Some(p));
            }
        }
        best
    }
}
