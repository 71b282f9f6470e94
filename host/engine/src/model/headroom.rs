//! How much of a fleet must stay free.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::base::Quantity;
use crate::base::wording::clipped;

/// What the nodes that stay in use must have free between them, written as `20%` or `cpu=20%,gpu=8`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headroom {
    /// A share from 0 to 1, for the resources that are not named.
    usual_share: Option<f64>,
    named: BTreeMap<String, Spare>,
}

/// What must stay free of one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spare {
    /// Of the capacity, from 0 to 1.
    Share(f64),
    Amount(Quantity),
}

impl Headroom {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn of(&self, resource: &str) -> Option<Spare> {
        self.named.get(resource).copied().or(self.usual_share.map(Spare::Share))
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &String> {
        self.named.keys()
    }
}

fn share(percent: &str) -> Result<f64, String> {
    match percent.trim().parse::<f64>() {
        Ok(number) if (0.0..100.0).contains(&number) => Ok(number / 100.0),
        _ => Err(format!("a headroom of {}% is not from 0 to below 100", clipped(percent, 40))),
    }
}

impl FromStr for Headroom {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut headroom = Self::default();
        for part in text.split(',').map(str::trim) {
            match (part.split_once('='), part.strip_suffix('%')) {
                (Some((resource, amount)), _) => {
                    let spare = match amount.strip_suffix('%') {
                        Some(percent) => Spare::Share(share(percent)?),
                        None => Spare::Amount(amount.trim().parse()?),
                    };
                    headroom.named.insert(resource.trim().to_owned(), spare);
                }
                (None, Some(percent)) => headroom.usual_share = Some(share(percent)?),
                (None, None) => return Err("write a headroom like 20% or cpu=20%,gpu=8".to_owned()),
            }
        }
        Ok(headroom)
    }
}
