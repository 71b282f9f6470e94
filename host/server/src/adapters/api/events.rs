//! The log as server-sent events. A follower reads from the store, so a slow one costs no memory.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive, Sse};
use billet_store::Store;
use billet_store::{Entry, Error, Revision};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::adapters::http::{Call, Flag, Opaque, Pool, Pools, Reply, RevisionGate};
use crate::base::{Problem, Shutdown};
use crate::state::Published;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct From {
    /// The last revision seen. `Last-Event-ID` overrides it; with neither, only new changes are sent.
    #[serde(alias = "since", default, deserialize_with = "revision")]
    after: Option<Revision>,
    /// In place of `after`: start at the oldest change that is kept.
    oldest: Option<Flag>,
    /// `false` ends the stream once it has caught up.
    follow: Option<Flag>,
}

/// Elsewhere `since` is a time, so the error says what it is here.
fn revision<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Revision>, D::Error> {
    let wrong = |_| D::Error::custom("expected a revision, such as 12; /v1/audit takes a time");
    String::deserialize(deserializer)?.parse().map(Some).map_err(wrong)
}

/// An agent cannot follow past a damaged entry, so it is told to start over, as after a compaction.
fn unreadable(error: Error) -> Problem {
    match error {
        Error::Damaged(_) => {
            tracing::error!(%error, "cannot send events");
            let advice = "list the allocations again, and follow on from their revision";
            Problem::new(StatusCode::GONE, format!("{error}; {advice}"))
        }
        _ => error.into(),
    }
}

/// Reads the published part of the log, for one stream.
#[derive(Clone)]
struct LogReader {
    published: Arc<Published>,
    store: Arc<dyn Store>,
    pools: Arc<Pools>,
    shutdown: Arc<Shutdown>,
}

/// Entries are sent only once they are published, so that a reader of one can see its effect.
fn published_after(log: &LogReader, after: Revision) -> Result<Vec<Entry>, Error> {
    let published = log.published.current().revision;
    let mut page = Vec::new();
    for entry in log.store.entries(after)? {
        if entry.revision > published {
            break;
        }
        if let Err(cause) = serde_json::from_str::<IgnoredAny>(&entry.body) {
            if page.is_empty() {
                return Err(Error::Damaged(format!("revision {}: {cause}", entry.revision)));
            }
            break;
        }
        page.push(entry);
    }
    Ok(page)
}

async fn read(log: &LogReader, after: Revision) -> Result<Vec<Entry>, Problem> {
    let reader = log.clone();
    log.pools.run(Pool::Read, move || published_after(&reader, after).map_err(unreadable)).await
}

/// The revision after which the log is whole.
fn floor(store: &dyn Store) -> Result<Revision, Problem> {
    match store.entries(0) {
        Ok(_) => Ok(0),
        Err(Error::Compacted { oldest }) => Ok(oldest),
        Err(error) => Err(unreadable(error)),
    }
}

pub async fn follow(
    published: Arc<Published>,
    store: Arc<dyn Store>,
    pools: Arc<Pools>,
    revisions: Arc<RevisionGate>,
    shutdown: Arc<Shutdown>,
    call: Call<From>,
) -> Result<Reply<Opaque>, Problem> {
    let log = LogReader { published, store: store.clone(), pools, shutdown };
    let resumed = call.headers.get("last-event-id").filter(|id| !id.is_empty());
    let resumed = resumed
        .map(|id| id.to_str().ok().and_then(|id| id.parse().ok()))
        .map(|id| id.ok_or_else(|| Problem::bad_request("Last-Event-ID must be a revision")))
        .transpose()?;
    let current = log.published.current().revision;
    let follow = call.query.follow.is_none_or(|Flag(follow)| follow);
    let given = match (resumed.or(call.query.after), call.query.oldest) {
        (None, Some(Flag(true))) => Some(log.pools.run(Pool::Read, move || floor(&*store)).await?),
        (after, _) => after,
    };
    let after = given.unwrap_or(current);
    revisions.reach(after).await?;
    let place = Arc::new(Pools::place(&log.pools.streams, "event streams")?);
    // Read once first, so that a revision that is too old gets a status and not an event.
    read(&log, after).await?;

    let pages = stream::unfold(Some(after), move |after| {
        let log = log.clone();
        let _place = place.clone();
        async move { next_page(&log, after?, follow).await }
    });
    // The comment sends the headers on their way through proxies that wait for a first byte.
    let mut opening = Event::default().comment(format!("after revision {after}"));
    if given.is_none() {
        // A client that reconnects before the first change would otherwise start at a later
        // present. An id with no data fires no event, and comes back as Last-Event-ID.
        opening = opening.id(after.to_string());
    }
    let events = stream::iter([opening]).chain(pages.flat_map(stream::iter));
    Ok(Reply::opaque(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())))
}

/// The next events, and the revision to go on from if the stream does.
async fn next_page(
    log: &LogReader,
    after: Revision,
    follow: bool,
) -> Option<(Vec<Event>, Option<Revision>)> {
    let mut revision = log.published.revision.subscribe();
    if log.shutdown.has_begun() || (!follow && *revision.borrow() <= after) {
        return None;
    }
    tokio::select! {
        _ = revision.wait_for(|&revision| revision > after) => {}
        () = log.shutdown.wait() => return None,
    }
    match read(log, after).await {
        Ok(entries) => {
            let last = entries.last().map_or(after, |entry| entry.revision);
            Some((
                entries
                    .into_iter()
                    .map(|entry| Event::default().id(entry.revision.to_string()).data(entry.body))
                    .collect(),
                Some(last),
            ))
        }
        Err(problem) if problem.is_overload() => {
            tokio::time::sleep(Duration::from_millis(250)).await;
            Some((Vec::new(), Some(after)))
        }
        Err(problem) => {
            Some((Event::default().event("error").json_data(problem).into_iter().collect(), None))
        }
    }
}
