//! Who goes next: queues, fair share, limits, guarantees, reservations and backfill.
//!
//! `BILLET_SEEDS=100..500 cargo test -p billet-engine --test queueing` runs other histories.

mod backfill;
mod cluster;
mod histories;
#[path = "../support/scorers.rs"]
mod scorers;
#[path = "../../../../tests/support/seeds.rs"]
mod seeds;
mod sharing;
mod waiting;
