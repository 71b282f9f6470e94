//! Follows a cluster, and answers its scheduler.

mod mirror;
mod promises;
mod weigh;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use billet_formats::kubernetes::Dialect;
use billet_kubernetes::Cluster;

pub use mirror::MirrorStatus;
pub use weigh::Verb;

use crate::app::App;
use crate::problem::Problem;
use mirror::Mirror;
use promises::Promises;

pub struct Kubernetes {
    /// Where `kubectl` would look, if left out.
    pub kubeconfig: Option<PathBuf>,
    pub dialect: Dialect,
}

pub struct Live {
    pub settings: Kubernetes,
    pub mirror: Mirror,
    /// It is held while a pod is weighed, so that each answer counts the one before.
    promises: Mutex<Promises>,
}

impl Live {
    pub fn new(settings: Kubernetes) -> Self {
        Self { settings, mirror: Mirror::default(), promises: Mutex::default() }
    }

    /// Fails only if there is no usable configuration. A cluster that is away is waited for.
    pub async fn start(app: &Arc<App>) -> Result<(), String> {
        let Some(live) = &app.kubernetes else { return Ok(()) };
        // The client asks for the process's provider, and it makes no difference if that is set already.
        _ = Arc::unwrap_or_clone(billet_tls::provider()).install_default();
        let cluster = Cluster::new(live.settings.kubeconfig.as_deref()).await;
        let cluster =
            cluster.map_err(|cause| format!("cannot use the Kubernetes configuration: {cause}"))?;
        tracing::info!(cluster = cluster.url, "watching nodes and pods");
        let app = app.clone();
        tokio::spawn(async move {
            let Some(Self { settings, mirror, .. }) = &app.kubernetes else { return };
            tokio::join!(
                cluster.watch_nodes(&settings.dialect, |it| mirror.hear_of_nodes(it)),
                cluster.watch_pods(&settings.dialect, |it| mirror.hear_of_pods(it)),
            );
        });
        Ok(())
    }

    pub fn require_synced(&self) -> Result<(), Problem> {
        let MirrorStatus { synced, trouble, .. } = self.mirror.status();
        let trouble = trouble.map(|it| format!(": {}", it.error)).unwrap_or_default();
        let unsynced = || {
            Problem::unavailable(format!(
                "the cluster's nodes and pods have not been read yet{trouble}"
            ))
        };
        synced.then_some(()).ok_or_else(unsynced)
    }
}
