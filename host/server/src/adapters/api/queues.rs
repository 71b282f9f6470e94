//! The teams' queues.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use billet_engine::spec::{FleetSpec, QueueSpec, Resources};
use billet_engine::waiting::QueueReport;
use billet_engine::wording::suggestion;
use billet_engine::{Change, Quantity, Timestamp, Usage};
use billet_formats::Document;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use crate::adapters::http::{Call, Json, MergePatch, Named, NoQuery, Reply};
use crate::base::{Problem, clock};
use crate::services::queues::{declare_queue, declare_queues};
use crate::state::{Published, State};
use crate::writer::{JobPriority, Writer};

const READ_ONLY: &[&str] = &[
    "revision",
    "used",
    "recent",
    "share",
    "weighted_share",
    "fair_share",
    "waiting",
    "waiting_replicas",
    "waiting_for",
    "waiting_since",
    "warnings",
];

/// A queue as declared, and where it stands. Its figures include the queues under it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "QueueStatus")]
pub struct Queue {
    #[serde(flatten)]
    spec: QueueSpec,
    /// When it was last declared; 0 for a `default` that never was.
    revision: Revision,
    used: Resources,
    /// The average of its use, in which older use counts less by its `half_life`.
    recent: BTreeMap<String, f64>,
    /// The largest share of any resource of the fleet that it uses now, from 0 to 1.
    share: f64,
    /// The same for the mean of `used` and `recent`, divided by its weight. Of siblings that have
    /// their guarantees, the lowest goes next.
    weighted_share: f64,
    /// The share that the weights give it, against the queues that run or want anything.
    fair_share: f64,
    /// How many workloads lack a replica.
    waiting: usize,
    waiting_replicas: usize,
    /// What those replicas request together.
    waiting_for: Resources,
    /// When the longest of those waits began.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_since: Option<Timestamp>,
    /// Settings that are allowed, and are unlikely to do what was meant.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
}

/// Every queue, each followed by those under it.
#[derive(Serialize, JsonSchema)]
pub struct Queues {
    revision: Revision,
    queues: Vec<Queue>,
}

/// Queues to declare together, in any order.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueDeclarations {
    queues: Vec<QueueSpec>,
}

/// What declaring several queues did.
#[derive(Serialize, JsonSchema)]
pub struct QueuesDeclared {
    revision: Revision,
    added: usize,
    changed: usize,
    unchanged: usize,
    warnings: Vec<String>,
}

fn views(state: &State) -> Vec<Queue> {
    let usage = state.fleet.usage();
    let mut views = Vec::new();
    for report in state.fleet.queue_reports(clock::now()) {
        views.push(Queue {
            warnings: warnings(&report, &usage),
            revision: state.queue_revision(&report.queue.name).unwrap_or_default(),
            spec: QueueSpec { weight: Some(report.queue.weight()), ..report.queue },
            used: report.used,
            recent: report.recent,
            share: report.share,
            weighted_share: report.weighted_share,
            fair_share: report.fair_share,
            waiting: report.waiting,
            waiting_replicas: report.waiting_replicas,
            waiting_for: report.waiting_for,
            waiting_since: report.waiting_since,
        });
    }
    views
}

fn warnings(report: &QueueReport, usage: &BTreeMap<&str, Usage>) -> Vec<String> {
    let QueueSpec { name, guaranteed, limit, .. } = &report.queue;
    let readable = |amount: &Quantity| Quantity::readable(amount.milli().into());
    let mut warnings = Vec::new();
    // Queues may well be declared before any node is.
    if usage.is_empty() {
        return warnings;
    }
    let resources: BTreeSet<&String> = guaranteed.keys().chain(limit.keys()).collect();
    for resource in resources {
        let Some(fleet) = usage.get(resource.as_str()) else {
            let hint = suggestion(resource, usage.keys().copied());
            warnings.push(format!("queue {name:?} names {resource:?}, which no node has{hint}"));
            continue;
        };
        if let Some(amount) = guaranteed.get(resource)
            && u128::from(amount.milli()) > fleet.capacity
        {
            warnings.push(format!(
                "queue {name:?} is guaranteed {} {resource}, and the fleet has {}",
                readable(amount),
                Quantity::readable(fleet.capacity)
            ));
        }
        if let Some((used, limit)) = report.used.get(resource).zip(limit.get(resource))
            && used > limit
        {
            warnings.push(format!(
                "queue {name:?} uses {} {resource}, over its limit of {}; what runs is not evicted",
                readable(used),
                readable(limit)
            ));
        }
    }
    warnings
}

fn require(state: &State, name: &str) -> Result<(), Problem> {
    state.fleet.require_queue(name).map_err(|error| Problem::not_found(error.to_string()))
}

fn reply(state: &State, name: &str) -> Result<Reply<Queue>, Problem> {
    require(state, name)?;
    let queue = views(state).into_iter().find(|queue| queue.spec.name == name);
    let queue = queue.ok_or_else(|| Problem::no_such("queue", name))?;
    Reply::tagged(&queue, Some(queue.revision))
}

pub fn list(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<Queues>, Problem> {
    let state = published.current();
    Reply::tagged(&Queues { revision: state.revision, queues: views(&state) }, Some(state.revision))
}

pub fn get(published: Arc<Published>, call: Call<NoQuery>) -> Result<Reply<Queue>, Problem> {
    reply(&published.current(), &call.name)
}

fn write_one<Body>(
    writer: &Writer,
    call: &Call<NoQuery, Body>,
    spec: impl Fn(&State) -> Result<QueueSpec, Problem> + Send + 'static,
) -> Result<Reply<Queue>, Problem> {
    let preconditions = call.preconditions();
    let (state, _) = writer.write(JobPriority::Normal, &call.by, move |txn| {
        let spec = spec(&txn.state)?;
        preconditions.check(txn.state.queue_revision(&spec.name))?;
        declare_queue(txn, &spec)?;
        Ok(txn.state.clone())
    })?;
    // The reply counts all that waits, which is no work for the writer.
    reply(&state, &call.name)
}

pub fn put(
    writer: Arc<Writer>,
    call: Call<NoQuery, Named<QueueSpec>>,
) -> Result<Reply<Queue>, Problem> {
    let spec: QueueSpec = call.body(READ_ONLY)?;
    write_one(&writer, &call, move |_| Ok(spec.clone()))
}

pub fn patch(
    writer: Arc<Writer>,
    call: Call<NoQuery, MergePatch>,
) -> Result<Reply<Queue>, Problem> {
    let name = call.name.clone();
    let source = call.source()?;
    write_one(&writer, &call, move |state| {
        require(state, &name)?;
        let current = serde_json::to_string(&state.fleet.queue_spec(&name))?;
        let patch = Document::parse(&source)?.without(READ_ONLY);
        Ok(patch.merged_over(&current)?.named(&name)?.read()?)
    })
}

pub fn put_many(
    writer: Arc<Writer>,
    call: Call<NoQuery, Json<QueueDeclarations>>,
) -> Result<Reply<QueuesDeclared>, Problem> {
    let QueueDeclarations { queues } = call.body()?;
    Problem::at_most(queues.len(), billet_engine::limits::QUEUES, "queues")?;
    let names: BTreeSet<String> = queues.iter().map(|queue| queue.name.clone()).collect();
    let spec = FleetSpec { queues, ..FleetSpec::default() };
    spec.check_unique().map_err(|error| Problem::bad_request(error.to_string()))?;
    let ((state, added, written), revision) =
        call.write(&writer, JobPriority::Normal, move |txn| {
            let is_new = |queue: &&QueueSpec| !txn.state.fleet.has_queue(&queue.name);
            let added = spec.queues.iter().filter(is_new).count();
            let written = declare_queues(txn, &spec.queues)?;
            Ok((txn.state.clone(), added, written))
        })?;
    let declared = views(&state).into_iter().filter(|queue| names.contains(&queue.spec.name));
    Reply::json(&QueuesDeclared {
        revision,
        added,
        changed: written - added,
        unchanged: names.len() - written,
        warnings: declared.flat_map(|queue| queue.warnings).collect(),
    })
}

pub fn delete(writer: Arc<Writer>, call: Call<NoQuery>) -> Result<Reply<Changed>, Problem> {
    let preconditions = call.preconditions();
    let name = call.name;
    let ((), revision) = writer.write(JobPriority::Normal, &call.by, move |txn| {
        require(&txn.state, &name)?;
        preconditions.check(txn.state.queue_revision(&name))?;
        Ok(txn.change(Change::RemoveQueue(name.clone()))?)
    })?;
    Reply::json(&Changed { revision, removed: Vec::new() })
}
