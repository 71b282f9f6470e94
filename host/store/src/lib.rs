//! The durable log, with its snapshot, and the plugins, decisions and audit trail that go with it.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! A store does not look inside what it keeps. It orders it, and has it on disk before it returns.

mod audit;
pub mod postgres;
mod search;
mod sqlite;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use audit::{AuditFilter, AuditId, AuditRow};
pub use postgres::Postgres;
pub use sqlite::Sqlite;

/// The version of the tables and of what the server writes in them. A newer one is refused.
///
/// Format 2 has the tables of format 1, and the audit trail. Its entries may have fields and
/// changes that format 1 lacks, so a store is marked as format 2 before anything is written to it,
/// and nothing is rewritten.
pub const FORMAT: u32 = 2;

/// A page of entries ends at either bound.
const PAGE_ENTRIES: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

/// Counts commits, from 1. An empty store is at 0.
pub type Revision = u64;

/// A commit, or a snapshot of everything up to one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub revision: Revision,
    pub body: String,
}

/// Names a decision: the revision that committed it, and its place in that commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DecisionId(pub Revision, pub u32);

/// An explanation, with the fields that it can be found by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub id: DecisionId,
    pub at_ms: i64,
    pub workload: String,
    pub node: String,
    pub policy: String,
    pub version: Option<u32>,
    pub body: String,
}

/// A query for decisions. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct DecisionFilter {
    pub id: Option<DecisionId>,
    pub before: Option<DecisionId>,
    pub workload: Option<String>,
    pub node: Option<String>,
    pub policy: Option<String>,
    pub version: Option<u32>,
    pub since_ms: Option<i64>,
    pub until_ms: Option<i64>,
    pub after_revision: Option<Revision>,
}

/// What becomes durable together, or not at all.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Consecutive, and starting right after the store's last.
    pub entries: Vec<Entry>,
    pub decisions: Vec<Decision>,
    /// One whose id the store has already is passed over.
    pub audit: Vec<AuditRow>,
    /// Components by digest. Writing one again protects it from a compaction that is under way.
    pub blobs: Vec<(String, Arc<[u8]>)>,
}

/// How much history is kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Entries are dropped past either bound, once a snapshot covers them.
    pub entries: u64,
    pub entry_bytes: u64,
    pub decisions: u64,
    /// Audit records of each kind. The rest are dropped when a snapshot is saved.
    pub audit: u64,
}

/// Why a read or a write failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another process is using this store")]
    InUse,
    #[error("the store has format {0}, and this version reads up to {FORMAT}; upgrade Billet")]
    NewerFormat(u32),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("the log reaches back only to revision {oldest}")]
    Compacted { oldest: Revision },
    #[error("the store is at revision {head}, so {offered} cannot come next")]
    OutOfOrder { head: Revision, offered: Revision },
    #[error("this server is no longer the writer")]
    Fenced,
    #[error("the database is away: {0}")]
    Away(String),
    #[error("another session holds a lock on the log")]
    Locked,
    #[error("the database has lost revision {0}, which it once had")]
    Rewound(Revision),
    /// After any other error, a write has changed nothing.
    #[error("it is not known whether the commit took effect ({0})")]
    Unknown(String),
    #[error("{0}")]
    Io(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

fn gap(revision: Revision) -> Error {
    Error::Damaged(format!("revision {revision} is missing from the log"))
}

impl Batch {
    /// The head of the log once this batch is appended at `head`. Fails if that would leave a gap.
    fn head_after(&self, head: Revision) -> Result<Revision, Error> {
        let mut head = head;
        for entry in &self.entries {
            if entry.revision != head + 1 {
                return Err(Error::OutOfOrder { head, offered: entry.revision });
            }
            head = entry.revision;
        }
        Ok(head)
    }
}

impl Retention {
    /// The last entry to drop. `too_large` is the last that is past the bound on bytes.
    fn floor(&self, head: Revision, too_large: Option<Revision>, snapshot: &Entry) -> Revision {
        head.saturating_sub(self.entries).max(too_large.unwrap_or(0)).min(snapshot.revision)
    }
}

/// What the server needs of a database.
pub trait Store: Send + Sync {
    fn snapshot(&self) -> Result<Option<Entry>, Error>;

    /// The next few entries after a revision, in order and without gaps; none if it is the last.
    fn entries(&self, after: Revision) -> Result<Vec<Entry>, Error>;

    /// A batch with no entries writes nothing, but still fails if another process has become the
    /// writer.
    fn append(&self, batch: &Batch) -> Result<(), Error>;

    /// Saves a snapshot. Then drops the entries that retention allows, and the blobs that are
    /// neither among `blobs` nor written since. A snapshot older than the one saved is ignored.
    fn compact(&self, snapshot: &Entry, blobs: &BTreeSet<String>) -> Result<(), Error>;

    /// Replaces everything with a snapshot at a later revision, and a batch's decisions and blobs.
    /// The audit trail stays, and gains the batch's records.
    fn replace(&self, snapshot: &Entry, batch: &Batch) -> Result<(), Error>;

    fn blob(&self, digest: &str) -> Result<Option<Vec<u8>>, Error>;

    /// Newest first. A row that cannot be read has only its id, and an empty body.
    fn decisions(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<Decision>, Error>;

    /// The id and body of the audit records that match, newest first.
    fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<(AuditId, String)>, Error>;

    /// The last telemetry saved. It is outside the log, and the last write wins.
    fn telemetry(&self) -> Result<Option<String>, Error>;

    fn save_telemetry(&self, body: &str) -> Result<(), Error>;

    /// Tidies up after the last write. Nothing is lost without it.
    fn close(&self) {}
}

impl std::fmt::Display for DecisionId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self(revision, place) = self;
        write!(f, "{revision}-{place}")
    }
}

impl DecisionId {
    pub fn parse(text: &str) -> Option<Self> {
        let (revision, place) = text.split_once('-')?;
        Some(Self(revision.parse::<i64>().ok()?.try_into().ok()?, place.parse().ok()?))
    }
}
