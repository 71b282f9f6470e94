//! The command line's work with a server's queues.

use serde_json::json;

use super::{TEAMS, serve, submit};
use crate::server::Server;
use crate::test_dir::{TestDir, each};

#[test]
fn queues_from_start_to_finish() {
    let server = serve(TEAMS, "");
    server.run("queue set lab --weight 3 --guaranteed cpu=1 --limit cpu=2").exits(0).says("Added");
    server.run("queue set vision --parent lab").exits(0);
    server.run("queue set lab --limit gpu=8").exits(0).says("Updated").says("which no node has");
    server.run("queue set lab --unset limit.gpu --max-priority 60").exits(0);
    let lab = server.run("queue get lab").json();
    assert!(lab["limit"] == json!({"cpu": 2}) && lab["weight"] == 3.0, "{lab}");
    server.run("queue set lab --parent vision").exits(2).says("cycle");
    server.run("queue set lab --limit cpu").exits(2).says("like gpu=16");
    server.run("queue set lab --unset limits").exits(2).says("did you mean \"limit\"?");
    server.run("queue set lab --unset limit --limit cpu=1").exits(2).says("limit.RESOURCE");

    submit(&server, "runs", "vision", 2, "1h");
    submit(&server, "other", "red", 1, "1h");
    assert_eq!(
        server.run("queue list").exits(0).stdout,
        "\
queue     weight  share  fair share  waiting  oldest wait  resource  used  guaranteed  limit
blue           1     0%           -        0            -
default        1     0%           -        0            -
lab            3    50%         75%        0            -  cpu          2           1      2
  vision       1    50%         75%        0            -  cpu          2           -      -
red            1    25%         25%        0            -  cpu          1           -      -
"
    );
    server.test_dir.write("jobs.csv", "workload,queue,cpu\nheld,vision,1\nwide,blue,4\n");
    server.run("workload declare jobs.csv").exits(3).says("waits for quota, number 1 in its queue");
    let listed = server.run("workload list --queue lab --pending").exits(0).says("waits for quota");
    assert_eq!(listed.stdout.lines().count(), 2, "{}", listed.stdout);
    server.run("why held --behind wide").exits(0).says("wide is ahead of held");
    server.run("why held --behind wide jobs.csv").exits(2).says("uses its own fleet");

    server.run("queue delete vision").exits(1).says("held, runs");
    server.run("workload delete wide").exits(0);
    server.run("queue delete blue").exits(0);
    server.run("queue get blue").exits(2).says("no queue named");
}

#[test]
fn every_command_that_sends_a_fleet_file_sends_its_queues() {
    let fleet = "nodes: [{name: n}]
queues: [{name: child, parent: top}, {name: top}]
workloads: [{name: w, queue: child}]";
    let server = Server::on(TestDir::new().with("f.yaml", fleet), "");
    for command in ["queue declare", "node add", "workload declare"] {
        server.run(&format!("{command} f.yaml")).exits(0).says("2 added, 0 changed, 0 unchanged");
        assert_eq!(each(&server.get("/v1/queues")["queues"], "name"), ["default", "top", "child"]);
        server.send("DELETE /v1/workloads/w", "");
        server.ok("DELETE /v1/queues/child", "");
        server.ok("DELETE /v1/queues/top", "");
    }
    server.test_dir.write("asked.yaml", "{queues: [{name: q}], workloads: [{name: w}]}");
    server.run("place asked.yaml").exits(2).says("only workloads");
}

#[test]
fn a_queues_name_cannot_turn_a_terminals_text_around() {
    let server = serve("queues: [{name: \"a\\u202eb\"}]", "");
    assert!(!server.run("queue list").says("a\\u{202e}b").stdout.contains('\u{202e}'));
}
