//! Starts the jobs of a server's history on the nodes that they really had.

use billet_engine::spec::{AllocationSpec, Status};
use billet_engine::{Change, ScheduledFleet, Timestamp};

use super::{JobState, Simulation};
use crate::Error;

/// Books a real allocation, unless its node is now gone or down.
fn book(fleet: &mut ScheduledFleet, real: &AllocationSpec, at: Timestamp) -> Result<(), Error> {
    if fleet.node_status(&real.node).is_none_or(|status| status == Status::Down) {
        return Ok(());
    }
    let allocation = AllocationSpec { placed_at: Some(at), ..real.clone() };
    // The node's devices may have changed since, and the replica then takes any.
    if fleet.apply(Change::Allocate(allocation.clone()), at).is_err() {
        let anywhere = AllocationSpec { devices: Default::default(), ..allocation };
        fleet.apply(Change::Allocate(anywhere), at)?;
    }
    Ok(())
}

/// The fleet with what really ran at the first instant, which has long since warmed its nodes.
pub(super) fn first_load(
    fleet: &ScheduledFleet,
    states: &[JobState],
    start: Timestamp,
) -> Result<ScheduledFleet, Error> {
    let mut fleet = fleet.clone();
    let first = states.iter().take_while(|state| state.arrival_ms == states[0].arrival_ms);
    for state in first.filter(|state| !state.job.allocations.is_empty()) {
        state.job.declare(&mut fleet, start)?;
        for real in &state.job.allocations {
            book(&mut fleet, real, start)?;
        }
    }
    Ok(fleet)
}

impl Simulation<'_> {
    /// After the first instant the replay has gone its own way, so a node must also have room.
    pub(super) fn start_where_it_was(&mut self, position: usize) -> Result<(), Error> {
        let job = self.states[position].job;
        if job.allocations.is_empty() {
            return Ok(());
        }
        // The first samples have seen the first load, so it counts as placed before them.
        let before_start = Timestamp::from_unix_ms(self.study.start.unix_ms() - 1);
        let now = self.now();
        for real in &job.allocations {
            if self.now_ms == self.states[0].arrival_ms {
                book(&mut self.fleet, real, before_start)?;
            } else if self.fleet.has_room_for(&real.workload, &real.node) {
                book(&mut self.fleet, real, now)?;
            }
        }
        // No pass may run before the job is priced.
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.deliver(&mut self.fleet, &self.cluster, 0..self.cluster.names.len())?;
        }
        Ok(())
    }
}
