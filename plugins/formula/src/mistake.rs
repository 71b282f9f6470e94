//! What is wrong with a formula, and where.

/// Characters shown on each side of a mistake, in a long line.
const CONTEXT: usize = 40;
/// Longer names are cut in messages.
const NAME_CHARS: usize = 80;

/// A stretch of a formula, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of `self` to the end of `last`.
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn of(self, source: &str) -> &str {
        &source[self.start..self.end]
    }
}

pub struct Mistake {
    span: Span,
    cause: String,
}

pub type Checked<T> = Result<T, Mistake>;

pub fn mistake<T>(span: Span, cause: impl Into<String>) -> Checked<T> {
    Err(Mistake { span, cause: cause.into() })
}

impl Mistake {
    /// For a formula that starts at `offset` in a longer text.
    pub fn moved_by(mut self, offset: usize) -> Self {
        self.span = Span { start: self.span.start + offset, end: self.span.end + offset };
        self
    }

    /// The cause, then the line of `source` that has the mistake, with carets under it. The host
    /// finds the line of the policy file by `(in config.…)`.
    pub fn report(&self, setting: &str, source: &str) -> String {
        let start = self.span.start.min(source.trim_end().len());
        let before = source[..start].rsplit('\n').next().unwrap_or_default();
        let rest = source[start..].lines().next().unwrap_or_default();
        let (wrong, after) = rest.split_at(self.span.end.saturating_sub(start).min(rest.len()));

        let hidden = before.chars().count().saturating_sub(CONTEXT);
        let mut lead: String = before.chars().skip(hidden).collect();
        if hidden > 0 {
            lead.insert(0, '…');
        }
        let wrong = shortened(wrong, NAME_CHARS);
        let line = format!("{lead}{wrong}{}", shortened(after, CONTEXT));
        format!(
            "{} (in config.{setting})\n  | {}\n  | {}{}",
            self.cause,
            line.replace(char::is_control, " "),
            " ".repeat(lead.chars().count()),
            "^".repeat(wrong.chars().count().max(1)),
        )
    }
}

fn shortened(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The user's own text, as a message shows it.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, NAME_CHARS))
}

pub fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The option that takes the fewest edits to reach from `typed`, with that number of edits.
pub fn nearest<T: AsRef<str>>(
    typed: &str,
    options: impl IntoIterator<Item = T>,
) -> Option<(usize, T)> {
    // Edit distance is quadratic, and is paid for in fuel.
    let typed = shortened(typed, NAME_CHARS).to_lowercase();
    let distance =
        |option: &T| strsim::osa_distance(&typed, &shortened(option.as_ref(), NAME_CHARS));
    let measured = options.into_iter().map(|option| (distance(&option), option));
    measured.min_by_key(|&(edits, _)| edits)
}

/// `; did you mean "x"?` if an option is close, or else the options.
pub fn help<'a>(typed: &str, options: impl Iterator<Item = &'a str> + Clone) -> String {
    const COMPARED: usize = 200;
    const LISTED: usize = 30;
    match nearest(typed, options.clone().take(COMPARED)) {
        Some((edits, option)) if edits <= (typed.len() / 3).max(1) => {
            format!("; did you mean {}?", quoted(option))
        }
        Some(_) => {
            let listed: Vec<&str> = options.take(LISTED).collect();
            format!("; expected one of: {}", shortened(&listed.join(", "), 300))
        }
        None => String::new(),
    }
}
