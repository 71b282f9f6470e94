//! Constraints on devices. Unlike a node's attributes, a device's have types and units.

use std::cmp::Ordering;

use billet_engine::condition::{NomadOperator, NomadTest, go_float};

use super::node::go_bool;
use super::objects::{DeviceAttribute, DeviceGroup, Rule};
use super::rules::{Check, is_variable};

/// What a number measures. Only numbers of one dimension can be compared.
#[derive(Clone, Copy, PartialEq)]
enum Dimension {
    Plain,
    Bytes,
    BytesPerSecond,
    Hertz,
    Watts,
}

/// The dimension of a unit, and its size in the dimension's own unit.
fn unit(name: &str) -> Option<(Dimension, f64)> {
    let of_bytes = |name: &str| {
        let power = "KMGTPE".find(name.chars().next()?)? as i32 + 1;
        match &name[1..] {
            "B" => Some(1000_f64.powi(power)),
            "iB" => Some(1024_f64.powi(power)),
            _ => None,
        }
    };
    Some(match name {
        "" => (Dimension::Plain, 1.0),
        "MHz" => (Dimension::Hertz, 1e6),
        "GHz" => (Dimension::Hertz, 1e9),
        "mW" => (Dimension::Watts, 1e-3),
        "W" => (Dimension::Watts, 1.0),
        "kW" => (Dimension::Watts, 1e3),
        "MW" => (Dimension::Watts, 1e6),
        "GW" => (Dimension::Watts, 1e9),
        "kB" => (Dimension::Bytes, 1e3),
        "kB/s" => (Dimension::BytesPerSecond, 1e3),
        _ => match name.strip_suffix("/s") {
            Some(bytes) => (Dimension::BytesPerSecond, of_bytes(bytes)?),
            None => (Dimension::Bytes, of_bytes(name)?),
        },
    })
}

/// One side of a comparison, with its type.
#[derive(Clone)]
enum Value {
    Text(String),
    Flag(bool),
    /// `whole` is the number as written, if it is an integer. `version` can read those.
    Number {
        amount: f64,
        dimension: Dimension,
        whole: Option<i64>,
    },
}

impl Value {
    fn number(number: f64, whole: Option<i64>, unit_name: &str) -> Option<Self> {
        let (dimension, size) = unit(unit_name)?;
        Some(Self::Number { amount: number * size, dimension, whole })
    }

    /// A side of a rule that is no variable, such as `16 GiB`, `true` or `T4`.
    fn parse(text: &str) -> Self {
        let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '/');
        let unit_name = &text[digits.len()..];
        let digits = if unit_name.is_empty() { digits } else { digits.trim() };
        let number = go_float(digits)
            .and_then(|number| Self::number(number, digits.parse().ok(), unit_name));
        number.or(go_bool(text).map(Self::Flag)).unwrap_or_else(|| Self::Text(text.to_owned()))
    }

    fn of(attribute: &DeviceAttribute) -> Option<Self> {
        if let Some(number) = attribute.int.map(|whole| whole as f64).or(attribute.float) {
            return Self::number(number, attribute.int, &attribute.unit);
        }
        attribute.string.clone().map(Self::Text).or(attribute.bool.map(Self::Flag))
    }

    /// None if they are of different types or dimensions.
    fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(own), Self::Text(other)) => Some(own.cmp(other)),
            // Of two flags that differ, Nomad takes the left one for the greater.
            (Self::Flag(own), Self::Flag(other)) if own == other => Some(Ordering::Equal),
            (Self::Flag(_), Self::Flag(_)) => Some(Ordering::Greater),
            (
                Self::Number { amount, dimension, .. },
                Self::Number { amount: other, dimension: other_dimension, .. },
            ) if dimension == other_dimension => amount.partial_cmp(other),
            _ => None,
        }
    }
}

fn resolve(target: &str, group: &DeviceGroup) -> Option<Value> {
    if !is_variable(target) {
        return Some(Value::parse(target));
    }
    let text = match target.strip_prefix("${device.")?.strip_suffix('}')? {
        "vendor" => group.vendor.clone(),
        "type" => group.r#type.clone(),
        "model" => group.name.clone(),
        "ids" => {
            let ids: Vec<&str> = group.instances.iter().map(|device| device.id.as_str()).collect();
            ids.join(",")
        }
        other => return Value::of(group.attributes.get(other.strip_prefix("attr.")?)?),
    };
    Some(Value::Text(text))
}

/// A constraint, ready to be tried on groups of devices.
pub(super) struct DeviceRule<'a> {
    rule: &'a Rule,
    check: Check,
    /// The compiled right side, if that is the same for every device.
    fixed: Option<NomadTest>,
}

impl<'a> DeviceRule<'a> {
    pub fn new(rule: &'a Rule) -> Result<Self, String> {
        Ok(Self { rule, check: rule.check()?, fixed: rule.fixed_test()? })
    }

    pub fn passes(&self, group: &DeviceGroup) -> bool {
        let left = resolve(&self.rule.l_target, group);
        let operator = match self.check {
            Check::IsSet => return left.is_some(),
            Check::IsNotSet => return left.is_none(),
            Check::Compares(operator) => operator,
        };
        let (left, right) = match (left, resolve(&self.rule.r_target, group)) {
            (Some(left), Some(right)) => (left, right),
            (None, None) => return false,
            _ => return operator == NomadOperator::NotEqual,
        };
        let is_of_versions = matches!(operator, NomadOperator::Version | NomadOperator::Semver);
        let is_of_text = matches!(
            operator,
            NomadOperator::Regexp | NomadOperator::SetContains | NomadOperator::SetContainsAny
        );
        if !is_of_versions && !is_of_text {
            return left.compare(&right).is_some_and(|order| operator.accepts(order));
        }
        let left = match left {
            Value::Text(text) => text,
            Value::Number { whole: Some(whole), .. } if is_of_versions => whole.to_string(),
            _ => return false,
        };
        match (right, &self.fixed) {
            (Value::Text(_), Some(test)) => test.passes(Some(&left)),
            (Value::Text(right), None) => {
                NomadTest::new(operator, &right).is_ok_and(|test| test.passes(Some(&left)))
            }
            _ => false,
        }
    }
}
