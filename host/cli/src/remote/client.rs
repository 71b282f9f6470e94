//! A blocking client of the REST API.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, StatusCode};

use crate::exit::bad_input;

/// A request that is refused as overload changed nothing, so it is sent again this many times.
const RETRIES: u32 = 3;

/// A read from older state than this draws a warning. Answers carry their own.
const STALE_SECONDS: f64 = 10.0;

/// A connection to one server, with the token to present.
pub struct Client {
    agent: ureq::Agent,
    base: String,
    token: Option<String>,
}

/// A request that is being put together.
pub struct Call<'a> {
    client: &'a Client,
    method: Method,
    target: String,
    if_match: Option<String>,
}

fn read(path: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(path)
        .map_err(|error| bad_input(format!("cannot read {}: {error}", path.display())))
}

impl Client {
    pub fn new(
        url: &str,
        token_file: Option<&Path>,
        ca_cert: Option<&Path>,
    ) -> anyhow::Result<Self> {
        if !(url.starts_with("http://") || url.starts_with("https://")) || url.contains('@') {
            return Err(bad_input(
                "the server is a URL such as http://127.0.0.1:7373, with no password in it",
            ));
        }
        let token =
            token_file.map(read).transpose()?.or_else(|| std::env::var("BILLET_TOKEN").ok());
        let config = billet_tls::http_client(ca_cert)
            .map_err(bad_input)?
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_recv_response(Some(Duration::from_secs(900)));
        let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        Ok(Self { agent: config.build().into(), base: url.trim_end_matches('/').to_owned(), token })
    }

    pub fn call(&self, method: Method, path: &str) -> Call<'_> {
        Call { client: self, method, target: format!("{}{path}", self.base), if_match: None }
    }

    pub fn get(&self, path: &str) -> Call<'_> {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> Call<'_> {
        self.call(Method::POST, path)
    }

    /// Every page of a collection, as one reply whose list is under `field`.
    pub fn list(&self, path: &str, field: &str) -> anyhow::Result<Value> {
        self.list_where(path, field, &[])
    }

    pub fn list_where(
        &self,
        path: &str,
        field: &str,
        filters: &[(&str, Option<String>)],
    ) -> anyhow::Result<Value> {
        let get = || {
            let mut call = self.get(path);
            for (name, value) in filters {
                call = call.query(name, value.as_ref());
            }
            call
        };
        let mut all: Value = get().send()?;
        while let Some(Value::String(next)) =
            all.as_object_mut().and_then(|reply| reply.remove("next"))
        {
            let mut page: Value = get().query("after", Some(next)).send()?;
            let so_far = all[field].as_array_mut();
            let more = page[field].as_array_mut();
            if let (Some(so_far), Some(more)) = (so_far, more) {
                so_far.append(more);
            }
            all["next"] = page["next"].take();
        }
        Ok(all)
    }
}

impl Call<'_> {
    /// Adds a name to the path.
    pub fn item(mut self, name: &str) -> Self {
        self.target += &format!("/{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
        self
    }

    pub fn query(mut self, name: &str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            let joint = if self.target.contains('?') { '&' } else { '?' };
            self.target += &format!(
                "{joint}{name}={}",
                utf8_percent_encode(&value.to_string(), NON_ALPHANUMERIC)
            );
        }
        self
    }

    pub fn flag(self, name: &str, on: bool) -> Self {
        if on { self.query(name, Some(true)) } else { self }
    }

    pub fn if_match(self, tag: Option<u32>) -> Self {
        Self { if_match: tag.map(|tag| format!("\"{tag}\"")), ..self }
    }

    pub fn send<T: DeserializeOwned>(self) -> anyhow::Result<T> {
        self.bytes("application/json", &[])
    }

    pub fn json<T: DeserializeOwned>(self, body: &impl serde::Serialize) -> anyhow::Result<T> {
        self.bytes("application/json", &serde_json::to_vec(body)?)
    }

    pub fn bytes<T: DeserializeOwned>(self, media_type: &str, body: &[u8]) -> anyhow::Result<T> {
        let reply = std::io::BufReader::new(self.open(media_type, body)?);
        serde_json::from_reader(reply).context("cannot read the server's reply")
    }

    /// The reply's body, if the server did as asked.
    pub fn open(self, media_type: &str, body: &[u8]) -> anyhow::Result<impl Read + use<>> {
        let Client { agent, base, token } = self.client;
        let mut request = Request::builder()
            .method(self.method)
            .uri(&self.target)
            .header("content-type", media_type);
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if let Some(tag) = self.if_match {
            request = request.header("if-match", tag);
        }
        // A server that refuses a large body unread would otherwise look like a broken connection.
        if body.len() > 1 << 20 {
            request = request.header("expect", "100-continue");
        }
        let request = request.body(body).map_err(|_| {
            bad_input("the server's URL or the token holds a character that HTTP does not allow")
        })?;
        let mut retries = 0;
        loop {
            let response = agent
                .run(request.clone())
                .map_err(|error| anyhow!("cannot reach {base}: {error}"))?;
            let age: Option<f64> = response
                .headers()
                .get("billet-state-age")
                .and_then(|value| value.to_str().ok()?.parse().ok());
            if let Some(age) = age
                && age > STALE_SECONDS
                && request.method() == Method::GET
            {
                crate::output::warning(&format!("this is from state that is {age:.0} s old"));
            }
            let status = response.status();
            let reader = response.into_body().into_reader();
            if status.is_success() {
                return Ok(reader);
            }
            if status == 429 && retries < RETRIES {
                retries += 1;
                std::thread::sleep(Duration::from_secs(1));
                continue;
            }
            let problem: Value = serde_json::from_reader(reader.take(1 << 20)).unwrap_or_default();
            return Err(refusal(base, status, &problem));
        }
    }
}

/// The error for a request that the server refused, reworded in the command line's terms.
fn refusal(base: &str, status: StatusCode, problem: &Value) -> anyhow::Error {
    let detail = match problem["detail"].as_str() {
        Some(detail) => detail.to_owned(),
        None => format!("{base} answered {status}"),
    };
    let detail = match status.as_u16() {
        401 => format!("{base} needs a valid token; set BILLET_TOKEN, or give --token-file"),
        412 => detail.replace(
            "If-Match does not match: the ETag",
            "--if-version does not match: the version",
        ),
        409 | 422 => detail.replace("with force", "with --force"),
        _ => detail,
    };
    match status.as_u16() {
        400 | 404 | 413 | 422 => bad_input(detail),
        _ => anyhow!(detail),
    }
}
