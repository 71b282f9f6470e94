//! The writer's thread, while another server is the writer.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use billet_store::postgres::{News, Position};
use billet_store::{Entry, Error};

use super::Replication;
use crate::base::{Problem, Shutdown};
use crate::services::policies::PolicyService;
use crate::services::{Heartbeats, TelemetryStore};
use crate::state::{Event, Published, State};
use crate::writer::Writer;

/// The log is looked at this often even with no notification, which is also how a lapsed lease is
/// found.
const POLL: Duration = Duration::from_millis(250);
const UPLOADS_EVERY: Duration = Duration::from_millis(250);

/// Applies the writer's log to this server's state, and takes over when the lease is free.
pub struct Follower {
    pub replication: Arc<Replication>,
    pub published: Arc<Published>,
    pub writer: Arc<Writer>,
    pub policies: Arc<PolicyService>,
    pub heartbeats: Arc<Heartbeats>,
    pub telemetry: Arc<TelemetryStore>,
    pub shutdown: Arc<Shutdown>,
}

impl Follower {
    /// Follows and writes by turns, until shutdown.
    pub fn follow_or_write(&self, run_writer: impl Fn()) {
        let mut position = Position::at(self.published.current().revision);
        let mut trouble = None;
        while !self.shutdown.has_begun() {
            match self.step(&mut position) {
                Ok(is_vacant) => {
                    trouble = None;
                    if is_vacant
                        && !self.shutdown.has_begun()
                        && self.replication.store.claim(&mut position).unwrap_or(false)
                    {
                        self.write(&run_writer, &mut position);
                    }
                }
                Err(problem) => {
                    if self.replication.outage().is_none()
                        && trouble.as_ref() != Some(&problem.detail)
                    {
                        tracing::warn!(%problem, "cannot follow the log");
                    }
                    trouble = Some(problem.detail);
                    std::thread::sleep(POLL);
                }
            }
            self.writer.note_role();
            self.replication.store.wait(POLL);
        }
    }

    fn write(&self, run_writer: impl Fn(), position: &mut Position) {
        tracing::info!(revision = position.revision, "became the writer");
        self.heartbeats.start_over();
        self.replication.check_in_now();
        run_writer();
        position.revision = self.published.current().revision;
        if !self.shutdown.has_begun() {
            tracing::warn!(revision = position.revision, "no longer the writer");
        }
    }

    /// Catches up. Returns whether the lease is there for the taking.
    fn step(&self, position: &mut Position) -> Result<bool, Problem> {
        while !self.shutdown.has_begun() {
            let asked = Instant::now();
            let News { entries, is_all, telemetry, term, is_vacant, position: next } =
                match self.replication.store.follow(position) {
                    Err(error @ (Error::Compacted { .. } | Error::Rewound(_))) => {
                        tracing::warn!(%error, "loading the store anew");
                        *position = self.reload()?;
                        continue;
                    }
                    news => news?,
                };
            if !entries.is_empty() {
                self.apply(&entries)?;
            }
            *position = next;
            for body in &telemetry {
                self.telemetry.take_in(body);
            }
            if is_all {
                self.replication.note_current(asked);
                if !is_vacant
                    && self
                        .replication
                        .view
                        .borrow()
                        .writer
                        .as_ref()
                        .is_none_or(|lease| lease.term != term)
                {
                    self.replication.check_in_now();
                }
                return Ok(is_vacant);
            }
        }
        Ok(false)
    }

    fn apply(&self, entries: &[Entry]) -> Result<(), Problem> {
        let mut state = self.published.begin();
        let mut declared = Vec::new();
        let mut has_new_policy = false;
        for entry in entries {
            for event in state.replay(entry)?.changes {
                match event {
                    Event::Fleet(billet_engine::Change::PutNode(node)) => declared.push(node.name),
                    Event::ActivatePolicy { .. } | Event::SetShadow { .. } => has_new_policy = true,
                    _ => {}
                }
            }
        }
        // Until then the old state serves, so that a revision means the same on every server.
        if has_new_policy {
            self.policies.start_stored_policies(&mut state)?;
        }
        self.published.publish(state, &declared);
        let bytes = entries.iter().map(|entry| entry.body.len() as u64).sum();
        self.writer.unsnapshotted_bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    fn reload(&self) -> Result<Position, Problem> {
        let (mut state, _) = State::load(&*self.replication.store)?;
        self.policies.start_stored_policies(&mut state)?;
        let position = Position::at(state.revision);
        self.published.forget_telemetry();
        self.published.publish(state, &[]);
        self.telemetry.restore().map(|()| position)
    }

    /// Compiles each new upload ahead of the policy that will use it, since following stops for
    /// that.
    pub fn keep_compiling_uploads(&self) {
        let mut seen = self.published.current().revision;
        while !self.shutdown.has_begun() {
            std::thread::sleep(UPLOADS_EVERY);
            let (revision, plugins) = {
                let state = self.published.current();
                (state.revision, state.plugins.clone())
            };
            for (_, upload) in plugins
                .values()
                .filter(|(uploaded_in, _)| *uploaded_in > seen && !self.writer.is_active())
            {
                // A failure is reported when a policy needs it.
                _ = self
                    .policies
                    .blob(&upload.digest)
                    .map(|bytes| self.policies.catalog.compile(&bytes));
            }
            seen = revision;
        }
    }
}
