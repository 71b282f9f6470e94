//! Billet places as many replicas of a job as Nomad's `job plan` does.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Nomad, generate};
use crate::test_dir::each;

const NODES: usize = 6;
const RUNNING: usize = 2;
const PLANNED: usize = 8;
/// More than most jobs have room for, so that every node that takes the job adds to the total.
const COUNT: u32 = 30;

/// How many allocations Nomad would start for a job.
fn planned(nomad: &Nomad, job: &Value) -> u64 {
    let plan = nomad.call("POST /v1/job/planned/plan", job.clone());
    let Some(groups) = plan["Annotations"]["DesiredTGUpdates"].as_object() else { return 0 };
    let mut total = 0;
    for (group, updates) in groups {
        let mut failed = 0;
        // Only for a system job does Place leave out those that found no room.
        if job["Job"]["Type"] != "system"
            && let Some(more) = plan["FailedTGAllocs"][group]["CoalescedFailures"].as_u64()
        {
            failed = 1 + more;
        }
        total += updates["Place"].as_u64().unwrap().saturating_sub(failed);
    }
    total
}

/// Registers nodes and runs a few jobs on them. Returns the nodes' ids.
fn populate(nomad: &Nomad, rng: &mut Rng) -> Vec<String> {
    let mut ids = Vec::new();
    for number in 0..NODES {
        let node = generate::node(rng, &format!("n{number}"));
        nomad.register(&node);
        ids.push(node["ID"].as_str().unwrap().to_owned());
    }
    for number in 0..RUNNING {
        nomad.run(&generate::job(rng, &format!("running{number}"), 2));
    }
    let nodes: Vec<Value> = ids.iter().map(|id| nomad.get(&format!("/v1/node/{id}"))).collect();
    nomad.test_dir.write("nodes.json", json!(nodes).to_string());
    let mut allocations = nomad.get("/v1/allocations?resources=true");
    let is_here = |allocation: &Value| ids.iter().any(|id| allocation["NodeID"] == *id);
    allocations.as_array_mut().unwrap().retain(is_here);
    nomad.test_dir.write("allocations.json", allocations.to_string());
    ids
}

fn clear(nomad: &Nomad, nodes: &[String]) {
    for job in each(&nomad.get("/v1/jobs"), "ID") {
        nomad.call(&format!("DELETE /v1/job/{job}?purge=true"), Value::Null);
    }
    for id in nodes {
        nomad.call(&format!("POST /v1/node/{id}/purge"), Value::Null);
    }
}

#[test]
#[ignore = "needs Nomad"]
fn billet_places_as_many_as_nomad_plans() {
    let nomad = Nomad::start();
    nomad.call("POST /v1/node/pools", json!({"Name": "spare"}));
    // No scorer can change how many fit.
    nomad.test_dir.write("policy.yaml", "scorers: []");

    let mut totals = Vec::new();
    let mut disagreements = Vec::new();
    for seed in crate::seeds::seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let nodes = populate(&nomad, rng);
        for number in 0..PLANNED {
            let job = json!({"Job": generate::job(rng, "planned", COUNT), "Diff": true});
            let expected = planned(&nomad, &job);
            let line = "place nodes.json allocations.json - --policy policy.yaml --json";
            let answer = nomad.test_dir.pipe(line, &job.to_string()).json();
            let placed = answer["placements"].as_array().unwrap().len() as u64;
            let warnings = answer["warnings"].to_string();
            if placed != expected
                || warnings.contains("not modelled")
                || warnings.contains("unknown,")
            {
                disagreements.push(format!(
                    "seed {seed}, job {number}: Nomad places {expected}, and Billet {placed} with the \
                     warnings {warnings}\n{job}"
                ));
            }
            totals.push(expected);
        }
        clear(&nomad, &nodes);
    }
    let placing = totals.iter().filter(|&&total| total > 0).count();
    println!("{} jobs, of which Nomad places some of {placing}", totals.len());
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(BTreeSet::from_iter(&totals).len() > 1, "the jobs are too alike: {totals:?}");
}
