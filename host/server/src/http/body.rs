//! Reads a request's body, within limits on size, speed and the memory that all bodies take.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use crate::app::App;
use crate::limits;
use crate::problem::Problem;

pub struct Buffered {
    pub bytes: Vec<u8>,
    _share: Vec<OwnedSemaphorePermit>,
}

/// Lends the bytes to a request for the writer, without a copy.
pub struct Lent(pub std::sync::Arc<Buffered>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

pub async fn read(app: &App, body: Body, limit: usize) -> Result<Buffered, Problem> {
    let too_large = || {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over the limit of {} KiB", limit >> 10),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut chunks, started) = (body.into_data_stream(), Instant::now());
    let (mut bytes, mut share) = (Vec::new(), Vec::new());
    loop {
        let earned = Duration::from_secs_f64(bytes.len() as f64 / limits::BODY_BYTES_PER_SECOND);
        let next = timeout_at(started + limits::BODY_TIME + earned, chunks.next()).await;
        let next = next.map_err(|_| {
            Problem::new(StatusCode::REQUEST_TIMEOUT, "the body arrived too slowly")
        })?;
        let Some(chunk) = next else { return Ok(Buffered { bytes, _share: share }) };
        let chunk = chunk
            .map_err(|error| Problem::bad_request(format!("cannot read the body: {error}")))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
        // A backup is larger than the whole budget, and only an admin can send one.
        if bytes.len() > limits::SMALL_BODY_BYTES && limit <= limits::BUFFERED_BYTES {
            let granted =
                app.lanes.buffered_bytes.clone().try_acquire_many_owned(chunk.len() as u32);
            let granted =
                granted.map_err(|_| Problem::busy("too many large bodies at once; try again"))?;
            match share.first_mut() {
                Some(held) => OwnedSemaphorePermit::merge(held, granted),
                None => share.push(granted),
            }
        }
    }
}
