//! The poller and posted scrapes, against stand-ins. `peers/` has the real programs.

use serde_json::json;

use crate::server::{FLEET, Server, eventually, stand_in};
use crate::test_dir::TestDir;

#[test]
fn series_are_mapped_by_the_rule_and_an_empty_reply_changes_nothing() {
    let api = stand_in(|target, _| {
        let series = |zone: &str, value: &str| json!({"metric": {"pdu": format!("pdu-{zone}-1")}, "value": [1.5, value]});
        match target.rsplit('=').next().unwrap() {
            "watts" => json!({"data": {"result": [series("a", "100"), series("a", "20"), series("b", "NaN"), series("z", "1")]}}),
            "nothing" => json!({"data": {"result": []}}),
            _ => json!({"status": "error", "error": "parse error"}),
        }
        .to_string()
    });
    let feed = format!(
        "url: http://{api}
metrics:
  watts: {{query: watts, combine: sum, node: {{label: pdu, pattern: 'pdu-(.)', node_label: zone}}}}
  temp: {{query: nothing}}
  wrong: {{query: typo}}"
    );
    let server = Server::on(
        TestDir::new().with("f.yaml", FLEET).with("feed.yaml", feed),
        "f.yaml --prometheus feed.yaml",
    );
    eventually("all have been asked", || {
        server.send("GET /v1/feeds", "").text.contains("parse error")
    });
    assert_eq!(
        server.get("/v1/nodes/cold")["metrics"],
        json!({"cpu_load": 60.0, "temp": 40.0, "watts": 120.0})
    );
    assert_eq!(server.get("/v1/nodes/idle")["metrics"], json!({"cpu_load": 10.0, "temp": 70.0}));
    assert_eq!(
        server.get("/v1/feeds")["prometheus"][1]["first_unmatched"],
        json!({"pdu": "pdu-z-1"})
    );

    for (feed, message) in [
        ("url: http://me:secret@127.0.0.1", "no password"),
        (
            "{url: 'http://127.0.0.1', metrics: {temp: {preset: cpu_tmp}}}",
            "did you mean \"cpu_temp\"?",
        ),
        ("{url: 'http://127.0.0.1', node: {pattern: '('}}", "unclosed group"),
    ] {
        TestDir::new()
            .with("feed.yaml", feed)
            .run("serve --prometheus feed.yaml")
            .exits(2)
            .says(message);
    }
}

fn scrape(idle: u32, user: u32) -> String {
    format!(
        r#"# HELP node_load1 1m load average.
node_load1 0.5
node_uname_info{{nodename="cold.example.com"}} 1
node_cpu_seconds_total{{cpu="0",mode="idle"}} {idle}
node_cpu_seconds_total{{cpu="0",mode="user"}} {user}
node_hwmon_chip_names{{chip="c",chip_name="coretemp"}} 1
node_hwmon_temp_celsius{{chip="c",sensor="temp1"}} 51
node_hwmon_temp_celsius{{chip="wifi",sensor="temp1"}} 77
"#
    )
}

#[test]
fn a_scrape_gives_the_processors_temperature_and_its_load_since_the_last() {
    let server = Server::start("");
    let load = || server.get("/v1/nodes/cold")["metrics"]["cpu_load"].take();
    server.send("POST /v1/metrics", scrape(100, 900)).is(200, "takes two scrapes");
    assert_eq!(server.get("/v1/nodes/cold")["metrics"], json!({"cpu_load": 50.0, "temp": 51.0}));
    assert_eq!(server.ok("POST /v1/metrics", scrape(130, 910))["warnings"], json!([]));
    assert_eq!(load(), 25.0);
    server.ok("POST /v1/metrics?node=cold.example.com", scrape(130, 910));
    assert_eq!(load(), 25.0);
    server.send("POST /v1/metrics?node=cold", "").is(400, "the body is empty");
    server.send("POST /v1/metrics", scrape(5, 5)).is(200, "takes two scrapes");

    server.send("POST /v1/metrics?node=gone", scrape(1, 1)).is(404, "gone");
    server.send("POST /v1/metrics", "up 1").is(400, "add ?node=NAME");
    server.send("POST /v1/metrics?node=idle", "up 1").is(400, "none of node_exporter's");
    server
        .send("POST /v1/metrics?node=idle", "up 1\nnode_load1{ 2")
        .is(400, "body:2: expected NAME");
}

#[test]
#[ignore = "needs node_exporter's own sample in BILLET_DATA"]
fn node_exporters_own_sample_is_read() {
    let path = format!(
        "{}/telemetry/node-exporter.txt",
        std::env::var("BILLET_DATA").expect("BILLET_DATA is set")
    );
    let server = Server::start("");
    server.ok("POST /v1/metrics?node=idle", std::fs::read(path).unwrap());
    let metrics = &server.get("/v1/nodes/idle")["metrics"];
    assert_eq!((&metrics["temp"], &metrics["cpu_load"]), (&55.0.into(), &2.625.into()));
    assert!((1.0..99.0).contains(&metrics["memory_used"].as_f64().unwrap()));
}
