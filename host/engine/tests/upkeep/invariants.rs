//! Follows random histories with the server's pass after each step, and audits every pass.

use std::cell::RefCell;
use std::collections::BTreeMap;

use billet_engine::answer::Answer;
use billet_engine::plan::{Goal, Objective};
use billet_engine::{Change, ScheduledFleet, Timestamp};
use serde_json::json;

use crate::audit::{Audit, check_request, check_turn};
use crate::history::Step;
use crate::load;
use crate::policies::Policies;
use crate::seeds::seeds;
use crate::shrink::{Log, check_histories};
use crate::together::check_arrival;

/// What the histories must have several of between them, by how the engine's reason for it starts.
const EXPECTED: [&str; 20] = [
    "new",
    "replaces",
    "moves",
    "down",
    "the count",
    "the node",
    "its node",
    "its anchor",
    "gang",
    "preempted",
    "needs",
    "fails",
    "rebalanced",
    "taint",
    "reserve",
    "resize",
    "veto",
    "its workload",
    "must",
    "no domain",
];

/// The seeds of a default run. They are picked to have the rarest of `EXPECTED` between them, which
/// takes some 60 consecutive seeds. If they no longer do, run single seeds to see what each has.
const USUAL_SEEDS: [u64; 12] = [0, 2, 4, 13, 15, 20, 22, 24, 30, 31, 38, 52];

#[test]
fn every_invariant_holds_after_every_step() {
    let tally = RefCell::new(Tally::default());
    let mut chosen: Vec<u64> = seeds(0).collect();
    if chosen.is_empty() {
        chosen.extend(USUAL_SEEDS);
    }
    check_histories(chosen, 100, |history, log| {
        let mut server = Server {
            fleet: load(json!({"nodes": history.nodes})),
            policies: Policies::new(history.preemption),
            preemption: history.preemption,
            tally: &mut tally.borrow_mut(),
            log,
        };
        for step in &history.steps {
            server.take(step).map_err(|fault| format!("step {}: {fault}", step.number))?;
        }
        Ok(())
    });
    let Tally(seen) = tally.into_inner();
    for kind in EXPECTED {
        assert!(seen.get(kind) >= Some(&5), "the histories hardly have {kind:?}: {seen:?}");
    }
}

/// How often each kind of thing has happened.
#[derive(Default)]
struct Tally(BTreeMap<String, usize>);

impl Tally {
    /// Counts a reason under its first word, or its first two if the first says nothing.
    fn count(&mut self, reason: &str) {
        let length = if reason.starts_with("the") || reason.starts_with("its") { 2 } else { 1 };
        let words: Vec<&str> = reason.split(' ').take(length).collect();
        *self.0.entry(words.join(" ")).or_default() += 1;
    }

    fn count_pass(&mut self, answer: &Answer, changes: &[Change]) {
        for removal in &answer.removed {
            self.count(&removal.reason);
        }
        for placement in &answer.placements {
            self.count(&placement.reason);
        }
        for unplaced in &answer.unplaced {
            if unplaced.reason.contains("vetoed") {
                self.count("veto");
            }
            if unplaced.reason.contains("holds it whole") {
                *self.0.entry("no domain".to_owned()).or_default() += 1;
            }
        }
        for change in changes {
            match change {
                Change::Reserve { .. } => self.count("reserve"),
                Change::Resize(_) => self.count("resize"),
                _ => {}
            }
        }
    }
}

/// A fleet that is kept as a server keeps it, with an audit of everything that the engine does.
struct Server<'a> {
    fleet: ScheduledFleet,
    policies: Policies,
    preemption: bool,
    tally: &'a mut Tally,
    log: &'a mut Log,
}

impl Server<'_> {
    fn take(&mut self, step: &Step) -> Result<(), String> {
        let now = step.now();
        if let Some(objective) = step.rebalance {
            self.rebalance(step, objective)?;
        }
        for change in step.changes(&self.fleet) {
            self.log.note(step, "event", &change);
            self.fleet.apply(change, now).map_err(|error| error.to_string())?;
        }
        if let Some((node, degrees)) = step.temperature(&self.fleet) {
            self.log.note(step, "temp", &json!({&node: degrees}));
            self.fleet.record(&node, [("temp", degrees)], now).unwrap();
        }
        self.declare(step)?;
        self.reconcile(step)
    }

    /// Makes a plan's moves, and holds the result to the audit's rules.
    fn rebalance(&mut self, step: &Step, objective: Objective) -> Result<(), String> {
        let now = step.now();
        let goal = Goal { objective, ..Goal::default() };
        self.log.note(step, "rebalance", &objective);
        // So that what the audit finds afterwards is the plan's doing.
        self.policies.placer(&mut self.fleet, now).reconcile(true);
        let mut start = self.fleet.clone();
        let before = self.fleet.to_spec();
        let plan = self.policies.placer(&mut self.fleet, now).rebalance(&goal);
        for planned in &plan.moves {
            self.log.note(step, "  planned", planned);
            self.tally.count("rebalanced");
        }

        let after = self.fleet.to_spec();
        let answer = Answer::default();
        Audit { before: &before, after: &after, answer: &answer, now, preemption: false }
            .check_plan(&plan)?;
        self.policies.placer(&mut start, now).recheck(objective, &plan.moves)?;
        let again = self.policies.placer(&mut self.fleet.clone(), now).rebalance(&goal);
        let is_limited = before.workloads.iter().any(|spec| spec.disruption_limit.is_some());
        require!(again.moves.is_empty() || is_limited, "a second plan has {}", json!(again.moves));
        Ok(())
    }

    /// Makes the step's request before any pass has seen to its event, as when upkeep backs off.
    fn declare(&mut self, step: &Step) -> Result<(), String> {
        let Some((workloads, whole_only)) = step.request(&self.fleet) else { return Ok(()) };
        let now = step.now();
        self.log.note(step, "request", &json!({"workloads": workloads, "whole_only": whole_only}));
        let start = self.fleet.clone();
        let before = start.to_spec();
        let mut changes = Vec::new();
        let placer = self.policies.placer(&mut self.fleet, now).recording(&mut changes);
        let answer = placer.declare(workloads, whole_only).map_err(|error| error.to_string())?;
        self.note_changes(step, &changes);
        self.tally.count_pass(&answer, &[]);

        let after = self.fleet.to_spec();
        require!(replay(start, &changes, now)?.to_spec() == after, "the log does not replay");
        check_request(&before, &after)
    }

    /// Runs the incremental pass.
    fn reconcile(&mut self, step: &Step) -> Result<(), String> {
        let now = step.now();
        let start = self.fleet.clone();
        let before = start.to_spec();
        let mut changes = Vec::new();
        let answer =
            self.policies.placer(&mut self.fleet, now).recording(&mut changes).reconcile(true);
        self.note_changes(step, &changes);
        self.tally.count_pass(&answer, &changes);

        let after = self.fleet.to_spec();
        let preemption = self.preemption;
        Audit { before: &before, after: &after, answer: &answer, now, preemption }.check()?;
        require!(replay(start, &changes, now)?.to_spec() == after, "the log does not replay");

        // A whole pass over the fleet as saved finds nothing that the incremental one missed.
        let mut saved = ScheduledFleet::load(after.clone(), now).unwrap();
        let mut more = Vec::new();
        self.policies.placer(&mut saved, now).recording(&mut more).place_all();
        require!(
            more.is_empty() && saved.to_spec() == after,
            "a second pass makes {}",
            json!(more)
        );
        Ok(())
    }

    fn note_changes(&mut self, step: &Step, changes: &[Change]) {
        for change in changes {
            self.log.note(step, "  engine", change);
        }
    }
}

/// Applies a pass's changes one by one, and judges each that takes room.
fn replay(
    mut fleet: ScheduledFleet,
    changes: &[Change],
    now: Timestamp,
) -> Result<ScheduledFleet, String> {
    for change in changes {
        let taken = match change {
            Change::Allocate(allocation) => Some((&allocation.workload, &allocation.node)),
            Change::Move(start) if start.to != start.from => Some((&start.workload, &start.to)),
            _ => None,
        };
        if let Some((workload, node)) = taken {
            check_turn(&fleet.to_spec(), workload, node, has_preempted(&fleet, workload, changes))?;
        }
        if let Change::Allocate(new) = change {
            check_arrival(&fleet.to_spec(), &new.workload, &new.node)?;
        }
        fleet.apply(change.clone(), now).map_err(|error| error.to_string())?;
    }
    Ok(fleet)
}

/// Whether any of `changes` evicts a replica for the workload, or for another of its gang.
fn has_preempted(fleet: &ScheduledFleet, workload: &str, changes: &[Change]) -> bool {
    let gang = fleet.workload_spec(workload).unwrap().gang();
    let mut members = fleet
        .workload_specs()
        .filter(|spec| spec.name == workload || (gang.is_some() && spec.gang() == gang));
    members.any(|member| {
        let reason = format!("preempted by {} ", member.name);
        changes.iter().any(|change| match change {
            Change::Release(victim) => victim.reason.starts_with(&reason),
            _ => false,
        })
    })
}
