//! One fault at a time.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use super::proxy::Fate;
use super::{Group, is_writer};
use crate::server::{BY_HEAT, Server, eventually};

fn await_writes(server: &Server) {
    eventually("it takes writes", || server.send("PUT /v1/links", "links: []").status == 200);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_next_writer_takes_over_the_timers_and_its_own_policy_file() {
    let mut group = Group::of(1, "--lease 2s");
    group.add("--policy cool");
    group.servers[1].ok("PUT /v1/workloads/brief", "ttl: 2s");
    group.servers[0].kill();
    let survivor = &group.servers[1];
    eventually("the ttl runs out", || survivor.send("GET /v1/workloads/brief", "").status == 404);
    eventually("--policy is applied", || survivor.get("/v1/policies/default")["version"] == 2);
    survivor.ok("PUT /v1/workloads/after", "{}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_that_shuts_down_hands_over_without_waiting_for_its_lease_or_a_slow_client() {
    let mut group = Group::of(2, "--lease 5m");
    // It waits for this request's body, but hands over first.
    let mut slow = TcpStream::connect(group.servers[0].url.trim_start_matches("http://")).unwrap();
    slow.write_all(
        b"PUT /v1/nodes/slow HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n",
    )
    .unwrap();
    slow.read_exact(&mut [0; 25]).unwrap();
    group.servers[0].signal("TERM");
    eventually("the other takes over", || is_writer(&group.servers[1]));
    group.servers[1].ok("PUT /v1/workloads/after", "{}");
    slow.write_all(b"{}").unwrap();
    assert!(std::io::read_to_string(slow).unwrap().contains("nothing was changed"));
    assert_eq!(group.servers[0].terminate(), Some(0));
    assert_eq!(group.database.sql("SELECT count(*) FROM billet_terms"), "3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_paused_in_mid_commit_is_replaced_and_commits_nothing() {
    let group = Group::of(2, "--lease 2s");
    let (old, new) = (&group.servers[group.writer()], &group.servers[1 - group.writer()]);
    group.proxy.doom_next_commit(Fate::Held);
    std::thread::scope(|scope| {
        let caught =
            scope.spawn(|| old.send("PUT /v1/workloads/stale", "{count: 2, requests: {cpu: 4}}"));
        group.proxy.await_doom();
        old.signal("STOP");
        eventually("the other takes over", || is_writer(new));
        new.ok("PUT /v1/workloads/fresh", "{count: 2, requests: {cpu: 4}}");
        group.proxy.release();
        old.signal("CONT");
        caught.join().unwrap().is(503, "cut off before it took effect");
    });
    assert_eq!(
        crate::test_dir::each(&group.agreed("/v1/workloads")["workloads"], "name"),
        ["fresh"]
    );
    old.ok("DELETE /v1/workloads/fresh", "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_that_has_not_heard_of_its_end_confirms_nothing() {
    let group = Group::of(1, "--lease 8s");
    let server = &group.servers[0];
    server.ok("PUT /v1/workloads/w", "{}");
    // Another term, whose holder cannot be reached, while this one's lease still looks good.
    group.database.sql(
        "INSERT INTO billet_terms (id, url, expires_at) VALUES ('other', '', now() + interval '1 hour');
         UPDATE billet_log SET term = 'other'",
    );
    // It changes nothing in what this server remembers, which is no longer to be trusted.
    server.send("PUT /v1/workloads/w", "{}").is(503, "");
    assert_eq!(group.database.sql("SELECT head FROM billet_log"), server.revision().to_string());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_is_cut_off_is_answered_by_what_became_of_it() {
    let group = Group::of(1, "");
    let server = &group.servers[0];
    for (fate, status, found) in
        [(Fate::Lost, 503, 404), (Fate::Unanswered, 200, 200), (Fate::Late, 503, 404)]
    {
        group.proxy.doom_next_commit(fate);
        server.send(&format!("PUT /v1/workloads/{fate:?}"), "{}").is(status, "");
        await_writes(server);
        server.send(&format!("GET /v1/workloads/{fate:?}"), "").is(found, "");
    }

    // With no way to find out, it says so, and learns the truth when the database is back.
    group.proxy.doom_next_commit(Fate::Held);
    std::thread::scope(|scope| {
        let caught = scope.spawn(|| server.send("PUT /v1/workloads/doubted", "{}"));
        group.proxy.await_doom();
        group.proxy.set_silent(true);
        group.proxy.release();
        eventually("it took effect", || {
            group.database.sql("SELECT count(*) FROM billet_entries WHERE body LIKE '%doubted%'")
                == "1"
        });
        caught.join().unwrap().is(504, "may or may not");
    });
    group.proxy.set_silent(false);
    await_writes(server);
    server.get("/v1/workloads/doubted");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn while_the_database_is_away_queries_say_how_old_they_are_and_writes_are_refused() {
    let group = Group::of(2, "--lease 2s");
    let outages: [[&dyn Fn(); 2]; 2] = [
        [&|| group.database.crash(), &|| group.database.boot()],
        [&|| group.proxy.set_silent(true), &|| group.proxy.set_silent(false)],
    ];
    for [begin, end] in outages {
        let revision = group.agreed("/healthz")["revision"].as_u64().unwrap();
        begin();
        for server in &group.servers {
            eventually("it notices", || server.get("/v1/servers")["outage"].is_string());
            eventually("its state ages", || {
                server
                    .send("GET /readyz", "")
                    .is(200, "")
                    .header("billet-state-age")
                    .parse::<f64>()
                    .unwrap()
                    > 2.5
            });
            assert!(
                server.ask()["warnings"][0]
                    .as_str()
                    .unwrap()
                    .ends_with("s old: the database is away")
            );
            server.send("PUT /v1/workloads/refused", "{}").is(503, "the database is away");
            server.send("PUT /v1/policies/default", BY_HEAT).is(503, "the database is away");
            server.send("GET /v1/decisions", "").is(503, "the database is away");
            server
                .send(&format!("GET /v1/nodes?min_revision={}", revision + 1), "")
                .is(503, "has not caught up");
            server
                .send("POST /v1/metrics", "samples: [{node: idle, metrics: {temp: 140}}]")
                .is(200, "only this server");
            assert_eq!(server.winner(), "cold");
        }
        end();
        group.servers.iter().for_each(await_writes);
        group.servers[1].ok("PUT /v1/workloads/after", format!("labels: {{at: {revision}}}"));
        eventually("the warning goes", || {
            group.servers.iter().all(|it| it.ask()["warnings"] == json!([]))
        });
    }
    assert_eq!(group.agreed("/v1/workloads")["workloads"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_has_lost_commits_is_followed_and_not_built_on_from_memory() {
    let group = Group::of(2, "--lease 2s");
    let (writer, follower) = (&group.servers[group.writer()], &group.servers[1 - group.writer()]);
    let lost = writer.ok("PUT /v1/workloads/lost", "count: 0")["revision"].clone();
    group.agreed("/v1/workloads/lost");
    // The follower sleeps through it, and wakes to a log that is as long as it remembers.
    follower.signal("STOP");
    group.database.sql(&format!(
        "DELETE FROM billet_entries WHERE revision = {lost}; UPDATE billet_log SET head = head - 1"
    ));
    eventually("the writer forgets it", || writer.send("GET /v1/workloads/lost", "").status == 404);
    eventually("it writes again", || {
        writer.send("PUT /v1/workloads/kept", "count: 0").status == 200
    });
    follower.signal("CONT");
    assert_eq!(
        crate::test_dir::each(&group.agreed("/v1/workloads")["workloads"], "name"),
        ["kept"]
    );
    assert!(follower.test_dir.read("log").contains("the database has lost revision"));
}
