//! A server and the simulator run the same queue.

use serde_json::{Value, json};

use crate::server::{Server, eventually};
use crate::test_dir::TestDir;

const FLEET: &str = "nodes: [{name: a, capacity: {cpu: 4}}, {name: b, capacity: {cpu: 4}}]";
const POLICY: &str = "{reserve_after: 0s, reservations: 1, backfill: true, scorers: []}";

/// The estimates are hours apart, and the jobs run for seconds. So it does not matter that the
/// server's clock hardly moves.
const TRACE: &str = "name,arrival,runtime,duration,cpu,count
long,0,100,8h,4,1
mid,1,40,4h,2,1
wide,2,30,2h,4,1
slow,3,20,6h,2,1
quick,4,10,1h,2,1
pair,5,10,1h,3,2
late,20,5,2h,1,1
";

/// What happens to a job. At one time they happen in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    End,
    Arrive,
    Start,
}

/// The simulator's steps in order, each with its job.
fn simulated(test_dir: &TestDir) -> Vec<(Step, String)> {
    let line = "simulate fleet.yaml --trace trace --policy p.yaml --json --each-job";
    let report = test_dir.run(line).exits(0).json();
    let mut steps = Vec::new();
    for job in report["policies"][0]["runs"][0]["jobs"].as_array().unwrap() {
        for (step, field) in
            [(Step::Arrive, "arrival_s"), (Step::Start, "start_s"), (Step::End, "end_s")]
        {
            let name = job["name"].as_str().unwrap().to_owned();
            steps.push((job[field].as_f64().unwrap() as u32, step, name));
        }
    }
    steps.sort();
    steps.into_iter().map(|(_, step, name)| (step, name)).collect()
}

/// The steps in the server's log. A job's first replica stands for it.
fn logged(server: &Server) -> Vec<(Step, String)> {
    let events = server.send("GET /v1/events?oldest&follow=false", "").text;
    let mut steps = Vec::new();
    for commit in events.lines().filter_map(|line| line.strip_prefix("data: ")) {
        let commit: Value = serde_json::from_str(commit).unwrap();
        for change in commit["changes"].as_array().unwrap() {
            if let Some(name) = change["put_workload"]["name"].as_str() {
                steps.push((Step::Arrive, name.to_owned()));
            } else if let Some(name) = change["remove_workload"].as_str() {
                steps.push((Step::End, name.to_owned()));
            } else if change["allocate"]["replica"] == 0 {
                let name = change["allocate"]["workload"].as_str().unwrap();
                steps.push((Step::Start, name.to_owned()));
            }
        }
    }
    steps
}

fn declaration(name: &str) -> String {
    let mut rows = TRACE.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let row = rows.find(|row| row[0] == name).unwrap();
    let count: u32 = row[5].parse().unwrap();
    let requests = json!({"cpu": row[4]});
    json!({"kind": "batch", "gang": name, "duration": row[3], "requests": requests, "count": count})
        .to_string()
}

#[test]
fn a_server_and_the_simulator_start_the_same_jobs_in_the_same_order() {
    let test_dir =
        TestDir::new().with("fleet.yaml", FLEET).with("p.yaml", POLICY).with("trace", TRACE);
    let steps = simulated(&test_dir);
    let starts = steps.iter().filter(|(step, _)| *step == Step::Start);
    let starts: Vec<&str> = starts.map(|(_, name)| name.as_str()).collect();
    // `slow` fits when it arrives, but would delay `wide`. `quick` and `late` are backfilled.
    assert_eq!(starts, ["long", "mid", "quick", "late", "wide", "slow", "pair"]);

    let server = Server::on(test_dir, "fleet.yaml --policy p.yaml");
    for (step, name) in &steps {
        let path = format!("/v1/workloads/{name}");
        match step {
            Step::Arrive => _ = server.ok(&format!("PUT {path}"), declaration(name)),
            Step::End => _ = server.ok(&format!("DELETE {path}"), ""),
            Step::Start => {
                eventually(&format!("{name} starts"), || server.get(&path)["status"] == "placed");
            }
        }
    }
    assert_eq!(logged(&server), steps);
}
