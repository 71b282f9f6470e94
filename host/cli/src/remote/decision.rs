//! `billet decision`.

use billet_engine::Timestamp;
use billet_engine::answer::Placement;
use serde_json::Value;

use super::{Shared, items, short, text};
use crate::exit::Status;
use crate::render;

/// The arguments of `billet decision`.
#[derive(clap::Args)]
pub struct Args {
    /// A decision's id, such as 12-0. Without one, the latest are listed
    #[arg(conflicts_with_all = ["workload", "node", "selector", "policy", "version", "since", "limit"])]
    id: Option<String>,
    /// Only those about this workload, or about a controller's pods; with why any of them waits
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// Only those that this node won
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only those about workloads that now have these labels, such as app=web
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Only those that this policy made
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Only those of this version of that policy, or of default
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    /// Only those from this time on
    #[arg(long, value_name = "TIME")]
    since: Option<Timestamp>,
    /// How many to list [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
}

/// Such as `default v3`.
pub(super) fn policy_name(policy: &Value) -> String {
    let name = text(&policy["name"]);
    match policy["version"].as_u64() {
        Some(version) => format!("{name} v{version}"),
        None => name,
    }
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    if let Some(id) = &args.id {
        let reply: Value = client.get("/v1/decisions").item(id).send()?;
        let placement = serde_json::from_value::<Placement>(reply.clone())?;
        let policy = &reply["policy"];
        let at = text(&reply["at"]);
        let by = text(&reply["by"]);
        let heading = format!(
            "Decided at {at} for {by}, by policy {} ({})",
            policy_name(policy),
            short(&policy["digest"])
        );
        return shared.show(&reply, |out| {
            writeln!(out, "{}\n", render::plain(&heading))?;
            render::placed(out, &placement)
        });
    }
    let call = client
        .get("/v1/decisions")
        .query("workload", args.workload.as_ref())
        .query("node", args.node)
        .query("selector", args.selector)
        .query("policy", args.policy.or(args.version.map(|_| "default".to_owned())));
    let reply: Value = call
        .query("version", args.version)
        .query("since", args.since)
        .query("limit", args.limit.or(Some(20)))
        .send()?;
    let rows = items(&reply["decisions"]).map(|decision| {
        let replica = format!("{}/{}", text(&decision["workload"]), decision["replica"]);
        [
            text(&decision["id"]),
            text(&decision["at"]),
            replica,
            text(&decision["node"]),
            policy_name(&decision["policy"]),
            text(&decision["by"]),
        ]
    });
    let mut waiting = Value::Null;
    if args.workload.is_some() && !shared.json {
        let call = client.get("/v1/workloads").query("class", args.workload);
        // A server from before the `class` filter refuses it, and still has its decisions to show.
        waiting =
            call.query("pending", Some(true)).query("limit", Some(5)).send().unwrap_or_default();
    }
    shared.show(&reply, |out| {
        render::list(out, ["id", "at", "replica", "node", "policy", "by"], rows)?;
        for waiter in
            items(&waiting["workloads"]).filter(|waiter| waiter["wait_reason"].is_string())
        {
            let line = format!("{} waits: {}", text(&waiter["name"]), text(&waiter["wait_reason"]));
            writeln!(out, "{}", render::plain(&line))?;
        }
        Ok(())
    })
}
