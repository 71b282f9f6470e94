//! Uploaded components, beside the built-in ones.

use std::sync::Arc;

use axum::http::header;
use billet_sandbox::COMPONENT_BYTES;
use schemars::JsonSchema;
use serde::Serialize;

use super::Changed;
use crate::adapters::http::{Binary, Call, NoQuery, Opaque, Reply};
use crate::base::{Problem, check_name, limits};
use crate::services::policies::PolicyService;
use crate::state::{Event, Published, Upload};
use crate::writer::{JobPriority, Writer};

#[derive(Serialize, JsonSchema)]
pub struct Plugins {
    plugins: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    name: String,
    digest: String,
    builtin: bool,
}

pub fn list(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<Plugins>, Problem> {
    let builtin = |&(name, bytes): &(&str, &[u8])| Listed {
        name: name.to_owned(),
        digest: billet_sandbox::digest(bytes),
        builtin: true,
    };
    let state = published.current();
    let uploads = state.plugins.values().map(|(_, upload)| Listed {
        name: upload.name.clone(),
        digest: upload.digest.clone(),
        builtin: false,
    });
    Reply::json(&Plugins {
        plugins: billet_catalog::PLUGINS.iter().map(builtin).chain(uploads).collect(),
    })
}

pub fn get(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery>,
) -> Result<Reply<Upload>, Problem> {
    if let Some(bytes) = billet_catalog::plugin(&call.name) {
        return Reply::json(&policies.inspect(&call.name, bytes, "billet")?);
    }
    let state = published.current();
    let (revision, upload) =
        state.plugins.get(&call.name).ok_or_else(|| Problem::no_such("plugin", &call.name))?;
    Reply::tagged(&**upload, Some(*revision))
}

pub const MEDIA_TYPE: &str = "application/wasm";

/// The name in the path may also be the digest of any component that a version or a shadow runs.
pub fn download(
    published: Arc<Published>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery>,
) -> Result<Reply<Opaque>, Problem> {
    let state = published.current();
    let bytes = if let Some(bytes) = billet_catalog::plugin(&call.name) {
        bytes.to_vec()
    } else if let Some((_, upload)) = state.plugins.get(&call.name) {
        policies.blob(&upload.digest)?.to_vec()
    } else if state.blobs().contains(&call.name) {
        policies.blob(&call.name)?.to_vec()
    } else {
        return Err(Problem::no_such("plugin", &call.name));
    };
    Ok(Reply::opaque(([(header::CONTENT_TYPE, MEDIA_TYPE)], bytes)))
}

fn not_builtin(name: &str) -> Result<(), Problem> {
    match billet_catalog::plugin(name) {
        Some(_) => Err(Problem::conflict(format!(
            "{name:?} is a built-in plugin, and cannot be replaced or removed"
        ))),
        None => Ok(()),
    }
}

pub fn put(
    writer: Arc<Writer>,
    policies: Arc<PolicyService>,
    call: Call<NoQuery, Binary<COMPONENT_BYTES>>,
) -> Result<Reply<Upload>, Problem> {
    check_name("plugin", &call.name)?;
    not_builtin(&call.name)?;
    let upload = policies
        .inspect(&call.name, call.bytes(), &call.by)
        .map_err(|problem| problem.about("plugin", &call.name))?;
    let preconditions = call.preconditions();
    let bytes = Arc::<[u8]>::from(call.bytes());
    let written = writer.write(JobPriority::High, &call.by, move |txn| {
        let old = txn.state.plugins.get(&upload.name).cloned();
        preconditions.check(old.as_ref().map(|(revision, _)| *revision))?;
        Problem::at_most(
            txn.state.plugins.len() + usize::from(old.is_none()),
            limits::PLUGINS,
            "uploaded plugins",
        )?;
        if let Some((revision, same)) = old.filter(|(_, old)| old.digest == upload.digest) {
            return Reply::tagged(&*same, Some(revision));
        }
        txn.emit(Event::PutPlugin(upload.clone()))?;
        txn.blobs.push((upload.digest.clone(), bytes.clone()));
        Reply::tagged(&upload, Some(txn.revision()))
    });
    written.map(|(reply, _)| reply)
}

pub fn delete(writer: Arc<Writer>, call: Call<NoQuery>) -> Result<Reply<Changed>, Problem> {
    not_builtin(&call.name)?;
    let preconditions = call.preconditions();
    let name = call.name;
    let ((), revision) = writer.write(JobPriority::Normal, &call.by, move |txn| {
        let (revision, _) =
            txn.state.plugins.get(&name).ok_or_else(|| Problem::no_such("plugin", &name))?;
        preconditions.check(Some(*revision))?;
        Ok(txn.emit(Event::RemovePlugin(name.clone()))?)
    })?;
    Reply::json(&Changed { revision, removed: Vec::new() })
}
