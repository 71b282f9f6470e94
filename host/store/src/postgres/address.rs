//! A `postgres://` URL, read as libpq reads one.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use billet_tls::Trust;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How long a host may say nothing before it is given up on.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
/// The driver leaves these to its caller.
const TLS_KEYS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// What Billet does anyway, and the driver would refuse.
const IMPLIED: [&str; 4] = [
    "client_encoding=UTF8",
    "gssencmode=disable",
    "gssencmode=prefer",
    "target_session_attrs=primary",
];

/// Where a database is, and how to log in. It is displayed without its user and password.
#[derive(Clone)]
pub struct Address {
    /// All the settings but where to connect.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    pub(super) tls: MakeRustlsConnect,
}

/// One of the hosts that the URL lists.
#[derive(Clone)]
pub(super) struct Host {
    /// A name, an address, or the folder of a socket.
    pub name: String,
    /// From `hostaddr`. It saves looking the name up.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.ip.is_none() && self.name.starts_with('/')
    }
}

type Settings<'a> = BTreeMap<&'a str, String>;

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The URL for the driver, and the settings that are Billet's to act on. As in libpq, the hosts and
/// ports before the path become the settings `host` and `port`, which the query may override.
fn take_own_settings(url: &str) -> Result<(String, Settings<'_>), String> {
    // A password may hold a question mark or a slash.
    let start = url.find('@').or(url.find("//").map(|at| at + 1)).map_or(0, |at| at + 1);
    let (credentials, rest) = url.split_at(start);
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    if rest.contains('@') {
        return Err("write an @ in the password as %40".into());
    }
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));

    let mut names = Vec::new();
    let mut ports = Vec::new();
    for host in authority.split(',') {
        let (name, port) = match host.rsplit_once(':') {
            // An IPv6 address in brackets has colons of its own.
            Some(name_and_port) if !host.ends_with(']') => name_and_port,
            _ => (host, ""),
        };
        names.push(name.trim_matches(['[', ']']));
        ports.push(port);
    }
    let mut settings =
        Settings::from([("host", decoded(&names.join(","))), ("port", decoded(&ports.join(",")))]);
    let mut others = Vec::new();
    let mut repeated = Settings::new();
    for pair in query.split('&') {
        match pair.split_once('=') {
            // Given several times, these add up to a list.
            Some((key @ ("host" | "hostaddr" | "port"), value)) => {
                let list = repeated.entry(key).and_modify(|list| list.push(',')).or_default();
                list.push_str(&decoded(value));
            }
            Some((key, value)) if TLS_KEYS.contains(&key) => {
                settings.insert(key, decoded(value));
            }
            _ if pair.is_empty() || IMPLIED.iter().any(|own| own.eq_ignore_ascii_case(pair)) => {}
            _ => others.push(pair),
        }
    }
    settings.extend(repeated);
    Ok((format!("{credentials}{path}?{}", others.join("&")), settings))
}

fn hosts(settings: &Settings) -> Result<Vec<Host>, String> {
    let list = |key| match settings.get(key) {
        Some(list) if !list.is_empty() => list.split(',').collect(),
        _ => Vec::new(),
    };
    let names = list("host");
    let ips = list("hostaddr");
    let ports = list("port");
    let count = names.len().max(ips.len());
    if !names.is_empty() && !ips.is_empty() && names.len() != ips.len() {
        return Err("give one hostaddr for each host".into());
    }
    if ports.len() > 1 && ports.len() != count {
        return Err("give one port for all hosts, or one for each".into());
    }
    let mut hosts = Vec::new();
    // The messages quote nothing, since a URL that lacks its @ has the password here.
    for index in 0..count.max(1) {
        let ip = ips.get(index).filter(|ip| !ip.is_empty());
        let name = names.get(index).filter(|name| !name.is_empty()).or(ip);
        let name = name.ok_or("it needs a host, as in postgres://USER@HOST/DATABASE")?;
        let ip =
            ip.map(|ip| ip.parse()).transpose().map_err(|_| "hostaddr is not an IP address")?;
        let port = match ports.get(index).or(ports.first()) {
            None | Some(&"") => 5432,
            Some(port) => port.parse().map_err(|_| "a port is not a number up to 65535")?,
        };
        hosts.push(Host { name: (*name).to_owned(), ip, port });
    }
    Ok(hosts)
}

fn tls(settings: &Settings) -> Result<(SslMode, MakeRustlsConnect), String> {
    let setting = |key| settings.get(key).map(String::as_str);
    let path = |key| settings.get(key).map(Path::new);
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
    /// Whether the text is a PostgreSQL URL, as opposed to a folder.
    pub fn is_one(text: &str) -> bool {
        ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme))
    }

    /// `password` is used if the URL has none.
    pub fn parse(url: &str, password: Option<&str>) -> Result<Self, String> {
        let (url, settings) = take_own_settings(url)?;
        let hosts = hosts(&settings)?;
        let mut config: Config = url.parse().map_err(|error| super::link::describe(&error))?;
        if let Some(password) = password
            && config.get_password().is_none()
        {
            config.password(password);
        }
        let (mode, tls) = tls(&settings)?;
        let name = config.get_application_name().unwrap_or("billet").to_owned();
        let connect = config.get_connect_timeout().copied().unwrap_or(SILENCE_TIMEOUT);
        let unacknowledged = config.get_tcp_user_timeout().copied().unwrap_or(2 * SILENCE_TIMEOUT);
        config.ssl_mode(mode).application_name(name).connect_timeout(connect);
        config
            .tcp_user_timeout(unacknowledged)
            .keepalives_idle(SILENCE_TIMEOUT)
            .keepalives_interval(SILENCE_TIMEOUT);
        // Of several hosts, a standby will not do.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        Ok(Self { config, hosts, tls })
    }

    /// How long one address of one host gets to complete a login.
    pub(super) fn connect_time(&self) -> Duration {
        self.config.get_connect_timeout().copied().unwrap_or(SILENCE_TIMEOUT)
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let hosts = self.hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(",");
        write!(f, "postgres://{hosts}/{}", self.config.get_dbname().unwrap_or_default())
    }
}
