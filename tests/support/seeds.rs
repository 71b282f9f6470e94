use std::ops::Range;

/// The first `usual` seeds, or those that `BILLET_SEEDS` names, such as `100..500`.
pub fn seeds(usual: u64) -> Range<u64> {
    let Ok(named) = std::env::var("BILLET_SEEDS") else { return 0..usual };
    let (first, end) = named.split_once("..").unwrap_or(("0", &named));
    first.parse().unwrap()..end.parse().unwrap()
}
