//! Watches a cluster's nodes and pods.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! Objects arrive as plain JSON, and go through the same reader as `kubectl`'s output.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use billet_engine::spec::NodeSpec;
use billet_formats::kubernetes::{Dialect, Pod, Sighting};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1;
use kube::api::{Api, ApiResource, DynamicObject};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event};
use kube::{Client, Config};
use serde_json::Value;

/// A watch is renewed this often, which also ends one whose connection has died in silence.
const WATCH_SECONDS: u32 = 60;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(8);

/// What a watch reports about objects of one kind.
pub enum Update<T> {
    /// Replaces all that was known, as after a watch has expired.
    All(BTreeMap<String, T>),
    /// One object has changed, or with `None`, is gone.
    One(String, Option<T>),
    /// The watch has broken, and will be resumed.
    Trouble(String),
}

/// A connection to a cluster's API server.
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

    pub async fn watch_nodes(&self, dialect: &Dialect, on_update: impl Fn(Update<NodeSpec>)) {
        let read = |object| dialect.node(object).map(Some);
        self.watch(ApiResource::erase::<v1::Node>(&()), "", read, on_update).await;
    }

    /// Those that take room: bound, and not finished.
    pub async fn watch_pods(&self, dialect: &Dialect, on_update: impl Fn(Update<Pod>)) {
        let fields = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";
        let read = |object| match dialect.sighting(object)? {
            Some(Sighting::Live(pod)) => Ok(Some(pod.without_surroundings())),
            _ => Ok(None),
        };
        self.watch(ApiResource::erase::<v1::Pod>(&()), fields, read, on_update).await;
    }

    async fn watch<T>(
        &self,
        kind: ApiResource,
        fields: &str,
        read: impl Fn(Value) -> Result<Option<T>, String>,
        on_update: impl Fn(Update<T>),
    ) {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &kind);
        let config = watcher::Config::default().fields(fields).timeout(WATCH_SECONDS);
        let read = |mut object: DynamicObject| {
            let name = name(&object);
            object.metadata.managed_fields = None;
            let read =
                serde_json::to_value(object).map_err(|error| error.to_string()).and_then(&read);
            match read {
                Ok(read) => (name, read),
                Err(cause) => {
                    tracing::warn!(kind = kind.kind, name, cause, "cannot read an object");
                    (name, None)
                }
            }
        };
        let mut events = watcher::watcher(api, config).boxed();
        let mut listed = BTreeMap::new();
        let mut pause = FIRST_RETRY;
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    let (name, read) = read(object);
                    if let Some(read) = read {
                        listed.insert(name, read);
                    }
                }
                Ok(Event::InitDone) => {
                    pause = FIRST_RETRY;
                    on_update(Update::All(std::mem::take(&mut listed)));
                }
                Ok(Event::Apply(object)) => {
                    let (name, read) = read(object);
                    pause = FIRST_RETRY;
                    on_update(Update::One(name, read));
                }
                Ok(Event::Delete(object)) => on_update(Update::One(name(&object), None)),
                Err(error) => {
                    on_update(Update::Trouble(format!(
                        "watching {}: {}",
                        kind.plural,
                        described(&error)
                    )));
                    tokio::time::sleep(pause).await;
                    pause = LAST_RETRY.min(2 * pause);
                }
            }
        }
    }
}

fn name(object: &DynamicObject) -> String {
    let name = object.metadata.name.as_deref().unwrap_or_default();
    match &object.metadata.namespace {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}
