//! Reading, giving and resetting profiles.

use std::sync::Arc;

use billet_engine::spec::ProfileSpec;
use billet_engine::{Change, Profile};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use super::paging::page;
use crate::adapters::http::{Call, Flag, Json, NoQuery, Reply};
use crate::base::{Problem, clock, limits};
use crate::state::Published;
use crate::writer::{JobPriority, Writer};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// A class.
    workload: Option<String>,
    node: Option<String>,
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Profiles {
    revision: Revision,
    profiles: Vec<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "GivenProfiles")]
pub struct Given {
    profiles: Vec<ProfileSpec>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resetting {
    /// A class.
    workload: Option<String>,
    node: Option<String>,
    /// Needed if neither is given.
    all: Option<Flag>,
}

/// No name holds a control character, so this sorts as the pair does.
fn cursor(profile: &Profile) -> String {
    [&profile.workload, &profile.node].map(|part| part.as_deref().unwrap_or_default()).join("\t")
}

pub fn list(published: Arc<Published>, call: Call<Which>) -> Result<Reply<Profiles>, Problem> {
    let Which { workload, node, limit, after } = call.query;
    let state = published.current();
    let from = workload.as_deref().or(after.as_deref().and_then(|after| after.split('\t').next()));
    let of_class = state
        .fleet
        .profiles(from, clock::now())
        .take_while(|profile| workload.is_none() || profile.workload == workload);
    let wanted = of_class.filter(|profile| {
        (node.is_none() || profile.node == node) && Some(cursor(profile)) > after
    });
    let (profiles, next) = page(wanted, limit, cursor)?;
    Reply::json(&Profiles { revision: state.revision, profiles, next })
}

pub fn give(
    writer: Arc<Writer>,
    call: Call<NoQuery, Json<Given>>,
) -> Result<Reply<Changed>, Problem> {
    let Given { profiles } = call.body()?;
    let ((), revision) = call.write(&writer, JobPriority::Normal, move |txn| {
        for profile in &profiles {
            if !txn.state.fleet.has_profile(profile) {
                txn.change(Change::PutProfile(profile.clone()))
                    .map_err(|error| Problem::from(error).about("profile of", &profile.workload))?;
            }
        }
        Ok(())
    })?;
    Reply::json(&Changed { revision, removed: Vec::new() })
}

#[derive(Serialize, JsonSchema)]
pub struct Reset {
    revision: Revision,
    /// Whether there was anything to forget.
    matched: bool,
}

pub fn reset(writer: Arc<Writer>, call: Call<Resetting>) -> Result<Reply<Reset>, Problem> {
    let Resetting { workload, node, all } = call.query.clone();
    if workload.is_none() && node.is_none() && !Flag::is_on(all) {
        return Err(Problem::bad_request(
            "give a workload, a node or both; or all, to reset every profile",
        ));
    }
    let (matched, revision) = call.write(&writer, JobPriority::Normal, move |txn| {
        let matched = txn.state.fleet.knows_of(workload.as_deref(), node.as_deref());
        if matched {
            txn.change(Change::Forget { workload: workload.clone(), node: node.clone() })?;
        }
        Ok(matched)
    })?;
    Reply::json(&Reset { revision, matched })
}
