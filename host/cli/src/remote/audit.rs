//! `billet audit`.

use billet_engine::{Span, Timestamp};
use serde_json::Value;

use super::{Shared, items, text};
use crate::exit::Status;
use crate::{output, render};

/// The arguments of `billet audit`.
#[derive(clap::Args)]
pub struct Args {
    /// Only what the token of this name did; billet is the server itself
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Only this action: create, update, delete, apply, promote, roll_back, pause, resume or restore
    #[arg(long)]
    action: Option<String>,
    /// Only this kind: node, workload, queue, policy, shadow, plugin, plan, source, links, profiles
    /// or server
    #[arg(long)]
    kind: Option<String>,
    /// Only the node, workload or other item of this name
    #[arg(long)]
    name: Option<String>,
    /// Only from this time on, or from this long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    since: Option<Timestamp>,
    /// Only up to this time, or up to this long ago
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    until: Option<Timestamp>,
    /// How many to list, newest first
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u32,
    /// Go on after the record with this id, which a list that is cut short names
    #[arg(long, value_name = "ID")]
    after: Option<String>,
}

fn time_or_age(text: &str) -> Result<Timestamp, String> {
    match text.parse::<Span>() {
        Ok(age) => Ok(Timestamp::from_unix_ms(billet_server::now().unix_ms() - age.ms())),
        Err(_) => text.parse().map_err(|cause| format!("{cause}, or give an age such as 2h")),
    }
}

/// Such as `count: 3 → 5`.
fn describe(change: &Value) -> String {
    format!("{}: {} → {}", text(&change["field"]), text(&change["from"]), text(&change["to"]))
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let reply: Value = shared
        .client()?
        .get("/v1/audit")
        .query("by", args.by)
        .query("action", args.action)
        .query("kind", args.kind)
        .query("name", args.name)
        .query("since", args.since)
        .query("until", args.until)
        .query("limit", Some(args.limit))
        .query("after", args.after)
        .send()?;
    let rows = items(&reply["records"]).map(|record| {
        let changes: Vec<String> = items(&record["changes"]).map(describe).collect();
        let [at, by, action, kind, name] =
            ["at", "by", "action", "kind", "name"].map(|field| text(&record[field]));
        [at, by, action, kind, name, changes.join("; ")]
    });
    let header = ["at", "by", "action", "kind", "name", "changes"];
    let status = shared.show(&reply, |out| render::list(out, header, rows))?;
    if let Some(next) = reply["next"].as_str().filter(|_| !shared.json) {
        output::warning(&format!("there are older records; for those, add --after {next}"));
    }
    Ok(status)
}
