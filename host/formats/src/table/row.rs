//! Turns one row into the tree that the same entry would be in YAML.

use std::collections::BTreeMap;

use billet_engine::condition::{Condition, Constraint, Operand, Operator};
use billet_engine::spec::{AllocationSpec, NodeSpec, WorkloadSpec};

use super::columns::Columns;
use super::headers::Meaning;
use super::sheet::{Row, Sheet, says_total};
use super::{cell, decimals, statuses};
use crate::error::Problem;
use crate::tree::{Entry, Node, Value};

type Tree = Node<'static>;

/// The fields that have been read from one row.
pub(super) struct Draft {
    line: u32,
    fields: Vec<(&'static str, Tree)>,
    /// What the status columns say. Of those for one field the first counts, and only if no column
    /// gives that field itself.
    implied: Vec<(&'static str, Tree)>,
    mappings: BTreeMap<&'static str, Vec<(String, Tree)>>,
    constraints: Vec<Constraint>,
    gpu_count: Option<u32>,
    gpu_milli: Option<u32>,
}

fn items<'a>(text: &'a str, separators: &'static [char]) -> impl Iterator<Item = &'a str> {
    text.split(separators).map(str::trim).filter(|item| !item.is_empty())
}

/// The text before the first `separator`, and the text after it if there is one.
fn split_optional(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

const LIST: &[char] = &[',', ';', '|', '\n'];

impl Draft {
    pub fn new(
        columns: &Columns,
        sheet: &Sheet,
        row: &Row,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        let mut draft = Self {
            line: row.line,
            fields: Vec::new(),
            implied: Vec::new(),
            mappings: BTreeMap::new(),
            constraints: Vec::new(),
            gpu_count: None,
            gpu_milli: None,
        };
        let cells = columns.meanings.iter().zip(&sheet.header.cells).zip(&row.cells);
        for ((meaning, header), text) in cells {
            let doubt = match meaning {
                // A formula that was not exported leaves this, and 0 would fit anywhere.
                Meaning::Keyed { field: "capacity" | "requests", key, .. }
                    if text.is_empty() && ["cpu", "memory"].contains(&key.as_str()) =>
                {
                    Some("an empty cpu or memory cell counts as 0")
                }
                _ if text.is_empty() => None,
                _ => draft
                    .add(meaning, text, sheet.by_semicolons)
                    .map_err(|cause| Problem::new(cause).under(format_args!("column {header}")))?,
            };
            if let Some(doubt) = doubt
                && warnings.iter().all(|said| said.cause != doubt)
            {
                warnings.push(Problem::at(row.line, doubt));
            }
        }
        Ok(draft)
    }

    /// Returns a warning, if the cell had to be guessed at.
    fn add(
        &mut self,
        meaning: &Meaning,
        text: &str,
        by_semicolons: bool,
    ) -> Result<Option<&'static str>, String> {
        let whole =
            || text.parse::<u32>().map_err(|_| format!("expected a whole number, found {text:?}"));
        match meaning {
            Meaning::Field("name") if says_total(text) => {
                return Err("this looks like a row of totals; remove it".to_owned());
            }
            Meaning::Status => {
                let (field, value) = statuses::field(text);
                self.implied.push((field, self.text(value)));
            }
            Meaning::HasStatus(status) => match statuses::is_yes(text) {
                // It goes ahead of the status column, which says Connected of such a host too.
                Some(true) => self.implied.insert(0, ("status", self.text(status))),
                Some(false) => {}
                None => return Err(format!("expected yes or no, found {text:?}")),
            },
            Meaning::Host => self.fields.push(("node", self.text(text))),
            Meaning::Field(field) => self.fields.push((field, self.text(text))),
            Meaning::Names(field) => self.fields.push((field, self.names(text))),
            Meaning::Keyed { field, key, suffix } => {
                let (value, guessed) = self.keyed(field, key, suffix, text, by_semicolons)?;
                self.mappings.entry(field).or_default().push((key.clone(), value));
                let few_bytes = key == "memory"
                    && *field != "overcommit"
                    && suffix.is_empty()
                    && text.parse::<f64>().is_ok_and(|bytes| bytes > 0.0 && bytes < 1e6);
                if guessed {
                    return Ok(Some(
                        "reading GB and MB of memory as GiB and MiB; write GiB, or G for powers of \
                         1000",
                    ));
                }
                if few_bytes {
                    return Ok(Some(
                        "memory without a unit is bytes; write 64Gi, or call the column memory_gib \
                         or memory_mib",
                    ));
                }
            }
            Meaning::DecimalLabel(key) => {
                let value = self.text(&decimals::with_point(text));
                self.mappings.entry("labels").or_default().push((key.clone(), value));
            }
            Meaning::Labels => {
                for pair in items(text, LIST) {
                    let (key, value) = pair
                        .split_once('=')
                        .ok_or_else(|| format!("expected key=value, found {pair:?}"))?;
                    let value = self.text(value.trim());
                    self.mappings.entry("labels").or_default().push((key.trim().to_owned(), value));
                }
            }
            Meaning::Taints => self.fields.push(("taints", self.taints(text, false))),
            Meaning::Tolerations => self.fields.push(("tolerations", self.taints(text, true))),
            Meaning::Spread => {
                let rules = items(text, LIST)
                    .map(|attribute| self.map([("attribute", self.text(attribute))]));
                self.fields.push(("spread", self.list(rules)));
            }
            Meaning::Constraints => {
                for line in items(text, &[';', '\n']) {
                    self.constraints.push(line.parse()?);
                }
            }
            Meaning::GpuCount => self.gpu_count = Some(whole()?),
            Meaning::GpuMilli => self.gpu_milli = Some(whole()?),
            Meaning::GpuModels => {
                let models = Operand::List(items(text, LIST).map(str::to_owned).collect());
                self.constraints.push(Constraint::Holds(Condition::new(
                    "model".into(),
                    Operator::In,
                    Some(models),
                )?));
            }
            Meaning::Unused => {}
        }
        Ok(None)
    }

    fn keyed(
        &self,
        field: &str,
        key: &str,
        header_unit: &str,
        text: &str,
        by_semicolons: bool,
    ) -> Result<(Tree, bool), String> {
        match field {
            "labels" => return Ok((self.text(text), false)),
            "sets" | "wants" => return Ok((self.names(text), false)),
            _ => {}
        }
        let (digits, unit) = cell::number(text, by_semicolons)?;
        let exponent =
            unit.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i16>().is_ok());
        let (unit, guessed) = match (field, unit) {
            ("metrics", "%" | "°C" | "°" | "C") => (String::new(), false),
            ("power", "W") | ("thermal", "°C" | "°" | "C") => (String::new(), false),
            ("metrics" | "devices" | "power" | "thermal", _) => (unit.to_owned(), false),
            _ if exponent && !header_unit.is_empty() => {
                return Err(format!("write {text} without an exponent"));
            }
            (_, "") => cell::suffix(header_unit, key),
            _ => cell::suffix(unit, key),
        };
        Ok((self.text(&format!("{digits}{unit}")), guessed))
    }

    /// `key`, `key=value` or either with `:Effect`, as `kubectl taint` writes them.
    fn taints(&self, text: &str, tolerating: bool) -> Tree {
        self.list(items(text, LIST).map(|item| {
            let (pair, effect) = split_optional(item, ':');
            let (key, value) = split_optional(pair, '=');
            let operator = if tolerating && value.is_none() { Some("Exists") } else { None };
            let fields =
                [("key", Some(key)), ("value", value), ("effect", effect), ("operator", operator)];
            self.map(
                fields
                    .into_iter()
                    .filter_map(|(field, text)| Some((field, self.text(text?.trim())))),
            )
        }))
    }

    fn text(&self, text: &str) -> Tree {
        Node { line: self.line, value: Value::Quoted(text.to_owned().into()) }
    }

    fn names(&self, text: &str) -> Tree {
        self.list(items(text, LIST).map(|name| self.text(name)))
    }

    fn list(&self, items: impl Iterator<Item = Tree>) -> Tree {
        Node { line: self.line, value: Value::List(items.collect()) }
    }

    fn map<K: Into<String>>(&self, entries: impl IntoIterator<Item = (K, Tree)>) -> Tree {
        let entries = entries.into_iter().map(|(key, node)| Entry {
            line: self.line,
            key: key.into().into(),
            node,
        });
        Node { line: self.line, value: Value::Map(entries.collect()) }
    }

    pub fn read<T: serde::de::DeserializeOwned>(&self) -> Result<T, Problem> {
        let mappings = self
            .mappings
            .iter()
            .map(|(&field, entries)| (field, self.map(entries.iter().cloned())));
        self.map(self.fields.iter().cloned().chain(mappings)).read()
    }

    pub fn into_node(mut self) -> Result<NodeSpec, Problem> {
        for (field, value) in std::mem::take(&mut self.implied) {
            if self.fields.iter().all(|&(given, _)| given != field) {
                self.fields.push((field, value));
            }
        }
        let mut node: NodeSpec = self.read()?;
        node.devices.retain(|_, count| *count > 0);
        Ok(node)
    }

    /// A workload, and its replica's allocation unless the row names no node.
    pub fn into_running(mut self) -> Result<(WorkloadSpec, Option<AllocationSpec>), Problem> {
        let is_of_allocation =
            |(field, _): &mut (&str, _)| ["node", "replica", "placed_at"].contains(field);
        let mut fields: Vec<_> = self.fields.extract_if(.., is_of_allocation).collect();
        let mut allocation = None;
        if fields.iter().any(|&(field, _)| field == "node") {
            fields.push(("workload", self.text("")));
            allocation = Some(self.map(fields).read::<AllocationSpec>()?);
        }
        let workload = self.into_workload()?;
        if let Some(allocation) = &mut allocation {
            allocation.workload.clone_from(&workload.name);
        }
        Ok((workload, allocation))
    }

    pub fn into_workload(mut self) -> Result<WorkloadSpec, Problem> {
        let gpu = match (self.gpu_count, self.gpu_milli) {
            (None | Some(0), None | Some(0)) | (Some(0), _) => None,
            (None | Some(1), Some(milli @ 0..=1000)) => Some(format!("{milli}m")),
            (Some(count), None | Some(1000)) => Some(count.to_string()),
            _ => {
                return Err(Problem::new(
                    "gpu_milli is at most 1000, and only a single GPU can be shared",
                ));
            }
        };
        if let Some(gpu) = gpu.map(|gpu| self.text(&gpu)) {
            self.mappings.entry("requests").or_default().push(("gpu".to_owned(), gpu));
        }
        Ok(WorkloadSpec { constraints: std::mem::take(&mut self.constraints), ..self.read()? })
    }
}
