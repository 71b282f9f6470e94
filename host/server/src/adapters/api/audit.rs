//! Who changed what, and when.

use std::sync::Arc;

use billet_engine::Timestamp;
use billet_store::{AuditFilter, AuditId, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::damage::damage_warning;
use super::paging::{page, page_size};
use crate::adapters::http::{Call, Reply};
use crate::base::{Problem, limits};
use crate::writer::audit::{Action, AuditRecord, Kind, word};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// A token's name.
    by: Option<String>,
    action: Option<Action>,
    kind: Option<Kind>,
    /// Of the node, workload or other item.
    name: Option<String>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct AuditTrail {
    records: Vec<AuditRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
    /// Names the records that this page leaves out as damaged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
}

/// The records of the rows that are sound, and a warning if any is not.
pub(super) fn decode_all(rows: &[(AuditId, String)]) -> (Vec<AuditRecord>, Option<String>) {
    let mut sound = Vec::new();
    let mut damaged = Vec::new();
    for (id, body) in rows {
        match serde_json::from_str::<AuditRecord>(body) {
            Ok(record) if record.id == id.to_string() => sound.push(record),
            _ => damaged.push(id),
        }
    }
    (sound, damage_warning("audit record", &damaged))
}

pub fn list(store: Arc<dyn Store>, call: Call<Which>) -> Result<Reply<AuditTrail>, Problem> {
    let Which { by, action, kind, name, since, until, limit, after } = call.query;
    let mut filter = AuditFilter {
        before: None,
        actor: by,
        action: action.map(word),
        kind: kind.map(word),
        name,
        since_ms: since.map(Timestamp::unix_ms),
        until_ms: until.map(Timestamp::unix_ms),
    };
    if let Some(after) = after {
        let wrong = || Problem::bad_request("after must be the next of an earlier page");
        filter.before = Some(AuditId::parse(&after).ok_or_else(wrong)?);
    }
    let rows = store.audit(&filter, page_size(limit)? + 1)?;
    let (rows, next) = page(rows.into_iter(), limit, |(id, _)| id.to_string())?;
    let (records, warning) = decode_all(&rows);
    Reply::json(&AuditTrail { records, next, warnings: Vec::from_iter(warning) })
}
