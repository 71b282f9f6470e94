//! Tells a caller who it is, so that a client can offer only what it may do.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::adapters::http::{Access, Call, NoQuery, Reply, Role};
use crate::base::Problem;

#[derive(Serialize, JsonSchema)]
pub struct Whoami {
    /// The token's name, or `local` on a server without tokens.
    name: String,
    roles: Vec<Role>,
    /// The queues that it may write to, if not all.
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<Vec<String>>,
    /// Whether the server has tokens.
    tokens: bool,
}

pub async fn get(access: Arc<Access>, call: Call<NoQuery>) -> Result<Reply<Whoami>, Problem> {
    Reply::json(&Whoami {
        roles: access.roles(&call.headers),
        name: call.by,
        queues: call.confinement.map(|confinement| confinement.queues.to_vec()),
        tokens: access.has_tokens(),
    })
}
