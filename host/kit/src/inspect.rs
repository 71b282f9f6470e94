//! What a component says of itself, and what it needs.

use billet_engine::limits::PLUGIN_TEXT_BYTES;
use billet_engine::plugin::Setup;
use billet_engine::policy::Config;
use billet_engine::wording::clipped;
use billet_sandbox::{Component, Limits};
use serde::Serialize;
use serde_json::Value;

use crate::Error;

/// What `billet plugin inspect` shows of a component.
#[derive(Serialize)]
pub struct Inspection {
    pub name: String,
    pub version: String,
    pub description: String,
    pub digest: String,
    pub imports: Vec<String>,
    /// As text if it is not JSON.
    pub config_schema: Value,
    /// Inputs may depend on the config, so they are known only if that is accepted.
    #[serde(flatten)]
    pub setup: Option<Setup>,
    /// Whether it reads `waiting.…` inputs, and so belongs under a policy's `order`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub for_order: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_error: Option<String>,
}

pub fn inspect(name: &str, component: &Component, config: &Config) -> Result<Inspection, Error> {
    let failed = |error| Error::Failed(format!("plugin {name:?}: {error}"));
    let manifest = component.describe(name, Limits::default()).map_err(failed)?;
    let (setup, config_error) = match component.configure(name, &config.json(), Limits::default()) {
        Ok((setup, _)) => (Some(setup), None),
        Err(billet_sandbox::Error::Config(cause)) => (None, Some(cause)),
        Err(error) => return Err(failed(error)),
    };
    let schema = manifest.config_schema;
    Ok(Inspection {
        name: clipped(&manifest.name, PLUGIN_TEXT_BYTES),
        version: clipped(&manifest.version, PLUGIN_TEXT_BYTES),
        description: clipped(&manifest.description, PLUGIN_TEXT_BYTES),
        digest: component.digest().to_owned(),
        imports: component.imports(),
        config_schema: serde_json::from_str(&schema).unwrap_or(Value::String(schema)),
        for_order: setup.as_ref().is_some_and(Setup::reads_waiting),
        setup,
        config_error,
    })
}

/// Whether it takes `config`, and with that belongs under a policy's `order`.
pub fn is_for_order(name: &str, component: &Component, config: &Config) -> bool {
    let configured = component.configure(name, &config.json(), Limits::default());
    configured.is_ok_and(|(setup, _)| setup.reads_waiting())
}
