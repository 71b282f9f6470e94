//! One policy, ready to score.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::policy::Policy;

use crate::state::{Caller, Monitor};

/// A policy that is serving, with its scorers under watch.
#[derive(Clone)]
pub struct RunningPolicy {
    /// For live decisions.
    pub policy: Policy,
    /// The same policy, whose faults count against queries alone.
    pub for_queries: Policy,
    /// The digest of each scorer's component.
    pub plugins: BTreeMap<String, String>,
    pub monitors: Vec<Arc<Monitor>>,
}

impl RunningPolicy {
    /// A policy that is no stored version, and has no health of its own to show.
    pub fn unwatched(policy: Policy) -> Self {
        Self { for_queries: policy.clone(), policy, plugins: BTreeMap::new(), monitors: Vec::new() }
    }

    pub fn policy_for(&self, caller: Caller) -> &Policy {
        match caller {
            Caller::Live => &self.policy,
            Caller::Query => &self.for_queries,
        }
    }

    pub fn numbered(mut self, version: u32) -> Self {
        self.policy.id.version = Some(version);
        self.for_queries.id.version = Some(version);
        self
    }
}
