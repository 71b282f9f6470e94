//! Holds the engine to a slow and plain reference, on random worlds. A seed replays a failure.

mod compare;
mod plain;
#[expect(dead_code, reason = "each world has a policy of its own")]
#[path = "../support/scorers.rs"]
mod scorers;
mod world;

use billet_engine::Placer;
use billet_engine::why::Standing;
use compare::{fleet, now, place, spec};
use scorers::policy;
use world::World;

#[test]
fn winners_totals_and_rankings_are_the_references() {
    compare::check_against_reference(policy);
}

#[test]
fn nothing_is_overbooked_and_every_explanation_adds_up() {
    for seed in 1000..1300 {
        let mut world = World::new(seed);
        let answer = place(&mut fleet(&world), &policy(&spec(&world)));
        world.lose(&answer.removed);
        for placement in &answer.placements {
            for candidate in &placement.candidates {
                assert_eq!(
                    candidate.scores.iter().fold(0.0, |sum, score| sum + score.points),
                    candidate.total,
                    "seed {seed}"
                );
                for score in &candidate.scores {
                    assert_eq!(
                        score.points,
                        score.weight * score.score.or(score.counted_as).unwrap(),
                        "seed {seed}"
                    );
                }
            }
            let refused: usize = placement.rejected.iter().map(|rejection| rejection.count).sum();
            assert_eq!(placement.feasible + refused, world.nodes.len(), "seed {seed}");

            let devices = placement.devices.get("gpu").cloned().unwrap_or_default();
            world.allocations.push(world::Allocation {
                workload: placement.workload.clone(),
                replica: placement.replica,
                node: placement.node.clone(),
                devices,
                age_s: 0,
            });
            let node = world.node(&placement.node);
            let workload =
                world.workloads.iter().find(|workload| workload.name == placement.workload);
            for resource in (0..2).filter(|&resource| workload.unwrap().requests[resource] > 0) {
                assert!(world.used(node, resource) <= node.capacity(resource), "seed {seed}");
            }
            assert!(
                (0..node.gpus as u32).all(|device| world.device_used(node, device) <= 1000),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn the_order_of_the_input_changes_nothing() {
    compare::check_order_is_irrelevant(policy);
}

/// Where the reference puts the one replica of a world.
fn winner_in(mut world: World) -> Option<String> {
    let (mut placed, _) = plain::place(&mut world);
    placed.pop().map(|decided| decided.allocation.node)
}

#[test]
fn the_weight_that_why_proposes_makes_the_node_win_and_no_smaller_change_does() {
    let mut proposals = 0;
    for seed in (4000..4200).filter(|seed| seed % 100 > 3) {
        let mut world = World::new(seed);
        world.workloads.truncate(1);
        world.workloads[0].count = Some(1);
        world.allocations.clear();
        let policy = policy(&spec(&world));
        for node in &world.nodes {
            let why = Placer::new(&mut fleet(&world), &policy, now())
                .why([], "w0", &node.name, None)
                .unwrap();
            let wins_with = |at: usize, weight: f64| {
                let mut changed = world.clone();
                changed.scorers[at].weight = weight;
                winner_in(changed).unwrap() == node.name
            };
            let winner = winner_in(world.clone());
            assert_eq!(why.winner, winner, "seed {seed}");
            assert_eq!(
                why.outcome == Standing::Won,
                winner.as_ref() == Some(&node.name),
                "seed {seed}"
            );
            if why.outcome != Standing::Lost {
                continue;
            }
            let reach = why
                .weight_change
                .as_ref()
                .map_or(20.0, |change| (change.to - change.from).abs() - 0.011);
            if reach > 0.0 {
                for (at, scorer) in world.scorers.iter().enumerate() {
                    let mut smaller = (-8..=8)
                        .map(|step| scorer.weight + reach * f64::from(step) / 8.0)
                        .filter(|&weight| weight >= 0.0);
                    assert_eq!(
                        smaller.find(|&weight| wins_with(at, weight)),
                        None,
                        "seed {seed}: {why:?}"
                    );
                }
            }
            if let Some(change) = why.weight_change {
                let at =
                    world.scorers.iter().position(|scorer| scorer.plugin == change.scorer).unwrap();
                assert!(wins_with(at, change.to), "seed {seed}: {change:?}");
                proposals += 1;
            }
        }
    }
    assert!(proposals > 50, "only {proposals} proposals were checked");
}
