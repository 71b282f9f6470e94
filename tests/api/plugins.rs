//! What a server allows an uploaded plugin.

use billet_fixtures::{FIRST_INPUT, Fixture};

use crate::server::Server;

/// A component that no earlier run has left in the cache of compiled code.
fn never_seen() -> Vec<u8> {
    Fixture {
        text: &format!("{:?}", (std::time::SystemTime::now(), std::thread::current().id())),
        ..Fixture::default()
    }
    .build()
}

#[test]
fn compiling_an_upload_is_held_to_its_limits() {
    let mut cases = vec![("--compile-time 0s", "compiling it took over the limit")];
    cases.extend(
        cfg!(target_os = "linux").then_some(("--compile-memory 64Ki", "compiling it crashed")),
    );
    for (flags, cause) in cases {
        let server = Server::start(flags);
        server.send("PUT /v1/plugins/mine", never_seen()).is(422, cause);
        assert_eq!(server.winner(), "idle");
    }
    let (server, whole) = (Server::start(""), never_seen());
    server.send("PUT /v1/plugins/mine", &whole[..whole.len() / 2]).is(422, "damaged or invalid");
    server.ok("PUT /v1/plugins/mine", &whole);
    // With no time to compile, only the cache can accept it.
    Server::start("--compile-time 0s").ok("PUT /v1/plugins/mine", &whole);
}

#[test]
fn a_policy_sets_a_scorers_limits_within_the_ceilings() {
    let server = Server::start("--max-memory 512Mi");
    let hungry = "(drop (memory.grow (i32.const 5000)))";
    server.ok("PUT /v1/plugins/mine", Fixture { configure: hungry, ..Fixture::default() }.build());
    let apply = |limits: &str| {
        server.send(
            "PUT /v1/policies/default",
            format!("scorers: [{{plugin: mine, limits: {{{limits}}}}}]"),
        )
    };
    apply("").is(422, "out of memory (the limit is 256 MiB)");
    apply("memory: 600Mi")
        .is(422, "limits.memory is 629145600 bytes, over the ceiling of 536870912");
    apply("memory: 400Mi, deadline: 1h").is(422, "limits.deadline");
    apply("memory: 400Mi, fuel_per_call: 5").is(422, "out of fuel");
    apply("memory: 400Mi").is(200, "");
    assert_eq!(server.ask()["placements"][0]["total"], 50.0);
}

#[test]
fn a_score_that_depends_on_more_than_its_row_is_caught_at_activation() {
    let server = Server::start("");
    // It keeps the first input that it ever sees, at an address that nothing else uses.
    let remembers = format!(
        "(if (f64.eq (f64.load (i32.const 4096)) (f64.const 0)) (then (f64.store (i32.const 4096) {FIRST_INPUT}))) (f64.load (i32.const 4096))"
    );
    for (each, when) in [
        ("(f64.convert_i32_u (global.get $calls))", "sent again"),
        ("(f64.convert_i32_u (local.get $row))", "reordered"),
        ("(f64.convert_i32_u (local.get $rows))", "split"),
        (&remembers, "sent to a fresh instance"),
    ] {
        let component =
            Fixture { each, input: Some("node.metric.temp"), ..Fixture::default() }.build();
        server.ok("PUT /v1/plugins/mine", &component);
        server
            .send("PUT /v1/policies/default", "scorers: [{plugin: mine}]")
            .is(422, &format!("scored differently when {when}"));
        server.test_dir.write("mine.wasm", component);
        server
            .test_dir
            .pipe("policy check - fleet.yaml", "scorers: [{plugin: ./mine.wasm}]")
            .exits(2)
            .says(when);
    }
}

#[test]
fn a_stored_decision_becomes_a_case_that_outlasts_later_changes() {
    let server = Server::start("");
    server.test_dir.write("plugin.yaml", "{name: mine, lang: rust}");
    server.test_dir.write("mine.wasm", billet_catalog::plugin("policy").unwrap());
    server.test_dir.write("heat/plugin.yaml", "{name: heat, lang: rust}");
    server.test_dir.write("heat/heat.wasm", billet_catalog::plugin("thermal").unwrap());
    server.run("plugin push heat").exits(0).says("Uploaded heat");
    server.ok(
        "PUT /v1/policies/default",
        "scorers: [{plugin: load}, {plugin: heat, name: warmth, config: {limit: 75}}]",
    );
    let answer = server.ok("PUT /v1/workloads/w", "{count: 2, requests: {cpu: 3}}");
    let id = answer["placements"][0]["id"].as_str().unwrap();
    server.ok("POST /v1/metrics", "samples: [{node: cold, metrics: {temp: 90}}]");

    server.run(&format!("plugin case {id} heat")).exits(0);
    let case = server.test_dir.read(&format!("heat/cases/decision-{id}.yaml"));
    assert!(
        case.contains("limit: 75") && case.contains("cold: -40") && case.contains("idle: -70"),
        "{case}"
    );
    server
        .test_dir
        .run("plugin test heat")
        .exits(0)
        .says(&format!("ok    decision {id}: w on idle"));
    server.run(&format!("plugin case {id} heat")).exits(2).says("exists already");

    // A plugin that had no say is asked for the same winner.
    server.run(&format!("plugin case {id}")).exits(0);
    server.test_dir.run("plugin test").exits(1).says("expected idle to win, but cold got 0");
    server.ok("DELETE /v1/workloads/w", "");
    server
        .run(&format!("plugin case {} heat", answer["placements"][1]["id"].as_str().unwrap()))
        .exits(1)
        .says("no longer on the server");
}

#[test]
fn a_hostile_scorer_is_named_while_other_policies_go_on() {
    use billet_fixtures::{FLOOD_LOG, GROW_MEMORY, GROW_TABLE, LOOP, RECURSE, TRAP};
    let server = Server::start("");
    let policy = "scorers: [{plugin: mine, name: villain, limits: {fuel_per_call: 1000000}}]";
    std::thread::scope(|scope| {
        let attacks = scope.spawn(|| {
            let healthy = Fixture::default();
            let mut fixtures = vec![
                Fixture { length: "(i32.const 1)", ..healthy },
                Fixture { length: "(i32.const 3000000)", ..healthy },
                Fixture { each: "(f64.const 300)", ..healthy },
            ];
            for code in [LOOP, FLOOD_LOG, TRAP, RECURSE, GROW_MEMORY, GROW_TABLE] {
                for fixture in
                    [Fixture { start: code, ..healthy }, Fixture { describe: code, ..healthy }]
                {
                    server.send("PUT /v1/plugins/mine", fixture.build()).is(422, "plugin \"mine\"");
                }
                fixtures.extend([
                    Fixture { configure: code, ..healthy },
                    Fixture { score: code, ..healthy },
                    Fixture { explain: code, ..healthy },
                ]);
            }
            for fixture in fixtures {
                server.ok("PUT /v1/plugins/mine", fixture.build());
                server.send("PUT /v1/policies/other", policy).is(422, "scorer \"villain\"");
            }
        });
        while !attacks.is_finished() {
            assert_eq!(
                (server.winner().as_str(), &server.ask()["faults"]),
                ("idle", &serde_json::json!([]))
            );
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    });
}
