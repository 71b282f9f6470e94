//! Billet's side of the benchmarks that need no server. `rivals/` runs these beside the other schedulers.

mod backlog;
mod cold;
mod formulas;
mod stream;
mod times;

use std::io::{BufWriter, Write};
use std::sync::Arc;

use billet_bench::standard;
use billet_catalog::Catalog;
use billet_sandbox::Sandbox;
use clap::Parser;

// The one that `billet` uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times decisions on the standard fleet, on one thread, and prints JSON
#[derive(Parser)]
struct Args {
    #[arg(long, global = true, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(100..))]
    nodes: u32,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Time a decision with no score kept, in the sandbox and natively
    Cold(cold::Args),
    /// Time a stream of new workloads, each seeing the last
    Stream(stream::Args),
    /// Time the refilling of a finished job's room, with a long line waiting
    Backlog(backlog::Args),
    /// Time three built-in plugins, each beside a formula that gives the same scores
    Formulas(formulas::Args),
    /// Print the fleet
    Fleet,
    /// Print the workload of the cold decision, and the shapes of the stream
    Workloads,
}

fn main() -> anyhow::Result<()> {
    let Args { nodes, command } = Args::parse();
    if cfg!(debug_assertions) {
        eprintln!("these times mean nothing without --release");
    }
    let (nodes, mut out) = (nodes as usize, BufWriter::new(std::io::stdout().lock()));
    let catalog =
        Catalog::new(Sandbox::new(None, Arc::new(|scorer, line| eprintln!("[{scorer}] {line}")))?);
    match command {
        Command::Cold(args) => writeln!(out, "{:#}", cold::run(&args, nodes, &catalog)?)?,
        Command::Stream(args) => writeln!(out, "{:#}", stream::run(&args, nodes, &catalog)?)?,
        Command::Backlog(args) => writeln!(out, "{:#}", backlog::run(&args, nodes, &catalog)?)?,
        Command::Formulas(args) => writeln!(out, "{:#}", formulas::run(&args, nodes, &catalog)?)?,
        Command::Fleet => serde_json::to_writer(&mut out, &standard::fleet(nodes)?)?,
        Command::Workloads => {
            let shapes = (standard::shapes(false)?, standard::shapes(true)?);
            let all = serde_json::json!({"request": standard::request()?, "plain": shapes.0, "preferring": shapes.1});
            writeln!(out, "{all}")?
        }
    }
    Ok(out.flush()?)
}
