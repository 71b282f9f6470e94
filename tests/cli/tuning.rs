//! `billet policy tune`, and a formula as the cost of a simulation.

use serde_json::{Value, json};

use crate::harness::TestDir;

/// The dear nodes come first by name, and have the most room.
const FLEET: &str = "node,cpu,price\na,32,9\nb,32,7\nc,16,2\nd,16,1\n";
const BAD_WEIGHTS: &str = "scorers:
  - {plugin: headroom, weight: 50}
  - {plugin: spread, weight: 20}
  - {plugin: formula, name: cheap, weight: 0.01, config: {score: -node.label.price}}";

/// Forty jobs, of which eight run at a time. `tail` goes in the last column of the last twelve.
fn trace(tail: &str) -> String {
    let job = |n| format!("{},480,2,{}\n", n * 60, if n < 28 { "1" } else { tail });
    format!("arrival,runtime,cpu,sign\n{}", (0..40).map(job).collect::<String>())
}

fn test_dir() -> TestDir {
    TestDir::new().with("fleet.csv", FLEET).with("jobs.csv", trace("1")).with("p.yaml", BAD_WEIGHTS)
}

fn tune(test_dir: &TestDir, flags: &str) -> Value {
    let line = format!("policy tune fleet.csv --trace jobs.csv --trials 12 --json {flags}");
    test_dir.run(&line).exits(0).json()
}

#[test]
fn a_cost_is_summed_over_the_hours_that_replicas_run() {
    let test_dir = TestDir::new()
        .with("fleet.csv", "node,cpu,price\na,1,3\nb,1,5\nc,1,\n")
        .with("jobs.csv", "arrival,runtime,cpu\n0,1h,1\n0,3h,1\n0,1h,1\n");
    let line =
        "simulate fleet.csv --trace jobs.csv --policy binpack --cost node.label.price --json";
    let measures = test_dir.run(line).exits(0).json()["policies"][0]["runs"][0]["measures"].take();
    assert_eq!(
        ["cost_total", "cost_mean", "cost_unknown"].map(|key| measures[key].as_f64().unwrap()),
        [18.0, 4.5, 1.0]
    );
    test_dir.run(&line.replace("node.label", "node.lable")).exits(2).says("^^^^");
}

#[test]
fn a_good_policy_is_recovered_from_bad_weights() {
    let test_dir = test_dir();
    let flags = "--policy p.yaml --cost node.label.price --minimize cost_mean";
    let tuned = tune(&test_dir, flags);
    assert_eq!((&tuned["improved"], &tuned["file"]), (&json!(true), &json!("p-tuned.yaml")));
    assert_eq!((&tuned["searched"]["jobs"], &tuned["held_out"]["jobs"]), (&json!(28), &json!(12)));
    assert!(tuned["held_out"]["start"]["cost_mean"].as_f64().unwrap() > 5.0, "{tuned}");

    // The cheapest node can hold all eight, so nothing could do better than 1.
    let line = "simulate fleet.csv --trace jobs.csv --policy p-tuned.yaml --cost node.label.price";
    let report = test_dir.run(&format!("{line} --json")).json();
    assert!(report["policies"][0]["measures"]["cost_mean"]["mean"].as_f64().unwrap() < 1.1);

    let again = format!("policy tune fleet.csv --trace jobs.csv {flags}");
    test_dir.run(&again).exits(2).says("p-tuned.yaml exists");
    assert_eq!(tune(&test_dir, &format!("{flags} --out p-tuned.yaml")), tuned, "it is repeatable");
}

#[test]
fn a_bound_and_a_fixed_weight_hold() {
    let flags = "--policy p.yaml --cost node.label.price --minimize cost_mean --fix spread \
                 --bound nodes_awake>=1.5";
    let tuned = tune(&test_dir(), flags);
    assert_eq!(tuned["weights"][1], json!({"scorer": "spread", "start": 20.0, "best": 20.0}));
    assert!(tuned["searched"]["best"]["nodes_awake"].as_f64().unwrap() >= 1.5, "{tuned}");
}

#[test]
fn it_says_so_and_writes_nothing_when_nothing_beats_the_start() {
    let test_dir = test_dir().with("jobs.csv", trace("-1"));
    for (flags, cause) in [
        ("--minimize wait_mean_s", "no weights within the bounds improved wait_mean_s"),
        ("--minimize energy_kwh --bound nodes_awake<=0.1", "no weights kept the bound"),
        // The cheap nodes' cost is unknown, which must not count as none.
        ("--minimize cost_total --cost {'a':1,'b':1}[node.name]", "no weights within the bounds"),
        // What is cheap for the jobs that it searches is dear for those that it does not see.
        (
            "--minimize cost_mean --cost node.label.price*workload.label.sign",
            "do not improve cost_mean on the held-out jobs",
        ),
    ] {
        test_dir
            .run(&format!(
                "policy tune fleet.csv --trace jobs.csv --policy p.yaml --trials 8 {flags}"
            ))
            .exits(0)
            .says("Nothing beats the start: ")
            .says(cause);
        assert!(!test_dir.path("p-tuned.yaml").exists());
    }
}

#[test]
fn a_search_that_cannot_work_is_refused_before_it_starts() {
    for (flags, error) in [
        ("--minimize enrgy_kwh", "did you mean \"energy_kwh\"?"),
        ("--minimize cost_mean", "give one with --cost"),
        ("--minimize energy_kwh --bound wait_p95_s<=5%", "+5% or -5%"),
        ("--minimize energy_kwh --fix sprad", "did you mean \"spread\"?"),
        ("--minimize energy_kwh --policy binpack", "nothing to tune"),
        ("--minimize energy_kwh --hold-out 5", "the trace is too short"),
        ("--minimize energy_kwh --out no/such.yaml", "there is no folder"),
    ] {
        test_dir()
            .run(&format!("policy tune fleet.csv --trace jobs.csv {flags}"))
            .exits(2)
            .says(error);
    }
}
