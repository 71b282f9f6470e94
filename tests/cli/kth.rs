//! A production cluster's log, with its users' estimates. `docs/tasks/simulating.md` says where it is
//! published.

use std::path::Path;

use crate::harness::{Run, TestDir, billet};

#[test]
#[ignore = "needs the KTH log in BILLET_DATA; .ci/run runs it"]
fn easy_matches_the_published_slowdown_and_batch_beats_the_best() {
    let data = std::env::var("BILLET_DATA").expect("BILLET_DATA is set");
    let log = Path::new(&data).join("swf/KTH-SP2-1996.swf.gz");
    let test_dir = TestDir::new().with("pool.csv", "node,cpu\npool,100\n");
    let mut command = billet(&test_dir.path(""));
    command.args("simulate pool.csv --json --policy easy --policy batch --trace".split(' '));
    let report = Run::of(command.arg(log), "").exits(0).json();
    let both = |key: &str| {
        [0, 1].map(|policy| report["policies"][policy]["measures"][key]["mean"].as_f64().unwrap())
    };

    let [easy, batch] = both("bounded_slowdown_mean");
    assert!((easy - 92.58).abs() < 1.0, "easy has a slowdown of {easy}");
    assert!(batch < 45.8, "batch has a slowdown of {batch}");
    let [easy_s, batch_s] = both("wait_max_s");
    assert!(batch_s <= 1.5 * easy_s, "the longest waits are {easy_s} s and {batch_s} s");
}
