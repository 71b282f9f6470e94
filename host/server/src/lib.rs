//! The REST API, and the service behind it.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! Requests read an immutable [`state::State`]. One [`writer`] thread makes the next one, logs the
//! difference, and only then publishes it. `api/mod.rs` lists every route.

mod api;
mod app;
mod client;
mod clock;
mod configure;
mod heartbeats;
mod housekeeping;
mod http;
mod kubernetes;
mod limits;
mod metrics;
mod policies;
mod problem;
mod prometheus;
mod published;
mod rebalancer;
mod scrapes;
mod sharing;
mod signals;
mod start;
mod state;
mod writer;

use std::net::SocketAddr;
use std::path::PathBuf;

use billet_engine::{Patience, Span};

pub use billet_store::postgres::Address as Database;
pub use client::client_config;
pub use kubernetes::Kubernetes;
pub use prometheus::Prometheus;
pub use rebalancer::Continuous;
pub use start::{Server, StartError};

/// How to run.
pub struct Config {
    pub listen: SocketAddr,
    pub store: Storage,
    /// What a new store starts with.
    pub seed: Option<billet_engine::spec::FleetSpec>,
    /// A preset, a policy file, or a folder of them.
    pub policy: Option<String>,
    pub watch: bool,
    pub tokens: Option<PathBuf>,
    /// The certificate chain and its key, as PEM files.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Whoever has a certificate from this authority may call the scheduler extender.
    pub scheduler_ca: Option<PathBuf>,
    /// Queries, and writes, that may be waiting or running at once.
    pub queue: usize,
    pub keep_events: u64,
    pub keep_decisions: u64,
    /// A node that sends no heartbeat for this long is marked down.
    pub heartbeat_timeout: Option<Span>,
    /// With more of the nodes silent than this, their replicas are left where they are.
    pub max_silent_percent: u8,
    pub timers: Timers,
    pub rebalance: Option<Continuous>,
    pub kubernetes: Option<Kubernetes>,
    pub prometheus: Option<Prometheus>,
}

pub enum Storage {
    Folder(PathBuf),
    Shared(Box<Shared>),
}

/// A store that other servers may be using too.
pub struct Shared {
    pub database: Database,
    /// Where they reach this one; by default where it listens.
    pub advertise: Option<String>,
    /// The authority of their certificates; by default the system's.
    pub forward_ca: Option<PathBuf>,
    pub lease: Span,
}

#[derive(Clone, Copy)]
pub struct Timers {
    /// Until a migration that nobody has reported on is ended.
    pub migration: Patience,
    /// Until a batch workload that has finished is deleted.
    pub keep_finished: Span,
    /// From a placement to the temperature that shows its impact.
    pub warm_up: Span,
}

/// A panic in one request must not take the lock, and so the server, with it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The system's clock.
pub fn now() -> billet_engine::Timestamp {
    let since = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    billet_engine::Timestamp::from_unix_ms(since.as_millis() as i64)
}
