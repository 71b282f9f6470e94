//! How replicas' runs went.

use std::sync::Arc;

use billet_engine::answer::Removal;
use billet_engine::spec::{AllocationSpec, Kind, Run, WorkloadSpec};
use billet_engine::{Bounds, Change, Fleet, Span};
use billet_formats::Document;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::adapters::http::{Call, Json, NoQuery, Reply, decode};
use crate::base::{Problem, limits};
use crate::services::{Confinement, PlacementService};
use crate::writer::{JobPriority, Transaction, Writer};

/// How one run of a replica went.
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

/// Several outcomes, which are recorded together or not at all.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outcomes {
    outcomes: Vec<Outcome>,
}

/// One outcome, or several under the key `outcomes`.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Report {
    One(Outcome),
    Many(Outcomes),
}

/// What a report of outcomes changed.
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
    /// Learns from the run, and releases its replica if that finishes or is retried.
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
        let is_own = spec.is_some_and(|spec| spec.run_by().is_none());
        let finishes = is_own
            && spec.is_some_and(|spec| spec.kind == Kind::Batch)
            && self.is_final.unwrap_or(!self.retry);
        if self.retry && self.is_final == Some(true) {
            return Err(Problem::bad_request("it cannot be both final and retried"));
        }
        let leaves = finishes || (self.retry && is_own);
        let mut meant = self.replicas_meant(fleet);
        // A repeat of an outcome that names no replica would release the next replica too.
        let has_one_replica = spec.and_then(|spec| spec.count()) == Some(1);
        if leaves && self.replica.is_none() && !has_one_replica {
            return Err(ambiguous_replica());
        }
        let node = self.node_of_run(spec, &meant)?;
        let run = Run {
            class: spec.map_or(name, |spec| spec.class()).to_owned(),
            node: node.clone(),
            success: Some(self.success),
            duration: self.duration,
            throughput: self.throughput,
            temp_rise: self.possible_temp_rise(&mut reply.warnings),
        };
        match confinement {
            Some(confinement) if meant.is_empty() => {
                return Err(confinement.refuse(&format!("it has no such replica on {node:?}")));
            }
            Some(confinement) if !confinement.may_teach(&txn.state, &run.class) => {
                reply.warnings.push(format!(
                    "nothing is learned from {name:?}, since another queue has its class {:?} too",
                    run.class
                ));
            }
            _ => txn.change(Change::Learn(run))?,
        }
        reply.recorded += 1;

        if leaves {
            match meant.pop() {
                Some(allocation) => reply.removed.extend(self.release(txn, allocation, finishes)?),
                None => reply.warnings.push(format!(
                    "{name:?} has no such replica on {node:?}, so only its profile changed"
                )),
            }
        }
        if txn.state.fleet.is_finished(name) {
            placement.renew_expiry(txn, name)?;
        }
        Ok(())
    }

    /// The placed replicas that match its `replica` and its `node`, as far as it gives those.
    fn replicas_meant(&self, fleet: &Fleet) -> Vec<AllocationSpec> {
        let mut meant: Vec<AllocationSpec> = match self.replica {
            Some(replica) => fleet.allocation(&self.workload, replica).into_iter().collect(),
            None => fleet.allocations(&self.workload).collect(),
        };
        if let Some(node) = &self.node {
            meant.retain(|allocation| {
                allocation.node == *node || allocation.migrating_from.as_ref() == Some(node)
            });
        }
        meant
    }

    /// The node that it gives, or else that of the one replica that is meant.
    fn node_of_run(
        &self,
        spec: Option<&WorkloadSpec>,
        meant: &[AllocationSpec],
    ) -> Result<String, Problem> {
        if let Some(node) = &self.node {
            return Ok(node.clone());
        }
        match meant {
            [only] => Ok(only.node.clone()),
            [] if spec.is_none() => Err(Problem::no_such("workload", &self.workload)),
            [] => Err(Problem::conflict("no such replica is placed; give the node that it ran on")),
            _ => Err(ambiguous_replica()),
        }
    }

    /// Its `temp_rise`, unless that is impossible. That is only a warning, since a broken sensor
    /// must not keep the run from being recorded, or its replica from finishing.
    fn possible_temp_rise(&self, warnings: &mut Vec<String>) -> Option<f64> {
        let rise = self.temp_rise?;
        if let Some(objection) = Bounds::TEMPERATURE_RISE.objection("temp_rise", rise) {
            warnings.push(format!("{:?} reports {objection} and counts as unknown", self.workload));
            return None;
        }
        Some(rise)
    }

    /// Takes the replica off its node, either for good or to be retried.
    fn release(
        &self,
        txn: &mut Transaction,
        allocation: AllocationSpec,
        finishes: bool,
    ) -> Result<Vec<Removal>, Problem> {
        let how = if self.success { "it succeeded" } else { "it failed" };
        if !finishes {
            return Ok(txn.release(vec![allocation], &format!("{how}, and is retried"))?);
        }
        let replica = allocation.replica.unwrap_or_default();
        let removed = txn.release(vec![allocation], how)?;
        let workload = self.workload.clone();
        txn.change(Change::Finish { workload, replica, success: self.success })?;
        Ok(removed)
    }
}

fn ambiguous_replica() -> Problem {
    Problem::bad_request("several replicas could be meant; give the replica")
}
