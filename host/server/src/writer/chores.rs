//! The changes that nobody asks for.

use billet_engine::spec::{NodeSpec, Status};
use billet_engine::{Change, Explain, HeatWatch, Span};

use super::Txn;
use super::upkeep::ACTOR;
use crate::problem::Problem;
use crate::rebalancer;
use crate::state::Event;

const EXPIRIES_PER_COMMIT: usize = 1000;
/// An anchor outlives its ttl for as long as something is colocated with it.
const ANCHOR_REPRIEVE: Span = Span::from_seconds(300);

pub fn expire(txn: &mut Txn) -> Result<(), Problem> {
    let (expiries, now) = (txn.state.expiries.clone(), txn.now);
    for (_, workload) in expiries.iter().take_while(|(at, _)| *at <= now).take(EXPIRIES_PER_COMMIT)
    {
        if txn.state.fleet.dependants(workload).next().is_some() {
            txn.emit(Event::SetExpiry {
                workload: workload.to_string(),
                at: Some(now + ANCHOR_REPRIEVE),
            })?;
        } else {
            txn.remove_workload(workload, "its ttl ran out")?;
        }
    }
    Ok(())
}

pub fn follow_heartbeats(txn: &mut Txn) -> Result<(), Problem> {
    let set_status = |txn: &mut Txn, node: &str, status: Status| {
        let Some(spec) = txn.state.fleet.node_spec(node) else { return Ok(()) };
        let (status, status_since) =
            (Some(status).filter(|&it| it != Status::Ready), Some(txn.now));
        txn.change(Change::PutNode(Box::new(NodeSpec { status, status_since, ..spec })))
    };
    let sweep = txn.app.heartbeats.sweep(&txn.state);
    for node in sweep.fell_silent {
        let was = txn.state.fleet.node_status(&node);
        set_status(txn, &node, Status::Down)?;
        txn.emit(Event::SetSilent { node, was })?;
    }
    for node in sweep.came_back {
        let was = txn.state.silenced.get(node.as_str()).copied();
        set_status(txn, &node, was.unwrap_or_default())?;
    }
    Ok(())
}

/// An agent that never reports must not hold room on two nodes for ever.
pub fn end_overdue_migrations(txn: &mut Txn) -> Result<(), Problem> {
    let (fleet, timeout, now) = (txn.state.fleet.clone(), txn.app.timers.migration, txn.now);
    let overdue = fleet
        .migrations()
        .filter(|it| it.changed_at().and_then(|at| timeout.ends(at)).is_some_and(|at| at <= now));
    for migration in overdue.filter(|_| !txn.state.paused).collect::<Vec<_>>() {
        let mut new = [&migration.node]
            .into_iter()
            .chain(migration.standby.iter().filter(|_| migration.migrating_from_standby.is_some()));
        if new.any(|node| fleet.node_status(node) == Some(Status::Down)) {
            txn.end_move(&migration, false, "its new node is down")?;
            rebalancer::cancel(txn, "a move failed")?;
        } else {
            txn.end_move(&migration, true, &format!("its move is taken as done after {timeout}"))?;
        }
    }
    Ok(())
}

pub fn learn_heat(txn: &mut Txn, watch: &mut HeatWatch) -> Result<(), Problem> {
    let runs = watch.harvest(&txn.state.fleet, txn.now);
    Ok(runs.into_iter().try_for_each(|run| txn.change(Change::Learn(run)))?)
}

pub fn tend(txn: &mut Txn, timers: bool) -> Result<(), Problem> {
    let serving = txn.app.serving_all(&txn.state)?;
    txn.pass(&serving, Explain::default(), true, |placer| Ok(placer.tend(timers)))?;
    rebalancer::advance(txn).map(drop)
}

/// Gives the workloads that wait at `priority` or above the turn that they may be owed. Upkeep
/// would do so too, but it backs off under load, and a newcomer must not get there first.
pub fn serve_waiters(txn: &mut Txn, priority: i32) -> Result<(), Problem> {
    if !txn.state.fleet.may_owe_turn_at(priority) {
        return Ok(());
    }
    let serving = txn.app.serving_all(&txn.state)?;
    // These decisions are Billet's own, and not those of whoever sent the newcomer.
    let caller = std::mem::replace(&mut txn.by, ACTOR);
    let served = txn.pass(&serving, Explain::default(), true, |placer| Ok(placer.tend(false)));
    txn.by = caller;
    served.map(drop)
}
