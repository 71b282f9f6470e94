//! Runs the scorers of a cold decision on a large fleet at the same time, one on each core.
//!
//! Each scorer still gets its rows in one call, and the results are read in policy order. So the
//! number of cores changes no answer.

use std::collections::VecDeque;

use super::runner::{Finished, ScorerRunner};
use crate::base::on_all_cores;
use crate::decide::input::Sources;
use crate::fleet::NodeSet;

/// With fewer rows than this, starting a thread costs much of what it saves.
const LEAST_ROWS: usize = 16_384;

/// Whether a scorer that knows only the scores of `known` has enough to do for `nodes`.
pub(super) fn is_worthwhile(nodes: &NodeSet, known: &NodeSet) -> bool {
    nodes.size() >= LEAST_ROWS && known.is_empty() && nodes.count() >= LEAST_ROWS
}

/// Runs every scorer that applies, from the one at `first` on. The results are in policy order, and
/// `runner` learns of each one's faults only when it [accepts](ScorerRunner::accept) it.
pub(super) fn score<'policy>(
    runner: &ScorerRunner<'policy>,
    first: usize,
    sources: Sources,
    nodes: &NodeSet,
) -> VecDeque<Finished<'policy>> {
    let scorers = &runner.policy.scorers;
    let indexes: Vec<usize> = (first..scorers.len())
        .filter(|&index| scorers[index].applies_to(&sources.request.workload))
        .collect();
    let indexes = &indexes;
    let finished = on_all_cores(indexes.len(), || {
        let mut own = runner.for_another_thread();
        move |task| own.score_apart(indexes[task], sources, nodes)
    });
    finished.into()
}
