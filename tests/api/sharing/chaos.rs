//! Clients keep three servers busy while a seeded script breaks things. `BILLET_SEED` picks another script.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::Group;
use super::checker::{Asked, CORES, Call, Told, faults};
use super::proxy::Fate;
use crate::server::{Api, eventually};

const CLIENTS: u64 = 6;
/// They ask for more than the nodes have, so that every commit competes for room.
const WORKLOADS: u64 = 16;
const NODES: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWriter,
    KillFollower,
    StopWriter,
    PauseWriter,
    PauseFollower,
    PauseWriterInMidCommit,
    CrashDatabase,
    SilenceDatabase,
    Commit(Fate),
}

#[derive(Default)]
struct Clients {
    servers: Mutex<Vec<Api>>,
    calls: Mutex<Vec<Call>>,
    marks: AtomicU64,
    /// The last revision that one of them was told of.
    known: AtomicU64,
    stop: AtomicBool,
}

/// Stops the clients even if the script panics.
struct Stopper<'a>(&'a Clients);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.stop.store(true, SeqCst);
    }
}

impl Clients {
    fn call(&self, rng: &mut Rng) {
        let server = rng.choice(self.servers.lock().unwrap().iter()).unwrap().clone();
        let (mark, after, number) =
            (self.marks.fetch_add(1, SeqCst) + 2, self.known.load(SeqCst), rng.u64(..WORKLOADS));
        let name = format!("w{number}");
        let (line, body, asked) = match rng.u32(..10) {
            0..4 => {
                let body = json!({"count": rng.u32(1..5), "requests": {"cpu": 1 + number % 3}, "labels": {"mark": mark}});
                (format!("PUT /v1/workloads/{name}"), body.to_string(), Asked::Declare { mark })
            }
            4..6 => (format!("DELETE /v1/workloads/{name}"), String::new(), Asked::Delete { name }),
            6 => {
                let body = json!({"scorers": [{"plugin": rng.choice(["binpack", "headroom"]), "weight": mark}]});
                (
                    "PUT /v1/policies/default?force".to_owned(),
                    body.to_string(),
                    Asked::Swap { mark },
                )
            }
            _ => (format!("GET /v1/allocations?min_revision={after}"), String::new(), Asked::List),
        };
        let told = match server.attempt(&line, body) {
            Ok(reply) if reply.status == 200 => {
                self.known.fetch_max(reply.json()["revision"].as_u64().unwrap(), SeqCst);
                Told::Done(reply.json())
            }
            Ok(reply) if reply.status != 504 => {
                assert!([404, 409, 503].contains(&reply.status), "{line}: {}", reply.text);
                Told::Refused {
                    status: reply.status,
                    revision: reply.header("billet-revision").parse().unwrap(),
                }
            }
            _ => Told::Unknown,
        };
        self.calls.lock().unwrap().push(Call { asked, after, told });
        std::thread::sleep(Duration::from_millis(rng.u64(..40)));
    }

    #[track_caller]
    fn await_progress(&self, group: &Group) {
        *self.servers.lock().unwrap() = group.servers.iter().map(|it| it.api.clone()).collect();
        let before = self.known.load(SeqCst);
        eventually("commits flow", || self.known.load(SeqCst) > before + 15);
    }
}

fn inflict(fault: Fault, group: &mut Group, rng: &mut Rng) {
    let writer = group.writer();
    let follower = (writer + rng.usize(1..3)) % 3;
    // Shorter than the lease, or well past it.
    let mut linger = || std::thread::sleep(Duration::from_millis(rng.u64(300..5000)));
    match fault {
        Fault::KillWriter => group.servers[writer].crash_and_restart(),
        Fault::KillFollower => group.servers[follower].crash_and_restart(),
        Fault::StopWriter => {
            assert_eq!(group.servers[writer].terminate(), Some(0));
            group.servers[writer].crash_and_restart();
        }
        Fault::PauseWriter | Fault::PauseFollower | Fault::PauseWriterInMidCommit => {
            if let Fault::PauseWriterInMidCommit = fault {
                group.proxy.doom_next_commit(Fate::Held);
                group.proxy.await_doom();
            }
            let server =
                &group.servers[if let Fault::PauseFollower = fault { follower } else { writer }];
            server.signal("STOP");
            linger();
            group.proxy.release();
            server.signal("CONT");
        }
        Fault::CrashDatabase => {
            group.database.crash();
            linger();
            group.database.boot();
        }
        Fault::SilenceDatabase => {
            group.proxy.set_silent(true);
            linger();
            group.proxy.set_silent(false);
        }
        Fault::Commit(fate) => {
            group.proxy.doom_next_commit(fate);
            group.proxy.await_doom();
        }
    }
}

/// Returns what the checker finds.
fn run(script: &[Fault], rng: &mut Rng) -> Vec<String> {
    let (mut group, clients) = (Group::of(0, "--lease 2s"), Clients::default());
    (0..3).for_each(|_| group.add(""));
    let nodes: Vec<_> = (0..NODES)
        .map(|it| json!({"name": format!("n{it}"), "capacity": {"cpu": CORES}}))
        .collect();
    group.servers[0].ok("POST /v1/nodes", json!({"nodes": nodes}).to_string());
    clients.servers.lock().unwrap().push(group.servers[0].api.clone());
    std::thread::scope(|scope| {
        let _stopper = Stopper(&clients);
        for (mut rng, clients) in (0..CLIENTS).map(|_| (rng.fork(), &clients)) {
            scope.spawn(move || {
                while !clients.stop.load(SeqCst) {
                    clients.call(&mut rng);
                }
            });
        }
        clients.await_progress(&group);
        for &fault in script {
            println!("{fault:?}");
            inflict(fault, &mut group, rng);
            clients.await_progress(&group);
        }
    });

    let (mut log, mut ends) = (Vec::<Value>::new(), Vec::new());
    eventually("all is quiet", || {
        let lines = group.servers[0].stream("/v1/events?after=0&follow=false");
        log =
            lines.filter_map(|it| serde_json::from_str(it.strip_prefix("data: ")?).ok()).collect();
        ends = group.servers.iter().map(|it| it.get("/v1/allocations")).collect();
        ends.iter().all(|it| it["revision"] == log.len())
    });
    for path in ["/v1/fleet", "/v1/workloads", "/v1/policies/default/versions", "/v1/profiles"] {
        group.agreed(path);
    }
    let calls = clients.calls.into_inner().unwrap();
    let unknown = calls.iter().filter(|it| matches!(it.told, Told::Unknown)).count();
    let terms = group.database.sql("SELECT count(*) FROM billet_terms");
    println!(
        "{} calls, {unknown} with no known outcome; {} commits in {terms} terms",
        calls.len(),
        log.len()
    );
    faults(&calls, &log, &ends.iter().map(|it| it["allocations"].clone()).collect::<Vec<_>>())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_fault_loses_a_write_overbooks_a_node_or_parts_the_servers() {
    use Fault::*;
    let seed = std::env::var("BILLET_SEED").map_or(1, |it| it.parse().unwrap());
    let kinds = [
        KillWriter,
        KillFollower,
        StopWriter,
        PauseWriter,
        PauseFollower,
        PauseWriterInMidCommit,
        CrashDatabase,
        SilenceDatabase,
        Commit(Fate::Lost),
        Commit(Fate::Unanswered),
        Commit(Fate::Late),
    ];
    let (mut rng, mut script) = (Rng::with_seed(seed), kinds.repeat(2));
    rng.shuffle(&mut script);
    assert_eq!(run(&script, &mut rng), [""; 0], "seed {seed}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_checker_catches_a_commit_that_was_confirmed_but_not_made() {
    // A commit of the server's own pass is confirmed to no client, so one alone might not show.
    let found = run(&[Fault::Commit(Fate::Faked); 5], &mut Rng::with_seed(1));
    assert!(found.iter().any(|it| it.starts_with("lost")), "{found:?}");
}
