//! Connections to the database, for callers that block. None of them waits for ever.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::time::Duration;

use billet_tls::Rejection;
use deadpool_postgres::{GenericClient, Manager, ManagerConfig, Object, Pool, PoolError};
use tokio::runtime::Runtime;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::error::Severity;
use tokio_postgres::types::ToSql;

use super::Address;
use super::locator::{Connector, Locator};
use crate::Error;

/// For each of the two pools.
const CONNECTIONS: usize = 4;
const LISTEN_AGAIN: Duration = Duration::from_secs(1);

/// Whatever the database's own settings are, a commit must be on disk before it is confirmed, and a
/// statement that has waited for a lock must see what the lock's holder did.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '1s';
    SET idle_in_transaction_session_timeout = '60s'";

/// What a database call is for, which decides the pool that it uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Finds out whether the database is there, so it is tried even when that is known to be away.
    Probe,
    /// Made by the server's few fixed threads.
    Internal,
    /// Made for requests, which can come in any number.
    Read,
}

/// The connection pools, and the runtime that drives them.
pub struct Link {
    runtime: Option<Runtime>,
    locator: Arc<Locator>,
    own: Pool,
    readers: Pool,
    /// Why the last probe failed, if it did. It cuts every other call short.
    away: watch::Sender<Option<String>>,
    notified: Arc<Notify>,
}

/// An error's message with its causes, and a remedy if a certificate was rejected.
pub fn describe(error: &tokio_postgres::Error) -> String {
    if let Some(error) = error.as_db_error() {
        return error.message().to_owned();
    }
    let causes =
        || std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    let text = causes().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    match causes().find_map(Rejection::within) {
        Some(rejection) => format!("{text}; {}", remedy(rejection)),
        None => text,
    }
}

/// What to do about a certificate that Billet does not accept, though psql may.
fn remedy(rejection: Rejection) -> &'static str {
    match rejection {
        Rejection::VersionOne => {
            "the database's certificate is X.509 version 1, whose issuer cannot be checked. Issue \
             it again with a subjectAltName, which makes it version 3; or use sslmode=require \
             without sslrootcert"
        }
        Rejection::IsAuthority => {
            "the database's certificate is marked as an authority. If it is self-signed, give that \
             very certificate as sslrootcert; or issue it again with basicConstraints=CA:FALSE"
        }
        Rejection::UnknownIssuer => "give the certificate of its authority as sslrootcert",
        Rejection::WrongName => {
            "only subjectAltName counts, not the common name. Connect by a name that it lists, \
             issue it again with this one, or use sslmode=verify-ca"
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        use tokio_postgres::error::SqlState;
        match error.as_db_error().map(|cause| (cause.parsed_severity(), cause.code())) {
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

/// Returns when the connection ends, or the database has moved to another host.
async fn listen(locator: &Arc<Locator>, notified: &Notify) {
    if locator.locate().await.is_err() {
        return;
    }
    let mut target = locator.target.subscribe();
    let config = locator.config(*target.borrow_and_update());
    let connecting = config.connect(locator.address.tls.clone());
    let Ok(Ok((client, mut connection))) =
        timeout(locator.address.connect_time(), connecting).await
    else {
        return;
    };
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
        () = hear => {}
        () = subscribe => {}
        _ = target.changed() => {}
    }
}

impl Link {
    pub fn new(address: &Address) -> Result<Self, Error> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(1).thread_name("billet-database").enable_all().build()?;
        let locator = Arc::new(Locator::new(address.clone()));
        let pool = || {
            let connect = Connector { locator: locator.clone() };
            let manager =
                Manager::from_connect(address.config.clone(), connect, ManagerConfig::default());
            let builder = Pool::builder(manager).max_size(CONNECTIONS);
            builder.build().map_err(|error| Error::Io(error.to_string()))
        };
        let link = Self {
            own: pool()?,
            readers: pool()?,
            locator: locator.clone(),
            away: watch::Sender::new(None),
            notified: Arc::default(),
            runtime: Some(runtime),
        };
        let notified = link.notified.clone();
        link.runtime().spawn(async move {
            loop {
                listen(&locator, &notified).await;
                sleep(LISTEN_AGAIN).await;
            }
        });
        Ok(link)
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is taken only on drop")
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime().block_on(work)
    }

    /// Returns at the next notification, or at once if there has been one since the last call.
    pub fn wait(&self, patience: Duration) {
        self.block_on(async { _ = timeout(patience, self.notified.notified()).await });
    }

    pub fn set_away(&self, cause: Option<String>) {
        self.away.send_if_modified(|old| std::mem::replace(old, cause) != *old);
    }

    /// Runs `work` on a pooled connection. It fails with [`Error::Away`] if it takes longer than
    /// `patience`, or if the database moves or is found to be away meanwhile.
    pub fn run<T>(
        &self,
        purpose: Purpose,
        patience: Duration,
        work: impl AsyncFnOnce(&mut Object) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let pool = if purpose == Purpose::Read { &self.readers } else { &self.own };
        let mut used = None;
        let statements = async {
            let client = used.insert(pool.get().await.map_err(|error| match error {
                PoolError::Backend(error) => Error::Away(describe(&error)),
                other => Error::Away(other.to_string()),
            })?);
            if Object::metrics(client).recycled.is_none() {
                client.batch_execute(SESSION).await?;
            }
            work(client).await
        };
        let attempt = async {
            self.locator.locate().await?;
            let mut target = self.locator.target.subscribe();
            tokio::select! {
                result = statements => result,
                _ = target.changed() => Err(Error::Away("it has moved to another host".to_owned())),
            }
        };
        let mut away = self.away.subscribe();
        let mut was_tried = true;
        let result = self.block_on(async {
            tokio::select! {
                biased;
                Ok(cause) = away.wait_for(Option::is_some), if purpose != Purpose::Probe => {
                    was_tried = false;
                    Err(Error::Away(cause.clone().unwrap_or_default()))
                }
                result = attempt => result,
                () = sleep(patience) => Err(Error::Away(format!("no reply in {patience:.0?}"))),
            }
        });
        if let Err(Error::Away(_)) = &result {
            if was_tried {
                self.locator.distrust();
            }
            if let Some(client) = used {
                // It may be in mid-statement, and the idle ones have most likely gone the same way.
                drop(Object::take(client));
                for pool in [&self.own, &self.readers] {
                    pool.retain(|_, _| false);
                }
            }
        }
        result
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // The last holder may be an async task, which must not wait for threads.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
