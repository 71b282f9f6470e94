//! Conditional requests: `If-Match` and `If-None-Match`, as in RFC 9110, section 13.

use axum::http::{HeaderMap, HeaderName, StatusCode, header};

use crate::base::Problem;

/// A request's `If-Match` and `If-None-Match` headers.
#[derive(Clone, Default)]
pub struct Preconditions {
    any_of: Option<Tags>,
    none_of: Option<Tags>,
}

/// The entity tags of all the lines of one header.
#[derive(Clone)]
struct Tags(Vec<String>);

impl Tags {
    fn of(headers: &HeaderMap, name: HeaderName) -> Option<Self> {
        headers.get(&name)?;
        let mut tags = Vec::new();
        for line in headers.get_all(name) {
            // A tag may hold a comma.
            let mut is_quoted = false;
            let is_separator = |c: char| {
                is_quoted ^= c == '"';
                c == ',' && !is_quoted
            };
            let line = String::from_utf8_lossy(line.as_bytes());
            tags.extend(line.split(is_separator).map(|tag| tag.trim().to_owned()));
        }
        Some(Self(tags))
    }

    fn has_wildcard(&self) -> bool {
        self.0.iter().any(|tag| tag == "*")
    }

    /// A tag is also taken without its quotes, which a shell tends to eat.
    fn has_strong(&self, etag: u64) -> bool {
        self.0.iter().any(|tag| tag.trim_matches('"') == etag.to_string())
    }

    fn has_weak_or_strong(&self, etag: u64) -> bool {
        let mut tags = self.0.iter().map(|tag| tag.strip_prefix("W/").unwrap_or(tag));
        tags.any(|tag| tag.trim_matches('"') == etag.to_string())
    }
}

fn failed(cause: impl Into<String>) -> Result<(), Problem> {
    Err(Problem::new(StatusCode::PRECONDITION_FAILED, cause))
}

impl Preconditions {
    pub fn of(headers: &HeaderMap) -> Self {
        Self {
            any_of: Tags::of(headers, header::IF_MATCH),
            none_of: Tags::of(headers, header::IF_NONE_MATCH),
        }
    }

    /// For a write. `current` is the ETag of what is being changed, if it exists.
    pub fn check(&self, current: Option<u64>) -> Result<(), Problem> {
        self.check_if_match(current)?;
        self.check_if_none_match(current)
    }

    /// For a write to something that goes by its owner's ETag, such as a policy's shadow.
    pub fn check_part(&self, owner: u64, exists: bool) -> Result<(), Problem> {
        self.check_if_match(Some(owner))?;
        self.check_if_none_match(exists.then_some(owner))
    }

    fn check_if_match(&self, current: Option<u64>) -> Result<(), Problem> {
        let Some(tags) = &self.any_of else { return Ok(()) };
        match current {
            Some(etag) if tags.has_wildcard() || tags.has_strong(etag) => Ok(()),
            Some(etag) => failed(format!("If-Match does not match: the ETag is now \"{etag}\"")),
            None => failed("If-Match does not match: it does not exist"),
        }
    }

    fn check_if_none_match(&self, current: Option<u64>) -> Result<(), Problem> {
        match (&self.none_of, current) {
            (Some(tags), Some(etag)) if tags.has_wildcard() || tags.has_weak_or_strong(etag) => {
                failed(format!("If-None-Match matches: it exists, and its ETag is \"{etag}\""))
            }
            _ => Ok(()),
        }
    }

    /// For a read whose reply has `etag`: whether the client's copy is current, which means a 304.
    /// `covers_reply` says whether every reply with a given ETag has been the same.
    pub fn is_not_modified(
        &self,
        etag: Option<u64>,
        covers_reply: impl Fn(u64) -> bool,
    ) -> Result<bool, Problem> {
        if etag.is_some() {
            self.check_if_match(etag)?;
        } else if self.any_of.as_ref().is_some_and(|tags| !tags.has_wildcard()) {
            failed("If-Match does not match: it has no ETag")?;
        }
        let Some(tags) = &self.none_of else { return Ok(false) };
        let is_known = |etag| tags.has_weak_or_strong(etag) && covers_reply(etag);
        Ok(tags.has_wildcard() || etag.is_some_and(is_known))
    }
}
