//! Declaring workloads: place, commit, and wait for room if asked.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use billet_engine::answer::Answer;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Explain, Span};
use billet_formats::Document;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use super::workloads::{READ_ONLY, waiting_in};
use crate::adapters::http::{Call, Flag, Json, MergePatch, Named, Pool, Pools, Reply};
use crate::base::{Problem, Shutdown, limits};
use crate::services::WorkloadService;
use crate::services::workloads::{Declaration, Intent, Request};
use crate::state::Published;

/// Telemetry lifts vetoes without any commit, so a waiter looks again this often anyway.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// Keeps a crowd of waiters from flooding the writer.
const SPACING: Duration = Duration::from_millis(25);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// `false` stores only the workloads that can be placed whole.
    pending: Option<Flag>,
    /// How long to wait for room, such as `30s`.
    wait: Option<Span>,
    /// Candidates to show, unless the body says.
    explain: Option<Explain>,
    /// For the workloads that name none, unless the body says.
    policy: Option<String>,
}

/// How a declaration stands after its first commit.
enum FirstAttempt {
    Done(Reply<Answer>),
    MustWait(Arc<Declaration>, Arc<Answer>),
}

fn single(workload: WorkloadSpec) -> Request {
    Request {
        workloads: vec![Arc::new(workload)],
        policy: None,
        explain: None,
        allocations: Vec::new(),
    }
}

fn fixed(request: Request) -> Intent {
    Box::new(move |_| Ok(request.clone()))
}

pub async fn many(
    workloads: Arc<WorkloadService>,
    published: Arc<Published>,
    pools: Arc<Pools>,
    shutdown: Arc<Shutdown>,
    call: Call<Options, Json<Request>>,
) -> Result<Reply<Answer>, Problem> {
    declare(workloads, published, pools, shutdown, call, |call| Ok(fixed(call.body()?))).await
}

pub async fn one(
    workloads: Arc<WorkloadService>,
    published: Arc<Published>,
    pools: Arc<Pools>,
    shutdown: Arc<Shutdown>,
    call: Call<Options, Named<WorkloadSpec>>,
) -> Result<Reply<Answer>, Problem> {
    declare(workloads, published, pools, shutdown, call, |call| {
        Ok(fixed(single(call.body(READ_ONLY)?)))
    })
    .await
}

pub async fn patch(
    workloads: Arc<WorkloadService>,
    published: Arc<Published>,
    pools: Arc<Pools>,
    shutdown: Arc<Shutdown>,
    call: Call<Options, MergePatch>,
) -> Result<Reply<Answer>, Problem> {
    declare(workloads, published, pools, shutdown, call, |call| {
        let name = call.name.clone();
        let source = call.source()?;
        Ok(Box::new(move |state| {
            let current = state
                .fleet
                .workload_spec(&name)
                .ok_or_else(|| Problem::no_such("workload", &name))?;
            let current = serde_json::to_string(current)?;
            Ok(single(
                Document::parse(&source)?
                    .without(READ_ONLY)
                    .merged_over(&current)?
                    .named(&name)?
                    .read()?,
            ))
        }))
    })
    .await
}

async fn declare<Body: 'static>(
    workloads: Arc<WorkloadService>,
    published: Arc<Published>,
    pools: Arc<Pools>,
    shutdown: Arc<Shutdown>,
    call: Call<Options, Body>,
    read: fn(&Call<Options, Body>) -> Result<Intent, Problem>,
) -> Result<Reply<Answer>, Problem> {
    let wait = call.query.wait.map_or(Duration::ZERO, Span::duration);
    if wait > limits::WAIT {
        return Err(Problem::bad_request(format!("wait is over the limit of {:?}", limits::WAIT)));
    }
    // Taken first, so that a refusal comes before anything is committed.
    let _place =
        if wait.is_zero() { None } else { Some(Pools::place(&pools.waiters, "waiting requests")?) };
    let deadline = Instant::now() + wait;
    let mut room = workloads.writer.room.subscribe();
    let service = workloads.clone();
    let current = published.clone();
    let first = pools.run(Pool::Write, move || {
        let declaration = Arc::new(Declaration {
            intent: read(&call)?,
            preconditions: call.preconditions(),
            name: (!call.name.is_empty()).then_some(call.name),
            by: call.by,
            confinement: call.confinement,
            whole_only: call.query.pending.is_some_and(|Flag(pending)| !pending),
            explain: call.query.explain,
            policy: call.query.policy,
        });
        let answer = service.attempt(&declaration, None)?;
        if wait.is_zero() || answer.is_whole() {
            return Ok(FirstAttempt::Done(reply(&service, &current, &declaration, &answer)?));
        }
        Ok(FirstAttempt::MustWait(declaration, answer))
    });
    let (declaration, mut answer) = match first.await? {
        FirstAttempt::Done(reply) => return Ok(reply),
        FirstAttempt::MustWait(declaration, answer) => (declaration, answer),
    };

    let mut revision = published.revision.subscribe();
    let mut keep_waiting = true;
    while keep_waiting && !answer.is_whole() {
        // What is stored is placed by the writer's own pass; what is not has to be offered again.
        let settled = |_: &u64| {
            let state = published.current();
            !declaration.whole_only
                && answer.workloads.iter().all(|report| state.fleet.is_settled(&report.name))
        };
        // Once this is false, the next attempt is the last.
        keep_waiting = tokio::select! {
            _ = revision.wait_for(settled) => false,
            _ = room.changed(), if declaration.whole_only => true,
            () = sleep(LOOK_AGAIN), if declaration.whole_only => true,
            () = sleep_until(deadline) => false,
            () = shutdown.wait() => false,
        };
        let declaration = declaration.clone();
        let earlier = answer.clone();
        let service = workloads.clone();
        let again = pools.run(Pool::Write, move || service.attempt(&declaration, Some(earlier)));
        match again.await {
            Ok(later) => answer = later,
            Err(problem) if problem.is_in_doubt() => return Err(problem),
            // The first attempt may have committed, so its answer stands rather than an error.
            Err(_) => {}
        }
        if keep_waiting && !answer.is_whole() {
            sleep(SPACING).await;
        }
    }
    // Not in a pool, whose refusal would hide a commit. The caller's place as a waiter bounds it.
    let last = spawn_blocking(move || reply(&workloads, &published, &declaration, &answer));
    last.await.unwrap_or_else(|_| Err(Problem::in_doubt("the answer could not be written")))
}

fn reply(
    workloads: &WorkloadService,
    published: &Published,
    declaration: &Declaration,
    answer: &Answer,
) -> Result<Reply<Answer>, Problem> {
    let state = published.current();
    let mut answer = Cow::Borrowed(answer);
    if !answer.is_whole() && state.fleet.waiters().nth(limits::WAITERS_EXPLAINED).is_none() {
        let waits = workloads.placement.waits(&state, waiting_in(&answer.workloads));
        answer.to_mut().add_waits(waits);
    }
    let declared = declaration.name.as_deref().and_then(|name| state.workloads.get(name));
    // A later revision is someone else's, and must not pass for the caller's own.
    Reply::tagged(
        &*answer,
        declared
            .map(|declared| declared.revision)
            .filter(|&revision| Some(revision) <= answer.revision),
    )
}
