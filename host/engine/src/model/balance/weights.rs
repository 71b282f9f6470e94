//! How much each part of the balance score counts.

use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::PARTS;
use crate::base::limits;
use crate::base::wording::unknown;
use crate::model::spec::check_range;

const SETS: [&str; 2] = ["default", "hbal"];

/// A weight for each part: a set, changes to one, or both, as in `hbal,hbal_n1_cnt=4`.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights(Vec<f64>);

impl Weights {
    fn set(set: usize) -> Self {
        Self(PARTS.iter().map(|part| part.weights[set]).collect())
    }

    pub(crate) fn of(&self, part: usize) -> f64 {
        self.0[part]
    }

    pub fn named(&self, name: &str) -> f64 {
        PARTS.iter().position(|part| part.name == name).map_or(0.0, |part| self.0[part])
    }

    /// 1 for each part that is worth showing.
    pub(crate) fn with_usual(&self) -> Self {
        let pairs = self.0.iter().zip(Self::default().0);
        Self(pairs.map(|(own, usual)| if own + usual > 0.0 { 1.0 } else { 0.0 }).collect())
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self::set(0)
    }
}

impl FromStr for Weights {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut weights = Self::default();
        for (index, item) in text.split(',').map(str::trim).enumerate() {
            let Some((name, weight)) = item.split_once('=') else {
                let set = SETS
                    .iter()
                    .position(|&known| known == item)
                    .ok_or_else(|| unknown("set of weights", item, &SETS))?;
                if index > 0 {
                    return Err(format!("the set {item} must come first"));
                }
                weights = Self::set(set);
                continue;
            };
            let names: Vec<&str> = PARTS.iter().map(|part| part.name).collect();
            let part = names
                .iter()
                .position(|&known| known == name.trim())
                .ok_or_else(|| unknown("part", name, &names))?;
            let what = format!("the weight of {}", names[part]);
            let weight = weight.trim().parse().map_err(|_| format!("{what} is not a number"))?;
            check_range(&what, weight, 0.0, limits::WEIGHT)?;
            weights.0[part] = weight;
        }
        Ok(weights)
    }
}

impl<'de> Deserialize<'de> for Weights {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::base::scalar::parsed(deserializer)
    }
}
