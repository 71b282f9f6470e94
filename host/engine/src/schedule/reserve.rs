//! Keeps room for replicas that have waited long, so that a stream of small ones cannot starve them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Placer;
use super::settle::Unit;
use crate::base::{Timestamp, limits};
use crate::decide::filter::{Claims, need};
use crate::fleet::Change;
use crate::fleet::{NodeId, Resident, Workload, charge};
use crate::model::answer::{Code, Unplaced};
use crate::model::condition::Constraint;
use crate::model::spec::Kind;

/// How good a node is to wait for. Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Prospect {
    /// It would not fit beside the replicas that show no sign of ending.
    blocked: bool,
    /// Keeping to one node is what makes the wait end.
    is_new: bool,
    /// Millionths of the scarcest resource.
    shortage: u64,
    rank: u32,
    node: NodeId,
}

impl Placer<'_> {
    /// `lost` is the decision at which the unit stopped, if it did. Returns whether it starves with no
    /// node to wait for, and a change on any other node might give it one.
    pub(crate) fn reserve(&mut self, unit: &Unit, lost: Option<&Unplaced>) -> bool {
        let lacks_room = lost.is_some_and(|it| {
            it.rejected
                .iter()
                .any(|it| matches!(it.code, Code::Insufficient | Code::Reserved | Code::Failover))
        });
        let starves = unit.iter().filter(|_| lacks_room).filter_map(|spec| {
            self.starves_at(spec)
                .filter(|&at| at <= self.now)
                .and(self.workload(spec).history.waiting_since)
        });
        let room = starves.min().map(|since| self.choose_room(unit, since));
        let is_hindered = room == Some(None)
            && unit.iter().any(|it| self.request(it).filters.look_at_other_nodes());
        let mut chosen = room.flatten().into_iter().flatten();
        for spec in unit {
            let nodes = chosen.next().unwrap_or_default();
            if nodes != self.workload(spec).history.reservation {
                self.commit(Change::Reserve { workload: spec.name.clone(), nodes })
                    .expect("a pass removes no workload");
            }
        }
        is_hindered
    }

    /// For each workload, a node for each replica that must start at once. None if waiting cannot help.
    fn choose_room(&self, unit: &Unit, since: Timestamp) -> Option<Vec<Vec<String>>> {
        let mut claims = Some(Claims::against(self.fleet, unit.first()?))
            .filter(|it| it.holders < limits::RESERVATIONS)?;
        let (mut chosen, mut lacks_any) = (Vec::new(), false);
        for spec in unit {
            let workload = self.workload(spec);
            let at_once = spec.gang().is_some()
                || (spec.kind == Kind::Lockstep && workload.replicas.is_empty());
            let wanted = workload.missing().unwrap_or(0).min(if at_once { usize::MAX } else { 1 });
            let one_each = spec.is_one_per_node()
                || spec.constraints.contains(&Constraint::DistinctHosts(true))
                || spec.anti_affinity.iter().any(|it| spec.selects(it.selector.as_ref(), spec));
            // An anchor in the same gang has no node yet.
            let unanchored = unit
                .iter()
                .any(|it| Some(it.name.as_str()) == spec.anchor())
                .then_some(Code::Colocation);
            let mut filters = self.request(spec).filters;
            let mut suited = filters.suited(self.view(self.fleet), unanchored);

            // A node that has the room for a lone replica refused it for something else.
            let prospect = |node, claims: &Claims| {
                self.prospect(workload, node, claims, since)
                    .filter(|it| at_once || it.shortage > 0)
                    .map(Reverse)
            };
            let mut prospects: BinaryHeap<_> =
                suited.iter().filter_map(|node| prospect(node, &claims)).collect();
            let mut nodes = Vec::new();
            for _ in 0..wanted {
                let Reverse(Prospect { node, shortage, .. }) =
                    std::iter::from_fn(|| prospects.pop()).find(|it| suited.contains(it.0.node))?;
                filters.placed(node);
                if filters.couple_nodes() {
                    suited = filters.suited(self.view(self.fleet), unanchored);
                }
                lacks_any |= shortage > 0;
                claims.add(self.fleet, node, spec);
                nodes.push(self.fleet.name(node).to_owned());
                prospects.extend(prospect(node, &claims).filter(|_| !one_each));
            }
            nodes.sort();
            chosen.push(nodes);
        }
        lacks_any.then_some(chosen)
    }

    /// None if the replica would not fit even once all that can leave has left.
    fn prospect(
        &self,
        workload: &Workload,
        id: NodeId,
        claims: &Claims,
        since: Timestamp,
    ) -> Option<Prospect> {
        let (node, spec) = (self.fleet.node(id), &workload.spec);
        let is_new = workload.history.reservation.binary_search(&node.spec.name).is_err();
        let mut prospect = Prospect {
            blocked: false,
            is_new,
            shortage: 0,
            rank: self.fleet.roster().rank[id.row()],
            node: id,
        };
        let lasts = |it: &Resident| {
            let ends = it.is_leaving()
                || it.workload.kind == Kind::Batch
                || it.workload.ttl.is_some()
                || it.workload.duration.is_some();
            it.workload.follows_nodes() || (!ends && it.placed_at <= Some(since))
        };
        for resource in spec.resources() {
            let account = node.ledger.account(resource)?;
            let capacity = u128::from(account.capacity.milli());
            let need = u128::from(need(self.fleet, id, spec, resource))
                + u128::from(claims.on(id, resource));
            let held = |counts: &dyn Fn(&Resident) -> bool| -> u128 {
                let residents = node.residents().iter().filter(|it| counts(it));
                residents
                    .map(|it| {
                        u128::from(charge(it.workload.request(resource), account.has_devices()))
                    })
                    .sum()
            };
            let is_own = |it: &Resident| {
                it.workload.name == spec.name
                    || (spec.gang.is_some() && it.workload.gang == spec.gang)
            };
            if need > capacity
                || need + held(&|it| it.workload.follows_nodes() || (is_own(it) && lasts(it)))
                    > capacity
            {
                return None;
            }
            prospect.blocked |= need + held(&lasts) > capacity;
            // As the filter has it, a share spoils a whole device for those ahead.
            let is_behind = account.has_devices() && claims.on(id, resource) > 0;
            let own = self::need(self.fleet, id, spec, resource);
            let need = need
                + u128::from(if is_behind {
                    own.next_multiple_of(crate::base::quantity::MILLI) - own
                } else {
                    0
                });
            // N+1 asks for more than the reserve to stay free.
            let need =
                need + if own > 0 && account.reserve() > 0 { account.reserve() + 1 } else { 0 };
            let shortage =
                (need.saturating_sub(account.room().into()) * 1_000_000).div_ceil(capacity.max(1));
            prospect.shortage = prospect.shortage.max(shortage as u64);
        }
        Some(prospect)
    }
}
