//! The file that `--out` names.

use std::path::Path;

use billet_engine::spec::FleetSpec;
use billet_formats::{Format, Ganeti};

use crate::exit::bad_input;

pub struct Out<'a> {
    pub path: &'a Path,
    /// None for Ganeti's.
    format: Option<Format>,
}

impl<'a> Out<'a> {
    /// Refuses a name before any work is done.
    pub fn new(path: &'a Path) -> anyhow::Result<Self> {
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("data")) {
            return Ok(Self { path, format: None });
        }
        let format = Format::of(path).filter(|_| path.as_os_str() != "-");
        let refusal = || {
            bad_input(format!(
                "--out writes a YAML, JSON or Ganeti .data file, which {} is not",
                path.display()
            ))
        };
        Ok(Self { path, format: Some(format.ok_or_else(refusal)?) })
    }

    pub fn save(&self, fleet: &FleetSpec, ganeti: &Ganeti) -> anyhow::Result<()> {
        Ok(billet_formats::save(self.path, |file| match self.format {
            Some(format) => format.write(fleet, file),
            None => ganeti.write(fleet, file),
        })?)
    }
}
