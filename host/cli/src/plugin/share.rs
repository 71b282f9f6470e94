//! `billet plugin push` and `pull`, with a server or an OCI registry.

use std::io::Write;
use std::path::PathBuf;

use billet_registry::{Contents, Reference};
use billet_sandbox::Limits;
use serde_json::json;

use super::report;
use super::subject::Subject;
use crate::exit::{Status, bad_input};
use crate::registries::{Connection, Trust, failure};
use crate::remote::{Shared, plugin as remote};

/// The arguments of `billet plugin push`.
#[derive(clap::Args)]
pub struct Push {
    #[command(flatten)]
    subject: Subject,
    /// Push it to this registry, and to no server: oci://registry.example/ops/carbon:1.2
    #[arg(value_name = "REFERENCE")]
    reference: Option<Reference>,
    /// The name that a server's policies will use for it [default: the plugin's, or the file's]
    #[arg(long, conflicts_with = "reference")]
    name: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

/// The arguments of `billet plugin pull`.
#[derive(clap::Args)]
pub struct Pull {
    /// oci://registry.example/ops/carbon:1.2; or on a server, a plugin's name or digest
    #[arg(value_name = "REFERENCE|NAME")]
    plugin: String,
    /// Save it here [default: NAME.wasm, unless that holds something else]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    trust: Trust,
}

pub fn push(args: Push, shared: &Shared) -> anyhow::Result<Status> {
    if args.subject.path.to_str().is_some_and(billet_catalog::is_in_registry) {
        return Err(bad_input("name the plugin first, as in: billet plugin push . oci://…"));
    }
    let Some(reference) = args.reference else {
        let client = shared.client()?;
        let (own_name, bytes) = args.subject.read()?;
        return remote::push(&client, &args.name.unwrap_or(own_name), &bytes, shared);
    };
    let registries = args.connection.registries()?;
    let (name, bytes) = args.subject.read()?;
    // Only what would load is published.
    let component = super::subject::compile(&name, &bytes)?;
    let manifest = component
        .describe(&name, Limits::default())
        .map_err(|error| bad_input(format!("plugin {name:?}: {error}")))?;
    let contents =
        Contents { name: &name, bytes: &bytes, component: &component, manifest: &manifest };
    let pushed = registries.push(&reference, &contents).map_err(failure)?.to_string();
    let reply = json!({"name": name, "reference": pushed, "digest": component.digest()});
    shared.say(&reply, &format!("Pushed {name} as {pushed}"))
}

pub fn pull(Pull { plugin, out, trust }: Pull, shared: &Shared) -> anyhow::Result<Status> {
    let name;
    let source;
    let bytes;
    if billet_catalog::is_in_registry(&plugin) {
        let reference: Reference = plugin.parse().map_err(bad_input)?;
        let pulled = trust.registries()?.pull(&reference).map_err(failure)?;
        name = reference.name().to_owned();
        source = pulled.reference.to_string();
        bytes = pulled.bytes;
    } else if plugin.contains('/') {
        return Err(bad_input("a reference starts with oci://"));
    } else if !trust.keys.is_empty() {
        return Err(bad_input(
            "a server keeps no signatures, so --plugin-key needs an oci:// name",
        ));
    } else {
        bytes = remote::download(&shared.client()?, &plugin)?;
        name = plugin.replace(':', "-");
        source = plugin;
    }

    let file = out.clone().unwrap_or_else(|| format!("{name}.wasm").into());
    if out.is_none() && std::fs::read(&file).is_ok_and(|old| old != bytes) {
        let file = file.display();
        return Err(bad_input(format!(
            "{file} holds something else; to replace it, add --out {file}"
        )));
    }
    billet_formats::save(&file, |file| file.write_all(&bytes))?;
    let reply = json!({"file": file, "from": source, "digest": billet_sandbox::digest(&bytes)});
    let size = report::bytes(bytes.len() as f64);
    shared.say(&reply, &format!("Saved {} ({size}) from {source}", file.display()))
}
