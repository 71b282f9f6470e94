//! Answers a conditional GET.

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::Response;

use crate::base::{Preconditions, Problem};
use crate::state::Published;

/// Applies the preconditions to a read of the route `path`: the response as it is, a 304, or a 412.
pub(super) fn filter_read(
    preconditions: &Preconditions,
    published: &Published,
    path: &str,
    mut response: Response,
) -> Result<Response, Problem> {
    let etag = response.headers().get(header::ETAG);
    let etag = etag.and_then(|tag| tag.to_str().ok()?.trim_matches('"').parse().ok());
    if preconditions.is_not_modified(etag, |etag| covers_the_reply(published, path, etag))? {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        *response.body_mut() = Body::empty();
        response.headers_mut().remove(header::CONTENT_TYPE);
    }
    Ok(response)
}

/// Whether every reply with this ETag has been the same.
///
/// An ETag follows what was declared, so that a write can be guarded while telemetry flows. Most
/// replies also show what has happened since, and a 304 must not hide that.
fn covers_the_reply(published: &Published, path: &str, etag: u64) -> bool {
    match path {
        "/v1/plugins/{name}" | "/v1/links" | "/v1/sources/{name}/allocations" => true,
        // Its scorers' health changes with every request.
        "/v1/policies/{name}" => false,
        // Recent use fades, and forecasts move, with time alone.
        "/v1/queues" | "/v1/queues/{name}" => false,
        "/v1/workloads" | "/v1/workloads/{name}" => {
            published.current().fleet.waiters().next().is_none() && published.is_as_of(etag)
        }
        _ => published.is_as_of(etag),
    }
}
