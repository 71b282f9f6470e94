//! Which domain a new workload or gang is given.

use billet_engine::Change;
use billet_engine::answer::Code;
use billet_engine::policy::PolicySpec;
use billet_engine::spec::WorkloadSpec;
use billet_engine::why::Standing;
use fastrand::Rng;
use serde_json::{Value, from_value, json};

use crate::cluster::{Cluster, job, one_rack, racks};

fn block_and_rack(block: bool, rack: bool) -> Value {
    json!([{"attribute": "block", "required": block}, {"attribute": "rack", "required": rack}])
}

#[test]
fn of_equal_racks_the_tightest_that_holds_it_is_taken() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 5), ("a3", 3), ("a4", 4)]));
    cluster.declare([job("w", 3, json!({"within": one_rack()}))]);
    assert_eq!(cluster.nodes_of("w"), ["a3-0", "a3-1", "a3-2"]);
}

#[test]
fn the_policy_judges_the_whole_placement_and_not_the_best_node() {
    let mut nodes = racks(&[("a1", 2), ("a2", 3)]);
    for (node, load) in nodes.iter_mut().zip([0, 90, 20, 20, 99]) {
        node["metrics"]["cpu_load"] = json!(load);
    }
    let mut cluster = Cluster::new(nodes);
    cluster.declare([job("w", 2, json!({"within": one_rack()}))]);
    assert_eq!(cluster.nodes_of("w"), ["a2-0", "a2-1"]);
}

#[test]
fn levels_are_given_up_from_the_inside_and_few_domains_are_used() {
    let fleet = [("a1", 2), ("a2", 1), ("a3", 2), ("a4", 1), ("b1", 3), ("b2", 1), ("c1", 1)];
    for (case, count, within, expected) in [
        ("one rack holds it", 3, block_and_rack(true, false), "b1"),
        ("one block holds it, in three racks", 5, block_and_rack(true, false), "a1 a2 a3"),
        ("a required block is never given up", 7, block_and_rack(true, false), ""),
        ("a required rack is never given up", 4, block_and_rack(false, true), ""),
        ("two blocks hold it", 9, block_and_rack(false, false), "a1 a2 a3 a4 b1"),
        ("two racks hold it", 5, json!([{"attribute": "rack"}]), "a1 b1"),
        (
            "no node has the outer label",
            3,
            json!([{"attribute": "row"}, {"attribute": "rack"}]),
            "b1",
        ),
    ] {
        let mut cluster = Cluster::new(racks(&fleet));
        cluster.declare([job("w", count, json!({"within": within}))]);
        assert_eq!(cluster.racks_of(&["w"]), expected, "{case}");
        assert!(expected.is_empty() || cluster.fleet.is_settled("w"), "{case}");
    }
}

#[test]
fn a_workload_that_only_prefers_gets_what_fits() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 1)]));
    cluster.declare([job("w", 5, json!({"within": [{"attribute": "rack"}]}))]);
    assert_eq!(cluster.nodes_of("w").len(), 3);
}

#[test]
fn racks_of_one_name_in_two_blocks_are_two_racks() {
    let mut nodes = racks(&[("a1", 1), ("b1", 1)]);
    for node in &mut nodes {
        node["labels"]["rack"] = json!("1");
    }
    let mut cluster = Cluster::new(nodes);
    cluster.declare([job("w", 2, json!({"within": block_and_rack(true, true)}))]);
    assert!(cluster.nodes_of("w").is_empty());
}

#[test]
fn a_node_without_the_label_serves_a_preference_and_no_requirement() {
    for (required, placed) in [(true, 0), (false, 2)] {
        let mut cluster = Cluster::new(vec![json!({"name": "bare", "capacity": {"cpu": 8}})]);
        let within = json!([{"attribute": "rack", "required": required}]);
        let answer = cluster.declare([job("w", 2, json!({"within": within}))]);
        assert_eq!(cluster.nodes_of("w").len(), placed);
        assert!(answer.warnings.iter().any(|warning| warning.contains("label \"rack\"")));
        assert!(answer.unplaced.iter().all(|lost| lost.reason.contains("rack is not set")));
    }
}

#[test]
fn a_gang_is_bound_by_what_any_member_asks() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 1), ("b1", 1), ("b2", 3)]));
    cluster.declare([
        job("head", 1, json!({"gang": "g", "within": [{"attribute": "rack"}]})),
        job("side", 1, json!({"gang": "g", "colocate_with": "head", "requests": {}})),
        job("work", 3, json!({"gang": "g", "within": [{"attribute": "block", "required": true}]})),
    ]);
    assert_eq!(cluster.racks_of(&["head", "side", "work"]), "b1 b2");
}

#[test]
fn a_refusal_names_the_nearest_domain_and_what_it_lacks() {
    let in_gang = |name, cpu| {
        job(name, 2, json!({"gang": "g", "within": one_rack(), "requests": {"cpu": cpu}}))
    };
    let apart = json!([{"attribute": "block", "operator": "distinct_property"}]);
    for (workloads, expected) in [
        (
            vec![job("w", 4, json!({"within": one_rack()}))],
            "no rack holds it whole; the nearest, rack a2, has room for 3 of 4 replicas, \
             and lacks 4 cpu",
        ),
        (
            vec![job("w", 5, json!({"within": one_rack(), "kind": "lockstep", "requests": {}}))],
            "rack a2, has room for 3 of 5 replicas, and lacks 2 nodes",
        ),
        (
            vec![in_gang("w", 4), in_gang("x", 3)],
            "rack a2, lacks 2 cpu for all the members together",
        ),
        (
            vec![job("w", 3, json!({"within": one_rack(), "constraints": apart}))],
            "rack a2, takes 1, and then no node fits",
        ),
    ] {
        let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 3), ("a3", 1)]));
        let answer = cluster.declare(workloads);
        assert!(answer.placements.is_empty());
        let lost = &answer.unplaced[0];
        assert!(lost.reason.contains(expected), "{}", lost.reason);
        assert_eq!(lost.rejected.iter().map(|group| group.count).sum::<usize>(), 6);
    }
}

#[test]
fn it_starts_once_a_domain_has_the_room() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2)]));
    cluster.run_on("x", &["a1-0"], json!({}));
    cluster.run_on("y", &["a2-0"], json!({}));
    cluster.declare([job("w", 2, json!({"within": one_rack()}))]);
    cluster.reconcile();
    assert!(cluster.nodes_of("w").is_empty());
    cluster.apply(Change::RemoveWorkload("y".into()));
    cluster.reconcile();
    assert_eq!(cluster.racks_of(&["w"]), "a2");
}

#[test]
fn it_preempts_in_the_domain_whose_victims_are_lowest_and_then_fewest() {
    let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2), ("a3", 2), ("a4", 2)]));
    cluster.run_on("higher", &["a1-0"], json!({"priority": 20}));
    cluster.run_on("pair", &["a2-0", "a2-1"], json!({"priority": 10}));
    cluster.run_on("single", &["a3-0"], json!({"priority": 10}));
    cluster.run_on("lowest", &["a4-0"], json!({"priority": 1}));
    cluster.run_on("safe", &["a4-1"], json!({"priority": 90}));
    let answer = cluster.declare([job("w", 2, json!({"within": one_rack()}))]);
    assert_eq!(cluster.racks_of(&["w"]), "a3");
    assert_eq!(Vec::from_iter(answer.removed.iter().map(|gone| &gone.workload)), ["single"]);
}

#[test]
fn nobody_is_evicted_in_vain_or_for_a_preference() {
    for (count, required, racks_taken) in [(3, true, ""), (2, false, "a1 a2")] {
        let mut cluster = Cluster::new(racks(&[("a1", 2), ("a2", 2)]));
        cluster.run_on("low", &["a1-0", "a2-0"], json!({"priority": 1}));
        let within = json!([{"attribute": "rack", "required": required}]);
        let answer = cluster.declare([job("w", count, json!({"within": within}))]);
        assert_eq!(cluster.racks_of(&["w"]), racks_taken);
        assert_eq!(answer.removed, []);
    }
}

#[test]
fn why_agrees_with_the_placement() {
    let mut cluster = Cluster::new(racks(&[("a1", 1), ("a2", 2)]));
    cluster.store(job("w", 2, json!({"within": one_rack()})));
    cluster.store(job("x", 3, json!({"within": one_rack()})));
    let fleet = cluster.fleet.clone();
    let mut why = |workload, node| {
        cluster.fleet = fleet.clone();
        cluster.placer().why([], workload, node, None).unwrap()
    };
    assert_eq!(why("w", "a2-1").outcome, Standing::Won);
    let outside = why("w", "a1-0");
    assert_eq!(outside.winner.as_deref(), Some("a2-0"));
    assert_eq!(outside.refusals[0].code, Code::Within);
    assert_eq!(outside.refusals[0].reason, "outside rack a2, which was chosen for it");
    let too_large = why("x", "a2-0");
    assert_eq!(too_large.outcome, Standing::Refused);
    assert!(too_large.refusals[0].reason.contains("the nearest, rack a2"));
}

#[test]
fn counts_spare_the_trials_among_hundreds_of_racks() {
    let names: Vec<String> = (0..300).map(|rack| format!("a{rack}")).collect();
    let mut sizes: Vec<_> = names.iter().map(|name| (name.as_str(), 3)).collect();
    sizes[277].1 = 4;
    for (count, most_decisions) in [(4, 2 * 4), (3, 9 * 3), (5, 5)] {
        let mut cluster = Cluster::new(racks(&sizes));
        cluster.store(job("w", count, json!({"within": one_rack()})));
        let mut decisions = 0;
        let mut count_one = || {
            decisions += 1;
            true
        };
        cluster.placer().watched(&mut count_one).place(["w"]);
        assert_eq!(cluster.fleet.is_settled("w"), count < 5);
        assert!(decisions <= most_decisions, "{decisions} decisions for {count} replicas");
    }
}

#[test]
fn the_choice_is_the_best_and_tightest_by_brute_force() {
    let spec: PolicySpec = from_value(json!({"scorers": [{"plugin": "thermal"}]})).unwrap();
    let mut placed = 0;
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let names: Vec<String> = (10..30).map(|rack| format!("a{rack}")).collect();
        let sizes: Vec<_> = names.iter().map(|name| (name.as_str(), rng.usize(1..6))).collect();
        let count = rng.usize(1..7);
        let mut nodes = racks(&sizes);
        for node in &mut nodes {
            node["metrics"]["temp"] = json!(rng.u32(40..43));
        }
        let cost = |&(rack, size): &(&str, usize)| {
            let own = nodes.iter().filter(|node| node["labels"]["rack"] == rack);
            let mut temps: Vec<_> =
                own.map(|node| node["metrics"]["temp"].as_u64().unwrap()).collect();
            temps.sort_unstable();
            (temps[..count].iter().sum::<u64>(), size)
        };
        let best = sizes.iter().copied().filter(|&(_, size)| size >= count).min_by_key(cost);
        let mut cluster = Cluster::load(json!({"nodes": nodes}), &spec);
        cluster.declare([job("w", count as u32, json!({"within": one_rack()}))]);
        assert_eq!(cluster.racks_of(&["w"]), best.map_or("", |(rack, _)| rack), "seed {seed}");
        placed += usize::from(best.is_some());
    }
    assert!((50..100).contains(&placed));
}

#[test]
fn a_declaration_that_means_nothing_is_an_error() {
    for (more, expected) in [
        (json!({"within": [{"attribute": "rack"}, {"attribute": "${meta.rack}"}]}), "twice"),
        (json!({"within": one_rack(), "kind": "system", "count": null}), "runs on every node"),
        (json!({"affinity_to": [{"weight": 5000}]}), "from -1000 to 1000"),
    ] {
        let error = from_value::<WorkloadSpec>(job("w", 1, more)).unwrap().check().unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
