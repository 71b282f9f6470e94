//! Plans for random fleets, each held to the checker and then carried out as a server would.

use billet_engine::plan::{Goal, Objective, Plan};
use billet_engine::spec::{FleetSpec, Spread};
use billet_engine::{Change, PassOptions, ScheduledFleet};
use fastrand::Rng;
use serde_json::{from_value, json};

use crate::checker;
use crate::fleets::{consolidate, now, room_for};
use crate::policies::Policies;
use crate::seeds::seeds;
use crate::specs::{self, pick};

/// The default policy leaves it thinly spread, and some of its workloads pending.
fn fleet(rng: &mut Rng, policies: &Policies) -> ScheduledFleet {
    let nodes = (0..rng.u32(8..14)).map(|number| specs::node(rng, format!("n{number}"))).collect();
    let mut workloads = Vec::new();
    for number in 0..rng.u32(6..14) {
        let anchor = (number > 0).then(|| format!("w{}", rng.u32(..number)));
        let mut spec = specs::workload(rng, format!("w{number}"), anchor);
        if rng.u32(..4) == 0 {
            let rule: Spread =
                from_value(json!({"attribute": pick(rng, &["zone", "node.name"])})).unwrap();
            spec.spread.push(rule);
        }
        workloads.push(spec);
    }
    let spec = FleetSpec { nodes, workloads, ..FleetSpec::default() };
    let mut fleet = ScheduledFleet::load(spec, now()).unwrap();
    policies.placer(&mut fleet, now()).place_all();
    fleet
}

/// Starts what can start, ends those moves, and so on. Others that wait get their turns in between.
fn carry_out(fleet: &mut ScheduledFleet, policies: &Policies, plan: &Plan, serves_waiters: bool) {
    let mut left = plan.moves.as_slice();
    while !left.is_empty() {
        let (started, obstacle) = policies.placer(fleet, now()).start_steps(plan.objective, left);
        assert!(started > 0, "{obstacle:?}");
        left = &left[started..];
        for migration in fleet.migrations().collect::<Vec<_>>() {
            fleet.apply(Change::EndMove(migration.move_end(true, "")), now()).unwrap();
        }
        if serves_waiters && left.is_empty() {
            let options = PassOptions {
                tracks_moves: true,
                has_queued_moves: true,
                ..PassOptions::default()
            };
            policies.placer(fleet, now()).with_options(options).reconcile(false);
        }
    }
}

fn checked_plan(fleet: &ScheduledFleet, policies: &Policies, goal: &Goal, seed: u64) -> Plan {
    let plan = policies.placer(&mut fleet.clone(), now()).rebalance(goal);
    if let Err(fault) = checker::replay(&fleet.to_spec(), goal, &plan) {
        panic!("seed {seed}: {fault}\n{}\n{}", json!(plan.moves), json!(fleet.to_spec()));
    }
    let rechecked = policies.placer(&mut fleet.clone(), now()).recheck_for(goal, &plan.moves);
    assert_eq!(rechecked, Ok(()), "seed {seed}");
    plan
}

#[test]
fn every_consolidation_is_valid_step_by_step_and_the_same_each_time() {
    let policies = Policies::new(false);
    let mut freed = 0;
    for seed in seeds(24) {
        let rng = &mut Rng::with_seed(seed);
        let mut fleet = fleet(rng, &policies);
        let goal = Goal {
            max_moves: pick(rng, &[None, None, Some(2), Some(5)]),
            disruption_limit: pick(rng, &[None, None, Some(1)]),
            may_worsen_spread: rng.u32(..4) == 0,
            ..consolidate()
        };
        let plan = checked_plan(&fleet, &policies, &goal, seed);
        if seed % 8 == 0 {
            assert_eq!(plan, checked_plan(&fleet, &policies, &goal, seed));
        }
        carry_out(&mut fleet, &policies, &plan, false);
        for node in plan.freed.as_ref().unwrap() {
            let mut left = fleet.allocations_on(node);
            assert!(left.all(|held| fleet.workload_spec(&held.workload).unwrap().follows_nodes()));
            freed += 1;
        }
    }
    assert!(freed >= seeds(24).count() / 2, "only {freed} nodes were freed");
}

#[test]
fn after_every_plan_for_room_the_workload_fits() {
    let policies = Policies::new(false);
    let mut made = 0;
    for seed in seeds(150) {
        let fleet = fleet(&mut Rng::with_seed(seed), &policies);
        for name in fleet.waiters().filter(|name| fleet.missing(name) > 0) {
            let plan = checked_plan(&fleet, &policies, &room_for(name), seed);
            assert_eq!(plan.objective, Objective::Room);
            if plan.moves.is_empty() {
                continue;
            }
            let mut after = fleet.clone();
            policies.placer(&mut after, now()).keep_room(name, &plan.moves).unwrap();
            carry_out(&mut after, &policies, &plan, true);
            let own = fleet.workload_spec(name).unwrap();
            let is_outranked = fleet.workload_specs().any(|other| {
                other.priority() > own.priority()
                    && (own.gang.is_none() || other.gang != own.gang)
                    && after.allocations(&other.name).count()
                        > fleet.allocations(&other.name).count()
            });
            if is_outranked {
                assert!(plan.warnings.concat().contains("higher priority"), "seed {seed}");
                continue;
            }
            for (member, nodes) in plan.room.unwrap().nodes {
                let placed = fleet.missing(&member) - after.missing(&member);
                assert!(placed >= nodes.len(), "seed {seed}: {member} got {placed} of {nodes:?}");
            }
            made += 1;
        }
    }
    assert!(made >= seeds(150).count() / 15, "room was made only {made} times");
}
