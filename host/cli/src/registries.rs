//! The flags that say how OCI registries are reached, and what is accepted from them.

use std::path::PathBuf;

use billet_registry::{Error, Registries, Scope};

use crate::exit::bad_input;

const CA_VARIABLE: &str = "BILLET_REGISTRY_CA";
const KEY_VARIABLE: &str = "BILLET_PLUGIN_KEY";

/// How a registry is reached.
#[derive(clap::Args)]
pub struct Connection {
    /// Trust these PEM certificates for registries, in place of the system's
    #[arg(long, env = CA_VARIABLE, value_name = "FILE")]
    registry_ca: Option<PathBuf>,
}

/// Whose plugins are accepted.
#[derive(clap::Args)]
pub struct Trust {
    /// Accept from a registry only what cosign has signed with one of these public keys
    #[arg(long = "plugin-key", env = KEY_VARIABLE, value_name = "FILE", value_delimiter = ',')]
    pub keys: Vec<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

/// What a server may pull.
#[derive(clap::Args)]
#[command(next_help_heading = "Plugins from registries")]
pub struct Allowance {
    /// Let policies name plugins in this registry, or under this path in it. May be repeated
    #[arg(
        long = "allow-registry",
        env = "BILLET_ALLOW_REGISTRY",
        value_name = "HOST[/PATH]",
        value_delimiter = ','
    )]
    allowed: Vec<Scope>,
    #[command(flatten)]
    trust: Trust,
}

impl Connection {
    pub fn registries(&self) -> anyhow::Result<Registries> {
        Registries::new(&[], self.registry_ca.as_deref()).map_err(bad_input)
    }
}

impl Trust {
    /// For a command that has no such flags, and may still meet a policy that names a registry.
    pub fn from_environment() -> Self {
        let keys = std::env::var(KEY_VARIABLE).unwrap_or_default();
        let registry_ca = std::env::var_os(CA_VARIABLE).filter(|path| !path.is_empty());
        Self {
            keys: keys.split_terminator(',').map(PathBuf::from).collect(),
            connection: Connection { registry_ca: registry_ca.map(PathBuf::from) },
        }
    }

    pub fn registries(&self) -> anyhow::Result<Registries> {
        Registries::new(&self.keys, self.connection.registry_ca.as_deref()).map_err(bad_input)
    }
}

impl Allowance {
    pub fn registries(&self) -> anyhow::Result<Registries> {
        Ok(self.trust.registries()?.pulling_only_from(self.allowed.clone()))
    }
}

/// An error with the exit status that suits it.
pub fn failure(error: Error) -> anyhow::Error {
    match error {
        Error::Refused(cause) => bad_input(cause),
        Error::Unavailable(cause) => anyhow::anyhow!(cause),
    }
}
