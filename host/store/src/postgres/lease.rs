//! Who may write.
//!
//! A write locks the log's row and goes ahead only if that names its term, and a term ends by a
//! change to the same row. So a former writer can commit nothing, whatever its clock says. The
//! lease's time decides only when the others try.

use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use deadpool_postgres::Object;

use super::link::{Purpose, query, query_log};
use super::{Position, Postgres};
use crate::search::signed;
use crate::{Error, FORMAT, Revision};

/// How long a commit's outcome is sought before its caller is told that it is unknown.
const SETTLE_TIME: Duration = Duration::from_secs(10);
const SETTLE_PAUSE: Duration = Duration::from_millis(100);
const CLAIM_TIME: Duration = Duration::from_secs(5);

/// The last term that this process asked for.
#[derive(Default)]
pub(super) struct HeldTerm {
    term: String,
    until: Option<Instant>,
    /// The last revision that the database has confirmed.
    head: Revision,
}

/// The right to write, and the URL of the server that holds it.
#[derive(Clone, PartialEq, Eq)]
pub struct Lease {
    /// Only those who can read the database know it, so it also serves as a password between
    /// servers.
    pub term: String,
    pub url: String,
}

/// The writer and the other servers, as a check-in finds them.
pub struct Membership {
    pub head: Revision,
    pub writer: Option<Lease>,
    /// Those heard from in the last minute: what each reported, and how long ago.
    pub servers: Vec<(String, Duration)>,
}

/// Starts term `$2` for the URL `$3` and `$4` seconds, if the log is in term `$1` and at head `$5`.
/// It raises the format to `$6`, since a writer may write what older versions cannot read.
/// It is one statement, so a process that is paused meanwhile holds no lock.
const START_TERM: &str = "
    WITH log AS (UPDATE billet_log SET term = $2, format = greatest(format, $6)
        WHERE term = $1 AND head = coalesce($5, head) RETURNING head),
      ended AS (UPDATE billet_terms SET ended_at = log.head FROM log WHERE id = $1),
      forgotten AS (DELETE FROM billet_terms USING log
        WHERE id <> $1 AND number < (SELECT max(number) - 1000 FROM billet_terms)),
      gone AS (DELETE FROM billet_servers USING log WHERE seen_at < now() - interval '1 hour')
    INSERT INTO billet_terms (id, url, expires_at)
      SELECT $2, $3, clock_timestamp() + make_interval(secs => $4) FROM log
      RETURNING pg_notify('billet', '')";

/// A writer that was paused or cut off in mid-transaction still holds the log's row.
const EVICT: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND xact_start < now() - interval '1 s'
      AND backend_xid = (SELECT xmax FROM billet_log WHERE term = $1)";

impl Postgres {
    fn held(&self) -> MutexGuard<'_, HeldTerm> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The term in which this process is the writer, as far as it knows.
    pub fn term(&self) -> Option<String> {
        let held = self.held();
        if Instant::now() < held.until? { Some(held.term.clone()) } else { None }
    }

    /// Whether this process began that term, even if it has since given it up.
    pub fn began(&self, term: &str) -> bool {
        self.held().term == term
    }

    /// Extends the lease, counting from `from`. With `None`, the term is given up, and no renewal
    /// that is under way brings it back.
    pub(super) fn renew(&self, term: &str, from: Option<Instant>) {
        let mut held = self.held();
        if held.term == term && held.until.is_some_and(|until| Instant::now() < until) {
            held.until = from.map(|from| from + self.member.lease);
        }
    }

    pub(super) fn note_head(&self, head: Revision) {
        self.held().head = head;
    }

    /// Fails, and gives up the lease, unless the log is still in this term and has all its commits.
    pub(super) async fn confirm(&self, client: &Object, term: &str) -> Result<(), Error> {
        let known = self.held().head;
        let log = query_log(client, "SELECT head, term FROM billet_log", &[]).await?;
        let head: i64 = log.get(0);
        let current_term: &str = log.get(1);
        let error = if head < signed(known) {
            Error::Rewound(known)
        } else if current_term != term {
            Error::Fenced
        } else {
            return Ok(());
        };
        self.renew(term, None);
        Err(error)
    }

    /// Ends the term `old` and starts `new`, if the log is still in `old` and, where one is given,
    /// at `head`. Returns whether it did.
    async fn start_term(
        &self,
        client: &Object,
        old: &str,
        head: Option<Revision>,
        new: &str,
        lease: Duration,
    ) -> Result<bool, Error> {
        let seconds = lease.as_secs_f64();
        let head = head.map(signed);
        let format = FORMAT as i32;
        let attempt = async || {
            query(client, START_TERM, &[&old, &new, &self.member.url, &seconds, &head, &format])
                .await
        };
        match attempt().await {
            Err(Error::Locked) => query(client, EVICT, &[&old]).await?,
            done => return Ok(!done?.is_empty()),
        };
        Ok(!attempt().await?.is_empty())
    }

    /// Becomes the writer, if the log is still exactly there. So a new writer has nothing to catch
    /// up on.
    pub fn claim(&self, at: &mut Position) -> Result<bool, Error> {
        let Some(old) = at.term.clone() else {
            return Ok(false);
        };
        let new = billet_tls::secret();
        let asked = Instant::now();
        *self.held() = HeldTerm { term: new.clone(), until: None, head: at.revision };
        let won = self.link.run(Purpose::Internal, CLAIM_TIME, async |client| {
            self.start_term(client, &old, Some(at.revision), &new, self.member.lease).await
        })?;
        if won {
            self.held().until = Some(asked + self.member.lease);
            at.term = Some(new);
        }
        Ok(won)
    }

    /// Finds out whether a commit that got no reply took effect. Ending its term first makes sure
    /// that it cannot arrive later.
    pub(super) fn settle(&self, term: &str, head: Revision, cause: &Error) -> Result<(), Error> {
        let started = Instant::now();
        while started.elapsed() < SETTLE_TIME {
            let ended = self.link.run(Purpose::Internal, CLAIM_TIME, async |client| {
                self.start_term(client, term, None, &billet_tls::secret(), Duration::ZERO).await?;
                query(client, "SELECT ended_at FROM billet_terms WHERE id = $1", &[&term]).await
            });
            match ended.ok().and_then(|rows| rows.first()?.get::<_, Option<i64>>(0)) {
                Some(ended) if ended >= signed(head) => return Ok(()),
                Some(_) => {
                    return Err(Error::Io("the commit was cut off before it took effect".into()));
                }
                None => std::thread::sleep(SETTLE_PAUSE),
            }
        }
        Err(Error::Unknown(cause.to_string()))
    }

    /// Says that this server is alive, and renews its lease if it has one. While this fails, the
    /// database counts as away.
    pub fn check_in(&self, report: &str) -> Result<Membership, Error> {
        // One broken connection is not an outage.
        let membership = self.try_check_in(report).or_else(|_| self.try_check_in(report));
        self.link.set_away(membership.as_ref().err().map(|error| match error {
            Error::Away(cause) => cause.clone(),
            other => other.to_string(),
        }));
        membership
    }

    fn try_check_in(&self, report: &str) -> Result<Membership, Error> {
        let term = self.term();
        let asked = Instant::now();
        let lease = self.member.lease;
        self.link.run(Purpose::Probe, lease.max(Duration::from_secs(4)) / 2, async |client| {
            let renew = "
                WITH seen AS (INSERT INTO billet_servers VALUES ($1, $2, now())
                  ON CONFLICT (url) DO UPDATE SET report = $2, seen_at = now())
                UPDATE billet_terms SET expires_at = clock_timestamp() + make_interval(secs => $4)
                WHERE id = $3 AND ended_at IS NULL";
            query(client, renew, &[&self.member.url, &report, &term, &lease.as_secs_f64()]).await?;
            if let Some(term) = &term {
                match self.confirm(client, term).await {
                    Ok(()) => self.renew(term, Some(asked)),
                    Err(Error::Fenced | Error::Rewound(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            let log = "
                SELECT head, term, url, expires_at > now()
                FROM billet_log JOIN billet_terms ON id = term";
            let log = query_log(client, log, &[]).await?;
            let servers = "
                SELECT report, greatest(extract(epoch FROM now() - seen_at), 0)::float8
                FROM billet_servers WHERE seen_at > now() - interval '1 minute' ORDER BY url";
            let servers = query(client, servers, &[]).await?;
            let has_writer: bool = log.get(3);
            let writer =
                if has_writer { Some(Lease { term: log.get(1), url: log.get(2) }) } else { None };
            Ok(Membership {
                head: log.get::<_, i64>(0) as Revision,
                writer,
                servers: servers
                    .iter()
                    .map(|row| (row.get(0), Duration::from_secs_f64(row.get(1))))
                    .collect(),
            })
        })
    }

    /// Lets another take over at once.
    pub fn leave(&self) -> Result<(), Error> {
        let HeldTerm { term, .. } = std::mem::take(&mut *self.held());
        let leave = "
            WITH gone AS (DELETE FROM billet_servers WHERE url = $1)
            UPDATE billet_terms SET expires_at = now() WHERE id = $2
            RETURNING pg_notify('billet', '')";
        self.link.run(Purpose::Internal, CLAIM_TIME, async |client| {
            query(client, leave, &[&self.member.url, &term]).await.map(drop)
        })
    }
}
