//! Wiring: builds each service from those that it needs.

use std::sync::Arc;

use billet_catalog::Catalog;
use billet_store::Store;

use crate::Config;
use crate::adapters::api::Services;
use crate::adapters::http::{Access, Gateway, Pools, RefusalLog, RevisionGate};
use crate::adapters::kubernetes::KubernetesAdapter;
use crate::adapters::prometheus::Poller;
use crate::adapters::replication::{Follower, Forwarder, Membership, Replication};
use crate::base::Shutdown;
use crate::services::policies::PolicyService;
use crate::services::{Heartbeats, PlacementService, Rebalancer, TelemetryStore, WorkloadService};
use crate::state::{Metrics, Published, State};
use crate::writer::{WriteLease, Writer};

/// What has been read or opened, and that the services are built from.
pub struct Parts {
    pub catalog: Catalog,
    pub access: Access,
    pub state: State,
    pub store: Arc<dyn Store>,
    pub replication: Option<Arc<Replication>>,
    pub prometheus: Option<Poller>,
    pub url: String,
}

/// Builds every service, each after those that it depends on.
pub fn wire(config: &mut Config, parts: Parts) -> Services {
    let Parts { catalog, access, state, store, replication, prometheus, url } = parts;
    let shutdown = Arc::new(Shutdown::default());
    let published = Arc::new(Published::new(state, replication.is_some()));
    let metrics = Arc::new(Metrics::new());

    let lease = replication.clone().map(|replication| replication as Arc<dyn WriteLease>);
    let writer = Arc::new(Writer::new(published.clone(), store.clone(), metrics.clone(), lease));

    let heartbeat_timeout = config.heartbeat_timeout.map(|timeout| timeout.duration());
    let heartbeats = Arc::new(Heartbeats::new(heartbeat_timeout, config.max_silent_percent));
    let policies = Arc::new(PolicyService::new(catalog, store.clone(), metrics.clone()));
    let placement = Arc::new(PlacementService {
        policies: policies.clone(),
        heartbeats: heartbeats.clone(),
        keep_finished: config.timers.keep_finished,
        drains_pods: config.kubernetes.as_ref().is_some_and(|cluster| cluster.drains_pods()),
    });
    let workloads = Arc::new(WorkloadService {
        writer: writer.clone(),
        store: store.clone(),
        placement: placement.clone(),
        policies: policies.clone(),
    });
    let rebalancer = Arc::new(Rebalancer {
        placement: placement.clone(),
        writer: writer.clone(),
        shutdown: shutdown.clone(),
    });
    let telemetry = Arc::new(TelemetryStore {
        published: published.clone(),
        store: store.clone(),
        windows: prometheus.as_ref().map(Poller::windows).unwrap_or_default(),
    });

    let pools = Arc::new(Pools::new(config.queue));
    let revisions = Arc::new(RevisionGate {
        published: published.clone(),
        replication: replication.clone(),
        pools: pools.clone(),
    });
    let membership = Arc::new(Membership {
        url,
        published: published.clone(),
        writer: writer.clone(),
        replication: replication.clone(),
    });
    let kubernetes = config.kubernetes.take().map(|settings| {
        Arc::new(KubernetesAdapter::new(
            settings,
            published.clone(),
            writer.clone(),
            placement.clone(),
            metrics.clone(),
        ))
    });
    Services {
        published,
        writer,
        store,
        policies,
        placement,
        workloads,
        rebalancer,
        heartbeats,
        telemetry,
        metrics,
        scrapes: Arc::default(),
        membership,
        access: Arc::new(access),
        pools,
        revisions,
        shutdown,
        replication,
        kubernetes,
        prometheus: prometheus.map(Arc::new),
    }
}

/// Builds what every request passes through before its handler.
pub fn gateway(services: &Services) -> Gateway {
    let forwarder = Forwarder {
        replication: services.replication.clone(),
        published: services.published.clone(),
        writer: services.writer.clone(),
        pools: services.pools.clone(),
        shutdown: services.shutdown.clone(),
    };
    Gateway {
        access: services.access.clone(),
        refusals: RefusalLog::default(),
        forwarder,
        pools: services.pools.clone(),
        revisions: services.revisions.clone(),
        published: services.published.clone(),
        metrics: services.metrics.clone(),
    }
}

/// Builds the follower of a shared store. `None` if the store is not shared.
pub fn follower(services: &Services) -> Option<Follower> {
    Some(Follower {
        replication: services.replication.clone()?,
        published: services.published.clone(),
        writer: services.writer.clone(),
        policies: services.policies.clone(),
        heartbeats: services.heartbeats.clone(),
        telemetry: services.telemetry.clone(),
        shutdown: services.shutdown.clone(),
    })
}
