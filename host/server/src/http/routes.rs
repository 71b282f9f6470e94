//! One table gives the router, each route's role and limits, and the OpenAPI spec, so they cannot drift apart.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequestParts, Query, RawPathParams, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::{Call, IfMatch, Lane, Reply, Role, body, revision, spec};
use crate::app::App;
use crate::limits;
use crate::problem::Problem;
use crate::sharing::{Venue, forwarded_by};

type Handler = Arc<
    dyn Fn(Arc<App>, Call<axum::http::Uri>) -> BoxFuture<'static, Result<Response, Problem>>
        + Send
        + Sync,
>;
pub(super) type Describe = fn(&mut SchemaGenerator) -> Schema;

#[derive(Clone)]
pub struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) role: Option<Role>,
    pub(super) summary: &'static str,
    pub(super) query: Describe,
    /// The media type and shape of the request's body, and of the response's.
    pub(super) takes: Option<(&'static str, Describe)>,
    pub(super) gives: (&'static str, Describe),
    body_bytes: usize,
    venue: Venue,
    handler: Handler,
}

#[derive(Default)]
pub struct Routes(Vec<Route>);

const JSON: &str = "application/json";

fn bad_query(rejection: axum::extract::rejection::QueryRejection) -> Problem {
    Problem::bad_request(
        rejection.body_text().replace("Failed to deserialize query string", "in the query"),
    )
}

impl Route {
    pub fn takes<T: JsonSchema>(&mut self) -> &mut Self {
        self.accepts(JSON, SchemaGenerator::subschema_for::<T>, limits::BODY_BYTES)
    }

    /// A `T` whose name may be left to the path.
    pub fn takes_named<T: JsonSchema>(&mut self) -> &mut Self {
        self.accepts(JSON, spec::with_optional_name::<T>, limits::BODY_BYTES)
    }

    pub fn takes_bytes(&mut self, most: usize) -> &mut Self {
        self.accepts("application/octet-stream", spec::bytes, most)
    }

    fn accepts(&mut self, media_type: &'static str, shape: Describe, most: usize) -> &mut Self {
        (self.takes, self.body_bytes) = (Some((media_type, shape)), most);
        self
    }

    /// Otherwise any server answers a GET, and the writer all else.
    pub fn at(&mut self, venue: Venue) -> &mut Self {
        self.venue = venue;
        self
    }

    pub fn gives(&mut self, media_type: &'static str) -> &mut Self {
        self.gives.0 = media_type;
        self
    }

    pub fn gives_events(&mut self) -> &mut Self {
        self.gives = ("text/event-stream", spec::event);
        self
    }

    async fn answer(&self, app: Arc<App>, request: Request) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        let forwarded = forwarded_by(&app, &head.headers)?;
        let venue = if forwarded.is_some() { Venue::Any } else { self.venue };
        let by = match (forwarded, self.role, head.extensions.get()) {
            (Some(by), ..) => by,
            (_, Some(Role::Schedule), Some(super::connection::Certified)) => {
                "kube-scheduler".to_owned()
            }
            _ => app.access.admit(&head.headers, self.role)?,
        };
        let parameters = RawPathParams::from_request_parts(&mut head, &())
            .await
            .map_err(|it| Problem::bad_request(it.body_text()))?;
        let name = parameters.iter().next().map(|(_, value)| value.to_owned()).unwrap_or_default();
        let body = Arc::new(body::read(&app, &head.headers, body, self.body_bytes).await?);
        let (query, min_revision) = revision::take_min_revision(&head.uri)?;
        if let Some(sharing) = &app.sharing {
            let request = (&head, by.as_str(), Bytes::from_owner(body::Lent(body.clone())));
            if let Some(response) = sharing.forward(&app, venue, request).await? {
                return Ok(response);
            }
        }
        app.reach(min_revision).await?;
        let conditions = IfMatch::of(&head.headers);
        let call = Call { name, query, headers: head.headers, by, body };
        let response = (self.handler)(app.clone(), call).await?;
        // A write checks its own, in the transaction that makes it.
        if self.method == Method::GET {
            return conditions.filter_read(&app, self.path, response);
        }
        Ok(response)
    }

    async fn serve(&self, app: Arc<App>, request: Request) -> Response {
        let (started, path) = (Instant::now(), request.uri().path().to_owned());
        let answer = self.answer(app.clone(), request).await;
        let problem = answer.as_ref().err().filter(|it| it.status >= 500).map(ToString::to_string);
        let mut response = answer.into_response();
        response
            .headers_mut()
            .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
            response
                .headers_mut()
                .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        revision::stamp(&app, response.headers_mut());

        let (method, status, time) =
            (self.method.as_str(), response.status().as_u16(), started.elapsed());
        app.metrics.answered(method, self.path, status, time);
        // Never the headers, the query or the body, any of which may hold a secret.
        match problem {
            Some(problem) => tracing::warn!(method, path, status, problem, "failed a request"),
            None => {
                tracing::debug!(method, path, status, ms = time.as_secs_f64() * 1000.0, "answered")
            }
        }
        response
    }
}

impl Routes {
    /// `line` is a method and a path. `role` is `None` for a route that needs no token.
    pub fn add_async<Q, T, F>(
        &mut self,
        line: &'static str,
        role: Option<Role>,
        summary: &'static str,
        handler: impl Fn(Arc<App>, Call<Q>) -> F + Send + Sync + 'static,
    ) -> &mut Route
    where
        Q: DeserializeOwned + JsonSchema,
        T: JsonSchema,
        F: Future<Output = Result<Reply<T>, Problem>> + Send + 'static,
    {
        let (method, path) = line.split_once(' ').expect("a route is a method and a path");
        let handler: Handler = Arc::new(move |app, Call { name, query, headers, by, body }| {
            let started = Query::try_from_uri(&query)
                .map(|Query(query)| handler(app, Call { name, query, headers, by, body }));
            Box::pin(async { Ok(started.map_err(bad_query)?.await?.0) })
        });
        self.0.push_mut(Route {
            method: method.parse().expect("a route's method is valid"),
            path,
            role,
            summary,
            query: Q::json_schema,
            takes: None,
            gives: (JSON, SchemaGenerator::subschema_for::<T>),
            body_bytes: limits::SMALL_BODY_BYTES,
            venue: if method == "GET" { Venue::Any } else { Venue::Writer },
            handler,
        })
    }

    /// A route whose handler blocks, and so runs in a lane.
    pub fn add<Q, T>(
        &mut self,
        line: &'static str,
        role: Role,
        lane: Lane,
        summary: &'static str,
        handler: fn(&App, Call<Q>) -> Result<Reply<T>, Problem>,
    ) -> &mut Route
    where
        Q: DeserializeOwned + JsonSchema + Send + 'static,
        T: JsonSchema + 'static,
    {
        self.add_async(line, Some(role), summary, move |app, call| async move {
            lane.run(&app, move |app| handler(app, call)).await
        })
    }

    pub fn openapi(&self) -> serde_json::Value {
        spec::document(&self.0)
    }

    pub fn router(self, app: Arc<App>) -> Router {
        let router = self.0.into_iter().fold(Router::new(), |router, route| {
            let (path, filter) = (
                route.path,
                MethodFilter::try_from(route.method.clone()).expect("a route's method is common"),
            );
            let route = Arc::new(route);
            router.route(
                path,
                on(filter, move |State(app), request: Request| async move {
                    route.serve(app, request).await
                }),
            )
        });
        router
            .fallback(async || {
                Problem::not_found("there is no such route; /openapi.json lists them")
            })
            .method_not_allowed_fallback(async || {
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
            })
            .with_state(app)
    }
}
