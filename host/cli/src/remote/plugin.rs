//! `billet plugin`.

use std::path::{Path, PathBuf};

use serde_json::Value;
use ureq::http::Method;

use super::{Client, Shared, items, short, text};
use crate::exit::{Status, bad_input};
use crate::render;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a server's plugins
    List,
    /// Upload a component. Live policies keep what they were activated with
    Push {
        file: PathBuf,
        /// [default: the file's name]
        #[arg(long)]
        name: Option<String>,
    },
    /// Remove an upload. Policies that run it keep doing so
    Delete { name: String },
}

/// Returns the server's record of the upload.
pub(super) fn push(client: &Client, file: &Path, name: &str) -> anyhow::Result<Value> {
    let bytes = billet_catalog::read_component(file).map_err(bad_input)?;
    client.call(Method::PUT, "/v1/plugins").item(name).bytes("application/octet-stream", &bytes)
}

pub(super) fn delete(client: &Client, name: &str) -> anyhow::Result<Value> {
    client.call(Method::DELETE, "/v1/plugins").item(name).send()
}

pub(super) fn name_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    match command {
        Command::List => {
            let reply: Value = client.get("/v1/plugins").send()?;
            let origin =
                |it: &Value| if it["builtin"] == true { "built in" } else { "uploaded" }.to_owned();
            let rows = items(&reply["plugins"])
                .map(|it| [text(&it["name"]), short(&it["digest"]), origin(it)]);
            shared.show(&reply, |out| render::list(out, ["plugin", "digest", "origin"], rows))
        }
        Command::Delete { name } => {
            shared.say(&delete(&client, &name)?, &format!("Deleted plugin {name}."))
        }
        Command::Push { file, name } => {
            let reply = push(&client, &file, &name.unwrap_or_else(|| name_of(&file)))?;
            shared.say(
                &reply,
                &format!(
                    "Uploaded {} ({}). Apply a policy that names it.",
                    text(&reply["name"]),
                    short(&reply["digest"])
                ),
            )
        }
    }
}
