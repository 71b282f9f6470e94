//! Slow work, off the writer's thread: snapshots, saving telemetry, reloading tokens and
//! watching the clock.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use billet_store::{Revision, Store};

use super::clock_watch::ClockWatch;
use crate::base::{Problem, Shutdown};
use crate::services::TelemetryStore;
use crate::state::{Metrics, Published};
use crate::writer::Writer;

const TICK: Duration = Duration::from_millis(250);
const TELEMETRY_EVERY: Duration = Duration::from_secs(10);
/// A snapshot is taken once a restart would have this much log to replay.
const REPLAY_COMMITS: u64 = 10_000;
const REPLAY_BYTES: u64 = 16 << 20;

/// The background thread for slow, periodic work.
pub struct Housekeeping {
    pub published: Arc<Published>,
    pub writer: Arc<Writer>,
    pub store: Arc<dyn Store>,
    pub metrics: Arc<Metrics>,
    pub telemetry: Arc<TelemetryStore>,
    /// The revision of the snapshot that the server started from.
    pub first_snapshot: Revision,
    /// How many log entries the store keeps.
    pub keep_events: u64,
}

/// The snapshot that was saved last.
struct LastSnapshot {
    revision: Revision,
    bytes: u64,
}

impl Housekeeping {
    /// Runs until shutdown, and calls `reload_tokens` at every tick.
    pub fn run(&self, shutdown: &Shutdown, reload_tokens: impl Fn()) {
        let mut clock_watch = ClockWatch::default();
        let mut last_snapshot = LastSnapshot { revision: self.first_snapshot, bytes: 0 };
        let mut telemetry_saved_at = Instant::now();
        while !shutdown.has_begun() {
            // A failure is in the log, and the next look tries again.
            _ = clock_watch.look(&self.published, &self.writer);
            reload_tokens();
            self.metrics.forget_retired();
            if self.writer.is_active() {
                let snapshot = self.snapshot_if_due(&mut last_snapshot);
                let telemetry = self.save_telemetry_if_due(&mut telemetry_saved_at);
                if snapshot.is_err() || telemetry.is_err() {
                    // The failure is in the log, and a full disk will not clear a moment later.
                    std::thread::park_timeout(TELEMETRY_EVERY);
                }
            }
            std::thread::park_timeout(TICK);
        }
    }

    fn snapshot_if_due(&self, last: &mut LastSnapshot) -> Result<(), Problem> {
        let logged = self.writer.unsnapshotted_bytes.load(Ordering::Relaxed);
        let state = self.published.current();
        let commits = state.revision.saturating_sub(last.revision);
        // For a large fleet, the log may grow as large as the snapshot before it is worth another.
        let has_many_commits = commits >= self.keep_events.min(REPLAY_COMMITS)
            && (logged >= last.bytes / 8 || last.bytes < REPLAY_BYTES);
        if !has_many_commits && logged < REPLAY_BYTES.max(last.bytes) {
            return Ok(());
        }
        let snapshot = state.snapshot()?;
        self.store.compact(&snapshot, &state.blobs())?;
        self.writer.unsnapshotted_bytes.fetch_sub(logged, Ordering::Relaxed);
        *last = LastSnapshot { revision: snapshot.revision, bytes: snapshot.body.len() as u64 };
        tracing::debug!(revision = last.revision, bytes = last.bytes, "saved a snapshot");
        Ok(())
    }

    fn save_telemetry_if_due(&self, saved_at: &mut Instant) -> Result<(), Problem> {
        if saved_at.elapsed() < TELEMETRY_EVERY {
            return Ok(());
        }
        *saved_at = Instant::now();
        self.telemetry.save()
    }
}
