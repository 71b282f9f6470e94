//! Nomad's `version` and `semver` operators, which follow HashiCorp's go-version library.

use std::cmp::Ordering;

use super::NomadOperator;

/// Which of the two operators' rules apply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    /// `version`: a pre-release meets `<`, `>` and `~>` only against a pre-release of the same
    /// numbers.
    Loose,
    /// `semver`: a pre-release sorts before its release, and there is no `~>`.
    Semver,
}

/// A version as go-version parses it.
#[derive(Debug)]
struct Version {
    /// At least three, filled up with zeros.
    numbers: Vec<i64>,
    /// How many numbers were written.
    written: usize,
    /// Empty for a release.
    pre: String,
}

/// Whether it is a list of words parted by dots, as a pre-release or a build is.
fn is_dotted(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '~';
    text.split('.').all(|word| !word.is_empty() && word.chars().all(is_allowed))
}

impl Version {
    fn parse(text: &str, dialect: Dialect) -> Option<Self> {
        let mut text = text.strip_prefix('v').unwrap_or(text);
        if let Some((version, build)) = text.split_once('+') {
            if !is_dotted(build) {
                return None;
            }
            text = version;
        }
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (digits, suffix) = text.split_at(end);
        let pre = match suffix.strip_prefix('-') {
            Some(pre) if is_dotted(pre) => pre,
            _ if suffix.is_empty() || (dialect == Dialect::Loose && is_dotted(suffix)) => suffix,
            _ => return None,
        };
        let mut numbers = Vec::new();
        for number in digits.split('.') {
            numbers.push(number.parse().ok()?);
        }
        let written = numbers.len();
        numbers.resize(written.max(3), 0);
        Some(Self { numbers, written, pre: pre.to_owned() })
    }

    fn compare(&self, other: &Self) -> Ordering {
        if self.numbers == other.numbers {
            return compare_pre_releases(&self.pre, &other.pre);
        }
        for position in 0..self.numbers.len().max(other.numbers.len()) {
            let own = self.numbers.get(position).unwrap_or(&0);
            let theirs = other.numbers.get(position).unwrap_or(&0);
            if own != theirs {
                return own.cmp(theirs);
            }
        }
        Ordering::Equal
    }

    /// Whether `version` lets it be ranked against `limit` at all.
    fn is_comparable(&self, limit: &Self) -> bool {
        self.pre.is_empty() || (!limit.pre.is_empty() && self.numbers == limit.numbers)
    }

    /// `~>`: at least `least`, and the same in all but the last number that `least` writes.
    fn is_compatible(&self, least: &Self) -> bool {
        let fixed = least.written - 1;
        let last = least.numbers.len() - 1;
        self.is_comparable(least)
            && self.pre.is_empty() == least.pre.is_empty()
            && self.compare(least).is_ge()
            && self.numbers.get(last).is_some_and(|number| *number >= least.numbers[last])
            && self.numbers[..fixed] == least.numbers[..fixed]
    }
}

fn compare_pre_releases(own: &str, other: &str) -> Ordering {
    if own.is_empty() || other.is_empty() {
        return own.is_empty().cmp(&other.is_empty());
    }
    let mut own = own.split('.');
    let mut other = other.split('.');
    loop {
        match (own.next(), other.next()) {
            (None, None) => return Ordering::Equal,
            (left, right) if left == right => {}
            (Some(left), Some(right)) => return compare_words(left, right),
            (Some(extra), None) => return weight_of_extra(extra),
            (None, Some(extra)) => return weight_of_extra(extra).reverse(),
        }
    }
}

/// For two words that differ. Numbers come before text.
fn compare_words(left: &str, right: &str) -> Ordering {
    match (left.parse::<i64>(), right.parse::<i64>()) {
        // Two spellings of one number, such as 1 and 01, are each less than the other.
        (Ok(left), Ok(right)) => left.cmp(&right).then(Ordering::Less),
        (Ok(_), Err(_)) => Ordering::Less,
        (Err(_), Ok(_)) => Ordering::Greater,
        (Err(_), Err(_)) => left.cmp(right),
    }
}

/// How a pre-release compares with itself less its last words: `rc.x` < `rc` < `rc.1`.
fn weight_of_extra(word: &str) -> Ordering {
    if word.parse::<i64>().is_ok() { Ordering::Greater } else { Ordering::Less }
}

/// One comma-separated part of a range, such as `>= 1.2` or `~> 1.2`.
#[derive(Debug)]
enum Bound {
    Compare(NomadOperator, Version),
    Compatible(Version),
}

/// Bounds that must all hold.
#[derive(Debug)]
pub(super) struct Requirement {
    bounds: Vec<Bound>,
    dialect: Dialect,
}

impl Bound {
    fn parse(text: &str, dialect: Dialect) -> Option<Self> {
        let rest = text.trim_start_matches(['<', '>', '=', '!', '~']);
        let version = Version::parse(rest.trim_start(), dialect)?;
        let operator = match &text[..text.len() - rest.len()] {
            "" | "=" => NomadOperator::Equal,
            "!=" => NomadOperator::NotEqual,
            "<" => NomadOperator::Less,
            "<=" => NomadOperator::AtMost,
            ">" => NomadOperator::Greater,
            ">=" => NomadOperator::AtLeast,
            "~>" if dialect == Dialect::Loose => return Some(Self::Compatible(version)),
            _ => return None,
        };
        Some(Self::Compare(operator, version))
    }
}

impl Requirement {
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, String> {
        let mut bounds = Vec::new();
        for part in text.split(',') {
            let Some(bound) = Bound::parse(part.trim(), dialect) else {
                return Err(format!(
                    "{text:?} is not a version range; write it like \">= 1.2, < 2\""
                ));
            };
            bounds.push(bound);
        }
        Ok(Self { bounds, dialect })
    }

    pub fn allows(&self, text: &str) -> bool {
        // A node's version is read loosely under both operators.
        let Some(version) = Version::parse(text, Dialect::Loose) else { return false };
        self.bounds.iter().all(|bound| match bound {
            Bound::Compatible(least) => version.is_compatible(least),
            Bound::Compare(operator, limit) => {
                let is_exempt = self.dialect == Dialect::Semver
                    || matches!(operator, NomadOperator::Equal | NomadOperator::NotEqual);
                (is_exempt || version.is_comparable(limit))
                    && operator.accepts(version.compare(limit))
            }
        })
    }
}
