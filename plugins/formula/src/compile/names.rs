//! What a name stands for: an input, a table, or one of a table's entries.

use super::{Compiler, Operand, Value};
use crate::expression::{Number, Text};
use crate::inputs::{self, Kind, ROOTS, Shape};
use crate::mistake::{Checked, Span, help, mistake, nearest, quoted};
use crate::syntax::{Form, Syntax};

/// A name, and the fields and quoted indexes that follow it. `None` for any other formula.
pub(super) fn path(syntax: &Syntax) -> Option<Vec<String>> {
    let last = match (&syntax.form, &syntax.parts[..]) {
        (Form::Name(name), _) => return Some(vec![(*name).to_owned()]),
        (Form::Field(name), _) => *name,
        (Form::Index, [_, Syntax { form: Form::Text(key), .. }]) => key,
        _ => return None,
    };
    let mut path = path(&syntax.parts[0])?;
    path.push(last.to_owned());
    Some(path)
}

impl Compiler {
    pub(super) fn reference(&mut self, syntax: &Syntax) -> Checked<Value> {
        let span = syntax.span;
        if let Some(path) = path(syntax) {
            match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["true"] => return Ok(Value::Condition(Number::Constant(1.0))),
                ["false"] => return Ok(Value::Condition(Number::Constant(0.0))),
                ["tables", name] => return self.table(name, span),
                [name] if self.tables.contains_key(*name) => return self.table(name, span),
                ["tables", _, ..] => {}
                [name, ..] if self.tables.contains_key(*name) => {}
                [root, ..] if ROOTS.contains(root) => return Ok(self.input(&path, span)?.1),
                _ => return mistake(span, self.unknown_name(&path, span)),
            }
        }

        let container = &syntax.parts[0];
        if path(container).is_some_and(|path| inputs::takes_a_key(&path)) {
            let cause = "an input's key must be written out, in quotes";
            return mistake(syntax.parts[1].span, cause);
        }
        let container = self.operand(container)?;
        let key = match syntax.form {
            Form::Field(name) => Operand { value: Value::Text(Text::Constant(name.into())), span },
            _ => self.operand(&syntax.parts[1])?,
        };
        self.entry(container, key, syntax)
    }

    fn table(&self, name: &str, span: Span) -> Checked<Value> {
        match self.tables.get(name) {
            Some(table) => Ok(Value::Table(table.clone())),
            None => {
                let help = help(name, self.tables.keys().map(String::as_str));
                mistake(span, format!("unknown table {}{help}", quoted(name)))
            }
        }
    }

    /// The input at `path`, which the scorer now asks the host for.
    pub(super) fn input(&mut self, path: &[String], span: Span) -> Checked<(Kind, Value)> {
        let (kind, name) = match inputs::find(path) {
            Ok(found) => found,
            Err(cause) => return mistake(span, cause),
        };
        let slot = self.inputs.slot(name.clone(), kind.shape);
        let value = match kind.shape {
            Shape::Number if kind.key == "CONDITION" => Value::Condition(Number::Input(slot)),
            Shape::Number => Value::Number(Number::Input(slot)),
            Shape::Text if kind.stem.ends_with(".label.") => Value::Label(Text::Input(slot)),
            Shape::Text => Value::Text(Text::Input(slot)),
            Shape::NumberList => Value::NumberList(slot),
            Shape::TextList => Value::TextList(slot),
        };
        self.note_read_as(name, &value);
        Ok((kind, value))
    }

    fn unknown_name(&self, path: &[String], span: Span) -> String {
        let name = path.join(".");
        let unknown = format!("unknown name {}", quoted(&name));
        // `node.label.disk-type` is a subtraction.
        let before = &self.source[..span.start];
        if let Some(earlier) = before.strip_suffix(['-', '/'])
            && earlier.ends_with(|last: char| last.is_ascii_alphabetic())
        {
            return format!(
                "{unknown}; a key with - or / in it goes in brackets, as in \
                 node.label[\"disk-type\"]"
            );
        }
        if before.trim_end().ends_with("==") || before.trim_end().ends_with("!=") {
            return format!("{unknown}; text goes in quotes");
        }
        if let Some((..=2, table)) = nearest(&path[0], self.tables.keys().take(100)) {
            return format!("{unknown}; did you mean the table {}?", quoted(table));
        }
        format!("{unknown}; did you mean {}?", inputs::nearest_input(&name))
    }
}
