//! Tables, lists and maps: writing them out, looking into them, and `in`.

use std::collections::BTreeMap;

use super::names::path;
use super::{Compiler, Operand, Value};
use crate::expression::{Number, Table, Text};
use crate::inputs;
use crate::mistake::{Checked, help, mistake, quoted};
use crate::operations::OfText;
use crate::syntax::{Form, Syntax};

impl Compiler {
    /// `[5, 3]` is the table `{0: 5, 1: 3}`.
    pub(super) fn list(&mut self, items: &[Syntax]) -> Checked<Value> {
        let mut entries = BTreeMap::new();
        for (index, item) in items.iter().enumerate() {
            entries.insert(index.to_string(), self.constant(item)?);
        }
        Ok(Value::Table(Table::new(entries)))
    }

    pub(super) fn map(&mut self, keys_and_values: &[Syntax]) -> Checked<Value> {
        let mut entries = BTreeMap::new();
        for [key, value] in keys_and_values.as_chunks().0 {
            if entries.insert(self.key(key)?, self.constant(value)?).is_some() {
                return mistake(key.span, "this key is given twice");
            }
        }
        Ok(Value::Table(Table::new(entries)))
    }

    fn constant(&mut self, syntax: &Syntax) -> Checked<f64> {
        match self.operand(syntax)?.number()? {
            Number::Constant(number) => Ok(number),
            _ => mistake(syntax.span, "a list or a map holds only constants"),
        }
    }

    fn key(&mut self, syntax: &Syntax) -> Checked<String> {
        match &syntax.form {
            Form::Text(text) => Ok(text.clone()),
            Form::Name(name) if !matches!(*name, "true" | "false") => {
                mistake(syntax.span, format!("unknown name {}; text goes in quotes", quoted(name)))
            }
            _ => Ok(self.constant(syntax)?.to_string()),
        }
    }

    /// `table[key]`, which is written as `syntax`. It is unknown where the table lacks the key.
    pub(super) fn entry(
        &mut self,
        table: Operand,
        key: Operand,
        syntax: &Syntax,
    ) -> Checked<Value> {
        let Value::Table(table) = table.value else { return table.is_not("a table", "") };
        if let Value::Text(Text::Constant(name)) = &key.value
            && table.under_text(name).is_nan()
        {
            let help = help(name, table.keys());
            return mistake(key.span, format!("the table has no key {}{help}", quoted(name)));
        }
        let entry = Value::Number(if key.is_text() {
            Number::of_text(OfText::Entry(table), key.text()?)
        } else {
            Number::Entry(table, Box::new(key.number()?))
        });
        // A table that is written out would make the reason as long as the formula.
        if path(&syntax.parts[0]).is_some() {
            self.note_read(syntax.span, &entry);
        }
        Ok(entry)
    }

    /// `item in collection`
    pub(super) fn membership(&mut self, item: &Syntax, collection: &Syntax) -> Checked<Number> {
        // CEL's `"zone" in node.label` asks whether the key is there.
        if let (Form::Text(key), Some(mut path)) = (&item.form, path(collection))
            && inputs::takes_a_key(&path)
        {
            path.push(key.clone());
            return self.has_input(&path, item.span.to(collection.span));
        }
        let item = self.operand(item)?;
        if let Form::List = collection.form {
            return self.among(item, &collection.parts);
        }
        let collection = self.operand(collection)?;
        match collection.value {
            Value::TextList(slot) => Ok(Number::InTextList(Box::new(item.text()?), slot)),
            Value::NumberList(slot) => Ok(Number::InNumberList(Box::new(item.number()?), slot)),
            Value::Table(table) if item.is_text() => {
                Ok(Number::of_text(OfText::IsKey(table), item.text()?))
            }
            Value::Table(table) => Ok(Number::IsKey(table, Box::new(item.number()?))),
            _ => collection.is_not("a list or a table", ""),
        }
    }

    /// Whether `item` is one of the constants in a list. They are all texts or all numbers.
    fn among(&mut self, item: Operand, members: &[Syntax]) -> Checked<Number> {
        let is_text = |member: &Syntax| matches!(member.form, Form::Text(_));
        let are_texts = members.first().map_or(item.is_text(), is_text);
        let mut keys = BTreeMap::new();
        for member in members {
            keys.insert(self.key(member)?, 1.0);
            if is_text(member) != are_texts {
                return mistake(member.span, "a list holds either texts or numbers, not both");
            }
        }
        let table = Table::new(keys);
        if are_texts {
            return Ok(Number::of_text(OfText::IsKey(table), item.text()?));
        }
        Ok(Number::IsKey(table, Box::new(item.number()?)))
    }
}
