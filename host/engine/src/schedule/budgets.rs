//! Tells which evictions the disruption budgets still allow.

use std::collections::HashMap;

use super::Pass;
use super::victims::EvictionSet;
use crate::fleet::Fleet;
use crate::model::answer::Removal;
use crate::model::budget::DisruptionBudget;
use crate::model::spec::WorkloadSpec;

/// The budgets, less what one pass has evicted so far.
pub(super) struct Budgets<'a> {
    all: &'a [DisruptionBudget],
    /// For each, how many more evictions it allows.
    left: Vec<u32>,
    /// Their indexes, by one label that each requires. That spares testing every budget on every replica.
    by_label: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// The indexes of those that require no one value.
    unindexed: Vec<usize>,
}

impl<'a> Budgets<'a> {
    pub fn new(all: &'a [DisruptionBudget], pass: &Pass) -> Self {
        let left = all.iter().map(|budget| budget.allowed).collect();
        let mut budgets = Self { all, left, by_label: HashMap::new(), unindexed: Vec::new() };
        for (index, budget) in all.iter().enumerate() {
            match budget.selector.equalities().next() {
                Some((key, value)) => budgets.by_label.entry((key, value)).or_default().push(index),
                None => budgets.unindexed.push(index),
            }
        }
        if all.is_empty() {
            return budgets;
        }
        for removal in &pass.answer.removed {
            let Some(spec) = pass.fleet().workload_spec(&removal.workload) else { continue };
            for index in budgets.covering(spec) {
                budgets.left[index] = budgets.left[index].saturating_sub(1);
            }
        }
        budgets
    }

    /// The indexes of the budgets that an eviction of `spec` would draw on.
    fn covering(&self, spec: &WorkloadSpec) -> Vec<usize> {
        if spec.terminating {
            return Vec::new();
        }
        let mut found = self.unindexed.clone();
        for (key, value) in &spec.labels {
            found.extend(self.by_label.get(&(key.as_str(), value.as_str())).into_iter().flatten());
        }
        found.retain(|&index| self.all[index].selector.picks(&spec.labels));
        found
    }

    /// Whether they allow all of these evictions together.
    pub fn allow(&self, fleet: &Fleet, victims: &[Removal]) -> bool {
        let mut drawn = HashMap::<usize, u32>::new();
        for spec in victims.iter().filter_map(|victim| fleet.workload_spec(&victim.workload)) {
            for index in self.covering(spec) {
                *drawn.entry(index).or_default() += 1;
            }
        }
        drawn.into_iter().all(|(index, count)| count <= self.left[index])
    }

    /// Drops the evictions that would overdraw a budget. They are counted off in the order that a
    /// search prefers them, so any set of the rest is allowed too.
    pub fn keep_allowed(&self, fleet: &Fleet, evictions: &mut Vec<EvictionSet>) {
        evictions.sort_by_key(|eviction| eviction.priority);
        let mut drawn = HashMap::<usize, u32>::new();
        evictions.retain(|eviction| {
            let mut with_it = drawn.clone();
            for index in eviction.workloads(fleet).flat_map(|spec| self.covering(spec)) {
                *with_it.entry(index).or_default() += 1;
            }
            let is_allowed = with_it.iter().all(|(&index, &count)| count <= self.left[index]);
            if is_allowed {
                drawn = with_it;
            }
            is_allowed
        });
    }
}
