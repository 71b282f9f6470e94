//! Reservations keep a large job from waiting for ever behind small ones.

use std::sync::Arc;

use billet_engine::policy::PolicySpec;
use billet_engine::{Change, Placer};
use serde_json::{from_value, json};

use crate::history::at;
use crate::scorers::{default_spec, policy};

#[test]
fn a_whole_node_job_starts_in_a_steady_stream_of_small_ones() {
    let starts_at = |reserve_after: &str| {
        let policy = policy(&PolicySpec {
            reserve_after: Some(reserve_after.parse().unwrap()),
            ..default_spec()
        });
        let nodes: Vec<_> =
            (0..3).map(|n| json!({"name": format!("n{n}"), "capacity": {"cpu": 4}})).collect();
        let mut fleet = crate::load(json!({"nodes": nodes}));
        (0..200).find(|&minute| {
            let now = at(minute * 60);
            // Each runs for ten minutes, and one comes every minute, so no node is ever empty.
            let spec = fleet.to_spec();
            for done in
                spec.allocations.iter().filter(|job| job.placed_at <= Some(at((minute - 10) * 60)))
            {
                fleet.apply(Change::RemoveWorkload(done.workload.clone()), now).unwrap();
            }
            Placer::new(&mut fleet, &policy, now).reconcile(true);
            let (name, cpu) =
                if minute == 20 { ("big".to_owned(), 4) } else { (format!("s{minute}"), 1) };
            let job =
                Arc::new(from_value(json!({"name": name, "requests": {"cpu": cpu}})).unwrap());
            Placer::new(&mut fleet, &policy, now).declare(vec![job], false).unwrap();
            fleet.allocations("big").next().is_some()
        })
    };
    assert_eq!(starts_at("never"), None);
    assert!((25..=35).contains(&starts_at("5m").unwrap()));
}
