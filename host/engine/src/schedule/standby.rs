//! Finds each replica its standby, and lets that take over when the replica's node is lost.

use std::sync::Arc;

use super::Placer;
use super::drain::{Stuck, backing_off};
use super::outcome::Outcome;
use crate::decide::decision::Request;
use crate::fleet::NodeId;
use crate::fleet::{Change, Move, StandbyChange};
use crate::model::Explain;
use crate::model::answer::{Placement, Removal, Unplaced};
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};

/// Nodes that are tried for a replica before it is given up for want of a standby.
const PRIMARIES: usize = 16;

impl Placer<'_> {
    /// The same scorers choose it, asked about what a standby holds and reserves.
    pub(crate) fn find_standby(
        &mut self,
        spec: &WorkloadSpec,
        primary: NodeId,
    ) -> Result<String, Unplaced> {
        self.find_standby_for(spec, primary, &AllocationSpec::default())
    }

    /// As [`Placer::find_standby`], minding the failed moves of `allocation`.
    fn find_standby_for(
        &mut self,
        spec: &WorkloadSpec,
        primary: NodeId,
        allocation: &AllocationSpec,
    ) -> Result<String, Unplaced> {
        let request = |placer: &Self| {
            Request::for_standby(placer.view(placer.fleet), placer.workload(spec), primary)
        };
        // Nobody is shown a standby's candidates.
        let explain = std::mem::replace(&mut self.explain, Explain::Best(0));
        let chosen = self.choose_avoiding_failures(allocation, &request);
        self.explain = explain;
        match chosen {
            Ok((_, placement)) => Ok(placement.node),
            Err(lost) => Err(Unplaced {
                reason: format!("no standby for {}; {}", self.fleet.name(primary), lost.reason)
                    .into(),
                ..lost
            }),
        }
    }

    /// As [`Placer::choose`], but of the nodes that a standby can be found for.
    pub(crate) fn choose_with_standby(&mut self, request: &mut Request) -> Outcome {
        let (spec, mut first_loss) = (request.workload.clone(), None);
        if spec.standby.is_none() {
            return self.choose(request);
        }
        for _ in 0..PRIMARIES {
            let (node, placement) = match self.choose(request) {
                Outcome::Won(mut winners) => winners.swap_remove(0),
                Outcome::Lost(lost) => return Outcome::Lost(first_loss.unwrap_or(lost)),
            };
            match self.find_standby(&spec, node) {
                Ok(standby) => {
                    return Outcome::Won(vec![(
                        node,
                        Placement { standby: Some(standby), ..placement },
                    )]);
                }
                Err(lost) if lost.failed_by.is_some() => return Outcome::Lost(lost),
                Err(lost) => _ = first_loss.get_or_insert(lost),
            }
            request.filters.pass_over(self.fleet.node_count(), node);
        }
        Outcome::Lost(first_loss.expect("a node was tried"))
    }

    /// Finds the standbys that are missing, or on a draining node.
    pub(crate) fn mend_standbys(&mut self, spec: &Arc<WorkloadSpec>) -> Option<Stuck> {
        let mut stuck = None;
        let replicas = if spec.standby.is_some() && spec.source.is_none() {
            self.workload(spec).replicas.clone()
        } else {
            Vec::new()
        };
        for (replica, node) in replicas {
            let Some(allocation) =
                self.fleet.allocation(&spec.name, replica).filter(|it| !it.is_migrating())
            else {
                continue;
            };
            let reason = match allocation.standby.as_deref().map(|it| self.fleet.node_status(it)) {
                None => "it had none",
                Some(Some(Status::Draining))
                    if spec.is_movable()
                        && !self.restraint.paused
                        && self.fleet.may_disrupt(spec) =>
                {
                    "its standby is draining"
                }
                _ => continue,
            };
            if allocation.standby.is_some()
                && let Some(until) = allocation.backs_off_until(self.now)
            {
                let staying = "keeps its draining standby, since";
                Stuck::note(&mut stuck, staying, backing_off(&allocation, until), true);
                continue;
            }
            match self.find_standby_for(spec, node, &allocation) {
                Ok(standby)
                    if allocation.standby.is_some()
                        && (self.restraint.tracks_moves || spec.disruption_limit.is_some()) =>
                {
                    self.migrate_standby(&allocation, standby, reason)
                }
                Ok(standby) => self.set_standby(&allocation, Some(standby), reason),
                Err(lost) => Stuck::note(&mut stuck, "finds", Unplaced { replica, ..lost }, false),
            }
            if !self.tick() {
                break;
            }
        }
        stuck
    }

    /// The old standby keeps its copy until the new one is reported ready.
    fn migrate_standby(&mut self, allocation: &AllocationSpec, standby: String, reason: &str) {
        let change = allocation.standby_change(Some(standby), reason);
        let StandbyChange { workload, replica, standby, reason } = change.clone();
        let (from, to) = (allocation.node.clone(), allocation.node.clone());
        self.commit_filtered(Change::Move(Move {
            workload,
            replica,
            from,
            to,
            devices: Default::default(),
            standby,
            objective: None,
            placed_by: None,
            reason,
        }));
        self.answer.standbys.push(change);
    }

    pub(crate) fn set_standby(
        &mut self,
        allocation: &AllocationSpec,
        standby: Option<String>,
        reason: &str,
    ) {
        let change = allocation.standby_change(standby, reason);
        self.commit_filtered(Change::SetStandby(change.clone()));
        self.answer.standbys.push(change);
    }

    /// Takes a replica off its node. Its standby takes over if it can, even if it is closed to new replicas.
    pub(crate) fn evict(&mut self, removal: Removal) {
        let allocation = self
            .fleet
            .allocation(&removal.workload, removal.replica)
            .filter(|it| it.standby.is_some());
        let heir = allocation.as_ref().and_then(|it| self.fleet.node_id(it.standby.as_deref()?));
        let (Some(allocation), Some(heir), Some(spec)) =
            (allocation, heir, self.fleet.workload_spec(&removal.workload).cloned())
        else {
            return self.remove(removal);
        };
        let is_able = self.without([removal.clone()], |placer| {
            let mut filters = placer.request(&spec).filters;
            filters.keep_evicting();
            filters.refusals(placer.view(placer.fleet), &[heir]).concat().is_empty()
        });
        if !is_able {
            return self.remove(removal);
        }
        self.turn_to(&spec);
        self.commit(Change::FailOver(
            allocation.standby_change(allocation.standby.clone(), &removal.reason),
        ))
        .expect("it has that standby");
        let AllocationSpec { workload, node, devices, .. } =
            self.fleet.allocation(&spec.name, removal.replica).expect("it has failed over");
        let (replica, reason) =
            (removal.replica, format!("fails over from {}: {}", removal.node, removal.reason));
        self.report_removal(removal);
        self.report_placement(Placement {
            workload,
            replica,
            node,
            devices,
            reason,
            feasible: 1,
            ..Placement::default()
        });
    }
}
