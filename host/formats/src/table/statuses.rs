//! A node's status, as inventories such as NetBox, vSphere and OpenStack write it.

use super::headers::normalised;

const READY: &[&str] = &[
    "active",
    "available",
    "connected",
    "enabled",
    "healthy",
    "in_service",
    "in_use",
    "live",
    "ok",
    "on",
    "online",
    "operational",
    "powered_on",
    "poweredon",
    "production",
    "running",
    "up",
];
/// The node is to be emptied.
const DRAINING: &[&str] =
    &["decommissioning", "drain", "drained", "in_maintenance", "maintenance", "retiring"];
/// Nothing runs there, whether it is broken, gone or not yet built.
const DOWN: &[&str] = &[
    "decommissioned",
    "disconnected",
    "failed",
    "inactive",
    "inventory",
    "not_ready",
    "not_responding",
    "notready",
    "notresponding",
    "off",
    "offline",
    "planned",
    "powered_off",
    "poweredoff",
    "retired",
    "staged",
];
/// It keeps what it runs, and takes nothing new.
const CORDONED: &[&str] = &["cordoned", "disabled", "ready_schedulingdisabled"];

/// The field and the value that a cell of the status column stands for. A word that is not known
/// stays as it is, for the reader of the field to refuse.
pub(super) fn field(text: &str) -> (&'static str, &str) {
    let word = normalised(text);
    let is_among = |words: &[&str]| words.contains(&word.as_str());
    if is_among(READY) {
        ("status", "ready")
    } else if is_among(DRAINING) {
        ("status", "draining")
    } else if is_among(DOWN) {
        ("status", "down")
    } else if is_among(CORDONED) {
        ("eligible", "false")
    } else {
        ("status", text)
    }
}

/// Whether the word is for a node that takes no replicas.
pub(super) fn is_closed(text: &str) -> bool {
    let word = normalised(text);
    ["down", "draining"]
        .iter()
        .chain(DRAINING)
        .chain(DOWN)
        .chain(CORDONED)
        .any(|closed| *closed == word)
}

/// `None` if the cell is neither a yes nor a no.
pub(super) fn is_yes(text: &str) -> Option<bool> {
    match normalised(text).as_str() {
        "yes" | "y" | "true" | "1" => Some(true),
        "no" | "n" | "false" | "0" => Some(false),
        _ => None,
    }
}
