//! For load balancers, Prometheus and API clients.

use std::sync::{Arc, LazyLock};

use axum::http::header;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::adapters::http::{Call, NoQuery, Opaque, Reply};
use crate::adapters::kubernetes::{KubernetesAdapter, MirrorStatus, Observations, SchedulerStatus};
use crate::adapters::prometheus::{Poller, QueryStatus};
use crate::adapters::replication::Replication;
use crate::base::{Problem, Shutdown};
use crate::services::Heartbeats;
use crate::services::policies::PolicyService;
use crate::state::{Metrics, Published, ServerGauges};
use crate::writer::Writer;

#[derive(Serialize, JsonSchema)]
pub struct Up {
    status: &'static str,
    revision: Revision,
}

pub async fn health(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<Up>, Problem> {
    Reply::json(&Up { status: "ok", revision: published.current().revision })
}

pub async fn ready(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    shutdown: Arc<Shutdown>,
    kubernetes: Option<Arc<KubernetesAdapter>>,
    call: Call<NoQuery>,
) -> Result<Reply<Up>, Problem> {
    if shutdown.has_begun() {
        return Err(Problem::unavailable("the server is shutting down"));
    }
    policies.running(&published.current(), None)?;
    if let Some(kubernetes) = &kubernetes {
        kubernetes.require_synced()?;
    }
    health(published, call).await
}

#[derive(Serialize, JsonSchema)]
pub struct Feeds {
    #[serde(skip_serializing_if = "Option::is_none")]
    kubernetes: Option<MirrorStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduler: Option<SchedulerStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prometheus: Option<Vec<QueryStatus>>,
}

pub fn feeds(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    prometheus: Option<Arc<Poller>>,
    _: Call<NoQuery>,
) -> Result<Reply<Feeds>, Problem> {
    Reply::json(&Feeds {
        kubernetes: kubernetes.as_ref().map(|cluster| cluster.mirror.status()),
        scheduler: kubernetes.as_ref().and_then(|cluster| cluster.scheduler_status()),
        prometheus: prometheus.as_ref().map(|poller| poller.statuses()),
    })
}

pub fn observations(
    kubernetes: Option<Arc<KubernetesAdapter>>,
    _: Call<NoQuery>,
) -> Result<Reply<Observations>, Problem> {
    let observations = kubernetes.and_then(|cluster| cluster.observations());
    Reply::json(
        &observations.ok_or(Problem::not_found("the server was started without --observe"))?,
    )
}

pub fn metrics(
    published: Arc<Published>,
    writer: Arc<Writer>,
    heartbeats: Arc<Heartbeats>,
    metrics: Arc<Metrics>,
    policies: Arc<PolicyService>,
    replication: Option<Arc<Replication>>,
    _: Call<NoQuery>,
) -> Result<Reply<Opaque>, Problem> {
    let gauges = ServerGauges {
        is_holding_off: heartbeats.is_holding_off(),
        is_writer: writer.is_active(),
        state_age: replication.as_deref().map(Replication::state_age).unwrap_or_default(),
        refused_policies: policies.refused_files().into_keys().collect(),
    };
    let text = metrics
        .scrape(&published.current(), gauges)
        .map_err(|error| Problem::internal(error.to_string()))?;
    Ok(Reply::opaque((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    )))
}

pub async fn openapi(_: Call<NoQuery>) -> Result<Reply<Value>, Problem> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| super::routes().openapi());
    Reply::json(&DOCUMENT)
}
