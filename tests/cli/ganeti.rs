//! Ganeti's text format, and the comparison with `hbal`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Run, TestDir, each};

const CLUSTER: &str = "main|u1|preferred||

a|4096|512|1536|10000|7000|4|M|u1|2|rack:1|N|0|0|1.0
b|4096|512|3584|10000|7500|4|N|u1|2||N|0|0|1.0
c|?|?|?|?|?|?|N|u1|2

one|1024|1000|1|running|Y|a|b|drbd|svc:dns,team:x|1
two|512|1000|2|ADMIN_down|Y|a|b|drbd||1
fixed|512|1000|1|running|Y|a||plain||1

htools:iextags:svc

|128,1,1024,1,1,1|128,1,500,1,1,1;32768,8,1048576,16,8,12|drbd,plain|8.0|64.0
";

#[test]
fn a_cluster_loads_like_any_fleet_and_is_written_back_as_it_came() {
    let test_dir = TestDir::new().with("in.txt", CLUSTER);
    let run = test_dir.run("rebalance in.txt --max-moves 0 --out same.data").exits(0);
    let sorted = |text: &str| {
        text.replace("?|N|u1", "?|Y|u1")
            .lines()
            .map(str::to_owned)
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!((sorted(&test_dir.read("same.data")), run.stderr.as_str()), (sorted(CLUSTER), ""));

    test_dir.run("rebalance in.txt --max-moves 0 --out f.json").exits(0);
    let fleet: Value = serde_json::from_str(&test_dir.read("f.json")).unwrap();
    assert_eq!(
        (&fleet["nodes"][1]["reserved"], &fleet["nodes"][2]["status"]),
        (&json!({"memory": "512Mi", "disk": "500Mi"}), &json!("down"))
    );
    assert_eq!(
        (&fleet["workloads"][0]["at"], &fleet["workloads"][1]["anti_affinity"][0]["selector"]),
        (&json!(["a"]), &json!({"svc:dns": "true"}))
    );

    let plan = test_dir.run("rebalance in.txt --json --out out.data").exits(0).json();
    assert_eq!(each(&plan["moves"], "action"), ["failover"]);
    assert_eq!(test_dir.run("status out.data --json").json()["balance"], plan["after"]);
}

#[test]
fn what_is_wrong_or_ignored_is_named_at_its_line() {
    for (from, to, status, text) in [
        ("|a||plain", "|z||plain", 2, "f.data:9: instance \"fixed\": there is no node named \"z\""),
        ("a|4096|512", "a|4G|512", 2, "f.data:3: field 2 (total memory) is \"4G\""),
        (
            "|a|b|drbd||1",
            "|a|a|drbd||1",
            2,
            "f.data:8: allocation of \"two\": its standby is the node that it is on",
        ),
        ("plain||1", "plane||1", 2, "unknown disk template \"plane\""),
        ("|M|u1", "|M|u2", 2, "no group has the UUID"),
        ("u1|2\n\none", "u1|2\none", 2, "f.data:6"),
        ("two|", "one|", 2, "duplicate name"),
        ("preferred", "favoured", 2, "begins with a group"),
        (
            "preferred",
            "unallocable",
            0,
            "f.data:1: the allocation policy unallocable of group main affects placement",
        ),
        ("iextags:svc", "migration:hv", 0, "the cluster tag htools:migration:hv"),
        ("rack:1|N", "rack:1|Y", 0, "exclusive storage"),
        ("one|1024|1000|1", "one|1024|1000|9", 0, "limit on instances' sizes"),
    ] {
        TestDir::new()
            .with("f.data", CLUSTER.replacen(from, to, 1))
            .run("status f.data")
            .exits(status)
            .says(text);
    }
    let test_dir = TestDir::new().with("f.yaml", "nodes: [{name: bare}]");
    test_dir.run("rebalance f.yaml --out f.data").exits(1).says("needs cpu, memory and disk");
    assert!(!test_dir.path("f.data").exists());
}

fn shared(name: &str) -> String {
    format!(
        "{}/ganeti/{name}",
        std::env::var("BILLET_DATA").expect("BILLET_DATA names the folder of data")
    )
}

fn hbal_score(file: &str) -> f64 {
    let run = Run::of(Command::new("hbal").args(["-t", file, "-l", "0"]), "").exits(0);
    assert!(!run.stderr.contains("inconsistent") || file.contains("evac"), "{}", run.stderr);
    run.stdout
        .lines()
        .find_map(|line| line.strip_prefix("Initial score: "))
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
#[ignore = "needs hbal, and Ganeti's clusters in BILLET_DATA"]
fn the_scores_are_hbals_own_and_the_plan_is_no_worse() {
    let (test_dir, cluster) = (TestDir::new(), shared("cluster-20.data"));
    let score = |file: &str, weights: &str, part: &str| {
        test_dir.run(&format!("status {file} --json --weights {weights}")).json()["balance"][part]
            .as_f64()
            .unwrap()
    };
    assert!((score(&cluster, "default", "total") - 0.050_298_02).abs() < 5e-9);
    for (part, deviation) in [
        ("free_mem_cv", 0.232_668_08),
        ("free_disk_cv", 0.215_284_64),
        ("reserved_mem_cv", 0.043_839_04),
        ("vcpu_ratio_cv", 0.514_168_56),
    ] {
        assert!((20.0 * score(&cluster, "default", part) - deviation).abs() < 5e-9, "{part}");
    }
    for file in
        ["cluster-20.data", "cluster-100.data", "hbal-evac.data", "n1-failure.data"].map(shared)
    {
        assert!((score(&file, "hbal", "total") - hbal_score(&file)).abs() < 1e-8, "{file}");
    }

    let out = test_dir.path("out.data").display().to_string();
    test_dir
        .run(&format!("rebalance {cluster} --weights hbal --max-moves 103 --out {out}"))
        .exits(0);
    assert!(hbal_score(&out) <= 0.579_536_51, "that is where hbal's own 103 moves end");
    test_dir.run(&format!("rebalance {cluster} --out {out}")).exits(0);
    assert!(score(&out, "default", "total") < 0.013_775);
    test_dir.run(&format!("rebalance {out}")).says("No move is worthwhile");

    // A fleet that did not come from Ganeti is written so that hbal reads it too.
    test_dir.run(&format!("rebalance {cluster} --max-moves 0 --out f.yaml")).exits(0);
    test_dir.run(&format!("rebalance f.yaml --max-moves 0 --out {out}")).exits(0);
    assert_eq!(hbal_score(&out), hbal_score(&cluster));
}

const DISKLESS: &str = include_str!("../cases/ganeti/diskless.data");
const SHARED_STORAGE: &str = include_str!("../cases/ganeti/shared-storage-n1.data");
const EXCLUSION: &str = include_str!("../cases/ganeti/exclusion-conflict.data");

#[test]
fn only_the_templates_that_hbal_moves_are_moved() {
    for (template, moves) in [("diskless", 0), ("file", 0), ("plain", 0), ("rbd", 1), ("ext", 1)] {
        let test_dir =
            TestDir::new().with("f.data", DISKLESS.replace("|diskless|", &format!("|{template}|")));
        let plan = test_dir.run("rebalance f.data --json").exits(0).json();
        assert_eq!(each(&plan["moves"], "workload").len(), moves, "{template}");
    }
}

#[test]
fn status_names_the_nodes_that_cannot_be_evacuated() {
    let test_dir = TestDir::new().with("f.data", SHARED_STORAGE);
    test_dir.run("status f.data").exits(0).says("Cannot be evacuated (N+1): a, b");
    for (size, expected) in [("|4096|", json!(["a", "b"])), ("|4095|", json!([]))] {
        test_dir.write("f.data", SHARED_STORAGE.replace("|6144|", size));
        assert_eq!(
            test_dir.run("status f.data --json").json()["not_evacuable"],
            expected,
            "{size}"
        );
    }
}

#[test]
fn instances_that_share_an_exclusion_tag_and_a_node_are_shown_and_parted() {
    let test_dir = TestDir::new().with("f.data", EXCLUSION);
    test_dir.run("status f.data").exits(0).says("In conflict with anti-affinity: h1 (dns1, dns2)");
    let status = test_dir.run("status f.data --json --weights hbal").json();
    assert_eq!(status["conflicts"], json!([{"node": "h1", "workloads": ["dns1", "dns2"]}]));
    assert_eq!(status["balance"]["hbal_pri_tags_score"], 1.0);

    // At its usual weight, parting them is not worth the unevenness, to hbal either.
    test_dir.run("rebalance f.data --weights hbal,hbal_pri_tags_score=10 --out g.data").exits(0);
    assert_eq!(test_dir.run("status g.data --json").json()["conflicts"], json!([]));
}

#[test]
#[ignore = "needs hbal and hcheck"]
fn the_reported_clusters_have_hbals_scores_and_hchecks_problems() {
    let on_files = DISKLESS.replace("0|1|running|Y|a||diskless", "1024|1|running|Y|a||file");
    let reserve_just_free = EXCLUSION.replace("32768|1024|29696", "4096|1024|1024");
    for cluster in [DISKLESS, SHARED_STORAGE, EXCLUSION, &on_files, &reserve_just_free] {
        let test_dir = TestDir::new().with("f.data", cluster);
        let file = test_dir.path("f.data").display().to_string();
        let status = test_dir.run("status f.data --json --weights hbal").json();
        assert!((status["balance"]["total"].as_f64().unwrap() - hbal_score(&file)).abs() < 1e-8);
        let count = |list: &str| status[list].as_array().unwrap().len();
        Run::of(Command::new("hcheck").args(["-t", &file, "--no-simulation"]), "")
            .says(&format!("Nodes not directly evacuateable: {}\n", count("not_evacuable")))
            .says(&format!("Nodes with conflicting instances: {}\n", count("conflicts")));
    }
}

#[test]
#[ignore = "needs hbal, and Ganeti's clusters in BILLET_DATA"]
fn an_evacuation_ends_no_worse_than_hbals() {
    let test_dir = TestDir::new();
    let out = test_dir.path("out.data").display().to_string();
    test_dir
        .run(&format!("rebalance {} --weights hbal --out {out}", shared("hbal-evac.data")))
        .exits(0);
    assert!(hbal_score(&out) <= 0.266_067_43, "that is where hbal's own plan ends");
}
