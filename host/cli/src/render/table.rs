//! Text tables with aligned columns.

use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::plain;

/// The side of its column that a cell keeps to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// Aligned columns. Cells may hold any text.
pub struct Table {
    /// The last one goes for all further columns.
    aligns: &'static [Align],
    rows: Vec<(Style, Vec<String>)>,
}

/// Writes a left-aligned table with a header.
pub fn list<const N: usize>(
    out: &mut dyn Write,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new(&[Align::Left]);
    table.row(super::DIM, header.map(str::to_owned));
    for row in rows {
        table.row(Style::new(), row);
    }
    table.write(out, 0)
}

impl Table {
    pub fn new(aligns: &'static [Align]) -> Self {
        Self { aligns, rows: Vec::new() }
    }

    pub fn row(&mut self, style: Style, cells: impl IntoIterator<Item = String>) {
        self.rows.push((style, cells.into_iter().map(|cell| plain(&cell).into_owned()).collect()));
    }

    pub fn write(&self, out: &mut dyn Write, indent: usize) -> io::Result<()> {
        let mut widths = Vec::new();
        for (_, cells) in &self.rows {
            widths.resize(widths.len().max(cells.len()), 0);
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.width().max(*width);
            }
        }
        for (style, cells) in &self.rows {
            let padded = cells.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let padding = " ".repeat(width - cell.width());
                match self.aligns.get(column).or(self.aligns.last()) {
                    Some(Align::Right) => format!("{padding}{cell}"),
                    _ => format!("{cell}{padding}"),
                }
            });
            let line = padded.collect::<Vec<_>>().join("  ");
            writeln!(out, "{:indent$}{style}{}{style:#}", "", line.trim_end())?;
        }
        Ok(())
    }
}
