//! Slow chores, off the writer's thread: snapshots, saving telemetry and reloading tokens.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use billet_store::Revision;

use crate::app::App;
use crate::problem::Problem;

const TICK: Duration = Duration::from_millis(250);
const TELEMETRY_EVERY: Duration = Duration::from_secs(10);
/// A snapshot is taken once a restart would have this much log to replay.
const REPLAY_COMMITS: u64 = 10_000;
const REPLAY_BYTES: u64 = 16 << 20;

pub struct Housekeeping {
    snapshot: Revision,
    snapshot_bytes: u64,
    snapshot_every: u64,
    telemetry_saved: Instant,
}

impl Housekeeping {
    pub fn new(snapshot: Revision, keep_events: u64) -> Self {
        Self {
            snapshot,
            snapshot_bytes: 0,
            snapshot_every: keep_events.min(REPLAY_COMMITS),
            telemetry_saved: Instant::now(),
        }
    }

    pub fn run(mut self, app: &App) {
        while !app.is_stopping() {
            app.access.reload();
            app.metrics.forget_retired();
            if app.is_writer() && self.snapshot(app).and(self.telemetry(app)).is_err() {
                // The failure is in the log, and a full disk will not have cleared a moment later.
                std::thread::park_timeout(TELEMETRY_EVERY);
            }
            std::thread::park_timeout(TICK);
        }
    }

    fn snapshot(&mut self, app: &App) -> Result<(), Problem> {
        let logged = app.writer.unsnapshotted_bytes.load(Ordering::Relaxed);
        let state = app.published.current();
        // For a large fleet, the log may grow as large as the snapshot before it is worth another.
        let many = state.revision.saturating_sub(self.snapshot) >= self.snapshot_every
            && (logged >= self.snapshot_bytes / 8 || self.snapshot_bytes < REPLAY_BYTES);
        if !many && logged < REPLAY_BYTES.max(self.snapshot_bytes) {
            return Ok(());
        }
        let snapshot = state.snapshot()?;
        app.store.compact(&snapshot, &state.blobs())?;
        app.writer.unsnapshotted_bytes.fetch_sub(logged, Ordering::Relaxed);
        (self.snapshot, self.snapshot_bytes) = (snapshot.revision, snapshot.body.len() as u64);
        tracing::debug!(
            revision = snapshot.revision,
            bytes = snapshot.body.len(),
            "saved a snapshot"
        );
        Ok(())
    }

    fn telemetry(&mut self, app: &App) -> Result<(), Problem> {
        if self.telemetry_saved.elapsed() < TELEMETRY_EVERY {
            return Ok(());
        }
        self.telemetry_saved = Instant::now();
        save_telemetry(app)
    }
}

pub fn save_telemetry(app: &App) -> Result<(), Problem> {
    if app.published.set_unsaved(false) {
        let saved = app.store.save_telemetry(&serde_json::to_string(&app.published.samples())?);
        saved.inspect_err(|_| _ = app.published.set_unsaved(true))?;
    }
    Ok(())
}

impl App {
    pub fn restore_telemetry(&self) -> Result<(), Problem> {
        self.store.telemetry()?.iter().for_each(|saved| self.take_in_telemetry(saved));
        Ok(())
    }

    /// Telemetry soon comes again, so what cannot be read is passed over.
    pub fn take_in_telemetry(&self, body: &str) {
        let samples = serde_json::from_str::<Vec<_>>(body).map_err(Problem::from);
        if let Err(problem) = samples.and_then(|samples| self.published.take_in(&samples)) {
            tracing::warn!(%problem, "going on without some stored telemetry");
        }
    }
}
