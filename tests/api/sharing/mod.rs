//! Several servers on a real PostgreSQL.

mod certificates;
mod chaos;
mod checker;
mod connecting;
mod failing;
mod following;
mod hosts;
mod proxy;

use serde_json::Value;

use crate::postgres::Postgres;
use crate::server::{FLEET, Server, eventually};
use crate::test_dir::TestDir;
use proxy::Proxy;

pub struct Group {
    servers: Vec<Server>,
    proxy: Proxy,
    database: Postgres,
    flags: String,
}

impl Group {
    /// The first is the writer, and has the nodes of [`FLEET`].
    fn of(count: usize, flags: &str) -> Self {
        let database = Postgres::start();
        let proxy = Proxy::to(database.port);
        let flags = format!("--store postgres://billet@127.0.0.1:{}/billet {flags}", proxy.port);
        let mut group = Self { servers: Vec::new(), proxy, database, flags };
        (0..count).for_each(|_| group.add("fleet.yaml"));
        group
    }

    fn add(&mut self, flags: &str) {
        self.servers.push(Server::on(
            TestDir::new().with("fleet.yaml", FLEET),
            &format!("{} {flags}", self.flags),
        ));
    }

    fn writer(&self) -> usize {
        let mut found = None;
        eventually("there is a writer", || {
            found = self.servers.iter().position(is_writer);
            found.is_some()
        });
        found.unwrap()
    }

    /// What every server has at a path, once they agree.
    #[track_caller]
    fn agreed(&self, path: &str) -> Value {
        let mut seen = Vec::new();
        eventually(&format!("all agree on {path}"), || {
            seen =
                self.servers.iter().map(|it| it.send(&format!("GET {path}"), "").json()).collect();
            seen.iter().all(|it| *it == seen[0])
        });
        seen.remove(0)
    }
}

fn is_writer(server: &Server) -> bool {
    server.get("/v1/servers")["servers"][0]["writer"] == true
}
