//! Pulling from a registry that hands out tokens, redirects and lies. `peers` has a real one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use billet_fixtures::Fixture;
use billet_sandbox::digest;
use serde_json::json;

use crate::server::{FLEET, Server};
use crate::test_dir::TestDir;

/// A status with any further headers, and a body.
type Answer = (String, Vec<u8>);

/// An HTTP server, and the target and `Authorization` of each request that it has had.
struct Mock {
    address: String,
    requests: Arc<Mutex<Vec<(String, String)>>>,
}

fn mock(answer: impl Fn(&str, &str, &str) -> Answer + Send + 'static) -> Mock {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mock = Mock { address: address.clone(), requests: Arc::default() };
    let requests = mock.requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let target = head[0].split(' ').nth(1).unwrap();
            let login = head.iter().find_map(|line| line.strip_prefix("authorization: "));
            requests.lock().unwrap().push((target.to_owned(), login.unwrap_or("").to_owned()));
            let (status, body) = answer(&address, target, login.unwrap_or(""));
            let length = body.len();
            _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
            );
            _ = stream.write_all(&body);
        }
    });
    mock
}

fn ok(body: impl Into<Vec<u8>>) -> Answer {
    ("200 OK".to_owned(), body.into())
}

fn manifest(media_type: &str, size: usize) -> String {
    let layer = json!({"mediaType": media_type, "digest": digest(&component()), "size": size});
    json!({"schemaVersion": 2, "layers": [layer]}).to_string()
}

fn component() -> Vec<u8> {
    Fixture::default().build()
}

fn server_allowing(scope: &str) -> Server {
    let login = json!({"auths": {scope.split('/').next().unwrap(): {"username": "ops", "password": "pw", "auth": "b3BzOnB3"}}});
    let test_dir = TestDir::new().with("fleet.yaml", FLEET).with("config.json", login.to_string());
    let folder = test_dir.path("").display().to_string();
    let flags = format!("fleet.yaml --allow-registry {scope}");
    Server::with_env(test_dir, &flags, &[("DOCKER_CONFIG", &folder)])
}

fn policy(reference: &str) -> String {
    json!({"scorers": [{"plugin": format!("oci://{reference}")}]}).to_string()
}

#[test]
fn a_login_is_traded_for_a_token_that_goes_to_the_registry_alone() {
    let store = mock(|_, _, _| ok(component()));
    let blobs = store.address.clone();
    let registry = mock(move |own, target, login| match (target, login) {
        (token, "Basic b3BzOnB3") if token.starts_with("/token?") => ok(r#"{"token": "t0"}"#),
        ("/v2/ops/carbon/manifests/1.2", "Bearer t0") => ok(manifest("application/wasm", 9)),
        (_, "Bearer t0") => (format!("307 Go\r\nLocation: http://{blobs}/signed"), Vec::new()),
        _ => {
            let challenge = format!("Bearer realm=\"http://{own}/token\",service=\"mock\"");
            (format!("401 No\r\nWWW-Authenticate: {challenge}"), Vec::new())
        }
    });
    let address = &registry.address;
    let mut server = server_allowing(&format!("{address}/ops"));
    server.ok("PUT /v1/policies/default", policy(&format!("{address}/ops/carbon:1.2")));
    assert_eq!(*store.requests.lock().unwrap(), [("/signed".to_owned(), String::new())]);
    let asked = std::mem::take(&mut *registry.requests.lock().unwrap());
    assert!(
        asked[1].0.replace("%3A", ":").replace("%2F", "/").ends_with("repository:ops/carbon:pull")
    );

    // The version is pinned and stored, so that nothing more needs the registry.
    server.crash_and_restart();
    let stored = server.get("/v1/policies/default");
    let pin = digest(manifest("application/wasm", 9).as_bytes());
    assert_eq!(
        stored["policy"]["scorers"][0]["plugin"],
        format!("oci://{address}/ops/carbon:1.2@{pin}")
    );
    assert_eq!(stored["plugins"], json!({"carbon": digest(&component())}));
    server.ok("PUT /v1/policies/other", "{extends: default, scorers: [{name: carbon, weight: 2}]}");
    assert_eq!(server.winner(), "cold");
    server
        .send("PUT /v1/policies/default", policy(&format!("{address}/opsx/carbon")))
        .is(422, "--allow-registry");
    assert_eq!(*registry.requests.lock().unwrap(), []);
}

#[test]
fn what_a_registry_should_not_send_is_refused_and_the_old_policy_serves_on() {
    let registry = mock(|own, target, _| match target.split('/').nth(2).unwrap() {
        "huge" => ok(manifest("application/wasm", 1 << 40)),
        "image" => ok(manifest("application/vnd.oci.image.layer.v1.tar+gzip", 9)),
        "endless" => ok(vec![b' '; 5 << 20]),
        "page" => ok("<html>"),
        "circle" => (format!("302 Go\r\nLocation: http://{own}{target}"), Vec::new()),
        "astray" => ("302 Go\r\nLocation: file:///dev/null".to_owned(), Vec::new()),
        "missing" => ("404 No".to_owned(), Vec::new()),
        _ if target.contains("/blobs/") => ok("other bytes"),
        _ => ok(manifest("application/wasm", 9)),
    });
    let address = &registry.address;
    let server = server_allowing(address);
    // A pin to a component that the server has does not excuse a pull that fails.
    server.ok("PUT /v1/plugins/own", component());
    for (name, cause) in [
        ("huge", "is over the limit of 67108864"),
        ("image", "it is not a component"),
        ("endless", "sent over the limit"),
        ("page", "is not a manifest"),
        ("circle", "redirects over 5 times"),
        ("astray", "which Billet does not follow"),
        ("missing:1", "has no tag or digest \"1\" in missing"),
        ("altered", "the blob that"),
        (&format!("moved@{}", digest(b"")), "the manifest that"),
    ] {
        let scorer =
            json!({"plugin": format!("oci://{address}/{name}"), "sha256": digest(&component())});
        server
            .send("PUT /v1/policies/default", json!({"scorers": [scorer]}).to_string())
            .is(422, cause);
    }
    assert_eq!(server.ask()["policy"]["version"], 1);
    let closed = Server::start("");
    closed
        .send("PUT /v1/policies/default", policy(&format!("{address}/a")))
        .is(422, "does not pull");
}
