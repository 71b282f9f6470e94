//! Writing a scorer in each language, from an empty folder to a changed placement.
//!
//! `BILLET_TOOLS` goes in front of `PATH`, for a Rust with the wasm target and for componentize-py.

use std::path::Path;
use std::process::Command;

use crate::server::{BY_LOAD, Server};
use crate::test_dir::{Run, TestDir, billet, checkout};

fn with_tools(command: &mut Command) -> &mut Command {
    let own = Path::new(env!("CARGO_BIN_EXE_billet")).parent().unwrap().display();
    let (tools, path) =
        (std::env::var("BILLET_TOOLS").unwrap_or_default(), std::env::var("PATH").unwrap());
    command.env("PATH", format!("{own}:{tools}:{path}"));
    command.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/scorers"))
}

fn run(test_dir: &TestDir, line: &str) -> Run {
    Run::of(with_tools(billet(&test_dir.path("")).args(line.split_whitespace())), "")
}

fn copy(from: &str, to: &Path) {
    let status = Command::new("cp").arg("-R").arg(checkout().join(from)).arg(to).status();
    assert!(status.unwrap().success());
}

/// The workspace's lints do not reach a scorer's own crate.
fn lint(folder: &Path) {
    if folder.join("Cargo.toml").exists() {
        let mut cargo = Command::new("cargo");
        cargo.current_dir(folder).args([
            "clippy",
            "--target",
            "wasm32-unknown-unknown",
            "--",
            "--deny",
            "warnings",
        ]);
        Run::of(with_tools(&mut cargo), "").exits(0);
    }
}

fn from_scaffold_to_placement(lang: &str, source: &str, example: &str) {
    let server = Server::start("");
    let test_dir = &server.test_dir;
    server.ok("PUT /v1/policies/default", BY_LOAD);
    assert_eq!(server.winner(), "idle");

    run(test_dir, &format!("plugin new chill --lang {lang}")).exits(0);
    run(test_dir, "plugin build chill").exits(0).says("chill/chill.wasm");
    run(test_dir, "plugin test chill").exits(0).says("4 passed, 0 failed");
    lint(&test_dir.path("chill"));
    server.run("plugin push chill").exits(0);
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: chill, config: {limit: 65}}]");
    let placement = &server.ask()["placements"][0];
    assert_eq!(
        (&placement["node"], &placement["rejected"][0]["reason"]),
        (&"cold".into(), &"vetoed by chill: 70 °C".into())
    );

    // Saving a source is enough for `test` to build again.
    let read = |file: &str| std::fs::read(checkout().join("tests/sdk").join(file)).unwrap();
    test_dir.write(&format!("chill/{source}"), read(source.trim_start_matches("src/")));
    test_dir.write("chill/cases/basic.yaml", read("cases.yaml"));
    run(test_dir, "plugin test chill")
        .exits(0)
        .says("10 passed, 0 failed")
        .says("[chill]: hello from score");
    lint(&test_dir.path("chill"));

    test_dir.write(&format!("chill/{source}"), "this is ) not a program");
    run(test_dir, "plugin test chill").exits(1).says("the build failed").says("not a program");

    copy(&format!("examples/scorers/{example}"), &test_dir.path(""));
    run(test_dir, &format!("plugin test {example}")).exits(0).says("3 passed, 0 failed");
    lint(&test_dir.path(example));
}

#[test]
#[ignore = "needs Rust's wasm32-unknown-unknown target"]
fn a_scorer_in_rust() {
    from_scaffold_to_placement("rust", "src/lib.rs", "maintenance");
}

#[test]
#[ignore = "needs componentize-py"]
fn an_order_scorer_in_python() {
    let test_dir = TestDir::new();
    copy("examples/scorers/due-soon", &test_dir.path(""));
    run(&test_dir, "plugin test due-soon").exits(0).says("3 passed, 0 failed");
}

/// One seed of each experiment. The paper's figures are means of ten, which differ by about 0.1.
#[test]
#[ignore = "needs Rust's wasm32-unknown-unknown target, and the openb trace in BILLET_DATA"]
fn best_fit_matches_the_paper_and_the_gpu_preset_beats_fgd() {
    let test_dir = TestDir::new();
    copy("examples/scorers/best-fit", &test_dir.path(""));
    run(&test_dir, "plugin test best-fit").exits(0).says("3 passed, 0 failed");
    lint(&test_dir.path("best-fit"));
    let data = std::env::var("BILLET_DATA").expect("BILLET_DATA is set");
    let files = format!(
        "{data}/openb/openb_node_list_gpu_node.csv --trace {data}/openb/openb_pod_list_default.csv"
    );
    let report = run(
        &test_dir,
        &format!("simulate {files} --fill --policy best-fit/best-fit.yaml --policy gpu --json"),
    )
    .json();
    let [best_fit, gpu] = [0, 1].map(|at| {
        report["policies"][at]["measures"]["allocated_percent.gpu"]["mean"].as_f64().unwrap()
    });
    assert!((best_fit - 93.08).abs() < 0.4 && gpu > 95.39, "{best_fit} and {gpu}");
}

#[test]
#[ignore = "needs componentize-py"]
fn a_scorer_in_python() {
    from_scaffold_to_placement("python", "scorer.py", "carbon");
}

#[test]
#[ignore = "needs Node.js and npm"]
fn a_scorer_in_javascript() {
    from_scaffold_to_placement("js", "scorer.js", "warm-images");
}

/// Runs each `sh` block, writes each block that starts with its file's name, and looks for each
/// `text` block in the output before it. The block that starts a server is run as a [`Server`].
#[test]
#[ignore = "needs Python"]
fn the_tutorial_does_what_it_says() {
    let page =
        std::fs::read_to_string(checkout().join("docs/getting-started/tutorial.md")).unwrap();
    let (test_dir, mut server, mut output, mut checked) =
        (TestDir::new(), None::<Server>, String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        match (kind, body.strip_prefix("billet serve ")) {
            ("sh", Some(file)) => {
                server =
                    Some(Server::on(TestDir::new(), test_dir.path(file.trim()).to_str().unwrap()))
            }
            ("sh", None) => {
                let url = server.as_ref().map_or("", |it| &it.url);
                let mut shell = Command::new("sh");
                shell
                    .current_dir(test_dir.path(""))
                    .args(["-ec", &body.replace("http://127.0.0.1:7373", url)]);
                shell
                    .env("BILLET_CACHE", crate::test_dir::CACHE)
                    .env("BILLET_SERVER", url)
                    .env("no_proxy", "127.0.0.1");
                output = Run::of(with_tools(&mut shell), "").exits(0).stdout;
            }
            ("text", _) => {
                assert!(
                    body.split("…\n").all(|part| output.contains(part)),
                    "expected:\n{body}\ngot:\n{output}"
                );
                checked += 1;
            }
            _ => test_dir.write(body.lines().next().unwrap().strip_prefix("# ").unwrap(), body),
        }
    }
    assert!(checked >= 4 && server.is_some(), "only {checked} outputs were found");
}
