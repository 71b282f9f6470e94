//! A `postgres://` URL, read as libpq reads one.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use billet_tls::Trust;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Until a host that says nothing is given up on.
const SILENCE: Duration = Duration::from_secs(5);
/// The driver leaves these to its caller.
const TLS_KEYS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// What Billet does anyway, and the driver would refuse.
const IMPLIED: [&str; 4] = [
    "client_encoding=UTF8",
    "gssencmode=disable",
    "gssencmode=prefer",
    "target_session_attrs=primary",
];

/// It is shown without its user and password.
#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

type Settings<'a> = BTreeMap<&'a str, String>;

fn take_tls_settings(url: &str) -> (String, Settings<'_>) {
    // A password may hold a question mark.
    let host = url.find('@').unwrap_or(0);
    let (base, query) = url[host..].find('?').map_or((url, ""), |at| url.split_at(host + at));
    let (mut rest, mut settings) = (Vec::new(), Settings::new());
    for pair in query
        .trim_start_matches('?')
        .split('&')
        .filter(|it| !it.is_empty() && !IMPLIED.iter().any(|own| own.eq_ignore_ascii_case(it)))
    {
        match pair.split_once('=').filter(|(key, _)| TLS_KEYS.contains(key)) {
            Some((key, it)) => {
                _ = settings.insert(key, percent_decode_str(it).decode_utf8_lossy().into())
            }
            None => rest.push(pair),
        }
    }
    (format!("{base}?{}", rest.join("&")), settings)
}

fn tls(settings: &Settings) -> Result<(SslMode, MakeRustlsConnect), String> {
    let (setting, path) =
        (|key| settings.get(key).map(String::as_str), |key| settings.get(key).map(Path::new));
    let (mode, trust) = match (setting("sslmode"), setting("sslrootcert"), path("sslrootcert")) {
        (None | Some("verify-full"), Some("system"), _) => (SslMode::Require, Trust::Host(None)),
        (_, Some("system"), _) => return Err("sslrootcert=system needs sslmode=verify-full".into()),
        (Some("verify-full"), _, ca) => (SslMode::Require, Trust::Host(ca)),
        (Some("verify-ca"), _, None) => return Err("sslmode=verify-ca needs sslrootcert".into()),
        (Some("verify-ca" | "require"), _, ca) => {
            (SslMode::Require, ca.map_or(Trust::Anyone, Trust::Authority))
        }
        (None | Some("prefer" | "allow"), _, ca) => {
            (SslMode::Prefer, ca.map_or(Trust::Anyone, Trust::Authority))
        }
        (Some("disable"), ..) => (SslMode::Disable, Trust::Anyone),
        _ => return Err("sslmode is disable, prefer, require, verify-ca or verify-full".into()),
    };
    if path("sslcert").is_some() != path("sslkey").is_some() {
        return Err("sslcert and sslkey go together".into());
    }
    let config = billet_tls::client(trust, path("sslcert").zip(path("sslkey")))?;
    Ok((mode, MakeRustlsConnect::new(config)))
}

impl Address {
    pub fn is_one(text: &str) -> bool {
        ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme))
    }

    /// `password` is used if the URL has none.
    pub fn parse(url: &str, password: Option<&str>) -> Result<Self, String> {
        let (url, settings) = take_tls_settings(url);
        if url.rsplit_once('?').is_some_and(|(base, _)| base.matches('@').count() > 1) {
            return Err("write an @ in the password as %40".into());
        }
        let mut config: Config = url.parse().map_err(|error| super::link::describe(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it needs a host, as in postgres://USER@HOST/DATABASE".into());
        }
        if let Some(password) = password.filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        let (mode, tls) = tls(&settings)?;
        let name = config.get_application_name().unwrap_or("billet").to_owned();
        let connect = config.get_connect_timeout().copied().unwrap_or(SILENCE);
        let unacknowledged = config.get_tcp_user_timeout().copied().unwrap_or(2 * SILENCE);
        config.ssl_mode(mode).application_name(name).connect_timeout(connect);
        config
            .tcp_user_timeout(unacknowledged)
            .keepalives_idle(SILENCE)
            .keepalives_interval(SILENCE);
        // Of several hosts, a standby will not do.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self { config, tls })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(at, host)| {
            let port = ports.get(at).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        });
        let hosts = hosts.collect::<Vec<_>>().join(",");
        write!(f, "postgres://{hosts}/{}", self.config.get_dbname().unwrap_or_default())
    }
}
