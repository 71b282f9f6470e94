//! The inputs that a formula can name, and those that one does.

use billet_sdk::{Column, Node, Setup};

use crate::expression::Slot;
use crate::mistake::{nearest, quoted};

/// Every input of the host, each on a line with its shape. A test holds it to the host's own list.
pub const KNOWN_INPUTS: &str = include_str!("inputs.txt");
/// The first part of every input's name.
pub const ROOTS: [&str; 5] = ["node", "workload", "pair", "fleet", "waiting"];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Number,
    Text,
    NumberList,
    TextList,
}

/// One line of [`KNOWN_INPUTS`], such as `node.free.RESOURCE number`.
#[derive(Clone, Copy)]
pub struct Kind {
    /// The name up to its key.
    pub stem: &'static str,
    /// What the key stands for, such as `RESOURCE` or `KEY:SELECTOR`; empty if it takes none.
    pub key: &'static str,
    pub shape: Shape,
}

fn kinds() -> impl Iterator<Item = Kind> {
    KNOWN_INPUTS.lines().filter_map(|line| {
        let (name, shape) = line.split_once(' ')?;
        let (stem, key) = name.split_at(name.find(char::is_uppercase).unwrap_or(name.len()));
        let shape = match shape {
            "number" => Shape::Number,
            "text" => Shape::Text,
            "number list" => Shape::NumberList,
            _ => Shape::TextList,
        };
        Some(Kind { stem, key, shape })
    })
}

/// Whether a key is all that `path` lacks, as with `node.label`.
pub fn takes_a_key(path: &[String]) -> bool {
    let stem = path.join(".") + ".";
    kinds().any(|kind| kind.stem == stem)
}

/// The input that a path of fields and indexes leads to, and the host's name for it.
pub fn find(path: &[String]) -> Result<(Kind, String), String> {
    let name = path.join(".");
    for kind in kinds() {
        let Some(key) = name.strip_prefix(kind.stem) else { continue };
        if kind.key.is_empty() != key.is_empty() {
            continue;
        }
        if kind.key == "INPUT" {
            let (inner, _) = find(&[key.to_owned()])?;
            if !inner.stem.starts_with("node.") || inner.shape != Shape::Number {
                return Err(format!("{} is not a number about a node", quoted(key)));
            }
        }
        if !kind.key.contains(':') {
            return Ok((kind, name));
        }
        // The parts of a key are written as one index after another.
        let key = path.get(kind.stem.matches('.').count()..).unwrap_or_default().join(":");
        if key.matches(':').count() < kind.key.matches(':').count() {
            return Err(format!("a key is missing; write {}", written(kind.stem, kind.key)));
        }
        return Ok((kind, format!("{}{key}", kind.stem)));
    }
    Err(format!("unknown input {}; did you mean {}?", quoted(&name), nearest_input(&name)))
}

/// An input as a formula writes it: `node.free.cpu`, or `node.free["nvidia.com/gpu"]`.
fn written(stem: &str, key: &str) -> String {
    if key.chars().all(|character| character.is_ascii_alphanumeric() || character == '_') {
        return format!("{stem}{key}");
    }
    let indexes: String = key.split(':').map(|part| format!("[{}]", quoted(part))).collect();
    format!("{}{indexes}", stem.trim_end_matches('.'))
}

/// The input that takes the fewest edits to reach from `typed`, whose own key is carried over.
pub fn nearest_input(typed: &str) -> String {
    // A bare word may be a metric. Otherwise the key is what follows one of the first dots.
    if !typed.contains('.') && !ROOTS.contains(&typed) {
        let named = kinds().find(|kind| kind.stem.rsplit('.').next() == Some(typed));
        return named.map_or_else(|| written("node.metric.", typed), |kind| kind.stem.to_owned());
    }
    let keys: Vec<&str> =
        typed.match_indices('.').take(3).map(|(dot, _)| &typed[dot + 1..]).collect();
    let mut candidates = Vec::new();
    for kind in kinds() {
        candidates.push(Candidate::new(kind.stem, kind.key));
        if !kind.key.is_empty() {
            candidates.extend(keys.iter().map(|key| Candidate::new(kind.stem, key)));
        }
    }
    let (_, best) = nearest(typed, candidates).expect("there are inputs");
    written(&best.name[..best.stem_bytes], &best.name[best.stem_bytes..])
}

struct Candidate {
    name: String,
    stem_bytes: usize,
}

impl Candidate {
    fn new(stem: &str, key: &str) -> Self {
        Self { name: format!("{stem}{key}"), stem_bytes: stem.len() }
    }
}

impl AsRef<str> for Candidate {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

/// The inputs that one scorer reads. An input's slot is its place here, and so among the columns.
#[derive(Default)]
pub struct Inputs {
    named: Vec<(String, Shape)>,
    /// One for each, once they are declared.
    handles: Vec<Handle>,
}

enum Handle {
    Number(billet_sdk::Number),
    Text(billet_sdk::Text),
    NumberList(billet_sdk::NumberList),
    TextList(billet_sdk::TextList),
}

impl Inputs {
    pub fn count(&self) -> usize {
        self.named.len()
    }

    pub fn slot(&mut self, name: String, shape: Shape) -> Slot {
        if let Some(slot) = self.named.iter().position(|(known, _)| *known == name) {
            return slot;
        }
        self.named.push((name, shape));
        self.named.len() - 1
    }

    /// Asks the host for them. Those after the first `for_scores` serve only the reason.
    pub fn declare(&mut self, setup: &mut Setup, for_scores: usize) {
        for (slot, (name, shape)) in self.named.iter().enumerate() {
            let declare = |setup: &mut Setup| match shape {
                Shape::Number => Handle::Number(setup.number(name)),
                Shape::Text => Handle::Text(setup.text(name)),
                Shape::NumberList => Handle::NumberList(setup.number_list(name)),
                Shape::TextList => Handle::TextList(setup.text_list(name)),
            };
            let handle =
                if slot < for_scores { declare(setup) } else { setup.for_reasons(declare) };
            self.handles.push(handle);
        }
    }

    /// One node's inputs, as the columns of a batch of one row.
    pub fn of_node<'a>(&self, node: &Node<'a>) -> Vec<Column<'a>> {
        let column = |handle: &Handle| match *handle {
            Handle::Number(input) => Column::Number(node[input]),
            Handle::Text(input) => Column::Text(node.text(input)),
            Handle::NumberList(input) => Column::NumberList(node.number_list(input)),
            Handle::TextList(input) => Column::TextList(node.text_list(input)),
        };
        self.handles.iter().map(column).collect()
    }
}
