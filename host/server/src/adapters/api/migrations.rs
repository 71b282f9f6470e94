//! Replicas on their way from one node to another.

use std::sync::Arc;

use billet_engine::Change;
use billet_engine::spec::{AllocationSpec, Run};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use crate::adapters::http::{Call, Json, NoQuery, Reply};
use crate::base::Problem;
use crate::services::rebalancer;
use crate::state::Published;
use crate::writer::{JobPriority, Writer};

#[derive(Serialize, JsonSchema)]
pub struct Migrations {
    revision: Revision,
    migrations: Vec<AllocationSpec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "MigrationReport")]
pub struct Report {
    workload: String,
    replica: u32,
    /// The node that it was moving to. If given, a late report cannot end a later move.
    node: Option<String>,
    /// Whether it runs on the new node. If not, it stays on the old one.
    success: bool,
}

pub fn list(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<Migrations>, Problem> {
    let state = published.current();
    let pods = state.fleet.stand_ins().map(|(_, stand_in)| AllocationSpec {
        workload: stand_in.workload.clone(),
        replica: Some(0),
        node: stand_in.to.clone(),
        migrating_from: Some(stand_in.from.clone()),
        ..AllocationSpec::default()
    });
    let migrations = state.fleet.migrations().chain(pods).collect();
    Reply::json(&Migrations { revision: state.revision, migrations })
}

pub fn report(
    writer: Arc<Writer>,
    call: Call<NoQuery, Json<Report>>,
) -> Result<Reply<Changed>, Problem> {
    let Report { workload, replica, node, success } = call.body()?;
    let confinement = call.confinement.clone();
    let (removed, revision) = call.write(&writer, JobPriority::Normal, move |txn| {
        let spec = txn
            .state
            .fleet
            .workload_spec(&workload)
            .ok_or_else(|| Problem::no_such("workload", &workload))?;
        let class = spec.class().to_owned();
        let mut teaches = true;
        if let Some(confinement) = &confinement {
            confinement.check_stored(&txn.state.fleet, spec)?;
            teaches = confinement.may_teach(&txn.state, &class);
        }
        let placed = txn.state.fleet.allocation(&workload, replica);
        match placed.filter(|allocation| node.as_ref().is_none_or(|node| *node == allocation.node))
        {
            Some(migration) if migration.is_migrating() => {
                if !success
                    && migration.moved.as_ref().map(|moved| moved.at) == migration.changed_at()
                {
                    rebalancer::cancel(txn, &format!("the move of {workload}/{replica} failed"))?;
                }
                if teaches && !success && migration.migrating_from.is_some() {
                    // It counts against the node for the class's other replicas too.
                    txn.change(Change::Learn(Run {
                        class,
                        node: migration.node.clone(),
                        success: Some(false),
                        ..Run::default()
                    }))?;
                }
                Ok(Vec::from_iter(txn.end_move(
                    &migration,
                    success,
                    if success { "its move is done" } else { "its move failed" },
                )?))
            }
            Some(_) if success => Ok(Vec::new()),
            _ => Err(Problem::conflict(format!(
                "replica {replica} of {workload:?} is not migrating{}",
                node.as_ref().map(|node| format!(" to {node:?}")).unwrap_or_default()
            ))),
        }
    })?;
    Reply::json(&Changed { revision, removed })
}
