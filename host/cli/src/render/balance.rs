//! A fleet's figures.

use std::io::{self, Write};

use anstyle::Style;
use billet_engine::balance::{Balance, Health, Overview, PARTS, Utilisation, Weights};
use billet_engine::wording::{counted, some_of};

use super::table::{Align, Table};
use super::{BAD, BOLD, DIM, fixed, plain};

/// The most names, or rows, that one problem is shown with. The JSON has them all.
pub(super) const SHOWN: usize = 10;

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

pub(super) fn few(names: &[String]) -> String {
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
