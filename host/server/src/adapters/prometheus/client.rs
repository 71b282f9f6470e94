//! Asks one instant query of a Prometheus-compatible API.

use std::io::{BufReader, Read};
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use billet_engine::Timestamp;
use billet_engine::spec::Labels;
use billet_engine::wording::clipped;
use serde::Deserialize;

use super::Prometheus;

const QUERY_TIME: Duration = Duration::from_secs(10);
const REPLY_BYTES: u64 = 256 << 20;
const MESSAGE_BYTES: usize = 500;
const MOST_WARNINGS: usize = 10;

/// An HTTP client for Prometheus' query API.
pub struct Client {
    pub settings: Prometheus,
    agent: ureq::Agent,
}

/// The result of a query.
pub struct Vector {
    pub series: Vec<Series>,
    /// Such as that some of the stores behind the API did not answer.
    pub warnings: Vec<String>,
}

/// The body of its answer.
#[derive(Deserialize)]
struct Reply {
    error: Option<String>,
    data: Option<Data>,
    warnings: Option<Vec<String>>,
}

/// The payload of a successful answer.
#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

/// One series of an instant vector.
#[derive(Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    pub labels: Labels,
    value: (f64, String),
}

pub fn from_unix_seconds(seconds: f64) -> Timestamp {
    Timestamp::from_unix_ms((seconds * 1000.0).round() as i64)
}

impl Series {
    /// Nothing for NaN or an infinity.
    pub fn value(&self) -> Option<f64> {
        let (_, text) = &self.value;
        text.parse().ok().filter(|value: &f64| value.is_finite())
    }

    /// When the query was evaluated. The samples behind it may be minutes older.
    pub fn evaluated_at(&self) -> Timestamp {
        let (seconds, _) = self.value;
        from_unix_seconds(seconds)
    }
}

/// Read each time, so that it can be rotated.
fn secret(file: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    Ok(text.trim().to_owned())
}

impl Client {
    pub fn new(settings: Prometheus) -> Result<Self, String> {
        let config = billet_tls::http_client(settings.ca_cert.as_deref())?;
        let client =
            Self { settings, agent: config.timeout_global(Some(QUERY_TIME)).build().into() };
        client.authorization()?;
        Ok(client)
    }

    fn authorization(&self) -> Result<Option<String>, String> {
        let Prometheus { token_file, username, password_file, .. } = &self.settings;
        match (token_file, username, password_file) {
            (None, None, None) => Ok(None),
            (Some(file), None, None) => Ok(Some(format!("Bearer {}", secret(file)?))),
            (None, Some(user), Some(file)) => Ok(Some(format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{}", secret(file)?))
            ))),
            _ => {
                Err("Prometheus takes either token_file, or username with password_file".to_owned())
            }
        }
    }

    /// Evaluates `query` at `time`, or else at Prometheus' own present.
    pub fn ask(&self, query: &str, time: Option<Timestamp>) -> Result<Vector, String> {
        let url = format!("{}/api/v1/query", self.settings.url.trim_end_matches('/'));
        let mut request = self.agent.get(&url);
        if let Some(time) = time {
            request = request.query("time", time.to_string());
        }
        for (name, value) in &self.settings.headers {
            request = request.header(name, value);
        }
        if let Some(authorization) = self.authorization()? {
            request = request.header("authorization", authorization);
        }
        let response = request.query("query", query).call();
        let response = response.map_err(|error| format!("cannot reach {url}: {error}"))?;
        let status = response.status();
        let body = response.into_body().into_reader().take(REPLY_BYTES);
        match serde_json::from_reader(BufReader::new(body)) {
            Ok(Reply { error: Some(error), .. }) => Err(clipped(&error, MESSAGE_BYTES)),
            Ok(Reply { data: Some(data), warnings, .. }) if status.is_success() => {
                let warnings = warnings.iter().flatten().take(MOST_WARNINGS);
                let warnings = warnings.map(|warning| clipped(warning, MESSAGE_BYTES)).collect();
                Ok(Vector { series: data.result, warnings })
            }
            _ if status.is_success() => Err("the reply is not an instant vector".to_owned()),
            _ => Err(format!("{url} answered {status}")),
        }
    }
}
