//! A disk that is full, and files that are not what was written.

use std::fs;

use crate::server::Server;
use crate::test_dir::{TestDir, each};

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_the_write_and_nothing_else() {
    let mut server = Server::start("--log error");
    let limit = |bytes| {
        let limits = Some((bytes, rlimit::INFINITY));
        rlimit::prlimit(server.id() as i32, rlimit::Resource::FSIZE, limits, None).unwrap();
    };
    server.ok("PUT /v1/workloads/before", "{}");
    let (revision, fleet) = (server.revision(), server.get("/v1/fleet"));
    // Room for the start of the commit, but not for its end.
    limit(fs::metadata(server.test_dir.path("billet-data/billet.db-wal")).unwrap().len() + 10_000);
    for _ in 0..3 {
        server.send("PUT /v1/workloads/refused", "count: 100").is(503, "the store failed");
    }
    assert_eq!((server.revision(), server.get("/v1/fleet")), (revision, fleet));
    assert_eq!(each(&server.get("/v1/decisions")["decisions"], "workload"), ["before"]);
    assert_eq!(server.winner(), "idle");

    limit(rlimit::INFINITY);
    assert_eq!(server.ok("PUT /v1/workloads/after", "{}")["revision"], revision + 1);
    server.crash_and_restart();
    assert_eq!(each(&server.get("/v1/workloads")["workloads"], "name"), ["after", "before"]);
}

#[test]
fn a_damaged_store_is_reported_every_time_and_never_taken_for_an_empty_one() {
    type Harm = fn(Vec<u8>) -> Option<Vec<u8>>;
    let misspell: Harm = |mut bytes| {
        let places: Vec<_> =
            (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"precious")).collect();
        places.into_iter().for_each(|at| bytes[at] = b'P');
        Some(bytes)
    };
    let halve: Harm = |bytes| Some(bytes[..bytes.len() / 2].to_vec());
    let (delete, empty, zero): (Harm, Harm, Harm) =
        (|_| None, |_| Some(Vec::new()), |bytes| Some(vec![0; bytes.len()]));

    let mut server = Server::start("");
    server.ok("PUT /v1/workloads/precious", "{}");
    let files = |server: &Server| {
        let all = fs::read_dir(server.test_dir.path("billet-data")).unwrap().map(Result::unwrap);
        all.map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap()))
            .collect::<Vec<_>>()
    };
    // After a crash the commits are in the write-ahead log, and after a shutdown in the database itself.
    server.kill();
    let crashed = files(&server);
    server.crash_and_restart();
    server.terminate();
    for (files, victim) in [(crashed, "billet.db-wal"), (files(&server), "billet.db")] {
        for (number, harm) in [misspell, halve, delete, empty, zero].into_iter().enumerate() {
            let test_dir = TestDir::new();
            for (name, bytes) in files.clone() {
                let bytes = if name == victim { harm(bytes) } else { Some(bytes) };
                bytes
                    .into_iter()
                    .for_each(|bytes| test_dir.write(&format!("billet-data/{name}"), bytes));
            }
            println!("{victim}, harm {number}");
            for _ in 0..2 {
                // If it did open, the missing file would stop it with another message.
                test_dir
                    .run("serve --listen 127.0.0.1:0 --kubernetes --kubeconfig none")
                    .exits(1)
                    .says("billet-data: the store is damaged");
            }
        }
    }
}
