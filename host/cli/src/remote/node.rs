//! `billet node`.

use std::path::PathBuf;

use billet_engine::wording::{counted, some_of};
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Client, Shared, items, queue, text};
use crate::exit::{Status, bad_input};
use crate::{inputs, output, render};

/// The subcommands of `billet node`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes, with what is free on each
    List {
        /// Only those with these labels, such as rack=r3,!spot
        #[arg(short = 'l', long, value_name = "LABELS")]
        selector: Option<String>,
    },
    /// Print one node as JSON
    Get {
        /// The node's name
        name: String,
    },
    /// Add or update the nodes, links and queues in fleet files. Cordons and statuses are kept
    /// unless the files set them
    #[command(visible_alias = "declare")]
    Add {
        /// In any format that billet place reads; - is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Keep new replicas off a node
    Cordon(Target),
    /// Let a node take new replicas again
    Uncordon(Target),
    /// Move a node's replicas elsewhere, each starting before the old one stops
    Drain(Target),
    /// Mark a node as down. Its replicas are replaced after their replace_after
    Down(Target),
    /// Mark a node as ready, which ends a drain
    Ready(Target),
    /// Remove a node
    #[command(visible_alias = "delete")]
    Remove {
        /// The node's name
        name: String,
        /// Remove it even if it holds replicas, which are then placed elsewhere
        #[arg(long)]
        force: bool,
    },
}

/// One node, or all with some labels.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Target {
    /// The node's name
    name: Option<String>,
    /// In place of a name: every node with these labels, such as rack=r3
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
}

impl Target {
    /// Sends a merge patch, and says that the nodes are now in `state`.
    fn patch(
        self,
        client: &Client,
        shared: &Shared,
        patch: Value,
        state: &str,
    ) -> anyhow::Result<Status> {
        let call = client.call(Method::PATCH, "/v1/nodes");
        if let Some(name) = self.name {
            return shared.say(&call.item(&name).json(&patch)?, &format!("{name} is {state}."));
        }
        let reply: Value = call.query("selector", self.selector).json(&patch)?;
        let count = items(&reply["nodes"]).count();
        let names = some_of(items(&reply["nodes"]).take(10).map(text), count);
        let nodes = counted(count, "node");
        shared.say(&reply, &format!("{nodes} ({names}): each is {state}."))
    }
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    match command {
        Command::List { selector } => {
            let reply = client.list_where("/v1/nodes", "nodes", &[("selector", selector)])?;
            let rows = items(&reply["nodes"]).map(|node| {
                let mut status = text(&node["status"]);
                if node["silent"] == true {
                    status += ", silent";
                }
                if node["eligible"] == false {
                    status += ", cordoned";
                }
                if node["warnings"].is_array() {
                    status += ", overbooked";
                }
                [
                    text(&node["name"]),
                    status,
                    text(&node["replicas"]),
                    text(&node["free"]),
                    text(&node["metrics"]),
                ]
            });
            shared.show(&reply, |out| {
                render::list(out, ["node", "status", "replicas", "free", "metrics"], rows)
            })
        }
        Command::Get { name } => {
            output::json(&client.get("/v1/nodes").item(&name).send::<Value>()?)?;
            Ok(Status::Done)
        }
        Command::Add { files } => {
            let spec = inputs::entries(&files, shared)?;
            if spec.nodes.is_empty() {
                return Err(bad_input("the files hold no nodes"));
            }
            if spec.entries() > spec.nodes.len() + spec.links.len() + spec.queues.len() {
                output::warning("only the files' nodes, links and queues are sent");
            }
            let reply: Value = client.post("/v1/nodes").json(&json!({"nodes": spec.nodes}))?;
            if !spec.links.is_empty() {
                client.post("/v1/links").json::<Value>(&json!({"links": spec.links}))?;
            }
            queue::send_along(&client, &spec.queues, shared)?;
            let undated =
                spec.nodes.iter().any(|node| !node.metrics.is_empty() && node.metrics_at.is_none());
            if undated && reply["added"] != spec.nodes.len() {
                output::warning(
                    "the files' metrics have no metrics_at, so they replace the server's readings \
                     as current",
                );
            }
            shared.say(
                &reply,
                &format!(
                    "{} added, {} changed, {} unchanged.",
                    reply["added"], reply["changed"], reply["unchanged"]
                ),
            )
        }
        Command::Cordon(target) => {
            target.patch(&client, shared, json!({"eligible": false}), "cordoned; its replicas stay")
        }
        Command::Uncordon(target) => {
            target.patch(&client, shared, json!({"eligible": true}), "uncordoned")
        }
        Command::Drain(target) => target.patch(
            &client,
            shared,
            json!({"status": "draining"}),
            "draining; see billet migration list",
        ),
        Command::Down(target) => target.patch(&client, shared, json!({"status": "down"}), "down"),
        Command::Ready(target) => {
            target.patch(&client, shared, json!({"status": "ready"}), "ready")
        }
        Command::Remove { name, force } => {
            let reply: Value =
                client.call(Method::DELETE, "/v1/nodes").item(&name).flag("force", force).send()?;
            shared.say(
                &reply,
                &format!(
                    "Removed {name}, which ran {}. Any standbys that it had are replaced once \
                     there is room.",
                    counted(items(&reply["removed"]).count(), "replica")
                ),
            )
        }
    }
}
