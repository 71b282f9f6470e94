//! How well the built-in plugins place, in seeded simulations. They are compiled natively.

mod feedback;
mod lockstep;

use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::{ScheduledFleet, Timestamp};
use serde_json::Value;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_unix_ms((1_800_000_000 + seconds) * 1000)
}

fn default_spec() -> PolicySpec {
    billet_catalog::preset("default").unwrap()
}

fn policy(spec: &PolicySpec) -> Policy {
    let start = |index: usize| {
        let scorer = &spec.scorers[index];
        billet_bench::native::start(&scorer.plugin, &scorer.config.json())
    };
    Policy::new("test".into(), String::new(), spec, start).unwrap()
}

fn load(fleet: Value) -> ScheduledFleet {
    ScheduledFleet::load(serde_json::from_value(fleet).unwrap(), at(0)).unwrap()
}
