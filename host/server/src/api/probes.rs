//! For load balancers, Prometheus and newcomers.

use std::sync::{Arc, LazyLock};

use axum::http::header;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::http::{Call, NoQuery, Opaque, Reply};
use crate::problem::Problem;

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
    health(app, call).await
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

pub async fn index(_: Arc<App>, _: Call<NoQuery>) -> Result<Reply<Value>, Problem> {
    Reply::json(
        &json!({"name": "billet", "version": env!("CARGO_PKG_VERSION"), "openapi": "/openapi.json"}),
    )
}
