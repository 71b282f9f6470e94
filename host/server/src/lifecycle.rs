//! Starts the server and its threads, and stops them in order.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use billet_catalog::Catalog;
use tokio_rustls::TlsAcceptor;

use crate::adapters::api::{self, Services};
use crate::adapters::http::{self, Access};
use crate::adapters::prometheus::Poller;
use crate::app::{Parts, follower, gateway, wire};
use crate::base::{Problem, Timers, limits, signals};
use crate::open::url;
use crate::services::seed::seed;
use crate::services::{Continuous, Housekeeping, PolicyConfigurer, QueueFile, Reconciler};
use crate::state::State;
use crate::{Config, KubernetesMode};

/// Why the server could not start, or could not stop cleanly.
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

/// A server that is loaded and listening, but not yet answering.
pub struct Server {
    services: Arc<Services>,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    writer_thread: JoinHandle<()>,
    lease_thread: JoinHandle<()>,
    housekeeping: Housekeeping,
    configurer: PolicyConfigurer,
    queue_file: Option<QueueFile>,
    rebalance: Option<Continuous>,
}

impl Server {
    /// Opens the store, loads the state, starts the writer and applies the flags.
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
        let tls = tls
            .transpose()
            .map_err(StartError::Config)?
            .map(|tls| TlsAcceptor::from(Arc::new(tls)));
        if !config.listen.ip().is_loopback() && tls.is_none() {
            tracing::warn!(
                "tokens will cross the network in the clear; add --tls-cert and --tls-key"
            );
        }

        let prometheus =
            config.prometheus.take().map(Poller::new).transpose().map_err(StartError::Config)?;

        // Pods have priorities, and expect those to preempt.
        let first_preset = match config.kubernetes.as_ref().map(|cluster| &cluster.mode) {
            Some(KubernetesMode::Scheduler(_)) => "kubernetes",
            _ => "default",
        };
        let (listener, store, replication) = config.open()?;
        let (state, first_snapshot) =
            State::load(&*store).map_err(|error| config.in_store(error))?;
        let url = match &replication {
            Some(replication) => replication.store.member.url.clone(),
            None => url(&listener, tls.is_some())?,
        };
        let services = Arc::new(wire(
            &mut config,
            Parts { catalog, access, state, store, replication, prometheus, url },
        ));

        // The log holds neither the running policies nor the telemetry.
        let mut state = services.published.begin();
        services.policies.start_stored_policies(&mut state)?;
        services.published.publish(state, &[]);
        services.telemetry.restore()?;

        let lease_thread =
            spawn(&services, "lease", |services| services.membership.keep_checking_in())?;
        let writer_thread = spawn_writer(&services, config.timers)?;
        let mut configurer = PolicyConfigurer::new(
            services.published.clone(),
            services.writer.clone(),
            services.policies.clone(),
            config.policy,
            config.watch,
            first_preset,
        );
        let mut configured = configurer.ensure_default();
        // Noted before the queues are declared, which would make the store look used.
        let is_new = !services.published.current().has_had_a_fleet;
        let mut queue_file = config.queues.map(|path| QueueFile::new(path, config.watch));
        if configured.is_ok()
            && let Some(file) = &mut queue_file
        {
            configured = file.apply_first(&services.published, &services.writer, &services.metrics);
        }
        if configured.is_ok()
            && let Some(fleet) = config.seed
        {
            configured = seed(is_new, &services.writer, services.placement.clone(), fleet);
        }
        if let Err(problem) = configured {
            hand_over(&services, lease_thread);
            return Err(problem.into());
        }
        let housekeeping = Housekeeping {
            published: services.published.clone(),
            writer: services.writer.clone(),
            store: services.store.clone(),
            metrics: services.metrics.clone(),
            telemetry: services.telemetry.clone(),
            first_snapshot,
            keep_events: config.keep_events,
        };
        Ok(Self {
            services,
            listener,
            tls,
            writer_thread,
            lease_thread,
            housekeeping,
            configurer,
            queue_file,
            rebalance: config.rebalance,
        })
    }

    /// Serves until SIGINT or SIGTERM. `ready` is given the address once those would be handled.
    pub fn run(self, ready: impl FnOnce(&str)) -> Result<(), StartError> {
        let Self { services, listener, tls, housekeeping, configurer, .. } = self;
        let url = url(&listener, tls.is_some())?;
        let housekeeper = spawn(&services, "housekeeping", move |services| {
            housekeeping.run(&services.shutdown, || services.access.reload());
        })?;
        spawn_background(&services, configurer, self.rebalance)?;
        if let Some(file) = self.queue_file {
            spawn(&services, "queues", |services| {
                file.run(&services.writer, &services.metrics, &services.shutdown);
            })?;
        }

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let mut http_task = runtime.block_on(async {
            if let Some(kubernetes) = services.kubernetes.clone() {
                kubernetes.clone().connect().await.map_err(StartError::Config)?;
                spawn(&services, "mirror", move |services| {
                    kubernetes.keep_mirroring(&services.shutdown);
                })?;
            }
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let signalled = signals::stop()?;
            let router = api::routes().router(Arc::new(gateway(&services)), services.clone());
            let http_task =
                tokio::spawn(http::serve(services.shutdown.clone(), listener, tls, router));
            tracing::info!(url, revision = services.published.current().revision, "listening");
            ready(&url);
            signalled.await;
            Ok::<_, StartError>(http_task)
        })?;
        tracing::info!("shutting down");
        services.shutdown.begin();
        if let Some(kubernetes) = &services.kubernetes {
            runtime.block_on(kubernetes.resign());
        }
        // No other server can write until this one has let go, so that waits for no slow client.
        let drain_time =
            if services.replication.is_some() { limits::HAND_OVER_TIME } else { Duration::MAX };
        let is_drained = runtime
            .block_on(async { tokio::time::timeout(drain_time, &mut http_task).await.is_ok() });

        if let Some(replication) = &services.replication {
            _ = replication.pass_on_telemetry(&services.published, &services.writer);
        }
        services.writer.close();
        housekeeper.thread().unpark();
        _ = self.writer_thread.join();
        _ = housekeeper.join();
        let saved = if services.writer.has_lease() { services.telemetry.save() } else { Ok(()) };
        services.store.close();
        hand_over(&services, self.lease_thread);
        if !is_drained {
            _ = runtime.block_on(http_task);
        }
        runtime.shutdown_background();
        Ok(saved?)
    }
}

/// Starts a named thread. `run` picks out the services that the thread's work needs.
fn spawn(
    services: &Arc<Services>,
    name: &str,
    run: impl FnOnce(&Services) + Send + 'static,
) -> std::io::Result<JoinHandle<()>> {
    let services = services.clone();
    std::thread::Builder::new().name(format!("billet-{name}")).spawn(move || run(&services))
}

/// Starts the thread that writes. On a shared store it follows until it has the lease.
fn spawn_writer(services: &Arc<Services>, timers: Timers) -> std::io::Result<JoinHandle<()>> {
    spawn(services, "writer", move |services| {
        let run_writer = || {
            let reconciler = Reconciler::new(services.placement.clone(), timers);
            services.writer.run(reconciler);
        };
        match follower(services) {
            Some(follower) => follower.follow_or_write(run_writer),
            None => run_writer(),
        }
    })
}

/// Starts the threads that end by themselves at shutdown, and that nothing waits for.
fn spawn_background(
    services: &Arc<Services>,
    configurer: PolicyConfigurer,
    rebalance: Option<Continuous>,
) -> std::io::Result<()> {
    spawn(services, "shadow", |services| services.policies.shadow_queue.run(&services.shutdown))?;
    spawn(
        services,
        "heartbeats",
        |Services { published, writer, heartbeats, shutdown, .. }| {
            crate::services::silence::follow_heartbeats(published, writer, heartbeats, shutdown);
        },
    )?;
    spawn(services, "configure", |services| configurer.run(&services.shutdown))?;
    if let Some(replication) = services.replication.clone() {
        spawn(services, "telemetry", move |Services { published, writer, shutdown, .. }| {
            replication.keep_passing_on_telemetry(published, writer, shutdown);
        })?;
    }
    if let Some(follower) = follower(services) {
        spawn(services, "uploads", move |_| follower.keep_compiling_uploads())?;
    }
    if let Some(continuous) = rebalance {
        spawn(
            services,
            "rebalance",
            move |Services { rebalancer, published, heartbeats, .. }| {
                continuous.run(rebalancer, published, heartbeats);
            },
        )?;
    }
    if let Some(poller) = services.prometheus.clone() {
        spawn(services, "prometheus", move |services| {
            let Services { published, writer, replication, shutdown, .. } = services;
            poller.run(published, writer, replication.as_deref(), shutdown);
        })?;
    }
    Ok(())
}

/// Gives up the lease, if the store is shared, and waits until that is done.
fn hand_over(services: &Services, lease_thread: JoinHandle<()>) {
    if let Some(replication) = &services.replication {
        replication.leave();
    }
    _ = lease_thread.join();
}
