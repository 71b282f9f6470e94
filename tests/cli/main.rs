//! Black-box tests of the `billet` binary.

mod bad_input;
#[cfg(unix)]
mod cache;
mod configs;
mod draining;
mod faults;
mod filters;
mod formulas;
mod ganeti;
mod groups;
mod harness;
mod imports;
mod inventories;
mod kit;
mod kth;
mod kubernetes;
mod kubernetes_related;
mod manual;
mod nomad;
mod openb;
mod order_plugins;
mod out;
mod planning;
mod preemption;
mod queues;
mod readings;
mod rebalancing;
mod replacing;
mod sacct;
mod scaling_down;
mod scores;
mod simulated_queues;
mod simulation;
mod standbys;
mod tables;
#[path = "../support/test_dir.rs"]
mod test_dir;
mod tuning;
mod why;
