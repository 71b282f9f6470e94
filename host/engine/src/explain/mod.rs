//! Says what happened and why: answers, reports and warnings.

pub mod advice;
pub mod why;

pub(crate) mod answer;
pub(crate) mod drain;
pub(crate) mod forecast;
pub(crate) mod outcome;
pub(crate) mod precedence;
pub(crate) mod report;
pub(crate) mod start;
pub(crate) mod survey;
pub(crate) mod waits;
pub(crate) mod warnings;

mod limit_forecast;
mod lockstep;
mod misfits;
mod queues;
mod undrainable;
mod weight_change;
