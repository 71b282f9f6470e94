//! A real Prometheus, scraping made-up exporters.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Instant, UNIX_EPOCH};

use billet_engine::spec::NodeSpec;

use super::{Peer, free_port};
use crate::readings::score;
use crate::server::{BY_HEAT, Server, eventually, stand_in};
use crate::test_dir::TestDir;

/// Its CPU is a quarter busy, and its Wi-Fi chip is hotter than anything else. One sensor
/// of the CPU and one of a GPU are broken.
fn exporter(temp: Arc<AtomicU32>) -> String {
    let started = Instant::now();
    stand_in(move |_, _| {
        let (busy, temp) =
            (1000.0 + 0.25 * started.elapsed().as_secs_f64(), temp.load(Ordering::Relaxed));
        format!(
            r#"node_cpu_seconds_total{{cpu="0",mode="idle"}} {}
node_cpu_seconds_total{{cpu="0",mode="user"}} {busy}
node_hwmon_chip_names{{chip="cpu0",chip_name="k10temp"}} 1
node_hwmon_chip_names{{chip="phy0",chip_name="iwlwifi"}} 1
node_hwmon_temp_celsius{{chip="cpu0",sensor="temp1"}} {temp}
node_hwmon_temp_celsius{{chip="cpu0",sensor="temp2"}} 20
node_hwmon_temp_celsius{{chip="cpu0",sensor="temp3"}} 91234
node_hwmon_temp_celsius{{chip="phy0",sensor="temp1"}} 99
DCGM_FI_DEV_GPU_TEMP{{gpu="0"}} 50
DCGM_FI_DEV_GPU_TEMP{{gpu="1"}} 66
DCGM_FI_DEV_GPU_TEMP{{gpu="2"}} 2147483632
"#,
            3.0 * busy
        )
    })
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_changes_a_placement_and_without_it_metrics_go_unknown() {
    let (port, temps) = (free_port(), [40, 60].map(|it| Arc::new(AtomicU32::new(it))));
    let [a, b] = temps.clone().map(exporter);
    let targets = format!(
        "[{{targets: ['{a}'], labels: {{node: a}}}}, {{targets: ['{b}'], labels: {{instance: 'b.example.com:9100'}}}}]"
    );
    let test_dir = TestDir::new()
        .with("fleet.yaml", "nodes: [{name: a}, {name: b}]")
        .with("policy.yaml", format!("max_metric_age: 4s\n{BY_HEAT}"))
        .with("feed.yaml", format!("{{url: 'http://127.0.0.1:{port}', every: 1s}}"))
        .with("prometheus.yml", format!("scrape_configs: [{{job_name: nodes, scrape_interval: 1s, static_configs: {targets}}}]"));
    let prometheus = Peer::start(
        &test_dir,
        &format!("prometheus --config.file prometheus.yml --web.listen-address 127.0.0.1:{port}"),
    );
    let server = Server::on(test_dir, "fleet.yaml --policy policy.yaml --prometheus feed.yaml");

    let metrics = |node: &str| server.get(&format!("/v1/nodes/{node}"))["metrics"].take();
    eventually("every metric has come", || {
        ["a", "b"].iter().all(|it| metrics(it).as_object().is_some_and(|it| it.len() == 3))
    });
    assert_eq!((&metrics("b")["temp"], &metrics("b")["gpu_temp"]), (&60.0.into(), &66.0.into()));
    assert_eq!(metrics("a")["cpu_load"].as_f64().unwrap().round(), 25.0);
    assert_eq!(server.winner(), "a");
    server.send("GET /v1/feeds", "").is(200, "temp 91234, which is impossible");
    temps[0].store(80, Ordering::Relaxed);
    eventually("the other node wins", || server.winner() == "b");

    drop(prometheus);
    eventually("the temperatures are unknown", || {
        server.ask()["warnings"][0]
            .as_str()
            .is_some_and(|it| it.starts_with("temp is stale (older than 4s) on 2 of 2"))
    });
    assert!(server.ask()["placements"][0]["candidates"][0]["scores"][0]["score"].is_null());
    assert_eq!(metrics("a")["temp"], 80.0);
    server.send("GET /v1/feeds", "").is(200, "cannot reach");
}

#[test]
#[ignore = "needs prometheus"]
fn samples_are_as_old_as_their_scrape_and_a_rate_does_not_hide_a_placement() {
    let port = free_port();
    let stopped_ms = UNIX_EPOCH.elapsed().unwrap().as_millis() - 200_000;
    let stuck = stand_in(move |_, _| {
        format!("DCGM_FI_DEV_GPU_TEMP 40 {stopped_ms}\nrare 1 {}\n", stopped_ms - 200_000)
    });
    let live = exporter(Arc::new(AtomicU32::new(60)));
    let targets = format!(
        "[{{targets: ['{stuck}'], labels: {{node: stuck}}}}, {{targets: ['{live}'], labels: {{node: live}}}}]"
    );
    let metrics = "{cpu_load: {preset: cpu_load}, temp: {query: 'max by (node) (DCGM_FI_DEV_GPU_TEMP < 99)'}, rare: {query: 'avg_over_time(rare[20m])'}}";
    let test_dir = TestDir::new()
        .with("fleet.yaml", "nodes: [{name: stuck}, {name: live, capacity: {cpu: 8}}]")
        .with("policy.yaml", "{max_metric_age: 30s, scorers: [{plugin: load}, {plugin: thermal}]}")
        .with("feed.yaml", format!("{{url: 'http://127.0.0.1:{port}', every: 1s, metrics: {metrics}}}"))
        .with("prometheus.yml", format!("scrape_configs: [{{job_name: nodes, scrape_interval: 1s, static_configs: {targets}}}]"));
    let _prometheus = Peer::start(
        &test_dir,
        &format!("prometheus --config.file prometheus.yml --web.listen-address 127.0.0.1:{port}"),
    );
    let server = Server::on(test_dir, "fleet.yaml --policy policy.yaml --prometheus feed.yaml");
    let sampled_ms = |node: &str, metric: &str| {
        let node: NodeSpec = serde_json::from_value(
            server.get("/v1/fleet")["nodes"][usize::from(node == "stuck")].take(),
        )
        .unwrap();
        node.sampled_at(metric).map(|at| at.unix_ms() as u128)
    };
    eventually("every metric has come", || {
        [("stuck", "temp"), ("stuck", "rare"), ("live", "cpu_load"), ("live", "temp")]
            .iter()
            .all(|(node, metric)| sampled_ms(node, metric).is_some())
    });
    assert_eq!(sampled_ms("stuck", "temp"), Some(stopped_ms));
    assert_eq!(sampled_ms("stuck", "rare"), Some(stopped_ms - 200_000));
    assert!(
        server.ask()["warnings"].to_string().contains("temp is stale (older than 30s) on 1 of 2")
    );

    server.ok("PUT /v1/workloads/w", "{at: [live], requests: {cpu: 4}}");
    let placed_ms = UNIX_EPOCH.elapsed().unwrap().as_millis();
    eventually("a later load has come", || sampled_ms("live", "cpu_load") > Some(placed_ms));
    let idle = score(&server, "live").as_f64().unwrap();
    assert!((24.0..60.0).contains(&idle), "{idle}");
}
