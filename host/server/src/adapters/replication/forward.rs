//! Hands a request to the writer, so that clients need not know which server that is.
//!
//! The caller's token stays here. The writer is told who called and what queues they are confined
//! to, and is shown its own term as proof.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Request, StatusCode, header};
use axum::response::Response;
use billet_store::postgres::Lease;
use billet_tls::Trust;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::{Instant, sleep, timeout};

use super::Replication;
use crate::adapters::http::{Identity, Pools, REVISION};
use crate::base::{Problem, Shutdown, limits};
use crate::state::Published;
use crate::writer::Writer;

const TERM: &str = "billet-term";
const BY: &str = "billet-by";
/// A JSON list.
const QUEUES: &str = "billet-queues";
const CONNECT_TIME: Duration = Duration::from_secs(2);
const TRY_AGAIN: Duration = Duration::from_millis(100);
/// A writer that has been replaced gets this long to say how its last commit went.
const REPLY_GRACE: Duration = Duration::from_secs(2);
/// And this long once the database is away, since it first tries to settle that commit.
const REPLY_GRACE_IN_OUTAGE: Duration = Duration::from_secs(15);
/// For the change to show here too, before its answer is passed on.
const VISIBILITY_TIME: Duration = Duration::from_secs(2);

/// The HTTP client for requests to the writer.
pub(super) type Client = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Body>;

/// Which server answers a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    Any,
    Writer,
    /// With no writer to be had, the one that was asked does what it can.
    WriterIfAny,
}

/// How one attempt to forward a request ended.
enum Sent {
    Answered(Response),
    /// It was not acted on, for this reason.
    Undelivered(String),
}

pub(super) fn client(ca: Option<&Path>) -> Result<Client, String> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    let tls =
        HttpsConnectorBuilder::new().with_tls_config(billet_tls::client(Trust::Host(ca), None)?);
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    // Well before the writer drops an idle connection, which would leave a request's fate unknown.
    builder.pool_idle_timeout(limits::HEADER_TIME / 3).pool_timer(TokioTimer::new());
    Ok(builder.build(tls.https_or_http().enable_http1().wrap_connector(tcp)))
}

fn describe(error: &dyn Error) -> String {
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}

/// A request as it is passed on to the writer.
#[derive(Clone)]
pub struct ForwardedRequest<'a> {
    pub head: &'a Parts,
    pub caller: &'a Identity,
    pub body: Bytes,
}

/// Passes requests from a follower to the writer, and recognises them there.
pub struct Forwarder {
    pub replication: Option<Arc<Replication>>,
    pub published: Arc<Published>,
    pub writer: Arc<Writer>,
    pub pools: Arc<Pools>,
    pub shutdown: Arc<Shutdown>,
}

impl Forwarder {
    /// Who called, if another server has forwarded this. It is never forwarded again.
    pub fn forwarded_by(&self, headers: &HeaderMap) -> Result<Option<Identity>, Problem> {
        let Some(shown) = headers.get(TERM) else { return Ok(None) };
        let own = self.replication.as_ref().and_then(|replication| replication.store.term());
        // By digest, so that the time taken tells nothing of the term.
        let digest = billet_sandbox::digest;
        let is_own_term = own.is_some_and(|own| digest(own.as_bytes()) == digest(shown.as_bytes()));
        if !is_own_term || !self.writer.is_active() {
            return Err(Problem::new(
                StatusCode::MISDIRECTED_REQUEST,
                "this server is not that writer",
            ));
        }
        let name = headers.get(BY).map(|by| String::from_utf8_lossy(by.as_bytes()).into());
        let queues = headers.get(QUEUES).map(|list| serde_json::from_slice(list.as_bytes()));
        Ok(Some(Identity { name: name.unwrap_or_default(), queues: queues.transpose()? }))
    }

    /// The writer's answer; or nothing, if this server is to answer. A failover is waited out.
    pub async fn forward(
        &self,
        routing: Routing,
        request: ForwardedRequest<'_>,
    ) -> Result<Option<Response>, Problem> {
        let Some(replication) = &self.replication else { return Ok(None) };
        if routing == Routing::Any || self.writer.is_active() {
            return Ok(None);
        }
        let _place = Pools::place(&self.pools.forwards, "requests for the writer")?;
        let deadline = Instant::now() + replication.store.member.lease + limits::FAILOVER_TIME;
        let mut cause = "no server is the writer".to_owned();
        while Instant::now() < deadline && !self.shutdown.has_begun() {
            if self.writer.is_active() {
                return Ok(None);
            }
            if let Some(outage) = replication.outage() {
                cause = outage;
                break;
            }
            let writer = replication.view.borrow().writer.clone();
            if let Some(writer) = writer.filter(|lease| !replication.store.began(&lease.term)) {
                match replication.send(&writer, request.clone()).await? {
                    Sent::Answered(response) => {
                        return Ok(Some(wait_until_visible(&self.published, response).await));
                    }
                    Sent::Undelivered(why) => {
                        cause = format!("cannot reach the writer at {}: {why}", writer.url)
                    }
                }
            }
            sleep(TRY_AGAIN).await;
        }
        match routing {
            Routing::WriterIfAny => Ok(None),
            _ => Err(Problem::unavailable(format!("{cause}; nothing was changed"))),
        }
    }
}

impl Replication {
    async fn send(
        &self,
        writer: &Lease,
        ForwardedRequest { head, caller, body }: ForwardedRequest<'_>,
    ) -> Result<Sent, Problem> {
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let mut request =
            Request::builder().method(&head.method).uri(format!("{}{target}", writer.url));
        // The body has been unzipped, so its Content-Encoding stays behind.
        for name in [header::CONTENT_TYPE, header::IF_MATCH, header::IF_NONE_MATCH] {
            for value in head.headers.get_all(&name) {
                request = request.header(&name, value);
            }
        }
        if let Some(queues) = &caller.queues {
            request = request.header(QUEUES, serde_json::to_vec(queues)?);
        }
        let request = match request
            .header(TERM, &writer.term)
            .header(BY, caller.name.as_bytes())
            .body(body.into())
        {
            Ok(request) => request,
            Err(error) => return Ok(Sent::Undelivered(error.to_string())),
        };
        let unknown =
            |cause: &str| Problem::in_doubt(&format!("the writer at {} {cause}", writer.url));
        let reply = tokio::select! {
            reply = self.client.request(request) => reply,
            () = self.writer_replaced(writer) => return Err(unknown("stopped answering")),
        };
        match reply {
            Ok(reply) if reply.status() == StatusCode::MISDIRECTED_REQUEST => {
                Ok(Sent::Undelivered(
                    "some other server answers there; check its --advertise".to_owned(),
                ))
            }
            Ok(reply) => Ok(Sent::Answered(reply.map(Body::new))),
            Err(error) if error.is_connect() => Ok(Sent::Undelivered(describe(&error))),
            Err(error) => Err(unknown(&format!("did not answer ({})", describe(&error)))),
        }
    }

    /// Resolves once `writer` has lost the lease and its grace has passed. A request may rightly
    /// take minutes, so it has no timeout of its own.
    async fn writer_replaced(&self, writer: &Lease) {
        let mut view = self.view.subscribe();
        loop {
            let is_away = view
                .wait_for(|view| view.writer.as_ref() != Some(writer))
                .await
                .is_ok_and(|view| view.outage.is_some());
            let grace = if is_away { REPLY_GRACE_IN_OUTAGE } else { REPLY_GRACE };
            if timeout(grace, view.wait_for(|view| view.writer.as_ref() == Some(writer)))
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

/// Holds back the writer's answer until this server shows the change too, or time runs out.
async fn wait_until_visible(published: &Published, mut response: Response) -> Response {
    for name in [header::CONNECTION, header::TRANSFER_ENCODING] {
        response.headers_mut().remove(name);
    }
    let wanted =
        response.headers().get(REVISION).and_then(|value| value.to_str().ok()?.parse().ok());
    let mut revision = published.revision.subscribe();
    _ = timeout(VISIBILITY_TIME, revision.wait_for(|&revision| Some(revision) >= wanted)).await;
    response
}
