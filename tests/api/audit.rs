//! Who changed what, and who was refused.

use serde_json::{Value, json};

use crate::server::{Api, BY_HEAT, FLEET, Server};
use crate::test_dir::TestDir;

const TOKENS: &str = "tokens:
  - {name: deploys, roles: [submit], queues: [default], token: secret-for-submit-0}
  - {name: oncall, roles: [admin], token: secret-for-admin-0}";

/// A server, and its API as `deploys` and as `oncall`.
fn guarded() -> (Server, Api, Api) {
    let test_dir = TestDir::new().with("fleet.yaml", FLEET).with("tokens.yaml", TOKENS);
    let server = Server::on(test_dir, "fleet.yaml --tokens tokens.yaml");
    let deploys = server.with("authorization", "Bearer secret-for-submit-0");
    let oncall = server.with("authorization", "Bearer secret-for-admin-0");
    (server, deploys, oncall)
}

/// The trail in words, oldest first.
fn trail(api: &Api, query: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let mut lines = Vec::new();
    for record in api.get(&format!("/v1/audit?{query}"))["records"].as_array().unwrap() {
        let mut line = ["by", "action", "kind", "name"].map(|field| text(&record[field])).join(" ");
        for change in record["changes"].as_array().into_iter().flatten() {
            let [field, from, to] = ["field", "from", "to"].map(|field| text(&change[field]));
            line += &format!(" {field}:{from}>{to}");
        }
        lines.insert(0, line.trim().to_owned());
    }
    lines
}

#[test]
fn each_change_is_recorded_with_its_author_and_nothing_else_is() {
    let (_server, deploys, oncall) = guarded();
    deploys.ok("PUT /v1/workloads/web", "{count: 2}");
    deploys.ok("PUT /v1/workloads/web", "{count: 2}");
    deploys.ok("PATCH /v1/workloads/web", "{count: 3, labels: {app: shop}}");
    deploys.send("PATCH /v1/workloads/web", "{count: -1}").is(400, "");
    deploys.ok("DELETE /v1/workloads/web", "");
    oncall.ok("PATCH /v1/nodes/cold", "{eligible: false}");
    oncall.ok("PATCH /v1/nodes/cold", "{metrics: {temp: 41}}");
    oncall.ok("PUT /v1/policies/default", BY_HEAT);
    oncall.ok("POST /v1/policies/default/rollback", "");
    oncall.ok("PUT /v1/queues/team", "{}");
    oncall.ok("PATCH /v1/queues/team", "{limit: {cpu: 2}}");
    let mirrored = "allocations: [{workload: old, node: idle, requests: {cpu: 1}}]";
    oncall.ok("PUT /v1/sources/legacy/allocations", mirrored);
    oncall.ok("POST /v1/pause", "");

    assert_eq!(
        trail(&oncall, "by=deploys"),
        [
            "deploys create workload web",
            "deploys update workload web count:2>3 labels.app:->shop",
            "deploys delete workload web",
        ]
    );
    assert_eq!(
        trail(&deploys, "by=oncall"),
        [
            "oncall update node cold eligible:true>false",
            "oncall apply policy default version:1>2",
            "oncall roll_back policy default version:2>3",
            "oncall create queue team",
            "oncall update queue team limit.cpu:->2",
            "oncall update source legacy",
            "oncall pause server",
        ]
    );
    assert_eq!(trail(&oncall, "kind=node&name=idle"), ["billet create node idle"]);
    assert_eq!(trail(&oncall, "action=delete&until=2020-01-01T00:00:00Z"), [""; 0]);

    let next = oncall.get("/v1/audit?limit=2")["next"].take();
    let second_page = trail(&oncall, &format!("limit=1&after={}", next.as_str().unwrap()));
    assert_eq!(second_page, ["oncall update queue team limit.cpu:->2"]);
    oncall.send("GET /v1/audit?after=7", "").is(400, "the next of an earlier page");
}

#[test]
fn the_trail_outlasts_a_restart_and_a_restore_on_either_server() {
    let mut server = Server::start("");
    server.ok("PUT /v1/workloads/before", "{}");
    server.ok("DELETE /v1/workloads/before", "");
    let backup = server.send("GET /v1/backup", "").text;
    server.ok("PUT /v1/workloads/since", "{}");
    server.ok("POST /v1/restore?force", &backup);
    server.crash_and_restart();
    let backed_up = ["local create workload before", "local delete workload before"];
    let rest = ["local create workload since", "local restore server"];
    assert_eq!(trail(&server, "by=local"), [backed_up, rest].concat());

    let other = Server::on(TestDir::new(), "");
    other.ok("POST /v1/restore", &backup);
    assert_eq!(trail(&other, "kind=workload"), backed_up);
    let listed = other.run("audit --action delete --since 1h").exits(0).says("before").stdout;
    assert_eq!(listed.lines().count(), 2, "{listed}");
}

#[test]
fn a_caller_learns_its_roles_and_a_refusal_is_logged_without_the_secret() {
    let (server, deploys, _) = guarded();
    let own =
        json!({"name": "deploys", "roles": ["submit"], "queues": ["default"], "tokens": true});
    assert_eq!(deploys.get("/v1/whoami"), own);
    assert_eq!(Server::start("").get("/v1/whoami")["roles"], json!(["admin"]));

    deploys.send("POST /v1/pause", "").is(403, "lacks the role admin");
    let stranger = server.with("authorization", "Bearer secret-for-nobody-0");
    for _ in 0..100 {
        stranger.send("GET /v1/nodes", "").is(401, "token");
    }
    let log = server.test_dir.read("log");
    let refusals: Vec<&str> = log.lines().filter(|line| line.contains("refused a token")).collect();
    assert!(refusals[0].contains("deploys") && refusals[0].contains("/v1/pause"), "{log}");
    assert!(refusals[1].contains("127.0.0.1") && refusals.len() < 100, "{log}");
    assert!(!log.contains("secret-for"), "{log}");
}
