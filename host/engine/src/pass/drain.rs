//! Moves replicas off draining nodes, each starting on its new node before it leaves the old.

use std::sync::Arc;

use super::Placer;
use super::outcome::Outcome;
use crate::answer::{Placement, Removal, Unplaced};
use crate::spec::{Status, WorkloadSpec};
use crate::{Change, Move, MoveEnd};

const DRAINING: &str = "its node is draining";

impl Placer<'_> {
    /// Returns the decision that left a replica with nowhere to go, if one did.
    pub(super) fn evacuate(&mut self, spec: &Arc<WorkloadSpec>) -> Option<Unplaced> {
        if self.restraint.paused || self.fleet.agenda.closed.is_empty() || spec.follows_nodes() {
            return None;
        }
        let must_go = |&(replica, node): &(u32, _)| {
            let node = self.fleet.node(node);
            node.spec.status() == Status::Draining
                && node.resident(&spec.name, replica).is_some_and(|it| it.is_movable())
        };
        let mut stuck = None;
        for replica in
            self.workload(spec).replicas.iter().copied().filter(must_go).collect::<Vec<_>>()
        {
            if self.stopped || !self.fleet.may_disrupt(spec) {
                break;
            }
            let removal = self.removal(&spec.name, replica, DRAINING);
            let is_followed = self
                .fleet
                .node(replica.1)
                .residents()
                .iter()
                .any(|it| it.is_movable() && it.workload.anchor() == Some(&spec.name));
            let standby = self.fleet.allocation(&spec.name, replica.0).and_then(|it| it.standby);
            // The replica itself must not stand in the way of the rules that keep replicas apart.
            let (outcome, coupled) = self.without([removal.clone()], |placer| {
                let mut request = placer.request(spec);
                if is_followed {
                    request.filters.insist();
                }
                let mut outcome = placer.choose(&mut request);
                if let (Outcome::Won(winners), Some(_)) = (&mut outcome, &spec.standby) {
                    for (node, placement) in winners {
                        // The standby that it has already holds its data.
                        let suits = |name: &&String| {
                            placer.fleet.node_id(name).is_some_and(|id| {
                                id != *node
                                    && placer
                                        .fleet
                                        .node(id)
                                        .ledger
                                        .lack_as_standby(spec, &placement.node)
                                        .is_none()
                            })
                        };
                        let kept = standby.as_ref().filter(suits).cloned();
                        placement.standby = kept.or_else(|| placer.find_standby(spec, *node).ok());
                    }
                }
                (outcome, request.filters.couple_nodes())
            });
            match outcome {
                Outcome::Won(winners) => winners.into_iter().for_each(|(node, placement)| {
                    let devices = self.fleet.node(node).ledger.pick_devices(spec);
                    self.migrate(spec, removal.clone(), Placement { devices, ..placement });
                }),
                Outcome::Lost(lost) => {
                    stuck.get_or_insert(Unplaced { replica: replica.0, ..lost });
                    // The same decision awaits the rest, unless it was for this one's dependants.
                    if !coupled && !is_followed {
                        break;
                    }
                }
            }
        }
        stuck
    }

    fn migrate(&mut self, spec: &WorkloadSpec, removal: Removal, placement: Placement) {
        let Removal { workload, replica, node: from, reason } = removal.clone();
        let (to, devices) = (placement.node.clone(), placement.devices.clone());
        let (standby, placed_by) = (placement.standby.clone(), self.panel().policy.id.versioned());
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
    pub(super) fn retire_followers(&mut self) -> bool {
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
