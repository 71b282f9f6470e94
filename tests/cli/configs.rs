//! A scorer's config, as people write it.

use crate::harness::{TestDir, place};

#[test]
fn a_quoted_number_or_boolean_is_read_where_the_plugin_asks_for_one() {
    let fleet = "
nodes:
  - {name: a, capacity: {cpu: 4}, labels: {os: '1.10'}, metrics: {temp: 81}}
  - {name: b, capacity: {cpu: 4}, labels: {os: '1.1'}, metrics: {temp: 79}}
workloads: [{name: w, requests: {cpu: 1}}]";
    for (plugin, quoted, plain) in [
        ("thermal", r#"{limit: "80"}"#, "{limit: 80}"),
        ("binpack", "{resources: {cpu: '0.5'}}", "{resources: {cpu: 0.5}}"),
        (
            "policy",
            "{rules: [{attribute: os, value: '1.10', veto: 'true'}, {attribute: os, value: '1.1', weight: '7'}]}",
            "{rules: [{attribute: os, value: '1.10', veto: true}, {attribute: os, value: '1.1', weight: 7}]}",
        ),
    ] {
        let placements = |config: &str| {
            let policy = format!("scorers: [{{plugin: {plugin}, config: {config}}}]");
            place(fleet, &policy)["placements"].take()
        };
        assert_eq!(placements(quoted), placements(plain));
    }
}

#[test]
fn a_config_that_is_refused_is_pointed_at_by_key_and_line() {
    let rules = "rules:\n        - {attribute: a, weight: 1}\n        - attribute: b\n          weight: lots";
    for (plugin, config, line, key) in [
        ("thermal", "degrees_per_percent: '1'\n      limit: 80C", 5, "limit"),
        ("thermal", "limit: 80\n      degrees_per_percent: -1", 5, "degrees_per_percent"),
        ("thermal", "limit: 80\n      limt: 80", 5, "limt"),
        ("policy", rules, 7, "rules[1].weight"),
    ] {
        let policy = format!("scorers:\n  - plugin: {plugin}\n    config:\n      {config}\n");
        TestDir::new()
            .with("p.yaml", policy)
            .run("policy check p.yaml")
            .exits(2)
            .says(&format!("p.yaml:{line}: "))
            .says(&format!("(in config.{key})"));
    }
}
