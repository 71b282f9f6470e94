//! States that a question assumes, and that nothing else ever sees.

use billet_engine::Assumptions;

use super::PlacementService;
use super::workloads::Request;
use crate::base::{Problem, TimeLimit, clock, limits};
use crate::state::State;

impl PlacementService {
    /// A copy of `state` in which the assumptions have just come true.
    pub fn assuming(&self, state: &State, assumptions: &Assumptions) -> Result<State, Problem> {
        let mut state = state.clone();
        state.fleet.assume_settled();
        if assumptions.is_empty() {
            return Ok(state);
        }
        let workloads = assumptions.workloads.clone();
        let request = Request { workloads, policy: None, explain: None, allocations: Vec::new() };
        request.check(&state.fleet)?;
        Problem::at_most(
            assumptions.down.len(),
            limits::WORKLOADS_PER_REQUEST,
            "entries under down",
        )?;
        // A pause would leave replicas on the lost nodes, and so hide what is asked about.
        state.paused = false;
        state.fleet.assume(assumptions, clock::now())?;
        Ok(state)
    }

    /// The same, after what they displace or add has been placed. An assumed workload that is named
    /// as `unplaced` is left waiting.
    pub fn assuming_settled(
        &self,
        state: &State,
        assumptions: &Assumptions,
        unplaced: Option<&str>,
    ) -> Result<State, Problem> {
        let mut state = self.assuming(state, assumptions)?;
        if assumptions.is_empty() {
            return Ok(state);
        }
        let specs = assumptions.workloads.iter().map(|spec| &**spec);
        let policy_set = self.policy_set(&state, None, specs)?.for_query();
        let mut limit = TimeLimit::of(limits::PASS_TIME);
        let mut go_on = || limit.go_on();
        let names = assumptions.workload_names().filter(|&name| Some(name) != unplaced);
        policy_set
            .placer(&mut state.fleet, clock::now())
            .watched(&mut go_on)
            .place_displaced(names);
        if go_on() { Ok(state) } else { Err(Problem::too_slow()) }
    }
}
