//! Checks a formula's names and types, and turns its syntax into an expression.

mod calls;
mod names;
mod operators;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::expression::{Number, Slot, Table, Text};
use crate::inputs::{Inputs, ROOTS};
use crate::mistake::{Checked, Span, mistake, on_one_line, quoted};
use crate::operations::{OfText, Unary};
use crate::syntax::{Form, Syntax, parse};

/// An expression, with its type.
#[derive(Clone)]
pub enum Value {
    Number(Number),
    Condition(Number),
    Text(Text),
    /// Text that is read as a number wherever one is needed.
    Label(Text),
    NumberList(Slot),
    TextList(Slot),
    Table(Arc<Table>),
}

/// A value, and where it is written.
struct Operand {
    value: Value,
    span: Span,
}

/// What the formulas of one scorer share.
pub struct Compiler {
    tables: BTreeMap<String, Arc<Table>>,
    pub inputs: Inputs,
    /// The inputs and the tables' entries that they read, each as it is first written.
    pub read: Vec<(String, Value)>,
    /// The formula that is being compiled.
    source: String,
}

impl Operand {
    fn is_not<T>(&self, wanted: &str, help: &str) -> Checked<T> {
        let actual = match self.value {
            Value::Number(_) => "a number",
            Value::Condition(_) => "a condition",
            Value::Text(_) | Value::Label(_) => "text",
            Value::NumberList(_) | Value::TextList(_) => "a list",
            Value::Table(_) => "a table",
        };
        mistake(self.span, format!("expected {wanted}, but this is {actual}{help}"))
    }

    fn is_text(&self) -> bool {
        matches!(self.value, Value::Text(_) | Value::Label(_))
    }

    fn number(self) -> Checked<Number> {
        match self.value {
            Value::Number(number) => Ok(number),
            Value::Label(text) => Ok(Number::of_text(OfText::Quantity, text)),
            Value::Condition(_) => self.is_not("a number", "; write (CONDITION ? 1 : 0)"),
            _ => self.is_not("a number", ""),
        }
    }

    fn condition(self) -> Checked<Number> {
        match self.value {
            Value::Condition(condition) => Ok(condition),
            _ => self.is_not("a condition", "; compare it with something"),
        }
    }

    fn text(self) -> Checked<Text> {
        match self.value {
            Value::Text(text) | Value::Label(text) => Ok(text),
            _ => self.is_not("text", ""),
        }
    }
}

impl Compiler {
    pub fn new(tables: BTreeMap<String, BTreeMap<String, f64>>) -> Result<Self, String> {
        let is_taken = |name: &&String| ROOTS.contains(&name.as_str()) || *name == "tables";
        if let Some(name) = tables.keys().find(is_taken) {
            return Err(format!("a table cannot be called {} (in config.tables)", quoted(name)));
        }
        Ok(Self {
            tables: tables.into_iter().map(|(name, table)| (name, Table::new(table))).collect(),
            inputs: Inputs::default(),
            read: Vec::new(),
            source: String::new(),
        })
    }

    pub fn score(&mut self, source: &str) -> Checked<Number> {
        self.formula(source)?.number()
    }

    pub fn veto(&mut self, source: &str) -> Checked<Number> {
        self.formula(source)?.condition()
    }

    /// A formula of any type, for a reason to show.
    pub fn shown(&mut self, source: &str) -> Checked<Value> {
        Ok(self.formula(source)?.value)
    }

    fn formula(&mut self, source: &str) -> Checked<Operand> {
        let syntax = parse(source)?;
        self.source = source.to_owned();
        self.operand(&syntax)
    }

    fn operand(&mut self, syntax: &Syntax) -> Checked<Operand> {
        let value = match (&syntax.form, &syntax.parts[..]) {
            (Form::Number(number), _) => Value::Number(Number::Constant(*number)),
            (Form::Text(text), _) => Value::Text(Text::Constant(text.clone())),
            (Form::Name(_) | Form::Field(_) | Form::Index, _) => self.reference(syntax)?,
            (Form::Call(name, span), arguments) => self.call(name, *span, arguments)?,
            (Form::List, items) => self.list(items)?,
            (Form::Map, entries) => self.map(entries)?,
            (Form::Prefix("!"), [operand]) => {
                Value::Condition(Number::unary(Unary::Not, self.operand(operand)?.condition()?))
            }
            (Form::Prefix(_), [operand]) => {
                Value::Number(Number::unary(Unary::Negate, self.operand(operand)?.number()?))
            }
            (Form::Infix("in"), [item, collection]) => {
                Value::Condition(self.membership(item, collection)?)
            }
            (Form::Infix(operator), [left, right]) => {
                operators::infix(operator, self.operand(left)?, self.operand(right)?)?
            }
            (Form::Choice, [condition, then, otherwise]) => {
                let condition = self.operand(condition)?.condition()?;
                operators::choice(condition, self.operand(then)?, self.operand(otherwise)?)?
            }
            _ => unreachable!("the parser gives each operator its operands"),
        };
        Ok(Operand { value, span: syntax.span })
    }

    /// Has the default reason show this value.
    fn note_read(&mut self, span: Span, value: &Value) {
        self.note_read_as(on_one_line(span.of(&self.source)), value);
    }

    fn note_read_as(&mut self, name: String, value: &Value) {
        if self.read.iter().all(|(known, _)| *known != name) {
            self.read.push((name, value.clone()));
        }
    }
}
