//! Certificates as OpenSSL's command line makes them, tried with Billet and with psql.

use std::process::Command;

use crate::postgres::Postgres;
use crate::server::Server;
use crate::test_dir::TestDir;

fn openssl(test_dir: &TestDir, line: &str) -> String {
    let output =
        Command::new("openssl").args(line.split(' ')).current_dir(test_dir.path("")).output();
    let output = output.expect("openssl is installed");
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// `root` and `named` are self-signed authorities. `old` and `client` are of version 1, from `root`.
fn certificates() -> TestDir {
    let test_dir = TestDir::new();
    let request = |name: &str, common_name: &str, rest: &str| {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
        openssl(&test_dir, &format!("req -new {key} -subj /CN={common_name} {rest}"));
    };
    request("root", "localhost", "-x509 -out root.crt");
    request("named", "named", "-x509 -addext subjectAltName=DNS:localhost -out named.crt");
    request("twin", "localhost", "-x509 -out twin.crt");
    for (name, common_name) in [("old", "db"), ("client", "billet")] {
        request(name, common_name, "-out request");
        openssl(
            &test_dir,
            &format!("x509 -req -in request -CA root.crt -CAkey root.key -out {name}.crt"),
        );
        assert!(openssl(&test_dir, &format!("x509 -text -in {name}.crt")).contains("Version: 1"));
    }
    test_dir
}

/// Each case is a query, whether psql gets in with it, and Billet's refusal if there is one.
fn check(own: &str, settings: &str, login: &str, cases: &[(&str, bool, Option<&str>)]) {
    let files = certificates();
    let access =
        format!("host all postgres 127.0.0.1/32 trust\nhostssl all billet 127.0.0.1/32 {login}");
    let database = Postgres::with(
        &format!("ssl = on\nssl_ca_file = 'root.crt'\n{settings}"),
        &[
            ("server.crt", &files.read(&format!("{own}.crt"))),
            ("server.key", &files.read(&format!("{own}.key"))),
            ("root.crt", &files.read("root.crt")),
            ("pg_hba.conf", &access),
        ],
    );
    for &(query, admits_psql, refusal) in cases {
        let query = query.replace("./", files.path("").to_str().unwrap());
        let url = format!(
            "postgres://billet@localhost:{}/billet?hostaddr=127.0.0.1&{query}",
            database.port
        );
        assert_eq!(database.admits_psql(&url, &files.path("")), admits_psql, "psql {url}");
        match refusal {
            Some(text) => {
                TestDir::new()
                    .run(&format!("serve --listen 127.0.0.1:0 --store {url}"))
                    .exits(1)
                    .says(text);
            }
            None => {
                let mut server = Server::on(TestDir::new(), &format!("--store {url}"));
                assert_eq!(server.terminate(), Some(0));
            }
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_self_signed_authority_may_be_the_databases_own_certificate() {
    check(
        "root",
        "",
        "trust",
        &[
            ("sslmode=verify-ca&sslrootcert=./root.crt", true, None),
            ("sslmode=verify-ca&sslrootcert=./twin.crt", false, Some("that very certificate")),
            (
                "sslmode=verify-full&sslrootcert=./root.crt",
                true,
                Some("only subjectAltName counts"),
            ),
        ],
    );
    check("named", "", "trust", &[("sslmode=verify-full&sslrootcert=./named.crt", true, None)]);
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_version_1_certificate_works_unless_its_issuer_must_be_checked() {
    for settings in ["", "ssl_max_protocol_version = 'TLSv1.2'"] {
        check(
            "old",
            settings,
            "trust",
            &[
                ("sslmode=prefer", true, None),
                ("sslmode=require", true, None),
                (
                    "sslmode=verify-ca&sslrootcert=./root.crt",
                    true,
                    Some("Issue it again with a subjectAltName"),
                ),
            ],
        );
    }
    let as_client = "sslmode=require&sslcert=./client.crt&sslkey=./client.key";
    check("named", "", "cert", &[(as_client, true, None)]);
}
