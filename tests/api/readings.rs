//! What a server makes of telemetry that is impossible, old or averaged.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::server::{BY_HEAT, BY_LOAD, Server, eventually, stand_in};
use crate::test_dir::TestDir;

/// The first scorer's score for a node.
pub fn score(server: &Server, node: &str) -> Value {
    let request = json!({"workloads": [{"name": "asked", "at": [node]}]});
    let mut answer = server.ok("POST /v1/placements", request.to_string());
    answer["placements"][0]["candidates"][0]["scores"][0]["score"].take()
}

fn unix_seconds() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

/// A reply in which each series is a node and its value.
fn vector(at: f64, series: &[(&str, f64)]) -> Value {
    let series = series
        .iter()
        .map(|(node, value)| json!({"metric": {"node": node}, "value": [at, value.to_string()]}));
    json!({"status": "success", "data": {"result": series.collect::<Vec<_>>()}})
}

/// A server with the nodes `a` and `b`, once it has polled. `answer` is given each request's target.
fn polling(
    policy: &str,
    metrics: &str,
    answer: impl Fn(&str) -> Value + Send + Sync + 'static,
) -> Server {
    let api = stand_in(move |target, _| answer(target).to_string());
    let test_dir = TestDir::new()
        .with("f.yaml", "nodes: [{name: a, capacity: {cpu: 8}}, {name: b, capacity: {cpu: 8}}]")
        .with("p.yaml", policy)
        .with("feed.yaml", format!("{{url: 'http://{api}', every: 1s, metrics: {metrics}}}"));
    let server = Server::on(test_dir, "f.yaml --policy p.yaml --prometheus feed.yaml");
    eventually("it has polled", || server.send("GET /v1/feeds", "").text.contains("answered_at"));
    server
}

#[test]
fn an_impossible_reading_is_unknown_until_a_possible_one_comes() {
    let mut server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    for (line, body) in [
        ("POST /v1/metrics", "samples: [{node: idle, metrics: {temp: -128, cpu_load: 7}}]"),
        ("POST /v1/metrics", "samples: [{selector: {zone: b}, metrics: {temp: -128}}]"),
        ("PATCH /v1/nodes/idle", "metrics: {temp: -128}"),
        ("PATCH /v1/nodes/idle", "{metrics: {temp: -128}, labels: {new: label}}"),
        ("POST /v1/metrics?node=idle", r#"node_thermal_zone_temp{type="cpu-thermal"} -128"#),
    ] {
        server.ok("POST /v1/metrics", "samples: [{node: idle, metrics: {temp: 30}}]");
        assert_eq!(score(&server, "idle"), -30.0);
        server.send(line, body).is(200, "temp -128, which is impossible");
        assert_eq!((server.winner(), score(&server, "idle")), ("cold".to_owned(), Value::Null));
    }
    assert_eq!(server.get("/v1/heatmap?metric=temp")["cells"][1]["value"], Value::Null);
    let node = server.send("GET /v1/nodes/idle", "").is(200, "impossible").json();
    assert_eq!(node["metrics"], json!({"cpu_load": 7.0, "temp": -128.0}));
    server.terminate();
    server.crash_and_restart();
    let warning = server.ask()["warnings"][0].to_string();
    assert!(warning.contains("temp is impossible on 1 of 2 nodes (idle)"), "{warning}");
}

#[test]
fn one_broken_sensor_does_not_hide_the_good_ones() {
    let server = Server::start("");
    let scrape = r#"node_hwmon_chip_names{chip="c",chip_name="coretemp"} 1
node_hwmon_temp_celsius{chip="c",sensor="temp1"} 91234
node_hwmon_temp_celsius{chip="c",sensor="temp2"} 61
DCGM_FI_DEV_GPU_TEMP{gpu="0"} 2147483632
DCGM_FI_DEV_GPU_TEMP{gpu="1"} 66"#;
    server.send("POST /v1/metrics?node=cold", scrape).is(200, "a sensor reports temp 91234");
    let metrics = server.get("/v1/nodes/cold")["metrics"].take();
    assert_eq!(metrics, json!({"cpu_load": 60.0, "temp": 61.0, "gpu_temp": 66.0}));

    let server = polling(BY_HEAT, "{temp: {query: t, combine: mean}}", |_| {
        vector(unix_seconds(), &[("a", 60.0), ("a", -128.0), ("a", 70.0), ("b", 255.0)])
    });
    assert_eq!([score(&server, "a"), score(&server, "b")], [json!(-65.0), Value::Null]);
    server
        .send("GET /v1/feeds", "")
        .is(200, "temp -128, which is impossible (below -50) and is left out");
}

#[test]
fn an_outcome_counts_without_its_impossible_rise_in_temperature() {
    let server = Server::start("");
    for (name, rise) in [("up", 91_234), ("down", -173)] {
        server.ok(&format!("PUT /v1/workloads/{name}"), "kind: batch");
        let outcome = json!({"workload": name, "success": true, "temp_rise": rise});
        let reply = server.send("POST /v1/outcomes", outcome.to_string()).is(200, "impossible");
        assert_eq!(reply.json()["removed"][0]["workload"], name);
    }
    assert!(!server.get("/v1/fleet")["experience"].to_string().contains("temp_rise"));
}

#[test]
fn a_node_that_is_down_since_2099_loses_its_replicas_in_time() {
    let server = Server::start("");
    server.ok("PUT /v1/workloads/w", "replace_after: 1s");
    let down = "{status: down, status_since: 2099-01-01T00:00:00Z}";
    let first = server.send("PATCH /v1/nodes/idle", down).is(200, "in the future").json();
    eventually("the replica is replaced, though the node's agent repeats itself", || {
        assert_eq!(server.ok("PATCH /v1/nodes/idle", down)["status_since"], first["status_since"]);
        server.get("/v1/workloads/w")["nodes"] == json!(["cold"])
    });

    let mirrored = "{workload: x, node: cold, requests: {cpu: 1}, placed_at: 2099-01-01T00:00:00Z}";
    server.ok("PUT /v1/sources/s/allocations", format!("allocations: [{mirrored}]"));
    assert!(!server.get("/v1/fleet").to_string().contains("2099-"));
}

#[test]
fn what_was_placed_counts_until_the_window_of_an_average_covers_it() {
    for query in ["{query: 'rate(busy[1h])'}", "{query: 'busy:rate1h', window: 1h}"] {
        let polls = Arc::new(AtomicUsize::new(0));
        let counted = polls.clone();
        let server = polling(BY_LOAD, &format!("{{cpu_load: {query}}}"), move |target| {
            counted.fetch_add(usize::from(!target.contains("timestamp")), Ordering::Relaxed);
            vector(unix_seconds(), &[("a", 2.0), ("b", 2.0)])
        });
        server.ok("PUT /v1/workloads/w", "{at: [a], requests: {cpu: 4}}");
        let before = polls.load(Ordering::Relaxed);
        eventually("a later poll is in", || polls.load(Ordering::Relaxed) > before + 1);
        server.ok("PATCH /v1/nodes/a", "labels: {new: label}");
        let idle = score(&server, "a").as_f64().unwrap();
        assert!((48.0..50.0).contains(&idle), "{idle}");

        // An average that ends half a window after a placement shows half of it.
        for (minutes_ago, expected) in [(30, 73.0), (61, 98.0)] {
            let ms = (unix_seconds() as i64 - minutes_ago * 60) * 1000;
            let at = billet_engine::Timestamp::from_unix_ms(ms);
            let placed = json!({"workload": format!("x{minutes_ago}"), "node": "b", "requests": {"cpu": 4}, "placed_at": at});
            server
                .ok("PUT /v1/sources/s/allocations", json!({"allocations": [placed]}).to_string());
            assert_eq!(score(&server, "b").as_f64().unwrap().round(), expected);
        }
    }
}

#[test]
fn an_old_sample_is_stale_however_new_the_reply_and_its_warnings_are_shown() {
    let policy = format!("max_metric_age: 30s\n{BY_HEAT}");
    let server = polling(&policy, "{temp: {query: 'max by (node) (t)'}}", |target| {
        let now = unix_seconds();
        if target.contains("timestamp") {
            return vector(now, &[("a", now - 285.0), ("b", now)]);
        }
        let mut reply = vector(now, &[("a", 40.0), ("b", 60.0)]);
        reply["warnings"] = json!(["partial response: one store is away"]);
        reply
    });
    assert_eq!([score(&server, "a"), score(&server, "b")], [Value::Null, json!(-60.0)]);
    let warnings = server.get("/v1/feeds")["prometheus"][0]["warnings"].take();
    assert_eq!(warnings, json!(["partial response: one store is away"]));
    assert!(server.test_dir.read("log").contains("one store is away"));

    let server =
        polling(&policy, "{temp: {query: t}}", |_| vector(unix_seconds() - 285.0, &[("a", 40.0)]));
    let old_ms = (unix_seconds() as i64 - 285) * 1000;
    server.ok(
        "POST /v1/metrics?node=b",
        format!("node_thermal_zone_temp{{type=\"cpu-thermal\"}} 50 {old_ms}"),
    );
    assert_eq!(
        server.ask()["warnings"][0],
        "temp is stale (older than 30s) on 2 of 2 nodes, and counts as unknown there"
    );
}

#[test]
fn a_dcgm_scrape_names_its_host_in_either_case() {
    let server = Server::start("");
    for (label, temp) in [("Hostname", 61.0), ("hostname", 62.0)] {
        server.ok(
            "POST /v1/metrics",
            format!("DCGM_FI_DEV_GPU_TEMP{{gpu=\"0\",{label}=\"cold\"}} {temp}"),
        );
        assert_eq!(server.get("/v1/nodes/cold")["metrics"]["gpu_temp"], temp);
    }
}

#[test]
fn a_server_warns_of_a_policy_that_reads_a_metric_which_no_node_reports() {
    let server = Server::start("");
    let rule = "{attribute: node.metric.tmep, operator: '>', value: 80, veto: true}";
    server
        .test_dir
        .write("p.yaml", format!("scorers: [{{plugin: policy, config: {{rules: [{rule}]}}}}]"));
    for command in ["check", "apply"] {
        server.run(&format!("policy {command} p.yaml")).exits(0).says("did you mean \"temp\"?");
    }
}
