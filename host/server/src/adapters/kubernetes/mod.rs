//! Follows a cluster, and answers its scheduler.

mod assumed;
mod mirror;
mod weigh;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use billet_formats::kubernetes::Dialect;
use billet_kubernetes::Cluster;

pub use mirror::MirrorStatus;
pub use weigh::Verb;

use assumed::AssumedPods;
use mirror::Mirror;

use crate::base::Problem;
use crate::services::PlacementService;
use crate::services::policies::PolicyService;
use crate::state::Published;

/// Which cluster to follow, and how to read its objects.
pub struct Kubernetes {
    /// Where `kubectl` would look, if left out.
    pub kubeconfig: Option<PathBuf>,
    pub dialect: Dialect,
}

/// Mirrors one cluster into the fleet, and weighs pods for its scheduler.
pub struct KubernetesAdapter {
    published: Arc<Published>,
    placement: Arc<PlacementService>,
    policies: Arc<PolicyService>,
    pub settings: Kubernetes,
    pub mirror: Mirror,
    /// It is held while a pod is weighed, so that each answer counts the one before.
    assumed_pods: Mutex<AssumedPods>,
}

impl KubernetesAdapter {
    pub fn new(
        settings: Kubernetes,
        published: Arc<Published>,
        placement: Arc<PlacementService>,
        policies: Arc<PolicyService>,
    ) -> Self {
        Self {
            published,
            placement,
            policies,
            settings,
            mirror: Mirror::default(),
            assumed_pods: Mutex::default(),
        }
    }

    /// Fails only if there is no usable configuration. A cluster that is away is waited for.
    pub async fn start_watches(self: Arc<Self>) -> Result<(), String> {
        // The client asks for the process's provider, and it makes no difference if that is set
        // already.
        _ = Arc::unwrap_or_clone(billet_tls::provider()).install_default();
        let cluster = Cluster::new(self.settings.kubeconfig.as_deref()).await;
        let cluster =
            cluster.map_err(|cause| format!("cannot use the Kubernetes configuration: {cause}"))?;
        tracing::info!(cluster = cluster.url, "watching nodes and pods");

        tokio::spawn(async move {
            let Self { settings, mirror, .. } = &*self;
            tokio::join!(
                cluster.watch_nodes(&settings.dialect, |update| mirror.update_nodes(update)),
                cluster.watch_pods(&settings.dialect, |update| mirror.update_pods(update)),
            );
        });
        Ok(())
    }

    /// Fails until the cluster's nodes and pods are all in the fleet.
    pub fn require_synced(&self) -> Result<(), Problem> {
        let MirrorStatus { synced, trouble, .. } = self.mirror.status();
        if synced {
            return Ok(());
        }
        let trouble = trouble.map(|trouble| format!(": {}", trouble.error)).unwrap_or_default();
        Err(Problem::unavailable(format!(
            "the cluster's nodes and pods have not been read yet{trouble}"
        )))
    }
}
