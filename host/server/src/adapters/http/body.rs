//! Reads a request's body, within limits on size, speed and the memory that all bodies take.

use std::io::Write;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use flate2::write::MultiGzDecoder;
use futures_util::StreamExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use crate::adapters::http::Pools;
use crate::base::{Problem, limits};

/// How much is unzipped between two checks of the limits. Gzip expands at most about a
/// thousandfold, so this yields about 1 MiB at most.
const GZIP_PIECE_BYTES: usize = 1024;

/// A whole body, unzipped.
#[derive(Default)]
pub struct Buffered {
    pub bytes: Vec<u8>,
    /// This body's share of the memory budget for all bodies, which is returned when it is dropped.
    share: Option<OwnedSemaphorePermit>,
}

/// A shared body, which can be forwarded to the writer without a copy.
pub struct Lent(pub std::sync::Arc<Buffered>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

fn too_large(limit: usize) -> Problem {
    let cause = format!("the body is over the limit of {} KiB", limit >> 10);
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}

fn bad_gzip(error: std::io::Error) -> Problem {
    Problem::bad_request(format!("cannot unzip the body, whose Content-Encoding is gzip: {error}"))
}

/// Whether the body is gzipped. Any other Content-Encoding is an error.
fn is_gzipped(headers: &HeaderMap) -> Result<bool, Problem> {
    let mut is_gzipped = false;
    for line in headers.get_all(header::CONTENT_ENCODING) {
        for coding in String::from_utf8_lossy(line.as_bytes()).to_lowercase().split(',') {
            match coding.trim() {
                // Some clients put the charset here.
                "" | "identity" | "utf-8" | "utf8" => {}
                "gzip" | "x-gzip" if !is_gzipped => is_gzipped = true,
                other => {
                    return Err(Problem::new(
                        StatusCode::UNSUPPORTED_MEDIA_TYPE,
                        format!(
                            "cannot undo the Content-Encoding {other:?}; send the body plain, or gzipped once"
                        ),
                    ));
                }
            }
        }
    }
    Ok(is_gzipped)
}

impl Buffered {
    /// Appends `bytes`, and charges them to the memory budget once the body is no longer small.
    fn push(&mut self, pools: &Pools, bytes: &[u8], limit: usize) -> Result<(), Problem> {
        if self.bytes.len() + bytes.len() > limit {
            return Err(too_large(limit));
        }
        self.bytes.extend_from_slice(bytes);
        // A backup is larger than the whole budget, and only an admin can send one.
        if self.bytes.len() > limits::SMALL_BODY_BYTES && limit <= limits::BUFFERED_BYTES {
            let granted = pools.buffered_bytes.clone().try_acquire_many_owned(bytes.len() as u32);
            let granted =
                granted.map_err(|_| Problem::busy("too many large bodies at once; try again"))?;
            match &mut self.share {
                Some(held) => held.merge(granted),
                None => self.share = Some(granted),
            }
        }
        Ok(())
    }
}

/// Reads a whole body. `limit` holds both for what arrives and for what that unzips to.
pub async fn read(
    pools: &Pools,
    headers: &HeaderMap,
    body: Body,
    limit: usize,
) -> Result<Buffered, Problem> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let mut buffered = Buffered::default();
    if body.is_end_stream() {
        return Ok(buffered);
    }
    let mut unzipper =
        if is_gzipped(headers)? { Some(MultiGzDecoder::new(Vec::new())) } else { None };
    let mut chunks = body.into_data_stream();
    let started = Instant::now();
    let mut arrived = 0;
    loop {
        let extra_time = Duration::from_secs_f64(arrived as f64 / limits::BODY_BYTES_PER_SECOND);
        let deadline = started + limits::BODY_TIME + extra_time;
        let Ok(next) = timeout_at(deadline, chunks.next()).await else {
            return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body arrived too slowly"));
        };
        let Some(chunk) = next else { break };
        let chunk = chunk
            .map_err(|error| Problem::bad_request(format!("cannot read the body: {error}")))?;
        arrived += chunk.len();
        if arrived > limit {
            return Err(too_large(limit));
        }
        let Some(unzipper) = &mut unzipper else {
            buffered.push(pools, &chunk, limit)?;
            continue;
        };
        for piece in chunk.chunks(GZIP_PIECE_BYTES) {
            unzipper.write_all(piece).map_err(bad_gzip)?;
            buffered.push(pools, &std::mem::take(unzipper.get_mut()), limit)?;
            tokio::task::yield_now().await;
        }
    }
    if let Some(unzipper) = unzipper {
        buffered.push(pools, &unzipper.finish().map_err(bad_gzip)?, limit)?;
    }
    Ok(buffered)
}
