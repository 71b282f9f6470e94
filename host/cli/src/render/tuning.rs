//! What a search for weights found.

use std::io::{self, Write};
use std::path::Path;

use anstyle::Style;
use billet_engine::wording::counted;
use billet_simulate::Tuned;

use super::table::{Align, Table};
use super::{DIM, GOOD, WARN, plain, side_by_side};

pub fn tuning(out: &mut dyn Write, tuned: &Tuned, file: Option<&Path>) -> io::Result<()> {
    writeln!(
        out,
        "Simulated: {} on the first {}, judged on the last {}.\n",
        counted(tuned.trials, "trial"),
        counted(tuned.searched.jobs, "job"),
        tuned.held_out.jobs
    )?;
    let mut weights = Table::new(&[Align::Left, Align::Right]);
    weights.row(DIM, ["weight", "start", "best"].map(str::to_owned));
    for weight in &tuned.weights {
        let cells = [weight.scorer.clone(), weight.start.to_string(), weight.best.to_string()];
        weights.row(Style::new(), cells);
    }
    weights.write(out, 2)?;

    writeln!(out)?;
    let mut measures = Table::new(&[Align::Left, Align::Right]);
    let header = ["measure", "searched: start", "best", "held out: start", "best"];
    measures.row(DIM, header.map(str::to_owned));
    for measure in &tuned.measures {
        let cells = [&tuned.searched, &tuned.held_out].into_iter().flat_map(|part| {
            side_by_side([&part.start, &part.best].map(|values| values.get(measure).copied()))
        });
        measures.row(Style::new(), [measure.clone()].into_iter().chain(cells));
    }
    measures.write(out, 2)?;

    let style = if tuned.improved { GOOD } else { WARN };
    writeln!(out, "\n{style}{}{style:#}", plain(&tuned.verdict))?;
    match file {
        Some(file) => writeln!(out, "Wrote {}.", plain(&file.display().to_string())),
        None => writeln!(out, "No policy was written."),
    }
}
