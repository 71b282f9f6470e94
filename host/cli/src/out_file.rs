//! The file that `--out` names.

use std::path::Path;

use billet_engine::spec::FleetSpec;
use billet_formats::{Format, Ganeti};

use crate::exit::bad_input;
use crate::output;

/// Where to save a fleet, and in which format.
pub struct OutFile<'a> {
    pub path: &'a Path,
    /// `None` stands for Ganeti's format.
    format: Option<Format>,
}

impl<'a> OutFile<'a> {
    /// Checks the file's name, so that a bad one is refused before any work is done.
    pub fn new(path: &'a Path) -> anyhow::Result<Self> {
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("data")) {
            return Ok(Self { path, format: None });
        }
        match Format::of(path) {
            Some(format) if path.as_os_str() != "-" => Ok(Self { path, format: Some(format) }),
            _ => Err(bad_input(format!(
                "--out writes a YAML, JSON or Ganeti .data file, which {} is not",
                path.display()
            ))),
        }
    }

    pub fn save(&self, fleet: &FleetSpec, ganeti: &Ganeti) -> anyhow::Result<()> {
        if self.format.is_none() && !fleet.queues.is_empty() {
            output::warning("Ganeti's format has no queues, so they are not saved");
        }
        Ok(billet_formats::save(self.path, |file| match self.format {
            Some(format) => format.write(fleet, file),
            None => ganeti.write(fleet, file),
        })?)
    }
}
