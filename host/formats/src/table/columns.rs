//! Works out from a table's header row what its rows are, and how each column is read.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::decimals::has_decimal_commas;
use super::headers::{
    ALLOCATION_FIELDS, HOST_HEADERS, Meaning, NAME_HEADERS, Subject, VM_HEADERS, doubt, keyed,
    known, normalised,
};
use super::renames::LEFT_OUT;
use super::sheet::Sheet;
use super::statuses;
use crate::error::Problem;

/// A table's header, interpreted.
pub(super) struct Columns {
    pub subject: Subject,
    pub meanings: Vec<Meaning>,
}

/// The first column whose header is one of `options`, which are in order of preference.
fn position(words: &[String], options: &[&str]) -> Option<usize> {
    options.iter().find_map(|option| words.iter().position(|word| word == option))
}

/// The column that names virtual machines. In a table of nodes, one called `vm` may well be a label
/// that says yes or no, so its values must be names.
fn vm_column(sheet: &Sheet, words: &[String]) -> Option<usize> {
    let column = position(words, &VM_HEADERS)?;
    let is_flag = |cell: &str| cell.is_empty() || statuses::is_yes(cell).is_some();
    let mut cells = sheet.rows.iter().filter_map(|row| row.cells.get(column));
    if cells.all(is_flag) { None } else { Some(column) }
}

/// What the rows are: by the column of names, else by the other columns, else by the file's name.
fn subject(headers: &[&str], words: &[String], has_vms: bool, file: &str) -> Option<Subject> {
    let has = |word: &str| words.iter().any(|found| found == word);
    if has("workload") || has("workload_name") {
        if !has("node") {
            return Some(Subject::Workloads);
        }
        let is_size = |header: &&str| {
            matches!(
                known(Subject::Running, header),
                Some(Meaning::Keyed { field: "requests", .. })
            )
        };
        return Some(if headers.iter().any(is_size) {
            Subject::Running
        } else {
            Subject::Allocations
        });
    }
    if has_vms {
        let has_hosts = position(words, &HOST_HEADERS).is_some();
        if has_hosts {
            return Some(Subject::Running);
        }
        if position(words, &NAME_HEADERS).is_none() {
            return Some(Subject::Workloads);
        }
    }
    if !has("name") {
        return Some(Subject::Nodes);
    }
    if ["vmhost", "vm_host", "esx_host", "esxi_host"].into_iter().any(has) {
        return Some(Subject::Running);
    }
    // Either kind of table may have a label called class, kind, policy, queue or status.
    let only_for = |one: Subject, other: Subject| {
        let telling = headers.iter().filter(|header| {
            !["class", "kind", "policy", "queue", "status"].contains(&normalised(header).as_str())
        });
        telling
            .filter(|header| known(one, header).is_some() && known(other, header).is_none())
            .count()
    };
    let stem = file.rsplit(['/', '\\']).next().unwrap_or(file);
    let hints = |words: &[&str]| words.iter().any(|word| stem.contains(word));
    let nodes = (
        only_for(Subject::Nodes, Subject::Workloads),
        hints(&["node", "host", "server", "machine", "inventory", "fleet"]),
    );
    let workloads = (
        only_for(Subject::Workloads, Subject::Nodes),
        hints(&["workload", "job", "pod", "task", "service", "app"]),
    );
    match nodes.cmp(&workloads) {
        Ordering::Greater => Some(Subject::Nodes),
        Ordering::Less => Some(Subject::Workloads),
        Ordering::Equal if hints(&["vm"]) && position(words, &HOST_HEADERS).is_some() => {
            Some(Subject::Running)
        }
        Ordering::Equal => None,
    }
}

/// Of two columns that mean the same, one that the user has renamed leaves the other out. Any other
/// repeat is an error.
fn settle_repeats(sheet: &Sheet, meanings: &mut [Meaning]) -> Result<(), Problem> {
    let written = &sheet.written_header;
    let is_renamed = |index: usize| written.get(index) != sheet.header.cells.get(index);
    let mut in_order: Vec<usize> = (0..meanings.len()).collect();
    in_order.sort_by_key(|&index| !is_renamed(index));
    let mut seen = HashMap::new();
    for index in in_order {
        let identity = match &meanings[index] {
            Meaning::Unused => continue,
            Meaning::Keyed { field, key, .. } => keyed(field, key),
            other => other.clone(),
        };
        let first = *seen.entry(identity).or_insert(index);
        if first == index {
            continue;
        }
        if is_renamed(first) && !is_renamed(index) {
            meanings[index] = Meaning::Unused;
            continue;
        }
        let [header, earlier] = [index, first].map(|index| &written[index]);
        let cause = format!(
            "column {header:?} repeats an earlier column, {earlier:?}; --column 'HEADER=-' leaves one out"
        );
        return Err(Problem::at(sheet.header.line, cause));
    }
    Ok(())
}

impl Columns {
    pub fn new(sheet: &Sheet, file: &str, warnings: &mut Vec<Problem>) -> Result<Self, Problem> {
        let line = sheet.header.line;
        let headers: Vec<&str> = sheet.header.cells.iter().collect();
        let words: Vec<String> = headers.iter().map(|header| normalised(header)).collect();
        let vms = vm_column(sheet, &words);
        let subject = subject(&headers, &words, vms.is_some(), file).unwrap_or_else(|| {
            warnings.push(Problem::at(
                line,
                "reading the rows as nodes; call the name column node, workload or vm to say which",
            ));
            Subject::Nodes
        });
        let mut names = position(&words, &NAME_HEADERS).or(vms);
        let mut hosts = None;
        if subject == Subject::Running {
            names = position(&words, &["workload", "workload_name"])
                .or(vms)
                .or(position(&words, &["name"]));
            hosts = position(&words, &HOST_HEADERS);
        }

        let mut meanings = Vec::new();
        for (index, header) in headers.iter().enumerate() {
            meanings.push(match known(subject, header) {
                _ if *header == LEFT_OUT => Meaning::Unused,
                _ if Some(index) == hosts => Meaning::Host,
                // A table that was saved with its row numbers has them first, under no header.
                Some(Meaning::Unused) if words[index].is_empty() && index > 0 => {
                    if let Some(row) = sheet
                        .rows
                        .iter()
                        .find(|row| row.cells.get(index).is_some_and(|cell| !cell.is_empty()))
                    {
                        return Err(Problem::at(
                            row.line,
                            format!("column {} has a value but no header", index + 1),
                        ));
                    }
                    Meaning::Unused
                }
                Some(meaning) => meaning,
                None if subject == Subject::Allocations => {
                    return Err(Problem::at(
                        line,
                        billet_engine::wording::unknown("column", header, &ALLOCATION_FIELDS),
                    ));
                }
                None if Some(index) == names => Meaning::Field("name"),
                None => {
                    if let Some(doubt) = doubt(subject, header, &words[index]) {
                        warnings.push(Problem::at(line, doubt));
                    }
                    keyed("labels", &header.to_lowercase())
                }
            });
        }

        settle_repeats(sheet, &mut meanings)?;
        for (index, meaning) in meanings.iter_mut().enumerate() {
            if let Meaning::Keyed { field: "labels", key, .. } = meaning
                && has_decimal_commas(sheet, index, warnings)
            {
                *meaning = Meaning::DecimalLabel(key.clone());
            }
        }
        Ok(Self { subject, meanings })
    }
}
