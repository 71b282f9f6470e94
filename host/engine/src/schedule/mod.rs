//! Who is tried next, and what is done for them.
//!
//! A *pass* first takes off their nodes the replicas that cannot stay, and then gives workloads, in
//! order, a *turn* at placing the replicas that they lack. Read [`rounds`] for that outline, and
//! [`turn`] for one turn. Each other module is one action, as functions over a [`Pass`].

pub(crate) mod adopt;
pub(crate) mod assume;
pub(crate) mod attempts;
pub(crate) mod choose;
pub(crate) mod declare;
pub(crate) mod drain;
pub(crate) mod evict;
pub(crate) mod fill;
pub(crate) mod migrate;
pub(crate) mod queue;
pub(crate) mod quota;
pub(crate) mod repack;
pub(crate) mod reserve;
pub(crate) mod rounds;
pub(crate) mod standby;
pub(crate) mod turn;
pub(crate) mod within;

mod anti_affinity;
mod budgets;
mod gang_order;
mod in_turn;
mod leftovers;
mod lockstep;
mod pass;
mod policies;
mod preempt;
mod recheck;
mod reclaim;
mod resize;
mod scale_down;
mod scheduled_fleet;
mod victims;

pub(crate) use pass::{Branch, Checkpoint, Pass};
pub use pass::{Discipline, PassOptions};
pub use scheduled_fleet::ScheduledFleet;
