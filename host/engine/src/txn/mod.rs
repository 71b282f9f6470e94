//! A fleet, the changes that are made to it, and savepoints to go back to.

use std::sync::Arc;

use crate::base::Timestamp;
use crate::fleet::{Effect, Fleet};
use crate::model::change::{Change, ChangeError};
use crate::model::spec::{AllocationSpec, WorkloadSpec};

/// Changes a fleet at one moment, and records what it changes.
pub(crate) struct Transaction<'a> {
    fleet: &'a mut Fleet,
    now: Timestamp,
    /// Where changes are recorded, if anyone wants them.
    changes: Option<&'a mut Vec<Change>>,
}

/// A moment that a transaction can go back to. Taking one copies nothing, and going back costs
/// as much as the changes that it undoes.
pub(crate) struct Savepoint {
    fleet: Fleet,
    changes: usize,
}

/// What a transaction has done since a savepoint, kept while something else is tried.
pub(crate) struct Branch {
    fleet: Fleet,
    changes: Vec<Change>,
}

impl Savepoint {
    /// The fleet as it was. Its records are cheap to read, but a column would have to be built.
    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }
}

impl<'a> Transaction<'a> {
    pub fn new(fleet: &'a mut Fleet, now: Timestamp) -> Self {
        Self { fleet, now, changes: None }
    }

    /// Has every change from now on appended to `changes`.
    pub fn record_in(&mut self, changes: &'a mut Vec<Change>) {
        self.changes = Some(changes);
    }

    pub fn fleet(&self) -> &Fleet {
        self.fleet
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Applies and records a change.
    pub fn apply(&mut self, change: Change) -> Result<Vec<Effect>, ChangeError> {
        let Some(changes) = &mut self.changes else {
            return self.fleet.apply(change, self.now);
        };
        let effects = self.fleet.apply(change.clone(), self.now)?;
        changes.push(change);
        Ok(effects)
    }

    /// Applies a change that is to be rolled back, and so is not recorded.
    pub fn suppose(&mut self, change: Change) -> Result<(), ChangeError> {
        self.fleet.apply(change, self.now)?;
        Ok(())
    }

    /// Supposes, as far as their queues can tell, that `workloads` have all that they lack.
    pub fn suppose_placed(&mut self, workloads: &[Arc<WorkloadSpec>]) {
        for spec in workloads {
            self.fleet.charge_missing(spec, self.now);
        }
    }

    /// Supposes that a node's reading of `metric` did not include the load of `replica`.
    pub fn discount(&mut self, replica: &AllocationSpec, metric: &str) {
        self.fleet.discount(replica, metric);
    }

    /// Undoes each [`Transaction::discount`] since `savepoint`, and nothing else.
    pub fn restore_readings(&mut self, savepoint: &Savepoint, metric: &str) {
        self.fleet.restore_readings(&savepoint.fleet, metric);
    }

    pub fn savepoint(&self) -> Savepoint {
        let changes = self.changes.as_ref().map_or(0, |changes| changes.len());
        Savepoint { fleet: self.fleet.records_only(), changes }
    }

    pub fn roll_back(&mut self, to: &Savepoint) {
        self.fleet.rewind_to(&to.fleet);
        if let Some(changes) = &mut self.changes {
            changes.truncate(to.changes);
        }
    }

    /// A copy of all that has been done since `start`.
    pub fn branch(&self, start: &Savepoint) -> Branch {
        let changes = self.changes.as_ref().map(|changes| changes[start.changes..].to_vec());
        Branch { fleet: self.fleet.clone(), changes: changes.unwrap_or_default() }
    }

    /// Puts `branch` in the place of all that has been done since `start`.
    pub fn switch_to(&mut self, start: &Savepoint, branch: Branch) {
        *self.fleet = branch.fleet;
        if let Some(changes) = &mut self.changes {
            changes.truncate(start.changes);
            changes.extend(branch.changes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn now() -> Timestamp {
        Timestamp::from_unix_ms(0)
    }

    fn change(written: Value) -> Change {
        serde_json::from_value(written).unwrap()
    }

    fn node(name: &str, cpu: u32) -> Change {
        change(json!({"put_node": {"name": name, "capacity": {"cpu": cpu}}}))
    }

    fn replica_on(node: &str) -> Change {
        change(json!({"allocate": {"workload": "w", "node": node}}))
    }

    fn two_nodes() -> Fleet {
        let workload = json!({"put_workload": {"name": "w", "count": 9, "requests": {"cpu": 1}}});
        let mut fleet = Fleet::default();
        for change in [node("a", 4), node("b", 4), change(workload)] {
            fleet.apply(change, now()).unwrap();
        }
        fleet
    }

    fn free_cpus(fleet: &Fleet) -> Vec<u64> {
        fleet.rooms("cpu").by_node.iter().map(|milli| milli / 1000).collect()
    }

    #[test]
    fn a_rollback_restores_the_columns_without_copying_them() {
        let mut fleet = two_nodes();
        let column = Arc::as_ptr(&fleet.rooms("cpu"));
        let mut changes = Vec::new();
        let mut txn = Transaction::new(&mut fleet, now());
        txn.record_in(&mut changes);
        txn.apply(replica_on("a")).unwrap();
        let savepoint = txn.savepoint();
        txn.apply(replica_on("b")).unwrap();
        assert_eq!(free_cpus(txn.fleet()), [3, 3]);
        assert_eq!(Arc::as_ptr(&txn.fleet().rooms("cpu")), column);

        txn.roll_back(&savepoint);
        assert_eq!(free_cpus(&fleet), [3, 4]);
        assert_eq!(Arc::as_ptr(&fleet.rooms("cpu")), column);
        assert_eq!(changes, [replica_on("a")]);
    }

    #[test]
    fn a_rollback_undoes_changes_to_the_nodes_themselves() {
        for change in [node("b", 8), node("c", 8), Change::RemoveNode("a".to_owned())] {
            let mut fleet = two_nodes();
            let mut txn = Transaction::new(&mut fleet, now());
            let savepoint = txn.savepoint();
            txn.apply(change).unwrap();
            assert_ne!(free_cpus(txn.fleet()), [4, 4]);
            txn.roll_back(&savepoint);
            assert_eq!(free_cpus(&fleet), [4, 4]);
        }
    }

    #[test]
    fn a_branch_comes_back_with_its_changes() {
        let mut fleet = two_nodes();
        let mut changes = Vec::new();
        let mut txn = Transaction::new(&mut fleet, now());
        txn.record_in(&mut changes);
        let start = txn.savepoint();
        txn.apply(replica_on("a")).unwrap();
        let first_try = txn.branch(&start);
        txn.roll_back(&start);
        txn.apply(replica_on("b")).unwrap();
        txn.switch_to(&start, first_try);
        assert_eq!(free_cpus(&fleet), [3, 4]);
        assert_eq!(changes, [replica_on("a")]);
    }
}
