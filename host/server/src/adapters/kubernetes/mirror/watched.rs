//! The objects of one kind, as their watch last reported them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use billet_engine::Timestamp;
use billet_kubernetes::Update;
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::clock;

/// Objects by name; `None` for one that is gone.
pub type Changes<T> = Vec<(String, Option<Arc<T>>)>;

#[derive(Clone, Serialize, JsonSchema)]
pub struct Trouble {
    at: Timestamp,
    pub error: String,
}

pub struct Watched<T> {
    objects: BTreeMap<String, Arc<T>>,
    pub is_listed: bool,
    /// Those that the fleet may not have as they are.
    pub dirty: BTreeSet<String>,
    pub trouble: Option<Trouble>,
}

impl<T> Default for Watched<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), is_listed: false, dirty: BTreeSet::new(), trouble: None }
    }
}

impl<T: PartialEq> Watched<T> {
    /// Takes in what a watch reports. `on_change` is shown each object that replaces another.
    pub fn apply(&mut self, update: Update<T>, mut on_change: impl FnMut(&T, &T)) {
        let earlier = self.trouble.take();
        match update {
            Update::All(all) => {
                let gone = self.objects.extract_if(.., |name, _| !all.contains_key(name));
                self.dirty.extend(gone.map(|(name, _)| name));
                for (name, object) in all {
                    self.put(name, object, &mut on_change);
                }
                self.is_listed = true;
            }
            Update::One(name, Some(object)) => self.put(name, object, &mut on_change),
            Update::One(name, None) => {
                if self.objects.remove(&name).is_some() {
                    self.dirty.insert(name);
                }
            }
            Update::Trouble(error) => {
                if earlier.is_none_or(|trouble| trouble.error != error) {
                    tracing::warn!(error, "lost a watch, and will resume it");
                }
                self.trouble = Some(Trouble { at: clock::now(), error });
            }
        }
    }

    fn put(&mut self, name: String, new: T, on_change: &mut impl FnMut(&T, &T)) {
        match self.objects.get(&name) {
            Some(old) if **old == new => return,
            Some(old) => on_change(old, &new),
            None => {}
        }
        self.dirty.insert(name.clone());
        self.objects.insert(name, Arc::new(new));
    }

    pub fn all(&self) -> &BTreeMap<String, Arc<T>> {
        &self.objects
    }

    /// Marks every object as dirty, and the `others` that only the fleet may have.
    pub fn mark_all_dirty(&mut self, others: impl Iterator<Item = String>) {
        self.dirty.extend(others.chain(self.objects.keys().cloned()));
    }

    pub fn take(&mut self, most: usize) -> Changes<T> {
        let names = std::iter::from_fn(|| self.dirty.pop_first()).take(most);
        names.map(|name| (name.clone(), self.objects.get(&name).cloned())).collect()
    }
}
