//! Exact amounts of a resource, in Kubernetes' notation.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::wording::clipped;

/// An amount in thousandths of its unit (a core, a byte, a device), from 0 to [`Quantity::MAX`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u64);

pub(crate) const MILLI: u64 = 1000;
const BINARY: [(&str, u32); 6] =
    [("Ei", 60), ("Pi", 50), ("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
const DECIMAL: [(&str, i32); 10] = [
    ("E", 18),
    ("P", 15),
    ("T", 12),
    ("G", 9),
    ("M", 6),
    ("k", 3),
    ("", 0),
    ("m", -3),
    ("u", -6),
    ("n", -9),
];
/// Smaller amounts are counts of cores or devices, which read better without a suffix.
const SUFFIXED_FROM: u128 = 100_000 * MILLI as u128;

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(MILLI);
    /// 8Pi: every whole amount up to here is exact in the floats that plugins read.
    pub const MAX: Self = Self((1 << 53) * MILLI);

    pub fn from_milli(milli: u128) -> Option<Self> {
        u64::try_from(milli).ok().map(Self).filter(|&quantity| quantity <= Self::MAX)
    }

    pub fn milli(self) -> u64 {
        self.0
    }

    /// In natural units, as plugins see it.
    pub fn units(self) -> f64 {
        units(self.0.into())
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// Thousandths for people: exact where that is short, else rounded up to two decimals.
    pub fn readable(milli: u128) -> String {
        let exact = exact(milli);
        let unit = |shift: u32| u128::from(MILLI) << shift;
        match BINARY.iter().find(|&&(_, shift)| milli >= unit(shift)) {
            Some(&(suffix, shift)) if exact.len() > 7 && milli >= SUFFIXED_FROM => {
                format!("{}{suffix}", decimal((milli * 100).div_ceil(unit(shift)) * 10))
            }
            _ => exact,
        }
    }
}

/// Thousandths in natural units.
pub(crate) fn units(milli: u128) -> f64 {
    // Whole amounts are divided first, so that they stay exact past 2^53 thousandths.
    match milli % u128::from(MILLI) {
        0 => (milli / u128::from(MILLI)) as f64,
        _ => milli as f64 / MILLI as f64,
    }
}

fn decimal(milli: u128) -> String {
    if milli.is_multiple_of(1000) {
        return (milli / 1000).to_string();
    }
    let mut text = format!("{}.{:03}", milli / 1000, milli % 1000);
    text.truncate(text.trim_end_matches('0').len());
    text
}

/// The length of [`decimal`]'s text, which is far quicker to find than the text.
fn decimal_length(milli: u128) -> usize {
    let fraction = match (milli % 1000) as u32 {
        0 => 0,
        thousandths if thousandths.is_multiple_of(100) => ".1".len(),
        thousandths if thousandths.is_multiple_of(10) => ".01".len(),
        _ => ".001".len(),
    };
    (milli / 1000).max(1).ilog10() as usize + 1 + fraction
}

/// The shortest spelling that parses back to the same amount.
fn exact(milli: u128) -> String {
    if milli < SUFFIXED_FROM {
        return decimal(milli);
    }
    let binary = BINARY.iter().map(|&(suffix, shift)| (suffix, 1u128 << shift));
    let powers = DECIMAL.iter().filter_map(|&(suffix, exponent)| {
        Some((suffix, 10u128.pow(u32::try_from(exponent).ok()?)))
    });
    let shortest = binary
        .chain(powers)
        .filter(|&(_, unit)| milli >= unit * 1000 && milli.is_multiple_of(unit))
        .min_by_key(|&(suffix, unit)| decimal_length(milli / unit) + suffix.len());
    let (suffix, unit) = shortest.unwrap_or(("", 1));
    decimal(milli / unit) + suffix
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    if let Some(&(_, shift)) = BINARY.iter().find(|(name, _)| *name == suffix) {
        return Some((shift, 0));
    }
    if let Some(&(_, exponent)) = DECIMAL.iter().find(|(name, _)| *name == suffix) {
        return Some((0, exponent));
    }
    suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok().map(|exponent| (0, exponent.into()))
}

fn malformed(text: &str, number: &str, suffix: &str) -> String {
    let unit = suffix.trim().to_uppercase();
    let help = match unit.trim_end_matches('B').trim_end_matches('I') {
        prefix @ ("M" | "G" | "T" | "P") if !number.is_empty() => {
            format!("write {number}{prefix}i (powers of 1024) or {number}{prefix} (powers of 1000)")
        }
        _ => "write a number with an optional suffix, such as 2, 500m or 64Gi".to_owned(),
    };
    format!("{:?} is not a quantity; {help}", clipped(text, 40))
}

impl FromStr for Quantity {
    type Err = String;

    /// Anything finer than a thousandth is rounded up, as Kubernetes does.
    fn from_str(text: &str) -> Result<Self, String> {
        let shown = || clipped(text, 40);
        if text.starts_with('-') {
            return Err(format!("{} is negative; a quantity is 0 or more", shown()));
        }
        let unsigned = text.strip_prefix('+').unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let well_formed = !fraction.contains('.') && whole.len() + fraction.len() > 0;
        if !well_formed {
            return Err(malformed(text, number, suffix));
        }
        let Some((shift, exponent)) = scale(suffix) else {
            return Err(malformed(text, number, suffix));
        };

        let fraction = fraction.trim_end_matches('0');
        let digits = format!("0{whole}{fraction}").parse::<u128>().ok();
        let digits = digits.and_then(|digits| digits.checked_mul(1 << shift));
        let digits = digits.ok_or_else(|| format!("{} has too many digits", shown()))?;
        let exponent = i64::from(exponent) + 3 - fraction.len() as i64;
        let power = u32::try_from(exponent.abs()).ok().and_then(|n| 10u128.checked_pow(n));
        let milli = match power {
            _ if digits == 0 => Some(0),
            Some(power) if exponent < 0 => Some(digits.div_ceil(power)),
            None if exponent < 0 => Some(1),
            power => power.and_then(|power| digits.checked_mul(power)),
        };
        milli
            .and_then(Self::from_milli)
            .ok_or_else(|| format!("{} is over the limit of {}", shown(), Self::MAX))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&exact(self.0.into()))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if u128::from(self.0) >= SUFFIXED_FROM {
            serializer.collect_str(self)
        } else if self.0.is_multiple_of(MILLI) {
            serializer.serialize_u64(self.0 / MILLI)
        } else {
            // Eight digits at most, so the shortest spelling of the float is the exact amount.
            serializer.serialize_f64(self.units())
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::base::scalar::parsed(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn milli(text: &str) -> u64 {
        text.parse::<Quantity>().unwrap().milli()
    }

    #[test]
    fn spellings_parse_exactly() {
        for (text, expected) in [
            ("2", 2000),
            ("500m", 500),
            (".5", 500),
            ("+1.", 1000),
            ("1k", 1_000_000),
            ("1Ki", 1_024_000),
            ("2.1Gi", 2_254_857_830_400),
            ("2254857830400m", 2_254_857_830_400),
            ("12e3", 12_000_000),
            ("1E-2", 10),
            ("0.1m", 1),
            ("1e-999", 1),
            ("0e999", 0),
            ("8Pi", Quantity::MAX.milli()),
        ] {
            assert_eq!(milli(text), expected, "{text}");
        }
    }

    #[test]
    fn bad_spellings_say_why() {
        for (text, cause) in [
            ("50E", "over the limit of 8Pi"),
            ("1E", "over the limit"),
            ("9007199254740993", "over the limit"),
            ("1e999", "over the limit"),
            ("9999999999999999999999999999999999999999", "too many digits"),
            ("-1", "negative"),
            ("64GB", "write 64Gi (powers of 1024) or 64G"),
            ("", "not a quantity"),
            ("Gi", "not a quantity"),
            ("1.2.3", "not a quantity"),
            ("NaN", "not a quantity"),
        ] {
            let error = text.parse::<Quantity>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn every_amount_survives_being_written() {
        let mut amount = 1u64;
        while amount < Quantity::MAX.milli() {
            for quantity in [amount, amount / 1000 * 1000, amount >> 30 << 30].map(Quantity) {
                assert_eq!(milli(&quantity.to_string()), quantity.0);
                let json = serde_json::to_string(&quantity).unwrap();
                assert_eq!(serde_json::from_str::<Quantity>(&json).unwrap(), quantity);
            }
            amount += amount / 7 + 1;
        }
    }

    #[test]
    fn people_get_short_amounts() {
        for (text, shown) in [
            ("512Mi", "512Mi"),
            ("1536Mi", "1.5Gi"),
            ("8G", "8G"),
            ("2048", "2048"),
            ("1500m", "1.5"),
        ] {
            assert_eq!(Quantity::readable(milli(text).into()), shown);
        }
        assert_eq!(Quantity::readable(milli("3000000001").into()), "2.8Gi");
    }
}
