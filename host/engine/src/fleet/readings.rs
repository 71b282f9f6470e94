//! Telemetry. It is no [`Change`](crate::model::change::Change), since it is not logged.

use super::{Fleet, Node, NodeId, Touched};
use crate::base::quantity::units;
use crate::base::{Reading, Timestamp};
use crate::model::change::ChangeError;
use crate::model::spec::AllocationSpec;

impl Fleet {
    /// Takes in one node's readings, by a clock that may have been set back since the last ones.
    pub(crate) fn record_readings<'a>(
        &mut self,
        node: &str,
        readings: impl IntoIterator<Item = (&'a str, Reading)>,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        let unknown =
            || ChangeError::Unknown { kind: "node", name: node.to_owned(), hint: String::new() };
        let id = self.node_id(node).ok_or_else(unknown)?;
        let mut outcome = Ok(());
        self.edit_node(id, |node| {
            let mut touched = Touched::SAMPLE_TIME;
            for (metric, reading) in readings {
                match node.record(metric, reading, now) {
                    Ok(own) => touched = touched | own,
                    Err(cause) => {
                        outcome = Err(cause);
                        break;
                    }
                }
            }
            touched
        });
        Ok(outcome?)
    }

    /// A node's last reading of each metric, the impossible ones included.
    pub fn reported(&self, node: &str) -> impl Iterator<Item = (&str, Reading)> {
        let samples = self.node_id(node).map_or(&[][..], |id| self.node(id).samples());
        samples.iter().map(|sample| (&*sample.metric, sample.reading()))
    }

    /// Takes a replica's request for CPU off a reading in percent, as far as the reading includes it.
    pub(crate) fn discount(&mut self, replica: &AllocationSpec, metric: &str) {
        let Some(id) = self.node_id(&replica.node) else { return };
        let Some(spec) = self.workload_spec(&replica.workload) else { return };
        let node = self.node(id);
        let physical = node.ledger.account("cpu").map_or(0.0, |account| account.physical.units());
        let Some(sample) = node.sample(metric) else { return };
        if !sample.is_possible() || replica.placed_at >= Some(sample.at) || physical <= 0.0 {
            return;
        }
        let unseen = units(sample.unseen_share(spec, replica.placed_at));
        let seen = spec.request("cpu").units() - unseen;
        let value = (sample.value - 100.0 * seen / physical).max(0.0);
        self.edit_node(id, |node| node.revise(metric, value));
    }

    /// Undoes [`Fleet::discount`].
    pub(crate) fn restore_readings(&mut self, measured: &Self, metric: &str) {
        let value = |node: &Node| {
            node.sample(metric).filter(|sample| sample.is_possible()).map(|sample| sample.value)
        };
        for (row, node) in measured.nodes().enumerate() {
            let id = NodeId::at(row);
            if let Some(old) = value(node)
                && value(self.node(id)) != Some(old)
            {
                self.edit_node(id, |node| node.revise(metric, old));
            }
        }
    }
}
