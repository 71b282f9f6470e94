//! What the plugin commands print.

use std::io::{self, Write};

use billet_engine::input::INPUTS;
use billet_engine::wording::counted;
use billet_kit::{Checked, Cost, Inspection, Measured};
use serde_json::json;

use crate::exit::Status;
use crate::remote::Shared;
use crate::render::{self, BAD, BOLD, DIM, GOOD, plain};

pub fn results(out: &mut dyn Write, results: &[Checked]) -> io::Result<()> {
    for Checked { case, failures } in results {
        let (style, word) = if failures.is_empty() { (GOOD, "ok  ") } else { (BAD, "FAIL") };
        writeln!(out, "{style}{word}{style:#}  {}", plain(case))?;
        for failure in failures {
            writeln!(out, "      {}", plain(failure))?;
        }
    }
    let failed = results.iter().filter(|result| !result.failures.is_empty()).count();
    writeln!(out, "{} passed, {failed} failed.", results.len() - failed)
}

/// In the largest of `units` that leaves at least 1.
fn scaled(mut amount: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while amount >= step && unit + 1 < units.len() {
        amount /= step;
        unit += 1;
    }
    format!("{}{}", (amount * 10.0).round() / 10.0, units[unit])
}

pub fn bytes(amount: f64) -> String {
    scaled(amount, 1024.0, &[" B", " KiB", " MiB", " GiB"])
}

/// `noun` is what one row is called.
pub fn measured(out: &mut dyn Write, measured: &Measured, noun: &str) -> io::Result<()> {
    let time = |seconds: f64| scaled(seconds * 1e9, 1000.0, &[" ns", " µs", " ms", " s"]);
    let fuel = |fuel: f64| scaled(fuel, 1000.0, &["", "k", "M", "G"]);
    let row = |what: String, rows: u32, used: f64, limit: f64, show: &dyn Fn(f64) -> String| {
        let share = format!("{:.1}%", 100.0 * used / limit);
        [what, rows.to_string(), show(used / f64::from(rows)), show(used), show(limit), share]
    };
    let call = |name: &str, cost: &Cost| {
        [
            row(format!("{name} time"), cost.rows, cost.seconds, cost.deadline_seconds, &time),
            row(format!("{name} fuel"), cost.rows, cost.fuel as f64, cost.fuel_limit as f64, &fuel),
        ]
    };
    let used = measured.memory_bytes as f64;
    let limit = measured.memory_limit_bytes as f64;
    let memory = row("memory".to_owned(), measured.score.rows, used, limit, &bytes);
    writeln!(
        out,
        "One call over {}, copied from {:?}:",
        counted(measured.score.rows as usize, noun),
        plain(&measured.case)
    )?;
    let rows = call("score", &measured.score)
        .into_iter()
        .chain(call("explain", &measured.explain))
        .chain([memory]);
    let plural = format!("{noun}s");
    let each = format!("per {noun}");
    render::list(out, ["", &plural, &each, "in all", "limit", "of limit"], rows)
}

pub fn inspection(out: &mut dyn Write, plugin: &Inspection) -> io::Result<()> {
    writeln!(
        out,
        "{BOLD}{}{BOLD:#} {}: {}",
        plain(&plugin.name),
        plain(&plugin.version),
        plain(&plugin.description)
    )?;
    let mut field = |label: &str, lines: &[String]| -> io::Result<()> {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        for (label, line) in labels.zip(lines) {
            writeln!(out, "{DIM}{label:9}{DIM:#}{}", plain(line))?;
        }
        Ok(())
    };
    field("digest", std::slice::from_ref(&plugin.digest))?;
    if let Some(setup) = &plugin.setup {
        let veto = if setup.may_veto { ", or a veto" } else { "" };
        field("scores", &[format!("{} to {}{veto}", setup.lowest, setup.highest)])?;
        if plugin.for_order {
            field("rows", &["waiting workloads; list it under a policy's order".to_owned()])?;
        }
        let for_reasons = setup.reason_inputs.iter().map(|input| format!("{input} (for reasons)"));
        field("inputs", &setup.inputs.iter().cloned().chain(for_reasons).collect::<Vec<_>>())?;
    }
    if let Some(cause) = &plugin.config_error {
        field("inputs", &[format!("not known, since it refuses this --config: {cause}")])?;
    }
    field("imports", &plugin.imports)?;
    field(
        "config",
        &format!("{:#}", plugin.config_schema).lines().map(str::to_owned).collect::<Vec<_>>(),
    )
}

pub fn inputs(markdown: bool, shared: &Shared) -> anyhow::Result<Status> {
    let rows = INPUTS.iter().map(|input| [input.name, input.shape.name(), input.holds]);
    let listed = rows
        .clone()
        .map(|[name, shape, holds]| json!({"name": name, "shape": shape, "holds": holds}));
    shared.show(&json!({"inputs": listed.collect::<Vec<_>>()}), |out| {
        if !markdown {
            return render::list(
                out,
                ["input", "shape", "holds"],
                rows.map(|row| row.map(|cell| cell.replace('`', ""))),
            );
        }
        writeln!(out, "| Input | Shape | Holds |\n|---|---|---|")?;
        for [name, shape, holds] in rows {
            writeln!(out, "| `{name}` | {shape} | {holds} |")?;
        }
        Ok(())
    })
}
