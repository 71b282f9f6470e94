//! What the benchmarks and the tests of the built-in plugins share.
//!
//! **Internal to Billet:** this Rust API may change in any release.

pub mod equivalents;
pub mod native;
pub mod standard;
