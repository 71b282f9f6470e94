//! Stores and backups that earlier versions wrote. The files in `tests/compat` are never rebuilt.

use serde_json::Value;

use crate::postgres::Postgres;
use crate::server::Server;
use crate::test_dir::{TestDir, checkout};

const FORMATS: [u32; 2] = [1, 2];

fn kept(format: u32, name: &str) -> Vec<u8> {
    std::fs::read(checkout().join(format!("tests/compat/format-{format}/{name}"))).unwrap()
}

/// A later version may add fields, but must show all that the first did.
fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, it)| covers(&now[key], it))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| covers(now, then))
        }
        _ => now == then,
    }
}

/// `expected` has what the server that wrote it answered, by path. `commits` have come since.
fn holds_all(server: &Server, format: u32, expected: &str, commits: u64) {
    let mut expected: serde_json::Map<_, _> =
        serde_json::from_slice(&kept(format, expected)).unwrap();
    assert!(expected.len() > 5);
    for path in ["/v1/allocations", "/v1/pause"] {
        if let Some(revision) = expected[path].get_mut("revision") {
            *revision = (revision.as_u64().unwrap() + commits).into();
        }
    }
    // Built-in plugins come with the binary and not the store, so only their names must last.
    let (plugins, now) = (expected.remove("/v1/plugins").unwrap(), server.get("/v1/plugins"));
    for mut then in plugins["plugins"].as_array().unwrap().clone() {
        if then["builtin"] == true {
            then.as_object_mut().unwrap().remove("digest");
        }
        assert!(now["plugins"].as_array().unwrap().iter().any(|it| covers(it, &then)), "{then}");
    }
    for (path, then) in &expected {
        let now = server.get(path);
        assert!(covers(&now, then), "{path} was {then}, and is {now}");
    }
    assert_eq!(server.ask()["placements"][0]["candidates"][0]["scores"][0]["scorer"], "kept");
    server.ok("POST /v1/policies/default/rollback", "");
    server.ok("PUT /v1/nodes/new", "labels: {zone: a}");
    assert_eq!(server.get("/v1/nodes/new")["metrics"]["carbon"], 5.0);
}

#[test]
fn a_sqlite_store_of_each_format_opens_whole_and_is_marked_as_the_latest() {
    for format in FORMATS {
        let mut server =
            Server::on(TestDir::new().with("billet-data/billet.db", kept(format, "billet.db")), "");
        holds_all(&server, format, "sqlite.json", 0);
        server.kill();
        let store =
            rusqlite::Connection::open(server.test_dir.path("billet-data/billet.db")).unwrap();
        assert_eq!(store.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(2));
    }
}

#[test]
fn a_backup_of_each_format_is_restored_whole() {
    for format in FORMATS {
        let server = Server::on(TestDir::new(), "");
        server.ok("POST /v1/restore", kept(format, "backup.jsonl"));
        // The restore is a commit of its own.
        holds_all(&server, format, "sqlite.json", 1);
    }
}

/// Opens the store in a folder of format 2 and restores its backup. Both must answer as `expected`.
fn folder_holds(folder: &str, expected: &Value) {
    let store = kept(2, &format!("{folder}/billet.db"));
    let flags = "--migration-timeout never";
    let opened = Server::on(TestDir::new().with("billet-data/billet.db", store), flags);
    let restored = Server::on(TestDir::new(), flags);
    restored.ok("POST /v1/restore", kept(2, &format!("{folder}/backup.jsonl")));
    for server in [opened, restored] {
        for (path, then) in expected.as_object().unwrap() {
            let now = server.get(path);
            assert!(covers(&now, then), "{path} was {then}, and is {now}");
        }
    }
}

#[test]
fn queues_their_past_use_and_their_workloads_open_whole() {
    let mut expected: Value = serde_json::from_slice(&kept(2, "queues/answers.json")).unwrap();
    // Its time has passed since, so the first pass makes the reservation anew.
    let waiting = expected["/v1/fleet"]["workloads"][1].as_object_mut().unwrap();
    assert!(waiting.remove("reservation").is_some());
    assert!(waiting.remove("reservation_terms").is_some());
    folder_holds("queues", &expected);
}

#[test]
fn a_plan_under_way_and_the_room_that_it_keeps_open_whole() {
    folder_holds("plans", &serde_json::from_slice(&kept(2, "plans/answers.json")).unwrap());
}

#[test]
fn the_audit_trail_opens_whole() {
    folder_holds("audit", &serde_json::from_slice(&kept(2, "audit/answers.json")).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgresql_store_of_each_format_opens_whole_and_is_marked_as_the_latest() {
    for format in FORMATS {
        let database = Postgres::start();
        database.sql(str::from_utf8(&kept(format, "postgres.sql")).unwrap());
        let server = Server::on(TestDir::new(), &format!("--store {}", database.url()));
        holds_all(&server, format, "postgres.json", 0);
        assert_eq!(database.sql("SELECT format FROM billet_log").trim(), "2");
    }
}
