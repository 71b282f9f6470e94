//! Declaring workloads: place, commit, and wait for room if asked.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use billet_engine::answer::{Answer, Progress};
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Explain, Span};
use billet_formats::Document;
use billet_store::DecisionFilter;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until};

use super::placements::Request;
use super::workloads;
use crate::app::App;
use crate::http::{Call, Flag, IfMatch, Lane, Lanes, Reply};
use crate::limits;
use crate::problem::Problem;
use crate::state::State;
use crate::writer::{Decided, Txn, Urgency, serve_waiters};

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

/// Yields the request. It runs in the writer, since a patch needs the workload as it then is.
type Intent = Box<dyn Fn(&State) -> Result<Request, Problem> + Send + Sync>;

struct Declaration {
    intent: Intent,
    by: String,
    if_match: IfMatch,
    /// The workload in the path, whose ETag applies.
    name: Option<String>,
    whole_only: bool,
    explain: Option<Explain>,
    policy: Option<String>,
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

pub async fn many(app: Arc<App>, call: Call<Options>) -> Result<Reply<Answer>, Problem> {
    declare(app, call, |call| Ok(fixed(call.body()?))).await
}

pub async fn one(app: Arc<App>, call: Call<Options>) -> Result<Reply<Answer>, Problem> {
    declare(app, call, |call| Ok(fixed(single(call.named_body(workloads::READ_ONLY)?)))).await
}

pub async fn patch(app: Arc<App>, call: Call<Options>) -> Result<Reply<Answer>, Problem> {
    declare(app, call, |call| {
        let (name, source) = (call.name.clone(), call.source()?);
        Ok(Box::new(move |state| {
            let current = state
                .fleet
                .workload_spec(&name)
                .ok_or_else(|| Problem::no_such("workload", &name))?;
            let current = serde_json::to_string(current)?;
            Ok(single(
                Document::parse(&source)?
                    .without(workloads::READ_ONLY)
                    .merged_over(&current)?
                    .named(&name)?
                    .read()?,
            ))
        }))
    })
    .await
}

async fn declare(
    app: Arc<App>,
    call: Call<Options>,
    read: fn(&Call<Options>) -> Result<Intent, Problem>,
) -> Result<Reply<Answer>, Problem> {
    let wait = call.query.wait.map_or(Duration::ZERO, Span::duration);
    if wait > limits::WAIT {
        return Err(Problem::bad_request(format!("wait is over the limit of {:?}", limits::WAIT)));
    }
    // Taken first, so that a refusal comes before anything is committed.
    let _place = (!wait.is_zero())
        .then(|| Lanes::place(&app.lanes.waiters, "waiting requests"))
        .transpose()?;
    let (deadline, mut room) = (Instant::now() + wait, app.writer.room.subscribe());
    let first = Lane::Write.run(&app, move |app| {
        let declaration = Arc::new(Declaration {
            intent: read(&call)?,
            if_match: call.if_match(),
            name: (!call.name.is_empty()).then_some(call.name),
            by: call.by,
            whole_only: call.query.pending.is_some_and(|Flag(pending)| !pending),
            explain: call.query.explain,
            policy: call.query.policy,
        });
        let answer = declaration.attempt(app, None)?;
        let reply = (wait.is_zero() || answer.is_whole())
            .then(|| declaration.reply(app, &answer))
            .transpose()?;
        Ok((declaration, answer, reply))
    });
    let (declaration, mut answer) = match first.await? {
        (_, _, Some(reply)) => return Ok(reply),
        (declaration, answer, None) => (declaration, answer),
    };

    let mut revision = app.published.revision.subscribe();
    let mut in_time = true;
    while in_time && !answer.is_whole() {
        // What is stored is placed by the writer's own pass; what is not has to be offered again.
        let settled = |_: &u64| {
            let state = app.published.current();
            !declaration.whole_only
                && answer.workloads.iter().all(|it| state.fleet.is_settled(&it.name))
        };
        let woken = tokio::select! {
            _ = revision.wait_for(settled) => Some(false),
            _ = room.changed(), if declaration.whole_only => Some(true),
            () = sleep(LOOK_AGAIN), if declaration.whole_only => Some(true),
            () = sleep_until(deadline) => None,
            () = app.stopped() => None,
        };
        in_time = woken == Some(true);
        let (declaration, earlier) = (declaration.clone(), answer.clone());
        // The first attempt may have committed, so its answer stands rather than an error.
        let again = Lane::Write.run(&app, move |app| declaration.attempt(app, Some(earlier))).await;
        answer = again
            .or_else(|problem| if problem.is_in_doubt() { Err(problem) } else { Ok(answer) })?;
        if in_time && !answer.is_whole() {
            sleep(SPACING).await;
        }
    }
    declaration.reply(&app, &answer)
}

impl Declaration {
    fn reply(&self, app: &App, answer: &Answer) -> Result<Reply<Answer>, Problem> {
        let state = app.published.current();
        let declared = self.name.as_deref().and_then(|name| state.workloads.get(name));
        // A later revision is someone else's, and must not pass for the caller's own.
        Reply::tagged(
            answer,
            declared.map(|it| it.revision).filter(|&revision| Some(revision) <= answer.revision),
        )
    }

    /// One commit. After the first, `earlier` is the answer so far, which the new one extends.
    fn attempt(
        self: &Arc<Self>,
        app: &App,
        earlier: Option<Arc<Answer>>,
    ) -> Result<Arc<Answer>, Problem> {
        let (this, before) = (self.clone(), earlier.clone());
        let (done, revision) = app.writer.write(Urgency::InTurn, &self.by, move |txn| {
            let request = this.request(&txn.state, before.as_deref())?;
            if let Some(lowest) = request.workloads.iter().map(|spec| spec.priority()).min() {
                serve_waiters(txn, lowest)?;
            }
            let (state, started) = (txn.state.clone(), std::time::Instant::now());
            // While it waited, a stored workload may have been deleted, or declared anew under
            // another policy. So it is placed as it now is, and not declared again.
            let stored = before.is_some() && !this.whole_only;
            let specs = request.workloads.iter().map(|it| &**it);
            let names = specs.clone().map(|it| it.name.as_str());
            let serving = match stored {
                true => txn.app.serving_stored(&state, names.clone())?,
                false => txn.app.serving(&state, request.policy.as_deref(), specs)?,
            };
            let explain = request.explain.unwrap_or_default();
            let answer = txn.pass(&serving, explain, false, |placer| match stored {
                true => Ok(placer.place(names)),
                false => placer
                    .adopting(request.allocations.clone())
                    .declare(request.workloads.clone(), this.whole_only),
            })?;
            if !stored {
                renew(txn, &request, &answer)?;
            }
            Ok((state, serving, request, answer, txn.now, started.elapsed()))
        })?;
        let (state, serving, request, answer, now, time) = done;
        let answer = Answer { revision: Some(revision), ..answer };
        match earlier {
            Some(earlier) => self
                .extend(app, &earlier, answer, request.explain.unwrap_or_default())
                .map(Arc::new),
            None => {
                let answer = Arc::new(answer);
                app.observe(&state, &serving, &request.workloads, &answer, now, time);
                Ok(answer)
            }
        }
    }

    fn request(&self, state: &State, earlier: Option<&Answer>) -> Result<Request, Problem> {
        let mut request = (self.intent)(state)?;
        request.explain = request.explain.or(self.explain);
        request.policy = request.policy.or_else(|| self.policy.clone());
        if let Some(earlier) = earlier {
            let open: HashSet<_> = earlier
                .workloads
                .iter()
                .filter(|it| !it.status.is_whole())
                .map(|it| &it.name)
                .collect();
            request.workloads.retain(|it| open.contains(&it.name));
            request.allocations.retain(|it| open.contains(&it.workload));
        }
        match &self.name {
            Some(name) if earlier.is_none() || self.whole_only => {
                self.if_match.check(state.workloads.get(name.as_str()).map(|it| it.revision))?
            }
            None if earlier.is_none() => self.if_match.check(Some(state.revision))?,
            _ => {}
        }
        request.check(&state.fleet)?;
        // Stored with the workload, so that the same policy places its later replicas.
        request.hand_down_policy();
        if let [only] = request.workloads.as_slice() {
            request.policy = only.policy.clone();
        }
        Ok(request)
    }

    /// `later`, with the placements of `earlier` and those that the writer made in between.
    fn extend(
        &self,
        app: &App,
        earlier: &Answer,
        mut later: Answer,
        explain: Explain,
    ) -> Result<Answer, Problem> {
        let mut placements = earlier.placements.clone();
        placements.iter_mut().for_each(|it| _ = it.policy.get_or_insert(earlier.policy.clone()));
        if self.whole_only {
            placements.append(&mut later.placements);
        } else {
            let mut made = Vec::new();
            for report in &later.workloads {
                let filter = DecisionFilter {
                    workload: Some(report.name.clone()),
                    after_revision: earlier.revision,
                    ..DecisionFilter::default()
                };
                made.extend(app.store.decisions(&filter, limits::REPLICAS_PER_REQUEST)?);
            }
            made.sort_by_key(|it| it.id);
            for decision in made.iter().filter(|it| Some(it.id.0) <= later.revision) {
                let mut placement = serde_json::from_str::<Decided>(&decision.body)?.placement;
                placement.candidates.truncate(explain.count());
                placements.push(placement);
            }
        }
        // The policy may have been swapped meanwhile, and the answer names the later one.
        placements.iter_mut().for_each(|it| _ = it.policy.take_if(|own| *own == later.policy));
        let whole = earlier.workloads.iter().filter(|it| it.status.is_whole()).cloned();
        let removed = earlier.removed.iter().cloned().chain(later.removed).collect();
        Ok(Answer {
            placements,
            removed,
            workloads: whole.chain(later.workloads).collect(),
            ..later
        })
    }
}

/// Starts the `ttl` of each workload that was stored, or starts it again.
fn renew(txn: &mut Txn, request: &Request, answer: &Answer) -> Result<(), Problem> {
    let refused = answer.workloads.iter().filter(|it| it.status == Progress::Refused);
    let refused: HashSet<_> = refused.map(|it| &it.name).collect();
    let mut stored = request.workloads.iter().filter(|it| !refused.contains(&it.name));
    stored.try_for_each(|it| txn.renew_expiry(&it.name))
}
