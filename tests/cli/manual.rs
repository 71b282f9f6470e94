//! The commands in the manual print what the manual shows.

use std::path::{Path, PathBuf};

use crate::harness::{Run, TestDir, billet, checkout};

/// Every Markdown file in `folder` and in the folders below it.
fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            pages.extend(pages_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages
}

#[test]
fn every_transcript_is_real() {
    let pages = pages_under(&checkout().join("docs"));
    let mut checked = 0;
    for page in pages.into_iter().chain([checkout().join("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        for block in text.split("```console\n$ ").skip(1) {
            let (command, shown) = block.split("```").next().unwrap().split_once('\n').unwrap();
            let arguments = command
                .strip_prefix("billet ")
                .or(command.split_once(" -- ").map(|(_, rest)| rest));
            let run = Run::of(billet(&checkout()).args(arguments.unwrap().split_whitespace()), "");
            // A line of dots stands for output that the page leaves out.
            let mut rest = run.stdout.as_str();
            for part in shown.split("…\n") {
                rest = rest
                    .split_once(part)
                    .unwrap_or_else(|| {
                        panic!("{}: {command} prints:\n{}", page.display(), run.stdout)
                    })
                    .1;
            }
            checked += 1;
        }
    }
    assert!(checked >= 3, "only {checked} transcripts were found");
}

#[test]
fn a_long_run_is_summed_up_unless_each_decision_is_asked_for() {
    let test_dir = TestDir::new().with("f.yaml", "nodes: [{name: n, capacity: {cpu: 40}}]\nworkloads: [{name: w, count: 50, requests: {cpu: 1}}]");
    let run = test_dir
        .run("place f.yaml")
        .exits(3)
        .says("Placed 40 of 50 replicas on 1 node by policy default; 10 unplaced.");
    assert!(
        run.stdout.lines().count() < 15 && run.stderr.is_empty(),
        "{}{}",
        run.stdout,
        run.stderr
    );
    run.says("100.0%").says("not enough cpu");
    assert_eq!(test_dir.run("place f.yaml --explain 1").stdout.matches(" → n").count(), 40);
}

#[test]
fn the_table_of_inputs_is_the_generated_one() {
    let page = std::fs::read_to_string(checkout().join("docs/reference/inputs.md")).unwrap();
    let table = TestDir::new().run("plugin inputs --markdown").exits(0).stdout;
    assert!(
        table.contains("`node.free.RESOURCE`") && page.ends_with(&format!("\n\n{table}")),
        "docs/reference/inputs.md should end with the output of `billet plugin inputs --markdown`"
    );
}
