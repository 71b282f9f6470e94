//! Nomad's operators, with the meanings that Nomad gives them.
//!
//! They look like Billet's own and differ at the edges: `=` compares text alone, `<` falls back on
//! the order of text, and `version` treats pre-releases apart.

mod regexp;
mod version;

use std::cmp::Ordering;

use regex::Regex;

use version::{Dialect, Requirement};

/// One of Nomad's constraint operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NomadOperator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Regexp,
    SetContains,
    SetContainsAny,
    Version,
    Semver,
}

impl NomadOperator {
    /// Whether a comparison that came out as `order` satisfies it. Never for an operator that does
    /// not compare, such as `regexp`.
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
            _ => false,
        }
    }
}

/// An operator with its right side compiled.
#[derive(Debug)]
pub struct NomadTest {
    operator: NomadOperator,
    right: String,
    compiled: Compiled,
}

/// The right side of a test, in the form that its operator needs.
#[derive(Debug)]
enum Compiled {
    Text,
    Regexp(Regex),
    Version(Requirement),
}

impl NomadTest {
    pub fn new(operator: NomadOperator, right: &str) -> Result<Self, String> {
        let compiled = match operator {
            NomadOperator::Regexp => Compiled::Regexp(regexp::compile(right)?),
            NomadOperator::Version => Compiled::Version(Requirement::parse(right, Dialect::Loose)?),
            NomadOperator::Semver => Compiled::Version(Requirement::parse(right, Dialect::Semver)?),
            _ => Compiled::Text,
        };
        Ok(Self { operator, right: right.to_owned(), compiled })
    }

    /// A missing attribute fails every operator but `!=`, which takes it for empty text.
    pub fn passes(&self, left: Option<&str>) -> bool {
        let Some(left) = left else {
            return self.operator == NomadOperator::NotEqual && !self.right.is_empty();
        };
        let holds = |wanted: &str| left.split(',').any(|item| item.trim() == wanted.trim());
        match (&self.compiled, self.operator) {
            (Compiled::Regexp(regexp), _) => regexp.is_match(left),
            (Compiled::Version(requirement), _) => requirement.allows(left),
            (_, NomadOperator::Equal) => left == self.right,
            (_, NomadOperator::NotEqual) => left != self.right,
            (_, NomadOperator::SetContains) => self.right.split(',').all(holds),
            (_, NomadOperator::SetContainsAny) => self.right.split(',').any(holds),
            (_, operator) => order(left, &self.right).is_some_and(|order| operator.accepts(order)),
        }
    }
}

/// As integers if both are, else as floats if both are, else as text. None if either is NaN.
fn order(left: &str, right: &str) -> Option<Ordering> {
    if let (Ok(left), Ok(right)) = (left.parse::<i64>(), right.parse::<i64>()) {
        return Some(left.cmp(&right));
    }
    match (go_float(left), go_float(right)) {
        (Some(left), Some(right)) => left.partial_cmp(&right),
        _ => Some(left.cmp(right)),
    }
}

/// A decimal number as Go reads one: underscores may part its digits, and too large is no number.
pub fn go_float(text: &str) -> Option<f64> {
    let is_digit = |c: char| c.is_ascii_digit();
    for (at, _) in text.match_indices('_') {
        if !text[..at].ends_with(is_digit) || !text[at + 1..].starts_with(is_digit) {
            return None;
        }
    }
    let number: f64 = text.replace('_', "").parse().ok()?;
    let overflows = number.is_infinite() && text.contains(is_digit);
    let is_signed_nan = number.is_nan() && text.starts_with(['+', '-']);
    if overflows || is_signed_nan { None } else { Some(number) }
}

#[cfg(test)]
mod tests {
    use crate::model::condition::Condition;

    #[test]
    fn each_operator_means_what_it_does_in_nomad() {
        for (condition, yes, no) in [
            ("= 8", "8", "08"),
            ("!= 8", "8.0", "8"),
            (">= 20.10", "24.0.7", "20.09"),
            ("> 9", "10", "10 GB"),
            ("> 9", "1_0", "nan"),
            ("< 32Gi", "128Gi", "4Gi"),
            ("> 9007199254740992", "9007199254740993", "9007199254740992"),
            ("set_contains a,", "a,,b", "a,b"),
            ("set_contains_any ,x", "", "a"),
            ("version >= 5.4", "v5.15", "5.15.0-91-generic"),
            ("version >= 1.3.0-beta1", "1.3.0-rc1", "1.4.0-rc1"),
            ("version != 5.15", "6.1.0-18-amd64", "4.18.0-513.el8.x86_64"),
            ("version ~> 1", "7.0", "0.9"),
            ("version ~> 1.2.3", "1.2.9", "1.3.0"),
            ("semver >= 5.4", "5.15.0-91-generic", "5.4.0-rc1"),
            ("semver > 1.0.0-rc.2", "1.0.0-rc.10", "1.0.0-rc.1"),
            (r"regexp ^\d+$", "12", "١٢"),
            (r"regexp ^\Qa.b\E$", "a.b", "axb"),
            (r"regexp ^a{,2}$", "a{,2}", "aa"),
            (r"regexp ^[a&&[]\<$", "&<", "b<"),
            (r"regexp ^[[:alpha:]\d-]{2,3}\p{Greek}$", "a-1α", "a_1α"),
        ] {
            let parsed: Condition = format!("x nomad:{condition}").parse().unwrap();
            assert!(parsed.predicate().passes_text(Some(yes)), "{condition} on {yes}");
            assert!(!parsed.predicate().passes_text(Some(no)), "{condition} on {no}");
            assert_eq!(parsed.predicate().passes_text(None), condition.starts_with("!="));
        }
    }

    #[test]
    fn what_nomad_refuses_is_refused() {
        for condition in ["semver ~> 1.2", "semver >= 1.2rc1", "version == 1", "regexp (a"] {
            assert!(format!("x nomad:{condition}").parse::<Condition>().is_err(), "{condition}");
        }
    }
}
