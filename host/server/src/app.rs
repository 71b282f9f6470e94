use std::sync::Arc;

use billet_store::{Revision, Store};
use tokio::sync::watch;

use crate::Timers;
use crate::heartbeats::Heartbeats;
use crate::http::{Access, Call, Lanes};
use crate::kubernetes::Live;
use crate::metrics::Metrics;
use crate::policies::Policies;
use crate::problem::Problem;
use crate::prometheus::Poller;
use crate::published::Published;
use crate::scrapes::Scrapes;
use crate::sharing::Sharing;
use crate::writer::{Txn, Urgency, Writer};

/// What every request and background thread shares.
pub struct App {
    pub published: Published,
    pub writer: Writer,
    pub store: Arc<dyn Store>,
    pub sharing: Option<Sharing>,
    /// Where others reach this server.
    pub url: String,
    pub policies: Policies,
    pub access: Access,
    pub lanes: Lanes,
    pub metrics: Metrics,
    pub heartbeats: Heartbeats,
    pub timers: Timers,
    pub kubernetes: Option<Live>,
    pub prometheus: Option<Poller>,
    pub scrapes: Scrapes,
    /// Turns true when shutdown begins, which ends streams and waits.
    pub stopping: watch::Sender<bool>,
}

impl App {
    /// A caller's write to a collection, whose ETag is the current revision.
    pub fn write_for<Query, T: Send + 'static>(
        &self,
        call: &Call<Query>,
        urgency: Urgency,
        mut work: impl FnMut(&mut Txn) -> Result<T, Problem> + Send + 'static,
    ) -> Result<(T, Revision), Problem> {
        let if_match = call.if_match();
        self.writer.write(urgency, &call.by, move |txn| {
            if_match.check(Some(txn.state.revision))?;
            work(txn)
        })
    }

    pub fn is_writer(&self) -> bool {
        self.writer.is_open() && self.has_lease()
    }

    /// With a store of its own, it needs none.
    pub fn has_lease(&self) -> bool {
        self.sharing.as_ref().is_none_or(|it| it.store.term().is_some())
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn stopped(&self) {
        _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }
}
