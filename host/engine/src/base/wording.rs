//! The small pieces that messages are put together from.

use std::fmt::Display;

/// The option that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, options: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and nothing this long is a typo.
    if typed.len() > 2 * crate::base::limits::NAME_BYTES {
        return None;
    }
    let typed = typed.to_lowercase();
    options
        .into_iter()
        .map(|option| (strsim::osa_distance(&typed, &option.to_lowercase()), option))
        .min()
        .filter(|&(distance, _)| distance <= (typed.chars().count() / 3).max(1))
        .map(|(_, option)| option)
}

/// `; did you mean "x"?`, or nothing if no option is close.
pub fn suggestion<'a>(typed: &str, options: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, options).map(|option| format!("; did you mean {option:?}?")).unwrap_or_default()
}

/// The message for a word that is not among a few fixed `options`.
pub fn unknown(what: &str, typed: &str, options: &[&str]) -> String {
    let mut help = suggestion(typed, options.iter().copied());
    if help.is_empty() && !options.is_empty() {
        help = format!("; expected one of: {}", options.join(", "));
    }
    format!("unknown {what} {:?}{help}", clipped(typed, 80))
}

/// `1 node`, `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b, c and 4 more`, for the first few of `total` names.
pub fn some_of(names: impl IntoIterator<Item = impl Display>, total: usize) -> String {
    let shown: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    match total.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `text`, cut to about `bytes` with a mark where it was cut.
pub fn clipped(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)])
}
