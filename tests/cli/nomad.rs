//! Nomad's jobs mean in Billet what they mean in Nomad.

use serde_json::{Value, json};

use crate::harness::{NOW, TestDir, checkout, nodes};

/// `fields` over `base`, at any depth.
fn merged(mut base: Value, fields: Value) -> Value {
    let Value::Object(fields) = fields else { return fields };
    for (key, value) in fields {
        base[&key] = merged(base[&key].take(), value);
    }
    base
}

fn node(name: &str, fields: Value) -> Value {
    let resources = json!({
        "Cpu": {"CpuShares": 4000, "TotalCpuCores": 4, "ReservableCpuCores": [0, 1, 2, 3]},
        "Memory": {"MemoryMB": 4096},
        "Disk": {"DiskMB": 50_000},
        "Networks": [{"Mode": "host", "IP": "10.0.0.1"}],
    });
    let attributes = json!({"kernel.name": "linux", "driver.exec": "true"});
    merged(
        json!({"ID": name, "Name": name, "Datacenter": "dc1", "Attributes": attributes, "NodeResources": resources}),
        fields,
    )
}

/// One group of three replicas, with one task.
fn job(of_job: Value, of_group: Value, of_task: Value) -> Value {
    let task = merged(json!({"Name": "t", "Driver": "exec"}), of_task);
    let group = merged(json!({"Name": "g", "Count": 3, "Tasks": [task]}), of_group);
    json!({"Job": merged(json!({"ID": "j", "TaskGroups": [group]}), of_job)})
}

fn with_group(fields: Value) -> Value {
    job(json!({}), fields, json!({}))
}

fn with_resources(fields: Value) -> Value {
    job(json!({}), json!({}), json!({"Resources": fields}))
}

fn with_rule(left: &str, operand: &str, right: &str) -> Value {
    with_group(json!({"Constraints": [{"LTarget": left, "Operand": operand, "RTarget": right}]}))
}

fn allocation(name: &str, fields: Value) -> Value {
    let (job, _) = name.split_once('.').unwrap();
    let task = json!({"Cpu": {"CpuShares": 100}, "Memory": {"MemoryMB": 300}});
    let held = json!({"Tasks": {"t": task}, "Shared": {"DiskMB": 300}});
    merged(
        json!({"ID": name, "Name": name, "JobID": job, "TaskGroup": "g", "NodeID": "a", "ClientStatus": "running", "AllocatedResources": held}),
        fields,
    )
}

/// The answer and the fleet that it leaves, in which a second pass finds nothing to do.
#[track_caller]
fn place(objects: &[Value]) -> (Value, Value) {
    let test_dir = TestDir::new().with("in.json", json!(objects).to_string());
    let answer = test_dir.run(&format!("place in.json --json --now {NOW} --out out.json")).json();
    let again = test_dir.run(&format!("place out.json --json --now {NOW}")).json();
    assert_eq!([&again["placements"], &again["removed"]], [&json!([]); 2]);
    (answer, serde_json::from_str(&test_dir.read("out.json")).unwrap())
}

#[track_caller]
fn placed(objects: &[Value]) -> usize {
    nodes(&place(objects).0).len()
}

#[test]
fn each_reported_job_is_placed_as_nomad_places_it() {
    for (case, expected) in [
        ("all-at-once", 2),
        ("version-prerelease", 0),
        ("order-lexical", 1),
        ("device-vendor", 0),
        ("network-cni", 0),
        ("task-static-port", 1),
    ] {
        let file = checkout().join(format!("tests/cases/nomad/{case}.json"));
        let input = std::fs::read_to_string(file).unwrap();
        assert_eq!(
            nodes(&TestDir::new().pipe("place - --json", &input).json()).len(),
            expected,
            "{case}"
        );
    }
}

#[test]
fn a_rule_reads_the_side_and_the_kind_of_variable_that_it_names() {
    let meta = json!({"n": "08", "rack": "r1", "least": "9", "datacenter": "east"});
    let node = node("a", json!({"Meta": meta}));
    for (left, operand, right, passes) in [
        ("${meta.n}", "=", "8", false),
        ("${meta.n}", "!=", "8", true),
        ("${attr.rack}", "=", "r1", false),
        ("${meta.kernel.name}", "is_not_set", "", true),
        ("${meta.datacenter}", "=", "east", true),
        ("${node.class}", "is_set", "", true),
        ("${meta.n}", ">", "${meta.least}", false),
        ("${meta.n}", "<", "${meta.least}", true),
        ("10", "<", "${meta.least}", false),
        ("r2,r3", "set_contains", "${meta.rack}", false),
        ("${env.HOME}", "=", "x", false),
    ] {
        let count = placed(&[node.clone(), with_rule(left, operand, right)]);
        assert_eq!(count, if passes { 3 } else { 0 }, "{left} {operand} {right}");
    }
    let unknown = json!([node, with_rule("${meta.rack}", "glob", "r*")]).to_string();
    TestDir::new().pipe("place -", &unknown).exits(2).says("job \"j\": unknown operator \"glob\"");
}

#[test]
fn nomads_operators_and_billets_own_each_keep_their_meaning_on_any_node() {
    let fleet = "nodes: [{name: a, capacity: {cpu_mhz: 900, memory: 4Gi, disk: 4Gi}, labels: {node_pool: default, driver.exec: 1, kernel: 5.15.0-91}}]
workloads: [{name: own, constraints: [{attribute: kernel, operator: version, value: '>= 5.4'}]}]";
    let job = with_rule("${attr.kernel}", "version", ">= 5.4").to_string();
    let answer = TestDir::new().with("f.yaml", fleet).pipe("place f.yaml - --json", &job).json();
    assert_eq!((nodes(&answer).len(), &answer["placements"][0]["workload"]), (1, &json!("own")));
}

#[test]
fn a_device_comes_from_one_group_that_matches() {
    let group = |vendor: &str, model: &str, gib: u32, ids: &[&str]| {
        let instances: Vec<Value> =
            ids.iter().map(|id| json!({"ID": id, "Healthy": true})).collect();
        json!({"Vendor": vendor, "Type": "gpu", "Name": model, "Instances": instances, "Attributes": {"memory": {"Int": gib, "Unit": "GiB"}}})
    };
    let devices = [group("nvidia", "T4", 16, &["t"]), group("amd", "MI", 32, &["m1", "m2", "m3"])];
    let node = node("a", json!({"NodeResources": {"Devices": devices}}));
    let small =
        json!([{"LTarget": "${device.attr.memory}", "Operand": "<", "RTarget": "20000 MB"}]);
    for (device, expected) in [
        (json!({"Name": "gpu"}), 3),
        (json!({"Name": "nvidia/gpu"}), 1),
        (json!({"Name": "amd/gpu/T4"}), 0),
        (json!({"Name": "gpu", "Count": 2}), 1),
        (json!({"Name": "gpu", "Constraints": small}), 1),
    ] {
        let job = with_resources(json!({"Devices": [device]}));
        assert_eq!(placed(&[node.clone(), job]), expected, "{device}");
    }
    let held = json!({"Tasks": {"t": {"Devices": [{"Type": "gpu", "DeviceIDs": ["t"]}]}}});
    let holder = allocation("other.g[0]", json!({"AllocatedResources": held}));
    assert_eq!(
        placed(&[node, holder, with_resources(json!({"Devices": [{"Name": "nvidia/gpu"}]}))]),
        0
    );
}

#[test]
fn a_static_port_is_taken_once_on_each_address() {
    let job = with_group(json!({"Networks": [{"ReservedPorts": [{"Value": 80}]}]}));
    let held =
        json!({"AllocatedResources": {"Shared": {"Ports": [{"Value": 80, "HostIP": "10.0.0.1"}]}}});
    let plain = node("a", json!({}));
    let reserving =
        node("a", json!({"ReservedResources": {"Networks": {"ReservedHostPorts": "22,70-90"}}}));
    let addresses = ["10.0.0.1", "fd00::1"].map(|ip| json!({"Alias": "default", "Address": ip}));
    let dual = node("a", json!({"NodeResources": {"NodeNetworks": [{"Addresses": addresses}]}}));
    assert_eq!(placed(&[plain.clone(), job.clone()]), 1);
    assert_eq!(placed(&[dual, job.clone()]), 2);
    assert_eq!(placed(&[reserving, job.clone()]), 0);
    assert_eq!(placed(&[plain.clone(), allocation("other.g[0]", held.clone()), job.clone()]), 0);

    let (answer, _) = place(&[plain, allocation("j.g[0]", held), job]);
    assert_eq!((nodes(&answer), &answer["removed"]), (vec![], &json!([])));
    assert_eq!(answer["workloads"][0]["nodes"], json!(["a"]));
}

#[test]
fn what_a_job_asks_for_without_a_constraint_counts_too() {
    let plain = node("a", json!({}));
    let volume = |read_only| json!({"Volumes": {"v": {"Type": "host", "Source": "data", "ReadOnly": read_only}}});
    let with_data = node("a", json!({"HostVolumes": {"data": {"ReadOnly": true}}}));
    let signalled = job(json!({}), json!({}), json!({"KillSignal": "SIGUSR1"}));
    let two_cores = job(json!({}), json!({"Count": 1}), json!({"Resources": {"Cores": 2}}));
    for (what, node, job, expected) in [
        ("no Consul", &plain, with_group(json!({"Services": [{"Name": "s"}]})), 0),
        ("no such signal", &plain, signalled, 0),
        ("no such volume", &plain, with_group(volume(true)), 0),
        ("a volume to read", &with_data, with_group(volume(true)), 3),
        ("a volume to write", &with_data, with_group(volume(false)), 0),
        (
            "secrets take memory",
            &plain,
            with_resources(json!({"MemoryMB": 1300, "SecretsMB": 100})),
            2,
        ),
        (
            "cores take MHz",
            &node("a", json!({"ReservedResources": {"Cpu": {"CpuShares": 2500}}})),
            two_cores,
            0,
        ),
        (
            "a limit on allocations",
            &node("a", json!({"NodeMaxAllocs": 2})),
            with_group(json!({})),
            2,
        ),
        (
            "a count from scaling",
            &plain,
            with_group(json!({"Count": null, "Scaling": {"Min": 2}})),
            2,
        ),
    ] {
        assert_eq!(placed(&[node.clone(), job]), expected, "{what}");
    }
}

#[test]
fn a_batch_job_does_not_repeat_what_its_version_has_completed() {
    let done = allocation("j.g[1]", json!({"ClientStatus": "complete", "JobVersion": 4}));
    for (version, expected) in [(4, 2), (5, 3)] {
        let job = job(json!({"Type": "batch", "Version": version}), json!({}), json!({}));
        assert_eq!(placed(&[node("a", json!({})), done.clone(), job]), expected);
    }
}

#[test]
fn migrate_and_disconnect_become_the_workloads_own_limits() {
    for (group, field, expected) in [
        (json!({"Migrate": {"MaxParallel": 2}}), "disruption_limit", json!(2)),
        (json!({"Disconnect": {"Replace": false}}), "replace_after", json!("never")),
        (
            json!({"Disconnect": {"StopOnClientAfter": 300_000_000_000_u64}}),
            "replace_after",
            json!("5m"),
        ),
    ] {
        let (answer, fleet) = place(&[node("a", json!({})), with_group(group)]);
        assert_eq!((&fleet["workloads"][0][field], &answer["warnings"]), (&expected, &json!([])));
    }
}

#[test]
fn what_is_not_modelled_or_not_known_is_named() {
    let spreads = json!([{"Attribute": "${node.datacenter}", "Weight": 10}, {"Attribute": "${node.unique.name}"}]);
    for (job, name) in [
        (with_group(json!({"Update": {"Canary": 1}})), "Update.Canary"),
        (with_group(json!({"Update": {"MaxParallel": 3}})), "Update.MaxParallel"),
        (with_group(json!({"ReschedulePolicy": {"Unlimited": false}})), "ReschedulePolicy"),
        (with_group(json!({"Disconnect": {"LostAfter": 1}})), "Disconnect.LostAfter"),
        (with_group(json!({"EphemeralDisk": {"Sticky": true}})), "EphemeralDisk.Sticky"),
        (with_group(json!({"Volumes": {"v": {"Type": "csi", "Source": "db"}}})), "CSI volume db"),
        (with_group(json!({"Spreads": spreads})), "Weight"),
        (with_resources(json!({"NUMA": {"Affinity": "require"}})), "Resources.NUMA"),
        (with_resources(json!({"Networks": [{"MBits": 10}]})), "MBits"),
        (
            job(json!({"Multiregion": {"Regions": [{"Name": "west"}]}}), json!({}), json!({})),
            "Multiregion",
        ),
        (with_resources(json!({"HugePagesMB": 8})), "TaskGroups.Tasks.Resources.HugePagesMB"),
        (with_group(json!({"count": 5})), "did you mean \\\"Count\\\"?"),
    ] {
        let warnings = place(&[node("a", json!({})), job]).0["warnings"].to_string();
        assert!(warnings.contains(name), "{name}: {warnings}");
    }
    let strange = node("a", json!({"Taints": ["x"], "Unset": null}));
    let (answer, _) = place(&[strange, with_group(json!({"Unset": {"Size": 0}}))]);
    assert_eq!(
        answer["warnings"],
        json!(["a: the field \"Taints\" is unknown, and is passed over"])
    );

    let alone = with_resources(json!({"Devices": [{"Name": "amd/gpu"}]})).to_string();
    TestDir::new()
        .pipe("place -", &alone)
        .says("amd/gpu is not modelled, since that takes Nomad's own nodes");
}

#[test]
fn a_list_of_nodes_serves_for_a_job_with_a_service() {
    let listed = node(
        "a",
        json!({"Version": "1.11.3", "Attributes": null, "Drivers": {"exec": {"Detected": true, "Healthy": true}}}),
    );
    let added =
        json!([{"LTarget": "${attr.consul.version}", "Operand": "semver", "RTarget": ">= 1.8.0"}]);
    let inspected = with_group(json!({"Services": [{"Name": "s"}], "Constraints": added}));
    let (answer, _) = place(&[listed.clone(), inspected]);
    assert_eq!(nodes(&answer).len(), 3);
    assert!(answer["warnings"][0].as_str().unwrap().contains("is taken as met"), "{answer}");

    let (answer, _) = place(&[listed, with_rule("${meta.disk}", "=", "ssd")]);
    assert_eq!(nodes(&answer).len(), 0);
    assert!(
        answer["warnings"].to_string().contains("save each with nomad node status"),
        "{answer}"
    );
}
