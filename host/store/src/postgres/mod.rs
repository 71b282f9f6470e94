//! The store in a PostgreSQL database, which several servers share. One of them writes.

mod address;
mod follow;
mod lease;
mod link;
mod locator;
mod write;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use deadpool_postgres::Object;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

pub use address::Address;
pub use follow::{News, Position};
pub use lease::{Lease, Membership};

use crate::search::{ALL_COLUMNS, ID_COLUMNS, Parameter, Query, Table};
use crate::{
    AuditFilter, AuditId, Batch, Decision, DecisionFilter, DecisionId, Entry, Error, FORMAT,
    Retention, Revision, Store, audit,
};
use link::{Link, Purpose, query, query_log};

/// For what may be as large as the whole fleet.
const BULK_TIME: Duration = Duration::from_secs(120);

/// How long a statement that sends so many bytes may take.
fn statement_timeout(bytes: usize) -> Duration {
    Duration::from_secs(10 + (bytes >> 20) as u64)
}

/// This process, among those that share the store.
pub struct Member {
    /// Where the others reach it.
    pub url: String,
    /// How long it stays the writer without checking in.
    pub lease: Duration,
}

/// A [`Store`] in PostgreSQL.
pub struct Postgres {
    pub member: Member,
    link: Link,
    retention: Retention,
    held: Mutex<lease::HeldTerm>,
    /// Taken before the log's row, so that if that row is locked, another process holds it.
    writing: tokio::sync::Mutex<()>,
}

fn entry(row: &Row) -> Entry {
    Entry { revision: row.get::<_, i64>(0) as Revision, body: row.get(1) }
}

/// The head and the floor.
fn bounds(log: &Row) -> (Revision, Revision) {
    (log.get::<_, i64>(0) as Revision, log.get::<_, i64>(1) as Revision)
}

async fn set_up(client: &mut Object) -> Result<(), Error> {
    let tx = client.transaction().await?;
    // Servers that start together must not all make the tables.
    tx.batch_execute(
        "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('billet'))",
    )
    .await?;
    let about = "SELECT current_setting('server_encoding'), to_regclass('billet_log') IS NULL";
    let about = query_log(&tx, about, &[]).await?;
    let encoding: &str = about.get(0);
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        return Err(Error::Io(format!(
            "the database's encoding is {encoding}; create it with UTF8"
        )));
    }
    if about.get(1) {
        tx.batch_execute(include_str!("schema.sql")).await?;
        let first = "
            WITH log AS (INSERT INTO billet_log VALUES ($1, 0, 0, 0, $2))
            INSERT INTO billet_terms (id, url, expires_at) VALUES ($2, '', now())";
        query(&tx, first, &[&(FORMAT as i32), &billet_tls::secret()]).await?;
    }
    let log = query_log(&tx, "SELECT format FROM billet_log", &[]).await?;
    let format = log.get::<_, i32>(0) as u32;
    if format > FORMAT {
        return Err(Error::NewerFormat(format));
    }
    // Looked for first, since even a statement that creates nothing needs the right to create.
    if query_log(&tx, "SELECT to_regclass('billet_audit') IS NULL", &[]).await?.get(0) {
        tx.batch_execute(audit::CREATE).await?;
    }
    Ok(tx.commit().await?)
}

impl Postgres {
    /// Makes the tables if need be. It writes nothing else until it has [claimed](Self::claim) the
    /// lease.
    pub fn open(address: &Address, retention: Retention, member: Member) -> Result<Self, Error> {
        let link = Link::new(address)?;
        let search_time =
            address.connect_time().saturating_mul(address.hosts.len() as u32).min(BULK_TIME);
        link.run(Purpose::Internal, 3 * statement_timeout(0) + search_time, set_up).map_err(
            |error| match error {
                // At the start it is as likely to be a slip in the URL.
                Error::Away(cause) => Error::Io(format!("cannot connect: {cause}")),
                error => error,
            },
        )?;
        Ok(Self { member, link, retention, held: Mutex::default(), writing: Default::default() })
    }

    fn read(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, Error> {
        self.link.run(Purpose::Read, BULK_TIME, async |client| query(client, sql, values).await)
    }

    fn select(&self, Query { sql, values }: Query) -> Result<Vec<Row>, Error> {
        let values = values.iter().map(|value| match value {
            Parameter::Number(number) => number as &(dyn ToSql + Sync),
            Parameter::Text(text) => text,
        });
        self.read(&sql, &values.collect::<Vec<_>>())
    }
}

fn decision_id(row: &Row) -> DecisionId {
    DecisionId(row.get::<_, i64>(0) as Revision, row.get::<_, i64>(1) as u32)
}

impl Table for Postgres {
    fn rows(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<Decision>, Error> {
        let decision = |row: &Row| Decision {
            id: decision_id(row),
            at_ms: row.get(2),
            workload: row.get(3),
            node: row.get(4),
            policy: row.get(5),
            version: row.get::<_, Option<i64>>(6).map(|version| version as u32),
            body: row.get(7),
        };
        let rows = self.select(filter.sql(ALL_COLUMNS, "billet_decisions", limit))?;
        Ok(rows.iter().map(decision).collect())
    }

    fn ids(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<DecisionId>, Error> {
        let rows = self.select(filter.sql(ID_COLUMNS, "billet_decisions", limit))?;
        Ok(rows.iter().map(decision_id).collect())
    }
}

impl Store for Postgres {
    fn snapshot(&self) -> Result<Option<Entry>, Error> {
        Ok(self.read("SELECT revision, body FROM billet_snapshot", &[])?.first().map(entry))
    }

    fn entries(&self, after: Revision) -> Result<Vec<Entry>, Error> {
        self.link.run(Purpose::Read, BULK_TIME, async |client| {
            let tx = follow::snapshot_transaction(client).await?;
            let log = query_log(&tx, "SELECT head, floor FROM billet_log", &[]).await?;
            follow::page(&tx, after, bounds(&log)).await
        })
    }

    fn append(&self, batch: &Batch) -> Result<(), Error> {
        self.append_batch(batch)
    }

    fn compact(&self, snapshot: &Entry, blobs: &BTreeSet<String>) -> Result<(), Error> {
        self.compact_log(snapshot, blobs)
    }

    fn replace(&self, snapshot: &Entry, batch: &Batch) -> Result<(), Error> {
        self.replace_all(snapshot, batch)
    }

    fn blob(&self, digest: &str) -> Result<Option<Vec<u8>>, Error> {
        let rows = self.read("SELECT bytes FROM billet_blobs WHERE digest = $1", &[&digest])?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    fn decisions(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<Decision>, Error> {
        self.search(filter, limit)
    }

    fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<(AuditId, String)>, Error> {
        let record = |row: &Row| {
            let revision = row.get::<_, i64>(1) as Revision;
            let place = row.get::<_, i64>(2) as u32;
            (AuditId { at_ms: row.get(0), revision, place }, row.get(3))
        };
        Ok(self.select(filter.sql(limit))?.iter().map(record).collect())
    }

    fn telemetry(&self) -> Result<Option<String>, Error> {
        Ok(self.read("SELECT body FROM billet_telemetry", &[])?.first().map(|row| row.get(0)))
    }

    fn save_telemetry(&self, body: &str) -> Result<(), Error> {
        let save = "
            WITH old AS (DELETE FROM billet_readings WHERE at < now() - interval '1 minute')
            INSERT INTO billet_telemetry VALUES (0, $1) ON CONFLICT (id) DO UPDATE SET body = $1";
        self.link.run(Purpose::Internal, statement_timeout(body.len()), async |client| {
            query(client, save, &[&body]).await.map(drop)
        })
    }
}
