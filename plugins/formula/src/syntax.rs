//! Parses a formula into a tree, with CEL's grammar and precedence.

use crate::mistake::{Checked, Span, mistake, quoted};
use crate::tokens::{Token, tokens};

pub const MAX_BYTES: usize = 4096;
/// Whatever walks a tree recurses this deep at most.
const MAX_DEPTH: usize = 100;

/// The operators between two values, from the loosest binding to the tightest.
const PRECEDENCE: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

/// A formula, or a part of one, as it is written.
pub struct Syntax<'a> {
    pub form: Form<'a>,
    /// Its operands or arguments, in order.
    pub parts: Vec<Syntax<'a>>,
    pub span: Span,
    depth: usize,
}

pub enum Form<'a> {
    Number(f64),
    Text(String),
    Name(&'a str),
    /// `part.name`
    Field(&'a str),
    /// `part[part]`
    Index,
    /// `name(parts)`, with the place of the name. A method's receiver is its first part.
    Call(&'a str, Span),
    List,
    /// Its parts are keys and values in turn.
    Map,
    Prefix(&'static str),
    Infix(&'static str),
    /// `part ? part : part`
    Choice,
}

pub fn parse(source: &str) -> Checked<Syntax<'_>> {
    check_size(source)?;
    let mut parser = Parser { source, tokens: tokens(source)?, position: 0, nesting: 0 };
    let formula = parser.formula()?;
    match parser.peek() {
        Token::End => Ok(formula),
        _ => parser.expected("an operator, or the end"),
    }
}

pub fn check_size(source: &str) -> Checked<()> {
    if source.len() <= MAX_BYTES {
        return Ok(());
    }
    let start = source.floor_char_boundary(MAX_BYTES);
    let cause = format!("{} bytes of formula is over the limit of {MAX_BYTES}", source.len());
    mistake(Span { start, end: start }, cause)
}

fn too_deep<T>(span: Span) -> Checked<T> {
    mistake(span, format!("it is nested over the limit of {MAX_DEPTH} levels"))
}

fn tree<'a>(form: Form<'a>, parts: Vec<Syntax<'a>>, span: Span) -> Checked<Syntax<'a>> {
    let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
    if depth > MAX_DEPTH {
        return too_deep(span);
    }
    Ok(Syntax { form, parts, span, depth })
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<(Token<'a>, Span)>,
    /// Of the next token.
    position: usize,
    /// How many formulas, such as those in brackets, the next token is inside.
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.position].0
    }

    fn next_span(&self) -> Span {
        self.tokens[self.position].1
    }

    /// From `first` to the last token that was taken.
    fn since(&self, first: Span) -> Span {
        first.to(self.tokens[self.position - 1].1)
    }

    /// Takes the next token if it is this symbol or word.
    fn take(&mut self, wanted: &str) -> bool {
        let is_next = match *self.peek() {
            Token::Symbol(text) | Token::Name(text) => text == wanted,
            _ => false,
        };
        self.position += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, symbol: &str) -> Checked<()> {
        if self.take(symbol) { Ok(()) } else { self.expected(&quoted(symbol)) }
    }

    fn expected<T>(&self, wanted: &str) -> Checked<T> {
        let span = self.next_span();
        let cause = match self.peek() {
            Token::End => format!("expected {wanted}, but the formula ends"),
            Token::Name("and") => "write && for \"and\"".to_owned(),
            Token::Name("or") => "write || for \"or\"".to_owned(),
            _ => format!("expected {wanted}, not {}", quoted(span.of(self.source))),
        };
        mistake(span, cause)
    }

    fn formula(&mut self) -> Checked<Syntax<'a>> {
        self.nesting += 1;
        if self.nesting > MAX_DEPTH {
            return too_deep(self.next_span());
        }
        let first = self.next_span();
        let mut formula = self.operations(0)?;
        if self.take("?") {
            let then = self.formula()?;
            self.expect(":")?;
            let otherwise = self.formula()?;
            formula = tree(Form::Choice, vec![formula, then, otherwise], self.since(first))?;
        }
        self.nesting -= 1;
        Ok(formula)
    }

    /// Takes an operator of level `loosest` or tighter in [`PRECEDENCE`], and gives its level.
    fn operator(&mut self, loosest: usize) -> Option<(&'static str, usize)> {
        for (level, operators) in PRECEDENCE.into_iter().enumerate().skip(loosest) {
            for &operator in operators {
                if self.take(operator) {
                    return Some((operator, level));
                }
            }
        }
        None
    }

    /// Values joined by operators of level `loosest` or tighter. Equal ones group from the left.
    fn operations(&mut self, loosest: usize) -> Checked<Syntax<'a>> {
        let first = self.next_span();
        let mut left = self.prefixed()?;
        while let Some((operator, level)) = self.operator(loosest) {
            let right = self.operations(level + 1)?;
            left = tree(Form::Infix(operator), vec![left, right], self.since(first))?;
        }
        Ok(left)
    }

    fn prefixed(&mut self) -> Checked<Syntax<'a>> {
        let mut prefixes = Vec::new();
        while let &Token::Symbol(prefix @ ("-" | "!")) = self.peek() {
            prefixes.push((prefix, self.next_span()));
            self.position += 1;
        }
        let mut value = self.member()?;
        for (prefix, span) in prefixes.into_iter().rev() {
            value = tree(Form::Prefix(prefix), vec![value], self.since(span))?;
        }
        Ok(value)
    }

    /// A value with its fields, indexes and methods. CEL's `.?` is the same as `.` here.
    fn member(&mut self) -> Checked<Syntax<'a>> {
        let first = self.next_span();
        let mut value = self.primary()?;
        loop {
            let mut parts = vec![value];
            let form = if self.take(".") || self.take(".?") {
                self.field_or_method(&mut parts)?
            } else if self.take("[") {
                parts.push(self.formula()?);
                self.expect("]")?;
                Form::Index
            } else {
                return Ok(parts.remove(0));
            };
            value = tree(form, parts, self.since(first))?;
        }
    }

    fn field_or_method(&mut self, parts: &mut Vec<Syntax<'a>>) -> Checked<Form<'a>> {
        let &Token::Name(name) = self.peek() else { return self.expected("a name") };
        let span = self.next_span();
        self.position += 1;
        if !self.take("(") {
            return Ok(Form::Field(name));
        }
        parts.extend(self.items(")")?);
        Ok(Form::Call(name, span))
    }

    fn primary(&mut self) -> Checked<Syntax<'a>> {
        let span = self.next_span();
        if self.take("(") {
            let inner = self.formula()?;
            self.expect(")")?;
            return Ok(inner);
        }
        if self.take("[") {
            let items = self.items("]")?;
            return tree(Form::List, items, self.since(span));
        }
        if self.take("{") {
            let entries = self.items("}")?;
            return tree(Form::Map, entries, self.since(span));
        }
        let form = match self.peek().clone() {
            Token::Number(value) => Form::Number(value),
            Token::Text(text) => Form::Text(text),
            Token::Name(name) => Form::Name(name),
            Token::Symbol(_) | Token::End => return self.expected("a value"),
        };
        self.position += 1;
        if let Form::Name(name) = form
            && self.take("(")
        {
            let arguments = self.items(")")?;
            return tree(Form::Call(name, span), arguments, self.since(span));
        }
        tree(form, Vec::new(), span)
    }

    /// Formulas between commas, up to the bracket `closing`. In braces each is a `key: value`.
    fn items(&mut self, closing: &str) -> Checked<Vec<Syntax<'a>>> {
        let mut items = Vec::new();
        while !self.take(closing) {
            items.push(self.formula()?);
            if closing == "}" {
                self.expect(":")?;
                items.push(self.formula()?);
            }
            if !self.take(",") {
                self.expect(closing)?;
                break;
            }
        }
        Ok(items)
    }
}
