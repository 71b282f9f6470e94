//! Metrics and heartbeats, which make no revision.

use std::sync::Arc;

use billet_engine::spec::Status;
use billet_engine::wording::some_of;

use billet_formats::prometheus::{self, Scrape};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::http::{Call, Json, JsonOrText, NoQuery, Reply};
use crate::adapters::prometheus::Scrapes;
use crate::base::{Problem, limits};
use crate::services::Heartbeats;
use crate::state::{Published, Sample};
use crate::writer::Writer;

/// About impossible values, in one reply.
const MOST_WARNINGS: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Samples {
    samples: Vec<Sample>,
}

#[derive(Serialize, JsonSchema)]
pub struct Accepted {
    accepted: usize,
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Whose {
    /// For a scrape; by default the host that it names.
    node: Option<String>,
}

/// One retired node in a collector's batch does not cost the others their samples.
pub fn report(
    published: Arc<Published>,
    writer: Arc<Writer>,
    scrapes: Arc<Scrapes>,
    call: Call<Whose, JsonOrText<Samples>>,
) -> Result<Reply<Accepted>, Problem> {
    let source = call.source()?;
    let mut notes = Vec::new();
    if !writer.is_active() {
        notes.push("there is no writer, so only this server has these".to_owned());
    }
    if prometheus::is_scrape(&source.text) {
        let fleet = &published.current().fleet;
        let scrape = Scrape::read(&source)?;
        let samples = scrapes.samples(fleet, call.query.node, scrape, &mut notes)?;
        let mut unknown = published.record(&samples)?;
        unknown.dedup();
        return accept(1, &unknown, notes);
    }
    if source.text.trim().is_empty() {
        return Err(Problem::bad_request(
            "the body is empty; if it came from an exporter, that may be down",
        ));
    }
    if call.query.node.is_some() {
        return Err(Problem::bad_request(
            "?node is for a scrape, and this is not in Prometheus' text format",
        ));
    }
    let Samples { samples } = call.body(&source)?;
    // Samples go in under a lock that commits need too, so the work of one request is bounded.
    let readings = |selecting: bool| {
        samples
            .iter()
            .filter(|sample| sample.selector.is_some() == selecting)
            .map(|sample| sample.metrics.len().max(1))
            .sum::<usize>()
    };
    Problem::at_most(readings(true), limits::SELECTORS, "metrics under selectors")?;
    let nodes = published.current().fleet.node_count();
    Problem::at_most(
        readings(false) + readings(true) * nodes,
        limits::READINGS_PER_REQUEST,
        "readings (a selector's count once for every node)",
    )?;
    notes.extend(samples.iter().flat_map(Sample::warnings).take(MOST_WARNINGS));
    accept(samples.len(), &published.record(&samples)?, notes)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alive {
    nodes: Vec<String>,
}

pub fn heartbeats(
    published: Arc<Published>,
    heartbeats: Arc<Heartbeats>,
    call: Call<NoQuery, Json<Alive>>,
) -> Result<Reply<Accepted>, Problem> {
    hear(&published, &heartbeats, call.body()?.nodes)
}

pub fn heartbeat(
    published: Arc<Published>,
    heartbeats: Arc<Heartbeats>,
    call: Call<NoQuery>,
) -> Result<Reply<Accepted>, Problem> {
    hear(&published, &heartbeats, vec![call.name])
}

fn hear(
    published: &Published,
    heartbeats: &Heartbeats,
    nodes: Vec<String>,
) -> Result<Reply<Accepted>, Problem> {
    let state = published.current();
    let sent = nodes.len();
    let (known, unknown): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|node| state.nodes.contains_key(node.as_str()));
    let is_kept_down = |node: &&String| {
        state.fleet.node_status(node) == Some(Status::Down)
            && !state.silenced.contains_key(node.as_str())
    };
    let kept_down = known
        .iter()
        .find(is_kept_down)
        .map(|node| format!("{node:?} was declared down, and stays so until it is declared ready"));
    heartbeats.heard(known.into_iter());
    let unwatched = "the server has no --heartbeat-timeout, so it marks no node down";
    let note = if heartbeats.timeout.is_none() { Some(unwatched.to_owned()) } else { kept_down };
    accept(sent, &unknown, Vec::from_iter(note))
}

fn accept(sent: usize, unknown: &[String], notes: Vec<String>) -> Result<Reply<Accepted>, Problem> {
    let warning = format!(
        "there is no node named {}",
        some_of(unknown.iter().take(10).map(|name| format!("{name:?}")), unknown.len())
    );
    if sent > 0 && sent == unknown.len() {
        return Err(Problem::not_found(warning));
    }
    let mut warnings = notes;
    if !unknown.is_empty() {
        warnings.insert(0, warning);
    }
    Reply::json(&Accepted { accepted: sent - unknown.len(), warnings })
}
