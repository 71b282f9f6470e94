//! `billet simulate`, on traces that can be worked out by hand.

use std::io::Write;

use serde_json::{Value, json};

use crate::harness::{TestDir, each, place};

/// Each draws 10 W asleep, 100 W idle and 50 W more for each core, and warms 0.1 °C a watt from 20 °C.
fn fleet(nodes: usize) -> String {
    let rows = (1..=nodes).map(|n| format!("n{n},4,r,10,100,300,20,0.1,100s\n"));
    let header = "node,cpu,rack,power.off,power.idle,power.full,thermal.ambient,thermal.degrees_per_watt,thermal.time_constant\n";
    header.to_owned() + &rows.collect::<String>()
}

#[track_caller]
pub fn simulate(fleet: &str, trace: &str, flags: &str) -> Value {
    let test_dir = TestDir::new().with("fleet", fleet).with("trace", trace);
    test_dir.run(&format!("simulate fleet --trace trace --json --each-job {flags}")).json()
}

pub fn first_run(report: &Value) -> &Value {
    &report["policies"][0]["runs"][0]
}

pub fn of_jobs(report: &Value, field: &str) -> Value {
    first_run(report)["jobs"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

#[track_caller]
pub fn assert_measures(report: &Value, expected: &[(&str, f64)]) {
    for (key, value) in expected {
        let found = first_run(report)["measures"][key].as_f64().unwrap();
        assert!((found - value).abs() < 1e-9, "{key} is {found}, not {value}");
    }
}

const THREE: &str = "name,arrival,runtime,cpu\na,0,100,3\nb,10,50,4\nc,20,30,1\n";

#[test]
fn a_strict_queue_has_the_waits_and_energy_worked_out_by_hand() {
    let report = simulate(&fleet(1), THREE, "--policy binpack");
    assert_eq!(of_jobs(&report, "wait_s"), json!([0.0, 90.0, 130.0]));
    assert_measures(
        &report,
        &[
            ("makespan_s", 180.0),
            ("wait_mean_s", 220.0 / 3.0),
            ("wait_p50_s", 90.0),
            ("flow_max_s", 160.0),
            ("queue_mean", 220.0 / 180.0),
            ("queue_max", 2.0),
            ("utilisation_percent.cpu", 100.0 * 530.0 / 720.0),
            ("energy_kwh", (250.0 * 100.0 + 300.0 * 50.0 + 150.0 * 30.0) / 3.6e6),
        ],
    );
}

#[test]
fn a_later_job_may_pass_a_blocked_one() {
    let report = simulate(&fleet(1), THREE, "--queue pass");
    assert_eq!(of_jobs(&report, "start_s"), json!([0.0, 100.0, 20.0]));
    assert_measures(&report, &[("energy_kwh", (250.0 * 70.0 + 300.0 * 80.0) / 3.6e6)]);
}

#[test]
fn temperature_follows_the_first_order_model() {
    // From 21 °C asleep towards 50 °C, so 40 °C is passed after 100 × ln 2.9 seconds.
    let report = simulate(&fleet(2), "arrival,runtime,cpu\n0,300,4\n", "--temp-limit 40");
    let peak = 50.0 - 29.0 * (-3.0_f64).exp();
    assert_measures(
        &report,
        &[
            ("peak_temp_c", peak),
            ("over_limit_s", 300.0 - 100.0 * 2.9_f64.ln()),
            ("busy_temp_c", 50.0 - (peak - 21.0) / 3.0),
            ("energy_kwh", 310.0 * 300.0 / 3.6e6),
        ],
    );
}

#[test]
fn a_node_is_warmed_by_the_rest_of_its_rack() {
    let fleet = "nodes:
      - {name: a, capacity: {cpu: 1}, labels: {rack: r}, power: {idle: 0, full: 100}, thermal: {ambient: 0, degrees_per_watt: 0}}
      - {name: b, labels: {rack: r}, power: {idle: 50, full: 50}, thermal: {ambient: 20, degrees_per_watt: 0, degrees_per_rack_watt: 0.1, time_constant: 0s}}
      - {name: c, labels: {rack: s}, power: {idle: 900, full: 900}, thermal: {ambient: 0, degrees_per_watt: 0}}";
    assert_measures(
        &simulate(fleet, "arrival,runtime,cpu\n0,60,1\n", ""),
        &[("peak_temp_c", 30.0)],
    );
}

#[test]
fn scorers_see_only_what_has_been_sampled() {
    let trace = "arrival,runtime,cpu\n0,200,4\n200,10,1\n";
    let test_dir = TestDir::new().with("fleet", fleet(2)).with("trace", trace);
    test_dir.write("p.yaml", "scorers: [{plugin: thermal}]");
    for (every, second) in [("60s", "n2"), ("5m", "n1")] {
        let line = format!(
            "simulate fleet --trace trace --policy p.yaml --each-job --json --sample-every {every}"
        );
        assert_eq!(of_jobs(&test_dir.run(&line).json(), "nodes"), json!([["n1"], [second]]));
    }
}

#[test]
fn a_vetoed_job_waits_for_the_node_to_cool_and_a_hopeless_one_is_given_up() {
    let test_dir = TestDir::new()
        .with("fleet", fleet(1))
        .with("trace", "arrival,runtime,cpu\n0,1200,4\n1200,10,1\n");
    let run = |limit: u32| {
        test_dir
            .write("p.yaml", format!("scorers: [{{plugin: thermal, config: {{limit: {limit}}}}}]"));
        test_dir.run("simulate fleet --trace trace --policy p.yaml --each-job --json")
    };
    // 50 °C falls to 36.9 after one minute, and to 29.7 after two.
    assert_eq!(of_jobs(&run(30).exits(0).json(), "wait_s"), json!([0.0, 120.0]));
    run(10).exits(3).says("refused with nothing running").says("vetoed by thermal");
}

#[test]
fn a_job_that_can_never_fit_is_reported_and_blocks_nobody() {
    let trace =
        "name,arrival,runtime,cpu,count\na,0,10,4,1\nwide,1,10,5,1\nmany,2,10,4,3\nb,3,10,4,1\n";
    let report = simulate(&fleet(2), trace, "");
    assert_eq!(of_jobs(&report, "wait_s"), json!([0.0, 0.0]));
    assert_eq!(each(&first_run(&report)["unplaced"], "name"), ["wide", "many"]);
    let test_dir = TestDir::new().with("fleet", fleet(2)).with("trace", trace);
    test_dir
        .run("simulate fleet --trace trace")
        .exits(3)
        .says("wide: it can never fit: no node fits: not enough cpu");
}

#[test]
fn a_failed_node_loses_its_job_which_starts_over_and_is_held_against_it() {
    let trace = "arrival,runtime,cpu\n0,100,4\n";
    let report = simulate(&fleet(1), trace, "--fail n1@40+20");
    assert_eq!(first_run(&report)["jobs"][0]["end_s"], 160.0);
    assert_measures(
        &report,
        &[("interruptions", 1.0), ("wait_max_s", 20.0), ("energy_kwh", 300.0 * 140.0 / 3.6e6)],
    );

    let test_dir =
        TestDir::new().with("fleet", fleet(2)).with("trace", format!("{trace}1000,10,1\n"));
    test_dir.write("p.yaml", "scorers: [{plugin: feedback, config: {thermal: 0}}]");
    for (flags, nodes) in
        [("", json!([["n1"], ["n1"]])), ("--fail n1@40+20", json!([["n2"], ["n2"]]))]
    {
        let run = test_dir.run(&format!(
            "simulate fleet --trace trace --policy p.yaml --each-job --json {flags}"
        ));
        assert_eq!(of_jobs(&run.json(), "nodes"), nodes);
    }
    test_dir.run("simulate fleet --trace trace --fail m1@40").exits(2).says("no node named \"m1\"");
    test_dir
        .run("simulate fleet --trace trace --mtbf 2s --repair 1s")
        .exits(3)
        .says("interrupted 100 times");
}

#[test]
fn a_preempted_job_goes_back_to_the_queue() {
    let trace = "name,arrival,runtime,cpu,priority\nlow,0,100,4,10\nhigh,30,20,4,90\n";
    let test_dir = TestDir::new().with("fleet", fleet(1)).with("trace", trace);
    test_dir.write("p.yaml", "{preemption: true, scorers: []}");
    let report =
        test_dir.run("simulate fleet --trace trace --policy p.yaml --each-job --json").json();
    assert_eq!(of_jobs(&report, "end_s"), json!([150.0, 50.0]));
}

#[test]
fn a_seed_decides_everything_and_every_policy_meets_the_same_luck() {
    let flags = "--mtbf 5m --repair 30s --jitter 20s --seeds 3 --policy default --policy energy";
    let report = simulate(&fleet(2), THREE, flags);
    assert_eq!(report, simulate(&fleet(2), THREE, flags));
    let arrivals = |policy: usize, seed: usize| {
        report["policies"][policy]["runs"][seed]["jobs"][0]["arrival_s"].clone()
    };
    assert!(arrivals(0, 1) == arrivals(1, 1) && arrivals(0, 0) != arrivals(0, 1));
    assert!(report["policies"][0]["measures"]["peak_temp_c"]["deviation"].as_f64() > Some(0.0));
    let alone =
        simulate(&fleet(2), THREE, "--mtbf 5m --repair 30s --jitter 20s --seed 3 --policy energy");
    assert_eq!(first_run(&alone), &report["policies"][1]["runs"][2]);
}

#[test]
fn swf_is_read_gzipped_with_its_unknowns_and_wide_jobs_as_gangs() {
    let line = |fields: &str| format!("{fields} -1 1 1 1 -1 -1 -1 -1 -1\n");
    let swf = [
        "; UnixStartTime: 749458803\n".to_owned(),
        line("1 0 -1 100 10 -1 -1 -1 -1"),
        line("2 5 -1 -1 12 -1 -1 2 50"),
        line("3 6 -1 -1 1 -1 -1 -1 -1"),
        line("4 7 -1 10 4 -1 -1 -1 -1"),
    ];
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(swf.concat().as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    let test_dir =
        TestDir::new().with("fleet", fleet(3)).with("log", &zipped).with("cut", &zipped[..40]);
    let run = test_dir.run("simulate fleet --trace log --json --each-job --policy binpack");
    let report = run.says("log:4: left out 1 job").json();
    assert_eq!(of_jobs(&report, "nodes"), json!([["n1", "n2", "n3"], ["n3"], ["n1"]]));
    assert_eq!(of_jobs(&report, "end_s"), json!([100.0, 55.0, 110.0]));
    test_dir.run("simulate fleet --trace cut").exits(2).says("unzipping failed");
}

#[test]
fn swf_is_read_whatever_follows_its_eighteen_fields() {
    let jobs = ["1 0 -1 100 2 -1 -1 -1 -1", "2 5 -1 30 1 -1 -1 2 50"];
    let simulate = |endings: [&str; 2]| {
        let line = |at: usize| format!("{} -1 1 1 1 -1 -1 -1 -1 -1{}", jobs[at], endings[at]);
        let test_dir = TestDir::new().with("fleet", fleet(3)).with("log", line(0) + &line(1));
        test_dir.run("simulate fleet --trace log --json --each-job --policy binpack")
    };
    let plain = simulate(["\n"; 2]).exits(0).json();
    for ending in [" 7 -20.5\n", "\tgpu_partition alice\r\n", " ; a note\n", " 1\r"] {
        assert_eq!(simulate([ending; 2]).exits(0).json(), plain, "{ending:?}");
    }
    let joined = format!("\n{0} {0} {0} {0}\n", jobs[0]);
    simulate([&joined, "\n"]).exits(2).says("log:2: this line seems to hold two jobs");
}

#[test]
fn a_bad_trace_is_refused_at_its_line() {
    for (trace, message) in [
        ("", "trace: the file is empty"),
        ("1 0 -1 5\n", "trace:1: this line has 4 fields; SWF has 18"),
        ("; a note\n", "it holds no jobs"),
        ("hello\nworld\n", "this is not SWF"),
        ("name,arrival,runtime\na,0,5\na,1,5\n", "trace:3: job \"a\": duplicate name"),
        ("name,arrival,runtime\na,soon,5\n", "trace:2: \"soon\" is not a duration"),
        ("name,arrival\na,0\n", "trace:2: job \"a\" has no runtime or duration"),
        (
            "name,arrival,runtime\na,2026-01-01T00:00:00Z,5\nb,7,5\n",
            "trace:3: other arrivals are dates",
        ),
        ("name,arrival,runtime,count\na,0,5,4000000000\n", "over the limit"),
        ("{\"at\": 5}\n", "trace:1: this is not a commit"),
    ] {
        let test_dir = TestDir::new().with("fleet", fleet(1)).with("trace", trace);
        test_dir.run("simulate fleet --trace trace").exits(2).says(message);
    }
}

#[test]
fn the_page_stands_alone_and_shows_names_as_text() {
    let test_dir =
        TestDir::new().with("fleet", fleet(1)).with("trace", format!("{THREE}<script>x,0,1,9\n"));
    test_dir.write("p.yaml", "{name: '<img src=x>', scorers: [{plugin: load, name: '\"><b>'}]}");
    test_dir
        .run("simulate fleet --trace trace --policy p.yaml --policy cool --report r.html")
        .exits(3);
    let page = test_dir.read("r.html");
    assert_eq!(page.matches("<polyline").count(), 8);
    assert!(page.contains("&#60;script&#62;x") && page.contains("&#60;img src=x&#62;"));
    assert!(
        !["<script", "<img", "<b>", "http:", "https:", "NaN"].iter().any(|it| page.contains(it))
    );
}

#[test]
fn filling_draws_jobs_up_to_the_demand_and_places_all_that_fit() {
    let fleet = "node,gpu\na,4\nb,1\n";
    let test_dir =
        TestDir::new().with("fleet", fleet).with("pods", "name,num_gpu,gpu_milli\np,1,400\n");
    let report = test_dir
        .run("simulate fleet --trace pods --fill --demand 160 --json --policy gpu")
        .exits(0)
        .json();
    assert_measures(
        &report,
        &[("allocated_percent.gpu", 80.0), ("jobs_placed", 10.0), ("jobs_unplaced", 10.0)],
    );
    test_dir.run("simulate fleet --trace pods").exits(2).says("has no arrival");
    test_dir.run("simulate fleet --trace pods --fill=cpu").exits(2).says("no node has any \"cpu\"");
}

#[test]
fn energy_counts_the_cost_of_waking_a_node() {
    let fleet = "nodes:
      - {name: asleep, capacity: {cpu: 8}, power: {off: 10, idle: 100, full: 180}}
      - {name: awake, capacity: {cpu: 8}, power: {idle: 100, full: 500}}
      - {name: unknown, capacity: {cpu: 8}}
workloads: [{name: old}, {name: w, requests: {cpu: CPU}}]
allocations: [{workload: old, node: awake}]";
    for (cpu, node, reason) in
        [("1", "awake", "adds 50 W"), ("4", "asleep", "adds 40 W, and 90 W to wake")]
    {
        let best = &place(&fleet.replace("CPU", cpu), "energy")["placements"][0]["candidates"];
        assert_eq!(
            (&best[0]["node"], &best[0]["scores"][0]["reason"]),
            (&json!(node), &json!(reason))
        );
        assert_eq!(best[2]["scores"][0]["reason"], "no power model");
    }
}

#[test]
fn fragmentation_follows_the_mix_that_the_fleet_is_asked_for() {
    // A share of 0.2 leaves 0.5 or 0.1 of a device; or else takes a device of the rare model.
    let fleet = |others: &str| {
        format!(
            "nodes:
      - {{name: a, devices: {{gpu: 1}}, capacity: {{cpu: 8}}}}
      - {{name: b, devices: {{gpu: 1}}, capacity: {{cpu: 2}}, labels: {{model: rare}}}}
workloads: [{{name: new, priority: 99, requests: {{gpu: 0.2}}}}, {{name: x, requests: {{gpu: 0.3}}}}, {{name: y, requests: {{gpu: 0.4}}}}, {{name: others, count: 50, {others}}}]
allocations: [{{workload: x, node: a}}, {{workload: y, node: b}}]"
        )
    };
    for (others, winner) in [
        ("requests: {gpu: 0.5}", "a"),
        ("requests: {gpu: 0.7}", "b"),
        ("requests: {gpu: 0.55}, constraints: [{attribute: model, value: rare}]", "a"),
        (
            "requests: {gpu: 0.55}, constraints: [{attribute: model, operator: '!=', value: rare}]",
            "b",
        ),
        ("requests: {gpu: 0.55, cpu: 4}", "b"),
    ] {
        assert_eq!(place(&fleet(others), "gpu")["placements"][0]["node"], winner, "{others}");
    }
}

#[test]
fn a_planned_failure_counts_from_the_first_arrival_however_that_is_written() {
    for arrival in ["0", "1767607200", "2026-01-05T10:00:00Z"] {
        let report = simulate(
            &fleet(1),
            &format!("arrival,runtime,cpu\n{arrival},1h,4\n"),
            "--fail n1@30m+10m",
        );
        assert_measures(&report, &[("interruptions", 1.0), ("makespan_s", 6000.0)]);
    }
}

#[test]
fn a_column_or_an_amount_that_cannot_be_what_was_meant_is_pointed_out() {
    for (trace, status, message) in [
        ("arrival,runtime,ncpus\n0,90,4", 0, "no job requests anything"),
        ("arrival,runtime,memory\n0,90,900m", 3, "t:2: workload \"job-1\" requests 0.9 bytes"),
        ("arrival,duration,runtime (min),cpu\n0,5h,90,4", 2, "\"runtime (min)\" just runtime"),
    ] {
        TestDir::new()
            .with("f", fleet(1))
            .with("t", trace)
            .run("simulate f --trace t")
            .exits(status)
            .says(message);
    }
}
