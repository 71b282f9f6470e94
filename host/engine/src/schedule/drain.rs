//! Moves replicas off draining nodes, each starting on its new node before it leaves the old.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Placer;
use super::outcome::Outcome;
use crate::base::Timestamp;
use crate::base::wording::{counted, some_of};
use crate::decide::decision::Request;
use crate::fleet::{Change, Fleet, Move, MoveEnd};
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::{Code, Placement, Removal, Unplaced};
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};

const DRAINING: &str = "its node is draining";

/// A replica that is to move, and cannot yet.
pub(crate) struct Stuck {
    /// Its reason reads on from the replica's name.
    pub decision: Unplaced,
    /// Whether time alone may free it.
    pub is_backing_off: bool,
}

/// The end of a sentence about a replica that waits after a failed move.
pub(crate) fn backing_off(allocation: &AllocationSpec, until: Timestamp) -> Unplaced {
    Unplaced::because(allocation, format!("its last move failed; the next try is at {until}"))
}

impl Stuck {
    /// Notes one more replica that stays. The first one speaks for its workload.
    pub fn note(first: &mut Option<Self>, staying: &str, decision: Unplaced, is_backing_off: bool) {
        let reason = format!("{staying} {}", decision.reason).into();
        let decision = Unplaced { reason, ..decision };
        first.get_or_insert(Self { decision, is_backing_off }).is_backing_off |= is_backing_off;
    }
}

impl Placer<'_> {
    /// Starts a move for each of the workload's replicas that must leave its node.
    pub(crate) fn evacuate(&mut self, spec: &Arc<WorkloadSpec>) -> Option<Stuck> {
        if self.restraint.paused || self.fleet.agenda.closed.is_empty() || spec.follows_nodes() {
            return None;
        }
        let mut stuck = None;
        for (replica, node) in self.draining_replicas(spec) {
            if self.stopped || !self.fleet.may_disrupt(spec) {
                break;
            }
            let staying = "stays on its draining node, since";
            let Some(allocation) = self.fleet.allocation(&spec.name, replica) else { continue };
            if let Some(until) = allocation.backs_off_until(self.now) {
                Stuck::note(&mut stuck, staying, backing_off(&allocation, until), true);
                continue;
            }
            let is_followed = self.is_followed(spec, node);
            if let Err(lost) = self.move_off(spec, &allocation, DRAINING) {
                Stuck::note(&mut stuck, staying, Unplaced { replica, ..lost }, false);
                // The same decision awaits the rest, unless it rested on where this one is.
                if !is_followed && !self.request(spec).filters.couple_nodes() {
                    break;
                }
            }
        }
        stuck
    }

    pub(crate) fn draining_replicas(&self, spec: &WorkloadSpec) -> Vec<(u32, NodeId)> {
        let mut replicas = self.workload(spec).replicas.clone();
        replicas.retain(|&(replica, node)| {
            let node = self.fleet.node(node);
            node.spec.status() == Status::Draining
                && node.resident(&spec.name, replica).is_some_and(|resident| resident.is_movable())
        });
        replicas
    }

    /// Whether something on `node` must follow the workload's replica from there.
    fn is_followed(&self, spec: &WorkloadSpec, node: NodeId) -> bool {
        let mut residents = self.fleet.node(node).residents().iter();
        residents.any(|other| other.is_movable() && other.workload.anchor() == Some(&spec.name))
    }

    /// Starts the replica's move to another node, or returns the decision that found none.
    pub(crate) fn move_off(
        &mut self,
        spec: &WorkloadSpec,
        allocation: &AllocationSpec,
        reason: &str,
    ) -> Result<(), Unplaced> {
        let removal = allocation.clone().removal(reason);
        let from = self.fleet.node_id(&allocation.node).expect("it is on that node");
        let is_followed = self.is_followed(spec, from);
        // The replica itself must not stand in the way of the rules that keep replicas apart.
        let (node, placement) = self.without([removal.clone()], |placer| {
            let request = |placer: &Self| {
                let mut request = placer.request(spec);
                if is_followed {
                    request.filters.insist();
                }
                let own = NodeSet::of(placer.fleet.node_count(), [from]);
                request.filters.keep_off(own, Code::Distinct, "runs the replica itself");
                request
            };
            let (node, mut placement) = match placer.choose_target(allocation, &request) {
                Some(target) => target,
                None => placer.choose_avoiding_failures(allocation, &request)?,
            };
            if spec.standby.is_some() {
                placement.standby = placer.standby_after_move(spec, allocation, node);
            }
            Ok::<_, Unplaced>((node, placement))
        })?;
        let devices = self.fleet.node(node).ledger.pick_devices(spec);
        self.migrate(spec, removal, Placement { devices, ..placement });
        Ok(())
    }

    /// The node that a search has chosen for the replica, if there is one and it still takes it.
    fn choose_target(
        &mut self,
        allocation: &AllocationSpec,
        request: &dyn Fn(&Self) -> Request,
    ) -> Option<(NodeId, Placement)> {
        let &target =
            self.drain_targets.get(&(allocation.workload.clone(), allocation.replica?))?;
        let mut request = request(self);
        let others = NodeSet::of(self.fleet.node_count(), [target]).inverted();
        let reason = "left aside, so that more of the draining replicas fit";
        request.filters.keep_off(others, Code::Reserved, reason);
        match self.choose(&mut request) {
            Outcome::Won(mut winners) => Some(winners.swap_remove(0)),
            Outcome::Lost(_) => None,
        }
    }

    /// The best node that no move of the replica has lately failed to. If there is none, it is the
    /// one whose failure is the oldest.
    pub(crate) fn choose_avoiding_failures(
        &mut self,
        allocation: &AllocationSpec,
        request: &dyn Fn(&Self) -> Request,
    ) -> Result<(NodeId, Placement), Unplaced> {
        let failed = allocation.failed_moves.as_ref();
        let mut avoided = failed.map_or(&[][..], |failed| failed.recent_nodes(self.now));
        loop {
            let mut request = request(self);
            if !avoided.is_empty() {
                let nodes = avoided.iter().filter_map(|name| self.fleet.node_id(name));
                let nodes = NodeSet::of(self.fleet.node_count(), nodes);
                request.filters.keep_off(nodes, Code::Ineligible, "a move to it has failed");
            }
            match self.choose(&mut request) {
                Outcome::Won(mut winners) => return Ok(winners.swap_remove(0)),
                Outcome::Lost(lost) if avoided.is_empty() || lost.failed_by.is_some() => {
                    return Err(lost);
                }
                Outcome::Lost(_) => avoided = &avoided[1..],
            }
        }
    }

    /// It keeps the standby that it has if it can, since that already holds its data.
    fn standby_after_move(
        &mut self,
        spec: &WorkloadSpec,
        allocation: &AllocationSpec,
        to: NodeId,
    ) -> Option<String> {
        let old = allocation.standby.as_deref().and_then(|name| self.fleet.node_id(name));
        let suits = |standby: NodeId| {
            let ledger = &self.fleet.node(standby).ledger;
            standby != to && ledger.lack_as_standby(spec, self.fleet.name(to)).is_none()
        };
        if old.is_some_and(suits) {
            return allocation.standby.clone();
        }
        self.find_standby(spec, to).ok()
    }

    fn migrate(&mut self, spec: &WorkloadSpec, removal: Removal, placement: Placement) {
        let Removal { workload, replica, node: from, reason } = removal.clone();
        let (to, devices) = (placement.node.clone(), placement.devices.clone());
        let (standby, placed_by) = (placement.standby.clone(), self.runner().policy.id.versioned());
        let start = Move {
            workload: workload.clone(),
            replica,
            from: from.clone(),
            to,
            devices,
            standby,
            objective: None,
            placed_by,
            reason: reason.clone(),
        };
        self.commit_filtered(Change::Move(start));
        self.report_placement(Placement {
            replica,
            reason: format!("moves off {from}: {reason}"),
            migrating_from: Some(from.clone()),
            ..placement
        });
        if !self.restraint.tracks_moves && spec.disruption_limit.is_none() {
            self.commit(Change::EndMove(MoveEnd {
                workload,
                replica,
                success: true,
                leaves: Some(from),
                reason,
            }))
            .expect("it is migrating");
            self.report_removal(removal);
        }
    }

    /// What runs on every node, such as a log shipper, leaves a draining node last. Returns whether any did.
    pub(crate) fn retire_followers(&mut self) -> bool {
        let before = self.answer.removed.len();
        for node in self
            .fleet
            .closed_nodes(Status::Draining)
            .into_iter()
            .filter(|_| !self.restraint.paused)
            .collect::<Vec<_>>()
        {
            let own =
                self.fleet.node(node).residents().iter().filter(|it| it.workload.is_movable());
            if own.clone().all(|it| it.workload.follows_nodes() && it.is_movable()) {
                let removals: Vec<_> = own
                    .map(|it| self.removal(&it.workload.name, (it.replica, node), DRAINING))
                    .collect();
                removals.into_iter().for_each(|removal| self.remove(removal));
            }
        }
        self.answer.removed.len() > before
    }
}

impl Fleet {
    /// A warning about what Billet will not move off `node`, if that is draining.
    pub fn undrainable(&self, node: &str) -> Option<String> {
        let node = self.node(self.node_id(node)?);
        if node.spec.status() != Status::Draining {
            return None;
        }
        let mut by_cause = BTreeMap::<String, Vec<String>>::new();
        for resident in node.residents().iter().filter(|resident| !resident.workload.is_movable()) {
            let cause = match &resident.workload.source {
                Some(source) => format!("that only {source} can move"),
                None => "pinned with at".to_owned(),
            };
            let name = format!("{}/{}", resident.workload.name, resident.replica);
            by_cause.entry(cause).or_default().push(name);
        }
        let groups = by_cause.iter().map(|(cause, names)| {
            let some = some_of(names.iter().take(5), names.len());
            format!("{} {cause} ({some})", counted(names.len(), "replica"))
        });
        let groups: Vec<String> = groups.collect();
        let name = &node.spec.name;
        (!groups.is_empty()).then(|| format!("draining {name} will leave {}", groups.join(" and ")))
    }
}
