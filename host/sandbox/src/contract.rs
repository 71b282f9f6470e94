//! The host's side of `wit/plugin.wit`.
//!
//! These types are written by hand so that a batch can borrow the engine's columns, which are then
//! copied once, straight into the guest. Wasmtime checks them against every component at load.

use std::ops::Range;

use billet_engine::plugin as engine;
use wasmtime::Engine;
use wasmtime::component::{Component, ComponentType, Lift, Lower};

use crate::{COMPONENT_BYTES, wasi};

pub const SCORER: &str = "billet:plugin/scorer@1.0.0";
pub const HOST: &str = "billet:plugin/host@1.0.0";

/// What a plugin says of itself. All of it is untrusted text.
#[derive(Clone, Debug, ComponentType, Lift)]
#[component(record)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    #[component(name = "config-schema")]
    pub config_schema: String,
}

/// The contract's `setup`: what a configured plugin reads, and the range of its scores.
#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Setup {
    inputs: Vec<String>,
    #[component(name = "reason-inputs")]
    reason_inputs: Vec<String>,
    lowest: f64,
    highest: f64,
    #[component(name = "may-veto")]
    may_veto: bool,
}

impl From<Setup> for engine::Setup {
    fn from(Setup { inputs, reason_inputs, lowest, highest, may_veto }: Setup) -> Self {
        Self { inputs, reason_inputs, lowest, highest, may_veto }
    }
}

/// The contract's `batch`: the rows of one call, by column.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Batch<'a> {
    rows: u32,
    columns: Vec<Column<'a>>,
}

/// The contract's `column`: one input, either shared by all rows or with a value for each.
#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum Column<'a> {
    #[component(name = "number")]
    Number(f64),
    #[component(name = "text")]
    Text(Option<&'a str>),
    #[component(name = "number-list")]
    NumberList(&'a [f64]),
    #[component(name = "text-list")]
    TextList(&'a [String]),
    #[component(name = "numbers")]
    Numbers(&'a [f64]),
    #[component(name = "texts")]
    Texts(Texts<'a>),
    #[component(name = "number-lists")]
    NumberLists(NumberLists<'a>),
    #[component(name = "text-lists")]
    TextLists(TextLists<'a>),
}

/// A dictionary-encoded column: each row's code is an index into `values`.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Texts<'a> {
    values: &'a [String],
    codes: &'a [u32],
}

/// A list of numbers for each row, flattened, with the offsets that divide it.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct NumberLists<'a> {
    values: &'a [f64],
    offsets: &'a [u32],
}

/// A list of texts for each row, flattened, with the offsets that divide it.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct TextLists<'a> {
    values: &'a [String],
    offsets: &'a [u32],
}

/// Past this many rows, a batch outgrows the CPU's cache in the guest, and crosses in portions.
const WHOLE_ROWS: usize = 8192;
const PORTION_ROWS: usize = 4096;

/// The rows of each call. Texts and lists are not split, since their values would cross every time.
pub fn portions(batch: &engine::Batch) -> impl Iterator<Item = Range<usize>> + use<> {
    use engine::Column::{NumberLists, TextLists, Texts};
    let rows = batch.rows as usize;
    let is_unsplittable =
        |column: &_| matches!(column, Texts { .. } | NumberLists(_) | TextLists(_));
    let is_whole = rows <= WHOLE_ROWS || batch.columns.iter().any(is_unsplittable);
    let size = if is_whole { rows.max(1) } else { PORTION_ROWS };
    (0..rows.max(1)).step_by(size).map(move |first| first..rows.min(first + size))
}

impl<'a> Batch<'a> {
    /// `rows` is one of its [`portions`].
    pub fn of(batch: &'a engine::Batch, rows: Range<usize>) -> Self {
        use engine::Column as From;
        let columns = batch.columns.iter().map(|column| match column {
            From::Number(value) => Column::Number(*value),
            From::Text(text) => Column::Text(text.as_deref()),
            From::NumberList(values) => Column::NumberList(values),
            From::TextList(values) => Column::TextList(values),
            From::Numbers(values) => Column::Numbers(&values[rows.clone()]),
            From::Texts { values, codes } => Column::Texts(Texts { values, codes }),
            From::NumberLists(lists) => {
                Column::NumberLists(NumberLists { values: &lists.values, offsets: &lists.offsets })
            }
            From::TextLists(lists) => {
                Column::TextLists(TextLists { values: &lists.values, offsets: &lists.offsets })
            }
        });
        Self { rows: rows.len() as u32, columns: columns.collect() }
    }
}

/// Tells the likely wrong files apart, before the compiler sees them.
pub fn check_bytes(bytes: &[u8]) -> Result<(), String> {
    if bytes.len() > COMPONENT_BYTES {
        return Err(format!("the component is over the limit of {} MiB", COMPONENT_BYTES >> 20));
    }
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            Err("this is a core WebAssembly module, and a plugin must be a component".to_owned())
        }
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err("this is not a WebAssembly file".to_owned()),
    }
}

pub fn check_world(engine: &Engine, component: &Component) -> Result<(), String> {
    let shape = component.component_type();
    if component.get_export_index(None, SCORER).is_none() {
        let other =
            shape.exports(engine).find_map(|(name, _)| name.strip_prefix("billet:plugin/scorer@"));
        return Err(match other {
            Some(version) => {
                format!("the component was built for contract {version}, and this host runs 1.0")
            }
            None => {
                format!("the component does not export {SCORER}; it was built for another world")
            }
        });
    }
    let allowed =
        |name: &str| name.starts_with("billet:plugin/") || wasi::interface(name).is_some();
    match shape.imports(engine).find(|(name, _)| !allowed(name)) {
        Some((name, _)) => Err(format!("the component imports {name}, which plugins may not use")),
        None => Ok(()),
    }
}
