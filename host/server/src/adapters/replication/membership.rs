//! Checks in with the database: renews the lease, says how this server is, and learns of the
//! others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use billet_store::Revision;
use billet_store::postgres::Lease;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Replication;
use crate::base::lock;
use crate::state::Published;
use crate::writer::Writer;

const CHECK_INS_PER_LEASE: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// One server, as it last reported.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Server")]
#[serde(default)]
pub struct Peer {
    url: String,
    writer: bool,
    /// Of Billet.
    version: String,
    revision: Revision,
    /// The version that it serves of each policy; `null` for one that it could not start.
    policies: BTreeMap<String, Option<u32>>,
    /// Commits since so long before its report may be missing there.
    state_age_seconds: f64,
    reported_seconds_ago: f64,
}

/// The writer and the other servers, as of the last check-in.
#[derive(Default)]
pub(super) struct View {
    pub writer: Option<Lease>,
    pub outage: Option<String>,
    /// Each with the time of its report.
    peers: Vec<(Peer, Instant)>,
}

/// Wakes or stops the thread that checks in. It has its own signal, since checking in goes on past
/// the start of shutdown, until the last write is done.
#[derive(Default)]
pub(super) struct CheckInControl {
    requests: Mutex<Requests>,
    wake: Condvar,
}

/// What other threads have asked of the thread that checks in.
#[derive(Default)]
struct Requests {
    now: bool,
    leave: bool,
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

/// This server's place among those that share the store. With a store of its own, it is alone.
pub struct Membership {
    /// Where others reach this server.
    pub url: String,
    pub published: Arc<Published>,
    pub writer: Arc<Writer>,
    pub replication: Option<Arc<Replication>>,
}

impl Membership {
    fn own_report(&self) -> Peer {
        let state = self.published.current();
        let live_version = |name: &String| state.live.get(name)?.policy.id.version;
        let state_age = self.replication.as_deref().map(Replication::state_age);
        Peer {
            url: self.url.clone(),
            writer: self.writer.is_active(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            revision: state.revision,
            policies: state
                .policies
                .keys()
                .map(|name| (name.clone(), live_version(name)))
                .collect(),
            state_age_seconds: state_age.map_or(0.0, seconds),
            reported_seconds_ago: 0.0,
        }
    }

    /// This server as it is, and then the others as they last reported.
    pub fn servers(&self) -> Vec<Peer> {
        let mut servers = vec![self.own_report()];
        let Some(replication) = &self.replication else { return servers };
        let view = replication.view.borrow();
        for (peer, reported_at) in &view.peers {
            if peer.url == self.url {
                continue;
            }
            // One that was killed never took back its claim, so the lease decides.
            let has_lease = view.writer.as_ref().is_some_and(|lease| lease.url == peer.url);
            servers.push(Peer {
                writer: has_lease && !self.writer.is_active(),
                reported_seconds_ago: seconds(reported_at.elapsed()),
                ..peer.clone()
            });
        }
        servers
    }

    /// Checks in several times in each lease, until [`Replication::leave`] is called.
    pub fn keep_checking_in(&self) {
        let Some(replication) = &self.replication else { return };
        let pause = LONGEST_PAUSE.min(replication.store.member.lease / CHECK_INS_PER_LEASE);
        let CheckInControl { requests, wake } = &replication.check_ins;
        loop {
            replication.check_in(self);
            let waited = wake.wait_timeout_while(lock(requests), pause, |requests| {
                !requests.now && !requests.leave
            });
            let (mut pending, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if std::mem::take(&mut *pending).leave {
                break;
            }
        }
        if let Err(error) = replication.store.leave() {
            tracing::warn!(%error, "cannot hand over, so the others will wait for the lease to run out");
        }
    }
}

impl Replication {
    fn request(&self, update: impl FnOnce(&mut Requests)) {
        update(&mut lock(&self.check_ins.requests));
        self.check_ins.wake.notify_one();
    }

    pub(super) fn check_in_now(&self) {
        self.request(|requests| requests.now = true);
    }

    /// Makes [`Membership::keep_checking_in`] hand over the lease, and return.
    pub fn leave(&self) {
        self.request(|requests| requests.leave = true);
    }

    fn check_in(&self, membership: &Membership) {
        let asked = Instant::now();
        let report = serde_json::to_string(&membership.own_report());
        let was_away = self.outage().is_some();
        match self.store.check_in(&report.unwrap_or_default()) {
            Ok(members) => {
                if was_away {
                    tracing::info!("the database is back");
                }
                if members.head == membership.published.current().revision {
                    self.note_current(asked);
                }
                let peers = members.servers.into_iter().filter_map(|(report, age)| {
                    Some((serde_json::from_str(&report).ok()?, asked.checked_sub(age)?))
                });
                self.view.send_replace(View {
                    writer: members.writer,
                    outage: None,
                    peers: peers.collect(),
                });
            }
            Err(error) => {
                if !was_away {
                    tracing::error!(%error, "answering from memory, and refusing writes");
                }
                self.view.send_modify(|view| {
                    view.writer = None;
                    view.outage = Some(error.to_string());
                });
            }
        }
    }
}
