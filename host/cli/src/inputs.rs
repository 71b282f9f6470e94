//! The files, policy and time that a command works from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use billet_catalog::{Choice, PLAIN};
use billet_engine::policy::Policy;
use billet_engine::spec::{FleetSpec, WorkloadSpec};
use billet_engine::{Assumptions, Placer, ScheduledFleet, Timestamp};
use billet_formats::{FleetReader, Ganeti, Source};

use crate::exit::bad_input;
use crate::remote::Shared;
use crate::{assume, output};

pub const SERVER_OR_FILES: &str =
    "a server uses its own fleet; leave out --server and BILLET_SERVER, or else the files";

/// The arguments that name the files, the policy and the time.
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Fleet files: YAML, JSON or CSV, or from Kubernetes, Nomad or Ganeti, merged in any order; -
    /// is standard input. A server uses its own fleet, and is told only of workloads
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A preset (default, cool, binpack, headroom, balance, energy, gpu, easy, batch) or a policy
    /// file. A server takes the name of one of its policies in place of a file
    #[arg(long, value_name = "NAME|FILE")]
    pub policy: Option<String>,
    /// The time to decide at, such as 2026-01-05T10:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    /// Whether each running pod is read as a workload of its own, for an answer that moves pods.
    #[arg(skip)]
    pub keeps_pods_apart: bool,
}

/// What the files and options describe, loaded and ready to decide with.
pub struct Inputs {
    pub fleet: ScheduledFleet,
    /// What was guessed at in reading the files.
    pub warnings: Vec<String>,
    pub ganeti: Ganeti,
    pub policy: Policy,
    /// The presets that workloads name.
    named: BTreeMap<String, Policy>,
    now: Timestamp,
    /// Those that the fleet has been given.
    assumptions: Assumptions,
}

impl Inputs {
    pub fn placer(&mut self) -> Placer<'_> {
        let placer = Placer::new(&mut self.fleet, &self.policy, self.now);
        self.named.iter().fold(placer, |placer, (name, policy)| placer.knowing(name, policy))
    }

    /// Places what the assumptions have displaced or added, but for the workload `unplaced`.
    pub fn settle(&mut self, unplaced: Option<&str>) {
        if self.assumptions.is_empty() {
            return;
        }
        let assumptions = self.assumptions.clone();
        let names = assumptions.workload_names().filter(|&name| Some(name) != unplaced);
        self.placer().place_displaced(names);
    }
}

impl Args {
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Adds a file that was parsed as some other positional argument.
    pub fn add_first_file(&mut self, file: PathBuf) {
        self.files.insert(0, file);
    }

    /// For a command that takes files, and no policy or time.
    pub fn of_files(files: Vec<PathBuf>) -> Self {
        Self { files, policy: None, now: None, keeps_pods_apart: false }
    }

    /// The files and options, as another command would be given them.
    pub fn as_arguments(&self, shared: &Shared) -> Vec<String> {
        let mut arguments: Vec<_> =
            self.files.iter().map(|file| file.display().to_string()).collect();
        arguments.extend(self.now.iter().map(|now| format!("--now={now}")));
        arguments.extend(shared.columns.iter().map(|rename| format!("--column={rename}")));
        arguments
    }

    pub fn load_without_policy(&self, shared: &Shared) -> anyhow::Result<Inputs> {
        self.load_fleet(Assumptions::default(), shared)
    }

    fn load_fleet(&self, assumptions: Assumptions, shared: &Shared) -> anyhow::Result<Inputs> {
        if self.files.is_empty() {
            return Err(bad_input("name at least one fleet file, or a --server"));
        }
        let now = self.now.unwrap_or_else(billet_server::now);
        let mut reader = read(&self.files, shared)?;
        if self.keeps_pods_apart || !assumptions.down.is_empty() {
            reader.keep_pods_apart();
        }
        let ganeti = std::mem::take(&mut reader.ganeti);
        let (mut fleet, warnings) = reader.finish(now)?;
        fleet.assume(&assumptions, now).map_err(|error| bad_input(error.to_string()))?;
        let policy = Policy::blank();
        let named = BTreeMap::new();
        Ok(Inputs { fleet, warnings, ganeti, policy, named, now, assumptions })
    }

    pub fn load(&self, shared: &Shared) -> anyhow::Result<Inputs> {
        self.load_assuming(&assume::Args::default(), shared)
    }

    pub fn load_assuming(&self, assume: &assume::Args, shared: &Shared) -> anyhow::Result<Inputs> {
        let choice = Choice::of(self.policy.as_deref().unwrap_or("default"));
        let paths = self.files.iter().chain(&assume.files).map(PathBuf::as_path);
        once_from_stdin(paths.chain(choice.path()))?;
        let inputs = self.load_fleet(assume.read(shared)?, shared)?;
        let catalog = crate::sandbox::local_catalog()?;
        let mut named = BTreeMap::new();
        for name in inputs.fleet.policies_named() {
            // Never a file: a fleet must not be able to make Billet run a component.
            let preset = billet_catalog::preset_name(name);
            if billet_catalog::PRESETS.iter().any(|(known, _)| *known == preset) {
                named.insert(
                    name.to_owned(),
                    catalog.load(&Choice::Preset(preset.to_owned()), PLAIN)?,
                );
            }
        }
        Ok(Inputs { policy: catalog.load(&choice, PLAIN)?, named, ..inputs })
    }

    pub fn refuse_now(&self) -> anyhow::Result<()> {
        if self.now.is_some() {
            return Err(bad_input("a server decides by its own clock, so it takes no --now"));
        }
        Ok(())
    }

    /// The workloads to ask a server about.
    pub fn for_server(&self, shared: &Shared) -> anyhow::Result<Vec<WorkloadSpec>> {
        self.refuse_now()?;
        workloads_only(entries(&self.files, shared)?)
    }
}

fn workloads_only(spec: FleetSpec) -> anyhow::Result<Vec<WorkloadSpec>> {
    if spec.entries() > spec.workloads.len() {
        return Err(bad_input(
            "a server uses its own fleet, so the files may hold only workloads; to work from files \
             alone, leave out --server and BILLET_SERVER",
        ));
    }
    Ok(spec.workloads)
}

pub fn once_from_stdin<'a>(paths: impl Iterator<Item = &'a Path>) -> anyhow::Result<()> {
    if paths.filter(|&path| path == Path::new("-")).count() > 1 {
        return Err(bad_input("standard input (-) can be read only once"));
    }
    Ok(())
}

pub fn read(files: &[PathBuf], shared: &Shared) -> anyhow::Result<FleetReader> {
    once_from_stdin(files.iter().map(PathBuf::as_path))?;
    let mut reader = FleetReader::new(shared.dialect(), shared.columns.clone());
    for path in files {
        reader.add(&Source::open(path)?)?;
    }
    Ok(reader)
}

/// The files' entries as written. Warnings about them are printed.
pub fn entries(files: &[PathBuf], shared: &Shared) -> anyhow::Result<FleetSpec> {
    let (spec, warnings) = read(files, shared)?.into_spec()?;
    output::warnings(&warnings);
    Ok(spec)
}
