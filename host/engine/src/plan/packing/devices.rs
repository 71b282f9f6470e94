//! Checks that shares of devices, such as half a GPU, each find a device. No sum can show that.

use super::{BinId, ItemId, Layout};

/// What one device holds, in the unit of the items' sizes.
const WHOLE: f64 = 1000.0;

/// The devices of the one dimension whose items may be shares.
pub(in crate::plan) struct Devices {
    pub dimension: usize,
    /// For each bin, what each device has free with every item at home.
    pub free: Vec<Vec<f64>>,
    /// For each item, the devices that it has at home.
    pub held: Vec<Vec<u32>>,
    /// For each bin, the items that have any there.
    pub holders: Vec<Vec<ItemId>>,
}

impl Layout<'_> {
    /// An item that finds no device in `bin`, which may also be given an `extra` one. As in a real
    /// node, what stays keeps its devices, and a share takes the fullest that fits it. The largest
    /// arrive first.
    pub(super) fn without_device(&self, bin: BinId, extra: Option<ItemId>) -> Option<ItemId> {
        let devices = self.problem.devices.as_ref()?;
        let size = |id: ItemId| self.problem.items[id].size[devices.dimension];
        let all = self.contents(bin).iter().copied().chain(extra);
        let mut arrivals: Vec<ItemId> =
            all.filter(|&id| self.problem.items[id].home != bin && size(id) > 0.0).collect();
        if arrivals.is_empty() {
            return None;
        }
        arrivals.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        let mut free = devices.free[bin].clone();
        for &id in &devices.holders[bin] {
            if self.bins()[id] != bin && Some(id) != extra {
                for &device in &devices.held[id] {
                    free[device as usize] += size(id).min(WHOLE);
                }
            }
        }
        for id in arrivals {
            let share = size(id).min(WHOLE);
            for _ in 0..(size(id) / WHOLE).ceil() as usize {
                let fitting = free.iter_mut().filter(|free| **free >= share);
                match fitting.min_by(|a, b| a.total_cmp(b)) {
                    Some(fullest) => *fullest -= share,
                    None => return Some(id),
                }
            }
        }
        None
    }

    /// The same, for any bin that an item has come to since the last commit.
    pub(super) fn any_without_device(&self) -> Option<ItemId> {
        self.problem.devices.as_ref()?;
        self.moved_items().find_map(|id| self.without_device(self.bins()[id], None))
    }
}
