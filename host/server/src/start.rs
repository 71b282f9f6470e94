//! From a configuration to a running server, and back to a stopped one.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread::JoinHandle;

use billet_catalog::Catalog;
use billet_engine::spec::FleetSpec;
use billet_store::{Retention, Sqlite};
use tokio_rustls::TlsAcceptor;

use crate::app::App;
use crate::heartbeats::Heartbeats;
use crate::housekeeping::{Housekeeping, save_telemetry};
use crate::http::{self, Access, Lanes};
use crate::kubernetes::Live;
use crate::metrics::Metrics;
use crate::policies::{Activation, DEFAULT, Policies, PolicyFiles};
use crate::problem::Problem;
use crate::prometheus::Poller;
use crate::published::Published;
use crate::state::{How, State};
use crate::writer::{self, Urgency, Writer};
use crate::{Config, Continuous, api, limits};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The flags, or the files that they name, are wrong.
    #[error("{0}")]
    Config(String),
    #[error("{0}")]
    Failed(String),
}

impl From<Problem> for StartError {
    fn from(problem: Problem) -> Self {
        if problem.status < 500 {
            Self::Config(problem.detail)
        } else {
            Self::Failed(problem.detail)
        }
    }
}

impl From<std::io::Error> for StartError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Loaded and listening, but not yet answering.
pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    writer: JoinHandle<()>,
    housekeeping: Housekeeping,
    files: Option<PolicyFiles>,
    rebalance: Option<Continuous>,
}

fn spawn(
    app: &Arc<App>,
    name: &str,
    run: impl FnOnce(&App) + Send + 'static,
) -> std::io::Result<JoinHandle<()>> {
    let app = app.clone();
    std::thread::Builder::new().name(format!("billet-{name}")).spawn(move || run(&app))
}

impl Server {
    pub fn start(config: Config, catalog: Catalog) -> Result<Self, StartError> {
        if !config.listen.ip().is_loopback() && config.tokens.is_none() {
            return Err(StartError::Config(format!(
                "refusing to listen on {} without --tokens, since anyone who can reach it would be an admin",
                config.listen
            )));
        }
        let access =
            Access::new(config.tokens).map_err(|error| StartError::Config(error.to_string()))?;
        let tls = config
            .tls
            .map(|(chain, key)| http::tls_acceptor(&chain, &key, config.scheduler_ca.as_deref()))
            .transpose()
            .map_err(StartError::Config)?;
        if !config.listen.ip().is_loopback() && tls.is_none() {
            tracing::warn!(
                "tokens will cross the network in the clear; add --tls-cert and --tls-key"
            );
        }

        let prometheus =
            config.prometheus.map(Poller::new).transpose().map_err(StartError::Config)?;

        let in_store = |error: billet_store::Error| {
            StartError::Failed(format!("{}: {error}", config.store.display()))
        };
        let retention = Retention {
            entries: config.keep_events,
            entry_bytes: limits::EVENT_BYTES,
            decisions: config.keep_decisions,
        };
        let store = Sqlite::open(&config.store, retention).map_err(in_store)?;
        let listener = TcpListener::bind(config.listen);
        let listener = listener.map_err(|error| {
            StartError::Failed(format!("cannot listen on {}: {error}", config.listen))
        })?;
        let (state, snapshot) = State::load(&store).map_err(in_store)?;
        let app = Arc::new(App {
            published: Published::new(state),
            writer: Writer::default(),
            store: Box::new(store),
            policies: Policies::new(catalog),
            access,
            lanes: Lanes::new(config.queue),
            metrics: Metrics::new(),
            heartbeats: Heartbeats::new(
                config.heartbeat_timeout.map(|it| it.duration()),
                config.max_silent_percent,
            ),
            timers: config.timers,
            kubernetes: config.kubernetes.map(Live::new),
            prometheus,
            scrapes: Default::default(),
            stopping: tokio::sync::watch::Sender::new(false),
        });
        resume(&app)?;

        let writer = spawn(&app, "writer", writer::run)?;
        let mut files = config.policy.map(PolicyFiles::new);
        configure(&app, files.as_mut())?;
        config.seed.map(|fleet| seed(&app, fleet)).transpose()?;
        let housekeeping = Housekeeping::new(snapshot, config.keep_events);
        Ok(Self {
            app,
            listener,
            tls,
            writer,
            housekeeping,
            files: files.filter(|_| config.watch),
            rebalance: config.rebalance,
        })
    }

    /// Serves until SIGINT or SIGTERM. `ready` is given the address once those would be handled.
    pub fn run(self, ready: impl FnOnce(&str)) -> Result<(), StartError> {
        let Self { app, listener, tls, writer, housekeeping, files, rebalance } = self;
        let url = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr()?
        );
        let housekeeper = spawn(&app, "housekeeping", |app| housekeeping.run(app))?;
        spawn(&app, "shadow", |app| app.policies.shadow_queue.run(app))?;
        files.map(|files| spawn(&app, "watch", |app| files.watch(app))).transpose()?;
        rebalance.map(|it| spawn(&app, "rebalance", move |app| it.run(app))).transpose()?;
        spawn(&app, "mirror", |app| app.kubernetes.iter().for_each(|it| it.keep_mirroring(app)))?;
        spawn(&app, "prometheus", |app| app.prometheus.iter().for_each(|it| it.run(app)))?;

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        runtime.block_on(async {
            Live::start(&app).await.map_err(StartError::Config)?;
            listener.set_nonblocking(true)?;
            let (listener, signalled) =
                (tokio::net::TcpListener::from_std(listener)?, signalled()?);
            tracing::info!(url, revision = app.published.current().revision, "listening");
            ready(&url);
            let stop = async {
                signalled.await;
                tracing::info!("shutting down");
                app.stopping.send_replace(true);
            };
            tokio::join!(stop, http::serve(&app, listener, tls, api::routes().router(app.clone())));
            Ok::<_, StartError>(())
        })?;

        app.writer.close();
        housekeeper.thread().unpark();
        _ = (writer.join(), housekeeper.join());
        runtime.shutdown_background();
        Ok(save_telemetry(&app)?)
    }
}

#[cfg(unix)]
fn signalled() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Files are reloaded without being asked, but the customary SIGHUP must not end the process.
    drop(signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn signalled() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// Brings back what the log does not hold: the running policies, and the last telemetry.
fn resume(app: &App) -> Result<(), Problem> {
    let mut state = app.published.begin();
    // The server still starts, since its API is the way to mend such a policy.
    for problem in app.start_policies(&mut state, &|digest| app.blob(digest)) {
        tracing::error!(%problem, "cannot start a stored policy");
    }
    app.published.publish(state, &[]);
    if let Some(saved) = app.store.telemetry()? {
        let samples = serde_json::from_str::<Vec<_>>(&saved).map_err(Problem::from);
        if let Err(problem) = samples.and_then(|samples| app.published.record(&samples)) {
            tracing::warn!(%problem, "starting without the saved telemetry");
        }
    }
    Ok(())
}

/// Applies `--policy`, and makes sure that there is a `default`.
fn configure(app: &App, files: Option<&mut PolicyFiles>) -> Result<(), Problem> {
    let refusals = files.map(|files| files.sync(app, true)).unwrap_or_default();
    let state = app.published.current();
    if state.policies.contains_key(DEFAULT) {
        return Ok(());
    }
    // With no last good version to fall back on, serving some other policy would be a surprise.
    if let Some((_, problem)) = refusals.into_iter().find(|(name, _)| name == DEFAULT) {
        return Err(problem);
    }
    let prepared = app.prepare(&state, billet_catalog::preset(DEFAULT)?.spec)?;
    Activation::new(DEFAULT, "billet", How::Configured).commit(app, prepared).map(drop)
}

/// Files fill a new store only. At a restart they would undo what has been done since.
fn seed(app: &App, fleet: FleetSpec) -> Result<(), Problem> {
    let state = app.published.current();
    if state.has_had_a_fleet {
        tracing::warn!(
            "the store is not new, so the files are not loaded; use billet node add and billet workload declare"
        );
        return Ok(());
    }
    app.writer
        .write(Urgency::InTurn, "billet", move |txn| {
            api::import(txn, &fleet).and_then(|()| writer::tend(txn, true))
        })
        .map(drop)
}
