//! Checks in with the database: renews the lease, says how this server is, and learns of the others.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use billet_store::Revision;
use billet_store::postgres::Lease;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Sharing;
use crate::app::App;
use crate::lock;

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

#[derive(Default)]
pub(super) struct View {
    pub writer: Option<Lease>,
    pub outage: Option<String>,
    /// Each with the time of its report.
    peers: Vec<(Peer, Instant)>,
}

/// Checking in goes on past the start of shutdown, until the last write is done.
#[derive(Default)]
pub(super) struct Keeper {
    orders: Mutex<Orders>,
    wake: Condvar,
}

#[derive(Default)]
struct Orders {
    now: bool,
    leave: bool,
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

impl Peer {
    fn of(app: &App) -> Self {
        let state = app.published.current();
        let serving = |name: &String| state.live.get(name).and_then(|it| it.policy.id.version);
        Self {
            url: app.url.clone(),
            writer: app.is_writer(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            revision: state.revision,
            policies: state.policies.keys().map(|name| (name.clone(), serving(name))).collect(),
            state_age_seconds: app.sharing.as_ref().map_or(0.0, |it| seconds(it.state_age())),
            reported_seconds_ago: 0.0,
        }
    }

    /// This server as it is now, and then the others.
    pub fn all(app: &App) -> Vec<Self> {
        let mut all = vec![Self::of(app)];
        if let Some(view) = app.sharing.as_ref().map(|it| it.view.borrow()) {
            all.extend(view.peers.iter().filter(|it| it.0.url != app.url).map(|(peer, at)| Self {
                // One that was killed never took back its claim.
                writer: !app.is_writer()
                    && view.writer.as_ref().is_some_and(|it| it.url == peer.url),
                reported_seconds_ago: seconds(at.elapsed()),
                ..peer.clone()
            }));
        }
        all
    }
}

impl Sharing {
    fn order(&self, give: impl FnOnce(&mut Orders)) {
        give(&mut lock(&self.keeper.orders));
        self.keeper.wake.notify_one();
    }

    pub(super) fn check_in_now(&self) {
        self.order(|it| it.now = true);
    }

    /// Makes [`Self::keep_checking_in`] hand over the lease, and return.
    pub fn leave(&self) {
        self.order(|it| it.leave = true);
    }

    pub fn keep_checking_in(&self, app: &App) {
        let pause = LONGEST_PAUSE.min(self.store.member.lease / CHECK_INS_PER_LEASE);
        loop {
            self.check_in(app);
            let Keeper { orders, wake } = &self.keeper;
            let waited = wake.wait_timeout_while(lock(orders), pause, |it| !it.now && !it.leave);
            if std::mem::take(&mut *waited.unwrap_or_else(PoisonError::into_inner).0).leave {
                break;
            }
        }
        if let Err(error) = self.store.leave() {
            tracing::warn!(%error, "cannot hand over, so the others will wait for the lease to run out");
        }
    }

    fn check_in(&self, app: &App) {
        let (asked, report) = (Instant::now(), serde_json::to_string(&Peer::of(app)));
        let was_away = self.outage().is_some();
        match self.store.check_in(&report.unwrap_or_default()) {
            Ok(roll) => {
                if was_away {
                    tracing::info!("the database is back");
                }
                if roll.head == app.published.current().revision {
                    self.note_current(asked);
                }
                let peers = roll.servers.into_iter().filter_map(|(report, age)| {
                    Some((serde_json::from_str(&report).ok()?, asked.checked_sub(age)?))
                });
                self.view.send_replace(View {
                    writer: roll.writer,
                    outage: None,
                    peers: peers.collect(),
                });
            }
            Err(error) => {
                if !was_away {
                    tracing::error!(%error, "answering from memory, and refusing writes");
                }
                self.view.send_modify(|view| {
                    (view.writer, view.outage) = (None, Some(error.to_string()))
                });
            }
        }
    }
}
