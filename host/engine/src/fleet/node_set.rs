//! Sets of nodes, as bit sets.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::NodeId;

/// How many nodes one machine word of a set holds.
pub(crate) const BLOCK: usize = usize::BITS as usize;

/// Some of a fleet's nodes, a bit each.
#[derive(Clone, Debug, Default, PartialEq)]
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
        for node in members {
            set.insert(node);
        }
        set
    }

    /// The rows of a column that pass `test`. It has no branch to mispredict.
    pub fn matching<T>(column: &[T], test: impl Fn(&T) -> bool) -> Self {
        // A byte for each row compiles to SIMD, and one product gathers eight such bytes into bits.
        let block = |rows: &[T]| {
            let mut passes = [0; BLOCK];
            for (pass, row) in passes.iter_mut().zip(rows) {
                *pass = u8::from(test(row));
            }
            let bits = |bytes: &[u8; 8]| {
                u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56
            };
            let (words, _) = passes.as_chunks();
            words.iter().rfold(0, |all, bytes| all << 8 | bits(bytes) as usize)
        };
        Self(FixedBitSet::with_capacity_and_blocks(column.len(), column.chunks(BLOCK).map(block)))
    }

    /// A bit for each of [`BLOCK`] rows, the first lowest.
    pub fn blocks(&self) -> &[usize] {
        self.0.as_slice()
    }

    /// How many nodes its fleet has.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Adds or removes last rows. A new one is not in it.
    pub fn resize(&mut self, nodes: usize) {
        if nodes != self.size() {
            self.0.remove_range(nodes.min(self.size())..);
            self.0 = FixedBitSet::with_capacity_and_blocks(nodes, self.blocks().iter().copied());
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Removes a node. One that is past the set's end is not in it anyway.
    pub fn take(&mut self, node: NodeId) {
        if node.row() < self.0.len() {
            self.0.remove(node.row());
        }
    }

    /// Keeps the nodes that are in both of `a` and `b`, or in neither.
    pub fn keep_agreeing(&mut self, a: &Self, b: &Self) {
        let blocks = self.0.as_mut_slice().iter_mut().zip(a.blocks().iter().zip(b.blocks()));
        for (own, (a, b)) in blocks {
            *own &= !(a ^ b);
        }
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn to_vec(&self) -> Vec<NodeId> {
        self.iter().collect()
    }

    /// Each stretch of rows that are all in it, in order.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let mut edges = Vec::new();
        let mut carried = 0;
        for (block, &bits) in self.blocks().iter().chain(&[0]).enumerate() {
            let mut flips = bits ^ (bits << 1 | carried);
            while flips != 0 {
                edges.push(block * BLOCK + flips.trailing_zeros() as usize);
                flips &= flips - 1;
            }
            carried = bits >> (BLOCK - 1);
        }
        let (pairs, _) = edges.as_chunks();
        pairs.iter().map(|&[start, end]| start..end).collect()
    }

    pub fn inverted(mut self) -> Self {
        let spare_bits = self.blocks().len() * BLOCK - self.size();
        let blocks = self.0.as_mut_slice();
        for block in blocks.iter_mut() {
            *block = !*block;
        }
        if let Some(last) = blocks.last_mut() {
            *last &= usize::MAX >> spare_bits;
        }
        self
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.insert(node.row());
    }

    pub fn set(&mut self, node: NodeId, is_member: bool) {
        self.0.set(node.row(), is_member);
    }

    pub fn toggle(&mut self, node: NodeId) {
        self.0.toggle(node.row());
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.row())
    }

    pub fn count(&self) -> usize {
        // Unlike the bit set's own count, this compiles to SIMD.
        self.blocks().iter().map(|block| block.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.blocks().chunks(16).all(|blocks| blocks.iter().fold(0, |any, block| any | block) == 0)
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
