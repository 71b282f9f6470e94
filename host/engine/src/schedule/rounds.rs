//! The outline of a pass.
//!
//! A round evicts what cannot stay, wakes the workloads that may now fit, and gives each its turn.
//! Those turns can upset more, so rounds follow each other until one finds nothing to do.

use super::queue::lineup::{Lineup, Unit};
use super::queue::wake::{self, FreedRoom};
use super::queue::{parked, turns};
use super::{Discipline, Pass, drain, evict, scale_down, turn};

/// Each round changes something, so this only guards against rules that undo each other.
const ROUNDS: usize = 1000;

/// Runs rounds until one finds nothing to do. With `timers`, the first also looks at what time or
/// telemetry may have changed.
pub(super) fn run(pass: &mut Pass, timers: bool) {
    let mut lineup = Lineup::default();
    for round in 0..ROUNDS {
        let timers = timers && round == 0;
        evict::evict_invalid(pass, timers);
        let mut news = wake::wake(pass, timers, &mut lineup);
        if lineup.is_empty() && !drain::retire_system_replicas(pass) {
            return;
        }
        let mut freed = FreedRoom::after(pass.answer.removed.len());
        while !pass.stopped {
            wake::wake_for_freed_room(pass, &mut freed, &mut lineup);
            let Some(next) = turns::next(pass, &mut lineup, &mut news) else { break };
            let held = replicas_of(pass, &next.unit);
            let placements = pass.answer.placements.len();
            let removals = pass.answer.removed.len();
            let end = turn::serve(pass, &next.unit);
            if end.refused.is_some() && pass.options.discipline == Discipline::Strict {
                hold_up(pass, &lineup);
                return;
            }
            let has_let_go = replicas_of(pass, &next.unit) < held;
            // By arrival alone, a victim may be ahead of all that are in line.
            let has_displaced =
                pass.options.discipline != Discipline::Fair && pass.answer.removed.len() > removals;
            next.end(pass, &mut lineup, end);
            wake::wake_drawn(pass, placements, &mut lineup);
            if pass.options.discipline == Discipline::Strict {
                wake::wake_foremost(pass, &mut lineup);
            }
            // A gang has let go, and those ahead of it have first call on its room.
            if has_let_go || has_displaced {
                evict::evict_invalid(pass, false);
                news.extend(wake::wake(pass, false, &mut lineup));
                freed = FreedRoom::after(pass.answer.removed.len());
            }
        }
        if pass.stopped {
            // The next pass goes on from here, and so gets further than this one.
            for spec in lineup.units().flat_map(|(_, unit)| unit) {
                pass.queue.make_due(&spec.name);
            }
            pass.queue.keep_for_parked(pass.txn.fleet(), &news);
            return;
        }
    }
}

fn replicas_of(pass: &Pass, unit: &Unit) -> usize {
    unit.iter().map(|spec| pass.workload(spec).replicas.len()).sum()
}

/// Parks the units that stand behind one which nobody may pass.
fn hold_up(pass: &mut Pass, lineup: &Lineup) {
    for (rank, unit) in lineup.units() {
        if parked::can_park(pass.fleet(), unit) {
            let rank = pass.rank_in_line(rank.clone());
            pass.queue.park(pass.txn.fleet(), unit, rank);
        }
    }
}

/// Lines up the named workloads. Their surplus replicas go at once, before anything is placed.
pub(crate) fn line_up<'n>(pass: &mut Pass, names: impl IntoIterator<Item = &'n str>) -> Lineup {
    let mut lineup = Lineup::default();
    for spec in names.into_iter().filter_map(|name| pass.fleet().workload_spec(name)) {
        lineup.add(pass.fleet(), spec);
    }
    let mut units: Vec<_> = lineup.units().collect();
    units.sort_by_key(|&(rank, _)| rank);
    for spec in units.into_iter().flat_map(|(_, unit)| unit) {
        scale_down::trim(pass, &spec.name);
    }
    lineup
}
