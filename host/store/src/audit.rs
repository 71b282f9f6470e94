//! The audit trail's rows and statements, in SQL that both databases take.
//!
//! The trail is apart from the log: it has a retention of its own, and a restore adds to it.

use crate::search::{Parameter, Query, signed};
use crate::{DecisionId, Revision};

/// Orders the trail, and names one record. It starts with the time, since a restored backup's
/// revisions may repeat a server's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuditId {
    pub at_ms: i64,
    pub revision: Revision,
    /// Its place in that commit.
    pub place: u32,
}

/// One record, with the fields that it can be found by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditRow {
    pub id: AuditId,
    pub actor: String,
    pub action: String,
    pub kind: String,
    pub name: String,
    pub body: String,
}

/// A query of the trail. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub before: Option<AuditId>,
    pub actor: Option<String>,
    pub action: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    pub since_ms: Option<i64>,
    pub until_ms: Option<i64>,
}

/// A store that was made without the trail gains it when it is opened.
pub(crate) const CREATE: &str = "
    CREATE TABLE IF NOT EXISTS billet_audit (
      at_ms bigint NOT NULL,
      revision bigint NOT NULL,
      place bigint NOT NULL,
      actor text NOT NULL,
      action text NOT NULL,
      kind text NOT NULL,
      name text NOT NULL,
      body text NOT NULL,
      PRIMARY KEY (at_ms, revision, place)
    );
    CREATE INDEX IF NOT EXISTS billet_audit_by_kind ON billet_audit (kind, at_ms);";

pub(crate) const KINDS: &str = "SELECT DISTINCT kind FROM billet_audit";

/// Drops the records of kind `$1` that are older than its latest `$2`. Each kind is counted by
/// itself, so that a stream of jobs never pushes out a change of policy.
pub(crate) const PRUNE: &str = "
    DELETE FROM billet_audit WHERE kind = $1 AND at_ms <
      (SELECT at_ms FROM billet_audit WHERE kind = $1
       ORDER BY at_ms DESC LIMIT 1 OFFSET CAST($2 AS bigint) - 1)";

impl AuditFilter {
    /// Selects `at_ms`, `revision`, `place` and `body`.
    pub(crate) fn sql(&self, limit: usize) -> Query {
        let mut query = Query::of("SELECT at_ms, revision, place, body FROM billet_audit");
        if let Some(AuditId { at_ms, revision, place }) = self.before {
            let values = [at_ms, signed(revision), place.into()].map(Parameter::Number);
            query.add("AND (at_ms, revision, place) < (?, ?, ?)", values);
        }
        query.add_text("AND actor = ?", &self.actor);
        query.add_text("AND action = ?", &self.action);
        query.add_text("AND kind = ?", &self.kind);
        query.add_text("AND name = ?", &self.name);
        query.add_number("AND at_ms >= ?", self.since_ms);
        query.add_number("AND at_ms <= ?", self.until_ms);
        let order = "ORDER BY at_ms DESC, revision DESC, place DESC LIMIT ?";
        query.add_number(order, Some(signed(limit as u64)));
        query
    }
}

impl std::fmt::Display for AuditId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}-{}-{}", self.at_ms, self.revision, self.place)
    }
}

impl AuditId {
    pub fn parse(text: &str) -> Option<Self> {
        let (at_ms, rest) = text.split_once('-')?;
        let DecisionId(revision, place) = DecisionId::parse(rest)?;
        Some(Self { at_ms: at_ms.parse().ok()?, revision, place })
    }
}
