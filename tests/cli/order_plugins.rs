//! The scorers under a policy's `order`, and the kit's commands for them.

use billet_fixtures::{FIRST_INPUT, Fixture, TRAP};
use serde_json::Value;

use crate::harness::{NOW, TestDir, checkout, each, place};

const SHORT_FIRST: &str = "{order: [{plugin: short-first}], scorers: []}";

/// Room for two of three jobs, which were submitted longest first.
const THREE_JOBS: &str = "nodes: [{name: n, capacity: {cpu: 2}}]
workloads:
  - {name: long, duration: 9h, requests: {cpu: 1}, submitted_at: 2026-01-05T09:00:00Z}
  - {name: medium, duration: 1h, requests: {cpu: 1}, submitted_at: 2026-01-05T09:10:00Z}
  - {name: short, duration: 1m, requests: {cpu: 1}, submitted_at: 2026-01-05T09:20:00Z}";

fn placed(answer: &Value) -> Vec<&str> {
    each(&answer["placements"], "workload")
}

/// Scores a workload as the CPU that it requests.
fn widest_first() -> Fixture<'static> {
    Fixture { each: FIRST_INPUT, input: Some("waiting.request.cpu"), ..Fixture::default() }
}

fn project(component: impl AsRef<[u8]>, cases: impl AsRef<[u8]>) -> TestDir {
    TestDir::new()
        .with("plugin.yaml", "{name: mine, lang: rust}")
        .with("mine.wasm", component)
        .with("cases/c.yaml", cases)
}

#[test]
fn short_first_places_the_shortest_jobs_and_easy_the_oldest() {
    assert_eq!(placed(&place(THREE_JOBS, SHORT_FIRST)), ["short", "medium"]);
    assert_eq!(placed(&place(THREE_JOBS, "batch")), ["short", "medium"]);
    assert_eq!(placed(&place(THREE_JOBS, "easy")), ["long", "medium"]);
}

#[test]
fn days_of_waiting_or_a_higher_priority_put_a_long_job_first() {
    let aged = THREE_JOBS.replace("2026-01-05T09:00", "2026-01-01T09:00");
    assert_eq!(placed(&place(&aged, SHORT_FIRST)), ["long", "short"]);
    let urgent = THREE_JOBS.replace("name: long,", "name: long, priority: 51,");
    assert_eq!(placed(&place(&urgent, SHORT_FIRST)), ["long", "short"]);
}

#[test]
fn a_fault_falls_back_to_the_order_of_submission_and_says_so() {
    for (fixture, cause) in [
        (Fixture { score: TRAP, ..widest_first() }, "unreachable"),
        (Fixture { each: "(f64.const -inf)", ..widest_first() }, "without declaring"),
        (Fixture { length: "(i32.const 1)", ..widest_first() }, "returned 1 score for 3 rows"),
    ] {
        let test_dir = TestDir::new()
            .with("f.yaml", THREE_JOBS)
            .with("bad.wasm", fixture.build())
            .with("p.yaml", "{order: [{plugin: short-first}, {plugin: bad.wasm}], scorers: []}");
        let line = format!("place f.yaml --policy p.yaml --now {NOW}");
        let answer = test_dir.run(&format!("{line} --json")).exits(3).json();
        assert_eq!(placed(&answer), ["long", "medium"], "{cause}");
        assert_eq!(each(&answer["faults"], "scorer"), ["bad"]);
        test_dir.run(&line).says("fell back to that of submission").says(cause);
        test_dir.run("policy check p.yaml f.yaml").exits(2).says("\"bad\"");
    }
}

#[test]
fn a_policy_that_misuses_the_order_is_refused_at_its_line() {
    let vetoing = Fixture { may_veto: true, ..widest_first() }.build();
    for (scorer, order, text) in [
        ("{plugin: load}", "{plugin: binpack}", "p.yaml:4: scorer \"binpack\": it reads \"node."),
        ("{plugin: short-first}", "{plugin: short-first, name: b}", "list it under `order`"),
        ("{plugin: load}", "{plugin: veto.wasm}", "p.yaml:4: scorer \"veto\": it may veto"),
        ("{plugin: load}", "{plugin: short-first, unknown: exclude}", "`unknown: exclude` cannot"),
        ("{plugin: load}", "{plugin: short-first, on_fault: fail}", "`on_fault: fail` cannot"),
        ("{plugin: load}", "{plugin: short-first, name: load}", "duplicate name"),
        ("{plugin: load}", "{plugin: short-first, weight: -1}", "p.yaml:4: "),
        ("{plugin: load}", "{plugin: short-first, sha256: abc}", "pinned to sha256 abc"),
        ("{plugin: load}", "{plugin: short-first, limits: {deadline: 1h}}", "over the ceiling"),
        ("{plugin: load}", "{plugin: short-first, config: {size_exponent: 2}}", "from 0 to 1"),
        ("{plugin: load}", "{plugin: short-frist}", "did you mean \"short-first\"?"),
    ] {
        TestDir::new()
            .with("f.yaml", THREE_JOBS)
            .with("veto.wasm", &vetoing)
            .with("p.yaml", format!("scorers:\n  - {scorer}\norder:\n  - {order}\n"))
            .run("place f.yaml --policy p.yaml")
            .exits(2)
            .says(text);
    }
}

#[test]
fn the_cases_of_short_first_pass() {
    let read = |path: &str| std::fs::read(checkout().join(path)).unwrap();
    project(read("plugins/dist/short-first.wasm"), read("plugins/short-first/cases/order.yaml"))
        .run("plugin test")
        .exits(0)
        .says("hold for 5000 workloads")
        .says("7 passed, 0 failed");
}

#[test]
fn a_case_about_the_order_that_does_not_hold_says_what_happened() {
    let rows = "waiting: [{name: a, requests: {cpu: 1}}, {name: b, requests: {cpu: 2}}]";
    for (case, status, text) in [
        (format!("{rows}, expect: {{order: [b, a], winner: b, scores: {{a: 1}}}}"), 0, "2 passed"),
        (format!("{rows}, expect: {{order: [a, b]}}"), 1, "expected a before b, but a got 1"),
        (format!("{rows}, expect: {{winner: a}}"), 1, "expected a to win, but b got 2"),
        (format!("{rows}, expect: {{winner: z}}"), 2, "no workload \"z\" is under `waiting`"),
        (format!("{rows}, workload: {{name: w}}, expect: {{winner: a}}"), 2, "not both"),
        ("expect: {order: [a]}".to_owned(), 2, "lists no workloads under `waiting`"),
        ("fleet: {nodes: [{name: a}]}, expect: {winner: a}".to_owned(), 1, "must list its rows"),
    ] {
        project(widest_first().build(), format!("cases: [{{name: one, {case}}}]"))
            .run("plugin test")
            .exits(status)
            .says(text);
    }
}

#[test]
fn an_order_plugin_with_no_cases_can_be_inspected_and_measured() {
    let test_dir = TestDir::new();
    test_dir.run("plugin inspect short-first").exits(0).says("list it under a policy's order");
    test_dir.run("plugin bench short-first --nodes 300").exits(0).says("over 300 workloads");
}
