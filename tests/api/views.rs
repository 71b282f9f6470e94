//! The routes that the console leans on. `tests/console` drives the console itself.

use serde_json::json;

use crate::server::{BY_HEAT, Server};
use crate::test_dir::{each, nodes};

#[test]
fn other_weights_change_one_answer_and_leave_no_trace() {
    let server = Server::start("--policy cool");
    server.ok("PUT /v1/policies/default/shadow", BY_HEAT);
    let ask = |weights| {
        server.send(
            "POST /v1/placements",
            format!("{{workloads: [{{name: w}}], weights: {weights}}}"),
        )
    };
    let answer = ask("{thermal: 3}").json();
    assert_eq!((nodes(&answer), &answer["placements"][0]["total"]), (vec!["cold"], &json!(-80.0)));
    assert!(answer["policy"]["version"].is_null());
    ask("{therml: 1}").is(400, "did you mean \"thermal\"");
    ask("{load: -1}").is(400, "the weight of load");
    let why = server.ok(
        "POST /v1/why",
        "{workload: w, node: cold, workloads: [{name: w, policy: default}], weights: {load: 0}}",
    );
    assert_eq!(why["outcome"], "won");

    assert_eq!(server.ok("POST /v1/policies/default/diff", "{}")["requests"], 0);
    let live = server.ask();
    assert!(nodes(&live) == ["idle"] && live["policy"]["digest"] != answer["policy"]["digest"]);
}

#[test]
fn the_heat_map_has_fresh_readings_or_the_fullest_resource() {
    let server = Server::start("");
    server.ok("PUT /v1/nodes/old", "{metrics: {temp: 50}, metrics_at: 2020-01-01T00:00:00Z}");
    server.ok("PUT /v1/workloads/w", "{at: [cold], requests: {cpu: 1, memory: 6Gi}}");
    let column = |query: &str, field: &str| {
        let cells = server.get(&format!("/v1/heatmap?{query}"))["cells"].take();
        cells.as_array().unwrap().iter().map(|it| it[field].clone()).collect::<serde_json::Value>()
    };
    assert_eq!(column("metric=temp", "value"), json!([40.0, 70.0, null]));
    assert_eq!(column("", "value"), json!([75.0, 0.0, null]));
    assert_eq!(column("by=zone&after=cold", "group"), json!(["b", null]));
}

#[test]
fn only_workloads_that_lack_something_are_listed_as_pending() {
    let server = Server::start("");
    let workloads = "[{name: a, requests: {cpu: 9}}, {name: b}, {name: c, kind: system}, {name: d, count: 3, requests: {cpu: 4}}]";
    server.ok("POST /v1/workloads", format!("workloads: {workloads}"));
    assert_eq!(each(&server.get("/v1/workloads?pending")["workloads"], "name"), ["a", "d"]);
    assert_eq!(each(&server.get("/v1/workloads?pending&after=a")["workloads"], "name"), ["d"]);
}

#[test]
fn every_file_of_the_console_is_built_in() {
    let (server, folder) =
        (Server::start(""), crate::test_dir::checkout().join("host/server/console"));
    let names = std::fs::read_dir(&folder)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|it| !it.ends_with(".ts") && !it.ends_with(".json")) {
        let reply = server.send(&format!("GET /console/{name}"), "").is(200, "");
        assert_eq!(reply.text, std::fs::read_to_string(folder.join(&name)).unwrap());
    }
    let page = server.send("GET /", "").is(200, "<title>Billet</title>");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
}
