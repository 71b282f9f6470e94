//! Prometheus' text format. The published parsers misread `:` in names and `}` in label values.

use std::borrow::Cow;

use billet_engine::Timestamp;
use billet_engine::wording::clipped;

use crate::error::Problem;

/// One line of a scrape.
pub(super) struct Series<'a> {
    pub name: &'a str,
    labels: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub value: f64,
    /// Exporters give none, but a Prometheus that federates does.
    pub at: Option<Timestamp>,
}

impl Series<'_> {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// DCGM's exporter calls the label `Hostname` or `hostname`, by its version.
    pub fn host(&self) -> Option<&str> {
        let label = self.labels.iter().find(|(key, _)| key.eq_ignore_ascii_case("hostname"));
        label.map(|(_, host)| &**host).filter(|host| !host.is_empty())
    }
}

pub(super) fn series(text: &str) -> impl Iterator<Item = Result<Series<'_>, Problem>> {
    let lines = text.lines().map(str::trim).zip(1..);
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
        parse(line).ok_or_else(|| {
            Problem::at(
                number,
                format!("expected NAME{{LABELS}} VALUE, found {:?}", clipped(line, 80)),
            )
        })
    })
}

/// The name that `text` starts with, and what follows it.
fn word(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c)).unwrap_or(text.len()),
    )
}

/// The text inside the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let text = text.strip_prefix('"')?;
    let mut escaped = false;
    let end = text.find(|c| {
        let closes = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    })?;
    let inside = &text[..end];
    let rest = &text[end + 1..];
    if !inside.contains('\\') {
        return Some((inside.into(), rest));
    }
    let parts = inside.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\\"", "\""));
    Some((parts.collect::<Vec<_>>().join("\\").into(), rest))
}

fn parse(line: &str) -> Option<Series<'_>> {
    let (name, rest) = word(line);
    let mut rest = rest.trim_start();
    let mut labels = Vec::new();
    let mut is_named = !name.is_empty();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside.trim_start();
        while !rest.starts_with('}') {
            let (key, after) = match quoted(rest) {
                Some(key_and_rest) => key_and_rest,
                None => match word(rest) {
                    ("", _) => return None,
                    (key, after) => (key.into(), after),
                },
            };
            rest = after.trim_start();
            match rest.strip_prefix('=') {
                Some(after) => {
                    let (value, after) = quoted(after.trim_start())?;
                    labels.push((key, value));
                    rest = after.trim_start();
                }
                // A name with other characters stands in quotes among the labels. None of those is
                // read here.
                None if !is_named => is_named = true,
                None => return None,
            }
            rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
        }
        rest = &rest[1..];
    }
    if !is_named {
        return None;
    }
    let mut words = rest.split_whitespace();
    let value = words.next()?.parse().ok()?;
    Some(Series { name, labels, value, at: words.next().and_then(timestamp) })
}

/// Prometheus writes milliseconds and OpenMetrics seconds. 10¹¹ is 1973 in the one and the year
/// 5138 in the other.
fn timestamp(word: &str) -> Option<Timestamp> {
    let number = word.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let ms = if number < 1e11 { number * 1000.0 } else { number };
    Some(Timestamp::from_unix_ms(ms as i64))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_with_colons_and_values_with_braces_and_quotes_are_read() {
        let series =
            super::parse(r#"job:rate5m{path="/a}, b=\"c\\", le = "+Inf",} -1.5e3 1700000000"#)
                .unwrap();
        assert_eq!((series.name, series.value), ("job:rate5m", -1500.0));
        assert_eq!(
            (series.label("path"), series.label("le")),
            (Some(r#"/a}, b="c\"#), Some("+Inf"))
        );
        assert!(super::parse(r#"{"a.b", "c.d"="e"} NaN"#).unwrap().value.is_nan());
        for bad in ["up", "up{", r#"up{a="b} 1"#, "up{a=b} 1", "up one", "{} 1", "up{é} 1"] {
            assert!(super::parse(bad).is_none(), "{bad}");
        }
    }
}
