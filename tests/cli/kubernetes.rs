//! Clusters as `kubectl` shows them in the middle of things: rollouts, resizes and deletions.

use serde_json::{Value, json};

use crate::harness::{case, each, nodes, place, replicas};

const PREEMPTING: &str = "{preemption: true, scorers: [{plugin: headroom}]}";

fn place_case(name: &str) -> Value {
    place(&case(&format!("kubernetes/{name}")), "default")
}

pub fn place_objects(objects: &[Value], policy: &str) -> Value {
    place(&json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(), policy)
}

pub fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"host": name}},
        "status": {"allocatable": {"cpu": "4", "pods": "110"}}})
}

pub fn pod(name: &str, cpu: &str) -> Value {
    let container = json!({"name": "c", "image": "app:1", "resources": {"requests": {"cpu": cpu}}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "web"}},
        "spec": {"containers": [container]}})
}

fn deployment(replicas: u32, cpu: &str) -> Value {
    let mut template = pod("", cpu);
    template["metadata"] = json!({"labels": {"app": "web"}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": replicas, "template": template}})
}

/// A pod of the Deployment `web`. It is pending if `node` is empty.
fn replica(name: &str, revision: &str, cpu: &str, node: &str) -> Value {
    let mut pod = pod(name, cpu);
    pod["metadata"]["labels"]["pod-template-hash"] = json!(revision);
    pod["metadata"]["ownerReferences"] =
        json!([{"kind": "ReplicaSet", "name": format!("web-{revision}"), "controller": true}]);
    pod["spec"]["nodeName"] = json!(node);
    pod
}

/// `object`, with the field at a path of names set.
pub fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split(' ').fold(&mut object, |inner, key| &mut inner[key]) = value;
    object
}

pub fn warnings(answer: &Value) -> String {
    answer["warnings"].to_string()
}

#[test]
fn a_terminating_pod_holds_its_room_but_is_no_replica_and_counts_in_no_spread() {
    assert_eq!(replicas(&place_case("terminating-spread.json")["placements"]), ["default/new/0@a"]);
    let answer = place_case("terminating-replica.json");
    assert_eq!(replicas(&answer["unplaced"]), ["default/web/0@-"]);
    assert!(each(&answer["unplaced"], "reason")[0].contains("not enough cpu"));

    let deleted =
        with(pod("never-ran", "1"), "metadata deletionTimestamp", json!("2026-01-01T00:00:00Z"));
    assert_eq!(place_objects(&[node("a"), deleted], "default")["workloads"], json!([]));
}

#[test]
fn both_pods_of_a_rollout_stay_and_its_surge_pod_is_placed() {
    let answer = place_case("mid-rollout.yaml");
    assert_eq!(
        (&answer["removed"], replicas(&answer["unplaced"])),
        (&json!([]), vec!["default/big/0@-".into()])
    );

    let old = replica("web-old-1", "old", "3", "a");
    let surge = replica("web-new-1", "new", "3", "");
    let answer = place_objects(&[node("a"), node("b"), deployment(1, "3"), old, surge], "default");
    assert_eq!((nodes(&answer), &answer["removed"]), (vec!["b"], &json!([])));
}

#[test]
fn a_scale_down_removes_the_pod_that_kubernetes_would() {
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let starting = with(replica("web-x-1", "x", "1", "a"), "status", json!({"phase": "Running"}));
    let serving = with(replica("web-x-2", "x", "1", "b"), "status", ready);
    let answer =
        place_objects(&[node("a"), node("b"), deployment(1, "1"), starting, serving], "default");
    assert_eq!(each(&answer["removed"], "node"), ["a"]);
}

#[test]
fn a_running_pod_stays_unless_kubernetes_would_remove_it() {
    assert_eq!(place_case("ignored-during-execution.json")["removed"], json!([]));

    let apart = json!([{"topologyKey": "host", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let rule = "spec affinity podAntiAffinity requiredDuringSchedulingIgnoredDuringExecution";
    let pair = |cpu: &str| ["web-x-1", "web-x-2"].map(|name| replica(name, "x", cpu, "a"));
    let mut crowded =
        vec![with(deployment(2, "1"), &format!("spec template {rule}"), apart.clone())];
    crowded.extend(pair("1").map(|pod| with(pod, rule, apart.clone())));
    let overbooked = [vec![deployment(2, "3")], pair("3").into()].concat();
    for objects in [crowded, overbooked] {
        let answer = place_objects(&[vec![node("a"), node("b")], objects].concat(), "default");
        assert_eq!((&answer["removed"], &answer["placements"]), (&json!([]), &json!([])));
    }

    let tainted = with(node("a"), "spec taints", json!([{"key": "k", "effect": "NoExecute"}]));
    for (toleration, removed) in [
        (json!({"operator": "Exists"}), 0),
        (json!({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}), 1),
    ] {
        let running =
            with(replica("web-x-1", "x", "1", "a"), "spec tolerations", json!([toleration]));
        let answer =
            place_objects(&[tainted.clone(), node("b"), deployment(1, "1"), running], "default");
        assert_eq!(replicas(&answer["removed"]).len(), removed, "{toleration}");
    }
}

#[test]
fn a_daemon_set_gets_its_room_first() {
    let answer = place_case("daemonset-crowded-out.yaml");
    assert_eq!(
        replicas(&answer["placements"])[..2],
        ["default/log-agent/0@n1", "default/log-agent/1@n2"]
    );
}

#[test]
fn a_resize_that_the_node_refused_counts_at_the_size_that_runs() {
    assert_eq!(nodes(&place_case("resize-infeasible.json")), ["a"]);
    let deferred = case("kubernetes/resize-infeasible.json").replace("Infeasible", "Deferred");
    assert_eq!(replicas(&place(&deferred, "default")["unplaced"]), ["default/new/0@-"]);
}

#[test]
fn priority_classes_give_the_default_and_may_forbid_preemption() {
    assert_eq!(
        each(&place_case("global-default-priority.json")["placements"], "workload"),
        ["default/web"]
    );
    let polite = case("kubernetes/preemption-never.json");
    assert_eq!(place(&polite, PREEMPTING)["removed"], json!([]));
    let rude = polite.replace("\"Never\"", "\"PreemptLowerPriority\"");
    assert_eq!(each(&place(&rude, PREEMPTING)["removed"], "workload"), ["default/web"]);
}

#[test]
fn an_old_revision_does_not_block_the_new_but_the_same_one_does() {
    assert_eq!(nodes(&place_case("template-hash.json")), ["a"]);
    let same = case("kubernetes/template-hash.json").replace("200m", "100m");
    assert_eq!(each(&place(&same, "default")["unplaced"], "workload"), ["default/web"]);
    let new_image = same.replacen("app:1", "app:2", 1);
    assert_eq!(nodes(&place(&new_image, "default")), ["a"]);
}

#[test]
fn a_nominated_pod_keeps_its_room_from_equals_but_not_from_a_higher_priority() {
    let victim = with(pod("victim", "3"), "spec nodeName", json!("a"));
    let victim = with(victim, "metadata deletionTimestamp", json!("2026-01-01T00:00:00Z"));
    let nominated = with(pod("urgent", "4"), "status nominatedNodeName", json!("a"));
    for (priority, placed) in [(0, 0), (1, 1)] {
        let small = with(pod("small", "1"), "spec priority", json!(priority));
        let answer =
            place_objects(&[node("a"), victim.clone(), nominated.clone(), small], "default");
        assert_eq!(nodes(&answer).len(), placed, "{answer}");
    }
    let nominated = with(pod("urgent", "1"), "status nominatedNodeName", json!("b"));
    assert_eq!(nodes(&place_objects(&[node("a"), node("b"), nominated], "default")), ["b"]);
}

#[test]
fn a_toleration_compares_numbers() {
    let rated = |name: &str, value: &str| {
        with(
            node(name),
            "spec taints",
            json!([{"key": "sla", "value": value, "effect": "NoSchedule"}]),
        )
    };
    for (operator, expected) in [("Gt", "c"), ("Lt", "a")] {
        let toleration = json!([{"key": "sla", "operator": operator, "value": "900"}]);
        let pod = with(pod("p", "1"), "spec tolerations", toleration);
        let answer = place_objects(
            &[rated("a", "800"), rated("b", "900"), rated("c", "950"), pod],
            "default",
        );
        assert_eq!(
            (nodes(&answer), &answer["placements"][0]["feasible"]),
            (vec![expected], &json!(1))
        );
    }
}

#[test]
fn what_bears_on_placement_and_is_not_modelled_is_named() {
    let named = |answer: Value, names: &[&str]| {
        for name in names {
            assert!(warnings(&answer).contains(name), "no {name} in {}", warnings(&answer));
        }
    };
    named(place_case("custom-resources.yaml"), &["MPIJob", "PyTorchJob", "Prometheus"]);
    named(place_case("pod-group.json"), &["PodGroup", "schedulingGroup"]);

    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}});
    let mut odd =
        with(pod("p", "1"), "spec volumes", json!([{"name": "v", "rbd": {"image": "x"}}]));
    odd = with(odd, "spec schedulerName", json!("volcano"));
    odd = with(odd, "spec affinity rackAffinity", json!({"near": "db"}));
    odd = with(odd, "metadata annotations billet/gang", json!("g"));
    let running =
        with(with(pod("q", "1"), "spec nodeName", json!("a")), "spec quantumCores", json!(2));
    let node = with(node("a"), "spec podQuota", json!(3));
    named(
        place_objects(&[node, budget, odd, running], "default"),
        &[
            "PodDisruptionBudget",
            "rbd",
            "volcano",
            "rackAffinity",
            "billet/gang",
            "quantumCores",
            "podQuota",
        ],
    );
}

#[test]
fn an_object_whose_kind_is_mistyped_is_left_out_with_a_warning() {
    let warnings_for = |kind: &str| {
        warnings(&place_objects(&[node("a"), with(node("b"), "kind", json!(kind))], "default"))
    };
    for kind in ["node", "NODE", "Node.", "Ndoe"] {
        let warnings = warnings_for(kind);
        assert!(warnings.contains(r#"left out; did you mean \"Node\"?"#), "{kind}: {warnings}");
    }
    for kind in [" Node ", "Ｎｏｄｅ", "LIST"] {
        assert!(warnings_for(kind).contains("its kind is unknown"), "{kind}");
    }
    for kind in ["Service", "ConfigMap", "Event", "Role", "PodTemplate"] {
        assert!(!warnings_for(kind).contains("left out"), "{kind}");
    }
}

/// A controller of another kind than a Deployment, with the same name and template.
fn controller(kind: &str, replicas: u32, cpu: &str) -> Value {
    with(deployment(replicas, cpu), "kind", json!(kind))
}

/// A pod of the StatefulSet or DaemonSet `web`. It is pending if `node` is empty.
fn member(kind: &str, name: &str, cpu: &str, node: &str) -> Value {
    let owners = json!([{"kind": kind, "name": "web", "controller": true}]);
    let pod = with(pod(name, cpu), "metadata ownerReferences", owners);
    let pod = with(pod, "metadata labels controller-revision-hash", json!("x"));
    with(pod, "spec nodeName", json!(node))
}

fn deleted(object: Value) -> Value {
    with(object, "metadata deletionTimestamp", json!("2026-01-01T00:00:00Z"))
}

fn newer(pod: Value) -> Value {
    with(pod, "metadata creationTimestamp", json!("2026-01-01T00:00:00Z"))
}

/// Places `objects` on the nodes `a` and `b`.
fn place_on_two(objects: &[Value]) -> Value {
    place_objects(&[&[node("a"), node("b")], objects].concat(), PREEMPTING)
}

/// How many replicas are placed, unplaced and removed.
fn tally(answer: &Value) -> [usize; 3] {
    ["placements", "unplaced", "removed"].map(|list| answer[list].as_array().unwrap().len())
}

#[test]
fn a_stateful_set_waits_for_a_terminating_pod_unless_that_is_surplus() {
    let stateful = |name: &str, node: &str| member("StatefulSet", name, "1", node);
    let set = controller("StatefulSet", 2, "1");
    let first = stateful("web-0", "a");
    let answer = place_on_two(&[set.clone(), first.clone(), deleted(stateful("web-1", "b"))]);
    assert_eq!(tally(&answer), [0, 0, 0]);
    assert!(warnings(&answer).contains("replaced only once they are gone"), "{answer}");

    let surplus = deleted(stateful("web-2", "b"));
    assert_eq!(tally(&place_on_two(&[set.clone(), first.clone(), surplus.clone()])), [1, 0, 0]);
    assert_eq!(tally(&place_on_two(&[set, first, stateful("web-1", "b"), surplus])), [0, 0, 0]);
}

#[test]
fn recreate_waits_for_the_old_revision_but_not_for_a_pod_of_its_own() {
    let recreating = with(deployment(2, "1"), "spec strategy type", json!("Recreate"));
    let leaving = deleted(replica("web-x-1", "x", "1", "a"));
    assert_eq!(tally(&place_on_two(&[recreating.clone(), leaving.clone()])), [0, 0, 0]);
    let staying = replica("web-x-2", "x", "1", "b");
    assert_eq!(tally(&place_on_two(&[recreating, leaving, staying])), [1, 0, 0]);
}

#[test]
fn a_daemon_set_waits_for_a_terminating_pod_unless_it_surges() {
    let running = member("DaemonSet", "web-1", "1", "a");
    let leaving = deleted(member("DaemonSet", "web-2", "1", "b"));
    for (surge, placed) in [(json!(0), 0), (json!("0%"), 0), (json!(1), 1), (json!("10%"), 1)] {
        let path = "spec updateStrategy rollingUpdate maxSurge";
        let set = with(controller("DaemonSet", 0, "1"), path, surge);
        assert_eq!(tally(&place_on_two(&[set, running.clone(), leaving.clone()])), [placed, 0, 0]);
    }
}

#[test]
fn a_daemon_sets_surge_pod_is_placed_beside_the_old_one() {
    let on_b = json!({"nodeSelectorTerms": [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}]});
    let surge = newer(member("DaemonSet", "web-3", "1", ""));
    let surge = with(surge, "metadata labels controller-revision-hash", json!("y"));
    let path = "spec affinity nodeAffinity requiredDuringSchedulingIgnoredDuringExecution";
    let answer = place_on_two(&[
        controller("DaemonSet", 0, "1"),
        member("DaemonSet", "web-1", "1", "a"),
        member("DaemonSet", "web-2", "1", "b"),
        with(surge, path, on_b),
    ]);
    assert_eq!(replicas(&answer["placements"]), ["default/web-3/0@b"]);
}

#[test]
fn a_daemon_set_whose_pods_are_all_of_an_older_revision_is_not_said_to_run_nowhere() {
    let answer = place_on_two(&[
        controller("DaemonSet", 0, "2"),
        member("DaemonSet", "web-1", "1", "a"),
        member("DaemonSet", "web-2", "1", "b"),
    ]);
    assert_eq!(tally(&answer), [0, 0, 0]);
    assert!(!warnings(&answer).contains("runs nowhere"), "{answer}");

    let too_large = place_on_two(&[controller("DaemonSet", 0, "5")]);
    assert!(warnings(&too_large).contains("runs nowhere"), "{too_large}");
}

#[test]
fn a_daemon_set_that_is_being_deleted_is_not_placed() {
    let running = member("DaemonSet", "web-1", "1", "a");
    let answer = place_on_two(&[deleted(controller("DaemonSet", 0, "1")), running]);
    assert_eq!(tally(&answer), [0, 0, 0]);
}

#[test]
fn a_pod_of_an_old_revision_is_replaced_under_a_taint_that_evicts_it() {
    let tainted = with(node("a"), "spec taints", json!([{"key": "k", "effect": "NoExecute"}]));
    let cluster = [
        tainted,
        node("b"),
        replica("web-old-1", "old", "2", "a"),
        replica("web-new-1", "new", "1", "b"),
    ];
    let answer = place_objects(&[&cluster[..], &[deployment(2, "1")]].concat(), "default");
    assert_eq!((nodes(&answer), each(&answer["removed"], "node")), (vec!["b"], vec!["a"]));

    let tolerations = json!([{"key": "k", "operator": "Exists"}]);
    let tolerant = with(deployment(2, "1"), "spec template spec tolerations", tolerations);
    let answer = place_objects(&[&cluster[..], &[tolerant]].concat(), "default");
    assert_eq!(tally(&answer), [1, 0, 0]);
    assert!(warnings(&answer).contains("a NoExecute taint evicts"), "{answer}");
}

#[test]
fn after_a_rollback_the_abandoned_revision_is_not_the_current_one() {
    let stuck = newer(replica("web-bad-1", "bad", "1", ""));
    let answer = place_on_two(&[
        deployment(2, "1"),
        replica("web-x-1", "x", "1", "a"),
        replica("web-x-2", "x", "1", "b"),
        with(stuck, "spec nodeSelector host", json!("typo")),
    ]);
    assert_eq!(tally(&answer), [0, 1, 0]);
    assert_eq!(each(&answer["unplaced"], "workload"), ["default/web-bad-1"]);
}

#[test]
fn pods_show_the_priority_of_a_default_class_that_the_files_lack() {
    let ranked = |pod: Value, priority: i32| with(pod, "spec priority", json!(priority));
    let middling = ranked(pod("middling", "4"), 500);
    let running = ranked(replica("web-x-1", "x", "4", "a"), 1000);
    let answer = place_on_two(&[deployment(2, "4"), running.clone(), middling.clone()]);
    assert_eq!(replicas(&answer["placements"]), ["default/web/1@b"]);
    assert_eq!(tally(&answer), [1, 1, 0]);
    assert!(warnings(&answer).contains("priority of 1000"), "{answer}");

    // A running pod keeps its own priority when the template's is lowered.
    let lowered = with(deployment(1, "4"), "spec template spec priority", json!(1));
    let answer = place_objects(&[node("a"), lowered, running, middling], PREEMPTING);
    assert_eq!(tally(&answer), [0, 1, 0]);
}

#[test]
fn a_pending_pod_is_placed_by_its_own_rules() {
    let pending = replica("web-x-1", "x", "1", "");
    let selective = with(pending.clone(), "spec nodeSelector host", json!("b"));
    assert_eq!(nodes(&place_on_two(&[deployment(1, "1"), selective.clone()])), ["b"]);

    let tainted = with(node("a"), "spec taints", json!([{"key": "k", "effect": "NoSchedule"}]));
    let tolerant = with(pending.clone(), "spec tolerations", json!([{"key": "k"}]));
    assert_eq!(nodes(&place_objects(&[tainted, deployment(1, "1"), tolerant], "default")), ["a"]);

    let gated = with(pending, "spec schedulingGates", json!([{"name": "quota"}]));
    let answer = place_on_two(&[deployment(1, "1"), gated]);
    assert!(nodes(&answer).is_empty());
    assert!(each(&answer["unplaced"], "reason")[0].contains("schedulingGates quota"));

    let running = replica("web-x-2", "x", "1", "a");
    assert_eq!(place_on_two(&[deployment(1, "1"), running, selective])["removed"], json!([]));
}

#[test]
fn a_replica_set_stands_for_its_pods_unless_its_deployment_is_there() {
    let set = with(controller("ReplicaSet", 2, "1"), "metadata name", json!("web-x"));
    let set = with(set, "spec template metadata labels pod-template-hash", json!("x"));
    let owners = json!([{"kind": "Deployment", "name": "web", "controller": true}]);
    let running = replica("web-x-1", "x", "1", "a");
    for set in [set.clone(), with(set, "metadata ownerReferences", owners)] {
        let answer = place_on_two(&[set.clone(), running.clone()]);
        assert_eq!(each(&answer["placements"], "workload"), ["default/web-x"]);
        let answer = place_on_two(&[set, running.clone(), deployment(2, "1")]);
        assert_eq!(each(&answer["placements"], "workload"), ["default/web"]);
    }
}

#[test]
fn a_nominated_pod_waits_for_its_victim_and_preempts_no_other() {
    let urgent = with(pod("urgent", "4"), "spec priority", json!(500));
    let urgent = with(urgent, "status nominatedNodeName", json!("a"));
    let victim = with(pod("victim", "4"), "spec nodeName", json!("a"));
    let others = [urgent, deployment(1, "4"), replica("web-x-1", "x", "4", "b")];
    let waiting = place_on_two(&[&others[..], &[deleted(victim.clone())]].concat());
    assert_eq!(tally(&waiting), [0, 1, 0]);
    assert_eq!(nodes(&place_on_two(&[&others[..], &[victim]].concat())), ["b"]);
}

#[test]
fn new_replicas_get_the_sidecar_that_was_injected_into_the_others() {
    let proxy = json!({"name": "proxy", "image": "proxy:1", "restartPolicy": "Always",
        "resources": {"requests": {"cpu": "1"}}});
    let running = replica("web-x-1", "x", "1", "a");
    let app = running["spec"]["containers"][0].clone();
    for meshed in [
        with(running.clone(), "spec containers", json!([app, proxy])),
        with(running, "spec initContainers", json!([proxy])),
    ] {
        let answer = place_on_two(&[deployment(5, "1"), meshed]);
        assert_eq!(tally(&answer), [3, 1, 0]);
        assert!(warnings(&answer).contains("proxy"), "{answer}");
    }
}

#[test]
fn a_running_pod_over_billets_limits_holds_its_room() {
    let tolerations = (0..300).map(|n| json!({"key": format!("k{n}")})).collect();
    let running = with(pod("tolerant", "4"), "spec tolerations", tolerations);
    let answer = place_on_two(&[with(running, "spec nodeName", json!("a")), pod("new", "1")]);
    assert_eq!(nodes(&answer), ["b"]);
    assert!(warnings(&answer).contains("each toleration over the limit of 100"), "{answer}");
}

#[test]
fn kinds_that_only_share_a_word_with_pods_draw_no_warning() {
    let rule = json!({"match": {"resources": {"kinds": ["Pod"]}},
        "validate": {"pattern": {"spec": {"containers": [{"image": "*"}]}}}});
    let objects = [
        ("v1", "Service", json!({"selector": {"image": "x"}})),
        ("external-secrets.io/v1", "ExternalSecret", json!({"target": {"template": {"type": "x"}}})),
        ("kyverno.io/v1", "ClusterPolicy", json!({"rules": [rule]})),
    ]
    .map(|(version, kind, spec)| {
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec})
    });
    assert_eq!(place_on_two(&objects)["warnings"], json!([]));
}
