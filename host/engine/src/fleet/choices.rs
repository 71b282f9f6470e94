//! Finds the nodes that a user has named.

use super::{Fleet, NodeId, NodeSet};
use crate::base::wording::{clipped, suggestion};
use crate::model::change::ChangeError;
use crate::model::node_choice::NodeChoice;

impl Fleet {
    /// The nodes that any of `choices` picks. One that picks none is most likely a slip, and is refused.
    pub(crate) fn chosen_nodes(&self, choices: &[NodeChoice]) -> Result<NodeSet, ChangeError> {
        let mut chosen = NodeSet::none(self.node_count());
        for NodeChoice(text) in choices {
            if self.node_id(text).is_some() || !text.contains('=') {
                chosen.insert(self.require_node(text)?);
            } else {
                chosen.add(&self.labelled_nodes(text)?);
            }
        }
        Ok(chosen)
    }

    fn labelled_nodes(&self, text: &str) -> Result<NodeSet, String> {
        let mut nodes = NodeSet::all(self.node_count());
        for pair in text.split(',') {
            let Some((key, value)) = pair.split_once('=') else {
                return Err(format!("{:?} is not written like rack=r3", clipped(pair, 80)));
            };
            let key = key.trim();
            let value = value.trim();
            let mut values = Vec::new();
            for (row, node) in self.nodes().enumerate() {
                let own = node.spec.labels.get(key).map(String::as_str);
                values.extend(own);
                if own != Some(value) {
                    nodes.take(NodeId::at(row));
                }
            }
            if nodes.is_empty() {
                let keys = self.nodes().flat_map(|node| node.spec.labels.keys());
                let hint = match values.as_slice() {
                    [] => suggestion(key, keys.map(String::as_str)),
                    _ if values.contains(&value) => String::new(),
                    _ => suggestion(value, values),
                };
                return Err(format!("no node has {}{hint}", clipped(text, 200)));
            }
        }
        Ok(nodes)
    }
}
