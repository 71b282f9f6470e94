//! Saves and restores telemetry, which is kept beside the log and not in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::Span;
use billet_store::Store;

use crate::base::Problem;
use crate::state::{Published, Sample};

/// Carries samples between the published state and the store.
pub struct TelemetryStore {
    pub published: Arc<Published>,
    pub store: Arc<dyn Store>,
    /// For each metric that a feed fills, how far back the feed averages.
    pub windows: BTreeMap<String, Span>,
}

impl TelemetryStore {
    /// Saves all telemetry, if any has changed since it was last saved.
    pub fn save(&self) -> Result<(), Problem> {
        if !self.published.set_unsaved(false) {
            return Ok(());
        }
        let body = serde_json::to_string(&self.published.samples())?;
        if let Err(error) = self.store.save_telemetry(&body) {
            self.published.set_unsaved(true);
            return Err(error.into());
        }
        Ok(())
    }

    /// Loads what was saved. Telemetry soon comes again, so what is damaged is passed over.
    pub fn restore(&self) -> Result<(), Problem> {
        match self.store.telemetry() {
            Ok(Some(saved)) => self.take_in(&saved),
            Ok(None) => {}
            Err(problem @ billet_store::Error::Damaged(_)) => {
                tracing::warn!(%problem, "going on without some stored telemetry");
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Publishes samples that came from the store, or warns if they cannot be read.
    pub fn take_in(&self, body: &str) {
        if let Err(problem) = self.try_take_in(body) {
            tracing::warn!(%problem, "going on without some stored telemetry");
        }
    }

    fn try_take_in(&self, body: &str) -> Result<(), Problem> {
        let mut samples: Vec<Sample> = serde_json::from_str(body)?;
        // A stored sample has one metric and no window. Every server is given the same queries, so
        // its own tell the window.
        for sample in &mut samples {
            sample.window =
                sample.metrics.keys().find_map(|metric| self.windows.get(metric)).copied();
        }
        self.published.take_in(&samples)?;
        Ok(())
    }
}
