//! The rule for the names that the server itself keeps.

use crate::base::Problem;

/// Names of plugins, policies and sources stand in files, flags and metric labels, so they are kept
/// plain.
pub fn check_name(kind: &str, name: &str) -> Result<(), Problem> {
    let plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
    if plain && (1..=64).contains(&name.len()) && !name.starts_with('.') && !name.ends_with(".wasm")
    {
        return Ok(());
    }
    Err(Problem::bad_request(format!(
        "the name of a {kind} is up to 64 letters, digits, dots, dashes and underscores"
    )))
}
