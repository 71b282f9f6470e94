//! Several servers on one PostgreSQL store. One writes; the others follow its log, and forward to it.

mod follower;
mod forward;
mod roll;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use billet_store::{Postgres, Revision};
use tokio::sync::watch;

pub use forward::{Venue, forwarded_by};
pub use roll::Peer;

use crate::app::App;
use crate::http::Lanes;
use crate::limits;
use crate::problem::Problem;

/// Changes to telemetry go to the others this often.
const TELEMETRY_EVERY: Duration = Duration::from_millis(50);
const UPLOADS_EVERY: Duration = Duration::from_millis(250);

pub struct Sharing {
    pub store: Arc<Postgres>,
    /// As of the last check-in.
    view: watch::Sender<roll::View>,
    keeper: roll::Keeper,
    /// The last moment at which the published state is known to have had every commit.
    current_at: watch::Sender<Instant>,
    client: forward::Client,
}

impl Sharing {
    pub fn new(store: Arc<Postgres>, forward_ca: Option<&Path>) -> Result<Self, String> {
        Ok(Self {
            store,
            view: watch::Sender::default(),
            keeper: roll::Keeper::default(),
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

    /// For an answer, once the state is older than it ever is in good times.
    pub fn staleness(&self) -> Option<String> {
        let (age, is_away) = (self.state_age(), self.view.borrow().outage.is_some());
        let cause = if is_away { "the database is away" } else { "this server is catching up" };
        (is_away || age > self.store.member.lease)
            .then(|| format!("this is from state that is {:.0} s old: {cause}", age.as_secs_f64()))
    }

    pub fn keep_passing_on_telemetry(&self, app: &App) {
        while !app.is_stopping() {
            std::thread::sleep(TELEMETRY_EVERY);
            if self.pass_on_telemetry(app).is_err() {
                std::thread::sleep(Duration::from_secs(1));
            }
        }
    }

    pub fn pass_on_telemetry(&self, app: &App) -> Result<(), Problem> {
        if !app.is_writer() {
            return Ok(());
        }
        app.published.share(|samples| Ok(self.store.pass_on(&serde_json::to_string(samples)?)?))
    }

    /// Compiles each new upload ahead of the policy that will use it, since following stops for that.
    pub fn keep_compiling_uploads(&self, app: &App) {
        let mut seen = app.published.current().revision;
        while !app.is_stopping() {
            std::thread::sleep(UPLOADS_EVERY);
            let (revision, plugins) = {
                let state = app.published.current();
                (state.revision, state.plugins.clone())
            };
            for (_, upload) in plugins.values().filter(|it| it.0 > seen && !app.is_writer()) {
                // A failure is reported when a policy needs it.
                _ = app.blob(&upload.digest).map(|bytes| app.policies.catalog.compile(&bytes));
            }
            seen = revision;
        }
    }
}

impl App {
    /// Returns once the published state has a revision, which some server must already have committed.
    pub async fn reach(&self, wanted: Revision) -> Result<(), Problem> {
        let (asked, mut revision) = (Instant::now(), self.published.revision.subscribe());
        if let Some(sharing) = self.sharing.as_ref().filter(|_| *revision.borrow() < wanted) {
            let _place = Lanes::place(&self.lanes.waiters, "waiting requests")?;
            let (mut current_at, mut view) =
                (sharing.current_at.subscribe(), sharing.view.subscribe());
            let is_known = tokio::select! {
                biased;
                _ = revision.wait_for(|&it| it >= wanted) => true,
                _ = current_at.wait_for(|&it| it > asked) => true,
                _ = view.wait_for(|it| it.outage.is_some()) => false,
                () = tokio::time::sleep(limits::CATCH_UP_TIME) => false,
            };
            if !is_known {
                return Err(Problem::unavailable(format!(
                    "this server is at revision {}, and has not caught up with {wanted}",
                    *revision.borrow()
                )));
            }
        }
        match self.published.current().revision {
            current if current < wanted => Err(Problem::conflict(format!(
                "the store is at revision {current}, so {wanted} is from some other store"
            ))),
            _ => Ok(()),
        }
    }
}
