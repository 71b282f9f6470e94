//! The extender and the mirror, against a stand-in. `peers/` has the real programs.

mod api_server;

use billet_fixtures::{FIRST_INPUT, Fixture};
use serde_json::{Value, json};

use crate::server::{BY_HEAT, Server, eventually};
use crate::test_dir::each;
use api_server::ApiServer;

const HEAT_LIMIT: &str = "scorers: [{plugin: thermal, config: {limit: 50}}]";

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
        "status": {"allocatable": {"cpu": "2", "pods": "10"}}})
}

fn pod(name: &str, cpu: u32) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default", "uid": name},
        "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}})
}

fn bound(mut pod: Value, node: &str) -> Value {
    pod["spec"]["nodeName"] = json!(node);
    pod
}

fn ask(server: &Server, verb: &str, pod: &Value, nodes: &[&str]) -> Value {
    let request = json!({"Pod": pod, "NodeNames": nodes});
    server.ok(&format!("POST /v1/kubernetes/{verb}"), request.to_string())
}

/// Billet behind a cluster with the nodes `cool` and `hot`, and a limit that vetoes the second.
fn with_a_hot_node(pods: impl IntoIterator<Item = Value>) -> (ApiServer, Server) {
    let api = ApiServer::with([node("cool"), node("hot")].into_iter().chain(pods));
    let server = api.billet();
    server.ok("PUT /v1/policies/default", HEAT_LIMIT);
    server.ok(
        "POST /v1/metrics",
        "samples: [{node: cool, metrics: {temp: 40}}, {node: hot, metrics: {temp: 90}}]",
    );
    (api, server)
}

fn await_pods_on(server: &Server, node: &str, count: usize) {
    eventually("the mirror follows", || {
        server.get(&format!("/v1/nodes/{node}"))["replicas"] == count
    });
}

#[test]
fn the_extender_waits_for_the_cluster_and_counts_what_it_has_answered() {
    let api = ApiServer::with(["a", "b", "c"].map(node));
    api.set_down(true);
    let server = api.start_billet("");
    let names = ["a", "b", "c", "new"];
    let early = json!({"Pod": pod("p", 1), "NodeNames": names}).to_string();
    server.send("POST /v1/kubernetes/filter", &early).is(200, "\"Error\":\"Billet: the cluster");
    server.send("POST /v1/kubernetes/prioritize", &early).is(503, "have not been read");
    server.send("GET /readyz", "").is(503, "have not been read");
    api.set_down(false);
    eventually("it is ready", || server.send("GET /readyz", "").status == 200);

    server.ok("PUT /v1/policies/default", BY_HEAT);
    server.ok("POST /v1/metrics", "samples: [{node: a, metrics: {temp: 40}}, {node: b, metrics: {temp: 41}}, {node: c, metrics: {temp: 60}}]");
    assert_eq!(
        ask(&server, "prioritize", &pod("p", 2), &names),
        json!([{"Host": "a", "Score": 10}, {"Host": "b", "Score": 9}, {"Host": "c", "Score": 0}, {"Host": "new", "Score": 0}])
    );
    assert_eq!(ask(&server, "filter", &pod("p", 2), &names)["NodeNames"], json!(["a", "b", "c"]));

    // The pod that was answered for counts on a, and the next on b.
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: headroom}]");
    assert_eq!(ask(&server, "choose", &pod("q", 1), &names)["NodeNames"], json!(["b"]));
    let whole =
        json!({"Pod": pod("r", 1), "Nodes": {"items": [node("b"), node("c")]}, "NodeNames": null});
    let third = server.ok("POST /v1/kubernetes/choose", whole.to_string());
    assert_eq!(
        (&third["Nodes"]["items"], &third["NodeNames"]),
        (&json!([node("c")]), &Value::Null)
    );

    let unheard_of = ask(&server, "choose", &pod("s", 1), &["new"]);
    assert_eq!(unheard_of["Error"], "Billet has not heard of node \"new\" yet");
    server.send("POST /v1/kubernetes/filter", "{}").is(400, "not an extender's request");
    Server::start("").send("POST /v1/kubernetes/filter", &early).is(404, "without --kubernetes");
}

#[test]
fn a_cluster_that_fills_its_last_batch_exactly_becomes_ready() {
    let pods = (0..1990).map(|n| bound(pod(&format!("p{n}"), 0), &format!("n{}", n % 10)));
    let api = ApiServer::with((0..10).map(|n| node(&format!("n{n}"))).chain(pods));
    assert_eq!(api.billet().get("/v1/nodes/n9")["replicas"], 199);
}

#[test]
fn a_node_that_the_scheduler_offers_is_refused_only_for_what_it_cannot_know() {
    let (_api, server) = with_a_hot_node([bound(pod("deleted-just-now", 2), "cool")]);
    let mut from_dra = pod("p", 2);
    from_dra["spec"]["containers"][0]["resources"]["requests"]["example.com/fpga"] = json!(1);
    from_dra["spec"]["nodeSelector"] = json!({"labelled-just-now": "yes"});
    for pod in [pod("never-bound", 2), from_dra] {
        let reply = ask(&server, "choose", &pod, &["cool", "hot"]);
        assert_eq!(reply["NodeNames"], json!(["cool"]), "{reply}");
        assert!(
            reply["FailedAndUnresolvableNodes"]["hot"]
                .as_str()
                .unwrap()
                .contains("vetoed by thermal")
        );
    }

    let (_api, server) = with_a_hot_node([]);
    server.ok("PUT /v1/workloads/vm", "requests: {cpu: 2}");
    let reply = ask(&server, "choose", &pod("p", 1), &["cool"]);
    assert_eq!(
        reply["FailedNodes"]["cool"],
        "Billet: needs 1 more cpu (asks for 1; 0 of 2 is free)"
    );
}

#[test]
fn the_scheduler_is_trusted_unless_a_workload_that_it_cannot_see_takes_what_is_short() {
    let (_api, server) = with_a_hot_node([]);
    server.ok("PUT /v1/workloads/vm", "{at: [cool], requests: {cpu: 1}}");
    for (cpu, chosen) in [(2, json!([])), (1, json!(["cool"]))] {
        // No node lists an FPGA, and `vm` takes none, so only the scheduler can judge that.
        let mut from_dra = pod("p", cpu);
        from_dra["spec"]["containers"][0]["resources"]["requests"]["example.com/fpga"] = json!(1);
        let reply = ask(&server, "choose", &from_dra, &["cool"]);
        assert_eq!(reply["NodeNames"], chosen, "with {cpu} cpu: {reply}");
    }
}

#[test]
fn a_pod_over_billets_limits_is_scored_and_holds_its_room() {
    let with_ports = |name: &str, count: u32| {
        let mut pod = pod(name, 1);
        pod["spec"]["containers"][0]["ports"] =
            (1..=count).map(|port| json!({"containerPort": port, "hostPort": port})).collect();
        pod
    };
    let (_api, server) = with_a_hot_node([bound(with_ports("media", 2000), "cool")]);
    await_pods_on(&server, "cool", 1);

    let mut tolerant = pod("tolerant", 1);
    tolerant["spec"]["tolerations"] =
        (0..300).map(|n| json!({"key": format!("k{n}"), "operator": "Exists"})).collect();
    let term = |n| json!({"matchExpressions": [{"key": format!("k{n}"), "operator": "Exists"}]});
    let mut choosy = pod("choosy", 1);
    choosy["spec"]["affinity"]["nodeAffinity"] = json!({
        "requiredDuringSchedulingIgnoredDuringExecution":
            {"nodeSelectorTerms": Vec::from_iter((0..301).map(term))},
        "preferredDuringSchedulingIgnoredDuringExecution":
            Vec::from_iter((0..301).map(|n| json!({"weight": 1, "preference": term(n)}))),
    });
    for pod in [with_ports("rtp", 101), tolerant, choosy] {
        let reply = ask(&server, "choose", &pod, &["cool", "hot"]);
        assert_eq!(reply["NodeNames"], json!(["cool"]), "{reply}");
    }
}

#[test]
fn trouble_with_a_pod_refuses_every_node_and_is_no_error_to_be_ignored() {
    let (_api, server) = with_a_hot_node([]);
    let echo = Fixture { input: Some("node.metric.x"), each: FIRST_INPUT, ..Fixture::default() };
    server.ok("PUT /v1/plugins/echo", echo.build());
    server.ok("PUT /v1/policies/strict", "scorers: [{plugin: echo, on_fault: fail}]");
    server.ok("POST /v1/metrics", "samples: [{node: cool, metrics: {x: 300}}]");
    for (policy, offered, cause) in [
        ("haet", ["hot", "cool"], "no policy or preset named \"haet\""),
        ("strict", ["hot", "cool"], "scorer \"echo\" faulted"),
        ("default", ["hot", "unheard-of"], "vetoed by thermal"),
    ] {
        let mut pod = pod("p", 1);
        pod["metadata"]["annotations"] = json!({"billet/policy": policy});
        let reply = ask(&server, "choose", &pod, &offered);
        assert_eq!((&reply["NodeNames"], &reply["Error"]), (&json!([]), &json!("")), "{policy}");
        assert!(
            reply["FailedAndUnresolvableNodes"]["hot"].as_str().unwrap().contains(cause),
            "{reply}"
        );
    }
}

#[test]
fn nobody_is_preempted_on_a_vetoed_node() {
    let (_api, server) = with_a_hot_node([bound(pod("a", 2), "cool"), bound(pod("b", 2), "hot")]);
    let by_uid = |uid: &str| json!({"Pods": [{"UID": uid}], "NumPDBViolations": 1});
    let whole = |name: &str| json!({"Pods": [pod(name, 2)], "NumPDBViolations": 1});
    for mut request in [
        json!({"NodeNameToMetaVictims": {"cool": by_uid("a"), "hot": by_uid("b")}, "NodeNameToVictims": null}),
        json!({"NodeNameToVictims": {"cool": whole("a"), "hot": whole("b")}}),
    ] {
        request["Pod"] = pod("urgent", 2);
        let reply = server.ok("POST /v1/kubernetes/preempt", request.to_string());
        assert_eq!(reply, json!({"NodeNameToMetaVictims": {"cool": by_uid("a")}}));
    }
}

#[test]
fn a_decision_and_a_question_name_what_is_not_modelled_and_use_the_pods_policy() {
    let (api, server) = with_a_hot_node([]);
    let mut sociable = pod("p", 1);
    let term = json!({"weight": 100, "podAffinityTerm": {"topologyKey": "zone",
        "labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "a"}}}});
    sociable["spec"]["affinity"] =
        json!({"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});
    sociable["spec"]["schedulingGroup"] = json!({"podGroupName": "g"});
    sociable["metadata"]["annotations"] = json!({"billet/policy": "binpack"});
    assert_eq!(ask(&server, "choose", &sociable, &["hot"])["NodeNames"], json!(["hot"]));
    api.change("ADDED", bound(sociable, "hot"));
    await_pods_on(&server, "hot", 1);
    let decision = server.get("/v1/decisions")["decisions"][0]["id"].take();
    for line in [format!("decision {}", decision.as_str().unwrap()), "why default/p hot".into()] {
        let run = server.run(&line).exits(0).says("a namespaceSelector, without the Namespaces");
        run.says("schedulingGroup is not modelled").says("binpack");
    }
}

#[test]
fn pods_that_fail_on_a_node_turn_their_controllers_next_pod_away_from_it() {
    let (api, server) = with_a_hot_node([]);
    server.ok("PUT /v1/policies/default", "scorers: [{plugin: feedback}]");
    let of_job = |name: &str| {
        let mut pod = pod(name, 0);
        pod["metadata"]["ownerReferences"] =
            json!([{"kind": "Job", "name": "etl", "controller": true}]);
        pod
    };
    let choice =
        || ask(&server, "choose", &of_job("next"), &["cool", "hot"])["NodeNames"][0].take();
    let first = choice().as_str().unwrap().to_owned();
    for number in 0..13 {
        let mut pod = bound(of_job(&format!("etl-{number}")), &first);
        api.change("ADDED", pod.clone());
        pod["status"]["phase"] = json!("Failed");
        if number == 0 {
            // A pod that was evicted says nothing about its node.
            pod["status"]["conditions"] = json!([{"type": "DisruptionTarget", "status": "True"}]);
        }
        api.change("MODIFIED", pod);
    }
    eventually("the other node is chosen", || choice() != first);
    eventually("twelve runs are known", || {
        let profiles = server.get("/v1/profiles?workload=default%2Fetl");
        let profiles = profiles["profiles"].as_array().unwrap().iter();
        profiles.filter_map(|profile| profile["samples"].as_f64()).any(|runs| runs.round() == 12.0)
    });
}

#[test]
fn a_terminating_pod_is_mirrored_as_such_and_counts_in_no_spread() {
    let mut old = bound(pod("old", 0), "cool");
    old["metadata"]["labels"] = json!({"app": "web"});
    let (api, server) = with_a_hot_node([old.clone()]);
    let spread = "{attribute: node.name, max_skew: 1, selector: {app: web}}";
    let query = format!("workloads: [{{name: w, labels: {{app: web}}, spread: [{spread}]}}]");
    let placed = || server.ok("POST /v1/placements", &query)["placements"].take();
    assert_eq!(placed(), json!([]));
    old["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    api.change("MODIFIED", old);
    eventually("it no longer counts", || each(&placed(), "node") == ["cool"]);
    assert_eq!(server.get("/v1/nodes/cool")["replicas"], 1);
}

#[test]
fn a_slow_query_does_not_hold_up_the_scheduler() {
    let api = ApiServer::with([node("a")]);
    let server = api.start_billet("--queue 1");
    eventually("it is ready", || server.send("GET /readyz", "").status == 200);
    server.ok("PUT /v1/plugins/slow", crate::operation::slow());
    server.ok("PUT /v1/policies/slow", "scorers: [{plugin: slow}]");
    let client = server.api.clone();
    // It fills the queries' lane, and is still running when the test ends.
    let query = "{explain: 0, workloads: [{name: w, count: 90000, policy: slow}]}";
    std::thread::spawn(move || client.attempt("POST /v1/placements", query).is_ok());
    eventually("the query runs", || server.get("/v1/policies/slow")["health"][0]["calls"] != 0);
    assert_eq!(ask(&server, "choose", &pod("p", 1), &["a"])["NodeNames"], json!(["a"]));
    server.send("POST /v1/placements", "workloads: []").is(429, "");
}

#[test]
fn pods_stay_counted_while_their_nodes_gpus_dip() {
    let with_gpus = |count: u32| {
        let mut node = node("a");
        node["status"]["allocatable"]["nvidia.com/gpu"] = json!(count);
        node
    };
    let mut trainer = bound(pod("trainer", 1), "a");
    trainer["spec"]["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": 2});
    let api = ApiServer::with([with_gpus(2), trainer]);
    let server = api.billet();
    for count in [1, 0, 2] {
        let revision = server.revision();
        api.change("MODIFIED", with_gpus(count));
        eventually("the node is mirrored", || server.revision() > revision);
        assert_eq!(server.get("/v1/nodes/a")["replicas"], 1, "with {count}");
    }
    let answer = server.ok("POST /v1/placements", "workloads: [{name: w, requests: {gpu: 1}}]");
    assert_eq!(answer["placements"], json!([]));
}

#[test]
fn a_drain_says_which_pods_it_cannot_move() {
    let (_api, server) = with_a_hot_node((0..15).map(|n| bound(pod(&format!("p{n}"), 0), "hot")));
    server.run("rebalance --objective policy").says("placed by kubernetes");
    server
        .run("node drain hot")
        .exits(0)
        .says("will leave 15 replicas that only kubernetes can move");
}
