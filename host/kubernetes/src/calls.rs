//! What a scheduler writes to the cluster. Each method makes one attempt, though the client itself
//! waits and tries again when it is answered 429.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use billet_engine::Timestamp;
use billet_engine::wording::clipped;
use billet_formats::kubernetes::{Pod, Verdict, VolumeWrite};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{Request, request};
use serde_json::{Value, json};

use crate::{Cluster, described};

const CALL_TIME: Duration = Duration::from_secs(30);
/// What the API server allows an event's message.
const MESSAGE_BYTES: usize = 1000;

/// Why a call did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    NotFound(String),
    /// The object is not as the caller last saw it.
    #[error("{0}")]
    Conflict(String),
    /// Nothing was changed, and the same call would be refused again.
    #[error("{0}")]
    Refused(String),
    /// It may or may not have been carried out.
    #[error("{0}")]
    Unknown(String),
}

/// The object that an event is about.
#[derive(Clone)]
pub struct ObjectRef {
    pub api_version: &'static str,
    pub kind: &'static str,
    /// As `namespace/name`.
    pub name: String,
    pub uid: String,
}

/// What `kubectl describe` shows. It replaces any earlier one of the same object and reason.
pub struct Event {
    pub about: ObjectRef,
    pub reason: &'static str,
    pub message: String,
    pub is_warning: bool,
}

impl ObjectRef {
    pub fn pod(pod: &Pod) -> Self {
        Self { api_version: "v1", kind: "Pod", name: pod.spec.name.clone(), uid: pod.uid.clone() }
    }
}

/// The collection that a `namespace/name` is in, and its name there.
pub(crate) fn locate<'n>(api: &str, plural: &str, name: &'n str) -> (Request, &'n str) {
    let (namespace, name) = name.split_once('/').unwrap_or_default();
    (Request::new(format!("{api}/namespaces/{namespace}/{plural}")), name)
}

pub(crate) fn now() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_unix_ms(since_epoch.as_millis() as i64)
}

impl Cluster {
    /// Returns the reply's body.
    pub(crate) async fn call(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<String, CallError> {
        let request = request.map_err(|error| CallError::Refused(error.to_string()))?;
        let reply = tokio::time::timeout(CALL_TIME, self.client.request_text(request)).await;
        match reply {
            Ok(Ok(body)) => Ok(body),
            Ok(Err(kube::Error::Api(status))) => Err(match status.code {
                404 => CallError::NotFound(status.message),
                409 => CallError::Conflict(status.message),
                400 | 403 | 422 => CallError::Refused(status.message),
                _ => CallError::Unknown(status.message),
            }),
            Ok(Err(error)) => Err(CallError::Unknown(described(&error))),
            Err(_) => Err(CallError::Unknown("the API server did not answer in time".to_owned())),
        }
    }

    /// The API server copies the binding's annotation to the pod, so the reason outlasts any event.
    pub async fn bind(&self, pod: &Pod, node: &str, reason: &str) -> Result<(), CallError> {
        let (pods, name) = locate("/api/v1", "pods", &pod.spec.name);
        let annotations = json!({"billet/reason": clipped(reason, MESSAGE_BYTES)});
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, "uid": pod.uid, "annotations": annotations},
            "target": {"kind": "Node", "name": node},
        });
        let body = binding.to_string().into_bytes();
        self.call(pods.create_subresource("binding", name, &PostParams::default(), body)).await?;
        Ok(())
    }

    async fn patch_status(&self, pod: &Pod, patch: Value) -> Result<(), CallError> {
        let (pods, name) = locate("/api/v1", "pods", &pod.spec.name);
        let patch = Patch::Strategic(patch);
        self.call(pods.patch_subresource("status", name, &PatchParams::default(), &patch)).await?;
        Ok(())
    }

    /// Says why a pod is pending. It fails if the pod has changed, since it may be bound by now.
    pub async fn set_verdict(
        &self,
        pod: &Pod,
        Verdict { reason, message }: &Verdict,
        nominated_node: Option<&str>,
    ) -> Result<(), CallError> {
        let mut condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
        if pod.verdict.is_none() {
            condition["lastTransitionTime"] = json!(now());
        }
        let status = json!({"conditions": [condition], "nominatedNodeName": nominated_node});
        let metadata = json!({"resourceVersion": pod.version});
        self.patch_status(pod, json!({"metadata": metadata, "status": status})).await
    }

    /// Marks a pod as disrupted, so that a Job need not count it as failed, and deletes it.
    pub async fn evict(&self, pod: &Pod, message: &str) -> Result<(), CallError> {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": message,
            "lastTransitionTime": now(),
        });
        let patch = json!({"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}});
        self.patch_status(pod, patch).await?;

        let (pods, name) = locate("/api/v1", "pods", &pod.spec.name);
        let preconditions = Preconditions { uid: Some(pod.uid.clone()), resource_version: None };
        self.call(pods.delete(name, &DeleteParams::default().preconditions(preconditions))).await?;
        Ok(())
    }

    /// Asks the Eviction API, which refuses with 429 while a disruption budget does not allow it.
    pub async fn request_eviction(&self, pod: &Pod) -> Result<(), CallError> {
        let (pods, name) = locate("/api/v1", "pods", &pod.spec.name);
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        });
        let body = eviction.to_string().into_bytes();
        self.call(pods.create_subresource("eviction", name, &PostParams::default(), body)).await?;
        Ok(())
    }

    pub async fn write_volume(&self, write: &VolumeWrite) -> Result<(), CallError> {
        let (collection, name) = match &write.volume {
            Some(volume) => (Request::new("/api/v1/persistentvolumes"), volume.as_str()),
            None => locate("/api/v1", "persistentvolumeclaims", &write.claim),
        };
        let patch = Patch::Merge(&write.patch);
        self.call(collection.patch(name, &PatchParams::default(), &patch)).await?;
        Ok(())
    }

    /// Tells the operator of a Volcano PodGroup that it may make the pods.
    pub async fn admit_group(&self, group: &str) -> Result<(), CallError> {
        let (groups, name) = locate("/apis/scheduling.volcano.sh/v1beta1", "podgroups", group);
        let patch = Patch::Merge(json!({"status": {"phase": "Inqueue"}}));
        let options = PatchParams::default();
        match self.call(groups.patch_subresource("status", name, &options, &patch)).await {
            // Some releases of Volcano define the kind without a status subresource.
            Err(CallError::NotFound(_)) => self.call(groups.patch(name, &options, &patch)).await?,
            other => other?,
        };
        Ok(())
    }

    /// `source` is the scheduler's name.
    pub async fn post_event(&self, source: &str, event: &Event) -> Result<(), CallError> {
        let ObjectRef { api_version, kind, name, uid } = &event.about;
        let (events, object) = locate("/api/v1", "events", name);
        let (namespace, _) = name.split_once('/').unwrap_or_default();
        let name = format!("billet.{uid}.{}", event.reason.to_lowercase());
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": api_version,
                "kind": kind,
                "namespace": namespace,
                "name": object,
                "uid": uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": clipped(&event.message, MESSAGE_BYTES),
            "source": {"component": source},
            "firstTimestamp": now(),
            "lastTimestamp": now(),
            "count": 1,
        });
        let body = body.to_string().into_bytes();
        self.call(events.replace(&name, &PostParams::default(), body)).await?;
        Ok(())
    }
}
