//! Freeing nodes, making room, counting, assuming and advising, on files.

use serde_json::{Value, json};

use crate::harness::{TestDir, checkout, each};
use crate::kubernetes::{node, pod, with};

fn thin() -> TestDir {
    let fleet = std::fs::read(checkout().join("examples/thin.yaml")).unwrap();
    TestDir::new().with("f.yaml", fleet)
}

#[test]
fn a_saved_consolidation_has_nothing_left_to_free_and_saved_room_is_kept() {
    let test_dir =
        thin().with("small.yaml", "workloads: [{name: small, count: 60, requests: {cpu: 1}}]");
    test_dir.run("rebalance f.yaml --objective consolidate --out 1.yaml").exits(0);
    let again =
        test_dir.run("rebalance 1.yaml --objective consolidate --cooldown 0s --json").json();
    assert_eq!((&again["moves"], &again["freed"]), (&json!([]), &json!([])));

    test_dir.run("rebalance f.yaml --objective room --for train --out 2.yaml").exits(0);
    let answer = test_dir.run("place 2.yaml small.yaml --json").json();
    assert!(each(&answer["placements"], "workload").contains(&"train"));
}

#[test]
fn a_slip_in_a_goal_or_an_assumption_is_named() {
    let test_dir = thin().with("held.yaml", "allocations: [{workload: train, node: a1}]");
    for (line, message) in [
        ("rebalance f.yaml --objective room", "--for"),
        ("rebalance f.yaml --objective room --for trian", "did you mean \"train\"?"),
        ("rebalance f.yaml --objective room --for db", "lacks no replica"),
        ("rebalance f.yaml --for train", "go together"),
        ("rebalance f.yaml --headroom 20%", "for the objective consolidate"),
        ("rebalance f.yaml --objective consolidate --headroom 20", "like 20% or cpu=20%"),
        ("rebalance f.yaml --objective consolidate --headroom cpus=2", "did you mean \"cpu\"?"),
        ("rebalance f.yaml --objective consolidate --value rack", "no node has a number"),
        ("rebalance f.yaml --objective consolidate --nodes rcak=a", "did you mean \"rack\"?"),
        ("status f.yaml --assume-down rack=z", "no node has rack=z"),
        ("place f.yaml --assume-down a9", "no node named \"a9\""),
        ("capacity web f.yaml --assume held.yaml", "only nodes, queues and workloads"),
        ("capacity wbe f.yaml", "did you mean \"web\"?"),
        ("advise f.yaml --domain row", "no node label named \"row\""),
        ("advise f.yaml --report f.yaml", "must end in .html"),
    ] {
        test_dir.run(line).exits(2).says(message);
    }
}

#[test]
fn assumptions_hold_for_each_question() {
    let test_dir = thin()
        .with("more.yaml", "nodes: [{name: c1, capacity: {cpu: 16}}]")
        .with("smaller.yaml", "workloads: [{name: train, requests: {cpu: 6}}]");
    let fits = |flags: &str| {
        test_dir.run(&format!("capacity train f.yaml --json {flags}")).json()["fits"].take()
    };
    assert_eq!([fits(""), fits("--assume more.yaml"), fits("--assume smaller.yaml")], [0, 1, 9]);
    // What rack b held takes its room first.
    assert!(fits("--assume smaller.yaml --assume-down rack=b").as_u64() < Some(6));

    test_dir.run("place f.yaml --assume more.yaml").exits(0).says("c1");
    test_dir.run("why train b2 f.yaml --assume-down rack=b").exits(0).says("down");
    let status = test_dir.run("status f.yaml --assume-down rack=a --json").json();
    assert_eq!(status["nodes"]["down"], 4);
    assert!(status["replicas"]["pending"].as_u64() > Some(1));
    let plan = test_dir.run("rebalance f.yaml --objective room --for train --assume more.yaml");
    plan.exits(0).says("With no move");
}

fn owned(name: &str, host: &str, kind: &str) -> Value {
    let owner = json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": true}]);
    with(with(pod(name, "100m"), "metadata ownerReferences", owner), "spec nodeName", json!(host))
}

fn dump(objects: Vec<Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

#[test]
fn a_plan_for_a_cluster_names_pods_and_spares_those_that_must_not_be_evicted() {
    let volume = |volume: Value| ("spec volumes".to_owned(), json!([volume]));
    let annotation = |key: &str, value: &str| (format!("metadata annotations {key}"), json!(value));
    let cases = [
        (("metadata ownerReferences".to_owned(), json!([])), "it has no controller"),
        (volume(json!({"name": "v", "emptyDir": {}})), "it has local storage"),
        (volume(json!({"name": "v", "hostPath": {"path": "/x"}})), "it has local storage"),
        (
            volume(json!({"name": "v", "persistentVolumeClaim": {"claimName": "c"}})),
            "its volume is not known",
        ),
        (
            annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
            "safe-to-evict: false",
        ),
        (annotation("karpenter.sh/do-not-disrupt", "true"), "do-not-disrupt"),
        (
            ("spec resourceClaims".to_owned(), json!([{"name": "g"}])),
            "resourceClaims is not modelled",
        ),
        (volume(json!({"name": "v", "emptyDir": {"medium": "Memory"}})), ""),
    ];
    let mut objects = vec![node("odd"), owned("flow", "odd", "Workflow")];
    for (number, ((path, value), _)) in cases.iter().enumerate() {
        let host = format!("n{number}");
        objects.push(with(owned(&format!("p{number}"), &host, "ReplicaSet"), path, value.clone()));
        objects.extend([owned(&format!("agent{number}"), &host, "DaemonSet"), node(&host)]);
    }
    let plan =
        TestDir::new().pipe("rebalance - --objective consolidate --json", &dump(objects)).json();
    assert_eq!(
        (each(&plan["moves"], "workload"), &plan["freed"]),
        (vec!["default/p7"], &json!(["n7"]))
    );
    let expected =
        cases[..7].iter().map(|(_, cause)| *cause).chain(["its Workflow may not replace it"]);
    for (cause, expected) in each(&plan["pinned"], "cause").into_iter().zip(expected) {
        assert!(cause.contains(expected), "{cause}");
    }
    assert_eq!(plan["pinned"].as_array().unwrap().len(), 8);
}

#[test]
fn each_finding_has_a_command_that_runs_and_names_stay_text() {
    let fleet = "
nodes:
  - {name: <b>hot, capacity: {cpu: 8}, labels: {zone: a's}, metrics: {temp: 91, cpu_load: 5}}
  - {name: gpu, capacity: {cpu: 8}, devices: {gpu: 4}, labels: {zone: a's}}
  - {name: cool, capacity: {cpu: 8}, labels: {zone: b}}
  - {name: spare, capacity: {cpu: 4}, labels: {zone: b}, power: {idle: 90, full: 200}}
workloads:
  - {name: web, count: 3, requests: {cpu: 1}, spread: [{attribute: zone}]}
  - {name: hog, count: 2, requests: {cpu: 4}}
  - {name: small, requests: {cpu: 2}}
  - {name: $(train), requests: {cpu: 2, gpu: 1}}
allocations:
  - {workload: web, node: <b>hot}
  - {workload: web, node: <b>hot}
  - {workload: web, node: <b>hot}
  - {workload: hog, node: gpu}
  - {workload: hog, node: gpu}
  - {workload: small, node: spare}";
    let test_dir = TestDir::new().with("f.yaml", fleet);
    let advice = test_dir.run("advise f.yaml --json --report advice.html").exits(0).json();
    let kinds =
        ["domain_loss", "hot_nodes", "broken_spreads", "room", "stranded_gpus", "consolidation"];
    assert_eq!(each(&advice["findings"], "kind"), kinds);
    let commands = each(&advice["findings"], "command");
    assert_eq!(commands[3], "billet rebalance --objective room --for '$(train)' f.yaml");
    for finding in advice["findings"].as_array().unwrap() {
        let arguments =
            finding["arguments"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        let answer =
            test_dir.run(&format!("{} f.yaml --json", Vec::from_iter(arguments).join(" "))).json();
        assert!(answer["moves"][0].is_object() || answer["unplaced"][0].is_object(), "{finding}");
    }
    let page = test_dir.read("advice.html");
    assert!(page.contains("&#60;b&#62;hot") && !page.contains("<b>"));
    assert_eq!(test_dir.read("f.yaml"), fleet);
}
