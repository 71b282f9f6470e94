//! A leader that dies, and an API server that goes away, throttles or refuses.

use std::time::Duration;

use serde_json::json;

use super::*;

fn leads(server: &Server) -> bool {
    server.get("/v1/feeds")["scheduler"]["is_leader"] == true
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
fn the_next_leader_finishes_a_gang_and_a_preemption_that_the_last_one_began() {
    let cluster = Cluster::with_chart(&["a", "b"], json!({}));
    let copy = || cluster.start_scheduler(TestDir::new(), "--scheduler-lease 8s");
    // Replies are slow, so that the gang's bindings take several rounds.
    cluster.delay_watches(Duration::from_millis(300));
    let mut first = copy();
    eventually("the first leads", || leads(&first));
    let mut second = copy();
    cluster
        .create((0..160).map(|number| in_gang(own(&format!("rank-{number}"), "100m"), "mpi", 160)));
    eventually("some of the gang is bound", || {
        first
            .send("GET /metrics", "")
            .text
            .lines()
            .any(|line| line.starts_with("billet_pods_bound_total") && !line.ends_with(" 0"))
    });
    first.kill();
    assert!(cluster.nodes_of("rank").len() < 160 && !leads(&second));
    // It is older than none of them, and the gang needs all the room there is.
    cluster.create([own("rival", "100m")]);
    cluster.await_bound("rank", 160);
    cluster.await_verdict("rival", "Unschedulable", "cpu");

    cluster.kubectl("delete pods --all --force --wait=false", "").exits(0);
    cluster.create(["low-1", "low-2"].map(|name| own(name, "8")));
    cluster.await_bound("low", 2);
    let mut third = copy();
    cluster.create([urgent(own("urgent", "8"))]);
    eventually("there is a victim", || !cluster.terminating().is_empty());
    second.kill();
    cluster.create([own("newcomer", "8")]);
    cluster.await_verdict("newcomer", "Unschedulable", "cpu");
    assert_eq!(cluster.terminating().len(), 1);
    cluster.run_kubelets();
    cluster.await_bound("urgent", 1);
    assert_eq!((cluster.nodes_of("low").len(), cluster.nodes_of("newcomer").len()), (1, 0));

    assert_eq!(third.terminate(), Some(0));
    let line = format!("get lease billet -n {NAMESPACE} -o jsonpath={{.spec.holderIdentity}}");
    assert_eq!(
        cluster.kubectl(&line, "").exits(0).stdout,
        "",
        "a leader that stops frees the Lease"
    );
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
fn no_pod_is_stranded_by_an_api_server_that_restarts_throttles_or_refuses() {
    let mut cluster = Cluster::with_chart(&["a", "b", "c"], json!({}));
    cluster.delay_watches(Duration::from_millis(200));
    cluster.create((0..250).map(|number| own(&format!("burst-{number}"), "100m")));
    let mut server = cluster.leader();
    eventually("some are bound", || !cluster.nodes_of("burst").is_empty());
    cluster.restart_api_with(
        "--enable-priority-and-fairness=false --max-mutating-requests-inflight 2",
    );
    cluster.await_bound("burst", 240);
    eventually("the rest are told why they wait", || {
        cluster
            .pods()
            .iter()
            .filter(|pod| pod["status"].to_string().contains("Unschedulable"))
            .count()
            == 10
    });
    let rejected = cluster.kubectl("get --raw /metrics", "").stdout;
    assert!(rejected.lines().any(|line| line.contains("code=\"429\"") && line.contains("binding")));

    // A restart on its own store finds the same.
    server.crash_and_restart();
    cluster.add_node("d");
    cluster.await_bound("burst", 250);

    let admission = |kind| object("admissionregistration.k8s.io/v1", kind, "frozen");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "the cluster is frozen"}]});
    cluster.create([
        with(admission("ValidatingAdmissionPolicy"), "spec", policy),
        with(
            admission("ValidatingAdmissionPolicyBinding"),
            "spec",
            json!({"policyName": "frozen", "validationActions": ["Deny"]}),
        ),
    ]);
    eventually("bindings are refused", || {
        let binding = json!({"metadata": {"name": "burst-0"}, "target": {"name": "a"}});
        let reply =
            cluster.attempt("POST /api/v1/namespaces/default/pods/burst-0/binding", &binding);
        reply.to_string().contains("frozen")
    });
    cluster.create([own("late", "1")]);
    cluster.await_verdict("late", "SchedulerError", "the cluster is frozen");
    cluster.kubectl("delete validatingadmissionpolicybinding frozen", "").exits(0);
    assert_eq!(cluster.node_of("late"), "d");
}
