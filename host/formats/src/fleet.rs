//! Merges fleet files of any format.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::spec::{FleetSpec, NodeSpec};
use billet_engine::{Fleet, Item, Section, SpecError, Timestamp};

use crate::error::Problem;
use crate::table::{self, Sheet};
use crate::{Ganeti, ReadError, Source, ganeti, tree};

/// Entries of a fleet, and the line of each.
#[derive(Default)]
pub(crate) struct Part {
    pub spec: FleetSpec,
    /// In the order of each section's entries.
    pub lines: Vec<(Section, u32)>,
    pub warnings: Vec<Problem>,
}

type Origin = (Arc<str>, u32);

#[derive(Default)]
struct Origins(BTreeMap<Section, Vec<Origin>>);

/// Collects files, and remembers where each entry came from.
#[derive(Default)]
pub struct FleetReader {
    spec: FleetSpec,
    origins: Origins,
    warnings: Vec<String>,
    /// Of the last file in that format.
    pub ganeti: Ganeti,
}

impl FleetReader {
    pub fn add(&mut self, source: &Source) -> Result<(), ReadError> {
        let file = &source.name;
        let parts = match ganeti::is_ganeti(&source.text) {
            true => ganeti::read(&source.text).map(|(part, rows)| {
                self.ganeti = rows;
                vec![part]
            }),
            false => parts(source),
        };
        for part in parts.map_err(|problem| problem.in_file(file))? {
            self.spec.extend(part.spec);
            for (section, line) in part.lines {
                self.origins.0.entry(section).or_default().push((file.clone(), line));
            }
            self.warnings
                .extend(part.warnings.into_iter().map(|warning| warning.in_file(file).to_string()));
        }
        Ok(())
    }

    pub fn nodes(&self) -> &[NodeSpec] {
        &self.spec.nodes
    }

    /// The entries as written, for a server to judge; and what was guessed at in reading them.
    pub fn into_spec(self) -> Result<(FleetSpec, Vec<String>), ReadError> {
        self.spec.check_unique().map_err(|error| self.origins.locate(&error))?;
        Ok((self.spec, self.warnings))
    }

    /// The fleet, and what was guessed at in reading it.
    pub fn finish(self, now: Timestamp) -> Result<(Fleet, Vec<String>), ReadError> {
        let fleet =
            Fleet::load_checked(self.spec, now).map_err(|error| self.origins.locate(&error))?;
        Ok((fleet, self.warnings))
    }
}

impl Origins {
    fn of(&self, Item(section, index): Item) -> &Origin {
        &self.0[&section][index]
    }

    fn locate(&self, error: &SpecError) -> ReadError {
        let first = error.first.map(|item| self.of(item));
        let first = first
            .map(|(file, line)| format!("; the first is at {file}:{line}"))
            .unwrap_or_default();
        let (file, line) = self.of(error.item);
        Problem::at(*line, format!("{error}{first}")).in_file(file)
    }
}

fn parts(source: &Source) -> Result<Vec<Part>, Problem> {
    let empty = || Problem::new("the file is empty");
    if source.text.trim().is_empty() {
        return Err(empty());
    }
    let name = source.name.to_lowercase();
    let named_table = name.ends_with(".csv") || name.ends_with(".tsv");
    if name.ends_with(".data") && source.text.lines().next().is_some_and(|line| line.contains('|'))
    {
        return Err(Problem::at(
            1,
            "Ganeti's format begins with a group: NAME|UUID|preferred, last_resort or unallocable",
        ));
    }
    if named_table || !starts_like_yaml(&source.text) {
        match Sheet::find(&source.text) {
            Some(sheet) => return Ok(vec![table::read(&sheet?, &name)?]),
            None if named_table => return Err(table::no_header()),
            None => {}
        }
    }
    let parts =
        tree::documents(&source.text)?.iter().map(document).collect::<Result<Vec<_>, _>>()?;
    if parts.is_empty() { Err(empty()) } else { Ok(parts) }
}

fn starts_like_yaml(text: &str) -> bool {
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.next().is_none_or(|line| {
        let key = line.split_once(':').map(|(key, _)| key.trim_matches(['"', '\'']));
        line.starts_with(['{', '[', '-', '%'])
            || key.is_some_and(|key| key.bytes().all(|c| c.is_ascii_lowercase()))
    })
}

fn document(root: &tree::Node) -> Result<Part, Problem> {
    if let Some(scorers) = root.get("scorers") {
        return Err(Problem::at(
            scorers.line,
            "this is a policy, not a fleet; pass it with --policy",
        ));
    }
    let lines = Section::ALL
        .into_iter()
        .flat_map(|(section, key, _)| root.lines_of(key).map(move |line| (section, line)));
    Ok(Part { spec: root.read()?, lines: lines.collect(), warnings: Vec::new() })
}
