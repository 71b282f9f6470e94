//! What every route says of the state that it answers from, and what a client may ask of it.

use axum::http::{HeaderMap, HeaderValue, Uri};
use billet_store::Revision;

use crate::app::App;
use crate::problem::Problem;

pub const REVISION: &str = "billet-revision";
const STATE_AGE: &str = "billet-state-age";
pub(super) const MIN_REVISION: &str = "min_revision";

/// Splits off the one query parameter that all routes take.
pub(super) fn take_min_revision(uri: &Uri) -> Result<(Uri, Revision), Problem> {
    let Some(query) = uri.query().filter(|it| it.contains(MIN_REVISION)) else {
        return Ok((uri.clone(), 0));
    };
    let (mut rest, mut least) = (Vec::new(), 0);
    for pair in query.split('&') {
        match pair.split_once('=').unwrap_or((pair, "")) {
            (MIN_REVISION, value) => {
                let wrong = |_| {
                    Problem::bad_request(format!("in the query: {MIN_REVISION} must be a revision"))
                };
                least = least.max(value.parse().map_err(wrong)?);
            }
            _ => rest.push(pair),
        }
    }
    let uri = format!("{}?{}", uri.path(), rest.join("&")).parse::<Uri>();
    Ok((uri.map_err(|error| Problem::bad_request(error.to_string()))?, least))
}

/// An answer that came from the writer keeps the writer's.
pub(super) fn stamp(app: &App, headers: &mut HeaderMap) {
    headers.entry(REVISION).or_insert_with(|| app.published.current().revision.into());
    let age = app.sharing.as_ref().map(|it| format!("{:.3}", it.state_age().as_secs_f64()));
    if let Some(age) = age.and_then(|it| HeaderValue::try_from(it).ok()) {
        headers.entry(STATE_AGE).or_insert(age);
    }
}
