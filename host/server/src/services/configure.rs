//! Puts the policies that `--policy` names into the store. Only the writer can.

use std::sync::Arc;
use std::time::Duration;

use super::SERVER_ACTOR;
use crate::base::{Problem, Shutdown};
use crate::services::policies::{Activation, PolicyFiles, PolicyService};
use crate::state::{DEFAULT_POLICY, How, Published};
use crate::writer::Writer;

const POLL: Duration = Duration::from_millis(400);

/// Applies `--policy` once, and with `--watch` again whenever its files change.
pub struct PolicyConfigurer {
    published: Arc<Published>,
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    /// The value of `--policy`.
    source: Option<String>,
    watch: bool,
    /// The preset that becomes `default` if nothing else does.
    first_preset: &'static str,
    /// Present once `--policy` has been applied.
    files: Option<PolicyFiles>,
    is_done: bool,
}

impl PolicyConfigurer {
    pub fn new(
        published: Arc<Published>,
        writer: Arc<Writer>,
        policies: Arc<PolicyService>,
        source: Option<String>,
        watch: bool,
        first_preset: &'static str,
    ) -> Self {
        Self {
            published,
            writer,
            policies,
            source,
            watch,
            first_preset,
            files: None,
            is_done: false,
        }
    }

    /// Returns once there is a default policy, whichever server has set it up.
    pub fn ensure_default(&mut self) -> Result<(), Problem> {
        loop {
            if self.writer.is_active() {
                return self.apply();
            }
            if self.writer.has_role()
                && self.published.current().policies.contains_key(DEFAULT_POLICY)
                && !self.writer.is_active()
            {
                self.warn_of_unreadable_files();
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Watches the files. A server that began as a follower applies its flags here, when it first
    /// becomes the writer.
    pub fn run(mut self, shutdown: &Shutdown) {
        while !shutdown.has_begun() && (self.watch || !self.is_done) {
            std::thread::sleep(POLL);
            if !self.writer.is_active() {
                continue;
            }
            if self.is_done
                && let Some(files) = &mut self.files
            {
                files.sync(&self.published, &self.writer, &self.policies, false);
            } else if let Err(problem) = self.apply() {
                tracing::error!(%problem, "cannot set up the default policy");
            }
        }
    }

    /// Applies `--policy`, and makes sure that there is a `default`.
    fn apply(&mut self) -> Result<(), Problem> {
        self.files = self.source.clone().map(PolicyFiles::new);
        let refusals = match &mut self.files {
            Some(files) => files.sync(&self.published, &self.writer, &self.policies, true),
            None => Vec::new(),
        };
        let state = self.published.current();
        if !state.policies.contains_key(DEFAULT_POLICY) {
            // With no last good version to fall back on, any other policy would be a surprise.
            if let Some((_, problem)) = refusals.iter().find(|(name, _)| name == DEFAULT_POLICY) {
                return Err(problem.clone());
            }
            let prepared = self.policies.prepare_preset(&state, self.first_preset)?;
            Activation::new(DEFAULT_POLICY, SERVER_ACTOR, How::Configured).commit(
                &self.writer,
                &self.policies,
                prepared,
            )?;
        }
        self.is_done = refusals.is_empty() || self.writer.is_active();
        Ok(())
    }

    /// Lets a mistake in a follower's files show at its start, and not only at a later failover.
    fn warn_of_unreadable_files(&self) {
        let Some(source) = &self.source else { return };
        for (policy, error) in PolicyFiles::new(source.clone()).unreadable() {
            tracing::warn!(policy, error, "will not be able to activate a policy file");
        }
    }
}
