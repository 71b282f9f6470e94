//! Picks workloads or nodes by their labels.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::Labels;
use crate::base::scalar::{OneOr, one_or};
use crate::base::wording::clipped;

/// Picks workloads by their labels. Each label must meet its requirement. With none, it picks every
/// workload.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Selector(pub BTreeMap<String, Requirement>);

/// What a selector asks of one label: a value, or a set of tests.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Requirement {
    Equals(String),
    Meets(Tests),
}

/// Tests of one label. All that are given must hold. A workload without the label passes `not_in`.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(deny_unknown_fields, default)]
#[schemars(inline)]
pub struct Tests {
    #[serde(rename = "in", skip_serializing_if = "Option::is_none")]
    pub among: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub not_in: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_set: Option<bool>,
}

impl<'de> Deserialize<'de> for Requirement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match one_or(deserializer)? {
            OneOr::One(value) => Self::Equals(value),
            OneOr::Many(tests) => Self::Meets(tests),
        })
    }
}

impl Requirement {
    pub(crate) fn allows(&self, value: Option<&str>) -> bool {
        match self {
            Self::Equals(wanted) => value == Some(wanted),
            Self::Meets(Tests { among, not_in, is_set }) => {
                among.as_ref().is_none_or(|among| value.is_some_and(|label| among.contains(label)))
                    && !value.is_some_and(|label| not_in.contains(label))
                    && is_set.is_none_or(|is_set| is_set == value.is_some())
            }
        }
    }

    fn into_tests(self) -> Tests {
        match self {
            Self::Equals(value) => Tests { among: Some([value].into()), ..Tests::default() },
            Self::Meets(tests) => tests,
        }
    }
}

impl Selector {
    pub fn picks(&self, labels: &Labels) -> bool {
        self.0
            .iter()
            .all(|(key, requirement)| requirement.allows(labels.get(key).map(String::as_str)))
    }

    /// Adds to whatever it requires of that label already.
    pub fn require(&mut self, key: &str, more: Requirement) {
        let mut all = self.0.remove(key).map(Requirement::into_tests).unwrap_or_default();
        let more = more.into_tests();
        let contradicts = all.is_set.zip(more.is_set).is_some_and(|(a, b)| a != b);
        all.among = match (all.among, more.among) {
            _ if contradicts => Some(BTreeSet::new()),
            (Some(a), Some(b)) => Some(&a & &b),
            (a, b) => a.or(b),
        };
        all.not_in.extend(more.not_in);
        all.is_set = all.is_set.or(more.is_set);
        let requirement = if let Some(among) = &all.among
            && among.len() == 1
            && let Some(only) = among.first()
            && all.not_in.is_empty()
            && all.is_set.is_none()
        {
            Requirement::Equals(only.clone())
        } else {
            Requirement::Meets(all)
        };
        self.0.insert(key.to_owned(), requirement);
    }

    /// The labels that every workload it picks must have.
    pub(crate) fn equalities(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter_map(|(key, requirement)| match requirement {
            Requirement::Equals(value) => Some((key, value)),
            Requirement::Meets(_) => None,
        })
    }
}

/// As `kubectl` writes one.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |values: &BTreeSet<String>| values.iter().cloned().collect::<Vec<_>>().join(",");
        let mut parts = Vec::new();
        for (key, requirement) in &self.0 {
            match requirement {
                Requirement::Equals(value) => parts.push(format!("{key}={value}")),
                Requirement::Meets(Tests { among, not_in, is_set }) => {
                    if let Some(among) = among {
                        parts.push(format!("{key} in ({})", list(among)));
                    }
                    if !not_in.is_empty() {
                        parts.push(format!("{key} notin ({})", list(not_in)));
                    }
                    match is_set {
                        Some(true) => parts.push(key.clone()),
                        Some(false) => parts.push(format!("!{key}")),
                        None => {}
                    }
                }
            }
        }
        if parts.is_empty() {
            return f.write_str("every workload");
        }
        f.write_str(&parts.join(","))
    }
}

/// As `kubectl` reads one: `zone=a,tier!=web,gpu,!spot,rack in (r1,r2)`.
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut selector = Self::default();
        if text.trim().is_empty() {
            return Ok(selector);
        }
        let mut is_in_list = false;
        let ends_term = |character| {
            if character == '(' || character == ')' {
                is_in_list = character == '(';
            }
            character == ',' && !is_in_list
        };
        for term in text.split(ends_term) {
            let Some((key, requirement)) = parse_term(term.trim()) else {
                return Err(format!(
                    "cannot read {:?} in the selector; write KEY=VALUE, KEY!=VALUE, KEY, !KEY, \
                     KEY in (A,B) or KEY notin (A,B), with commas between",
                    clipped(term.trim(), 80)
                ));
            };
            selector.require(key, requirement);
        }
        Ok(selector)
    }
}

/// One label's key, and what is asked of it.
fn parse_term(term: &str) -> Option<(&str, Requirement)> {
    let has_operator = |text: &str| text.contains(['=', '!', '(', ')', '<', '>']);
    let mut tests = Tests::default();
    let key;
    if let Some((head, list)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        if has_operator(list) {
            return None;
        }
        let values = list.split(',').map(|value| value.trim().to_owned()).collect();
        let (name, operator) = head.trim_end().rsplit_once(' ')?;
        match operator {
            "in" => tests.among = Some(values),
            "notin" => tests.not_in = values,
            _ => return None,
        }
        key = name;
    } else if let Some((head, value)) = term.split_once('=') {
        let value = value.strip_prefix('=').unwrap_or(value).trim();
        if has_operator(value) {
            return None;
        }
        let values = BTreeSet::from([value.to_owned()]);
        if let Some(name) = head.strip_suffix('!') {
            tests.not_in = values;
            key = name;
        } else {
            tests.among = Some(values);
            key = head;
        }
    } else if term.contains(' ') {
        // Most likely a comparison that lacks its operator, or its brackets.
        return None;
    } else {
        tests.is_set = Some(!term.starts_with('!'));
        key = term.strip_prefix('!').unwrap_or(term);
    }
    let key = key.trim();
    if key.is_empty() || has_operator(key) {
        return None;
    }
    Some((key, Requirement::Meets(tests)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_reads_as_kubectl_reads_it() {
        let labels = Labels::from([("zone".into(), "a".into()), ("gpu".into(), String::new())]);
        for (text, picks) in [
            ("", true),
            ("zone=a", true),
            (" zone == a , gpu ", true),
            ("zone=b", false),
            ("zone!=b,tier!=web", true),
            ("gpu=", true),
            ("!gpu", false),
            ("!tier", true),
            ("zone in (b, a),gpu", true),
            ("zone notin (a,b)", false),
            ("zone=a,zone=b", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().picks(&labels), picks, "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in ["=a", "a=b,", "zone in a", "zone in (a", "a>3", "a=b=c", "zone: a", "a is (b)"]
        {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
