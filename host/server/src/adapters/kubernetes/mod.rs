//! Follows a cluster, and schedules its pods or answers its scheduler.
//!
//! The watches fill the `mirror`. In `rounds`, one thread takes its changes into the `roster`,
//! works out what each pod is to the engine, and commits that to the `books`. The `scheduler` then
//! carries out in the cluster what the engine has decided.

mod assumed;
mod books;
mod mirror;
mod observer;
mod roster;
mod rounds;
mod scheduler;
mod weigh;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use billet_formats::kubernetes::{Dialect, KINDS};
use billet_kubernetes::Cluster;
use futures_util::future::join_all;

pub use mirror::MirrorStatus;
pub use observer::Observations;
pub use scheduler::{SchedulerSettings, SchedulerStatus};
pub use weigh::Verb;

use assumed::AssumedPods;
use mirror::Mirror;
use scheduler::Caller;

use crate::base::{Problem, lock};
use crate::services::PlacementService;
use crate::services::policies::PolicyService;
use crate::state::{Metrics, Published};
use crate::writer::Writer;

/// Which cluster to follow, how to read its objects, and what to do there.
pub struct Kubernetes {
    /// Where `kubectl` would look, if left out.
    pub kubeconfig: Option<PathBuf>,
    pub dialect: Dialect,
    pub mode: KubernetesMode,
}

impl Kubernetes {
    pub fn drains_pods(&self) -> bool {
        matches!(&self.mode, KubernetesMode::Scheduler(settings) if settings.drains_pods)
    }
}

/// What the server does in a cluster, besides mirroring it and serving the extender.
pub enum KubernetesMode {
    /// Nothing more. It watches only nodes and bound pods.
    Extender,
    /// It compares other schedulers' choices with its own, and writes nothing.
    Observer,
    /// It binds the pods that name it.
    Scheduler(SchedulerSettings),
}

/// Mirrors one cluster into the fleet, and places or weighs its pods.
pub struct KubernetesAdapter {
    published: Arc<Published>,
    writer: Arc<Writer>,
    placement: Arc<PlacementService>,
    policies: Arc<PolicyService>,
    metrics: Arc<Metrics>,
    pub settings: Kubernetes,
    pub mirror: Mirror,
    /// It is held while a pod is weighed, so that each answer counts the one before.
    assumed_pods: Mutex<AssumedPods>,
    observations: Mutex<Observations>,
    /// A scheduler has one from when it has connected.
    caller: OnceLock<Arc<Caller>>,
}

impl KubernetesAdapter {
    pub fn new(
        settings: Kubernetes,
        published: Arc<Published>,
        writer: Arc<Writer>,
        placement: Arc<PlacementService>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            published,
            writer,
            policies: placement.policies.clone(),
            placement,
            metrics,
            mirror: Mirror::new(!matches!(settings.mode, KubernetesMode::Extender)),
            settings,
            assumed_pods: Mutex::default(),
            observations: Mutex::default(),
            caller: OnceLock::new(),
        }
    }

    /// Starts the watches, and a scheduler's election. It fails only if there is no usable
    /// configuration. A cluster that is away is waited for.
    pub async fn connect(self: Arc<Self>) -> Result<(), String> {
        // The client asks for the process's provider, and it makes no difference if that is set
        // already.
        _ = Arc::unwrap_or_clone(billet_tls::provider()).install_default();
        let cluster = Cluster::new(self.settings.kubeconfig.as_deref()).await;
        let cluster =
            cluster.map_err(|cause| format!("cannot use the Kubernetes configuration: {cause}"))?;
        tracing::info!(cluster = cluster.url, "watching nodes and pods");
        if let KubernetesMode::Scheduler(settings) = &self.settings.mode {
            let writer = self.writer.clone();
            let caller = Caller::start(cluster.clone(), settings, writer, self.metrics.clone());
            _ = self.caller.set(caller);
        }
        tokio::spawn(async move { self.watch(&cluster).await });
        Ok(())
    }

    async fn watch(&self, cluster: &Cluster) {
        let Self { settings: Kubernetes { dialect, mode, .. }, mirror, .. } = self;
        let nodes = cluster.watch_nodes(dialect, |update| mirror.update_nodes(update));
        if matches!(mode, KubernetesMode::Extender) {
            let pods = cluster.watch_bound_pods(dialect, |update| mirror.update_pods(update, None));
            tokio::join!(nodes, pods);
            return;
        }
        let related = KINDS.iter().map(|names| {
            cluster.watch_related(names, |update| mirror.update_related(names.kind, update))
        });
        tokio::join!(nodes, self.watch_all_pods(cluster), join_all(related));
    }

    /// A new leader lists the pods afresh, so that it knows of every binding that the last one
    /// made.
    async fn watch_all_pods(&self, cluster: &Cluster) {
        let election = self.caller.get().map(|caller| &caller.election);
        loop {
            let term = election.and_then(|election| election.term());
            let on_update = |update| self.mirror.update_pods(update, term);
            let watch = cluster.watch_pods(&self.settings.dialect, on_update);
            match election {
                Some(election) => tokio::select! {
                    () = watch => {}
                    () = election.next_term(term) => {}
                },
                None => watch.await,
            }
        }
    }

    /// At shutdown, lets another copy take over as the scheduler.
    pub async fn resign(&self) {
        if let Some(caller) = self.caller.get() {
            caller.resign().await;
        }
    }

    pub fn scheduler_status(&self) -> Option<SchedulerStatus> {
        self.caller.get().map(|caller| caller.status())
    }

    /// Nothing unless the server is an observer.
    pub fn observations(&self) -> Option<Observations> {
        match self.settings.mode {
            KubernetesMode::Observer => Some(lock(&self.observations).clone()),
            _ => None,
        }
    }

    /// Fails until the cluster's nodes and pods are all in the fleet.
    pub fn require_synced(&self) -> Result<(), Problem> {
        if self.mirror.is_synced() {
            return Ok(());
        }
        let trouble = self.mirror.status().trouble;
        let trouble = trouble.map(|trouble| format!(": {}", trouble.error)).unwrap_or_default();
        Err(Problem::unavailable(format!(
            "the cluster's nodes and pods have not been read yet{trouble}"
        )))
    }
}
