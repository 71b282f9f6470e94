//! A plan of moves, and what it achieves.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::Style;
use billet_engine::plan::{Consolidation, Objective, Pin, Plan, PlannedMove, Room, Stuck};
use billet_engine::wording::{counted, some_of};

use super::balance::{SHOWN, few};
use super::table::{Align, Table};
use super::{BAD, BOLD, DIM, GOOD, fixed, plain};

/// The most moves of a plan without scores that are listed. The JSON has them all.
const MOVES_SHOWN: usize = 200;

pub fn plan(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    if let Some(result) = &plan.consolidation {
        return consolidation(out, plan, result);
    }
    if let Some(result) = &plan.room {
        return room(out, plan, result);
    }
    if plan.moves.is_empty() {
        let why = if !plan.converged {
            "No move fits the budget"
        } else if plan.stuck.is_empty() {
            "No move is worthwhile"
        } else {
            "No move can be made"
        };
        writeln!(out, "{why}. The balance score is {}.", fixed(plan.before.total, 8))?;
    } else {
        moves(out, plan)?;
    }
    stuck(out, &plan.stuck)
}

/// Lists the replicas that cannot move. Those with the same node, reason and cause share a row.
fn stuck(out: &mut dyn Write, stuck: &[Stuck]) -> io::Result<()> {
    if stuck.is_empty() {
        return Ok(());
    }
    let mut rows = BTreeMap::<[&String; 3], Vec<String>>::new();
    for Stuck { workload, replica, node, reason, cause } in stuck {
        rows.entry([node, reason, cause]).or_default().push(format!("{workload}/{replica}"));
    }
    writeln!(out, "\n{BAD}{} should move, and cannot:{BAD:#}", counted(stuck.len(), "replica"))?;
    let mut table = Table::new(&[Align::Left]);
    table.row(DIM, ["node", "replicas", "should move because", "held back"].map(str::to_owned));
    for (&[node, reason, cause], replicas) in rows.iter().take(SHOWN) {
        table.row(Style::new(), [node.clone(), few(replicas), reason.clone(), cause.clone()]);
    }
    table.write(out, 2)?;
    if rows.len() > SHOWN {
        writeln!(out, "  and {} more rows; --json lists every replica", rows.len() - SHOWN)?;
    }
    Ok(())
}

fn moves(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let by_policy = plan.objective == Objective::Policy;
    let digits = if by_policy { 1 } else { 8 };
    let mut table = Table::new(&[
        Align::Right,
        Align::Left,
        Align::Left,
        Align::Left,
        Align::Right,
        Align::Right,
        Align::Left,
    ]);
    let last = if by_policy { "because" } else { "action" };
    table.row(DIM, ["step", "replica", "from", "to", "before", "after", last].map(str::to_owned));
    for planned in &plan.moves {
        let pair = |node: &String, standby: &Option<String>| {
            standby.as_ref().map_or(node.clone(), |standby| format!("{node}:{standby}"))
        };
        let before = planned.score_before.map_or("vetoed".to_owned(), |score| fixed(score, digits));
        let note =
            if by_policy { planned.reason.clone() } else { planned.action.name().to_owned() };
        let replica = format!("{}/{}", planned.workload, planned.replica);
        table.row(
            Style::new(),
            [
                planned.step.to_string(),
                replica,
                pair(&planned.from, &planned.standby_from),
                pair(&planned.to, &planned.standby_to),
                before,
                fixed(planned.score_after, digits),
                note,
            ],
        );
    }
    table.write(out, 0)?;
    let rest = if plan.converged { "" } else { " More may be worthwhile." };
    let before = fixed(plan.before.total, 8);
    let after = fixed(plan.after.total, 8);
    writeln!(
        out,
        "\n{BOLD}{}{BOLD:#}; the balance score goes from {before} to {after}.{rest}",
        counted(plan.moves.len(), "move")
    )
}

fn unscored_moves(out: &mut dyn Write, moves: &[PlannedMove]) -> io::Result<()> {
    if moves.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&[Align::Right, Align::Left]);
    table.row(DIM, ["step", "replica", "from", "to", "because"].map(str::to_owned));
    for planned in moves.iter().take(MOVES_SHOWN) {
        let mut replica = format!("{}/{}", planned.workload, planned.replica);
        let mut nodes = [planned.from.clone(), planned.to.clone()];
        if planned.from == planned.to {
            replica += " (standby)";
            nodes = [&planned.standby_from, &planned.standby_to]
                .map(|node| node.clone().unwrap_or_default());
        }
        let [from, to] = nodes;
        table.row(
            Style::new(),
            [planned.step.to_string(), replica, from, to, planned.reason.clone()],
        );
    }
    table.write(out, 0)?;
    if moves.len() > MOVES_SHOWN {
        writeln!(out, "and {} more; --json lists every move", moves.len() - MOVES_SHOWN)?;
    }
    writeln!(out)
}

fn listed(names: &[String]) -> String {
    plain(&some_of(names.iter().take(SHOWN), names.len())).into_owned()
}

fn consolidation(out: &mut dyn Write, plan: &Plan, result: &Consolidation) -> io::Result<()> {
    unscored_moves(out, &plan.moves)?;
    let Consolidation { nodes, value, opened, idle, watts } = result;
    match plan.freed.as_deref().unwrap_or_default() {
        [] => writeln!(out, "No node can be freed.")?,
        freed => {
            let moves = counted(plan.moves.len(), "move");
            let nodes = counted(freed.len(), "node");
            writeln!(out, "{GOOD}{nodes} freed{GOOD:#} by {moves}: {}", listed(freed))?;
        }
    }
    if !opened.is_empty() {
        writeln!(out, "Taken into use: {}", listed(opened))?;
    }
    if !idle.is_empty() {
        writeln!(out, "Empty already: {}", listed(idle))?;
    }
    let before = nodes.before;
    let after = nodes.after;
    let least = nodes.lower_bound;
    writeln!(out, "Nodes in use: {before} before, {after} after. No plan gets below {least}.")?;
    if let Some(value) = value {
        let [before, after, least] =
            [value.before, value.after, value.lower_bound].map(|sum| fixed(sum, 2));
        writeln!(out, "Their value: {before} before, {after} after. No plan gets below {least}.")?;
    }
    if *watts > 0.0 {
        writeln!(out, "Switching off the freed nodes saves {} W.", fixed(*watts, 0))?;
    }
    pins(out, "What keeps the others in use:", &plan.pinned)
}

fn room(out: &mut dyn Write, plan: &Plan, result: &Room) -> io::Result<()> {
    unscored_moves(out, &plan.moves)?;
    let workload = plain(&result.workload);
    if let Some(reason) = &result.reason {
        writeln!(
            out,
            "{BAD}No room was found for {workload}.{BAD:#} As things are, {}",
            plain(reason)
        )?;
        return pins(out, "What holds the nodes that are large enough:", &plan.pinned);
    }
    let mut nodes: Vec<String> = result.nodes.values().flatten().cloned().collect();
    let share = match nodes.len() {
        fitting if fitting < result.missing => {
            format!(" with {fitting} of its {} missing replicas", result.missing)
        }
        _ => String::new(),
    };
    nodes.sort();
    nodes.dedup();
    let when = match plan.moves.len() {
        0 => "With no move".to_owned(),
        count => format!("After {}", counted(count, "move")),
    };
    writeln!(out, "{when}, {GOOD}{workload} fits{GOOD:#}{share} on {}.", listed(&nodes))
}

/// Lists the nodes that cannot be cleared, with a row for each cause and the commonest first.
fn pins(out: &mut dyn Write, title: &str, pins: &[Pin]) -> io::Result<()> {
    if pins.is_empty() {
        return Ok(());
    }
    let mut by_cause = BTreeMap::<&String, Vec<String>>::new();
    for Pin { node, replica, cause, .. } in pins {
        let name = replica.as_ref().map_or(node.clone(), |replica| format!("{node} ({replica})"));
        by_cause.entry(cause).or_default().push(name);
    }
    let mut rows = Vec::from_iter(by_cause);
    rows.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    writeln!(out, "\n{BOLD}{title}{BOLD:#}")?;
    let mut table = Table::new(&[Align::Left]);
    for (cause, nodes) in rows.iter().take(SHOWN) {
        table.row(Style::new(), [(*cause).clone(), few(nodes)]);
    }
    table.write(out, 2)?;
    if rows.len() > SHOWN {
        writeln!(out, "  and {} more causes; --json lists every node", rows.len() - SHOWN)?;
    }
    Ok(())
}
