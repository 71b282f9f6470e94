//! Standard output and standard error.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use billet_engine::answer::FaultReport;
use indicatif::{ProgressBar, ProgressStyle};

use crate::render::{BAD, DIM, WARN, plain};

/// What starts a line that a message quotes, such as a formula above its caret. It is the one line
/// break that a message keeps, since such a line cannot pass for one of Billet's own.
const QUOTED_LINE: &str = "\n  | ";

/// A reader that stops early, such as `head`, is no failure.
fn unless_closed(result: io::Result<()>) -> anyhow::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Text for people. Its styles are dropped unless it goes to a terminal.
pub fn text(render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    unless_closed(render(&mut out).and_then(|()| out.flush()))
}

pub fn line(line: &str) -> anyhow::Result<()> {
    text(|out| writeln!(out, "{}", plain(line)))
}

/// Bytes for programs, exactly as written.
pub fn data(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    unless_closed(write(&mut out).and_then(|()| out.flush()))
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    data(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Drawn on standard error, and only if that is a terminal.
pub fn spinner(doing: &str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {doing} ({{elapsed}})"))?;
    let spinner = ProgressBar::new_spinner().with_style(style);
    spinner.enable_steady_tick(std::time::Duration::from_millis(200));
    Ok(spinner)
}

fn note(style: anstyle::Style, label: &str, message: &str) {
    let lines: Vec<_> = message.split(QUOTED_LINE).map(plain).collect();
    _ = writeln!(
        anstream::stderr(),
        "{style}{}:{style:#} {}",
        plain(label),
        lines.join(QUOTED_LINE)
    );
}

pub fn error(message: &str) {
    note(BAD, "error", message);
}

pub fn warning(message: &str) {
    note(WARN, "warning", message);
}

pub fn warnings(messages: &[String]) {
    for message in messages {
        warning(message);
    }
}

/// Warns of each fault of a scorer.
pub fn faults(faults: &[FaultReport]) {
    for fault in faults {
        warning(&crate::render::fault(fault));
    }
}

pub fn plugin_log(scorer: &str, line: &str) {
    note(DIM, &format!("[{scorer}]"), line);
}
