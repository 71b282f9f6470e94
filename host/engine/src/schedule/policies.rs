//! Which policy judges which workload.

use std::collections::BTreeMap;

use crate::decide::decision::ScorerRunner;
use crate::decide::policy::Policy;
use crate::model::spec::WorkloadSpec;

/// The policies of one pass, each with the runner of its scorers. There is no current policy:
/// every question is asked about a workload, and is answered by that workload's own.
pub(crate) struct Policies<'a> {
    /// The first runs the main policy, which is the one that the answer names.
    runners: Vec<ScorerRunner<'a>>,
    /// The index of the runner for each name that a workload may give.
    named: BTreeMap<&'a str, usize>,
    /// The index of the runner for the workloads that give no name.
    unnamed: usize,
}

impl<'a> Policies<'a> {
    pub const MAIN: usize = 0;

    pub fn new(main: &'a Policy) -> Self {
        Self { runners: vec![ScorerRunner::new(main)], named: BTreeMap::new(), unnamed: Self::MAIN }
    }

    /// `policy` judges the workloads whose `policy` field is `name`.
    pub fn add(&mut self, name: Option<&'a str>, policy: &'a Policy) {
        let known = self.runners.iter().position(|runner| runner.policy.id == policy.id);
        let index = known.unwrap_or(self.runners.len());
        if known.is_none() {
            self.runners.push(ScorerRunner::new(policy));
        }
        if let Some(name) = name {
            self.named.insert(name, index);
        } else {
            self.unnamed = index;
        }
    }

    pub fn main(&self) -> &'a Policy {
        self.runners[Self::MAIN].policy
    }

    pub fn knows(&self, name: &str) -> bool {
        self.named.contains_key(name)
    }

    /// The index of the workload's policy. The main one stands in for a name that is not known.
    pub fn index_of(&self, spec: &WorkloadSpec) -> usize {
        match spec.policy.as_deref() {
            Some(name) => self.named.get(name).copied().unwrap_or(Self::MAIN),
            None => self.unnamed,
        }
    }

    pub fn of(&self, spec: &WorkloadSpec) -> &'a Policy {
        self.runners[self.index_of(spec)].policy
    }

    pub fn runner_of(&mut self, spec: &WorkloadSpec) -> &mut ScorerRunner<'a> {
        let index = self.index_of(spec);
        &mut self.runners[index]
    }

    /// Whether a replica of `spec` that fits nowhere may evict others.
    pub fn let_preempt(&self, spec: &WorkloadSpec) -> bool {
        self.of(spec).preemption && spec.preempts != Some(false)
    }

    /// Whether any of them has an `order`.
    pub fn have_order(&self) -> bool {
        self.runners.iter().any(|runner| runner.policy.has_order())
    }

    /// In order of index.
    pub fn into_runners(self) -> Vec<ScorerRunner<'a>> {
        self.runners
    }
}
