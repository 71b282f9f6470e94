//! Telemetry. It is no [`Change`](super::Change), since it is not logged.

use super::{Fleet, Node, NodeId, Touched};
use crate::spec::AllocationSpec;
use crate::{ChangeError, Timestamp};

impl Fleet {
    /// Takes in one node's samples.
    pub fn record<'a>(
        &mut self,
        node: &str,
        readings: impl IntoIterator<Item = (&'a str, f64)>,
        at: Timestamp,
    ) -> Result<(), ChangeError> {
        let unknown =
            || ChangeError::Unknown { kind: "node", name: node.to_owned(), hint: String::new() };
        let id = self.node_id(node).ok_or_else(unknown)?;
        let mut outcome = Ok(());
        self.edit_node(id, |node| {
            let mut touched = Touched::SAMPLE_TIME;
            outcome = readings.into_iter().try_for_each(|(metric, value)| {
                node.record(metric, value, at).map(|own| touched = touched | own)
            });
            touched
        });
        Ok(outcome?)
    }

    /// Takes a replica's request for CPU off a reading in percent, if the reading includes it.
    pub(crate) fn discount(&mut self, replica: &AllocationSpec, metric: &str) {
        let (Some(id), Some(spec)) =
            (self.node_id(&replica.node), self.workload_spec(&replica.workload))
        else {
            return;
        };
        let (node, cores) = (self.node(id), spec.request("cpu").units());
        let sample = node.sample(metric).filter(|it| replica.placed_at < Some(it.at));
        let physical =
            node.ledger.account("cpu").map(|it| it.physical.units()).filter(|&it| it > 0.0);
        if let Some(value) = sample
            .zip(physical)
            .map(|(sample, physical)| (sample.value - 100.0 * cores / physical).max(0.0))
        {
            self.edit_node(id, |node| node.revise(metric, value));
        }
    }

    /// Undoes [`Fleet::discount`].
    pub(crate) fn restore_readings(&mut self, measured: &Self, metric: &str) {
        for (row, node) in measured.nodes().enumerate() {
            let value = |node: &Node| node.sample(metric).map(|it| it.value);
            if let Some(old) =
                value(node).filter(|&old| Some(old) != value(self.node(NodeId::at(row))))
            {
                self.edit_node(NodeId::at(row), |node| node.revise(metric, old));
            }
        }
    }
}
