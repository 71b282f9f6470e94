//! A line chart, as inline SVG.

use std::fmt;

const COLOURS: usize = 6;
/// The edges of the area that the lines are drawn in.
const LEFT: f64 = 48.0;
const RIGHT: f64 = 486.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 196.0;

pub struct Plot {
    pub title: &'static str,
    pub across: &'static str,
    /// One for each policy.
    pub lines: Vec<Vec<[f64; 2]>>,
    pub from_zero: bool,
}

pub fn class(line: usize) -> String {
    format!("line{}", line % COLOURS)
}

/// Round numbers that cover some values.
struct Axis {
    ticks: Vec<f64>,
    digits: usize,
}

impl Axis {
    fn over(values: impl Iterator<Item = f64> + Clone) -> Self {
        let low = values.clone().reduce(f64::min).unwrap_or(0.0);
        let high = values.reduce(f64::max).filter(|&it| it > low + 1e-6).unwrap_or(low + 1.0);
        let power = libm::pow(10.0, libm::log10((high - low) / 6.0).floor());
        let steps = [1.0, 2.0, 5.0].map(|it| it * power);
        let step = steps.into_iter().find(|it| (high - low) / it <= 7.0).unwrap_or(10.0 * power);
        let ticks = (low / step).floor() as i64..=(high / step).ceil() as i64;
        Self {
            ticks: ticks.map(|it| it as f64 * step).collect(),
            digits: (-libm::log10(step)).ceil() as usize,
        }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let (low, high) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        from + (to - from) * (value - low) / (high - low)
    }
}

impl fmt::Display for Plot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { title, across, lines, from_zero } = self;
        let xs = Axis::over(lines.iter().flatten().map(|it| it[0]).chain([0.0]));
        let ys = Axis::over(lines.iter().flatten().map(|it| it[1]).chain(from_zero.then_some(0.0)));
        let (x, y) = (|it| xs.place(it, LEFT, RIGHT), |it| ys.place(it, BOTTOM, TOP));

        write!(out, "<figure><figcaption>{title}</figcaption>")?;
        write!(out, r#"<svg viewBox="0 0 500 234" role="img" aria-label="{title}">"#)?;
        for &tick in &ys.ticks {
            let (at, digits) = (y(tick), ys.digits);
            write!(out, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{at:.1}" y2="{at:.1}"/>"#)?;
            write!(
                out,
                r#"<text x="42" y="{at:.1}" dy="4" text-anchor="end">{tick:.digits$}</text>"#
            )?;
        }
        for &tick in &xs.ticks {
            let (at, digits) = (x(tick), xs.digits);
            write!(
                out,
                r#"<text x="{at:.1}" y="212" text-anchor="middle">{tick:.digits$}</text>"#
            )?;
        }
        write!(out, r#"<text x="{RIGHT}" y="229" text-anchor="end">{across}</text>"#)?;
        for (place, line) in lines.iter().enumerate() {
            write!(out, r#"<polyline class="{}" points=""#, class(place))?;
            line.iter().try_for_each(|it| write!(out, "{:.1},{:.1} ", x(it[0]), y(it[1])))?;
            write!(out, r#""/>"#)?;
        }
        writeln!(out, "</svg></figure>")
    }
}
