//! Everything that the server knows at one revision. A clone is cheap, and never changes under its
//! reader.

mod event;
mod fleet_metrics;
mod group_queues;
mod handoff;
mod metrics;
mod policy;
mod published;
mod queue_metrics;
mod sample;
mod series;
mod snapshot;

use std::collections::BTreeSet;
use std::sync::Arc;

use billet_engine::plan::{Objective, PlannedMove};
use billet_engine::policy::MetricAges;
use billet_engine::spec::Status;
use billet_engine::{Change, ChangeError, DisruptionBudget, ScheduledFleet, Timestamp};
use billet_store::Revision;
use imbl::{OrdMap, OrdSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use event::{Commit, Event, How, Pinned, Upload, Version};
pub use group_queues::{Group, GroupQueues};
pub use handoff::Handoff;
pub use metrics::{Metrics, ScorerLabels, ScorerSeries, ServerGauges};
pub use policy::{
    Caller, Comparison, DEFAULT_POLICY, Health, Monitor, PolicySet, RunningPolicy, Shadow,
    ShadowReport,
};
pub use published::Published;
pub use sample::Sample;
pub use snapshot::Image;

use crate::base::limits;

/// The fleet, the policies and all else that the log builds, at one revision.
#[derive(Clone, Default)]
pub struct State {
    pub revision: Revision,
    pub fleet: ScheduledFleet,
    /// The revision at which each was last declared, which is its ETag.
    pub nodes: OrdMap<Arc<str>, Revision>,
    pub workloads: OrdMap<Arc<str>, Declared>,
    /// The same for queues. It lacks a `default` that nobody has declared.
    pub queues: OrdMap<Arc<str>, Revision>,
    pub plugins: OrdMap<String, (Revision, Arc<Upload>)>,
    pub policies: OrdMap<String, Arc<History>>,
    /// Stays true when the last node and workload are deleted.
    pub has_had_a_fleet: bool,
    pub paused: bool,
    pub queued_moves: Arc<QueuedMoves>,
    /// The nodes that are down for missing heartbeats, and the status that each had.
    pub silenced: OrdMap<Arc<str>, Status>,

    // The rest follows from the above, and is not stored.
    pub expiries: OrdSet<(Timestamp, Arc<str>)>,
    pub group_queues: GroupQueues,
    /// Each policy's last version, ready to run.
    pub live: OrdMap<String, Arc<RunningPolicy>>,
    pub shadows: OrdMap<String, Arc<Shadow>>,

    // Only the writer has these. After a restart they are worked out again from the cluster.
    pub handoffs: OrdMap<String, Handoff>,
    pub budgets: Arc<[DisruptionBudget]>,
}

/// When a workload was last declared, and when it expires.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Declared {
    pub revision: Revision,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

/// What is left of the last plan that was applied.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Queue")]
pub struct QueuedMoves {
    pub objective: Objective,
    /// Those that have not started.
    pub moves: Vec<PlannedMove>,
    /// Why the rest were dropped, if they were.
    pub dropped: Option<String>,
}

/// A named policy.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// Oldest first. The last is the active one.
    pub versions: Vec<Arc<Version>>,
    pub shadow: Option<Arc<Pinned>>,
    /// Of its file, when that was last acted on. A rollback holds until the file differs from this.
    pub fingerprint: Option<String>,
}

impl State {
    pub fn active(&self, policy: &str) -> Option<&Arc<Version>> {
        self.policies.get(policy)?.versions.last()
    }

    pub fn version(&self, policy: &str, number: u32) -> Option<&Arc<Version>> {
        self.policies.get(policy)?.versions.iter().find(|version| version.version == number)
    }

    /// The version that `NAME@VERSION` names, or the active one of `NAME`; and that policy's name.
    pub fn find_version<'a>(&self, name: &'a str) -> Option<(&'a str, &Arc<Version>)> {
        match name.split_once('@') {
            Some((policy, number)) => Some((policy, self.version(policy, number.parse().ok()?)?)),
            None => Some((name, self.active(name)?)),
        }
    }

    /// How old a reading may be under the default policy, which is what the API calls stale.
    pub fn max_metric_age(&self) -> MetricAges {
        let active = self.active(DEFAULT_POLICY);
        active.map(|active| active.pinned.policy.max_metric_age.clone()).unwrap_or_default()
    }

    /// The ETag of a queue, if it exists.
    pub fn queue_revision(&self, name: &str) -> Option<Revision> {
        if !self.fleet.has_queue(name) {
            return None;
        }
        Some(self.queues.get(name).copied().unwrap_or_default())
    }

    /// Applies one event of the commit that will be `revision`.
    pub fn apply(
        &mut self,
        event: &Event,
        revision: Revision,
        at: Timestamp,
    ) -> Result<(), ChangeError> {
        match event {
            Event::Fleet(change) => {
                self.fleet.apply(change.clone(), at)?;
                self.follow(change, revision);
            }
            Event::SetExpiry { workload, at } => self.set_expiry(workload, *at),
            Event::SetPaused(paused) => {
                self.paused = *paused;
                self.fleet.reconsider();
            }
            Event::SetSilent { node, was: Some(was) } => {
                self.silenced.insert(node.as_str().into(), *was);
            }
            Event::SetSilent { node, was: None } => {
                self.silenced.remove(node.as_str());
            }
            Event::QueueMoves { objective, moves } => {
                self.queued_moves = Arc::new(QueuedMoves {
                    objective: *objective,
                    moves: moves.clone(),
                    dropped: None,
                })
            }
            Event::StartMoves(count) => {
                let moves = &mut Arc::make_mut(&mut self.queued_moves).moves;
                moves.drain(..moves.len().min(*count));
            }
            Event::DropMoves { reason } => {
                self.queued_moves = Arc::new(QueuedMoves {
                    objective: self.queued_moves.objective,
                    moves: Vec::new(),
                    dropped: Some(reason.clone()),
                })
            }
            Event::PutPlugin(upload) => {
                self.plugins.insert(upload.name.clone(), (revision, Arc::new(upload.clone())));
            }
            Event::RemovePlugin(name) => {
                self.plugins.remove(name);
            }
            Event::ActivatePolicy { name, version } => {
                self.fleet.reconsider();
                // The shadow's counts were against the version that this one replaces.
                if let Some(shadow) = self.shadows.get_mut(name) {
                    *shadow = Arc::new(Shadow::new(shadow.running.clone()));
                }
                let versions = &mut self.history(name).versions;
                versions.push(Arc::new((**version).clone()));
                if versions.len() > limits::VERSIONS {
                    // The oldest is kept while it is the base, which the next version may want too.
                    let oldest = format!("{name}@{}", versions[0].version);
                    versions.remove(usize::from(version.pinned.extends == Some(oldest)));
                }
            }
            Event::SetShadow { name, shadow } => {
                self.history(name).shadow = shadow.clone().map(Arc::from);
                self.shadows.remove(name);
            }
            Event::NotePolicyFile { name, fingerprint } => {
                self.history(name).fingerprint = Some(fingerprint.clone())
            }
            Event::RemovePolicy(name) => {
                self.fleet.reconsider();
                self.policies.remove(name);
                self.live.remove(name);
                self.shadows.remove(name);
            }
        }
        Ok(())
    }

    /// Brings the indexes up to date with a change that the fleet already has.
    pub fn follow(&mut self, change: &Change, revision: Revision) {
        self.has_had_a_fleet = true;
        match change {
            Change::PutNode(node) => {
                self.nodes.insert(node.name.as_str().into(), revision);
                if node.status() != Status::Down {
                    self.silenced.remove(node.name.as_str());
                }
            }
            Change::RemoveNode(name) => {
                self.nodes.remove(name.as_str());
                self.silenced.remove(name.as_str());
            }
            Change::PutWorkload(spec) => {
                self.workloads.entry(spec.name.as_str().into()).or_default().revision = revision;
                self.group_queues.put(spec);
            }
            Change::RemoveWorkload(name) => {
                self.set_expiry(name, None);
                self.workloads.remove(name.as_str());
                self.group_queues.remove(name);
                self.handoffs.remove(name);
            }
            Change::PutQueue(spec) => {
                self.queues.insert(spec.name.as_str().into(), revision);
            }
            Change::RemoveQueue(name) => {
                self.queues.remove(name.as_str());
            }
            _ => {}
        }
    }

    fn set_expiry(&mut self, workload: &str, at: Option<Timestamp>) {
        let Some(declared) = self.workloads.get_mut(workload) else { return };
        if let Some(old) = std::mem::replace(&mut declared.expires_at, at) {
            self.expiries.remove(&(old, workload.into()));
        }
        self.expiries.extend(at.map(|at| (at, Arc::from(workload))));
    }

    fn history(&mut self, name: &str) -> &mut History {
        Arc::make_mut(self.policies.entry(name.to_owned()).or_default())
    }

    /// Every version of every policy, and every shadow.
    fn all_pinned(&self) -> impl Iterator<Item = &Pinned> {
        self.policies.values().flat_map(|history| {
            let versions = history.versions.iter().map(|version| &version.pinned);
            versions.chain(history.shadow.as_deref())
        })
    }

    /// The digest of every component that is uploaded, or that some version or shadow runs.
    pub fn blobs(&self) -> BTreeSet<String> {
        let uploads = self.plugins.values().map(|(_, upload)| &upload.digest);
        self.all_pinned()
            .flat_map(|pinned| pinned.plugins.values())
            .chain(uploads)
            .cloned()
            .collect()
    }

    /// The digest of the component that some version or shadow runs as `plugin`.
    pub fn component_of_plugin(&self, plugin: &str) -> Option<&String> {
        self.all_pinned().find_map(|pinned| {
            let scorer = pinned.policy.all_scorers().find(|scorer| scorer.plugin == plugin)?;
            pinned.plugins.get(scorer.name())
        })
    }
}
