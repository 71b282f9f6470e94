//! `billet plugin`, as far as it goes without a language's tools.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use billet_fixtures::{FIRST_INPUT, Fixture, LOOP};

use crate::harness::{Run, TestDir, billet, checkout};

const TWO_NODES: &str = "fleet: {nodes: [{name: a, metrics: {temp: 30}}, {name: b, metrics: {temp: 60}}, {name: c, status: down}]}";

/// A plugin that is built already, and one case.
fn project(component: impl AsRef<[u8]>, case: &str) -> TestDir {
    let test_dir =
        TestDir::new().with("plugin.yaml", "{name: mine, lang: rust}").with("mine.wasm", component);
    test_dir.with("cases/c.yaml", format!("cases:\n  - {{name: it, {TWO_NODES}, {case}}}"))
}

fn echo() -> Fixture<'static> {
    Fixture { each: FIRST_INPUT, input: Some("node.metric.temp"), ..Fixture::default() }
}

#[test]
fn a_component_built_against_contract_1_0_still_runs() {
    let read = |path: &str| std::fs::read(checkout().join(path)).unwrap();
    let test_dir = project(read("tests/compat/contract-1.0.wasm"), "")
        .with("cases/c.yaml", read("tests/sdk/cases.yaml"));
    test_dir
        .run("plugin test")
        .exits(0)
        .says("10 passed, 0 failed")
        .says("[mine]: hello from score");
}

#[test]
fn a_case_that_does_not_hold_says_what_happened() {
    for (expect, status, text) in [
        ("winner: b, scores: {a: 30.0004}, reasons: {a: fix}", 0, "2 passed"),
        ("winner: a", 1, "expected a to win, but b got 60 (fixture) and a got 30"),
        ("scores: {a: 30.1}", 1, "expected 30.1, but a got 30"),
        ("scores: {a: veto}", 1, "expected veto, but a got 30"),
        ("scores: {c: unknown}", 1, "c was filtered out before scoring: down"),
        ("reasons: {a: other}", 1, "expected a reason with \"other\""),
        ("error: boom", 1, "but there was none"),
        ("", 2, "c.yaml:2: case \"it\": it expects nothing"),
        ("winner: bb", 2, "no node \"bb\"; did you mean \"b\"?"),
        ("scores: {a: high}", 2, "expected a number, veto or unknown"),
        ("winer: a", 2, "did you mean \"winner\"?"),
    ] {
        project(echo().build(), &format!("expect: {{{expect}}}"))
            .run("plugin test")
            .exits(status)
            .says(text);
    }
}

#[test]
fn a_scorer_that_breaks_the_contract_or_a_limit_fails_its_test() {
    let large_loops = format!("(if (i32.gt_u (local.get $rows) (i32.const 1000)) (then {LOOP}))");
    for (fixture, text) in [
        (
            Fixture { each: "(f64.convert_i32_u (local.get $row))", ..echo() },
            "scored differently when reordered",
        ),
        (Fixture { each: "(f64.const 101)", ..echo() }, "outside its range"),
        (
            Fixture { score: &large_loops, ..echo() },
            "FAIL  the contract and the limits hold for 5000 nodes\n      out of fuel",
        ),
        (Fixture { text: "\x1b[2J", each: "(f64.const 1)", ..echo() }, "(\\u{1b}[2J)"),
    ] {
        project(fixture.build(), "limits: {fuel_per_row: 100}, expect: {winner: b}")
            .run("plugin test")
            .exits(1)
            .says(text);
    }
    project(echo().core_module(), "expect: {winner: b}")
        .run("plugin test")
        .exits(2)
        .says("a core WebAssembly module");
}

#[test]
fn watching_reruns_when_a_case_is_saved() {
    let test_dir = project(echo().build(), "expect: {winner: a}");
    let mut command = billet(&test_dir.path(""));
    let mut child = command
        .args(["plugin", "test", "--watch"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mut totals = lines.filter(|line| line.contains(" passed, "));
    let first = totals.next();
    test_dir.write(
        "cases/d.yaml",
        format!("cases: [{{name: more, {TWO_NODES}, expect: {{winner: b}}}}]"),
    );
    let second = totals.next();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!([first.unwrap(), second.unwrap()], ["0 passed, 1 failed.", "2 passed, 1 failed."]);
}

#[test]
fn bench_and_inspect_report_on_a_folder_a_file_or_a_built_in() {
    let test_dir = project(
        echo().build(),
        "limits: {fuel_per_call: 1000, fuel_per_row: 100}, expect: {winner: b}",
    );
    let [small, large] = [300, 3000]
        .map(|nodes| test_dir.run(&format!("plugin bench --json --nodes {nodes}")).exits(0).json());
    assert_eq!(
        (&large["score"]["rows"], &large["score"]["fuel_limit"]),
        (&2000.into(), &201_000.into())
    );
    let growth =
        large["score"]["fuel"].as_f64().unwrap() / small["score"]["fuel"].as_f64().unwrap();
    assert!((9.0..=10.0).contains(&growth), "{growth}");
    assert_eq!(large["memory_bytes"], 32 << 20);
    assert!(large["score"]["calls"].as_u64().unwrap() >= 5, "kept scores stood in for calls");
    test_dir.run("plugin bench --case other").exits(2).says("unknown case");

    let about = test_dir.run("plugin inspect mine.wasm --json").exits(0).json();
    assert_eq!(about["inputs"], serde_json::json!(["node.metric.temp"]));
    assert_eq!(about["digest"], billet_sandbox::digest(&echo().build()));
    test_dir
        .run("plugin inspect thermal --config {\"limit\":80}")
        .exits(0)
        .says("or a veto")
        .says("billet:plugin/host");
    test_dir
        .run("plugin inspect thermal --config {\"limt\":80}")
        .exits(0)
        .says("refuses this --config");
}

#[test]
fn new_overwrites_nothing_and_a_missing_tool_comes_with_its_command() {
    let test_dir = TestDir::new().with("taken/notes", "mine");
    test_dir.run("plugin new taken --lang js").exits(2).says("not an empty folder");
    test_dir.run("plugin new thermal --lang js").exits(2).says("a built-in plugin has it");
    test_dir.run("plugin new 9Lives --lang js").exits(2).says("small letters");
    test_dir.run("plugin build").exits(2).says("has no plugin.yaml");
    for (lang, command) in [
        ("rust", "sh.rustup.rs"),
        ("python", "python/.venv/bin/pip install componentize-py"),
        ("js", "install nodejs npm"),
    ] {
        test_dir.run(&format!("plugin new {lang} --lang {lang}")).exits(0);
        let mut build = billet(&test_dir.path(""));
        Run::of(build.args(["plugin", "build", lang]).env("PATH", "").env_remove("RUSTC"), "")
            .exits(1)
            .says(command);
    }
}
