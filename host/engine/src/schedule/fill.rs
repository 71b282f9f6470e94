//! One turn: gives a workload, or a whole gang, the replicas that it lacks.

use std::sync::Arc;

use super::Placer;
use super::outcome::Outcome;
use super::settle::Unit;
use crate::decide::decision::Request;
use crate::fleet::{NodeId, mark};
use crate::model::answer::{Code, Placement, Removal, Unplaced};
use crate::model::spec::{AllocationSpec, Kind, WorkloadSpec};

/// Orders of its workloads in which a gang is tried.
const GANG_ORDERS: usize = 3;

/// The decision at which a unit stopped.
struct Setback {
    lost: Unplaced,
    /// Replicas of the unit that were placed first, and taken back.
    undone: usize,
}

impl Placer<'_> {
    pub(crate) fn serve(&mut self, unit: &Unit) {
        let Some(first) = unit.first().filter(|_| !self.stopped) else { return };
        if unit.iter().any(|it| self.restraint.unrunnable.contains(&it.policy)) {
            // Mending a policy has everything reconsidered.
            return unit.iter().for_each(|it| self.dismiss(it, false));
        }
        let is_new_group = first.kind == Kind::Lockstep
            && first.count().is_some()
            && self.workload(first).replicas.is_empty();
        let setback = match first.gang().is_some() || is_new_group {
            true => self.fill_together(unit),
            false => self.fill(first, true).map(|lost| Setback { lost, undone: 0 }),
        };
        let (lost, was_balked) =
            (setback.as_ref().map(|it| &it.lost), std::mem::take(&mut self.was_balked));
        // Neither a scorer's fault nor running out of time shows that a gang does not fit.
        let is_final = lost.is_some_and(|it| it.failed_by.is_none());
        let is_moving = unit.iter().any(|it| self.fleet.migrating_count(&it.name) > 0);
        if let Some(gang) =
            first.gang().filter(|_| is_final && !self.restraint.paused && !is_moving)
        {
            self.disband(unit, &format!("gang {gang} cannot be placed whole"));
        }
        let is_hindered = !self.stopped && self.reserve(unit, lost);

        for spec in unit {
            self.turn_to(spec);
            let stuck = [self.evacuate(spec), self.grow_replicas(spec), self.mend_standbys(spec)];
            let is_backing_off = stuck.iter().flatten().any(|stuck| stuck.is_backing_off);
            let stuck = stuck.into_iter().flatten().next().map(|stuck| stuck.decision);
            let refusals = lost.into_iter().chain(&stuck);
            // Where a group's first replicas go decides whether the rest fit, and that follows the scores.
            let restless = setback.as_ref().is_some_and(|it| it.undone > 0 || was_balked)
                || is_hindered
                || is_backing_off
                || refusals.into_iter().any(|it| self.may_pass(it));
            if !self.stopped {
                // Any placement may spoil the node that it waits for.
                self.dismiss(spec, restless || !self.workload(spec).history.reservation.is_empty());
            }
            let own = setback.as_ref().and_then(|it| self.share_of(spec, it));
            if self.turns.record(spec, self.seat, own, stuck, self.answer.placements.len()) {
                (0..self.workload(spec).missing().unwrap_or(1)).for_each(|_| _ = self.tick());
            }
        }
    }

    pub(crate) fn dismiss(&mut self, spec: &WorkloadSpec, restless: bool) {
        mark(&mut self.fleet.agenda.due, &spec.name, false);
        mark(&mut self.fleet.agenda.restless, &spec.name, restless);
    }

    /// Whether a refusal can lift without room being made on the node refused.
    fn may_pass(&self, lost: &Unplaced) -> bool {
        let Some(spec) = self.fleet.workload_spec(&lost.workload) else { return false };
        // A replica with a standby needs a pair of nodes.
        lost.failed_by.is_some()
            || spec.standby.is_some()
            || lost.rejected.iter().any(|it| match it.code {
                Code::Veto | Code::Unknown | Code::Skew | Code::AntiAffinity => true,
                Code::Distinct => spec.groupings().next().is_some(),
                Code::Constraint => !spec.constraints.iter().all(|it| it.is_lasting()),
                _ => false,
            })
    }

    /// What one workload of a unit is told of the unit's setback.
    fn share_of(
        &self,
        spec: &WorkloadSpec,
        Setback { lost, undone }: &Setback,
    ) -> Option<Unplaced> {
        let is_own = lost.workload == spec.name;
        let reason = match spec.gang() {
            _ if !is_own && self.workload(spec).is_whole() => return None,
            Some(gang) => {
                format!("gang {gang} does not fit whole; for {}, {}", lost.workload, lost.reason)
                    .into()
            }
            None if *undone > 0 => {
                format!("the group finds only {undone} of its nodes; then {}", lost.reason).into()
            }
            None => lost.reason.clone(),
        };
        Some(match is_own {
            true => Unplaced { reason, ..lost.clone() },
            false => Unplaced {
                workload: spec.name.clone(),
                reason,
                rejected: Arc::default(),
                verdicts: Vec::new(),
                ..lost.clone()
            },
        })
    }

    fn disband(&mut self, unit: &Unit, reason: &str) {
        for spec in unit.iter().rev() {
            for replica in self.workload(spec).replicas.clone().into_iter().rev() {
                self.remove(self.removal(&spec.name, replica, reason));
            }
        }
    }

    /// Places all that the unit lacks, or none of it.
    fn fill_together(&mut self, unit: &Unit) -> Option<Setback> {
        let (start, mut order, mut first) = (self.checkpoint(), unit.clone(), None);
        let may_preempt = unit.iter().any(|it| self.preempts(it));
        for preempting in [false].into_iter().chain(may_preempt.then_some(true)) {
            for _ in 0..GANG_ORDERS {
                let short = order.iter().enumerate().find_map(|(at, spec)| {
                    let lost = self.fill(spec, preempting)?;
                    // One that follows the nodes always ends by running out of them.
                    (lost.failed_by.is_some() || !self.workload(spec).is_whole())
                        .then_some((at, lost))
                });
                if short.is_none()
                    && (!self.stopped || unit.iter().all(|it| self.workload(it).is_whole()))
                {
                    return None;
                }
                let undone = self.answer.placements.len() - start.placements;
                self.roll_back(&start);
                let (at, lost) = short.filter(|_| !self.stopped)?;
                if lost.failed_by.is_some() {
                    return Some(Setback { lost, undone });
                }
                first.get_or_insert(Setback { lost, undone });
                // The workload that was squeezed out goes first next time, unless it needs its anchor.
                if at == 0 || order[at].anchor().is_some() {
                    break;
                }
                order[..=at].rotate_right(1);
            }
        }
        first
    }

    /// Returns the decision that left it short, if one did.
    pub(crate) fn fill(&mut self, spec: &Arc<WorkloadSpec>, may_preempt: bool) -> Option<Unplaced> {
        if self.workload(spec).missing() == Some(0) {
            return None;
        }
        self.turn_to(spec);
        let may_preempt = may_preempt && self.preempts(spec) && !self.restraint.paused;
        let (mut request, mut spares) = (self.request(spec), Vec::new());
        while !self.stopped && self.workload(spec).missing() != Some(0) {
            match self.choose_with_standby(&mut request) {
                Outcome::Won(winners) => self.seat_winners(&mut request, winners, Vec::new()),
                Outcome::Lost(lost)
                    if may_preempt
                        && lost.failed_by.is_none()
                        && self.preempt(&request, &lost, &mut spares) =>
                {
                    request = self.request(spec)
                }
                Outcome::Lost(lost) => return Some(lost),
            }
        }
        None
    }

    pub(crate) fn choose(&mut self, request: &mut Request) -> Outcome {
        let explain = self.explain;
        match self.decide(request, |decision, runner| Outcome::of(decision, runner, explain)) {
            Outcome::Lost(lost)
                if lost.failed_by.is_none() && request.filters.drop_preferences() =>
            {
                self.choose(request)
            }
            outcome => outcome,
        }
    }

    pub(crate) fn seat_winners(
        &mut self,
        request: &mut Request,
        winners: Vec<(NodeId, Placement)>,
        mut preempted: Vec<Removal>,
    ) {
        for (node, placement) in winners {
            let AllocationSpec { replica, devices, .. } =
                self.allocate(request, node, placement.standby.clone());
            let (replica, preempted) =
                (replica.unwrap_or_default(), std::mem::take(&mut preempted));
            self.report_placement(Placement { replica, devices, preempted, ..placement });
        }
    }

    pub(crate) fn report_placement(&mut self, placement: Placement) {
        let policy = (self.seat != 0).then(|| self.runner().policy.id.clone());
        self.answer.placements.push(Placement { policy, ..placement });
        self.tick();
    }
}
