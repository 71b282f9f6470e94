//! `billet servers`.

use serde_json::Value;

use super::{Shared, items, text};
use crate::exit::Status;
use crate::{output, render};

/// A server reports every second.
const SILENT_SECONDS: f64 = 3.0;

fn role(server: &Value) -> &'static str {
    if server["reported_seconds_ago"].as_f64() > Some(SILENT_SECONDS) {
        "silent"
    } else if server["writer"] == true {
        "writer"
    } else {
        "follower"
    }
}

pub fn list(shared: &Shared) -> anyhow::Result<Status> {
    let reply: Value = shared.client()?.get("/v1/servers").send()?;
    let seconds = |value: &Value| format!("{:.1} s", value.as_f64().unwrap_or_default());
    let rows = items(&reply["servers"]).map(|server| {
        [
            text(&server["url"]),
            role(server).to_owned(),
            text(&server["revision"]),
            seconds(&server["state_age_seconds"]),
            seconds(&server["reported_seconds_ago"]) + " ago",
            text(&server["policies"]),
        ]
    });
    if let Some(outage) = reply["outage"].as_str()
        && !shared.json
    {
        output::warning(outage);
    }
    let headings = ["server", "role", "revision", "state age", "reported", "policies"];
    shared.show(&reply, |out| render::list(out, headings, rows))
}
