//! Round-trip times between nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::Change;
use billet_engine::spec::{FleetSpec, LinkSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Changed;
use crate::adapters::http::{Call, Json, NoQuery, Reply};
use crate::base::Problem;
use crate::state::Published;
use crate::writer::{JobPriority, Writer};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Links {
    links: Vec<LinkSpec>,
}

pub fn list(published: Arc<Published>, _: Call<NoQuery>) -> Result<Reply<Links>, Problem> {
    let state = published.current();
    Reply::tagged(&Links { links: state.fleet.links().collect() }, Some(state.revision))
}

pub fn merge(
    writer: Arc<Writer>,
    call: Call<NoQuery, Json<Links>>,
) -> Result<Reply<Changed>, Problem> {
    write(&writer, &call, false)
}

pub fn replace(
    writer: Arc<Writer>,
    call: Call<NoQuery, Json<Links>>,
) -> Result<Reply<Changed>, Problem> {
    write(&writer, &call, true)
}

fn write(
    writer: &Writer,
    call: &Call<NoQuery, Json<Links>>,
    replacing: bool,
) -> Result<Reply<Changed>, Problem> {
    let Links { links } = call.body()?;
    let spec = FleetSpec { links, ..FleetSpec::default() };
    spec.check_unique().map_err(|error| Problem::bad_request(error.to_string()))?;
    let ((), revision) = call.write(writer, JobPriority::Normal, move |txn| {
        let ends = |link: &LinkSpec| {
            link.ends().map(|ends| ends.map(str::to_owned)).map_err(Problem::bad_request)
        };
        let known = txn.state.fleet.links().map(|link| Ok((ends(&link)?, link.rtt_ms)));
        let mut others = known.collect::<Result<BTreeMap<_, _>, Problem>>()?;
        for link in &spec.links {
            if others.remove(&ends(link)?) != Some(link.rtt_ms) {
                txn.change(Change::PutLink(link.clone()))?;
            }
        }
        if replacing {
            for ends in others.into_keys() {
                txn.change(Change::RemoveLink(ends))?;
            }
        }
        Ok(())
    })?;
    Reply::json(&Changed { revision, removed: Vec::new() })
}
