//! The REST API, and the service behind it.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! Requests read an immutable [`state::State`]. One [`writer`] thread makes the next one, logs the
//! difference, and only then publishes it. `api/mod.rs` lists every route.

mod api;
mod app;
mod housekeeping;
mod http;
mod limits;
mod metrics;
mod policies;
mod problem;
mod published;
mod start;
mod state;
mod writer;

use std::net::SocketAddr;
use std::path::PathBuf;

pub use http::crypto_provider;
pub use start::{Server, StartError};

/// How to run.
pub struct Config {
    pub listen: SocketAddr,
    pub store: PathBuf,
    /// What a new store starts with.
    pub seed: Option<billet_engine::spec::FleetSpec>,
    /// A preset, a policy file, or a folder of them.
    pub policy: Option<String>,
    pub watch: bool,
    pub tokens: Option<PathBuf>,
    /// The certificate chain and its key, as PEM files.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Queries, and writes, that may be waiting or running at once.
    pub queue: usize,
    pub keep_events: u64,
    pub keep_decisions: u64,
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
