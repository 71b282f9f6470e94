//! A column of text, stored as a dictionary of values and a code for each node.

use std::collections::HashMap;
use std::sync::Arc;

use super::columns::Memo;
use super::{NodeId, NodeSet};
use crate::model::condition::{Condition, Operand, Operator};

/// One label, or the name, of every node. Each value is stored once, so each is tested once.
pub(crate) struct TextColumn {
    values: Vec<String>,
    /// An index into `values` for each node; `values.len()` where it is not set.
    codes: Vec<u32>,
    verdicts: Memo<(Operator, Option<Operand>), NodeSet>,
}

impl TextColumn {
    pub(super) fn new<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut values = Vec::new();
        let mut known = HashMap::new();
        let mut code = |text: &'a str| {
            *known.entry(text).or_insert_with(|| {
                values.push(text.to_owned());
                values.len() as u32 - 1
            })
        };
        let codes: Vec<Option<u32>> = texts.map(|text| text.map(&mut code)).collect();
        let codes = codes.into_iter().map(|code| code.unwrap_or(values.len() as u32)).collect();
        Self { values, codes, verdicts: Memo::default() }
    }

    /// The column with one more row, unless that has a new value.
    pub(super) fn with_row(&self, text: Option<&str>) -> Option<Self> {
        let code = match text {
            Some(text) => self.values.iter().position(|value| value == text)?,
            None => self.unset(),
        };
        let codes = [&self.codes[..], &[code as u32]].concat();
        Some(Self { values: self.values.clone(), codes, verdicts: Memo::default() })
    }

    /// The column with its last row in the place of `node`, unless no other row has that one's value.
    pub(super) fn without_row(&self, node: NodeId) -> Option<Self> {
        let mut codes = self.codes.clone();
        let code = codes.swap_remove(node.row());
        if code as usize != self.unset() && !codes.contains(&code) {
            return None;
        }
        Some(Self { values: self.values.clone(), codes, verdicts: Memo::default() })
    }

    pub fn values(&self) -> &[String] {
        &self.values
    }

    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    /// The code of the nodes that have no value. A table by code is one longer than this.
    pub fn unset(&self) -> usize {
        self.values.len()
    }

    pub fn code(&self, node: NodeId) -> usize {
        self.codes[node.row()] as usize
    }

    pub fn text(&self, node: NodeId) -> Option<&str> {
        self.values.get(self.code(node)).map(String::as_str)
    }

    /// The nodes whose code passes `test`.
    pub fn nodes_where(&self, test: impl Fn(usize) -> bool) -> NodeSet {
        let verdicts: Vec<bool> = (0..=self.unset()).map(test).collect();
        NodeSet::matching(&self.codes, |&code| verdicts[code as usize])
    }

    pub fn passing(&self, condition: &Condition) -> Arc<NodeSet> {
        self.verdicts.get(&condition.test_key(), || {
            let predicate = condition.predicate();
            self.nodes_where(|code| {
                predicate.passes_text(self.values.get(code).map(String::as_str))
            })
        })
    }
}
