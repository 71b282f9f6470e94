//! Splits a formula into numbers, texts, names and symbols.

use crate::mistake::{Checked, Span, mistake, quoted};

/// Longer ones come before those that they start with.
const SYMBOLS: [&str; 25] = [
    "&&", "||", "==", "!=", "<=", ">=", ".?", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":",
    "(", ")", "[", "]", "{", "}", ",", ".",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Number(f64),
    Text(String),
    Name(&'a str),
    Symbol(&'static str),
    End,
}

/// The tokens of `source`. The last is [`Token::End`].
pub fn tokens(source: &str) -> Checked<Vec<(Token<'_>, Span)>> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        if first.is_whitespace() {
            start += first.len_utf8();
            continue;
        }
        if rest.starts_with("//") {
            start += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        let (token, length) = token(rest).map_err(|mistake| mistake.moved_by(start))?;
        tokens.push((token, Span { start, end: start + length }));
        start += length;
    }
    tokens.push((Token::End, Span { start, end: start }));
    Ok(tokens)
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn length_of_run(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|character| !belongs(character)).unwrap_or(text.len())
}

/// The token that `rest` starts with, and its length.
fn token(rest: &str) -> Checked<(Token<'_>, usize)> {
    let starts_with_digit = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
    if starts_with_digit(rest.strip_prefix('.').unwrap_or(rest)) {
        return number(rest);
    }
    if rest.starts_with(['"', '\'']) {
        return text(rest);
    }
    if rest.starts_with(is_in_name) {
        let length = length_of_run(rest, is_in_name);
        return Ok((Token::Name(&rest[..length]), length));
    }
    if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
        return Ok((Token::Symbol(symbol), symbol.len()));
    }
    let stray = &rest[..rest.chars().next().map_or(0, char::len_utf8)];
    let help = match stray {
        "=" => "; to compare, write ==",
        "&" => "; write &&",
        "|" => "; write ||",
        "^" => "; for a power, write pow(x, y)",
        "“" | "”" | "‘" | "’" => "; write a straight quote",
        "−" | "–" | "—" => "; write a plain minus sign",
        _ => "",
    };
    mistake(Span { start: 0, end: stray.len() }, format!("unexpected {}{help}", quoted(stray)))
}

fn number(rest: &str) -> Checked<(Token<'_>, usize)> {
    let is_in_number = |character| is_in_name(character) || character == '.';
    let mut length = length_of_run(rest, is_in_number);
    if rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
        length += 1 + length_of_run(&rest[length + 1..], is_in_number);
    }
    let written = &rest[..length];
    match written.parse::<f64>() {
        Ok(value) if value.is_finite() => Ok((Token::Number(value), length)),
        _ => mistake(
            Span { start: 0, end: length },
            format!(
                "{} is not a number; write an amount with a unit as quantity(\"16Gi\") or \
                 duration(\"90m\")",
                quoted(written)
            ),
        ),
    }
}

fn text(rest: &str) -> Checked<(Token<'_>, usize)> {
    let quote = char::from(rest.as_bytes()[0]);
    let mut characters = rest.char_indices().skip(1);
    let mut text = String::new();
    while let Some((at, character)) = characters.next() {
        match character {
            '\n' => break,
            '\\' => match characters.next() {
                Some((_, escaped @ ('\\' | '"' | '\''))) => text.push(escaped),
                Some((_, 'n')) => text.push('\n'),
                Some((_, 't')) => text.push('\t'),
                _ => {
                    let cause = r#"unknown escape; expected one of: \\, \", \', \n, \t"#;
                    return mistake(Span { start: at, end: at + 1 }, cause);
                }
            },
            _ if character == quote => return Ok((Token::Text(text), at + 1)),
            _ => text.push(character),
        }
    }
    mistake(Span { start: 0, end: 1 }, "this quote is never closed")
}
