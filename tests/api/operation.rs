//! Overload, limits, metrics, logs and shutdown.

use std::io::{Read, Write};
use std::net::TcpStream;

use billet_fixtures::Fixture;
use serde_json::{Value, json};

use crate::server::{BY_HEAT, Server, eventually, in_parallel};
use crate::test_dir::each;

/// Spends most of its fuel on every call, and stays within the contract.
const DAWDLE: &str = "(loop (br_if 0 (i32.lt_u (local.tee $out (i32.add (local.get $out) (i32.const 1))) (i32.const 9000000))))";

/// No score for this input is kept, so it is called in every decision.
pub fn slow() -> Vec<u8> {
    Fixture { input: Some("pair.peers"), score: DAWDLE, ..Fixture::default() }.build()
}

#[test]
fn overload_is_refused_at_once_and_shuts_out_neither_rollback_nor_telemetry() {
    let server = Server::start("--queue 1");
    server.ok("PUT /v1/plugins/slow", slow());
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: slow}]");
    let committed = std::thread::scope(|scope| {
        // Under the slow policy, this keeps the writer busy for many seconds.
        let hog = scope.spawn(|| {
            server.ok("PUT /v1/workloads/w?explain=0", "{count: 2000, requests: {cpu: 1m}}")
        });
        eventually("the writer is busy", || {
            server.get("/v1/policies/default")["health"][0]["calls"].as_u64() > Some(5)
        });
        assert_eq!(
            server.send("PUT /v1/workloads/other", "{}").is(429, "too many").header("retry-after"),
            "1"
        );
        server.ok("POST /v1/metrics", "samples: [{node: idle, metrics: {temp: 5}}]");
        assert_eq!(server.get("/v1/nodes/idle")["metrics"]["temp"], 5.0);
        server.ok("POST /v1/policies/default/rollback", "");
        hog.join().unwrap()
    });
    assert_eq!(
        committed["policy"]["version"], 3,
        "the commit gave way, and ran again under the rollback"
    );
    assert_eq!(
        server.get("/v1/nodes/idle")["metrics"]["temp"],
        5.0,
        "the commit did not undo the sample"
    );

    let statuses = in_parallel(8, |_| {
        server.send("POST /v1/placements", "workloads: [{name: q, count: 2000}]").status
    });
    assert!(
        statuses.contains(&200)
            && statuses.contains(&429)
            && statuses.iter().all(|it| [200, 429].contains(it)),
        "{statuses:?}"
    );
}

/// Sends the bytes, and returns all that comes back before the server hangs up.
fn raw(server: &Server, request: &str) -> String {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(90))).unwrap();
    let mut reply = String::new();
    stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply)).unwrap();
    reply
}

#[test]
fn a_huge_or_stalled_request_is_cut_off() {
    let server = Server::start("");
    let head = "POST /v1/placements HTTP/1.1\r\nhost: localhost\r\n";
    let requests = [
        format!("{head}content-length: 99000000\r\n\r\n"),
        format!("{head}content-length: 9\r\n\r\n{{"),
        head.to_owned(),
    ];
    let replies = in_parallel(3, |index| raw(&server, &requests[index]));
    assert!(
        replies[0].starts_with("HTTP/1.1 413")
            && replies[1].starts_with("HTTP/1.1 408")
            && !replies[2].contains("200"),
        "{replies:?}"
    );
    assert_eq!(server.winner(), "idle");
}

#[test]
fn metrics_count_each_scorers_work() {
    let server = Server::start("");
    server.ok("PUT /v1/nodes/silent", "{}");
    server.ok(
        "PUT /v1/policies/default",
        r#"scorers: [{plugin: thermal, name: 'he"at', config: {limit: 50}}]"#,
    );
    server.ask();
    server.ok("PUT /v1/workloads/w", "requests: {cpu: 99}");
    let text = server.send("GET /metrics", "").text;
    let value = |series: &str| {
        text.lines()
            .find_map(|line| line.strip_prefix(series)?.trim().parse::<f64>().ok())
            .expect(series)
    };
    let scorer = |metric: &str| {
        value(&format!(r#"billet_scorer_{metric}{{policy="default",scorer="he\"at",role="live"}}"#))
    };
    assert_eq!(
        [
            "seconds_count",
            "rows_total",
            "vetoes_total",
            "unknowns_total",
            "faults_total",
            "suspended"
        ]
        .map(scorer),
        [1.0, 3.0, 1.0, 1.0, 0.0, 0.0]
    );
    assert!(scorer("fuel_total") > 0.0);
    assert_eq!(
        ["billet_nodes ", "billet_pending_replicas ", "billet_policy_version{policy=\"default\"}"]
            .map(value),
        [3.0, 1.0, 2.0]
    );
    assert_eq!(
        value(
            r#"billet_request_seconds_count{method="PUT",route="/v1/workloads/{name}",status="200"}"#
        ),
        1.0
    );
}

#[test]
fn a_rollback_does_not_wait_for_the_long_commit_that_is_next_in_line() {
    let server = Server::start("");
    server.ok("PUT /v1/plugins/slow", slow());
    server.ok("PUT /v1/policies/slow", "scorers: [{plugin: slow}]");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    let calls = || server.get("/v1/policies/slow")["health"][0]["calls"].as_u64().unwrap();
    let api = server.api.clone();
    // It stays slow after the rollback, and is still running when the test ends.
    let hog = std::thread::spawn(move || {
        api.attempt("PUT /v1/workloads/w?explain=0", "{count: 90000, policy: slow}").is_ok()
    });
    eventually("the writer is busy", || calls() > 5);
    server.ok("POST /v1/policies/default/rollback", "");
    let (winner, at_rollback) = (server.winner(), calls());
    eventually("the commit has started over", || calls() > at_rollback + 5);
    assert_eq!((winner.as_str(), hog.is_finished()), ("idle", false));
}

#[test]
fn shutdown_answers_the_waiting_and_ends_the_streams() {
    let mut server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    let (api, stream) = (server.api.clone(), server.stream("/v1/events"));
    let waiter =
        std::thread::spawn(move || api.ok("PUT /v1/workloads/w?wait=10m", "requests: {cpu: 99}"));
    eventually("it is waiting", || server.send("GET /v1/workloads/w", "").status == 200);
    assert_eq!(server.terminate(), Some(0));
    assert_eq!(each(&waiter.join().unwrap()["workloads"], "status"), ["pending"]);
    stream.for_each(drop);

    let log: Value = server
        .test_dir
        .read("log")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_eq!(
        each(&log, "message"),
        ["activated a policy", "listening", "activated a policy", "shutting down"]
    );
    assert_eq!((&log[2]["by"], &log[2]["version"]), (&json!("local"), &json!(2)));
}
