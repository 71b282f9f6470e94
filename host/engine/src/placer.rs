//! The engine's front door. Each method here only starts a pass and has its answer written.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::Timestamp;
use crate::decide::policy::Policy;
use crate::explain::advice::{self, Advice};
use crate::explain::drain::{self, DrainReport};
use crate::explain::survey::{self, Survey};
use crate::explain::why::{self, Why};
use crate::explain::{answer, forecast, precedence, report, start, waits};
use crate::model::Explain;
use crate::model::answer::{Answer, Placement};
use crate::model::change::{Change, ChangeError};
use crate::model::plan::{Goal, Objective, Plan, PlannedMove};
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};
use crate::model::waiting::{Precedence, Wait};
use crate::plan::capacity::{self, Capacity};
use crate::plan::rebalance::{self, by_room, step};
use crate::schedule::adopt::Adoptions;
use crate::schedule::choose::{self, Outcome};
use crate::schedule::{Pass, PassOptions, ScheduledFleet, assume, declare, repack, rounds, turn};

/// Sets up one pass over a fleet at one moment, and runs it.
pub struct Placer<'a> {
    pass: Pass<'a>,
    adoptions: Adoptions,
}

/// Setting up.
impl<'a> Placer<'a> {
    /// `policy` is the one that the answer names. It places every workload that has no other.
    pub fn new(fleet: &'a mut ScheduledFleet, policy: &'a Policy, now: Timestamp) -> Self {
        let mut pass = Pass::new(fleet, policy, now);
        pass.room_maker = Some(by_room::start_making_room);
        Self { pass, adoptions: Adoptions::new() }
    }

    pub fn explaining(mut self, explain: Explain) -> Self {
        self.pass.explain = explain;
        self
    }

    pub fn with_options(mut self, options: PassOptions) -> Self {
        self.pass.options = options;
        self
    }

    /// `policy` places the workloads whose `policy` is `name`.
    pub fn knowing(mut self, name: &'a str, policy: &'a Policy) -> Self {
        self.pass.policies.add(Some(name), policy);
        self
    }

    /// `policy` places the workloads that name none, in place of the one that the answer names.
    pub fn defaulting_to(mut self, policy: &'a Policy) -> Self {
        self.pass.policies.add(None, policy);
        self
    }

    /// `go_on` is called for each replica that is placed or given up on. If it returns false, the
    /// pass ends after that decision, and answers for what it did.
    pub fn watched(mut self, go_on: &'a mut dyn FnMut() -> bool) -> Self {
        self.pass.go_on = Some(go_on);
        self
    }

    /// Appends to `changes` every change that it makes to the fleet.
    pub fn recording(mut self, changes: &'a mut Vec<Change>) -> Self {
        self.pass.txn.record_in(changes);
        self
    }

    /// Has [`Placer::declare`] take these replicas as running where they say.
    pub fn adopting(mut self, allocations: impl IntoIterator<Item = AllocationSpec>) -> Self {
        for allocation in allocations {
            self.adoptions.entry(allocation.workload.clone()).or_default().push(allocation);
        }
        self
    }
}

/// Placing.
impl Placer<'_> {
    /// The whole pass, over every node and workload. A second one changes nothing.
    pub fn place_all(mut self) -> Answer {
        self.pass.queue.note_everything(self.pass.txn.fleet());
        repack::run_rounds_and_repack(&mut self.pass, true);
        let fleet = self.pass.fleet();
        let mut warnings = Vec::from_iter(fleet.overbooking(fleet.node_names()));
        for node in fleet.closed_nodes(Status::Draining) {
            warnings
                .extend(fleet.undrainable(fleet.name(node), self.pass.options.drains_by_eviction));
        }
        let waiters: Vec<String> = fleet.waiters().map(str::to_owned).collect();
        let waits = waits::of(&mut self.pass, waiters.iter().map(String::as_str));
        let mut answer = answer::write(self.pass);
        answer.add_waits(waits);
        answer.warnings.extend(warnings);
        answer
    }

    /// The same pass, over just what has changed since the last; and with `timers`, over what time
    /// or telemetry may have changed. It answers with its changes alone.
    pub fn reconcile(mut self, timers: bool) -> Answer {
        repack::run_rounds_and_repack(&mut self.pass, timers);
        self.pass.attempts.truncate(0);
        answer::write(self.pass)
    }

    /// As [`Placer::reconcile`], but `unplaced` has one replica of each workload that was refused.
    pub fn reconcile_with_refusals(mut self, timers: bool) -> Answer {
        repack::run_rounds_and_repack(&mut self.pass, timers);
        let attempts = std::mem::take(&mut self.pass.attempts).into_vec();
        self.pass.answer.unplaced.extend(attempts.into_iter().filter_map(|attempt| attempt.lost));
        answer::write(self.pass)
    }

    /// As [`Placer::reconcile`], with a whole answer about each workload that had a turn.
    pub fn reconcile_and_report(mut self) -> Answer {
        repack::run_rounds_and_repack(&mut self.pass, false);
        answer::write(self.pass)
    }

    /// Places what [assumptions](ScheduledFleet::assume) have displaced, and the workloads that are
    /// `also` named. Others that wait get no turn.
    pub fn place_displaced<'n>(mut self, also: impl IntoIterator<Item = &'n str>) -> Answer {
        self.pass.explain = Explain::Best(0);
        assume::place_displaced(&mut self.pass, also);
        answer::write(self.pass)
    }

    /// Gives the named workloads, and their gangs, one turn each. Unknown names are passed over.
    pub fn place<'n>(mut self, names: impl IntoIterator<Item = &'n str>) -> Answer {
        let mut lineup = rounds::line_up(&mut self.pass, names);
        while let Some(unit) = lineup.pop_unit(&mut self.pass) {
            turn::serve(&mut self.pass, &unit);
        }
        answer::write(self.pass)
    }

    /// Stores workloads and places them. With `whole_only`, a workload or gang that cannot be
    /// placed whole is left as it was, or undeclared.
    ///
    /// After an error, the fleet may hold some of the changes.
    pub fn declare(
        self,
        workloads: Vec<Arc<WorkloadSpec>>,
        whole_only: bool,
    ) -> Result<Answer, ChangeError> {
        let Self { mut pass, adoptions } = self;
        if whole_only {
            let describe: declare::Describe = |fleet, workload| report::on(fleet, workload, None);
            declare::declare_whole_only(&mut pass, &workloads, &adoptions, describe)?;
        } else {
            declare::declare(&mut pass, &workloads, &adoptions)?;
        }
        Ok(answer::write(pass))
    }
}

/// Asking.
impl Placer<'_> {
    /// The decision about a declared workload's next replica, with no booking and no answer.
    pub fn preview(mut self, workload: &str) -> Result<Option<Placement>, ChangeError> {
        let spec = self.pass.fleet().require_workload(workload)?.spec.clone();
        let mut request = self.pass.request(&spec);
        Ok(match choose::choose(&mut self.pass, &mut request) {
            Outcome::Won(winners) => winners.into_iter().next().map(|(_, placement)| placement),
            Outcome::Lost(_) => None,
        })
    }

    /// What each of the named workloads that lack a replica waits for, and for how long.
    pub fn waits<'n>(mut self, names: impl IntoIterator<Item = &'n str>) -> BTreeMap<String, Wait> {
        waits::of(&mut self.pass, names)
    }

    /// The workloads that lack a replica: the first of each queue, then the second, and so on.
    pub fn line(mut self) -> Vec<String> {
        waits::line(&mut self.pass)
    }

    /// Just the starts that [`Placer::waits`] expects, which is quicker. It changes nothing.
    pub fn expected_starts<'n>(
        mut self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> BTreeMap<String, Timestamp> {
        let lineup = waits::line_up_all(&self.pass);
        forecast::starts(&mut self.pass, lineup, names.into_iter().collect())
    }

    /// How many more replicas of a workload fit. It fills the fleet with them.
    pub fn capacity(self, workload: &str) -> Result<Capacity, ChangeError> {
        capacity::count(self.pass, workload)
    }

    /// What could be saved, and what is at risk. `domains` are the labels whose values might each be
    /// lost; with none, those for racks and zones.
    pub fn advise(self, domains: &[String]) -> Result<Advice, ChangeError> {
        advice::advise(self.pass, domains)
    }

    /// What holds up a node's drain, if it is draining. It starts the moves that can start.
    pub fn drain_report(mut self, node: &str) -> Option<DrainReport> {
        self.pass.explain = Explain::Best(0);
        drain::report(&mut self.pass, node)
    }

    /// Why a replica that has been placed, and has yet to start, should be placed anew.
    pub fn objection_to_starting(mut self, workload: &str) -> Option<String> {
        start::objection(&mut self.pass, workload)
    }

    /// Which of two waiting workloads is ahead, and why.
    pub fn precedence(mut self, first: &str, second: &str) -> Result<Precedence, ChangeError> {
        precedence::between(&mut self.pass, first, second)
    }

    /// Weighs for a declared workload's next replica the nodes that the scheduler of `source` has
    /// `offered`, since they passed its own filters.
    pub fn survey(
        self,
        workload: &str,
        offered: &[&str],
        source: &str,
    ) -> Result<Survey, ChangeError> {
        survey::survey(self.pass, workload, offered, source)
    }

    /// Runs a pass over `workload` and those `beside` it as far as `workload`, and looks at `node`
    /// in one of its decisions: that of `replica`, else one that the node won, else the first.
    pub fn why<'n>(
        mut self,
        beside: impl IntoIterator<Item = &'n str>,
        workload: &'n str,
        node: &str,
        replica: Option<u32>,
    ) -> Result<Why, ChangeError> {
        why::why(&mut self.pass, beside, workload, node, replica)
    }
}

/// Planning moves.
impl Placer<'_> {
    /// Leaves the fleet as it would be with every move done. The goal must have passed
    /// [`Fleet::check_goal`](crate::Fleet::check_goal).
    pub fn rebalance(self, goal: &Goal) -> Plan {
        rebalance::plan(self.pass, goal)
    }

    /// Checks a plan against the fleet as it is now, as if each step were done before the next.
    pub fn recheck(self, objective: Objective, moves: &[PlannedMove]) -> Result<(), String> {
        self.recheck_for(&Goal { objective, ..Goal::default() }, moves)
    }

    /// As [`Placer::recheck`], for a goal that may let a spread worsen.
    pub fn recheck_for(mut self, goal: &Goal, moves: &[PlannedMove]) -> Result<(), String> {
        step::recheck(&mut self.pass, goal, moves)
    }

    /// Why the move that a stand-in is for should not go ahead after all.
    pub fn objection_to_moving(mut self, stand_in: &str) -> Option<String> {
        step::recheck_stand_in(&mut self.pass, stand_in).err()
    }

    /// Keeps for a pending workload the room that `moves` will make.
    pub fn keep_room(mut self, workload: &str, moves: &[PlannedMove]) -> Result<(), String> {
        by_room::keep_room_after(&mut self.pass, workload, moves)
    }

    /// Starts steps in order, as migrations, until one cannot start yet. Returns how many moves it
    /// started, and what holds up the next.
    pub fn start_steps(
        mut self,
        objective: Objective,
        moves: &[PlannedMove],
    ) -> (usize, Option<String>) {
        step::start_steps(&mut self.pass, objective, moves)
    }
}
