//! Past decisions, and the stream of changes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::server::{BY_HEAT, Server, eventually};
use crate::test_dir::each;

fn commits(lines: impl Iterator<Item = String>) -> impl Iterator<Item = Value> {
    lines.filter_map(|line| {
        line.strip_prefix("data: ").map(|data| serde_json::from_str(data).unwrap())
    })
}

#[test]
fn a_decision_keeps_its_explanation_version_and_digests() {
    let mut server = Server::start("--keep-decisions 3");
    let first = server.ok("PUT /v1/workloads/a", "{}");
    let policy = server.ok("PUT /v1/policies/default", BY_HEAT);
    let second = server.ok("PUT /v1/workloads/b?explain=0", "{}");
    server.crash_and_restart();

    let stored = |answer: &Value| {
        server.send(&format!("GET /v1/decisions/{}", each(&answer["placements"], "id")[0]), "")
    };
    assert_eq!(stored(&first).json()["candidates"], first["placements"][0]["candidates"]);
    let (decision, thermal) = (stored(&second).json(), server.get("/v1/plugins/thermal"));
    assert_eq!(
        decision["policy"],
        json!({"name": "default", "version": 2, "digest": policy["digest"]})
    );
    assert_eq!(
        (&decision["plugins"], &decision["candidates"][0]["scores"][0]["reason"]),
        (&json!({"thermal": thermal["digest"]}), &json!("40 °C"))
    );

    let at = decision["at"].as_str().unwrap();
    for (query, expected) in [
        ("", "ba"),
        ("node=idle", "a"),
        ("workload=b", "b"),
        ("policy=default&version=1", "a"),
        (&format!("since={at}"), "b"),
        ("until=2020-01-01T00:00:00Z", ""),
    ] {
        assert_eq!(
            each(&server.get(&format!("/v1/decisions?{query}"))["decisions"], "workload").concat(),
            expected,
            "{query}"
        );
    }
    server.ok("PUT /v1/workloads/c", "count: 2");
    stored(&first).is(404, "only the latest are kept");
    stored(&second).is(200, "");
}

#[test]
fn an_agent_that_follows_the_events_knows_what_runs_where() {
    let server = Server::start("");
    let start = server.revision();
    server.ok("PUT /v1/workloads/a", "count: 3");
    let live = commits(server.stream(&format!("/v1/events?after={start}")));
    server.ok("PATCH /v1/workloads/a", "count: 2");
    server.ok("PUT /v1/workloads/b", "{}");
    server.ok("DELETE /v1/nodes/idle?force", "");
    server.ok("DELETE /v1/workloads/b", "");
    eventually("a is whole again", || server.get("/v1/workloads/a")["status"] == "placed");

    let (last, mut known) = (server.revision(), BTreeMap::new());
    for (commit, revision) in live.take((last - start) as usize).zip(start + 1..) {
        assert_eq!(commit["revision"], revision);
        for change in commit["changes"].as_array().unwrap() {
            let key = |it: &Value| (it["workload"].to_string(), it["replica"].to_string());
            if let Some(it) = change.get("allocate") {
                assert_eq!(known.insert(key(it), it.clone()), None);
            } else if let Some(it) = change.get("release") {
                assert_eq!(known.remove(&key(it)).unwrap()["node"], it["node"]);
            }
        }
    }
    assert_eq!(
        json!(known.into_values().collect::<Vec<_>>()),
        server.get("/v1/allocations")["allocations"]
    );

    let resumed = server
        .with("last-event-id", &(last - 1).to_string())
        .send("GET /v1/events?after=0&follow=false", "");
    assert_eq!(
        commits(resumed.is(200, &format!("id: {last}\n")).text.lines().map(Into::into)).count(),
        1
    );
    server.send(&format!("GET /v1/events?after={}", last + 1), "").is(409, "some other store");
}

#[test]
fn a_servers_history_replays_as_a_trace() {
    let server = Server::start("");
    server.ok("PUT /v1/workloads/web", "{count: 2, requests: {cpu: 1}}");
    server.ok("PUT /v1/workloads/once", "{kind: batch, requests: {cpu: 2}}");
    server.ok("POST /v1/outcomes", "{workload: once, success: false}");
    server.ok("PATCH /v1/workloads/web", "{count: 3}");
    server.ok(
        "PUT /v1/sources/other/allocations",
        "allocations: [{workload: theirs, node: idle, requests: {cpu: 1}}]",
    );
    server.run("export --out now.yaml").exits(0);
    server.run("export --history --out history").exits(0);
    server.test_dir.write("events", server.send("GET /v1/events?oldest&follow=false", "").text);
    for trace in ["history", "events"] {
        let run =
            server.test_dir.run(&format!("simulate now.yaml --trace {trace} --json --each-job"));
        let report = run.exits(0).says("the trace replaces 3 workloads").json();
        let jobs = &report["policies"][0]["runs"][0]["jobs"];
        assert_eq!(crate::test_dir::each(jobs, "name"), ["web", "once", "web#2", "theirs"]);
        assert_eq!(jobs[0]["end_s"], jobs[2]["arrival_s"]);
    }
}
