//! Binding, explaining and preempting.

use serde_json::{Value, json};

use super::*;
use crate::server::{BY_HEAT, BY_LOAD};

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
fn it_binds_only_its_own_pods_and_says_why_each_landed_or_waits() {
    let cluster = Cluster::with_chart(&["a", "b"], json!({}));
    let server = cluster.leader();
    let samples = "samples: [{node: a, metrics: {temp: 40, cpu_load: 60}}, {node: b, metrics: {temp: 70, cpu_load: 5}}]";
    server.ok("POST /v1/metrics", samples);
    server.ok("PUT /v1/policies/default", BY_HEAT);
    server.ok("PUT /v1/policies/default/shadow", BY_LOAD);
    let claims = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    cluster.create([
        pod("foreign", "1"),
        own("first", "1"),
        own("large", "9"),
        with(own("gated", "1"), "spec schedulingGates", json!([{"name": "quota"}])),
        with(own("dra", "1"), "spec resourceClaims", claims),
        annotated(own("misspelt", "1"), "policy", "later"),
        annotated(own("garbled", "1"), "duration", "soon"),
    ]);
    assert_eq!(cluster.node_of("first"), "a");
    cluster.await_event("first", "Assigned default/first to a");
    cluster.kubectl("describe pod first", "").says("billet/reason").says("thermal");
    cluster.await_verdict("large", "Unschedulable", "cpu");
    cluster.await_verdict("dra", "NotModelled", "resourceClaims is not modelled");
    cluster.await_verdict("misspelt", "NotAdmitted", "later");
    cluster.await_verdict("garbled", "NotModelled", "billet/duration");
    cluster.await_event("dra", "give the pod another schedulerName");
    assert_eq!(cluster.nodes_of(""), ["a"]);
    assert!(cluster.pod_named("foreign")["status"]["conditions"].is_null());
    server.run("why default/large a").says("cpu");
    server.run("decision --workload default/large").exits(0).says("default/large waits");
    server.send("DELETE /v1/workloads/default%2Ffirst", "").is(409, "kubernetes");
    eventually("the shadow has compared a pod", || {
        server.get("/v1/policies/default/shadow").to_string().contains("default/first")
    });

    server.ok("PUT /v1/policies/later", BY_LOAD);
    assert_eq!(cluster.node_of("misspelt"), "b");
    cluster.call(
        "PATCH /api/v1/namespaces/default/pods/gated",
        &json!({"spec": {"schedulingGates": []}}),
    );
    assert_eq!(cluster.node_of("gated"), "a");
    let size = json!({"cpu": "16", "memory": "1Gi", "pods": "9"});
    cluster.create([with(node("c"), "status", json!({"capacity": size, "allocatable": size}))]);
    assert_eq!(cluster.node_of("large"), "c");
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl and helm"]
fn a_rolling_update_keeps_its_spread_and_preemption_then_spares_its_budget() {
    let cluster = Cluster::with_chart(&["a", "b", "c"], json!({}));
    let _controllers = cluster.run_controllers("deployment,replicaset,disruption");
    let server = cluster.leader();
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["pod-template-hash"]});
    let web = own_deployment("web", 6, "2");
    cluster.create([
        with(web, "spec template spec topologySpreadConstraints", json!([spread])),
        budget("web", 6),
    ]);
    for image in ["app:1", "app:2"] {
        cluster.kubectl(&format!("set image deployment/web c={image}"), "").exits(0);
        eventually(&format!("only {image} runs"), || {
            cluster.run_kubelets();
            let pods = cluster.pods();
            let is_new = |pod: &Value| {
                pod["spec"]["containers"][0]["image"] == image
                    && pod["status"]["phase"] == "Running"
            };
            pods.len() == 6 && pods.iter().all(is_new)
        });
        assert_eq!(cluster.nodes_of("web"), ["a", "a", "b", "b", "c", "c"]);
    }
    let decisions = server.get("/v1/decisions?workload=default%2Fweb")["decisions"].take();
    assert_eq!(decisions.as_array().unwrap().len(), 6);
    server.run("why default/web a").exits(0).says("default/web-");

    // Every node is full, and only on c can room be made without the budget or another scheduler.
    let on = |pod: Value, node: &str| with(pod, "spec nodeName", json!(node));
    cluster.create([on(pod("foreign-a", "4"), "a"), on(pod("foreign-b", "4"), "b")]);
    cluster.create([
        on(own("spare-1", "1"), "c"),
        on(own("spare-2", "1"), "c"),
        on(pod("foreign-c", "2"), "c"),
    ]);
    cluster.create([urgent(own("urgent", "2"))]);
    cluster.await_verdict("urgent", "WaitingForVictims", "bound to c once default/spare-");
    assert_eq!(cluster.pod_named("urgent")["status"]["nominatedNodeName"], "c");
    assert_eq!(cluster.terminating(), ["spare-1", "spare-2"]);
    assert!(cluster.pod_named("spare-1")["status"].to_string().contains("PreemptionByScheduler"));

    // The room that the first victim leaves is not for a newcomer.
    cluster.kubectl("delete pod spare-1 --force", "").exits(0);
    cluster.create([own("newcomer", "1")]);
    cluster.await_verdict("newcomer", "Unschedulable", "cpu");
    cluster.run_kubelets();
    assert_eq!(cluster.node_of("urgent"), "c");

    cluster.create([urgent(own("hopeless", "7"))]);
    cluster.await_verdict("hopeless", "Unschedulable", "cpu");
    assert!(cluster.terminating().is_empty());
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler, kubectl and helm"]
fn an_observer_may_not_write_and_reports_where_it_would_have_put_a_pod() {
    let cluster = Cluster::with_chart(&["a", "b", "c"], json!({"observe": true}));
    let account = format!("--as system:serviceaccount:{NAMESPACE}:billet");
    for write in ["create pods --subresource binding", "delete pods", "create events"] {
        cluster.kubectl(&format!("auth can-i {write} {account}"), "").exits(1);
    }
    let server = cluster.billet(TestDir::new(), "--observe");
    eventually("Billet has read the cluster", || server.send("GET /readyz", "").status == 200);
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: thermal, config: {limit: 80}}]");
    for (node, temp) in [("a", 40), ("b", 70), ("c", 90)] {
        server.ok(
            "POST /v1/metrics",
            format!("samples: [{{node: {node}, metrics: {{temp: {temp}}}}}]"),
        );
    }
    let config = crate::peers::cluster::shipped("scheduler-config.yaml");
    let _scheduler = cluster.scheduler(config.split_once("extenders:").unwrap().0);
    cluster.create(["p", "q", "r"].map(|name| pod(name, "3")));
    assert_eq!(cluster.await_bound("", 3), ["a", "b", "c"]);
    eventually("all three are observed", || {
        server.run("observations").stdout.contains("1 agreed, 1 outscored, 1 refused, 0 held")
    });
    server.run("observations").says("over the limit of 80").says("most of all on thermal");
}
