//! Three built-in plugins, each beside a formula that gives the same scores.

use billet_bench::equivalents::EQUIVALENTS;
use billet_catalog::Catalog;
use serde_json::{Value, json};

use crate::cold;

#[derive(clap::Args)]
pub struct Args {
    /// Calls to time on each side
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    decisions: u32,
}

pub fn run(args: &Args, nodes: usize, catalog: &Catalog) -> anyhow::Result<Value> {
    let mut figures = json!({});
    for equivalent in EQUIVALENTS {
        let specs = equivalent.policies()?;
        let [plugin, formula] = cold::score_calls_us(&specs, args.decisions, nodes, catalog)?;
        figures[equivalent.plugin] =
            json!({"plugin_us": plugin, "formula_us": formula, "ratio": formula / plugin});
    }
    Ok(figures)
}
