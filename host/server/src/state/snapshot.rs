//! A whole state as one value, and the way back from a store to a state.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::ScheduledFleet;
use billet_engine::spec::Status;
use billet_store::{Entry, Error, Revision, Store};
use serde::{Deserialize, Serialize};

use super::{Commit, Declared, History, QueuedMoves, State, Upload};
use crate::base::clock;

/// The format of snapshots and backups.
#[derive(Serialize, Deserialize)]
pub struct Image {
    pub revision: Revision,
    has_had_a_fleet: bool,
    #[serde(default)]
    paused: bool,
    #[serde(default)]
    silenced: BTreeMap<Arc<str>, Status>,
    #[serde(default, rename = "queue")]
    queued_moves: Arc<QueuedMoves>,
    #[serde(deserialize_with = "saved")]
    fleet: ScheduledFleet,
    nodes: BTreeMap<Arc<str>, Revision>,
    workloads: BTreeMap<Arc<str>, Declared>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    queues: BTreeMap<Arc<str>, Revision>,
    plugins: Vec<(Revision, Arc<Upload>)>,
    policies: BTreeMap<String, Arc<History>>,
}

fn saved<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ScheduledFleet, D::Error> {
    ScheduledFleet::read_saved(deserializer, clock::now())
}

impl State {
    pub fn image(&self) -> Image {
        Image {
            revision: self.revision,
            has_had_a_fleet: self.has_had_a_fleet,
            paused: self.paused,
            queued_moves: self.queued_moves.clone(),
            silenced: self.silenced.clone().into_iter().collect(),
            fleet: self.fleet.clone(),
            nodes: self.nodes.clone().into_iter().collect(),
            workloads: self.workloads.clone().into_iter().collect(),
            queues: self.queues.clone().into_iter().collect(),
            plugins: self.plugins.values().cloned().collect(),
            policies: self.policies.clone().into_iter().collect(),
        }
    }

    pub fn snapshot(&self) -> serde_json::Result<Entry> {
        Ok(Entry { revision: self.revision, body: serde_json::to_string(&self.image())? })
    }

    /// The state that an image holds, with none of its policies running yet.
    pub fn from_image(image: Image) -> Self {
        let fleet = image.fleet;
        let node = |name: &str| {
            (Arc::<str>::from(name), image.nodes.get(name).copied().unwrap_or_default())
        };
        let mut state = Self {
            revision: image.revision,
            has_had_a_fleet: image.has_had_a_fleet,
            paused: image.paused,
            queued_moves: image.queued_moves,
            silenced: image.silenced.into_iter().collect(),
            nodes: fleet.node_names().map(node).collect(),
            queues: image.queues.into_iter().collect(),
            plugins: image
                .plugins
                .into_iter()
                .map(|(revision, upload)| (upload.name.clone(), (revision, upload)))
                .collect(),
            policies: image.policies.into_iter().collect(),
            fleet: fleet.clone(),
            ..Self::default()
        };
        for spec in fleet.workload_specs() {
            let name = spec.name.as_str();
            let Declared { revision, expires_at } =
                image.workloads.get(name).copied().unwrap_or_default();
            state.workloads.insert(name.into(), Declared { revision, expires_at: None });
            state.set_expiry(name, expires_at);
            state.group_queues.put(spec);
        }
        state
    }

    pub fn replay(&mut self, Entry { revision, body }: &Entry) -> Result<Commit, Error> {
        let commit: Commit = serde_json::from_str(body).map_err(damaged(*revision))?;
        for event in &commit.changes {
            self.apply(event, *revision, commit.at).map_err(damaged(*revision))?;
        }
        self.revision = *revision;
        Ok(commit)
    }

    /// The snapshot, with the log replayed on top; and the snapshot's revision.
    pub fn load(store: &dyn Store) -> Result<(Self, Revision), Error> {
        let mut state = Self::default();
        let mut snapshot = 0;
        // Again if another server has compacted the log meanwhile.
        loop {
            if let Some(Entry { revision, body }) = store.snapshot()? {
                state = Self::from_image(serde_json::from_str(&body).map_err(damaged(revision))?);
                snapshot = revision;
            }
            match state.catch_up(store) {
                Err(Error::Compacted { oldest })
                    if store.snapshot()?.is_none_or(|saved| saved.revision < oldest) =>
                {
                    return Err(Error::Damaged(format!(
                        "the snapshot at revision {oldest} is missing"
                    )));
                }
                Err(Error::Compacted { .. }) => {}
                done => return done.map(|()| (state, snapshot)),
            }
        }
    }

    fn catch_up(&mut self, store: &dyn Store) -> Result<(), Error> {
        loop {
            let page = store.entries(self.revision)?;
            if page.is_empty() {
                return Ok(());
            }
            for entry in &page {
                self.replay(entry)?;
            }
        }
    }
}

fn damaged<Cause: std::fmt::Display>(revision: Revision) -> impl Fn(Cause) -> Error {
    move |cause| Error::Damaged(format!("revision {revision}: {cause}"))
}
