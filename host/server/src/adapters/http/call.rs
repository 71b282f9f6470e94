//! What a handler is given, and what it returns.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::body::Buffered;
use super::body_types::NoBody;
use crate::base::{Preconditions, Problem};
use crate::services::Confinement;
use crate::writer::{JobPriority, Transaction, Writer};

/// A request that has been admitted. `Query` and `Body` say how its query string and its body are
/// read, and are also what the OpenAPI document shows for them.
pub struct Call<Query, Body = NoBody> {
    /// The route's parameter, decoded; empty if it has none.
    pub name: String,
    pub query: Query,
    pub headers: HeaderMap,
    /// The name of the caller's token.
    pub by: String,
    /// Set if that token may write only to some queues.
    pub confinement: Option<Confinement>,
    pub(super) body: Arc<Buffered>,
    pub(super) body_type: PhantomData<fn() -> Body>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoQuery {}

/// A query parameter that is true or false. With no value, as in `?force`, it is true.
#[derive(Clone, Copy, Default, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Flag(pub bool);

impl Flag {
    /// Whether a parameter that may be left out is given, and true.
    pub fn is_on(flag: Option<Self>) -> bool {
        matches!(flag, Some(Self(true)))
    }
}

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.to_lowercase().as_str() {
            "" | "true" | "1" => Ok(Self(true)),
            "false" | "0" => Ok(Self(false)),
            _ => Err(D::Error::custom("expected true or false")),
        }
    }
}

impl<Query, Body> Call<Query, Body> {
    pub fn preconditions(&self) -> Preconditions {
        Preconditions::of(&self.headers)
    }

    /// Commits `work` for this caller, as a write to a collection, whose ETag is the revision.
    pub fn write<T: Send + 'static>(
        &self,
        writer: &Writer,
        priority: JobPriority,
        mut work: impl FnMut(&mut Transaction) -> Result<T, Problem> + Send + 'static,
    ) -> Result<(T, Revision), Problem> {
        let preconditions = self.preconditions();
        writer.write(priority, &self.by, move |txn| {
            preconditions.check(Some(txn.state.revision))?;
            work(txn)
        })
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
