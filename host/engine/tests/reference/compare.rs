//! Runs the engine and the reference on the same worlds. `billet-bench` includes this file too, to
//! run it with the real components.

use billet_engine::answer::Answer;
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::{Explain, Placer, ScheduledFleet, Timestamp};

use crate::plain;
use crate::world::{NOW_S, World};

pub fn now() -> Timestamp {
    Timestamp::from_unix_ms(NOW_S * 1000)
}

pub fn spec(world: &World) -> PolicySpec {
    serde_json::from_value(world.policy_json()).unwrap()
}

pub fn fleet(world: &World) -> ScheduledFleet {
    ScheduledFleet::load(serde_json::from_value(world.fleet_json()).unwrap(), now()).unwrap()
}

pub fn place(fleet: &mut ScheduledFleet, policy: &Policy) -> Answer {
    Placer::new(fleet, policy, now()).explaining(Explain::All).place_all()
}

/// Panics unless the engine, under the policy that `build` makes, places as the reference does.
pub fn check_against_reference(build: impl Fn(&PolicySpec) -> Policy) {
    let mut placed = 0;
    let mut refused = 0;
    for seed in 0..500 {
        let mut world = World::new(seed);
        let answer = place(&mut fleet(&world), &build(&spec(&world)));
        world.lose(&answer.removed);
        let (expected, unplaced) = plain::place(&mut world);
        assert_eq!(answer.faults, [], "seed {seed}");
        for (got, want) in answer.placements.iter().zip(&expected) {
            let wanted = &want.allocation;
            let devices = got.devices.get("gpu").cloned().unwrap_or_default();
            assert_eq!(
                (&got.workload, got.replica, &got.node, &devices, got.total),
                (&wanted.workload, wanted.replica, &wanted.node, &wanted.devices, want.total),
                "seed {seed}"
            );
            let workload = world.workloads.iter().find(|workload| workload.name == got.workload);
            let is_system = workload.unwrap().count.is_none();
            if !is_system {
                let ranking: Vec<_> = got
                    .candidates
                    .iter()
                    .map(|candidate| (candidate.node.clone(), candidate.total))
                    .collect();
                assert_eq!(ranking, want.ranking, "seed {seed}");
            }
        }
        assert_eq!(
            (answer.placements.len(), answer.unplaced.len()),
            (expected.len(), unplaced),
            "seed {seed}"
        );
        placed += expected.len();
        refused += unplaced;
    }
    assert!(
        placed > 2000 && refused > 500,
        "the worlds are too easy or too hard: {placed}, {refused}"
    );
}

/// Panics if shuffling a world's lists changes the answer.
pub fn check_order_is_irrelevant(build: impl Fn(&PolicySpec) -> Policy) {
    for seed in 2000..2200 {
        let world = World::new(seed);
        let policy = build(&spec(&world));
        let mut first = fleet(&world);
        let mut second = fleet(&world.shuffled(seed));
        assert_eq!(place(&mut first, &policy), place(&mut second, &policy), "seed {seed}");
        assert_eq!(first.to_spec(), second.to_spec(), "seed {seed}");
    }
}
