//! `billet rebalance` on files.

use serde_json::Value;

use crate::harness::{NOW, TestDir, each};

/// Three like nodes, with every replica on `a`. `b` is the coolest.
fn crowded(b: &str, workloads: &[(&str, usize, &str)]) -> TestDir {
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
    TestDir::new()
        .with("f.yaml", fleet)
        .with("heat.yaml", "scorers: [{plugin: thermal, config: {limit: 68}}]")
        .with("cool.yaml", "scorers: [{plugin: thermal}]")
}

fn plan(test_dir: &TestDir, flags: &str) -> Value {
    test_dir
        .run(&format!(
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
    let test_dir = crowded("", &[("w", 6, "")]);
    let first = plan(&test_dir, "f.yaml --out g.yaml");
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
    assert_eq!(test_dir.run("status g.yaml --json").json()["balance"], first["after"]);
    assert_eq!(targets(&plan(&test_dir, "g.yaml --cooldown 0s")), "");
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
    let test_dir = crowded("", &[("w", 6, "")])
        .with("heat.yaml", "scorers: [{plugin: thermal, config: {limit: 60}}]");
    assert_eq!(targets(&plan(&test_dir, "f.yaml --policy heat.yaml")), "bbb");
}

#[test]
fn colocated_replicas_and_gangs_move_in_one_step_or_not_at_all() {
    for tie in [["", "colocate_with: x"], ["gang: g", "gang: g"]] {
        let test_dir = crowded("", &[("pinned", 4, "at: [a]"), ("x", 1, tie[0]), ("y", 1, tie[1])]);
        for objective in ["balance", "policy --policy cool.yaml"] {
            let moves = plan(&test_dir, &format!("f.yaml --objective {objective}"))["moves"].take();
            assert_eq!(
                (each(&moves, "workload"), &moves[1]["step"]),
                (vec!["x", "y"], &1.into()),
                "{tie:?}"
            );
            assert!(tie[0] == "gang: g" || moves[0]["to"] == moves[1]["to"]);
            let cramped = plan(&test_dir, &format!("f.yaml --objective {objective} --max-moves 1"));
            assert_eq!((targets(&cramped), &cramped["converged"]), (String::new(), &false.into()));
        }
    }
}

#[test]
fn a_replica_rests_after_a_move_and_goes_back_only_under_another_policy() {
    let test_dir = crowded("", &[("w", 1, "")])
        .with("lasting.yaml", "{max_metric_age: 1d, scorers: [{plugin: thermal}]}");
    assert_eq!(
        targets(&plan(&test_dir, "f.yaml --objective policy --policy cool.yaml --out g.yaml")),
        "b"
    );
    // The heat has gone with it.
    test_dir.write(
        "g.yaml",
        test_dir.read("g.yaml").replace("temp: 30", "temp: 90").replace("temp: 70", "temp: 20"),
    );
    let later = |minutes: u8, policy: &str| {
        targets(&plan(
            &test_dir,
            &format!(
                "g.yaml --objective policy --policy {policy} --now 2026-01-05T10:{minutes}:00Z"
            ),
        ))
    };
    assert_eq!([later(10, "cool.yaml"), later(10, "lasting.yaml")], ["c", "a"]);
    assert_eq!(
        targets(&plan(
            &test_dir,
            "g.yaml --objective policy --policy cool.yaml --now 2026-01-05T10:09:00Z"
        )),
        ""
    );
}

#[test]
fn a_replica_that_overloads_whichever_node_it_is_on_stays() {
    let test_dir = TestDir::new().with("p.yaml", "scorers: [{plugin: load}]").with(
        "f.yaml",
        "nodes: [{name: a, capacity: {cpu: 10}, metrics: {cpu_load: 95}}, {name: b, capacity: {cpu: 10}, metrics: {cpu_load: 5}}]
workloads: [{name: w, requests: {cpu: 9}}]
allocations: [{workload: w, node: a}]",
    );
    assert_eq!(
        targets(&plan(&test_dir, "f.yaml --objective policy --policy p.yaml --out g.yaml")),
        ""
    );
    assert!(test_dir.read("g.yaml").contains("cpu_load: 95"));
}

#[test]
fn the_only_copy_of_a_replica_on_a_down_node_is_kept() {
    let fleet =
        include_str!("../../examples/lopsided.yaml").replace("name: a,", "name: a, status: down,");
    let plan = plan(&TestDir::new().with("f.yaml", fleet), "f.yaml");
    let stranded: Vec<_> =
        plan["moves"].as_array().unwrap().iter().filter(|it| it["from"] == "a").collect();
    assert_eq!(stranded.len(), 3);
    assert!(stranded.iter().all(|it| it["to"] == "b" || it["standby_to"] == "b"), "{plan}");
}

#[test]
fn an_empty_plan_says_what_holds_replicas_back() {
    let test_dir = crowded("", &[("p", 2, "at: [a, b]"), ("w", 3, "")]);
    assert_eq!(
        plan(&test_dir, "f.yaml --disruption-limit 0")["warnings"],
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
    TestDir::new()
        .with("f", "workloads: [{name: a}]")
        .run("policy check cool f")
        .exits(0)
        .says("places 0 of 1");
}

#[test]
fn a_node_can_be_evacuated_only_to_nodes_that_suit_its_replicas_and_have_the_room() {
    let roomy: String = (0..300)
        .map(|number| format!("  - {{name: r{number}, capacity: {{memory: 64Gi}}}}\n"))
        .collect();
    for (spare, expected) in [
        ("devices: {gpu: 2}, labels: {os: linux}", false),
        ("devices: {gpu: 1}, labels: {os: linux}", true),
        ("devices: {gpu: 2}", true),
        ("devices: {gpu: 2}, labels: {os: linux}, taints: [{key: t}]", true),
        ("devices: {gpu: 2}, labels: {os: linux}, eligible: false", true),
    ] {
        let fleet = format!(
            "nodes:
  - {{name: a, capacity: {{memory: 4Gi}}, devices: {{gpu: 2}}, labels: {{os: linux}}}}
  - {{name: spare, capacity: {{memory: 4Gi}}, {spare}}}
{roomy}workloads:
  - {{name: w, count: 2, requests: {{memory: 1Gi, gpu: 1}}, constraints: [{{attribute: os, value: linux}}]}}
allocations: [{{workload: w, node: a}}, {{workload: w, node: a}}]"
        );
        let status = TestDir::new().pipe("status - --json", &fleet).json();
        assert_eq!(status["not_evacuable"] == serde_json::json!(["a"]), expected, "{spare}");
    }
}

const SPREAD_OUT: &str = include_str!("../cases/fleet/rebalance-undoes-spread.yaml");

/// The nodes of `web` once the plan is done, in order of name.
fn webs_nodes(fleet: &str, flags: &str) -> String {
    let test_dir = TestDir::new().with("f.yaml", fleet);
    plan(&test_dir, &format!("f.yaml --out g.json {flags}"));
    let after: Value = serde_json::from_str(&test_dir.read("g.json")).unwrap();
    let mut nodes = Vec::new();
    for allocation in after["allocations"].as_array().unwrap() {
        if allocation["workload"] == "web" {
            nodes.push(allocation["node"].as_str().unwrap());
        }
    }
    nodes.sort_unstable();
    nodes.join(" ")
}

#[test]
fn a_plan_worsens_no_spread_unless_it_may() {
    let watched = SPREAD_OUT.replace("spread: [{attribute: zone}]}", "labels: {app: web}}\n  - {name: watcher, count: 0, spread: [{attribute: zone, selector: {app: web}}]}");
    for objective in ["", "--objective policy --policy headroom --min-gain 1"] {
        assert_eq!(webs_nodes(SPREAD_OUT, objective), "a1 b1 c1", "{objective}");
        assert_eq!(webs_nodes(&watched, objective), "a1 b1 c1", "{objective}");
        let freed = webs_nodes(SPREAD_OUT, &format!("{objective} --may-worsen-spread"));
        assert_eq!(freed, "c1 c1 c1", "{objective}");
    }
    TestDir::new()
        .with("f.yaml", SPREAD_OUT)
        .run("rebalance f.yaml")
        .says("2 replicas should move, and cannot")
        .says("it would worsen the spread of web across zone");
}

#[test]
fn a_plan_still_makes_the_moves_that_a_spread_has_no_quarrel_with() {
    let with_node = |labels: &str| {
        let node =
            format!("  - {{name: a2, capacity: {{cpu: 8, memory: 32Gi}}, labels: {labels}}}");
        let pinned = SPREAD_OUT.replace("{name: db", "{at: [a1, b1], name: db");
        pinned.replace("workloads:", &format!("{node}\nworkloads:"))
    };
    assert_eq!(webs_nodes(&with_node("{zone: a}"), ""), "a2 b1 c1");
    assert_eq!(webs_nodes(&with_node("{}"), ""), "a1 b1 c1");
    let targeted =
        SPREAD_OUT.replace("attribute: zone", "attribute: zone, targets: {b: 50, c: 50}");
    assert_eq!(webs_nodes(&targeted, ""), "b1 c1 c1");
    let zone_lost = SPREAD_OUT.replace("name: c1,", "name: c1, status: down,");
    assert!(!webs_nodes(&zone_lost, "").contains("c1"));
}

#[test]
fn a_plan_names_the_replicas_that_it_would_move_and_cannot() {
    let heat = "--objective policy --policy heat.yaml";
    let cool = "--objective policy --policy cool.yaml";
    let only_a = "constraints: [{attribute: node.name, value: a}]";
    for (workload, flags, reason, cause) in [
        ("source: k8s", heat, "thermal vetoes a", "placed by k8s"),
        ("source: k8s", "--policy heat.yaml", "thermal vetoes a", "placed by k8s"),
        ("source: k8s", "", "a move would better the balance", "placed by k8s"),
        ("at: [a]", cool, "its policy prefers another node", "pinned"),
        ("disruption_limit: 0", "", "a move would better the balance", "at a disruption limit"),
        (only_a, heat, "thermal vetoes a", "no other node would take it"),
    ] {
        let test_dir = crowded("", &[("w", 3, workload)]);
        let stuck = plan(&test_dir, &format!("f.yaml {flags}"))["stuck"].take();
        let expected = [0, 1, 2].map(|replica| {
            serde_json::json!({"workload": "w", "replica": replica, "node": "a", "reason": reason, "cause": cause})
        });
        assert_eq!(stuck, serde_json::json!(expected), "{workload}; {flags}");
        test_dir.run(&format!("rebalance f.yaml {flags}")).says("No move can be made").says(cause);
    }

    // One that is held where it belongs is not stuck.
    let test_dir = crowded("", &[("w", 1, "at: [a]")]);
    assert_eq!(plan(&test_dir, "f.yaml")["stuck"], serde_json::json!([]));

    let lost = "nodes: [{name: a, status: down, capacity: {cpu: 2}}, {name: b, capacity: {cpu: 1}}]
workloads: [{name: w, requests: {cpu: 2}}]
allocations: [{workload: w, node: a}]";
    let stuck = plan(&TestDir::new().with("f.yaml", lost), "f.yaml")["stuck"].take();
    assert_eq!(each(&stuck, "reason"), ["its node is down"]);

    let both =
        plan(&crowded("", &[("own", 1, ""), ("w", 1, "at: [a]")]), &format!("f.yaml {heat}"));
    assert_eq!(
        [each(&both["moves"], "workload"), each(&both["stuck"], "workload")],
        [["own"], ["w"]]
    );
}
