//! Reading and deleting workloads.

use std::sync::Arc;

use billet_engine::answer::{Group, Progress, WorkloadReport};
use billet_engine::spec::{Kind, WorkloadSpec};
use billet_engine::waiting::{Precedence, Wait};
use billet_engine::{ChangeError, Explain, Fleet, Timestamp};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::paging::{after, page, page_size};
use super::search::Search;
use crate::adapters::http::{Call, Flag, NoQuery, Reply};
use crate::base::{Problem, TimeLimit, clock, limits};
use crate::services::PlacementService;
use crate::state::{Published, State};
use crate::writer::{JobPriority, Writer};

pub(super) const READ_ONLY: &[&str] = &[
    "revision",
    "expires_at",
    "status",
    "summary",
    "nodes",
    "group",
    "waits_for",
    "wait_reason",
    "position",
    "expected_start",
    "nearest",
];

/// A workload as declared, and where it stands.
#[derive(Serialize, JsonSchema)]
pub struct Workload {
    #[serde(flatten)]
    spec: WorkloadSpec,
    /// When it was last declared.
    revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    status: Progress,
    summary: String,
    /// The node of each placed replica.
    nodes: Vec<String>,
    /// For a lockstep workload that is read by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<Group>,
    #[serde(flatten)]
    wait: Wait,
}

#[derive(Serialize, JsonSchema)]
pub struct Workloads {
    revision: Revision,
    workloads: Vec<Workload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// Only those that lack a replica or a standby.
    pending: Option<Flag>,
    /// Only those in this queue, or in one under it.
    queue: Option<String>,
    /// Only the one of this name, and those of this class, such as a controller's pods.
    class: Option<String>,
    /// Only those whose name has this in it, in any case.
    search: Option<String>,
    /// Only those with these labels, as `kubectl` takes them: `zone=a,tier!=web`.
    selector: Option<String>,
    /// Adds `total`, which counts the matches on every page.
    total: Option<Flag>,
    order: Option<Order>,
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

/// The order of a list of workloads.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WorkloadOrder")]
enum Order {
    Name,
    /// Those that are in line, the first first. It gives one page.
    Position,
}

/// The workload to compare with.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rival {
    /// Another workload that waits.
    other: String,
}

/// The names of those that are stored and lack something.
pub(super) fn waiting_in(reports: &[WorkloadReport]) -> impl Iterator<Item = &str> {
    let waits =
        |report: &&WorkloadReport| matches!(report.status, Progress::Pending | Progress::Partial);
    reports.iter().filter(waits).map(|report| report.name.as_str())
}

fn add_waits(state: &State, placement: &PlacementService, workloads: &mut [Workload]) {
    let waiting = workloads.iter().filter(|workload| !workload.status.is_whole());
    let mut waits = placement.waits(state, waiting.map(|workload| workload.spec.name.as_str()));
    for workload in workloads {
        workload.wait = waits.remove(&workload.spec.name).unwrap_or_default();
    }
}

fn view(state: &State, name: &str) -> Option<Workload> {
    let spec = state.fleet.workload_record(name)?;
    let declared = state.workloads.get(name)?;
    let WorkloadReport { status, summary, nodes, .. } = state.fleet.report(name)?;
    let spec = WorkloadSpec { count: spec.count(), ..spec };
    Some(Workload {
        spec,
        revision: declared.revision,
        expires_at: declared.expires_at,
        status,
        summary,
        nodes,
        group: None,
        wait: Wait::default(),
    })
}

impl Which {
    /// The names that match, in order, from just past `cursor`.
    fn names<'a>(
        &'a self,
        state: &'a State,
        search: &'a Search,
        cursor: Option<&'a str>,
    ) -> impl Iterator<Item = &'a str> {
        let names: Box<dyn Iterator<Item = &str>> =
            if Flag::is_on(self.pending) || self.order == Some(Order::Position) {
                Box::new(state.fleet.waiters().filter(move |&name| Some(name) > cursor))
            } else {
                Box::new(state.workloads.range::<_, str>(after(cursor)).map(|(name, _)| &**name))
            };
        names.filter(|name| self.matches(&state.fleet, search, name))
    }

    fn matches(&self, fleet: &Fleet, search: &Search, name: &str) -> bool {
        let Some(spec) = fleet.workload_spec(name) else { return false };
        self.queue.as_ref().is_none_or(|queue| fleet.is_queue_under(spec.queue(), queue))
            && self.class.as_ref().is_none_or(|class| name == class || spec.class() == class)
            && search.finds_workload(fleet, name)
    }
}

pub fn list(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<Which>,
) -> Result<Reply<Workloads>, Problem> {
    let which = &call.query;
    let search = Search::new(which.search.as_deref(), which.selector.as_deref())?;
    let state = published.current();
    if let Some(queue) = &which.queue {
        state.fleet.require_queue(queue)?;
    }
    let (mut workloads, next) = if which.order == Some(Order::Position) {
        if which.after.is_some() {
            return Err(Problem::bad_request(
                "order=position gives one page, so it takes no after",
            ));
        }
        let policy_set = placement.policy_set_for_all(&state)?.for_query();
        let line = policy_set.placer(&mut state.fleet.clone(), clock::now()).line();
        let names = line.iter().filter(|name| which.matches(&state.fleet, &search, name));
        (names.filter_map(|name| view(&state, name)).take(page_size(which.limit)?).collect(), None)
    } else {
        let names = which.names(&state, &search, which.after.as_deref());
        let all = names.filter_map(|name| view(&state, name));
        page(all, which.limit, |workload| workload.spec.name.clone())?
    };
    add_waits(&state, &placement, &mut workloads);
    let total = Flag::is_on(which.total).then(|| which.names(&state, &search, None).count());
    let revision = state.revision;
    Reply::tagged(&Workloads { revision, workloads, total, next }, Some(revision))
}

pub fn get(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<NoQuery>,
) -> Result<Reply<Workload>, Problem> {
    let state = published.current();
    let mut workload =
        view(&state, &call.name).ok_or_else(|| Problem::no_such("workload", &call.name))?;
    // The reason is worked out afresh, so that it is never out of date.
    if (!workload.status.is_whole() || workload.spec.kind == Kind::Lockstep)
        && let Ok(policy_set) =
            placement.policy_set_for_stored(&state, [call.name.as_str()].into_iter())
    {
        let policy_set = policy_set.for_query();
        let mut fleet = state.fleet.clone();
        let mut limit = TimeLimit::of(limits::REASON_TIME);
        let mut go_on = || limit.go_on();
        let placer = policy_set.placer(&mut fleet, clock::now()).explaining(Explain::Best(1));
        let answer = placer.watched(&mut go_on).place([call.name.as_str()]);
        let unchanged = answer.placements.is_empty() && answer.removed.is_empty();
        if let Some(report) =
            answer.workloads.into_iter().find(|report| unchanged && report.name == call.name)
        {
            workload.summary = report.summary;
            workload.group = report.group;
        }
    }
    add_waits(&state, &placement, std::slice::from_mut(&mut workload));
    Reply::tagged(&workload, Some(workload.revision))
}

pub fn precedence(
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    call: Call<Rival>,
) -> Result<Reply<Precedence>, Problem> {
    let state = published.current();
    let policy_set = placement.policy_set_for_all(&state)?.for_query();
    let mut fleet = state.fleet.clone();
    let first = state.fleet.representative(&call.name);
    let second = state.fleet.representative(&call.query.other);
    match policy_set.placer(&mut fleet, clock::now()).precedence(first, second) {
        Err(error @ ChangeError::Unknown { .. }) => Err(Problem::not_found(error.to_string())),
        precedence => Reply::json(&precedence?),
    }
}

pub fn delete(writer: Arc<Writer>, call: Call<NoQuery>) -> Result<Reply<Changed>, Problem> {
    let preconditions = call.preconditions();
    let name = call.name;
    let confinement = call.confinement;
    let (removed, revision) = writer.write(JobPriority::Normal, &call.by, move |txn| {
        let spec = txn
            .state
            .fleet
            .workload_spec(&name)
            .ok_or_else(|| Problem::no_such("workload", &name))?;
        if let Some(confinement) = &confinement {
            confinement.check_stored(&txn.state.fleet, spec)?;
        }
        if let Some(source) = spec.run_by() {
            return Err(Problem::conflict(format!(
                "workload {name:?} is mirrored from {source:?}; change it there"
            )));
        }
        if let Some(dependant) = txn.state.fleet.dependants(&name).next() {
            return Err(Problem::conflict(format!(
                "workload {dependant:?} is colocated with {name:?}; delete or change that first"
            )));
        }
        preconditions
            .check(txn.state.workloads.get(name.as_str()).map(|declared| declared.revision))?;
        Ok(txn.remove_workload(&name, "its workload was deleted")?)
    })?;
    Reply::json(&Changed { revision, removed })
}
