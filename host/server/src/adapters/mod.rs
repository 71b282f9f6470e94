//! Where the server meets the outside: HTTP and the API, Kubernetes, Prometheus and other servers.

pub mod api;
pub mod http;
pub mod kubernetes;
pub mod prometheus;
pub mod replication;
