//! One job's changes, on its own copy of the state.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use billet_engine::answer::{Answer, Placement, Removal};
use billet_engine::spec::AllocationSpec;
use billet_engine::{Change, ChangeError, Explain, Placer, Timestamp};
use billet_store::{AuditId, AuditRow, Decision, DecisionId, Entry, Revision};

use super::audit::{self, Action, AuditEntry, AuditRecord, Kind};
use super::{DecisionRecord, PendingBatch};
use crate::base::{Problem, clock, limits};
use crate::state::{Commit, DEFAULT_POLICY, Event, PolicySet, RunningPolicy, State};

/// A job that has run this long gives way to a rescue.
pub(super) const GRACE: Duration = Duration::from_millis(100);

/// A job's own copy of the state, and the events that it has applied to it. Nothing of it is kept
/// unless the job succeeds.
pub struct Transaction<'a> {
    /// Change it through [`Transaction::emit`], but for what the log does not hold.
    pub state: State,
    pub now: Timestamp,
    pub by: &'a str,
    pub blobs: Vec<(String, Arc<[u8]>)>,
    /// Nodes that were declared, even if only their metrics changed.
    pub declared_nodes: Vec<String>,
    /// How long a pass that can be taken up again may decide for, if that is less than usual.
    pub slice: Option<Duration>,
    /// Whether a pass has used up its slice.
    pub was_cut_short: bool,
    /// What the audit trail is to say beyond what the events show.
    pub audit: Vec<AuditEntry>,
    events: Vec<Event>,
    decisions: Vec<Decision>,
    made_room: bool,
    /// The audit trail of a backup that has been restored.
    restored: Option<Vec<AuditRow>>,
    waiting_rescues: &'a AtomicUsize,
    /// Whether it failed only to let a rescue run, and so must be run again.
    pub(super) gave_way: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(waiting_rescues: &'a AtomicUsize, state: State, by: &'a str) -> Self {
        Self {
            waiting_rescues,
            state,
            now: clock::now(),
            by,
            blobs: Vec::new(),
            declared_nodes: Vec::new(),
            slice: None,
            was_cut_short: false,
            audit: Vec::new(),
            events: Vec::new(),
            decisions: Vec::new(),
            made_room: false,
            restored: None,
            gave_way: false,
        }
    }

    /// The revision that its changes will have.
    pub fn revision(&self) -> Revision {
        self.state.revision + 1
    }

    pub fn has_changes(&self) -> bool {
        !self.events.is_empty()
    }

    /// Applies an event to the state, and adds it to the commit.
    pub fn emit(&mut self, event: Event) -> Result<(), ChangeError> {
        self.state.apply(&event, self.revision(), self.now)?;
        self.made_room |= matches!(
            event,
            Event::ActivatePolicy { .. }
                | Event::Fleet(
                    Change::PutNode(_)
                        | Change::Release(_)
                        | Change::EndMove(_)
                        | Change::PutWorkload(_)
                        | Change::RemoveWorkload(_)
                        | Change::PutQueue(_)
                )
        );
        self.events.push(event);
        Ok(())
    }

    pub fn change(&mut self, change: Change) -> Result<(), ChangeError> {
        self.emit(Event::Fleet(change))
    }

    /// Takes replicas off their nodes, saying why.
    pub fn release(
        &mut self,
        allocations: Vec<AllocationSpec>,
        reason: &str,
    ) -> Result<Vec<Removal>, ChangeError> {
        let mut removed = Vec::new();
        for mut allocation in allocations.into_iter().rev() {
            // Called back first, so that an agent is told of each node.
            if allocation.is_migrating() {
                removed.extend(self.end_move(&allocation, false, reason)?);
                allocation.node = allocation.migrating_from.take().unwrap_or(allocation.node);
            }
            let removal = allocation.removal(reason);
            self.change(removal.clone().into_change())?;
            removed.push(removal);
        }
        Ok(removed)
    }

    /// A migration that succeeds leaves its old node, and one that fails its new one.
    pub fn end_move(
        &mut self,
        migration: &AllocationSpec,
        success: bool,
        reason: &str,
    ) -> Result<Option<Removal>, ChangeError> {
        let end = migration.move_end(success, reason);
        let removal =
            end.leaves.clone().map(|node| Removal { node, ..migration.clone().removal(reason) });
        self.change(Change::EndMove(end))?;
        Ok(removal)
    }

    /// Removes a workload, with an event for each replica so that agents see where it ran.
    pub fn remove_workload(
        &mut self,
        name: &str,
        reason: &str,
    ) -> Result<Vec<Removal>, ChangeError> {
        let removed = self.release(self.state.fleet.allocations(name).collect(), reason)?;
        self.change(Change::RemoveWorkload(name.to_owned()))?;
        Ok(removed)
    }

    /// Runs a pass, and keeps its changes and its decisions.
    ///
    /// If it is cut short, `partial` keeps what was decided; otherwise the job fails.
    pub fn pass(
        &mut self,
        policy_set: &PolicySet,
        explain: Explain,
        partial: bool,
        run: impl FnOnce(Placer) -> Result<Answer, ChangeError>,
    ) -> Result<Answer, Problem> {
        let started = Instant::now();
        let waiting_rescues = self.waiting_rescues;
        let mut changes = Vec::new();
        let mut late = false;
        let mut gave_way = false;
        let slice = self.slice.filter(|_| partial);
        let mut first_decision = None;
        let mut is_cut = false;
        let mut go_on = || {
            let elapsed = started.elapsed();
            late = elapsed > limits::PASS_TIME;
            gave_way = elapsed > GRACE && waiting_rescues.load(Ordering::Relaxed) > 0;
            // Lining up is repeated in each part, so a part decides for at least as long.
            let lining_up = *first_decision.get_or_insert(elapsed);
            is_cut = slice.is_some_and(|slice| elapsed > lining_up + slice.max(lining_up));
            !late && !gave_way && !is_cut
        };
        // A stored decision always has the winner's points, whatever the client asked to see.
        let kept = if explain == Explain::Best(0) { Explain::Best(1) } else { explain };
        let before = self.state.fleet.clone();
        let revision = self.revision();
        let placer = policy_set.placer(&mut self.state.fleet, self.now).explaining(kept);
        let mut answer = run(placer.watched(&mut go_on).recording(&mut changes))?;
        self.was_cut_short |= is_cut;
        if (late || gave_way) && !partial {
            self.gave_way = gave_way;
            return Err(Problem::too_slow());
        }

        for change in changes {
            self.state.follow(&change, revision);
            self.made_room |= match &change {
                Change::PutWorkload(spec) => before
                    .workload_spec(&spec.name)
                    .is_some_and(|old| old.requests != spec.requests),
                change => matches!(change, Change::Release(_) | Change::Reserve { .. }),
            };
            self.events.push(Event::Fleet(change));
        }
        self.keep_decisions(policy_set, &mut answer)?;
        self.state.note_handoffs(&answer);
        if explain != kept {
            for placement in &mut answer.placements {
                placement.candidates.clear();
            }
        }
        Ok(answer)
    }

    fn keep_decisions(
        &mut self,
        policy_set: &PolicySet,
        answer: &mut Answer,
    ) -> Result<(), Problem> {
        for placement in &mut answer.placements {
            let policy = placement.policy.as_ref().unwrap_or(&answer.policy);
            let running = policy_set.running(&policy.name);
            self.keep_decision(placement, running)?;
        }
        Ok(())
    }

    /// Gives a placement its id, and stores it as a decision.
    pub fn keep_decision(
        &mut self,
        placement: &mut Placement,
        running: &RunningPolicy,
    ) -> Result<(), Problem> {
        placement.id = Some(DecisionId(self.revision(), self.decisions.len() as u32).to_string());
        self.decisions.push(DecisionRecord::new(placement, running, self).stored()?);
        Ok(())
    }

    /// Stores a decision for a placement that scored no nodes, such as a plan's move or a failover.
    /// So every replica that Billet has placed has a decision that says why it is where it is.
    pub fn keep_unscored_decision(&mut self, mut placement: Placement) -> Result<(), Problem> {
        let spec = self.state.fleet.workload_spec(&placement.workload);
        let own = spec.and_then(|spec| self.state.live.get(spec.policy.as_ref()?));
        match own.or(self.state.live.get(DEFAULT_POLICY)).cloned() {
            Some(running) => self.keep_decision(&mut placement, &running),
            None => Ok(()),
        }
    }

    /// Puts a backup in place of everything. The job must be
    /// [`Exclusive`](super::JobPriority::Exclusive).
    pub fn restore(&mut self, state: State, decisions: Vec<Decision>, audit: Vec<AuditRow>) {
        // Revisions never go back, so an agent that follows the events is told to start over.
        self.state = State { revision: self.state.revision.max(state.revision) + 1, ..state };
        self.decisions = decisions;
        self.restored = Some(audit);
        self.audit.push(AuditEntry::new(Action::Restore, Kind::Server, ""));
        self.made_room = true;
    }

    /// Notes in the batch which nodes were given replicas, and how long those had waited.
    fn note_placements(&self, batch: &mut PendingBatch) {
        for event in &self.events {
            match event {
                Event::Fleet(Change::Allocate(new)) if new.placed_at == Some(self.now) => {
                    batch.placed.insert((new.node.clone(), self.now));
                    let spec = self.state.fleet.workload_spec(&new.workload);
                    if let Some(spec) =
                        spec.filter(|spec| spec.source.is_none() && spec.stand_in.is_none())
                    {
                        let since = batch.state.fleet.waiting_since(&spec.name).unwrap_or(self.now);
                        batch.waits.push((spec.queue().to_owned(), self.now.since(since)));
                    }
                }
                Event::Fleet(Change::Move(moved)) if moved.to != moved.from => {
                    batch.placed.insert((moved.to.clone(), self.now));
                }
                _ => {}
            }
        }
    }

    /// Adds its changes to the batch as one revision, or as none if it has no events.
    pub(super) fn finish(mut self, batch: &mut PendingBatch) -> Result<Revision, Problem> {
        self.note_placements(batch);
        let mut entries = audit::entries(&batch.state, &self.state, &self.events);
        entries.append(&mut self.audit);
        if !self.events.is_empty() {
            let revision = self.revision();
            let commit =
                Commit { revision, at: self.now, by: self.by.to_owned(), changes: self.events };
            batch.records.entries.push(Entry { revision, body: serde_json::to_string(&commit)? });
            self.state.revision = revision;
        }
        for (place, entry) in (0..).zip(entries) {
            let id = AuditId { at_ms: self.now.unix_ms(), revision: self.state.revision, place };
            batch.records.audit.push(AuditRecord::new(entry, id, self.by).stored()?);
        }
        batch.records.decisions.append(&mut self.decisions);
        batch.records.blobs.append(&mut self.blobs);
        batch.declared_nodes.append(&mut self.declared_nodes);
        batch.made_room |= self.made_room;
        if let Some(trail) = self.restored {
            batch.restored = true;
            batch.records.audit.extend(trail);
        }
        batch.state = self.state;
        Ok(batch.state.revision)
    }
}
