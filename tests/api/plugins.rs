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
        server.desk.write("mine.wasm", component);
        server
            .desk
            .pipe("policy check - fleet.yaml", "scorers: [{plugin: ./mine.wasm}]")
            .exits(2)
            .says(when);
    }
}
