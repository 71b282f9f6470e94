//! HTTP itself: connections, access, admission, and the table that routes and documents.

mod access;
mod body;
mod call;
mod connection;
mod lanes;
mod revision;
mod routes;
mod spec;

pub use access::{Access, Role};
pub use call::{Call, Flag, IfMatch, NoQuery, Opaque, Reply};
pub use connection::serve;
pub use lanes::{Lane, Lanes};
pub use revision::REVISION;
pub use routes::Routes;
