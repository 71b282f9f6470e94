//! Talks to a Kubernetes API server: watches, a scheduler's writes, and leader election.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! Objects arrive as plain JSON, and go through the same reader as `kubectl`'s output.

mod calls;
mod election;
mod watches;

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

pub use calls::{CallError, Event, ObjectRef};
pub use election::{Election, Term};
pub use watches::Update;

/// A connection to a cluster's API server.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    pub url: String,
}

/// An error's message with its causes, since the outermost error says little.
fn described(error: &dyn std::error::Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}

impl Cluster {
    /// Without a file: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub async fn new(kubeconfig: Option<&Path>) -> Result<Self, String> {
        let config = match kubeconfig {
            None => Config::infer().await.map_err(|error| described(&error))?,
            Some(path) => {
                let file = Kubeconfig::read_from(path).map_err(|error| described(&error))?;
                let options = KubeConfigOptions::default();
                Config::from_custom_kubeconfig(file, &options)
                    .await
                    .map_err(|error| described(&error))?
            }
        };
        let url = config.cluster_url.to_string();
        Ok(Self { client: config.try_into().map_err(|error| described(&error))?, url })
    }

    /// That of the kubeconfig's context, or of this pod.
    pub fn own_namespace(&self) -> &str {
        self.client.default_namespace()
    }
}
