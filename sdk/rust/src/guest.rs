//! Binds a [`Scorer`] to the WIT contract. Only `export!` uses this.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "the bindings are generated")]

use std::any::Any;
use std::cell::RefCell;

use billet::plugin::types as wit;

use crate::{Column, Configured, Scorer};

wit_bindgen::generate!({
    path: "../../wit",
    world: "plugin",
    pub_export_macro: true,
    export_macro_name: "export_plugin",
});

pub trait Exported {
    type Scorer: Scorer;
    const VERSION: &'static str;
}

thread_local! {
    static CONFIGURED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// A panic becomes a bare trap, so its message goes to the host first.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| crate::log(&panic.to_string())));
}

fn view(column: &wit::Column) -> Column<'_> {
    match column {
        wit::Column::Number(value) => Column::Number(*value),
        wit::Column::Text(text) => Column::Text(text.as_deref()),
        wit::Column::NumberList(values) => Column::NumberList(values),
        wit::Column::TextList(values) => Column::TextList(values),
        wit::Column::Numbers(values) => Column::Numbers(values),
        wit::Column::Texts(it) => Column::Texts { values: &it.values, codes: &it.codes },
        wit::Column::NumberLists(it) => {
            Column::NumberLists { values: &it.values, offsets: &it.offsets }
        }
        wit::Column::TextLists(it) => {
            Column::TextLists { values: &it.values, offsets: &it.offsets }
        }
    }
}

type Method<S, T> = fn(&Configured<S>, usize, &[Column]) -> Result<T, String>;

fn call<S: Scorer, T>(batch: &wit::Batch, method: Method<S, T>) -> Result<T, String> {
    let columns: Vec<Column> = batch.columns.iter().map(view).collect();
    CONFIGURED.with_borrow(|configured| {
        let configured = configured.as_ref().and_then(|any| any.downcast_ref());
        method(configured.ok_or("called before configure")?, batch.rows as usize, &columns)
    })
}

impl<E: Exported> exports::billet::plugin::scorer::Guest for E {
    fn describe() -> wit::Manifest {
        report_panics();
        wit::Manifest {
            name: E::Scorer::NAME.to_owned(),
            version: E::VERSION.to_owned(),
            description: E::Scorer::DESCRIPTION.to_owned(),
            config_schema: Configured::<E::Scorer>::config_schema(),
        }
    }

    fn configure(config_json: String) -> Result<wit::Setup, String> {
        report_panics();
        let configured = Configured::<E::Scorer>::new(&config_json)?;
        let (inputs, reason_inputs) =
            (configured.setup().inputs(), configured.setup().reason_inputs());
        let (lowest, highest, may_veto) = configured.setup().answers();
        CONFIGURED.set(Some(Box::new(configured)));
        Ok(wit::Setup { inputs, reason_inputs, lowest, highest, may_veto })
    }

    fn score(batch: wit::Batch) -> Result<Vec<f64>, String> {
        call(&batch, Configured::<E::Scorer>::score)
    }

    fn explain(batch: wit::Batch) -> Result<Vec<String>, String> {
        call(&batch, Configured::<E::Scorer>::explain)
    }
}
