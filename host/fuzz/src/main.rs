//! Hands libFuzzer's inputs to the target that `BILLET_FUZZ` names. `host/fuzz/run` builds and runs
//! it.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<billet_fuzz::Target> = LazyLock::new(|| {
    let name = std::env::var("BILLET_FUZZ").unwrap_or_default();
    let found = billet_fuzz::TARGETS.into_iter().find(|&(known, _)| known == name);
    let (_, target) = found.expect("BILLET_FUZZ names a target");
    target
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});
