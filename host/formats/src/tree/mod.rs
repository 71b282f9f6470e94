//! A document as typed: text, lists and mappings, each with its line.
//!
//! Serde's YAML readers guess a scalar's type when a field may hold one value or a list, which
//! turns the version `1.10` into 1.1 and the label `no` into false. Here only the field decides.

mod de;
mod yaml;

use std::borrow::Cow;
use std::rc::Rc;

pub(crate) use yaml::documents;

use crate::error::Problem;

/// A value, and the line that it starts on.
#[derive(Clone, Debug)]
pub(crate) struct Node<'a> {
    pub line: u32,
    pub value: Value<'a>,
}

/// Text, a list or a mapping. Collections are shared, so that an alias costs nothing until it is
/// read.
#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    /// Unquoted, so it may stand for a number, a boolean or nothing.
    Bare(Cow<'a, str>),
    Quoted(Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    Map(Rc<[Entry<'a>]>),
}

/// One key of a mapping, and its value.
#[derive(Clone, Debug)]
pub(crate) struct Entry<'a> {
    pub line: u32,
    pub key: Cow<'a, str>,
    pub node: Node<'a>,
}

impl<'a> Node<'a> {
    pub fn read<T: serde::de::DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(de::Reader::new(self, false)).map_err(|problem| problem.on(self.line))
    }

    /// For another system's object, which may write null for anything.
    pub fn read_foreign<T: serde::de::DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(de::Reader::new(self, true)).map_err(|problem| problem.on(self.line))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match &self.get(key).filter(|node| !node.is_null())?.value {
            Value::Bare(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Node<'a>]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// The items of the list under `key`.
    pub fn items(&self, key: &str) -> &[Node<'a>] {
        self.get(key).and_then(Self::as_list).unwrap_or_default()
    }

    pub fn entries(&self) -> &[Entry<'a>] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    /// The line of each item of the list under `key`.
    pub fn lines_of(&self, key: &str) -> impl Iterator<Item = u32> {
        self.items(key).iter().map(|item| item.line)
    }

    pub fn is_null(&self) -> bool {
        match &self.value {
            Value::Bare(text) => matches!(&**text, "" | "~" | "null" | "Null" | "NULL"),
            _ => false,
        }
    }
}
