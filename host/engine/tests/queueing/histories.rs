//! Random streams of jobs through random queues, with every pass checked from the records alone.

use std::collections::BTreeMap;

use billet_engine::spec::{FleetSpec, QueueSpec, WorkloadSpec};
use billet_engine::{Change, Explain, Placer, ScheduledFleet, Timestamp};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::{Cluster, job, with};
use crate::seeds::seeds;

const QUEUES: [&str; 5] = ["default", "lab", "vision", "speech", "web"];
const JOBS: usize = 30;

/// How often each thing that the checks are about has happened.
type Tally = BTreeMap<&'static str, usize>;

fn fleet(rng: &mut Rng, has_queues: bool) -> Value {
    let mut nodes = Vec::new();
    for n in 0..rng.usize(1..=4) {
        nodes.push(json!({
            "name": format!("n{n}"),
            "capacity": {"cpu": 4 * rng.u32(1..=2)},
            "devices": {"gpu": rng.u32(1..=2)},
            "labels": {"zone": format!("z{}", n % 2)},
        }));
    }
    let queues = json!([
        {"name": "lab", "weight": rng.u32(1..=3), "limit": {"cpu": rng.u32(6..=14)}},
        {"name": "vision", "parent": "lab", "guaranteed": {"cpu": rng.u32(0..=4)}},
        {"name": "speech", "parent": "lab", "limit": {"cpu": rng.u32(3..=6), "gpu": 1}},
        {"name": "web", "guaranteed": {"cpu": rng.u32(2..=6)}, "half_life": "5m"},
    ]);
    json!({"nodes": nodes, "queues": if has_queues { queues } else { json!([]) }})
}

/// One job, which may be a gang of two workloads.
fn submission(rng: &mut Rng, number: usize, has_queues: bool, is_plain: bool) -> Vec<Value> {
    let name = format!("j{number:02}");
    let seconds = [10, 40, 150, 600][rng.usize(..4)] + rng.u32(..10);
    let mut first = job(&name, [1, 1, 2, 4][rng.usize(..4)], seconds);
    first["class"] = json!(["etl", "train"][rng.usize(..2)]);
    if has_queues {
        first["queue"] = json!(QUEUES[rng.usize(..QUEUES.len())]);
    }
    if !is_plain && rng.u8(..5) == 0 {
        first["priority"] = json!(rng.i32(40..=60));
    }
    match rng.u8(..12) {
        0 | 1 => first["requests"]["gpu"] = json!(1),
        2 => first["constraints"] = json!([{"attribute": "zone", "value": "z1"}]),
        3 | 4 => first = with(first, json!({"gang": name, "count": rng.u32(2..=3)})),
        5 if !is_plain => first["anti_affinity"] = json!([{"attribute": "zone"}]),
        6 if !is_plain => {
            first["gang"] = json!(name);
            let mate = json!({"name": format!("{name}b"), "requests": {"cpu": 1}});
            return vec![first.clone(), with(first, mate)];
        }
        _ => {}
    }
    vec![first]
}

#[test]
fn limits_guarantees_and_reservations_hold_after_every_pass() {
    let mut tally = Tally::new();
    for seed in seeds(15) {
        if let Err(fault) = follow(seed, &mut tally) {
            panic!("seed {seed}: {fault}");
        }
    }
    for kind in ["backfill", "promise kept", "at the limit", "reclaimed"] {
        assert!(tally.get(kind) >= Some(&5), "the histories hardly have {kind:?}: {tally:?}");
    }
}

/// Every third history is plain: one queue, one priority and no order, so nobody is ever overtaken.
fn follow(seed: u64, tally: &mut Tally) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let is_plain = seed.is_multiple_of(3);
    let has_queues = !is_plain && rng.u8(..4) > 0;
    let has_order = !is_plain && rng.bool();
    let settings = json!({
        "preemption": !is_plain && rng.bool(),
        "reservations": if rng.bool() { 1 } else { 8 },
        "reserve_after": if is_plain || rng.bool() { "0s" } else { "60s" },
        "order": if has_order { json!([{"plugin": "short-first"}]) } else { json!([]) },
    });
    let mut cluster = Cluster::new(fleet(&mut rng, has_queues), settings.clone());
    let mut promises = BTreeMap::new();
    let mut arrival = 0;
    let mut submitted = 0;
    while let Some(next) =
        cluster.next_end().into_iter().chain((submitted < JOBS).then_some(arrival)).min()
    {
        cluster.seconds = next;
        cluster.finish_jobs();
        let before = cluster.fleet.clone();
        cluster.changes.clear();
        // As on a busy server, a request may come before any pass has seen the room that was freed.
        if submitted < JOBS && next == arrival {
            cluster.try_submit(&submission(&mut rng, submitted, has_queues, is_plain)).unwrap();
            submitted += 1;
            arrival += rng.i64(1..30);
        }
        cluster.reconcile(true);

        let checked =
            check_changes(before, &cluster, tally).and_then(|()| check_settled(&cluster)).and_then(
                |()| if is_plain { check_promise(&cluster, &mut promises, tally) } else { Ok(()) },
            );
        checked.map_err(|fault| {
            let spec = json!(cluster.fleet.to_spec());
            format!("at {next} s under {settings}: {fault}\n{}\n{spec}", json!(cluster.changes))
        })?;
    }
    Ok(())
}

/// Replays a pass change by change.
fn check_changes(
    mut fleet: ScheduledFleet,
    cluster: &Cluster,
    tally: &mut Tally,
) -> Result<(), String> {
    let now = cluster.now();
    if cluster.changes.len() > 10 * JOBS {
        return Err("the pass goes round in circles".into());
    }
    for (index, change) in cluster.changes.iter().enumerate() {
        if let Change::Release(victim) = change
            && victim.reason.contains("for the guarantee")
            && !(index > 0 && matches!(cluster.changes[index - 1], Change::Release(_)))
        {
            *tally.entry("reclaimed").or_default() += 1;
            check_reclaim(
                &fleet.to_spec(),
                &victim.workload,
                &victim.reason,
                &cluster.changes[index..],
            )?;
        }
        fleet.apply(change.clone(), now).map_err(|error| error.to_string())?;
        if let Change::Allocate(allocation) = change {
            let spec = fleet.to_spec();
            check_limits(&spec, tally)?;
            check_backfill(&spec, &allocation.workload, &allocation.node, cluster, tally)?;
        }
    }
    if fleet.to_spec() != cluster.fleet.to_spec() {
        return Err("the log does not replay".into());
    }
    Ok(())
}

fn workload<'a>(spec: &'a FleetSpec, name: &str) -> &'a WorkloadSpec {
    spec.workloads.iter().find(|workload| workload.name == name).unwrap()
}

/// The thousandths that a queue and its children use.
fn used(spec: &FleetSpec, queue: &QueueSpec, resource: &str) -> u64 {
    let is_under = |name: &str| {
        let parent =
            spec.queues.iter().find(|other| other.name == name).and_then(|own| own.parent.as_ref());
        name == queue.name || parent == Some(&queue.name)
    };
    let running = spec.allocations.iter().map(|allocation| workload(spec, &allocation.workload));
    running.filter(|job| is_under(job.queue())).map(|job| job.request(resource).milli()).sum()
}

fn check_limits(spec: &FleetSpec, tally: &mut Tally) -> Result<(), String> {
    for queue in &spec.queues {
        for (resource, limit) in &queue.limit {
            let used = used(spec, queue, resource);
            *tally.entry("at the limit").or_default() += usize::from(used == limit.milli());
            if used > limit.milli() {
                return Err(format!("queue {} is over its limit of {resource}", queue.name));
            }
        }
    }
    Ok(())
}

/// For the first victim of an eviction: the claimant must be placed in the same pass, and a victim of
/// another queue must run on borrowed room.
fn check_reclaim(
    spec: &FleetSpec,
    victim: &str,
    reason: &str,
    rest: &[Change],
) -> Result<(), String> {
    let claimant = reason.trim_start_matches("preempted by ").split(',').next().unwrap();
    let is_placed =
        |change: &Change| matches!(change, Change::Allocate(new) if new.workload == claimant);
    if !rest.iter().any(is_placed) {
        return Err(format!("{victim} is evicted in vain"));
    }
    let victim = workload(spec, victim);
    let queue = spec.queues.iter().find(|queue| queue.name == victim.queue());
    let Some(queue) = queue.filter(|queue| !reason.ends_with(&queue.name)) else { return Ok(()) };
    let guaranteed = queue.guaranteed.get("cpu").map_or(0, |cores| cores.milli());
    if used(spec, queue, "cpu") <= guaranteed {
        return Err(format!("{} is evicted from within its guarantee", victim.name));
    }
    Ok(())
}

/// A job that was submitted after a holder, in the same queue and with no better claim, must leave
/// it the cores that it needs at its time.
fn check_backfill(
    spec: &FleetSpec,
    placed: &str,
    node: &str,
    cluster: &Cluster,
    tally: &mut Tally,
) -> Result<(), String> {
    let placed = workload(spec, placed);
    let end = cluster.now() + placed.duration.unwrap();
    for holder in &spec.workloads {
        let is_ahead = holder.queue() == placed.queue()
            && holder.priority() >= placed.priority()
            && holder.submitted_at < placed.submitted_at
            && (holder.priority() > placed.priority() || !cluster.policy.has_order());
        let replicas = holder.reservation.iter().filter(|name| *name == node).count() as u64;
        let Some(start) = holder.reservation_terms.starts_at.filter(|_| is_ahead && replicas > 0)
        else {
            continue;
        };
        *tally.entry("backfill").or_default() += 1;
        let needed = replicas * holder.request("cpu").milli();
        if end > start && free_cores_at(spec, node, start) < needed {
            return Err(format!("{} delays {} on {node}", placed.name, holder.name));
        }
    }
    Ok(())
}

fn free_cores_at(spec: &FleetSpec, node: &str, time: Timestamp) -> u64 {
    let mut free =
        spec.nodes.iter().find(|other| other.name == node).unwrap().capacity["cpu"].milli();
    for allocation in spec.allocations.iter().filter(|allocation| allocation.node == node) {
        let job = workload(spec, &allocation.workload);
        if allocation.placed_at.unwrap() + job.duration.unwrap() > time {
            free -= job.request("cpu").milli();
        }
    }
    free
}

/// A whole pass over the fleet as saved finds nothing that the incremental one passed over.
fn check_settled(cluster: &Cluster) -> Result<(), String> {
    let mut saved = ScheduledFleet::load(cluster.fleet.to_spec(), cluster.now()).unwrap();
    let mut more = Vec::new();
    let placer = Placer::new(&mut saved, &cluster.policy, cluster.now());
    placer.explaining(Explain::Best(0)).recording(&mut more).reconcile(true);
    if more.is_empty() { Ok(()) } else { Err(format!("a second pass makes {}", json!(more))) }
}

/// The oldest holder starts no later than it was first told, once it is the oldest.
fn check_promise(
    cluster: &Cluster,
    promises: &mut BTreeMap<String, Timestamp>,
    tally: &mut Tally,
) -> Result<(), String> {
    for (name, promised) in std::mem::take(promises) {
        if cluster.started.contains_key(&name) {
            *tally.entry("promise kept").or_default() += 1;
        } else if promised <= cluster.now() {
            return Err(format!("{name} has not started at {promised}"));
        } else {
            promises.insert(name, promised);
        }
    }
    let spec = cluster.fleet.to_spec();
    let holders = spec.workloads.iter().filter(|workload| !workload.reservation.is_empty());
    if let Some(oldest) = holders.min_by_key(|holder| holder.submitted_at) {
        let start = oldest.reservation_terms.starts_at;
        let start = start.ok_or_else(|| format!("{} has no time to start", oldest.name))?;
        promises.entry(oldest.name.clone()).or_insert(start);
    }
    Ok(())
}
