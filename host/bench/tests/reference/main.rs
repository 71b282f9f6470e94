//! Holds the engine, with the real components, to a slow and plain reference. A seed replays a failure.

mod plain;
mod world;

use std::sync::{Arc, LazyLock};

use billet_bench::native;
use billet_catalog::Catalog;
use billet_engine::answer::Answer;
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::why::Standing;
use billet_engine::{Explain, Fleet, Placer, Timestamp};
use billet_sandbox::{Limits, Sandbox};
use world::{NOW_S, World};

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled");
    Catalog::new(
        Sandbox::new(Some(cache.into()), Arc::new(|_, line| panic!("a built-in logged {line}")))
            .unwrap(),
    )
});

fn now() -> Timestamp {
    Timestamp::from_unix_ms(NOW_S * 1000)
}

fn spec(world: &World) -> PolicySpec {
    serde_json::from_value(world.policy_json()).unwrap()
}

fn sandboxed(world: &World) -> Policy {
    billet_catalog::build(
        "test",
        &spec(world),
        |plugin| CATALOG.builtin(plugin),
        billet_catalog::AUDITED,
    )
    .unwrap()
}

fn fleet(world: &World) -> Fleet {
    Fleet::load(serde_json::from_value(world.fleet_json()).unwrap(), now()).unwrap()
}

fn place(fleet: &mut Fleet, policy: &Policy) -> Answer {
    Placer::new(fleet, policy, now()).explaining(Explain::All).place_all()
}

#[test]
fn winners_totals_and_rankings_are_the_references() {
    let (mut placed, mut refused) = (0, 0);
    for seed in 0..500 {
        let mut world = World::new(seed);
        let answer = place(&mut fleet(&world), &sandboxed(&world));
        world.lose(&answer.removed);
        let (expected, unplaced) = plain::place(&mut world);
        assert_eq!(answer.faults, [], "seed {seed}");
        for (got, want) in answer.placements.iter().zip(&expected) {
            let (it, devices) =
                (&want.allocation, got.devices.get("gpu").cloned().unwrap_or_default());
            assert_eq!(
                (&got.workload, got.replica, &got.node, &devices, got.total),
                (&it.workload, it.replica, &it.node, &it.devices, want.total),
                "seed {seed}"
            );
            let ranking: Vec<_> =
                got.candidates.iter().map(|it| (it.node.clone(), it.total)).collect();
            let system =
                world.workloads.iter().any(|it| it.name == got.workload && it.count.is_none());
            assert!(
                system || ranking == want.ranking,
                "seed {seed}: {ranking:?} is not {:?}",
                want.ranking
            );
        }
        assert_eq!(
            (answer.placements.len(), answer.unplaced.len()),
            (expected.len(), unplaced),
            "seed {seed}"
        );
        (placed, refused) = (placed + expected.len(), refused + unplaced);
    }
    assert!(
        placed > 2000 && refused > 500,
        "the worlds are too easy or too hard: {placed}, {refused}"
    );
}

#[test]
fn nothing_is_overbooked_and_every_explanation_adds_up() {
    for seed in 1000..1300 {
        let mut world = World::new(seed);
        let answer = place(&mut fleet(&world), &sandboxed(&world));
        world.lose(&answer.removed);
        for placement in &answer.placements {
            for candidate in &placement.candidates {
                assert_eq!(
                    candidate.scores.iter().fold(0.0, |sum, it| sum + it.points),
                    candidate.total,
                    "seed {seed}"
                );
                for it in &candidate.scores {
                    assert_eq!(
                        it.points,
                        it.weight * it.score.or(it.counted_as).unwrap(),
                        "seed {seed}"
                    );
                }
            }
            let refused: usize = placement.rejected.iter().map(|it| it.count).sum();
            assert_eq!(placement.feasible + refused, world.nodes.len(), "seed {seed}");

            let devices = placement.devices.get("gpu").cloned().unwrap_or_default();
            let (workload, node) = (placement.workload.clone(), placement.node.clone());
            world.allocations.push(world::Allocation {
                workload,
                replica: placement.replica,
                node,
                devices,
                age_s: 0,
            });
            let (node, workload) = (
                world.node(&placement.node),
                world.workloads.iter().find(|it| it.name == placement.workload),
            );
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
    for seed in 2000..2200 {
        let world = World::new(seed);
        let policy = sandboxed(&world);
        let (mut first, mut second) = (fleet(&world), fleet(&world.shuffled(seed)));
        assert_eq!(place(&mut first, &policy), place(&mut second, &policy), "seed {seed}");
        assert_eq!(first.to_spec(), second.to_spec(), "seed {seed}");
    }
}

#[test]
fn the_native_builds_answer_as_the_components_do() {
    for seed in 3000..3100 {
        let world = World::new(seed);
        let (spec, components) = (spec(&world), sandboxed(&world));
        let start =
            |at: usize| native::start(&spec.scorers[at].plugin, &spec.scorers[at].config.json());
        let natives =
            Policy::new(components.id.name.clone(), components.id.digest.clone(), &spec, start)
                .unwrap();
        assert_eq!(
            place(&mut fleet(&world), &natives),
            place(&mut fleet(&world), &components),
            "seed {seed}"
        );
    }
}

#[test]
fn the_weight_that_why_proposes_makes_the_node_win_and_no_smaller_change_does() {
    let mut proposals = 0;
    for seed in (4000..4200).filter(|seed| seed % 100 > 3) {
        let mut world = World::new(seed);
        world.workloads.truncate(1);
        world.workloads[0].count = Some(1);
        world.allocations.clear();
        let policy = sandboxed(&world);
        for node in &world.nodes {
            let why = Placer::new(&mut fleet(&world), &policy, now())
                .why([], "w0", &node.name, None)
                .unwrap();
            let wins_with = |at: usize, weight: f64| {
                let mut changed = world.clone();
                changed.scorers[at].weight = weight;
                plain::place(&mut changed).0[0].allocation.node == node.name
            };
            let winner = plain::place(&mut world.clone()).0.pop().map(|it| it.allocation.node);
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
            for (at, scorer) in world.scorers.iter().enumerate().filter(|_| reach > 0.0) {
                let smaller = (-8..=8)
                    .map(|step| scorer.weight + reach * f64::from(step) / 8.0)
                    .filter(|&weight| weight >= 0.0);
                assert_eq!(
                    smaller.clone().find(|&weight| wins_with(at, weight)),
                    None,
                    "seed {seed}: {why:?}"
                );
            }
            if let Some(change) = why.weight_change {
                let at = world.scorers.iter().position(|it| it.plugin == change.scorer).unwrap();
                assert!(wins_with(at, change.to), "seed {seed}: {change:?}");
                proposals += 1;
            }
        }
    }
    assert!(proposals > 50, "only {proposals} proposals were checked");
}

#[test]
fn every_built_in_describes_itself_with_a_schema() {
    for (name, _) in billet_catalog::PLUGINS {
        let manifest = CATALOG.builtin(name).unwrap().describe(name, Limits::default()).unwrap();
        let schema: serde_json::Value = serde_json::from_str(&manifest.config_schema).unwrap();
        assert_eq!(
            (manifest.name.as_str(), &schema["additionalProperties"]),
            (*name, &false.into())
        );
        for (setting, about) in schema["properties"].as_object().into_iter().flatten() {
            assert!(
                include_str!("../../../../docs/plugins.md").contains(&format!("`{setting}`")),
                "{name}.{setting}"
            );
            assert!(about.get("type").is_some(), "{name}.{setting}");
        }
    }
}
