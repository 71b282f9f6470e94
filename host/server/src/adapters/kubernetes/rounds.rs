//! The loop that takes the cluster's changes into the fleet, and the fleet's decisions back out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_engine::spec::WorkloadSpec;
use billet_formats::kubernetes::{SYSTEM, Surroundings};

use super::books::{Edits, Entered, PassRecord, PodEdit};
use super::mirror::Batch;
use super::roster::{Due, Roster};
use super::scheduler::Scheduler;
use super::{KubernetesAdapter, KubernetesMode};
use crate::base::{Problem, Shutdown, lock};
use crate::state::State;
use crate::writer::JobPriority;

/// Everything is compared this often, which undoes edits that were made through the API.
const RESYNC: Duration = Duration::from_secs(60);
/// How often an idle loop looks for decisions that the writer has made by itself.
const POLL: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What the loop keeps from one round to the next.
struct Rounds<'a> {
    adapter: &'a KubernetesAdapter,
    roster: Roster,
    scheduler: Option<Scheduler>,
    /// Nothing while another server is the writer.
    resynced_at: Option<Instant>,
}

impl KubernetesAdapter {
    /// Runs rounds until shutdown.
    pub fn keep_mirroring(&self, shutdown: &Shutdown) {
        let surroundings = match self.settings.mode {
            KubernetesMode::Extender => Surroundings::default(),
            _ => Surroundings::whole(),
        };
        let scheduler =
            self.caller.get().map(|caller| Scheduler::new(caller.clone(), self.placement.clone()));
        let roster = Roster::new(surroundings);
        let mut rounds = Rounds { adapter: self, roster, scheduler, resynced_at: None };
        while !shutdown.has_begun() {
            self.mirror.await_changes(POLL);
            if let Err(problem) = rounds.run_one() {
                tracing::error!(%problem, "cannot mirror the cluster");
                rounds.start_over();
                std::thread::sleep(PAUSE_AFTER_FAILURE);
            }
        }
    }
}

impl Rounds<'_> {
    /// Forgets what was under way, so that it is all worked out again from the cluster.
    fn start_over(&mut self) {
        self.resynced_at = None;
        if let Some(scheduler) = &mut self.scheduler {
            scheduler.stand_down();
        }
    }

    fn run_one(&mut self) -> Result<(), Problem> {
        let KubernetesAdapter { mirror, published, writer, .. } = self.adapter;
        let state = published.current();
        if !writer.is_active() {
            // The log brings what the writer mirrors. The watches go on, ready for a takeover.
            self.start_over();
            let mut batch = mirror.next_batch(&state.fleet);
            self.roster.take_in(&mut batch);
            if batch.is_last && state.has_had_a_fleet {
                mirror.set_synced();
            }
            return Ok(());
        }
        let is_resync = self.resynced_at.is_none_or(|at| at.elapsed() > RESYNC);
        if is_resync {
            mirror.resync();
            self.resynced_at = Some(Instant::now());
        }
        let mut batch = mirror.next_batch(&state.fleet);
        let mut due = self.roster.take_in(&mut batch);
        if is_resync {
            due.budgets = Some(self.roster.budgets());
        }

        let edits = self.edits(due, &mut batch, &state);
        let mut entered = self.commit(edits, state)?;
        if batch.is_last {
            mirror.set_synced();
        }
        if let Some(pass) = entered.pass.take() {
            self.show_to_shadows(&pass);
        }
        if matches!(self.adapter.settings.mode, KubernetesMode::Observer) {
            self.adapter.observe(&batch.newly_bound, &self.roster, &entered.state);
        }
        if let Some(scheduler) = &mut self.scheduler {
            scheduler.carry_out(entered, &batch, &mut self.roster);
        }
        Ok(())
    }

    fn edits(&mut self, mut due: Due, batch: &mut Batch, state: &State) -> Edits {
        let roster = &self.roster;
        let nodes = due.nodes.iter().map(|name| (name.clone(), roster.node(name))).collect();
        let budgets = due.budgets.take();
        let entries = match &mut self.scheduler {
            Some(scheduler) => scheduler.entries(due, roster, state),
            None => {
                let entry = |name: &str| roster.foreign_entry(roster.pod(name)?);
                due.pods.into_iter().map(|name| (name.clone(), entry(&name))).collect()
            }
        };
        let assumed_pods = lock(&self.adapter.assumed_pods);
        let mut pods = Vec::new();
        for (name, entry) in entries {
            let bound = roster.pod(&name).filter(|pod| pod.node.is_some());
            pods.push(PodEdit {
                assumed: bound.and_then(|pod| assumed_pods.find(pod)),
                name,
                entry,
            });
        }
        let runs = std::mem::take(&mut batch.runs);
        let moves = self.scheduler.as_mut().map(|scheduler| scheduler.moves.take_news());
        let moves = moves.unwrap_or_default();
        Edits { nodes, pods, runs, budgets, moves, was_synced: self.adapter.mirror.is_synced() }
    }

    /// `state` is the latest, and stands for the result if there is nothing to commit.
    fn commit(&self, edits: Edits, state: Arc<State>) -> Result<Entered, Problem> {
        if edits.is_empty() && state.handoffs.is_empty() {
            let (handoffs, touched) = Default::default();
            return Ok(Entered { state, handoffs, touched, pass: None });
        }
        let assumed: Vec<_> = edits.pods.iter().filter_map(|edit| edit.assumed.clone()).collect();
        let placement = self.adapter.placement.clone();
        let work = move |txn: &mut crate::writer::Transaction| edits.enter(txn, &placement);
        let (entered, _) = self.adapter.writer.write(JobPriority::Normal, SYSTEM, work)?;
        lock(&self.adapter.assumed_pods).settle(&assumed);
        Ok(entered)
    }

    fn show_to_shadows(&self, PassRecord { before, policy_set, answer, at, time }: &PassRecord) {
        let specs =
            answer.placements.iter().filter_map(|new| before.fleet.workload_spec(&new.workload));
        let pods = specs.filter(|spec| spec.placed_for.is_some());
        let pods: Vec<Arc<WorkloadSpec>> = pods.cloned().map(Arc::new).collect();
        self.adapter.policies.observe(before, policy_set, &pods, answer, *at, *time);
    }
}
