//! HTTP itself: connections, access, admission, and the table that routes and documents.

mod access;
mod body;
mod body_types;
mod call;
mod conditional;
mod connection;
mod gateway;
mod handler;
mod plain_schemas;
mod pools;
mod refusals;
mod revision;
mod routes;
mod spec;

pub use access::{Access, Identity, Role};
pub use body_types::{
    Binary, Json, JsonOrText, MergePatch, Named, OptionalJson, Undocumented, decode,
};
pub use call::{Call, Flag, NoQuery, Opaque, Reply};
pub use connection::serve;
pub use gateway::Gateway;
pub use handler::Provide;
pub use pools::{Pool, Pools};
pub use refusals::RefusalLog;
pub use revision::{REVISION, RevisionGate};
pub use routes::Routes;
