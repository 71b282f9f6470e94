//! The OpenAPI 3.1 document, from the routes and the types that their handlers use.

use axum::http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::routes::{Content, Route};
use crate::base::Problem;
use crate::state::Commit;

pub(super) fn with_optional_name<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = T::json_schema(generator);
    schema.remove("required");
    schema
}

pub(super) fn bytes(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "format": "binary"})
}

/// A stream of server-sent events. It has no type, since some tools take the schema for that of the
/// whole text, and others for that of one event.
pub(super) fn event(generator: &mut SchemaGenerator) -> Schema {
    // Clients get a model for the data, though no operation refers to it.
    generator.subschema_for::<Commit>();
    json_schema!({
        "description": "Each event's id is a revision, and its data a Commit. An error event's data is a Problem",
    })
}

pub(super) fn document<S>(routes: &[Route<S>]) -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut generator);
    }
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Billet",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Places workloads on nodes, and explains every decision. JSON bodies may also be sent as YAML.",
        },
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    });
    super::plain_schemas::simplify(&mut document);
    document
}

fn operation<S>(route: &Route<S>, generator: &mut SchemaGenerator) -> Value {
    let problem = json!({"description": "A problem", "content": {"application/problem+json": {"schema": generator.subschema_for::<Problem>()}}});
    let words =
        route.path.split(|c: char| !c.is_alphanumeric()).filter(|word| !["", "v1"].contains(word));
    let mut operation = json!({
        "operationId": words.fold(route.method.as_str().to_lowercase(), |id, word| id + "_" + word),
        "summary": route.summary,
        "parameters": parameters(route, generator),
        "responses": {
            "200": {"description": "Done", "content": {route.response.media_type: {"schema": (route.response.schema)(generator)}}},
            "4XX": problem,
            "503": problem,
            "504": problem,
        },
    });
    if route.method == Method::GET {
        operation["responses"]["304"] = json!({"description": "If-None-Match has its ETag"});
    }
    if let Some(role) = route.role {
        operation["description"] =
            json!(format!("Needs the role `{}`, if the server has tokens.", role.name()));
        operation["security"] = json!([{"token": []}, {}]);
    }
    if let Some(Content { media_type, schema }) = route.request {
        operation["requestBody"] =
            json!({"required": true, "content": {media_type: {"schema": schema(generator)}}});
    }
    operation
}

fn parameters<S>(route: &Route<S>, generator: &mut SchemaGenerator) -> Vec<Value> {
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<Value> =
        in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}})).collect();
    let query = (route.query)(generator);
    for (name, schema) in query.get("properties").and_then(Value::as_object).into_iter().flatten() {
        let mut schema = schema.as_object().cloned().unwrap_or_else(Map::new);
        let description = schema.remove("description").unwrap_or(json!(""));
        let mut parameter = json!({"name": name, "in": "query", "description": description, "schema": never_null(schema)});
        let required = query.get("required").and_then(Value::as_array);
        if required.is_some_and(|names| names.contains(&json!(name))) {
            parameter["required"] = json!(true);
        }
        parameters.push(parameter);
    }
    let description = "Waits until this server has that revision";
    parameters.push(json!({"name": super::revision::MIN_REVISION, "in": "query", "description": description, "schema": {"type": "integer", "minimum": 0, "maximum": i64::MAX}}));
    if route.method != Method::GET
        && route.role.is_some_and(|role| [super::Role::Submit, super::Role::Admin].contains(&role))
    {
        let description =
            "Acts only if this is the ETag of the item, or for a collection the current revision";
        parameters.push(json!({"name": "If-Match", "in": "header", "description": description, "schema": {"type": "string", "pattern": r#"^(\*|"[0-9]+")$"#}}));
    }
    if route.method == Method::PUT {
        let description = "With `*`, acts only if the item does not exist yet";
        parameters.push(json!({"name": "If-None-Match", "in": "header", "description": description, "schema": {"type": "string", "pattern": r#"^(\*|"[0-9]+")$"#}}));
    }
    parameters
}

/// An optional query parameter is left out, since a query string has no null.
fn never_null(mut schema: Map<String, Value>) -> Value {
    schema.remove("default");
    if let Some(first) = schema.get("anyOf").and_then(|options| options.get(0)) {
        return first.clone();
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    Value::Object(schema)
}
