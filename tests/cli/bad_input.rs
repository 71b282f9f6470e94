//! Bad input gets its file, its line, the cause and exit status 2.

use crate::harness::TestDir;

#[track_caller]
fn refused(test_dir: &TestDir, command: &str, start: &str, cause: &str) {
    let run = test_dir.run(command).exits(2);
    assert!(
        run.stderr.starts_with(&format!("error: {start}")) && run.stderr.contains(cause),
        "{cause}: {}",
        run.stderr
    );
    assert_eq!((run.stdout.as_str(), run.stderr.lines().count()), ("", 1));
}

#[test]
fn a_bad_node_or_workload_is_pointed_at() {
    for (section, fields, cause) in [
        ("nodes", "memroy: 1", "unknown field \"memroy\""),
        ("nodes", "capacty: {}", "did you mean \"capacity\"?"),
        ("nodes", "capacity: {memory: 64GB}", "write 64Gi"),
        ("nodes", "capacity: {cpu: }", "not a quantity"),
        ("nodes", "capacity: {cpu: 1, cpu: 2}", "duplicate key \"cpu\""),
        ("nodes", "capacity: [1]", "expected a mapping, found a list"),
        ("nodes", "capacity: {cpu: 1}, reserved: {cpu: 2}", "its capacity is only 1"),
        ("nodes", "capacity: {cpu: 8Pi}, overcommit: {cpu: 2}", "over the limit"),
        ("nodes", "capacity: {gpu: 1}, devices: {gpu: 1}", "both capacity and devices"),
        ("nodes", "devices: {gpu: 4000000000}", "over the limit of 1024"),
        ("nodes", "metrics: {temp: .nan}", "expected a number"),
        ("nodes", "metrics_at: yesterday", "is not a time"),
        ("nodes", "status: redy", "did you mean \"ready\"?"),
        ("nodes", "labels: {a: null}", "expected text, found nothing"),
        ("workloads", "requests: {memory: 50E}", "50E is over the limit of 8Pi"),
        ("workloads", "requests: {cpu: 1E}", "1E is over the limit of 8Pi"),
        ("workloads", "requests: {cpu: -1}", "negative"),
        ("workloads", "count: 4000000000", "over the limit of 100000"),
        ("workloads", "count: -1", "expected a whole number"),
        ("workloads", "kind: system, count: 2", "remove its count"),
        (
            "workloads",
            "constraints: [{attribute: a, operator: like, value: b}]",
            "unknown operator \"like\"",
        ),
        (
            "workloads",
            "constraints: [{attribute: a, operator: regexp, value: '('}]",
            "bad regular expression",
        ),
        ("workloads", "constraints: [{attribute: a, operator: != , value: b}]", "put it in quotes"),
        ("workloads", "constraints: [{attribute: a}]", "needs a value"),
        ("workloads", "spread: [{attribute: z, targets: {a: 70, b: 70}}]", "over 100%"),
        ("workloads", "tolerations: [{value: x}]", "needs operator: Exists"),
    ] {
        let test_dir = TestDir::new()
            .with("f.yaml", format!("{section}:\n  - name: fine\n  - {{name: x, {fields}}}\n"));
        refused(&test_dir, "place f.yaml", "f.yaml:3: ", cause);
    }
}

#[test]
fn a_bad_allocation_is_pointed_at() {
    let fleet =
        "nodes: [{name: node1, devices: {gpu: 2}}]\nworkloads: [{name: web, requests: {gpu: 1}}]
allocations:\n  - {workload: web, replica: 0, node: node1}\n";
    for (allocation, cause) in [
        ("workload: web, node: node2", "there is no node named \"node2\"; did you mean \"node1\"?"),
        ("workload: ghost, node: node1", "there is no workload named \"ghost\""),
        (
            "workload: web, node: node1, replica: 0",
            "duplicate replica number; the first is at f.yaml:4",
        ),
        ("workload: web, node: node1, devices: {gpu: [2]}", "the node has 2, numbered from 0"),
        ("workload: web, node: node1, devices: {gpu: [0, 1]}", "its request takes 1"),
        ("workload: web", "missing field \"node\""),
    ] {
        refused(
            &TestDir::new().with("f.yaml", format!("{fleet}  - {{{allocation}}}")),
            "place f.yaml",
            "f.yaml:5: ",
            cause,
        );
    }
}

#[test]
fn a_bad_file_is_named() {
    let bomb = (0..30).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| {
        text + &format!("a{m}: &a{m} [*a{n}, *a{n}]\n", m = n + 1)
    });
    let tower = (0..100).fold("a0: &a0 []\n".to_owned(), |text, n| {
        text + &format!("a{m}: &a{m} [*a{n}]\n", m = n + 1)
    });
    for (content, start, cause) in [
        (b"".to_vec(), "f: ", "empty"),
        (b"# nothing\n".to_vec(), "f: ", "empty"),
        (b"nodes:\n  - name: a\n name: b\n".to_vec(), "f:3: ", ""),
        (b"{\"nodes\": [\n{\"name\": \"a\"},\n{\"nam\": 1}]}".to_vec(), "f:3: ", "(in nodes[1])"),
        (b"nodes:\n  - name: caf\xe9\n".to_vec(), "f:2: ", "not UTF-8"),
        (b"nodes: [{name: \"a\\e[2J\"}]".to_vec(), "f:1: ", "control character"),
        (b"- name: a\n".to_vec(), "f:1: ", "expected a mapping with fields such as nodes"),
        (b"scorers: []\n".to_vec(), "f:1: ", "pass it with --policy"),
        (b"nodes: &a [*a]".to_vec(), "f:1: ", "alias"),
        ("nodes:\n- name:\u{a0}a\n  status: down".into(), "f:3: ", "line 2 has a no-break space"),
        (bomb.into_bytes(), "f:", "aliases expand the file"),
        (tower.into_bytes(), "f:", "nesting is over the limit"),
        ("[".repeat(100_000).into_bytes(), "f:1: ", ""),
    ] {
        refused(&TestDir::new().with("f", content), "place f", start, cause);
    }
    let test_dir =
        TestDir::new().with("a.yaml", "nodes: [{name: n}]").with("b.csv", "node,cpu\nm,1\nn,1\n");
    refused(
        &test_dir,
        "place a.yaml b.csv",
        "b.csv:3: ",
        "node \"n\": duplicate name; the first is at a.yaml:1",
    );
    refused(&test_dir, "place missing.yaml", "missing.yaml: ", "cannot read it");
    refused(&test_dir, "place - -", "", "only once");
    refused(&test_dir, "place a.yaml --out b.csv", "", "YAML, JSON or Ganeti");
    std::fs::File::create(test_dir.path("huge.yaml")).unwrap().set_len(513 << 20).unwrap();
    refused(&test_dir, "place huge.yaml", "huge.yaml: ", "over the limit of 512 MiB");
}

#[test]
fn a_bad_policy_is_pointed_at() {
    let test_dir = TestDir::new().with("f.yaml", "nodes: [{name: n}]");
    for (scorer, cause) in [
        ("plugin: load", "scorer \"load\": duplicate name"),
        ("plugin: termal", "did you mean \"thermal\"?"),
        ("plugin: thermal, weight: -1", "must be from 0 to"),
        ("plugin: thermal, weight: .inf", "expected a number"),
        ("plugin: thermal, unknown: best", "expected worst, exclude or a number"),
        ("plugin: thermal, on_fault: retry", "expected one of: skip, fail"),
        ("plugin: thermal, config: {limt: 80}", "bad config: unknown field `limt`"),
        ("plugin: thermal, config: {limit: hot}", "bad config: invalid type"),
        (
            "plugin: policy, config: {rules: [{attribute: a, operator: regexp, value: '(', weight: 1}]}",
            "bad regular expression",
        ),
        ("plugin: thermal, sha256: abc", "it is pinned to sha256 abc"),
        ("plugin: ./missing.wasm", "cannot read"),
        ("plugin: ./f.yaml", "not a WebAssembly file"),
    ] {
        test_dir.write("p.yaml", format!("scorers:\n  - plugin: load\n  - {{{scorer}}}\n"));
        refused(&test_dir, "place f.yaml --policy p.yaml", "p.yaml:3: ", cause);
    }
    refused(
        &test_dir,
        "place f.yaml --policy binpak",
        "preset:binpak: ",
        "did you mean \"binpack\"?",
    );
}

#[test]
fn memory_in_thousandths_draws_one_warning_wherever_it_stands() {
    for fleet in [
        "nodes: [{name: a, capacity: {memory: 512m}}]",
        "nodes: [{name: a, capacity: {memory: 1Gi}, reserved: {memory: 512m}}]",
        "nodes: [{name: a, capacity: {memory: 1Gi}}]\nworkloads: [{name: w, requests: {memory: 512m}}]",
    ] {
        for command in ["place", "status", "rebalance"] {
            let run = TestDir::new().with("f", fleet).run(&format!("{command} f"));
            assert_eq!(run.stderr.matches("0.512 bytes of memory").count(), 1, "{command} {fleet}");
        }
    }
}
