//! A fleet's figures, and a plan to better them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::Style;
use billet_engine::balance::{Balance, Health, Overview, PARTS, Utilisation, Weights};
use billet_engine::plan::{Objective, Plan, Stuck};
use billet_engine::wording::{counted, some_of};

use super::table::{Align, Table};
use super::{BAD, BOLD, DIM, fixed, plain};

/// The most names, or rows, that one problem is shown with. The JSON has them all.
const SHOWN: usize = 10;

/// A total and those of its parts that are not zero, such as `9 nodes (1 down)`.
fn tallied(total: String, parts: &[(usize, &str)]) -> String {
    let parts: Vec<String> = parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{count} {state}"))
        .collect();
    if parts.is_empty() { total } else { format!("{total} ({})", parts.join(", ")) }
}

/// The parts of a balance score, in the order of [`PARTS`].
fn parts(balance: &Balance) -> impl Iterator<Item = (&'static str, f64)> {
    PARTS.iter().filter_map(|part| Some((part.name, *balance.parts.get(part.name)?)))
}

pub fn overview(
    out: &mut dyn Write,
    overview: &Overview,
    health: &Health,
    weights: &Weights,
) -> io::Result<()> {
    let nodes = &overview.nodes;
    let replicas = &overview.replicas;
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
        counted(overview.workloads, "workload"),
        tallied(
            counted(replicas.placed + replicas.pending, "replica"),
            &[
                (replicas.pending, "pending"),
                (replicas.migrating, "migrating"),
                (replicas.without_standby, "without a standby")
            ]
        ),
    )?;
    if !overview.utilisation.is_empty() {
        utilisation(out, overview)?;
        writeln!(out)?;
    }
    let mut table = Table::new(&[Align::Left, Align::Right]);
    table.row(DIM, ["balance", "value", "weight"].map(str::to_owned));
    for (name, value) in parts(&overview.balance) {
        table
            .row(Style::new(), [name.to_owned(), fixed(value, 8), weights.named(name).to_string()]);
    }
    table.row(BOLD, ["total".to_owned(), fixed(overview.balance.total, 8)]);
    table.write(out, 2)?;
    let conflicts: Vec<String> = health
        .conflicts
        .iter()
        .map(|conflict| format!("{} ({})", conflict.node, few(&conflict.workloads)))
        .collect();
    problem(out, "Failing N+1", &overview.n1_failures)?;
    problem(out, "Cannot be evacuated (N+1)", &health.not_evacuable)?;
    problem(out, "In conflict with anti-affinity", &conflicts)
}

fn few(names: &[String]) -> String {
    some_of(names.iter().take(3), names.len())
}

fn problem(out: &mut dyn Write, title: &str, nodes: &[String]) -> io::Result<()> {
    if nodes.is_empty() {
        return Ok(());
    }
    let nodes = some_of(nodes.iter().take(SHOWN), nodes.len());
    writeln!(out, "\n{BAD}{title}:{BAD:#} {}", plain(&nodes))
}

pub(super) fn utilisation(out: &mut dyn Write, overview: &Overview) -> io::Result<()> {
    let mut table = Table::new(&[Align::Left, Align::Right]);
    table.row(DIM, ["resource", "used", "capacity", "share"].map(str::to_owned));
    for (resource, usage) in &overview.utilisation {
        let share = if usage.capacity > 0.0 {
            format!("{:.1}%", 100.0 * usage.share)
        } else {
            "-".to_owned()
        };
        table.row(
            Style::new(),
            [
                resource.clone(),
                Utilisation::readable(usage.used),
                Utilisation::readable(usage.capacity),
                share,
            ],
        );
    }
    table.write(out, 2)
}

pub fn plan(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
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
