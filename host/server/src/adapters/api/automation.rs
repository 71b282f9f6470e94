//! Stopping and starting what the server does by itself.

use std::sync::Arc;

use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;

use crate::adapters::http::{Call, NoQuery, Reply};
use crate::base::Problem;
use crate::services::Heartbeats;
use crate::state::{Event, Published, State};
use crate::writer::{JobPriority, Writer};

#[derive(Serialize, JsonSchema)]
pub struct Automation {
    revision: Revision,
    /// Nothing is moved or evicted unless it is asked for.
    paused: bool,
    /// Nodes that are down for missing their heartbeats.
    silent_nodes: usize,
    /// Their replicas stay, because there are too many of them or the server has just started.
    holding_off: bool,
}

impl Automation {
    pub fn of(heartbeats: &Heartbeats, state: &State) -> Self {
        Self {
            revision: state.revision,
            paused: state.paused,
            silent_nodes: state.silenced.len(),
            holding_off: heartbeats.is_holding_off(),
        }
    }
}

pub fn get(
    published: Arc<Published>,
    heartbeats: Arc<Heartbeats>,
    _: Call<NoQuery>,
) -> Result<Reply<Automation>, Problem> {
    Reply::json(&Automation::of(&heartbeats, &published.current()))
}

pub fn pause(
    writer: Arc<Writer>,
    heartbeats: Arc<Heartbeats>,
    call: Call<NoQuery>,
) -> Result<Reply<Automation>, Problem> {
    set_paused(&writer, heartbeats, &call, true)
}

pub fn resume(
    writer: Arc<Writer>,
    heartbeats: Arc<Heartbeats>,
    call: Call<NoQuery>,
) -> Result<Reply<Automation>, Problem> {
    set_paused(&writer, heartbeats, &call, false)
}

fn set_paused(
    writer: &Writer,
    heartbeats: Arc<Heartbeats>,
    call: &Call<NoQuery>,
    paused: bool,
) -> Result<Reply<Automation>, Problem> {
    let (automation, revision) = call.write(writer, JobPriority::Rescue, move |txn| {
        if txn.state.paused != paused {
            txn.emit(Event::SetPaused(paused))?;
        }
        Ok(Automation::of(&heartbeats, &txn.state))
    })?;
    Reply::json(&Automation { revision, ..automation })
}
