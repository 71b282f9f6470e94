//! Lists and watches objects, and resumes a watch that breaks.

use std::collections::BTreeMap;
use std::time::Duration;

use billet_engine::spec::NodeSpec;
use billet_formats::kubernetes::{Dialect, KindNames, Related, Sighting};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use serde_json::Value;

use crate::{Cluster, described};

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

/// What one watch is of.
struct Subject {
    kind: ApiResource,
    /// A field selector, or nothing.
    fields: &'static str,
    /// Whether the cluster may not have the kind, which then counts as having no objects.
    is_optional: bool,
}

impl Cluster {
    pub async fn watch_nodes(&self, dialect: &Dialect, on_update: impl Fn(Update<NodeSpec>)) {
        let kind = ApiResource::erase::<v1::Node>(&());
        let subject = Subject { kind, fields: "", is_optional: false };
        self.watch(subject, |object| dialect.node(object).map(Some), on_update).await;
    }

    pub async fn watch_pods(&self, dialect: &Dialect, on_update: impl Fn(Update<Sighting>)) {
        let kind = ApiResource::erase::<v1::Pod>(&());
        let subject = Subject { kind, fields: "", is_optional: false };
        self.watch(subject, |object| dialect.sighting(object), on_update).await;
    }

    /// For a server that watches no other object that a pod could name.
    pub async fn watch_bound_pods(&self, dialect: &Dialect, on_update: impl Fn(Update<Sighting>)) {
        let kind = ApiResource::erase::<v1::Pod>(&());
        let subject = Subject { kind, fields: "spec.nodeName!=", is_optional: false };
        let read = |object| match dialect.sighting(object)? {
            Some(Sighting::Live(pod)) => {
                let pod = std::sync::Arc::unwrap_or_clone(pod).without_surroundings();
                Ok(Some(Sighting::Live(pod.into())))
            }
            other => Ok(other),
        };
        self.watch(subject, read, on_update).await;
    }

    pub async fn watch_related(&self, names: &KindNames, on_update: impl Fn(Update<Related>)) {
        let kind = GroupVersionKind::gvk(names.group, names.version, names.singular);
        let kind = ApiResource::from_gvk_with_plural(&kind, names.plural);
        let subject = Subject { kind, fields: "", is_optional: names.kind.is_custom() };
        self.watch(subject, |object| names.kind.read(object).map(Some), on_update).await;
    }

    async fn watch<T>(
        &self,
        Subject { kind, fields, is_optional }: Subject,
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
        let mut events = watcher::watcher(api.clone(), config.clone()).boxed();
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
                Err(error) if is_optional && is_unknown_kind(&error) => {
                    on_update(Update::All(BTreeMap::new()));
                    tokio::time::sleep(LAST_RETRY).await;
                    events = watcher::watcher(api.clone(), config.clone()).boxed();
                }
                Err(error) => {
                    let cause = described(&error);
                    on_update(Update::Trouble(format!("watching {}: {cause}", kind.plural)));
                    tokio::time::sleep(pause).await;
                    pause = LAST_RETRY.min(2 * pause);
                }
            }
        }
    }
}

fn is_unknown_kind(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => status.code == 404,
        _ => false,
    }
}

fn name(object: &DynamicObject) -> String {
    let name = object.metadata.name.as_deref().unwrap_or_default();
    match &object.metadata.namespace {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}
