//! `billet simulate` with the server's queue: backfill, timers, forecasts and teams.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::harness::{Run, TestDir, each};
use crate::simulation::{assert_measures, first_run, of_jobs, simulate};

const NODE: &str = "nodes: [{name: n, capacity: {cpu: 4}}]";
const EASY: &str = "{reserve_after: 0s, reservations: 1, backfill: true, scorers: []}";
const PLAIN: &str = "scorers: []";

/// `wide` must wait for `first`. `slow` would delay it, and `quick` would not.
const BACKFILL: &str = "name,arrival,runtime,duration,cpu
first,0,80,100,3
wide,10,50,50,4
slow,20,5,200,1
quick,30,40,60,1
";

fn run(fleet: &str, policy: &str, trace: &str, flags: &str) -> Run {
    let test_dir = TestDir::new().with("fleet", fleet).with("p.yaml", policy).with("trace", trace);
    test_dir.run(&format!("simulate fleet --trace trace --policy p.yaml {flags}"))
}

#[track_caller]
fn served(fleet: &str, policy: &str, trace: &str) -> Value {
    run(fleet, policy, trace, "--queue server --json --each-job").json()
}

fn measure(report: &Value, key: &str) -> f64 {
    first_run(report)["measures"][key].as_f64().unwrap_or_else(|| panic!("there is no {key}"))
}

#[test]
fn a_job_is_backfilled_by_its_estimate_and_ends_by_its_run_time() {
    let report = served(NODE, EASY, BACKFILL);
    assert_eq!(of_jobs(&report, "start_s"), json!([0.0, 80.0, 130.0, 30.0]));
    // `slow` runs for 5 s, which counts as 10.
    assert_measures(&report, &[("bounded_slowdown_mean", (1.0 + 2.4 + 11.5 + 1.0) / 4.0)]);
}

#[test]
fn forecasts_are_held_against_the_starts() {
    let report = served(NODE, EASY, BACKFILL);
    assert_eq!(of_jobs(&report, "expected_start_s"), json!([null, 100.0, 150.0, null]));
    assert_measures(&report, &[("forecasts_kept_percent", 100.0), ("forecast_error_mean_s", 20.0)]);

    // `first` overruns, and `wide` gives no estimate, so `last` can have no forecast.
    let trace = "name,arrival,runtime,duration,cpu\nfirst,0,130,100,4\nwide,1,5,,4\nlast,2,5,5,4";
    let expected = [
        ("forecasts_asked", 2.0),
        ("forecasts_given", 1.0),
        ("forecasts_kept_percent", 0.0),
        ("forecast_error_p50_s", 30.0),
    ];
    assert_measures(&served(NODE, EASY, trace), &expected);
}

#[test]
fn a_policy_that_sets_backfill_gets_the_servers_queue_unless_a_flag_says_otherwise() {
    let both = |flags: &str| run(NODE, EASY, BACKFILL, &format!("--policy binpack {flags}"));
    assert_eq!(each(&both("--json").json()["policies"], "queue"), ["server", "strict"]);
    assert_eq!(each(&both("--json --queue pass").json()["policies"], "queue"), ["pass", "pass"]);
    both("").says("each policy with its own queue").says("started by forecast");
}

#[test]
fn room_is_kept_from_the_moment_that_a_job_has_waited_long_enough() {
    // Nothing else happens between 2 and the arrival of `small`.
    let trace = "name,arrival,runtime,cpu\nfirst,0,100,3\nwide,2,10,4\nsmall,50,500,1\n";
    for (reserve_after, starts) in [("40s", [0.0, 100.0, 110.0]), ("60s", [0.0, 550.0, 50.0])] {
        let policy = format!("{{reserve_after: {reserve_after}, scorers: []}}");
        assert_eq!(of_jobs(&served(NODE, &policy, trace), "start_s"), json!(starts));
    }
}

#[test]
fn a_reservation_leaves_a_node_whose_job_has_long_overrun() {
    let fleet = "nodes: [{name: a, capacity: {cpu: 4}}, {name: b, capacity: {cpu: 4}}]";
    // `wide` waits for a, which is due at 100. Ten minutes later it turns to b, and frees a.
    let trace = "name,arrival,runtime,duration,cpu
stuck,0,9000,100,2
steady,0,5000,5000,4
wide,1,10,10,4
small,2,10,200,2
";
    let starts = of_jobs(&served(fleet, EASY, trace), "start_s");
    assert_eq!(starts, json!([0.0, 0.0, 5000.0, 701.0]));
}

#[test]
fn the_lengths_of_runs_are_learned_if_the_policy_asks() {
    let trace = "name,class,arrival,runtime,duration,cpu
earlier,brief,0,10,,1
first,other,20,100,100,3
wide,other,21,10,10,4
again,brief,22,10,,1
";
    for (learns, start_s) in [(true, 22.0), (false, 130.0)] {
        let policy = format!("{{reserve_after: 0s, learned_durations: {learns}, scorers: []}}");
        assert_eq!(of_jobs(&served(NODE, &policy, trace), "start_s")[3], start_s);
    }
}

#[test]
fn jobs_that_arrive_together_keep_the_order_of_the_trace() {
    let trace = "name,arrival,runtime,cpu\nz,0,10,4\ny,0,10,4\nx,0.001,10,4\nw,0.001,10,4\n";
    for queue in ["strict", "pass", "server"] {
        let report = simulate(NODE, trace, &format!("--queue {queue}"));
        assert_eq!(of_jobs(&report, "start_s"), json!([0.0, 10.0, 20.0, 30.0]), "{queue}");
    }
}

#[test]
fn a_workload_of_the_fleet_that_cannot_be_placed_holds_up_no_job() {
    let fleet = format!("{NODE}\nworkloads: [{{name: big, count: 2, requests: {{cpu: 3}}}}]");
    for queue in ["strict", "server"] {
        let trace = "arrival,runtime,cpu\n0,1h,1\n10,1h,1\n";
        let report = simulate(&fleet, trace, &format!("--queue {queue}"));
        assert_eq!(of_jobs(&report, "start_s"), json!([0.0, 3600.0]), "{queue}");
    }
}

#[test]
fn in_a_strict_queue_nobody_passes_a_job_that_was_preempted() {
    let trace =
        "name,arrival,runtime,cpu,priority\nlow,0,100,4,10\nhigh,30,20,2,90\nnext,30,5,1,10";
    let policy = "{preemption: true, scorers: []}";
    let report = run(NODE, policy, trace, "--json --each-job").json();
    assert_eq!(of_jobs(&report, "start_s"), json!([50.0, 30.0, 150.0]));
}

#[test]
fn saturated_teams_get_the_shares_of_their_weights() {
    let fleet = "nodes: [{name: n, capacity: {cpu: 20}}]
queues: [{name: a}, {name: b, weight: 2}, {name: c, weight: 5}]";
    // No split of 20 cores is 1:2:5, so the shares must even out over time.
    let mut trace = "queue,arrival,runtime,cpu\n".to_owned();
    for (queue, jobs) in [("a", 150), ("b", 250), ("c", 500)] {
        for job in 0..jobs {
            writeln!(trace, "{queue},0,{}m,1", 200 + job * 37 % 200).unwrap();
        }
    }
    let report = served(fleet, PLAIN, &trace);
    for (queue, due) in [("a", 12.5), ("b", 25.0), ("c", 62.5)] {
        let share = measure(&report, &format!("contended_share_percent.{queue}"));
        assert!((share / due - 1.0).abs() < 0.02, "{queue} had {share}%, not {due}%");
    }
}

#[test]
fn a_team_that_returns_gets_its_guarantee_back() {
    let fleet = format!("{NODE}\nqueues: [{{name: away, guaranteed: {{cpu: 3}}}}, {{name: busy}}]");
    let busy = "busy,0,1000,1\n".repeat(8);
    let trace = format!("queue,arrival,runtime,cpu\n{busy}{}", "away,100,50,1\n".repeat(4));
    let starts = |policy: &str| {
        let report = served(&fleet, policy, &trace);
        let starts = of_jobs(&report, "start_s").as_array().unwrap()[8..].to_vec();
        (json!(starts), measure(&report, "interruptions"))
    };
    // The fourth job is beyond the guarantee, and so evicts nobody.
    let preempting = "{preemption: true, scorers: []}";
    assert_eq!(starts(preempting), (json!([100.0, 100.0, 100.0, 150.0]), 3.0));
    assert_eq!(starts(PLAIN), (json!([1000.0, 1000.0, 1000.0, 1050.0]), 0.0));
}

#[test]
fn teams_whose_jobs_each_fill_the_fleet_take_turns() {
    let fleet = format!(
        "{NODE}\nqueues: [{{name: all}}, {{name: a, parent: all}}, {{name: b, parent: all}}]"
    );
    let jobs = ["a,0,1h,4\n".repeat(3), "b,0,1h,4\n".repeat(3)].concat();
    let report = served(&fleet, PLAIN, &format!("queue,arrival,runtime,cpu\n{jobs}"));
    let hours = [0.0, 2.0, 4.0, 1.0, 3.0, 5.0];
    assert_eq!(of_jobs(&report, "start_s"), json!(hours.map(|hour| hour * 3600.0)));
    let expected = [
        ("share_percent.a", 50.0),
        ("share_percent.all", 100.0),
        ("jobs_finished.all", 6.0),
        ("wait_mean_s.a", 2.0 * 3600.0),
        ("wait_max_s.b", 5.0 * 3600.0),
    ];
    assert_measures(&report, &expected);
}

#[test]
fn a_queues_limits_hold_and_a_job_that_breaks_them_is_reported() {
    let fleet = format!("{NODE}\nqueues: [{{name: small, limit: {{cpu: 2}}, max_priority: 60}}]");
    let trace = "name,queue,arrival,runtime,cpu,priority
huge,small,0,10,3,
pushy,small,0,10,1,70
one,small,0,10,2,
two,small,0,10,2,
other,,0,10,2,
";
    let run = run(&fleet, PLAIN, trace, "--queue server --json --each-job").exits(3);
    let report = run.says("may never use over 2").says("allows at most 60").json();
    assert_eq!(each(&first_run(&report)["unplaced"], "name"), ["huge", "pushy"]);
    assert_eq!(of_jobs(&report, "start_s"), json!([0.0, 10.0, 0.0]));
}

#[test]
fn a_queue_that_the_fleet_lacks_is_pointed_out() {
    let fleet = format!("{NODE}\nqueues: [{{name: vision}}]");
    let trace = "name,queue,arrival,runtime,cpu\nj,vison,0,10,1\n";
    run(&fleet, PLAIN, trace, "").exits(2).says("job \"j\"").says("did you mean \"vision\"");
    run(NODE, PLAIN, trace, "").exits(0).says("the fleet declares none");
    let split = "gang,queue,arrival,runtime,cpu\ng,vision,0,10,1\ng,default,0,10,1\n";
    run(&fleet, PLAIN, split, "").exits(2).says("a gang has one queue");
}

#[test]
fn an_swf_job_joins_the_queue_of_its_user_group_or_queue_number() {
    let mut swf = String::new();
    for (number, [user, group, queue]) in
        [[1, 2, 3], [9, 2, 3], [9, 9, 3], [9; 3]].iter().enumerate()
    {
        writeln!(swf, "{number} 0 -1 10 1 -1 -1 1 10 -1 1 {user} {group} -1 {queue} -1 -1 -1")
            .unwrap();
    }
    let fleet = format!("{NODE}\nqueues: [{{name: user-1}}, {{name: group-2}}, {{name: queue-3}}]");
    let queues = of_jobs(&served(&fleet, PLAIN, &swf), "queue");
    assert_eq!(queues, json!(["user-1", "group-2", "queue-3", null]));
    run(&format!("{NODE}\nqueues: [{{name: vision}}]"), PLAIN, &swf, "")
        .says("job-0 would join one named user-1 or group-2 or queue-3");
}
