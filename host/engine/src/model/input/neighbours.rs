//! Which replicas a `pair.neighbour…` input adds up, and what it adds up of them.

use std::collections::BTreeSet;

use super::{Figure, Input, NodeText, PairInput};
use crate::base::wording::clipped;
use crate::model::spec::{Requirement, Selector, Tests, WorkloadSpec};

/// A sum over some of the replicas on a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Neighbours {
    classes: Vec<Requirement>,
    labels: Selector,
    /// The resource whose requests are summed. With none, replicas are counted.
    pub resource: Option<String>,
}

impl Neighbours {
    /// Reads a selector as `kubectl` writes one, such as `app=db,tier in (a,b),!canary`. The key
    /// `class` is the workload's class, `label.class` is a label of that name, and `*` picks all.
    fn new(resource: Option<&str>, selector: &str) -> Result<Self, String> {
        let mut neighbours = Self { resource: resource.map(str::to_owned), ..Self::default() };
        if selector.trim() == "*" {
            return Ok(neighbours);
        }
        let mut is_in_brackets = false;
        let terms = selector.split(|character| {
            is_in_brackets = character == '(' || (is_in_brackets && character != ')');
            character == ',' && !is_in_brackets
        });
        for term in terms {
            match requirement(term.trim()) {
                Some(("class", requirement)) => neighbours.classes.push(requirement),
                Some(("label.class", requirement)) => {
                    neighbours.labels.require("class", requirement)
                }
                Some((key, requirement)) => neighbours.labels.require(key, requirement),
                None => {
                    return Err(format!(
                        "cannot read {:?} in a selector; write terms such as class=db, app!=web, \
                         tier in (a,b), tier notin (a,b), canary or !canary, or * for every replica",
                        clipped(term, 80)
                    ));
                }
            }
        }
        Ok(neighbours)
    }

    pub fn include(&self, workload: &WorkloadSpec) -> bool {
        self.classes.iter().all(|requirement| requirement.allows(Some(workload.class())))
            && self.labels.picks(&workload.labels)
    }
}

/// One term of a selector: its key, and what it asks of that key.
fn requirement(term: &str) -> Option<(&str, Requirement)> {
    let is_word = |text: &str| !text.contains(|c: char| c.is_whitespace() || "=!()<>*".contains(c));
    let one = |value: &str| is_word(value.trim()).then(|| BTreeSet::from([value.trim().into()]));
    let list = |list: &str| {
        let values = list.trim().strip_prefix('(')?.strip_suffix(')')?.split(',');
        Some(values.map(|value| value.trim().to_owned()).collect::<BTreeSet<String>>())
    };
    let mut tests = Tests::default();
    let key;
    if let Some((before, value)) = term.split_once("!=") {
        key = before;
        tests.not_in = one(value)?;
    } else if let Some((before, value)) = term.split_once('=') {
        key = before;
        tests.among = Some(one(value.strip_prefix('=').unwrap_or(value))?);
    } else if let Some((before, values)) = term.split_once(" notin") {
        key = before;
        tests.not_in = list(values)?;
    } else if let Some((before, values)) = term.split_once(" in") {
        key = before;
        tests.among = Some(list(values)?);
    } else {
        key = term.strip_prefix('!').unwrap_or(term);
        tests.is_set = Some(!term.starts_with('!'));
    }
    let key = key.trim();
    // `app:db` is YAML's way to write `app=db`, and would pick nothing.
    if key.is_empty() || !is_word(key) || key.contains(':') {
        return None;
    }
    Some((key, Requirement::Meets(tests)))
}

/// The input for a key of the form `form`: a `SELECTOR`, after a `KEY:` or a `RESOURCE:` or both.
pub(super) fn input(form: &str, key: &str) -> Result<Input, String> {
    let mut selector = key;
    let mut take_part = |part: &str| {
        if !form.contains(part) {
            return Ok(None);
        }
        let (value, rest) = selector
            .split_once(':')
            .filter(|(value, _)| !value.is_empty() && !value.contains(['=', '*', '(']))
            .ok_or_else(|| format!("expected {form}, not {:?}", clipped(key, 80)))?;
        selector = rest;
        Ok::<_, String>(Some(value))
    };
    let domain = take_part("KEY")?;
    let resource = take_part("RESOURCE")?;
    let figure = Figure::Neighbours(Neighbours::new(resource, selector)?.into());
    Ok(Input::Pair(match domain {
        Some(label) => PairInput::NeighboursIn(NodeText::Label(label.to_owned()), figure),
        None => PairInput::Neighbours(figure),
    }))
}
