//! Looking at a policy before it goes live: shadow, diff and promote.

use std::sync::Arc;

use billet_engine::answer::{FaultReport, PolicyId};
use billet_engine::policy::{Policy, PolicySpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::policies::{Activated, Applying, try_out};
use crate::app::App;
use crate::http::{Call, IfMatch, NoQuery, Reply};
use crate::policies::{Comparison, Shadow, ShadowReport};
use crate::problem::Problem;
use crate::state::{Event, How, Pinned, State};
use crate::writer::Urgency;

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

fn check(state: &State, name: &str, if_match: &IfMatch) -> Result<(), Problem> {
    let active = state.active(name).ok_or_else(|| Problem::no_such("policy", name))?;
    if_match.check_part(active.version.into(), pinned_shadow(state, name).is_ok())
}

pub fn report(app: &App, call: Call<NoQuery>) -> Result<Reply<ShadowReport>, Problem> {
    report_of(&app.published.current(), &call.name)
}

/// It has no trial run: finding out that a policy faults is what a shadow is for.
pub fn put(app: &App, call: Call<NoQuery>) -> Result<Reply<ShadowReport>, Problem> {
    let (state, name, if_match) = (app.published.current(), call.name.clone(), call.if_match());
    check(&state, &name, &if_match)?;
    let prepared = app.prepare(&state, PolicySpec { name: None, ..call.body()? })?;
    let shadow = Arc::new(Shadow::new(prepared.start(app, &name, "shadow")?));
    let (reply, _) = app.writer.write(Urgency::Next, &call.by, move |txn| {
        check(&txn.state, &name, &if_match)?;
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

pub fn delete(app: &App, call: Call<NoQuery>) -> Result<Reply<Changed>, Problem> {
    let (if_match, name) = (call.if_match(), call.name);
    let ((), revision) = app.writer.write(Urgency::Next, &call.by, move |txn| {
        check(&txn.state, &name, &if_match)?;
        pinned_shadow(&txn.state, &name)?;
        Ok(txn.emit(Event::SetShadow { name: name.clone(), shadow: None })?)
    })?;
    Reply::json(&Changed { revision, removed: Vec::new() })
}

pub fn promote(app: &App, call: Call<Applying>) -> Result<Reply<Activated>, Problem> {
    let state = app.published.current();
    let prepared = app.prepare_stored(pinned_shadow(&state, &call.name)?)?;
    try_out(app, &state, &call, prepared, How::Promoted)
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

fn side(app: &App, state: &State, name: &str, spec: Option<PolicySpec>) -> Result<Policy, Problem> {
    if let Some(spec) = spec {
        let name = spec.name.clone().unwrap_or_else(|| "given".to_owned());
        return app.prepare(state, spec)?.rehearsal(&name);
    }
    let version = match name.split_once('@') {
        Some((policy, "shadow")) => {
            return app.prepare_stored(pinned_shadow(state, policy)?)?.rehearsal(name);
        }
        Some((policy, number)) => {
            number.parse().ok().and_then(|number| state.version(policy, number))
        }
        None => state.active(name),
    };
    let Some(version) = version else {
        let preset = billet_catalog::preset(billet_catalog::preset_name(name));
        return app
            .prepare(
                state,
                preset.map_err(|_| Problem::no_such("policy, version or preset", name))?.spec,
            )?
            .rehearsal(name);
    };
    let mut policy =
        app.prepare_stored(&version.pinned)?.rehearsal(name.split('@').next().unwrap_or(name))?;
    policy.id.version = Some(version.version);
    Ok(policy)
}

pub fn diff(app: &App, call: Call<NoQuery>) -> Result<Reply<Diff>, Problem> {
    let (state, sides): (_, Sides) = (app.published.current(), call.body_or_default()?);
    state.active(&call.name).ok_or_else(|| Problem::no_such("policy", &call.name))?;
    let from = side(app, &state, sides.from.as_ref().unwrap_or(&call.name), sides.from_policy)?;
    let to = side(
        app,
        &state,
        &sides.to.unwrap_or_else(|| format!("{}@shadow", call.name)),
        sides.to_policy,
    )?;
    let (comparison, faults) = app.compare(&state, &call.name, &from, &to)?;
    Reply::json(&Diff { from: from.id, to: to.id, comparison, faults })
}
