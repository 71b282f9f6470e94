//! Rewrites the derived JSON Schemas in the plain forms that client generators understand. Each
//! accepts the same values as before.

use serde_json::{Map, Value, json};

/// Rewrites a whole OpenAPI document.
pub(super) fn simplify(document: &mut Value) {
    simplify_nested(document);
    if let Some(schemas) = document["components"]["schemas"].as_object_mut() {
        let mut payloads = Map::new();
        for (name, schema) in schemas.iter_mut() {
            name_variants(name, schema, &mut payloads);
        }
        schemas.extend(payloads);
    }
}

fn simplify_nested(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                simplify_nested(item);
            }
        }
        Value::Object(object) => {
            merge_words(object);
            for (key, nested) in object {
                // Both allow any value, and generators take only the second.
                if *nested == true && (key == "schema" || key == "items") {
                    *nested = json!({});
                }
                simplify_nested(nested);
            }
        }
        _ => {}
    }
}

/// An enum whose words have descriptions is derived as a choice between schemas. This makes it one
/// enum again, with the descriptions as a list.
fn merge_words(schema: &mut Map<String, Value>) {
    let Some(Value::Array(options)) = schema.get("oneOf") else { return };
    let mut words = Vec::new();
    let mut description =
        schema.get("description").and_then(Value::as_str).unwrap_or("").to_owned();
    for option in options {
        match (&option["const"], &option["enum"]) {
            (Value::String(word), _) => {
                words.push(json!(word));
                if let Some(meaning) = option["description"].as_str() {
                    description += &format!("\n- `{word}`: {meaning}");
                }
            }
            (_, Value::Array(more)) if more.iter().all(Value::is_string) => {
                words.extend(more.iter().cloned());
            }
            _ => return,
        }
    }
    schema.remove("oneOf");
    schema.insert("type".to_owned(), json!("string"));
    schema.insert("enum".to_owned(), json!(words));
    schema.insert("description".to_owned(), json!(description.trim_start()));
}

/// Gives each `{"set_expiry": {…}}` of the union `Event` the name `EventSetExpiry`, and what it
/// holds the name `EventSetExpiryFields`. A generator would number them, or fail on them.
fn name_variants(union: &str, schema: &mut Value, named: &mut Map<String, Value>) {
    let key = if schema.get("oneOf").is_some() { "oneOf" } else { "anyOf" };
    let Some(Value::Array(variants)) = schema.get_mut(key) else { return };
    for variant in variants {
        let Some(Value::Object(properties)) = variant.get_mut("properties") else { continue };
        if properties.len() != 1 {
            continue;
        }
        let Some((tag, payload)) = properties.iter_mut().next() else { continue };
        let name = format!("{union}{}", pascal_case(tag));
        if payload.get("properties").is_some() {
            move_out(payload, format!("{name}Fields"), named);
        }
        move_out(variant, name, named);
    }
}

/// Puts a reference in the schema's place.
fn move_out(schema: &mut Value, name: String, named: &mut Map<String, Value>) {
    let reference = json!({"$ref": format!("#/components/schemas/{name}")});
    named.insert(name, std::mem::replace(schema, reference));
}

fn pascal_case(snake_case: &str) -> String {
    let mut name = String::new();
    for word in snake_case.split('_') {
        let mut letters = word.chars();
        name.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        name.extend(letters);
    }
    name
}
