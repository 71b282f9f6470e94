//! Black-box tests of `billet serve`, over HTTP on loopback.

mod access;
mod commands;
mod commits;
#[path = "../support/desk.rs"]
mod desk;
mod durability;
mod feeds;
mod history;
mod inventory;
mod languages;
mod operation;
mod outcomes;
mod peers;
mod plugins;
mod policies;
mod rebalancing;
mod server;
mod upkeep;
mod watching;
