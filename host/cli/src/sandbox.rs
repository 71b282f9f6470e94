//! Sets up the sandbox for this process.

use std::path::PathBuf;
use std::time::Duration;

use billet_catalog::{CEILINGS, Catalog};
use billet_engine::{Quantity, Span};
use billet_sandbox::{Compiler, Limits, Log, Sandbox};
use etcetera::BaseStrategy;

/// The hidden subcommand that compiles one component.
pub const COMPILE: &str = "compile-component";
const COMPILE_TIME: Duration = Duration::from_secs(300);
const COMPILE_BYTES: u64 = 4 << 30;

/// What an operator allows plugins.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Limits on plugins")]
pub struct Ceilings {
    /// The most that a policy may raise a scorer's fuel for one call to [default: 2000000000]
    #[arg(long, env = "BILLET_MAX_FUEL_PER_CALL", value_name = "N")]
    max_fuel_per_call: Option<u64>,
    /// The same, for its fuel for each node [default: 2000000]
    #[arg(long, env = "BILLET_MAX_FUEL_PER_ROW", value_name = "N")]
    max_fuel_per_row: Option<u64>,
    /// The same, for its time for one call [default: 20s]
    #[arg(long, env = "BILLET_MAX_DEADLINE", value_name = "DURATION")]
    max_deadline: Option<Span>,
    /// The same, for its memory [default: 1Gi]
    #[arg(long, env = "BILLET_MAX_MEMORY", value_name = "BYTES")]
    max_memory: Option<Quantity>,
    /// How long compiling one component may take [default: 5m]
    #[arg(long, env = "BILLET_COMPILE_TIME", value_name = "DURATION")]
    compile_time: Option<Span>,
    /// How much memory compiling one component may take [default: 4Gi]
    #[arg(long, env = "BILLET_COMPILE_MEMORY", value_name = "BYTES")]
    compile_memory: Option<Quantity>,
}

impl Ceilings {
    /// For a server.
    pub fn catalog(&self, log: Log) -> anyhow::Result<Catalog> {
        self.open(log, |warning| tracing::warn!("{warning}"))
    }

    fn open(&self, log: Log, warn: fn(&str)) -> anyhow::Result<Catalog> {
        let program = if cfg!(target_os = "linux") {
            // This path still names the running program after an upgrade has replaced its file.
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let compiler = Compiler {
            command: (program, COMPILE),
            time: self.compile_time.map_or(COMPILE_TIME, Span::duration),
            memory_bytes: self.compile_memory.map_or(COMPILE_BYTES, |bytes| bytes.units() as u64),
        };
        let ceilings = Limits {
            fuel_per_call: self.max_fuel_per_call.unwrap_or(CEILINGS.fuel_per_call),
            fuel_per_row: self.max_fuel_per_row.unwrap_or(CEILINGS.fuel_per_row),
            deadline: self.max_deadline.map_or(CEILINGS.deadline, Span::duration),
            memory_bytes: self
                .max_memory
                .map_or(CEILINGS.memory_bytes, |bytes| bytes.units() as usize),
        };
        let sandbox = Sandbox::new(cache_folder(), log)?;
        if let Some(warning) = &sandbox.cache_warning {
            warn(warning);
        }
        Ok(Catalog::new(sandbox).guarded(compiler, ceilings))
    }
}

/// For commands that work from files.
pub fn local_catalog() -> anyhow::Result<Catalog> {
    let log = std::sync::Arc::new(crate::output::plugin_log);
    let catalog = Ceilings::default().open(log, crate::output::warning)?;
    Ok(catalog.pulling_from(crate::registries::Trust::from_environment().registries()?))
}

/// An empty `BILLET_CACHE` turns the cache off.
fn cache_folder() -> Option<PathBuf> {
    match std::env::var_os("BILLET_CACHE") {
        Some(folder) if folder.is_empty() => None,
        Some(folder) => Some(folder.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("billet/compiled")),
    }
}
