//! `billet policy show`.

use std::collections::BTreeMap;

use billet_catalog::{Choice, Lineage};
use billet_engine::policy::{PolicySpec, WrittenPolicy};
use billet_formats::Format;
use serde::Deserialize;
use serde_json::Value;
use ureq::http::Method;

use super::{Client, Shared, items, text};
use crate::exit::{Status, bad_input};
use crate::output;

/// A version or a shadow, as a server gives it.
#[derive(Deserialize)]
struct Stored {
    policy: PolicySpec,
    plugins: BTreeMap<String, String>,
}

/// Prints a policy with nothing left to inherit, as a file that gives the same policy if applied.
pub fn show(name: &str, shared: &Shared) -> anyhow::Result<Status> {
    let choice = Choice::of(name);
    let is_file = choice.path().is_some_and(|path| path.is_file() || name == "-");
    let is_preset = billet_catalog::preset(name).is_ok();
    let spec = if name.starts_with("preset:") || (is_preset && !shared.has_server()) {
        Lineage::read(&choice)?.whole_without_a_server()?
    } else if is_file && shared.has_server() {
        as_on_the_server(&choice, &shared.client()?)?
    } else if is_file || name.contains(['/', '\\']) {
        Lineage::read(&choice)?.whole_without_a_server()?
    } else {
        stored_or_preset(&shared.client()?, name)?.1
    };
    let format = if shared.json { Format::Json } else { Format::Yaml };
    output::data(|out| format.write(&WrittenPolicy::from(&spec), out))?;
    Ok(Status::Done)
}

/// The file, on top of the server's policy that it extends.
fn as_on_the_server(choice: &Choice, client: &Client) -> anyhow::Result<PolicySpec> {
    let file = choice.read()?;
    let mut base = None;
    if let Some(name) = &file.written.extends {
        let (mut built_on, mut spec) = stored_or_preset(client, name)?;
        // As the server does, when the file is applied to the policy that it names.
        let own = file.written.name.as_deref().unwrap_or("default");
        built_on = built_on.filter(|base| {
            billet_catalog::preset_name(base).split('@').next() == Some(own) && name == own
        });
        if let Some(earlier) = built_on {
            spec = stored_or_preset(client, &earlier)?.1;
        }
        base = Some(spec);
    }
    Ok(file.over(base)?)
}

/// `NAME`, `NAME@VERSION`, `NAME@shadow` or a preset, with what it extends.
fn stored_or_preset(client: &Client, name: &str) -> anyhow::Result<(Option<String>, PolicySpec)> {
    let (policy, version) = name.split_once('@').unwrap_or((name, ""));
    let call = || client.call(Method::GET, "/v1/policies").item(policy);
    let found = match version {
        "" => {
            let all: Value = client.get("/v1/policies").send()?;
            items(&all["policies"]).find(|active| active["name"] == name).cloned()
        }
        "shadow" => Some(
            call().item("shadow").query("outcomes", Some(false)).send::<Value>()?["shadow"].take(),
        ),
        _ => {
            let history: Value = call().item("versions").send()?;
            items(&history["versions"]).find(|old| text(&old["version"]) == version).cloned()
        }
    };
    let Some(found) = found else {
        let preset = billet_catalog::preset(billet_catalog::preset_name(name)).map_err(|_| {
            bad_input(format!("there is no policy, version, preset or file {name:?}"))
        })?;
        return Ok((None, preset));
    };
    let extends = found["extends"].as_str().map(str::to_owned);
    let Stored { policy, plugins } = serde_json::from_value(found)?;
    Ok((extends, billet_catalog::with_pins(policy, &plugins)))
}
