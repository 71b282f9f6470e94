//! Numbers the allocations of a fleet file, and orders them for loading.

use std::collections::{HashMap, HashSet};

use super::AllocationSpec;

/// Numbers the allocations that have no number, then puts first those that name their devices,
/// so that the others are given what is left.
pub fn in_settling_order(allocations: Vec<AllocationSpec>) -> Vec<(usize, AllocationSpec)> {
    numbered(allocations, &HashMap::new())
}

/// `finished` has the numbers that are not to be given out, by workload.
pub(crate) fn numbered(
    allocations: Vec<AllocationSpec>,
    finished: &HashMap<String, HashSet<u32>>,
) -> Vec<(usize, AllocationSpec)> {
    let mut entries: Vec<_> = allocations.into_iter().enumerate().collect();
    entries.sort_by(|(_, a), (_, b)| {
        let key = |allocation: &AllocationSpec| (allocation.replica.is_none(), allocation.replica);
        let rest = (&a.node, &a.devices, a.placed_at).cmp(&(&b.node, &b.devices, b.placed_at));
        a.workload.cmp(&b.workload).then(key(a).cmp(&key(b))).then(rest)
    });
    for group in entries.chunk_by_mut(|(_, a), (_, b)| a.workload == b.workload) {
        let taken: Vec<u32> =
            group.iter().filter_map(|(_, allocation)| allocation.replica).collect();
        let (_, first) = &group[0];
        let finished = finished.get(&first.workload);
        let free = (0..).filter(|number| {
            taken.binary_search(number).is_err()
                && !finished.is_some_and(|numbers| numbers.contains(number))
        });
        for ((_, unnumbered), number) in group[taken.len()..].iter_mut().zip(free) {
            unnumbered.replica = Some(number);
        }
    }
    entries.sort_by_key(|(_, allocation)| allocation.devices.is_empty());
    entries
}
