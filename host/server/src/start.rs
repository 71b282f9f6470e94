//! From a configuration to a running server, and back to a stopped one.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use billet_catalog::Catalog;
use billet_store::postgres::Member;
use billet_store::{Postgres, Retention, Sqlite, Store};
use tokio_rustls::TlsAcceptor;

use crate::app::App;
use crate::configure::{Configurer, seed};
use crate::heartbeats::Heartbeats;
use crate::housekeeping::{Housekeeping, save_telemetry};
use crate::http::{self, Access, Lanes};
use crate::kubernetes::Live;
use crate::metrics::Metrics;
use crate::policies::{DEFAULT, Policies};
use crate::problem::Problem;
use crate::prometheus::Poller;
use crate::published::Published;
use crate::sharing::Sharing;
use crate::state::State;
use crate::writer::{self, Writer};
use crate::{Config, Continuous, Storage, api, limits, signals};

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
    keeper: JoinHandle<()>,
    configurer: Configurer,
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

/// Runs a thread that is needed only with a shared store.
fn spawn_shared(
    app: &Arc<App>,
    name: &str,
    run: fn(&Sharing, &App),
) -> std::io::Result<JoinHandle<()>> {
    spawn(app, name, move |app| app.sharing.iter().for_each(|it| run(it, app)))
}

fn url(listener: &TcpListener, is_tls: bool) -> std::io::Result<String> {
    Ok(format!("{}://{}", if is_tls { "https" } else { "http" }, listener.local_addr()?))
}

type Opened = (TcpListener, Arc<dyn Store>, Option<Sharing>);

impl Config {
    fn in_store(&self, error: billet_store::Error) -> StartError {
        StartError::Failed(match &self.store {
            Storage::Folder(folder) => format!("{}: {error}", folder.display()),
            Storage::Shared(shared) => format!("{}: {error}", shared.database),
        })
    }

    fn open(&self) -> Result<Opened, StartError> {
        let retention = Retention {
            entries: self.keep_events,
            entry_bytes: limits::EVENT_BYTES,
            decisions: self.keep_decisions,
        };
        let listen = || {
            let failed =
                |error| StartError::Failed(format!("cannot listen on {}: {error}", self.listen));
            TcpListener::bind(self.listen).map_err(failed)
        };
        match &self.store {
            // The store comes first, since opening it waits for a process that has just been killed.
            Storage::Folder(folder) => {
                let store = Sqlite::open(folder, retention).map_err(|it| self.in_store(it))?;
                Ok((listen()?, Arc::new(store), None))
            }
            Storage::Shared(shared) => {
                if shared.advertise.is_none() && self.listen.ip().is_unspecified() {
                    return Err(StartError::Config(format!(
                        "{} is no address for other servers to reach this one at; add --advertise URL",
                        self.listen
                    )));
                }
                let listener = listen()?;
                let url = shared.advertise.clone().unwrap_or(url(&listener, self.tls.is_some())?);
                let store = Postgres::open(
                    &shared.database,
                    retention,
                    Member { url, lease: shared.lease.duration() },
                );
                let store = Arc::new(store.map_err(|it| self.in_store(it))?);
                let sharing = Sharing::new(store.clone(), shared.forward_ca.as_deref());
                Ok((listener, store, Some(sharing.map_err(StartError::Config)?)))
            }
        }
    }
}

impl Server {
    pub fn start(mut config: Config, catalog: Catalog) -> Result<Self, StartError> {
        if !config.listen.ip().is_loopback() && config.tokens.is_none() {
            return Err(StartError::Config(format!(
                "refusing to listen on {} without --tokens, since anyone who can reach it would be an admin",
                config.listen
            )));
        }
        let access = Access::new(config.tokens.take())
            .map_err(|error| StartError::Config(error.to_string()))?;
        let tls = config
            .tls
            .as_ref()
            .map(|(chain, key)| billet_tls::server((chain, key), config.scheduler_ca.as_deref()));
        let tls =
            tls.transpose().map_err(StartError::Config)?.map(|it| TlsAcceptor::from(Arc::new(it)));
        if !config.listen.ip().is_loopback() && tls.is_none() {
            tracing::warn!(
                "tokens will cross the network in the clear; add --tls-cert and --tls-key"
            );
        }

        let prometheus =
            config.prometheus.take().map(Poller::new).transpose().map_err(StartError::Config)?;

        let (listener, store, sharing) = config.open()?;
        let (state, snapshot) = State::load(&*store).map_err(|it| config.in_store(it))?;
        let app = Arc::new(App {
            published: Published::new(state, sharing.is_some()),
            writer: Writer::default(),
            url: sharing
                .as_ref()
                .map_or(url(&listener, tls.is_some())?, |it| it.store.member.url.clone()),
            store,
            sharing,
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

        let keeper = spawn_shared(&app, "lease", Sharing::keep_checking_in)?;
        let writer = spawn(&app, "writer", |app| match &app.sharing {
            Some(sharing) => sharing.follow_or_write(app),
            None => writer::run(app),
        })?;
        let mut configurer = Configurer::new(config.policy, config.watch);
        let configured = configure(&app, &mut configurer)
            .and_then(|()| config.seed.map_or(Ok(()), |it| seed(&app, it)));
        if let Err(problem) = configured {
            hand_over(&app, keeper);
            return Err(problem.into());
        }
        let housekeeping = Housekeeping::new(snapshot, config.keep_events);
        Ok(Self {
            app,
            listener,
            tls,
            writer,
            housekeeping,
            keeper,
            configurer,
            rebalance: config.rebalance,
        })
    }

    /// Serves until SIGINT or SIGTERM. `ready` is given the address once those would be handled.
    pub fn run(self, ready: impl FnOnce(&str)) -> Result<(), StartError> {
        let Self { app, listener, tls, writer, housekeeping, keeper, configurer, rebalance } = self;
        let url = url(&listener, tls.is_some())?;
        let housekeeper = spawn(&app, "housekeeping", |app| housekeeping.run(app))?;
        spawn(&app, "shadow", |app| app.policies.shadow_queue.run(app))?;
        spawn(&app, "configure", |app| configurer.run(app))?;
        spawn_shared(&app, "telemetry", Sharing::keep_passing_on_telemetry)?;
        spawn_shared(&app, "uploads", Sharing::keep_compiling_uploads)?;
        rebalance.map(|it| spawn(&app, "rebalance", move |app| it.run(app))).transpose()?;
        spawn(&app, "mirror", |app| app.kubernetes.iter().for_each(|it| it.keep_mirroring(app)))?;
        spawn(&app, "prometheus", |app| app.prometheus.iter().for_each(|it| it.run(app)))?;

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let mut serving = runtime.block_on(async {
            Live::start(&app).await.map_err(StartError::Config)?;
            listener.set_nonblocking(true)?;
            let (listener, signalled) =
                (tokio::net::TcpListener::from_std(listener)?, signals::stop()?);
            let serving = tokio::spawn(http::serve(
                app.clone(),
                listener,
                tls,
                api::routes().router(app.clone()),
            ));
            tracing::info!(url, revision = app.published.current().revision, "listening");
            ready(&url);
            signalled.await;
            Ok::<_, StartError>(serving)
        })?;
        tracing::info!("shutting down");
        app.stopping.send_replace(true);
        // No other server can write until this one has let go, so that does not wait for a slow client.
        let patience = if app.sharing.is_some() { limits::HAND_OVER_TIME } else { Duration::MAX };
        let is_drained =
            runtime.block_on(async { tokio::time::timeout(patience, &mut serving).await.is_ok() });

        app.sharing.iter().for_each(|it| _ = it.pass_on_telemetry(&app));
        app.writer.close();
        housekeeper.thread().unpark();
        _ = (writer.join(), housekeeper.join());
        let saved = if app.has_lease() { save_telemetry(&app) } else { Ok(()) };
        app.store.close();
        hand_over(&app, keeper);
        if !is_drained {
            _ = runtime.block_on(serving);
        }
        runtime.shutdown_background();
        Ok(saved?)
    }
}

fn hand_over(app: &App, keeper: JoinHandle<()>) {
    app.sharing.iter().for_each(Sharing::leave);
    _ = keeper.join();
}

/// Brings back what the log does not hold: the running policies, and the last telemetry.
fn resume(app: &App) -> Result<(), Problem> {
    let mut state = app.published.begin();
    app.start_stored_policies(&mut state)?;
    app.published.publish(state, &[]);
    app.restore_telemetry()
}

/// Returns once there is a default policy, whichever server has set it up.
fn configure(app: &App, configurer: &mut Configurer) -> Result<(), Problem> {
    loop {
        if app.is_writer() {
            return configurer.apply(app);
        }
        if app.writer.has_role()
            && app.published.current().policies.contains_key(DEFAULT)
            && !app.is_writer()
        {
            configurer.look_ahead();
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
