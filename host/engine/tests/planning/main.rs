//! Plans for the whole fleet: freeing nodes, making room and counting what fits.
//!
//! `BILLET_SEEDS=100..500 cargo test -p billet-engine --test planning` runs other fleets.

mod capacity;
mod checker;
mod consolidating;
mod fleets;
mod generated;
#[path = "../support/policies.rs"]
mod policies;
mod room;
#[path = "../support/scorers.rs"]
mod scorers;
#[path = "../../../../tests/support/seeds.rs"]
mod seeds;
#[expect(dead_code, reason = "other suites use the rest of it")]
#[path = "../support/specs.rs"]
mod specs;
