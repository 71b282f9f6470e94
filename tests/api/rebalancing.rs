//! Plans on a server: advice until applied, then migrations.

use serde_json::{Value, json};

use crate::server::{BY_HEAT, BY_LOAD, Server, eventually};
use crate::test_dir::{TestDir, each};

fn nodes_of(server: &Server, workload: &str) -> Value {
    server.get(&format!("/v1/workloads/{workload}"))["nodes"].take()
}

/// Four replicas on `idle`, and none on `cold`.
fn lopsided(flags: &str) -> Server {
    let server = Server::start(flags);
    server.ok("PUT /v1/policies/default", BY_LOAD);
    server.ok("PUT /v1/workloads/w", "{count: 4, requests: {memory: 1Gi}}");
    server
}

#[test]
fn a_plan_is_advice_until_it_is_applied_and_is_then_checked_again() {
    let server = lopsided("");
    let (revision, plan) = (server.revision(), server.run("rebalance --json").exits(0).stdout);
    assert_eq!((server.revision(), nodes_of(&server, "w")), (revision, json!(vec!["idle"; 4])));
    server.test_dir.write("plan.json", plan);

    server.ok("PATCH /v1/nodes/cold", "eligible: false");
    server
        .run("rebalance --apply-plan plan.json")
        .says("step 1: w/0: cold is refused: not eligible");
    server.ok("PATCH /v1/nodes/cold", "eligible: true");
    server.run("pause").exits(0);
    server.send("POST /v1/rebalance", "apply: true").is(409, "paused");
    server.run("resume").exits(0);
    server.run("rebalance --apply-plan plan.json").exits(0).says("Started 2; 0 wait");
    assert_eq!(each(&server.get("/v1/migrations")["migrations"], "migrating_from"), ["idle"; 2]);

    (0..2).for_each(|replica| _ = server.run(&format!("migration done w {replica}")).exits(0));
    assert_eq!(server.run("status --json").exits(0).json()["balance"]["total"], 0.0);
    server.send("GET /metrics", "").is(200, "billet_balance{part=\"free_mem_cv\"} 0.0");
    assert_eq!(server.ok("POST /v1/rebalance", "")["moves"], json!([]));
}

#[test]
fn a_step_waits_for_the_room_of_an_earlier_one_and_a_failure_drops_the_rest() {
    let fleet = "nodes: [{name: a, capacity: {cpu: 1}}, {name: b, capacity: {cpu: 1}}, {name: c, capacity: {cpu: 1}}]
workloads: [{name: x, requests: {cpu: 1}}, {name: y, requests: {cpu: 1}}]
allocations: [{workload: x, node: a}, {workload: y, node: b}]";
    let step = |step, workload, from, to| json!({"step": step, "workload": workload, "replica": 0, "action": "move", "from": from, "to": to, "score_after": 0});
    for success in [true, false] {
        let mut server = Server::on(TestDir::new().with("f.yaml", fleet), "f.yaml");
        let backwards =
            json!({"moves": [step(1, "x", "a", "b"), step(2, "y", "b", "c")], "apply": true});
        server.send("POST /v1/rebalance", backwards.to_string()).is(409, "needs 1 more cpu");
        let applied = server.ok(
            "POST /v1/rebalance",
            json!({"moves": [step(1, "y", "b", "c"), step(2, "x", "a", "b")], "apply": true})
                .to_string(),
        );
        assert_eq!((&applied["started"], &applied["queued"]), (&json!(1), &json!(1)));
        server.crash_and_restart();
        server
            .send("POST /v1/rebalance", "{apply: true, moves: []}")
            .is(409, "earlier plan is still under way");

        server.ok(
            "POST /v1/migrations",
            json!({"workload": "y", "replica": 0, "success": success}).to_string(),
        );
        eventually("nothing waits", || server.get("/v1/rebalance")["moves"] == json!([]));
        assert_eq!(
            [nodes_of(&server, "x"), nodes_of(&server, "y")],
            if success { ["b", "c"] } else { ["a", "b"] }.map(|node| json!([node]))
        );
        assert_eq!(server.get("/v1/rebalance")["dropped"].is_null(), success);
    }
}

#[test]
fn a_bad_rollout_is_repaired_without_touching_what_came_before() {
    let server = Server::start("--migration-timeout 0s");
    server.ok("PUT /v1/policies/default", BY_LOAD);
    server.ok("PUT /v1/workloads/earlier", "{}");
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: load, weight: 2}]");
    server.ok("PUT /v1/workloads/victim", "{}");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    server
        .run("rebalance --objective policy --placed-by default@3 --apply")
        .exits(0)
        .says("thermal gives it 30.0 more");
    assert_eq!(
        [nodes_of(&server, "earlier"), nodes_of(&server, "victim")],
        [json!(["idle"]), json!(["cold"])]
    );
    assert_eq!(
        each(&server.get("/v1/allocations")["allocations"], "placed_by"),
        ["default@2", "default@4"]
    );
    server.send("POST /v1/rebalance", "placed_by: default").is(400, "such as default@3");
}

#[test]
fn continuous_rebalancing_follows_a_swapped_policy() {
    let server = lopsided(
        "--rebalance policy --rebalance-every 0s --rebalance-max-moves 1 --migration-timeout 0s",
    );
    server.ok("PUT /v1/policies/default", BY_HEAT);
    eventually("all have moved", || nodes_of(&server, "w") == json!(vec!["cold"; 4]));
}

#[test]
fn removing_a_node_fails_its_replicas_over_and_drops_its_standbys() {
    let server = Server::start("");
    let answer = server
        .ok("PUT /v1/workloads/w", "{requests: {memory: 1Gi}, standby: {reserves: [memory]}}");
    assert_eq!(
        [&answer["placements"][0]["node"], &answer["placements"][0]["standby"]],
        ["idle", "cold"]
    );
    server.send("DELETE /v1/nodes/cold", "").is(409, "holds 1 replica");
    server.ok("DELETE /v1/nodes/idle?force", "");
    assert_eq!(
        (nodes_of(&server, "w"), &server.get("/v1/status")["replicas"]["without_standby"]),
        (json!(["cold"]), &json!(1))
    );
    server.ok("PUT /v1/nodes/new", "capacity: {memory: 8Gi}");
    eventually("it has a standby again", || {
        each(&server.get("/v1/allocations?node=new")["allocations"], "standby") == ["new"]
    });
}

#[test]
fn no_new_plan_is_applied_while_replicas_count_on_two_nodes() {
    let server = lopsided("");
    server.run("rebalance --apply").exits(0).says("Started 2");
    server.send("POST /v1/rebalance", "apply: true").is(409, "count their replicas twice");
    server.run("rebalance").exits(0).says("count 2 migrations on both");
}

#[test]
fn standbys_leave_a_draining_node_as_migrations_within_the_limit() {
    let fleet = include_str!("../../examples/lopsided.yaml")
        .replace("count: 3", "count: 3\n    disruption_limit: 1");
    let server = Server::on(TestDir::new().with("f.yaml", fleet), "f.yaml");
    server.ok("PATCH /v1/nodes/b", "status: draining");
    for replica in 0..3 {
        eventually("the next standby moves, and no other", || {
            let moving = server.get("/v1/migrations")["migrations"].take();
            moving[0]["replica"] == replica && each(&moving, "migrating_from_standby") == ["b"]
        });
        server.run(&format!("migration done vm {replica}")).exits(0);
    }
    assert_eq!(each(&server.get("/v1/allocations")["allocations"], "standby"), ["c"; 3]);
}

const SPREAD_OUT: &str = include_str!("../cases/fleet/rebalance-undoes-spread.yaml");

#[test]
fn a_plan_that_worsens_a_spread_is_neither_made_nor_applied_unless_it_may() {
    let server = Server::on(TestDir::new().with("f.yaml", SPREAD_OUT), "f.yaml");
    assert_eq!(server.ok("POST /v1/rebalance", "")["moves"], json!([]));
    server
        .test_dir
        .write("plan.json", server.run("rebalance --json --may-worsen-spread").exits(0).stdout);
    server
        .run("rebalance --apply-plan plan.json")
        .says("would worsen the spread of web across zone");
    assert_eq!(nodes_of(&server, "web"), json!(["a1", "b1", "c1"]));
    server.run("rebalance --apply-plan plan.json --may-worsen-spread").exits(0).says("Started 2");
}

#[test]
fn the_automatic_rebalancer_keeps_a_spread_unless_it_may_worsen_it() {
    let flags = "f.yaml --rebalance balance --rebalance-every 0s --migration-timeout 0s";
    // Its second zone has a node to spare, so the same plan that moves one replica must hold the other.
    let pinned = SPREAD_OUT.replace("{name: db", "{at: [a1, b1], name: db");
    let spare = "  - {name: b2, capacity: {cpu: 8, memory: 32Gi}, labels: {zone: b}}\nworkloads:";
    let server =
        Server::on(TestDir::new().with("f.yaml", pinned.replace("workloads:", spare)), flags);
    eventually("one has moved", || nodes_of(&server, "web")[1] == "b2");
    assert_eq!(nodes_of(&server, "web"), json!(["a1", "b2", "c1"]));

    let flags = format!("{flags} --rebalance-may-worsen-spread");
    let server = Server::on(TestDir::new().with("f.yaml", SPREAD_OUT), &flags);
    eventually("both have moved", || nodes_of(&server, "web") == json!(["c1", "c1", "c1"]));
}

#[test]
fn a_plan_says_that_it_cannot_move_mirrored_replicas_off_a_vetoed_node() {
    let server = Server::start("");
    let pod = |number| json!({"workload": format!("pod-{number}"), "node": "idle", "requests": {"cpu": "100m"}});
    let pods: Vec<Value> = (0..15).map(pod).collect();
    server.ok("PUT /v1/sources/cluster/allocations", json!({"allocations": pods}).to_string());
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: thermal, config: {limit: 60}}]");
    for objective in ["balance", "policy"] {
        let plan = server.ok("POST /v1/rebalance", format!("objective: {objective}"));
        assert_eq!(each(&plan["stuck"], "reason"), ["thermal vetoes idle"; 15]);
        assert_eq!(each(&plan["stuck"], "cause"), ["placed by cluster"; 15]);
        let text = server.run(&format!("rebalance --objective {objective}")).exits(0);
        assert!(!text.says("15 replicas should move, and cannot").stdout.contains("worthwhile"));
    }
}
