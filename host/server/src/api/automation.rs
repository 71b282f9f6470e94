//! Stopping and starting what the server does by itself.

use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::http::{Call, NoQuery, Reply};
use crate::problem::Problem;
use crate::state::{Event, State};
use crate::writer::Urgency;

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
    pub fn of(app: &App, state: &State) -> Self {
        Self {
            revision: state.revision,
            paused: state.paused,
            silent_nodes: state.silenced.len(),
            holding_off: app.heartbeats.is_holding_off(),
        }
    }
}

pub fn get(app: &App, _: Call<NoQuery>) -> Result<Reply<Automation>, Problem> {
    Reply::json(&Automation::of(app, &app.published.current()))
}

pub fn pause(app: &App, call: Call<NoQuery>) -> Result<Reply<Automation>, Problem> {
    set_paused(app, &call, true)
}

pub fn resume(app: &App, call: Call<NoQuery>) -> Result<Reply<Automation>, Problem> {
    set_paused(app, &call, false)
}

fn set_paused(app: &App, call: &Call<NoQuery>, paused: bool) -> Result<Reply<Automation>, Problem> {
    let (automation, revision) = app.write_for(call, Urgency::Rescue, move |txn| {
        if txn.state.paused != paused {
            txn.emit(Event::SetPaused(paused))?;
        }
        Ok(Automation::of(txn.app, &txn.state))
    })?;
    Reply::json(&Automation { revision, ..automation })
}
