use billet_engine::{Change, PassOptions, Placer};
use serde_json::{Value, json};

use crate::fleets::*;

fn wanting(fleet: Value, cpu: u32) -> Value {
    with(fleet, "big", json!({"requests": {"cpu": cpu}}))
}

#[test]
fn it_clears_the_node_that_takes_the_fewest_moves() {
    let fleet = wanting(spec(&[("a", 8, &[1, 1, 1]), ("b", 8, &[4]), ("c", 8, &[1, 1, 1, 1])]), 8);
    let plan = plan(&fleet, &room_for("big"));
    assert_eq!((plan.moves.len(), &plan.room.unwrap().nodes["big"]), (1, &vec!["b".to_owned()]));
}

#[test]
fn a_replica_that_has_nowhere_to_go_gets_room_in_its_turn() {
    let fleet = wanting(spec(&[("a", 8, &[4]), ("b", 6, &[2, 2]), ("c", 3, &[1])]), 8);
    let plan = plan(&fleet, &room_for("big"));
    assert_eq!(plan.moves.len(), 2);
    assert_eq!(moves(&plan)[1], "a0>b");
}

#[test]
fn a_gang_gets_its_room_inside_one_rack() {
    let fleet = spec(&[
        ("a1", 8, &[]),
        ("a2", 8, &[1, 1, 1]),
        ("b1", 8, &[1]),
        ("b2", 8, &[1]),
        ("c", 7, &[]),
    ]);
    let member = json!({"gang": "g", "requests": {"cpu": 8}, "within": [{"attribute": "rack", "required": true}]});
    let plan = plan(&with(with(fleet, "one", member.clone()), "two", member), &room_for("two"));
    let mut nodes: Vec<String> = plan.room.unwrap().nodes.into_values().flatten().collect();
    nodes.sort();
    assert_eq!((plan.moves.len(), nodes), (2, vec!["b1".to_owned(), "b2".to_owned()]));
}

#[test]
fn where_there_is_no_plan_it_says_what_holds_each_node_that_is_large_enough() {
    let fleet = wanting(spec(&[("a", 8, &[1]), ("b", 8, &[5]), ("c", 4, &[])]), 8);
    let fleet =
        with(with(fleet, "a0", json!({"at": ["a"]})), "a", json!({"taints": [{"key": "t"}]}));
    let fleet = with(fleet, "big", json!({"tolerations": [{"operator": "Exists"}]}));
    let plan = plan(&fleet, &room_for("big"));
    assert!(plan.moves.is_empty() && plan.room.as_ref().unwrap().reason.is_some());
    assert_eq!(pins(&plan), ["a a0/0: pinned", "b b0/0: its rules bar the nodes that have room"]);
}

#[test]
fn a_policy_moves_before_it_preempts_and_keeps_the_room_until_the_move_ends() {
    let fleet = spec(&[("a", 8, &[4]), ("b", 8, &[4])]);
    let mut fleet = load(&with(fleet, "big", json!({"requests": {"cpu": 8}, "priority": 90})));
    let policy = policy_of(json!({"make_room": true, "preemption": true}));
    let options = PassOptions { tracks_moves: true, ..PassOptions::default() };
    let pass = |fleet: &mut _| {
        Placer::new(fleet, &policy, now()).with_options(options.clone()).reconcile(true)
    };

    let answer = pass(&mut fleet);
    assert_eq!((answer.removed.len(), answer.placements.len()), (0, 1));
    assert_eq!(answer.placements[0].reason, "moves off a: makes room for big");

    let rival = json!({"put_workload": {"name": "also", "requests": {"cpu": 1}, "priority": 90, "preempts": false}});
    fleet.apply(serde_json::from_value(rival).unwrap(), now()).unwrap();
    assert_eq!(pass(&mut fleet).placements, []);

    let migration = fleet.migrations().next().unwrap();
    fleet.apply(Change::EndMove(migration.move_end(true, "")), now()).unwrap();
    let answer = pass(&mut fleet);
    assert_eq!((&*answer.placements[0].workload, answer.removed.len()), ("big", 0));
}

#[test]
fn a_policy_preempts_if_no_move_would_do_or_if_the_move_fails() {
    let policy = policy_of(json!({"make_room": true, "preemption": true}));
    let options = PassOptions { tracks_moves: true, ..PassOptions::default() };
    let pass = |fleet: &mut _| {
        Placer::new(fleet, &policy, now()).with_options(options.clone()).reconcile(true)
    };
    let urgent = json!({"requests": {"cpu": 8}, "priority": 90});

    let mut full = load(&with(spec(&[("a", 8, &[5]), ("b", 8, &[5])]), "big", urgent.clone()));
    assert_eq!(pass(&mut full).placements[0].preempted.len(), 1);

    let mut fleet = load(&with(spec(&[("a", 8, &[4]), ("b", 7, &[3])]), "big", urgent));
    pass(&mut fleet);
    let migration = fleet.migrations().next().unwrap();
    fleet.apply(Change::EndMove(migration.move_end(false, "")), now()).unwrap();
    assert_eq!(pass(&mut fleet).placements[0].preempted.len(), 1);
}

#[test]
fn shares_are_gathered_on_one_device_so_that_another_is_whole() {
    let mut fleet = spec(&[("a", 8, &[1, 1]), ("b", 8, &[1])]);
    for (name, share) in [("a0", 0.3), ("a1", 0.3), ("b0", 0.6)] {
        fleet = with(fleet, name, json!({"requests": {"gpu": share}}));
    }
    fleet["allocations"][0]["devices"] = json!({"gpu": [0]});
    fleet["allocations"][1]["devices"] = json!({"gpu": [1]});
    let fleet =
        with(with(fleet, "a", json!({"devices": {"gpu": 2}})), "b", json!({"devices": {"gpu": 1}}));
    let fleet =
        with(with(fleet, "b0", json!({"at": ["b"]})), "big", json!({"requests": {"gpu": 1}}));
    assert_eq!(plan(&fleet, &room_for("big")).moves.len(), 1);
}

#[test]
fn room_is_made_for_a_thousand_replicas_at_most() {
    let fleet = spec(&[("a", 2000, &[1000]), ("b", 2000, &[1000])]);
    let on_a = json!([{"attribute": "node.name", "value": "a"}]);
    let wanting = |gang: Option<&str>| {
        let many =
            json!({"count": 1001, "requests": {"cpu": 1.5}, "constraints": on_a, "gang": gang});
        plan(&with(fleet.clone(), "many", many), &room_for("many"))
    };
    assert_eq!(moves(&wanting(None)), ["a0>b"]);
    let refusal = wanting(Some("g")).room.unwrap().reason.unwrap();
    assert!(refusal.ends_with("room is made for at most 1000 replicas at once"), "{refusal}");
}
