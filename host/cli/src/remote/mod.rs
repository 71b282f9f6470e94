//! The commands that work against a server.

pub mod audit;
pub mod backup;
mod client;
pub mod decision;
pub mod migration;
pub mod node;
pub mod observations;
pub mod plugin;
pub mod policy;
mod policy_reports;
mod policy_show;
pub mod profile;
pub mod queue;
pub mod servers;
mod uploads;
pub mod workload;

use std::io::{self, Write};
use std::path::PathBuf;

use billet_formats::Rename;
use billet_formats::kubernetes::Dialect;
use serde_json::Value;

pub use client::Client;

use crate::exit::Status;
use crate::output;

/// The options that every command takes.
#[derive(clap::Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// Ask this server in place of files. Commands that need one default to http://127.0.0.1:7373
    #[arg(long, global = true, env = "BILLET_SERVER", value_name = "URL", hide_env_values = true)]
    server: Option<String>,
    /// A file that holds the bearer token. BILLET_TOKEN may hold the token itself
    #[arg(long, global = true, env = "BILLET_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these PEM certificates in place of the system's
    #[arg(long, global = true, env = "BILLET_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The Kubernetes resource that stands for whole gpu devices
    #[arg(
        long,
        global = true,
        env = "BILLET_GPU_RESOURCE",
        value_name = "NAME",
        default_value_t = Dialect::default().gpu_resource
    )]
    gpu_resource: String,
    /// Read a CSV file's HEADER as COLUMN, such as 'RAM Size=memory_gib'; HEADER=- leaves it out.
    /// It may be repeated, and may start with FILE: to apply to one file
    #[arg(long = "column", global = true, value_name = "HEADER=COLUMN")]
    pub columns: Vec<Rename>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Shared {
    fn server(&self) -> Option<&str> {
        self.server.as_deref().filter(|url| !url.is_empty())
    }

    pub fn dialect(&self) -> Dialect {
        Dialect { gpu_resource: self.gpu_resource.clone() }
    }

    pub fn has_server(&self) -> bool {
        self.server().is_some()
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        Client::new(
            self.server().unwrap_or("http://127.0.0.1:7373"),
            self.token_file.as_deref(),
            self.ca_cert.as_deref(),
        )
    }

    /// Prints a reply: as it is with `--json`, and else through `render`.
    pub fn show(
        &self,
        reply: &Value,
        render: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<Status> {
        if self.json {
            output::json(reply)?;
        } else {
            output::text(render)?;
            for warning in items(&reply["warnings"]) {
                output::warning(&text(warning));
            }
        }
        Ok(Status::Done)
    }

    /// Prints a reply as one sentence.
    pub fn say(&self, reply: &Value, sentence: &str) -> anyhow::Result<Status> {
        self.show(reply, |out| writeln!(out, "{}", crate::render::plain(sentence)))
    }
}

/// The elements of a JSON array; none for any other value.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A value as a table's cell.
fn text(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| format!("{key}={}", text(value)))
            .collect::<Vec<_>>()
            .join(" "),
        other => other.to_string(),
    }
}

/// Enough of a digest to tell it from the others.
fn short(digest: &Value) -> String {
    text(digest).trim_start_matches("sha256:").chars().take(12).collect()
}
