//! The three policies that the workloads of a history name.

use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::{Explain, PassOptions, Placer, ScheduledFleet, Timestamp};
use serde_json::{from_value, json};

use crate::scorers::{default_spec, policy};

/// The temperature above which a policy vetoes a node. `None` is for workloads that name no policy.
pub fn heat_limit(policy: Option<&str>) -> f64 {
    match policy {
        None => 80.0,
        Some("strict") => 60.0,
        Some("careless") => 100.0,
        Some(other) => panic!("there is no policy {other}"),
    }
}

/// Policies that differ only in their [`heat_limit`].
pub struct Policies {
    default: Policy,
    strict: Policy,
    careless: Policy,
}

impl Policies {
    pub fn new(preemption: bool) -> Self {
        let named = |name: Option<&str>| {
            let mut spec = PolicySpec { preemption, ..default_spec() };
            spec.max_metric_age = from_value(json!("1d")).unwrap();
            let thermal =
                spec.scorers.iter_mut().find(|scorer| scorer.plugin == "thermal").unwrap();
            thermal.config = from_value(json!({"limit": heat_limit(name)})).unwrap();
            let mut policy = policy(&spec);
            policy.id.name = name.unwrap_or("default").to_owned();
            policy
        };
        Self {
            default: named(None),
            strict: named(Some("strict")),
            careless: named(Some("careless")),
        }
    }

    /// A placer as a server sets it up, for a request under the policy that allows the most.
    pub fn placer<'a>(&'a self, fleet: &'a mut ScheduledFleet, now: Timestamp) -> Placer<'a> {
        Placer::new(fleet, &self.careless, now)
            .defaulting_to(&self.default)
            .knowing("strict", &self.strict)
            .knowing("careless", &self.careless)
            .explaining(Explain::Best(0))
            .with_options(PassOptions { tracks_moves: true, ..PassOptions::default() })
    }
}
