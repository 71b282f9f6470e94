//! What a plugin's author works with: scaffolds, builds, test cases and measurements.
//!
//! **Internal to Billet:** this Rust API may change in any release.

mod bench;
mod case;
mod check;
mod inspect;
mod order;
mod project;
mod replay;
mod scaffold;
mod toolchains;

pub use bench::{Cost, Measured, bench};
pub use case::Case;
pub use check::{Checked, check, check_at_scale};
pub use inspect::{Inspection, inspect, is_for_order};
pub use project::{Lang, Project};
pub use replay::{Replay, StoredDecision};

/// Why one of the plugin commands failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] billet_formats::ReadError),
    #[error(transparent)]
    Write(#[from] billet_formats::WriteError),
    /// The author can mend it by asking differently.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    fn io(path: &std::path::Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Failed(format!("{}: {error}", path.display()))
    }
}
