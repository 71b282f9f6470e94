//! Tells a caller which stored rows could not be read.

use std::fmt::Display;

use billet_engine::wording::{counted, some_of};

/// A warning names at most this many rows.
const NAMED: usize = 20;

/// Such as `left out 2 damaged decisions: 7-0, 5-1`, for the noun `decision`. `None` if there are
/// no `ids`.
pub fn damage_warning(noun: &str, ids: &[impl Display]) -> Option<String> {
    if ids.is_empty() {
        return None;
    }
    let count = counted(ids.len(), &format!("damaged {noun}"));
    Some(format!("left out {count}: {}", some_of(ids.iter().take(NAMED), ids.len())))
}
