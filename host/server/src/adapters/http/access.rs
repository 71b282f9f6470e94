//! Who may do what.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use billet_engine::spec::check_name;
use billet_formats::{Document, ReadError, Source};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::{Problem, limits, lock};
use crate::services::Confinement;

const SHORTEST_TOKEN: usize = 16;
/// Who acts when the server has no tokens.
const ANONYMOUS: &str = "local";

/// What a token allows, and what a route needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Report,
    Submit,
    Schedule,
    Admin,
}

impl Role {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A reporter's token sits on every node, so it can do nothing else.
    fn covers(self, needed: Self) -> bool {
        self == needed || self == Self::Admin || (self, needed) == (Self::Submit, Self::Read)
    }
}

/// Who is calling.
#[derive(Clone)]
pub struct Identity {
    /// The name of the token.
    pub name: String,
    /// The queues that it may write to, if not all.
    pub queues: Option<Arc<[String]>>,
}

impl Identity {
    pub fn unconfined(name: &str) -> Self {
        Self { name: name.to_owned(), queues: None }
    }

    pub fn confinement(&self) -> Option<Confinement> {
        Some(Confinement { token: self.name.clone(), queues: self.queues.clone()? })
    }
}

/// The file that `--tokens` names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenFile {
    tokens: Vec<Token>,
}

/// One entry of that file, with either the secret or its hash.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Token {
    name: String,
    roles: Vec<Role>,
    /// The outer `None` is for an entry without the key. An empty value must not pass for that.
    #[serde(default, deserialize_with = "present")]
    queues: Option<Option<Vec<String>>>,
    token: Option<String>,
    sha256: Option<String>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Each token's holder and roles. They are keyed by the digest of the secret, so that the time of a
/// look-up tells nothing about it.
type Holders = HashMap<String, (Identity, Vec<Role>)>;

/// Authenticates requests, by the token file or else by their coming from this machine.
pub struct Access {
    file: Option<PathBuf>,
    holders: ArcSwap<Holders>,
    /// The digest of the file as last read, or the error in reading it.
    seen: Mutex<String>,
}

fn check_queues(queues: &[String]) -> Result<(), String> {
    if queues.is_empty() {
        return Err("its queues are empty; name one, or leave the field out to allow all".into());
    }
    billet_engine::limits::at_most(queues.len(), limits::QUEUES_PER_TOKEN, "queues")?;
    for queue in queues {
        check_name("a queue", queue)?;
    }
    Ok(())
}

fn parse(source: &Source) -> Result<Holders, ReadError> {
    let error =
        |line, cause: &str| ReadError { file: source.name.clone(), line, cause: cause.to_owned() };
    // The reader's own message would quote the value that it tripped on, which may be a secret.
    let shape = "expected tokens: [{name, roles, token or sha256, optional queues: […]}], with roles from read, report, submit, schedule and admin";
    let file: TokenFile = Document::parse(source)
        .and_then(|document| document.read())
        .map_err(|unread| error(unread.line, shape))?;
    let mut holders = Holders::new();
    for (index, Token { name, roles, queues, token, sha256 }) in file.tokens.into_iter().enumerate()
    {
        let wrong = |cause: &str| error(None, &format!("token {}: {cause}", index + 1));
        let digest = match (token, sha256) {
            (Some(token), None) if token.len() >= SHORTEST_TOKEN => {
                billet_sandbox::digest(token.as_bytes())
            }
            (None, Some(hex)) if hex.len() == 64 && hex.bytes().all(|c| c.is_ascii_hexdigit()) => {
                format!("sha256:{}", hex.to_lowercase())
            }
            _ => {
                return Err(wrong(
                    "it needs either a token of at least 16 characters, or that token's sha256 in hex",
                ));
            }
        };
        check_name("its name", &name).map_err(|cause| wrong(&cause))?;
        let queues = queues.map(Option::unwrap_or_default);
        if let Some(queues) = &queues {
            check_queues(queues).map_err(|cause| wrong(&cause))?;
        }
        let holder = Identity { name, queues: queues.map(Arc::from) };
        if holders.insert(digest, (holder, roles)).is_some() {
            return Err(wrong("an earlier entry has the same secret"));
        }
    }
    Ok(holders)
}

impl Access {
    pub fn new(file: Option<PathBuf>) -> Result<Self, ReadError> {
        let source = file.as_deref().map(Source::open).transpose()?;
        let holders = source.as_ref().map(parse).transpose()?.unwrap_or_default();
        let seen =
            source.map(|source| billet_sandbox::digest(source.text.as_bytes())).unwrap_or_default();
        Ok(Self { file, holders: ArcSwap::from_pointee(holders), seen: Mutex::new(seen) })
    }

    /// Takes up a changed file. A bad one leaves the tokens as they were.
    pub fn reload(&self) {
        let Some(source) = self.file.as_deref().map(Source::open) else { return };
        let now = source.as_ref().map_or_else(ToString::to_string, |source| {
            billet_sandbox::digest(source.text.as_bytes())
        });
        if std::mem::replace(&mut *lock(&self.seen), now.clone()) == now {
            return;
        }
        match source.and_then(|source| parse(&source)) {
            Ok(holders) => {
                tracing::info!(tokens = holders.len(), "reloaded the tokens");
                self.holders.store(Arc::new(holders));
            }
            Err(error) => tracing::warn!(%error, "kept the old tokens"),
        }
    }

    pub fn has_tokens(&self) -> bool {
        self.file.is_some()
    }

    /// The roles of a caller that has been admitted.
    pub fn roles(&self, headers: &HeaderMap) -> Vec<Role> {
        if !self.has_tokens() {
            return vec![Role::Admin];
        }
        self.holder(headers).map(|(_, roles)| roles).unwrap_or_default()
    }

    /// Whose bearer token the request has, and that token's roles.
    fn holder(&self, headers: &HeaderMap) -> Option<(Identity, Vec<Role>)> {
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("bearer") {
            return None;
        }
        self.holders.load().get(&billet_sandbox::digest(token.trim().as_bytes())).cloned()
    }

    /// Returns who is calling. `needed` is `None` for a route that needs no token.
    pub fn admit(&self, headers: &HeaderMap, needed: Option<Role>) -> Result<Identity, Problem> {
        let text = |name| {
            headers.get(name).map(|value: &header::HeaderValue| value.to_str().unwrap_or("?"))
        };
        if !self.has_tokens() {
            return from_this_machine(text(header::HOST), text(header::ORIGIN))
                .map(|()| Identity::unconfined(ANONYMOUS));
        }
        let Some(needed) = needed else { return Ok(Identity::unconfined("")) };
        match self.holder(headers) {
            None => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "this needs a valid token in Authorization: Bearer",
            )),
            Some((holder, roles)) if roles.iter().any(|role| role.covers(needed)) => Ok(holder),
            Some((holder, _)) => Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("token {:?} lacks the role {}", holder.name, needed.name()),
            )),
        }
    }
}

/// Without tokens, being on loopback is the only credential, and a browser has that too. A foreign
/// `Origin` is another site's page; a foreign `Host` is one that rebound its name to this address.
fn from_this_machine(host: Option<&str>, origin: Option<&str>) -> Result<(), Problem> {
    let is_loopback = |host: &str| {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost")
                || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        })
    };
    let forbidden = |cause| {
        Err(Problem::new(StatusCode::FORBIDDEN, format!("without --tokens, the server {cause}")))
    };
    if !host.is_none_or(is_loopback) {
        return forbidden("answers only to localhost or a loopback address in Host");
    }
    if origin
        .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, site)| Some(site) != host))
    {
        return forbidden("does not answer other sites' pages");
    }
    Ok(())
}
