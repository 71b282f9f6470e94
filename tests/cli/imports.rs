//! Files from Kubernetes and Nomad.

use serde_json::{Value, json};

use crate::harness::{NOW, Run, TestDir, each, nodes};

fn node(name: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Node\nmetadata: {{name: {name}, labels: {{zone: {}}}}}\nstatus: {{allocatable: {{cpu: 8, memory: 8Gi, pods: 110}}}}\n{rest}\n",
        &name[..1]
    )
}

fn pod(name: &str, spec: &str) -> String {
    format!("---\napiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

fn controller(kind: &str, own: &str, pod: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: web}}\nspec:\n  {own}\n  template: {{metadata: {{labels: {{app: web}}}}, spec: {pod}}}\n"
    )
}

fn asks(cpu: &str) -> String {
    format!("{{resources: {{requests: {{cpu: {cpu}}}}}}}")
}

/// The run, and the fleet that it leaves.
fn import(parts: &[String], flags: &str) -> (Run, Value) {
    let test_dir = TestDir::new();
    let run = test_dir
        .pipe(&format!("place - --json --now {NOW} --out out.json {flags}"), &parts.concat());
    assert!(run.status != 2, "{}", run.stderr);
    let fleet = serde_json::from_str(&test_dir.read("out.json")).unwrap();
    assert_eq!(
        test_dir.run(&format!("place out.json --json --now {NOW}")).json()["placements"],
        json!([])
    );
    (run, fleet)
}

#[test]
fn requests_are_counted_as_kubernetes_counts_them() {
    let sidecar = "{restartPolicy: Always, resources: {requests: {cpu: 1}}}";
    for (spec, cpu) in [
        (format!("{{containers: [{}, {}]}}", asks("1"), asks("500m")), "1500m"),
        (format!("{{initContainers: [{}], containers: [{}]}}", asks("6"), asks("1")), "6"),
        (format!("{{initContainers: [{sidecar}, {}], containers: [{}]}}", asks("3"), asks("1")), "4"),
        (format!("{{initContainers: [{}, {sidecar}], containers: [{}]}}", asks("3"), asks("1")), "3"),
        (format!("{{initContainers: [{sidecar}], containers: [{}], overhead: {{cpu: 250m}}}}", asks("2")), "3250m"),
        ("{containers: [{resources: {limits: {cpu: 2}}}, {resources: {limits: {cpu: 4}, requests: {cpu: 0}}}]}".into(), "2"),
        (format!("{{resources: {{requests: {{cpu: 5}}}}, containers: [{}]}}", asks("1")), "5"),
        (format!("{{resources: {{limits: {{cpu: 5}}}}, containers: [{}]}}", asks("1")), "1"),
    ] {
        let fleet = import(&[node("a", ""), pod("p", &spec)], "").1;
        let found = &fleet["workloads"][0]["requests"]["cpu"];
        let amount = |text: &str| text.strip_suffix('m').map_or_else(|| text.parse::<f64>().unwrap() * 1000.0, |it| it.parse().unwrap());
        assert_eq!(amount(found.to_string().trim_matches('"')), amount(cpu), "{spec}");
    }
}

#[test]
fn a_running_pod_takes_its_init_containers_room_and_a_finished_one_takes_none() {
    let running = pod(
        "old",
        &format!("{{nodeName: a, initContainers: [{}], containers: [{}]}}", asks("6"), asks("1")),
    );
    let new = pod("new", &format!("{{containers: [{}]}}", asks("4")));
    import(&[node("a", ""), running.clone(), new.clone()], "").0.exits(3).says("not enough cpu");
    import(&[node("a", ""), running + "status: {phase: Succeeded}\n", new], "").0.exits(0);
}

#[test]
fn cordons_and_conditions_close_a_node_but_not_to_a_daemon_set() {
    let sick =
        node("c", "").replace("110}", "110}, conditions: [{type: DiskPressure, status: 'True'}]");
    let cluster = [node("a", ""), node("b", "spec: {unschedulable: true}"), sick].concat();
    for (kind, own, expected) in
        [("Deployment", "replicas: 2", vec!["a", "a"]), ("DaemonSet", "", vec!["a", "b", "c"])]
    {
        assert_eq!(
            nodes(&import(&[cluster.clone(), controller(kind, own, "{}")], "").0.json()),
            expected
        );
    }
}

#[test]
fn a_spread_counts_a_tainted_zone_as_kubernetes_does() {
    let spread = "{topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]}";
    let tainted = node("c", "spec: {taints: [{key: k, effect: NoSchedule}]}");
    let run = import(
        &[node("a", ""), node("b", ""), tainted, controller("Deployment", "replicas: 6", spread)],
        "",
    )
    .0;
    assert_eq!(nodes(&run.json()), ["a", "b"]);
}

#[test]
fn a_controllers_running_pods_are_its_replicas_in_any_order_of_input() {
    let owned = |name: &str, cpu: &str| {
        let owner = "labels: {pod-template-hash: 5d}, ownerReferences: [{kind: ReplicaSet, name: web-5d, controller: true}], name:";
        pod(name, &format!("{{nodeName: a, containers: [{}]}}", asks(cpu)))
            .replacen("name:", owner, 1)
    };
    let deployment =
        controller("Deployment", "replicas: 3", &format!("{{containers: [{}]}}", asks("1")));
    let mut parts =
        [owned("web-5d-x", "1"), owned("web-5d-y", "2"), deployment, node("a", ""), node("b", "")];
    let (run, fleet) = import(&parts, "");
    assert_eq!(
        nodes(&run.says("default/web: running replicas request other amounts").json()),
        ["b"]
    );
    assert_eq!(each(&fleet["workloads"], "name"), ["default/web", "default/web-5d-y"]);
    assert_eq!(fleet["workloads"][1]["class"], "default/web");
    parts.reverse();
    assert_eq!(import(&parts, "").1, fleet);
}

#[test]
fn gpus_images_and_preferences_reach_the_scorers() {
    let rich = node("b", "").replace(
        "110}",
        "110, amd.com/gpu: 2}, images: [{names: ['docker.io/library/nginx:latest']}]",
    );
    let preference = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, preference: {matchExpressions: [{key: zone, operator: Exists}, {key: zone, operator: NotIn, values: [b]}]}}]}}";
    let trainer = pod(
        "p",
        &format!(
            "{{{preference}, containers: [{{image: nginx, resources: {{limits: {{amd.com/gpu: 1}}}}}}]}}"
        ),
    );
    let (run, fleet) =
        import(&[node("a", ""), rich.clone(), trainer], "--gpu-resource amd.com/gpu");
    assert_eq!(run.json()["placements"][0]["devices"], json!({"gpu": [0]}));
    assert_eq!(fleet["nodes"][1]["sets"], fleet["workloads"][0]["wants"]);
    let answer =
        import(&[node("a", ""), rich, pod("p", &format!("{{{preference}}}"))], "--policy cool")
            .0
            .json();
    let totals = answer["placements"][0]["candidates"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["total"].as_f64().unwrap());
    assert_eq!(totals.collect::<Vec<_>>(), [-143.0, -150.0]);
}

#[test]
fn what_is_not_modelled_is_named_and_unrelated_kinds_are_passed_over() {
    let other = |kind: &str, version: &str| {
        format!(
            "---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: x}}\nspec: {{ports: null}}\n"
        )
    };
    let spec = "{volumes: [{persistentVolumeClaim: {}}], priorityClassName: gold, resourceClaims: [{name: gpu}]}";
    let parts = [
        node("a", ""),
        other("Service", "v1"),
        other("Node", "longhorn.io/v1"),
        other("CronJob", "batch/v1"),
        pod("p", spec),
        pod("lost", "{nodeName: z}"),
    ];
    let warnings = import(&parts, "").0.exits(0).json()["warnings"].take();
    assert_eq!(
        warnings,
        json!([
            "<stdin>:18: CronJob \"x\": it is not modelled, and is left out",
            "default/lost: left out, since the node is in none of the files",
            "default/p: priorityClassName \"gold\", without its PriorityClass, is not modelled",
            "default/p: resourceClaims is not modelled",
            "default/p: the place of a persistent volume, without its claim, volume or class, is not modelled",
        ])
    );
    TestDir::new()
        .pipe("place -", &pod("p", &format!("{{containers: [{}]}}", asks("lots"))))
        .exits(2)
        .says("<stdin>:5:")
        .says("spec.containers[0].resources.requests.cpu");
}

fn nomad_node(name: &str, datacenter: &str, disk: &str) -> String {
    let resources = json!({"Cpu": {"CpuShares": 4000}, "Memory": {"MemoryMB": 8192}, "Disk": {"DiskMB": 9000}, "Devices": null});
    let node = json!({"ID": format!("id-{name}"), "Name": name, "Datacenter": datacenter, "Status": "ready", "Meta": {"disk": disk}, "NodeResources": resources, "ReservedResources": {"Cpu": {"CpuShares": 1000}}});
    format!("{node:#}\n")
}

fn nomad_job(fields: Value) -> String {
    let task = |mhz: u32, hook: Value| json!({"Resources": {"CPU": mhz}, "Lifecycle": hook});
    let tasks = [
        task(500, Value::Null),
        task(900, json!({"Hook": "prestart"})),
        task(100, json!({"Hook": "prestart", "Sidecar": true})),
    ];
    let mut job = json!({"ID": "web", "Datacenters": ["dc*"], "TaskGroups": [{"Name": "app", "Count": 4, "Tasks": tasks}]});
    job.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({"Job": job}).to_string()
}

#[test]
fn a_nomad_job_keeps_its_rules() {
    let cluster = [
        nomad_node("a", "dc1", "ssd"),
        nomad_node("b", "dc2", "hdd"),
        nomad_node("c", "lab", "ssd"),
    ]
    .concat();
    let on_disk =
        |operand: &str| json!([{"LTarget": "${meta.disk}", "Operand": operand, "RTarget": "ssd"}]);
    for (fields, expected) in [
        (json!({}), "a b a b"),
        (json!({"Type": "system"}), "a b"),
        (json!({"Constraints": on_disk("not")}), "b b b"),
        (json!({"Constraints": [{"Operand": "distinct_hosts"}]}), "a b"),
        (
            json!({"Datacenters": ["dc2", "lab"], "Type": "batch", "Affinities": on_disk("="), "TaskGroups": [{"Name": "app"}]}),
            "c",
        ),
        (
            json!({"Spreads": [{"Attribute": "${node.datacenter}", "SpreadTarget": [{"Value": "dc2", "Percent": 75}]}]}),
            "b b a b",
        ),
    ] {
        assert_eq!(
            nodes(&import(&[cluster.clone(), nomad_job(fields.clone())], "").0.json()).join(" "),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn nomads_allocations_count_and_its_megahertz_never_meet_cores() {
    let allocation = |status: &str| {
        let held = json!({"Tasks": {"t": {"Cpu": {"CpuShares": 2500}}}});
        json!([{"ID": status, "Name": "db.db[0]", "JobID": "db", "TaskGroup": "db", "NodeID": "id-a", "ClientStatus": status, "AllocatedResources": held}]).to_string()
    };
    let placed = |status| {
        nodes(
            &import(&[nomad_node("a", "dc1", ""), allocation(status), nomad_job(json!({}))], "")
                .0
                .json(),
        )
        .len()
    };
    assert_eq!((placed("running"), placed("complete")), (0, 3));

    let test_dir = TestDir::new()
        .with("job.json", nomad_job(json!({})))
        .with("node.json", nomad_node("a", "dc1", ""));
    test_dir.write("fleet.yaml", "nodes: [{name: n, capacity: {cpu: 64000}}]\nworkloads: [{name: w, requests: {cpu: 1}, at: [a]}]");
    test_dir
        .run("place job.json fleet.yaml")
        .exits(3)
        .says("requests cpu_mhz")
        .says("never converted");
    test_dir
        .run("place node.json fleet.yaml")
        .exits(3)
        .says("requests cpu,")
        .says("never converted");
    test_dir
        .pipe("place -", r#"[{"Name": "a", "Datacenter": "dc1"}]"#)
        .exits(2)
        .says("?resources=true");
}

#[test]
#[ignore = "needs the captures of Kubernetes and Nomad in BILLET_DATA"]
fn real_output_is_read() {
    let data = std::env::var("BILLET_DATA").expect("BILLET_DATA is set");
    let place = |files: &str| {
        TestDir::new()
            .run(&format!("place {} --json --now {NOW}", files.replace('@', &format!("{data}/"))))
            .json()
    };
    let answer = place("@kubernetes/nodes.json @kubernetes/pods.json @kubernetes/deployment.json");
    assert_eq!(
        answer,
        place(
            "@kubernetes/deployment-as-written.yaml @kubernetes/nodes.yaml @kubernetes/pods.json"
        )
    );
    assert_eq!(each(&answer["placements"], "workload"), ["default/web"; 2]);
    assert_eq!(each(&answer["unplaced"], "workload"), ["default/train-too-big"]);
    assert_eq!(
        nodes(&place("@nomad/node.json @nomad/job.json @nomad/alloc.json")),
        ["node-00000"; 3]
    );
}

#[test]
fn a_field_that_was_meant_to_count_is_not_passed_over_in_silence() {
    let deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d}\nspec:\n  template:
    nodeSelector: {zone: z}
    spec: {toleration: [], priority: 1, containers: [{name: c, limits: {}, resources: {request: {}, cpu: 1}}]}";
    let run = TestDir::new()
        .with("n", node("a", ""))
        .with("d", deployment)
        .run("place n d --json")
        .exits(0);
    let expected = [
        r#"d:6: "nodeSelector" is passed over; it belongs under the pod's spec"#,
        r#"d:7: "toleration" is passed over; did you mean "tolerations"?"#,
        r#"d:7: "limits" is passed over; it belongs under resources"#,
        r#"d:7: "request" is passed over; did you mean "requests"?"#,
        r#"d:7: "cpu" is passed over; it belongs under requests or limits"#,
    ];
    assert_eq!(run.json()["warnings"], json!(expected));
}

#[test]
fn a_nomad_rule_may_have_its_attribute_on_the_right() {
    let job = r#"{"Job": {"ID": "j", "Constraints": [{"LTarget": "hdd", "Operand": "=", "RTarget": "${meta.disk}"}], "TaskGroups": [{"Name": "g", "Count": 1}]}}"#;
    let test_dir = TestDir::new().with("j", job).with("n", "nodes: [{name: a}]");
    test_dir.run("place n j --out out.yaml");
    assert!(test_dir.read("out.yaml").contains("hdd"), "{}", test_dir.read("out.yaml"));
}
