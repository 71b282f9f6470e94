//! Logs the requests that were refused for their token, without letting a flood of them fill the
//! log.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::{Problem, lock};

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: u64 = 60;

/// The refusals of the current period.
#[derive(Default)]
struct Count {
    since: Option<Instant>,
    logged: u64,
    /// Those that were not logged, since the last that was.
    left_out: u64,
}

/// A log of refusals, with a bound on its lines.
#[derive(Default)]
pub struct RefusalLog(Mutex<Count>);

impl RefusalLog {
    /// `route` is the route's pattern. The problem names a known token, and never holds a secret.
    pub fn note(&self, peer: Option<SocketAddr>, method: &str, route: &str, problem: &Problem) {
        let mut count = lock(&self.0);
        if count.since.is_none_or(|since| since.elapsed() > PERIOD) {
            count.since = Some(Instant::now());
            count.logged = 0;
        }
        if count.logged == LINES_PER_PERIOD {
            count.left_out += 1;
            return;
        }
        count.logged += 1;
        let left_out = std::mem::take(&mut count.left_out);
        drop(count);
        let from = peer.map(|peer| peer.ip().to_string());
        let Problem { status, detail: cause, .. } = problem;
        tracing::warn!(from, method, route, status, cause, left_out, "refused a token");
    }
}
