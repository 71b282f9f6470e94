//! Slow chores, off the writer's thread: snapshots, saving telemetry, reloading tokens and
//! watching the clock.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use billet_store::Revision;

use crate::app::App;
use crate::clock::ClockWatch;
use crate::problem::Problem;
use crate::published::Sample;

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
        let mut clock = ClockWatch::default();
        while !app.is_stopping() {
            // A failure is in the log, and the next look tries again.
            _ = clock.look(app);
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
    /// Telemetry soon comes again, so what cannot be read is passed over.
    pub fn restore_telemetry(&self) -> Result<(), Problem> {
        match self.store.telemetry() {
            Ok(Some(saved)) => self.take_in_telemetry(&saved),
            Ok(None) => {}
            Err(problem @ billet_store::Error::Damaged(_)) => {
                tracing::warn!(%problem, "going on without some stored telemetry");
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub fn take_in_telemetry(&self, body: &str) {
        if let Err(problem) = self.take_in_stored(body) {
            tracing::warn!(%problem, "going on without some stored telemetry");
        }
    }

    fn take_in_stored(&self, body: &str) -> Result<(), Problem> {
        let mut samples: Vec<Sample> = serde_json::from_str(body)?;
        // A stored sample has one metric and no window. Every server is given the same queries, so
        // its own tell the window.
        if let Some(poller) = &self.prometheus {
            for sample in &mut samples {
                sample.window = sample.metrics.keys().find_map(|metric| poller.window_of(metric));
            }
        }
        self.published.take_in(&samples).map(drop)
    }
}
