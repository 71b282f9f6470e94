//! The store in one SQLite file.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, params, params_from_iter};

use crate::{
    Batch, Decision, DecisionFilter, DecisionId, Entry, Error, FORMAT, Retention, Revision, Store,
};

const FILE: &str = "billet.db";
/// "BILT", which marks the file as ours.
const APPLICATION_ID: u32 = 0x4249_4c54;
const PAGE_ENTRIES: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

pub struct Sqlite {
    writer: Mutex<Connection>,
    /// A connection of its own, so that reading history never waits for a commit's fsync.
    reader: Mutex<Connection>,
    retention: Retention,
    /// Held until the process ends, however it ends.
    _lock: File,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Io(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

/// Builds the file under another name, so that one under the real name is never half made.
fn create(folder: &Path) -> Result<(), Error> {
    let draft = folder.join("billet.db.new");
    _ = fs::remove_file(&draft);
    let connection = Connection::open(&draft)?;
    connection.execute_batch(&format!(
        "BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {} COMMIT;",
        include_str!("schema.sql")
    ))?;
    connection.close().map_err(|(_, error)| error)?;
    fs::rename(draft, folder.join(FILE))?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}

/// Waits a moment, since a process that has just been killed holds its lock until it is gone.
fn lock(folder: &Path) -> Result<File, Error> {
    let file = File::options().create(true).append(true).open(folder.join("lock"))?;
    for _ in 0..40 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(std::time::Duration::from_millis(50))
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Err(Error::InUse)
}

impl Sqlite {
    /// Opens the store in `folder`, creating both if need be.
    pub fn open(folder: &Path, retention: Retention) -> Result<Self, Error> {
        fs::create_dir_all(folder)?;
        let lock = lock(folder)?;
        let path = folder.join(FILE);
        if !path.exists() {
            create(folder)?;
        }

        let writer = Connection::open(&path)?;
        let pragma = |name| writer.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        if pragma("application_id")? != APPLICATION_ID {
            return Err(Error::Damaged(format!("{FILE} is not a Billet store")));
        }
        match pragma("user_version")? {
            format if format > FORMAT => return Err(Error::NewerFormat(format)),
            _ => {}
        }
        // FULL syncs the write-ahead log at every commit; NORMAL could lose the last ones to a power cut.
        writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864;")?;
        let reader = Connection::open(&path)?;
        reader.execute_batch("PRAGMA query_only = ON;")?;
        Ok(Self { writer: Mutex::new(writer), reader: Mutex::new(reader), retention, _lock: lock })
    }

    fn write(&self, work: impl FnOnce(&Transaction) -> Result<(), Error>) -> Result<(), Error> {
        transaction(&self.writer, work)
    }

    fn read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T, Error>) -> Result<T, Error> {
        transaction(&self.reader, work)
    }

    /// Writes a batch's decisions and blobs, and moves the head.
    fn attach(&self, tx: &Transaction, batch: &Batch, head: Revision) -> Result<(), Error> {
        let mut insert =
            tx.prepare_cached("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for it in &batch.decisions {
            let DecisionId(revision, place) = it.id;
            insert.execute(params![
                revision,
                place,
                it.at_ms,
                it.workload,
                it.node,
                it.policy,
                it.version,
                it.body
            ])?;
        }
        tx.prepare_cached(
            "DELETE FROM decisions WHERE seq <= (SELECT max(seq) FROM decisions) - ?",
        )?
        .execute([self.retention.decisions])?;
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

fn entry(row: &rusqlite::Row) -> rusqlite::Result<Entry> {
    Ok(Entry { revision: row.get(0)?, body: row.get(1)? })
}

fn put_snapshot(tx: &Transaction, snapshot: &Entry, floor: Revision) -> Result<(), Error> {
    tx.execute("DELETE FROM snapshot", [])?;
    tx.execute("INSERT INTO snapshot VALUES (?, ?)", params![snapshot.revision, snapshot.body])?;
    tx.execute("DELETE FROM entries WHERE revision <= ?", [floor])?;
    tx.execute("UPDATE log SET floor = max(floor, ?)", [floor])?;
    Ok(())
}

impl Store for Sqlite {
    fn snapshot(&self) -> Result<Option<Entry>, Error> {
        self.read(|tx| {
            Ok(tx.query_row("SELECT revision, body FROM snapshot", [], entry).optional()?)
        })
    }

    fn entries(&self, after: Revision) -> Result<Vec<Entry>, Error> {
        self.read(|tx| {
            let (head, floor) = head_and_floor(tx)?;
            if after < floor {
                return Err(Error::Compacted { oldest: floor });
            }
            let mut select = tx.prepare_cached(
                "SELECT revision, body FROM entries WHERE revision > ? ORDER BY revision",
            )?;
            let mut rows = select.query_map([after.min(head)], entry)?;
            let (mut page, mut bytes) = (Vec::new(), 0);
            for expected in (after.min(head) + 1..=head).take(PAGE_ENTRIES) {
                let next = rows.next().transpose()?.filter(|entry| entry.revision == expected);
                let next = next.ok_or_else(|| {
                    Error::Damaged(format!("revision {expected} is missing from the log"))
                })?;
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
        self.write(|tx| {
            let (mut head, _) = head_and_floor(tx)?;
            let mut insert = tx.prepare_cached("INSERT INTO entries VALUES (?, ?)")?;
            for entry in &batch.entries {
                if entry.revision != head + 1 {
                    return Err(Error::OutOfOrder { head, offered: entry.revision });
                }
                insert.execute(params![entry.revision, entry.body])?;
                head = entry.revision;
            }
            self.attach(tx, batch, head)
        })
    }

    fn compact(&self, snapshot: &Entry, blobs: &BTreeSet<String>) -> Result<(), Error> {
        self.write(|tx| {
            let saved: Option<Revision> = tx.query_row("SELECT max(revision) FROM snapshot", [], |row| row.get(0))?;
            if saved >= Some(snapshot.revision) {
                return Ok(());
            }
            let (head, _) = head_and_floor(tx)?;
            let too_large: Option<Revision> = tx.query_row(
                "SELECT max(revision) FROM
                   (SELECT revision, sum(octet_length(body)) OVER (ORDER BY revision DESC) AS bytes FROM entries)
                 WHERE bytes > ?",
                [self.retention.entry_bytes],
                |row| row.get(0),
            )?;
            let floor = head.saturating_sub(self.retention.entries).max(too_large.unwrap_or(0));
            put_snapshot(tx, snapshot, floor.min(snapshot.revision))?;

            let mut select = tx.prepare("SELECT digest FROM blob_uses WHERE revision <= ?")?;
            let older = select.query_map([snapshot.revision], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
            for digest in older.iter().filter(|digest| !blobs.contains(*digest)) {
                tx.execute("DELETE FROM blobs WHERE digest = ?", [digest])?;
                tx.execute("DELETE FROM blob_uses WHERE digest = ?", [digest])?;
            }
            Ok(())
        })
    }

    fn replace(&self, snapshot: &Entry, batch: &Batch) -> Result<(), Error> {
        self.write(|tx| {
            let (head, _) = head_and_floor(tx)?;
            if snapshot.revision <= head {
                return Err(Error::OutOfOrder { head, offered: snapshot.revision });
            }
            tx.execute_batch("DELETE FROM decisions; DELETE FROM blobs; DELETE FROM blob_uses; DELETE FROM telemetry;")?;
            put_snapshot(tx, snapshot, snapshot.revision)?;
            self.attach(tx, batch, snapshot.revision)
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
        let number = |number: u64| Value::Integer(number.try_into().unwrap_or(i64::MAX));
        let id = |DecisionId(revision, place)| vec![number(revision), place.into()];
        let text = |text: &Option<String>| text.clone().map(|text| vec![Value::Text(text)]);
        let conditions = [
            ("(revision, place) = (?, ?)", filter.id.map(id)),
            ("(revision, place) < (?, ?)", filter.before.map(id)),
            ("workload = ?", text(&filter.workload)),
            ("node = ?", text(&filter.node)),
            ("policy = ?", text(&filter.policy)),
            ("version = ?", filter.version.map(|version| vec![version.into()])),
            ("at_ms >= ?", filter.since_ms.map(|ms| vec![ms.into()])),
            ("at_ms <= ?", filter.until_ms.map(|ms| vec![ms.into()])),
            ("revision > ?", filter.after_revision.map(|revision| vec![number(revision)])),
        ];
        let mut sql = "SELECT revision, place, at_ms, workload, node, policy, version, body FROM decisions WHERE true".to_owned();
        let mut values = Vec::new();
        for (condition, bound) in
            conditions.into_iter().filter_map(|(condition, bound)| Some((condition, bound?)))
        {
            sql += &format!(" AND {condition}");
            values.extend(bound);
        }
        sql += " ORDER BY revision DESC, place DESC";
        self.read(|tx| {
            let mut select = tx.prepare_cached(&sql)?;
            let rows = select.query_map(params_from_iter(values), |row| {
                Ok(Decision {
                    id: DecisionId(row.get(0)?, row.get(1)?),
                    at_ms: row.get(2)?,
                    workload: row.get(3)?,
                    node: row.get(4)?,
                    policy: row.get(5)?,
                    version: row.get(6)?,
                    body: row.get(7)?,
                })
            })?;
            Ok(rows.take(limit).collect::<Result<_, _>>()?)
        })
    }

    fn telemetry(&self) -> Result<Option<String>, Error> {
        self.read(|tx| {
            Ok(tx.query_row("SELECT body FROM telemetry", [], |row| row.get(0)).optional()?)
        })
    }

    fn save_telemetry(&self, body: &str) -> Result<(), Error> {
        self.write(|tx| {
            Ok(tx.execute("INSERT OR REPLACE INTO telemetry VALUES (0, ?)", [body]).map(drop)?)
        })
    }
}
