//! Stores and backups that earlier versions wrote. The files in `tests/compat` are never rebuilt.

use serde_json::Value;

use crate::desk::{Desk, checkout};
use crate::postgres::Postgres;
use crate::server::Server;

fn kept(name: &str) -> Vec<u8> {
    std::fs::read(checkout().join("tests/compat/format-1").join(name)).unwrap()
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

/// `expected` has what the server that wrote it answered, by path.
fn holds_all(server: &Server, expected: &str) {
    let mut expected: serde_json::Map<_, _> = serde_json::from_slice(&kept(expected)).unwrap();
    assert!(expected.len() > 5);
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
fn a_sqlite_store_of_format_1_opens_whole() {
    holds_all(
        &Server::on(Desk::new().with("billet-data/billet.db", kept("billet.db")), ""),
        "sqlite.json",
    );
}

#[test]
fn a_backup_of_format_1_is_restored_whole() {
    let server = Server::on(Desk::new(), "");
    server.ok("POST /v1/restore", kept("backup.jsonl"));
    holds_all(&server, "sqlite.json");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgresql_store_of_format_1_opens_whole() {
    let database = Postgres::start();
    database.sql(str::from_utf8(&kept("postgres.sql")).unwrap());
    holds_all(&Server::on(Desk::new(), &format!("--store {}", database.url())), "postgres.json");
}
