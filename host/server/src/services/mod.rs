//! What the server does, apart from how it is asked: placement, policies, rebalancing, heartbeats
//! and the background work. Nothing here knows of routes, Kubernetes or other servers.

mod clock_watch;
mod configure;
mod confinement;
mod heartbeats;
mod housekeeping;
pub mod nodes;
mod placement;
pub mod policies;
mod queue_file;
pub mod queues;
pub mod rebalancer;
mod reconciler;
pub mod seed;
pub mod silence;
mod telemetry;
mod what_if;
pub mod workloads;

pub use configure::PolicyConfigurer;
pub use confinement::Confinement;
pub use heartbeats::Heartbeats;
pub use housekeeping::Housekeeping;
pub use placement::PlacementService;
pub use queue_file::QueueFile;
pub use rebalancer::{Continuous, Rebalancer};
pub use reconciler::Reconciler;
pub use telemetry::TelemetryStore;
pub use workloads::WorkloadService;

/// The author of the commits that the server makes by itself.
const SERVER_ACTOR: &str = "billet";
