//! Policies that extend others on a server, and the plugins that they carry with them.

use billet_fixtures::Fixture;
use serde_json::{Value, json};

use crate::server::{BY_HEAT, FLEET, Server, eventually};
use crate::test_dir::{TestDir, each};

fn component(score: u32) -> Vec<u8> {
    Fixture { each: &format!("(f64.const {score})"), ..Fixture::default() }.build()
}

fn plugins_of(server: &Server, policy: &str) -> String {
    each(&server.get(&format!("/v1/policies/{policy}"))["policy"]["scorers"], "plugin").join(" ")
}

fn digest(server: &Server, path: &str) -> Value {
    server.get(path)["digest"].take()
}

#[test]
fn a_version_keeps_the_base_and_the_components_that_it_was_activated_with() {
    let mut server = Server::start("");
    let first = server.ok("PUT /v1/plugins/own", component(1))["digest"].take();
    server.ok("PUT /v1/policies/base", "scorers: [{plugin: own}, {plugin: load}]");
    server.ok("PUT /v1/plugins/own", component(2));
    let team = "{extends: base, scorers: [{name: load, drop: true}, {plugin: thermal}]}";
    assert_eq!(server.ok("PUT /v1/policies/team", team)["extends"], "base@1");

    server.ok("PUT /v1/policies/base", "scorers: [{plugin: binpack}, {plugin: load}]");
    server.crash_and_restart();
    let stored = server.get("/v1/policies/team");
    assert_eq!((&stored["extends"], &stored["plugins"]["own"]), (&json!("base@1"), &first));
    assert_eq!(plugins_of(&server, "team"), "own thermal");

    assert_eq!(server.ok("PUT /v1/policies/team", team)["extends"], "base@2");
    assert_eq!(plugins_of(&server, "team"), "binpack thermal");
    server.ok("DELETE /v1/policies/base", "");
    assert_eq!(server.ok("POST /v1/policies/team/rollback", "")["extends"], "base@1");
    server.send("PUT /v1/policies/team", team).is(422, "cannot extend \"base\"");
}

#[test]
fn a_policy_that_extends_its_own_name_does_not_pile_up() {
    let server = Server::start("");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    let with = |scorer: &str| {
        server.ok("PUT /v1/policies/default", format!("{{extends: default, scorers: [{scorer}]}}"))
    };
    assert_eq!(with("{plugin: load}")["version"], 3);
    assert_eq!(with("{plugin: load}")["version"], 3);
    let advice = "\"load\" is left out, since this builds on default@2 again; to keep it, write \
                  extends: default@3";
    let change = "{extends: default, scorers: [{name: load, weight: 2}]}";
    server.send("PUT /v1/policies/default", change).is(422, advice);
    let reply = with("{plugin: binpack}");
    assert_eq!(reply["extends"], "default@2");
    assert!(reply["warnings"][0].as_str().unwrap().ends_with(advice), "{reply}");
    assert_eq!(plugins_of(&server, "default"), "thermal binpack");

    server.test_dir.write("next.yaml", "{extends: default, scorers: [{plugin: spread}]}");
    let shown = server.run("policy show next.yaml --json").exits(0).json();
    assert_eq!(each(&shown["scorers"], "plugin"), ["thermal", "spread"]);

    // The base outlives the limit on versions.
    for weight in 2..=105 {
        with(&format!("{{name: thermal, weight: {weight}}}"));
    }
    let versions = server.get("/v1/policies/default/versions")["versions"].take();
    assert_eq!((versions.as_array().unwrap().len(), &versions[99]["version"]), (100, &json!(2)));
}

#[test]
fn what_show_prints_gives_the_same_policy_when_it_is_applied() {
    let test_dir = TestDir::new()
        .with("fleet.yaml", FLEET)
        .with("policies/own.wasm", component(1))
        .with("policies/default.yaml", "{extends: batch, scorers: [{plugin: ./own.wasm}]}");
    let server = Server::on(test_dir, "fleet.yaml --policy policies");
    let first = digest(&server, "/v1/policies/default");
    server.ok("PUT /v1/policies/default", BY_HEAT);
    server.ok("PUT /v1/policies/default/shadow", "extends: default@1");
    for (name, copy) in [("default@1", "a"), ("default@shadow", "b")] {
        server
            .test_dir
            .write("shown.yaml", server.run(&format!("policy show {name}")).exits(0).stdout);
        server.run(&format!("policy apply shown.yaml --name {copy}")).exits(0);
        assert_eq!(digest(&server, &format!("/v1/policies/{copy}")), first);
    }
    assert_eq!(server.run("policy show").stdout, "scorers:\n- plugin: thermal\n");
    server.run("policy show preset:default").says("headroom");
    server.run("policy show default@9").exits(2).says("there is no policy, version");
}

#[test]
fn a_watched_file_follows_the_file_that_it_extends_but_not_a_stored_policy() {
    let test_dir = TestDir::new()
        .with("policies/a.yaml", "{extends: default, scorers: [{plugin: spread}]}")
        .with("policies/default.yaml", BY_HEAT);
    let mut server = Server::on(test_dir, "--policy policies --watch");
    assert_eq!(plugins_of(&server, "a"), "thermal spread");
    server.test_dir.write("policies/default.yaml", "{extends: default, preemption: true}");
    eventually("a has the preset's scorers", || plugins_of(&server, "a").starts_with("load"));

    server.ok("PUT /v1/policies/stored", BY_HEAT);
    server.test_dir.write("policies/a.yaml", "extends: stored");
    eventually("a extends the stored policy", || plugins_of(&server, "a") == "thermal");
    server.ok("PUT /v1/policies/stored", "scorers: []");
    server.crash_and_restart();
    let policy = server.get("/v1/policies/a");
    assert_eq!(policy["extends"], "stored@1");
    assert_eq!(policy["file"]["wanted_digest"], policy["digest"]);
}

#[test]
fn a_promoted_policy_names_plugins_that_exist_and_can_be_downloaded() {
    let server = Server::start("");
    let test_dir = &server.test_dir;
    test_dir.write("next.yaml", "scorers: [{plugin: ./carbon.wasm}]");
    for score in [1, 2] {
        test_dir.write("carbon.wasm", component(score));
        server.run("policy shadow next.yaml").exits(0);
        let before = server.send("GET /v1/plugins/carbon", "");
        server.run("policy promote").exits(0);

        assert_eq!(plugins_of(&server, "default"), "carbon");
        let running = server.get("/v1/policies/default")["plugins"]["carbon"].take();
        assert_ne!(before.json()["digest"], running, "a shadow replaces no upload");
        assert_eq!(digest(&server, "/v1/plugins/carbon"), running);
        for name in ["carbon", running.as_str().unwrap()] {
            server.run(&format!("plugin pull {name} --out got.wasm")).exits(0);
            assert_eq!(std::fs::read(test_dir.path("got.wasm")).unwrap(), component(score));
        }
    }

    server.run("policy shadow next.yaml").exits(0);
    let newer = server.ok("PUT /v1/plugins/carbon", component(3))["digest"].take();
    server.run("policy promote").exits(0);
    assert_eq!(digest(&server, "/v1/plugins/carbon"), newer);
    server.run("plugin pull carbon").exits(2).says("carbon.wasm holds something else");
    server.run("plugin pull coal").exits(2).says("coal");
}
