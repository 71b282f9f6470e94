//! The commands in docs/tasks/nomad.md, run as they are written.

use std::path::Path;

use fastrand::Rng;
use serde_json::json;

use super::super::command;
use super::{Nomad, generate};
use crate::test_dir::{CACHE, Run, checkout};

const WEB: &str = r#"
job "web" {
  group "app" {
    network {
      port "http" { static = 8080 }
    }
    service {
      name = "web"
      port = "http"
    }
    task "server" {
      driver = "exec"
      config { command = "/bin/true" }
    }
  }
}"#;

fn shell(nomad: &Nomad, script: &str) -> Run {
    let bin = Path::new(env!("CARGO_BIN_EXE_billet")).parent().unwrap().display();
    let mut shell = command(&nomad.test_dir, "sh -e script.sh");
    shell.env("NOMAD_ADDR", &nomad.url).env("BILLET_CACHE", CACHE);
    nomad.test_dir.write("script.sh", format!("PATH='{bin}':$PATH\n{script}"));
    Run::of(&mut shell, "")
}

/// Two nodes, of which only `with-consul` can run the job `web`.
fn cluster() -> Nomad {
    let nomad = Nomad::start();
    let rng = &mut Rng::with_seed(0);
    nomad.register(&generate::plain_node(rng, "bare"));
    let mut node = generate::plain_node(rng, "with-consul");
    node["Attributes"]["consul.version"] = json!("1.20.1");
    nomad.register(&node);
    nomad.test_dir.write("web.nomad.hcl", WEB);
    nomad.run(&shell(&nomad, "nomad job run -output web.nomad.hcl").exits(0).json()["Job"]);
    nomad
}

#[test]
#[ignore = "needs Nomad"]
fn the_manuals_recipes_work_for_a_job_with_a_service() {
    let nomad = cluster();
    let manual = std::fs::read_to_string(checkout().join("docs/tasks/nomad.md")).unwrap();
    let blocks = manual.split("```sh\n").skip(1);
    let recipes: Vec<&str> = blocks.map(|rest| rest.split_once("```").unwrap().0).collect();

    let first = shell(&nomad, recipes[0]).exits(0).says("default/web.app/0 → with-consul");
    assert_eq!(first.says("1 feasible node").stderr, "");

    // The running job has the only port 8080 that a second one could use.
    nomad.test_dir.write("new.nomad.hcl", WEB.replace("job \"web\"", "job \"new\""));
    shell(&nomad, recipes[1]).exits(3).says("not enough port 8080 [with-consul]");

    // A running job keeps its place, and its port.
    let line = "nomad job inspect web | billet place nodes.json allocs.json - --json";
    let answer = shell(&nomad, line).exits(0).json();
    for list in ["placements", "removed", "warnings"] {
        assert_eq!(answer[list], json!([]), "{answer}");
    }

    let listed = "nomad operator api -X GET '/v1/nodes?resources=true' > list.json
        nomad job inspect web | billet place list.json -";
    shell(&nomad, listed).exits(0).says("${attr.consul.version} semver >= 1.8.0 is taken as met");
}

#[test]
#[ignore = "needs Nomad"]
fn the_defaults_that_nomad_fills_in_draw_no_warning() {
    let nomad = cluster();
    let node = &nomad.get("/v1/nodes")[0]["ID"];
    let saved = format!("nomad node status -json {} > node.json", node.as_str().unwrap());
    shell(&nomad, &saved).exits(0);
    for kind in ["service", "batch", "system", "sysbatch"] {
        let task = r#"task "t" { driver = "exec" }"#;
        let job = format!("job \"{kind}\" {{\ntype = \"{kind}\"\ngroup \"g\" {{\n{task}\n}}\n}}");
        nomad.test_dir.write("job.hcl", job);
        let written = shell(&nomad, "nomad job run -output job.hcl").exits(0);
        nomad.run(&written.json()["Job"]);
        let inspected = shell(&nomad, &format!("nomad job inspect {kind}")).exits(0);
        let fetched = nomad.get(&format!("/v1/job/{kind}")).to_string();
        for job in [written.stdout, inspected.stdout, fetched] {
            let answer = nomad.test_dir.pipe("place node.json - --json", &job).exits(0).json();
            assert_eq!(answer["warnings"], json!([]), "{job}");
        }
    }
}
