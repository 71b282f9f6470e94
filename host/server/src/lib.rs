//! The REST API, and the service behind it.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! Requests read an immutable `State`. One writer thread makes the next one, logs the difference,
//! and only then publishes it. `adapters/api/mod.rs` lists every route.
//!
//! The layers are `base`, `state`, `writer`, `services` and `adapters`. Each imports only those
//! before it, and `app.rs` wires them together. `lifecycle.rs` starts and stops the server.

mod adapters;
mod app;
mod base;
mod lifecycle;
mod open;
mod services;
mod state;
mod writer;

use std::net::SocketAddr;
use std::path::PathBuf;

use billet_engine::Span;

pub use adapters::kubernetes::{Kubernetes, KubernetesMode, SchedulerSettings};
pub use adapters::prometheus::Prometheus;
pub use base::Timers;
pub use base::clock::now;
pub use billet_store::postgres::Address as Database;
pub use lifecycle::{Server, StartError};
pub use services::Continuous;

/// How to run.
pub struct Config {
    pub listen: SocketAddr,
    pub store: Storage,
    /// What a new store starts with.
    pub seed: Option<billet_engine::spec::FleetSpec>,
    /// A preset, a policy file, or a folder of them.
    pub policy: Option<String>,
    /// A file of queues to declare.
    pub queues: Option<PathBuf>,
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
    /// Audit records of each kind.
    pub keep_audit: u64,
    /// A node that sends no heartbeat for this long is marked down.
    pub heartbeat_timeout: Option<Span>,
    /// With more of the nodes silent than this, their replicas are left where they are.
    pub max_silent_percent: u8,
    pub timers: Timers,
    pub rebalance: Option<Continuous>,
    pub kubernetes: Option<Kubernetes>,
    pub prometheus: Option<Prometheus>,
}

/// Where the state is kept.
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
