//! The parts of the balance score. To add one, add a line to the list.

use super::load::Load;

/// How a part's figures, one for each node, become one. A node whose figure is NaN is left out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    /// The population standard deviation ÷ the number of nodes that are not down.
    Cv,
    Deviation,
    /// The sum ÷ the number of nodes that are not down.
    PerNode,
    /// The sum ÷ the number of primaries and standbys.
    PerCopy,
    Sum,
}

/// One named part of the balance score.
pub struct Part {
    pub name: &'static str,
    pub(crate) fold: Fold,
    /// Its source text, by which parts that measure the same are known.
    pub(crate) figure: &'static str,
    /// Its weight in the sets `default` and `hbal`.
    pub(crate) weights: [f64; 2],
}

macro_rules! parts {
    ($($name:literal: $fold:ident, $weights:expr, |$node:ident| $figure:expr;)*) => {
        /// Every part, in the order in which they are summed.
        pub const PARTS: &[Part] = &[$(Part {
            name: $name,
            fold: Fold::$fold,
            figure: stringify!($figure),
            weights: $weights,
        }),*];

        /// One function for all parts, so that the rebalancer's inner loop makes no calls.
        #[inline]
        pub(crate) fn figures(load: &Load) -> [f64; PARTS.len()] {
            [$({ let $node = load; $figure }),*]
        }
    };
}

parts! {
    "free_mem_cv": Cv, [1.0, 0.0], |n| n.if_up(n.memory.free_share());
    "free_disk_cv": Cv, [1.0, 0.0], |n| n.if_up(n.disk.free_share());
    "reserved_mem_cv": Cv, [1.0, 0.0], |n| n.if_up(n.reserve_share());
    "vcpu_ratio_cv": Cv, [1.0, 0.0], |n| n.if_up(n.cpu_of_primaries());
    "n1_score": PerNode, [1.0, 0.0], |n| n.if_up(n.if_failing(1.0));
    "offline_score": PerCopy, [1.0, 0.0], |n| n.if_down(n.copies());

    // Ganeti 3.0's. Its loads count instances unless it is given real ones, and its `forth` parts
    // repeat the plain ones unless there are forthcoming instances.
    "hbal_free_mem_cv": Deviation, [0.0, 0.5], |n| n.if_up(n.memory.free_share());
    "hbal_free_disk_cv": Deviation, [0.0, 0.5], |n| n.if_up(n.disk.free_share());
    "hbal_n1_cnt": Sum, [0.0, 1.0], |n| n.if_up(n.if_short(n.copies()));
    "hbal_reserved_mem_cv": Deviation, [0.0, 1.0], |n| n.if_up(n.reserve_share());
    "hbal_offline_all_cnt": Sum, [0.0, 4.0], |n| n.if_down(n.copies());
    "hbal_offline_pri_cnt": Sum, [0.0, 16.0], |n| n.if_down(n.primaries);
    "hbal_vcpu_ratio_cv": Deviation, [0.0, 0.5], |n| n.if_up(n.cpu_with_own());
    "hbal_cpu_load_cv": Deviation, [0.0, 1.0], |n| n.if_up(n.primaries);
    "hbal_mem_load_cv": Deviation, [0.0, 1.0], |n| n.if_up(n.primaries);
    "hbal_disk_load_cv": Deviation, [0.0, 1.0], |n| n.if_up(n.copies());
    "hbal_net_load_cv": Deviation, [0.0, 1.0], |n| n.if_up(n.primaries);
    "hbal_pri_tags_score": Sum, [0.0, 2.0], |n| n.if_up(n.conflicts);
    "hbal_spindles_cv": Deviation, [0.0, 0.5], |n| n.if_up(n.spindle_share());
    "hbal_free_mem_cv_forth": Deviation, [0.0, 0.5], |n| n.if_up(n.memory.free_share());
    "hbal_free_disk_cv_forth": Deviation, [0.0, 0.5], |n| n.if_up(n.disk.free_share());
    "hbal_vcpu_ratio_cv_forth": Deviation, [0.0, 0.5], |n| n.if_up(n.cpu_with_own());
    "hbal_spindles_cv_forth": Deviation, [0.0, 0.5], |n| n.if_up(n.spindle_share());
    "hbal_reserved_mem_rtotal": Sum, [0.0, 0.25], |n| n.if_up(n.reserve_share());
}
