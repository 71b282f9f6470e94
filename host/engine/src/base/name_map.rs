//! An ordered map by name, whose clone is free.
//!
//! A pass looks up a workload or a node many times for each decision. In a plain map of strings,
//! each step of each search follows a pointer. Here a key holds its name's first bytes, which
//! settle most comparisons.

use std::cmp::Ordering;
use std::sync::Arc;

use equivalent::{Comparable, Equivalent};
use imbl::OrdMap;

const HEAD_BYTES: usize = 16;

/// A name, and its first bytes as numbers that compare as those bytes do.
#[derive(Clone)]
struct Key<Name> {
    head: [u64; 2],
    name: Name,
}

impl<Name: AsRef<str>> Key<Name> {
    fn new(name: Name) -> Self {
        let bytes = name.as_ref().as_bytes();
        let length = bytes.len().min(HEAD_BYTES);
        let mut head = [0; HEAD_BYTES];
        head[..length].copy_from_slice(&bytes[..length]);
        let head = u128::from_be_bytes(head);
        Self { head: [(head >> 64) as u64, head as u64], name }
    }

    fn order(&self, other: &Key<Arc<str>>) -> Ordering {
        let [own, others] = [self.head, other.head].map(|[high, low]| (high, low));
        own.cmp(&others).then_with(|| {
            let (own, others) = (self.name.as_ref(), &*other.name);
            if own.len() <= HEAD_BYTES && others.len() <= HEAD_BYTES {
                own.len().cmp(&others.len())
            } else {
                own.cmp(others)
            }
        })
    }
}

impl Ord for Key<Arc<str>> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order(other)
    }
}

impl PartialOrd for Key<Arc<str>> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Key<Arc<str>> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Key<Arc<str>> {}

impl Equivalent<Key<Arc<str>>> for Key<&str> {
    fn equivalent(&self, key: &Key<Arc<str>>) -> bool {
        self.name == &*key.name
    }
}

impl Comparable<Key<Arc<str>>> for Key<&str> {
    fn compare(&self, key: &Key<Arc<str>>) -> Ordering {
        self.order(key)
    }
}

/// Values by name, in the names' byte order.
#[derive(Clone)]
pub(crate) struct NameMap<V>(OrdMap<Key<Arc<str>>, V>);

impl<V> Default for NameMap<V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<V: Clone> NameMap<V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, name: &str) -> Option<&V> {
        self.0.get(&Key::new(name))
    }

    /// The map's own copy of a name, to share.
    pub fn shared_name(&self, name: &str) -> Option<Arc<str>> {
        self.0.get_key_value(&Key::new(name)).map(|(key, _)| key.name.clone())
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut V> {
        self.0.get_mut(&Key::new(name))
    }

    pub fn insert(&mut self, name: Arc<str>, value: V) {
        self.0.insert(Key::new(name), value);
    }

    pub fn remove(&mut self, name: &str) -> Option<(Arc<str>, V)> {
        self.0.remove_with_key(&Key::new(name)).map(|(key, value)| (key.name, value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &V)> {
        self.0.iter().map(|(key, value)| (&key.name, value))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_for_names_on_either_side_of_the_heads_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut map = NameMap::default();
        let mut plain = BTreeMap::<String, u32>::new();
        for step in 0..5000 {
            let mut name = "a".repeat([0, 6, 14][rng.usize(..3)]);
            for _ in 0..rng.usize(..5) {
                name.push(['\0', 'a', 'é'][rng.usize(..3)]);
            }
            assert_eq!(map.get(&name), plain.get(&name), "{name:?}");
            if rng.bool() {
                map.insert(name.as_str().into(), step);
                plain.insert(name, step);
            } else {
                assert_eq!(map.remove(&name).map(|(_, value)| value), plain.remove(&name));
            }
        }
        assert!(map.iter().map(|(name, _)| &**name).eq(plain.keys().map(String::as_str)));
    }
}
