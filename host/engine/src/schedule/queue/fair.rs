//! Chooses the queue that has the next turn, level by level from the top of the tree.

use std::collections::BTreeMap;

use crate::base::Timestamp;
use crate::fleet::Fleet;
use crate::fleet::queues::Queue;
use crate::fleet::queues::share::{Side, Standing};
use crate::fleet::rank::Rank;
use crate::model::spec::WorkloadSpec;

/// The workload at the head of one queue's line.
struct Head<'a> {
    /// Its position among all the heads.
    index: usize,
    spec: &'a WorkloadSpec,
    rank: &'a Rank,
    /// From the top down to its own queue.
    path: Vec<&'a Queue>,
}

/// The position of the one of `heads` that goes first. No two are of the same queue.
pub(super) fn first(
    fleet: &Fleet,
    now: Timestamp,
    heads: &[(&WorkloadSpec, &Rank)],
) -> Option<usize> {
    let mut all = Vec::new();
    for (index, &(spec, rank)) in heads.iter().enumerate() {
        let mut path: Vec<&Queue> = fleet.queues().chain(spec.queue()).collect();
        path.reverse();
        all.push(Head { index, spec, rank, path });
    }
    first_at(fleet, now, all, 0).map(|head| head.index)
}

/// The first of `heads`, whose paths are all the same above `level`.
fn first_at<'a>(
    fleet: &Fleet,
    now: Timestamp,
    mut heads: Vec<Head<'a>>,
    level: usize,
) -> Option<Head<'a>> {
    if heads.len() == 1 {
        return heads.pop();
    }
    let mut sides = BTreeMap::<Option<&str>, Vec<Head>>::new();
    for head in heads {
        let child = head.path.get(level).map(|&queue| queue.spec.name.as_str());
        sides.entry(child).or_default().push(head);
    }
    let mut best: Option<(Standing, Head)> = None;
    for heads in sides.into_values() {
        let head = first_at(fleet, now, heads, level + 1)?;
        let side = match head.path.get(level) {
            Some(queue) => Side::Tree(queue),
            None => Side::Own(head.path.last()?),
        };
        let standing = fleet.standing(side, head.spec, now);
        let is_better = best.as_ref().is_none_or(|(least, leader)| {
            standing < *least || (standing == *least && head.rank.is_older_than(leader.rank))
        });
        if is_better {
            best = Some((standing, head));
        }
    }
    best.map(|(_, head)| head)
}
