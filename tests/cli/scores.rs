//! The built-in plugins, the presets, and how scores combine.

use serde_json::{Value, json};

use crate::harness::{counts, each, nodes, place};

/// The score and reason of one plugin, for one workload on one node.
fn judged(scorer: &str, node: &str, workload: &str, rest: &str) -> (Value, Value) {
    let fleet =
        format!("nodes: [{{name: n, {node}}}]\nworkloads: [{{name: w, {workload}}}]\n{rest}");
    let answer = place(&fleet, &format!("scorers: [{{plugin: {scorer}}}]"));
    let score = &answer["placements"][0]["candidates"][0]["scores"][0];
    (score["score"].clone(), score["reason"].clone())
}

#[test]
fn each_plugin_follows_its_formula() {
    let (sized, half) =
        ("capacity: {cpu: 8, memory: 16Gi}, devices: {gpu: 4}", "requests: {cpu: 4, memory: 4Gi}");
    let rules = "policy, config: {rules: [{attribute: cores, operator: '>', value: 10, weight: 7}, {attribute: ssd, value: true, weight: 1}]}";
    let affinity =
        "affinities: [{attribute: policy, operator: is_set, weight: 5}, {attribute: x, value: y}]";
    for (scorer, node, workload, score, reason) in [
        ("load", "metrics: {cpu_load: 15}", "", json!(85.0), "15% busy"),
        ("load", "metrics: {cpu_load: 140}", "", json!(0.0), "140% busy"),
        ("load", "", "", Value::Null, "no fresh cpu_load"),
        ("thermal", "metrics: {temp: 61}", "", json!(-61.0), "61 °C"),
        ("thermal", "metrics: {temp: 150}", "", json!(-150.0), "150 °C"),
        (
            "thermal, config: {degrees_per_percent: 0.2}",
            &format!("{sized}, metrics: {{temp: 50}}"),
            half,
            json!(-60.0),
            "50 °C, 60 °C once loaded",
        ),
        ("policy", "labels: {policy: preferred}", "", json!(20.0), "preferred (+20)"),
        (
            "policy",
            "labels: {policy: avoid}",
            affinity,
            json!(-45.0),
            "avoid (-50), policy is_set (+5)",
        ),
        (
            "policy",
            "taints: [{key: x, effect: PreferNoSchedule}]",
            "",
            json!(-50.0),
            "soft taint (-50)",
        ),
        (
            rules,
            "labels: {cores: 16, ssd: true}",
            "",
            json!(8.0),
            "cores > 10 (+7), ssd = true (+1)",
        ),
        ("feedback", "", "", json!(0.0), "no profile yet"),
        ("binpack", sized, half, json!(37.5), "cpu 50%, memory 25% used after placing"),
        (
            "binpack",
            "capacity: {cpu: 8, memory: 0}",
            "requests: {cpu: 2}",
            json!(25.0),
            "cpu 25% used after placing",
        ),
        (
            "binpack, config: {resources: {gpu: 3, memory: 0}}",
            sized,
            "requests: {gpu: 2}",
            json!(37.5),
            "cpu 0%, gpu 50% used after placing",
        ),
        ("headroom", sized, half, json!(62.5), "cpu 50%, memory 75% free after placing"),
        ("headroom", "", "", json!(0.0), "no capacity declared"),
        (
            "spread",
            "labels: {zone: a}",
            "spread: [{attribute: zone}]",
            json!(100.0),
            "none of its class here; zone a has 0",
        ),
    ] {
        assert_eq!(
            judged(scorer, node, workload, ""),
            (score, json!(reason)),
            "{scorer} on {node}"
        );
    }
}

#[test]
fn feedback_takes_the_profile_of_the_pair_before_that_of_the_class() {
    let class = "{workload: web, thermal: 10, performance: 0.5}";
    let pair = "{workload: web, node: n, thermal: 40, instability: 10, performance: 1.5}";
    for (scorer, profiles, score) in [
        ("feedback", class.to_owned(), -3.0),
        ("feedback", format!("{class}, {pair}"), -4.0),
        ("feedback, config: {thermal: 0, instability: 2, performance: 0}", pair.to_owned(), -20.0),
    ] {
        assert_eq!(
            judged(scorer, "", "class: web", &format!("profiles: [{profiles}]")).0,
            json!(score),
            "{profiles}"
        );
    }
}

#[test]
fn cool_is_four_scorers_at_weight_one() {
    let answer = place(
        "nodes: [{name: a1, metrics: {cpu_load: 15, temp: 61}}]\nworkloads: [{name: web}]",
        "cool",
    );
    let score = |scorer, score: f64, reason| json!({"scorer": scorer, "score": score, "weight": 1.0, "points": score, "reason": reason});
    let scores = [
        score("load", 85.0, "15% busy"),
        score("thermal", -61.0, "61 °C"),
        score("policy", 0.0, "no rule applies"),
        score("feedback", 0.0, "no profile yet"),
    ];
    assert_eq!(
        answer["placements"][0]["candidates"],
        json!([{"node": "a1", "total": 24.0, "scores": scores}])
    );
    assert_eq!(answer["policy"]["name"], "cool");
}

#[test]
fn default_steers_away_from_an_unstable_node_that_cool_would_keep() {
    let fleet =
        "nodes: [{name: flaky, metrics: {cpu_load: 10}}, {name: sound, metrics: {cpu_load: 40}}]
workloads: [{name: w}]\nprofiles: [{workload: w, node: flaky, instability: 50}]";
    assert_eq!(
        (nodes(&place(fleet, "cool")), nodes(&place(fleet, "default"))),
        (vec!["flaky"], vec!["sound"])
    );
}

#[test]
fn raising_one_score_never_lowers_the_total() {
    let total = |load: u32| {
        let fleet = format!(
            "nodes: [{{name: a, metrics: {{cpu_load: {load}}}}}, {{name: b, metrics: {{cpu_load: 50}}}}]\nworkloads: [{{name: w}}]"
        );
        let answer = place(&fleet, "default");
        let candidates = answer["placements"][0]["candidates"].as_array().unwrap();
        candidates.iter().find(|it| it["node"] == "a").unwrap()["total"].as_f64().unwrap()
    };
    let totals = [120, 100, 51, 50, 49, 0].map(total);
    assert!(totals.is_sorted() && totals[0] < totals[5], "{totals:?}");
}

#[test]
fn ties_go_to_the_lower_name_in_byte_order() {
    let answer = place(
        "nodes: [{name: n9}, {name: n10}, {name: a}, {name: B}]\nworkloads: [{name: w}]",
        "default",
    );
    assert_eq!(each(&answer["placements"][0]["candidates"], "node"), ["B", "a", "n10", "n9"]);
}

fn zones(sizes: [usize; 3]) -> String {
    let zone = |(zone, size)| {
        (0..size).map(move |index| format!("{{name: {zone}{index}, labels: {{zone: {zone}}}}}"))
    };
    format!(
        "nodes: [{}]",
        ["a", "b", "c"].into_iter().zip(sizes).flat_map(zone).collect::<Vec<_>>().join(", ")
    )
}

#[test]
fn spread_targets_are_met_whatever_the_size_of_the_zones() {
    for sizes in [[2, 2, 2], [1, 8, 8], [8, 1, 1]] {
        for (targets, expected) in [
            ("{a: 50}", [6, 3, 3]),
            ("{a: 100, b: 0}", [12, 0, 0]),
            ("{a: 0}", [0, 6, 6]),
            ("{}", [4, 4, 4]),
        ] {
            let fleet = format!(
                "{}\nworkloads: [{{name: w, count: 12, spread: [{{attribute: zone, targets: {targets}}}]}}]",
                zones(sizes)
            );
            let answer = place(&fleet, "scorers: [{plugin: spread}]");
            assert_eq!(
                (counts(&answer, ["a", "b", "c"]), &answer["faults"]),
                (expected, &json!([])),
                "{sizes:?} {targets}"
            );
            let candidates = answer["placements"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|it| it["candidates"].as_array().unwrap());
            assert!(
                candidates.into_iter().all(|it| it["scores"][0]["score"].is_f64()),
                "every score is finite"
            );
        }
    }
}

#[test]
fn replicas_that_request_nothing_spread_with_no_telemetry() {
    let answer =
        place(&format!("{}\nworkloads: [{{name: w, count: 30}}]", zones([1, 1, 1])), "default");
    assert_eq!((counts(&answer, ["a", "b", "c"]), &answer["warnings"]), ([10, 10, 10], &json!([])));
}

#[test]
fn gpu_use_does_not_attract_a_cpu_only_workload() {
    let fleet = "nodes: [{name: cpu, capacity: {cpu: 8}}, {name: gpu, capacity: {cpu: 8}, devices: {gpu: 2}}]
workloads: [{name: train, requests: {gpu: 1}}, {name: web, requests: {cpu: 1}}]\nallocations: [{workload: train, node: gpu}]";
    for policy in
        ["default", "binpack", "scorers: [{plugin: binpack, config: {resources: {gpu: 5}}}]"]
    {
        assert_eq!(nodes(&place(fleet, policy)), ["cpu"], "{policy}");
    }
}

#[test]
fn a_silent_node_does_not_win_on_heat_unless_the_policy_says_so() {
    let fleet =
        "nodes: [{name: a-silent}, {name: warm, metrics: {temp: 40}}]\nworkloads: [{name: w}]";
    let answer = place(fleet, "scorers: [{plugin: thermal, weight: 2}]");
    let silent = &answer["placements"][0]["candidates"][1]["scores"][0];
    assert_eq!(
        (nodes(&answer), &silent["score"], &silent["counted_as"], &silent["points"]),
        (vec!["warm"], &Value::Null, &json!(-150.0), &json!(-300.0))
    );
    assert_eq!(nodes(&place(fleet, "scorers: [{plugin: thermal, unknown: -30}]")), ["a-silent"]);
    let excluded = place(fleet, "scorers: [{plugin: thermal, unknown: exclude}]");
    let expected = json!([{"code": "unknown", "reason": "unknown to thermal: no fresh temp", "count": 1, "nodes": ["a-silent"]}]);
    assert_eq!(excluded["placements"][0]["rejected"], expected);
}

#[test]
fn a_veto_holds_at_weight_zero() {
    let fleet = "nodes: [{name: hot, metrics: {temp: 86}}, {name: limit, metrics: {temp: 85}}, {name: old, labels: {gen: 1}}]\nworkloads: [{name: w}]";
    let answer = place(
        fleet,
        "scorers: [{plugin: thermal, name: heat, weight: 0, config: {limit: 85}}, {plugin: policy, config: {rules: [{attribute: gen, value: 1, veto: true}]}}]",
    );
    assert_eq!(each(&answer["placements"][0]["candidates"], "node"), ["limit"]);
    let reasons =
        ["vetoed by heat: 86 °C, over the limit of 85 °C", "vetoed by policy: gen = 1 (veto)"];
    assert_eq!(each(&answer["placements"][0]["rejected"], "reason"), reasons);
}

#[test]
fn old_readings_lose_to_a_fresh_one_unless_the_policy_allows_their_age() {
    let fleet = "nodes:
  - {name: a, metrics: {cpu_load: 95}, metrics_at: 2026-01-05T09:00:00Z}
  - {name: b, metrics: {cpu_load: 5}, metrics_at: 2026-01-05T09:00:00Z}
  - {name: c, metrics: {cpu_load: 40}, metrics_at: 2026-01-05T10:00:00Z}
workloads: [{name: w}]";
    assert_eq!(nodes(&place(fleet, "default")), ["c"]);
    for (age, winner) in [
        ("2h", "b"),
        ("{cpu_load: 2h}", "b"),
        ("{temp: 2h}", "c"),
        ("{default: 2h, cpu_load: 1m}", "c"),
    ] {
        assert_eq!(
            nodes(&place(fleet, &format!("max_metric_age: {age}\nscorers: [{{plugin: load}}]"))),
            [winner],
            "{age}"
        );
    }
}

fn loaded(loads: [u32; 3], rest: &str) -> String {
    let node = |(name, load)| {
        format!(
            "{{name: {name}, capacity: {{cpu: 100}}, metrics: {{cpu_load: {load}, temp: 50}}, {rest}}}"
        )
    };
    format!(
        "nodes: [{}]",
        ["a", "b", "c"].into_iter().zip(loads).map(node).collect::<Vec<_>>().join(", ")
    )
}

#[test]
fn a_burst_between_samples_does_not_herd_onto_the_idlest_node() {
    let fleet = format!(
        "{}\nworkloads: [{{name: w, count: 30, requests: {{cpu: 1}}}}]",
        loaded([10, 20, 20], "")
    );
    assert_eq!(counts(&place(&fleet, "cool"), ["a", "b", "c"]), [17, 7, 6]);
}

#[test]
fn with_every_metric_stale_jobs_spread_and_the_answer_warns() {
    let jobs: String = (0..200).map(|index| format!("{{name: job-{index}}}, ")).collect();
    let stale = loaded([90, 5, 50], "metrics_at: 2026-01-04T00:00:00Z");
    let answer = place(
        &format!(
            "{stale}\nworkloads: [{jobs}{{name: old}}]\nallocations: [{{workload: old, node: a}}]"
        ),
        "default",
    );
    assert_eq!((counts(&answer, ["a", "b", "c"]), &answer["removed"]), ([66, 67, 67], &json!([])));
    assert_eq!(
        answer["warnings"][0],
        "cpu_load is stale (older than 5m) on 3 of 3 nodes, and counts as unknown there"
    );
}
