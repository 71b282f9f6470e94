//! Reads text as an amount or as a length of time.

const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

fn plain(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Splits text where the first character that passes `test` is.
fn split_where(text: &str, test: fn(&char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|character| test(&character)).unwrap_or(text.len()))
}

/// A number, with or without one of Kubernetes' suffixes: `-2.5`, `500m`, `16Gi`.
pub fn quantity(text: &str) -> Option<f64> {
    let text = text.trim();
    if let Some(number) = plain(text) {
        return Some(number);
    }
    let (number, suffix) = split_where(text, char::is_ascii_alphabetic);
    let number = plain(number)?;
    if suffix == "m" {
        return Some(number / 1000.0);
    }
    for (base, suffixes) in [(1000_u64, DECIMAL), (1024, BINARY)] {
        if let Some(index) = suffixes.iter().position(|&known| known == suffix) {
            return Some(number * base.pow(index as u32 + 1) as f64);
        }
    }
    None
}

/// The seconds in a duration such as `90s` or `1h30m`. A bare number is seconds.
pub fn seconds(text: &str) -> Option<f64> {
    let mut rest = text.trim();
    if let Some(number) = plain(rest) {
        return Some(number);
    }
    let mut total = 0.0;
    loop {
        let (number, after) = split_where(rest, char::is_ascii_alphabetic);
        let (unit, after) = split_where(after, |character| !character.is_ascii_alphabetic());
        let number = plain(number).filter(|&number| number >= 0.0)?;
        total += match unit {
            "ms" => number / 1000.0,
            "s" => number,
            "m" => number * 60.0,
            "h" => number * 3600.0,
            "d" => number * 86_400.0,
            _ => return None,
        };
        rest = after.trim_start();
        if rest.is_empty() {
            return Some(total);
        }
    }
}
