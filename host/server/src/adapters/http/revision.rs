//! What every route says of the state that it answers from, and what a client may ask of it.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue, Uri};
use billet_store::Revision;

use crate::adapters::http::Pools;
use crate::adapters::replication::Replication;
use crate::base::Problem;
use crate::state::Published;

pub const REVISION: &str = "billet-revision";
const STATE_AGE: &str = "billet-state-age";
pub(super) const MIN_REVISION: &str = "min_revision";

/// Splits off the one query parameter that all routes take.
pub(super) fn take_min_revision(uri: &Uri) -> Result<(Uri, Revision), Problem> {
    let Some(query) = uri.query().filter(|query| query.contains(MIN_REVISION)) else {
        return Ok((uri.clone(), 0));
    };
    let mut rest = Vec::new();
    let mut least = 0;
    for pair in query.split('&') {
        match pair.split_once('=').unwrap_or((pair, "")) {
            (MIN_REVISION, value) => {
                let wrong = |_| {
                    Problem::bad_request(format!("in the query: {MIN_REVISION} must be a revision"))
                };
                least = least.max(value.parse().map_err(wrong)?);
            }
            _ => rest.push(pair),
        }
    }
    let uri = format!("{}?{}", uri.path(), rest.join("&")).parse::<Uri>();
    Ok((uri.map_err(|error| Problem::bad_request(error.to_string()))?, least))
}

/// Holds a request back until this server has a revision, and says which one an answer is from.
pub struct RevisionGate {
    pub published: Arc<Published>,
    pub replication: Option<Arc<Replication>>,
    pub pools: Arc<Pools>,
}

impl RevisionGate {
    /// Returns once the published state has `wanted`, which some server must already have
    /// committed.
    pub async fn reach(&self, wanted: Revision) -> Result<(), Problem> {
        if let Some(replication) = &self.replication
            && *self.published.revision.borrow() < wanted
        {
            let _place = Pools::place(&self.pools.waiters, "waiting requests")?;
            replication.catch_up(&self.published, wanted).await?;
        }
        let current = self.published.current().revision;
        if current < wanted {
            return Err(Problem::conflict(format!(
                "the store is at revision {current}, so {wanted} is from some other store"
            )));
        }
        Ok(())
    }

    /// Adds the headers for the revision and the state's age. A forwarded answer keeps the
    /// writer's.
    pub(super) fn stamp(&self, headers: &mut HeaderMap) {
        headers.entry(REVISION).or_insert_with(|| self.published.current().revision.into());
        let Some(replication) = &self.replication else { return };
        let age = format!("{:.3}", replication.state_age().as_secs_f64());
        if let Ok(age) = HeaderValue::try_from(age) {
            headers.entry(STATE_AGE).or_insert(age);
        }
    }
}
