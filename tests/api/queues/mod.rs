//! Teams' queues on a server.

mod commands;
mod confinement;
mod declaring;
mod keeping;
mod scheduling;

use serde_json::{Value, json};

use crate::server::{Api, Server};
use crate::test_dir::TestDir;

/// One node with 4 CPUs, and two teams of equal weight.
const TEAMS: &str = "nodes: [{name: n, capacity: {cpu: 4}}]
queues: [{name: red}, {name: blue}]";

/// A server with the fleet `fleet`, whose policy has no scorers and the fields in `settings`.
fn serve(fleet: &str, settings: &str) -> Server {
    let policy = format!("{{scorers: [], {settings}}}");
    let test_dir = TestDir::new().with("fleet.yaml", fleet).with("policy.yaml", policy);
    Server::on(test_dir, "fleet.yaml --policy policy.yaml")
}

/// Declares a batch job, and returns its report.
#[track_caller]
fn submit(api: &Api, name: &str, queue: &str, cpu: u32, duration: &str) -> Value {
    let job =
        json!({"kind": "batch", "queue": queue, "requests": {"cpu": cpu}, "duration": duration});
    let answer = api.ok(&format!("PUT /v1/workloads/{name}"), job.to_string());
    let mut reports = answer["workloads"].as_array().unwrap().iter();
    reports.find(|report| report["name"] == name).unwrap().clone()
}

#[track_caller]
fn finish(api: &Api, name: &str) {
    api.ok("POST /v1/outcomes", json!({"workload": name, "success": true}).to_string());
}

#[track_caller]
fn workload(api: &Api, name: &str) -> Value {
    api.get(&format!("/v1/workloads/{name}"))
}
