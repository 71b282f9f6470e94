//! Seeded nodes and jobs, in which values lie on the edges of Nomad's operators.
//!
//! Two schedulers that pick different nodes must still place the same number of each job. So a job's
//! groups are alike, and it has at most one `distinct_property` and one kind of device.

use fastrand::Rng;
use serde_json::{Value, json};

const NUMBERS: &[&str] = &[
    "8", "08", "8.0", "10", "9", "-1", "1e1", "1_0", "20.10", "24.0.7", "nan", "16Gi", "4Gi", "x",
];
const VERSIONS: &[&str] = &[
    "1.2",
    "1.2.0",
    "1.2.3",
    "v1.9",
    "1.10.0",
    "2",
    "1.2.3.4",
    "1.3.0-beta1",
    "1.3.0-beta.2",
    "1.3.0-beta.x",
    "1.3.0-beta",
    "1.3.0rc1",
    "1.3.0+ent",
    "5.15.0-91-generic",
    "4.18.0-5.el8_9",
    "22.04",
    "V1.2",
    "new",
];
const LIMITS: &[&str] = &[
    "1",
    "1.2",
    "1.2.3",
    "1.3.0",
    "v1.9",
    "1.2.3.0",
    "1.3.0-beta1",
    "1.3.0-beta",
    "1.3.0-beta.10",
    "5.4",
    "22.4",
];
const LISTS: &[&str] = &["a", "a,b", "b, a", "a,,c", "c,", " b ", "ab", "a,b,c"];
const PATTERNS: &[&str] = &[
    "^a",
    r"^\d+$",
    r"\Q1.2\E",
    "b{,2}",
    r"^[\w.]{3}$",
    "(?i)^V",
    r"a\b",
    "[a&&c]",
    r"^[^\d-]",
    "a|0$",
];
const RACKS: &[&str] = &["r1", "r2", "r3"];
const PORTS: &[u32] = &[80, 8080, 9000];

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn one_in(rng: &mut Rng, odds: u32) -> bool {
    rng.u32(..odds) == 0
}

fn push(list: &mut Value, item: Value) {
    if list.is_null() {
        *list = json!([]);
    }
    list.as_array_mut().unwrap().push(item);
}

fn uuid(rng: &mut Rng) -> String {
    format!("{:08x}-0000-4000-8000-{:012x}", rng.u32(..), rng.u64(..1 << 48))
}

/// A node that can run any plain job.
pub fn plain_node(rng: &mut Rng, name: &str) -> Value {
    let cores = pick(rng, &[2, 4, 8]);
    let address = json!({"Family": "ipv4", "Alias": "default", "Address": "127.0.0.1"});
    json!({
        "ID": uuid(rng), "SecretID": uuid(rng), "Name": name, "Datacenter": "dc1",
        "NodePool": "default", "Status": "ready", "SchedulingEligibility": "eligible",
        "Attributes": {"kernel.name": "linux", "nomad.version": "1.11.3"},
        "Drivers": {"exec": {"Detected": true, "Healthy": true}},
        "NodeResources": {
            "Cpu": {"CpuShares": cores * 1000, "TotalCpuCores": cores, "ReservableCpuCores": Vec::from_iter(0..cores)},
            "Memory": {"MemoryMB": rng.u32(8..32) * 250},
            "Disk": {"DiskMB": pick(rng, &[2000, 50_000, 50_000])},
            "Networks": [{"Mode": "host", "Device": "lo", "CIDR": "127.0.0.1/32", "IP": "127.0.0.1", "MBits": 1000}],
            "NodeNetworks": [{"Mode": "host", "Device": "lo", "Addresses": [address]}],
        },
    })
}

pub fn node(rng: &mut Rng, name: &str) -> Value {
    let mut node = plain_node(rng, name);
    node["Datacenter"] = json!(pick(rng, &["dc1", "dc1", "dc2", "lab"]));
    node["NodePool"] = json!(pick(rng, &["default", "default", "default", "spare"]));
    node["NodeClass"] = json!(pick(rng, &["", "big", "8"]));
    // The same keys serve as attributes and as meta, which Nomad keeps apart.
    for (key, values) in [("n", NUMBERS), ("v", VERSIONS), ("l", LISTS), ("rack", RACKS)] {
        if !one_in(rng, 6) {
            node["Meta"][key] = json!(pick(rng, values));
        }
        if one_in(rng, 12) {
            node["Attributes"][key] = json!(pick(rng, values));
        }
    }
    for (key, values) in [
        ("kernel.version", VERSIONS),
        ("cpu.numcores", NUMBERS),
        ("consul.version", &["1.7.9", "1.20.0-dev", "1.20.1"]),
        ("consul.grpc", &["8502", "8502", "-1"]),
        ("consul.partition", &["default", "blue"]),
        ("vault.version", &["1.15.0"]),
        ("nomad.service_discovery", &["true", "true", "false"]),
        ("os.signals", &["SIGHUP,SIGINT", "SIGINT,SIGUSR1"]),
        ("plugins.secrets.nomad.version", &["1.0.0"]),
        ("driver.java", &["1", "true", "0"]),
    ] {
        if !one_in(rng, 5) {
            node["Attributes"][key] = json!(pick(rng, values));
        }
    }
    if !one_in(rng, 4) {
        node["Drivers"]["docker"] = json!({"Detected": true, "Healthy": !one_in(rng, 4)});
        node["Attributes"]["driver.docker"] = json!("1");
    }
    if one_in(rng, 2) {
        node["HostVolumes"]["data"] = json!({"Name": "data", "Path": "/d", "ReadOnly": rng.bool()});
    }
    if one_in(rng, 3) {
        node["ReservedResources"] = json!({
            "Cpu": {"CpuShares": 500}, "Memory": {"MemoryMB": 700}, "Disk": {"DiskMB": 900},
            "Networks": {"ReservedHostPorts": pick(rng, &["", "22,80", "8000-8100"])},
        });
    }
    if one_in(rng, 10) {
        node["NodeMaxAllocs"] = json!(rng.u32(1..4));
    }
    if one_in(rng, 12) {
        node["SchedulingEligibility"] = json!("ineligible");
    }
    add_networks(rng, &mut node);
    add_devices(rng, &mut node);
    node
}

fn add_networks(rng: &mut Rng, node: &mut Value) {
    for mode in ["bridge", "cni/mynet"] {
        if !one_in(rng, 3) {
            push(&mut node["NodeResources"]["Networks"], json!({"Mode": mode}));
        }
    }
    for plugin in ["bridge", "firewall", "host-local", "loopback", "portmap"] {
        let version = if one_in(rng, 20) { "v0.3.0" } else { "v1.5.0" };
        node["Attributes"][format!("plugins.cni.version.{plugin}")] = json!(version);
    }
    for address in ["127.0.0.2", "127.0.0.3"] {
        if one_in(rng, 2) {
            let reserved = pick(rng, &["", "", "9000"]);
            let address = json!({"Alias": "public", "Address": address, "ReservedPorts": reserved});
            push(&mut node["NodeResources"]["NodeNetworks"][0]["Addresses"], address);
        }
    }
    if one_in(rng, 2) {
        node["Meta"]["net"] = json!(pick(rng, &["default", "public"]));
    }
}

fn add_devices(rng: &mut Rng, node: &mut Value) {
    for (vendor, kind, model, mib) in [
        ("nvidia", "gpu", "T4", 15_360),
        ("nvidia", "gpu", "A100", 40_960),
        ("amd", "gpu", "MI50", 16_384),
        ("xilinx", "fpga", "U250", 65_536),
    ] {
        if one_in(rng, 2) {
            continue;
        }
        let mut group = json!({"Vendor": vendor, "Type": kind, "Name": model});
        group["Attributes"] = json!({
            "memory": {"Int": mib, "Unit": "MiB"},
            "driver": {"String": pick(rng, &["535.104.05", "470.82.1"])},
        });
        if rng.bool() {
            group["Attributes"]["ecc"] = json!({"Bool": rng.bool()});
            group["Attributes"]["clock"] = json!({"Float": 1.5, "Unit": "GHz"});
        }
        for _ in 0..rng.u32(1..4) {
            push(&mut group["Instances"], json!({"ID": uuid(rng), "Healthy": !one_in(rng, 8)}));
        }
        push(&mut node["NodeResources"]["Devices"], group);
    }
}

fn rule(left: &str, operand: &str, right: &str) -> Value {
    json!({"LTarget": left, "Operand": operand, "RTarget": right})
}

fn constraint(rng: &mut Rng) -> Value {
    let number = pick(rng, &["${meta.n}", "${meta.n}", "${attr.cpu.numcores}", "${attr.n}"]);
    let version = pick(rng, &["${meta.v}", "${attr.kernel.version}"]);
    let comparison = pick(rng, &["=", "==", "is", "!=", "not", "<", "<=", ">", ">="]);
    let sign = pick(rng, &["", "= ", "!= ", "<", "<= ", "> ", ">= ", ">="]);
    let range = format!("{sign}{}{}", pick(rng, LIMITS), pick(rng, &["", "", ", < 6"]));
    let set_operand = pick(rng, &["set_contains", "set_contains_all", "set_contains_any"]);
    let other = pick(
        rng,
        &[
            "${node.class}",
            "${node.datacenter}",
            "${node.unique.name}",
            "${attr.driver.docker}",
            "${meta.kernel.name}",
            "${attr.rack}",
            "${meta.rack}",
        ],
    );
    match rng.u32(..13) {
        0 | 1 => rule(number, comparison, pick(rng, NUMBERS)),
        2 => rule(pick(rng, NUMBERS), comparison, number),
        3 => rule(number, comparison, "${attr.cpu.numcores}"),
        4 | 5 => rule(version, "version", &range),
        6 => rule(version, "version", &format!("~> {}", pick(rng, LIMITS))),
        7 => rule(version, "semver", &range),
        8 => rule(pick(rng, &[number, version, "${meta.l}"]), "regexp", pick(rng, PATTERNS)),
        9 => rule("${meta.l}", set_operand, pick(rng, LISTS)),
        10 => rule(pick(rng, LISTS), set_operand, "${meta.l}"),
        11 => rule(other, pick(rng, &["is_set", "is_not_set"]), ""),
        _ => rule(other, comparison, pick(rng, &["big", "08", "dc1", "n2", "1", "linux", "r1"])),
    }
}

fn device(rng: &mut Rng) -> Value {
    let name =
        pick(rng, &["gpu", "gpu", "nvidia/gpu", "amd/gpu", "nvidia/gpu/T4", "fpga", "intel/gpu"]);
    let mut device = json!({"Name": name, "Count": pick(rng, &[1, 1, 2])});
    let constraints = [
        ["${device.attr.memory}", ">=", "16 GiB"],
        ["${device.attr.memory}", "<", "17GB"],
        ["${device.attr.memory}", ">", "1000"],
        ["${device.attr.clock}", "=", "1500 MHz"],
        ["${device.attr.ecc}", "!=", "true"],
        ["${device.attr.ecc}", "is_set", ""],
        ["${device.attr.driver}", "version", ">= 500"],
        ["${device.model}", "regexp", "^[AM]"],
        ["${device.model}", "set_contains_any", "T4,MI50"],
        ["${device.vendor}", "!=", "amd"],
    ];
    if one_in(rng, 2) {
        let [left, operand, right] = pick(rng, &constraints);
        push(&mut device["Constraints"], rule(left, operand, right));
    }
    device
}

fn task(rng: &mut Rng, name: &str) -> Value {
    let driver = pick(rng, &["exec", "exec", "exec", "exec", "exec", "docker", "java"]);
    let mut task = json!({"Name": name, "Driver": driver, "Config": {"command": "/bin/true"}});
    task["Resources"]["MemoryMB"] = json!(pick(rng, &[400, 700, 1000, 1500]));
    match rng.u32(..8) {
        0 => task["Resources"]["Cores"] = json!(rng.u32(1..3)),
        1..4 => task["Resources"]["CPU"] = json!(pick(rng, &[300, 900, 1500])),
        _ => {}
    }
    match rng.u32(..40) {
        0 => task["Resources"]["SecretsMB"] = json!(200),
        1 => task["Resources"]["MemoryMaxMB"] = json!(9000),
        2 => task["KillSignal"] = json!("SIGUSR1"),
        3 => {
            let template = json!({"EmbeddedTmpl": "x", "DestPath": "local/x", "ChangeMode": "signal", "ChangeSignal": "sighup"});
            push(&mut task["Templates"], template);
        }
        4 => push(&mut task["Services"], json!({"Name": "of-task"})),
        5 => push(&mut task["Secrets"], json!({"Name": "s", "Provider": "nomad", "Path": "a/b"})),
        6..9 => push(&mut task["Constraints"], constraint(rng)),
        _ => {}
    }
    task
}

fn add_network(rng: &mut Rng, group: &mut Value, is_system: bool) {
    let port = json!({"Label": "http", "Value": pick(rng, PORTS)});
    let mode = pick(rng, &["", "host", "bridge", "cni/mynet"]);
    let host_network = pick(rng, &["", "", "public", "${meta.net}"]);
    match rng.u32(..14) {
        0 => group["Tasks"][0]["Resources"]["Networks"] = json!([{"ReservedPorts": [port]}]),
        1..4 => {
            group["Networks"] = json!([{"Mode": mode, "ReservedPorts": [port]}]);
            let port = &mut group["Networks"][0]["ReservedPorts"][0];
            port["HostNetwork"] = json!(host_network);
            port["IgnoreCollision"] = json!(is_system && mode == "host");
        }
        4 => {
            let port = json!({"Label": "http", "HostNetwork": host_network});
            group["Networks"] = json!([{"Mode": mode, "DynamicPorts": [port]}]);
        }
        5 => {
            group["Networks"] = json!([{"Mode": "bridge"}]);
            let mut connect = json!({"SidecarService": {}});
            if rng.bool() {
                connect["SidecarTask"] = json!({"Driver": "exec", "Resources": {"MemoryMB": 600}});
            }
            group["Services"] = json!([{"Name": "mesh", "PortLabel": "9090", "Connect": connect}]);
        }
        6 if group["Tasks"][0]["Services"].is_null() && group["Tasks"].get(1).is_none() => {
            let provider = pick(rng, &["", "consul", "nomad"]);
            group["Services"] = json!([{"Name": "plain", "Provider": provider}]);
        }
        _ => {}
    }
}

fn group(rng: &mut Rng, is_system: bool) -> Value {
    let mut group = json!({"Name": "a", "Tasks": [task(rng, "main")]});
    for name in ["second", "third"] {
        if one_in(rng, 4) {
            let mut helper = task(rng, name);
            let hook = pick(rng, &["prestart", "prestart", "poststart", "poststop"]);
            helper["Lifecycle"] =
                json!({"Hook": hook, "Sidecar": hook != "poststop" && rng.bool()});
            push(&mut group["Tasks"], helper);
        }
    }
    if one_in(rng, 4) {
        push(&mut group["Tasks"][0]["Resources"]["Devices"], device(rng));
    }
    if one_in(rng, 3) {
        push(&mut group["Constraints"], constraint(rng));
    }
    if one_in(rng, 6) {
        group["EphemeralDisk"] = json!({"SizeMB": 600});
    }
    if one_in(rng, 10) {
        group["Volumes"]["v"] =
            json!({"Name": "v", "Type": "host", "Source": "data", "ReadOnly": rng.bool()});
    }
    add_network(rng, &mut group, is_system);
    group
}

/// `count` is that of each group, unless it is a system job.
pub fn job(rng: &mut Rng, name: &str, count: u32) -> Value {
    let kind = pick(rng, &["service", "service", "service", "batch", "system", "sysbatch"]);
    let is_system = kind.starts_with("sys");
    let mut job = json!({"ID": name, "Name": name, "Type": kind, "AllAtOnce": one_in(rng, 5)});
    job["NodePool"] = json!(pick(rng, &["default", "all", "all", "all", "spare"]));
    if one_in(rng, 4) {
        job["Datacenters"] =
            json!(pick::<&[&str]>(rng, &[&["dc1"], &["dc*"], &["lab", "*2"], &["dc?", "l*"]]));
    }
    if one_in(rng, 2) {
        push(&mut job["Constraints"], constraint(rng));
    }
    let mut first = group(rng, is_system);
    first["Count"] = json!(if is_system { u32::from(!one_in(rng, 12)) } else { count });

    let has_two_groups = !is_system && one_in(rng, 5);
    let rules = if has_two_groups || rng.bool() {
        &mut job["Constraints"]
    } else {
        &mut first["Constraints"]
    };
    if one_in(rng, 5) {
        push(rules, rule("", "distinct_hosts", pick(rng, &["", "true", "false", "0"])));
    }
    if one_in(rng, 5) {
        let property =
            pick(rng, &["${meta.rack}", "${attr.rack}", "${node.class}", "${node.datacenter}"]);
        let limit = if has_two_groups { "" } else { pick(rng, &["", "2", "3"]) };
        push(rules, rule(property, "distinct_property", limit));
    }
    if has_two_groups {
        let mut second = first.clone();
        second["Name"] = json!("b");
        first["Count"] = json!(2);
        job["TaskGroups"] = json!([first, second]);
    } else {
        job["TaskGroups"] = json!([first]);
    }
    job
}
