//! The parts of `billet plugin` that need a server.

use std::io::Read;
use std::path::Path;

use billet_kit::{Replay, StoredDecision};
use serde_json::Value;
use ureq::http::Method;

use super::{Client, Shared, items, short, text};
use crate::exit::Status;
use crate::render;

/// Returns the server's record of the upload.
pub(super) fn upload(client: &Client, name: &str, bytes: &[u8]) -> anyhow::Result<Value> {
    client.call(Method::PUT, "/v1/plugins").item(name).bytes("application/octet-stream", bytes)
}

pub fn push(client: &Client, name: &str, bytes: &[u8], shared: &Shared) -> anyhow::Result<Status> {
    let reply = upload(client, name, bytes)?;
    let name = text(&reply["name"]);
    let digest = short(&reply["digest"]);
    shared.say(&reply, &format!("Uploaded {name} ({digest}). Apply a policy that names it."))
}

pub fn download(client: &Client, name: &str) -> anyhow::Result<Vec<u8>> {
    let call = client.get("/v1/plugins").item(name).item("component");
    let mut bytes = Vec::new();
    call.open("application/json", &[])?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn delete(client: &Client, name: &str) -> anyhow::Result<Value> {
    client.call(Method::DELETE, "/v1/plugins").item(name).send()
}

pub fn name_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn list(shared: &Shared) -> anyhow::Result<Status> {
    let reply: Value = shared.client()?.get("/v1/plugins").send()?;
    let origin =
        |plugin: &Value| if plugin["builtin"] == true { "built in" } else { "uploaded" }.to_owned();
    let rows = items(&reply["plugins"])
        .map(|plugin| [text(&plugin["name"]), short(&plugin["digest"]), origin(plugin)]);
    shared.show(&reply, |out| render::list(out, ["plugin", "digest", "origin"], rows))
}

/// All that the server knows of one decision.
pub fn replay(client: &Client, id: &str) -> anyhow::Result<Replay> {
    let decision: StoredDecision = client.get("/v1/decisions").item(id).send()?;
    // A preset has no versions, and a policy may have been deleted since.
    let policy = decision.placement.policy.as_ref().and_then(|id| {
        let reply: Value =
            client.get("/v1/policies").item(&id.name).item("versions").send().ok()?;
        let version = items(&reply["versions"]).find(|version| version["digest"] == id.digest)?;
        serde_json::from_value(version["policy"].clone()).ok()
    });
    Ok(Replay { decision, fleet: client.get("/v1/fleet").send()?, policy })
}
