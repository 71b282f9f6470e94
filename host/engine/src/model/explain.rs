//! How much of each decision an answer shows.

use std::str::FromStr;

use serde::{Deserialize, Deserializer};

/// How many candidates each placement shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Explain {
    Best(usize),
    /// Every candidate, and every refused node's verdict.
    All,
}

impl Explain {
    pub fn count(self) -> usize {
        match self {
            Self::Best(count) => count,
            Self::All => usize::MAX,
        }
    }
}

impl Default for Explain {
    fn default() -> Self {
        Self::Best(5)
    }
}

impl FromStr for Explain {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "all" => Ok(Self::All),
            _ => {
                text.parse().map(Self::Best).map_err(|_| "expected a number or \"all\"".to_owned())
            }
        }
    }
}

impl<'de> Deserialize<'de> for Explain {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::base::scalar::parsed(deserializer)
    }
}

impl std::fmt::Display for Explain {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Best(count) => count.fmt(f),
            Self::All => f.write_str("all"),
        }
    }
}
