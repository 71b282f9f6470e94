//! A real registry that asks for a login, with real `oras` and `cosign`.

use billet_fixtures::Fixture;
use serde_json::{Value, json};

use super::{Peer, command};
use crate::ports::free_port;
use crate::server::{FLEET, Server, eventually};
use crate::test_dir::{Run, TestDir, billet};

/// The user `ops`, with the password `pw`.
const PASSWORDS: &str = "ops:$2b$04$abcdefghijklmnopqrstuuyvPXIbu7xe6/CED2DzX8z6Si09MlzlW\n";

struct Registry {
    test_dir: TestDir,
    address: String,
    peer: Option<Peer>,
}

fn component(score: u32) -> Vec<u8> {
    Fixture { each: &format!("(f64.const {score})"), ..Fixture::default() }.build()
}

impl Registry {
    fn start() -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let settings = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": "data"}},
            "http": {"addr": address},
            "auth": {"htpasswd": {"realm": "test", "path": "passwords"}},
        });
        let test_dir =
            TestDir::new().with("registry.yaml", settings.to_string()).with("passwords", PASSWORDS);
        let peer = Some(Peer::start(&test_dir, "docker-registry serve registry.yaml"));
        eventually("the registry listens", || std::net::TcpStream::connect(&address).is_ok());
        Self { test_dir, address, peer }
    }

    /// Runs a peer's command, in which `@R` stands for the registry.
    fn tool(&self, line: &str) -> Run {
        let mut command = command(&self.test_dir, &line.replace("@R", &self.address));
        // Were a tool to call out after all, the call would end at the registry.
        command.env("COSIGN_PASSWORD", "").env("HTTPS_PROXY", format!("http://{}", self.address));
        Run::of(&mut command, "").exits(0)
    }

    fn billet(&self, line: &str) -> Run {
        let mut command = billet(&self.test_dir.path(""));
        command.args(line.replace("@R", &self.address).split_whitespace());
        Run::of(command.env("DOCKER_CONFIG", self.test_dir.path(".docker")), "")
    }

    /// Pushes a component under a tag, and returns the reply.
    fn push(&self, tag: &str, score: u32) -> Value {
        self.test_dir.write("carbon.wasm", component(score));
        self.billet(&format!("plugin push carbon.wasm oci://@R/ops/carbon:{tag} --json"))
            .exits(0)
            .json()
    }

    /// Without these flags, cosign would call Sigstore's public services.
    fn cosign(&self, verb: &str, key: &str, tag: &str) {
        let offline = "--yes --use-signing-config=false --tlog-upload=false";
        self.tool(&format!("cosign {verb} --key {key}.key {offline} @R/ops/carbon:{tag}"));
    }

    fn policy(&self, tag: &str) -> String {
        format!("scorers: [{{plugin: 'oci://{}/ops/carbon:{tag}'}}]", self.address)
    }
}

#[test]
#[ignore = "needs docker-registry and oras"]
fn oras_and_billet_pull_what_the_other_pushed() {
    let registry = Registry::start();
    let test_dir = &registry.test_dir;
    registry.billet("plugin push thermal oci://@R/ops/heat:1").exits(2).says("docker login");
    registry.tool("oras login --plain-http -u ops -p pw @R");

    let pushed = registry.push("1.2", 1);
    assert_eq!(
        registry.push("again", 1)["reference"].as_str().unwrap().replace("again", "1.2"),
        pushed["reference"]
    );
    registry.tool("oras pull --plain-http --output got @R/ops/carbon:1.2");
    assert_eq!(std::fs::read(test_dir.path("got/carbon.wasm")).unwrap(), component(1));
    let config = registry.tool("oras manifest fetch-config --plain-http @R/ops/carbon:1.2").json();
    assert_eq!((&config["os"], &config["layerDigests"][0]), (&json!("wasip2"), &pushed["digest"]));
    assert_eq!(config["component"]["exports"], json!(["billet:plugin/scorer@1.0.0"]));

    test_dir.write("theirs.wasm", component(7));
    registry.tool("oras push --plain-http @R/ops/carbon:theirs theirs.wasm:application/wasm");
    registry.billet("plugin pull oci://@R/ops/carbon:theirs --out mine.wasm").exits(0);
    assert_eq!(std::fs::read(test_dir.path("mine.wasm")).unwrap(), component(7));
    test_dir.write("p.yaml", registry.policy("theirs"));
    registry.billet("policy check p.yaml").exits(0);
}

#[test]
#[ignore = "needs docker-registry, oras and cosign"]
fn a_server_takes_only_what_cosign_signed_and_then_needs_no_registry() {
    let mut registry = Registry::start();
    registry.tool("oras login --plain-http -u ops -p pw @R");
    for key in ["ours", "theirs"] {
        registry.tool(&format!("cosign generate-key-pair --output-key-prefix {key}"));
    }
    let tags = ["bundle", "legacy", "unsigned", "foreign", "attested", "altered", "copied"];
    let pushed: Vec<Value> =
        tags.iter().zip(1..).map(|(tag, score)| registry.push(tag, score)).collect();
    registry.cosign("sign", "theirs", "bundle");
    registry.cosign("sign", "ours", "bundle");
    registry.cosign("sign --new-bundle-format=false", "ours", "legacy");
    registry.cosign("sign", "theirs", "foreign");
    registry.test_dir.write("scan.json", "{}");
    registry.cosign("attest --predicate scan.json", "ours", "attested");

    registry.cosign("sign", "ours", "altered");
    let hash = &pushed[5]["digest"].as_str().unwrap()["sha256:".len()..];
    let blob = format!("data/docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]);
    assert!(registry.test_dir.path(&blob).exists());
    registry.test_dir.write(&blob, component(9));

    // Real signatures by the right key, but of other plugins.
    let tag_of = |at: usize| {
        pushed[at]["reference"].as_str().unwrap().rsplit('@').next().unwrap().replace(':', "-")
    };
    for (from, ending) in [(0, ""), (1, ".sig")] {
        registry.tool(&format!(
            "oras tag --plain-http @R/ops/carbon:{}{ending} {}{ending}",
            tag_of(from),
            tag_of(6)
        ));
    }

    registry.test_dir.write("huge.wasm", vec![0; (64 << 20) + 1]);
    registry.tool("oras push --plain-http @R/ops/carbon:huge huge.wasm:application/wasm");
    registry.cosign("sign", "ours", "huge");

    let test_dir = TestDir::new()
        .with("fleet.yaml", FLEET)
        .with("ours.pub", registry.test_dir.read("ours.pub"))
        .with("p.yaml", registry.policy("bundle"));
    let flags = format!(
        "fleet.yaml --policy p.yaml --plugin-key ours.pub --allow-registry {}",
        registry.address
    );
    let logins = registry.test_dir.path(".docker").display().to_string();
    let mut server = Server::with_env(test_dir, &flags, &[("DOCKER_CONFIG", &logins)]);
    server.ok("PUT /v1/policies/other", registry.policy("legacy"));
    for (tag, cause) in [
        ("unsigned", "is not signed"),
        ("foreign", "no signature by any of the keys"),
        ("attested", "no signature by any of the keys"),
        ("copied", "no signature by any of the keys"),
        ("altered", "it has been altered"),
        ("huge", "67108865 bytes is over the limit"),
    ] {
        server.send("PUT /v1/policies/default", registry.policy(tag)).is(422, cause);
        assert_eq!(server.ask()["policy"]["version"], 1);
    }
    registry
        .billet("plugin pull oci://@R/ops/carbon:unsigned --plugin-key ours.pub")
        .exits(2)
        .says("not signed");

    registry.peer = None;
    server.crash_and_restart();
    let live = server.get("/v1/policies/default");
    assert_eq!(live["policy"]["scorers"][0]["plugin"], pushed[0]["reference"]);
    assert_eq!(live["file"]["last_error"], Value::Null);
    assert_eq!(server.ask()["placements"][0]["total"], 1.0);
}
