//! Black-box tests of `billet serve`, over HTTP on loopback.

mod access;
mod adopting;
mod audit;
mod backups;
#[cfg(target_os = "linux")]
mod clock;
mod commands;
mod commits;
mod comparing;
mod compat;
mod conditions;
mod damage;
mod durability;
mod extender;
mod extending;
mod feeds;
mod histories;
mod history;
mod inventory;
mod languages;
mod moving;
mod operation;
mod order;
mod order_plugins;
mod outcomes;
mod own_policy;
mod peers;
mod planning;
mod plugins;
mod policies;
#[path = "../support/ports.rs"]
mod ports;
#[path = "../support/postgres.rs"]
mod postgres;
mod queues;
mod readings;
mod rebalancing;
mod registries;
#[path = "../support/seeds.rs"]
mod seeds;
mod selecting;
mod server;
mod sharing;
mod simulated;
#[path = "../support/test_dir.rs"]
mod test_dir;
mod upkeep;
mod views;
mod watching;
