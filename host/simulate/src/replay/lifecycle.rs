//! The steps of one job's life: it waits, runs, and ends or is interrupted.

use billet_engine::Timestamp;

use super::Simulation;
use crate::{Error, QueueRule};

/// A job that outlasts its nodes' time between failures would start over for ever.
const MAX_INTERRUPTIONS: u32 = 100;

impl Simulation<'_> {
    /// Declares the job to the engine, at its place in the order of arrival.
    pub(super) fn submit(&mut self, position: usize) -> Result<(), Error> {
        let state = &self.states[position];
        let job = state.job;
        let submitted_at = Timestamp::from_unix_ms(self.study.start.unix_ms() + state.submitted_ms);
        let now = self.now();
        job.submit(&mut self.fleet, submitted_at, now)?;
        if self.states[position].interruptions == 0 {
            self.start_where_it_was(position)?;
        }
        self.begin_wait(position);
        // No pass has anything to do for a job of no replicas, or one that came with its nodes.
        if job.is_placed(&self.fleet) {
            self.start(position);
        }
        Ok(())
    }

    pub(super) fn begin_wait(&mut self, position: usize) {
        self.states[position].since_ms = self.now_ms;
        self.waiting.insert(position);
        self.shares.begin_wait(position);
        if self.scheduler.rule == QueueRule::Server
            && let Some(time) = self.scheduler.policy.reserve_after().ends(self.now())
            && time > self.now()
        {
            self.timers.starving.push_back((self.ms_of(time), position));
        }
    }

    pub(super) fn end_wait(&mut self, position: usize) {
        self.waiting.remove(&position);
        self.shares.end_wait(position);
    }

    /// Notes that a waiting job has been placed.
    pub(super) fn start(&mut self, position: usize) {
        self.end_wait(position);
        self.shares.start(position);
        self.locate(position);
        self.price(position);
        let state = &mut self.states[position];
        state.waited_ms += self.now_ms - state.since_ms;
        state.since_ms = self.now_ms;
        if let Some(forecast) = &mut state.forecast {
            forecast.started_ms.get_or_insert(self.now_ms);
        }
        if let Some(telemetry) = &mut self.telemetry
            && self.scheduler.policy.reads_profiles()
        {
            telemetry.watch(&self.fleet, &self.cluster, &state.nodes, self.now_ms);
        }
        self.running.insert((self.now_ms + state.job.runtime.ms(), position));
    }

    /// Notes the nodes that the job is on, and has their machines take up its load.
    pub(super) fn locate(&mut self, position: usize) {
        let state = &mut self.states[position];
        state.nodes.clear();
        for workload in &state.job.workloads {
            for allocation in self.fleet.allocations(&workload.name) {
                let names = [Some(allocation.node), allocation.standby].into_iter().flatten();
                state.nodes.extend(names.filter_map(|name| self.cluster.node(&name)));
            }
        }
        state.nodes.sort_unstable();
        state.nodes.dedup();
        self.sync_nodes(position);
    }

    pub(super) fn sync_nodes(&mut self, position: usize) {
        for &node in &self.states[position].nodes {
            self.cluster.sync_node(&self.fleet, node, self.now_ms);
        }
    }

    pub(super) fn is_running(&self, position: usize) -> bool {
        let state = &self.states[position];
        self.running.contains(&(state.since_ms + state.job.runtime.ms(), position))
    }

    /// Notes that a running job has left its nodes.
    pub(super) fn stop(&mut self, position: usize) {
        let state = &self.states[position];
        self.running.remove(&(state.since_ms + state.job.runtime.ms(), position));
        self.bill.charge(state.rate, self.now_ms - state.since_ms);
        self.shares.stop(position, state.job);
        self.quiet_since_ms = self.now_ms;
        self.sync_nodes(position);
    }

    pub(super) fn withdraw(&mut self, position: usize) -> Result<(), Error> {
        let now = self.now();
        Ok(self.states[position].job.withdraw(&mut self.fleet, now)?)
    }

    pub(super) fn finish(&mut self, position: usize) -> Result<(), Error> {
        self.withdraw(position)?;
        self.stop(position);
        let state = &mut self.states[position];
        state.end_ms = Some(self.now_ms);
        let job = state.job;
        let nodes = state.nodes.clone();
        self.learn(job, &nodes, job.success, Some(job.runtime))
    }

    /// Stops a running job. It loses its work, and waits at its old place in the line.
    pub(super) fn interrupt(&mut self, position: usize) -> Result<(), Error> {
        self.withdraw(position)?;
        self.stop(position);
        if self.may_start_over(position, 1) {
            self.submit(position)?;
        }
        Ok(())
    }

    /// Counts `interruptions` more. A job that has had too many is reported as given up.
    pub(super) fn may_start_over(&mut self, position: usize, interruptions: u32) -> bool {
        let state = &mut self.states[position];
        state.interruptions += interruptions;
        if state.interruptions < MAX_INTERRUPTIONS {
            return true;
        }
        self.run.give_up(&state.job.name, format!("it was interrupted {MAX_INTERRUPTIONS} times"));
        false
    }
}
