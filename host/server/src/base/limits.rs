//! Every bound that the server adds to the engine's. `docs/reference/limits.md` lists them for
//! users.

use std::time::Duration;

/// The size of a request's body, unless its route has a limit of its own.
pub const BODY_BYTES: usize = 32 << 20;
pub const BACKUP_BYTES: usize = 2 << 30;
/// The memory for all the bodies being read or worked on. The first `SMALL_BODY_BYTES` of each are
/// exempt, so that bulk uploads cannot shut out a rollback or a heartbeat.
pub const BUFFERED_BYTES: usize = 256 << 20;
pub const SMALL_BODY_BYTES: usize = 16 << 10;

pub const CONNECTIONS: usize = 4096;
/// Requests that are held open by `wait` at once.
pub const WAITERS: usize = 1024;
/// Requests that a follower has forwarded to the writer, and that are not yet answered.
pub const FORWARDS: usize = 2048;
/// How long a request waits for this server to reach its `min_revision`.
pub const CATCH_UP_TIME: Duration = Duration::from_secs(10);
/// How long a forwarded request waits for a new writer, beyond the old one's lease.
pub const FAILOVER_TIME: Duration = Duration::from_secs(3);
pub const EVENT_STREAMS: usize = 1024;
/// The timeout for a TLS handshake, for a request's headers, and for an idle connection.
pub const HEADER_TIME: Duration = Duration::from_secs(15);
/// A body gets this long, and a second more for each `BODY_BYTES_PER_SECOND` that has arrived.
pub const BODY_TIME: Duration = Duration::from_secs(10);
pub const BODY_BYTES_PER_SECOND: f64 = 100_000.0;
/// The timeout for a client that has stopped reading its reply.
pub const STALL_TIME: Duration = Duration::from_secs(30);
/// How long a shutdown waits for open connections.
pub const SHUTDOWN_TIME: Duration = Duration::from_secs(20);
/// How long into a shutdown a writer keeps its lease.
pub const HAND_OVER_TIME: Duration = Duration::from_secs(1);

/// How long one request may spend on scoring.
pub const PASS_TIME: Duration = Duration::from_secs(30);
/// For finding out why workloads wait. A gang may place many replicas before it fails.
pub const REASON_TIME: Duration = Duration::from_secs(2);
/// The longest `wait` that a request may ask for.
pub const WAIT: Duration = Duration::from_secs(600);
pub const WORKLOADS_PER_REQUEST: usize = 10_000;
pub const REPLICAS_PER_REQUEST: usize = 100_000;
/// Explained candidates in one answer: the replicas times the candidates shown for each.
pub const EXPLAINED_PER_REQUEST: usize = 250_000;
/// With more workloads waiting than this, the answer to a declaration leaves out why they wait.
/// Working that out walks the whole line, which would make bulk submission quadratic.
pub const WAITERS_EXPLAINED: usize = 5000;
pub const OUTCOMES_PER_REQUEST: usize = 1000;
pub const MIRRORED_PER_SOURCE: usize = 200_000;
/// Items in one page of a list.
pub const PAGE: usize = 10_000;
pub const DEFAULT_PAGE: usize = 1000;
/// Metrics reported by selector that are kept for nodes that join later.
pub const SELECTORS: usize = 1000;
pub const READINGS_PER_REQUEST: usize = 1_000_000;

pub const QUEUES_PER_TOKEN: usize = 64;
pub const PLUGINS: usize = 256;
pub const POLICIES: usize = 256;
pub const POLICY_BYTES: usize = 256 << 10;
/// Versions kept of each policy.
pub const VERSIONS: usize = 100;
/// The size of the log entries that the store retains.
pub const EVENT_BYTES: u64 = 256 << 20;
