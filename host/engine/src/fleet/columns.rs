//! A cache of the node records by column, with one row for each node.
//!
//! A column is built on first use, and then patched row by row as nodes change. Clones of a fleet
//! share a column until one of them writes to it.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::rooms::Rooms;
use super::{Fleet, Node, NodeId, Roster, TextColumn, Touched};
use crate::base::quantity::{MILLI, units};
use crate::model::input::{Figure, Neighbours, NodeText, Watts};
use crate::model::spec::NodeSpec;

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// A cache of values that are computed on first use.
///
/// Requests choose the keys, so it is bounded: it is emptied when it would exceed `ENTRIES`.
pub(crate) struct Memo<K, V, const ENTRIES: usize = 256>(RwLock<HashMap<K, Arc<V>>>);

impl<K: Hash + Eq, V, const ENTRIES: usize> Memo<K, V, ENTRIES> {
    /// Returns the cached value for `key`, or else builds and caches it.
    pub fn get<Q>(&self, key: &Q, build: impl FnOnce() -> V) -> Arc<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(found) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(key) {
            return found.clone();
        }
        let built = Arc::new(build());
        let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if entries.len() >= ENTRIES {
            entries.clear();
        }
        entries.insert(key.to_owned(), built.clone());
        built
    }

    fn entries(&mut self) -> &mut HashMap<K, Arc<V>> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K, V, const ENTRIES: usize> Default for Memo<K, V, ENTRIES> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Clone, V, const ENTRIES: usize> Clone for Memo<K, V, ENTRIES> {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.0.read().unwrap_or_else(PoisonError::into_inner).clone()))
    }
}

impl Figure {
    /// The figure's value on `node`. NaN for a reading or a power rating that the node lacks.
    fn of(&self, node: &Node) -> f64 {
        let account_of = |resource: &str| node.ledger.account(resource);
        match self {
            Self::Physical(resource) => {
                account_of(resource).map_or(0.0, |account| account.physical.units())
            }
            Self::Capacity(resource) => {
                account_of(resource).map_or(0.0, |account| account.capacity.units())
            }
            Self::Used(resource) => account_of(resource).map_or(0.0, |account| units(account.used)),
            Self::Free(resource) => {
                account_of(resource).map_or(0.0, |account| units(account.free().into()))
            }
            Self::Allocations => node.residents().len() as f64,
            Self::Neighbours(neighbours) => neighbours.on(node),
            Self::Reading(metric) => node.sample(metric).map_or(f64::NAN, |sample| sample.value),
            Self::SampledAtMs(metric) => {
                node.sample(metric).map_or(f64::NAN, |sample| sample.at.unix_ms() as f64)
            }
            Self::CpuSince(metric) => {
                node.sample(metric).map_or(0.0, |sample| units(sample.cpu_since))
            }
            Self::Power(watts) => node.spec.power.map_or(f64::NAN, |power| match watts {
                Watts::Off => power.off(),
                Watts::Idle => power.idle,
                Watts::Full => power.full,
                Watts::PerGpu => power.per_gpu,
            }),
        }
    }

    /// The parts of a node's record that the figure depends on, besides the node's declaration.
    pub fn watches(&self) -> Touched {
        match self {
            Self::Reading(metric) => Touched::metric(metric),
            Self::SampledAtMs(_) => Touched::SAMPLE_TIME,
            Self::CpuSince(metric) => Touched::RESIDENTS | Touched::metric(metric),
            Self::Used(_) | Self::Free(_) | Self::Allocations | Self::Neighbours(_) => {
                Touched::RESIDENTS
            }
            Self::Physical(_) | Self::Capacity(_) | Self::Power(_) => Touched::NOTHING,
        }
    }
}

impl Neighbours {
    /// Their sum on `node`. A replica that is moving away or terminating does not count.
    fn on(&self, node: &Node) -> f64 {
        let mut milli = 0;
        for resident in node.residents() {
            let workload = &resident.workload;
            if !resident.is_leaving() && !workload.terminating && self.include(workload) {
                milli += u128::from(match &self.resource {
                    Some(resource) => workload.request(resource).milli(),
                    None => MILLI,
                });
            }
        }
        units(milli)
    }
}

/// The thousandths of a resource that the node has charged under a shared name, or [`UNSHAREABLE`].
fn shared_amount(node: &Node, (name, resource): &(String, String)) -> u64 {
    match node.ledger.account(resource) {
        Some(account) if account.can_share() => account.shared(name),
        Some(_) => UNSHAREABLE,
        None => 0,
    }
}

/// In a column of shared amounts, marks a node on which the resource cannot be shared.
pub(crate) const UNSHAREABLE: u64 = u64::MAX;

/// The columns that have been asked for so far. Each has one row for each node.
#[derive(Clone, Default)]
pub(super) struct Columns {
    figures: Memo<Figure, Vec<f64>>,
    rooms: Memo<String, Rooms>,
    /// By shared name and resource.
    shares: Memo<(String, String), Vec<u64>, 32>,
    texts: Memo<NodeText, TextColumn>,
    roster: OnceLock<Arc<Roster>>,
}

/// Writes one row, or appends it. A column that is shared is copied only if the value differs.
///
/// Values are compared by their `bits`, so that NaN equals NaN.
fn patch<T: Copy>(column: &mut Arc<Vec<T>>, row: usize, value: T, bits: fn(T) -> u64) {
    match column.get(row) {
        Some(&old) if bits(old) == bits(value) => {}
        Some(_) => Arc::make_mut(column)[row] = value,
        None => Arc::make_mut(column).push(value),
    }
}

impl Columns {
    /// Updates a node's row in each column that depends on the `touched` parts of its record.
    ///
    /// Every change to a record ends here. For a new node, `id` is one past the last row.
    pub fn sync(&mut self, id: NodeId, node: &Node, touched: Touched) {
        for (figure, column) in self.figures.entries() {
            if touched.meets(figure.watches() | Touched::DECLARATION) {
                patch(column, id.row(), figure.of(node), f64::to_bits);
            }
        }
        if !touched.meets(Touched::RESIDENTS | Touched::DECLARATION) {
            return;
        }
        for (resource, column) in self.rooms.entries() {
            let room = node.ledger.room(resource);
            if column.by_node.get(id.row()).is_some_and(|&old| old != room) {
                Arc::make_mut(column).set(id, room);
            }
        }
        for (key, column) in self.shares.entries() {
            patch(column, id.row(), shared_amount(node, key), u64::from);
        }
    }

    /// Follows a node's new spec. A text column in which its value changes is dropped.
    pub fn redeclared(&mut self, id: NodeId, old: &NodeSpec, new: &NodeSpec) {
        self.texts.entries().retain(|text, _| text.of(old) == text.of(new));
        let is_listed_alike = old.status == new.status
            && old.eligible == new.eligible
            && old.taints == new.taints
            && old.labels.keys().eq(new.labels.keys());
        if let Some(roster) = self.roster.get_mut().filter(|_| !is_listed_alike) {
            Arc::make_mut(roster).redeclare(id, old, new);
        }
    }

    /// Adds a last row, `id`. A text column that would gain a value is dropped.
    pub fn joined(&mut self, id: NodeId, node: &Node) {
        for column in self.rooms.entries().values_mut() {
            Arc::make_mut(column).resize(id.row() + 1);
        }
        self.sync(id, node, Touched::DECLARATION);
        self.texts.entries().retain(|text, column| {
            let Some(grown) = column.with_row(text.of(&node.spec)) else { return false };
            *column = Arc::new(grown);
            true
        });
        if let Some(roster) = self.roster.get_mut() {
            Arc::make_mut(roster).join(&node.spec);
        }
    }

    /// Removes the node in row `id`. The node of the last row takes its place, and must then be
    /// synced. A text column that would lose a value is dropped.
    pub fn left(&mut self, id: NodeId, spec: &NodeSpec, last: &NodeSpec, rows: usize) {
        for column in self.figures.entries().values_mut() {
            Arc::make_mut(column).truncate(rows);
        }
        for column in self.shares.entries().values_mut() {
            Arc::make_mut(column).truncate(rows);
        }
        for column in self.rooms.entries().values_mut() {
            Arc::make_mut(column).resize(rows);
        }
        self.texts.entries().retain(|_, column| {
            let Some(shrunk) = column.without_row(id) else { return false };
            *column = Arc::new(shrunk);
            true
        });
        if let Some(roster) = self.roster.get_mut() {
            Arc::make_mut(roster).leave(id, spec, last);
        }
    }
}

impl Fleet {
    /// A clone without the columns. Since it shares none, the next change to `self` copies none.
    pub(crate) fn records_only(&self) -> Self {
        Self { columns: Arc::default(), ..self.clone() }
    }

    /// Rolls back to `earlier`. It keeps its columns, and patches the rows that were edited since.
    pub(crate) fn rewind_to(&mut self, earlier: &Self) {
        let edits = self.journal.edits_since(&earlier.journal);
        let mut columns = std::mem::replace(self, earlier.clone()).columns;
        // If the edits are unknown, or one changed a node's spec, the columns cannot be patched.
        // They are dropped, and built again when they are next read.
        let Some(edits) = edits else { return };
        if edits.iter().any(|(_, touched)| touched.meets(Touched::DECLARATION)) {
            return;
        }
        for (id, touched) in edits {
            Arc::make_mut(&mut columns).sync(id, self.node(id), touched);
        }
        self.columns = columns;
    }

    /// Each node's value of `figure`.
    pub(crate) fn figures(&self, figure: &Figure) -> Arc<Vec<f64>> {
        self.columns.figures.get(figure, || self.nodes().map(|node| figure.of(node)).collect())
    }

    /// Each node's room for `resource`.
    pub(crate) fn rooms(&self, resource: &str) -> Arc<Rooms> {
        self.columns.rooms.get(resource, || {
            Rooms::new(self.nodes().map(|node| node.ledger.room(resource)).collect())
        })
    }

    /// How much of `resource` each node has charged under the shared `name`.
    pub(crate) fn shares(&self, name: &str, resource: &str) -> Arc<Vec<u64>> {
        let key = (name.to_owned(), resource.to_owned());
        self.columns
            .shares
            .get(&key, || self.nodes().map(|node| shared_amount(node, &key)).collect())
    }

    /// Each node's value of `text`, such as a label.
    pub(crate) fn texts(&self, text: &NodeText) -> Arc<TextColumn> {
        self.columns
            .texts
            .get(text, || TextColumn::new(self.nodes().map(|node| text.of(&node.spec))))
    }

    pub(crate) fn roster(&self) -> &Roster {
        self.columns.roster.get_or_init(|| Arc::new(Roster::new(self)))
    }
}
