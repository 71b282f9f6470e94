//! Warns of what a drain will leave behind.

use std::collections::BTreeMap;

use crate::base::wording::{counted, some_of};
use crate::fleet::Fleet;
use crate::model::spec::{Mobility, Status};

impl Fleet {
    /// A warning about what Billet will not move off `node`, if that is draining.
    /// `evicts` is whether it drains by eviction too.
    pub fn undrainable(&self, node: &str, evicts: bool) -> Option<String> {
        let node = self.node(self.node_id(node)?);
        if node.spec.status() != Status::Draining {
            return None;
        }
        let mut by_cause = BTreeMap::<String, Vec<String>>::new();
        for resident in node.residents() {
            let cause = match resident.workload.mobility() {
                Mobility::Movable => continue,
                _ if evicts && resident.workload.is_moved_by_eviction() => continue,
                Mobility::Pinned => "pinned with at".to_owned(),
                Mobility::LeftTo(source) => format!("that only {source} can move"),
            };
            let name = format!("{}/{}", resident.workload.name, resident.replica);
            by_cause.entry(cause).or_default().push(name);
        }
        let groups = by_cause.iter().map(|(cause, names)| {
            let some = some_of(names.iter().take(5), names.len());
            format!("{} {cause} ({some})", counted(names.len(), "replica"))
        });
        let groups: Vec<String> = groups.collect();
        let name = &node.spec.name;
        (!groups.is_empty()).then(|| format!("draining {name} will leave {}", groups.join(" and ")))
    }
}
