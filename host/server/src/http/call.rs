//! What a handler is given, and what it returns.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use billet_formats::{Document, Source};
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};

use super::IfMatch;
use super::body::Buffered;
use crate::problem::Problem;

pub struct Call<Query> {
    /// The route's parameter, decoded; empty if it has none.
    pub name: String,
    pub query: Query,
    pub headers: HeaderMap,
    /// The name of the caller's token.
    pub by: String,
    pub(super) body: Arc<Buffered>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoQuery {}

/// A query parameter that is true or false. With no value, as in `?force`, it is true.
#[derive(Clone, Copy, Default, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.to_lowercase().as_str() {
            "" | "true" | "1" => Ok(Self(true)),
            "false" | "0" => Ok(Self(false)),
            _ => Err(D::Error::custom("expected true or false")),
        }
    }
}

impl<Query> Call<Query> {
    pub fn bytes(&self) -> &[u8] {
        &self.body.bytes
    }

    pub fn source(&self) -> Result<Source, Problem> {
        if self.bytes().starts_with(&[0x1f, 0x8b]) {
            return Err(Problem::bad_request(
                "the body is gzipped; say so with Content-Encoding: gzip",
            ));
        }
        Ok(Source::decode("body".into(), self.bytes())?)
    }

    /// The body, in JSON or YAML.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        Ok(Document::parse(&self.source()?)?.read()?)
    }

    /// For a body in which every field may be left out.
    pub fn body_or_default<T: DeserializeOwned + Default>(&self) -> Result<T, Problem> {
        if self.bytes().trim_ascii().is_empty() { Ok(T::default()) } else { self.body() }
    }

    /// A body whose name is in the path. Fields that only a GET returns are dropped.
    pub fn named_body<T: DeserializeOwned>(&self, read_only: &[&str]) -> Result<T, Problem> {
        Ok(Document::parse(&self.source()?)?.without(read_only).named(&self.name)?.read()?)
    }

    pub fn if_match(&self) -> IfMatch {
        IfMatch::of(&self.headers)
    }
}

/// A response whose body has the shape `T`, which is how the spec learns it.
pub struct Reply<T>(pub(super) Response, PhantomData<fn() -> T>);

/// A body that is not one JSON value.
pub type Opaque = String;

impl<T: Serialize> Reply<T> {
    pub fn json(value: &T) -> Result<Self, Problem> {
        let mut body = serde_json::to_vec(value)?;
        body.push(b'\n');
        Ok(Self(([(header::CONTENT_TYPE, "application/json")], body).into_response(), PhantomData))
    }

    pub fn tagged(value: &T, etag: Option<u64>) -> Result<Self, Problem> {
        let mut reply = Self::json(value)?;
        let tag = etag.and_then(|etag| HeaderValue::try_from(format!("\"{etag}\"")).ok());
        reply.0.headers_mut().extend(tag.map(|tag| (header::ETAG, tag)));
        Ok(reply)
    }
}

impl Reply<Opaque> {
    pub fn opaque(response: impl IntoResponse) -> Self {
        Self(response.into_response(), PhantomData)
    }
}
