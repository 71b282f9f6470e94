//! The command line's daily work against a server.

use billet_fixtures::Fixture;

use crate::server::{BY_HEAT, FLEET, Server, eventually};
use crate::test_dir::{TestDir, nodes};

#[test]
fn nodes_and_workloads_from_start_to_finish() {
    let test_dir = TestDir::new()
        .with("fleet.yaml", FLEET)
        .with("web.csv", "workload,count,cpu\nshop/web,2,3\n");
    let server = Server::on(test_dir, "");
    server.run("node add fleet.yaml").exits(0).says("2 added, 0 changed, 0 unchanged");
    server.run("place web.csv").exits(0).says("shop/web/0 → idle");
    server.run("place fleet.yaml").exits(2).says("only workloads");
    server
        .run("why shop/web cold web.csv --replica 0")
        .exits(0)
        .says("cold loses shop/web/0 to idle");
    server.run("node cordon idle").exits(0);
    server.run("node list").says("ready, cordoned");
    server.run("workload declare web.csv --no-pending").exits(3).says("shop/web was not stored");
    server.run("workload declare web.csv").exits(3).says("decision ").says("not eligible");
    server.run("node uncordon idle").exits(0);
    server.run("workload scale shop/web 2 --wait 30s").exits(0);
    server.run("workload list").says("2 of 2 placed");
    server.run("why shop/web idle").says("already runs on idle");

    let id = server.run("decision --node cold --json").json()["decisions"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    server.run(&format!("decision {id}")).exits(0).says("by policy default v1").says("60% busy");
    server.run("export --out state.yaml").exits(0);
    server.test_dir.run("place state.yaml").exits(0).says("Nothing to place");
    server.run("workload scale shop/web 1").exits(0).says("shop/web/1 leaves idle");
    server.run("node remove cold").exits(1).says("holds 1 replica");
    server.run("workload delete shop/web").exits(0).says("its 1 replica");
    server.run("node remove cold").exits(0);
    server.run("node get cold").exits(2).says("no node named");
}

#[test]
fn a_drain_prints_its_warning_once() {
    let server = Server::start("");
    server.ok("PUT /v1/workloads/pinned", "at: [idle]");
    let run = server.run("node drain idle").exits(0);
    let printed = run.stdout + &run.stderr;
    assert_eq!(printed.matches("draining idle will leave 1 replica").count(), 1, "{printed}");
}

#[test]
fn the_runbook_goes_shadow_diff_promote_roll_back() {
    let server = Server::start("");
    server.test_dir.write("ops/next.yaml", "scorers: [{plugin: thermal}, {plugin: ./load.wasm}]");
    server.test_dir.write("ops/load.wasm", Fixture::default().build());
    server.test_dir.run("policy check ops/next.yaml fleet.yaml").exits(0).says("loads and runs");
    server.run("policy check ops/next.yaml fleet.yaml").exits(2).says("uses its own fleet");
    server.run("rebalance --out next.yaml").exits(2).says("--out work on fleet files");
    server.run("policy check ops/next.yaml").exits(0).says("would accept");
    server.run("policy shadow ops/next.yaml").exits(0);
    assert_eq!(server.winner(), "idle");
    eventually("it has seen the request", || {
        server.run("policy shadow").stdout.contains("disagree on 1 of 1 decision (100%)")
    });
    server.run("policy diff").exits(0).says("asked/0: idle → cold");
    server.run("policy diff cool ops/next.yaml").exits(0).says("cool and next disagree on 1 of 1");
    assert!(
        !server.run("plugin list").stdout.contains("uploaded"),
        "trying a policy leaves no upload behind"
    );
    server.run("policy promote --if-version 7").exits(1).says("the version is now");
    server.run("policy promote --if-version 1").exits(0).says("default v2 is live");
    assert_eq!(server.winner(), "cold");
    server.run("policy rollback").exits(0).says("default v3 is live");
    assert_eq!(server.winner(), "idle");
    server.run("policy history").says("rolled back").says("thermal load");

    server.run("policy apply ops/next.yaml --name batch").exits(0).says("batch v1 is live");
    let answer = server
        .test_dir
        .pipe(
            &format!("place - --policy batch --json --server {}", server.url),
            "workloads: [{name: w}]",
        )
        .json();
    assert_eq!(nodes(&answer), ["cold"]);
    server.run("plugin delete load-local").exits(0);
    server.test_dir.write("named.yaml", "{name: batch, scorers: []}");
    server.run("policy apply named.yaml").exits(2).says("--name batch or --name default");
    server.run("policy delete batch").exits(0);
    assert!(!server.run("policy list").says("default").stdout.contains("batch"));
}

#[test]
fn failures_reach_the_user_in_a_sentence() {
    let mut server = Server::start("");
    server.test_dir.write("p.yaml", BY_HEAT.replace("thermal", "./wild.wasm"));
    server
        .test_dir
        .write("wild.wasm", Fixture { each: "(f64.const 300)", ..Fixture::default() }.build());
    server.test_dir.run("policy check p.yaml").exits(2).says("outside its range");
    server.run("policy apply p.yaml").exits(2).says("faulted in its trial run");
    server.kill();
    server.test_dir.write("saved", "precious");
    server.run("backup saved").exits(1).says("cannot reach http://127.0.0.1");
    assert_eq!(server.test_dir.read("saved"), "precious");
}
