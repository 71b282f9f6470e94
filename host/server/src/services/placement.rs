//! Chooses the policies that a pass runs with, and runs the passes that nobody asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::spec::WorkloadSpec;
use billet_engine::waiting::Wait;
use billet_engine::{Explain, PassOptions, Span};

use super::SERVER_ACTOR;
use crate::base::{Problem, TimeLimit, clock, limits};
use crate::services::policies::PolicyService;
use crate::services::{Heartbeats, rebalancer};
use crate::state::{Caller, DEFAULT_POLICY, Event, PolicySet, RunningPolicy, State};
use crate::writer::Transaction;

/// Sets up the engine's placement passes for a state.
pub struct PlacementService {
    pub policies: Arc<PolicyService>,
    pub heartbeats: Arc<Heartbeats>,
    /// How long a batch workload is kept once it has finished.
    pub keep_finished: Span,
    /// Whether a drain moves pods too.
    pub drains_pods: bool,
}

impl PlacementService {
    /// For a request about `workloads`, whose answer names `policy`. It fails if any of those
    /// cannot run. Another workload's policy that cannot run only costs that workload its turn.
    pub fn policy_set<'a>(
        &self,
        state: &State,
        policy: Option<&str>,
        workloads: impl Iterator<Item = &'a WorkloadSpec>,
    ) -> Result<PolicySet, Problem> {
        let mut policy_set =
            self.policy_set_for_fleet(state, self.policies.running(state, policy)?);
        for name in workloads.filter_map(|workload| workload.policy.as_ref()) {
            if !policy_set.named.contains_key(name) {
                policy_set.named.insert(name.clone(), self.policies.running(state, Some(name))?);
            }
        }
        Ok(policy_set)
    }

    /// For a pass over every workload, which goes ahead even if `default` cannot run.
    pub fn policy_set_for_all(&self, state: &State) -> Result<PolicySet, Problem> {
        let main = match self.policies.running(state, None) {
            Ok(default) => default,
            Err(_) => self.policies.running(state, Some("preset:default"))?,
        };
        Ok(self.policy_set_for_fleet(state, main))
    }

    /// For working out a plan, which also weighs mirrored workloads to say which of them should
    /// move.
    pub fn policy_set_for_plan(&self, state: &State) -> Result<PolicySet, Problem> {
        let mut policy_set = self.policy_set_for_all(state)?.for_query();
        for name in state.fleet.workload_specs().filter_map(|workload| workload.policy.as_ref()) {
            if !policy_set.named.contains_key(name)
                && let Ok(running) = self.policies.running(state, Some(name))
            {
                policy_set.named.insert(name.clone(), running);
            }
        }
        Ok(policy_set)
    }

    /// For workloads that are already declared. `default` is needed only if one of them uses it.
    pub fn policy_set_for_stored<'a>(
        &self,
        state: &State,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<PolicySet, Problem> {
        let specs: Vec<_> = names.filter_map(|name| state.fleet.workload_spec(name)).collect();
        let all_named = specs.iter().all(|spec| spec.policy.is_some());
        let main = match specs.first() {
            Some(first) if all_named => first.policy.as_deref(),
            _ => None,
        };
        self.policy_set(state, main, specs.iter().copied())
    }

    fn policy_set_for_fleet(&self, state: &State, main: Arc<RunningPolicy>) -> PolicySet {
        let mut restraint = PassOptions {
            paused: state.paused,
            tracks_moves: true,
            budgets: state.budgets.clone(),
            drains_by_eviction: self.drains_pods,
            has_queued_moves: !state.queued_moves.moves.is_empty(),
            ..PassOptions::default()
        };
        if self.heartbeats.is_holding_off() {
            restraint.spared = state.silenced.keys().map(|node| node.to_string()).collect();
        }
        let default = self.policies.running(state, Some(DEFAULT_POLICY)).ok();
        if default.is_none() {
            restraint.unrunnable.push(None);
        }
        let mut named = BTreeMap::new();
        for name in state.fleet.policies_named() {
            match self.policies.running(state, Some(name)) {
                Ok(running) => _ = named.insert(name.to_owned(), running),
                Err(_) => restraint.unrunnable.push(Some(name.to_owned())),
            }
        }
        PolicySet { main, default, named, restraint, caller: Caller::Live }
    }

    /// Places what is pending and evicts what no longer belongs, then starts the queued moves that
    /// can start. With `timers`, it also acts on the engine's timers.
    pub fn reconcile(&self, txn: &mut Transaction, timers: bool) -> Result<(), Problem> {
        let policy_set = self.policy_set_for_all(&txn.state)?;
        txn.pass(&policy_set, Explain::default(), true, |placer| Ok(placer.reconcile(timers)))?;
        rebalancer::start_queued_moves(txn, self)?;
        Ok(())
    }

    /// Gives the workloads that wait at `priority` or above the turn that they may be owed. Upkeep
    /// would do so too, but it backs off under load, and a newcomer must not get there first.
    pub fn serve_waiters(&self, txn: &mut Transaction, priority: i32) -> Result<(), Problem> {
        if !txn.state.fleet.may_owe_turn_at(priority) {
            return Ok(());
        }
        let policy_set = self.policy_set_for_all(&txn.state)?;
        // These decisions are Billet's own, and not those of whoever sent the newcomer.
        let caller = std::mem::replace(&mut txn.by, SERVER_ACTOR);
        let served =
            txn.pass(&policy_set, Explain::default(), true, |placer| Ok(placer.reconcile(false)));
        txn.by = caller;
        served.map(drop)
    }

    /// Why each of `names` that lacks a replica waits, and for how long. It is a query, and is not
    /// for the writer's thread. It gives nothing if no policy can run.
    pub fn waits<'a>(
        &self,
        state: &State,
        names: impl Iterator<Item = &'a str>,
    ) -> BTreeMap<String, Wait> {
        let mut names = names.peekable();
        if names.peek().is_none() {
            return BTreeMap::new();
        }
        let Ok(policy_set) = self.policy_set_for_all(state) else { return BTreeMap::new() };
        let mut fleet = state.fleet.clone();
        let mut limit = TimeLimit::of(limits::REASON_TIME);
        let mut go_on = || limit.go_on();
        policy_set.for_query().placer(&mut fleet, clock::now()).watched(&mut go_on).waits(names)
    }

    /// Counts a workload's `ttl`, or the time that a finished one is kept, from now.
    pub fn renew_expiry(&self, txn: &mut Transaction, workload: &str) -> Result<(), Problem> {
        let ttl = txn.state.fleet.workload_spec(workload).and_then(|spec| spec.ttl);
        let kept = txn.state.fleet.is_finished(workload).then_some(self.keep_finished);
        let at = ttl.into_iter().chain(kept).min().map(|span| txn.now + span);
        if txn.state.workloads.get(workload).is_some_and(|declared| declared.expires_at != at) {
            txn.emit(Event::SetExpiry { workload: workload.to_owned(), at })?;
        }
        Ok(())
    }
}
