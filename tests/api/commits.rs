//! Asking for, declaring, scaling and deleting workloads.

use serde_json::{Value, json};

use crate::server::{Api, BY_HEAT, BY_LOAD, Server, eventually, in_parallel};
use crate::test_dir::{TestDir, each, nodes};

fn running(api: &Api) -> Vec<String> {
    let all = api.get("/v1/allocations");
    let named = |it: &Value| {
        format!(
            "{}/{}@{}",
            it["workload"].as_str().unwrap(),
            it["replica"],
            it["node"].as_str().unwrap()
        )
    };
    all["allocations"].as_array().unwrap().iter().map(named).collect()
}

#[test]
fn a_query_changes_nothing_and_answers_as_the_command_line_does() {
    let server = Server::start("");
    let (request, before) =
        ("workloads: [{name: web, count: 3, requests: {cpu: 3}}]", server.revision());
    let answer = server.ok("POST /v1/placements", request);
    let local = server.test_dir.pipe("place fleet.yaml - --json", request).exits(3).json();
    for field in ["placements", "unplaced", "workloads"] {
        assert_eq!(answer[field], local[field]);
    }
    assert_eq!(
        (&answer["policy"]["digest"], &answer["revision"]),
        (&local["policy"]["digest"], &json!(before))
    );
    assert_eq!((server.revision(), running(&server)), (before, vec![]));
}

#[test]
fn of_thirty_requests_for_32gi_on_one_70gi_node_exactly_two_commit() {
    for query in ["", "?pending=false"] {
        let server = Server::on(TestDir::new(), "");
        server.ok("PUT /v1/nodes/n", "capacity: {memory: 70Gi}");
        let placed = in_parallel(30, |index| {
            nodes(
                &server
                    .ok(&format!("PUT /v1/workloads/w{index}{query}"), "requests: {memory: 32Gi}"),
            )
            .len()
        });
        assert_eq!((placed.iter().sum::<usize>(), running(&server).len()), (2, 2));
        let stored = server.get("/v1/workloads")["workloads"].as_array().unwrap().len();
        assert_eq!(
            (stored, &server.get("/v1/nodes/n")["free"]["memory"]),
            (if query.is_empty() { 30 } else { 2 }, &json!("6Gi"))
        );
    }
}

#[test]
fn a_retried_request_places_nothing_twice_and_makes_no_revision() {
    let server = Server::start("");
    let before = server.revision();
    let answers = in_parallel(8, |_| {
        server.ok("PUT /v1/workloads/shop%2Fweb", "{count: 2, requests: {cpu: 1}}")
    });
    assert_eq!(answers.iter().map(|answer| nodes(answer).len()).sum::<usize>(), 2);
    assert!(
        answers.iter().all(|answer| answer["workloads"][0]["nodes"] == json!(["idle", "cold"]))
    );
    assert_eq!(
        (server.revision(), running(&server)),
        (before + 1, vec!["shop/web/0@idle".into(), "shop/web/1@cold".into()])
    );

    let read_back = server.send("GET /v1/workloads/shop%2Fweb", "").text;
    server.ok("PUT /v1/workloads/shop%2Fweb", read_back);
    assert_eq!(server.revision(), before + 1, "what GET returns can be PUT back");
}

#[test]
fn count_scales_both_ways_and_deleting_frees_room_for_what_is_pending() {
    let server = Server::start("");
    assert_eq!(
        nodes(&server.ok("PUT /v1/workloads/web", "{count: 2, requests: {cpu: 2}}")).len(),
        2
    );
    assert_eq!(nodes(&server.ok("PATCH /v1/workloads/web", "count: 4")).len(), 2);
    let waiting = server.ok("PUT /v1/workloads/late", "{count: 3, requests: {cpu: 2}}");
    assert_eq!(
        (each(&waiting["workloads"], "status"), waiting["unplaced"].as_array().unwrap().len()),
        (vec!["pending"], 3)
    );
    assert_eq!(
        server.get("/v1/workloads/late")["summary"],
        "0 of 3 placed; no node fits: not enough cpu (2 nodes)"
    );

    assert_eq!(
        each(&server.ok("PATCH /v1/workloads/web", "count: 3")["removed"], "reason"),
        ["the count is 3"]
    );
    eventually("one is placed", || server.get("/v1/workloads/late")["status"] == "partial");
    assert_eq!(server.ok("DELETE /v1/workloads/web", "")["removed"].as_array().unwrap().len(), 3);
    eventually("all are placed", || server.get("/v1/workloads/late")["status"] == "placed");
    server.send("DELETE /v1/workloads/web", "").is(404, "no workload named");
}

#[test]
fn a_workload_that_changes_keeps_the_replicas_that_still_belong() {
    let server = Server::start("--policy binpack");
    server.ok("PUT /v1/workloads/web", "{count: 2, requests: {cpu: 1}}");
    assert_eq!(server.ok("PATCH /v1/workloads/web", "requests: {cpu: 2}")["removed"], json!([]));

    let grown = server.ok("PATCH /v1/workloads/web", "requests: {cpu: 3}");
    assert!(each(&grown["removed"], "reason")[0].contains("needs 2 more cpu"));
    assert_eq!(running(&server), ["web/0@cold", "web/1@idle"]);

    server.ok("PATCH /v1/workloads/web?pending=false", "requests: {cpu: 5}");
    assert_eq!(
        running(&server),
        ["web/0@cold", "web/1@idle"],
        "a change that cannot be placed costs nothing"
    );
    server.ok(
        "PATCH /v1/workloads/web",
        "constraints: [{attribute: node.metric.temp, operator: '<', value: 0}]",
    );
    assert_eq!(running(&server).len(), 2, "a metric evicts nothing");
    server.ok("PATCH /v1/workloads/web", "constraints: [{attribute: zone, value: b}]");
    assert_eq!(running(&server), ["web/1@idle"]);
}

#[test]
fn a_growing_device_request_never_overbooks_a_device() {
    let server = Server::on(TestDir::new(), "");
    server.ok("PUT /v1/nodes/g", "devices: {gpu: 2}");
    server.ok("PUT /v1/workloads/w", "{count: 2, requests: {gpu: 0.5}}");
    server.ok("PATCH /v1/workloads/w", "requests: {gpu: 0.6}");
    let held: Vec<_> = server.get("/v1/allocations")["allocations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["devices"]["gpu"].clone())
        .collect();
    assert_eq!(held, [json!([0]), json!([1])]);
    assert_eq!(
        server.ok("PUT /v1/workloads/w", "count: 2")["removed"],
        json!([]),
        "giving up a device moves nothing"
    );
    assert_eq!(server.get("/v1/nodes/g")["used"]["gpu"], 0);
}

#[test]
fn pending_false_stores_only_what_fits_whole() {
    let server = Server::start("");
    let request = "workloads: [{name: big, priority: 90, count: 3, requests: {cpu: 3}}, {name: small, count: 2, requests: {cpu: 4}}]";
    let answer = server.ok("POST /v1/workloads?pending=false", request);
    assert_eq!(
        (each(&answer["workloads"], "status"), each(&answer["unplaced"], "workload")),
        (vec!["refused", "placed"], vec!["big"; 3])
    );
    assert_eq!(running(&server), ["small/0@idle", "small/1@cold"]);
    server.send("GET /v1/workloads/big", "").is(404, "");
}

#[test]
fn a_ttl_frees_the_room_unless_the_workload_is_declared_again() {
    let mut server = Server::start("");
    server.ok("PUT /v1/workloads/kept", "ttl: 1h");
    let first = server.get("/v1/workloads/kept")["expires_at"].clone();
    for index in 0..40 {
        server.ok(&format!("PUT /v1/workloads/job-{index}"), "{ttl: 1s, requests: {cpu: 100m}}");
    }
    server.ok("PUT /v1/workloads/kept", "ttl: 1h");
    server.crash_and_restart();
    eventually("the jobs expire", || {
        each(&server.get("/v1/workloads")["workloads"], "name") == ["kept"]
    });
    assert_ne!(server.get("/v1/workloads/kept")["expires_at"], first);
    assert_eq!(server.get("/v1/nodes/idle")["used"]["cpu"], 0);
}

#[test]
fn wait_answers_with_the_placements_once_there_is_room() {
    for query in ["wait=100s", "wait=100s&pending=false"] {
        let server = Server::start("");
        server.ok("PUT /v1/workloads/hog", "{at: [cold], requests: {cpu: 4}}");
        let timed_out =
            server.ok("PUT /v1/workloads/huge?wait=100ms&pending=false", "requests: {cpu: 9}");
        assert_eq!(each(&timed_out["workloads"], "status"), ["refused"]);

        let rows_scored = || {
            let metrics = server.send("GET /metrics", "").text;
            let counters = metrics.lines().filter(|it| it.starts_with("billet_scorer_rows_total"));
            counters.filter_map(|it| it.rsplit(' ').next()?.parse::<u64>().ok()).sum::<u64>()
        };
        let answer = std::thread::scope(|scope| {
            let before = rows_scored();
            let waiter = scope.spawn(|| {
                server.ok(&format!("PUT /v1/workloads/w?{query}"), "{count: 2, requests: {cpu: 4}}")
            });
            eventually("it has been tried while there was no room", || rows_scored() != before);
            assert!(!waiter.is_finished());
            server.ok("DELETE /v1/workloads/hog", "");
            waiter.join().unwrap()
        });
        assert_eq!(
            (nodes(&answer), each(&answer["workloads"], "status"), &answer["unplaced"]),
            (vec!["idle", "cold"], vec!["placed"], &json!([]))
        );
        assert_eq!(
            server.get(&format!("/v1/decisions/{}", each(&answer["placements"], "id")[1]))["node"],
            "cold"
        );
    }
}

#[test]
fn a_swap_during_a_wait_leaves_each_placement_its_own_policy() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_LOAD);
    server.ok("PUT /v1/workloads/hog", "{at: [cold], requests: {cpu: 4}}");
    let answer = std::thread::scope(|scope| {
        let waiter = scope
            .spawn(|| server.ok("PUT /v1/workloads/w?wait=100s", "{count: 2, requests: {cpu: 4}}"));
        crate::server::eventually("w is declared", || {
            server.send("GET /v1/workloads/w", "").status == 200
        });
        server.ok("PUT /v1/policies/default", BY_HEAT);
        server.ok("DELETE /v1/workloads/hog", "");
        waiter.join().unwrap()
    });
    let version = answer["policy"]["version"].as_u64().unwrap();
    assert_eq!(answer["placements"][0]["policy"]["version"], version - 1);
    assert_eq!(answer["placements"][1].get("policy"), None);
}

#[test]
fn a_policy_is_chosen_per_request_or_per_workload() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/heat", BY_HEAT);
    server.ok("PUT /v1/policies/binpack", BY_LOAD);
    let answer = server.ok("POST /v1/workloads", "{policy: heat, workloads: [{name: a}, {name: b, policy: binpack}, {name: c, policy: 'preset:binpack'}]}");
    assert_eq!(
        (nodes(&answer), &answer["policy"]["name"]),
        (vec!["cold", "idle", "cold"], &json!("heat"))
    );
    assert_eq!(each(&answer["placements"][2]["candidates"][0]["scores"], "scorer"), ["binpack"]);
    assert_eq!(
        nodes(&server.ok("PATCH /v1/workloads/a", "count: 2")),
        ["cold"],
        "the request's policy stays with the workload"
    );
    server.send("DELETE /v1/policies/heat", "").is(409, "workload \"a\" is placed by");
    server.send("PUT /v1/workloads/d", "policy: ./x.yaml").is(400, "no policy or preset");
}

#[test]
fn if_match_guards_against_a_lost_update() {
    let server = Server::start("");
    server.with("if-match", "*").send("PUT /v1/workloads/w", "{}").is(412, "does not exist");
    for (path, first, second) in [
        ("/v1/workloads/w", "count: 1", "count: 2"),
        ("/v1/nodes/n", "{}", "eligible: false"),
        ("/v1/policies/p", BY_LOAD, BY_HEAT),
    ] {
        let tag = server.send(&format!("PUT {path}"), first).header("etag").to_owned();
        assert_eq!(server.send(&format!("GET {path}"), "").header("etag"), tag);
        let guarded = server.with("if-match", &tag);
        guarded.ok(&format!("PUT {path}"), second);
        guarded.send(&format!("PUT {path}"), first).is(412, "the ETag is now");
        guarded.send(&format!("DELETE {path}"), "").is(412, "the ETag is now");
    }
}

#[test]
fn a_bad_request_says_why_and_changes_nothing() {
    let server = Server::start("");
    let before = server.revision();
    for (line, body, status, cause) in [
        ("PUT /v1/workloads/w", "", 400, "it is empty"),
        ("PUT /v1/workloads/w", "{\"cuont\": 1}", 400, "did you mean \"count\"?"),
        ("PUT /v1/workloads/w", "name: other", 400, "differs from \"w\" in the path"),
        ("PUT /v1/workloads/w", "count: 4000000000", 400, "over the limit"),
        ("PUT /v1/workloads/w", "source: nomad", 400, "set by mirroring"),
        ("PUT /v1/workloads/%0A", "{}", 400, "the name is empty"),
        ("PUT /v1/workloads/%FF", "{}", 400, "UTF-8"),
        ("PUT /v1/workloads/w?pendng=false", "{}", 400, "unknown field `pendng`"),
        ("PUT /v1/workloads/w?wait=1d", "{}", 400, "over the limit"),
        ("PATCH /v1/workloads/w", "count: 1", 404, "no workload named"),
        (
            "POST /v1/workloads",
            "workloads: [{name: a}, {name: b, requests: {cpu: 1E}}]",
            400,
            "(in workloads[1].requests.cpu)",
        ),
        ("POST /v1/workloads", "workloads: [{name: a}, {name: a}]", 400, "duplicate name"),
        (
            "POST /v1/workloads",
            "workloads: [{name: a, count: 100000}, {name: b}]",
            400,
            "replicas in one request",
        ),
        ("POST /v1/nodes", "nodes: [{name: a}, {name: b, reserved: {cpu: 1}}]", 400, "node \"b\""),
        ("GET /v1/allocations?limit=0", "", 400, "limit must be"),
        ("GET /v1/nothing", "", 404, "no such route"),
        ("DELETE /v1/placements", "", 405, "does not take that method"),
    ] {
        server.send(line, body).is(status, cause);
    }
    assert_eq!(server.revision(), before);
}

#[test]
fn mirrored_allocations_count_past_capacity_and_are_left_alone() {
    let server = Server::start("");
    let mirror = "allocations: [{workload: theirs, node: idle, requests: {cpu: 3}}, {workload: theirs, node: idle}]";
    assert_eq!(
        server.ok("PUT /v1/sources/nomad/allocations", mirror)["warnings"],
        json!(["existing allocations overbook idle (cpu)"])
    );
    let before = server.revision();
    server.ok(
        "PUT /v1/sources/nomad/allocations",
        server.send("GET /v1/sources/nomad/allocations", "").text,
    );
    assert_eq!(
        (server.revision(), server.get("/v1/sources")),
        (before, json!({"sources": [{"name": "nomad", "allocations": 2}]}))
    );

    assert_eq!(
        nodes(&server.ok("PUT /v1/workloads/ours", "{count: 2, requests: {cpu: 4}}")),
        ["cold"]
    );
    server.send("PUT /v1/workloads/theirs", "{}").is(409, "mirrored from \"nomad\"");
    server.send("DELETE /v1/workloads/theirs", "").is(409, "mirrored");
    server.send("PUT /v1/sources/other/allocations", mirror).is(409, "the name is taken");
    server
        .send("PUT /v1/sources/nomad/allocations", mirror.replace("idle}", "nowhere}"))
        .is(400, "no node named");
    assert_eq!(running(&server).len(), 3);

    server.ok("PUT /v1/sources/nomad/allocations", "allocations: []");
    eventually("ours takes the room", || running(&server) == ["ours/0@cold", "ours/1@idle"]);
}

#[test]
fn a_waiter_does_not_place_a_workload_under_the_policy_that_it_had_before() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/strict", "scorers: [{plugin: thermal, config: {limit: 0}}]");
    let answer = std::thread::scope(|scope| {
        let waiter = scope.spawn(|| server.ok("PUT /v1/workloads/w?wait=3s", "requests: {cpu: 9}"));
        eventually("it is waiting", || server.send("GET /v1/workloads/w", "").status == 200);
        server.ok("PUT /v1/workloads/w", "policy: strict");
        waiter.join().unwrap()
    });
    assert_eq!((nodes(&answer).len(), running(&server).len()), (0, 0));
}
