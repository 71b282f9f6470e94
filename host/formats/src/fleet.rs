//! Merges fleet files of any format.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::spec::{FleetSpec, NodeSpec};
use billet_engine::wording::suggestion;
use billet_engine::{Item, ScheduledFleet, Section, SpecError, Timestamp};

use crate::error::Problem;
use crate::imports::{Imports, Resolver};
use crate::kubernetes::{self, Dialect, Snapshot};
use crate::table::{self, Rename, Sheet};
use crate::{Ganeti, ReadError, Source, ganeti, nomad, sinfo, tree};

/// Entries of a fleet, and the line of each.
#[derive(Default)]
pub(crate) struct Part {
    pub spec: FleetSpec,
    /// In the order of each section's entries.
    pub lines: Vec<(Section, u32)>,
    pub warnings: Vec<Problem>,
    pub imports: Imports<u32>,
    pub kubernetes: Snapshot<u32>,
    pub nomad: nomad::Objects<u32>,
    pub is_table: bool,
    /// A table's headers as they are written, before any `--column` renames them.
    pub headers: Vec<String>,
}

/// The file and the line that an entry was read from.
type Origin = (Arc<str>, u32);

/// The most warnings about doubtful entries. A slip in a table is likely to be in every row.
pub(crate) const DOUBTS: usize = 5;

#[derive(Default)]
struct Origins(BTreeMap<Section, Vec<Origin>>);

/// Collects files, and remembers where each entry came from.
#[derive(Default)]
pub struct FleetReader {
    spec: FleetSpec,
    origins: Origins,
    warnings: Vec<String>,
    imports: Imports<Origin>,
    kubernetes: Snapshot<Origin>,
    nomad: nomad::Objects<Origin>,
    dialect: Dialect,
    renames: Vec<Rename>,
    /// The headers of every table so far, to warn of a rename that matches none.
    /// Each comes with its file.
    headers: Vec<(Arc<str>, String)>,
    /// The positions of the workloads that have their queue from a table.
    queued_by_table: Vec<usize>,
    /// The rows of the last file in Ganeti's format.
    pub ganeti: Ganeti,
}

impl FleetReader {
    pub fn new(dialect: Dialect, renames: Vec<Rename>) -> Self {
        Self { dialect, renames, ..Self::default() }
    }

    /// Has each running pod read as a workload of its own, so that an answer can name it and weigh
    /// its replacement.
    pub fn keep_pods_apart(&mut self) {
        self.kubernetes.keeps_pods_apart = true;
    }

    pub fn add(&mut self, source: &Source) -> Result<(), ReadError> {
        let file = &source.name;
        let renames: Vec<Rename> =
            self.renames.iter().filter(|rename| rename.is_for_file(file)).cloned().collect();
        let parts = if ganeti::is_ganeti(&source.text) {
            let (part, rows) =
                ganeti::read(&source.text).map_err(|problem| problem.in_file(file))?;
            self.ganeti = rows;
            vec![part]
        } else {
            parts(source, &self.dialect, &renames).map_err(|problem| problem.in_file(file))?
        };
        for part in parts {
            for (index, workload) in part.spec.workloads.iter().enumerate() {
                if part.is_table && workload.queue.is_some() {
                    self.queued_by_table.push(self.spec.workloads.len() + index);
                }
            }
            self.headers.extend(part.headers.into_iter().map(|header| (file.clone(), header)));
            self.spec.extend(part.spec);
            self.nomad.extend(part.nomad, |line| (file.clone(), line));
            self.imports.all.extend(
                part.imports.all.into_iter().map(|(line, import)| ((file.clone(), line), import)),
            );
            self.kubernetes.extend(part.kubernetes, |line| (file.clone(), line));
            for (section, line) in part.lines {
                self.origins.0.entry(section).or_default().push((file.clone(), line));
            }
            self.warnings
                .extend(part.warnings.into_iter().map(|warning| warning.in_file(file).to_string()));
        }
        Ok(())
    }

    /// `has_all_queues` is false if a server may have more than the files declare.
    fn resolve_imports(&mut self, has_all_queues: bool) -> Result<(), ReadError> {
        let of_nomad = std::mem::take(&mut self.nomad)
            .resolve(&mut self.spec.nodes, &mut self.warnings)
            .map_err(|((file, line), cause)| Problem::at(line, cause).in_file(&file))?;
        self.imports.all.extend(of_nomad);
        let queues = if has_all_queues { Some(self.spec.queues.as_slice()) } else { None };
        let completion = self.kubernetes.relate(&mut self.spec.nodes, queues);
        let mut resolver = Resolver::new(&self.spec);
        std::mem::take(&mut self.kubernetes).resolve(
            &self.dialect,
            &self.spec.nodes,
            completion,
            &mut resolver,
        );
        std::mem::take(&mut self.imports).resolve(&mut resolver);
        let resolved = resolver.finish(&self.spec);
        self.spec.extend(resolved.spec);
        for (section, origin) in resolved.origins {
            self.origins.0.entry(section).or_default().push(origin);
        }
        self.warnings.extend(resolved.warnings);
        Ok(())
    }

    /// Tables from other schedulers often have a column called queue. In a fleet that declares no
    /// queues it is a label, like any column that Billet has no use for.
    fn read_stray_queues_as_labels(&mut self) {
        let Some(&first) = self.queued_by_table.first() else { return };
        if !self.spec.queues.is_empty() {
            return;
        }
        for &index in &self.queued_by_table {
            let workload = &mut self.spec.workloads[index];
            if let Some(queue) = workload.queue.take() {
                workload.labels.entry("queue".to_owned()).or_insert(queue);
            }
        }
        let (file, line) = self.origins.of(Item(Section::Workloads, first));
        let cause = "column \"queue\" is read as a label, since the files declare no queues. Add a \
                     queues section, or call it label.queue";
        self.warnings.push(Problem::at(*line, cause).in_file(file).to_string());
    }

    fn warn_of_idle_renames(&mut self) {
        if self.headers.is_empty() {
            return;
        }
        for rename in &self.renames {
            let in_its_files = self.headers.iter().filter(|(file, _)| rename.is_for_file(file));
            let headers: Vec<&str> = in_its_files.map(|(_, header)| header.as_str()).collect();
            if !headers.iter().any(|header| rename.is_for(header)) {
                let help = suggestion(&rename.header, headers);
                self.warnings.push(format!(
                    "--column {rename}: no table has the header {:?}{help}",
                    rename.header
                ));
            }
        }
    }

    pub fn nodes(&self) -> &[NodeSpec] {
        &self.spec.nodes
    }

    /// The entries as written, for a server to judge; and what was guessed at in reading them.
    pub fn into_spec(mut self) -> Result<(FleetSpec, Vec<String>), ReadError> {
        self.warn_of_idle_renames();
        self.resolve_imports(false)?;
        self.spec.check_unique().map_err(|error| self.origins.locate(&error))?;
        Ok((self.spec, self.warnings))
    }

    /// The fleet, and what was guessed at in reading it.
    pub fn finish(mut self, now: Timestamp) -> Result<(ScheduledFleet, Vec<String>), ReadError> {
        self.warn_of_idle_renames();
        self.read_stray_queues_as_labels();
        self.resolve_imports(true)?;
        let nodes = self.spec.nodes.iter().filter_map(NodeSpec::doubt);
        self.warnings.extend(
            nodes.chain(self.spec.workloads.iter().filter_map(|spec| spec.doubt())).take(DOUBTS),
        );
        self.warnings.extend(self.spec.future_times(now));
        let fleet = ScheduledFleet::load_checked(self.spec, now)
            .map_err(|error| self.origins.locate(&error))?;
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

fn parts(source: &Source, dialect: &Dialect, renames: &[Rename]) -> Result<Vec<Part>, Problem> {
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
        match Sheet::find(&source.text, renames) {
            Some(sheet) => return Ok(vec![table::read(&sheet?, &name)?]),
            None if named_table => return Err(table::no_header()),
            None if source.text.starts_with(';') && crate::trace::is_swf(&source.text) => {
                return Err(Problem::new("this is a trace, not a fleet; use simulate --trace"));
            }
            None => {}
        }
    }
    let text = as_stream(&source.text);
    let parts = tree::documents(&text)?
        .iter()
        .map(|root| document(root, dialect))
        .collect::<Result<Vec<_>, _>>()?;
    if parts.is_empty() { Err(empty()) } else { Ok(parts) }
}

/// Marks JSON values that follow each other, as from a loop over `kubectl`, as YAML documents. No
/// line moves.
fn as_stream(text: &str) -> Cow<'_, str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let mut ends = vec![0];
    while text.trim_start().starts_with(['{', '['])
        && values.next().is_some_and(|value| value.is_ok())
    {
        ends.push(values.byte_offset());
    }
    if ends.len() <= 2 || !text[ends[ends.len() - 1]..].trim().is_empty() {
        return text.into();
    }
    let marked = ends.windows(2).map(|ends| {
        let value = text[ends[0]..ends[1]].trim_start();
        let before = text[ends[0]..ends[1] - value.len()].trim_end_matches([' ', '\t']);
        format!("{}--- {value}", if before.is_empty() && ends[0] > 0 { "\n" } else { before })
    });
    marked.collect::<String>().into()
}

fn starts_like_yaml(text: &str) -> bool {
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.next().is_none_or(|line| {
        let key = line.split_once(':').map(|(key, _)| key.trim_matches(['"', '\'']));
        line.starts_with(['{', '[', '-', '%'])
            || key.is_some_and(|key| {
                key.bytes().all(|c| c.is_ascii_lowercase()) || key == "apiVersion"
            })
    })
}

fn document(root: &tree::Node, dialect: &Dialect) -> Result<Part, Problem> {
    let objects = root.as_list().unwrap_or(std::slice::from_ref(root));
    let mut part = Part::default();
    if objects.first().is_some_and(kubernetes::is_object) {
        dialect.read(objects, &mut part)?;
        return Ok(part);
    }
    if sinfo::is_sinfo(root) {
        sinfo::read(root, &mut part)?;
        return Ok(part);
    }
    if objects.first().is_none_or(nomad::is_object) {
        for object in objects {
            nomad::read(object, &mut part)?;
        }
        return Ok(part);
    }
    if let Some(scorers) = root.get("scorers") {
        return Err(Problem::at(
            scorers.line,
            "this is a policy, not a fleet; pass it with --policy",
        ));
    }
    let lines = Section::ALL
        .into_iter()
        .flat_map(|(section, key, _)| root.lines_of(key).map(move |line| (section, line)));
    Ok(Part { spec: root.read()?, lines: lines.collect(), ..part })
}
