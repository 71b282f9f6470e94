//! A report as one page that needs no script and loads nothing.

mod plot;

use std::fmt::{self, Write};

use crate::fill::Level;
use crate::measure::time_unit;
use crate::report::{Report, Run};
use crate::timeline::Point;
use plot::Plot;

type Height<T> = fn(&T) -> f64;

/// Users' and plugins' text, to be shown as it is.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", c as u32),
            _ => f.write_char(c),
        })
    }
}

pub fn page(report: &Report) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        write!(out, include_str!("head.html"), style = include_str!("style.css"))?;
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
    for (place, outcome) in report.policies.iter().enumerate() {
        write!(out, "<li class=\"{}\">{}</li>", plot::class(place), Text(&outcome.policy.name))?;
    }
    writeln!(out, "</ul><div class=\"plots\">")?;
    let first_runs = || report.policies.iter().map(|it| &it.runs[0]);
    let lines = |line: &dyn Fn(&Run) -> Vec<[f64; 2]>| first_runs().map(line).collect();
    if report.experiment == "fill" {
        let heights: [(_, Height<Level>); 2] = [
            ("Allocated, %", |it| it.allocated),
            ("Asked for and free, but not allocated, %", |it| it.asked.min(100.0) - it.allocated),
        ];
        for (title, height) in heights {
            let lines = lines(&|run| run.levels.iter().map(|it| [it.asked, height(it)]).collect());
            write!(
                out,
                "{}",
                Plot { title, across: "% of capacity asked for", lines, from_zero: true }
            )?;
        }
    } else {
        let end_s =
            first_runs().filter_map(|it| it.timeline.last()).map(|it| it.at_s).fold(0.0, f64::max);
        let (unit_s, across) = time_unit(end_s);
        let heights: [(_, Height<Point>, _); 4] = [
            ("Power, W", |it| it.watts, true),
            ("Hottest node, °C", |it| it.peak_temp_c, false),
            ("Jobs waiting", |it| it.queue, true),
            ("Nodes awake", |it| it.nodes_awake, true),
        ];
        for (title, height, from_zero) in heights {
            let lines = lines(&|run| {
                run.timeline.iter().map(|it| [it.at_s / unit_s, height(it)]).collect()
            });
            write!(out, "{}", Plot { title, across, lines, from_zero })?;
        }
    }
    let seed = first_runs().next().map_or(0, |it| it.seed);
    writeln!(out, "</div><p class=\"note\">The plots show seed {seed}.</p>")
}

/// The first `names` cells of a row are words, and the rest figures.
fn table<'a>(
    out: &mut fmt::Formatter,
    title: &str,
    (header, names): (impl Iterator<Item = &'a str>, usize),
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    let class = |column: usize| if column < names { "" } else { " class=\"figure\"" };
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
    let policies = || report.policies.iter().map(|it| (it.policy.name.clone(), it));
    let header =
        ["measure"].into_iter().chain(report.policies.iter().map(|it| it.policy.name.as_str()));
    let rows = report.table().map(|(label, cells)| [vec![label.to_owned()], cells].concat());
    table(out, "Results", (header, 1), rows)?;

    let (header, rows) = report.costs();
    table(out, "Cost of each scorer", (header.into_iter(), 2), rows.into_iter())?;

    let rows = policies().flat_map(|(policy, it)| {
        it.runs[0]
            .unplaced
            .iter()
            .map(move |it| vec![policy.clone(), it.name.clone(), it.reason.clone()])
    });
    table(out, "Unplaced jobs", (["policy", "job", "why"].into_iter(), 3), rows)?;

    let rows = policies().flat_map(|(policy, it)| {
        it.faults.iter().map(move |it| {
            vec![policy.clone(), it.scorer.clone(), it.error.clone(), it.count.to_string()]
        })
    });
    table(out, "Faults", (["policy", "scorer", "error", "times"].into_iter(), 3), rows)
}
