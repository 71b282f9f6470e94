//! Nodes from Slurm's `sinfo --json`.
//!
//! Since Slurm 23.02 it has a row for each group of like nodes in each partition. Before that it
//! listed the nodes one by one, as `scontrol show nodes --json` still does.

use std::collections::{BTreeMap, BTreeSet};

use billet_engine::spec::{NodeSpec, Status};
use billet_engine::{Quantity, Section};

use crate::error::Problem;
use crate::fleet::Part;
use crate::tree::{Node, Value};

/// The states in which nothing runs on a node.
const DOWN: [&str; 7] =
    ["DOWN", "ERROR", "FUTURE", "INVALID", "INVALID_REG", "NOT_RESPONDING", "UNKNOWN"];
/// Those in which it keeps its jobs and takes no more. Slurm's drain is Billet's cordon.
const CORDONED: [&str; 3] = ["DRAIN", "FAIL", "MAINTENANCE"];

/// What either form says of one node.
#[derive(Clone)]
struct SlurmNode {
    line: u32,
    cpus: u64,
    memory_mib: u64,
    disk_mib: u64,
    /// Its generic resources, such as `gpu:a100:4(S:0-1),mps:100`.
    gres: String,
    states: BTreeSet<String>,
    features: BTreeSet<String>,
    partitions: BTreeSet<String>,
}

type SlurmNodes = BTreeMap<String, SlurmNode>;

pub(crate) fn is_sinfo(root: &Node) -> bool {
    root.get("sinfo").is_some() || (root.get("meta").is_some() && root.get("nodes").is_some())
}

/// The value at a path such as `cpus/maximum`.
fn at<'a>(object: &'a Node<'a>, path: &str) -> Option<&'a Node<'a>> {
    path.split('/').try_fold(object, |node, key| node.get(key)).filter(|node| !node.is_null())
}

fn required<T: serde::de::DeserializeOwned>(object: &Node, path: &str) -> Result<T, Problem> {
    let missing = || Problem::at(object.line, format!("this entry of Slurm's has no {path}"));
    at(object, path)
        .ok_or_else(missing)?
        .read()
        .map_err(|problem| problem.under(format_args!("{path}")))
}

fn optional<T: serde::de::DeserializeOwned + Default>(
    object: &Node,
    path: &str,
) -> Result<T, Problem> {
    if at(object, path).is_none() { Ok(T::default()) } else { required(object, path) }
}

/// A list, which some versions write as text with commas.
fn words(object: &Node, path: &str) -> Result<BTreeSet<String>, Problem> {
    if at(object, path).is_some_and(|node| matches!(node.value, Value::List(_))) {
        return required(object, path);
    }
    let text: String = optional(object, path)?;
    Ok(text.split(',').filter(|word| !word.is_empty()).map(str::to_owned).collect())
}

/// The size that all of a row's nodes have. A row gives only the least and the most.
fn common_size(row: &Node, resource: &str) -> Result<u64, Problem> {
    let least: u64 = required(row, &format!("{resource}/minimum"))?;
    if least != required::<u64>(row, &format!("{resource}/maximum"))? {
        let cause =
            format!("this row sums up nodes that differ in {resource}; run sinfo --json --Node");
        return Err(Problem::at(row.line, cause));
    }
    Ok(least)
}

fn add_row(row: &Node, nodes: &mut SlurmNodes) -> Result<(), Problem> {
    let names = words(row, "nodes/nodes")?;
    // A partition may have no nodes.
    if names.is_empty() && required::<u64>(row, "nodes/total")? == 0 {
        return Ok(());
    }
    let node = SlurmNode {
        line: row.line,
        cpus: common_size(row, "cpus")?,
        memory_mib: common_size(row, "memory")?,
        disk_mib: optional(row, "disk/minimum")?,
        gres: optional(row, "gres/total")?,
        states: words(row, "node/state")?,
        features: words(row, "features/total")?,
        partitions: BTreeSet::new(),
    };
    if names.is_empty() {
        return Err(Problem::at(
            row.line,
            "this row names none of its nodes; run sinfo --json --Node",
        ));
    }
    let partitions = words(row, "partition/name")?;
    for name in names {
        let known = nodes.entry(name).or_insert_with(|| node.clone());
        known.partitions.extend(partitions.iter().cloned());
    }
    Ok(())
}

fn add_node(object: &Node, nodes: &mut SlurmNodes) -> Result<(), Problem> {
    let node = SlurmNode {
        line: object.line,
        cpus: required(object, "cpus")?,
        memory_mib: required(object, "real_memory")?,
        disk_mib: optional(object, "temporary_disk")?,
        gres: optional(object, "gres")?,
        states: &words(object, "state")? | &words(object, "state_flags")?,
        features: words(object, "features")?,
        partitions: words(object, "partitions")?,
    };
    if nodes.insert(required(object, "name")?, node).is_some() {
        return Err(Problem::at(object.line, "an earlier node has the same name"));
    }
    Ok(())
}

pub(crate) fn read(root: &Node, part: &mut Part) -> Result<(), Problem> {
    if let Some(error) = root.items("errors").first() {
        let cause = error.text("description").or(error.text("error")).unwrap_or("no cause given");
        return Err(Problem::at(error.line, format!("Slurm reported an error: {cause}")));
    }
    let mut nodes = SlurmNodes::new();
    let mut has_jobs = false;
    for row in root.items("sinfo") {
        add_row(row, &mut nodes)?;
        has_jobs |= optional::<u64>(row, "cpus/allocated")? > 0;
    }
    for object in root.items("nodes") {
        add_node(object, &mut nodes)?;
        has_jobs |= optional::<u64>(object, "alloc_cpus")? > 0;
    }
    let mut unmodelled = BTreeSet::new();
    for (name, node) in nodes {
        let spec = node.to_spec(name, &mut unmodelled);
        part.spec.nodes.push(spec.map_err(|cause| Problem::at(node.line, cause))?);
        part.lines.push((Section::Nodes, node.line));
    }
    if has_jobs {
        let cause = "sinfo does not list the jobs that are running, so its nodes are read as empty";
        part.warnings.push(Problem::at(root.line, cause));
    }
    if !unmodelled.is_empty() {
        let cause =
            format!("of the generic resources, only gpu is read, and not {}", joined(&unmodelled));
        part.warnings.push(Problem::at(root.line, cause));
    }
    Ok(())
}

fn joined(words: &BTreeSet<String>) -> String {
    words.iter().map(String::as_str).collect::<Vec<_>>().join(",")
}

impl SlurmNode {
    /// The names of the generic resources that it leaves out are added to `unmodelled`.
    fn to_spec(&self, name: String, unmodelled: &mut BTreeSet<String>) -> Result<NodeSpec, String> {
        let is_in = |states: &[&str]| {
            self.states.iter().any(|state| states.contains(&state.to_uppercase().as_str()))
        };
        let mut spec = NodeSpec {
            name,
            status: Some(if is_in(&DOWN) { Status::Down } else { Status::Ready }),
            eligible: Some(!is_in(&CORDONED)),
            ..NodeSpec::default()
        };
        let sizes = [
            ("cpu", self.cpus, ""),
            ("memory", self.memory_mib, "Mi"),
            ("disk", self.disk_mib, "Mi"),
        ];
        for (resource, amount, unit) in sizes {
            if amount > 0 {
                spec.capacity
                    .insert(resource.to_owned(), format!("{amount}{unit}").parse::<Quantity>()?);
            }
        }

        let mut models = BTreeSet::new();
        for entry in without_brackets(&self.gres).split(',').filter(|entry| !entry.is_empty()) {
            // It reads NAME[:TYPE][:no_consume][:COUNT].
            let mut parts: Vec<&str> =
                entry.split(':').filter(|&part| part != "no_consume").collect();
            if parts.first() != Some(&"gpu") {
                unmodelled.extend(parts.first().map(|&name| name.to_owned()));
                continue;
            }
            let is_count = |part: &mut &str| part.bytes().all(|byte| byte.is_ascii_digit());
            let count = parts.pop_if(is_count).unwrap_or("1");
            let (Ok(count), 1 | 2) = (count.parse::<u32>(), parts.len()) else {
                return Err(format!("cannot read the gres {entry:?}"));
            };
            let model = parts.get(1).copied();
            let total = spec.devices.entry("gpu".to_owned()).or_default();
            *total = total.saturating_add(count);
            models.extend(model.map(str::to_owned));
        }
        spec.devices.retain(|_, count| *count > 0);

        let lists = [
            ("partitions", &self.partitions),
            ("features", &self.features),
            ("gpu_model", &models),
        ];
        for (label, words) in lists {
            if !words.is_empty() {
                spec.labels.insert(label.to_owned(), joined(words));
            }
        }
        Ok(spec)
    }
}

/// Drops the notes such as `(S:0,1)`, which have commas and colons of their own.
fn without_brackets(gres: &str) -> String {
    let mut kept = String::new();
    for (index, piece) in gres.split(['(', ')']).enumerate() {
        if index % 2 == 0 {
            kept += piece;
        }
    }
    kept
}
