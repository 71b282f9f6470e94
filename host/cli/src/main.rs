//! The `billet` command.

mod exit;
mod inputs;
mod output;
mod place;
mod render;
mod why;

use std::process::ExitCode;

use clap::Parser;

/// Places workloads on nodes through sandboxed scorers, and explains every decision
#[derive(Parser)]
#[command(name = "billet", version, after_help = exit::HELP)]
enum Command {
    /// Place every replica that is missing, and say why each went where it did
    #[command(after_help = exit::HELP)]
    Place(place::Args),
    /// Say why one node won, lost or was refused for a workload
    Why(why::Args),
}

fn main() -> ExitCode {
    exit::report(match Command::parse() {
        Command::Place(args) => place::run(args),
        Command::Why(args) => why::run(args),
    })
}
