//! The folder of compiled plugins.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Run, TestDir, billet};

#[test]
fn a_cache_that_cannot_be_used_draws_a_warning_whose_advice_works() {
    let test_dir = TestDir::new().with("f.yaml", "nodes: [{name: a}]").with("volume/cache/old", "");
    // As the kubelet leaves a volume under an fsGroup.
    for folder in ["volume", "volume/cache"] {
        fs::set_permissions(test_dir.path(folder), Permissions::from_mode(0o2775)).unwrap();
    }
    let run = |cache: &str, line: &str| {
        Run::of(billet(&test_dir.path("")).env("BILLET_CACHE", cache).args(line.split(' ')), "")
    };
    let place = "place f.yaml --policy binpack";
    run("volume/cache", place).exits(0).says("volume/cache cannot be used: its group or others");
    run("f.yaml/cache", place).exits(0).says("plugins are compiled at every start");
    run("volume/cache", "serve --listen 127.0.0.1:0 --store f.yaml/store")
        .exits(1)
        .says("fsGroupChangePolicy");

    fs::remove_dir_all(test_dir.path("volume/cache")).unwrap();
    assert_eq!(run("volume/cache", place).exits(0).stderr, "");
    assert_eq!(fs::read_dir(test_dir.path("volume/cache")).unwrap().count(), 1);
}
