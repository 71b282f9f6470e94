//! Fleets from CSV.

use serde_json::{Value, json};

use crate::harness::{NOW, TestDir};

/// The fleet that a file holds, and the warnings about it.
#[track_caller]
fn read(name: &str, content: impl AsRef<[u8]>) -> (Value, Value) {
    let test_dir = TestDir::new().with(name, content);
    let answer = test_dir
        .run(&format!("place {name} --json --now {NOW} --policy binpack --out out.json"))
        .json();
    (serde_json::from_str(&test_dir.read("out.json")).unwrap(), answer["warnings"].clone())
}

#[test]
fn an_inventory_reads_the_same_however_it_was_saved() {
    let clean = "node,cpu,memory,gpu,zone,cpu_load,eligible\na1,7.5,64Gi,2,Zürich,35,true\nb1,4,8Gi,,,,false\n";
    let expected = json!({"nodes": [
        {"name": "a1", "capacity": {"cpu": 7.5, "memory": "64Gi"}, "devices": {"gpu": 2}, "labels": {"zone": "Zürich"}, "metrics": {"cpu_load": 35.0}, "eligible": true},
        {"name": "b1", "capacity": {"cpu": 4, "memory": "8Gi"}, "eligible": false},
    ]});
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        clean.into(),
        utf16,
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace(',', ";").replace("7.5", "7,5").into_bytes(),
        clean.replace(',', "\t").into_bytes(),
        format!("Node,,\nexported today\n\n{}", clean.replace("\nb1", "\n,,,,,,\nb1")).into_bytes(),
        clean
            .replace("node,cpu,memory,gpu,zone,cpu_load", "Node, CPU ,Memory,GPUs,Zone,CPU Load")
            .into_bytes(),
        clean.replace("64Gi", "64 GiB").replace("35", "35%").replace("true", "Yes").into_bytes(),
        clean
            .replace("memory", "Memory (GiB)")
            .replace("4Gi", "4")
            .replace("8Gi", "8")
            .into_bytes(),
    ] {
        for name in ["export.csv", "export"] {
            assert_eq!(
                read(name, &content),
                (expected.clone(), json!([])),
                "{}",
                String::from_utf8_lossy(&content)
            );
        }
    }
}

#[test]
fn workloads_keep_their_rules() {
    let (fleet, _) = read(
        "a.csv",
        "name,count,cpu,team,constraints,tolerations,spread\nweb,0,500m,shop,\"zone in a,b; distinct_hosts\",ml;x=y:NoExecute,zone\n",
    );
    let expected = json!([{
        "name": "web", "count": 0, "requests": {"cpu": 0.5}, "labels": {"team": "shop"},
        "constraints": [{"attribute": "zone", "operator": "in", "value": "a,b"}, {"operator": "distinct_hosts"}],
        "tolerations": [{"key": "ml", "operator": "Exists"}, {"key": "x", "value": "y", "effect": "NoExecute"}],
        "spread": [{"attribute": "zone"}],
    }]);
    assert_eq!(fleet["workloads"], expected);
}

#[test]
fn the_openb_layout_is_understood() {
    let (nodes, _) =
        read("a.csv", "sn,cpu_milli,memory_mib,gpu,model\nn0,64000,262144,2,P100\nn1,500,512,0,\n");
    let gpu_node = json!({"name": "n0", "capacity": {"cpu": 64, "memory": "256Gi"}, "devices": {"gpu": 2}, "labels": {"model": "P100"}});
    assert_eq!(
        nodes["nodes"],
        json!([gpu_node, {"name": "n1", "capacity": {"cpu": 0.5, "memory": "512Mi"}}])
    );
    let (pods, _) = read(
        "a.csv",
        "name,num_gpu,gpu_milli,gpu_spec,qos,creation_time\np0,1,460,T4|V100,LS,7\np1,8,1000,,,\np2,0,0,,,\n",
    );
    let constraints = json!([{"attribute": "model", "operator": "in", "value": ["T4", "V100"]}]);
    let shared = json!({"name": "p0", "requests": {"gpu": 0.46}, "labels": {"qos": "LS"}, "constraints": constraints});
    assert_eq!(
        pods["workloads"],
        json!([shared, {"name": "p1", "requests": {"gpu": 8}}, {"name": "p2"}])
    );
}

#[test]
fn nodes_workloads_and_allocations_join_up() {
    let test_dir = TestDir::new()
        .with("nodes.csv", "name,cpu\nn,2\n")
        .with("jobs.csv", "name,cpu\nold,2\nnew,1\n")
        .with("x.csv", "workload,node\nold,n\n");
    test_dir.run("place nodes.csv jobs.csv x.csv").exits(3).says("new/0 unplaced");
}

#[test]
fn a_guess_comes_with_a_warning() {
    for (content, warning) in [
        ("name,cpu\nn,2\n", "a.csv:1: reading the rows as nodes"),
        ("node,memory\nn,64\n", "a.csv:2: memory without a unit is bytes"),
        ("workload,cpu\nw,\n", "a.csv:2: an empty cpu or memory cell counts as 0"),
        (
            "node,memroy\nn,2\n",
            "a.csv:1: column \"memroy\" is read as a label; did you mean \"memory\"?",
        ),
        ("workload,standby\nw,yes\n", "a.csv:1: column \"standby\" is read as a label; that field"),
        ("node,memory\nn,64 GB\n", "a.csv:2: reading GB and MB of memory as GiB and MiB"),
    ] {
        let (_, warnings) = read("a.csv", content);
        assert!(warnings[0].as_str().unwrap().starts_with(warning), "{warnings}");
    }
}

#[test]
fn a_doubtful_table_is_refused_at_its_line() {
    for (content, error) in [
        ("cpu,memory\n1,2\n", "1: found no header row"),
        ("node,cpu,cpus\nn,1,1\n", "1: column \"cpus\" repeats"),
        ("node,cpu\r\n\r\nn,lots\r\n", "3: \"lots\" is not a quantity"),
        ("node,cpu\nn,1\n\nm,1,5\n", "4: this row has 3 cells, and the header has 2"),
        ("node,cpu\nn,1\n2 rows\n", "3: this row has 1 cell"),
        ("node,cpu\nn,1\nTotal,1\nm,1\n", "3: this looks like a row of totals"),
        ("node,memory_mib\nn,\"1,024\"\n", "2: \"1,024\" may or may not group thousands"),
        ("node,cpu\n,1\n", "2: missing field \"name\""),
        ("node,zone\nn,\"a\nm,b\n", "2: a quote is never closed"),
        ("name,num_gpu,gpu_milli\np,2,500\n", "2: gpu_milli is at most 1000"),
    ] {
        TestDir::new()
            .with("a.csv", content)
            .run("place a.csv")
            .exits(2)
            .says(&format!("a.csv:{error}"));
    }
}

#[test]
fn a_workload_table_gives_a_policy_and_a_ttl_and_a_node_table_a_label() {
    let (fleet, _) = read("a.csv", "workload,count,policy,ttl\nw,0,cool,10m\n");
    assert_eq!([&fleet["workloads"][0]["policy"], &fleet["workloads"][0]["ttl"]], ["cool", "10m"]);
    let (fleet, _) = read("nodes.csv", "name,cpu,policy\nn,2,preferred\n");
    assert_eq!(fleet["nodes"][0]["labels"]["policy"], "preferred");
}

#[test]
fn a_trace_is_not_taken_for_a_fleet() {
    let test_dir =
        TestDir::new().with("log.swf", "; Version: 2.2\n1 0 -1 60 2 -1 -1\n2 5 -1 9 1 -1 -1\n");
    test_dir.run("place log.swf").exits(2).says("this is a trace");
}

#[test]
fn a_label_with_a_decimal_comma_is_a_number() {
    let test_dir = TestDir::new().with("n.csv", "node;cpu;price\na;8;190,50\nb;8;520,50\n").with(
        "w.yaml",
        "workloads: [{name: w, constraints: [{attribute: price, operator: '<', value: 300}]}]",
    );
    let answer = test_dir.run("place n.csv w.yaml --json").exits(0).json();
    assert_eq!((crate::harness::nodes(&answer), &answer["warnings"]), (vec!["a"], &json!([])));

    for (table, first, warning) in [
        ("node;x\na;1.234,5\nb;n/a\n", "1234.5", ""),
        ("node;x\na;-1,024\nb;0,5\n", "-1.024", ""),
        ("node;x\na;0,1\nb;0,1,2\n", "0,1", ""),
        (
            "node;x\na;80,443\nb;22\n",
            "80,443",
            "a.csv:2: \"80,443\" in column \"x\" is read as text",
        ),
        (
            "node;x\na;0,5\nb;1.234\n",
            "0.5",
            "a.csv:3: \"1.234\" in column \"x\" is read as a decimal",
        ),
        ("node,x\na,\"190,50\"\n", "190,50", "a.csv:2: \"190,50\" in column \"x\" is read as text"),
    ] {
        let (fleet, warnings) = read("a.csv", table);
        assert_eq!(fleet["nodes"][0]["labels"]["x"], first);
        let mut all = warnings.as_array().unwrap().iter().filter_map(Value::as_str);
        let said = all.find(|said| !said.contains("no capacity")).unwrap_or_default();
        assert!(said.starts_with(warning) && said.is_empty() == warning.is_empty(), "{said}");
    }
}
