//! Reaching the database and the writer: addresses, passwords, TLS and tokens.

use rcgen::generate_simple_self_signed;

use super::Group;
use crate::postgres::Postgres;
use crate::server::Server;
use crate::test_dir::TestDir;

#[test]
fn a_store_that_cannot_be_used_is_refused_without_showing_its_password() {
    let base = format!("postgres://u:hunter2@127.0.0.1:{}/db", crate::ports::free_port());
    for (flags, status, message) in [
        (base.clone(), 1, "/db: cannot connect"),
        (format!("{base}?target_session_attrs=primary&client_encoding=utf8"), 1, "cannot connect"),
        (base.replace("//", "/"), 2, "a folder, or a postgres:// URL"),
        (format!("{base}?sslmode=maybe"), 2, "sslmode is disable"),
        (format!("{base}?sslmode=verify-ca"), 2, "needs sslrootcert"),
        (format!("{base}?sslrootcert=none.pem"), 2, "cannot read certificates from none.pem"),
        (format!("{base}?colour=red"), 2, "unknown option `colour`"),
        (base.replace("hunter2", "a@hunter2"), 2, "%40"),
        (base.replace("postgres", "mysql"), 2, "a folder, or a postgres:// URL"),
        ("postgres:///db".to_owned(), 2, "needs a host"),
        (format!("{base} --lease 10ms"), 2, "from 1s to 5m"),
        (format!("{base} --advertise billet-1:7373"), 2, "expected a scheme"),
        ("data --advertise http://127.0.0.1:1".to_owned(), 2, "a store that can be shared"),
    ] {
        let run = TestDir::new()
            .run(&format!("serve --listen 127.0.0.1:0 --store {flags}"))
            .exits(status)
            .says(message);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_checks_what_libpq_checks() {
    let [own, other] =
        [0, 1].map(|_| generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let access =
        "host all postgres 127.0.0.1/32 trust\nhostssl all billet 127.0.0.1/32 scram-sha-256";
    let (certificate, key) = (own.cert.pem(), own.signing_key.serialize_pem());
    let database = Postgres::with(
        "ssl = on",
        &[("server.crt", &certificate), ("server.key", &key), ("pg_hba.conf", access)],
    );
    let test_dir =
        || TestDir::new().with("own.pem", &certificate).with("other.pem", other.cert.pem());
    let url = |host: &str, query: &str| {
        format!(
            "--store postgres://billet:p%40ss?word@{host}:{}/billet?hostaddr=127.0.0.1&{query}",
            database.port
        )
    };

    for store in [
        url("127.0.0.1", ""),
        url("127.0.0.1", "sslmode=require&channel_binding=require"),
        url("127.0.0.1", "sslmode=verify-ca&sslrootcert=own.pem"),
        url("localhost", "sslmode=verify-full&sslrootcert=own.pem"),
    ] {
        let mut server = Server::on(test_dir(), &store);
        server.ok("PUT /v1/nodes/a", "{}");
        assert_eq!(server.terminate(), Some(0));
    }
    for (store, message) in [
        (url("127.0.0.1", "sslmode=disable"), "no encryption"),
        (url("127.0.0.1", "sslmode=verify-full&sslrootcert=own.pem"), "not valid for name"),
        (url("localhost", "sslmode=require&sslrootcert=other.pem"), "invalid peer certificate"),
        (url("localhost", "sslmode=verify-full"), "invalid peer certificate"),
        (url("localhost", "").replace("word", "ward"), "password authentication failed"),
    ] {
        test_dir().run(&format!("serve --listen 127.0.0.1:0 {store}")).exits(1).says(message);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_forwarded_write_goes_over_tls_in_its_callers_name_and_within_its_role() {
    let (group, pair) =
        (Group::of(0, ""), generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let tokens = "tokens: [{name: Zoë, roles: [admin], token: secret-for-admin-0}, {name: r, roles: [read], token: secret-for-read-0}]";
    let start = |flags: &str| {
        let test_dir = TestDir::new()
            .with("cert.pem", pair.cert.pem())
            .with("key.pem", pair.signing_key.serialize_pem());
        let test_dir = test_dir
            .with("tokens", tokens)
            .with("admin", "secret-for-admin-0")
            .with("read", "secret-for-read-0");
        Server::on(
            test_dir.with("p.yaml", crate::server::BY_HEAT),
            &format!("{} --tokens tokens {flags}", group.flags),
        )
    };
    let _writer = start("--tls-cert cert.pem --tls-key key.pem");
    let (follower, distrustful) = (start("--forward-ca cert.pem"), start("--lease 1s"));

    follower.run("policy apply p.yaml --token-file read").exits(1).says("lacks the role admin");
    follower.run("policy apply p.yaml --token-file admin").exits(0);
    follower.run("policy history --token-file read").exits(0).says("Zoë");
    distrustful
        .run("pause --token-file admin")
        .exits(1)
        .says("cannot reach the writer at https://")
        .says("certificate");
    follower
        .with("billet-term", "guess")
        .with("billet-by", "x")
        .send("POST /v1/pause", "")
        .is(421, "not that writer");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_forwarded_write_is_refused_by_a_stranger_at_the_writers_address() {
    let (mut group, stranger) = (Group::of(0, ""), Server::start(""));
    group.add(&format!("--advertise {}", stranger.url));
    group.add("--lease 1s");
    group.servers[1].send("PUT /v1/workloads/w", "{}").is(503, "check its --advertise");
    stranger.send("GET /v1/workloads/w", "").is(404, "");
}
