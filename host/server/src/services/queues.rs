//! Declares queues.

use billet_engine::limits::QUEUE_DEPTH;
use billet_engine::spec::{QueueSpec, parents_first};

use crate::base::Problem;
use crate::writer::Transaction;

/// Returns whether anything changed. The queue keeps its history, whatever `spec` says of that.
pub fn declare_queue(txn: &mut Transaction, spec: &QueueSpec) -> Result<bool, Problem> {
    let mut spec = spec.clone();
    // A weight of 1 means the same written or not.
    if let Some(stored) = txn.state.fleet.queue_spec(&spec.name)
        && stored.weight() == spec.weight()
    {
        spec.weight = stored.weight;
    }
    let Some(change) = txn.state.fleet.queue_declaration(&spec) else { return Ok(false) };
    txn.change(change).map_err(|error| Problem::from(error).about("queue", &spec.name))?;
    Ok(true)
}

/// Declares all of `specs`, in an order that works. Returns how many were new or changed.
///
/// Parents go first. One that is refused is tried again after the others, since its limit can be
/// lowered only once its children's guarantees have been.
pub fn declare_queues(txn: &mut Transaction, specs: &[QueueSpec]) -> Result<usize, Problem> {
    let mut remaining: Vec<_> = parents_first(specs).into_iter().map(|at| &specs[at]).collect();
    let mut written = 0;
    let mut round = 0;
    loop {
        let mut refused = Vec::new();
        let mut first_problem = None;
        for &spec in &remaining {
            match declare_queue(txn, spec) {
                Ok(changed) => written += usize::from(changed),
                Err(problem) => {
                    first_problem.get_or_insert(problem);
                    refused.push(spec);
                }
            }
        }
        let Some(problem) = first_problem else { return Ok(written) };
        round += 1;
        if refused.len() == remaining.len() || round > QUEUE_DEPTH {
            return Err(problem);
        }
        remaining = refused;
    }
}
