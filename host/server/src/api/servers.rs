//! The servers that share the store.

use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::http::{Call, NoQuery, Reply};
use crate::problem::Problem;
use crate::sharing::{Peer, Sharing};

#[derive(Serialize, JsonSchema)]
pub struct Servers {
    /// The one that answers, then the others that have reported in the last minute.
    servers: Vec<Peer>,
    /// Why this one cannot use the database, if it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    outage: Option<String>,
}

pub fn list(app: &App, _: Call<NoQuery>) -> Result<Reply<Servers>, Problem> {
    Reply::json(&Servers {
        servers: Peer::all(app),
        outage: app.sharing.as_ref().and_then(Sharing::outage),
    })
}
