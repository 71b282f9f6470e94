//! Slurm's accounting records as a trace.

use serde_json::{Value, json};

use crate::harness::{Run, TestDir};
use crate::simulation::{assert_measures, of_jobs};

const FLEET: &str = "nodes:
  - {name: a, capacity: {cpu: 8, memory: 32Gi}, devices: {gpu: 2}}
  - {name: b, capacity: {cpu: 8, memory: 32Gi}, devices: {gpu: 2}}
queues: [{name: vision}, {name: debug}]";

const RECORDS: &str = "\
JobID|JobName|Account|Partition|Submit|Start|Elapsed|Timelimit|State|AllocTRES
7|train|vision|debug|2026-01-05T10:00:00|2026-01-05T12:00:00|1-01:00:00|2-00:00:00|COMPLETED|billing=15,cpu=15,gres/gpu=3,mem=48G,node=2
7.batch|batch|vision||2026-01-05T12:00:00|2026-01-05T12:00:00|1-01:00:00||COMPLETED|cpu=8,mem=24G,node=1
7.extern|extern|vision||2026-01-05T12:00:00|2026-01-05T12:00:00|1-01:00:00||COMPLETED|cpu=15,node=2
8_1|sweep|speech|debug|2026-01-05T10:01:00|2026-01-05T10:01:00|00:10:00|UNLIMITED|CANCELLED by 1001|cpu=4,mem=500M,node=1
8_[2-9]|sweep|speech|debug|2026-01-05T10:01:00|None|00:00:00|Partition_Limit|CANCELLED by 1001|
9|idle|speech|main|2026-01-05T10:02:00|Unknown|00:00:00|01:00:00|PENDING|
10|short|speech|main|2026-01-05T10:03:00|2026-01-05T10:03:00|00:00:30|Partition_Limit|FAILED|cpu=1,node=1
";

fn run(trace: &str) -> Run {
    let test_dir = TestDir::new().with("fleet", FLEET).with("trace", trace);
    test_dir.run("simulate fleet --trace trace --policy binpack --queue server --json --each-job")
}

/// One job that runs for a minute, with these further columns.
fn one_job(headers: &str, cells: &str) -> Run {
    run(&format!("JobID|Submit|ElapsedRaw|{headers}\n1|2026-01-05T10:00:00|60|{cells}\n"))
}

#[test]
fn jobs_are_read_and_steps_and_those_that_never_ran_are_not() {
    let report = run(RECORDS).exits(0).says("trace:6: left out 2 jobs that never started").json();
    assert_eq!(of_jobs(&report, "name"), json!(["job-7", "job-8_1", "job-10"]));
    assert_eq!(of_jobs(&report, "queue"), json!(["vision", "debug", null]));
    assert_eq!(of_jobs(&report, "arrival_s"), json!([0.0, 60.0, 180.0]));
    assert_eq!(of_jobs(&report, "end_s"), json!([90_000.0, 90_600.0, 210.0]));
    assert_eq!(of_jobs(&report, "nodes")[0], json!(["a", "b"]));
    assert_eq!(of_jobs(&report, "expected_start_s")[1], 2.0 * 86_400.0);
}

#[test]
fn steps_alone_are_refused_as_such() {
    let steps = "JobID|Submit|ElapsedRaw|AllocCPUS\n7.0|2026-01-05T10:00:00|60|1\n";
    run(steps).exits(2).says("trace:2: every JobID has a dot");
}

#[test]
fn the_layout_of_the_output_makes_no_difference() {
    let jobs = |trace: &str| -> Value { run(trace).exits(0).json()["policies"].take() };
    let reversed = |line: &str| line.rsplit('|').collect::<Vec<_>>().join("|") + "\n";
    let expected = jobs(RECORDS);
    for (layout, trace) in [
        ("--parsable", RECORDS.replace('\n', "|\n")),
        ("other columns first", RECORDS.lines().map(reversed).collect()),
        ("a delimiter in a name", RECORDS.replace("train", "a|b|c")),
        ("below a prompt", format!("$ sacct -P\n{RECORDS}").replace('\n', "\r\n")),
        ("overlapping outputs", RECORDS.repeat(2)),
    ] {
        assert_eq!(jobs(&trace), expected, "{layout}");
    }
}

#[test]
fn resources_are_read_from_whichever_columns_there_are() {
    for (headers, cells, [cpus, gibibytes, gpus]) in [
        ("AllocTRES", "cpu=5,gres/gpu:a100=3,gres/gpu=3,mem=1.50G,node=2", [5.0, 1.5, 3.0]),
        ("AllocTRES|ReqTRES", "|cpu=2,gres/gpu:a=1,gres/gpu:b=1,mem=2048", [2.0, 2.0, 2.0]),
        ("NCPUS|NNodes|ReqMem", "6|2|2Gc", [6.0, 12.0, 0.0]),
        ("NCPUS|NNodes|ReqMem", "6|2|2048Mn", [6.0, 4.0, 0.0]),
        ("AllocCPUS|ReqMem", "12|6G", [12.0, 6.0, 0.0]),
        ("ReqCPUS|ReqMem", "1|0?", [1.0, 0.0, 0.0]),
    ] {
        let expected = [
            ("utilisation_percent.cpu", 100.0 * cpus / 16.0),
            ("utilisation_percent.memory", 100.0 * gibibytes / 64.0),
            ("utilisation_percent.gpu", 100.0 * gpus / 4.0),
        ];
        assert_measures(&one_job(headers, cells).exits(0).json(), &expected);
    }
    one_job("AllocTRES", "cpu=1,energy=9,license/matlab=1,gres/gpu:a100=1")
        .says("not modelled, and left out: license/matlab")
        .says("the types of GPUs");
    one_job("NCPUS|State", "1|RUNNING").exits(0).says("1 job had not ended");
}

#[test]
fn the_parts_of_a_job_start_together_and_each_run_of_a_requeued_one_counts() {
    let trace = "JobID|Submit|Start|End|NCPUS
1|1767607200|1767607200|1767607300|8
2+0|1767607210|1767607300|1767607310|8
2+1|1767607210|1767607300|1767607310|8
1|1767607400|1767607400|1767607450|8
";
    let report = run(trace).exits(0).json();
    assert_eq!(of_jobs(&report, "name"), json!(["job-1", "job-2", "job-1#2"]));
    assert_eq!(of_jobs(&report, "end_s"), json!([100.0, 110.0, 250.0]));
}

#[test]
fn output_that_cannot_be_read_is_refused_with_what_to_do() {
    for (trace, message) in [
        ("JobID    State\n-------- -----\n7        FAIL+\n", "fixed-width output; run sacct"),
        ("7|train|COMPLETED\n", "trace:1: sacct's output needs its header"),
        ("JobID,Submit,AllocTRES\n7,0,cpu=1,node=1\n", "only with | between fields"),
        ("JobID|JobName|AllocCPUS|State\n", "lacks Submit and Elapsed; run sacct"),
        ("JobID|Submit|Elapsed|NCPUS\n7|0|00:10\n", "trace:2: this line has 3 fields"),
        ("JobID|Submit|Elapsed|NCPUS\n7|Ystday 10:00|00:10|1\n", "unset SLURM_TIME_FORMAT"),
        ("JobID|Submit|Elapsed|NCPUS\n7|0|1-10:00|1\n", "like 1-02:30:00 (in column Elapsed)"),
        ("JobID|Submit|Elapsed|NCPUS\n7|0|00:10|many\n", "(in column NCPUS)"),
        ("JobID|Submit|Elapsed|NCPUS|NNodes\n7|0|00:10|1|9G\n", "over the limit"),
    ] {
        run(trace).exits(2).says(message);
    }
}
