//! The table of routes. It gives the router, each route's role and limits, and the OpenAPI
//! document, so that they cannot drift apart.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request};
use axum::http::{Method, StatusCode, Uri};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::body_types::RequestBody;
use super::handler::Handler;
use super::spec;
use crate::adapters::http::{Call, Gateway, Pool, Pools, Provide, Reply, Role};
use crate::adapters::replication::Routing;
use crate::base::Problem;

pub(super) const JSON: &str = "application/json";

/// A handler with its types erased. The call's query string has yet to be parsed.
type BoxedHandler<S> =
    Box<dyn Fn(Arc<S>, Call<Uri>) -> BoxFuture<'static, Result<Response, Problem>> + Send + Sync>;
/// Produces a type's JSON schema.
type Describe = fn(&mut SchemaGenerator) -> Schema;

/// The media type and schema of a request's or a response's body.
pub struct Content {
    pub(super) media_type: &'static str,
    pub(super) schema: Describe,
}

/// One method and path, whose handler takes its services from `S`.
pub struct Route<S> {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) role: Option<Role>,
    pub(super) summary: &'static str,
    pub(super) query: Describe,
    pub(super) request: Option<Content>,
    pub(super) response: Content,
    pub(super) body_bytes: usize,
    pub(super) routing: Routing,
    /// Whether a token that is confined to queues may call it.
    pub(super) admits_confined: bool,
    pub(super) handler: BoxedHandler<S>,
}

/// Every route of an API.
pub struct Routes<S>(Vec<Route<S>>);

impl<S> Default for Routes<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

fn bad_query(rejection: axum::extract::rejection::QueryRejection) -> Problem {
    Problem::bad_request(
        rejection.body_text().replace("Failed to deserialize query string", "in the query"),
    )
}

impl<S> Route<S> {
    /// Sets which server answers. By default any server answers a GET, and the writer all else.
    pub fn at(&mut self, routing: Routing) -> &mut Self {
        self.routing = routing;
        self
    }

    /// Opens a write to tokens that are confined to queues. Its handler must hold them to those.
    pub fn checks_confinement(&mut self) -> &mut Self {
        self.admits_confined = true;
        self
    }

    /// Sets the media type of a response that is not JSON.
    pub fn gives(&mut self, media_type: &'static str) -> &mut Self {
        self.response.media_type = media_type;
        self
    }

    /// Documents the response as a stream of server-sent events.
    pub fn gives_events(&mut self) -> &mut Self {
        self.response = Content { media_type: "text/event-stream", schema: spec::event };
        self
    }
}

impl<S: Provide<Arc<Pools>> + Send + Sync + 'static> Routes<S> {
    /// Adds a route whose handler blocks, and so runs in a pool. `line` is a method and a path.
    pub fn add<Needs, Q, B, T>(
        &mut self,
        line: &'static str,
        role: Role,
        pool: Pool,
        summary: &'static str,
        handler: impl Handler<S, Needs, Q, B, Output = Result<Reply<T>, Problem>>,
    ) -> &mut Route<S>
    where
        Q: DeserializeOwned + JsonSchema + Send + 'static,
        B: RequestBody,
        T: JsonSchema + 'static,
    {
        self.push(line, Some(role), summary, move |services: Arc<S>, call: Call<Q, B>| async move {
            let pools: Arc<Pools> = services.provide();
            pools.run(pool, move || handler.handle(&services, call)).await
        })
    }

    /// Adds a route whose handler is async. `role` is `None` for a route that needs no token.
    pub fn add_async<Needs, Q, B, T, F>(
        &mut self,
        line: &'static str,
        role: Option<Role>,
        summary: &'static str,
        handler: impl Handler<S, Needs, Q, B, Output = F>,
    ) -> &mut Route<S>
    where
        Q: DeserializeOwned + JsonSchema,
        B: RequestBody,
        T: JsonSchema,
        F: Future<Output = Result<Reply<T>, Problem>> + Send + 'static,
    {
        self.push(line, role, summary, move |services, call| handler.handle(&services, call))
    }

    fn push<Q, B, T, F>(
        &mut self,
        line: &'static str,
        role: Option<Role>,
        summary: &'static str,
        handler: impl Fn(Arc<S>, Call<Q, B>) -> F + Send + Sync + 'static,
    ) -> &mut Route<S>
    where
        Q: DeserializeOwned + JsonSchema,
        B: RequestBody,
        T: JsonSchema,
        F: Future<Output = Result<Reply<T>, Problem>> + Send + 'static,
    {
        let (method, path) = line.split_once(' ').expect("a route is a method and a path");
        let handler: BoxedHandler<S> = Box::new(move |services, call| {
            let Call { name, query: uri, headers, by, confinement, body, .. } = call;
            let query = match Query::try_from_uri(&uri) {
                Ok(Query(query)) => query,
                Err(rejection) => return Box::pin(async { Err(bad_query(rejection)) }),
            };
            let reply = handler(
                services,
                Call { name, query, headers, by, confinement, body, body_type: PhantomData },
            );
            Box::pin(async { Ok(reply.await?.0) })
        });
        self.0.push_mut(Route {
            method: method.parse().expect("a route's method is valid"),
            path,
            role,
            summary,
            query: Q::json_schema,
            request: B::content(),
            response: Content { media_type: JSON, schema: SchemaGenerator::subschema_for::<T> },
            body_bytes: B::MAX_BYTES,
            routing: if method == "GET" { Routing::Any } else { Routing::Writer },
            admits_confined: method == "GET" || role == Some(Role::Read),
            handler,
        })
    }

    pub fn openapi(&self) -> serde_json::Value {
        spec::document(&self.0)
    }

    pub fn router(self, gateway: Arc<Gateway>, services: Arc<S>) -> Router {
        let mut router = Router::new();
        for route in self.0 {
            let path = route.path;
            let filter =
                MethodFilter::try_from(route.method.clone()).expect("a route's method is common");
            let route = Arc::new(route);
            let gateway = gateway.clone();
            let services = services.clone();
            let serve = move |request: Request| async move {
                gateway.serve(&route, services, request).await
            };
            router = router.route(path, on(filter, serve));
        }
        router
            .fallback(async || {
                Problem::not_found("there is no such route; /openapi.json lists them")
            })
            .method_not_allowed_fallback(async || {
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
            })
    }
}
