//! What is remembered of a replica's failed moves, so that the next try is later and elsewhere.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Span, Timestamp, limits};

/// The wait doubles with each failure in a row.
const FIRST_WAIT_SECONDS: u32 = 1;
const LONGEST_WAIT_SECONDS: u32 = 300;
const REMEMBERED_FOR: Span = Span::from_seconds(3600);

/// The moves of one replica that have failed since its last that succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FailedMoves {
    /// When the last one failed.
    pub at: Timestamp,
    /// The node that each was to, the latest last.
    pub to: Vec<String>,
}

impl FailedMoves {
    /// `earlier`, and one more move to `node` that has failed `now`.
    pub(crate) fn adding(earlier: Option<&Self>, node: String, now: Timestamp) -> Self {
        let mut to = earlier.map_or(Vec::new(), |earlier| earlier.recent_nodes(now).to_vec());
        to.push(node);
        to.drain(..to.len().saturating_sub(limits::FAILED_MOVES_REMEMBERED));
        Self { at: now, to }
    }

    /// When the next move may start.
    pub(crate) fn retry_at(&self) -> Timestamp {
        let doublings = self.to.len().saturating_sub(1).min(16);
        self.at + Span::from_seconds(LONGEST_WAIT_SECONDS.min(FIRST_WAIT_SECONDS << doublings))
    }

    /// The nodes that the next move should avoid, the latest last.
    pub(crate) fn recent_nodes(&self, now: Timestamp) -> &[String] {
        if now.since(self.at) < REMEMBERED_FOR { &self.to } else { &[] }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        limits::at_most(self.to.len(), limits::FAILED_MOVES_REMEMBERED, "nodes under failed_moves")
    }
}
