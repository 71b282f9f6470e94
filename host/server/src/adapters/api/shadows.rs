//! Looking at a policy before it goes live: shadow, diff and promote.

use std::sync::Arc;

use billet_engine::answer::{FaultReport, PolicyId};
use billet_engine::policy::{Policy, PolicySpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::policies::{Activated, Applying, try_and_activate};
use crate::adapters::http::{Call, Json, NoQuery, OptionalJson, Reply};
use crate::base::{Preconditions, Problem};
use crate::services::policies::PolicyService;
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

fn report_of(state: &State, name: &str) -> Result<Reply<ShadowReport>, Problem> {
    let pinned = pinned_shadow(state, name)?.clone();
    Reply::json(&state.shadows.get(name).ok_or_else(|| no_shadow(name))?.report(pinned))
}

fn check(state: &State, name: &str, preconditions: &Preconditions) -> Result<(), Problem> {
    let active = state.active(name).ok_or_else(|| Problem::no_such("policy", name))?;
    preconditions.check_part(active.version.into(), pinned_shadow(state, name).is_ok())
}

pub fn report(
    published: Arc<Published>,
    call: Call<NoQuery>,
) -> Result<Reply<ShadowReport>, Problem> {
    report_of(&published.current(), &call.name)
}

/// It has no trial run: finding out that a policy faults is what a shadow is for.
pub fn put(
    published: Arc<Published>,
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery, Json<PolicySpec>>,
) -> Result<Reply<ShadowReport>, Problem> {
    let state = published.current();
    let name = call.name.clone();
    let preconditions = call.preconditions();
    check(&state, &name, &preconditions)?;
    let prepared = policies.prepare(&state, PolicySpec { name: None, ..call.body()? })?;
    let shadow = Arc::new(Shadow::new(prepared.start(&policies, &name, "shadow")?));
    let (reply, _) = writer.write(JobPriority::High, &call.by, move |txn| {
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
    Ok(reply)
}

pub fn delete(writer: Arc<Writer>, call: Call<NoQuery>) -> Result<Reply<Changed>, Problem> {
    let preconditions = call.preconditions();
    let name = call.name;
    let ((), revision) = writer.write(JobPriority::High, &call.by, move |txn| {
        check(&txn.state, &name, &preconditions)?;
        pinned_shadow(&txn.state, &name)?;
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
    from_policy: Option<PolicySpec>,
    /// By default, its shadow.
    to: Option<String>,
    to_policy: Option<PolicySpec>,
}

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    from: PolicyId,
    to: PolicyId,
    #[serde(flatten)]
    comparison: Comparison,
    /// Of the second policy.
    faults: Vec<FaultReport>,
}

fn side(
    policies: &PolicyService,
    state: &State,
    name: &str,
    spec: Option<PolicySpec>,
) -> Result<Policy, Problem> {
    if let Some(spec) = spec {
        let name = spec.name.clone().unwrap_or_else(|| "given".to_owned());
        return policies.prepare(state, spec)?.trial_instance(&name);
    }
    let version = match name.split_once('@') {
        Some((policy, "shadow")) => {
            return policies.prepare_stored(pinned_shadow(state, policy)?)?.trial_instance(name);
        }
        Some((policy, number)) => {
            number.parse().ok().and_then(|number| state.version(policy, number))
        }
        None => state.active(name),
    };
    let Some(version) = version else {
        let preset = billet_catalog::preset(billet_catalog::preset_name(name));
        return policies
            .prepare(
                state,
                preset.map_err(|_| Problem::no_such("policy, version or preset", name))?.spec,
            )?
            .trial_instance(name);
    };
    let mut policy = policies
        .prepare_stored(&version.pinned)?
        .trial_instance(name.split('@').next().unwrap_or(name))?;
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
    let from =
        side(&policies, &state, sides.from.as_ref().unwrap_or(&call.name), sides.from_policy)?;
    let to = side(
        &policies,
        &state,
        &sides.to.unwrap_or_else(|| format!("{}@shadow", call.name)),
        sides.to_policy,
    )?;
    let (comparison, faults) = policies.compare(&state, &call.name, &from, &to)?;
    Reply::json(&Diff { from: from.id, to: to.id, comparison, faults })
}
