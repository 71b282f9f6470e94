//! JSON Schemas for the types whose written form is not their Rust form.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::base::{Patience, Quantity, Span, Timestamp};
use crate::model::Explain;
use crate::model::balance::Weights;
use crate::model::condition::{Operand, Operator};
use crate::model::policy::{MetricAges, Unknown};
use crate::model::spec::SampledAt;

macro_rules! schemas {
    ($($type:ident($generator:pat_param) => $schema:tt)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

/// One `T`, or one for each metric.
fn one_or_each<T: JsonSchema>(generator: &mut SchemaGenerator) -> [Schema; 2] {
    let one = generator.subschema_for::<T>();
    [json_schema!({"type": "object", "additionalProperties": one}), one]
}

schemas! {
    Quantity(_) => {
        "description": "An amount in Kubernetes' notation, such as 2, 0.5, 500m or 64Gi",
        "type": ["number", "string"],
        "minimum": 0,
        "pattern": r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]+)?$",
    }
    Timestamp(_) => {"type": "string", "format": "date-time"}
    Span(_) => {
        "description": "Such as 90s, 5m or 1h30m; a number is seconds",
        "type": ["string", "number"],
        "minimum": 0,
    }
    Patience(_) => {
        "description": "A duration, or never",
        "type": ["string", "number"],
        "minimum": 0,
    }
    Weights(_) => {
        "description": "A set (default or hbal), changes such as n1_score=4, or both, split by commas",
        "type": "string",
    }
    Explain(_) => {
        "description": "How many candidates to show for each replica; 5 by default",
        "anyOf": [{"type": "integer", "minimum": 0}, {"type": "string", "enum": ["all"]}],
    }
    Operator(_) => {"enum": Operator::spellings()}
    Operand(_) => {
        "type": ["string", "number", "boolean", "array"],
        "items": {"type": ["string", "number", "boolean"]},
    }
    Unknown(_) => {"anyOf": [{"enum": ["worst", "exclude"]}, {"type": "number"}]}
    SampledAt(generator) => {"anyOf": one_or_each::<Timestamp>(generator)}
    MetricAges(generator) => {"anyOf": one_or_each::<Span>(generator)}
}
