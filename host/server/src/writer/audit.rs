//! The audit trail: who declared, changed or deleted what.
//!
//! Records are worked out from a transaction's events, so no route can forget to leave one. Where
//! replicas went is left to the decisions, and what Kubernetes does with its pods to its own trail.

use billet_engine::spec::{NodeSpec, QueueSpec, WorkloadSpec};
use billet_engine::wording::clipped;
use billet_engine::{Change, Timestamp};
use billet_store::{AuditId, AuditRow, Revision};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::Problem;
use crate::state::{Event, How, State};

/// A record shows this many of the fields that changed, and this much of each value.
const MOST_FIELDS: usize = 20;
const VALUE_BYTES: usize = 200;

/// One thing that somebody changed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditRecord {
    pub id: String,
    at: Timestamp,
    /// The commit that made the change, on the server where it was made.
    revision: Revision,
    /// The token's name; `local` without tokens, and `billet` for the server itself.
    by: String,
    #[serde(flatten)]
    entry: AuditEntry,
}

/// What was done, and to what.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    action: Action,
    kind: Kind,
    /// Empty for a kind that has no names, such as `links`.
    name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changes: Vec<FieldChange>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AuditAction")]
pub enum Action {
    Create,
    Update,
    Delete,
    Apply,
    Promote,
    RollBack,
    Pause,
    Resume,
    Restore,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AuditKind")]
pub enum Kind {
    Node,
    Workload,
    Queue,
    Policy,
    Shadow,
    Plugin,
    Plan,
    Source,
    Links,
    Profiles,
    Server,
}

/// One field's value before and after, as text; `null` where it was not set.
#[derive(Serialize, Deserialize, JsonSchema)]
struct FieldChange {
    /// Such as `count` or `labels.zone`.
    field: String,
    from: Option<String>,
    to: Option<String>,
}

/// An action or a kind, as the API spells it.
pub fn word(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

impl AuditRecord {
    pub fn new(entry: AuditEntry, id: AuditId, by: &str) -> Self {
        let at = Timestamp::from_unix_ms(id.at_ms);
        Self { id: id.to_string(), at, revision: id.revision, by: by.to_owned(), entry }
    }

    pub fn stored(&self) -> Result<AuditRow, Problem> {
        let id = AuditId::parse(&self.id);
        Ok(AuditRow {
            id: id.ok_or_else(|| Problem::internal("an audit record has no valid id"))?,
            actor: self.by.clone(),
            action: word(self.entry.action),
            kind: word(self.entry.kind),
            name: self.entry.name.clone(),
            body: serde_json::to_string(self)?,
        })
    }
}

impl AuditEntry {
    pub fn new(action: Action, kind: Kind, name: &str) -> Self {
        Self { action, kind, name: name.to_owned(), changes: Vec::new() }
    }

    /// The creation of an item, or its update with the fields that differ. `None` if none does.
    fn put<T: Serialize>(
        kind: Kind,
        name: &str,
        old: Option<T>,
        new: impl FnOnce() -> T,
    ) -> Option<Self> {
        let Some(old) = old else { return Some(Self::new(Action::Create, kind, name)) };
        let update = Self::new(Action::Update, kind, name).changing(json!(old), json!(new()));
        Some(update).filter(|update| !update.changes.is_empty())
    }

    fn changing(mut self, old: Value, new: Value) -> Self {
        compare("", &old, &new, &mut self.changes);
        self
    }
}

/// Adds the fields under `path` that differ. Mappings are compared key by key.
fn compare(path: &str, old: &Value, new: &Value, changes: &mut Vec<FieldChange>) {
    if old == new || changes.len() == MOST_FIELDS {
        return;
    }
    if [old, new].iter().all(|value| value.is_object() || value.is_null()) {
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
        for key in keys.collect::<std::collections::BTreeSet<_>>() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            compare(&path, &old[key], &new[key], changes);
        }
        return;
    }
    let text = |value: &Value| match value {
        Value::Null => None,
        Value::String(text) => Some(clipped(text, VALUE_BYTES)),
        other => Some(clipped(&other.to_string(), VALUE_BYTES)),
    };
    changes.push(FieldChange { field: path.to_owned(), from: text(old), to: text(new) });
}

/// A node without its telemetry, and with the defaults that a cordon or a drain changes.
fn declared(node: NodeSpec) -> NodeSpec {
    NodeSpec {
        status: Some(node.status()),
        eligible: Some(node.is_eligible()),
        status_since: None,
        metrics: Default::default(),
        metrics_at: None,
        ..node
    }
}

/// A workload, with the count that it has by default.
fn as_declared(state: &State, name: &str) -> Option<WorkloadSpec> {
    let spec = state.fleet.workload_spec(name)?;
    Some(WorkloadSpec { count: spec.count(), ..spec.clone() })
}

/// What the events of one transaction changed, from the state `before` it to the one `after`.
pub(super) fn entries(before: &State, after: &State, events: &[Event]) -> Vec<AuditEntry> {
    let mut entries = Vec::<AuditEntry>::new();
    for event in events {
        let entry = match event {
            Event::Fleet(change) => of_change(before, after, change),
            _ => of_event(before, event),
        };
        let Some(entry) = entry else { continue };
        // Links and profiles come by the thousand, and have no names to tell them apart.
        let is_repeat = entries.last().is_some_and(|last| {
            (last.action, last.kind, &last.name) == (entry.action, entry.kind, &entry.name)
        });
        if !is_repeat {
            entries.push(entry);
        }
    }
    entries
}

fn of_change(before: &State, after: &State, change: &Change) -> Option<AuditEntry> {
    let deleted = |kind, name| AuditEntry::new(Action::Delete, kind, name);
    Some(match change {
        Change::PutNode(node) => {
            let old = before.fleet.node_spec(&node.name).map(declared);
            AuditEntry::put(Kind::Node, &node.name, old, || declared((**node).clone()))?
        }
        Change::RemoveNode(name) => deleted(Kind::Node, name),
        Change::PutWorkload(spec) if spec.is_own() => {
            let new = || as_declared(after, &spec.name).unwrap_or_default();
            AuditEntry::put(Kind::Workload, &spec.name, as_declared(before, &spec.name), new)?
        }
        Change::RemoveWorkload(name) if before.fleet.workload_spec(name)?.is_own() => {
            deleted(Kind::Workload, name)
        }
        Change::PutQueue(queue) => {
            let declared = |queue| QueueSpec { recent_use: Default::default(), ..queue };
            let old = before.fleet.queue_spec(&queue.name).map(declared);
            AuditEntry::put(Kind::Queue, &queue.name, old, || declared((**queue).clone()))?
        }
        Change::RemoveQueue(name) => deleted(Kind::Queue, name),
        Change::PutLink(_) | Change::RemoveLink(_) => {
            AuditEntry::new(Action::Update, Kind::Links, "")
        }
        Change::PutProfile(_) => AuditEntry::new(Action::Update, Kind::Profiles, ""),
        Change::Forget { workload, node } => deleted(Kind::Profiles, "")
            .changing(json!({"workload": workload, "node": node}), Value::Null),
        _ => return None,
    })
}

fn of_event(before: &State, event: &Event) -> Option<AuditEntry> {
    let entry = AuditEntry::new;
    Some(match event {
        Event::SetPaused(true) => entry(Action::Pause, Kind::Server, ""),
        Event::SetPaused(false) => entry(Action::Resume, Kind::Server, ""),
        // Moves are also queued again, when a pod in them is renamed.
        Event::QueueMoves { objective, moves } if before.queued_moves.moves.is_empty() => {
            entry(Action::Apply, Kind::Plan, &word(objective))
                .changing(Value::Null, json!({"moves": moves.len()}))
        }
        Event::DropMoves { reason } => {
            entry(Action::Delete, Kind::Plan, &word(before.queued_moves.objective))
                .changing(Value::Null, json!({"reason": reason}))
        }
        Event::PutPlugin(upload) => {
            let old = before.plugins.get(&upload.name).map(|(_, old)| &old.digest);
            let action = if old.is_some() { Action::Update } else { Action::Create };
            entry(action, Kind::Plugin, &upload.name)
                .changing(json!({"digest": old}), json!({"digest": upload.digest}))
        }
        Event::RemovePlugin(name) => entry(Action::Delete, Kind::Plugin, name),
        Event::ActivatePolicy { name, version } => {
            let action = match version.how {
                How::Applied | How::Configured => Action::Apply,
                How::Promoted => Action::Promote,
                How::RolledBack => Action::RollBack,
            };
            let old = before.active(name).map(|old| old.version);
            entry(action, Kind::Policy, name)
                .changing(json!({"version": old}), json!({"version": version.version}))
        }
        Event::RemovePolicy(name) => entry(Action::Delete, Kind::Policy, name),
        Event::SetShadow { name, shadow: Some(shadow) } => entry(Action::Apply, Kind::Shadow, name)
            .changing(Value::Null, json!({"digest": shadow.digest})),
        Event::SetShadow { name, shadow: None } => entry(Action::Delete, Kind::Shadow, name),
        _ => return None,
    })
}
