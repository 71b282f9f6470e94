//! The built-in plugins compiled natively: the yardstick for the sandbox. `billet` never runs these.

use billet_engine::plugin::{Batch, Column, Fault, Plugin, Setup};
use billet_sdk::{Configured, Scorer};

pub type Started = (Setup, Box<dyn Plugin>);

pub fn start(plugin: &str, config_json: &str) -> Result<Started, String> {
    match plugin {
        "balance" => Native::<billet_plugin_balance::Balance>::start(config_json),
        "binpack" => Native::<billet_plugin_binpack::Binpack>::start(config_json),
        "feedback" => Native::<billet_plugin_feedback::Feedback>::start(config_json),
        "energy" => Native::<billet_plugin_energy::Energy>::start(config_json),
        "formula" => Native::<billet_plugin_formula::Formula>::start(config_json),
        "fragmentation" => Native::<billet_plugin_fragmentation::Fragmentation>::start(config_json),
        "headroom" => Native::<billet_plugin_headroom::Headroom>::start(config_json),
        "latency" => Native::<billet_plugin_latency::Latency>::start(config_json),
        "load" => Native::<billet_plugin_load::Load>::start(config_json),
        "policy" => Native::<billet_plugin_policy::Policy>::start(config_json),
        "spread" => Native::<billet_plugin_spread::Spread>::start(config_json),
        "thermal" => Native::<billet_plugin_thermal::Thermal>::start(config_json),
        _ => Err(format!("{plugin} has no native build")),
    }
}

struct Native<S>(Configured<S>);

impl<S: Scorer + Send + Sync> Native<S> {
    fn start(config_json: &str) -> Result<Started, String> {
        let configured = Configured::<S>::new(config_json)?;
        let (inputs, reason_inputs) =
            (configured.setup().inputs(), configured.setup().reason_inputs());
        let (lowest, highest, may_veto) = configured.setup().answers();
        Ok((Setup { inputs, reason_inputs, lowest, highest, may_veto }, Box::new(Self(configured))))
    }
}

impl<S: Scorer + Send + Sync> Plugin for Native<S> {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.0.score(batch.rows as usize, &borrowed(batch)).map_err(Fault::Broken)
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.0.explain(batch.rows as usize, &borrowed(batch)).map_err(Fault::Broken)
    }
}

/// Nothing is copied, so the sandbox is measured against the best that native code could do.
fn borrowed(batch: &Batch) -> Vec<billet_sdk::Column<'_>> {
    use billet_sdk::Column as Sdk;
    let columns = batch.columns.iter().map(|column| match column {
        Column::Number(value) => Sdk::Number(*value),
        Column::Text(text) => Sdk::Text(text.as_deref()),
        Column::NumberList(values) => Sdk::NumberList(values),
        Column::TextList(values) => Sdk::TextList(values),
        Column::Numbers(values) => Sdk::Numbers(values),
        Column::Texts { values, codes } => Sdk::Texts { values, codes },
        Column::NumberLists(lists) => {
            Sdk::NumberLists { values: &lists.values, offsets: &lists.offsets }
        }
        Column::TextLists(lists) => {
            Sdk::TextLists { values: &lists.values, offsets: &lists.offsets }
        }
    });
    columns.collect()
}
