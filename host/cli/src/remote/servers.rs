//! `billet servers`.

use serde_json::Value;

use super::{Shared, items, text};
use crate::exit::Status;
use crate::{output, render};

/// A server reports every second.
const SILENT_SECONDS: f64 = 3.0;

fn role(server: &Value) -> &'static str {
    match server["writer"] == true {
        _ if server["reported_seconds_ago"].as_f64() > Some(SILENT_SECONDS) => "silent",
        true => "writer",
        false => "follower",
    }
}

pub fn list(shared: &Shared) -> anyhow::Result<Status> {
    let reply: Value = shared.client()?.get("/v1/servers").send()?;
    let seconds = |value: &Value| format!("{:.1} s", value.as_f64().unwrap_or_default());
    let rows = items(&reply["servers"]).map(|it| {
        [
            text(&it["url"]),
            role(it).to_owned(),
            text(&it["revision"]),
            seconds(&it["state_age_seconds"]),
            seconds(&it["reported_seconds_ago"]) + " ago",
            text(&it["policies"]),
        ]
    });
    reply["outage"].as_str().filter(|_| !shared.json).into_iter().for_each(output::warning);
    let headings = ["server", "role", "revision", "state age", "reported", "policies"];
    shared.show(&reply, |out| render::list(out, headings, rows))
}
