//! Declaring, reading and deleting queues, and what they admit.

use serde_json::json;

use super::{TEAMS, serve, submit};
use crate::test_dir::each;

const RESEARCH: &str = "{weight: 2, guaranteed: {cpu: 2}, limit: {cpu: 3}, max_priority: 80, \
                        policies: [default, gpu]}";

#[test]
fn a_queue_reads_back_as_declared_and_can_be_put_back() {
    let server = serve(TEAMS, "");
    server.ok("PUT /v1/queues/research", RESEARCH);
    server.ok("PUT /v1/queues/vision", "parent: research");
    submit(&server, "first", "vision", 2, "1h");
    submit(&server, "second", "vision", 2, "1h");

    let research = server.get("/v1/queues/research");
    for (field, expected) in [
        ("name", json!("research")),
        ("weight", json!(2.0)),
        ("guaranteed", json!({"cpu": 2})),
        ("limit", json!({"cpu": 3})),
        ("max_priority", json!(80)),
        ("policies", json!(["default", "gpu"])),
        ("used", json!({"cpu": 2})),
        ("share", json!(0.5)),
        ("waiting", json!(1)),
    ] {
        assert_eq!(research[field], expected, "{field}");
    }
    let listed = server.get("/v1/queues");
    assert_eq!(each(&listed["queues"], "name"), ["blue", "default", "red", "research", "vision"]);

    for path in ["queues/research", "queues/vision", "queues/default", "workloads/second"] {
        let before = server.send(&format!("GET /v1/{path}"), "");
        let after = server.send(&format!("PUT /v1/{path}"), &before.text).is(200, "");
        assert_eq!(after.header("etag"), before.header("etag"), "{path}");
    }
    let patched = server.ok("PATCH /v1/queues/research", "{limit: null, weight: 3}");
    assert_eq!(patched["guaranteed"], json!({"cpu": 2}));
    assert!(patched["limit"].is_null() && patched["weight"] == 3.0);
}

#[test]
fn bad_input_is_refused_and_changes_nothing() {
    let server = serve(TEAMS, "");
    server.ok("PUT /v1/queues/research", RESEARCH);
    server.ok("PUT /v1/queues/vision", "parent: research");
    submit(&server, "job", "vision", 1, "1h");
    let revision = server.revision();
    let half_bad = "queues: [{name: fine}, {name: lost, parent: nowhere}]";
    let circle = "queues: [{name: a, parent: b}, {name: b, parent: a}]";
    let mirrored = "{workloads: [{name: m, queue: gone}], allocations: [{workload: m, node: n}]}";
    let handed_down = "{policy: cool, workloads: [{name: w, queue: vision}]}";
    for (line, body, status, says) in [
        ("PUT /v1/queues/research", "parent: vision", 400, "research → vision → research"),
        ("PUT /v1/queues/own", "parent: own", 400, "cycle"),
        ("PUT /v1/queues/new", "parent: reserch", 400, "did you mean \"research\"?"),
        ("PUT /v1/queues/new", "{guaranteed: {cpu: 2}, limit: {cpu: 1}}", 400, "above its limit"),
        ("PATCH /v1/queues/vision", "guaranteed: {cpu: 4}", 400, "under \"research\""),
        ("PUT /v1/queues/new", "weight: 0", 400, "the weight is 0"),
        ("PUT /v1/queues/new", "wieght: 2", 400, "did you mean \"weight\"?"),
        ("PUT /v1/queues/new", "name: other", 400, "differs"),
        ("POST /v1/queues", half_bad, 400, "queue \"lost\""),
        ("POST /v1/queues", circle, 400, "a → b → a"),
        ("POST /v1/queues", "queues: [{name: a}, {name: a}]", 400, "duplicate"),
        ("GET /v1/queues/vison", "", 404, "did you mean \"vision\"?"),
        ("PATCH /v1/queues/gone", "{}", 404, "no queue named"),
        ("DELETE /v1/queues/gone", "", 404, "no queue named"),
        ("DELETE /v1/queues/vision", "", 409, "has 1 workload"),
        ("DELETE /v1/queues/research", "", 409, "has 1 queue"),
        ("DELETE /v1/queues/default", "", 409, "always exists"),
        ("GET /v1/workloads?queue=gone", "", 400, "no queue named"),
        ("PUT /v1/workloads/w", "queue: vison", 400, "did you mean \"vision\"?"),
        ("POST /v1/placements", "workloads: [{name: w, queue: gone}]", 400, "no queue named"),
        ("PUT /v1/sources/s/allocations", mirrored, 400, "workload \"m\": there is no queue"),
        ("PUT /v1/workloads/w", "{queue: vision, priority: 81}", 400, "at most 80"),
        ("PUT /v1/workloads/w?policy=cool", "queue: vision", 400, "not allow the policy"),
        ("POST /v1/workloads", handed_down, 400, "not allow the policy"),
        ("POST /v1/placements", handed_down, 400, "not allow the policy"),
    ] {
        server.send(line, body).is(status, says);
    }
    assert_eq!(server.revision(), revision);
}

#[test]
fn writes_follow_etags_and_show_in_the_events() {
    let server = serve(TEAMS, "");
    let start = server.revision();
    let create = server.with("if-none-match", "*");
    let made = create.send("PUT /v1/queues/green", "{}").is(200, "");
    create.send("PUT /v1/queues/green", "{}").is(412, "it exists");
    let guarded = server.with("if-match", made.header("etag"));
    guarded.ok("PATCH /v1/queues/green", "weight: 2");
    guarded.send("DELETE /v1/queues/green", "").is(412, "does not match");
    server.ok("DELETE /v1/queues/green", "");
    let events = server.send(&format!("GET /v1/events?after={start}&follow=false"), "");
    events.is(200, r#""put_queue":{"name":"green"}"#).is(200, r#""remove_queue":"green""#);
}

#[test]
fn a_tree_is_declared_in_any_order_and_can_shrink_in_one_request() {
    let server = serve(TEAMS, "");
    for (cpu, field) in [(4, "added"), (2, "changed"), (2, "unchanged")] {
        let queues = json!({"queues": [
            {"name": "child", "parent": "top", "guaranteed": {"cpu": cpu}},
            {"name": "top", "limit": {"cpu": cpu}},
        ]});
        assert_eq!(server.ok("POST /v1/queues", queues.to_string())[field], 2, "{field}");
    }
}

#[test]
fn settings_that_cannot_work_as_meant_draw_warnings() {
    let server = serve(TEAMS, "");
    submit(&server, "job", "red", 3, "1h");
    for (body, says) in [
        ("limit: {cpus: 1}", "which no node has; did you mean"),
        ("guaranteed: {cpu: 9}", "the fleet has 4"),
        ("limit: {cpu: 2}", "uses 3 cpu, over its limit of 2"),
    ] {
        server.send("PUT /v1/queues/red", body).is(200, says);
    }
}

#[test]
fn a_policy_can_be_changed_after_a_recent_requests_queue_has_gone() {
    let server = serve(TEAMS, "");
    submit(&server, "job", "red", 1, "1h");
    server.ok("DELETE /v1/workloads/job", "");
    server.ok("DELETE /v1/queues/red", "");
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: load}]");
}

#[test]
fn the_metrics_show_each_queue_while_it_exists() {
    let server = serve(TEAMS, "");
    server.ok("PUT /v1/queues/red", "{weight: 3, guaranteed: {cpu: 1}, limit: {cpu: 2}}");
    submit(&server, "runs", "red", 2, "1h");
    submit(&server, "waits", "red", 1, "1h");
    submit(&server, "other", "default", 1, "1h");
    let scrape = server.send("GET /metrics", "").text;
    for line in [
        r#"billet_queue_used{queue="red",resource="cpu"} 2.0"#,
        r#"billet_queue_guaranteed{queue="red",resource="cpu"} 1.0"#,
        r#"billet_queue_limit{queue="red",resource="cpu"} 2.0"#,
        r#"billet_queue_share{queue="red"} 0.5"#,
        r#"billet_queue_fair_share{queue="red"} 0.75"#,
        r#"billet_queue_waiting_workloads{queue="red"} 1.0"#,
        r#"billet_queue_oldest_wait_seconds{queue="blue"} 0.0"#,
    ] {
        assert!(scrape.contains(line), "no {line} in {scrape}");
    }
    server.ok("DELETE /v1/queues/blue", "");
    assert!(!server.send("GET /metrics", "").text.contains("blue"));
}
