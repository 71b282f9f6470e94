//! The servers that share the store.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::adapters::http::{Call, NoQuery, Reply};
use crate::adapters::replication::{Membership, Peer, Replication};
use crate::base::Problem;

#[derive(Serialize, JsonSchema)]
pub struct Servers {
    /// The one that answers, then the others that have reported in the last minute.
    servers: Vec<Peer>,
    /// Why this one cannot use the database, if it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    outage: Option<String>,
}

pub fn list(
    membership: Arc<Membership>,
    replication: Option<Arc<Replication>>,
    _: Call<NoQuery>,
) -> Result<Reply<Servers>, Problem> {
    Reply::json(&Servers {
        servers: membership.servers(),
        outage: replication.as_deref().and_then(Replication::outage),
    })
}
