//! `billet migration`, `billet pause` and `billet resume`.

use serde_json::{Value, json};

use super::{Shared, items, text};
use crate::exit::Status;
use crate::render;

/// The subcommands of `billet migration`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the replicas that are moving
    List,
    /// Report that a replica runs on its new node, which frees the old one
    Done(Moving),
    /// Report that a replica did not start on its new node, and stays on the old one
    Failed(Moving),
}

/// Names a replica that is moving.
#[derive(clap::Args)]
pub struct Moving {
    /// The workload's name
    workload: String,
    /// The replica's number, from 0
    replica: u32,
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    let (workload, replica, success) = match command {
        Command::List => {
            let reply: Value = client.get("/v1/migrations").send()?;
            let fields = [
                "workload",
                "replica",
                "migrating_from",
                "node",
                "migrating_from_standby",
                "standby",
            ];
            let rows = items(&reply["migrations"])
                .map(|migration| fields.map(|field| text(&migration[field])));
            return shared.show(&reply, |out| {
                render::list(
                    out,
                    ["workload", "replica", "from", "to", "standby from", "standby to"],
                    rows,
                )
            });
        }
        Command::Done(Moving { workload, replica }) => (workload, replica, true),
        Command::Failed(Moving { workload, replica }) => (workload, replica, false),
    };
    let reply: Value = client
        .post("/v1/migrations")
        .json(&json!({"workload": workload, "replica": replica, "success": success}))?;
    let sentence = match items(&reply["removed"]).next() {
        _ if !success => format!("{workload}/{replica} stays where it was."),
        Some(removal) => format!("{workload}/{replica} has left {}.", text(&removal["node"])),
        None => format!("{workload}/{replica} is settled."),
    };
    shared.say(&reply, &sentence)
}

pub fn pause(shared: &Shared) -> anyhow::Result<Status> {
    let sentence = "Paused. Nothing is moved or evicted until `billet resume`; \
                    missing replicas are still placed.";
    shared.say(&shared.client()?.post("/v1/pause").send()?, sentence)
}

pub fn resume(shared: &Shared) -> anyhow::Result<Status> {
    shared.say(&shared.client()?.post("/v1/resume").send()?, "Resumed.")
}
