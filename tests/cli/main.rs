//! Black-box tests of the `billet` binary.

mod bad_input;
#[path = "../support/desk.rs"]
mod desk;
mod faults;
mod filters;
mod groups;
mod harness;
mod kit;
mod manual;
mod openb;
mod out;
mod preemption;
mod replacing;
mod scores;
mod tables;
mod why;
