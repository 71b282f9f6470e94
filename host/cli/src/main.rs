//! The `billet` command.

mod advise;
mod assume;
mod capacity;
mod demo;
mod exit;
mod inputs;
mod manuals;
mod out_file;
mod output;
mod place;
mod plugin;
mod rebalance;
mod registries;
mod remote;
mod render;
mod sandbox;
mod serve;
mod serve_kubernetes;
mod simulate;
mod status;
mod study;
mod tune;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use remote::{audit, backup, decision, migration, node, policy, profile, queue, servers, workload};

// A decision makes many small allocations, and the system's allocator took a fifth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Places workloads on nodes through sandboxed scorers, and explains every decision
#[derive(Parser)]
#[command(name = "billet", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: remote::Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Place every replica that is missing, and say why each went where it did
    #[command(after_help = exit::HELP)]
    Place(place::Args),
    /// Say why one node won, lost or was refused for a workload; or why a workload is behind another
    Why(why::Args),
    /// Show utilisation, the balance score and N+1
    Status(status::Args),
    /// Say what the fleet could save and what puts it at risk, with the command for each
    Advise(advise::Args),
    /// Count how many more replicas of a workload fit, and name what runs out
    Capacity(capacity::Args),
    /// Plan moves that free nodes, make room, even out the fleet or follow the policy
    Rebalance(Box<rebalance::Args>),
    /// Replay a trace under one policy or several, in simulated time
    #[command(after_help = exit::HELP)]
    Simulate(Box<simulate::Args>),
    /// Run the placement service
    Serve(Box<serve::Args>),
    /// List the servers that share a store, and what each is serving
    Servers,
    /// List, add, cordon, drain and remove a server's nodes
    #[command(subcommand)]
    Node(node::Command),
    /// Declare, scale and delete a server's workloads
    #[command(subcommand)]
    Workload(workload::Command),
    /// List, set and delete a server's queues, which share the fleet between teams
    #[command(subcommand)]
    Queue(queue::Command),
    /// List the replicas that are moving, and report on them
    #[command(subcommand)]
    Migration(migration::Command),
    /// Stop a server's automatic moves and evictions, until resume
    Pause,
    /// Start a server's automatic moves and evictions again
    Resume,
    /// Read and reset what a server has learned from outcomes
    #[command(subcommand)]
    Profile(profile::Command),
    /// Read one of a server's past decisions, or list them
    Decision(decision::Args),
    /// List who changed what on a server, and when
    Audit(audit::Args),
    /// Show where Billet would have put the pods that another scheduler has bound
    Observations,
    /// Check, compare, shadow, apply and roll back policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Write, test and upload scorers
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Write a server's fleet as a fleet file, or its history as a trace
    Export(backup::Export),
    /// Save everything that a server holds to a file
    Backup(backup::Backup),
    /// Replace everything that a server holds with a backup
    Restore(backup::Restore),
    /// Print the completions for a shell
    Completions {
        /// Load the output as that shell loads completions
        shell: clap_complete::Shell,
    },
    /// Write the man pages to a folder
    ManPages {
        /// Such as ~/.local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: std::path::PathBuf,
    },
    #[command(name = sandbox::COMPILE, hide = true)]
    Compile { memory_bytes: u64, seconds: u64 },
}

fn main() -> ExitCode {
    let Cli { command, shared } = Cli::parse();
    exit::report(match command {
        Command::Place(args) => place::run(args, &shared),
        Command::Why(args) => why::run(args, &shared),
        Command::Status(args) => status::run(args, &shared),
        Command::Advise(args) => advise::run(args, &shared),
        Command::Capacity(args) => capacity::run(args, &shared),
        Command::Rebalance(args) => rebalance::run(*args, &shared),
        Command::Simulate(args) => simulate::run(*args, &shared),
        Command::Serve(args) => serve::run(*args, &shared),
        Command::Servers => servers::list(&shared),
        Command::Node(command) => node::run(command, &shared),
        Command::Workload(command) => workload::run(command, &shared),
        Command::Queue(command) => queue::run(command, &shared),
        Command::Migration(command) => migration::run(command, &shared),
        Command::Pause => migration::pause(&shared),
        Command::Resume => migration::resume(&shared),
        Command::Profile(command) => profile::run(command, &shared),
        Command::Decision(args) => decision::run(args, &shared),
        Command::Audit(args) => audit::run(args, &shared),
        Command::Observations => remote::observations::show(&shared),
        Command::Policy(command) => policy::run(command, &shared),
        Command::Plugin(command) => plugin::run(command, &shared),
        Command::Export(args) => backup::export(args, &shared),
        Command::Backup(args) => backup::backup(args, &shared),
        Command::Restore(args) => backup::restore(args, &shared),
        Command::Completions { shell } => manuals::completions(shell),
        Command::ManPages { folder } => manuals::man_pages(&folder),
        Command::Compile { memory_bytes, seconds } => {
            billet_sandbox::Compiler::child(memory_bytes, seconds)
                .map(|()| exit::Status::Done)
                .map_err(Into::into)
        }
    })
}
