//! The files, policy and time that a command works from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use billet_catalog::Catalog;
use billet_engine::policy::Policy;
use billet_engine::{Fleet, Timestamp};
use billet_formats::{FleetReader, Source};
use billet_sandbox::Sandbox;
use etcetera::BaseStrategy;

use crate::exit::BadInput;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Fleet files in YAML, JSON or CSV, merged in any order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// A preset (default, cool, binpack, headroom) or a policy file
    #[arg(long, value_name = "NAME|FILE", default_value = "default")]
    policy: String,
    /// The time to decide at, such as 2026-01-05T10:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
}

pub struct Inputs {
    pub fleet: Fleet,
    pub policy: Policy,
    pub now: Timestamp,
    /// What was guessed at in reading the files.
    pub warnings: Vec<String>,
}

impl Args {
    pub fn load(&self) -> anyhow::Result<Inputs> {
        let named = self.files.iter().map(PathBuf::as_path).chain([Path::new(&self.policy)]);
        if named.filter(|&path| path == Path::new("-")).count() > 1 {
            return Err(BadInput("standard input (-) can be read only once".to_owned()).into());
        }
        let now = self.now.unwrap_or_else(clock);
        let mut reader = FleetReader::default();
        for path in &self.files {
            reader.add(&Source::open(path)?)?;
        }
        let (fleet, warnings) = reader.finish(now)?;
        Ok(Inputs { fleet, policy: catalog()?.load(&self.policy)?, now, warnings })
    }
}

fn clock() -> Timestamp {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp::from_unix_ms(since.as_millis() as i64)
}

fn catalog() -> anyhow::Result<Catalog> {
    Ok(Catalog::new(Sandbox::new(cache_folder(), Arc::new(output::plugin_log))?))
}

/// An empty `BILLET_CACHE` turns the cache off.
fn cache_folder() -> Option<PathBuf> {
    match std::env::var_os("BILLET_CACHE") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("billet/compiled")),
    }
}
