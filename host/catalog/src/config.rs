//! Checks a config that its plugin has refused against the plugin's JSON Schema.
//!
//! A plugin sees only JSON, so it cannot tell that `"80"` was meant as a number, and its message
//! seldom says which key is at fault. The schema tells both.

use serde_json::Value;

/// A schema is the plugin's own text, and its references may go in circles.
const MAX_REFERENCES: usize = 8;

/// What the schema says about a refused config.
pub struct Review {
    /// The config, with numbers and booleans in place of the text that stood for them.
    pub config: Value,
    /// The first value that the schema still does not allow, such as `config.rules[1].weight`.
    pub culprit: Option<String>,
}

pub fn review(mut config: Value, schema: &Value) -> Review {
    let mut walk = Walk { root: schema, culprit: None };
    walk.visit(&mut config, schema, "config");
    Review { config, culprit: walk.culprit }
}

/// A traversal of a config alongside its schema.
struct Walk<'a> {
    root: &'a Value,
    culprit: Option<String>,
}

impl<'a> Walk<'a> {
    /// Follows references, and takes an optional value's schema for the value's own.
    fn resolve(&self, mut schema: &'a Value) -> &'a Value {
        for _ in 0..MAX_REFERENCES {
            let pointer = schema["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
            if let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) {
                schema = target;
            } else if let Some([own, null]) = schema["anyOf"].as_array().map(Vec::as_slice)
                && null["type"] == "null"
            {
                schema = own;
            } else {
                break;
            }
        }
        schema
    }

    fn visit(&mut self, value: &mut Value, schema: &'a Value, path: &str) {
        let is_optional = value.is_null() && schema.get("anyOf").is_some();
        let schema = self.resolve(schema);
        if let Some(meant) = value.as_str().and_then(scalar)
            && !has_type(value, schema)
            && has_type(&meant, schema)
        {
            *value = meant;
        }
        if !is_optional && !allows(schema, value) {
            self.culprit.get_or_insert_with(|| path.to_owned());
        }
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    let own =
                        schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
                    self.visit(field, own, &format!("{path}.{key}"));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(item, &schema["items"], &format!("{path}[{index}]"));
                }
            }
            _ => {}
        }
    }
}

/// The number or boolean that a text spells.
fn scalar(text: &str) -> Option<Value> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" => Some(true.into()),
        "false" | "no" => Some(false.into()),
        number => match number.parse::<i64>() {
            Ok(whole) => Some(whole.into()),
            Err(_) => serde_json::Number::from_f64(number.parse().ok()?).map(Value::Number),
        },
    }
}

fn has_type(value: &Value, schema: &Value) -> bool {
    let is_of = |name: &Value| match name.as_str() {
        Some("null") => value.is_null(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("string") => value.is_string(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => true,
    };
    match &schema["type"] {
        Value::Array(names) => names.iter().any(is_of),
        name => is_of(name),
    }
}

/// Looks at the value itself, and not at what it holds.
fn allows(schema: &Value, value: &Value) -> bool {
    let number = value.as_f64();
    let is_too_low = number.zip(schema["minimum"].as_f64()).is_some_and(|(own, low)| own < low);
    let is_too_high = number.zip(schema["maximum"].as_f64()).is_some_and(|(own, high)| own > high);
    let is_listed = schema["enum"].as_array().is_none_or(|options| options.contains(value));
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_whole = required.all(|key| value.get(key).is_some());
    *schema != false
        && has_type(value, schema)
        && !is_too_low
        && !is_too_high
        && is_listed
        && is_whole
}
