//! Looking at a policy before it goes live: shadow, diff and promote.

use std::sync::Arc;

use billet_engine::answer::{FaultReport, PolicyId};
use billet_engine::policy::{Policy, WrittenPolicy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::policies::{Activated, Applying, try_and_activate};
use crate::adapters::http::{Call, Flag, Json, NoQuery, OptionalJson, Reply};
use crate::base::{Preconditions, Problem};
use crate::services::policies::{Outcomes, PolicyService, SeenDigest};
use crate::state::{Comparison, Event, How, Pinned, Published, Shadow, ShadowReport, State};
use crate::writer::{JobPriority, Writer};

fn no_shadow(name: &str) -> Problem {
    Problem::not_found(format!("policy {name:?} has no shadow"))
}

fn pinned_shadow<'a>(state: &'a State, name: &str) -> Result<&'a Arc<Pinned>, Problem> {
    state
        .policies
        .get(name)
        .and_then(|history| history.shadow.as_ref())
        .ok_or_else(|| no_shadow(name))
}

fn report_of(state: &State, name: &str) -> Result<ShadowReport, Problem> {
    let pinned = pinned_shadow(state, name)?.clone();
    Ok(state.shadows.get(name).ok_or_else(|| no_shadow(name))?.report(pinned))
}

fn check(state: &State, name: &str, preconditions: &Preconditions) -> Result<(), Problem> {
    let active = state.active(name).ok_or_else(|| Problem::no_such("policy", name))?;
    preconditions.check_part(active.version.into(), pinned_shadow(state, name).is_ok())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reporting {
    /// A formula to add up over the replicas, for the outcomes.
    cost: Option<String>,
    /// False leaves out the outcomes, which take most of the time.
    outcomes: Option<Flag>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ShadowReport")]
pub struct Report {
    #[serde(flatten)]
    choices: ShadowReport,
    /// Absent until there has been a request, or if a policy could not be run; see `warnings`.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcomes: Option<Outcomes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
}

pub fn report(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    call: Call<Reporting>,
) -> Result<Reply<Report>, Problem> {
    let state = published.current();
    let name = &call.name;
    let choices = report_of(&state, name)?;
    let mut report = Report { choices, outcomes: None, warnings: Vec::new() };
    if let Some(Flag(false)) = call.query.outcomes {
        return Reply::json(&report);
    }
    let cost = policies.cost(call.query.cost.as_deref())?;
    // Instances of their own, so that reading the report changes no count in it.
    let compared = || {
        let live = side(&policies, &state, name, name, None)?;
        let shadow = side(&policies, &state, name, &format!("{name}@shadow"), None)?;
        policies.outcomes(&state, name, [&live, &shadow], cost.as_ref())
    };
    match compared() {
        Ok(outcomes) => report.outcomes = outcomes,
        Err(problem) => report.warnings.push(format!("there are no outcomes: {}", problem.detail)),
    }
    Reply::json(&report)
}

/// It has no trial run: finding out that a policy faults is what a shadow is for.
pub fn put(
    published: Arc<Published>,
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery, Json<WrittenPolicy>>,
) -> Result<Reply<Report>, Problem> {
    let state = published.current();
    let name = call.name.clone();
    let preconditions = call.preconditions();
    check(&state, &name, &preconditions)?;
    let prepared = policies.prepare(&state, &name, &call.body()?)?;
    let shadow = Arc::new(Shadow::new(prepared.start(&policies, &name, "shadow")?));
    let mut warnings = prepared.warnings.clone();
    warnings.extend(state.fleet.missing_inputs(&shadow.running.policy));
    let (choices, _) = writer.write(JobPriority::High, &call.by, move |txn| {
        check(&txn.state, &name, &preconditions)?;
        if !(txn.state.shadows.contains_key(&name)
            && pinned_shadow(&txn.state, &name)?.digest == prepared.digest)
        {
            txn.emit(Event::SetShadow {
                name: name.clone(),
                shadow: Some(Box::new(prepared.pinned(txn.now, txn.by))),
            })?;
            txn.state.shadows.insert(name.clone(), shadow.clone());
            txn.blobs = prepared.blobs();
        }
        report_of(&txn.state, &name)
    })?;
    tracing::info!(policy = call.name, by = call.by, "set a shadow");
    Reply::json(&Report { choices, outcomes: None, warnings })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stopping {
    /// Stops it only if this is its digest, or the start of that.
    if_digest: Option<SeenDigest>,
}

pub fn delete(writer: Arc<Writer>, call: Call<Stopping>) -> Result<Reply<Changed>, Problem> {
    let preconditions = call.preconditions();
    let name = call.name;
    let seen = call.query.if_digest;
    let ((), revision) = writer.write(JobPriority::High, &call.by, move |txn| {
        check(&txn.state, &name, &preconditions)?;
        let shadow = pinned_shadow(&txn.state, &name)?;
        if let Some(seen) = &seen {
            seen.check(&shadow.digest, "that is the shadow")?;
        }
        Ok(txn.emit(Event::SetShadow { name: name.clone(), shadow: None })?)
    })?;
    Reply::json(&Changed { revision, removed: Vec::new() })
}

pub fn promote(
    published: Arc<Published>,
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    call: Call<Applying>,
) -> Result<Reply<Activated>, Problem> {
    let state = published.current();
    let prepared = policies.prepare_stored(pinned_shadow(&state, &call.name)?)?;
    try_and_activate(&writer, &policies, &state, &call, prepared, How::Promoted)
}

/// Each side is a name or a whole policy. A name is `NAME`, `NAME@VERSION`, `NAME@shadow` or `preset:NAME`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sides {
    /// By default, the policy in the path.
    from: Option<String>,
    from_policy: Option<WrittenPolicy>,
    /// By default, its shadow.
    to: Option<String>,
    to_policy: Option<WrittenPolicy>,
    /// A formula to add up over the replicas, for the outcomes.
    cost: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    from: PolicyId,
    to: PolicyId,
    #[serde(flatten)]
    comparison: Comparison,
    /// Absent until there has been a request.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcomes: Option<Outcomes>,
    /// Of the second policy.
    faults: Vec<FaultReport>,
}

/// One side of a diff for the policy `own`: as it is written out, or else by its name.
fn side(
    policies: &PolicyService,
    state: &State,
    own: &str,
    name: &str,
    written: Option<WrittenPolicy>,
) -> Result<Policy, Problem> {
    if let Some(written) = written {
        let name = written.name.as_deref().unwrap_or("given");
        return policies.prepare(state, own, &written)?.trial_instance(name);
    }
    if let Some(policy) = name.strip_suffix("@shadow") {
        return policies.prepare_stored(pinned_shadow(state, policy)?)?.trial_instance(name);
    }
    let Some((policy_name, version)) = state.find_version(name) else {
        let preset = billet_catalog::preset_name(name);
        if billet_catalog::preset(preset).is_err() {
            return Err(Problem::no_such("policy, version or preset", name));
        }
        return policies.prepare_preset(state, preset)?.trial_instance(name);
    };
    let mut policy = policies.prepare_stored(&version.pinned)?.trial_instance(policy_name)?;
    policy.id.version = Some(version.version);
    Ok(policy)
}

pub fn diff(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery, OptionalJson<Sides>>,
) -> Result<Reply<Diff>, Problem> {
    let (state, sides): (_, Sides) = (published.current(), call.body()?);
    state.active(&call.name).ok_or_else(|| Problem::no_such("policy", &call.name))?;
    let from = side(
        &policies,
        &state,
        &call.name,
        sides.from.as_ref().unwrap_or(&call.name),
        sides.from_policy,
    )?;
    let to = side(
        &policies,
        &state,
        &call.name,
        &sides.to.unwrap_or_else(|| format!("{}@shadow", call.name)),
        sides.to_policy,
    )?;
    let cost = policies.cost(sides.cost.as_deref())?;
    let outcomes = policies.outcomes(&state, &call.name, [&from, &to], cost.as_ref())?;
    let (comparison, faults) = policies.compare(&state, &call.name, &from, &to)?;
    Reply::json(&Diff { from: from.id, to: to.id, comparison, outcomes, faults })
}
