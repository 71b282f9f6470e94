//! Finds the host that takes writes, and has every connection go to it.
//!
//! As in libpq, each address of each host gets `connect_timeout` to complete a login. That can take
//! longer than any caller waits, so the search runs on by itself, and a later caller has its
//! result.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::net::lookup_host;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};

use super::Address;
use super::address::Host;
use super::link::describe;
use crate::Error;

/// One address of one host.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Target {
    /// Its place in the URL.
    host: usize,
    /// None for a socket.
    ip: Option<IpAddr>,
}

/// Keeps track of which of the URL's hosts is the primary.
pub struct Locator {
    pub address: Address,
    /// Where the last search ended. The next begins there, so that a former primary that comes back
    /// does not draw connections away from the one in use.
    pub target: watch::Sender<Target>,
    /// Whether nothing has failed since that search.
    is_trusted: AtomicBool,
    searching: Arc<Mutex<()>>,
}

impl Locator {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            target: watch::Sender::default(),
            is_trusted: AtomicBool::new(false),
            searching: Arc::default(),
        }
    }

    /// Has the next caller of [`Self::locate`] search again.
    pub fn distrust(&self) {
        self.is_trusted.store(false, Ordering::Relaxed);
    }

    /// Returns once the target is one that has worked since the last failure.
    pub async fn locate(self: &Arc<Self>) -> Result<(), Error> {
        if self.is_trusted.load(Ordering::Relaxed) {
            return Ok(());
        }
        let turn = self.searching.clone().lock_owned().await;
        if self.is_trusted.load(Ordering::Relaxed) {
            return Ok(());
        }
        let locator = self.clone();
        let search = tokio::spawn(async move {
            let _turn = turn;
            locator.search().await
        });
        search.await.map_err(|error| Error::Away(error.to_string()))?
    }

    async fn search(&self) -> Result<(), Error> {
        let hosts = &self.address.hosts;
        let last = *self.target.borrow();
        let mut failures = Vec::new();
        for index in (last.host..hosts.len()).chain(0..last.host) {
            match self.try_host(index, last).await {
                Ok(found) => {
                    self.target.send_if_modified(|old| std::mem::replace(old, found) != found);
                    self.is_trusted.store(true, Ordering::Relaxed);
                    return Ok(());
                }
                Err(cause) if hosts.len() == 1 => failures.push(cause),
                Err(cause) => failures.push(format!("{}: {cause}", hosts[index])),
            }
        }
        Err(Error::Away(failures.join("; ")))
    }

    async fn try_host(&self, index: usize, last: Target) -> Result<Target, String> {
        let patience = self.address.connect_time();
        let silence = || format!("no reply in {patience:.0?}");
        let found = timeout(patience, addresses(&self.address.hosts[index])).await;
        let mut ips = found.map_err(|_| silence())?.map_err(|error| error.to_string())?;
        ips.sort_by_key(|&ip| ip != last.ip);
        let mut causes = Vec::new();
        for ip in ips {
            let target = Target { host: index, ip };
            let config = self.config(target);
            match timeout(patience, config.connect(self.address.tls.clone())).await {
                Ok(Ok((client, connection))) => {
                    // With its client gone, the connection takes its leave and ends.
                    drop(client);
                    _ = timeout(patience, connection).await;
                    return Ok(target);
                }
                Ok(Err(error)) => causes.push(describe(&error)),
                Err(_) => causes.push(silence()),
            }
        }
        causes.dedup();
        Err(causes.join(", or "))
    }

    pub fn config(&self, target: Target) -> Config {
        let host = &self.address.hosts[target.host];
        let mut config = self.address.config.clone();
        config.host(&host.name).port(host.port);
        match target.ip {
            Some(ip) => config.hostaddr(ip),
            // PostgreSQL offers no TLS on a socket, and libpq ignores sslmode there.
            None => config.ssl_mode(SslMode::Disable),
        };
        config
    }
}

async fn addresses(host: &Host) -> std::io::Result<Vec<Option<IpAddr>>> {
    if host.is_socket() || host.ip.is_some() {
        return Ok(vec![host.ip]);
    }
    let found = lookup_host((host.name.as_str(), host.port)).await?;
    Ok(found.map(|address| Some(address.ip())).collect())
}

/// How a pool opens its connections.
pub struct Connector {
    pub locator: Arc<Locator>,
}

type Connected = Result<(Client, JoinHandle<()>), tokio_postgres::Error>;

impl deadpool_postgres::Connect for Connector {
    fn connect(&self, _: &Config) -> Pin<Box<dyn Future<Output = Connected> + Send + '_>> {
        let config = self.locator.config(*self.locator.target.borrow());
        Box::pin(async move {
            let (client, connection) = config.connect(self.locator.address.tls.clone()).await?;
            // A connection that fails shows it in its next statement.
            Ok((client, tokio::spawn(async { _ = connection.await })))
        })
    }
}
