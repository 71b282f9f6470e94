//! The `version` operator.
//!
//! `semver::VersionReq` does not fit: it never matches a pre-release against a plain bound, and
//! refuses versions that fleets are full of, such as `22.04` and `v1.9`.

use std::cmp::Ordering;
use std::str::FromStr;

use semver::Prerelease;

use super::Operator;
use super::operator::comma_list;

/// Dotted numbers, and an optional pre-release.
#[derive(Clone, Debug)]
struct Version {
    numbers: Vec<u64>,
    /// Empty for a release, which sorts after its pre-releases.
    pre: Prerelease,
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches(['v', 'V']);
        let text = text.split_once('+').map_or(text, |(version, _build)| version);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let numbers = text[..end].trim_end_matches('.').split('.').map(|part| part.parse().ok());
        // Kernel releases end in such things as `el9_2.x86_64`.
        let pre = text[end..].trim_start_matches('-').replace(['_', '~'], "-");
        Some(Self { numbers: numbers.collect::<Option<_>>()?, pre: Prerelease::new(&pre).ok()? })
    }

    fn number(&self, position: usize) -> u64 {
        self.numbers.get(position).copied().unwrap_or(0)
    }

    fn compare(&self, other: &Self) -> Ordering {
        (0..self.numbers.len().max(other.numbers.len()))
            .map(|position| self.number(position).cmp(&other.number(position)))
            .find(|order| order.is_ne())
            .unwrap_or_else(|| self.pre.cmp(&other.pre))
    }
}

/// One comma-separated part of a range, such as `>= 1.2`.
#[derive(Debug)]
enum Bound {
    Compare(Operator, Version),
    /// `~> 1.2.3`: at least that, and only its last number may grow.
    Compatible(Version),
}

/// Bounds that must all hold.
#[derive(Debug)]
pub(super) struct Requirement(Vec<Bound>);

impl Requirement {
    pub(super) fn allows(&self, text: &str) -> bool {
        let Some(version) = Version::parse(text) else { return false };
        self.0.iter().all(|bound| match bound {
            Bound::Compare(operator, limit) => operator.accepts(version.compare(limit)),
            Bound::Compatible(least) => {
                let fixed = (least.numbers.len() - 1).max(1);
                version.compare(least).is_ge()
                    && (0..fixed).all(|position| version.number(position) == least.number(position))
            }
        })
    }
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bound = |part: &str| {
            let rest = part.trim_start_matches(['<', '>', '=', '!', '~']);
            if rest.ends_with(".x") || rest.contains('*') {
                return None;
            }
            let version = Version::parse(rest)?;
            match &part[..part.len() - rest.len()] {
                "" => Some(Bound::Compare(Operator::Equal, version)),
                "~>" => Some(Bound::Compatible(version)),
                "~" => None,
                sign => Some(Bound::Compare(sign.parse().ok()?, version)),
            }
        };
        match comma_list(text).map(bound).collect::<Option<Vec<_>>>() {
            Some(bounds) if !bounds.is_empty() => Ok(Self(bounds)),
            _ => Err(format!(
                "{text:?} is not a version range; write it like \">= 1.2, < 2\" or \"~> 1.2\""
            )),
        }
    }
}
