//! Shares independent tasks out among the machine's cores.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The results of the tasks `0..count`, in that order. Each thread calls `worker` once, for the
/// function that does its tasks.
pub fn on_all_cores<T: Send, Worker: FnMut(usize) -> T>(
    count: usize,
    worker: impl Fn() -> Worker + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut run = worker();
        let mut results = Vec::new();
        loop {
            let task = next.fetch_add(1, Ordering::Relaxed);
            if task >= count {
                return results;
            }
            results.push((task, run(task)));
        }
    };
    let mut results = thread::scope(|scope| {
        // If a thread cannot be started, the others take its share.
        let helpers: Vec<_> = (1..count.min(*CORES))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(task, _)| task);
    results.into_iter().map(|(_, result)| result).collect()
}
