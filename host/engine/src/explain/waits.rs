//! What each pending workload waits for, its place in line, and its expected start.

use std::collections::{BTreeMap, HashSet};

use super::forecast;
use super::misfits::Misfits;
use crate::fleet::queues::quota::QueueAmounts;
use crate::model::Explain;
use crate::model::answer::{Code, Unplaced};
use crate::model::waiting::{Wait, WaitsFor};
use crate::schedule::queue::lineup::{Lineup, Unit};
use crate::schedule::queue::prospects::is_large_enough;
use crate::schedule::{Pass, fill, quota, turn};

/// Every workload that lacks a replica.
pub(crate) fn line_up_all(pass: &Pass) -> Lineup {
    let fleet = pass.fleet();
    let mut lineup = Lineup::default();
    for workload in fleet.indexes.short.iter().filter_map(|name| fleet.workloads().get(name)) {
        if workload.missing() > Some(0) {
            lineup.add(fleet, &workload.spec);
        }
    }
    lineup
}

/// The names of the workloads that lack a replica, by their position in their queues.
pub(crate) fn line(pass: &mut Pass) -> Vec<String> {
    let mut positions = Vec::new();
    for line in line_up_all(pass).lines(pass) {
        for (ahead, unit) in line.into_iter().enumerate() {
            positions.extend(unit.iter().map(|spec| (ahead, spec.name.clone())));
        }
    }
    positions.sort();
    positions.into_iter().map(|(_, name)| name).collect()
}

/// The wait of each of the named workloads that lack a replica. It leaves the fleet as it is.
pub(crate) fn of<'n>(
    pass: &mut Pass,
    names: impl IntoIterator<Item = &'n str>,
) -> BTreeMap<String, Wait> {
    let wanted: HashSet<&str> =
        names.into_iter().filter(|name| pass.fleet().missing(name) > 0).collect();
    let mut waits = BTreeMap::new();
    if wanted.is_empty() {
        return waits;
    }
    let mut lineup = line_up_all(pass);
    let mut asked = Vec::new();
    for line in lineup.lines(pass) {
        for (ahead, unit) in line.into_iter().enumerate() {
            if unit.iter().any(|spec| wanted.contains(spec.name.as_str())) {
                asked.push((ahead + 1, unit.clone()));
            }
        }
    }
    let mut misfits = Misfits::default();
    for (position, unit) in asked {
        let wait = Wait { position: Some(position), ..cause(pass, &unit, &mut misfits) };
        for spec in unit.iter().filter(|spec| wanted.contains(spec.name.as_str())) {
            waits.insert(spec.name.clone(), wait.clone());
        }
    }
    for (name, start) in forecast::starts(pass, lineup, wanted) {
        if let Some(wait) = waits.get_mut(&name)
            && wait.waits_for != Some(WaitsFor::Rule)
        {
            wait.expected_start = Some(start);
        }
    }
    waits
}

fn waiting_for(waits_for: WaitsFor, reason: String) -> Wait {
    Wait { waits_for: Some(waits_for), wait_reason: Some(reason), ..Wait::default() }
}

fn cause(pass: &mut Pass, unit: &Unit, misfits: &mut Misfits) -> Wait {
    if let Some((spec, hold)) = unit.iter().find_map(|spec| Some((spec, spec.hold.as_ref()?))) {
        return waiting_for(WaitsFor::Rule, format!("{} is on hold: {hold}", spec.name));
    }
    if let Some(over) = quota::limit_reached(pass, unit) {
        // A higher limit would not help it.
        if let Some(wait) = unit.iter().find_map(|spec| misfits.too_large(pass, spec)) {
            return wait;
        }
        let demand = quota::next_demand(pass.fleet(), unit);
        let queues = pass.fleet().queues();
        let by_use = queues.over_limit(unit[0].queue(), &demand, &QueueAmounts::default());
        let waits_for = if by_use.is_some() { WaitsFor::Quota } else { WaitsFor::Turn };
        let reason = misfits.with_outlook(pass, unit, over.to_string());
        return Wait { is_limited: true, ..waiting_for(waits_for, reason) };
    }
    if unit.iter().any(|spec| pass.options.unrunnable.contains(&spec.policy)) {
        return waiting_for(WaitsFor::Rule, "its policy cannot run".to_owned());
    }
    let Some(lost) = refusal(pass, unit) else {
        return waiting_for(WaitsFor::Turn, "it fits, and is about to have its turn".to_owned());
    };
    let has = |code| lost.rejected.iter().any(|rejection| rejection.code == code);
    let reason = lost.reason.to_string();
    if has(Code::Reserved) {
        return waiting_for(WaitsFor::Turn, reason);
    }
    // Some nodes would take a replica, but no domain has enough of them.
    if has(Code::Within)
        && pass.fleet().nodes_of_unit(&unit[0]).is_empty()
        && lost.failed_by.is_none()
    {
        return waiting_for(WaitsFor::Room, misfits.with_outlook(pass, unit, reason));
    }
    if lost.failed_by.is_some() || !(has(Code::Insufficient) || has(Code::Failover)) {
        return waiting_for(WaitsFor::Rule, reason);
    }

    let spec = unit.iter().find(|spec| spec.name == lost.workload).unwrap_or(&unit[0]);
    let view = pass.view(spec);
    let filters = pass.filters(spec);
    let mut full = filters.suited(view, None);
    let suited = full.clone();
    full.keep(&filters.refused_for(view, Code::Insufficient));
    let is_large = |node| is_large_enough(view.fleet.node(node), spec);
    if full.iter().any(is_large) || has(Code::Failover) {
        return waiting_for(WaitsFor::Room, misfits.with_outlook(pass, unit, reason));
    }
    if suited.iter().any(is_large) {
        // What has the room refuses it, unless the rest of its gang has used that up.
        let is_vetoed = has(Code::Veto) || has(Code::Unknown);
        return waiting_for(if is_vetoed { WaitsFor::Rule } else { WaitsFor::Room }, reason);
    }
    misfits.too_large(pass, spec).unwrap_or_else(|| waiting_for(WaitsFor::Rule, reason))
}

/// The decision that leaves the unit short: that of its turn in this pass, or else of a trial.
fn refusal(pass: &mut Pass, unit: &Unit) -> Option<Unplaced> {
    let earlier = unit.iter().filter_map(|spec| pass.attempts.shortfall(pass.workload(spec)));
    if let Some(lost) = earlier.max_by_key(|lost| lost.rejected.len()) {
        return Some(lost.clone());
    }
    let start = pass.checkpoint();
    let explain = std::mem::replace(&mut pass.explain, Explain::Best(0));
    let setback = fill::fill_unit(pass, unit);
    pass.explain = explain;
    pass.roll_back(&start);
    let setback = setback?;
    let refused = unit.iter().find(|spec| spec.name == setback.lost.workload).unwrap_or(&unit[0]);
    Some(turn::share_of(pass, refused, &setback).unwrap_or(setback.lost))
}
