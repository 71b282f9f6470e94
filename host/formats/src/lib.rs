//! Reads and writes fleets and policies: YAML, JSON and CSV.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! Every format becomes one [`tree`] of text with line numbers, and one deserialiser turns that into
//! the engine's types. So every format gets the same checks and the same messages.

mod document;
mod error;
mod fleet;
mod policy;
mod source;
mod table;
mod tree;
mod write;

pub use document::Document;
pub use error::ReadError;
pub use fleet::FleetReader;
pub use policy::PolicyFile;
pub use source::{FILE_BYTES, Source};
pub use write::{Format, WriteError, save};
