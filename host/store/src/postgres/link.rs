//! Connections to the database, for callers that block. None of them waits for ever.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{GenericClient, Manager, Object, Pool, PoolError};
use tokio::runtime::Runtime;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::error::Severity;
use tokio_postgres::types::ToSql;

use super::Address;
use crate::Error;

/// For each of the two pools.
const CONNECTIONS: usize = 4;
const LISTEN_AGAIN: Duration = Duration::from_secs(1);

/// Whatever the database's own settings are, a commit must be on disk before it is confirmed, and a
/// statement that has waited for a lock must see what the lock's holder did.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '1s';
    SET idle_in_transaction_session_timeout = '60s'";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    /// Finds out whether the database is there, so it is tried even when that is known to be away.
    Probe,
    /// By the server's few fixed threads.
    Own,
    /// For requests, which can come in any number.
    Read,
}

pub struct Link {
    runtime: Option<Runtime>,
    own: Pool,
    readers: Pool,
    /// Why the last probe failed, if it did. It cuts every other errand short.
    away: watch::Sender<Option<String>>,
    notified: Arc<Notify>,
}

pub fn describe(error: &tokio_postgres::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    match error.as_db_error() {
        Some(error) => error.message().to_owned(),
        None => causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        use tokio_postgres::error::SqlState;
        match error.as_db_error().map(|it| (it.parsed_severity(), it.code())) {
            Some((_, &SqlState::LOCK_NOT_AVAILABLE)) => Self::Locked,
            Some((Some(Severity::Error), _)) => Self::Io(describe(&error)),
            _ => Self::Away(describe(&error)),
        }
    }
}

pub async fn query(
    client: &impl GenericClient,
    sql: &str,
    values: &[&(dyn ToSql + Sync)],
) -> Result<Vec<Row>, Error> {
    Ok(client.query(&client.prepare_cached(sql).await?, values).await?)
}

/// For a statement that reads `billet_log`.
pub async fn query_log(
    client: &impl GenericClient,
    sql: &str,
    values: &[&(dyn ToSql + Sync)],
) -> Result<Row, Error> {
    let row = query(client, sql, values).await?.pop();
    row.ok_or_else(|| Error::Damaged("billet_log has no row, or names no term".to_owned()))
}

async fn listen(Address { config, tls }: &Address, notified: &Notify) -> Option<()> {
    let (client, mut connection) = config.connect(tls.clone()).await.ok()?;
    let hear = async {
        while let Some(Ok(_)) = poll_fn(|context| connection.poll_message(context)).await {
            notified.notify_one();
        }
    };
    let subscribe = async {
        if client.batch_execute("LISTEN billet").await.is_ok() {
            pending().await
        }
    };
    tokio::select! {
        () = hear => None,
        () = subscribe => None,
    }
}

impl Link {
    pub fn new(address: &Address) -> Result<Self, Error> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(1).thread_name("billet-database").enable_all().build()?;
        let pool = || {
            let builder = Pool::builder(Manager::new(address.config.clone(), address.tls.clone()));
            builder.max_size(CONNECTIONS).build().map_err(|error| Error::Io(error.to_string()))
        };
        let (own, readers, notified) = (pool()?, pool()?, Arc::new(Notify::new()));
        let (address, bell) = (address.clone(), notified.clone());
        runtime.spawn(async move {
            loop {
                listen(&address, &bell).await;
                sleep(LISTEN_AGAIN).await;
            }
        });
        Ok(Self { runtime: Some(runtime), own, readers, away: watch::Sender::new(None), notified })
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("it is taken only on drop").block_on(work)
    }

    /// Returns at the next notification, or at once if there has been one since the last call.
    pub fn wait(&self, patience: Duration) {
        self.block_on(async { _ = timeout(patience, self.notified.notified()).await });
    }

    pub fn set_away(&self, cause: Option<String>) {
        self.away.send_if_modified(|old| std::mem::replace(old, cause) != *old);
    }

    pub fn run<T>(
        &self,
        errand: Errand,
        patience: Duration,
        work: impl AsyncFnOnce(&mut Object) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (pool, mut used) =
            (if errand == Errand::Read { &self.readers } else { &self.own }, None);
        let attempt = async {
            let client = used.insert(pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => Error::Away(describe(&error)),
                other => Error::Away(other.to_string()),
            })?);
            if Object::metrics(client).recycled.is_none() {
                client.batch_execute(SESSION).await?;
            }
            work(client).await
        };
        let mut away = self.away.subscribe();
        let result = self.block_on(async {
            tokio::select! {
                biased;
                Ok(cause) = away.wait_for(Option::is_some), if errand != Errand::Probe => {
                    Err(Error::Away(cause.clone().unwrap_or_default()))
                }
                result = attempt => result,
                () = sleep(patience) => Err(Error::Away(format!("no reply in {patience:.0?}"))),
            }
        });
        if let (Err(Error::Away(_)), Some(client)) = (&result, used) {
            // It may be in mid-statement, and the idle ones have most likely gone the same way.
            drop(Object::take(client));
            [&self.own, &self.readers].iter().for_each(|pool| _ = pool.retain(|_, _| false));
        }
        result
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // The last holder may be an async task, which must not wait for threads.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
