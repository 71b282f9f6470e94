//! The fleet by column: built from the node records on first use, then patched row by row.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::ledger::Account;
use super::rooms::Rooms;
use super::{Fleet, Node, NodeId, NodeSet, TextColumn, Touched};
use crate::base::quantity::units;
use crate::model::input::{Figure, NodeText, Watts};
use crate::model::spec::{NodeSpec, Status, Taint};

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// Values that are worked out on first use. Requests choose the keys, so there is a bound.
pub(crate) struct Memo<K, V, const ENTRIES: usize = 256>(RwLock<HashMap<K, Arc<V>>>);

impl<K: Hash + Eq, V, const ENTRIES: usize> Memo<K, V, ENTRIES> {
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
    fn of(&self, node: &Node) -> f64 {
        let account = |resource: &str| node.ledger.account(resource);
        match self {
            Self::Physical(resource) => account(resource).map_or(0.0, |it| it.physical.units()),
            Self::Capacity(resource) => account(resource).map_or(0.0, |it| it.capacity.units()),
            Self::Used(resource) => account(resource).map_or(0.0, |it| units(it.used)),
            Self::Free(resource) => account(resource).map_or(0.0, |it| units(it.free().into())),
            Self::Allocations => node.residents().len() as f64,
            Self::Reading(metric) => node.sample(metric).map_or(f64::NAN, |it| it.value),
            Self::SampledAtMs(metric) => {
                node.sample(metric).map_or(f64::NAN, |it| it.at.unix_ms() as f64)
            }
            Self::CpuSince(metric) => node.sample(metric).map_or(0.0, |it| units(it.cpu_since)),
            Self::Power(watts) => node.spec.power.map_or(f64::NAN, |power| match watts {
                Watts::Off => power.off(),
                Watts::Idle => power.idle,
                Watts::Full => power.full,
                Watts::PerGpu => power.per_gpu,
            }),
        }
    }

    pub fn watches(&self) -> Touched {
        match self {
            Self::Reading(metric) => Touched::metric(metric),
            Self::SampledAtMs(_) => Touched::SAMPLE_TIME,
            Self::CpuSince(metric) => Touched::RESIDENTS | Touched::metric(metric),
            Self::Used(_) | Self::Free(_) | Self::Allocations => Touched::RESIDENTS,
            Self::Physical(_) | Self::Capacity(_) | Self::Power(_) => Touched::NOTHING,
        }
    }
}

fn room(node: &Node, resource: &str) -> u64 {
    node.ledger.account(resource).map_or(0, |account| account.room())
}

/// Thousandths that are charged under a shared name; or [`UNSHAREABLE`].
fn shared(node: &Node, (name, resource): &(String, String)) -> u64 {
    let held = |it: &Account| if it.can_share() { it.shared(name) } else { UNSHAREABLE };
    node.ledger.account(resource).map_or(0, held)
}

pub(crate) const UNSHAREABLE: u64 = u64::MAX;

/// Which nodes there are, and which of them are closed.
pub(crate) struct Roster {
    /// Each node's place in name order, which breaks ties.
    pub rank: Vec<u32>,
    /// The nodes in that order.
    pub by_name: Vec<(NodeId, Arc<str>)>,
    /// Whether that is the order of their rows too, as it is after loading.
    pub is_in_order: bool,
    pub down: Arc<NodeSet>,
    pub draining: Arc<NodeSet>,
    pub ineligible: Arc<NodeSet>,
    pub taints: BTreeMap<Taint, Vec<NodeId>>,
    pub label_keys: BTreeSet<String>,
}

/// The columns that have been asked for so far. Each has one row for each node.
#[derive(Clone, Default)]
pub(super) struct Columns {
    figures: Memo<Figure, Vec<f64>>,
    rooms: Memo<String, Rooms>,
    shares: Memo<(String, String), Vec<u64>, 32>,
    texts: Memo<NodeText, TextColumn>,
    roster: OnceLock<Arc<Roster>>,
}

/// Copies a shared column only if this row of it really changed.
fn patch<T: Copy>(column: &mut Arc<Vec<T>>, row: usize, value: T, bits: fn(T) -> u64) {
    match column.get(row) {
        Some(&old) if bits(old) == bits(value) => {}
        Some(_) => Arc::make_mut(column)[row] = value,
        None => Arc::make_mut(column).push(value),
    }
}

impl Columns {
    /// Every change to a node's record ends here. `id` may be one past the last row.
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
            let room = room(node, resource);
            if column.by_node.get(id.row()).is_some_and(|&old| old != room) {
                Arc::make_mut(column).set(id, room);
            }
        }
        for (key, column) in self.shares.entries() {
            patch(column, id.row(), shared(node, key), u64::from);
        }
    }

    pub fn redeclared(&mut self, old: &NodeSpec, new: &NodeSpec) {
        self.texts.entries().retain(|text, _| text.of(old) == text.of(new));
        if (old.status, old.eligible, &old.taints) != (new.status, new.eligible, &new.taints)
            || !old.labels.keys().eq(new.labels.keys())
        {
            self.roster.take();
        }
    }

    /// A node joined or left, and `nodes` remain.
    pub fn resized(&mut self, nodes: usize) {
        for column in self.figures.entries().values_mut() {
            Arc::make_mut(column).truncate(nodes);
        }
        self.rooms.entries().clear();
        self.shares.entries().clear();
        self.texts.entries().clear();
        self.roster.take();
    }
}

impl Fleet {
    /// A copy that shares no column with it, so that its next change copies none.
    pub(crate) fn records_only(&self) -> Self {
        Self { columns: Arc::default(), ..self.clone() }
    }

    /// Becomes `earlier` again. It keeps its columns, and patches the rows that were edited since.
    pub(crate) fn rewind_to(&mut self, earlier: &Self) {
        let edits = self.journal.edits_since(&earlier.journal);
        let mut columns = std::mem::replace(self, earlier.clone()).columns;
        // In either case the columns are built again when they are next read.
        let Some(edits) = edits else { return };
        if edits.iter().any(|(_, touched)| touched.meets(Touched::DECLARATION)) {
            return;
        }
        for (id, touched) in edits {
            Arc::make_mut(&mut columns).sync(id, self.node(id), touched);
        }
        self.columns = columns;
    }

    pub(crate) fn figures(&self, figure: &Figure) -> Arc<Vec<f64>> {
        self.columns.figures.get(figure, || self.nodes().map(|node| figure.of(node)).collect())
    }

    pub(crate) fn rooms(&self, resource: &str) -> Arc<Rooms> {
        self.columns
            .rooms
            .get(resource, || Rooms::new(self.nodes().map(|node| room(node, resource)).collect()))
    }

    pub(crate) fn shares(&self, name: &str, resource: &str) -> Arc<Vec<u64>> {
        let key = (name.to_owned(), resource.to_owned());
        self.columns.shares.get(&key, || self.nodes().map(|node| shared(node, &key)).collect())
    }

    pub(crate) fn texts(&self, text: &NodeText) -> Arc<TextColumn> {
        self.columns
            .texts
            .get(text, || TextColumn::new(self.nodes().map(|node| text.of(&node.spec))))
    }

    pub(crate) fn roster(&self) -> &Roster {
        self.columns.roster.get_or_init(|| {
            let specs: Vec<&NodeSpec> = self.nodes().map(|node| &*node.spec).collect();
            let mut rank = vec![0; specs.len()];
            for (place, id) in self.node_ids.values().enumerate() {
                rank[id.row()] = place as u32;
            }
            let mut taints = BTreeMap::<Taint, Vec<NodeId>>::new();
            for (row, spec) in specs.iter().enumerate() {
                for taint in &spec.taints {
                    taints.entry(taint.clone()).or_default().push(NodeId::at(row));
                }
            }
            let set = |test: fn(&NodeSpec) -> bool| {
                Arc::new(NodeSet::matching(&specs, |spec| test(spec)))
            };
            Arc::new(Roster {
                is_in_order: rank.is_sorted(),
                rank,
                by_name: self.node_ids.iter().map(|(name, &id)| (id, name.clone())).collect(),
                down: set(|spec| spec.status() == Status::Down),
                draining: set(|spec| spec.status() == Status::Draining),
                ineligible: set(|spec| !spec.is_eligible()),
                taints,
                label_keys: specs
                    .iter()
                    .flat_map(|spec| spec.labels.keys())
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .cloned()
                    .collect(),
            })
        })
    }
}
