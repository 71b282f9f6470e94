//! When a node will have how much room, if each replica on it ends when it is expected to.

use super::{Fleet, Ledger, Resident};
use crate::base::{Span, Timestamp};

/// A replica that has overrun by more than this is no longer expected to end at any moment.
const OVERRUN_GRACE: Span = Span::from_seconds(600);

/// Whether a replica that should have ended at `end` is taken to stay.
pub(crate) fn is_stuck(end: Timestamp, now: Timestamp) -> bool {
    now.since(end) > OVERRUN_GRACE
}

/// A node's room after each expected end. Replicas with no known end are taken to stay.
#[derive(Default)]
pub(crate) struct Forecast {
    /// Ascending, with no repeats.
    ends: Vec<Timestamp>,
    /// For each of the node's accounts in turn, its room now and then after each of `ends`.
    rooms: Vec<u64>,
}

impl Forecast {
    pub(super) fn new(ledger: &Ledger, residents: &[Resident]) -> Self {
        let mut ending: Vec<(Timestamp, &Resident)> = Vec::new();
        for resident in residents {
            ending.extend(resident.ends_at.map(|end| (end, resident)));
        }
        ending.sort_by_key(|&(end, _)| end);
        let steps: Vec<_> = ending.chunk_by(|(one, _), (other, _)| one == other).collect();

        let width = steps.len() + 1;
        let mut rooms = vec![0; ledger.accounts().len() * width];
        let mut note = |step: usize, later: &Ledger| {
            for (index, account) in ledger.accounts().iter().enumerate() {
                let account = later.account(&account.resource);
                rooms[index * width + step] = account.map_or(0, |account| account.room());
            }
        };
        note(0, ledger);
        if !steps.is_empty() {
            let mut later = ledger.clone();
            for (step, ended) in steps.iter().enumerate() {
                for (_, resident) in *ended {
                    later.give_back(&resident.workload, &resident.devices);
                }
                note(step + 1, &later);
            }
        }
        Self { ends: steps.iter().map(|ended| ended[0].0).collect(), rooms }
    }

    /// The times at which the room grows, ascending. Those of overrunning replicas are past.
    pub fn ends(&self) -> &[Timestamp] {
        &self.ends
    }

    /// The room of the ledger's account at `index`, once all that should end by `time` has. What
    /// has long overrun by `now` is taken to stay.
    pub fn room_at(&self, index: usize, time: Timestamp, now: Timestamp) -> u64 {
        let rooms = &self.rooms[index * (self.ends.len() + 1)..];
        let ended = self.ends.partition_point(|&end| end <= time);
        let stuck = self.ends[..ended].partition_point(|&end| is_stuck(end, now));
        rooms[0] + rooms[ended].saturating_sub(rooms[stuck])
    }
}

impl Fleet {
    /// The first time later than `after` whose passing alone changes a reservation: one falls due,
    /// or stops counting on a replica that has overrun.
    pub fn next_reservation_deadline(&self, after: Timestamp) -> Option<Timestamp> {
        let holders = self.indexes.reserving.iter().filter_map(|name| self.workloads().get(name));
        let starts = holders.filter_map(|holder| holder.history.terms.starts_at);
        let deadlines = starts.flat_map(|start| [start, start + OVERRUN_GRACE]);
        deadlines.filter(|&deadline| deadline > after).min()
    }
}
