//! Queues, between namespaces.

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
fn a_team_borrows_up_to_its_limit_and_gives_back_when_the_other_reclaims() {
    let cluster = Cluster::with_chart(&["a", "b"], json!({}));
    let queues = |limit: u32| {
        format!(
            "queues: [{{name: red, guaranteed: {{cpu: 8}}, limit: {{cpu: {limit}}}}}, {{name: blue, guaranteed: {{cpu: 8}}}}]"
        )
    };
    let test_dir = TestDir::new().with("queues.yaml", queues(12));
    let server = cluster.start_scheduler(test_dir, "--queues queues.yaml --watch");
    cluster.create(
        ["red", "blue"].map(|team| annotated(object("v1", "Namespace", team), "queues", team)),
    );
    let of_team = |team: &str, number: u32| {
        let pod = annotated(own(&format!("{team}-{number}"), "4"), "duration", "1h");
        with(pod, "metadata namespace", json!(team))
    };

    cluster.create((0..4).map(|number| of_team("red", number)));
    cluster.await_bound("red", 3);
    cluster.await_verdict("red-3", "WaitingForQuota", "number 1 in queue red, and should start by");
    cluster.create([annotated(of_team("red", 9), "queue", "blue")]);
    cluster.await_verdict("red-9", "NotAdmitted", "namespace red may use only: red");

    server.test_dir.write("queues.yaml", "queues: [{name: red, limti: 3}]");
    eventually("the refusal is a metric", || {
        server.send("GET /metrics", "").text.contains("billet_queue_file_refused 1")
    });
    server.test_dir.write("queues.yaml", queues(16));
    cluster.await_bound("red", 4);

    cluster.create((0..3).map(|number| of_team("blue", number)));
    eventually("blue has its guarantee", || {
        cluster.run_kubelets();
        cluster.nodes_of("blue").len() == 2
    });
    cluster.await_verdict("blue-2", "Unschedulable", "queue blue");
    assert_eq!(cluster.nodes_of("red").len(), 2);
    assert_eq!(server.get("/v1/queues/red")["used"]["cpu"], 8);
}
