//! A fleet's figures, and a plan to better them.

use std::io::{self, Write};

use anstyle::Style;
use billet_engine::balance::{Balance, Overview, PARTS, Utilisation, Weights};
use billet_engine::plan::{Objective, Plan};
use billet_engine::wording::{counted, some_of};

use super::table::{Align, Table};
use super::{BAD, BOLD, DIM, fixed, plain};

fn tallied(total: String, parts: &[(usize, &str)]) -> String {
    let parts: Vec<String> = parts
        .iter()
        .filter(|it| it.0 > 0)
        .map(|(count, state)| format!("{count} {state}"))
        .collect();
    if parts.is_empty() { total } else { format!("{total} ({})", parts.join(", ")) }
}

/// In the order of the list of parts.
fn parts(balance: &Balance) -> impl Iterator<Item = (&'static str, f64)> {
    PARTS.iter().filter_map(|part| Some((part.name, *balance.parts.get(part.name)?)))
}

pub fn overview(out: &mut dyn Write, it: &Overview, weights: &Weights) -> io::Result<()> {
    let (nodes, replicas) = (&it.nodes, &it.replicas);
    writeln!(
        out,
        "{}, {}, {}\n",
        tallied(
            counted(nodes.ready + nodes.draining + nodes.down, "node"),
            &[
                (nodes.draining, "draining"),
                (nodes.down, "down"),
                (nodes.ineligible, "not eligible")
            ]
        ),
        counted(it.workloads, "workload"),
        tallied(
            counted(replicas.placed + replicas.pending, "replica"),
            &[
                (replicas.pending, "pending"),
                (replicas.migrating, "migrating"),
                (replicas.without_standby, "without a standby")
            ]
        ),
    )?;
    if !it.utilisation.is_empty() {
        utilisation(out, it)?;
        writeln!(out)?;
    }
    let mut table = Table::new(&[Align::Left, Align::Right]);
    table.row(DIM, ["balance", "value", "weight"].map(str::to_owned));
    for (name, value) in parts(&it.balance) {
        table
            .row(Style::new(), [name.to_owned(), fixed(value, 8), weights.named(name).to_string()]);
    }
    table.row(BOLD, ["total".to_owned(), fixed(it.balance.total, 8)]);
    table.write(out, 2)?;
    if !it.n1_failures.is_empty() {
        writeln!(
            out,
            "\n{BAD}Failing N+1:{BAD:#} {}",
            plain(&some_of(it.n1_failures.iter().take(10), it.n1_failures.len()))
        )?;
    }
    Ok(())
}

pub(super) fn utilisation(out: &mut dyn Write, overview: &Overview) -> io::Result<()> {
    let mut table = Table::new(&[Align::Left, Align::Right]);
    table.row(DIM, ["resource", "used", "capacity", "share"].map(str::to_owned));
    for (resource, it) in &overview.utilisation {
        let share =
            if it.capacity > 0.0 { format!("{:.1}%", 100.0 * it.share) } else { "-".to_owned() };
        table.row(
            Style::new(),
            [
                resource.clone(),
                Utilisation::readable(it.used),
                Utilisation::readable(it.capacity),
                share,
            ],
        );
    }
    table.write(out, 2)
}

pub fn plan(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    if plan.moves.is_empty() {
        let why = if plan.converged { "No move is worthwhile" } else { "No move fits the budget" };
        return writeln!(out, "{why}. The balance score is {}.", fixed(plan.before.total, 8));
    }
    let by_policy = plan.objective == Objective::Policy;
    let (digits, mut table) = (
        if by_policy { 1 } else { 8 },
        Table::new(&[
            Align::Right,
            Align::Left,
            Align::Left,
            Align::Left,
            Align::Right,
            Align::Right,
            Align::Left,
        ]),
    );
    let last = if by_policy { "because" } else { "action" };
    table.row(DIM, ["step", "replica", "from", "to", "before", "after", last].map(str::to_owned));
    for it in &plan.moves {
        let pair = |node: &String, standby: &Option<String>| {
            standby.as_ref().map_or(node.clone(), |standby| format!("{node}:{standby}"))
        };
        let before = it.score_before.map_or("vetoed".to_owned(), |score| fixed(score, digits));
        let note = if by_policy { it.reason.clone() } else { it.action.name().to_owned() };
        let replica = format!("{}/{}", it.workload, it.replica);
        table.row(
            Style::new(),
            [
                it.step.to_string(),
                replica,
                pair(&it.from, &it.standby_from),
                pair(&it.to, &it.standby_to),
                before,
                fixed(it.score_after, digits),
                note,
            ],
        );
    }
    table.write(out, 0)?;
    let rest = if plan.converged { "" } else { " More may be worthwhile." };
    let (before, after) = (fixed(plan.before.total, 8), fixed(plan.after.total, 8));
    writeln!(
        out,
        "\n{BOLD}{}{BOLD:#}; the balance score goes from {before} to {after}.{rest}",
        counted(plan.moves.len(), "move")
    )
}
