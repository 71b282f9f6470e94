//! Where a URL says that the database is: several hosts, a socket, or a bare address.

use std::os::unix::fs::PermissionsExt;

use super::Group;
use super::proxy::Proxy;
use crate::conditions::gzip;
use crate::postgres::Postgres;
use crate::server::{FLEET, Server, eventually};
use crate::test_dir::{TestDir, each};

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_fail_over_to_the_second_host_when_the_first_goes_silent() {
    // The time for a login is longer than a check-in waits, and then shorter.
    for query in ["connect_timeout=3", "connect_timeout=1"] {
        let database = Postgres::start();
        let first = Proxy::to(database.port);
        let hosts = format!("127.0.0.1:{},127.0.0.1:{}", first.port, database.port);
        let url = format!("postgres://billet@{hosts}/billet?{query}");
        let start =
            || Server::on(TestDir::new().with("f.yaml", FLEET), &format!("f.yaml --store {url}"));
        let mut servers = vec![start(), start()];
        servers[1].ok("PUT /v1/workloads/before", "{}");

        first.set_silent(true);
        eventually("a write gets through", || {
            servers[1].send("PUT /v1/workloads/after", "{}").status == 200
        });
        servers.push(start());
        for server in &servers {
            eventually("it has both writes", || {
                each(&server.get("/v1/workloads")["workloads"], "name") == ["after", "before"]
            });
        }
        assert!(database.admits_psql(&url, &servers[0].test_dir.path("")));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_are_given_in_all_the_ways_that_psql_takes() {
    let sockets = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&sockets, std::fs::Permissions::from_mode(0o777)).unwrap();
    let folder = sockets.path().to_str().unwrap();
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let database = Postgres::with(
        &format!("ssl = on\nunix_socket_directories = '{folder}'"),
        &[("server.crt", &pair.cert.pem()), ("server.key", &pair.signing_key.serialize_pem())],
    );
    let port = database.port;
    let closed = crate::ports::free_port();
    for rest in [
        format!("/billet?host={folder}&port={port}&sslmode=require"),
        format!("{}:{port}/billet?sslmode=verify-full", folder.replace('/', "%2F")),
        format!("/billet?hostaddr=127.0.0.1&port={port}"),
        format!(":{port}/billet?hostaddr=127.0.0.1&sslmode=require"),
        format!("localhost/billet?port={port}"),
        format!("/billet?host=127.0.0.1,127.0.0.1&port={closed},{port}"),
    ] {
        let url = format!("postgres://billet@{rest}");
        assert!(database.admits_psql(&url, sockets.path()), "{url}");
        let mut server = Server::on(TestDir::new(), &format!("--store {url}"));
        server.ok("PUT /v1/nodes/a", "{}");
        assert_eq!(server.terminate(), Some(0));
    }
    let hosts = format!("127.0.0.1:{port},127.0.0.1:{closed}");
    TestDir::new()
        .run(&format!("serve --listen 127.0.0.1:0 --store postgres://nobody@{hosts}/billet"))
        .exits(1)
        .says(&format!("127.0.0.1:{port}: role \"nobody\" does not exist; 127.0.0.1:{closed}: "));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_passes_on_preconditions_and_gzipped_bodies_and_serves_around_damage() {
    let group = Group::of(2, "");
    let follower = &group.servers[1];
    let created =
        follower.with("content-encoding", "gzip").send("PUT /v1/workloads/w", gzip("count: 2"));
    let tag = created.is(200, "").header("etag").to_owned();
    follower.with("if-none-match", "*").send("PUT /v1/workloads/w", "{}").is(412, "it exists");
    follower.with("if-match", "\"0\"").with("if-match", &tag).ok("PUT /v1/workloads/w", "count: 2");

    group.database.sql("UPDATE billet_decisions SET body = '{' WHERE place = 0");
    let listed = follower.send("GET /v1/decisions", "").is(200, "left out 1 damaged decision");
    assert_eq!(each(&listed.json()["decisions"], "workload"), ["w"]);
    follower.run("backup saved").exits(0).says("left out 1 damaged decision");
}
