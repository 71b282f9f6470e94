//! Turns a tree into typed values, and serde's complaints into advice with a line.

use std::fmt::Display;

use billet_engine::wording::{clipped, unknown};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::{Entry, Node, Value};
use crate::error::Problem;

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        Self::new(unknown("field", field, expected))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new(unknown("value", variant, expected))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("missing field {field:?}"))
    }
}

/// A serde deserialiser over one node of a tree.
#[derive(Clone, Copy)]
pub(super) struct Reader<'t, 'a> {
    node: &'t Node<'a>,
    /// Inside a plugin's config no field can say what type it wants, so the text decides.
    infer: bool,
    /// In another system's objects, a field that is null counts as left out.
    foreign: bool,
}

impl<'t, 'a> Reader<'t, 'a> {
    pub fn new(node: &'t Node<'a>, foreign: bool) -> Self {
        Self { node, infer: false, foreign }
    }

    fn expected(&self, what: &str) -> Problem {
        let found = match &self.node.value {
            _ if self.node.is_null() => "nothing".to_owned(),
            Value::Bare(text) | Value::Quoted(text) => format!("{:?}", clipped(text, 40)),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        Problem::new(format!("expected {what}, found {found}"))
    }

    fn text(&self, what: &str) -> Result<&'t str, Problem> {
        match &self.node.value {
            // A bare ~ is kept, since it is also an operator.
            Value::Bare(text) if text == "null" => Err(self.expected(what)),
            Value::Bare(text) | Value::Quoted(text) => Ok(text),
            _ => Err(self.expected(what)),
        }
    }

    fn integer<T: TryFrom<i128>>(&self, what: &str) -> Result<T, Problem> {
        let text = self.text(what)?.trim();
        let whole = text.strip_suffix(".0").unwrap_or(text).parse::<i128>().ok();
        whole.and_then(|whole| T::try_from(whole).ok()).ok_or_else(|| self.expected(what))
    }

    fn list<'de, V: Visitor<'de>>(
        self,
        items: &'t [Node<'a>],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_seq(Items { items: items.iter().enumerate(), outer: self })
    }

    fn map<'de, V: Visitor<'de>>(
        self,
        entries: &'t [Entry<'a>],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_map(Entries { rest: entries.iter(), current: None, outer: self })
    }
}

fn finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn inferred<'de, V: Visitor<'de>>(text: &str, visitor: V) -> Result<V::Value, Problem> {
    match text {
        "" | "null" => visitor.visit_unit(),
        "true" | "True" | "TRUE" => visitor.visit_bool(true),
        "false" | "False" | "FALSE" => visitor.visit_bool(false),
        _ => match (text.parse(), finite(text)) {
            (Ok(whole), _) => visitor.visit_i64(whole),
            (_, Some(number)) => visitor.visit_f64(number),
            _ => visitor.visit_str(text),
        },
    }
}

macro_rules! integers {
    ($($method:ident => $visit:ident, $what:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.integer($what)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_, '_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.node.value {
            Value::Bare(text) if self.infer => inferred(text, visitor),
            Value::Bare(_) | Value::Quoted(_) => visitor.visit_str(self.text("a value")?),
            Value::List(items) => self.list(items, visitor),
            Value::Map(entries) => self.map(entries, visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_str(self.text("text")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.text("true or false")?.trim().to_lowercase().as_str() {
            "true" | "yes" | "y" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "n" | "off" | "0" => visitor.visit_bool(false),
            _ => Err(self.expected("true or false")),
        }
    }

    integers! {
        deserialize_u32 => visit_u32, "a whole number from 0 to 4294967295";
        deserialize_u64 => visit_u64, "a whole number, 0 or more";
        deserialize_i32 => visit_i32, "a whole number from -2147483648 to 2147483647";
        deserialize_i64 => visit_i64, "a whole number";
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_f64(finite(self.text("a number")?).ok_or_else(|| self.expected("a number"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(Self { infer: self.infer || name == "Config", ..self })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.node.value {
            Value::List(items) => self.list(items, visitor),
            _ if self.node.is_null() => self.list(&[], visitor),
            _ => Err(self.expected("a list")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.node.value {
            Value::Map(entries) => self.map(entries, visitor),
            _ if self.node.is_null() => self.map(&[], visitor),
            _ => Err(self.expected("a mapping")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match &self.node.value {
            Value::Map(entries) => self.map(entries, visitor),
            _ => Err(self.expected(&format!(
                "a mapping with fields such as {}",
                fields[..fields.len().min(4)].join(", ")
            ))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let typed = self.text(&format!("one of: {}", variants.join(", ")))?.trim();
        let variant = variants.iter().find(|variant| variant.eq_ignore_ascii_case(typed));
        visitor.visit_enum(StrDeserializer::new(variant.unwrap_or(&typed)))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u128 f32 char bytes byte_buf unit unit_struct
        tuple tuple_struct identifier
    }
}

/// Serde's access to the items of a list.
struct Items<'t, 'a> {
    items: std::iter::Enumerate<std::slice::Iter<'t, Node<'a>>>,
    outer: Reader<'t, 'a>,
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let Some((index, node)) = self.items.next() else { return Ok(None) };
        let item = seed.deserialize(Reader { node, ..self.outer });
        item.map(Some).map_err(|problem| problem.on(node.line).under(format_args!("[{index}]")))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

/// Serde's access to the entries of a mapping.
struct Entries<'t, 'a> {
    rest: std::slice::Iter<'t, Entry<'a>>,
    current: Option<&'t Entry<'a>>,
    outer: Reader<'t, 'a>,
}

impl<'de> de::MapAccess<'de> for Entries<'_, '_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        self.current = self.rest.find(|entry| !(self.outer.foreign && entry.node.is_null()));
        let Some(entry) = self.current else { return Ok(None) };
        seed.deserialize(StrDeserializer::<Problem>::new(&entry.key))
            .map(Some)
            .map_err(|problem| problem.on(entry.line))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let entry = self.current.ok_or_else(|| Problem::new("a value was read before its key"))?;
        let value = seed.deserialize(Reader { node: &entry.node, ..self.outer });
        value.map_err(|problem| problem.on(entry.line).under(format_args!(".{}", entry.key)))
    }
}
