//! Opens the listener and the store that a `Config` names.

use std::net::TcpListener;
use std::sync::Arc;

use billet_store::postgres::Member;
use billet_store::{Postgres, Retention, Sqlite, Store};

use crate::adapters::replication::Replication;
use crate::base::limits;
use crate::{Config, StartError, Storage};

/// Where the listener can be reached, such as `http://127.0.0.1:7373`.
pub fn url(listener: &TcpListener, is_tls: bool) -> std::io::Result<String> {
    Ok(format!("{}://{}", if is_tls { "https" } else { "http" }, listener.local_addr()?))
}

/// The listener, the store, and the replication that a shared store needs.
type Opened = (TcpListener, Arc<dyn Store>, Option<Arc<Replication>>);

impl Config {
    /// A store's error, prefixed with the folder or the database.
    pub(crate) fn in_store(&self, error: billet_store::Error) -> StartError {
        StartError::Failed(match &self.store {
            Storage::Folder(folder) => format!("{}: {error}", folder.display()),
            Storage::Shared(shared) => format!("{}: {error}", shared.database),
        })
    }

    pub(crate) fn open(&self) -> Result<Opened, StartError> {
        let retention = Retention {
            entries: self.keep_events,
            entry_bytes: limits::EVENT_BYTES,
            decisions: self.keep_decisions,
            audit: self.keep_audit,
        };
        let listen = || {
            let failed =
                |error| StartError::Failed(format!("cannot listen on {}: {error}", self.listen));
            TcpListener::bind(self.listen).map_err(failed)
        };
        match &self.store {
            // The store comes first, since opening it waits for a process that has just been
            // killed.
            Storage::Folder(folder) => {
                let store =
                    Sqlite::open(folder, retention).map_err(|error| self.in_store(error))?;
                Ok((listen()?, Arc::new(store), None))
            }
            Storage::Shared(shared) => {
                if shared.advertise.is_none() && self.listen.ip().is_unspecified() {
                    return Err(StartError::Config(format!(
                        "{} is no address for other servers to reach this one at; add --advertise URL",
                        self.listen
                    )));
                }
                let listener = listen()?;
                let url = shared.advertise.clone().unwrap_or(url(&listener, self.tls.is_some())?);
                let store = Postgres::open(
                    &shared.database,
                    retention,
                    Member { url, lease: shared.lease.duration() },
                );
                let store = Arc::new(store.map_err(|error| self.in_store(error))?);
                let replication = Replication::new(store.clone(), shared.forward_ca.as_deref());
                Ok((listener, store, Some(Arc::new(replication.map_err(StartError::Config)?))))
            }
        }
    }
}
