//! `billet observations`.

use serde_json::Value;

use super::{Shared, items, text};
use crate::exit::Status;
use crate::render;

pub fn show(shared: &Shared) -> anyhow::Result<Status> {
    let reply: Value = shared.client()?.get("/v1/kubernetes/observations").send()?;
    let counts = ["agreed", "outscored", "refused", "held", "skipped"];
    let counts = counts.map(|outcome| format!("{} {outcome}", text(&reply[outcome])));
    let headings = ["at", "pod", "node", "outcome", "instead", "reason"];
    let rows = items(&reply["differences"]).map(|row| headings.map(|field| text(&row[field])));
    shared.show(&reply, |out| {
        writeln!(out, "Pods bound since the server started: {}\n", counts.join(", "))?;
        render::list(out, headings, rows)
    })
}
