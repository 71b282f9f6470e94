//! A flat copy of the nodes' loads, on which a move is scored in constant time.

use crate::base::quantity::units;
use crate::fleet::{Fleet, NodeId};
use crate::plan::balance::{Demand, Figures, Load, Scale, Sums, Weights};

/// A node's position in name order, which indexes the model's vectors.
pub(super) type NodeIndex = usize;

/// Each node's load, and the running sums that the balance score is computed from.
pub(super) struct BalanceModel<'w> {
    weights: &'w Weights,
    pub nodes: Vec<NodeId>,
    pub loads: Vec<Load>,
    /// For each node, the memory that it reserves for a failover, by primary node.
    reserves: Vec<Vec<(NodeIndex, f64)>>,
    scale: Scale,
    sums: Sums,
    /// What each node contributes to `sums`.
    terms: Vec<Figures>,
    /// The balance score as of the last [`BalanceModel::refresh`]. Lower is better.
    pub score: f64,
}

/// The resources that one or more colocated replicas take, and the nodes that they take them on.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    pub demand: Demand,
    pub node: NodeIndex,
    pub standby: Option<NodeIndex>,
}

/// The nodes that a footprint would end up on, and the balance score that would result.
#[derive(Clone, Copy)]
pub(super) struct ScoredMove {
    pub score: f64,
    pub node: NodeIndex,
    pub standby: Option<NodeIndex>,
}

/// The nodes that a footprint may move to.
pub(super) trait Targets {
    /// The nodes to try, in order.
    fn to_try(&self) -> impl Iterator<Item = NodeIndex>;
    fn may_run(&self, node: NodeIndex) -> bool;
    fn may_stand_by(&self, node: NodeIndex) -> bool;
}

/// The move with the lowest score so far. Of equal moves it keeps the first.
struct BestMove(Option<ScoredMove>);

impl BestMove {
    /// `score` is None for a move that does not fit.
    #[inline]
    fn consider(&mut self, score: Option<f64>, node: NodeIndex, standby: Option<NodeIndex>) {
        if let Some(score) = score
            && self.0.is_none_or(|best| score < best.score)
        {
            self.0 = Some(ScoredMove { score, node, standby });
        }
    }
}

impl<'w> BalanceModel<'w> {
    pub fn new(fleet: &Fleet, weights: &'w Weights) -> Self {
        let nodes: Vec<NodeId> =
            fleet.node_names().filter_map(|name| fleet.node_id(name)).collect();
        let (scale, sums) = Scale::new(&[], weights, 0.0);
        let mut model = Self {
            weights,
            loads: fleet.loads(),
            reserves: vec![Vec::new(); nodes.len()],
            nodes,
            scale,
            sums,
            terms: Vec::new(),
            score: 0.0,
        };
        model.refresh(fleet, 0..model.nodes.len());
        model
    }

    pub fn index_of(fleet: &Fleet, node: NodeId) -> NodeIndex {
        fleet.roster().rank[node.row()] as usize
    }

    /// Reads the `changed` nodes from the fleet again, and computes the score from scratch.
    pub fn refresh(&mut self, fleet: &Fleet, changed: impl IntoIterator<Item = NodeIndex>) {
        for index in changed {
            let node = fleet.node(self.nodes[index]);
            self.loads[index] = Load::of(node);
            self.reserves[index].clear();
            let Some(memory) = node.ledger.account("memory") else { continue };
            for (name, amount) in memory.reserves() {
                if let Some(primary) = fleet.node_id(name) {
                    self.reserves[index].push((Self::index_of(fleet, primary), units(amount)));
                }
            }
        }
        (self.scale, self.sums) = Scale::new(&self.loads, self.weights, 0.0);
        self.terms = self.loads.iter().map(|load| self.scale.centred(load)).collect();
        self.score = self.scale.total(&self.sums);
    }

    /// Gives a node another load and returns the old one. It does not update `score`.
    pub fn replace_load(&mut self, node: NodeIndex, load: Load) -> Load {
        self.scale.shift(&mut self.sums, &self.terms[node], &load);
        self.terms[node] = self.scale.centred(&load);
        std::mem::replace(&mut self.loads[node], load)
    }

    /// The move that leaves the lowest score, even if that is higher than the present one.
    pub fn best_move(&self, footprint: &Footprint, targets: &impl Targets) -> Option<ScoredMove> {
        match footprint.standby {
            None => self.best_migration(&footprint.demand, footprint.node, targets),
            Some(standby) => self.best_of_pair(&footprint.demand, footprint.node, standby, targets),
        }
    }

    /// The best move of replicas that have no standby.
    fn best_migration(
        &self,
        demand: &Demand,
        source: NodeIndex,
        targets: &impl Targets,
    ) -> Option<ScoredMove> {
        let without_replica = self.sums_with(&[(source, self.loads[source].running(demand, -1.0))]);
        let mut best = BestMove(None);
        for target in targets.to_try() {
            if target != source && targets.may_run(target) {
                let load = self.loads[target].running(demand, 1.0);
                best.consider(self.score_with(&without_replica, target, &load), target, None);
            }
        }
        best.0
    }

    /// The best move of a replica that has a standby. These are the five moves of Ganeti's `hbal`:
    ///
    /// | Move | New primary | New standby |
    /// |---|---|---|
    /// | Fail over | `standby` | `primary` |
    /// | Replace the standby | `primary` | The target |
    /// | Fail over, then replace the standby | `standby` | The target |
    /// | Replace the primary | The target | `standby` |
    /// | Replace the standby, then fail over | The target | `primary` |
    fn best_of_pair(
        &self,
        demand: &Demand,
        primary: NodeIndex,
        standby: NodeIndex,
        targets: &impl Targets,
    ) -> Option<ScoredMove> {
        let emptied = self.loads[primary].running(demand, -1.0);
        let relieved = self.load_without_standby(demand, primary, standby);
        let promoted = relieved.running(demand, 1.0);
        let may_promote = targets.may_run(standby);
        let may_demote = targets.may_stand_by(primary);

        // Each move changes the two old nodes in the same way whatever its target, so those sums
        // are computed once. They are None where the move is ruled out.
        let mut standby_gone = None;
        // While the primary is down, the standby has the only copy.
        if !self.loads[primary].is_down {
            standby_gone = self.sums_with(&[(standby, relieved)]);
        }
        let mut failed_over = None;
        if may_promote {
            failed_over = self.sums_with(&[(primary, emptied), (standby, promoted)]);
        }
        // These two also depend on what the new standby already reserves for the target. For most
        // targets that is nothing.
        let primary_gone = |reserved: f64| {
            let load = with_standby(&relieved, demand, reserved);
            self.sums_with(&[(primary, emptied), (standby, load)])
        };
        let primary_demoted = |reserved: f64| {
            if !may_demote {
                return None;
            }
            let load = with_standby(&emptied, demand, reserved);
            self.sums_with(&[(standby, relieved), (primary, load)])
        };
        let usual_primary_gone = primary_gone(0.0);
        let usual_primary_demoted = primary_demoted(0.0);

        let mut best = BestMove(None);
        if may_promote && may_demote {
            let demoted = with_standby(&emptied, demand, self.reserved(primary, standby));
            let swapped = self.sums_with(&[(standby, promoted), (primary, demoted)]);
            best.consider(swapped.map(|sums| self.scale.total(&sums)), standby, Some(primary));
        }
        for target in targets.to_try() {
            if target == primary || target == standby {
                continue;
            }
            if targets.may_stand_by(target) {
                let score = self.score_with_standby(&standby_gone, demand, primary, target);
                best.consider(score, primary, Some(target));
                let score = self.score_with_standby(&failed_over, demand, standby, target);
                best.consider(score, standby, Some(target));
            }
            if targets.may_run(target) {
                let load = self.loads[target].running(demand, 1.0);

                let reserved = self.reserved(standby, target);
                let sums =
                    if reserved > 0.0 { &primary_gone(reserved) } else { &usual_primary_gone };
                best.consider(self.score_with(sums, target, &load), target, Some(standby));

                let reserved = self.reserved(primary, target);
                let sums = if reserved > 0.0 {
                    &primary_demoted(reserved)
                } else {
                    &usual_primary_demoted
                };
                best.consider(self.score_with(sums, target, &load), target, Some(primary));
            }
        }
        best.0
    }

    /// The memory that `standby` reserves for the replicas on `primary`.
    #[inline]
    fn reserved(&self, standby: NodeIndex, primary: NodeIndex) -> f64 {
        let found = self.reserves[standby].iter().find(|&&(node, _)| node == primary);
        found.map_or(0.0, |&(_, amount)| amount)
    }

    /// The load of `standby` once it no longer stands by for a replica on `primary`.
    fn load_without_standby(
        &self,
        demand: &Demand,
        primary: NodeIndex,
        standby: NodeIndex,
    ) -> Load {
        let mut reserve: f64 = 0.0;
        for &(node, amount) in &self.reserves[standby] {
            let remaining = if node == primary { amount - demand.reserves } else { amount };
            reserve = reserve.max(remaining);
        }
        self.loads[standby].standing_by(demand, -1.0, reserve)
    }

    /// The sums after some nodes get new loads. None if a load does not fit its node.
    fn sums_with(&self, changes: &[(NodeIndex, Load)]) -> Option<Sums> {
        let mut sums = self.sums;
        for (node, load) in changes {
            if !load.is_sound_after(&self.loads[*node]) {
                return None;
            }
            self.scale.shift(&mut sums, &self.terms[*node], load);
        }
        Some(sums)
    }

    /// The score after one more node gets a new load. None if `sums` is, or the load does not fit.
    #[inline]
    fn score_with(&self, sums: &Option<Sums>, node: NodeIndex, load: &Load) -> Option<f64> {
        let sums = sums.as_ref()?;
        if !load.is_sound_after(&self.loads[node]) {
            return None;
        }
        Some(self.scale.total_with(sums, &self.terms[node], load))
    }

    /// The score after `standby` begins to stand by for a replica on `primary`.
    #[inline]
    fn score_with_standby(
        &self,
        sums: &Option<Sums>,
        demand: &Demand,
        primary: NodeIndex,
        standby: NodeIndex,
    ) -> Option<f64> {
        let load = with_standby(&self.loads[standby], demand, self.reserved(standby, primary));
        self.score_with(sums, standby, &load)
    }
}

/// `load` with one more standby. `reserved` is what the node already reserves for that primary.
#[inline]
fn with_standby(load: &Load, demand: &Demand, reserved: f64) -> Load {
    load.standing_by(demand, 1.0, load.reserve.max(reserved + demand.reserves))
}
