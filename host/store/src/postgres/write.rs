//! The writer's transactions.

use std::collections::BTreeSet;

use deadpool_postgres::Transaction;

use super::link::{Purpose, query, query_log};
use super::{BULK_TIME, Postgres, statement_timeout};
use crate::search::signed;
use crate::{AuditRow, Batch, Decision, DecisionId, Entry, Error, Revision, audit};

/// Locks the log, and returns its head. Fails if the log is in another term.
async fn fence(tx: &Transaction<'_>, term: &str) -> Result<Revision, Error> {
    let log = query_log(tx, "SELECT head, term FROM billet_log FOR UPDATE", &[]).await?;
    if log.get::<_, &str>(1) != term {
        return Err(Error::Fenced);
    }
    Ok(log.get::<_, i64>(0) as Revision)
}

async fn insert_snapshot(tx: &Transaction<'_>, snapshot: &Entry) -> Result<(), Error> {
    let insert = "INSERT INTO billet_snapshot VALUES ($1, $2) ON CONFLICT DO NOTHING";
    query(tx, insert, &[&signed(snapshot.revision), &snapshot.body]).await.map(drop)
}

/// Drops the entries up to `floor`, and every snapshot but the last.
async fn raise_floor(tx: &Transaction<'_>, floor: Revision) -> Result<(), Error> {
    let raise = "
        WITH entries AS (DELETE FROM billet_entries WHERE revision <= $1),
          snapshots AS (DELETE FROM billet_snapshot
              WHERE revision < (SELECT max(revision) FROM billet_snapshot))
        UPDATE billet_log SET floor = greatest(floor, $1)";
    query(tx, raise, &[&signed(floor)]).await.map(drop)
}

async fn insert_audit(tx: &Transaction<'_>, rows: &[AuditRow]) -> Result<(), Error> {
    fn column<'a, T>(rows: &'a [AuditRow], field: impl Fn(&'a AuditRow) -> T) -> Vec<T> {
        rows.iter().map(field).collect()
    }
    if rows.is_empty() {
        return Ok(());
    }
    let insert = "
        INSERT INTO billet_audit SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[],
            $4::text[], $5::text[], $6::text[], $7::text[], $8::text[])
        ON CONFLICT DO NOTHING";
    query(
        tx,
        insert,
        &[
            &column(rows, |row| row.id.at_ms),
            &column(rows, |row| signed(row.id.revision)),
            &column(rows, |row| i64::from(row.id.place)),
            &column(rows, |row| &row.actor),
            &column(rows, |row| &row.action),
            &column(rows, |row| &row.kind),
            &column(rows, |row| &row.name),
            &column(rows, |row| &row.body),
        ],
    )
    .await
    .map(drop)
}

fn size(batch: &Batch) -> usize {
    let entries = batch.entries.iter().map(|entry| entry.body.len());
    let decisions = batch.decisions.iter().map(|decision| decision.body.len());
    let audit = batch.audit.iter().map(|row| row.body.len());
    let blobs = batch.blobs.iter().map(|(_, bytes)| bytes.len());
    entries.chain(decisions).chain(audit).chain(blobs).sum()
}

impl Postgres {
    /// Writes a batch, and moves the head.
    async fn insert(
        &self,
        tx: &Transaction<'_>,
        batch: &Batch,
        head: Revision,
    ) -> Result<(), Error> {
        fn column<'a, T>(batch: &'a Batch, field: impl Fn(&'a Decision) -> T) -> Vec<T> {
            batch.decisions.iter().map(field).collect()
        }
        for (digest, bytes) in &batch.blobs {
            // A swap names its components again, and they are too large to send for nothing.
            let mark = "UPDATE billet_blobs SET used_at = $2 WHERE digest = $1 RETURNING true";
            if query(tx, mark, &[digest, &signed(head)]).await?.is_empty() {
                let insert = "INSERT INTO billet_blobs VALUES ($1, $2, $3)";
                query(tx, insert, &[digest, &&bytes[..], &signed(head)]).await?;
            }
        }
        insert_audit(tx, &batch.audit).await?;
        let insert = "
            WITH entries AS (INSERT INTO billet_entries
                     SELECT * FROM unnest($3::bigint[], $4::text[])),
              kept AS (INSERT INTO billet_decisions
                SELECT decisions + nth,
                    revision, place, at_ms, workload, node, policy, version, body
                FROM billet_log,
                    unnest($5::bigint[], $6::bigint[], $7::bigint[], $8::text[],
                        $9::text[], $10::text[], $11::bigint[], $12::text[])
                  WITH ORDINALITY AS new
                      (revision, place, at_ms, workload, node, policy, version, body, nth)
                WHERE nth > cardinality($5) - $2::bigint),
              dropped AS (DELETE FROM billet_decisions
                WHERE seq > (SELECT decisions - $2 FROM billet_log)
                  AND seq <= (SELECT decisions - $2 + cardinality($5) FROM billet_log))
            UPDATE billet_log SET head = $1, decisions = decisions + cardinality($5)
            RETURNING pg_notify('billet', '')";
        let (revisions, bodies): (Vec<_>, Vec<_>) =
            batch.entries.iter().map(|entry| (signed(entry.revision), entry.body.as_str())).unzip();
        query(
            tx,
            insert,
            &[
                &signed(head),
                &signed(self.retention.decisions),
                &revisions,
                &bodies,
                &column(batch, |&Decision { id: DecisionId(revision, _), .. }| signed(revision)),
                &column(batch, |&Decision { id: DecisionId(_, place), .. }| i64::from(place)),
                &column(batch, |decision| decision.at_ms),
                &column(batch, |decision| &decision.workload),
                &column(batch, |decision| &decision.node),
                &column(batch, |decision| &decision.policy),
                &column(batch, |decision| decision.version.map(i64::from)),
                &column(batch, |decision| &decision.body),
            ],
        )
        .await
        .map(drop)
    }

    /// Runs `work` in a fenced transaction. It is given the head, and returns the new one.
    fn commit(
        &self,
        bytes: usize,
        work: impl AsyncFnOnce(&Transaction, Revision) -> Result<Revision, Error>,
    ) -> Result<(), Error> {
        let term = self.term().ok_or(Error::Fenced)?;
        let mut in_doubt = None;
        let _turn = self.writing.blocking_lock();
        let result = self.link.run(Purpose::Internal, statement_timeout(bytes), async |client| {
            let tx = client.transaction().await?;
            let head = work(&tx, fence(&tx, &term).await?).await?;
            in_doubt = Some(head);
            Ok(tx.commit().await?)
        });
        match (result, in_doubt) {
            (Ok(()), head) => {
                if let Some(head) = head {
                    self.note_head(head);
                }
                Ok(())
            }
            // The database refused it in so many words, as when its disk is full.
            (Err(error @ Error::Io(_)), None) => Err(error),
            // A transaction may be left open, or the log may not be where this process has it. The
            // next term deals with both.
            (Err(error), in_doubt) => {
                self.renew(&term, None);
                match in_doubt {
                    Some(head) => self.settle(&term, head, &error),
                    None => Err(error),
                }
            }
        }
    }

    pub(super) fn append_batch(&self, batch: &Batch) -> Result<(), Error> {
        if !batch.entries.is_empty() {
            return self.commit(size(batch), async |tx, head| {
                let head = batch.head_after(head)?;
                self.insert(tx, batch, head).await?;
                Ok(head)
            });
        }
        let term = self.term().ok_or(Error::Fenced)?;
        self.link.run(Purpose::Internal, statement_timeout(0), async |client| {
            self.confirm(client, &term).await
        })
    }

    pub(super) fn replace_all(&self, snapshot: &Entry, batch: &Batch) -> Result<(), Error> {
        self.commit(snapshot.body.len() + size(batch), async |tx, head| {
            if snapshot.revision <= head {
                return Err(Error::OutOfOrder { head, offered: snapshot.revision });
            }
            for table in ["decisions", "blobs", "telemetry", "readings"] {
                tx.batch_execute(&format!("DELETE FROM billet_{table}")).await?;
            }
            insert_snapshot(tx, snapshot).await?;
            raise_floor(tx, snapshot.revision).await?;
            self.insert(tx, batch, snapshot.revision).await?;
            Ok(snapshot.revision)
        })
    }

    pub(super) fn compact_log(
        &self,
        snapshot: &Entry,
        blobs: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let term = self.term().ok_or(Error::Fenced)?;
        let revision = signed(snapshot.revision);
        self.link.run(Purpose::Internal, BULK_TIME, async |client| {
            // The slow part comes before the lock, so that commits go on meanwhile.
            let tx = client.transaction().await?;
            insert_snapshot(&tx, snapshot).await?;
            for kind in query(&tx, audit::KINDS, &[]).await? {
                let kind: &str = kind.get(0);
                query(&tx, audit::PRUNE, &[&kind, &signed(self.retention.audit)]).await?;
            }
            let too_large = "
                SELECT max(revision) FROM
                  (SELECT revision, sum(octet_length(body)) OVER (ORDER BY revision DESC) AS bytes
                   FROM billet_entries) AS tail
                WHERE bytes > $1";
            let too_large =
                query_log(&tx, too_large, &[&signed(self.retention.entry_bytes)]).await?;
            let too_large = too_large.get::<_, Option<i64>>(0).map(|revision| revision as Revision);

            let _turn = self.writing.lock().await;
            let head = fence(&tx, &term).await?;
            let later =
                query(&tx, "SELECT 1 FROM billet_snapshot WHERE revision > $1", &[&revision])
                    .await?;
            if !later.is_empty() || snapshot.revision > head {
                return Ok(());
            }
            raise_floor(&tx, self.retention.floor(head, too_large, snapshot)).await?;
            // Decisions are dropped here too, in case fewer are to be kept than before.
            let unused = "
                WITH old AS (DELETE FROM billet_decisions
                    WHERE seq <= (SELECT decisions - $3 FROM billet_log))
                DELETE FROM billet_blobs WHERE used_at <= $1 AND digest <> ALL($2)";
            query(
                &tx,
                unused,
                &[&revision, &Vec::from_iter(blobs), &signed(self.retention.decisions)],
            )
            .await?;
            Ok(tx.commit().await?)
        })
    }
}
