//! For load balancers, Prometheus and API clients.

use std::sync::{Arc, LazyLock};

use axum::http::header;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::app::App;
use crate::http::{Call, NoQuery, Opaque, Reply};
use crate::kubernetes::MirrorStatus;
use crate::problem::Problem;
use crate::prometheus::QueryStatus;

#[derive(Serialize, JsonSchema)]
pub struct Up {
    status: &'static str,
    revision: Revision,
}

pub async fn health(app: Arc<App>, _: Call<NoQuery>) -> Result<Reply<Up>, Problem> {
    Reply::json(&Up { status: "ok", revision: app.published.current().revision })
}

pub async fn ready(app: Arc<App>, call: Call<NoQuery>) -> Result<Reply<Up>, Problem> {
    if app.is_stopping() {
        return Err(Problem::unavailable("the server is shutting down"));
    }
    app.running(&app.published.current(), None)?;
    app.kubernetes.iter().try_for_each(|it| it.require_synced())?;
    health(app, call).await
}

#[derive(Serialize, JsonSchema)]
pub struct Feeds {
    #[serde(skip_serializing_if = "Option::is_none")]
    kubernetes: Option<MirrorStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prometheus: Option<Vec<QueryStatus>>,
}

pub fn feeds(app: &App, _: Call<NoQuery>) -> Result<Reply<Feeds>, Problem> {
    Reply::json(&Feeds {
        kubernetes: app.kubernetes.as_ref().map(|it| it.mirror.status()),
        prometheus: app.prometheus.as_ref().map(|it| it.statuses()),
    })
}

pub fn metrics(app: &App, _: Call<NoQuery>) -> Result<Reply<Opaque>, Problem> {
    let text = app.metrics.scrape(app).map_err(|error| Problem::internal(error.to_string()))?;
    Ok(Reply::opaque((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    )))
}

pub async fn openapi(_: Arc<App>, _: Call<NoQuery>) -> Result<Reply<Value>, Problem> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| super::routes().openapi());
    Reply::json(&DOCUMENT)
}
