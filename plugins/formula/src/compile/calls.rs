//! The functions. Each can also be written as a method of its first argument.

use super::names::path;
use super::{Compiler, Operand, Value, operators};
use crate::expression::{Number, Text};
use crate::inputs::{ROOTS, Shape};
use crate::mistake::{Checked, Span, help, mistake, quoted};
use crate::operations::{Binary, OfText, Reduction, TextTest, Unary};
use crate::syntax::{Form, Syntax};

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
const ANY: usize = usize::MAX;

#[derive(Clone, Copy)]
enum Function {
    Math(fn(f64) -> f64),
    Power,
    Clamp,
    /// The least or the greatest of its arguments, or of one list.
    Extreme(Binary, Reduction),
    Sum,
    Size,
    Has,
    OrValue,
    Double,
    Int,
    Duration,
    Test(TextTest),
    /// A part of the time, given Unix seconds.
    Clock(fn(f64) -> f64),
}

/// Each function's name, and the fewest and most arguments that it takes.
const FUNCTIONS: &[(&str, Function, usize, usize)] = &[
    ("min", Function::Extreme(Binary::Min, Reduction::Min), 1, ANY),
    ("max", Function::Extreme(Binary::Max, Reduction::Max), 1, ANY),
    ("clamp", Function::Clamp, 3, 3),
    ("abs", Function::Math(f64::abs), 1, 1),
    ("floor", Function::Math(f64::floor), 1, 1),
    ("ceil", Function::Math(f64::ceil), 1, 1),
    ("round", Function::Math(f64::round), 1, 1),
    ("sqrt", Function::Math(f64::sqrt), 1, 1),
    ("exp", Function::Math(f64::exp), 1, 1),
    ("log", Function::Math(f64::ln), 1, 1),
    ("log2", Function::Math(f64::log2), 1, 1),
    ("log10", Function::Math(f64::log10), 1, 1),
    ("pow", Function::Power, 2, 2),
    ("sum", Function::Sum, 1, 1),
    ("size", Function::Size, 1, 1),
    ("has", Function::Has, 1, 1),
    ("orValue", Function::OrValue, 2, 2),
    ("double", Function::Double, 1, 1),
    ("int", Function::Int, 1, 1),
    ("quantity", Function::Double, 1, 1),
    ("duration", Function::Duration, 1, 1),
    ("startsWith", Function::Test(TextTest::StartsWith), 2, 2),
    ("endsWith", Function::Test(TextTest::EndsWith), 2, 2),
    ("contains", Function::Test(TextTest::Contains), 2, 2),
    ("hour", Function::Clock(|seconds| (seconds / HOUR).floor().rem_euclid(24.0)), 0, 1),
    // The first day of 1970 was a Thursday. As in CEL, Sunday is 0.
    ("weekday", Function::Clock(|seconds| ((seconds / DAY).floor() + 4.0).rem_euclid(7.0)), 0, 1),
    // The names that CEL's `math` library has for the first two.
    ("least", Function::Extreme(Binary::Min, Reduction::Min), 1, ANY),
    ("greatest", Function::Extreme(Binary::Max, Reduction::Max), 1, ANY),
];

fn find(name: &str, span: Span, arguments: usize) -> Checked<Function> {
    let Some(&(_, function, fewest, most)) = FUNCTIONS.iter().find(|(known, ..)| *known == name)
    else {
        let help = match name {
            "matches" => "; write node.matches[\"KEY regexp PATTERN\"]".to_owned(),
            "getHours" => "; write hour(), or hour(1) for an hour ahead of UTC".to_owned(),
            _ => help(name, FUNCTIONS.iter().map(|&(known, ..)| known)),
        };
        return mistake(span, format!("unknown function {}{help}", quoted(name)));
    };
    if (fewest..=most).contains(&arguments) {
        return Ok(function);
    }
    let wanted = match (fewest, most) {
        (1, 1) => "1 argument".to_owned(),
        (_, ANY) => format!("{fewest} or more arguments"),
        _ if fewest == most => format!("{fewest} arguments"),
        _ => format!("{fewest} or {most} arguments"),
    };
    mistake(span, format!("{name} takes {wanted}, not {arguments}"))
}

impl Compiler {
    pub(super) fn call(&mut self, name: &str, span: Span, arguments: &[Syntax]) -> Checked<Value> {
        // The `math` of `math.abs(x)` is no argument.
        let arguments = match arguments {
            [Syntax { form: Form::Name("math"), .. }, rest @ ..] => rest,
            _ => arguments,
        };
        let number = match find(name, span, arguments.len())? {
            Function::Has => return self.has(&arguments[0]).map(Value::Condition),
            Function::OrValue => {
                return or_value(self.operand(&arguments[0])?, self.operand(&arguments[1])?);
            }
            Function::Test(test) => {
                let text = self.operand(&arguments[0])?.text()?;
                let part = self.operand(&arguments[1])?.text()?;
                return Ok(Value::Condition(Number::TextTest(test, Box::new([text, part]))));
            }
            Function::Math(math) => Number::unary(Unary::Other(math), self.number(&arguments[0])?),
            Function::Power => {
                let base = self.number(&arguments[0])?;
                Number::binary(Binary::Power, base, self.number(&arguments[1])?)
            }
            Function::Clamp => {
                let value = self.number(&arguments[0])?;
                let raised = Number::binary(Binary::Max, value, self.number(&arguments[1])?);
                Number::binary(Binary::Min, raised, self.number(&arguments[2])?)
            }
            Function::Extreme(operation, reduction) => match arguments {
                [Syntax { form: Form::List, parts, .. }] if !parts.is_empty() => {
                    self.combined(operation, parts)?
                }
                [list] => reduced(reduction, self.operand(list)?)?,
                _ => self.combined(operation, arguments)?,
            },
            Function::Sum => reduced(Reduction::Sum, self.operand(&arguments[0])?)?,
            Function::Size => size(self.operand(&arguments[0])?)?,
            Function::Double => double(self.operand(&arguments[0])?)?,
            Function::Int => {
                Number::unary(Unary::Other(f64::trunc), double(self.operand(&arguments[0])?)?)
            }
            Function::Duration => {
                read_as(OfText::Duration, "a duration", self.operand(&arguments[0])?)?
            }
            Function::Clock(part) => self.clock(name, part, arguments.first())?,
        };
        Ok(Value::Number(number))
    }

    fn number(&mut self, syntax: &Syntax) -> Checked<Number> {
        self.operand(syntax)?.number()
    }

    /// Joins one or more numbers by halves, so that many of them make no deep tree.
    fn combined(&mut self, operation: Binary, numbers: &[Syntax]) -> Checked<Number> {
        if let [number] = numbers {
            return self.number(number);
        }
        let (front, back) = numbers.split_at(numbers.len() / 2);
        let front = self.combined(operation, front)?;
        Ok(Number::binary(operation, front, self.combined(operation, back)?))
    }

    /// A part of the time of day, in UTC or at an offset of some hours from it.
    fn clock(
        &mut self,
        name: &str,
        part: fn(f64) -> f64,
        offset: Option<&Syntax>,
    ) -> Checked<Number> {
        let slot = self.inputs.slot("fleet.now".to_owned(), Shape::Number);
        let mut seconds = Number::Input(slot);
        let mut written = "";
        if let Some(offset) = offset {
            let hours = self.number(offset)?;
            let shift = Number::binary(Binary::Multiply, hours, Number::Constant(HOUR));
            seconds = Number::binary(Binary::Add, seconds, shift);
            written = offset.span.of(&self.source);
        }
        let number = Number::unary(Unary::Other(part), seconds);
        self.note_read_as(format!("{name}({written})"), &Value::Number(number.clone()));
        Ok(number)
    }

    fn has(&mut self, syntax: &Syntax) -> Checked<Number> {
        match path(syntax) {
            Some(path) if ROOTS.contains(&path[0].as_str()) => self.has_input(&path, syntax.span),
            _ => is_present(self.operand(syntax)?),
        }
    }

    /// A resource that is absent reads as 0 and never as unknown, so to have it is to have more.
    pub(super) fn has_input(&mut self, path: &[String], span: Span) -> Checked<Number> {
        match self.input(path, span)? {
            (kind, Value::Number(amount))
                if kind.key == "RESOURCE" && !kind.stem.ends_with(".limit.") =>
            {
                Ok(Number::binary(Binary::Less, Number::Constant(0.0), amount))
            }
            (_, value) => is_present(Operand { value, span }),
        }
    }
}

fn is_present(operand: Operand) -> Checked<Number> {
    match operand.value {
        Value::Number(number) | Value::Condition(number) => {
            Ok(Number::unary(Unary::IsKnown, number))
        }
        Value::Text(text) | Value::Label(text) => Ok(Number::of_text(OfText::IsSet, text)),
        _ => Ok(Number::binary(Binary::Less, Number::Constant(0.0), size(operand)?)),
    }
}

fn or_value(value: Operand, fallback: Operand) -> Checked<Value> {
    match (&value.value, &fallback.value) {
        (Value::Text(text) | Value::Label(text), Value::Text(_) | Value::Label(_)) => {
            // The text is used twice, so a chain of these would double in size at each link.
            if let Text::Choice(..) = text {
                return mistake(value.span, "for several fallbacks, write a.orValue(b.orValue(c))");
            }
            operators::choice(Number::of_text(OfText::IsSet, text.clone()), value, fallback)
        }
        (Value::Condition(_), _) => {
            let either = Number::binary(Binary::OrValue, value.condition()?, fallback.condition()?);
            Ok(Value::Condition(either))
        }
        _ => {
            Ok(Value::Number(Number::binary(Binary::OrValue, value.number()?, fallback.number()?)))
        }
    }
}

fn reduced(reduction: Reduction, list: Operand) -> Checked<Number> {
    match list.value {
        Value::NumberList(slot) => Ok(Number::OfNumberList(reduction, slot)),
        _ => list.is_not("an input that is a list of numbers", ""),
    }
}

fn size(operand: Operand) -> Checked<Number> {
    match operand.value {
        Value::NumberList(slot) => Ok(Number::OfNumberList(Reduction::Size, slot)),
        Value::TextList(slot) => Ok(Number::SizeOfTextList(slot)),
        Value::Text(text) | Value::Label(text) => Ok(Number::of_text(OfText::Size, text)),
        _ => operand.is_not("text, or an input that is a list", ""),
    }
}

fn double(operand: Operand) -> Checked<Number> {
    match operand.value {
        Value::Number(number) | Value::Condition(number) => Ok(number),
        _ => read_as(OfText::Quantity, "a number", operand),
    }
}

/// Reads text as a number. Text that is written out and cannot be read is a mistake.
fn read_as(function: OfText, what: &str, text: Operand) -> Checked<Number> {
    let span = text.span;
    match Number::of_text(function, text.text()?) {
        Number::Constant(number) if number.is_nan() => mistake(span, format!("this is not {what}")),
        number => Ok(number),
    }
}
