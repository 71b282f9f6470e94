//! Why one waiting workload is ahead of another.

use std::sync::Arc;

use crate::fleet::queues::share::Side;
use crate::fleet::rank::{Rank, Ranks};
use crate::model::change::ChangeError;
use crate::model::spec::WorkloadSpec;
use crate::model::waiting::{Contender, Criterion, Precedence};
use crate::schedule::Pass;
use crate::schedule::queue::order;

/// One of the two workloads, and its place in its queue's line.
struct Entrant {
    spec: Arc<WorkloadSpec>,
    rank: Rank,
    shown: Contender,
}

pub(crate) fn between(
    pass: &mut Pass,
    first: &str,
    second: &str,
) -> Result<Precedence, ChangeError> {
    let mut warnings = Vec::new();
    let mut ahead = enter(pass, first, &mut warnings)?;
    let mut behind = enter(pass, second, &mut warnings)?;
    if ahead.rank.name == behind.rank.name {
        return Err(ChangeError::Invalid(format!(
            "{first:?} and {second:?} take one turn together"
        )));
    }
    if !warnings.is_empty()
        && pass.policies.index_of(&ahead.spec) == pass.policies.index_of(&behind.spec)
    {
        // A fault costs all of a policy's workloads their points, and not just one.
        for entrant in [&mut ahead, &mut behind] {
            entrant.rank = entrant.rank.clone().with_points(0.0);
            entrant.shown.total = 0.0;
            entrant.shown.scores.clear();
        }
    }
    if !is_ahead(pass, &ahead, &behind) {
        std::mem::swap(&mut ahead, &mut behind);
    }
    let (decided_by, cause) =
        by_queue(pass, &ahead, &behind).unwrap_or_else(|| by_rank(&ahead, &behind));
    let mut faults = std::mem::take(&mut pass.policies.runner_of(&ahead.spec).faults);
    faults.append(&mut pass.policies.runner_of(&behind.spec).faults);
    warnings.dedup();
    Ok(Precedence {
        reason: format!("{} is ahead of {}: {cause}", ahead.spec.name, behind.spec.name),
        ahead: ahead.shown,
        behind: behind.shown,
        decided_by,
        faults,
        warnings,
    })
}

fn enter(pass: &mut Pass, name: &str, warnings: &mut Vec<String>) -> Result<Entrant, ChangeError> {
    let fleet = pass.txn.fleet();
    let workload = fleet.require_workload(name)?;
    let row = order::row_of(fleet, &workload.spec).filter(|_| workload.missing() > Some(0));
    let row = row.ok_or_else(|| ChangeError::Conflict(format!("{name:?} is not waiting")))?;
    let runner = pass.policies.runner_of(&row.spec);
    let mut scores = Vec::new();
    if runner.policy.has_order() {
        match runner.order_scores(fleet, pass.txn.now(), &[row]) {
            Some(mut rows) => scores = rows.pop().unwrap_or_default(),
            None => warnings.push(order::fallback_warning(&runner.policy.id.name)),
        }
    }
    let total = scores.iter().fold(0.0, |total, score| total + score.points);
    let rank = Ranks::default().of(fleet, &workload.spec).with_points(total);
    let shown = Contender {
        workload: name.to_owned(),
        queue: workload.spec.queue().to_owned(),
        priority: rank.priority(),
        total,
        scores,
        submitted_at: rank.submitted_at(),
    };
    Ok(Entrant { spec: workload.spec.clone(), rank, shown })
}

fn is_ahead(pass: &Pass, one: &Entrant, other: &Entrant) -> bool {
    if one.spec.queue() == other.spec.queue() {
        return one.rank < other.rank;
    }
    let by_queue = pass.fleet().compare_queues(&one.spec, &other.spec, pass.now());
    by_queue.is_lt() || (by_queue.is_eq() && one.rank.is_older_than(&other.rank))
}

/// What parts their queues, if anything does.
fn by_queue(pass: &Pass, ahead: &Entrant, behind: &Entrant) -> Option<(Criterion, String)> {
    let fleet = pass.fleet();
    let (near, far) = fleet.queues().sides(ahead.spec.queue(), behind.spec.queue())?;
    let first = fleet.standing(near, &ahead.spec, pass.now());
    let second = fleet.standing(far, &behind.spec, pass.now());
    let [near, far] = [near, far].map(|side| match side {
        Side::Tree(queue) => format!("queue {}", queue.spec.name),
        Side::Own(queue) => format!("the own work of queue {}", queue.spec.name),
    });
    if first.guarantee_used != second.guarantee_used {
        let other = if second.guarantee_used < 1.0 {
            format!("{far} {:.0}% of its own", 100.0 * second.guarantee_used)
        } else {
            format!("{far} has no unused guarantee")
        };
        let used = 100.0 * first.guarantee_used;
        return Some((
            Criterion::Guarantee,
            format!("{near} uses {used:.0}% of its guarantee, and {other}"),
        ));
    }
    if first.weighted_share != second.weighted_share {
        let cause = format!(
            "{near} has a weighted share of {:.3}, and {far} of {:.3}",
            first.weighted_share, second.weighted_share
        );
        return Some((Criterion::Share, cause));
    }
    None
}

fn by_rank(ahead: &Entrant, behind: &Entrant) -> (Criterion, String) {
    let first = &ahead.shown;
    let second = &behind.shown;
    if first.queue == second.queue {
        if first.priority != second.priority {
            let cause = format!("its priority is {}, against {}", first.priority, second.priority);
            return (Criterion::Priority, cause);
        }
        if ahead.rank.differs_in_kind(&behind.rank) {
            return (Criterion::Kind, "anchors and system workloads go first".to_owned());
        }
        if first.total != second.total {
            let cause = format!(
                "the order gives it {:.2} points, against {:.2}",
                first.total, second.total
            );
            return (Criterion::Order, cause);
        }
    }
    if first.submitted_at != second.submitted_at {
        return (Criterion::Submitted, "it was submitted first".to_owned());
    }
    if ahead.rank.is_drawn() != behind.rank.is_drawn() {
        return (Criterion::Kind, "the other has an affinity_to, and came with it".to_owned());
    }
    (Criterion::Name, "all else is equal, and its name comes first".to_owned())
}
