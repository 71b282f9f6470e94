//! When one node will have room for a waiting replica.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::quantity::MILLI;
use crate::base::{Span, Timestamp};
use crate::decide::claims::{Claims, need};
use crate::fleet::{Fleet, NodeId, Resident, charge};
use crate::model::spec::{Kind, WorkloadSpec};

/// When room will be free. The sooner is the less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Start {
    Now,
    /// The time is past if it rests on a replica that is overrunning.
    At(Timestamp),
    Unknown,
}

/// How far a node is from having the room, where no time can be put on that.
#[derive(Clone, Copy, Default)]
pub(super) struct Outlook {
    /// It would not fit beside the replicas that show no sign of ending.
    pub blocked: bool,
    /// Millionths of the scarcest resource.
    pub shortage: u64,
}

/// The question that a search puts to each node.
pub(super) struct Question<'a> {
    pub fleet: &'a Fleet,
    pub now: Timestamp,
    pub claims: &'a Claims,
    pub spec: &'a WorkloadSpec,
    /// Each resource that `spec` takes.
    pub resources: Vec<&'a str>,
    pub duration: Option<Span>,
    /// Since when its unit has waited.
    pub since: Timestamp,
}

/// The replicas of the same unit that have been given a node so far, and start together.
#[derive(Default)]
pub(super) struct Companions(BTreeMap<NodeId, Vec<(Arc<WorkloadSpec>, u64)>>);

impl Companions {
    pub fn add(&mut self, node: NodeId, spec: &Arc<WorkloadSpec>) {
        let here = self.0.entry(node).or_default();
        match here.last_mut() {
            Some((last, count)) if Arc::ptr_eq(last, spec) => *count += 1,
            _ => here.push((spec.clone(), 1)),
        }
    }

    fn need(&self, fleet: &Fleet, node: NodeId, resource: &str) -> u64 {
        let mut needed: u64 = 0;
        for (spec, count) in self.0.get(&node).into_iter().flatten() {
            needed =
                needed.saturating_add(need(fleet, node, spec, resource).saturating_mul(*count));
        }
        needed
    }
}

impl Question<'_> {
    /// The first start, no sooner than `earliest`, from which `id` has room for the whole run.
    pub fn start_on(&self, id: NodeId, companions: &Companions, earliest: Start) -> Start {
        if self.fits_from(id, companions, earliest) {
            return earliest;
        }
        let ends = self.fleet.node(id).forecast().ends().iter().copied();
        let mut times: Vec<Timestamp> = ends.chain(self.claims.ends(id)).collect();
        times.sort_unstable();
        for start in times.into_iter().map(Start::At).filter(|&start| start > earliest) {
            if self.fits_from(id, companions, start) {
                return start;
            }
        }
        Start::Unknown
    }

    /// Whether the replica fits from `start` to its end. Room only shrinks when a claim begins, so
    /// those are the later moments to look at.
    fn fits_from(&self, id: NodeId, companions: &Companions, start: Start) -> bool {
        if !self.fits_at(id, companions, start) {
            return false;
        }
        let begin = self.moment(start);
        let end = self.duration.map(|duration| begin + duration);
        let is_during = |time: &Timestamp| *time > begin && end.is_none_or(|end| *time < end);
        let mut later = self.claims.starts(id).filter(is_during);
        later.all(|time| self.fits_at(id, companions, Start::At(time)))
    }

    fn moment(&self, start: Start) -> Timestamp {
        match start {
            Start::At(time) => time.max(self.now),
            _ => self.now,
        }
    }

    fn fits_at(&self, id: NodeId, companions: &Companions, start: Start) -> bool {
        let node = self.fleet.node(id);
        self.resources.iter().all(|resource| {
            let Ok(index) = node.ledger.position(resource) else { return false };
            let room = match start {
                Start::At(time) => node.forecast().room_at(index, time, self.now),
                _ => node.ledger.accounts()[index].room(),
            };
            let kept = self.claims.kept_at(self.fleet, id, resource, self.moment(start));
            self.room_needed(id, resource, companions, kept) <= room.into()
        })
    }

    /// The thousandths that must be free for the replica to start, beside what is `kept` for others.
    fn room_needed(&self, id: NodeId, resource: &str, companions: &Companions, kept: u64) -> u128 {
        let own = need(self.fleet, id, self.spec, resource);
        let others = kept.saturating_add(companions.need(self.fleet, id, resource));
        let mut needed = u128::from(own) + u128::from(others);
        let Some(account) = self.fleet.node(id).ledger.account(resource) else { return needed };
        if account.has_devices() && kept > 0 {
            // As the filter has it, a share spoils a whole device for those ahead.
            needed += u128::from(own.next_multiple_of(MILLI) - own);
        }
        if own > 0 && account.reserve() > 0 {
            // N+1 asks for more than the reserve to stay free.
            needed += account.reserve() + 1;
        }
        needed
    }

    /// None if the replica would not fit even once all that can leave has left.
    pub fn outlook(&self, id: NodeId, companions: &Companions) -> Option<Outlook> {
        let node = self.fleet.node(id);
        let spec = self.spec;
        let never_leaves = |resident: &Resident| {
            let other = &resident.workload;
            let is_own =
                other.name == spec.name || (spec.gang.is_some() && other.gang == spec.gang);
            other.follows_nodes() || (is_own && lasts(resident, self.since))
        };
        let mut outlook = Outlook::default();
        for resource in &self.resources {
            let account = node.ledger.account(resource)?;
            let capacity = u128::from(account.capacity.milli());
            let held_by = |counts: &dyn Fn(&Resident) -> bool| -> u128 {
                let residents = node.residents().iter().filter(|resident| counts(resident));
                let requests = residents.map(|resident| resident.workload.request(resource));
                requests.map(|request| u128::from(charge(request, account.has_devices()))).sum()
            };
            let kept = self.claims.kept(self.fleet, id, resource);
            let taken = u128::from(need(self.fleet, id, spec, resource))
                + u128::from(kept)
                + u128::from(companions.need(self.fleet, id, resource));
            if taken > capacity || taken + held_by(&never_leaves) > capacity {
                return None;
            }
            outlook.blocked |= taken + held_by(&|resident| lasts(resident, self.since)) > capacity;
            let needed = self.room_needed(id, resource, companions, kept);
            let lacking = needed.saturating_sub(account.room().into());
            let shortage = (lacking * 1_000_000).div_ceil(capacity.max(1));
            outlook.shortage = outlook.shortage.max(shortage as u64);
        }
        Some(outlook)
    }
}

/// Whether a replica shows no sign of ending, to one that has waited `since` then.
fn lasts(resident: &Resident, since: Timestamp) -> bool {
    let spec = &resident.workload;
    let ends = resident.is_leaving()
        || spec.kind == Kind::Batch
        || spec.ttl.is_some()
        || spec.duration.is_some();
    spec.follows_nodes() || (!ends && resident.placed_at <= Some(since))
}
