//! Gives a workload, or a whole gang, the replicas that it lacks.

use std::sync::Arc;

use super::choose::{self, Outcome};
use super::preempt::Preemptor;
use super::queue::lineup::Unit;
use super::quota::{self, Allowance};
use super::{Pass, lockstep, standby, within};
use crate::decide::decision::Request;
use crate::fleet::Levels;
use crate::model::answer::Unplaced;
use crate::model::spec::{Kind, WorkloadSpec};

/// Orders of its workloads in which a gang is tried.
const GANG_ORDERS: usize = 3;

/// Why a unit did not get all that it lacks.
pub(crate) struct Setback {
    /// The decision at which it stopped.
    pub lost: Unplaced,
    /// Replicas of the unit that were placed first, and taken back.
    pub undone: usize,
    /// Whether victims were found, and yet it stayed short.
    pub was_balked: bool,
    /// Whether it has yet to start, and no required domain holds it.
    pub lacks_domain: bool,
}

/// Places the replicas that the unit lacks. Returns why it is left short, if it is.
pub(crate) fn fill_unit(pass: &mut Pass, unit: &Unit) -> Option<Setback> {
    let first = unit.first()?;
    let levels = Levels::of(pass.fleet(), first);
    within::settle(pass, unit, &levels);
    if !first.follows_nodes()
        && let Some(over) = quota::limit_reached(pass, unit)
    {
        let short = unit.iter().find(|spec| !pass.workload(spec).is_whole()).unwrap_or(first);
        let lost = quota::refusal(pass.fleet(), short, &over);
        return Some(Setback { lost, undone: 0, was_balked: false, lacks_domain: false });
    }
    if levels.is_empty() {
        fill_anywhere(pass, unit)
    } else {
        within::fill_unit(pass, unit, &levels)
    }
}

/// A gang or a new lockstep group gets all or nothing. Any other workload gets what fits.
pub(super) fn fill_anywhere(pass: &mut Pass, unit: &Unit) -> Option<Setback> {
    let first = unit.first()?;
    let is_new_group = first.kind == Kind::Lockstep
        && first.count().is_some()
        && pass.workload(first).replicas.is_empty();
    if first.gang().is_some() || is_new_group {
        return fill_whole(pass, unit, true);
    }
    let mut preemptor = Preemptor::default();
    let lost = fill(pass, first, Some(&mut preemptor))?;
    Some(Setback { lost, undone: 0, was_balked: preemptor.has_found_victims, lacks_domain: false })
}

/// Gives any unit all or nothing. Even if it `may_preempt`, its policy has the last word on that.
pub(super) fn fill_whole(pass: &mut Pass, unit: &Unit, may_preempt: bool) -> Option<Setback> {
    let mut preemptor = Preemptor::default();
    let (lost, undone) = fill_together(pass, unit, may_preempt, &mut preemptor)?;
    Some(Setback { lost, undone, was_balked: preemptor.has_found_victims, lacks_domain: false })
}

/// Places all that the unit lacks, or none of it. It tries without evicting anyone first.
/// Returns the first decision that left it short, and how many replicas were taken back then.
fn fill_together(
    pass: &mut Pass,
    unit: &Unit,
    may_preempt: bool,
    preemptor: &mut Preemptor,
) -> Option<(Unplaced, usize)> {
    let start = pass.checkpoint();
    let mut order = unit.clone();
    let mut first_setback = None;
    let may_preempt = may_preempt && unit.iter().any(|spec| pass.policies.let_preempt(spec));
    for is_preempting in [false, true] {
        if is_preempting && !may_preempt {
            break;
        }
        for _ in 0..GANG_ORDERS {
            let preemptor = if is_preempting { Some(&mut *preemptor) } else { None };
            let short = fill_in_order(pass, &order, preemptor);
            if short.is_none()
                && (!pass.stopped || unit.iter().all(|spec| pass.workload(spec).is_whole()))
            {
                return None;
            }
            let undone = pass.answer.placements.len() - start.placements;
            pass.roll_back(&start);
            if pass.stopped {
                return None;
            }
            let (at, lost) = short?;
            if lost.failed_by.is_some() {
                return Some((lost, undone));
            }
            first_setback.get_or_insert((lost, undone));
            // The workload that was squeezed out goes first next time, unless it needs another.
            let is_drawn = order[..at].iter().any(|earlier| order[at].is_drawn_to(earlier));
            if at == 0 || order[at].anchor().is_some() || is_drawn {
                break;
            }
            order[..=at].rotate_right(1);
        }
    }
    first_setback
}

/// Stops at the first workload that is left short. Returns its index, and the decision.
fn fill_in_order(
    pass: &mut Pass,
    order: &Unit,
    mut preemptor: Option<&mut Preemptor>,
) -> Option<(usize, Unplaced)> {
    for (at, spec) in order.iter().enumerate() {
        let Some(lost) = fill(pass, spec, preemptor.as_deref_mut()) else { continue };
        // One that follows the nodes always ends by running out of them.
        if lost.failed_by.is_some() || !pass.workload(spec).is_whole() {
            return Some((at, lost));
        }
    }
    None
}

/// A request for the replicas that the workload lacks, with what it prefers as a group.
pub(crate) fn request_for_missing(pass: &mut Pass, spec: &WorkloadSpec) -> Request {
    let mut request = pass.request(spec);
    request.filters.prefer_domains(pass.view(spec), spec);
    if let Some(members) = lockstep::better_group(pass, spec) {
        request.filters.prefer_group(members);
    }
    request
}

/// Places the workload's missing replicas one by one. Without a `preemptor` it evicts nobody.
/// Returns the decision that left it short, if one did.
pub(crate) fn fill(
    pass: &mut Pass,
    spec: &Arc<WorkloadSpec>,
    mut preemptor: Option<&mut Preemptor>,
) -> Option<Unplaced> {
    if pass.workload(spec).missing() == Some(0) {
        return None;
    }
    pass.warn_of_unknown_policy(spec);
    let may_preempt = pass.policies.let_preempt(spec)
        && !pass.options.paused
        && !pass.holds_back_preemption
        && !pass.awaits_room(spec);
    let mut request = request_for_missing(pass, spec);
    let mut spares = Vec::new();
    let allowance = Allowance::of(pass, spec);
    while !pass.stopped && pass.workload(spec).missing() != Some(0) {
        let allowed =
            allowance.as_ref().map_or(Ok(usize::MAX), |own| own.replicas(pass.fleet(), spec));
        // One that follows the nodes is held back only if a node is left for it.
        if let Err(over) = &allowed
            && !spec.follows_nodes()
        {
            return Some(quota::refusal(pass.fleet(), spec, over));
        }
        match standby::choose_with_standby(pass, &mut request) {
            Outcome::Won(mut winners) => {
                match allowed {
                    Ok(most) => winners.truncate(most),
                    Err(over) => return Some(quota::refusal(pass.fleet(), spec, &over)),
                }
                choose::place_winners(pass, &mut request, winners, Vec::new());
            }
            Outcome::Lost(lost) => {
                if may_preempt
                    && allowed.is_ok()
                    && lost.failed_by.is_none()
                    && let Some(preemptor) = &mut preemptor
                    && preemptor.preempt(pass, &request, &lost, &mut spares)
                {
                    request = request_for_missing(pass, spec);
                } else {
                    return Some(lost);
                }
            }
        }
    }
    None
}
