//! Declares the queues of the file that `--queues` names. Only the writer can.

use std::path::PathBuf;
use std::time::Duration;

use billet_engine::spec::QueueSpec;
use billet_formats::{Document, Source};
use serde::Deserialize;

use super::queues::declare_queues;
use crate::base::{Problem, Shutdown};
use crate::state::{Metrics, Published};
use crate::writer::{JobPriority, Writer};

const POLL: Duration = Duration::from_millis(400);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    queues: Vec<QueueSpec>,
}

/// What the file holds, or why it cannot be read.
type Content = Result<Vec<QueueSpec>, String>;

/// Applies `--queues` once, and with `--watch` again whenever the file changes.
pub struct QueueFile {
    path: PathBuf,
    watch: bool,
    /// The content that was last applied or refused.
    settled: Option<Content>,
}

impl QueueFile {
    pub fn new(path: PathBuf, watch: bool) -> Self {
        Self { path, watch, settled: None }
    }

    fn read(&self) -> Content {
        let source = Source::open(&self.path).map_err(|error| error.to_string())?;
        let written = Document::parse(&source).and_then(|document| document.read::<Written>());
        written.map(|written| written.queues).map_err(|error| error.to_string())
    }

    /// A refusal is an error only if the store has no queues from before to go on with.
    pub fn apply_first(
        &mut self,
        published: &Published,
        writer: &Writer,
        metrics: &Metrics,
    ) -> Result<(), Problem> {
        if !writer.is_active() {
            return Ok(());
        }
        let applied = self.apply(self.read(), writer, metrics);
        if published.current().queues.is_empty() { applied } else { Ok(()) }
    }

    /// A change must hold still for one poll, since half of a file may well be valid.
    pub fn run(mut self, writer: &Writer, metrics: &Metrics, shutdown: &Shutdown) {
        let mut last = self.read();
        while !shutdown.has_begun() && (self.watch || self.settled.is_none()) {
            std::thread::sleep(POLL);
            let content = self.read();
            if content == last && self.settled.as_ref() != Some(&content) && writer.is_active() {
                _ = self.apply(last, writer, metrics);
            }
            last = content;
        }
    }

    fn apply(
        &mut self,
        content: Content,
        writer: &Writer,
        metrics: &Metrics,
    ) -> Result<(), Problem> {
        let by = self.path.display().to_string();
        let applied = content.clone().map_err(Problem::bad_request).and_then(|queues| {
            writer.write(JobPriority::Normal, &by, move |txn| declare_queues(txn, &queues))
        });
        metrics.refused_queues.set(applied.is_err().into());
        if let Err(problem) = &applied {
            tracing::warn!(file = by, %problem, "did not apply the file of queues");
        }
        // A store that was away is tried again.
        if !applied.as_ref().is_err_and(|problem| problem.status >= 500) {
            self.settled = Some(content);
        }
        applied.map(drop)
    }
}
