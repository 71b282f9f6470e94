//! Real Kubernetes, Nomad, Prometheus and a registry, on loopback. Their programs are looked for in
//! `BILLET_TOOLS` first.

mod agreement;
mod cluster;
mod controllers;
mod generated;
mod generated_storage;
mod nomad;
mod prometheus;
mod registry;
mod relay;
mod scheduler;
mod scheduling;

use std::process::{Child, Command};

use crate::ports::free_port;
use crate::test_dir::TestDir;

/// Ends with the test.
pub struct Peer(Child);

fn command(test_dir: &TestDir, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    let [tools, path] = ["BILLET_TOOLS", "PATH"].map(|it| std::env::var(it).unwrap_or_default());
    command.args(words).current_dir(test_dir.path("")).env_clear();
    command.env("PATH", format!("{tools}:{path}")).env("HOME", test_dir.path(""));
    command
}

impl Peer {
    fn start(test_dir: &TestDir, line: &str) -> Self {
        let log = test_dir.path(&format!("{}.log", line.split_whitespace().next().unwrap()));
        let log = std::fs::File::create(log).unwrap();
        let child = command(test_dir, line).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        Self(child.unwrap_or_else(|error| panic!("{line}: {error}")))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
