//! Merges fleet files of any format.

use std::sync::Arc;

use billet_engine::spec::FleetSpec;
use billet_engine::{Fleet, Item, SpecError, Timestamp};

use crate::error::Problem;
use crate::table::{self, Sheet};
use crate::{ReadError, Source, tree};

/// Entries of a fleet, and the line of each.
#[derive(Default)]
pub(crate) struct Part {
    pub spec: FleetSpec,
    pub node_lines: Vec<u32>,
    pub profile_lines: Vec<u32>,
    pub workload_lines: Vec<u32>,
    pub allocation_lines: Vec<u32>,
    pub warnings: Vec<Problem>,
}

type Origin = (Arc<str>, u32);

#[derive(Default)]
struct Origins {
    nodes: Vec<Origin>,
    profiles: Vec<Origin>,
    workloads: Vec<Origin>,
    allocations: Vec<Origin>,
}

/// Collects files, and remembers where each entry came from.
#[derive(Default)]
pub struct FleetReader {
    spec: FleetSpec,
    origins: Origins,
    warnings: Vec<String>,
}

impl FleetReader {
    pub fn add(&mut self, source: &Source) -> Result<(), ReadError> {
        let file = &source.name;
        for part in parts(source).map_err(|problem| problem.in_file(file))? {
            let origins = |lines: Vec<u32>| lines.into_iter().map(|line| (file.clone(), line));
            self.spec.nodes.extend(part.spec.nodes);
            self.origins.nodes.extend(origins(part.node_lines));
            self.spec.profiles.extend(part.spec.profiles);
            self.origins.profiles.extend(origins(part.profile_lines));
            self.spec.workloads.extend(part.spec.workloads);
            self.origins.workloads.extend(origins(part.workload_lines));
            self.spec.allocations.extend(part.spec.allocations);
            self.origins.allocations.extend(origins(part.allocation_lines));
            self.warnings
                .extend(part.warnings.into_iter().map(|warning| warning.in_file(file).to_string()));
        }
        Ok(())
    }

    /// The entries as written, for a server to judge; and what was guessed at in reading them.
    pub fn into_spec(self) -> Result<(FleetSpec, Vec<String>), ReadError> {
        self.spec.check_unique().map_err(|error| self.origins.locate(&error))?;
        Ok((self.spec, self.warnings))
    }

    /// The fleet, and what was guessed at in reading it.
    pub fn finish(self, now: Timestamp) -> Result<(Fleet, Vec<String>), ReadError> {
        let fleet = Fleet::load(self.spec, now).map_err(|error| self.origins.locate(&error))?;
        Ok((fleet, self.warnings))
    }
}

impl Origins {
    fn of(&self, item: Item) -> &Origin {
        match item {
            Item::Node(index) => &self.nodes[index],
            Item::Profile(index) => &self.profiles[index],
            Item::Workload(index) => &self.workloads[index],
            Item::Allocation(index) => &self.allocations[index],
        }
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
    Ok(Part {
        spec: root.read()?,
        node_lines: root.lines_of("nodes").collect(),
        profile_lines: root.lines_of("profiles").collect(),
        workload_lines: root.lines_of("workloads").collect(),
        allocation_lines: root.lines_of("allocations").collect(),
        warnings: Vec::new(),
    })
}
