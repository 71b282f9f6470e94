//! Runs the engine's passes, and follows what they do to the jobs.

use std::collections::HashMap;

use billet_engine::{Change, Explain, Placer};

use super::Simulation;
use crate::{Error, QueueRule};

/// What one pass did to one job.
struct Fate {
    position: usize,
    /// Whether it had replicas at the last change that has been read.
    has_replicas: bool,
    preemptions: u32,
}

impl Simulation<'_> {
    /// Starts every waiting job that can start, and gives up those that never will.
    pub(super) fn dispatch(&mut self) -> Result<(), Error> {
        let mut is_timer_due = self.timers.take_due(self.now_ms);
        let mut is_pass_due = is_timer_due || self.fleet.needs_reconciling(true);
        while !self.waiting.is_empty() {
            if is_pass_due {
                let has_withdrawn = self.run_pass(is_timer_due)?;
                is_timer_due = false;
                if has_withdrawn {
                    continue;
                }
            }
            if !self.give_up_oldest()? {
                break;
            }
            is_pass_due = true;
        }
        Ok(())
    }

    pub(super) fn placer(&mut self) -> Placer<'_> {
        let now = self.now();
        let placer = Placer::new(&mut self.fleet, self.scheduler.policy, now);
        placer.explaining(Explain::Best(0)).with_options(self.options.clone())
    }

    /// Returns whether a job was given up afterwards, which may have made room for another.
    fn run_pass(&mut self, is_timer_due: bool) -> Result<bool, Error> {
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.deliver(&mut self.fleet, &self.cluster, 0..self.cluster.names.len())?;
        }
        // Shares fade and jobs age, so time alone may have changed who is ahead.
        let has_changing_order = self.scheduler.rule == QueueRule::Server
            && (self.fleet.has_queues() || self.scheduler.policy.has_order());
        let mut changes = Vec::new();
        let placer = self.placer().recording(&mut changes);
        let answer = placer.reconcile_with_refusals(is_timer_due || has_changing_order);
        self.run.note(&answer);

        let mut has_withdrawn = false;
        for fate in self.fates(&changes) {
            has_withdrawn |= self.follow(&fate)?;
        }
        // A victim may be one of the fleet's own workloads.
        for victim in &answer.removed {
            if let Some(node) = self.cluster.node(&victim.node) {
                self.cluster.sync_node(&self.fleet, node, self.now_ms);
            }
        }
        self.set_timers(&answer.unplaced);
        Ok(has_withdrawn)
    }

    /// The jobs that gained or lost replicas, in the order that they first did.
    fn fates(&self, changes: &[Change]) -> Vec<Fate> {
        let mut fates = Vec::new();
        let mut indexes = HashMap::new();
        for change in changes {
            let (workload, is_placed) = match change {
                Change::Allocate(allocation) => (&allocation.workload, true),
                Change::Release(release) => (&release.workload, false),
                _ => continue,
            };
            let Some(position) = self.position_of(workload) else { continue };
            let index = *indexes.entry(position).or_insert(fates.len());
            if index == fates.len() {
                let has_replicas = self.is_running(position);
                fates.push(Fate { position, has_replicas, preemptions: 0 });
            }
            let fate = &mut fates[index];
            fate.preemptions += u32::from(fate.has_replicas && !is_placed);
            fate.has_replicas = is_placed;
        }
        fates
    }

    /// Stops or starts a job as the pass has. Returns whether it had to be given up.
    fn follow(&mut self, fate: &Fate) -> Result<bool, Error> {
        let position = fate.position;
        if fate.preemptions > 0 {
            if self.is_running(position) {
                self.stop(position);
                self.begin_wait(position);
            }
            if !self.may_start_over(position, fate.preemptions) {
                // The pass may have placed it again, where other jobs have just started too.
                self.locate(position);
                self.withdraw(position)?;
                self.sync_nodes(position);
                self.end_wait(position);
                return Ok(true);
            }
        }
        if self.is_running(position) {
            // It follows the nodes, and has gained one.
            self.locate(position);
        } else if self.states[position].job.is_placed(&self.fleet) {
            self.start(position);
        }
        Ok(false)
    }
}
