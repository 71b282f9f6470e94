//! `billet serve`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use billet_engine::plan::Goal;
use billet_engine::{Patience, Span};
use billet_server::{
    Config, Continuous, Database, Prometheus, Server, StartError, Storage, Timers,
};
use clap::builder::BoolishValueParser;
use clap::value_parser;

use crate::exit::{Status, bad_input};
use crate::rebalance::ObjectiveArg;
use crate::remote::Shared;
use crate::{demo, inputs, output};

/// The arguments of `billet serve`.
#[derive(clap::Args)]
pub struct Args {
    /// Fleet files for a new store to start with
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Serve a made-up fleet with moving telemetry, to look around in. Nothing is kept
    #[arg(
        long,
        conflicts_with_all = [
            "files",
            "store",
            "tokens",
            "tls_cert",
            "kubernetes",
            "prometheus",
            "heartbeat_timeout",
        ]
    )]
    demo: bool,
    /// The address to listen on. Any but loopback needs --tokens
    #[arg(
        long,
        env = "BILLET_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:7373",
        value_parser = address
    )]
    listen: SocketAddr,
    /// The folder that the state is kept in; or a postgres:// URL, which several servers can share
    #[arg(
        long,
        env = "BILLET_STORE",
        value_name = "DIR|URL",
        default_value = "billet-data",
        hide_env_values = true
    )]
    store: PathBuf,
    /// On PostgreSQL, where the other servers reach this one [default: where it listens]
    #[arg(long, env = "BILLET_ADVERTISE", value_name = "URL", value_parser = server_url)]
    advertise: Option<String>,
    /// Trust these PEM certificates, in place of the system's, when forwarding to the writer
    #[arg(long, env = "BILLET_FORWARD_CA", value_name = "FILE")]
    forward_ca: Option<PathBuf>,
    /// How long a writer may be silent before another server takes over
    #[arg(long, env = "BILLET_LEASE", value_name = "DURATION", default_value = "5s")]
    lease: Span,
    /// A preset or file for the default policy, or a folder of named policies. Each is applied when
    /// it has changed
    #[arg(long, env = "BILLET_POLICY", value_name = "NAME|FILE|DIR")]
    policy: Option<String>,
    /// A file of queues to declare. Queues that it leaves out stay until they are deleted
    #[arg(long, env = "BILLET_QUEUES", value_name = "FILE")]
    queues: Option<PathBuf>,
    /// Keep applying --policy and --queues as their files change
    #[arg(long, env = "BILLET_WATCH", value_parser = BoolishValueParser::new())]
    watch: bool,
    /// A file of bearer tokens and their roles, reloaded when it changes
    #[arg(long, env = "BILLET_TOKENS", value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "BILLET_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, env = "BILLET_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let whoever has a client certificate from this PEM authority call the scheduler extender
    #[arg(long, env = "BILLET_SCHEDULER_CA", value_name = "FILE", requires = "tls_cert")]
    scheduler_ca: Option<PathBuf>,
    #[command(flatten)]
    cluster: crate::serve_kubernetes::Args,
    /// Poll this Prometheus for load and temperature; or a file that says which, and what to ask
    #[arg(long, env = "BILLET_PROMETHEUS", value_name = "URL|FILE")]
    prometheus: Option<String>,
    /// Queries, and writes, that may be waiting or running before further ones get 429
    #[arg(
        long,
        env = "BILLET_QUEUE",
        value_name = "N",
        default_value_t = 512,
        value_parser = value_parser!(u32).range(1..=100_000)
    )]
    queue: u32,
    /// Revisions that an agent can catch up on
    #[arg(
        long,
        env = "BILLET_KEEP_EVENTS",
        value_name = "N",
        default_value_t = 100_000,
        value_parser = value_parser!(u32).range(1..)
    )]
    keep_events: u32,
    /// Decisions whose explanations are kept
    #[arg(
        long,
        env = "BILLET_KEEP_DECISIONS",
        value_name = "N",
        default_value_t = 100_000,
        value_parser = value_parser!(u32).range(1..)
    )]
    keep_decisions: u32,
    /// Audit records that are kept of each kind, such as node or policy
    #[arg(
        long,
        env = "BILLET_KEEP_AUDIT",
        value_name = "N",
        default_value_t = 100_000,
        value_parser = value_parser!(u32).range(1..)
    )]
    keep_audit: u32,
    /// Mark a node down when it has sent no heartbeat for this long, or never
    #[arg(
        long,
        env = "BILLET_HEARTBEAT_TIMEOUT",
        value_name = "DURATION",
        default_value = "never"
    )]
    heartbeat_timeout: Patience,
    /// With more of the nodes silent than this, leave their replicas where they are
    #[arg(
        long,
        env = "BILLET_MAX_SILENT",
        value_name = "PERCENT",
        default_value_t = 30,
        value_parser = value_parser!(u8).range(..=100)
    )]
    max_silent: u8,
    /// Take a move that nobody has reported on as done after this long, or never
    #[arg(long, env = "BILLET_MIGRATION_TIMEOUT", value_name = "DURATION", default_value = "5m")]
    migration_timeout: Patience,
    /// Delete a batch workload this long after its last replica has finished
    #[arg(long, env = "BILLET_KEEP_FINISHED", value_name = "DURATION", default_value = "1h")]
    keep_finished: Span,
    /// How long after a placement a node's temperature shows its thermal impact
    #[arg(long, env = "BILLET_WARM_UP", value_name = "DURATION", default_value = "2m")]
    warm_up: Span,
    /// Keep rebalancing for this objective [default: only when asked]
    #[arg(long, env = "BILLET_REBALANCE", value_name = "OBJECTIVE")]
    rebalance: Option<ObjectiveArg>,
    /// The least time between two rounds of it
    #[arg(long, env = "BILLET_REBALANCE_EVERY", value_name = "DURATION", default_value = "5m")]
    rebalance_every: Span,
    /// The most moves in one round
    #[arg(long, env = "BILLET_REBALANCE_MAX_MOVES", value_name = "N", default_value_t = 10)]
    rebalance_max_moves: usize,
    /// The least that a step must gain [default: as for billet rebalance]
    #[arg(long, env = "BILLET_REBALANCE_MIN_GAIN", value_name = "GAIN")]
    rebalance_min_gain: Option<f64>,
    /// Allow it moves that leave replicas further from their spread rules
    #[arg(
        long,
        env = "BILLET_REBALANCE_MAY_WORSEN_SPREAD",
        value_parser = BoolishValueParser::new()
    )]
    rebalance_may_worsen_spread: bool,
    /// error, warn, info or debug; debug logs every request and plugins' own lines
    #[arg(long, env = "BILLET_LOG", value_name = "LEVEL", default_value = "info")]
    log: tracing::Level,
    /// How log lines are written [default: text on a terminal, else json]
    #[arg(long, env = "BILLET_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    #[command(flatten)]
    ceilings: crate::sandbox::Ceilings,
    #[command(flatten)]
    allowance: crate::registries::Allowance,
}

/// How log lines are written.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// No name is looked up, so that what is checked for being loopback is what is bound.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text =
        text.strip_prefix("localhost:").map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:7373".to_owned())
}

fn server_url(text: &str) -> Result<String, String> {
    let text = text.trim_end_matches('/');
    let host = text.strip_prefix("http://").or(text.strip_prefix("https://"));
    if let Some(host) = host
        && !host.contains('@')
        && host.parse::<ureq::http::uri::Authority>().is_ok()
    {
        return Ok(text.to_owned());
    }
    Err("expected a scheme, a host and a port, such as https://billet-1.example:7373".to_owned())
}

impl Args {
    fn storage(&self) -> anyhow::Result<Storage> {
        let store = self.store.to_string_lossy();
        if !Database::is_one(&store) {
            let database_marks = ["://", "host=", "postgres:", "postgresql:"];
            if database_marks.iter().any(|mark| store.contains(mark)) {
                return Err(bad_input("--store takes a folder, or a postgres:// URL"));
            }
            if self.advertise.is_some() {
                return Err(bad_input(
                    "--advertise needs a store that can be shared: --store postgres://…",
                ));
            }
            return Ok(Storage::Folder(self.store.clone()));
        }
        if !(1000..=300_000).contains(&self.lease.ms()) {
            return Err(bad_input("--lease is from 1s to 5m"));
        }
        let database = Database::parse(&store, std::env::var("PGPASSWORD").ok().as_deref());
        Ok(Storage::Shared(Box::new(billet_server::Shared {
            database: database.map_err(|cause| bad_input(format!("--store: {cause}")))?,
            advertise: self.advertise.clone(),
            forward_ca: self.forward_ca.clone(),
            lease: self.lease,
        })))
    }
}

fn start_logging(level: tracing::Level, format: Option<LogFormat>) {
    let logs = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_target(false);
    let default = if std::io::stderr().is_terminal() { LogFormat::Text } else { LogFormat::Json };
    match format.unwrap_or(default) {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

pub fn run(args: Args, shared: &Shared) -> anyhow::Result<Status> {
    if args.watch && args.policy.is_none() && args.queues.is_none() {
        return Err(bad_input("--watch needs --policy FILE or DIR, or --queues FILE"));
    }
    let heartbeat_timeout = match args.heartbeat_timeout {
        Patience::After(span) => Some(span),
        Patience::Never => None,
    };
    if heartbeat_timeout.is_some_and(|timeout| timeout.ms() == 0) {
        return Err(bad_input(
            "--heartbeat-timeout must be more than 0; leave it out to watch no node",
        ));
    }
    let scratch = if args.demo { Some(tempfile::tempdir()?) } else { None };
    let store = match &scratch {
        Some(folder) => Storage::Folder(folder.path().into()),
        None => args.storage()?,
    };
    let max_moves = Some(args.rebalance_max_moves);
    let min_gain = args.rebalance_min_gain;
    let goal = args.rebalance.map(|objective| Goal {
        objective: objective.into(),
        max_moves,
        min_gain,
        may_worsen_spread: args.rebalance_may_worsen_spread,
        rests_replacements: true,
        ..Goal::default()
    });
    if let Some(goal) = &goal {
        goal.check().map_err(bad_input)?;
    }
    start_logging(args.log, args.log_format);

    let mut seed = None;
    if !args.files.is_empty() {
        let (fleet, warnings) = inputs::read(&args.files, shared)?.finish(billet_server::now())?;
        for warning in &warnings {
            tracing::warn!(warning, "in the fleet files");
        }
        seed = Some(fleet.to_spec());
    }
    if args.demo {
        seed = Some(demo::fleet()?);
    }
    let config = Config {
        listen: args.listen,
        store,
        seed,
        policy: args.policy,
        queues: args.queues,
        watch: args.watch,
        tokens: args.tokens,
        tls: args.tls_cert.zip(args.tls_key),
        scheduler_ca: args.scheduler_ca,
        kubernetes: args.cluster.settings(shared.dialect())?,
        prometheus: args
            .prometheus
            .as_deref()
            .map(Prometheus::new)
            .transpose()
            .map_err(bad_input)?,
        queue: args.queue as usize,
        keep_events: args.keep_events.into(),
        keep_decisions: args.keep_decisions.into(),
        keep_audit: args.keep_audit.into(),
        rebalance: goal.map(|goal| Continuous { goal, every: args.rebalance_every.duration() }),
        heartbeat_timeout,
        max_silent_percent: args.max_silent,
        timers: Timers {
            migration: args.migration_timeout,
            keep_finished: args.keep_finished,
            warm_up: args.warm_up,
        },
    };
    let catalog = args
        .ceilings
        .catalog(Arc::new(|scorer, line| tracing::debug!(scorer, line, "a plugin logged")))?
        .pulling_from(args.allowance.registries()?);
    let announce = |url: &str| {
        _ = output::line(&format!("Billet is listening on {url}"));
        if args.demo {
            _ = output::line(
                "Open that address in a browser. The fleet is simulated, and Ctrl-C ends it.",
            );
            let url = url.to_owned();
            std::thread::spawn(move || {
                demo::play(&url).inspect_err(|error| tracing::warn!(%error, "the demo has stopped"))
            });
        }
    };
    match Server::start(config, catalog).and_then(|server| server.run(announce)) {
        Ok(()) => Ok(Status::Done),
        Err(StartError::Config(cause)) => Err(bad_input(cause)),
        Err(error) => Err(error.into()),
    }
}
