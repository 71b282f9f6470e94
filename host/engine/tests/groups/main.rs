//! Workloads that stay together: `within`, `affinity_to` and lockstep groups.

mod affinity;
mod choosing;
mod cluster;
mod lockstep;
mod placed_for;
mod running;
#[path = "../support/scorers.rs"]
mod scorers;
mod waiting;
