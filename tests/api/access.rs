//! Tokens, roles, TLS, and keeping web pages out.

use crate::server::{BY_HEAT, FLEET, Server, eventually};
use crate::test_dir::TestDir;

const TOKENS: &str = "tokens:
  - {name: dashboard, roles: [read], token: secret-for-read-0}
  - {name: agent, roles: [report], token: secret-for-report-0}
  - {name: deploys, roles: [submit], token: secret-for-submit-0}
  - {name: oncall, roles: [admin], token: secret-for-admin-0}";

fn test_dir() -> TestDir {
    TestDir::new().with("fleet.yaml", FLEET).with("tokens.yaml", TOKENS)
}

#[test]
fn every_route_needs_the_role_that_the_spec_gives_it() {
    let server = Server::on(test_dir(), "--tokens tokens.yaml --log debug");
    let (spec, mut guarded) = (server.get("/openapi.json"), 0);
    for (path, methods) in spec["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            // The unknown parameter makes a request that gets in stop there, with 400.
            let line = format!("{} {}?x=1", method.to_uppercase(), path.replace(['{', '}'], ""));
            let Some(needed) =
                operation["description"].as_str().and_then(|text| text.split('`').nth(1))
            else {
                assert!(
                    ["/", "/console/{name}", "/healthz", "/readyz", "/openapi.json"]
                        .contains(&path.as_str()),
                    "{line} is open"
                );
                continue;
            };
            let changes = method != "get"
                && !["/v1/placements", "/v1/why", "/v1/capacity", "/v1/status"]
                    .contains(&path.as_str());
            assert!(!(changes && needed == "read"), "{line}");
            assert_eq!(
                server.send(&line, "").is(401, "token").header("www-authenticate"),
                "Bearer"
            );
            server
                .with("authorization", "Bearer secret-for-nobody-0")
                .send(&line, "")
                .is(401, "token");
            for role in ["read", "report", "submit", "admin"] {
                let allowed =
                    role == needed || role == "admin" || (role, needed) == ("submit", "read");
                server
                    .with("authorization", &format!("Bearer secret-for-{role}-0"))
                    .send(&line, "")
                    .is(if allowed { 400 } else { 403 }, "");
            }
            guarded += 1;
        }
    }
    assert!(
        guarded > 35
            && server.test_dir.read("log").contains("answered")
            && !server.test_dir.read("log").contains("secret-for")
    );
}

#[test]
fn tokens_reload_and_a_policy_change_records_who_made_it() {
    let server = Server::on(test_dir(), "--tokens tokens.yaml");
    let status = |token: &str| {
        server.with("authorization", &format!("Bearer {token}")).send("GET /v1/nodes", "").status
    };
    let admin = server.with("authorization", "Bearer secret-for-admin-0");
    admin.ok("PUT /v1/policies/default", BY_HEAT);
    assert_eq!(admin.get("/v1/policies/default")["by"], "oncall");

    server.test_dir.write("tokens.yaml", "tokens: [secret-for-oops-0]");
    eventually("the bad file is noticed", || {
        server.test_dir.read("log").contains("kept the old tokens")
    });
    assert_eq!(status("secret-for-admin-0"), 200);
    let hash = billet_sandbox::digest(b"secret-for-next-00");
    server.test_dir.write(
        "tokens.yaml",
        format!("tokens: [{{name: next, roles: [read], sha256: {}}}]", &hash[7..]),
    );
    eventually("the new token works", || status("secret-for-next-00") == 200);
    assert!(
        status("secret-for-admin-0") == 401 && !server.test_dir.read("log").contains("secret-for")
    );
}

#[test]
fn without_tokens_it_stays_on_loopback_and_no_web_page_can_drive_it() {
    // The store is a file, so even a broken guard would stop before anything is bound.
    test_dir().run("serve --listen 0.0.0.0:0 --store fleet.yaml").exits(2).says("without --tokens");
    test_dir()
        .with("t.yaml", "tokens: [{name: a, roles: [read], token: short}]")
        .run("serve --tokens t.yaml --store fleet.yaml")
        .exits(2)
        .says("at least 16");

    let server = Server::start("");
    for (header, value) in [
        ("host", "rebound.example"),
        ("host", "localhost.example"),
        ("origin", "https://other.example"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
    ] {
        server.with(header, value).send("PUT /v1/workloads/w", "{}").is(403, "without --tokens");
    }
    server.with("origin", &server.url).ok("PUT /v1/workloads/w", "{}");
    server.with("host", "localhost:7373").get("/v1/nodes");
}

#[test]
fn the_command_line_reaches_it_over_tls_with_a_token() {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let other = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let test_dir = test_dir()
        .with("cert.pem", pair.cert.pem())
        .with("key.pem", pair.signing_key.serialize_pem())
        .with("other.pem", other.cert.pem());
    let server = Server::on(
        test_dir.with("token", "secret-for-read-0\n"),
        "fleet.yaml --tokens tokens.yaml --tls-cert cert.pem --tls-key key.pem",
    );
    assert!(server.url.starts_with("https://"));
    server.run("node list --ca-cert cert.pem --token-file token").exits(0).says("cold");
    server
        .run("node cordon cold --ca-cert cert.pem --token-file token")
        .exits(1)
        .says("lacks the role admin");
    server.run("node list --ca-cert other.pem --token-file token").exits(1).says("certificate");
}
