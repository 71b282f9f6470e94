//! The whole state, out and in.

mod format;

use std::sync::Arc;

use axum::body::Body;
use axum::http::header;
use base64::prelude::{BASE64_STANDARD, Engine};
use billet_engine::spec::FleetSpec;
use billet_store::Store;
use billet_store::{AuditFilter, DecisionFilter, DecisionId, Error, Revision};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::damage::damage_warning;
use super::decisions::decode_all;
use super::{Changed, audit};
use crate::adapters::http::{Binary, Call, Flag, NoQuery, Opaque, Pool, Pools, Reply};
use crate::base::{Problem, limits};
use crate::services::TelemetryStore;
use crate::services::policies::PolicyService;
use crate::state::{How, Published, State};
use crate::writer::JobPriority;
use crate::writer::Writer;
use format::{Backup, Encoder, Line};

pub const MEDIA_TYPE: &str = "application/jsonl";
const RECORDS_PER_CHUNK: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restoring {
    /// Replaces a server that already has nodes, queues, workloads, uploads or policies of its own.
    force: Option<Flag>,
}

#[derive(Serialize, JsonSchema)]
pub struct Restored {
    #[serde(flatten)]
    changed: Changed,
    /// What the backup lacks, because the store that it was taken from was damaged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
}

pub fn export(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<FleetSpec>, Problem> {
    let state = published.current();
    Reply::tagged(&state.fleet.to_spec(), Some(state.revision))
}

pub async fn take(
    published: Arc<Published>,
    store: Arc<dyn Store>,
    pools: Arc<Pools>,
    _: Call<NoQuery>,
) -> Result<Reply<Opaque>, Problem> {
    let (head, progress) =
        pools.run(Pool::Admin, move || Progress::start(&published, store)).await?;
    // Decisions can be most of a backup, so they are read as the client takes them.
    let rest = stream::try_unfold(Some(progress), move |progress| {
        let pools = pools.clone();
        async move {
            let Some(progress) = progress else { return Ok(None) };
            pools.run(Pool::Read, move || progress.next_chunk()).await.map(Some)
        }
    });
    let body = Body::from_stream(stream::iter([Ok::<_, Problem>(head)]).chain(rest));
    Ok(Reply::opaque(([(header::CONTENT_TYPE, MEDIA_TYPE)], body)))
}

/// A component from the store, or else from this binary. Nothing if neither has a sound copy.
fn component(store: &dyn Store, digest: &str) -> Result<Option<Vec<u8>>, Problem> {
    let stored = match store.blob(digest) {
        Err(Error::Damaged(_)) => None,
        stored => stored?,
    };
    let is_it = |bytes: &[u8]| billet_sandbox::digest(bytes) == digest;
    if stored.as_deref().is_some_and(is_it) {
        return Ok(stored);
    }
    let mut builtins = billet_catalog::PLUGINS.iter().map(|&(_, bytes)| bytes);
    Ok(builtins.find(|bytes| is_it(bytes)).map(<[u8]>::to_vec))
}

/// A backup that is being sent. What is damaged is left out and named, since a failing store is
/// when a backup is needed most.
struct Progress {
    store: Arc<dyn Store>,
    encoder: Encoder,
    /// The audit records that have yet to be sent, if any may be left.
    audit: Option<AuditFilter>,
    /// Of the state. What was recorded later is no part of the backup.
    revision: Revision,
    /// The decisions from this one up have been sent.
    before: DecisionId,
    damaged: Vec<DecisionId>,
}

impl Progress {
    /// Also returns the first chunk, which has all but the audit trail and the decisions.
    fn start(published: &Published, store: Arc<dyn Store>) -> Result<(Vec<u8>, Self), Problem> {
        let state = published.current();
        let mut encoder = Encoder::default();
        let mut lines = vec![
            Encoder::header(),
            Line::State(Box::new(state.image())),
            Line::Telemetry(published.selector_samples()),
        ];
        for digest in state.blobs() {
            match component(&*store, &digest)? {
                Some(bytes) => lines.push(Line::Component(BASE64_STANDARD.encode(bytes))),
                None => {
                    encoder.end.warnings.push(format!("left out the damaged component {digest}"));
                    encoder.end.lost_components.push(digest);
                }
            }
        }
        let head = encoder.chunk(lines)?;
        let before = DecisionId(state.revision + 1, 0);
        let audit = Some(AuditFilter::default());
        Ok((
            head,
            Self { store, encoder, audit, revision: state.revision, before, damaged: Vec::new() },
        ))
    }

    /// The chunk, and what is left to send after it.
    fn next_chunk(mut self) -> Result<(Vec<u8>, Option<Self>), Problem> {
        let Some(filter) = self.audit.take() else { return self.next_decisions() };
        let mut rows = match self.store.audit(&filter, RECORDS_PER_CHUNK) {
            Err(error @ Error::Damaged(_)) => {
                self.encoder
                    .end
                    .warnings
                    .push(format!("left out part of the audit trail: {error}"));
                Vec::new()
            }
            rows => rows?,
        };
        let Some(&(oldest, _)) = rows.last() else { return self.next_decisions() };
        self.audit = Some(AuditFilter { before: Some(oldest), ..filter });
        rows.retain(|(id, _)| id.revision <= self.revision);
        let (sound, warning) = audit::decode_all(&rows);
        self.encoder.end.warnings.extend(warning);
        let lines = sound.into_iter().map(|record| Line::Audit(Box::new(record)));
        Ok((self.encoder.chunk(lines)?, Some(self)))
    }

    fn next_decisions(mut self) -> Result<(Vec<u8>, Option<Self>), Problem> {
        let filter = DecisionFilter { before: Some(self.before), ..DecisionFilter::default() };
        let rows = match self.store.decisions(&filter, RECORDS_PER_CHUNK) {
            Err(error @ Error::Damaged(_)) => {
                let warning = format!("left out the decisions before {}: {error}", self.before);
                self.encoder.end.warnings.push(warning);
                Vec::new()
            }
            rows => rows?,
        };
        let Some(oldest) = rows.last() else {
            self.encoder.end.warnings.extend(damage_warning("decision", &self.damaged));
            for warning in &self.encoder.end.warnings {
                tracing::warn!(warning, "a backup is not whole");
            }
            return Ok((self.encoder.last_chunk()?, None));
        };
        self.before = oldest.id;
        let sound = decode_all(&rows, &mut self.damaged);
        let lines = sound.into_iter().map(|decided| Line::Decision(Box::new(decided)));
        Ok((self.encoder.chunk(lines)?, Some(self)))
    }
}

pub fn restore(
    published: Arc<Published>,
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    telemetry: Arc<TelemetryStore>,
    call: Call<Restoring, Binary<{ limits::BACKUP_BYTES }>>,
) -> Result<Reply<Restored>, Problem> {
    let backup = Backup::parse(call.bytes())
        .map_err(|cause| Problem::bad_request(format!("cannot restore the backup: {cause}")))?;
    let Backup { mut state, telemetry: samples, components, mut audit, mut decisions, end } =
        backup;
    let mut warnings: Vec<_> =
        end.warnings.iter().map(|warning| format!("the backup {warning}")).collect();
    let blob = |digest: &str| {
        let missing = || Problem::refused(format!("component {digest} is missing"));
        components.get(digest).cloned().ok_or_else(missing)
    };
    for problem in policies.start_policies(&mut state, &blob) {
        if end.lost_components.is_empty() {
            return Err(problem);
        }
        warnings.push(format!("{problem}; upload its plugins and apply it again"));
    }
    // Uploading one again would change nothing while the state still listed it.
    let uploads = state.plugins.into_iter();
    state.plugins =
        uploads.filter(|(_, (_, upload))| components.contains_key(&upload.digest)).collect();
    let force = Flag::is_on(call.query.force);
    let ((), revision) = call.write(&writer, JobPriority::Exclusive, move |txn| {
        if has_content(&txn.state) && !force {
            return Err(Problem::conflict("this server is not empty, and a restore replaces everything; it goes ahead only with force"));
        }
        txn.restore(state.clone(), std::mem::take(&mut decisions), std::mem::take(&mut audit));
        txn.blobs = components.clone().into_iter().collect();
        Ok(())
    })?;
    if let Err(problem) = published.record(&samples).and_then(|_| telemetry.save()) {
        tracing::warn!(%problem, "restored without the samples by selector");
    }
    tracing::info!(revision, by = call.by, "restored a backup");
    Reply::json(&Restored { changed: Changed { revision, removed: Vec::new() }, warnings })
}

/// Whether a state has anything that a restore would destroy, beyond what `--policy` gave it.
fn has_content(state: &State) -> bool {
    let items = state.fleet.node_count() + state.fleet.workload_count() + state.plugins.len();
    let mut versions = state.policies.values().flat_map(|history| &history.versions);
    items > 0 || state.fleet.has_queues() || versions.any(|version| version.how != How::Configured)
}
