//! A report as one page that needs no script and loads nothing.

mod plot;

use std::fmt::{self, Write};

use crate::fill::Level;
use crate::measure::time_unit;
use crate::report::{Report, Run};
use crate::timeline::Point;
use plot::Plot;

/// Reads the y value of a plot from one of its points.
type Height<T> = fn(&T) -> f64;

/// Text from a user or a plugin, which is escaped for HTML when displayed.
pub struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for c in self.0.chars() {
            match c {
                '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", c as u32)?,
                _ => f.write_char(c)?,
            }
        }
        Ok(())
    }
}

/// The start of a page, up to its heading. The rest must close `main`, `body` and `html`.
pub fn head(title: &str) -> String {
    format!(include_str!("head.html"), title = Text(title), style = include_str!("style.css"))
}

/// Renders the report as HTML.
pub fn page(report: &Report) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        write!(out, "{}", head("Billet simulation"))?;
        writeln!(out, "<p class=\"lead\">{}</p>", Text(&report.summary))?;
        for warning in &report.warnings {
            writeln!(out, "<p class=\"warning\">{}</p>", Text(warning))?;
        }
        plots(out, report)?;
        tables(out, report)?;
        writeln!(out, "</main></body></html>")
    })
}

fn plots(out: &mut fmt::Formatter, report: &Report) -> fmt::Result {
    write!(out, "<ul class=\"legend\">")?;
    for (position, outcome) in report.policies.iter().enumerate() {
        write!(out, "<li class=\"{}\">{}</li>", plot::class(position), Text(&outcome.policy.name))?;
    }
    writeln!(out, "</ul><div class=\"plots\">")?;
    let first_runs = || report.policies.iter().map(|outcome| &outcome.runs[0]);
    let lines = |line: &dyn Fn(&Run) -> Vec<[f64; 2]>| first_runs().map(line).collect();
    if report.experiment == "fill" {
        let heights: [(_, Height<Level>); 2] = [
            ("Allocated, %", |level| level.allocated),
            ("Asked for and free, but not allocated, %", |level| {
                level.asked.min(100.0) - level.allocated
            }),
        ];
        for (title, height) in heights {
            let lines =
                lines(&|run| run.levels.iter().map(|level| [level.asked, height(level)]).collect());
            write!(
                out,
                "{}",
                Plot { title, x_label: "% of capacity asked for", lines, from_zero: true }
            )?;
        }
    } else {
        let end_s = first_runs()
            .filter_map(|run| run.timeline.last())
            .map(|point| point.at_s)
            .fold(0.0, f64::max);
        let (unit_s, x_label) = time_unit(end_s);
        let heights: [(_, Height<Point>, _); 4] = [
            ("Power, W", |point| point.watts, true),
            ("Hottest node, °C", |point| point.peak_temp_c, false),
            ("Jobs waiting", |point| point.queue, true),
            ("Nodes awake", |point| point.nodes_awake, true),
        ];
        for (title, height, from_zero) in heights {
            let lines = lines(&|run| {
                run.timeline.iter().map(|point| [point.at_s / unit_s, height(point)]).collect()
            });
            write!(out, "{}", Plot { title, x_label, lines, from_zero })?;
        }
    }
    let seed = first_runs().next().map_or(0, |run| run.seed);
    writeln!(out, "</div><p class=\"note\">The plots show seed {seed}.</p>")
}

/// Writes a table, unless it has no rows. The first `text_columns` cells of a row are words, and
/// the rest are figures.
fn table<'a>(
    out: &mut fmt::Formatter,
    title: &str,
    header: impl Iterator<Item = &'a str>,
    text_columns: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    let class = |column: usize| if column < text_columns { "" } else { " class=\"figure\"" };
    write!(out, "<h2>{title}</h2><div class=\"wide\"><table><thead><tr>")?;
    for (column, cell) in header.enumerate() {
        write!(out, "<th scope=\"col\"{}>{}</th>", class(column), Text(cell))?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    for row in rows {
        write!(out, "<tr>")?;
        for (column, cell) in row.iter().enumerate() {
            write!(out, "<td{}>{}</td>", class(column), Text(cell))?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</tbody></table></div>")
}

fn tables(out: &mut fmt::Formatter, report: &Report) -> fmt::Result {
    let policies = || report.policies.iter().map(|outcome| (outcome.policy.name.clone(), outcome));
    let header = ["measure"]
        .into_iter()
        .chain(report.policies.iter().map(|outcome| outcome.policy.name.as_str()));
    let rows = report.table().map(|(label, cells)| [vec![label.to_owned()], cells].concat());
    table(out, "Results", header, 1, rows)?;

    let (header, rows) = report.costs();
    table(out, "Cost of each scorer", header.into_iter(), 2, rows.into_iter())?;

    let rows = policies().flat_map(|(policy, outcome)| {
        outcome.runs[0]
            .unplaced
            .iter()
            .map(move |job| vec![policy.clone(), job.name.clone(), job.reason.clone()])
    });
    table(out, "Unplaced jobs", ["policy", "job", "why"].into_iter(), 3, rows)?;

    let rows = policies().flat_map(|(policy, outcome)| {
        outcome.faults.iter().map(move |fault| {
            vec![policy.clone(), fault.scorer.clone(), fault.error.clone(), fault.count.to_string()]
        })
    });
    table(out, "Faults", ["policy", "scorer", "error", "times"].into_iter(), 3, rows)
}
