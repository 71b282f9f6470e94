//! Reads the values of scorers' inputs from a fleet. Their names are in `model::input`.

mod cache_key;
mod gather;
mod mix;

pub(crate) use cache_key::CacheKey;
pub(crate) use gather::Sources;
pub(crate) use mix::Mix;

pub use crate::model::input::{INPUTS, InputKind, Shape};
