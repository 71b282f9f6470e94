//! Declares workloads, new or changed, and places them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::Placer;
use crate::base::Timestamp;
use crate::decide::decision::Request;
use crate::decide::filter::{Claims, need};
use crate::explain::report;
use crate::fleet::{Change, ChangeError, Fleet, NodeId};
use crate::model::answer::{Answer, Code, Progress, Unplaced, WorkloadReport};
use crate::model::spec::{AllocationSpec, Devices, ScaleDown, Size, WorkloadSpec};

/// Whether a replica that suited `old` may not suit `new`.
fn moves_the_goalposts(old: &WorkloadSpec, new: &WorkloadSpec) -> bool {
    (&old.requests, &old.shared, &old.standby, old.kind)
        != (&new.requests, &new.shared, &new.standby, new.kind)
        || (&old.constraints, &old.at, &old.tolerations, &old.colocate_with)
            != (&new.constraints, &new.at, &new.tolerations, &new.colocate_with)
        || (&old.anti_affinity, &old.labels, old.class())
            != (&new.anti_affinity, &new.labels, new.class())
}

/// Names the resource, if a replica that has grown from `old_size` would take what `node` keeps
/// for others. `fleet` lacks the replica.
fn grows_into_reserved_room(
    fleet: &Fleet,
    node: NodeId,
    spec: &WorkloadSpec,
    old_size: &Size,
    claims: &Claims,
) -> Option<String> {
    for (resource, amount) in spec.demands() {
        let has_grown = old_size.requests.get(resource).is_none_or(|&old| amount > old);
        let kept = claims.on(node, resource);
        let room = fleet.node(node).ledger.account(resource).map_or(0, |account| account.room());
        if has_grown && kept > 0 && room < kept.saturating_add(need(fleet, node, spec, resource)) {
            return Some(format!("the {resource} that it would grow into is reserved"));
        }
    }
    None
}

impl Fleet {
    /// The change that declares `spec`, unless it is declared so already. Its history is not the
    /// declarer's to give, so that nobody can jump the queue.
    pub fn declaration(&self, spec: &WorkloadSpec, now: Timestamp) -> Option<Change> {
        let (spec, old) = (spec.clone().without_history(), self.workload_spec(&spec.name));
        // A count of 1 means the same written or not.
        let plain = |it: &WorkloadSpec| {
            (it.follows_nodes(), WorkloadSpec { count: it.count(), ..it.clone() })
        };
        let submitted_at = old.is_none().then_some(now);
        old.is_none_or(|old| plain(old) != plain(&spec))
            .then(|| Change::PutWorkload(Arc::new(WorkloadSpec { submitted_at, ..spec })))
    }
}

impl Placer<'_> {
    /// With `whole_only`, a workload or gang that cannot be placed whole is left as it was, or undeclared.
    ///
    /// After an error, the fleet may hold some of the changes.
    pub fn declare(
        mut self,
        workloads: Vec<Arc<WorkloadSpec>>,
        whole_only: bool,
    ) -> Result<Answer, ChangeError> {
        let (start, names) =
            (whole_only.then(|| self.checkpoint()), workloads.iter().map(|it| it.name.as_str()));
        self.put(&workloads)?;
        for spec in &workloads {
            self.fleet
                .check_anchor(spec)
                .map_err(|cause| format!("workload {:?}: {cause}", spec.name))?;
        }
        let queue = self.line_up(names);
        let Some(start) = start else {
            self.serve_in_turn(queue);
            return Ok(self.finish());
        };

        // Ranks depend on all of them, which is why they were put in first.
        self.roll_back(&start);
        let lowest = workloads.iter().map(|spec| spec.priority()).min().unwrap_or(i32::MAX);
        let has_waiters_ahead = self.fleet.has_waiter_at(lowest);
        let by_name: HashMap<_, _> = workloads.iter().map(|it| (&it.name, it)).collect();
        let mut units: Vec<_> = queue.units.into_values().collect();
        // What runs already has its room before anything else is placed.
        units.sort_by_key(|unit| !unit.iter().any(|spec| self.adoptions.contains_key(&spec.name)));
        for unit in units {
            if self.stopped {
                break;
            }
            let declared: Vec<_> =
                unit.iter().filter_map(|it| by_name.get(&it.name).copied().cloned()).collect();
            let before = self.checkpoint();
            self.put(&declared)?;
            // A workload that was refused keeps its old anchor, which may close a cycle.
            for spec in declared.iter().filter(|it| {
                it.anchor().is_some_and(|anchor| self.fleet.workload_spec(anchor).is_some())
            }) {
                self.fleet
                    .check_anchor(spec)
                    .map_err(|cause| format!("workload {:?}: {cause}", spec.name))?;
            }
            let earlier_turns = self.turns.len();
            let queue = self.line_up(declared.iter().map(|it| it.name.as_str()));
            // Looking through the waiters for each of many units is slow, and mostly needless.
            if has_waiters_ahead || !self.answer.removed.is_empty() {
                self.serve_in_turn(queue);
            } else {
                for unit in queue.units.values() {
                    self.serve(unit);
                }
            }
            if unit.iter().any(|it| self.turns.shortfall(self.workload(it)).is_some()) {
                let refusals: Vec<_> =
                    declared.iter().map(|spec| self.refusal(spec, before.placements)).collect();
                self.roll_back(&before);
                self.turns.undo_from(earlier_turns, &unit);
                for (mut report, unplaced) in refusals {
                    report.nodes = self.fleet.allocations(&report.name).map(|it| it.node).collect();
                    self.turns.refuse(report, unplaced);
                }
            }
        }
        Ok(self.finish())
    }

    /// What to answer about a workload that is about to be undone, along with the placements from `first` on.
    fn refusal(&self, spec: &WorkloadSpec, first: usize) -> (WorkloadReport, Vec<Unplaced>) {
        let (workload, lost) = (self.workload(spec), self.turns.shortfall(self.workload(spec)));
        let cause = lost.map_or("the rest of its gang does not fit", |it| &it.reason);
        let reason: Arc<str> =
            format!("refused, since its workload does not fit whole ({cause})").into();
        let mut unplaced = Vec::new();
        if let Some(lost) = lost {
            let fitted =
                self.answer.placements[first..].iter().filter(|it| it.workload == spec.name);
            unplaced.extend(fitted.map(|it| Unplaced {
                replica: it.replica,
                reason: reason.clone(),
                verdicts: Vec::new(),
                ..lost.clone()
            }));
        }
        let summary = format!(
            "not stored, and any earlier declaration stands; room for {} more, then {cause}",
            unplaced.len()
        );
        unplaced
            .extend(lost.into_iter().flat_map(|lost| super::turns::each_missing(workload, lost)));
        let report = report::on(self.fleet, workload, None);
        (WorkloadReport { status: Progress::Refused, summary, ..report }, unplaced)
    }

    /// Stores the workloads, and takes off their nodes the replicas that no longer belong there.
    fn put(&mut self, workloads: &[Arc<WorkloadSpec>]) -> Result<(), ChangeError> {
        let mut doubtful = Vec::new();
        for spec in workloads {
            let Some(change) = self.fleet.declaration(spec, self.now) else { continue };
            let old = self.fleet.workload_spec(&spec.name);
            if old.is_some_and(|old| moves_the_goalposts(old, spec)) {
                let devices = self.fleet.allocations(&spec.name).map(|held| held.devices);
                let old_size = old.map(WorkloadSpec::size).unwrap_or_default();
                doubtful.push((spec, old_size, devices.collect::<Vec<_>>()));
            }
            let is_new = old.is_none();
            self.commit(change)?;
            if is_new {
                self.adopt_finished(spec)?;
            }
        }
        // Where several have outgrown a node, the lowest priority leaves.
        doubtful.sort_by_key(|(spec, ..)| (spec.priority(), Reverse(&spec.name)));
        for (spec, old_size, devices) in doubtful {
            self.reseat(spec, &old_size, devices)?;
            self.relieve_other_nodes(spec);
        }
        // An anchor must be on its node before what is colocated with it can be.
        let mut adopting: Vec<_> =
            workloads.iter().filter(|spec| self.adoptions.contains_key(&spec.name)).collect();
        if !adopting.is_empty() {
            for spec in workloads {
                self.trim(&spec.name);
            }
        }
        adopting.sort_by_cached_key(|spec| self.fleet.anchors(spec).count());
        adopting.into_iter().try_for_each(|spec| self.adopt(spec))
    }

    /// [`Placer::reseat`] judges each replica on its own node, and in order. A replica also takes room
    /// on its standby, and on any node that it is leaving, so those may still be overbooked.
    fn relieve_other_nodes(&mut self, spec: &WorkloadSpec) {
        if self.fleet.migrating_count(&spec.name) == 0 && spec.standby.is_none() {
            return;
        }
        let held: Vec<AllocationSpec> = self.fleet.allocations(&spec.name).collect();
        for allocation in held.into_iter().rev().filter(|allocation| allocation.size.is_none()) {
            let ledger = |name: &str| Some(&self.fleet.node(self.fleet.node_id(name)?).ledger);
            let own =
                ledger(&allocation.node).and_then(|it| it.shortage(spec, &allocation.devices));
            let standby = allocation.standby.as_deref().and_then(ledger);
            let standby_is_short = spec.standby_demands().any(|(resource, _, is_held)| {
                is_held
                    && standby
                        .and_then(|it| it.account(resource))
                        .is_some_and(|it| it.is_overbooked())
            });
            if let Some(resource) = own {
                let reason = format!("its workload changed: its node has too little {resource}");
                self.remove(allocation.removal(&reason));
            } else if standby_is_short {
                let reason = "its workload changed: its standby has too little room";
                if allocation.is_migrating() {
                    self.call_back(&allocation, reason);
                } else {
                    self.set_standby(&allocation, None, reason);
                }
            }
        }
    }

    /// Seats the replicas again one by one, on a copy, and removes those that their node would refuse.
    /// `old_devices` has what each held before the workload changed.
    fn reseat(
        &mut self,
        spec: &WorkloadSpec,
        old_size: &Size,
        old_devices: Vec<Devices>,
    ) -> Result<(), ChangeError> {
        self.turn_to(spec);
        let held: Vec<AllocationSpec> = self.fleet.allocations(&spec.name).collect();
        let mut copy = self.fleet.clone();
        for allocation in held.iter().rev() {
            copy.apply(Change::Release(allocation.clone().removal("")), self.now)?;
        }
        let mut request = Request::new(self.view(&copy), copy.require_workload(&spec.name)?);
        let claims = Claims::against(&copy, spec);
        for (mut allocation, old_devices) in held.into_iter().zip(old_devices) {
            // Those that are left are over the count, and go anyway if the highest numbers do.
            let is_whole = copy.require_workload(&spec.name)?.missing() == Some(0);
            if (is_whole && spec.scale_down == ScaleDown::Highest) || !self.tick() {
                break;
            }
            let node = copy.require_node(&allocation.node)?;
            let cause = if allocation.size.is_some() {
                // It has kept its old size, and so the room that it had.
                request.filters.eviction(self.view(&copy), node, Some(Code::Insufficient))
            } else {
                allocation.devices = old_devices;
                allocation.devices.retain(|resource, _| !spec.request(resource).is_zero());
                let keeps_devices = copy.node(node).ledger.has_room_on(spec, &allocation.devices);
                let refusal = request.filters.eviction(self.view(&copy), node, None);
                refusal
                    .or((!keeps_devices).then(|| "needs other devices".to_owned()))
                    .or_else(|| grows_into_reserved_room(&copy, node, spec, old_size, &claims))
            };
            match cause {
                Some(cause) => {
                    self.remove(allocation.removal(&format!("its workload changed: {cause}")))
                }
                None => {
                    copy.apply(Change::Allocate(allocation), self.now)?;
                    request.placed(&copy, node);
                }
            }
        }
        Ok(())
    }
}
