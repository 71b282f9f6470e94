//! HTTP itself: connections, access, admission, and the table that routes and documents.

mod access;
mod body;
mod call;
mod connection;
mod lanes;
mod routes;
mod spec;

pub use access::{Access, Role};
pub use call::{Call, Flag, IfMatch, NoQuery, Opaque, Reply};
pub use connection::{crypto_provider, serve, tls_acceptor};
pub use lanes::{Lane, Lanes};
pub use routes::Routes;
