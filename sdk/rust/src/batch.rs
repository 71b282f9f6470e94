//! The columns of one call, and the view of them as nodes.

use std::cell::Cell;
use std::ops::Index;

use crate::setup::{MAX_INPUTS, Number, NumberList, Setup, Shape, Text, TextList};

/// One input as the host sends it; see `wit/plugin.wit`.
#[derive(Clone, Copy, Debug)]
pub enum Column<'a> {
    Number(f64),
    Text(Option<&'a str>),
    NumberList(&'a [f64]),
    TextList(&'a [String]),
    Numbers(&'a [f64]),
    Texts { values: &'a [String], codes: &'a [u32] },
    NumberLists { values: &'a [f64], offsets: &'a [u32] },
    TextLists { values: &'a [String], offsets: &'a [u32] },
}

impl Column<'_> {
    /// Its shape, and how many rows it has unless it is the same for all.
    fn layout(&self) -> (Shape, Option<usize>) {
        let lists = |offsets: &[u32]| Some(offsets.len().saturating_sub(1));
        match self {
            Self::Number(_) => (Shape::Number, None),
            Self::Text(_) => (Shape::Text, None),
            Self::NumberList(_) => (Shape::NumberList, None),
            Self::TextList(_) => (Shape::TextList, None),
            Self::Numbers(values) => (Shape::Number, Some(values.len())),
            Self::Texts { codes, .. } => (Shape::Text, Some(codes.len())),
            Self::NumberLists { offsets, .. } => (Shape::NumberList, lists(offsets)),
            Self::TextLists { offsets, .. } => (Shape::TextList, lists(offsets)),
        }
    }
}

/// Rows are visited in blocks of fixed size. Reading a number then needs no bounds check, so a
/// `score` that is plain arithmetic compiles to SIMD.
const BLOCK: usize = 256;
type Block = [f64; BLOCK];
type Blocks<'a> = [&'a Block; MAX_INPUTS];
static UNKNOWNS: Block = [f64::NAN; BLOCK];

/// All the candidate nodes of one call.
pub struct Batch<'a> {
    rows: usize,
    /// In the order declared. An input that was not sent is an unknown number.
    columns: Vec<Column<'a>>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(
        setup: &Setup,
        rows: usize,
        sent: &[Column<'a>],
        explaining: bool,
    ) -> Result<Self, String> {
        let slots: Vec<usize> =
            setup.slots(false).chain(setup.slots(true).filter(|_| explaining)).collect();
        if slots.len() != sent.len() {
            return Err(format!("asked for {} inputs, but got {}", slots.len(), sent.len()));
        }
        let mut columns = vec![Column::Number(f64::NAN); setup.declared.len()];
        for (slot, column) in slots.into_iter().zip(sent) {
            let (input, (shape, length)) = (&setup.declared[slot], column.layout());
            if shape != input.shape {
                return Err(format!(
                    "input {} is a {shape:?}, but was declared as a {:?}",
                    input.name, input.shape
                ));
            }
            if length.is_some_and(|length| length != rows) {
                return Err(format!("input {} does not have {rows} rows", input.name));
            }
            columns[slot] = *column;
        }
        Ok(Self { rows, columns })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The value of an input that is the same for every row, as a workload's are.
    pub fn same(&self, input: Number) -> Option<f64> {
        match self.columns[input.0] {
            Column::Number(value) => Some(value),
            _ => None,
        }
    }

    /// A whole column of numbers, one for each row.
    pub fn numbers(&self, input: Number) -> std::borrow::Cow<'a, [f64]> {
        match self.columns[input.0] {
            Column::Numbers(values) => values.into(),
            Column::Number(value) => vec![value; self.rows].into(),
            _ => vec![f64::NAN; self.rows].into(),
        }
    }

    /// Calls `each` on every node, in order.
    #[inline]
    pub fn map<T: Clone + Default>(&self, each: impl Fn(&Node) -> T) -> Vec<T> {
        let mut rests = RESTS.take();
        rests.resize(rests.len().max(self.columns.len()), [0.0; BLOCK]);
        let parts = self
            .columns
            .iter()
            .zip(&mut rests)
            .map(|(it, rest)| (in_blocks(it, self.rows, rest), &*rest));
        let parts: Vec<_> = parts.collect();
        let mut blocks: Blocks = [&UNKNOWNS; MAX_INPUTS];
        let mut out = vec![T::default(); self.rows];
        for (index, out) in out.chunks_mut(BLOCK).enumerate() {
            for (block, (whole, rest)) in blocks.iter_mut().zip(&parts) {
                *block = whole.get(index).unwrap_or(rest);
            }
            map_block(&each, &blocks, &self.columns, index * BLOCK, out);
        }
        RESTS.set(rests);
        out
    }
}

thread_local! {
    /// Kept between calls, so that a call with few rows fills only those.
    static RESTS: Cell<Vec<Block>> = const { Cell::new(Vec::new()) };
}

/// A column's whole blocks. What is to be read after them goes in `rest`.
fn in_blocks<'a>(column: &Column<'a>, rows: usize, rest: &mut Block) -> &'a [Block] {
    if let Column::Numbers(values) = *column {
        let (whole, last) = values.as_chunks();
        rest[..last.len()].copy_from_slice(last);
        return whole;
    }
    rest[..rows.min(BLOCK)].fill(if let Column::Number(value) = *column {
        value
    } else {
        f64::NAN
    });
    &[]
}

/// A function of its own, so that the compiler knows that `out` overlaps no input.
#[inline(never)]
fn map_block<T>(
    each: &impl Fn(&Node) -> T,
    blocks: &Blocks,
    columns: &[Column],
    first: usize,
    out: &mut [T],
) {
    for (offset, out) in (0..BLOCK).zip(out) {
        *out = each(&Node { blocks, columns, first, offset });
    }
}

/// One candidate node. Read its numbers with `node[input]`.
pub struct Node<'a> {
    blocks: &'a Blocks<'a>,
    columns: &'a [Column<'a>],
    first: usize,
    offset: usize,
}

impl Index<Number> for Node<'_> {
    type Output = f64;

    #[inline]
    fn index(&self, input: Number) -> &f64 {
        &self.blocks[input.0 % MAX_INPUTS][self.offset % BLOCK]
    }
}

impl<'a> Node<'a> {
    #[inline]
    pub fn text(&self, input: Text) -> Option<&'a str> {
        match self.columns[input.0] {
            Column::Text(text) => text,
            Column::Texts { values, codes } => {
                values.get(codes[self.row()] as usize).map(String::as_str)
            }
            _ => None,
        }
    }

    #[inline]
    pub fn number_list(&self, input: NumberList) -> &'a [f64] {
        match self.columns[input.0] {
            Column::NumberList(values) => values,
            Column::NumberLists { values, offsets } => self.slice(values, offsets),
            _ => &[],
        }
    }

    #[inline]
    pub fn text_list(&self, input: TextList) -> &'a [String] {
        match self.columns[input.0] {
            Column::TextList(values) => values,
            Column::TextLists { values, offsets } => self.slice(values, offsets),
            _ => &[],
        }
    }

    #[inline]
    fn row(&self) -> usize {
        self.first + self.offset
    }

    fn slice<T>(&self, values: &'a [T], offsets: &[u32]) -> &'a [T] {
        &values[offsets[self.row()] as usize..offsets[self.row() + 1] as usize]
    }
}

// New code goes at the end of this file. The built-in components hold its line numbers, and users
// may have pinned their digests.
impl<'a> Batch<'a> {
    /// Every column as the host sent it, in the order in which the inputs were first declared.
    #[inline]
    pub fn columns(&self) -> &[Column<'a>] {
        &self.columns
    }
}
