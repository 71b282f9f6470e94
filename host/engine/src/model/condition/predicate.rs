//! What each operator means.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobMatcher};
use regex::{Regex, RegexBuilder};

use super::operator::comma_list;
use super::version::Requirement;
use super::{NomadTest, Operand, Operator};
use crate::base::{Quantity, limits};
use crate::model::input::NodeInput;

/// An operator with its value compiled.
#[derive(Debug)]
pub(crate) struct Predicate {
    operator: Operator,
    test: Test,
}

/// What a predicate checks of one value, before any negation.
#[derive(Debug)]
enum Test {
    Present,
    Equals(String),
    /// Numbers compare as numbers. A bound that is no number, such as a date, compares as text.
    Orders {
        text: String,
        number: Option<f64>,
    },
    Regexp(Regex),
    Glob(GlobMatcher),
    Among(BTreeSet<String>),
    AmongNumbers(Vec<f64>),
    HoldsAll(Vec<String>),
    HoldsAny(BTreeSet<String>),
    Version(Requirement),
    Nomad(NomadTest),
}

const COMPILED_PATTERN_BYTES: usize = 1 << 20;

impl Predicate {
    pub(super) fn new(
        operator: Operator,
        value: Option<&Operand>,
        input: &NodeInput,
    ) -> Result<Self, String> {
        use Operator as O;
        let numeric = matches!(input, NodeInput::Number(_) | NodeInput::DeviceFree(_));
        let operand = || value.ok_or_else(|| format!("the operator {operator} needs a value"));
        let one = || match operand()? {
            Operand::One(text) => Ok(text.as_str()),
            Operand::List(_) => Err(format!("the operator {operator} takes one value, not a list")),
        };
        let items = || match operand()?.items() {
            items if items.is_empty() => Err(format!("the operator {operator} needs a value")),
            items => Ok(items.into_iter().map(str::to_owned)),
        };
        let needed = |text: &str| {
            number(text).ok_or_else(|| format!("this attribute is a number, and {text:?} is not"))
        };
        let test = match operator {
            O::IsSet | O::IsNotSet if value.is_some_and(|value| !value.items().is_empty()) => {
                return Err(format!("the operator {operator} takes no value"));
            }
            O::IsSet | O::IsNotSet => Test::Present,
            O::Equal | O::NotEqual if numeric => Test::AmongNumbers(vec![needed(one()?)?]),
            O::Equal | O::NotEqual => Test::Equals(one()?.to_owned()),
            O::Less | O::AtMost | O::Greater | O::AtLeast => {
                let text = one()?;
                let number = if numeric { Some(needed(text)?) } else { number(text) };
                Test::Orders { text: text.to_owned(), number }
            }
            O::In | O::NotIn if numeric => {
                Test::AmongNumbers(items()?.map(|item| needed(&item)).collect::<Result<_, _>>()?)
            }
            O::In | O::NotIn => Test::Among(items()?.collect()),
            O::DistinctHosts | O::DistinctProperty => {
                return Err(format!("{operator} can only stand directly under constraints"));
            }
            _ if numeric => {
                return Err(format!(
                    "the operator {operator} is for text, and this attribute is a number"
                ));
            }
            O::Regexp => Test::Regexp(regexp(one()?)?),
            O::Glob => Test::Glob(glob(one()?)?),
            O::SetContains => Test::HoldsAll(items()?.collect()),
            O::SetContainsAny => Test::HoldsAny(items()?.collect()),
            O::Version => Test::Version(one()?.parse()?),
            O::Nomad(_) if matches!(input, NodeInput::Set(_)) => {
                return Err(format!("the operator {operator} is for labels, and this is a set"));
            }
            O::Nomad(operator) => Test::Nomad(NomadTest::new(operator, one()?)?),
        };
        Ok(Self { operator, test })
    }

    pub(super) fn operator(&self) -> Operator {
        self.operator
    }

    /// These operators pass exactly where their opposite fails, so a missing attribute passes them.
    fn is_negated(&self) -> bool {
        matches!(self.operator, Operator::NotEqual | Operator::NotIn | Operator::IsNotSet)
    }

    pub(crate) fn passes_text(&self, text: Option<&str>) -> bool {
        if let Test::Nomad(test) = &self.test {
            return test.passes(text);
        }
        text.is_some_and(|text| self.matches_text(text)) != self.is_negated()
    }

    /// A node's set passes if any item does, or if it holds all that `set_contains` lists.
    pub(crate) fn passes_set(&self, items: &[String]) -> bool {
        let matches = match &self.test {
            Test::HoldsAll(wanted) => wanted.iter().all(|item| items.contains(item)),
            _ => items.iter().any(|item| self.matches_text(item)),
        };
        matches != self.is_negated()
    }

    /// Passes if any of the numbers does. NaN is a missing value.
    pub(crate) fn passes_numbers(&self, numbers: &[f64]) -> bool {
        let matches = |&value: &f64| match &self.test {
            Test::Present => !value.is_nan(),
            Test::AmongNumbers(wanted) => wanted.contains(&value),
            Test::Orders { number: Some(bound), .. } => self.accepts(value.partial_cmp(bound)),
            _ => false,
        };
        numbers.iter().any(matches) != self.is_negated()
    }

    fn matches_text(&self, text: &str) -> bool {
        match &self.test {
            Test::Present => true,
            Test::Equals(wanted) => {
                text == wanted
                    || whole_number(text).is_some_and(|n| Some(n) == whole_number(wanted))
            }
            Test::Orders { number: Some(bound), .. } => {
                self.accepts(number(text).and_then(|value| value.partial_cmp(bound)))
            }
            Test::Orders { text: bound, number: None } => self.accepts(Some(text.cmp(bound))),
            Test::Regexp(regexp) => regexp.is_match(text),
            Test::Glob(glob) => glob.is_match(text),
            Test::Among(wanted) => wanted.contains(text),
            Test::AmongNumbers(_) => false,
            Test::HoldsAll(wanted) => {
                wanted.iter().all(|item| comma_list(text).any(|held| held == item))
            }
            Test::HoldsAny(wanted) => comma_list(text).any(|held| wanted.contains(held)),
            Test::Version(requirement) => requirement.allows(text),
            Test::Nomad(test) => test.passes(Some(text)),
        }
    }

    fn accepts(&self, order: Option<Ordering>) -> bool {
        order.is_some_and(|order| self.operator.accepts(order))
    }
}

impl Operator {
    /// Whether a comparison that came out as `order` satisfies this operator.
    pub(super) fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
            Self::NotEqual => order.is_ne(),
            _ => order.is_eq(),
        }
    }
}

fn number(text: &str) -> Option<f64> {
    let plain = text.parse::<f64>().ok().filter(|value| value.is_finite());
    plain.or_else(|| text.parse().ok().map(Quantity::units))
}

/// 8, 08 and 8.0 are one number. 3.1 and 3.10 stay apart: in a label they are nearly always
/// versions.
fn whole_number(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if fraction.bytes().any(|digit| digit != b'0') {
        return None;
    }
    whole.parse().ok()
}

fn regexp(pattern: &str) -> Result<Regex, String> {
    limits::at_most(pattern.len(), limits::PATTERN_BYTES, "bytes of pattern")?;
    compile_regexp(pattern, pattern)
}

/// `pattern` is as the user wrote it, and `translated` the same in the `regex` crate's syntax.
pub(super) fn compile_regexp(pattern: &str, translated: &str) -> Result<Regex, String> {
    RegexBuilder::new(translated).size_limit(COMPILED_PATTERN_BYTES).build().map_err(|error| {
        // The library draws the pattern over several lines, and ends with the cause.
        let message = error.to_string();
        let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("bad regular expression {pattern:?}: {cause}")
    })
}

fn glob(pattern: &str) -> Result<GlobMatcher, String> {
    limits::at_most(pattern.len(), limits::PATTERN_BYTES, "bytes of pattern")?;
    let bad = |cause: &dyn std::fmt::Display| format!("bad glob {pattern:?}: {cause}");
    let glob = GlobBuilder::new(pattern)
        .backslash_escape(true)
        .build()
        .map_err(|error| bad(error.kind()))?;
    // `compile_matcher` panics on what a set reports as an error, such as deep nesting.
    globset::GlobSetBuilder::new().add(glob.clone()).build().map_err(|error| bad(error.kind()))?;
    Ok(glob.compile_matcher())
}

#[cfg(test)]
mod tests {
    use crate::model::condition::Condition;

    fn passes(condition: &str, label: Option<&str>) -> bool {
        condition.parse::<Condition>().unwrap().predicate().passes_text(label)
    }

    #[test]
    fn each_operator_tells_labels_apart() {
        for (condition, yes, no) in [
            ("x = linux", "linux", "Linux"),
            ("x == 8", "8.0", "80"),
            ("x = 3.10", "3.10", "3.1"),
            ("x = 12345678901234567890", "12345678901234567890", "12345678901234567891"),
            ("x != 1", "2", "01"),
            ("x > 10", "16", "8"),
            ("x > 10", "10.5", "many"),
            ("x >= 32Gi", "32Gi", "512Mi"),
            ("x < -1", "-2", "-1"),
            ("x <= 2024-06-01", "2024-06-01", "2024-06-02"),
            ("x regexp ^gpu-\\d+$", "gpu-12", "gpu-x"),
            ("x ~ a|b", "crab", "cod"),
            ("x glob eu-*-[12]", "eu-west/b-1", "eu-west-3"),
            ("x in a, b", "b", "ab"),
            ("x not_in a,b", "c", "a"),
            ("x set_contains a,b", "c, b, a", "a,c"),
            ("x set_contains_any a,b", "c,b", "ab"),
            ("x version >= 0.6.1", "1.3.0-beta1", "0.6.0"),
            ("x version >= 1.2, < 1.10", "v1.9", "1.10"),
            ("x version >= 1.3.0", "1.3.0+build7", "1.3.0-beta1"),
            ("x version > 1.0.0-rc.2", "1.0.0-rc.10", "1.0.0-rc.1"),
            ("x version ~> 1.2", "1.9.4", "2.0"),
            ("x version ~> 1.2.3", "1.2.9", "1.3.0"),
            ("x version 22.04", "22.4.0", "jammy"),
            ("x version != 5.15", "6.1.0-18-amd64", "5.15.0"),
        ] {
            assert!(passes(condition, Some(yes)), "{condition} on {yes}");
            assert!(!passes(condition, Some(no)), "{condition} on {no}");
        }
    }

    #[test]
    fn a_missing_attribute_passes_only_the_three_negations() {
        for condition in ["x != 1", "x not_in a", "x is_not_set"] {
            assert!(passes(condition, None), "{condition}");
        }
        for condition in [
            "x = 1",
            "x < 1",
            "x <= 1",
            "x > 1",
            "x >= 1",
            "x ~ .*",
            "x glob *",
            "x in a",
            "x set_contains a",
            "x set_contains_any a",
            "x is_set",
            "x version != 1",
        ] {
            assert!(!passes(condition, None), "{condition}");
        }
    }

    #[test]
    fn nonsense_is_refused_when_it_is_read() {
        let nested = format!("x glob {}a{}", "{a,".repeat(250), "}".repeat(250));
        for (condition, cause) in [
            ("x regex a", "unknown operator \"regex\"; did you mean \"regexp\"?"),
            ("x ~ (a", "unclosed group"),
            ("x ~ (a{1000}){1000}", "size limit"),
            ("x glob [a", "bad glob"),
            (&nested, "bad glob"),
            ("x version >= new", "not a version"),
            ("x in", "needs a value"),
            ("x is_set false", "takes no value"),
            ("x=1", "has no operator"),
            ("node.metric.temp < warm", "is a number"),
            ("node.free.cpu glob 1*", "is for text"),
            ("node.metrc.temp < 1", "did you mean \"node.metric.temp\"?"),
            ("${env.HOME} = x", "cannot read the attribute"),
            ("x distinct_property 2", "directly under constraints"),
        ] {
            let error = condition.parse::<Condition>().unwrap_err();
            assert!(error.contains(cause), "{condition}: {error}");
        }
    }
}
