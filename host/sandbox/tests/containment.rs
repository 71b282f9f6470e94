//! Whatever a plugin does, the call ends, says why, and leaves the host able to go on.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use billet_engine::plugin::{Batch, Column, Plugin};
use billet_fixtures::*;
use billet_sandbox::{COMPONENT_BYTES, Limits, Pool, Sandbox};

const THREE_ROWS: Batch = Batch { rows: 3, columns: Vec::new() };

fn sandbox() -> (Sandbox, Arc<Mutex<Vec<String>>>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let kept = lines.clone();
    let log =
        move |scorer: &str, line: &str| kept.lock().unwrap().push(format!("{scorer}: {line}"));
    (Sandbox::new(None, Arc::new(log)).unwrap(), lines)
}

fn limits() -> Limits {
    Limits { fuel_per_call: 2_000_000, ..Limits::default() }
}

fn configured(sandbox: &Sandbox, fixture: Fixture, limits: Limits) -> Pool {
    sandbox.compile(&fixture.build()).unwrap().configure("probe", "{}", limits).unwrap().1
}

/// Goes through every entry point, and returns the first error.
fn first_error(sandbox: &Sandbox, fixture: Fixture) -> Option<String> {
    let run = || -> Result<(), Box<dyn std::error::Error>> {
        let component = sandbox.compile(&fixture.build())?;
        component.describe("probe", limits())?;
        let (_, plugin) = component.configure("probe", "{}", limits())?;
        plugin.score(&THREE_ROWS)?;
        plugin.explain(&THREE_ROWS)?;
        Ok(())
    };
    run().err().map(|error| error.to_string())
}

#[test]
fn every_misbehaviour_is_stopped_in_every_entry_point() {
    let (sandbox, _) = sandbox();
    let healthy = Fixture::default();
    for (code, cause) in [
        (LOOP, "out of fuel"),
        (FLOOD_LOG, "out of fuel"),
        (TRAP, "trapped"),
        (RECURSE, "out of stack"),
        (GROW_MEMORY, "out of memory (the limit is 256 MiB)"),
        (GROW_TABLE, "a table is over the limit"),
    ] {
        for (fixture, place) in [
            (Fixture { start: code, ..healthy }, "while starting: "),
            (Fixture { describe: code, ..healthy }, "in describe: "),
            (Fixture { configure: code, ..healthy }, "in configure: "),
            (Fixture { score: code, ..healthy }, ""),
            (Fixture { explain: code, ..healthy }, ""),
        ] {
            let error = first_error(&sandbox, fixture).unwrap();
            assert!(error.starts_with(&format!("{place}{cause}")), "{code}: {error}");
        }
    }
    assert_eq!(first_error(&sandbox, healthy), None);
}

#[test]
fn a_looping_scorer_is_stopped_twice_and_then_a_healthy_one_works() {
    let (sandbox, _) = sandbox();
    let looping = configured(&sandbox, Fixture { score: LOOP, ..Fixture::default() }, limits());
    let healthy = configured(&sandbox, Fixture::default(), limits());
    for _ in 0..2 {
        assert_eq!(looping.score(&THREE_ROWS).unwrap_err().to_string(), "out of fuel");
    }
    assert_eq!(healthy.score(&THREE_ROWS).unwrap(), [50.0; 3]);
}

#[test]
fn a_trapped_instance_is_replaced_by_a_fresh_one() {
    let score = "(if (i32.eq (global.get $calls) (i32.const 2)) (then (unreachable)))";
    let fixture =
        Fixture { score, each: "(f64.convert_i32_u (global.get $calls))", ..Fixture::default() };
    let (sandbox, _) = sandbox();
    let plugin = configured(&sandbox, fixture, limits());
    assert_eq!(plugin.score(&THREE_ROWS).unwrap(), [1.0; 3]);
    assert!(plugin.score(&THREE_ROWS).is_err());
    assert_eq!(plugin.score(&THREE_ROWS).unwrap(), [1.0; 3]);
}

#[test]
fn the_deadline_stops_what_fuel_does_not() {
    let (sandbox, _) = sandbox();
    let limits =
        Limits { fuel_per_call: u64::MAX / 4, deadline: Duration::from_millis(500), ..limits() };
    let plugin = configured(&sandbox, Fixture { score: LOOP, ..Fixture::default() }, limits);
    assert_eq!(
        plugin.score(&THREE_ROWS).unwrap_err().to_string(),
        "ran past its deadline of 500ms"
    );
}

#[test]
fn fuel_grows_with_the_rows_and_is_refilled_for_each_call() {
    let (sandbox, _) = sandbox();
    let many = Batch { rows: 10_000, columns: Vec::new() };
    let enough = Limits { fuel_per_call: 10_000, fuel_per_row: 30, ..limits() };
    let plugin = configured(&sandbox, Fixture::default(), enough);
    for _ in 0..5 {
        assert_eq!(plugin.score(&many).unwrap().len(), 10_000);
    }
    let starved = configured(&sandbox, Fixture::default(), Limits { fuel_per_row: 1, ..enough });
    assert_eq!(starved.score(&many).unwrap_err().to_string(), "out of fuel");
}

#[test]
fn a_large_batch_crosses_in_portions_that_share_one_allowance() {
    let (sandbox, _) = sandbox();
    let values: Vec<f64> = (0..20_001).map(f64::from).collect();
    let large = Batch { rows: 20_001, columns: vec![Column::Numbers(values.clone())] };
    let echo = Fixture { each: FIRST_INPUT, ..Fixture::default() };
    assert_eq!(configured(&sandbox, echo, limits()).score(&large).unwrap(), values);

    // Enough for any one portion.
    let scant = Limits { fuel_per_call: 200_000, fuel_per_row: 0, ..limits() };
    let plugin = configured(&sandbox, echo, scant);
    assert!(plugin.score(&Batch { rows: 5000, columns: large.columns.clone() }).is_ok());
    assert_eq!(plugin.score(&large).unwrap_err().to_string(), "out of fuel");

    // One too few and then one too many would add up.
    let length = "(i32.add (local.get $rows) (select (i32.const -1) (i32.eq (global.get $calls) (i32.const 2))
        (i32.eq (global.get $calls) (i32.const 1))))";
    let uneven = configured(&sandbox, Fixture { length, ..echo }, limits());
    assert_eq!(
        uneven.score(&large).unwrap_err().to_string(),
        "returned 4095 answers for 4096 rows"
    );
}

#[test]
fn a_huge_reply_is_refused_before_it_is_copied() {
    let (sandbox, _) = sandbox();
    let plugin = configured(
        &sandbox,
        Fixture { length: "(i32.const 3000000)", ..Fixture::default() },
        limits(),
    );
    for error in [plugin.score(&THREE_ROWS).unwrap_err(), plugin.explain(&THREE_ROWS).unwrap_err()]
    {
        assert!(error.to_string().contains("too much data"), "{error}");
    }
}

#[test]
fn log_lines_carry_the_name_and_are_capped() {
    let (sandbox, lines) = sandbox();
    let plugin = configured(
        &sandbox,
        Fixture { score: FLOOD_LOG, text: "hello", ..Fixture::default() },
        limits(),
    );
    assert!(plugin.score(&THREE_ROWS).is_err());
    let lines = lines.lock().unwrap();
    assert_eq!(lines[..20], ["probe: hello"; 20]);
    assert_eq!(lines[20..], ["probe: further lines from this call are dropped"]);
}

#[test]
fn a_trap_is_reported_with_the_last_line_logged() {
    let fixture = Fixture {
        score: &format!("{LOG} {TRAP}"),
        text: "index out of bounds",
        ..Fixture::default()
    };
    assert_eq!(
        first_error(&sandbox().0, fixture).unwrap(),
        "trapped after logging: index out of bounds"
    );
}

#[test]
fn what_is_not_a_plugin_gets_a_plain_sentence() {
    let (sandbox, _) = sandbox();
    let healthy = Fixture::default().build();
    let exporting = |import: &str| {
        assemble(&format!(
            r#"(component {import} (instance $it) (export "billet:plugin/scorer@1.0.0" (instance $it)))"#
        ))
    };
    for (bytes, cause) in [
        (b"#!/bin/sh".to_vec(), "not a WebAssembly file"),
        (Fixture::default().core_module(), "a core WebAssembly module"),
        (healthy[..healthy.len() / 2].to_vec(), "damaged or invalid"),
        (vec![0; COMPONENT_BYTES + 1], "over the limit of 64 MiB"),
        (assemble("(component)"), "another world"),
        (Fixture { contract: "2.0.0", ..Fixture::default() }.build(), "built for contract 2.0.0"),
        (
            exporting(r#"(import "acme:net/dial" (instance (export "dial" (func))))"#),
            "imports acme:net/dial",
        ),
        (exporting(""), "does not export the function describe"),
    ] {
        let error = sandbox
            .compile(&bytes)
            .and_then(|component| component.describe("probe", limits()))
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_damaged_cache_entry_is_compiled_again() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("cache");
    let run = || {
        let sandbox = Sandbox::new(Some(cache.clone()), Arc::new(|_, _| {})).unwrap();
        assert_eq!(
            configured(&sandbox, Fixture::default(), limits()).score(&THREE_ROWS).unwrap(),
            [50.0; 3]
        );
        std::fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
    };
    let entry = &run()[0];
    let (whole, written) =
        (std::fs::read(entry).unwrap(), entry.metadata().unwrap().modified().unwrap());
    assert_eq!(run().len(), 1);
    assert_eq!(entry.metadata().unwrap().modified().unwrap(), written, "a hit writes nothing");

    let mut damaged = whole.clone();
    damaged[whole.len() / 2] ^= 0xff;
    std::fs::write(entry, damaged).unwrap();
    run();
    assert_eq!(std::fs::read(entry).unwrap(), whole);
}

#[cfg(unix)]
#[test]
fn a_cache_that_others_can_write_to_is_not_used() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).unwrap();
    let sandbox = Sandbox::new(Some(folder.path().into()), Arc::new(|_, _| {})).unwrap();
    sandbox.compile(&Fixture::default().build()).unwrap();
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn wasi_loads_with_nothing_behind_it() {
    let (sandbox, lines) = sandbox();
    let wasi = Fixture { wasi: true, text: "printed", ..Fixture::default() };
    // Each leaves its answer at 4096, over a value that it must overwrite.
    for (call, answer) in [
        ("(call $environment (i32.const 4092))", "(f64.convert_i32_u (i32.load (i32.const 4096)))"),
        ("(call $now (i32.const 4096))", "(f64.convert_i64_u (i64.load (i32.const 4096)))"),
        ("", "(f64.convert_i64_u (call $random))"),
    ] {
        let score = format!("(i64.store (i32.const 4096) (i64.const 7)) {call}");
        let plugin =
            configured(&sandbox, Fixture { score: &score, each: answer, ..wasi }, limits());
        assert_eq!(plugin.score(&THREE_ROWS).unwrap(), [0.0; 3], "{call}");
    }
    let print = "(call $write (call $stderr) (i32.const 8192) (i32.const 7) (i32.const 4096))";
    assert_eq!(first_error(&sandbox, Fixture { score: print, ..wasi }), None);
    assert_eq!(*lines.lock().unwrap(), ["probe: printed"]);

    for (score, cause) in [
        ("(drop (call $network))", "called instance-network of wasi:sockets/instance-network"),
        ("(loop (drop (call $stderr)) (br 0))", "holds over 64 WASI handles"),
        ("(call $random_bytes (i64.const -1) (i32.const 4096))", "asked for over"),
        ("(loop (call $now (i32.const 4096)) (br 0))", "out of fuel"),
        (&format!("{print} {TRAP}"), "trapped after logging: printed"),
    ] {
        let error = first_error(&sandbox, Fixture { score, ..wasi }).unwrap();
        assert!(error.starts_with(cause), "{error}");
    }
}
