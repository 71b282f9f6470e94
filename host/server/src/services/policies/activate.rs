//! Switches a policy to a new version, in one commit.

use std::sync::Arc;

use billet_store::Revision;

use super::{PreparedPolicy, SeenDigests};
use crate::base::{Preconditions, Problem, limits};
use crate::services::policies::PolicyService;
use crate::state::{Event, How, Upload, Version};
use crate::writer::{JobPriority, Transaction, Writer};

/// A request to make a policy live, with the conditions on which it may go ahead.
pub struct Activation {
    pub name: String,
    pub by: String,
    pub how: How,
    pub preconditions: Preconditions,
    pub seen: SeenDigests,
    /// For a rollback, the version that is brought back and the one that it was chosen from.
    pub restores: Option<(Arc<Version>, u32)>,
    /// Of the file that it came from.
    pub fingerprint: Option<String>,
}

impl Activation {
    pub fn new(name: &str, by: &str, how: How) -> Self {
        Self {
            name: name.to_owned(),
            by: by.to_owned(),
            how,
            preconditions: Preconditions::default(),
            seen: SeenDigests::default(),
            restores: None,
            fingerprint: None,
        }
    }

    /// The caller has tried the policy as far as it sees fit. Returns the version that now serves.
    pub fn commit(
        self,
        writer: &Writer,
        policies: &PolicyService,
        prepared: PreparedPolicy,
    ) -> Result<(Arc<Version>, Revision), Problem> {
        let running = prepared.start(policies, &self.name, "live")?;
        let priority =
            if self.how == How::RolledBack { JobPriority::Rescue } else { JobPriority::High };
        let uploads = match self.how {
            How::Promoted => prepared.uploads(policies, &self.by)?,
            _ => Vec::new(),
        };
        let name = self.name.clone();
        let by = self.by.clone();
        let ((active, changed), revision) = writer.write(priority, &by, move |txn| {
            let before = txn.state.active(&self.name).cloned();
            self.seen.check(&prepared.digest, before.as_deref())?;
            self.check(txn, before.as_deref())?;
            // A policy that failed to start is started by applying it again.
            let same =
                before.as_ref().is_some_and(|before| before.pinned.digest == prepared.digest)
                    && txn.state.live.contains_key(&self.name);
            if !same {
                let version = self.next(txn, &prepared, before.as_deref());
                txn.state
                    .live
                    .insert(self.name.clone(), Arc::new(running.clone().numbered(version.version)));
                txn.emit(Event::ActivatePolicy {
                    name: self.name.clone(),
                    version: Box::new(version),
                })?;
                txn.blobs = prepared.blobs();
            }
            if self.how == How::Promoted {
                self.retire_shadow(txn, &prepared.digest, &uploads)?;
            }
            if let Some(fingerprint) = self.fingerprint.clone() {
                txn.emit(Event::NotePolicyFile { name: self.name.clone(), fingerprint })?;
            }
            let active = txn.state.active(&self.name).cloned();
            Ok((active.ok_or_else(|| Problem::no_such("policy", &self.name))?, !same))
        })?;
        if changed {
            let version = active.version;
            let digest = &active.pinned.digest;
            tracing::info!(policy = name, version, digest, by, how = ?active.how, "activated a policy");
        }
        Ok((active, revision))
    }

    /// Ends the shadow that has gone live, and makes its plugins the uploads of their names, as
    /// applying it would have. An upload that is newer than the shadow is left as it is.
    fn retire_shadow(
        &self,
        txn: &mut Transaction,
        digest: &str,
        uploads: &[Upload],
    ) -> Result<(), Problem> {
        // The shadow may have been replaced while this one had its trial.
        let shadow = txn.state.policies.get(&self.name).and_then(|history| history.shadow.clone());
        let Some(shadow) = shadow.filter(|shadow| shadow.digest == digest) else {
            return Err(Problem::conflict(
                "the shadow changed while it was being promoted; look again",
            ));
        };
        for upload in uploads {
            let is_due = match txn.state.plugins.get(&upload.name) {
                Some((_, old)) => old.digest != upload.digest && old.at <= shadow.at,
                None => true,
            };
            if is_due {
                txn.emit(Event::PutPlugin(upload.clone()))?;
            }
        }
        Problem::at_most(txn.state.plugins.len(), limits::PLUGINS, "uploaded plugins")?;
        Ok(txn.emit(Event::SetShadow { name: self.name.clone(), shadow: None })?)
    }

    /// What was true when the request was prepared must still be.
    fn check(&self, txn: &Transaction, active: Option<&Version>) -> Result<(), Problem> {
        let current = active.map(|active| active.version);
        self.preconditions.check(current.map(u64::from))?;
        if self.restores.as_ref().is_some_and(|&(_, from)| Some(from) != current) {
            return Err(Problem::conflict(
                "the policy changed while the rollback was prepared; look again",
            ));
        }
        Problem::at_most(
            txn.state.policies.len() + usize::from(active.is_none()),
            limits::POLICIES,
            "policies",
        )
    }

    fn next(
        &self,
        txn: &Transaction,
        prepared: &PreparedPolicy,
        active: Option<&Version>,
    ) -> Version {
        let current = active.map(|active| active.version);
        Version {
            version: current.unwrap_or(0) + 1,
            how: self.how,
            // A second rollback goes further back, and never returns to what the first one fled.
            previous: self.restores.as_ref().map_or(current, |(restored, _)| restored.previous),
            pinned: prepared.pinned(txn.now, txn.by),
        }
    }
}
