//! The services that a handler can ask for, by naming their types in its signature.

use std::sync::Arc;

use billet_store::Store;

use crate::adapters::http::{Access, Pools, Provide, RevisionGate};
use crate::adapters::kubernetes::KubernetesAdapter;
use crate::adapters::prometheus::{Poller, Scrapes};
use crate::adapters::replication::{Membership, Replication};
use crate::base::Shutdown;
use crate::services::policies::PolicyService;
use crate::services::{Heartbeats, PlacementService, Rebalancer, TelemetryStore, WorkloadService};
use crate::state::{Metrics, Published};
use crate::writer::Writer;

macro_rules! services {
    ($($name:ident: $Service:ty,)*) => {
        /// One of each service. Only the router holds this; no handler is given it.
        pub struct Services {
            $(pub $name: $Service,)*
        }

        $(impl Provide<$Service> for Services {
            fn provide(&self) -> $Service {
                self.$name.clone()
            }
        })*
    };
}

services! {
    published: Arc<Published>,
    writer: Arc<Writer>,
    store: Arc<dyn Store>,
    policies: Arc<PolicyService>,
    placement: Arc<PlacementService>,
    workloads: Arc<WorkloadService>,
    rebalancer: Arc<Rebalancer>,
    heartbeats: Arc<Heartbeats>,
    telemetry: Arc<TelemetryStore>,
    metrics: Arc<Metrics>,
    scrapes: Arc<Scrapes>,
    membership: Arc<Membership>,
    access: Arc<Access>,
    pools: Arc<Pools>,
    revisions: Arc<RevisionGate>,
    shutdown: Arc<Shutdown>,
    replication: Option<Arc<Replication>>,
    kubernetes: Option<Arc<KubernetesAdapter>>,
    prometheus: Option<Arc<Poller>>,
}
