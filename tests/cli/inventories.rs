//! Inventories as people keep them.

use serde_json::{Value, json};

use crate::harness::{NOW, TestDir};

const HOSTS: &str = "Host,CPUs,Memory (GiB),Status\nesx1,16,64,Active\nesx2,16,64,Offline\n";

/// The fleet that the files hold, and the warnings about it.
#[track_caller]
fn read(files: &[(&str, &str)], flags: &str) -> (Value, String) {
    let mut test_dir = TestDir::new();
    let mut command = format!("place --json --now {NOW} --policy binpack --out out.json {flags}");
    for (name, content) in files {
        test_dir = test_dir.with(name, content);
        command += &format!(" {name}");
    }
    let warnings = test_dir.run(&command).json()["warnings"].to_string();
    (serde_json::from_str(&test_dir.read("out.json")).unwrap(), warnings)
}

#[test]
fn a_row_for_each_vm_gives_its_size_and_its_host() {
    let vms =
        "VM,Host,vCPUs,Memory (GiB),Owner\nweb-1,esx1,4,8,shop\nnew-1,,2,4,ci\nTotal,,6,12,\n";
    let (fleet, warnings) = read(&[("hosts.csv", HOSTS), ("vms.csv", vms)], "");
    let web = &fleet["workloads"][1];
    assert_eq!(web["requests"], json!({"cpu": 4, "memory": "8Gi"}));
    assert_eq!(web["labels"], json!({"owner": "shop"}));
    // The VM that had no host is placed, and the other was running already.
    let placed_at = |at: usize| fleet["allocations"][at]["placed_at"].clone();
    assert_eq!((placed_at(0), placed_at(1)), (json!(NOW), Value::Null));
    assert_eq!(fleet["allocations"][1]["node"], "esx1");
    assert_eq!(fleet["workloads"].as_array().unwrap().len(), 2);
    assert!(warnings.contains("vms.csv:4: this row of totals is left out"), "{warnings}");
}

#[test]
fn rows_of_one_name_are_replicas_and_must_be_alike() {
    let running = "workload,node,cpu\nweb,esx1,2\nweb,esx1,2\n";
    let (fleet, _) = read(&[("hosts.csv", HOSTS), ("running.csv", running)], "");
    assert_eq!(fleet["workloads"][0]["count"], 2);
    assert_eq!(fleet["allocations"].as_array().unwrap().len(), 2);

    let test_dir = TestDir::new().with("f.csv", "VM,Host,cpu\nweb,a,2\nweb,b,4\n");
    test_dir.run("place f.csv").exits(2).says("f.csv:3: \"web\" is in an earlier row");
}

#[test]
fn a_column_called_vm_that_says_yes_or_no_is_a_label_of_nodes() {
    let (fleet, _) = read(&[("f.csv", "host,cpu,vm\na,4,yes\nb,4,no\n")], "");
    assert_eq!(fleet["nodes"][1]["labels"], json!({"vm": "no"}));
}

#[test]
fn an_inventorys_own_words_give_a_status() {
    let nodes =
        "node,cpu,status\na,1,Active\nb,1,In Maintenance\nc,1,notResponding\nd,1,Disabled\n";
    let (fleet, _) = read(&[("f.csv", nodes)], "");
    let field = |at: usize, field: &str| fleet["nodes"][at][field].clone();
    assert_eq!([0, 1, 2].map(|at| field(at, "status")), ["ready", "draining", "down"]);
    assert_eq!(field(3, "eligible"), false);
    let test_dir = TestDir::new().with("f.csv", "node,cpu,status\na,1,Wobbly\n");
    test_dir.run("place f.csv").exits(2).says("Wobbly");
}

#[test]
fn nodes_without_capacity_get_the_flags_that_would_give_them_some() {
    let nodes = [("f.csv", "Asset,NumCpu,RAM_MB_Total,Price,Notes\na,8,4096,300,spare\n")];
    let (_, warnings) = read(&nodes, "--column Asset=node");
    let advice = "no capacity; it is likely that you need --column 'NumCpu=cpu'";
    assert!(warnings.contains(advice), "{warnings}");

    let flags = "--column asset=node --column NumCpu=cpu --column RAM_MB_Total=memory_mib \
                 --column Notes=- --column Prize=cost";
    let (fleet, warnings) = read(&nodes, flags);
    let node =
        json!({"name": "a", "capacity": {"cpu": 8, "memory": "4Gi"}, "labels": {"price": "300"}});
    assert_eq!(fleet["nodes"], json!([node]));
    assert!(warnings.contains(r#"no table has the header \"Prize\"; did you mean \"Price\"?"#));
    assert!(!warnings.contains("capacity"), "{warnings}");
}

fn sinfo_row(partition: &str, nodes: &[&str], state: &[&str], cpus: [u32; 2]) -> Value {
    json!({
        "partition": {"name": partition},
        "node": {"state": state},
        "nodes": {"total": nodes.len(), "hostnames": [], "nodes": nodes},
        "cpus": {"allocated": 0, "minimum": cpus[0], "maximum": cpus[1]},
        "memory": {"minimum": 8192, "maximum": 8192, "allocated": 0},
        "disk": {"minimum": 0, "maximum": 0},
        "features": {"total": "ib,avx512", "active": "ib,avx512"},
        "gres": {"total": "gpu:a100:2(S:0,1),gpu:a100:2(S:2-3),mps:100", "used": ""},
    })
}

#[test]
fn sinfo_gives_the_same_nodes_in_its_old_form_and_its_new() {
    let new = json!({"meta": {}, "errors": [], "warnings": [], "sinfo": [
        sinfo_row("batch", &["g1"], &["IDLE"], [64, 64]),
        sinfo_row("batch", &["g2"], &["IDLE", "DRAIN"], [64, 64]),
        sinfo_row("debug", &["g1"], &["IDLE"], [64, 64]),
    ]});
    let old_node = |name: &str, flags: &[&str], partitions: &[&str]| {
        json!({
            "name": name, "cpus": 64, "real_memory": 8192, "temporary_disk": 0, "alloc_cpus": 0,
            "state": "idle", "state_flags": flags, "partitions": partitions, "features": "ib,avx512",
            "gres": "gpu:a100:3(S:0-3),gpu:a100,mps:100", "comment": null,
        })
    };
    let old = json!({"meta": {"Slurm": {}}, "errors": [], "nodes": [
        old_node("g1", &[], &["batch", "debug"]),
        old_node("g2", &["DRAIN"], &["batch"]),
    ]});
    let [(fleet, warnings), (same, _)] =
        [new, old].map(|sinfo| read(&[("sinfo.json", &sinfo.to_string())], ""));
    assert_eq!(fleet, same);
    let labels = json!({"features": "avx512,ib", "gpu_model": "a100", "partitions": "batch,debug"});
    assert_eq!(fleet["nodes"][0]["labels"], labels);
    assert_eq!(fleet["nodes"][0]["capacity"], json!({"cpu": 64, "memory": "8Gi"}));
    assert_eq!(fleet["nodes"][0]["devices"], json!({"gpu": 4}));
    assert_eq!(fleet["nodes"][1]["eligible"], false);
    assert!(warnings.contains("mps"), "{warnings}");
}

#[test]
fn sinfo_that_sums_up_unlike_nodes_is_refused() {
    let sinfo = json!({"sinfo": [sinfo_row("batch", &["a", "b"], &["IDLE"], [32, 64])]});
    let test_dir = TestDir::new().with("f.json", sinfo.to_string());
    test_dir.run("place f.json").exits(2).says("sinfo --json --Node");
}

#[test]
fn a_renamed_column_wins_over_its_like_and_may_be_for_one_file() {
    let hosts = ("hosts.csv", "Name,# CPU,# Cores,# vCPUs\nh1,2,40,12\n");
    let guests = ("guests.csv", "Name,Device,CPUs\nweb,h1,4\n");
    let flags = "--column cores=cpu --column guests.csv:Name=vm --column Device=host";
    let (fleet, _) = read(&[hosts, guests], flags);
    assert_eq!(fleet["nodes"], json!([{"name": "h1", "capacity": {"cpu": 40}}]));
    assert_eq!(fleet["allocations"][0]["workload"], "web");
    let test_dir = TestDir::new().with(hosts.0, hosts.1);
    test_dir.run("place hosts.csv").exits(2).says("repeats an earlier column, \"# CPU\"");
}

#[test]
fn vms_under_the_header_name_are_known_by_their_hosts_or_their_file() {
    for vms in
        [("f.csv", "Name,VMHost,CPUs\nweb,esx1,4\n"), ("vms.csv", "Name,Host,CPUs\nweb,esx1,4\n")]
    {
        let (fleet, _) = read(&[("hosts.csv", HOSTS), vms], "");
        assert_eq!(fleet["allocations"][0]["workload"], "web", "{vms:?}");
    }
}

#[test]
fn what_was_most_likely_misread_draws_a_warning_with_the_cure() {
    for (table, warning) in [
        ("host,cpu,State\na,4,up\nb,4,down\n", "f.csv:3: column \\\"State\\\" says \\\"down\\\""),
        ("host,cpu,in Maintenance Mode\na,4,True\n", "'in Maintenance Mode=status.draining'"),
        ("node,cpu,maxcpu\na,0.03,32\n", "--column 'maxcpu=cpu'"),
        ("host,cpu,MemoryUsageGB,MemoryTotalGB\na,4,12,64\n", "'MemoryTotalGB=memory_gib'"),
        (
            "host,cpu\na,4\nr1 Total,4\nb,4\n",
            "f.csv:3: \\\"r1 Total\\\" looks like a row of totals",
        ),
    ] {
        let (_, warnings) = read(&[("f.csv", table)], "");
        assert!(warnings.contains(warning), "{table}: {warnings}");
    }
}

#[test]
fn several_columns_may_speak_of_a_nodes_status() {
    let nodes =
        "host,cpu,Status,status.draining,eligible\na,4,Connected,True,\nb,4,Disabled,no,no\n";
    let (fleet, _) = read(&[("f.csv", nodes)], "");
    assert_eq!(fleet["nodes"][0]["status"], "draining");
    assert_eq!(fleet["nodes"][1]["eligible"], false);
}
