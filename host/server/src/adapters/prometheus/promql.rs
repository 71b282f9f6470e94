//! Reads just enough of a PromQL query to tell which series it reads, and how far back.
//!
//! It does not validate the query, which is left to Prometheus. Text that it cannot read is
//! skipped.

use billet_engine::Span;

/// A list in parentheses after one of these holds labels, not series.
const GROUPINGS: [&str; 6] = ["by", "without", "on", "ignoring", "group_left", "group_right"];
/// Operators and literals that look like metric names.
const KEYWORDS: [&str; 8] = ["and", "or", "unless", "bool", "offset", "atan2", "inf", "nan"];
/// Functions that give the latest or the highest value of a range, so a new load shows at once.
const NOT_AVERAGING: [&str; 4] = ["irate", "idelta", "last_over_time", "max_over_time"];

/// The series and the ranges that a query uses.
#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    /// One for each metric name, such as `node_cpu_seconds_total{mode="idle"}`.
    pub selectors: Vec<String>,
    /// The longest range. A series can be this old and still count in the result.
    pub reach: Option<Span>,
    /// The longest range that is averaged over.
    pub window: Option<Span>,
}

/// Splits after the string that `text` starts with.
fn split_string(text: &str, quote: char) -> (&str, &str) {
    let mut is_escaped = false;
    for (offset, character) in text.char_indices().skip(1) {
        if character == quote && !is_escaped {
            return text.split_at(offset + 1);
        }
        is_escaped = character == '\\' && quote != '`' && !is_escaped;
    }
    (text, "")
}

/// Splits after the first `close` that is outside strings.
fn split_group(text: &str, close: char) -> (&str, &str) {
    let mut rest = text;
    while let Some(offset) = rest.find([close, '"', '\'', '`']) {
        rest = &rest[offset..];
        let found = char::from(rest.as_bytes()[0]);
        if found == close {
            return text.split_at(text.len() - rest.len() + 1);
        }
        rest = split_string(rest, found).1;
    }
    (text, "")
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_:.".contains(c)
}

/// Splits a query into words, strings, whole `{…}` and `[…]` groups, and single other characters.
/// Comments are dropped.
fn tokens(query: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = query.trim_start();
    while let Some(first) = rest.chars().next() {
        let (token, after) = match first {
            '#' => rest.split_at(rest.find('\n').unwrap_or(rest.len())),
            '"' | '\'' | '`' => split_string(rest, first),
            '{' => split_group(rest, '}'),
            '[' => split_group(rest, ']'),
            _ if is_in_word(first) => {
                rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()))
            }
            _ => rest.split_at(first.len_utf8()),
        };
        if first != '#' {
            tokens.push(token);
        }
        rest = after.trim_start();
    }
    tokens
}

fn is_among(words: &[&str], token: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(token))
}

/// Whether `token` could name a metric or a function.
fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic() || "_:".contains(first))
        && !is_among(&KEYWORDS, token)
        && !is_among(&GROUPINGS, token)
}

impl Outline {
    pub fn of(query: &str) -> Self {
        let tokens = tokens(query);
        let mut outline = Self::default();
        // For each open parenthesis, the function or keyword before it.
        let mut callers = Vec::new();
        let mut names = Vec::new();
        for (index, &token) in tokens.iter().enumerate() {
            let previous = if index == 0 { "" } else { tokens[index - 1] };
            let next = tokens.get(index + 1).copied().unwrap_or_default();
            let caller = callers.last().copied().unwrap_or_default();
            if token == "(" {
                callers.push(previous);
            } else if token == ")" {
                callers.pop();
            } else if let Some(inside) = token.strip_prefix('[') {
                // A subquery has its step after a colon.
                let range = inside.split([':', ']']).next().unwrap_or_default();
                let range = range.trim().parse().ok();
                outline.reach = outline.reach.max(range);
                if !is_among(&NOT_AVERAGING, caller) {
                    outline.window = outline.window.max(range);
                }
            } else if token.starts_with('{') && !is_name(previous) {
                outline.selectors.push(token.to_owned());
            } else if is_name(token) && !is_among(&GROUPINGS, caller) {
                let is_function = next == "(" || is_among(&["by", "without"], next);
                if !is_function && !names.contains(&token) {
                    names.push(token);
                    let matchers = if next.starts_with('{') { next } else { "" };
                    outline.selectors.push(format!("{token}{matchers}"));
                }
            }
        }
        outline
    }
}

#[cfg(test)]
mod tests {
    use super::Outline;

    #[test]
    fn series_and_ranges_are_told_from_functions_labels_and_strings() {
        for (query, selectors, reach, window) in [
            ("temp", &["temp"][..], "", ""),
            ("vector(1e3) + Inf", &[], "", ""),
            (
                r#"sum by (a) (rate(x{m="}[9h]"}[2m])) / SUM(rate(x[1m30s])) without (b)"#,
                &[r#"x{m="}[9h]"}"#],
                "2m",
                "2m",
            ),
            ("a:b * on (i) group_left (n) c offset 5m # d[1h]", &["a:b", "c"], "", ""),
            (r#"label_replace(irate(x[5m]), "a", '$1', `b\`, "c\"")"#, &["x"], "5m", ""),
            (r#"avg_over_time((a or {job="é"})[10m:30s])"#, &["a", r#"{job="é"}"#], "10m", "10m"),
            ("rate(x{a=\"[", &["x{a=\"["], "", ""),
        ] {
            let expected = Outline {
                selectors: selectors.iter().map(ToString::to_string).collect(),
                reach: reach.parse().ok(),
                window: window.parse().ok(),
            };
            assert_eq!(Outline::of(query), expected, "{query}");
        }
    }
}
