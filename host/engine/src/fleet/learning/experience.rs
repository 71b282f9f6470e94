//! The records of classes on nodes, and which of them to forget first.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::records::Records;
use super::{Measures, Record, sum};
use crate::base::limits;

/// A record is dropped after this long, when it has faded to a thousandth.
const FORGOTTEN_AFTER_MINUTES: i64 = 60 * 60;

/// What has been learned of one class of workloads.
#[derive(Clone)]
pub(super) struct Class {
    /// The sum of what it has seen on all its nodes, faded up to `minute`.
    seen: Measures,
    minute: i64,
    pub nodes: Records,
    /// No record is from an earlier minute.
    oldest: i64,
}

/// What has been learned of every class on every node, indexed by age so that the oldest can be
/// forgotten.
#[derive(Clone, Default)]
pub(crate) struct Experience {
    classes: OrdMap<Arc<str>, Arc<Class>>,
    by_age: OrdSet<(i64, Arc<str>)>,
    pairs: usize,
    /// Whether any node may have a record of its own.
    pub(super) of_nodes: bool,
}

impl Class {
    /// What it has seen on all its nodes, as one record.
    pub fn all(&self) -> Record {
        Record { minute: self.minute, seen: self.seen, ..Record::default() }
    }

    fn count(&mut self, record: Record, sign: f64) {
        let all = self.all().at(record.minute);
        self.minute = all.minute;
        self.seen = sum(all.seen, record.at(all.minute).seen, sign);
    }
}

impl Experience {
    pub(super) fn class(&self, class: &str) -> Option<&Class> {
        self.classes.get(class).map(|class| &**class)
    }

    pub(super) fn of_class(
        &self,
        class: &str,
    ) -> impl Iterator<Item = (&Arc<str>, &Record)> + use<'_> {
        self.class(class).into_iter().flat_map(|known| known.nodes.iter())
    }

    /// In order of class and node.
    pub(super) fn all(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<str>, &Record)> {
        self.classes.iter().flat_map(|(name, class)| {
            class.nodes.iter().map(move |(node, record)| (name, node, record))
        })
    }

    pub(super) fn len(&self) -> usize {
        self.pairs
    }

    /// Replaces records of one class, none of them from before `minute`.
    pub(super) fn put(
        &mut self,
        name: &str,
        minute: i64,
        records: impl IntoIterator<Item = (Arc<str>, Record)>,
    ) {
        if self.class(name).is_none_or(|known| minute < known.oldest) {
            self.set_oldest(name, minute);
        }
        let Some(class) = self.classes.get_mut(name).map(Arc::make_mut) else { return };
        for (node, record) in records {
            match class.nodes.insert(node, record) {
                Some(old) => class.count(old, -1.0),
                None => self.pairs += 1,
            }
            class.count(record, 1.0);
        }
    }

    fn set_oldest(&mut self, name: &str, minute: i64) {
        let name = Arc::<str>::from(name);
        let seen = Measures::default();
        let first = || Arc::new(Class { seen, minute, nodes: Records::default(), oldest: minute });
        let class = Arc::make_mut(self.classes.entry(name.clone()).or_insert_with(first));
        self.by_age.remove(&(std::mem::replace(&mut class.oldest, minute), name.clone()));
        self.by_age.insert((minute, name));
    }

    pub(super) fn remove(&mut self, name: &str, node: &str) -> Option<Record> {
        let class = Arc::make_mut(self.classes.get_mut(name)?);
        let record = class.nodes.remove(node)?;
        class.count(record, -1.0);
        self.pairs -= 1;
        if class.nodes.len() == 0 {
            self.by_age.remove(&(class.oldest, name.into()));
            self.classes.remove(name);
        }
        Some(record)
    }

    /// Forgets the records that have faded away, and the oldest of those over the limit. What a
    /// pair taught of its node stays in the node's record.
    pub(super) fn prune(&mut self, minute: i64) {
        let is_forgotten = |at: i64| minute - at > FORGOTTEN_AFTER_MINUTES;
        while let Some((oldest, name)) = self.by_age.get_min().cloned()
            && (self.pairs > limits::LEARNED_PAIRS || is_forgotten(oldest))
        {
            let surplus =
                if is_forgotten(oldest) { usize::MAX } else { self.pairs - limits::LEARNED_PAIRS };
            let due = self
                .of_class(&name)
                .filter(|(_, record)| record.minute == oldest || is_forgotten(record.minute));
            for node in due.take(surplus).map(|(node, _)| node.clone()).collect::<Vec<_>>() {
                self.remove(&name, &node);
            }
            if let Some(oldest) = self.of_class(&name).map(|(_, record)| record.minute).min() {
                self.set_oldest(&name, oldest);
            }
        }
    }
}
