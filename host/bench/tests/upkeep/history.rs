//! Joins, failures, drains, scaling and outcomes at random, with the server's pass after each.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::answer::Answer;
use billet_engine::plan::{Goal, Objective};
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::spec::{Kind, NodeSpec, Run, Status, WorkloadSpec};
use billet_engine::{Change, Explain, Fleet, Placer, Restraint, Timestamp};
use fastrand::Rng;
use serde_json::{from_value, json};

use crate::audit::Audit;
use crate::{at, default_spec, policy};

pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> Option<T> {
    rng.choice(options).cloned()
}

fn node(rng: &mut Rng, name: String) -> NodeSpec {
    let taint = pick(rng, &["NoSchedule", "NoExecute"]).filter(|_| rng.u32(..8) == 0);
    from_value(json!({
        "name": name,
        "capacity": {"cpu": pick(rng, &[2, 4, 8]), "memory": pick(rng, &[4, 8, 16]), "disk": pick(rng, &[4, 9])},
        "devices": {"gpu": pick(rng, &[0, 2])},
        "labels": {"zone": pick(rng, &["a", "b", "c"])},
        "taints": taint.iter().map(|effect| json!({"key": "t", "effect": effect})).collect::<Vec<_>>(),
        "eligible": rng.u32(..10) > 0,
    }))
    .unwrap()
}

fn workload(rng: &mut Rng, name: String, anchors: &[String]) -> WorkloadSpec {
    let kind =
        pick(rng, &["service", "service", "service", "batch", "batch", "system", "lockstep"])
            .unwrap();
    let mut spec = json!({
        "name": name,
        "kind": kind,
        "count": (kind != "system").then(|| rng.u32(1..4)),
        "priority": pick(rng, &[10, 50, 50, 90]),
        "requests": {"cpu": pick(rng, &[0, 1, 1, 2, 4]), "memory": pick(rng, &[0, 1, 3]), "disk": pick(rng, &[0, 2]), "gpu": pick(rng, &[0.0, 0.0, 0.0, 0.5, 1.0])},
        "labels": {"team": pick(rng, &["red", "blue"])},
    });
    for (odds, field, value) in [
        (4, "constraints", json!([{"attribute": "zone", "operator": "!=", "value": "a"}])),
        (8, "constraints", json!([{"attribute": "zone", "operator": "distinct_property"}])),
        (
            10,
            "anti_affinity",
            json!([{"selector": {"team": "red"}, "attribute": pick(rng, &["zone", "node.name"])}]),
        ),
        (5, "shared", json!({"name": "model", "requests": {"memory": pick(rng, &[2, 4])}})),
        (5, "colocate_with", json!(pick(rng, anchors))),
        (4, "gang", json!(pick(rng, &["g", "h"]).filter(|_| kind != "system"))),
        (5, "replace_after", json!(pick(rng, &["0s", "never"]))),
        (
            4,
            "standby",
            json!((kind != "system").then(|| json!({"holds": ["disk"], "reserves": ["memory"]}))),
        ),
        (3, "disruption_limit", json!(1)),
        (4, "tolerations", json!([{"operator": "Exists"}])),
    ] {
        if rng.u32(..odds) == 0 {
            spec[field] = value;
        }
    }
    from_value(spec).unwrap()
}

/// What happens between two passes.
pub fn event(rng: &mut Rng, fleet: &Fleet, step: i64, now: Timestamp) -> Vec<Change> {
    let spec = fleet.to_spec();
    let (known, declared) = (pick(rng, &spec.nodes), pick(rng, &spec.workloads));
    let (placed, moving) =
        (pick(rng, &spec.allocations), pick(rng, &fleet.migrations().collect::<Vec<_>>()));
    let put = |node: NodeSpec| vec![Change::PutNode(Box::new(node))];
    let with_status = |node: NodeSpec, status| {
        put(NodeSpec { status: Some(status), status_since: Some(now), ..node })
    };
    match (rng.u32(..20), known, declared, placed, moving) {
        (0..=2, ..) | (_, None, ..) if spec.nodes.len() < 7 => put(node(rng, format!("n{step}"))),
        (3, Some(node), ..) => with_status(node, Status::Down),
        (4, Some(node), ..) => with_status(node, Status::Draining),
        (0..=2 | 5, Some(node), ..) => with_status(node, Status::Ready),
        (6, Some(old), ..) => put(NodeSpec { devices: old.devices, ..node(rng, old.name) }),
        (7, Some(node), ..)
            if fleet
                .allocations_on(&node.name)
                .chain(fleet.standbys_on(&node.name))
                .next()
                .is_none() =>
        {
            vec![Change::RemoveNode(node.name)]
        }
        (8 | 9, _, Some(old), ..) if old.kind != Kind::System => fleet
            .declaration(&WorkloadSpec { count: Some(rng.u32(..5)), ..old }, now)
            .into_iter()
            .collect(),
        (10 | 11, _, Some(old), ..) => vec![Change::RemoveWorkload(old.name)],
        (12 | 13, .., Some(it)) => vec![Change::EndMove(it.move_end(rng.u32(..4) > 0, ""))],
        (14 | 15, _, _, Some(it), _) => {
            let (success, batch) =
                (rng.bool(), fleet.workload_spec(&it.workload).unwrap().kind == Kind::Batch);
            let run = Run {
                class: it.workload.clone(),
                node: it.node.clone(),
                success: Some(success),
                ..Run::default()
            };
            let finish = Change::Finish {
                workload: it.workload.clone(),
                replica: it.replica.unwrap(),
                success,
            };
            [Change::Learn(run), Change::Release(it.removal(""))]
                .into_iter()
                .chain(batch.then_some(finish))
                .collect()
        }
        _ if spec.workloads.len() < 9 => {
            let anchors: Vec<_> = spec.workloads.iter().map(|it| it.name.clone()).collect();
            fleet
                .declaration(&workload(rng, format!("w{step}"), &anchors), now)
                .into_iter()
                .collect()
        }
        _ => Vec::new(),
    }
}

fn tally(seen: &mut BTreeMap<String, usize>, answer: &Answer, changes: &[Change]) {
    let reasons = answer
        .removed
        .iter()
        .map(|it| it.reason.as_str())
        .chain(answer.placements.iter().map(|it| it.reason.as_str()));
    let reserved =
        changes.iter().filter(|it| matches!(it, Change::Reserve { .. })).map(|_| "reserve");
    for reason in reasons.chain(reserved) {
        *seen
            .entry(
                reason
                    .split(' ')
                    .take(if reason.starts_with("the") || reason.starts_with("its") {
                        2
                    } else {
                        1
                    })
                    .collect::<Vec<_>>()
                    .join(" "),
            )
            .or_default() += 1;
    }
}

/// Makes a plan's moves, and holds the result to the audit's rules. Returns how many there were.
fn rebalance(fleet: &mut Fleet, policy: &Policy, now: Timestamp, step: i64, place: &str) -> usize {
    let objective = if step % 20 == 9 { Objective::Balance } else { Objective::Policy };
    // So that what the audit finds afterwards is the plan's doing.
    Placer::new(fleet, policy, now)
        .restrained(Restraint { tracks_moves: true, ..Restraint::default() })
        .tend(true);
    let (start, before) = (fleet.clone(), fleet.to_spec());
    let plan = Placer::new(fleet, policy, now).rebalance(&Goal { objective, ..Goal::default() });
    let context = || format!("{place}\nbefore: {}\nchanges: {}", json!(before), json!(plan.moves));
    if let Err(fault) = (Audit {
        before: &before,
        after: &fleet.to_spec(),
        answer: &Answer::default(),
        now,
        preemption: false,
    })
    .check_plan(&plan)
    {
        panic!("{fault}: {}", context());
    }
    if let Err(fault) = Placer::new(&mut start.clone(), policy, now).recheck(objective, &plan.moves)
    {
        panic!("{fault}: {}", context());
    }
    let again = Placer::new(&mut fleet.clone(), policy, now)
        .rebalance(&Goal { objective, ..Goal::default() });
    let is_limited = before.workloads.iter().any(|it| it.disruption_limit.is_some());
    assert!(
        again.moves.is_empty() || is_limited,
        "a second plan has {}: {}",
        json!(again.moves),
        context()
    );
    plan.moves.len()
}

#[test]
fn every_invariant_holds_after_every_step() {
    let mut seen = BTreeMap::new();
    let seeds = std::env::var("BILLET_SEEDS").unwrap_or_else(|_| "40".to_owned());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let (rng, mut fleet, preemption) =
            (&mut Rng::with_seed(seed), Fleet::default(), seed % 2 == 0);
        let policy = policy(&PolicySpec { preemption, ..default_spec() });
        let restraint = || Restraint { tracks_moves: true, ..Restraint::default() };
        for step in 0..100 {
            let (now, place) = (at(step * 25), format!("seed {seed}, step {step}"));
            if step % 10 == 9 {
                *seen.entry("rebalanced".to_owned()).or_default() +=
                    rebalance(&mut fleet, &policy, now, step, &place);
            }
            let events = event(rng, &fleet, step, now);
            let place = format!("{place}, after {}", json!(events));
            for change in events {
                fleet.apply(change, now).expect(&place);
            }
            let (before, mut replayed, mut changes) = (fleet.to_spec(), fleet.clone(), Vec::new());
            let answer = Placer::new(&mut fleet, &policy, now)
                .explaining(Explain::Best(0))
                .restrained(restraint())
                .recording(&mut changes)
                .tend(true);
            let after = fleet.to_spec();
            let context =
                || format!("{place}\nbefore: {}\nchanges: {}", json!(before), json!(changes));
            if let Err(fault) =
                (Audit { before: &before, after: &after, answer: &answer, now, preemption }).check()
            {
                panic!("{fault}: {}", context());
            }
            tally(&mut seen, &answer, &changes);

            changes.iter().for_each(|change| replayed.apply(change.clone(), now).expect(&place));
            assert!(replayed.to_spec() == after, "the log does not replay: {}", context());
            // A whole pass over the fleet as saved finds nothing that the incremental one missed.
            let (mut saved, mut more) =
                (Fleet::load(after.clone(), now).expect(&place), Vec::new());
            Placer::new(&mut saved, &policy, now)
                .explaining(Explain::Best(0))
                .restrained(restraint())
                .recording(&mut more)
                .place_all();
            assert!(
                more.is_empty() && saved.to_spec() == after,
                "a second pass makes {}: {}",
                json!(more),
                context()
            );
        }
    }
    for reason in [
        "new",
        "replaces",
        "moves",
        "down",
        "the count",
        "the node",
        "its node",
        "its anchor",
        "gang",
        "preempted",
        "needs",
        "fails",
        "rebalanced",
        "taint",
        "reserve",
    ] {
        assert!(seen.get(reason) >= Some(&5), "the histories hardly have {reason:?}: {seen:?}");
    }
}

#[test]
fn the_audit_catches_a_pass_that_misbehaves() {
    let fleet = |allocations| {
        let workloads = json!([{"name": "a", "gang": "g", "requests": {"cpu": 2}}, {"name": "b", "gang": "g", "requests": {"cpu": 2}}, {"name": "c", "requests": {"cpu": 1}}]);
        let nodes =
            json!([{"name": "n", "capacity": {"cpu": 4}}, {"name": "m", "capacity": {"cpu": 1}}]);
        let allocations: &[(&str, &str)] = allocations;
        let allocations: Vec<_> = allocations
            .iter()
            .map(|(workload, node)| json!({"workload": workload, "node": node}))
            .collect();
        crate::load(json!({"nodes": nodes, "workloads": workloads, "allocations": allocations}))
            .to_spec()
    };
    let whole: &[_] = &[("a", "n"), ("b", "n"), ("c", "m")];
    for (before, after, fault) in [
        (&[][..], &[("a", "n"), ("b", "n"), ("c", "n")][..], "overbooked"),
        (&[], &[("a", "n"), ("c", "m")], "in part"),
        (&[], &[("a", "n"), ("b", "n")], "though it fits"),
        (whole, &[("c", "n")], "for no cause"),
    ] {
        let audit = Audit {
            before: &fleet(before),
            after: &fleet(after),
            answer: &Answer::default(),
            now: at(0),
            preemption: false,
        };
        let found = audit.check().unwrap_err();
        assert!(found.contains(fault), "{found}");
    }
}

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
                spec.allocations.iter().filter(|it| it.placed_at <= Some(at((minute - 10) * 60)))
            {
                fleet.apply(Change::RemoveWorkload(done.workload.clone()), now).unwrap();
            }
            Placer::new(&mut fleet, &policy, now).tend(true);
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
