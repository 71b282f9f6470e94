//! `billet workload`.

use std::path::PathBuf;

use billet_engine::Span;
use billet_engine::spec::DEFAULT_QUEUE;
use billet_engine::waiting::{Wait, WaitsFor};
use billet_engine::wording::{counted, some_of};
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::client::Call;
use super::{Client, Shared, items, queue, text};
use crate::exit::{Status, bad_input};
use crate::place::Detail;
use crate::{inputs, output, render};

/// The subcommands of `billet workload`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the workloads, and where they run or what they wait for
    List {
        /// Only those in this queue, or in one under it
        #[arg(long, value_name = "NAME")]
        queue: Option<String>,
        /// Only those that lack a replica or a standby
        #[arg(long)]
        pending: bool,
        /// Only those with these labels, such as app=web,tier!=batch
        #[arg(short = 'l', long, value_name = "LABELS")]
        selector: Option<String>,
    },
    /// Print one workload as JSON, with why it is pending
    Get {
        /// The workload's name
        name: String,
    },
    /// Place and commit the workloads in fleet files. Their queues are declared first, and their
    /// allocations are adopted where they run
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
        Command::List { queue, pending, selector } => {
            let pending = pending.then(|| true.to_string());
            list(&client, &[("queue", queue), ("pending", pending), ("selector", selector)], shared)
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
            if spec.entries() > spec.workloads.len() + spec.allocations.len() + spec.queues.len() {
                output::warning("only the files' queues, workloads and allocations are sent");
            }
            queue::send_along(&client, &spec.queues, shared)?;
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

fn list(
    client: &Client,
    filters: &[(&str, Option<String>)],
    shared: &Shared,
) -> anyhow::Result<Status> {
    let reply = client.list_where("/v1/workloads", "workloads", filters)?;
    let mut rows = Vec::new();
    for workload in items(&reply["workloads"]) {
        let nodes = || items(&workload["nodes"]);
        let wait = Wait::deserialize(workload)?;
        let mut waiting = render::wait(&wait);
        // These may never end by themselves, so the reader needs the figures.
        if let Some(reason) = &wait.wait_reason
            && (wait.waits_for == Some(WaitsFor::Quota) || wait.nearest.is_some())
        {
            waiting += &format!(": {reason}");
        }
        rows.push([
            text(&workload["name"]),
            text(&workload["status"]),
            text(&workload["summary"]),
            text(&workload["requests"]),
            some_of(nodes().take(5).map(text), nodes().count()),
            workload["queue"].as_str().unwrap_or(DEFAULT_QUEUE).to_owned(),
            waiting,
        ]);
    }
    let header = ["workload", "status", "replicas", "requests", "nodes", "queue", "waiting"];
    shared.show(&reply, |out| render::list(out, header, rows.into_iter()))
}
