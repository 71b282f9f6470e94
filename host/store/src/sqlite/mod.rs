//! The store in one SQLite file.

mod folder;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rusqlite::types::Value;
use rusqlite::{
    Connection, ErrorCode, OptionalExtension, Transaction, ffi, params, params_from_iter,
};

use crate::search::{ALL_COLUMNS, ID_COLUMNS, Parameter, Query, Table};
use crate::{
    AuditFilter, AuditId, Batch, Decision, DecisionFilter, DecisionId, Entry, Error, PAGE_BYTES,
    PAGE_ENTRIES, Retention, Revision, Store, audit, gap,
};
use folder::Folder;

/// A [`Store`] in SQLite, for a single server.
pub struct Sqlite {
    writer: Mutex<Connection>,
    /// A connection of its own, so that reading history never waits for a commit's fsync.
    reader: Mutex<Connection>,
    retention: Retention,
    folder: Folder,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let cause = error.to_string();
        match error.sqlite_error().map(|cause| (cause.code, cause.extended_code.get())) {
            // Without a code, a row was missing or a value was not what had been written.
            None | Some((ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase, _)) => {
                Self::Damaged(cause)
            }
            // It was written, so a crash before the next commit may bring it back.
            Some((_, ffi::SQLITE_IOERR_FSYNC)) => Self::Unknown(cause),
            _ => Self::Io(cause),
        }
    }
}

/// Has older versions refuse the store by its format, and not by the first entry that they cannot
/// read.
fn raise_format(tx: &Transaction) -> Result<(), Error> {
    if tx.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? < crate::FORMAT {
        tx.pragma_update(None, "user_version", crate::FORMAT)?;
    }
    Ok(())
}

impl Sqlite {
    /// Opens the store in a folder, creating both if need be.
    pub fn open(path: &Path, retention: Retention) -> Result<Self, Error> {
        let folder = Folder::open(path)?;
        let writer = folder.connect()?;
        // FULL syncs the write-ahead log at every commit; NORMAL could lose the last ones to a
        // power cut.
        writer.execute_batch(
            "PRAGMA journal_mode = WAL;
             PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = 67108864;",
        )?;
        let reader = folder.connect()?;
        reader.execute_batch("PRAGMA query_only = ON;")?;
        let store =
            Self { writer: Mutex::new(writer), reader: Mutex::new(reader), retention, folder };
        let (head, _) = store.read(head_and_floor)?;
        store.folder.check_reaches(head)?;
        store.write(raise_format)?;
        store.write(|tx| Ok(tx.execute_batch(audit::CREATE)?))?;
        Ok(store)
    }

    fn write(&self, work: impl FnOnce(&Transaction) -> Result<(), Error>) -> Result<(), Error> {
        transaction(&self.writer, work)
    }

    /// Commits `work` together with a batch's decisions and blobs. `work` is given the head, and
    /// returns the new one.
    fn advance(
        &self,
        batch: &Batch,
        work: impl FnOnce(&Transaction, Revision) -> Result<Revision, Error>,
    ) -> Result<(), Error> {
        let head = transaction(&self.writer, |tx| {
            let (old_head, _) = head_and_floor(tx)?;
            let head = work(tx, old_head)?;
            self.attach(tx, batch, head)?;
            Ok(head)
        })?;
        self.folder.note_reached(head);
        Ok(())
    }

    fn read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T, Error>) -> Result<T, Error> {
        transaction(&self.reader, work)
    }

    fn select<T>(
        &self,
        Query { sql, values }: Query,
        read_row: fn(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        let values = values.into_iter().map(|value| match value {
            Parameter::Number(number) => Value::Integer(number),
            Parameter::Text(text) => Value::Text(text),
        });
        self.read(|tx| {
            let mut select = tx.prepare_cached(&sql)?;
            let rows = select.query_map(params_from_iter(values), read_row)?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// Writes a batch's decisions, audit records and blobs, and moves the head.
    fn attach(&self, tx: &Transaction, batch: &Batch, head: Revision) -> Result<(), Error> {
        let mut insert =
            tx.prepare_cached("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for decision in &batch.decisions {
            let DecisionId(revision, place) = decision.id;
            insert.execute(params![
                revision,
                place,
                decision.at_ms,
                decision.workload,
                decision.node,
                decision.policy,
                decision.version,
                decision.body
            ])?;
        }
        tx.prepare_cached(
            "DELETE FROM decisions WHERE seq <= (SELECT max(seq) FROM decisions) - ?",
        )?
        .execute([self.retention.decisions])?;
        let mut insert = tx
            .prepare_cached("INSERT OR IGNORE INTO billet_audit VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
        for row in &batch.audit {
            let AuditId { at_ms, revision, place } = row.id;
            insert.execute(params![
                at_ms, revision, place, row.actor, row.action, row.kind, row.name, row.body
            ])?;
        }
        for (digest, bytes) in &batch.blobs {
            tx.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", params![digest, &bytes[..]])?;
            tx.execute("INSERT OR REPLACE INTO blob_uses VALUES (?, ?)", params![digest, head])?;
        }
        tx.prepare_cached("UPDATE log SET head = ?")?.execute([head])?;
        Ok(())
    }
}

fn transaction<T>(
    connection: &Mutex<Connection>,
    work: impl FnOnce(&Transaction) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
    let tx = connection.transaction()?;
    let result = work(&tx)?;
    tx.commit()?;
    Ok(result)
}

fn head_and_floor(tx: &Transaction) -> Result<(Revision, Revision), Error> {
    Ok(tx
        .prepare_cached("SELECT head, floor FROM log")?
        .query_row([], |row| Ok((row.get(0)?, row.get(1)?)))?)
}

fn entry(row: &rusqlite::Row) -> Result<Entry, Error> {
    let entry = Entry { revision: row.get(0)?, body: row.get(1)? };
    if crc(&entry) != row.get::<_, u32>(2)? {
        return Err(Error::Damaged(format!("revision {} fails its checksum", entry.revision)));
    }
    Ok(entry)
}

fn crc(entry: &Entry) -> u32 {
    crc32fast::hash(entry.body.as_bytes())
}

fn put_snapshot(tx: &Transaction, snapshot: &Entry, floor: Revision) -> Result<(), Error> {
    tx.execute("DELETE FROM snapshot", [])?;
    tx.execute(
        "INSERT INTO snapshot VALUES (?, ?, ?)",
        params![snapshot.revision, snapshot.body, crc(snapshot)],
    )?;
    tx.execute("DELETE FROM entries WHERE revision <= ?", [floor])?;
    tx.execute("UPDATE log SET floor = max(floor, ?)", [floor])?;
    Ok(())
}

fn prune_audit(tx: &Transaction, keep: u64) -> Result<(), Error> {
    let mut select = tx.prepare(audit::KINDS)?;
    let kinds = select.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
    for kind in kinds {
        tx.execute(audit::PRUNE, params![kind, keep])?;
    }
    Ok(())
}

impl Table for Sqlite {
    fn rows(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<Decision>, Error> {
        self.select(filter.sql(ALL_COLUMNS, "decisions", limit), |row| {
            Ok(Decision {
                id: DecisionId(row.get(0)?, row.get(1)?),
                at_ms: row.get(2)?,
                workload: row.get(3)?,
                node: row.get(4)?,
                policy: row.get(5)?,
                version: row.get(6)?,
                body: row.get(7)?,
            })
        })
    }

    fn ids(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<DecisionId>, Error> {
        let query = filter.sql(ID_COLUMNS, "decisions", limit);
        self.select(query, |row| Ok(DecisionId(row.get(0)?, row.get(1)?)))
    }
}

impl Store for Sqlite {
    fn snapshot(&self) -> Result<Option<Entry>, Error> {
        self.read(|tx| {
            tx.prepare("SELECT * FROM snapshot")?.query_and_then([], entry)?.next().transpose()
        })
    }

    fn entries(&self, after: Revision) -> Result<Vec<Entry>, Error> {
        self.read(|tx| {
            let (head, floor) = head_and_floor(tx)?;
            if after < floor {
                return Err(Error::Compacted { oldest: floor });
            }
            let mut select =
                tx.prepare_cached("SELECT * FROM entries WHERE revision > ? ORDER BY revision")?;
            let mut rows = select.query_and_then([after.min(head)], entry)?;
            let mut page = Vec::new();
            let mut bytes = 0;
            for expected in (after.min(head) + 1..=head).take(PAGE_ENTRIES) {
                let next = rows.next().transpose()?.filter(|entry| entry.revision == expected);
                let next = next.ok_or_else(|| gap(expected))?;
                bytes += next.body.len();
                page.push(next);
                if bytes >= PAGE_BYTES {
                    break;
                }
            }
            Ok(page)
        })
    }

    fn append(&self, batch: &Batch) -> Result<(), Error> {
        if batch.entries.is_empty() {
            return Ok(());
        }
        self.advance(batch, |tx, head| {
            let head = batch.head_after(head)?;
            let mut insert = tx.prepare_cached("INSERT INTO entries VALUES (?, ?, ?)")?;
            for entry in &batch.entries {
                insert.execute(params![entry.revision, entry.body, crc(entry)])?;
            }
            Ok(head)
        })
    }

    fn compact(&self, snapshot: &Entry, blobs: &BTreeSet<String>) -> Result<(), Error> {
        self.write(|tx| {
            let saved: Option<Revision> =
                tx.query_row("SELECT max(revision) FROM snapshot", [], |row| row.get(0))?;
            if saved >= Some(snapshot.revision) {
                return Ok(());
            }
            let (head, _) = head_and_floor(tx)?;
            let too_large: Option<Revision> = tx.query_row(
                "SELECT max(revision) FROM
                   (SELECT revision, sum(octet_length(body)) OVER (ORDER BY revision DESC) AS bytes
                    FROM entries)
                 WHERE bytes > ?",
                [self.retention.entry_bytes],
                |row| row.get(0),
            )?;
            put_snapshot(tx, snapshot, self.retention.floor(head, too_large, snapshot))?;
            prune_audit(tx, self.retention.audit)?;

            let mut select = tx.prepare("SELECT digest FROM blob_uses WHERE revision <= ?")?;
            let older = select
                .query_map([snapshot.revision], |row| row.get(0))?
                .collect::<Result<Vec<String>, _>>()?;
            for digest in older.iter().filter(|digest| !blobs.contains(*digest)) {
                tx.execute("DELETE FROM blobs WHERE digest = ?", [digest])?;
                tx.execute("DELETE FROM blob_uses WHERE digest = ?", [digest])?;
            }
            Ok(())
        })
    }

    fn replace(&self, snapshot: &Entry, batch: &Batch) -> Result<(), Error> {
        self.advance(batch, |tx, head| {
            if snapshot.revision <= head {
                return Err(Error::OutOfOrder { head, offered: snapshot.revision });
            }
            tx.execute_batch(
                "DELETE FROM decisions; DELETE FROM blobs;
                 DELETE FROM blob_uses; DELETE FROM telemetry;",
            )?;
            put_snapshot(tx, snapshot, snapshot.revision)?;
            Ok(snapshot.revision)
        })
    }

    fn blob(&self, digest: &str) -> Result<Option<Vec<u8>>, Error> {
        self.read(|tx| {
            Ok(tx
                .query_row("SELECT bytes FROM blobs WHERE digest = ?", [digest], |row| row.get(0))
                .optional()?)
        })
    }

    fn decisions(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<Decision>, Error> {
        self.search(filter, limit)
    }

    fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<(AuditId, String)>, Error> {
        self.select(filter.sql(limit), |row| {
            let id = AuditId { at_ms: row.get(0)?, revision: row.get(1)?, place: row.get(2)? };
            // A body that is no longer text is left for the reader to name as damaged.
            Ok((id, row.get(3).unwrap_or_default()))
        })
    }

    fn telemetry(&self) -> Result<Option<String>, Error> {
        self.read(|tx| {
            Ok(tx.query_row("SELECT body FROM telemetry", [], |row| row.get(0)).optional()?)
        })
    }

    /// Leaves everything in the one file, for whoever copies that.
    fn close(&self) {
        let writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        _ = writer.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }

    fn save_telemetry(&self, body: &str) -> Result<(), Error> {
        self.write(|tx| {
            Ok(tx.execute("INSERT OR REPLACE INTO telemetry VALUES (0, ?)", [body]).map(drop)?)
        })
    }
}
