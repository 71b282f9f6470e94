//! One class's records, by node.

use std::sync::Arc;

use imbl::OrdMap;

use super::Record;

/// Up to this many records are kept in a plain list.
const FEW: usize = 16;

/// Records in order of their nodes' names.
///
/// A job with a name of its own is a class of its own, so most classes have one record. A
/// persistent map's smallest node has room for 16, and is worth it only where copying a list is not.
#[derive(Clone, Default)]
pub(super) struct Records {
    few: Vec<(Arc<str>, Record)>,
    /// All of them, once there have been more than [`FEW`]. `few` is then empty.
    many: OrdMap<Arc<str>, Record>,
}

impl Records {
    pub fn len(&self) -> usize {
        self.few.len() + self.many.len()
    }

    fn position(&self, node: &str) -> Result<usize, usize> {
        self.few.binary_search_by(|(name, _)| (**name).cmp(node))
    }

    pub fn get(&self, node: &str) -> Option<(&Arc<str>, &Record)> {
        match self.position(node) {
            Ok(index) => Some((&self.few[index].0, &self.few[index].1)),
            Err(_) => self.many.get_key_value(node),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Record)> {
        self.few.iter().map(|(node, record)| (node, record)).chain(&self.many)
    }

    /// Those from `first` on, and then those before it.
    pub fn around(&self, first: &Arc<str>) -> impl Iterator<Item = (&Arc<str>, &Record)> {
        let (Ok(index) | Err(index)) = self.position(first);
        let few = self.few[index..].iter().chain(&self.few[..index]);
        let many = self.many.range(first.clone()..).chain(self.many.range(..first.clone()));
        few.map(|(node, record)| (node, record)).chain(many)
    }

    /// Returns the record that it replaces.
    pub fn insert(&mut self, node: Arc<str>, record: Record) -> Option<Record> {
        match self.position(&node) {
            Ok(index) => Some(std::mem::replace(&mut self.few[index].1, record)),
            Err(index) if self.many.is_empty() && self.few.len() < FEW => {
                self.few.reserve_exact(1);
                self.few.insert(index, (node, record));
                None
            }
            Err(_) => {
                self.many.extend(std::mem::take(&mut self.few));
                self.many.insert(node, record)
            }
        }
    }

    pub fn remove(&mut self, node: &str) -> Option<Record> {
        match self.position(node) {
            Ok(index) => Some(self.few.remove(index).1),
            Err(_) => self.many.remove(node),
        }
    }
}
