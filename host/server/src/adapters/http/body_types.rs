//! The kinds of request body. A handler names one in its [`Call`], which sets the route's size
//! limit and its schema, and is the only way to read the body.
//!
//! A body is parsed when the handler asks for it, so each handler decides which error comes first.

use std::marker::PhantomData;

use billet_formats::{Document, Source};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::routes::{Content, JSON};
use super::spec;
use crate::adapters::http::Call;
use crate::base::{Problem, limits};

/// What a route needs to know of the body that its handler takes.
pub trait RequestBody: 'static {
    const MAX_BYTES: usize = limits::BODY_BYTES;

    /// What the OpenAPI document shows, if anything.
    fn content() -> Option<Content>;
}

/// No body. A small one is accepted and ignored.
pub struct NoBody;

/// A `T` in JSON or YAML.
pub struct Json<T>(PhantomData<T>);

/// A `T` in JSON or YAML, or an empty body for its default.
pub struct OptionalJson<T>(PhantomData<T>);

/// As [`OptionalJson`], but small and left out of the OpenAPI document.
pub struct Undocumented<T>(PhantomData<T>);

/// A `T` whose name may be left to the path.
pub struct Named<T>(PhantomData<T>);

/// A `T`, or text in some other format that the handler recognises.
pub struct JsonOrText<T>(PhantomData<T>);

/// A JSON merge patch (RFC 7386): it replaces the fields that it has, and `null` removes one.
pub struct MergePatch;

/// Up to `MAX` raw bytes.
pub struct Binary<const MAX: usize>;

fn json<T: JsonSchema>() -> Option<Content> {
    Some(Content { media_type: JSON, schema: SchemaGenerator::subschema_for::<T> })
}

impl RequestBody for NoBody {
    const MAX_BYTES: usize = limits::SMALL_BODY_BYTES;

    fn content() -> Option<Content> {
        None
    }
}

impl<T: 'static> RequestBody for Undocumented<T> {
    const MAX_BYTES: usize = limits::SMALL_BODY_BYTES;

    fn content() -> Option<Content> {
        None
    }
}

impl<T: JsonSchema + 'static> RequestBody for Json<T> {
    fn content() -> Option<Content> {
        json::<T>()
    }
}

impl<T: JsonSchema + 'static> RequestBody for OptionalJson<T> {
    fn content() -> Option<Content> {
        json::<T>()
    }
}

impl<T: JsonSchema + 'static> RequestBody for JsonOrText<T> {
    fn content() -> Option<Content> {
        json::<T>()
    }
}

impl<T: JsonSchema + 'static> RequestBody for Named<T> {
    fn content() -> Option<Content> {
        Some(Content { media_type: JSON, schema: spec::with_optional_name::<T> })
    }
}

impl RequestBody for MergePatch {
    fn content() -> Option<Content> {
        json::<Map<String, Value>>()
    }
}

impl<const MAX: usize> RequestBody for Binary<MAX> {
    const MAX_BYTES: usize = MAX;

    fn content() -> Option<Content> {
        Some(Content { media_type: "application/octet-stream", schema: spec::bytes })
    }
}

/// Decodes a body as text.
pub fn decode(bytes: &[u8]) -> Result<Source, Problem> {
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return Err(Problem::bad_request(
            "the body is gzipped; say so with Content-Encoding: gzip",
        ));
    }
    Ok(Source::decode("body".into(), bytes)?)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    Ok(Document::parse(&decode(bytes)?)?.read()?)
}

fn parse_or_default<T: DeserializeOwned + Default>(bytes: &[u8]) -> Result<T, Problem> {
    if bytes.trim_ascii().is_empty() { Ok(T::default()) } else { parse(bytes) }
}

impl<Query, T> Call<Query, Json<T>> {
    pub fn body(&self) -> Result<T, Problem>
    where
        T: DeserializeOwned,
    {
        parse(&self.body.bytes)
    }

    /// For a type that needs a parser of its own.
    pub fn body_with(&self, parser: fn(&[u8]) -> Result<T, Problem>) -> Result<T, Problem> {
        parser(&self.body.bytes)
    }
}

impl<Query, T: DeserializeOwned + Default> Call<Query, OptionalJson<T>> {
    pub fn body(&self) -> Result<T, Problem> {
        parse_or_default(&self.body.bytes)
    }
}

impl<Query, T: DeserializeOwned + Default> Call<Query, Undocumented<T>> {
    pub fn body(&self) -> Result<T, Problem> {
        parse_or_default(&self.body.bytes)
    }
}

impl<Query, T: DeserializeOwned> Call<Query, Named<T>> {
    /// The fields in `read_only`, which only a GET returns, are dropped.
    pub fn body(&self, read_only: &[&str]) -> Result<T, Problem> {
        let source = decode(&self.body.bytes)?;
        Ok(Document::parse(&source)?.without(read_only).named(&self.name)?.read()?)
    }
}

impl<Query, T: DeserializeOwned> Call<Query, JsonOrText<T>> {
    pub fn source(&self) -> Result<Source, Problem> {
        decode(&self.body.bytes)
    }

    /// Parses what [`Self::source`] returned, once that is known not to be the other format.
    pub fn body(&self, source: &Source) -> Result<T, Problem> {
        Ok(Document::parse(source)?.read()?)
    }
}

impl<Query> Call<Query, MergePatch> {
    /// The patch as text, since it can be merged only in the transaction that applies it.
    pub fn source(&self) -> Result<Source, Problem> {
        decode(&self.body.bytes)
    }
}

impl<Query, const MAX: usize> Call<Query, Binary<MAX>> {
    pub fn bytes(&self) -> &[u8] {
        &self.body.bytes
    }
}
