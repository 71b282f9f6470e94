//! `billet workload`.

use std::path::PathBuf;

use billet_engine::Span;
use billet_engine::wording::{counted, some_of};
use serde_json::{Value, json};
use ureq::http::Method;

use super::client::Call;
use super::{Shared, items, text};
use crate::exit::{Status, bad_input};
use crate::place::Detail;
use crate::{inputs, output, render};

/// The subcommands of `billet workload`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the workloads, and where they run
    List,
    /// Print one workload as JSON, with why it is pending
    Get {
        /// The workload's name
        name: String,
    },
    /// Place and commit the workloads in fleet files; their allocations are adopted where they run
    Declare {
        /// In any format that billet place reads; - is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The server's policy for the workloads that name none
        #[arg(long, value_name = "NAME")]
        policy: Option<String>,
        #[command(flatten)]
        placing: Placing,
    },
    /// Change how many replicas a workload has
    Scale {
        /// The workload's name
        name: String,
        /// The replicas that it is to have
        count: u32,
        #[command(flatten)]
        placing: Placing,
    },
    /// Delete a workload, and free its room
    Delete {
        /// The workload's name
        name: String,
    },
}

/// The options of a subcommand that places replicas.
#[derive(clap::Args)]
pub struct Placing {
    /// Wait this long for room, such as 30s
    #[arg(long, value_name = "DURATION")]
    wait: Option<Span>,
    /// Store only what can be placed whole
    #[arg(long)]
    no_pending: bool,
    #[command(flatten)]
    detail: Detail,
}

impl Placing {
    fn send(&self, call: Call, body: &Value, shared: &Shared) -> anyhow::Result<Status> {
        let mut call = call.query("wait", self.wait);
        if self.no_pending {
            call = call.query("pending", Some(false));
        }
        self.detail.show(&call.query("explain", self.detail.explain).json(body)?, shared)
    }
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    match command {
        Command::List => {
            let reply = client.list("/v1/workloads", "workloads")?;
            let rows = items(&reply["workloads"]).map(|workload| {
                let nodes = some_of(
                    items(&workload["nodes"]).take(5).map(text),
                    items(&workload["nodes"]).count(),
                );
                [
                    text(&workload["name"]),
                    text(&workload["status"]),
                    text(&workload["summary"]),
                    text(&workload["requests"]),
                    nodes,
                ]
            });
            shared.show(&reply, |out| {
                render::list(out, ["workload", "status", "replicas", "requests", "nodes"], rows)
            })
        }
        Command::Get { name } => {
            output::json(&client.get("/v1/workloads").item(&name).send::<Value>()?)?;
            Ok(Status::Done)
        }
        Command::Declare { files, policy, placing } => {
            let spec = inputs::entries(&files, shared)?;
            if spec.workloads.is_empty() {
                return Err(bad_input("the files hold no workloads"));
            }
            if spec.entries() > spec.workloads.len() + spec.allocations.len() {
                output::warning("only the files' workloads and allocations are sent");
            }
            let mut body = json!({"workloads": spec.workloads, "policy": policy});
            if !spec.allocations.is_empty() {
                body["allocations"] = json!(spec.allocations);
            }
            placing.send(client.post("/v1/workloads"), &body, shared)
        }
        Command::Scale { name, count, placing } => placing.send(
            client.call(Method::PATCH, "/v1/workloads").item(&name),
            &json!({"count": count}),
            shared,
        ),
        Command::Delete { name } => {
            let reply: Value = client.call(Method::DELETE, "/v1/workloads").item(&name).send()?;
            shared.say(
                &reply,
                &format!(
                    "Deleted {name} and its {}.",
                    counted(items(&reply["removed"]).count(), "replica")
                ),
            )
        }
    }
}
