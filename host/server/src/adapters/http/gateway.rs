//! The steps that every request goes through before and after its handler.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::connection::{Certified, Peer};
use super::routes::Route;
use super::{body, conditional, revision};
use crate::adapters::http::{Access, Call, Identity, Pools, RefusalLog, RevisionGate, Role};
use crate::adapters::replication::{ForwardedRequest, Forwarder, Routing};
use crate::base::{Preconditions, Problem};
use crate::state::{Metrics, Published};

/// Authenticates a request, reads its body, forwards it or runs its handler, and measures it.
pub struct Gateway {
    pub access: Arc<Access>,
    pub refusals: RefusalLog,
    pub pools: Arc<Pools>,
    pub forwarder: Forwarder,
    pub revisions: Arc<RevisionGate>,
    pub published: Arc<Published>,
    pub metrics: Arc<Metrics>,
}

impl Gateway {
    pub(super) async fn serve<S>(
        &self,
        route: &Route<S>,
        services: Arc<S>,
        request: Request,
    ) -> Response {
        let started = Instant::now();
        let path = request.uri().path().to_owned();
        let peer = request.extensions().get().map(|&Peer(address)| address);
        let answer = self.answer(route, services, request).await;
        if let Err(problem @ Problem { status: 401 | 403, .. }) = &answer {
            self.refusals.note(peer, route.method.as_str(), route.path, problem);
        }
        let problem =
            answer.as_ref().err().filter(|problem| problem.status >= 500).map(ToString::to_string);
        let mut response = answer.into_response();
        response
            .headers_mut()
            .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
            response
                .headers_mut()
                .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        self.revisions.stamp(response.headers_mut());

        let method = route.method.as_str();
        let status = response.status().as_u16();
        let time = started.elapsed();
        self.metrics.answered(method, route.path, status, time);
        // Never the headers, the query or the body, any of which may hold a secret.
        match problem {
            Some(problem) => tracing::warn!(method, path, status, problem, "failed a request"),
            None => {
                tracing::debug!(method, path, status, ms = time.as_secs_f64() * 1000.0, "answered")
            }
        }
        response
    }

    async fn answer<S>(
        &self,
        route: &Route<S>,
        services: Arc<S>,
        request: Request,
    ) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        let forwarded = self.forwarder.forwarded_by(&head.headers)?;
        let routing = if forwarded.is_some() { Routing::Any } else { route.routing };
        let caller = match (forwarded, route.role, head.extensions.get()) {
            (Some(caller), ..) => caller,
            (_, Some(Role::Schedule), Some(Certified)) => Identity::unconfined("kube-scheduler"),
            _ => self.access.admit(&head.headers, route.role)?,
        };
        let confinement = caller.confinement();
        if let Some(confinement) = &confinement
            && !route.admits_confined
        {
            let cause = format!("{} {} acts on the whole fleet", route.method, route.path);
            return Err(confinement.refuse(&cause));
        }
        let parameters = RawPathParams::from_request_parts(&mut head, &())
            .await
            .map_err(|rejection| Problem::bad_request(rejection.body_text()))?;
        let name = parameters.iter().next().map(|(_, value)| value.to_owned()).unwrap_or_default();
        let body = Arc::new(body::read(&self.pools, &head.headers, body, route.body_bytes).await?);
        let (query, min_revision) = revision::take_min_revision(&head.uri)?;
        let request = ForwardedRequest {
            head: &head,
            caller: &caller,
            body: Bytes::from_owner(body::Lent(body.clone())),
        };
        if let Some(response) = self.forwarder.forward(routing, request).await? {
            return Ok(response);
        }
        self.revisions.reach(min_revision).await?;
        let conditions = Preconditions::of(&head.headers);
        let call = Call {
            name,
            query,
            headers: head.headers,
            by: caller.name,
            confinement,
            body,
            body_type: PhantomData,
        };
        let response = (route.handler)(services, call).await?;
        // A write checks its own, in the transaction that makes it.
        if route.method == Method::GET {
            return conditional::filter_read(&conditions, &self.published, route.path, response);
        }
        Ok(response)
    }
}
