//! The benchmarks still run. Nothing here looks at a time.

use serde_json::Value;

fn bench(line: &str) -> Value {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_billet-bench"));
    let output = command.args(line.split(' ')).args(["--nodes", "200"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_cold_decision_scores_most_nodes_and_a_stream_few() {
    assert!(bench("cold --decisions 1 --policy cool")["feasible"].as_u64() > Some(180));
    let rows =
        bench("stream --decisions 200 --preferring")["rows_per_decision"]["binpack"].as_f64();
    assert!(rows > Some(0.0) && rows < Some(50.0), "{rows:?}");
}
