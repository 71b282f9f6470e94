//! `billet rebalance` on files.

use serde_json::Value;

use crate::harness::{Desk, NOW, each};

/// Three like nodes, with every replica on `a`. `b` is the coolest.
fn crowded(b: &str, workloads: &[(&str, usize, &str)]) -> Desk {
    let declared = workloads.iter().map(|(name, count, rest)| {
        format!("  - {{name: {name}, count: {count}, requests: {{cpu: 1, memory: 1Gi}}, {rest}}}\n")
    });
    let placed = workloads
        .iter()
        .map(|(name, count, _)| format!("  - {{workload: {name}, node: a}}\n").repeat(*count));
    let node = |name, temp, rest| {
        format!(
            "  - {{name: {name}, capacity: {{cpu: 8, memory: 8Gi}}, metrics: {{temp: {temp}}}, {rest}}}\n"
        )
    };
    let nodes = [node("a", 70, ""), node("b", 30, b), node("c", 65, "")].concat();
    let fleet = format!(
        "nodes:\n{nodes}workloads:\n{}allocations:\n{}",
        declared.collect::<String>(),
        placed.collect::<String>()
    );
    Desk::new()
        .with("f.yaml", fleet)
        .with("heat.yaml", "scorers: [{plugin: thermal, config: {limit: 68}}]")
        .with("cool.yaml", "scorers: [{plugin: thermal}]")
}

fn plan(desk: &Desk, flags: &str) -> Value {
    desk.run(&format!(
        "rebalance --json {flags} {}",
        if flags.contains("--now") { String::new() } else { format!("--now {NOW}") }
    ))
    .exits(0)
    .json()
}

fn targets(plan: &Value) -> String {
    each(&plan["moves"], "to").concat()
}

#[test]
fn it_evens_out_a_fleet_step_by_step_and_then_proposes_nothing() {
    let desk = crowded("", &[("w", 6, "")]);
    let first = plan(&desk, "f.yaml --out g.yaml");
    assert_eq!((targets(&first), &first["converged"]), ("bcbc".into(), &true.into()));
    let scores: Vec<f64> = first["moves"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| [&it["score_before"], &it["score_after"]])
        .map(|it| it.as_f64().unwrap())
        .collect();
    assert!(
        scores.is_sorted_by(|a, b| a >= b)
            && scores[7] < 1e-9
            && (scores[0] - first["before"]["total"].as_f64().unwrap()).abs() < 1e-12,
        "{scores:?}"
    );
    assert_eq!(desk.run("status g.yaml --json").json()["balance"], first["after"]);
    assert_eq!(targets(&plan(&desk, "g.yaml --cooldown 0s")), "");
}

#[test]
fn filters_vetoes_and_limits_bound_the_plan() {
    for (b, workload, flags, expected) in [
        ("", "", "--max-moves 1", "b"),
        ("", "", "--min-gain 1", ""),
        ("", "", "--disruption-limit 2", "bc"),
        ("", "disruption_limit: 1", "--disruption-limit 3", "b"),
        ("", "at: [a, b, c]", "", ""),
        ("", "source: nomad", "", ""),
        ("eligible: false", "", "", "ccc"),
        ("taints: [{key: t}]", "", "", "ccc"),
        ("", "constraints: [{attribute: node.name, operator: '!=', value: c}]", "", "bbb"),
        ("", "", "--placed-by default@1", ""),
        ("", "", "--objective policy --policy cool.yaml", "bbbbbb"),
        ("", "", "--objective policy --policy cool.yaml --min-gain 41", ""),
        ("eligible: false", "", "--objective policy --policy cool.yaml", ""),
        ("eligible: false", "", "--objective policy --policy heat.yaml --max-moves 2", "cc"),
    ] {
        assert_eq!(
            targets(&plan(&crowded(b, &[("w", 6, workload)]), &format!("f.yaml {flags}"))),
            expected,
            "{b}; {workload}; {flags}"
        );
    }
    let desk = crowded("", &[("w", 6, "")])
        .with("heat.yaml", "scorers: [{plugin: thermal, config: {limit: 60}}]");
    assert_eq!(targets(&plan(&desk, "f.yaml --policy heat.yaml")), "bbb");
}

#[test]
fn colocated_replicas_and_gangs_move_in_one_step_or_not_at_all() {
    for tie in [["", "colocate_with: x"], ["gang: g", "gang: g"]] {
        let desk = crowded("", &[("pinned", 4, "at: [a]"), ("x", 1, tie[0]), ("y", 1, tie[1])]);
        for objective in ["balance", "policy --policy cool.yaml"] {
            let moves = plan(&desk, &format!("f.yaml --objective {objective}"))["moves"].take();
            assert_eq!(
                (each(&moves, "workload"), &moves[1]["step"]),
                (vec!["x", "y"], &1.into()),
                "{tie:?}"
            );
            assert!(tie[0] == "gang: g" || moves[0]["to"] == moves[1]["to"]);
            let cramped = plan(&desk, &format!("f.yaml --objective {objective} --max-moves 1"));
            assert_eq!((targets(&cramped), &cramped["converged"]), (String::new(), &false.into()));
        }
    }
}

#[test]
fn a_replica_rests_after_a_move_and_goes_back_only_under_another_policy() {
    let desk = crowded("", &[("w", 1, "")])
        .with("lasting.yaml", "{max_metric_age: 1d, scorers: [{plugin: thermal}]}");
    assert_eq!(
        targets(&plan(&desk, "f.yaml --objective policy --policy cool.yaml --out g.yaml")),
        "b"
    );
    // The heat has gone with it.
    desk.write(
        "g.yaml",
        desk.read("g.yaml").replace("temp: 30", "temp: 90").replace("temp: 70", "temp: 20"),
    );
    let later = |minutes: u8, policy: &str| {
        targets(&plan(
            &desk,
            &format!(
                "g.yaml --objective policy --policy {policy} --now 2026-01-05T10:{minutes}:00Z"
            ),
        ))
    };
    assert_eq!([later(10, "cool.yaml"), later(10, "lasting.yaml")], ["c", "a"]);
    assert_eq!(
        targets(&plan(
            &desk,
            "g.yaml --objective policy --policy cool.yaml --now 2026-01-05T10:09:00Z"
        )),
        ""
    );
}

#[test]
fn a_replica_that_overloads_whichever_node_it_is_on_stays() {
    let desk = Desk::new().with("p.yaml", "scorers: [{plugin: load}]").with(
        "f.yaml",
        "nodes: [{name: a, capacity: {cpu: 10}, metrics: {cpu_load: 95}}, {name: b, capacity: {cpu: 10}, metrics: {cpu_load: 5}}]
workloads: [{name: w, requests: {cpu: 9}}]
allocations: [{workload: w, node: a}]",
    );
    assert_eq!(targets(&plan(&desk, "f.yaml --objective policy --policy p.yaml --out g.yaml")), "");
    assert!(desk.read("g.yaml").contains("cpu_load: 95"));
}

#[test]
fn the_only_copy_of_a_replica_on_a_down_node_is_kept() {
    let fleet =
        include_str!("../../examples/lopsided.yaml").replace("name: a,", "name: a, status: down,");
    let plan = plan(&Desk::new().with("f.yaml", fleet), "f.yaml");
    let stranded: Vec<_> =
        plan["moves"].as_array().unwrap().iter().filter(|it| it["from"] == "a").collect();
    assert_eq!(stranded.len(), 3);
    assert!(stranded.iter().all(|it| it["to"] == "b" || it["standby_to"] == "b"), "{plan}");
}

#[test]
fn an_empty_plan_says_what_holds_replicas_back() {
    let desk = crowded("", &[("p", 2, "at: [a, b]"), ("w", 3, "")]);
    assert_eq!(
        plan(&desk, "f.yaml --disruption-limit 0")["warnings"],
        serde_json::json!([
            "3 replicas may not move: at a disruption limit",
            "2 replicas may not move: pinned"
        ])
    );
}

#[test]
fn a_plan_says_when_a_workloads_policy_is_not_to_be_had() {
    let plan = plan(&crowded("", &[("w", 3, "policy: binpak")]), "f.yaml --objective policy");
    assert!(plan["warnings"].to_string().contains("binpak"), "{plan}");
}

#[test]
fn checking_a_policy_places_nothing_on_a_fleet_with_no_nodes() {
    Desk::new()
        .with("f", "workloads: [{name: a}]")
        .run("policy check cool f")
        .exits(0)
        .says("places 0 of 1");
}
