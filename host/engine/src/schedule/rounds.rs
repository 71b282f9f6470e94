//! The outline of a pass.
//!
//! A round evicts what cannot stay, wakes the workloads that may now fit, and gives each its turn.
//! Those turns can upset more, so rounds follow each other until one finds nothing to do.

use super::queue::lineup::{Lineup, Unit};
use super::queue::wake::{self, FreedRoom};
use super::{Pass, drain, evict, scale_down, turn};

/// Each round changes something, so this only guards against rules that undo each other.
const ROUNDS: usize = 1000;

/// With `timers`, it also looks at what time or telemetry may have changed.
pub(super) fn run(pass: &mut Pass, timers: bool) {
    let mut lineup = Lineup::default();
    for round in 0..ROUNDS {
        let timers = timers && round == 0;
        evict::evict_invalid(pass, timers);
        let mut opened = wake::wake(pass, timers, &mut lineup);
        if lineup.units.is_empty() && !drain::retire_system_replicas(pass) {
            return;
        }
        let mut freed = FreedRoom::after(pass.answer.removed.len());
        while !pass.stopped {
            wake::wake_for_freed_room(pass, &mut freed, &mut lineup);
            let Some((rank, unit)) = lineup.units.pop_first() else { break };
            if !wake::is_still_hopeful(pass, &unit, &opened) {
                continue;
            }
            let held = replicas_of(pass, &unit);
            let placements = pass.answer.placements.len();
            turn::serve(pass, &unit);
            wake::wake_drawn(pass, &rank, placements, &mut lineup);
            // A gang has let go, and those ahead of it have first call on its room.
            if replicas_of(pass, &unit) < held {
                evict::evict_invalid(pass, false);
                opened.extend(wake::wake(pass, false, &mut lineup));
                freed = FreedRoom::after(pass.answer.removed.len());
            }
        }
        if pass.stopped {
            // The next pass goes on from here, and so gets further than this one.
            for spec in lineup.units.values().flatten() {
                pass.queue.make_due(&spec.name);
            }
            return;
        }
    }
}

fn replicas_of(pass: &Pass, unit: &Unit) -> usize {
    unit.iter().map(|spec| pass.workload(spec).replicas.len()).sum()
}

/// Lines up the named workloads. Their surplus replicas go at once, before anything is placed.
pub(crate) fn line_up<'n>(pass: &mut Pass, names: impl IntoIterator<Item = &'n str>) -> Lineup {
    let mut lineup = Lineup::default();
    for spec in names.into_iter().filter_map(|name| pass.fleet().workload_spec(name)) {
        lineup.add(pass.fleet(), spec);
    }
    for spec in lineup.units.values().flatten() {
        scale_down::trim(pass, &spec.name);
    }
    lineup
}
