//! Plugins of one's own, and what happens when they misbehave.

use billet_fixtures::{FIRST_INPUT, Fixture, LOG, LOOP, TRAP};
use serde_json::json;

use crate::harness::{TestDir, each, nodes};

const FLEET: &str = "nodes: [{name: a, metrics: {cpu_load: 90, x: 7}}, {name: b, metrics: {cpu_load: 10, x: 3}}]\nworkloads: [{name: w}]";
const PLACE: &str = "place fleet.yaml --policy ops/policy.yaml";

fn test_dir(fixture: Fixture, settings: &str) -> TestDir {
    let policy = format!("scorers:\n  - {{plugin: load}}\n  - {{plugin: ./mine.wasm, {settings}}}");
    TestDir::new()
        .with("fleet.yaml", FLEET)
        .with("ops/policy.yaml", policy)
        .with("ops/mine.wasm", fixture.build())
}

#[test]
fn a_component_beside_the_policy_decides_and_changes_its_digest() {
    let fixture = Fixture { input: Some("node.metric.x"), each: FIRST_INPUT, ..Fixture::default() };
    let answer =
        |fixture| test_dir(fixture, "weight: 30").run(&format!("{PLACE} --json")).exits(0).json();
    let (first, again, other) =
        (answer(fixture), answer(fixture), answer(Fixture { text: "other", ..fixture }));
    let expected = json!({"scorer": "mine", "score": 7.0, "weight": 30.0, "points": 210.0, "reason": "fixture"});
    assert_eq!(
        (nodes(&first), &first["placements"][0]["candidates"][0]["scores"][1]),
        (vec!["a"], &expected)
    );
    assert_eq!(first["policy"], again["policy"]);
    assert_ne!(first["policy"]["digest"], other["policy"]["digest"]);
}

#[test]
fn a_breach_of_the_contract_names_the_scorer_and_its_on_fault_applies() {
    let healthy = Fixture::default();
    for (fixture, error) in [
        (
            Fixture { each: "(f64.const 300)", ..healthy },
            "scored a 300.0, outside its range of 0 to 100",
        ),
        (
            Fixture { each: "(f64.const inf)", ..healthy },
            "scored a inf, outside its range of 0 to 100",
        ),
        (
            Fixture { each: "(f64.const -inf)", ..healthy },
            "vetoed a without declaring that it may veto",
        ),
        (Fixture { length: "(i32.const 1)", ..healthy }, "returned 1 score for 2 rows"),
        (Fixture { score: LOOP, ..healthy }, "out of fuel"),
    ] {
        let skipped = test_dir(fixture, "").run(&format!("{PLACE} --json")).exits(0).json();
        let placement = &skipped["placements"][0];
        assert_eq!(skipped["faults"], json!([{"scorer": "mine", "error": error, "count": 1}]));
        assert_eq!(
            (&placement["node"], &placement["total"], &placement["skipped"]),
            (&json!("b"), &json!(90.0), &json!(["mine"]))
        );

        let failed =
            test_dir(fixture, "on_fault: fail").run(&format!("{PLACE} --json")).exits(1).json();
        assert_eq!(
            (nodes(&failed).len(), &failed["unplaced"][0]["reason"]),
            (0, &json!(format!("scorer \"mine\" faulted: {error}")))
        );
    }
}

#[test]
fn a_scorer_that_may_veto_fails_the_decision_and_nothing_is_saved() {
    let limiter = Fixture { score: TRAP, may_veto: true, ..Fixture::default() };
    let failing = test_dir(limiter, "").with("out.yaml", "precious");
    failing
        .run(&format!("{PLACE} --out out.yaml"))
        .exits(1)
        .says("scorer \"mine\" faulted")
        .says("out.yaml was not written");
    assert_eq!(failing.read("out.yaml"), "precious");
    failing
        .run("why w a fleet.yaml --policy ops/policy.yaml")
        .exits(1)
        .says("fault failed the decision");
    test_dir(limiter, "on_fault: skip")
        .run(PLACE)
        .exits(0)
        .says("decided without mine, which faulted");
}

#[test]
fn a_looping_scorer_sits_out_the_rest_of_a_long_pass() {
    let test_dir = test_dir(Fixture { score: LOOP, ..Fixture::default() }, "")
        .with("more.yaml", "workloads: [{name: many, count: 99}]");
    let answer = test_dir.run(&format!("{PLACE} more.yaml --json")).exits(0).json();
    assert_eq!(
        (nodes(&answer).len(), &answer["faults"][0]["count"], &answer["faults"][1]["count"]),
        (100, &json!(3), &json!(97))
    );
}

#[test]
fn a_fault_in_explain_changes_no_decision() {
    let answer = test_dir(Fixture { explain: TRAP, ..Fixture::default() }, "on_fault: fail")
        .run(&format!("{PLACE} --json"))
        .exits(0)
        .json();
    assert_eq!(answer["placements"][0]["total"], 140.0);
    assert!(each(&answer["faults"], "error")[0].starts_with("while explaining: trapped"));
}

#[test]
fn a_plugin_that_cannot_start_is_refused_at_its_line() {
    for (fixture, cause) in [
        (
            Fixture { input: Some("node.metrc.x"), ..Fixture::default() },
            "unknown input \"node.metrc.x\"; did you mean \"node.metric.x\"?",
        ),
        (Fixture { configure: LOOP, ..Fixture::default() }, "in configure: out of fuel"),
    ] {
        test_dir(fixture, "")
            .run(PLACE)
            .exits(2)
            .says(&format!("ops/policy.yaml:3: scorer \"mine\": {cause}"));
    }
}

#[test]
fn text_from_plugins_and_labels_cannot_drive_the_terminal() {
    let text = "\u{1b}]0;owned\u{7}\u{1b}[2J\nfake line\u{202e}";
    let test_dir = test_dir(Fixture { text, score: LOG, ..Fixture::default() }, "");
    let run = test_dir
        .run(PLACE)
        .exits(0)
        .says("[mine]: \\u{1b}]0;owned")
        .says("mine  \\u{1b}]0;owned\\u{7}\\u{1b}[2J\\nfake line\\u{202e}");
    assert!(!(run.stdout + &run.stderr).contains(['\u{1b}', '\u{7}', '\u{202e}']));
    let answer = test_dir.run(&format!("{PLACE} --json")).json();
    assert_eq!(answer["placements"][0]["candidates"][0]["scores"][1]["reason"], text);

    let labelled = "nodes: [{name: n, labels: {zone: \"\\e[31m\"}}]\nworkloads: [{name: w, spread: [{attribute: zone}]}]";
    test_dir.pipe("place -", labelled).exits(0).says("zone \\u{1b}[31m has 0");
}
