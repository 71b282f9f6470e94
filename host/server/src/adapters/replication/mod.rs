//! Several servers on one PostgreSQL store. One writes; the others follow its log, and forward to
//! it.

mod follower;
mod forward;
mod membership;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_store::{Postgres, Revision};
use tokio::sync::watch;

pub use follower::Follower;
pub use forward::{ForwardedRequest, Forwarder, Routing};
pub use membership::{Membership, Peer};

use crate::base::{Problem, Shutdown, limits};
use crate::state::Published;
use crate::writer::{WriteLease, Writer};

/// Changes to telemetry go to the others this often.
const TELEMETRY_EVERY: Duration = Duration::from_millis(50);

/// This server's link to a shared store: its lease, and how current its state is.
pub struct Replication {
    pub store: Arc<Postgres>,
    /// As of the last check-in.
    view: watch::Sender<membership::View>,
    check_ins: membership::CheckInControl,
    /// The last moment at which the published state is known to have had every commit.
    current_at: watch::Sender<Instant>,
    client: forward::Client,
}

impl Replication {
    pub fn new(store: Arc<Postgres>, forward_ca: Option<&Path>) -> Result<Self, String> {
        Ok(Self {
            store,
            view: watch::Sender::default(),
            check_ins: membership::CheckInControl::default(),
            current_at: watch::Sender::new(Instant::now()),
            client: forward::client(forward_ca)?,
        })
    }

    pub fn note_current(&self, at: Instant) {
        self.current_at.send_modify(|last| *last = at.max(*last));
    }

    /// Commits that were made since this long ago may be missing here.
    pub fn state_age(&self) -> Duration {
        self.current_at.borrow().elapsed()
    }

    /// Why the database is away, if it is.
    pub fn outage(&self) -> Option<String> {
        self.view.borrow().outage.clone()
    }

    /// Waits until this server has the revision `wanted`, or knows that no server has committed it.
    pub async fn catch_up(&self, published: &Published, wanted: Revision) -> Result<(), Problem> {
        let asked = Instant::now();
        let mut revision = published.revision.subscribe();
        let mut current_at = self.current_at.subscribe();
        let mut view = self.view.subscribe();
        let is_known = tokio::select! {
            biased;
            _ = revision.wait_for(|&revision| revision >= wanted) => true,
            _ = current_at.wait_for(|&at| at > asked) => true,
            _ = view.wait_for(|view| view.outage.is_some()) => false,
            () = tokio::time::sleep(limits::CATCH_UP_TIME) => false,
        };
        if !is_known {
            return Err(Problem::unavailable(format!(
                "this server is at revision {}, and has not caught up with {wanted}",
                *revision.borrow()
            )));
        }
        Ok(())
    }

    /// A warning to add to an answer, if the state is older than it ever is in normal operation.
    pub fn staleness(&self) -> Option<String> {
        let age = self.state_age();
        let is_away = self.view.borrow().outage.is_some();
        let cause = if is_away { "the database is away" } else { "this server is catching up" };
        if !is_away && age <= self.store.member.lease {
            return None;
        }
        Some(format!("this is from state that is {:.0} s old: {cause}", age.as_secs_f64()))
    }

    pub fn keep_passing_on_telemetry(
        &self,
        published: &Published,
        writer: &Writer,
        shutdown: &Shutdown,
    ) {
        while !shutdown.has_begun() {
            std::thread::sleep(TELEMETRY_EVERY);
            if self.pass_on_telemetry(published, writer).is_err() {
                std::thread::sleep(Duration::from_secs(1));
            }
        }
    }

    pub fn pass_on_telemetry(&self, published: &Published, writer: &Writer) -> Result<(), Problem> {
        if !writer.is_active() {
            return Ok(());
        }
        published.share(|samples| Ok(self.store.pass_on(&serde_json::to_string(samples)?)?))
    }
}

impl WriteLease for Replication {
    fn is_held(&self) -> bool {
        self.store.term().is_some()
    }

    fn note_commit(&self, started: Instant) {
        self.note_current(started);
    }
}
