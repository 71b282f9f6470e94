//! Go's regular expressions, rewritten for the `regex` crate where the two differ.
//!
//! In Go `\d`, `\s`, `\w` and `\b` know only ASCII, `\Q…\E` quotes, a brace that begins no
//! repetition is itself, and a class has no nesting and no set operations.

use regex::Regex;

use crate::base::limits;
use crate::model::condition::predicate::compile_regexp;

pub(super) fn compile(pattern: &str) -> Result<Regex, String> {
    limits::at_most(pattern.len(), limits::PATTERN_BYTES, "bytes of pattern")?;
    let mut translator = Translator { rest: pattern, out: String::new() };
    while let Some(c) = translator.next() {
        match c {
            '\\' => translator.escape(),
            '[' => translator.class(),
            '{' if !begins_repetition(translator.rest) => translator.literal('{'),
            _ => translator.out.push(c),
        }
    }
    compile_regexp(pattern, &translator.out)
}

/// Whether the text after a brace is `2}`, `2,}` or `2,5}`.
fn begins_repetition(rest: &str) -> bool {
    let Some((inside, _)) = rest.split_once('}') else { return false };
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    !least.is_empty() && least.chars().chain(most.chars()).all(|c| c.is_ascii_digit())
}

/// Reads a pattern in Go's syntax from `rest`, and writes it to `out` in the `regex` crate's.
struct Translator<'a> {
    rest: &'a str,
    out: String,
}

impl Translator<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn copy(&mut self, bytes: usize) {
        let (copied, rest) = self.rest.split_at(bytes);
        self.out.push_str(copied);
        self.rest = rest;
    }

    fn literal(&mut self, c: char) {
        self.out.push_str(&regex::escape(&c.to_string()));
    }

    /// Translates what follows a backslash.
    fn escape(&mut self) {
        match self.next() {
            Some('d') => self.out.push_str("[0-9]"),
            Some('D') => self.out.push_str("[^0-9]"),
            Some('w') => self.out.push_str("[0-9A-Za-z_]"),
            Some('W') => self.out.push_str("[^0-9A-Za-z_]"),
            Some('s') => self.out.push_str(r"[\t\n\f\r ]"),
            Some('S') => self.out.push_str(r"[^\t\n\f\r ]"),
            Some('b') => self.out.push_str(r"(?-u:\b)"),
            Some('B') => self.out.push_str(r"(?-u:\B)"),
            Some('Q') => {
                let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                self.out.push_str(&regex::escape(quoted));
                self.rest = rest;
            }
            Some(c) if c.is_ascii_punctuation() => self.literal(c),
            Some(c) => {
                self.out.push('\\');
                self.out.push(c);
                if matches!(c, 'p' | 'P' | 'x') && self.rest.starts_with('{') {
                    self.copy(self.rest.find('}').map_or(0, |at| at + 1));
                }
            }
            None => self.out.push('\\'),
        }
    }

    /// Translates what follows the bracket that opens a class.
    fn class(&mut self) {
        self.out.push('[');
        if self.rest.starts_with('^') {
            self.copy(1);
        }
        let mut is_first = true;
        // Whether the last item was one character, which a dash would make the start of a range.
        let mut may_begin_range = false;
        let mut is_in_range = false;
        while let Some(c) = self.next() {
            let mut is_one_character = true;
            match c {
                ']' if !is_first => {
                    self.out.push(']');
                    return;
                }
                '-' if may_begin_range && !self.rest.starts_with(']') => {
                    self.out.push('-');
                    may_begin_range = false;
                    is_in_range = true;
                    continue;
                }
                '[' if self.rest.starts_with(':') && self.rest.contains(":]") => {
                    self.out.push('[');
                    self.copy(self.rest.find(":]").map_or(0, |at| at + 2));
                    is_one_character = false;
                }
                '\\' => {
                    is_one_character =
                        !self.rest.starts_with(['d', 'D', 'w', 'W', 's', 'S', 'p', 'P']);
                    self.escape();
                }
                _ => self.literal(c),
            }
            may_begin_range = is_one_character && !is_in_range;
            is_in_range = false;
            is_first = false;
        }
    }
}
