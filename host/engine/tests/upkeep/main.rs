//! Fleets over time. A history that fails is shrunk to a few steps, which are printed.
//!
//! `BILLET_SEEDS=100..500 cargo test -p billet-engine --test upkeep` runs other histories.

/// Returns the message as an error, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    }};
}

mod audit;
#[path = "../support/history.rs"]
mod history;
mod invariants;
mod keeping;
#[path = "../support/policies.rs"]
mod policies;
mod restless;
#[path = "../support/scorers.rs"]
mod scorers;
#[path = "../../../../tests/support/seeds.rs"]
mod seeds;
mod shrink;
mod side_by_side;
#[path = "../support/specs.rs"]
mod specs;
mod starvation;
mod together;
mod view;

use billet_engine::ScheduledFleet;
use serde_json::Value;

fn load(fleet: Value) -> ScheduledFleet {
    ScheduledFleet::load(serde_json::from_value(fleet).unwrap(), history::at(0)).unwrap()
}
