//! The types that each operator takes.

use super::{Operand, Value};
use crate::expression::{Number, Text};
use crate::mistake::Checked;
use crate::operations::{Binary, TextTest, Unary};

pub(super) fn infix(operator: &str, left: Operand, right: Operand) -> Checked<Value> {
    let arithmetic = match operator {
        "+" => Binary::Add,
        "-" => Binary::Subtract,
        "*" => Binary::Multiply,
        "/" => Binary::Divide,
        "%" => Binary::Remainder,
        _ => return test(operator, left, right).map(Value::Condition),
    };
    Ok(Value::Number(Number::binary(arithmetic, left.number()?, right.number()?)))
}

fn test(operator: &str, left: Operand, right: Operand) -> Checked<Number> {
    match operator {
        "&&" => Ok(Number::binary(Binary::And, left.condition()?, right.condition()?)),
        "||" => Ok(Number::binary(Binary::Or, left.condition()?, right.condition()?)),
        "==" => equal(left, right),
        "!=" => Ok(Number::unary(Unary::Not, equal(left, right)?)),
        "<" => order((Binary::Less, TextTest::Less), left, right),
        ">" => order((Binary::Less, TextTest::Less), right, left),
        "<=" => order((Binary::AtMost, TextTest::AtMost), left, right),
        _ => order((Binary::AtMost, TextTest::AtMost), right, left),
    }
}

fn is_condition(operand: &Operand) -> bool {
    matches!(operand.value, Value::Condition(_))
}

fn equal(left: Operand, right: Operand) -> Checked<Number> {
    if left.is_text() && right.is_text() {
        return Ok(Number::TextTest(TextTest::Equal, Box::new([left.text()?, right.text()?])));
    }
    if left.is_text() && is_condition(&right) {
        return right.is_not("text", "; put it in quotes");
    }
    if is_condition(&left) && is_condition(&right) {
        return Ok(Number::binary(Binary::Equal, left.condition()?, right.condition()?));
    }
    Ok(Number::binary(Binary::Equal, left.number()?, right.number()?))
}

/// Two labels are compared as numbers. Other texts are compared by their bytes.
fn order((numbers, texts): (Binary, TextTest), left: Operand, right: Operand) -> Checked<Number> {
    let are_labels = matches!((&left.value, &right.value), (Value::Label(_), Value::Label(_)));
    if left.is_text() && right.is_text() && !are_labels {
        return Ok(Number::TextTest(texts, Box::new([left.text()?, right.text()?])));
    }
    Ok(Number::binary(numbers, left.number()?, right.number()?))
}

/// `condition ? then : otherwise`
pub(super) fn choice(condition: Number, then: Operand, otherwise: Operand) -> Checked<Value> {
    if then.is_text() && otherwise.is_text() {
        let has_label =
            matches!(then.value, Value::Label(_)) || matches!(otherwise.value, Value::Label(_));
        let text = Text::Choice(Box::new(condition), Box::new([then.text()?, otherwise.text()?]));
        return Ok(if has_label { Value::Label(text) } else { Value::Text(text) });
    }
    if is_condition(&then) {
        let parts = [condition, then.condition()?, otherwise.condition()?];
        return Ok(Value::Condition(Number::Choice(Box::new(parts))));
    }
    Ok(Value::Number(Number::Choice(Box::new([condition, then.number()?, otherwise.number()?]))))
}
