//! A line chart, as inline SVG.

use std::fmt;

const COLOURS: usize = 6;
/// The edges of the area that the lines are drawn in.
const LEFT: f64 = 48.0;
const RIGHT: f64 = 486.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 196.0;

/// A line chart that compares the policies.
pub struct Plot {
    pub title: &'static str,
    pub x_label: &'static str,
    /// The `[x, y]` points of one line for each policy.
    pub lines: Vec<Vec<[f64; 2]>>,
    /// Whether the y axis must include zero.
    pub from_zero: bool,
}

/// The CSS class that colours a line.
pub fn class(line: usize) -> String {
    format!("line{}", line % COLOURS)
}

/// An axis whose ticks are round numbers that cover the plotted values.
struct Axis {
    ticks: Vec<f64>,
    digits: usize,
}

impl Axis {
    fn over(values: impl Iterator<Item = f64> + Clone) -> Self {
        let low = values.clone().reduce(f64::min).unwrap_or(0.0);
        let high = match values.reduce(f64::max) {
            Some(high) if high > low + 1e-6 => high,
            _ => low + 1.0,
        };
        let power = libm::pow(10.0, libm::log10((high - low) / 6.0).floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * power);
        let step =
            steps.into_iter().find(|step| (high - low) / step <= 7.0).unwrap_or(10.0 * power);
        let ticks = (low / step).floor() as i64..=(high / step).ceil() as i64;
        Self {
            ticks: ticks.map(|tick| tick as f64 * step).collect(),
            digits: (-libm::log10(step)).ceil() as usize,
        }
    }

    /// Maps a value to a coordinate between `from` and `to`.
    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let low = self.ticks[0];
        let high = self.ticks[self.ticks.len() - 1];
        from + (to - from) * (value - low) / (high - low)
    }
}

impl fmt::Display for Plot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { title, x_label, lines, from_zero } = self;
        let xs = Axis::over(lines.iter().flatten().map(|&[x, _]| x).chain([0.0]));
        let origin = if *from_zero { Some(0.0) } else { None };
        let ys = Axis::over(lines.iter().flatten().map(|&[_, y]| y).chain(origin));
        let x = |value| xs.place(value, LEFT, RIGHT);
        let y = |value| ys.place(value, BOTTOM, TOP);

        write!(out, "<figure><figcaption>{title}</figcaption>")?;
        write!(out, r#"<svg viewBox="0 0 500 234" role="img" aria-label="{title}">"#)?;
        for &tick in &ys.ticks {
            let at = y(tick);
            let digits = ys.digits;
            write!(out, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{at:.1}" y2="{at:.1}"/>"#)?;
            write!(
                out,
                r#"<text x="42" y="{at:.1}" dy="4" text-anchor="end">{tick:.digits$}</text>"#
            )?;
        }
        for &tick in &xs.ticks {
            let at = x(tick);
            let digits = xs.digits;
            write!(
                out,
                r#"<text x="{at:.1}" y="212" text-anchor="middle">{tick:.digits$}</text>"#
            )?;
        }
        write!(out, r#"<text x="{RIGHT}" y="229" text-anchor="end">{x_label}</text>"#)?;
        for (place, line) in lines.iter().enumerate() {
            write!(out, r#"<polyline class="{}" points=""#, class(place))?;
            for &[x_value, y_value] in line {
                write!(out, "{:.1},{:.1} ", x(x_value), y(y_value))?;
            }
            write!(out, r#""/>"#)?;
        }
        writeln!(out, "</svg></figure>")
    }
}
