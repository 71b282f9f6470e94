//! The files around the database: making it, locking it, and noticing that part of it is gone.

use std::fs::{self, File, TryLockError};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;

use crate::{Error, FORMAT, Revision};

const DATABASE: &str = "billet.db";
const REACHED: &str = "reached";
/// "BILT", which marks the file as ours.
const APPLICATION_ID: u32 = 0x4249_4c54;

/// The store's folder, locked against other processes.
pub struct Folder {
    path: PathBuf,
    /// Holds a revision that the database has had. SQLite takes a write-ahead log that is missing
    /// or damaged for one that ends early, so the loss of commits shows only against this.
    reached: File,
    /// Held until the process ends, however it ends.
    _lock: File,
}

/// Waits a moment, since a process that has just been killed holds its lock until it is gone.
fn lock(folder: &Path) -> Result<File, Error> {
    let file = File::options().create(true).append(true).open(folder.join("lock"))?;
    for _ in 0..40 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Err(Error::InUse)
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path)?;
        let _lock = lock(path)?;
        let reached =
            File::options().create(true).truncate(false).write(true).open(path.join(REACHED))?;
        let folder = Self { path: path.to_owned(), reached, _lock };
        match fs::metadata(path.join(DATABASE)) {
            // SQLite would delete the write-ahead log of an empty file.
            Ok(about) if about.len() == 0 => Err(Error::Damaged(format!("{DATABASE} is empty"))),
            Ok(_) => Ok(folder),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if folder.last_reached() > 0 || path.join("billet.db-wal").exists() => Err(
                Error::Damaged(format!("{DATABASE} is missing; to start anew, empty the folder")),
            ),
            Err(_) => folder.create().map(|()| folder),
        }
    }

    /// Builds the file under another name, so that one under the real name is never half made.
    fn create(&self) -> Result<(), Error> {
        let draft = self.path.join("billet.db.new");
        _ = fs::remove_file(&draft);
        let connection = Connection::open(&draft)?;
        connection.execute_batch(&format!(
            "BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; {} \
             COMMIT;",
            include_str!("schema.sql")
        ))?;
        connection.close().map_err(|(_, error)| error)?;
        fs::rename(draft, self.path.join(DATABASE))?;
        #[cfg(unix)]
        File::open(&self.path)?.sync_all()?;
        Ok(())
    }

    pub fn connect(&self) -> Result<Connection, Error> {
        let connection = Connection::open(self.path.join(DATABASE))?;
        let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION_ID, ..=FORMAT) => Ok(connection),
            (APPLICATION_ID, format) => Err(Error::NewerFormat(format)),
            _ => Err(Error::Damaged(format!("{DATABASE} is not a Billet store"))),
        }
    }

    fn last_reached(&self) -> Revision {
        let text = fs::read_to_string(self.path.join(REACHED)).unwrap_or_default();
        text.trim().parse().unwrap_or(0)
    }

    pub fn check_reaches(&self, head: Revision) -> Result<(), Error> {
        let reached = self.last_reached();
        if reached > head {
            return Err(Error::Damaged(format!(
                "it ends at revision {head}, but had reached {reached}; restore a backup, or \
                 delete the file {REACHED:?} to go on without what is lost"
            )));
        }
        Ok(())
    }

    /// Records the head. This comes after the commit and is not synced, so the record can be behind
    /// but never ahead.
    pub fn note_reached(&self, head: Revision) {
        let mut file = &self.reached;
        _ = file.rewind().and_then(|()| file.write_all(format!("{head:020}\n").as_bytes()));
    }
}
