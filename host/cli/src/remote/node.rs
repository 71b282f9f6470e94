//! `billet node`.

use std::path::PathBuf;

use billet_engine::wording::counted;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Shared, items, queue, text};
use crate::exit::{Status, bad_input};
use crate::{inputs, output, render};

/// The subcommands of `billet node`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes, with what is free on each
    List,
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
    Cordon {
        /// The node's name
        name: String,
    },
    /// Let a node take new replicas again
    Uncordon {
        /// The node's name
        name: String,
    },
    /// Move a node's replicas elsewhere, each starting before the old one stops
    Drain {
        /// The node's name
        name: String,
    },
    /// Mark a node as down. Its replicas are replaced after their replace_after
    Down {
        /// The node's name
        name: String,
    },
    /// Mark a node as ready, which ends a drain
    Ready {
        /// The node's name
        name: String,
    },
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

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    let patch = |name: &str, patch: Value, state: &str| {
        let reply: Value = client.call(Method::PATCH, "/v1/nodes").item(name).json(&patch)?;
        shared.say(&reply, &format!("{name} is {state}."))
    };
    match command {
        Command::List => {
            let reply = client.list("/v1/nodes", "nodes")?;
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
        Command::Cordon { name } => {
            patch(&name, json!({"eligible": false}), "cordoned; its replicas stay")
        }
        Command::Uncordon { name } => patch(&name, json!({"eligible": true}), "uncordoned"),
        Command::Drain { name } => {
            patch(&name, json!({"status": "draining"}), "draining; see billet migration list")
        }
        Command::Down { name } => patch(&name, json!({"status": "down"}), "down"),
        Command::Ready { name } => patch(&name, json!({"status": "ready"}), "ready"),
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
