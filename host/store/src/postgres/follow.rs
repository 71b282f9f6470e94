//! What a server that is not the writer reads to keep up.

use std::time::Duration;

use deadpool_postgres::{Object, Transaction};
use tokio_postgres::IsolationLevel;

use super::link::{Purpose, query, query_log};
use super::{BULK_TIME, Postgres, statement_timeout};
use crate::search::signed;
use crate::{Entry, Error, PAGE_BYTES, PAGE_ENTRIES, Revision, gap};

/// How far a server has read.
#[derive(Clone, Default)]
pub struct Position {
    pub revision: Revision,
    /// A term whose history holds that revision. A database that has lost commits, as by failing
    /// over to a standby that lagged, lacks the term or has it end too soon.
    pub(super) term: Option<String>,
    /// The sequence number of the last change in telemetry that was read.
    reading: Option<i64>,
}

/// What has happened in the store since a [`Position`].
pub struct News {
    pub entries: Vec<Entry>,
    /// Whether the entries reach the head. Telemetry comes only then, since it may be about new
    /// nodes.
    pub is_all: bool,
    pub telemetry: Vec<String>,
    pub term: String,
    /// Whether the lease is free to be claimed.
    pub is_vacant: bool,
    /// The position after these entries.
    pub position: Position,
}

impl Position {
    pub fn at(revision: Revision) -> Self {
        Self { revision, ..Self::default() }
    }
}

/// Starts a read-only transaction whose statements all see the same moment.
pub(super) async fn snapshot_transaction(client: &mut Object) -> Result<Transaction<'_>, Error> {
    let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    Ok(builder.read_only(true).start().await?)
}

/// The next page of entries after a revision.
pub(super) async fn page(
    tx: &Transaction<'_>,
    after: Revision,
    (head, floor): (Revision, Revision),
) -> Result<Vec<Entry>, Error> {
    if after < floor {
        return Err(Error::Compacted { oldest: floor });
    }
    if after >= head {
        return Ok(Vec::new());
    }
    let select = "
        SELECT revision, body FROM (
          SELECT revision, body,
              sum(octet_length(body)) OVER (ORDER BY revision) - octet_length(body) AS before
          FROM billet_entries WHERE revision > $1 AND revision <= $1 + $2
        ) AS page WHERE before < $3 ORDER BY revision";
    let rows =
        query(tx, select, &[&signed(after), &(PAGE_ENTRIES as i64), &(PAGE_BYTES as i64)]).await?;
    let page: Vec<_> = rows.iter().map(super::entry).collect();
    if page.is_empty() {
        return Err(gap(after + 1));
    }
    for (entry, expected) in page.iter().zip(after + 1..) {
        if entry.revision != expected {
            return Err(gap(expected));
        }
    }
    Ok(page)
}

/// The changes after `seen`; and before them all that was last saved, if some may have been missed.
async fn telemetry(tx: &Transaction<'_>, seen: &mut Option<i64>) -> Result<Vec<String>, Error> {
    let select = "SELECT body, seq FROM billet_readings WHERE seq > $1 ORDER BY seq";
    let changes = query(tx, select, &[&seen.unwrap_or(0)]).await?;
    let is_next =
        seen.is_some_and(|seen| changes.first().is_none_or(|row| row.get::<_, i64>(1) == seen + 1));
    let saved = if is_next {
        Vec::new()
    } else {
        query(tx, "SELECT body FROM billet_telemetry", &[]).await?
    };
    *seen = changes.last().map(|row| row.get(1)).or(*seen).or(Some(0));
    Ok(saved.iter().chain(&changes).map(|row| row.get(0)).collect())
}

impl Postgres {
    /// Reads what is new since `from`. After [`Error::Compacted`] or [`Error::Rewound`], load the
    /// store anew.
    pub fn follow(&self, from: &Position) -> Result<News, Error> {
        self.link.run(Purpose::Internal, BULK_TIME, async |client| {
            let tx = snapshot_transaction(client).await?;
            let log = "
                SELECT head, floor, term, expires_at <= clock_timestamp(),
                  (SELECT coalesce(ended_at, head) FROM billet_terms WHERE id = coalesce($1, term))
                FROM billet_log JOIN billet_terms ON id = term";
            let log = query_log(&tx, log, &[&from.term]).await?;
            let (head, floor) = super::bounds(&log);
            let term: String = log.get(2);
            if log.get::<_, Option<i64>>(4) < Some(signed(from.revision)) {
                return Err(Error::Rewound(from.revision));
            }
            let entries = page(&tx, from.revision, (head, floor)).await?;
            let revision = entries.last().map_or(from.revision, |entry| entry.revision);
            let is_all = revision == head;
            let mut reading = from.reading;
            let telemetry = if is_all { telemetry(&tx, &mut reading).await? } else { Vec::new() };
            tx.commit().await?;
            let position = Position { revision, term: Some(term.clone()), reading };
            let is_vacant = log.get(3) || self.began(&term);
            Ok(News { entries, is_all, telemetry, term, is_vacant, position })
        })
    }

    /// Waits until there may be news. Notifications get lost, so `patience` should be short.
    pub fn wait(&self, patience: Duration) {
        self.link.wait(patience);
    }

    /// Sends a change in telemetry to the others.
    pub fn pass_on(&self, body: &str) -> Result<(), Error> {
        let insert =
            "INSERT INTO billet_readings (body) VALUES ($1) RETURNING pg_notify('billet', '')";
        self.link.run(Purpose::Internal, statement_timeout(body.len()), async |client| {
            query(client, insert, &[&body]).await.map(drop)
        })
    }
}
