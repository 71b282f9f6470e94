//! HTTP itself: connections, access, admission, and the table that routes and documents.

mod access;
mod body;
mod call;
mod conditions;
mod connection;
mod lanes;
mod revision;
mod routes;
mod spec;

pub use access::{Access, Role};
pub use call::{Call, Flag, NoQuery, Opaque, Reply};
pub use conditions::IfMatch;
pub use connection::serve;
pub use lanes::{Lane, Lanes};
pub use revision::REVISION;
pub use routes::Routes;
