use fixedbitset::FixedBitSet;

use super::NodeId;

/// Some of a fleet's nodes, a bit each.
#[derive(Clone, Debug)]
pub(crate) struct NodeSet(FixedBitSet);

impl NodeSet {
    pub fn none(nodes: usize) -> Self {
        Self(FixedBitSet::with_capacity(nodes))
    }

    pub fn all(nodes: usize) -> Self {
        Self::none(nodes).inverted()
    }

    pub fn of(nodes: usize, members: impl IntoIterator<Item = NodeId>) -> Self {
        let mut set = Self::none(nodes);
        members.into_iter().for_each(|node| set.insert(node));
        set
    }

    /// The rows of a column that pass `test`. It has no branch to mispredict.
    pub fn matching<T>(column: &[T], test: impl Fn(&T) -> bool) -> Self {
        let block =
            |rows: &[T]| rows.iter().rfold(0, |bits, row| bits << 1 | usize::from(test(row)));
        let blocks = column.chunks(usize::BITS as usize).map(block);
        Self(FixedBitSet::with_capacity_and_blocks(column.len(), blocks))
    }

    pub fn inverted(mut self) -> Self {
        self.0.toggle_range(..);
        self
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.insert(node.row());
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.row())
    }

    pub fn count(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }

    pub fn keep(&mut self, other: &Self) {
        self.0.intersect_with(&other.0);
    }

    pub fn remove(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }

    /// In row order.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.ones().map(NodeId::at)
    }
}
