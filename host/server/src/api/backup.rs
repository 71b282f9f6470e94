//! The whole state, out and in.
//!
//! A backup is JSON Lines: a header, the state, then components, decisions, and an end mark without
//! which it is refused as cut short.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use base64::prelude::{BASE64_STANDARD, Engine};
use billet_engine::spec::FleetSpec;
use billet_store::{Decision, DecisionFilter, DecisionId, FORMAT};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use crate::app::App;
use crate::housekeeping::save_telemetry;
use crate::http::{Call, Flag, Lane, NoQuery, Opaque, Reply};
use crate::problem::Problem;
use crate::published::Sample;
use crate::state::{How, Image, State};
use crate::writer::{Decided, Urgency};

pub const MEDIA_TYPE: &str = "application/jsonl";
const DECISIONS_PER_CHUNK: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    BilletBackup {
        format: u32,
    },
    State(Box<Image>),
    /// The samples by selector; nodes carry their own.
    Telemetry(Vec<Sample>),
    Component(String),
    Decision(Box<Decided>),
    End {},
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restoring {
    /// Replaces a server that already has nodes, workloads, uploads or policies of its own.
    force: Option<Flag>,
}

pub fn export(app: &App, _: Call<NoQuery>) -> Result<Reply<FleetSpec>, Problem> {
    let state = app.published.current();
    Reply::tagged(&state.fleet.to_spec(), Some(state.revision))
}

fn written(lines: impl IntoIterator<Item = Line>) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, &line)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

pub async fn take(app: Arc<App>, _: Call<NoQuery>) -> Result<Reply<Opaque>, Problem> {
    let head = Lane::Admin.run(&app, |app| {
        let state = app.published.current();
        let selectors = app.published.selector_samples();
        let mut lines = vec![
            Line::BilletBackup { format: FORMAT },
            Line::State(Box::new(state.image())),
            Line::Telemetry(selectors),
        ];
        for digest in state.blobs() {
            lines.push(Line::Component(BASE64_STANDARD.encode(app.blob(&digest)?)));
        }
        Ok((written(lines)?, DecisionId(state.revision + 1, 0)))
    });
    let (head, newest) = head.await?;
    // Decisions can be most of a backup, so they are read as the client takes them.
    let rest = stream::try_unfold(Some(newest), move |before| {
        let app = app.clone();
        async move {
            let Some(before) = before else { return Ok(None) };
            Lane::Read.run(&app, move |app| decisions_before(app, before)).await.map(Some)
        }
    });
    let body = Body::from_stream(stream::iter([Ok::<_, Problem>(head)]).chain(rest));
    Ok(Reply::opaque(([(header::CONTENT_TYPE, MEDIA_TYPE)], body)))
}

fn decisions_before(
    app: &App,
    before: DecisionId,
) -> Result<(Vec<u8>, Option<DecisionId>), Problem> {
    let page = app.store.decisions(
        &DecisionFilter { before: Some(before), ..DecisionFilter::default() },
        DECISIONS_PER_CHUNK,
    )?;
    let lines = page
        .iter()
        .map(|it| serde_json::from_str(&it.body).map(Line::Decision))
        .collect::<Result<Vec<_>, _>>()?;
    let end = page.is_empty().then_some(Line::End {});
    Ok((written(lines.into_iter().chain(end))?, page.last().map(|it| it.id)))
}

#[derive(Default)]
struct Backup {
    state: State,
    telemetry: Vec<Sample>,
    components: BTreeMap<String, Arc<[u8]>>,
    decisions: Vec<Decision>,
}

impl Backup {
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut lines = serde_json::Deserializer::from_slice(bytes).into_iter::<Line>();
        match lines.next() {
            Some(Ok(Line::BilletBackup { format })) if format <= FORMAT => {}
            Some(Ok(Line::BilletBackup { format })) => {
                return Err(format!(
                    "it has format {format}, and this version reads up to {FORMAT}"
                ));
            }
            _ => return Err("it is not a Billet backup".to_owned()),
        }
        let mut backup = Self::default();
        for line in lines {
            match line.map_err(|error| format!("it is damaged or cut short: {error}"))? {
                Line::State(image) => backup.state = State::from_image(*image),
                Line::Telemetry(samples) => backup.telemetry = samples,
                Line::Component(encoded) => {
                    let bytes = BASE64_STANDARD
                        .decode(encoded)
                        .map_err(|error| format!("a component is damaged: {error}"))?;
                    backup.components.insert(billet_sandbox::digest(&bytes), bytes.into());
                }
                Line::Decision(decided) => {
                    backup.decisions.push(decided.stored().map_err(|problem| problem.detail)?)
                }
                Line::End {} => return backup.checked(),
                Line::BilletBackup { .. } => break,
            }
        }
        Err("it is cut short".to_owned())
    }

    fn checked(mut self) -> Result<Self, String> {
        if let Some(digest) =
            self.state.blobs().iter().find(|digest| !self.components.contains_key(*digest))
        {
            return Err(format!("component {digest} is missing or damaged"));
        }
        self.decisions.sort_by_key(|it| it.id);
        self.decisions.dedup_by_key(|it| it.id);
        let sound = self.state.active(crate::policies::DEFAULT).is_some()
            && self.state.revision < u64::from(u32::MAX) << 16
            && self.decisions.last().is_none_or(|it| it.id.0 <= self.state.revision);
        if sound { Ok(self) } else { Err("its state is missing or damaged".to_owned()) }
    }
}

pub fn restore(app: &App, call: Call<Restoring>) -> Result<Reply<Changed>, Problem> {
    let backup = Backup::parse(call.bytes())
        .map_err(|cause| Problem::bad_request(format!("cannot restore the backup: {cause}")))?;
    let Backup { mut state, telemetry, components, mut decisions } = backup;
    let blob = |digest: &str| {
        components.get(digest).cloned().ok_or_else(|| Problem::refused("a component is missing"))
    };
    if let Some(problem) = app.start_policies(&mut state, &blob).into_iter().next() {
        return Err(problem);
    }
    let Flag(force) = call.query.force.unwrap_or_default();
    let ((), revision) = app.write_for(&call, Urgency::Alone, move |txn| {
        let own = txn.state.fleet.node_count() + txn.state.fleet.workload_count() + txn.state.plugins.len();
        let mut versions = txn.state.policies.values().flat_map(|it| &it.versions);
        if (own > 0 || versions.any(|it| it.how != How::Configured)) && !force {
            return Err(Problem::conflict("this server is not empty, and a restore replaces everything; it goes ahead only with force"));
        }
        txn.restore(state.clone(), std::mem::take(&mut decisions));
        txn.blobs = components.clone().into_iter().collect();
        Ok(())
    })?;
    if let Err(problem) = app.published.record(&telemetry).and_then(|_| save_telemetry(app)) {
        tracing::warn!(%problem, "restored without the samples by selector");
    }
    tracing::info!(revision, by = call.by, "restored a backup");
    Reply::json(&Changed { revision, removed: Vec::new() })
}
