use billet_engine::Placer;
use billet_engine::plan::{Goal, NodeChoice};
use billet_engine::policy::Policy;
use serde_json::json;

use crate::checker;
use crate::fleets::*;

fn freed(spec: &serde_json::Value, goal: Goal) -> Vec<String> {
    plan(spec, &goal).freed.unwrap()
}

#[test]
fn of_nodes_that_could_each_be_freed_it_frees_the_one_with_the_fewest_replicas() {
    let plan = plan(&spec(&[("a", 10, &[1, 1, 1]), ("b", 10, &[6])]), &consolidate());
    assert_eq!(moves(&plan), ["b0>a"]);
    let nodes = plan.consolidation.unwrap().nodes;
    assert_eq!([nodes.before, nodes.after, nodes.lower_bound], [2, 1, 1]);
}

#[test]
fn a_swap_between_nodes_that_stay_makes_room_and_takes_a_detour() {
    // No replica fits anywhere else as things are, and only 6+4 and 5+3+2 make two full nodes.
    let fleet = spec(&[("a", 10, &[6, 3]), ("b", 10, &[5, 4]), ("c", 9, &[2])]);
    let plan = plan(&fleet, &consolidate());
    assert_eq!(plan.freed.as_deref().unwrap(), ["c"]);
    assert_eq!(plan.moves.len(), 4, "{:?}", moves(&plan));
}

#[test]
fn a_budget_goes_to_the_nodes_that_are_cheapest_to_free() {
    let fleet =
        spec(&[("a", 20, &[1; 5]), ("b", 20, &[1; 3]), ("c", 20, &[4]), ("d", 20, &[2, 2])]);
    assert_eq!(freed(&fleet, Goal { max_moves: Some(3), ..consolidate() }), ["c", "d"]);
    assert_eq!(freed(&fleet, Goal { max_moves: Some(0), ..consolidate() }), [""; 0]);
}

#[test]
fn an_empty_node_is_opened_if_that_frees_more() {
    let plan = plan(
        &spec(&[("a", 4, &[4]), ("b", 4, &[4]), ("c", 8, &[]), ("d", 2, &[])]),
        &consolidate(),
    );
    assert_eq!(plan.freed.unwrap(), ["a", "b"]);
    let result = plan.consolidation.unwrap();
    assert_eq!((result.opened, result.idle), (vec!["c".to_owned()], vec!["d".to_owned()]));
}

#[test]
fn a_goal_can_name_the_nodes_value_them_and_keep_headroom() {
    let mut fleet = spec(&[("a", 10, &[2]), ("b", 10, &[2, 1]), ("c", 10, &[1, 1, 2])]);
    for (node, idle) in [("a", 100), ("b", 50), ("c", 300)] {
        let labels = json!({"rack": node, "rent": (400 - idle).to_string()});
        fleet = with(fleet, node, json!({"power": {"idle": idle, "full": 500}, "labels": labels}));
    }
    let valued = |value: &str| Goal { value: Some(value.to_owned()), ..consolidate() };
    let keeping = |text: &str| Goal { headroom: text.parse().unwrap(), ..consolidate() };
    let nodes = vec![NodeChoice("rack=c".to_owned())];
    assert_eq!(freed(&fleet, consolidate()), ["a", "b"]);
    assert_eq!(freed(&fleet, Goal { nodes, ..consolidate() }), ["c"]);
    assert_eq!(freed(&fleet, valued("watts")), ["a", "c"]);
    assert_eq!(plan(&fleet, &valued("watts")).consolidation.unwrap().watts, 400.0);
    assert_eq!(freed(&fleet, valued("rent")), ["a", "b"]);
    assert_eq!(freed(&fleet, keeping("10%")), ["a", "b"]);
    assert_eq!(freed(&fleet, keeping("11%")), ["a"]);
    assert_eq!(freed(&fleet, keeping("cpu=12")), [""; 0]);
}

#[test]
fn it_says_what_pins_each_node_and_a_system_replica_pins_none() {
    let fleet =
        spec(&[("a", 9, &[1]), ("b", 9, &[1]), ("c", 9, &[1]), ("d", 9, &[1]), ("e", 9, &[1])]);
    let fleet = with(fleet, "a0", json!({"at": ["a"]}));
    let fleet = with(fleet, "b0", json!({"constraints": [{"attribute": "rack", "value": "b"}]}));
    let fleet = with(fleet, "c0", json!({"do_not_move": "it holds a licence"}));
    let fleet = with(fleet, "d0", json!({"source": "slurm"}));
    let mut fleet = with(fleet, "agent", json!({"kind": "system", "requests": {"cpu": 1}}));
    fleet["allocations"].as_array_mut().unwrap().push(json!({"workload": "agent", "node": "e"}));
    let plan = plan(&fleet, &consolidate());
    assert_eq!(plan.freed.as_deref().unwrap(), ["e"]);
    let expected = [
        "a a0/0: pinned",
        "b b0/0: no other node would take it",
        "c c0/0: it holds a licence",
        "d d0: placed by slurm",
    ];
    assert_eq!(pins(&plan), expected);
}

#[test]
fn a_gang_moves_whole_and_a_standby_moves_too() {
    let fleet = spec(&[("a", 9, &[1]), ("b", 9, &[1]), ("c", 9, &[1])]);
    let fleet = with(with(fleet, "a0", json!({"gang": "g"})), "b0", json!({"gang": "g"}));
    let steps: Vec<_> = plan(&fleet, &consolidate()).moves.iter().map(|one| one.step).collect();
    assert_eq!(steps, [1, 1]);

    let fleet = spec(&[("a", 9, &[5]), ("b", 9, &[5]), ("c", 9, &[])]);
    let mut fleet = with(with(fleet, "a0", json!({"standby": {}})), "b0", json!({"at": ["b"]}));
    fleet["allocations"][0]["standby"] = json!("c");
    let plan = plan(&fleet, &consolidate());
    assert_eq!((plan.moves.len(), plan.moves[0].standby_to.as_deref()), (1, Some("b")));
}

#[test]
fn a_veto_that_only_a_fuller_node_draws_is_found_out_and_planned_around() {
    // Each replica that arrives warms a node by 10 degrees, so it takes two and no more.
    let names = ["a", "b", "c", "d", "e", "f"];
    let mut fleet = spec(&names.map(|name| (name, 10, &[1][..])));
    for name in names {
        fleet = with(fleet, name, json!({"metrics": {"temp": 50}}));
    }
    let thermal = json!({"plugin": "thermal", "config": {"limit": 75, "degrees_per_percent": 1}});
    let policy = policy_of(json!({"scorers": [thermal]}));
    let plan = Placer::new(&mut load(&fleet), &policy, now()).rebalance(&consolidate());
    assert_eq!((plan.freed.unwrap().len(), plan.moves.len()), (4, 4));
}

#[test]
fn a_search_that_is_stopped_gives_a_valid_plan_with_what_it_has() {
    let sizes: Vec<[u32; 1]> = (0..60).map(|number| [21 + number * 7 % 29]).collect();
    let names: Vec<String> = (0..60).map(|number| format!("n{number:02}-")).collect();
    let nodes: Vec<_> =
        names.iter().zip(&sizes).map(|(name, size)| (&**name, 100, &size[..])).collect();
    let mut fleet = load(&spec(&nodes));
    let before = fleet.to_spec();
    let goal = Goal { persists: true, ..consolidate() };
    let plan =
        Placer::new(&mut fleet, &Policy::blank(), now()).watched(&mut || false).rebalance(&goal);
    checker::replay(&before, &goal, &plan).unwrap();
    assert!(plan.freed.unwrap().len() >= 30);
}
