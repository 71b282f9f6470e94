//! The flags of `billet serve` that are about a Kubernetes cluster.

use std::path::PathBuf;

use billet_engine::Span;
use billet_formats::kubernetes::Dialect;
use billet_server::{Kubernetes, KubernetesMode, SchedulerSettings};
use clap::builder::BoolishValueParser;

use crate::exit::bad_input;

#[derive(clap::Args)]
#[group(id = "cluster")]
pub struct Args {
    /// Mirror a cluster's nodes and pods, and serve its scheduler's extender
    #[arg(long, env = "BILLET_KUBERNETES", value_parser = BoolishValueParser::new())]
    kubernetes: bool,
    /// How to reach the cluster [default: KUBECONFIG, then ~/.kube/config, then the pod's service
    /// account]
    #[arg(long, env = "BILLET_KUBECONFIG", value_name = "FILE", requires = "kubernetes")]
    kubeconfig: Option<PathBuf>,
    /// Schedule the pods that have this schedulerName
    #[arg(
        long,
        env = "BILLET_SCHEDULER_NAME",
        value_name = "NAME",
        requires = "kubernetes",
        value_parser = object_name
    )]
    scheduler_name: Option<String>,
    /// The namespace of the scheduler's Lease [default: that of the kubeconfig, or of the pod]
    #[arg(
        long,
        env = "BILLET_SCHEDULER_NAMESPACE",
        value_name = "NAME",
        requires = "scheduler_name",
        value_parser = object_name
    )]
    scheduler_namespace: Option<String>,
    /// How long the leading scheduler may be silent before another copy takes over
    #[arg(long, env = "BILLET_SCHEDULER_LEASE", value_name = "DURATION", default_value = "15s")]
    scheduler_lease: Span,
    /// Mark Volcano's PodGroups as admitted, so that operators make their pods. For a cluster that
    /// does not run Volcano's own scheduler
    #[arg(
        long,
        env = "BILLET_ADMIT_POD_GROUPS",
        requires = "scheduler_name",
        value_parser = BoolishValueParser::new()
    )]
    admit_pod_groups: bool,
    /// Have `billet node drain` evict the scheduler's pods, and bind their replacements elsewhere
    #[arg(
        long,
        env = "BILLET_DRAIN_PODS",
        requires = "scheduler_name",
        value_parser = BoolishValueParser::new()
    )]
    drain_pods: bool,
    /// Write nothing to the cluster, and compare its scheduler's choices with Billet's
    #[arg(
        long,
        env = "BILLET_OBSERVE",
        requires = "kubernetes",
        conflicts_with = "scheduler_name",
        value_parser = BoolishValueParser::new()
    )]
    observe: bool,
}

fn object_name(text: &str) -> Result<String, String> {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(is_plain)
            && label.ends_with(is_plain)
            && label.chars().all(|letter| is_plain(letter) || letter == '-')
    };
    if text.len() <= 253 && text.split('.').all(is_label) {
        return Ok(text.to_owned());
    }
    Err("expected a name of lower-case letters, digits, hyphens and dots".to_owned())
}

impl Args {
    /// Nothing without `--kubernetes`.
    pub fn settings(self, dialect: Dialect) -> anyhow::Result<Option<Kubernetes>> {
        if !self.kubernetes {
            return Ok(None);
        }
        if !(2000..=300_000).contains(&self.scheduler_lease.ms()) {
            return Err(bad_input("--scheduler-lease is from 2s to 5m"));
        }
        let mode = match self.scheduler_name {
            Some(name) => KubernetesMode::Scheduler(SchedulerSettings {
                name,
                lease_namespace: self.scheduler_namespace,
                lease_duration: self.scheduler_lease.duration(),
                admits_pod_groups: self.admit_pod_groups,
                drains_pods: self.drain_pods,
            }),
            None if self.observe => KubernetesMode::Observer,
            None => KubernetesMode::Extender,
        };
        Ok(Some(Kubernetes { kubeconfig: self.kubeconfig, dialect, mode }))
    }
}
