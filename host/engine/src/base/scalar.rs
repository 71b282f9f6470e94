//! Deserialises values that files write as text or as bare numbers, alike.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// A field that holds either one value or a list or mapping.
pub enum OneOr<Many> {
    One(String),
    Many(Many),
}

/// Reads a scalar's text, or else a `Many`. Unlike an untagged enum, it keeps errors precise.
pub fn one_or<'de, D: Deserializer<'de>, Many: Deserialize<'de>>(
    deserializer: D,
) -> Result<OneOr<Many>, D::Error> {
    deserializer.deserialize_any(OneOrVisitor(PhantomData))
}

/// Reads a scalar through its `FromStr`.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    match one_or::<D, serde::de::IgnoredAny>(deserializer)? {
        OneOr::One(text) => text.parse().map_err(D::Error::custom),
        OneOr::Many(_) => Err(D::Error::custom("expected a single value, not a list or mapping")),
    }
}

/// Takes any scalar as its text, and hands a list or mapping on to `Many`.
struct OneOrVisitor<Many>(PhantomData<Many>);

impl<'de, Many: Deserialize<'de>> Visitor<'de> for OneOrVisitor<Many> {
    type Value = OneOr<Many>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(OneOr::One(text.to_owned()))
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Self::Value, E> {
        Ok(OneOr::One(value.to_string()))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self::Value, E> {
        Ok(OneOr::One(value.to_string()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Self::Value, E> {
        Ok(OneOr::One(value.to_string()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Self::Value, E> {
        Ok(OneOr::One(value.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Many::deserialize(SeqAccessDeserializer::new(list)).map(OneOr::Many)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Many::deserialize(MapAccessDeserializer::new(map)).map(OneOr::Many)
    }
}
