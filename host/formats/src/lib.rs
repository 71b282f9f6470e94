//! Reads and writes fleets and policies: YAML, JSON, CSV, and the formats of other tools.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! YAML, JSON and CSV each become one [`tree`] of text with line numbers, and one deserialiser
//! turns that into the engine's types. So they get the same checks and the same messages.

pub mod kubernetes;
pub mod prometheus;

mod document;
mod error;
mod fleet;
mod ganeti;
mod imports;
mod nomad;
mod policy;
mod sinfo;
mod source;
mod table;
mod trace;
mod tree;
mod write;

pub use document::Document;
pub use error::ReadError;
pub use fleet::FleetReader;
pub use ganeti::Ganeti;
pub use policy::PolicyFile;
pub use source::{FILE_BYTES, Source};
pub use table::Rename;
pub use trace::{Job, Trace};
pub use write::{Format, WriteError, save};
