//! How replicas' runs went.

use std::sync::Arc;

use billet_engine::answer::Removal;
use billet_engine::spec::{Kind, Run};
use billet_engine::{Bounds, Change, Span};
use billet_formats::Document;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::http::{Call, Json, NoQuery, Reply, decode};
use crate::base::{Problem, limits};
use crate::services::{Confinement, PlacementService};
use crate::writer::{JobPriority, Transaction, Writer};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outcome {
    /// With a `node`, it need not be declared any more, and is then taken as the class.
    workload: String,
    /// May be left out where only one is meant.
    replica: Option<u32>,
    /// Where it ran; by default, where it is placed.
    node: Option<String>,
    success: bool,
    duration: Option<Span>,
    /// In any unit, so long as a class keeps to one. More is better.
    throughput: Option<f64>,
    /// In °C.
    temp_rise: Option<f64>,
    /// Finishes a batch replica, as its outcomes do by default.
    #[serde(rename = "final")]
    is_final: Option<bool>,
    /// Takes the replica off its node, to be placed anew.
    #[serde(default)]
    retry: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outcomes {
    outcomes: Vec<Outcome>,
}

/// For the spec; the handler tells the two apart by their keys.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Report {
    One(Outcome),
    Many(Outcomes),
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Recorded {
    revision: Revision,
    /// Repeats of a final outcome are not counted.
    recorded: usize,
    removed: Vec<Removal>,
    warnings: Vec<String>,
}

pub fn report(
    writer: Arc<Writer>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery, Json<Report>>,
) -> Result<Reply<Recorded>, Problem> {
    let outcomes = match call.body_with(Report::parse)? {
        Report::One(outcome) => vec![outcome],
        Report::Many(Outcomes { outcomes }) => outcomes,
    };
    Problem::at_most(outcomes.len(), limits::OUTCOMES_PER_REQUEST, "outcomes in one request")?;
    let confinement = call.confinement.clone();
    let (recorded, revision) = call.write(&writer, JobPriority::Normal, move |txn| {
        let mut recorded = Recorded::default();
        for outcome in &outcomes {
            outcome
                .record(txn, &placement, confinement.as_ref(), &mut recorded)
                .map_err(|problem| problem.about("outcome of", &outcome.workload))?;
        }
        Ok(recorded)
    })?;
    Reply::json(&Recorded { revision, ..recorded })
}

impl Report {
    fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let source = decode(bytes)?;
        let document = Document::parse(&source)?;
        if document.has("outcomes") {
            Ok(Self::Many(document.read()?))
        } else {
            Ok(Self::One(document.read()?))
        }
    }
}

impl Outcome {
    fn record(
        &self,
        txn: &mut Transaction,
        placement: &PlacementService,
        confinement: Option<&Confinement>,
        reply: &mut Recorded,
    ) -> Result<(), Problem> {
        let fleet = &txn.state.fleet;
        let name = self.workload.as_str();
        let spec = fleet.workload_spec(name);
        match (confinement, spec) {
            (Some(confinement), Some(spec)) => confinement.check_stored(fleet, spec)?,
            (Some(confinement), None) if self.node.is_some() => {
                return Err(confinement.refuse("it is not declared, and so is in no queue"));
            }
            _ => {}
        }
        if fleet.is_finished(name)
            || self.replica.is_some_and(|replica| fleet.has_finished(name, replica))
        {
            return Ok(());
        }
        let is_own = spec.is_some_and(|spec| spec.source.is_none());
        let finishes = is_own
            && spec.is_some_and(|spec| spec.kind == Kind::Batch)
            && self.is_final.unwrap_or(!self.retry);
        if self.retry && self.is_final == Some(true) {
            return Err(Problem::bad_request("it cannot be both final and retried"));
        }
        let mut meant: Vec<_> = match self.replica {
            Some(replica) => fleet.allocation(name, replica).into_iter().collect(),
            None => fleet.allocations(name).collect(),
        };
        meant.retain(|allocation| {
            self.node.as_ref().is_none_or(|node| {
                *node == allocation.node || Some(node) == allocation.migrating_from.as_ref()
            })
        });
        let leaves = finishes || (self.retry && is_own);
        let is_sole = spec.and_then(|spec| spec.count()) == Some(1);
        let node = match (meant.as_slice(), &self.node) {
            // Or a repeat of it would take the next replica too.
            _ if leaves && self.replica.is_none() && !is_sole => {
                return Err(Problem::bad_request(
                    "several replicas could be meant; give the replica",
                ));
            }
            ([only], node) => node.as_ref().unwrap_or(&only.node).clone(),
            ([], None) if spec.is_none() => return Err(Problem::no_such("workload", name)),
            ([], None) => {
                return Err(Problem::conflict(
                    "no such replica is placed; give the node that it ran on",
                ));
            }
            (_, Some(node)) => node.clone(),
            _ => {
                return Err(Problem::bad_request(
                    "several replicas could be meant; give the replica",
                ));
            }
        };
        let class = spec.map_or(name, |spec| spec.class()).to_owned();
        let Self { duration, throughput, mut temp_rise, .. } = *self;
        // A broken sensor must not keep the run from being recorded, or its replica from finishing.
        if let Some(rise) = temp_rise
            && let Some(objection) = Bounds::TEMPERATURE_RISE.objection("temp_rise", rise)
        {
            reply.warnings.push(format!("{name:?} reports {objection} and counts as unknown"));
            temp_rise = None;
        }
        match confinement {
            Some(confinement) if meant.is_empty() => {
                return Err(confinement.refuse(&format!("it has no such replica on {node:?}")));
            }
            Some(confinement) if !confinement.may_teach(&txn.state, &class) => {
                reply.warnings.push(format!(
                    "nothing is learned from {name:?}, since another queue has its class {class:?} too"
                ));
            }
            _ => txn.change(Change::Learn(Run {
                class,
                node: node.clone(),
                success: Some(self.success),
                duration,
                throughput,
                temp_rise,
            }))?,
        }
        reply.recorded += 1;

        match meant.pop() {
            Some(allocation) if leaves => {
                let replica = allocation.replica.unwrap_or_default();
                let how = if self.success { "it succeeded" } else { "it failed" };
                reply.removed.extend(txn.release(
                    vec![allocation],
                    &format!("{how}{}", if finishes { "" } else { ", and is retried" }),
                )?);
                if finishes {
                    txn.change(Change::Finish {
                        workload: name.to_owned(),
                        replica,
                        success: self.success,
                    })?;
                }
            }
            None if leaves => reply.warnings.push(format!(
                "{name:?} has no such replica on {node:?}, so only its profile changed"
            )),
            _ => {}
        }
        if txn.state.fleet.is_finished(name) {
            placement.renew_expiry(txn, name)?;
        }
        Ok(())
    }
}
