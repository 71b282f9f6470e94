//! The calls of the OCI distribution API, for one repository.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use billet_engine::wording::clipped;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, Response, Uri};
use ureq::{Agent, Body};

use crate::reference::is_digest;
use crate::{Error, Reference};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json, \
    */*";
/// The most that is read of a manifest, a signature, a token or an error.
pub const SMALL_BYTES: usize = 4 << 20;
const REDIRECTS: usize = 5;
const TIME_TO_ANSWER: Duration = Duration::from_secs(20);
const TIME_FOR_ONE_CALL: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub enum Access {
    Pull,
    Push,
}

/// A manifest or an index, as far as Billet reads one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub layers: Vec<Descriptor>,
    pub manifests: Vec<Descriptor>,
}

/// A pointer to a blob or a manifest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

/// A connection to one repository, which logs in when the registry asks it to.
pub struct Repository {
    pub(crate) agent: Agent,
    pub(crate) registry: String,
    name: String,
    /// The scheme, host and port. Only they are sent `authorization`.
    origin: String,
    access: Access,
    authorization: Option<String>,
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn header<'a>(reply: &'a Response<Body>, name: &str) -> &'a str {
    reply.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Repository {
    /// It speaks HTTPS, but for plain HTTP to a registry on this machine with no `ca_cert`.
    pub fn new(
        reference: &Reference,
        access: Access,
        ca_cert: Option<&Path>,
    ) -> Result<Self, Error> {
        let host = match reference.registry.as_str() {
            "docker.io" => "registry-1.docker.io",
            host => host,
        };
        let is_local = host.parse().is_ok_and(|url| is_loopback(&url));
        let scheme = if is_local && ca_cert.is_none() { "http" } else { "https" };
        let config = billet_tls::http_client(ca_cert)
            .map_err(Error::Refused)?
            .proxy(if is_local { None } else { ureq::Proxy::try_from_env() })
            .timeout_connect(Some(TIME_TO_ANSWER))
            .timeout_recv_response(Some(TIME_TO_ANSWER))
            .timeout_global(Some(TIME_FOR_ONE_CALL));
        Ok(Self {
            agent: config.build().into(),
            registry: reference.registry.clone(),
            name: reference.repository.clone(),
            origin: format!("{scheme}://{host}"),
            access,
            authorization: None,
        })
    }

    /// What a token must allow.
    pub(crate) fn scope(&self) -> String {
        match self.access {
            Access::Pull => format!("repository:{}:pull", self.name),
            Access::Push => format!("repository:{}:pull,push", self.name),
        }
    }

    fn path(&self, rest: &str) -> String {
        format!("/v2/{}/{rest}", self.name)
    }

    /// The manifest under a tag or a digest, with its digest. `None` if there is no such thing.
    pub fn manifest(&mut self, version: &str) -> Result<Option<(String, Manifest)>, Error> {
        let Some(bytes) = self.get(&format!("manifests/{version}"), SMALL_BYTES)? else {
            return Ok(None);
        };
        let digest = billet_sandbox::digest(&bytes);
        if is_digest(version) && digest != version {
            return Err(self.altered("manifest", version));
        }
        Ok(Some((digest, self.parsed(&bytes, "manifest")?)))
    }

    /// The manifests that have `digest` as their subject, such as its signatures.
    pub fn referrers(&mut self, digest: &str) -> Result<Vec<Descriptor>, Error> {
        let index: Manifest = match self.get(&format!("referrers/{digest}"), SMALL_BYTES)? {
            Some(bytes) => self.parsed(&bytes, "list of referrers")?,
            // The specification has a registry without that route keep the list under a tag.
            None => self.manifest(&digest.replace(':', "-"))?.unwrap_or_default().1,
        };
        Ok(index.manifests.into_iter().filter(|entry| is_digest(&entry.digest)).collect())
    }

    pub fn blob(&mut self, blob: &Descriptor, limit: usize) -> Result<Vec<u8>, Error> {
        if blob.size > limit as u64 {
            return Err(Error::Refused(format!(
                "{} bytes is over the limit of {limit}",
                blob.size
            )));
        }
        if !is_digest(&blob.digest) {
            return Err(Error::Refused("its manifest names a blob by no sha256 digest".to_owned()));
        }
        let missing = Error::Refused(format!("{} lacks the blob {}", self.registry, blob.digest));
        let bytes = self.get(&format!("blobs/{}", blob.digest), limit)?.ok_or(missing)?;
        if billet_sandbox::digest(&bytes) != blob.digest {
            return Err(self.altered("blob", &blob.digest));
        }
        Ok(bytes)
    }

    pub fn put_blob(&mut self, digest: &str, bytes: &[u8]) -> Result<(), Error> {
        const BINARY: &str = "application/octet-stream";
        let opened = self.send(Method::POST, &self.path("blobs/uploads/"), BINARY, &[])?;
        let opened = self.successful(opened)?;
        let location = header(&opened, "location");
        let joint = if location.contains('?') { '&' } else { '?' };
        let target = format!("{location}{joint}digest={digest}");
        let reply = self.send(Method::PUT, &target, BINARY, bytes)?;
        self.successful(reply).map(drop)
    }

    pub fn put_manifest(&mut self, tag: &str, bytes: &[u8]) -> Result<(), Error> {
        let reply =
            self.send(Method::PUT, &self.path(&format!("manifests/{tag}")), MANIFEST, bytes)?;
        self.successful(reply).map(drop)
    }

    /// Follows redirects, since registries keep their blobs in object stores.
    fn get(&mut self, rest: &str, limit: usize) -> Result<Option<Vec<u8>>, Error> {
        let mut target = self.path(rest);
        for _ in 0..=REDIRECTS {
            let reply = self.send(Method::GET, &target, "", &[])?;
            if reply.status() == 404 {
                return Ok(None);
            }
            if !reply.status().is_redirection() {
                return self.body(self.successful(reply)?, limit).map(Some);
            }
            target = header(&reply, "location").to_owned();
        }
        Err(Error::Refused(format!("{} redirects over {REDIRECTS} times", self.registry)))
    }

    /// Sends a request, and if the registry asks for a login, sends it once more with one.
    fn send(
        &mut self,
        method: Method,
        target: &str,
        media_type: &str,
        body: &[u8],
    ) -> Result<Response<Body>, Error> {
        let url = self.checked(target)?;
        let is_own = url.to_string().starts_with(&format!("{}/", self.origin));
        let mut may_log_in = is_own;
        loop {
            let mut request = Request::builder().method(&method).uri(&url);
            if let Some(authorization) = self.authorization.as_ref().filter(|_| is_own) {
                request = request.header("authorization", authorization);
            }
            let reply = if method == Method::GET {
                request.header("accept", ACCEPTED).body(()).map(|request| self.agent.run(request))
            } else {
                let request = request.header("content-type", media_type).body(body);
                request.map(|request| self.agent.run(request))
            };
            let reply = reply.map_err(ureq::Error::from).flatten();
            let reply = reply.map_err(|error| self.unreachable(&error))?;
            if reply.status() != 401 || !may_log_in {
                return Ok(reply);
            }
            self.authorization = self.answer(header(&reply, "www-authenticate"))?;
            may_log_in = false;
        }
    }

    /// A place that the registry points to. A registry on HTTPS may point to HTTPS on another
    /// machine, and one on this machine may point within it.
    pub(crate) fn checked(&self, target: &str) -> Result<Uri, Error> {
        let whole =
            if target.starts_with('/') { &format!("{}{target}", self.origin) } else { target };
        let origin: Uri = self.origin.parse().unwrap_or_default();
        match whole.parse::<Uri>() {
            Ok(url)
                if url.scheme() == origin.scheme() && is_loopback(&url) == is_loopback(&origin) =>
            {
                Ok(url)
            }
            _ => Err(Error::Refused(format!(
                "{} points to {:?}, which Billet does not follow from {}",
                self.registry,
                clipped(target.split('?').next().unwrap_or_default(), 200),
                self.origin
            ))),
        }
    }

    pub(crate) fn successful(&self, reply: Response<Body>) -> Result<Response<Body>, Error> {
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let registry = &self.registry;
        if matches!(status.as_u16(), 401 | 403) {
            return Err(Error::Refused(format!(
                "{registry} denies access; log in with docker login {registry}, or point \
                 DOCKER_CONFIG at the folder of a readable config.json that has a login for it"
            )));
        }
        let body = self.body(reply, SMALL_BYTES).unwrap_or_default();
        let errors: Value = serde_json::from_slice(&body).unwrap_or_default();
        let mut cause = format!("{registry} answered {status}");
        if let Some(message) = errors["errors"][0]["message"].as_str() {
            cause += &format!(": {:?}", clipped(message, 200));
        }
        if status.is_server_error() || status == 429 {
            return Err(Error::Unavailable(cause));
        }
        if status == 400 && self.origin.starts_with("http:") {
            cause += "; if it speaks HTTPS, give its authority's certificate with --registry-ca";
        }
        Err(Error::Refused(cause))
    }

    pub(crate) fn body(&self, reply: Response<Body>, limit: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let mut reader = reply.into_body().into_reader().take(limit as u64 + 1);
        reader.read_to_end(&mut bytes).map_err(|error| self.unreachable(&error))?;
        if bytes.len() > limit {
            let registry = &self.registry;
            return Err(Error::Refused(format!("{registry} sent over the limit of {limit} bytes")));
        }
        Ok(bytes)
    }

    pub(crate) fn parsed<T: DeserializeOwned>(&self, bytes: &[u8], what: &str) -> Result<T, Error> {
        // The parser's message could quote a token.
        serde_json::from_slice(bytes)
            .map_err(|_| Error::Refused(format!("what {} sent is not a {what}", self.registry)))
    }

    pub(crate) fn unreachable(&self, error: &dyn std::error::Error) -> Error {
        Error::Unavailable(format!("cannot reach {}: {error}", self.origin))
    }

    fn altered(&self, what: &str, digest: &str) -> Error {
        let registry = &self.registry;
        Error::Refused(format!(
            "the {what} that {registry} sent does not match its digest {digest}; it has been altered"
        ))
    }
}
