//! Joins, failures, drains, heat, requests and outcomes at random, with the server's pass after each.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::answer::Answer;
use billet_engine::plan::{Goal, Objective};
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::spec::{Kind, NodeSpec, Run, Status, WorkloadSpec};
use billet_engine::{Change, Explain, Fleet, PassOptions, Placer, Timestamp};
use fastrand::Rng;
use serde_json::{from_value, json};

use crate::audit::{Audit, check_request, check_turn};
use crate::seeds::seeds;
use crate::view::HEAT_LIMITS;
use crate::{at, default_spec, policy};

const TEMPERATURES: [f64; 5] = [40.0, 40.0, 40.0, 70.0, 90.0];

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
        "metrics": {"temp": pick(rng, &TEMPERATURES)},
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
        (2, "policy", json!(pick(rng, &["strict", "careless"]))),
        (2, "on_resize", json!("migrate")),
        (4, "scale_down", json!("balanced")),
        (8, "preempts", json!(false)),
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

/// A request of one or two workloads: new ones, or old ones at another size, the migrating above all.
fn request(rng: &mut Rng, fleet: &Fleet, step: i64) -> Vec<Arc<WorkloadSpec>> {
    let names: Vec<String> = fleet.workload_specs().map(|spec| spec.name.clone()).collect();
    let migrating: Vec<String> = fleet.migrations().map(|allocation| allocation.workload).collect();
    let mut workloads = Vec::new();
    let old =
        pick(rng, &migrating).or(pick(rng, &names)).and_then(|name| fleet.workload_spec(&name));
    if let Some(old) = old.filter(|old| fleet.check_anchor(old).is_ok()) {
        let WorkloadSpec { requests, shared, .. } = workload(rng, String::new(), &[]);
        workloads.push(Arc::new(WorkloadSpec { requests, shared, ..old.clone() }));
    }
    if names.len() < 9 && rng.bool() {
        workloads.push(Arc::new(workload(rng, format!("r{step}"), &[])));
    }
    workloads
}

/// The policies of [`HEAT_LIMITS`].
struct Policies(Vec<Policy>);

impl Policies {
    fn new(preemption: bool) -> Self {
        let with_limit = |&(name, limit): &(Option<&str>, f64)| {
            let mut spec = PolicySpec { preemption, ..default_spec() };
            spec.max_metric_age = from_value(json!("1d")).unwrap();
            let thermal =
                spec.scorers.iter_mut().find(|scorer| scorer.plugin == "thermal").unwrap();
            thermal.config = from_value(json!({"limit": limit})).unwrap();
            let mut policy = policy(&spec);
            policy.id.name = name.unwrap_or("default").to_owned();
            policy
        };
        Self(HEAT_LIMITS.iter().map(with_limit).collect())
    }

    /// As a server has it for a request under the policy that allows the most.
    fn placer<'a>(&'a self, fleet: &'a mut Fleet, now: Timestamp) -> Placer<'a> {
        let [default, strict, careless] = &self.0[..] else { unreachable!() };
        Placer::new(fleet, careless, now)
            .defaulting_to(default)
            .knowing("strict", strict)
            .knowing("careless", careless)
            .explaining(Explain::Best(0))
            .restrained(PassOptions { tracks_moves: true, ..PassOptions::default() })
    }
}

/// Applies a pass's changes one by one, and judges each that takes room.
fn replay(fleet: &mut Fleet, changes: &[Change], now: Timestamp) -> Result<(), String> {
    let has_preempted = |workload: &str, fleet: &Fleet| {
        let gang = fleet.workload_spec(workload).unwrap().gang();
        let mut unit = fleet
            .workload_specs()
            .filter(|it| it.name == workload || (gang.is_some() && it.gang() == gang));
        unit.any(|member| {
            let reason = format!("preempted by {} ", member.name);
            changes.iter().any(
                |change| matches!(change, Change::Release(it) if it.reason.starts_with(&reason)),
            )
        })
    };
    for change in changes {
        let taken = match change {
            Change::Allocate(allocation) => Some((&allocation.workload, &allocation.node)),
            Change::Move(start) if start.to != start.from => Some((&start.workload, &start.to)),
            _ => None,
        };
        if let Some((workload, node)) = taken {
            check_turn(&fleet.to_spec(), workload, node, has_preempted(workload, fleet))?;
        }
        fleet.apply(change.clone(), now).map_err(|error| error.to_string())?;
    }
    Ok(())
}

/// Declares workloads before any pass has seen to the last events, as when upkeep is backing off.
fn declare(
    fleet: &mut Fleet,
    policies: &Policies,
    workloads: Vec<Arc<WorkloadSpec>>,
    whole_only: bool,
    now: Timestamp,
    place: &str,
) -> Answer {
    let mut replayed = fleet.clone();
    let mut changes = Vec::new();
    let answer = policies
        .placer(fleet, now)
        .recording(&mut changes)
        .declare(workloads, whole_only)
        .expect(place);
    let before = replayed.to_spec();
    let judged = replay(&mut replayed, &changes, now)
        .and_then(|()| check_request(&before, &fleet.to_spec()));
    if let Err(fault) = judged {
        panic!("{fault}: {place}\nbefore: {}\nchanges: {}", json!(before), json!(changes));
    }
    assert!(replayed.to_spec() == fleet.to_spec(), "the log does not replay: {place}");
    answer
}

fn tally(seen: &mut BTreeMap<String, usize>, answer: &Answer, changes: &[Change]) {
    let reasons = answer
        .removed
        .iter()
        .map(|it| it.reason.as_str())
        .chain(answer.placements.iter().map(|it| it.reason.as_str()));
    let others = changes.iter().filter_map(|change| match change {
        Change::Reserve { .. } => Some("reserve"),
        Change::Resize(_) => Some("resize"),
        _ => None,
    });
    let vetoes = answer.unplaced.iter().filter(|it| it.reason.contains("vetoed")).map(|_| "veto");
    for reason in reasons.chain(others).chain(vetoes) {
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
fn rebalance(
    fleet: &mut Fleet,
    policies: &Policies,
    now: Timestamp,
    step: i64,
    place: &str,
) -> usize {
    let objective = if step % 20 == 9 { Objective::Balance } else { Objective::Policy };
    // So that what the audit finds afterwards is the plan's doing.
    policies.placer(fleet, now).tend(true);
    let (start, before) = (fleet.clone(), fleet.to_spec());
    let plan = policies.placer(fleet, now).rebalance(&Goal { objective, ..Goal::default() });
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
    if let Err(fault) = policies.placer(&mut start.clone(), now).recheck(objective, &plan.moves) {
        panic!("{fault}: {}", context());
    }
    let again =
        policies.placer(&mut fleet.clone(), now).rebalance(&Goal { objective, ..Goal::default() });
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
    for seed in seeds(40) {
        let (rng, mut fleet, preemption) =
            (&mut Rng::with_seed(seed), Fleet::default(), seed % 2 == 0);
        let policies = Policies::new(preemption);
        for step in 0..100 {
            let (now, place) = (at(step * 25), format!("seed {seed}, step {step}"));
            if step % 10 == 9 {
                *seen.entry("rebalanced".to_owned()).or_default() +=
                    rebalance(&mut fleet, &policies, now, step, &place);
            }
            let events = event(rng, &fleet, step, now);
            let place = format!("{place}, after {}", json!(events));
            for change in events {
                fleet.apply(change, now).expect(&place);
            }
            let names: Vec<String> = fleet.node_names().map(str::to_owned).collect();
            if let Some(node) = pick(rng, &names).filter(|_| rng.u32(..5) == 0) {
                fleet
                    .record(&node, pick(rng, &TEMPERATURES).map(|temp| ("temp", temp)), now)
                    .unwrap();
            }
            if rng.u32(..4) == 0 {
                let workloads = request(rng, &fleet, step);
                let answer =
                    declare(&mut fleet, &policies, workloads, rng.u32(..4) == 0, now, &place);
                tally(&mut seen, &answer, &[]);
            }
            let (before, mut replayed, mut changes) = (fleet.to_spec(), fleet.clone(), Vec::new());
            let answer = policies.placer(&mut fleet, now).recording(&mut changes).tend(true);
            let after = fleet.to_spec();
            let context =
                || format!("{place}\nbefore: {}\nchanges: {}", json!(before), json!(changes));
            if let Err(fault) =
                (Audit { before: &before, after: &after, answer: &answer, now, preemption }).check()
            {
                panic!("{fault}: {}", context());
            }
            tally(&mut seen, &answer, &changes);

            if let Err(fault) = replay(&mut replayed, &changes, now) {
                panic!("{fault}: {}", context());
            }
            assert!(replayed.to_spec() == after, "the log does not replay: {}", context());
            // A whole pass over the fleet as saved finds nothing that the incremental one missed.
            let (mut saved, mut more) =
                (Fleet::load(after.clone(), now).expect(&place), Vec::new());
            policies.placer(&mut saved, now).recording(&mut more).place_all();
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
        "resize",
        "veto",
        "its workload",
    ] {
        assert!(seen.get(reason) >= Some(&5), "the histories hardly have {reason:?}: {seen:?}");
    }
}

#[test]
fn the_audit_catches_a_pass_that_misbehaves() {
    let fleet = |allocations| {
        let workloads = json!([{"name": "a", "gang": "g", "requests": {"cpu": 2}}, {"name": "b", "gang": "g", "requests": {"cpu": 2}}, {"name": "c", "requests": {"cpu": 1}}]);
        let nodes = json!([{"name": "n", "capacity": {"cpu": 4}, "metrics": {"temp": 40}}, {"name": "m", "capacity": {"cpu": 1}, "metrics": {"temp": 40}}]);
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
fn the_audit_catches_a_turn_that_is_out_of_order_or_past_a_veto() {
    let fleet = crate::load(json!({
        "nodes": [{"name": "n", "capacity": {"cpu": 1}, "metrics": {"temp": 70}}],
        "workloads": [
            {"name": "high", "priority": 90, "requests": {"cpu": 1}},
            {"name": "low", "priority": 1, "requests": {"cpu": 1}},
            {"name": "wary", "priority": 95, "policy": "strict"},
        ],
    }));
    let judge = |workload| check_turn(&fleet.to_spec(), workload, "n", false);
    assert_eq!(judge("high"), Ok(()));
    assert!(judge("low").unwrap_err().contains("ahead of high"));
    assert!(judge("wary").unwrap_err().contains("vetoes"));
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
