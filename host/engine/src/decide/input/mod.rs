//! Reads the values of scorers' inputs from a fleet. Their names are in `model::input`.

mod cache_key;
mod gather;
mod mix;
mod waiting;

pub(crate) use cache_key::CacheKey;
pub(crate) use gather::Sources;
pub(crate) use mix::Mix;
pub(crate) use waiting::{WaitingRow, WaitingSources};

pub use crate::model::input::{INPUTS, InputKind, Shape};
