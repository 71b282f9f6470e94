//! Named policies and their versions. A policy's ETag is its version.

use std::sync::Arc;

use billet_engine::policy::WrittenPolicy;
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use crate::adapters::http::{Call, Flag, Json, NoQuery, Reply, Undocumented};
use crate::base::{Problem, check_name, lock};
use crate::services::policies::{
    Activation, FileStatus, PolicyService, PreparedPolicy, SeenDigest, SeenDigests,
};
use crate::state::{DEFAULT_POLICY, Event, Health, How, Published, State, Version};
use crate::writer::{JobPriority, Writer};

/// A policy's active version.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Policy")]
pub struct Active {
    name: String,
    #[serde(flatten)]
    version: Arc<Version>,
    health: Vec<Health>,
    shadow_digest: Option<String>,
    /// If `--policy` covers it.
    file: Option<FileStatus>,
}

#[derive(Serialize, JsonSchema)]
pub struct Policies {
    policies: Vec<Active>,
    /// Files in a watched folder that have never been activated, by name.
    refused_files: std::collections::BTreeMap<String, FileStatus>,
    presets: Vec<&'static str>,
}

#[derive(Serialize, JsonSchema)]
pub struct Versions {
    versions: Vec<Arc<Version>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Activated {
    name: String,
    /// The version that now serves; absent after a dry run.
    version: Option<u32>,
    digest: String,
    /// What it is built on, as `NAME@VERSION` or `preset:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    extends: Option<String>,
    /// After a rollback, the version whose settings these are.
    #[serde(skip_serializing_if = "Option::is_none")]
    restored: Option<u32>,
    revision: Revision,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Applying {
    /// Activates it even if it leaves markedly more of the recent requests unplaced.
    pub force: Option<Flag>,
    /// Checks and tries it, and stops there.
    pub dry_run: Option<Flag>,
    /// Goes ahead only if this is the digest of the policy that is to go live.
    if_digest: Option<SeenDigest>,
    /// Goes ahead only if this is the digest of the one that is live.
    if_live_digest: Option<SeenDigest>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Returning {
    /// By default, the one that the active version replaced.
    version: Option<u32>,
    /// Goes ahead only if this is the digest of the version that is brought back.
    if_digest: Option<SeenDigest>,
    /// Goes ahead only if this is the digest of the one that is live.
    if_live_digest: Option<SeenDigest>,
}

fn view(policies: &PolicyService, state: &State, name: &str) -> Option<Active> {
    let monitors = state.live.get(name).into_iter().flat_map(|running| &running.monitors);
    Some(Active {
        name: name.to_owned(),
        version: state.active(name)?.clone(),
        health: monitors.map(|monitor| monitor.health()).collect(),
        shadow_digest: state
            .policies
            .get(name)?
            .shadow
            .as_ref()
            .map(|shadow| shadow.digest.clone()),
        file: lock(&policies.files).get(name).cloned(),
    })
}

pub fn list(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    _: Call<NoQuery>,
) -> Result<Reply<Policies>, Problem> {
    let state = published.current();
    let mut refused_files = lock(&policies.files).clone();
    refused_files.retain(|name, _| !state.policies.contains_key(name));
    let policies = state.policies.keys().filter_map(|name| view(&policies, &state, name)).collect();
    Reply::json(&Policies {
        policies,
        refused_files,
        presets: billet_catalog::PRESETS.iter().map(|&(name, _)| name).collect(),
    })
}

pub fn get(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery>,
) -> Result<Reply<Active>, Problem> {
    let active = view(&policies, &published.current(), &call.name)
        .ok_or_else(|| Problem::no_such("policy", &call.name))?;
    Reply::tagged(&active, Some(active.version.version.into()))
}

pub fn versions(
    published: Arc<Published>,
    call: Call<NoQuery>,
) -> Result<Reply<Versions>, Problem> {
    let state = published.current();
    let history =
        state.policies.get(&call.name).ok_or_else(|| Problem::no_such("policy", &call.name))?;
    Reply::json(&Versions { versions: history.versions.iter().rev().cloned().collect() })
}

fn commit(
    writer: &Writer,
    policies: &PolicyService,
    activation: Activation,
    prepared: PreparedPolicy,
    warnings: Vec<String>,
) -> Result<Reply<Activated>, Problem> {
    let name = activation.name.clone();
    let restored = activation.restores.as_ref().map(|(restored, _)| restored.version);
    let (active, revision) = activation.commit(writer, policies, prepared)?;
    let activated = Activated {
        name,
        version: Some(active.version),
        digest: active.pinned.digest.clone(),
        extends: active.pinned.extends.clone(),
        restored,
        revision,
        warnings,
    };
    Reply::tagged(&activated, Some(active.version.into()))
}

/// Tries a policy on the fleet, and then switches to it.
pub(super) fn try_and_activate<Body>(
    writer: &Writer,
    policies: &PolicyService,
    state: &State,
    call: &Call<Applying, Body>,
    prepared: PreparedPolicy,
    how: How,
) -> Result<Reply<Activated>, Problem> {
    let active = state.active(&call.name);
    let preconditions = call.preconditions();
    preconditions.check(active.map(|active| active.version.into()))?;
    let seen =
        SeenDigests { next: call.query.if_digest.clone(), live: call.query.if_live_digest.clone() };
    seen.check(&prepared.digest, active.map(|active| &**active))?;
    // Sending the active version again is no change, however the fleet has changed under it.
    if active.is_none_or(|active| active.pinned.digest != prepared.digest) {
        let force = Flag::is_on(call.query.force);
        policies.trial(state, &call.name, &prepared, force)?;
    }
    let mut warnings = prepared.warnings.clone();
    warnings.extend(state.fleet.missing_inputs(&prepared.trial_instance(&call.name)?));
    let dry_run = Flag::is_on(call.query.dry_run);
    if dry_run {
        return Reply::json(&Activated {
            name: call.name.clone(),
            version: None,
            digest: prepared.digest,
            extends: prepared.extends,
            restored: None,
            revision: state.revision,
            warnings,
        });
    }
    commit(
        writer,
        policies,
        Activation { preconditions, seen, ..Activation::new(&call.name, &call.by, how) },
        prepared,
        warnings,
    )
}

pub fn put(
    published: Arc<Published>,
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    call: Call<Applying, Json<WrittenPolicy>>,
) -> Result<Reply<Activated>, Problem> {
    check_name("policy", &call.name)?;
    let state = published.current();
    try_and_activate(
        &writer,
        &policies,
        &state,
        &call,
        policies.prepare(&state, &call.name, &call.body()?)?,
        How::Applied,
    )
}

/// It has no trial run: the way back must stay open whatever state the fleet is in.
pub fn rollback(
    published: Arc<Published>,
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    call: Call<Returning, Undocumented<Returning>>,
) -> Result<Reply<Activated>, Problem> {
    let state = published.current();
    let active = state.active(&call.name).ok_or_else(|| Problem::no_such("policy", &call.name))?;
    call.preconditions().check(Some(active.version.into()))?;
    let body: Returning = call.body()?;
    let asked = body.version.or(call.query.version);
    let seen = SeenDigests {
        next: body.if_digest.or(call.query.if_digest.clone()),
        live: body.if_live_digest.or(call.query.if_live_digest.clone()),
    };
    let wanted = asked
        .or(active.previous)
        .ok_or_else(|| Problem::conflict("there is no earlier version to go back to"))?;
    let target = state
        .version(&call.name, wanted)
        .ok_or_else(|| Problem::not_found(format!("version {wanted} is not in the history")))?;

    let prepared = policies.prepare_stored(&target.pinned)?;
    let restores = Some((target.clone(), active.version));
    commit(
        &writer,
        &policies,
        Activation { restores, seen, ..Activation::new(&call.name, &call.by, How::RolledBack) },
        prepared,
        Vec::new(),
    )
}

pub fn delete(
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery>,
) -> Result<Reply<Changed>, Problem> {
    let preconditions = call.preconditions();
    let name = call.name.clone();
    let ((), revision) = writer.write(JobPriority::Normal, &call.by, move |txn| {
        let active = txn.state.active(&name).ok_or_else(|| Problem::no_such("policy", &name))?;
        preconditions.check(Some(active.version.into()))?;
        if name == DEFAULT_POLICY {
            return Err(Problem::conflict("the default policy can be replaced, but not deleted"));
        }
        if let Some(user) = txn
            .state
            .fleet
            .workload_specs()
            .find(|spec| spec.source.is_none() && spec.policy.as_ref() == Some(&name))
        {
            return Err(Problem::conflict(format!(
                "workload {:?} is placed by policy {name:?}",
                user.name
            )));
        }
        Ok(txn.emit(Event::RemovePolicy(name.clone()))?)
    })?;
    policies.forget(&call.name);
    lock(&policies.files).remove(&call.name);
    tracing::info!(policy = call.name, by = call.by, "deleted a policy");
    Reply::json(&Changed { revision, removed: Vec::new() })
}
