use billet_engine::wording::some_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::http::{Call, NoQuery, Reply};
use crate::limits;
use crate::problem::Problem;
use crate::published::Sample;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Samples {
    samples: Vec<Sample>,
}

#[derive(Serialize, JsonSchema)]
pub struct Accepted {
    accepted: usize,
    warnings: Vec<String>,
}

/// One retired node in a collector's batch does not cost the others their samples.
pub fn report(app: &App, call: Call<NoQuery>) -> Result<Reply<Accepted>, Problem> {
    let Samples { samples } = call.body()?;
    // Samples go in under a lock that commits need too, so the work of one request is bounded.
    let readings = |selecting: bool| {
        samples
            .iter()
            .filter(|it| it.selector.is_some() == selecting)
            .map(|it| it.metrics.len().max(1))
            .sum::<usize>()
    };
    Problem::at_most(readings(true), limits::SELECTORS, "metrics under selectors")?;
    let nodes = app.published.current().fleet.node_count();
    Problem::at_most(
        readings(false) + readings(true) * nodes,
        limits::READINGS_PER_REQUEST,
        "readings (a selector's count once for every node)",
    )?;
    let unknown = app.published.record(&samples)?;
    let warning = format!(
        "there is no node named {}",
        some_of(unknown.iter().take(10).map(|name| format!("{name:?}")), unknown.len())
    );
    match samples.len() - unknown.len() {
        accepted if unknown.is_empty() => Reply::json(&Accepted { accepted, warnings: Vec::new() }),
        0 => Err(Problem::not_found(warning)),
        accepted => Reply::json(&Accepted { accepted, warnings: vec![warning] }),
    }
}
