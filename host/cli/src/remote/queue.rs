//! `billet queue`.

use std::path::PathBuf;

use billet_engine::spec::QueueSpec;
use billet_engine::{Quantity, Span};
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Client, Shared, items, text};
use crate::exit::{Status, bad_input};
use crate::render::QueueRow;
use crate::{inputs, output, render};

/// The subcommands of `billet queue`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the queues as a tree, with their use, share and waiting
    List,
    /// Print one queue as JSON
    Get {
        /// The queue's name
        name: String,
    },
    /// Add a queue, or change some of its settings and keep the rest
    Set {
        /// The queue's name
        name: String,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Add or replace the queues in fleet files, all or none
    Declare {
        /// YAML or JSON with a queues section; - is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Delete a queue that has no workloads and no queues under it
    Delete {
        /// The queue's name
        name: String,
    },
}

/// The options of `billet queue set`.
#[derive(clap::Args)]
pub struct Settings {
    /// The queue whose share, guarantee and limit it divides with its siblings
    #[arg(long, value_name = "NAME")]
    parent: Option<String>,
    /// Its share of what is contended, against its siblings' weights; 1 unless set
    #[arg(long, value_name = "N", value_parser = weight)]
    weight: Option<f64>,
    /// Lent while idle and taken back when wanted, such as gpu=16,cpu=64
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = amount)]
    guaranteed: Vec<(String, Quantity)>,
    /// Never exceeded, such as gpu=48
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = amount)]
    limit: Vec<(String, Quantity)>,
    /// The highest priority that its workloads may be declared with
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_priority: Option<i32>,
    /// The only policies that its workloads may name, such as default,gpu
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    policies: Option<Vec<String>>,
    /// After this long, past use counts half as much against its share; 24h unless set
    #[arg(long, value_name = "DURATION")]
    half_life: Option<Span>,
    /// Remove a setting, such as parent, or one resource of it, such as limit.gpu
    #[arg(long, value_name = "SETTING", value_delimiter = ',')]
    unset: Vec<String>,
}

/// JSON has no infinity, and would send it as a removal.
fn weight(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| "expected a number".to_owned())
}

fn amount(text: &str) -> Result<(String, Quantity), String> {
    let (resource, amount) = text.split_once('=').ok_or("write it like gpu=16")?;
    Ok((resource.to_owned(), amount.parse()?))
}

impl Settings {
    const FIELDS: [&str; 7] =
        ["parent", "weight", "guaranteed", "limit", "max_priority", "policies", "half_life"];

    /// As a JSON merge patch. What is set wins over what is unset.
    fn patch(&self, is_new: bool) -> anyhow::Result<Value> {
        let mut patch = json!({});
        for setting in &self.unset {
            let field = setting.replace('-', "_");
            match setting.split_once('.') {
                Some((field @ ("guaranteed" | "limit"), resource)) => {
                    patch[field][resource] = Value::Null;
                }
                _ if Self::FIELDS.contains(&field.as_str()) => patch[field] = Value::Null,
                _ => {
                    let cause = billet_engine::wording::unknown("setting", setting, &Self::FIELDS);
                    return Err(bad_input(format!("--unset: {cause}")));
                }
            }
        }
        // A new queue is sent whole, and has nothing to remove.
        if is_new {
            patch = json!({});
        }
        for (field, amounts) in [("guaranteed", &self.guaranteed), ("limit", &self.limit)] {
            if !amounts.is_empty() && self.unset.iter().any(|setting| setting == field) {
                return Err(bad_input(format!(
                    "--{field} keeps the resources that it does not name; remove those with \
                     --unset {field}.RESOURCE"
                )));
            }
            for (resource, amount) in amounts {
                patch[field][resource] = json!(amount);
            }
        }
        for (field, value) in [
            ("parent", json!(self.parent)),
            ("weight", json!(self.weight)),
            ("max_priority", json!(self.max_priority)),
            ("policies", json!(self.policies)),
            ("half_life", json!(self.half_life)),
        ] {
            if !value.is_null() {
                patch[field] = value;
            }
        }
        Ok(patch)
    }
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    match command {
        Command::List => list(&client, shared),
        Command::Get { name } => {
            output::json(&client.get("/v1/queues").item(&name).send::<Value>()?)?;
            Ok(Status::Done)
        }
        Command::Set { name, settings } => {
            let known: Value = client.get("/v1/queues").send()?;
            let is_new = items(&known["queues"]).all(|queue| queue["name"] != name);
            let (method, done) =
                if is_new { (Method::PUT, "Added") } else { (Method::PATCH, "Updated") };
            let patch = settings.patch(is_new)?;
            let reply: Value = client.call(method, "/v1/queues").item(&name).json(&patch)?;
            shared.say(&reply, &format!("{done} the queue {name}."))
        }
        Command::Declare { files } => {
            let spec = inputs::entries(&files, shared)?;
            if spec.queues.is_empty() {
                return Err(bad_input("the files hold no queues"));
            }
            if spec.entries() > spec.queues.len() {
                output::warning("only the files' queues are sent");
            }
            let reply = declare(&client, &spec.queues)?;
            shared.say(&reply, &counts(&reply))
        }
        Command::Delete { name } => {
            let reply: Value = client.call(Method::DELETE, "/v1/queues").item(&name).send()?;
            shared.say(&reply, &format!("Deleted the queue {name}."))
        }
    }
}

fn list(client: &Client, shared: &Shared) -> anyhow::Result<Status> {
    let reply: Value = client.get("/v1/queues").send()?;
    let rows = Vec::<QueueRow>::deserialize(&reply["queues"])?;
    shared.show(&reply, |out| render::queues(out, &rows, billet_server::now()))?;
    if !shared.json {
        for warning in items(&reply["queues"]).flat_map(|queue| items(&queue["warnings"])) {
            output::warning(&text(warning));
        }
    }
    Ok(Status::Done)
}

fn declare(client: &Client, queues: &[QueueSpec]) -> anyhow::Result<Value> {
    client.post("/v1/queues").json(&json!({"queues": queues}))
}

fn counts(reply: &Value) -> String {
    format!(
        "{} added, {} changed, {} unchanged.",
        reply["added"], reply["changed"], reply["unchanged"]
    )
}

/// Sends the queues that came in another command's files. If the server has them all as written it
/// sends nothing, so that a team can keep its queue beside its workloads without being an admin.
pub(super) fn send_along(
    client: &Client,
    queues: &[QueueSpec],
    shared: &Shared,
) -> anyhow::Result<()> {
    if queues.is_empty() {
        return Ok(());
    }
    let known: Value = client.get("/v1/queues").send()?;
    let is_known = |queue: &QueueSpec| {
        let written = json!(QueueSpec { weight: Some(queue.weight()), ..queue.clone() });
        items(&known["queues"]).any(|stored| {
            stored["name"] == queue.name
                && Settings::FIELDS.iter().all(|field| stored[field] == written[field])
        })
    };
    if queues.iter().all(is_known) {
        return Ok(());
    }
    let reply = declare(client, queues)
        .map_err(|error| error.context("cannot declare the files' queues"))?;
    if !shared.json {
        output::line(&format!("Queues: {}", counts(&reply)))?;
    }
    for warning in items(&reply["warnings"]) {
        output::warning(&text(warning));
    }
    Ok(())
}
