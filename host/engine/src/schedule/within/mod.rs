//! Keeps a workload, or a whole gang, inside one domain: one value of each label under `within`.
//!
//! - [`census`] counts what each node has room for, which rules most domains out cheaply.
//! - [`domains`] sorts the nodes into domains, and finds few that hold a unit between them.
//! - [`search`] tries the unit in the most promising, and chooses one.
//! - [`refusal`] says which domain came nearest.
//! - [`relocate`] takes a running unit to another domain, whole.
//! - [`strays`] evicts the replicas that a new label or declaration has left outside.
//!
//! The choice reaches the decisions as a [`Confinement`] on the pass. Once a unit runs, the filters
//! in `decide/filter/within.rs` keep it where it is.

mod census;
mod domains;
mod refusal;
mod relocate;
mod search;
mod strays;

pub(super) use strays::evict_strays;

use super::fill::{self, Setback};
use super::queue::lineup::Unit;
use super::{Pass, quota};
use crate::fleet::{Levels, NodeSet};
use search::Verdict;

/// The nodes that the decisions of one turn are kept to.
#[derive(Clone)]
pub(crate) struct Confinement {
    pub nodes: NodeSet,
    /// What is said of every other node.
    pub reason: String,
}

/// Gathers a running unit in one required domain, before it is given anything more.
pub(super) fn settle(pass: &mut Pass, unit: &Unit, levels: &Levels) {
    if levels.required_count > 0 && !pass.options.paused {
        strays::evict_strays_of(pass, &unit[0], levels, &NodeSet::default());
        relocate::drain_whole(pass, unit, levels);
    }
}

/// Places what the unit lacks in the best domain that holds it.
pub(super) fn fill_unit(pass: &mut Pass, unit: &Unit, levels: &Levels) -> Option<Setback> {
    match search::search(pass, unit, levels) {
        Verdict::Chosen(choice) => choice.fill(pass, unit),
        Verdict::Refused(setback) => Some(setback),
        Verdict::Unconfined => {
            let setback = fill::fill_anywhere(pass, unit)?;
            if setback.lost.failed_by.is_none() && relocate::restart_gang(pass, unit, levels) {
                return None;
            }
            Some(setback)
        }
    }
}

/// What the unit's turn would be confined to, if anything. The fleet is left as it is.
pub(crate) fn foresee(pass: &mut Pass, unit: &Unit) -> Option<Confinement> {
    let levels = Levels::of(pass.fleet(), unit.first()?);
    if levels.is_empty() || quota::limit_reached(pass, unit).is_some() {
        return None;
    }
    match search::search(pass, unit, &levels) {
        Verdict::Chosen(choice) => Some(choice.confinement),
        Verdict::Refused(setback) if setback.lost.failed_by.is_none() => Some(Confinement {
            nodes: NodeSet::none(pass.fleet().node_count()),
            reason: setback.lost.reason.to_string(),
        }),
        Verdict::Refused(_) | Verdict::Unconfined => None,
    }
}

/// Runs `act` while every request that the pass makes is confined.
fn confined<T>(pass: &mut Pass, confinement: &Confinement, act: impl FnOnce(&mut Pass) -> T) -> T {
    pass.confinements.push(confinement.clone());
    let done = act(pass);
    pass.confinements.pop();
    done
}
