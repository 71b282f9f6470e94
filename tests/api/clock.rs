//! A server whose clock is an hour ahead, and is then corrected.

use std::process::Command;

use serde_json::json;

use crate::readings::score;
use crate::server::{BY_HEAT, FLEET, Server, eventually};
use crate::test_dir::TestDir;

/// Adds an hour to one process's wall clock while the file `ahead` exists in its folder.
const SHIM: &str = r#"
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && access("ahead", F_OK) == 0) time->tv_sec += 3600;
    return result;
}"#;

fn server_that_is_ahead(policy: &str) -> Server {
    let test_dir = TestDir::new()
        .with("shim.c", SHIM)
        .with("ahead", "")
        .with("f.yaml", FLEET)
        .with("p.yaml", policy);
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o", "shim.so", "shim.c"]).current_dir(test_dir.path(""));
    assert!(compiler.status().unwrap().success());
    let server =
        Server::with_env(test_dir, "f.yaml --policy p.yaml", &[("LD_PRELOAD", "./shim.so")]);
    let dated = server.get("/v1/nodes/idle")["metrics_at"].as_str().unwrap().parse().unwrap();
    assert!(billet_server::now() < dated, "the shim has no effect");
    server
}

fn correct(server: &Server) {
    std::fs::remove_file(server.test_dir.path("ahead")).unwrap();
}

#[test]
fn a_report_replaces_one_that_was_dated_by_a_clock_that_was_ahead() {
    let server = server_that_is_ahead(BY_HEAT);
    server.ok("POST /v1/metrics", "samples: [{selector: {zone: b}, metrics: {temp: 40}}]");
    correct(&server);
    server.ok("POST /v1/metrics", "samples: [{selector: {zone: b}, metrics: {temp: 99}}]");
    server.ok("PATCH /v1/nodes/cold", "{metrics: {temp: 98}, labels: {new: label}}");
    server.ok("PUT /v1/nodes/later", "labels: {zone: b}");
    assert_eq!(["idle", "cold", "later"].map(|node| score(&server, node)), [-99.0, -98.0, -99.0]);
}

#[test]
fn readings_age_and_timers_run_once_the_clock_is_corrected() {
    for restarts in [false, true] {
        let mut server = server_that_is_ahead(&format!("max_metric_age: 1s\n{BY_HEAT}"));
        server.ok("PUT /v1/workloads/w", "replace_after: 2s");
        let node = server.get("/v1/workloads/w")["nodes"][0].as_str().unwrap().to_owned();
        server.ok(&format!("PATCH /v1/nodes/{node}"), "status: down");
        if restarts {
            server.crash_and_restart();
        } else {
            correct(&server);
        }
        eventually("the replica is replaced", || {
            server.get("/v1/workloads/w")["nodes"] != json!([node])
        });
        eventually("the readings are stale", || {
            server.ask()["warnings"].to_string().contains("stale")
        });
    }
}
