//! Runs every kept input: the seeds, and what the fuzzer has found.

use std::path::Path;

#[test]
fn seeds_are_accepted_and_no_finding_has_come_back() {
    let corpus = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("corpus");
    for (name, target) in billet_fuzz::TARGETS {
        let mut seeds = 0;
        for file in std::fs::read_dir(corpus.join(name)).unwrap().map(Result::unwrap) {
            println!("{}", file.path().display());
            let accepted = target(&std::fs::read(file.path()).unwrap());
            if file.file_name().to_string_lossy().starts_with("seed") {
                assert_eq!(accepted, Some(()));
                seeds += 1;
            }
        }
        assert!(seeds > 0, "{name}");
    }
}
