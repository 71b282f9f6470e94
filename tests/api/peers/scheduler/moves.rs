//! Moving pods: by a plan, a drain and a policy.

use serde_json::{Value, json};

use super::*;

const CONTROLLERS: &str = "deployment,replicaset,statefulset,disruption";

fn ready_count(cluster: &Cluster, prefix: &str) -> usize {
    let is_ready = |pod: &&Value| pod["status"]["phase"] == "Running" && !is_terminating(pod);
    cluster.pods().iter().filter(|pod| name_of(pod).starts_with(prefix)).filter(is_ready).count()
}

fn await_running(cluster: &Cluster, prefix: &str, count: usize) {
    eventually(&format!("{count} of {prefix} run"), || {
        cluster.run_kubelets();
        ready_count(cluster, prefix) == count
    });
}

fn await_budget(cluster: &Cluster, name: &str, allowed: u32) {
    eventually("the budget is known", || {
        let path = format!("GET /apis/policy/v1/namespaces/default/poddisruptionbudgets/{name}");
        cluster.call(&path, &Value::Null)["status"]["disruptionsAllowed"] == allowed
    });
}

fn is_moving(server: &Server) -> bool {
    server.get("/v1/migrations")["migrations"] != json!([])
        || server.get("/v1/rebalance")["moves"] != json!([])
}

/// Plans until the server has heard that the budgets allow it, and applies that plan.
fn apply(server: &Server, flags: &str) -> Value {
    eventually("there is a plan", || {
        server.run(&format!("rebalance {flags} --json")).json()["moves"] != json!([])
    });
    server.run(&format!("rebalance {flags} --apply --json")).exits(0).json()
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl and helm"]
fn a_hot_rack_is_emptied_within_its_budget_and_each_replacement_lands_as_planned() {
    let cluster = Cluster::with_chart(&["h1", "h2"], json!({}));
    let _controllers = cluster.run_controllers(CONTROLLERS);
    let server = cluster.leader();
    let db = with(
        with(own_deployment("db", 2, "1"), "kind", json!("StatefulSet")),
        "spec podManagementPolicy",
        json!("Parallel"),
    );
    cluster.create([own_deployment("web", 4, "1"), budget("web", 3), db, own("bare", "1")]);
    await_running(&cluster, "", 7);
    await_budget(&cluster, "web", 1);
    for name in ["c1", "c2"] {
        cluster.add_node(name);
    }
    eventually("Billet has the cool nodes", || server.send("GET /v1/nodes/c2", "").status == 200);
    let samples = [("h1", 91), ("h2", 93), ("c1", 40), ("c2", 40)];
    let samples = samples.map(|(node, temp)| json!({"node": node, "metrics": {"temp": temp}}));
    server.ok("POST /v1/metrics", json!({"samples": samples}).to_string());
    server.ok(
        "PUT /v1/policies/default",
        "scorers: [{plugin: thermal, config: {limit: 85}}, {plugin: headroom}]",
    );

    let plan = apply(&server, "--objective policy --min-gain 1000");
    assert_eq!(plan["stuck"][0]["cause"], "it has no controller");
    let mut planned = crate::test_dir::each(&plan["moves"], "to");
    planned.sort_unstable();
    // A scorer's new opinion must not send a replacement elsewhere.
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: binpack}]");
    eventually("every move has ended", || {
        assert!(ready_count(&cluster, "web") >= 3, "the budget is broken");
        cluster.run_kubelets();
        !is_moving(&server)
    });
    let mut landed = [cluster.nodes_of("web"), cluster.nodes_of("db")].concat();
    landed.sort();
    assert_eq!(landed, planned);
    assert!(cluster.nodes_of("bare")[0].starts_with('h'));
    assert_eq!(server.get("/v1/rebalance")["dropped"], Value::Null);
}

/// Nodes `a` and `b` have 8 GPUs, and two pods of 2 GPUs each. A pod of 8 waits.
fn fragmented(cluster: &Cluster, server: &Server, policy: &str) {
    let gpus = |count: &str| json!({"nvidia.com/gpu": count});
    for name in ["a", "b"] {
        let size = json!({"cpu": "8", "memory": "8Gi", "pods": "9", "nvidia.com/gpu": "8"});
        cluster.create([with(
            node(name),
            "status",
            json!({"capacity": size, "allocatable": size}),
        )]);
    }
    eventually("Billet has both nodes", || server.send("GET /v1/nodes/b", "").status == 200);
    let mut small = own_deployment("small", 4, "1");
    small["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = gpus("2");
    cluster.create([small]);
    await_running(cluster, "small", 4);
    let mut large = annotated(own("large", "1"), "policy", policy);
    large["spec"]["containers"][0]["resources"]["limits"] = gpus("8");
    cluster.create([large]);
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl and helm"]
fn two_small_pods_move_so_that_a_pod_of_eight_gpus_starts() {
    for is_automatic in [false, true] {
        let cluster = Cluster::with_chart(&[], json!({}));
        let _controllers = cluster.run_controllers(CONTROLLERS);
        let server = cluster.leader();
        server.ok(
            "PUT /v1/policies/gpus",
            json!({"make_room": is_automatic, "scorers": []}).to_string(),
        );
        fragmented(&cluster, &server, "gpus");
        if !is_automatic {
            cluster.await_verdict("large", "Unschedulable", "gpu");
            let plan = apply(&server, "--objective room --for default/large");
            assert_eq!(plan["moves"].as_array().unwrap().len(), 2);
        }
        await_running(&cluster, "large", 1);
        await_running(&cluster, "small", 4);
        assert!(!cluster.nodes_of("small").contains(&cluster.node_of("large")));
        eventually("no stand-in is left", || !is_moving(&server));
        server.send("GET /metrics", "").is(200, "billet_pods_evicted_total 2");
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl and helm"]
fn a_plan_stops_when_the_cluster_no_longer_matches_and_a_drain_obeys_a_pause() {
    let cluster = Cluster::with_chart(&["a"], json!({}));
    let _controllers = cluster.run_controllers(CONTROLLERS);
    let server = cluster.start_scheduler(TestDir::new(), "--drain-pods");
    cluster.create([own_deployment("web", 3, "1")]);
    await_running(&cluster, "web", 3);
    cluster.add_node("b");
    eventually("Billet has the new node", || server.send("GET /v1/nodes/b", "").status == 200);
    apply(&server, "--objective consolidate --nodes a");
    eventually("the first replacement is bound", || cluster.nodes_of("web") == ["a", "a", "b"]);
    cluster.kubectl("cordon b", "").exits(0);
    eventually("Billet has the cordon", || {
        server.get("/v1/nodes/b").to_string().contains("unschedulable")
    });
    eventually("the plan is dropped", || {
        cluster.run_kubelets();
        !is_moving(&server)
    });
    server.send("GET /v1/rebalance", "").is(200, "b is refused");
    assert_eq!(cluster.nodes_of("web"), ["a", "a", "b"]);

    cluster.kubectl("uncordon b", "").exits(0);
    server.run("pause").exits(0);
    server.run("node drain a").exits(0);
    // A pod that is made afterwards has been bound by the time that a move would have begun.
    cluster.create([own("later", "1")]);
    assert_eq!((cluster.node_of("later"), is_moving(&server)), ("b".to_owned(), false));
    server.run("resume").exits(0);
    eventually("the node is drained", || {
        cluster.run_kubelets();
        cluster.nodes_of("web") == ["b", "b", "b"] && !is_moving(&server)
    });
}
