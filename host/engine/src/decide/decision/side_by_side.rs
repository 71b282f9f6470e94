//! Runs the scorers of a cold decision on a large fleet at the same time, one on each core.
//!
//! Each scorer still gets its rows in one call, and the results are read in policy order. So the
//! number of cores changes no answer.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::runner::{Finished, ScorerRunner};
use crate::decide::input::Sources;
use crate::fleet::NodeSet;

/// With fewer rows than this, starting a thread costs much of what it saves.
const LEAST_ROWS: usize = 16_384;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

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
    let next = AtomicUsize::new(0);
    let work = || {
        let mut own = runner.for_another_thread();
        let mut finished = Vec::new();
        while let Some(&index) = indexes.get(next.fetch_add(1, Ordering::Relaxed)) {
            finished.push(own.score_apart(index, sources, nodes));
        }
        finished
    };

    let mut finished = thread::scope(|scope| {
        // If a thread cannot be started, the others take its share.
        let helpers: Vec<_> = (1..indexes.len().min(*CORES))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let mut finished = work();
        for helper in helpers {
            finished.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        finished
    });
    finished.sort_by_key(|finished| finished.scorer_index);
    finished.into()
}
