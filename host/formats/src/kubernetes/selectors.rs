//! Kubernetes' ways of picking nodes and pods by their labels, in Billet's terms.

use std::collections::BTreeMap;

use billet_engine::condition::{Condition, Constraint, Grouping, Operand, Operator};
use billet_engine::spec::{Requirement, Selector, Tests};

use super::objects::{Expression, LabelSelector, NodeTerm};
use crate::imports::label_attribute;

/// `in` compares text exactly, where `=` would take 08 for 8.
fn on_node(
    attribute: String,
    Expression { operator, values, .. }: &Expression,
) -> Result<Vec<Condition>, String> {
    let new = |operator, value| Condition::new(attribute.clone(), operator, value);
    let list = Some(Operand::List(values.clone()));
    let one = Some(Operand::One(values.concat()));
    Ok(match operator.as_str() {
        "In" => vec![new(Operator::In, list)?],
        "NotIn" => vec![new(Operator::NotIn, list)?],
        "Exists" => vec![new(Operator::IsSet, None)?],
        "DoesNotExist" => vec![new(Operator::IsNotSet, None)?],
        "Gt" | "Lt" if values.len() == 1 && values[0].parse::<i64>().is_ok() => vec![
            new(if operator == "Gt" { Operator::Greater } else { Operator::Less }, one)?,
            // Kubernetes compares whole numbers only.
            new(Operator::Regexp, Some(Operand::One("^[0-9]+$".to_owned())))?,
        ],
        "Gt" | "Lt" => return Err(format!("{operator} takes one whole number")),
        _ => return Err(format!("unknown operator {operator:?} on {attribute}")),
    })
}

pub(super) fn conditions(term: &NodeTerm) -> Result<Vec<Condition>, String> {
    let labels =
        term.match_expressions.iter().map(|test| on_node(label_attribute(&test.key), test));
    let fields = term.match_fields.iter().map(|test| on_node("node.name".to_owned(), test));
    labels.chain(fields).collect::<Result<Vec<_>, _>>().map(|all| all.concat())
}

pub(super) fn grouping(key: &str) -> Result<Grouping, String> {
    label_attribute(key).try_into().map_err(|cause| format!("topologyKey: {cause}"))
}

pub(super) fn among(values: &[String]) -> Requirement {
    Requirement::Meets(Tests { among: Some(values.iter().cloned().collect()), ..Tests::default() })
}

pub(super) fn not_among(values: &[String]) -> Requirement {
    Requirement::Meets(Tests { not_in: values.iter().cloned().collect(), ..Tests::default() })
}

pub(super) fn is_set(is_set: bool) -> Requirement {
    Requirement::Meets(Tests { is_set: Some(is_set), ..Tests::default() })
}

pub(super) fn selector(written: &LabelSelector) -> Result<Selector, String> {
    let equalities = written
        .match_labels
        .iter()
        .map(|(key, value)| (key.clone(), Requirement::Equals(value.clone())));
    let mut selector = Selector(equalities.collect());
    for Expression { key, operator, values } in &written.match_expressions {
        let requirement = match operator.as_str() {
            "In" => among(values),
            "NotIn" => not_among(values),
            "Exists" | "DoesNotExist" => is_set(operator == "Exists"),
            _ => return Err(format!("unknown operator {operator:?} on {key}")),
        };
        selector.require(key, requirement);
    }
    Ok(selector)
}

/// What a node meets if it matches any of `terms`. An empty term matches no node.
pub(super) fn any_term(terms: &[NodeTerm]) -> Result<Vec<Constraint>, String> {
    let mut alternatives = Vec::new();
    for term in terms {
        let all: Vec<_> = conditions(term)?.into_iter().map(Constraint::Holds).collect();
        if !all.is_empty() {
            alternatives.push(all);
        }
    }
    Ok(any_of(alternatives))
}

/// As [`any_term`], with the terms that only list values of one label joined into one. A storage
/// driver may give a term for every node.
pub(super) fn any_term_joined(terms: Vec<NodeTerm>) -> Result<Vec<Constraint>, String> {
    let mut listed = BTreeMap::<String, Vec<String>>::new();
    let mut others = Vec::new();
    for term in terms {
        match (term.match_expressions.as_slice(), term.match_fields.is_empty()) {
            ([only], true) if only.operator == "In" => {
                listed.entry(only.key.clone()).or_default().extend(only.values.clone());
            }
            _ => others.push(term),
        }
    }
    for (key, values) in listed {
        others.push(NodeTerm {
            match_expressions: vec![label_in(key, values)],
            match_fields: Vec::new(),
        });
    }
    any_term(&others)
}

pub(super) fn label_in(key: String, values: Vec<String>) -> Expression {
    Expression { key, operator: "In".to_owned(), values }
}

/// What a node meets if it meets all of any one alternative.
pub(super) fn any_of(mut alternatives: Vec<Vec<Constraint>>) -> Vec<Constraint> {
    match alternatives.len() {
        0 => vec!["node.name is_not_set".parse().expect("it is well formed")],
        1 => alternatives.remove(0),
        _ => vec![Constraint::AnyOf(alternatives)],
    }
}

/// What only these nodes meet.
pub(super) fn named(nodes: Vec<String>) -> Vec<Constraint> {
    if nodes.is_empty() {
        return any_of(Vec::new());
    }
    let list = Condition::new("node.name".to_owned(), Operator::In, Some(Operand::List(nodes)));
    vec![Constraint::Holds(list.expect("any names make a list"))]
}
