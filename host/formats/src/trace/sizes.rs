//! The sizes of a fleet's nodes, for cutting up jobs that a log gives only in processors.

use std::collections::BTreeMap;

use billet_engine::spec::NodeSpec;

/// How many nodes have each whole number of cores.
pub(super) struct Sizes {
    nodes: BTreeMap<u64, u64>,
    /// A log's memory would keep every job off nodes that declare none.
    pub has_memory: bool,
}

impl Sizes {
    pub fn of(specs: &[NodeSpec]) -> Self {
        let mut nodes = BTreeMap::new();
        for cores in specs.iter().filter_map(|node| node.allocatable("cpu").ok()) {
            *nodes.entry(cores.units() as u64).or_default() += 1;
        }
        nodes.remove(&0);
        Self { nodes, has_memory: specs.iter().any(|node| node.capacity.contains_key("memory")) }
    }

    /// The widest pieces in which the fleet can hold a job. One that it cannot hold is left whole.
    pub fn piece_width(&self, processors: u64) -> u64 {
        let holds = |&width: &u64| {
            let count = |each: &dyn Fn(u64) -> u64| {
                let each =
                    self.nodes.iter().map(|(&cores, &nodes)| each(cores).saturating_mul(nodes));
                each.fold(0, u64::saturating_add)
            };
            let whole = processors / width;
            let rest = processors % width;
            let slots = count(&|cores| cores / width);
            whole <= billet_engine::limits::REPLICAS_PER_WORKLOAD.into()
                && (slots > whole
                    || (slots == whole && count(&|cores| (cores % width >= rest).into()) > 0))
        };
        let widths = self.nodes.keys().rev().map(|&cores| cores.min(processors));
        widths.chain([1]).find(holds).unwrap_or(processors)
    }
}
