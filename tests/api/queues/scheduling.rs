//! Who goes next, and what those who wait are told.

use billet_engine::{Span, Timestamp};
use serde_json::{Value, json};

use super::{TEAMS, finish, serve, submit, workload};
use crate::server::{Api, eventually};
use crate::test_dir::each;

fn is_placed(api: &Api, name: &str) -> bool {
    workload(api, name)["status"] == "placed"
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn one_teams_eighty_jobs_do_not_all_run_before_anothers_first() {
    let server = serve(TEAMS, "");
    let job = |number| json!({"name": format!("red-{number:02}"), "queue": "red", "kind": "batch", "requests": {"cpu": 1}});
    let jobs: Vec<Value> = (0..80).map(job).collect();
    server.ok("POST /v1/workloads", json!({"workloads": jobs}).to_string());
    assert_eq!(submit(&server, "blue-00", "blue", 1, "1h")["position"], 1);

    let precedence = server.get("/v1/workloads/red-04/precedence?other=blue-00");
    assert_eq!(precedence["ahead"]["workload"], "blue-00");
    assert_eq!(precedence["decided_by"], "share");
    finish(&server, "red-00");
    eventually("blue has the room", || is_placed(&server, "blue-00"));
    assert_eq!(server.get("/v1/queues/red")["waiting"], 76);
}

#[test]
fn a_limit_holds_beside_idle_room_until_it_is_raised() {
    let server = serve(TEAMS, "");
    server.ok("PUT /v1/queues/red", "limit: {cpu: 2}");
    server.ok("PUT /v1/queues/crimson", "parent: red");
    assert_eq!(submit(&server, "first", "red", 2, "1h")["status"], "placed");
    let second = submit(&server, "second", "crimson", 1, "1h");
    assert!(second["status"] == "pending" && second["waits_for"] == "quota", "{second}");
    server.send("PATCH /v1/workloads/first", "requests: {cpu: 3}").is(409, "limit");
    let adoption = "{workloads: [{name: w, queue: red, requests: {cpu: 1}}], \
                    allocations: [{workload: w, node: n}]}";
    server.send("POST /v1/workloads", adoption).is(409, "limit");

    server.ok("PATCH /v1/queues/red", "limit: {cpu: 3}");
    eventually("the second runs", || is_placed(&server, "second"));
}

#[test]
fn a_team_that_returns_gets_its_guarantee_back_and_no_more() {
    let server = serve(TEAMS, "preemption: true");
    server.ok("PUT /v1/queues/blue", "guaranteed: {cpu: 2}");
    server.ok("PUT /v1/workloads/borrower", "{queue: red, count: 4, requests: {cpu: 1}}");
    let answer =
        server.ok("PUT /v1/workloads/owner", "{queue: blue, count: 3, requests: {cpu: 1}}");
    assert_eq!(each(&answer["removed"], "workload"), ["borrower", "borrower"]);
    for queue in ["red", "blue"] {
        assert_eq!(server.get(&format!("/v1/queues/{queue}"))["used"], json!({"cpu": 2}));
    }
}

#[test]
fn a_short_job_is_backfilled_beside_a_reservation_and_a_long_one_is_not() {
    let server = serve(TEAMS, "reserve_after: 0s");
    submit(&server, "running", "red", 2, "4h");
    submit(&server, "wide", "red", 4, "1h");
    eventually("room is reserved", || workload(&server, "wide")["reservation"] == json!(["n"]));

    let long = submit(&server, "long", "red", 1, "8h");
    assert!(long["status"] == "pending" && long["waits_for"] == "turn", "{long}");
    assert_eq!(submit(&server, "short", "red", 1, "30s")["status"], "placed");
    finish(&server, "short");
    finish(&server, "running");
    eventually("the wide job runs", || is_placed(&server, "wide"));
    assert!(!is_placed(&server, "long"));
}

#[test]
fn a_pending_workload_shows_its_position_and_start_wherever_it_is_reported() {
    let server = serve(TEAMS, "");
    submit(&server, "running", "red", 4, "4h");
    let began = time(&server.get("/v1/allocations")["allocations"][0]["placed_at"]);
    let is_number = |report: &Value, position: u32, hours: u32| {
        assert!(report["waits_for"] == "room" && report["position"] == position, "{report}");
        assert_eq!(time(&report["expected_start"]), began + Span::from_seconds(hours * 3600));
    };
    is_number(&submit(&server, "next", "red", 4, "1h"), 1, 4);
    let last = "{name: last, job: j, queue: red, requests: {cpu: 4}}";
    let asked = server.ok("POST /v1/placements", format!("workloads: [{last}]"));
    is_number(&asked["workloads"][0], 2, 5);
    is_number(&server.ok("PUT /v1/workloads/last?wait=10ms", last)["workloads"][0], 2, 5);
    is_number(&workload(&server, "last"), 2, 5);
    is_number(&server.get("/v1/jobs/j")["workloads"][0], 2, 5);

    submit(&server, "huge", "blue", 6, "1h");
    let listed = server.get("/v1/workloads?queue=red");
    assert_eq!(each(&listed["workloads"], "name"), ["last", "next", "running"]);
    is_number(&listed["workloads"][1], 1, 4);
    assert!(listed["workloads"][2]["waits_for"].is_null());
    let huge = workload(&server, "huge");
    assert_eq!(huge["nearest"], json!({"node": "n", "shortfall": {"cpu": 2}}));
    assert!(huge["expected_start"].is_null());

    server.send("GET /v1/workloads/next/precedence?other=running", "").is(409, "is not waiting");
    server.send("GET /v1/workloads/next/precedence?other=gone", "").is(404, "no workload named");
    server.send("GET /v1/workloads/next/precedence", "").is(400, "other");
}

#[test]
fn with_a_very_long_line_only_a_read_says_why_a_workload_waits() {
    let server = serve(TEAMS, "");
    submit(&server, "running", "red", 4, "4h");
    let job =
        |number| json!({"name": format!("job-{number}"), "queue": "red", "requests": {"cpu": 1}});
    let jobs: Vec<Value> = (0..5000).map(job).collect();
    let answer = server.ok("POST /v1/workloads", json!({"workloads": jobs}).to_string());
    assert!(answer["workloads"][0]["position"].is_number());
    assert!(submit(&server, "last", "red", 1, "1h")["position"].is_null());
    assert_eq!(workload(&server, "last")["position"], 5001);
}
