//! One YAML or JSON value, such as a request's body, with the edits that REST calls for.

use std::sync::Arc;

use crate::error::Problem;
use crate::tree::{self, Entry, Node, Value};
use crate::{ReadError, Source};

/// A parsed value, and the name of its file for error messages.
pub struct Document<'a> {
    file: Arc<str>,
    root: Node<'a>,
}

fn single_document(text: &str) -> Result<Node<'_>, Problem> {
    let mut documents = tree::documents(text)?.into_iter();
    match (documents.next(), documents.next()) {
        (None, _) => Err(Problem::new("it is empty")),
        (Some(root), None) => Ok(root),
        (_, Some(second)) => {
            Err(Problem::at(second.line, "expected one document, and this is a second"))
        }
    }
}

fn entries<'a>(node: &Node<'a>) -> Option<Vec<Entry<'a>>> {
    match &node.value {
        Value::Map(entries) => Some(entries.to_vec()),
        _ => None,
    }
}

/// RFC 7386: mappings merge, null removes, and anything else replaces.
fn merged<'a>(base: Option<&Node<'a>>, patch: &Node<'a>) -> Node<'a> {
    let Some(changes) = entries(patch) else { return patch.clone() };
    let mut old: std::collections::BTreeMap<_, _> = base
        .and_then(entries)
        .into_iter()
        .flatten()
        .map(|entry| (entry.key.clone(), entry))
        .collect();
    let mut kept = Vec::new();
    for change in changes {
        let was = old.remove(&change.key).map(|entry| entry.node);
        if !change.node.is_null() {
            kept.push(Entry { node: merged(was.as_ref(), &change.node), ..change });
        }
    }
    Node {
        line: patch.line,
        value: Value::Map(kept.into_iter().chain(old.into_values()).collect()),
    }
}

impl<'a> Document<'a> {
    pub fn parse(source: &'a Source) -> Result<Self, ReadError> {
        let root =
            single_document(&source.text).map_err(|problem| problem.in_file(&source.name))?;
        Ok(Self { file: source.name.clone(), root })
    }

    pub fn read<T: serde::de::DeserializeOwned>(&self) -> Result<T, ReadError> {
        self.root.read().map_err(|problem| problem.in_file(&self.file))
    }

    pub fn has(&self, field: &str) -> bool {
        entries(&self.root).is_some_and(|entries| entries.iter().any(|entry| entry.key == field))
    }

    /// The line of a value at the top.
    pub(crate) fn line_of(&self, field: &str) -> Option<u32> {
        self.root.get(field).map(|value| value.line)
    }

    /// The line of each item of a list at the top.
    pub fn lines_of(&self, field: &str) -> Vec<u32> {
        self.root.lines_of(field).collect()
    }

    /// The items of a list at the top.
    pub(crate) fn items(&self, field: &str) -> &[Node<'a>] {
        self.root.items(field)
    }

    fn edit(mut self, edit: impl FnOnce(&mut Vec<Entry<'a>>)) -> Self {
        if let Some(mut entries) = entries(&self.root) {
            edit(&mut entries);
            self.root.value = Value::Map(entries.into());
        }
        self
    }

    pub fn without(self, fields: &[&str]) -> Self {
        self.edit(|entries| entries.retain(|entry| !fields.contains(&&*entry.key)))
    }

    /// Sets the `name` field. The document may already have that name, but no other.
    pub fn named(self, name: &str) -> Result<Self, ReadError> {
        if let Some(own) = self.root.get("name")
            && !own.read::<String>().is_ok_and(|own| own == name)
        {
            let cause = format!("the name differs from {name:?} in the path");
            return Err(Problem::at(own.line, cause).in_file(&self.file));
        }
        let line = self.root.line;
        let node = Node { line, value: Value::Quoted(name.to_owned().into()) };
        Ok(self
            .without(&["name"])
            .edit(|entries| entries.push(Entry { line, key: "name".into(), node })))
    }

    /// Takes it as a merge patch of the JSON in `base`.
    pub fn merged_over(self, base: &'a str) -> Result<Self, ReadError> {
        let base = single_document(base).map_err(|problem| problem.in_file(&self.file))?;
        Ok(Self { root: merged(Some(&base), &self.root), ..self })
    }
}
