//! The `formula` plugin in a policy, and policies that extend others, without a server.

use serde_json::json;

use crate::harness::{TestDir, nodes, place};

const FLEET: &str = "
nodes:
  - {name: slow, capacity: {cpu: 4}, labels: {site: ams}, metrics: {disk_ms: 50, cpu_load: 0}}
  - {name: fair, capacity: {cpu: 4}, labels: {site: ams}, metrics: {disk_ms: 20, cpu_load: 10}}
  - {name: fast, capacity: {cpu: 4}, labels: {site: fra}, metrics: {disk_ms: 2, cpu_load: 30}}
  - {name: mute, capacity: {cpu: 4}, metrics: {cpu_load: 0}}
workloads: [{name: w, requests: {cpu: 1}}]";

#[test]
fn one_line_adds_a_preference_and_a_veto_to_a_preset() {
    assert_eq!(nodes(&place(FLEET, "default")), ["mute"]);
    let policy = "extends: default
scorers:
  - plugin: formula
    name: disk
    config:
      score: 100 - 2 * node.metric.disk_ms
      veto: node.metric.disk_ms > 40
      range: [-100, 100]
      tables: {price: {ams: 0.21, fra: 0.34}}";
    let placement = place(FLEET, policy)["placements"][0].take();
    let disk = |rank: usize| {
        let scores = placement["candidates"][rank]["scores"].as_array().unwrap();
        assert_eq!(scores.len(), 7, "those of the preset, less the one for lockstep");
        (scores[6]["points"].as_f64().unwrap(), scores[6]["reason"].as_str().unwrap())
    };
    assert_eq!(placement["node"], "fast");
    assert_eq!(disk(0), (96.0, "node.metric.disk_ms = 2"));
    assert_eq!(disk(2), (-100.0, "node.metric.disk_ms = unknown"));
    assert_eq!(
        placement["rejected"][0]["reason"],
        "vetoed by disk: node.metric.disk_ms > 40, as node.metric.disk_ms = 50"
    );
}

#[test]
fn a_formula_orders_waiting_workloads() {
    let fleet = "
nodes: [{name: n, capacity: {cpu: 1}}]
workloads:
  - {name: a, labels: {value: '2'}, requests: {cpu: 1}}
  - {name: b, labels: {value: '10'}, requests: {cpu: 1}}";
    let policy = "{scorers: [], order: [{plugin: formula, config: {score: waiting.label.value}}]}";
    assert_eq!(place(fleet, policy)["placements"][0]["workload"], "b");
}

#[test]
fn a_formula_sees_the_neighbours_that_this_pass_has_placed() {
    let fleet = "
nodes:
  - {name: a1, labels: {rack: a}}
  - {name: a2, labels: {rack: a}}
  - {name: b1, labels: {rack: b}}
  - {name: b2, labels: {rack: b}}
workloads:
  - {name: db, labels: {io: heavy}}
  - {name: etl, count: 3, labels: {io: heavy}}
allocations: [{workload: db, node: a1}]";
    let score = "-10 * pair.neighbours_in.rack['io=heavy'] - pair.neighbours['io=heavy']";
    let policy = json!({"scorers": [{"plugin": "formula", "config": {"score": score}}]});
    assert_eq!(nodes(&place(fleet, &policy.to_string())), ["b1", "a2", "b2"]);
}

#[test]
fn a_mistake_is_shown_on_its_line_with_a_caret() {
    let policy = "extends: default\nscorers:\n  - plugin: formula\n    config:\n      range: [0, 1]
      score: \"100 - node.metrics.disk_ms // \\e[2J\"";
    let run = TestDir::new().with("p.yaml", policy).run("policy check p.yaml").exits(2);
    let lines: Vec<&str> = run.stderr.lines().collect();
    assert!(lines[0].starts_with("error: p.yaml:6: scorer \"formula\": "), "{}", run.stderr);
    assert!(lines[0].contains("did you mean node.metric.disk_ms?"), "{}", run.stderr);
    assert_eq!(
        lines[1..],
        ["  | 100 - node.metrics.disk_ms //  [2J", "  |       ^^^^^^^^^^^^^^^^^^^^"]
    );
}

#[test]
fn a_label_or_a_resource_that_looks_misspelt_draws_a_warning() {
    let score = "node.free.cpuu + node.free.gpu + (node.label.sites == node.label.rack ? 1 : 0)";
    let policy = json!({"scorers": [{"plugin": "formula", "config": {"score": score}}]});
    assert_eq!(
        place(FLEET, &policy.to_string())["warnings"],
        json!([
            "no node has the label \"sites\", which scorer \"formula\" reads; did you mean \"site\"?",
            "no node has the resource \"cpuu\", which scorer \"formula\" reads; did you mean \"cpu\"?",
        ])
    );
}

/// The sandbox has far less stack and fuel than the native tests of the plugin.
#[test]
fn the_largest_formulas_run_in_the_sandbox() {
    let deep = format!("{}node.metric.disk_ms{}", "abs(1 + ".repeat(48), ")".repeat(48));
    let wide = format!("max({}0)", "pow(node.free.cpu, 1.5), ".repeat(160));
    let bracketed = format!("{}1{}", "(".repeat(99), ")".repeat(99));
    for score in [deep, wide, bracketed] {
        let policy = json!({"scorers": [{"plugin": "formula", "config": {"score": score}}]});
        assert_eq!(place(FLEET, &policy.to_string())["faults"], json!([]));
    }
    let misspelt = format!("node.{}", "x.".repeat(20) + &"y".repeat(3000));
    let policy = json!({"scorers": [{"plugin": "formula", "config": {"score": misspelt}}]});
    TestDir::new()
        .with("p.json", policy.to_string())
        .run("policy check p.json")
        .says("did you mean");
}

#[test]
fn scorers_are_changed_added_and_dropped_by_name_through_several_files() {
    let test_dir = TestDir::new()
        .with(
            "base.yaml",
            "extends: cool\npreemption: true\nmax_metric_age: {temp: 1m}
scorers: [{name: thermal, config: {limit: 80, degrees_per_percent: 1}}, {plugin: spread}]",
        )
        .with(
            "team.yaml",
            "extends: base\nmax_metric_age: {price: 1h}
scorers:
  - {name: policy, drop: true}
  - {plugin: load, weight: 3}
  - {name: thermal, weight: 0, config: {limit: 70, degrees_per_percent: null}}
order: [{plugin: short-first}]",
        );
    assert_eq!(
        test_dir.run("policy show team.yaml --json").exits(0).json(),
        json!({
            "max_metric_age": {"price": "1h", "temp": "1m"},
            "preemption": true,
            "scorers": [
                {"plugin": "load", "weight": 3.0},
                {"plugin": "thermal", "weight": 0.0, "config": {"limit": 70}},
                {"plugin": "feedback"},
                {"plugin": "spread"},
            ],
            "order": [{"plugin": "short-first"}],
        })
    );
    test_dir.write("whole.yaml", test_dir.run("policy show team.yaml").stdout);
    let digest =
        |file| test_dir.run(&format!("policy check {file} --json")).json()["digest"].take();
    assert_eq!(digest("whole.yaml"), digest("team.yaml"));
}

#[test]
fn a_policy_that_cannot_be_made_whole_is_refused_at_its_line() {
    for (policy, error) in [
        ("name: p\nextends: defualt", "p.yaml:2: cannot extend \"defualt\": unknown preset"),
        ("extends: loop", "loop.yaml:1: cannot extend \"p\": that file extends this one in turn"),
        ("extends: ./loop.yaml", "name a policy, and not a path"),
        ("extends: default\nscorers:\n- {name: sprad, drop: true}", "p.yaml:3: scorer \"sprad\""),
        ("extends: default\nscorers: [{name: laod, weight: 2}]", "did you mean \"load\"?"),
        ("extends: default\nscorers:\n- {name: load}\n- {name: load}", "p.yaml:4: "),
        ("extends: default\nscorers:\n- {name: spread, weight: -1}", "p.yaml:3: "),
        ("extends: hot", "hot.yaml:3: scorer \"thermal\""),
        (
            "scorers: [{plugin: formula, config: {score: 'pair.neighbours[\"a:b\"]'}}]",
            "cannot read",
        ),
        (
            "scorers: [{plugin: formula, config: {score: 'pair.neighbours_in[\"a=b\"].c'}}]",
            "KEY:SEL",
        ),
        ("scorers: [{name: load}]", "missing field `plugin`"),
        ("name: a > 1 ? b : c", "quote a value that has \": \" in it"),
        ("preemption: true", "missing field `scorers`"),
    ] {
        TestDir::new()
            .with("loop.yaml", "extends: p")
            .with("hot.yaml", "scorers:\n- plugin: thermal\n  config: {limit: warm}")
            .with("p.yaml", policy)
            .run("policy check p.yaml")
            .exits(2)
            .says(error);
    }
}
