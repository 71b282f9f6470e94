//! What a Nomad server adds to a job that it is given: constraints, and proxies for Consul's mesh.
//!
//! `nomad job inspect` shows them, and `nomad job run -output` does not.

use std::collections::BTreeSet;

use super::objects::{Group, Job, Lifecycle, Resources, Rule, Service, Task, or_default};

const PROXY_MHZ: u64 = 250;
const PROXY_MIB: u64 = 128;
const NOMAD_VERSION: &str = "${attr.nomad.version}";
/// The CNI plugins that a bridge network is made with.
const BRIDGE_PLUGINS: [&str; 5] = ["bridge", "firewall", "host-local", "loopback", "portmap"];

/// A constraint that the server adds.
pub(super) struct Implied {
    pub rule: Rule,
    /// Whether any constraint of the group on the same attribute takes its place.
    gives_way: bool,
}

impl Implied {
    /// Whether `written` is this constraint, perhaps as another version of Nomad words it.
    pub fn is_like(&self, written: &Rule) -> bool {
        written.l_target == self.rule.l_target && written.operand == self.rule.operand
    }

    /// Whether the group's constraints have it already, or take its place.
    pub fn is_settled_by(&self, written: &[&Rule]) -> bool {
        written.iter().any(|&rule| {
            *rule == self.rule || (self.gives_way && rule.l_target == self.rule.l_target)
        })
    }
}

/// The implied constraints of one group, as they are collected.
#[derive(Default)]
struct List {
    constraints: Vec<Implied>,
}

impl List {
    fn always(&mut self, left: &str, operand: &str, right: &str) {
        self.constraints.push(Implied { rule: Rule::new(left, operand, right), gives_way: false });
    }

    fn by_default(&mut self, left: &str, operand: &str, right: &str) {
        self.constraints.push(Implied { rule: Rule::new(left, operand, right), gives_way: true });
    }
}

/// The attribute for `field` of a cluster of Consul or Vault.
fn fingerprint(product: &str, cluster: &str, field: &str) -> String {
    match or_default(cluster) {
        "default" => format!("${{attr.{product}.{field}}}"),
        cluster => format!("${{attr.{product}.{cluster}.{field}}}"),
    }
}

fn has_proxy(service: &Service) -> bool {
    service.connect.sidecar_service.is_some() || service.connect.gateway.is_some()
}

pub(super) fn has_numa(task: &Task) -> bool {
    !["", "none"].contains(&task.resources.numa.affinity.as_str())
}

/// The group's tasks, and a proxy for each service that needs one and has none yet.
pub(super) fn tasks_with_proxies(group: &Group) -> Vec<Task> {
    let mut tasks = group.tasks.clone();
    let uses = |driver: &str| group.tasks.iter().any(|task| task.driver == driver);
    let usual_driver = if uses("podman") && !uses("docker") { "podman" } else { "docker" };
    for service in group.services.iter().filter(|service| has_proxy(service)) {
        // A proxy's kind is such as connect-proxy:web or connect-ingress:web.
        let is_its_proxy =
            |task: &Task| task.kind.split_once(':').is_some_and(|(_, name)| name == service.name);
        if group.tasks.iter().any(is_its_proxy) {
            continue;
        }
        let own = &service.connect.sidecar_task;
        let mut proxy = Task {
            name: format!("connect-proxy-{}", service.name),
            driver: if own.driver.is_empty() { usual_driver } else { &own.driver }.to_owned(),
            resources: Resources {
                mhz: own.resources.mhz.or(Some(PROXY_MHZ)),
                mib: own.resources.mib.or(Some(PROXY_MIB)),
                ..own.resources.clone()
            },
            ..Task::default()
        };
        if service.connect.sidecar_service.is_some() {
            proxy.lifecycle = Lifecycle { hook: "prestart".to_owned(), sidecar: true };
        }
        tasks.push(proxy);
    }
    tasks
}

pub(super) fn constraints(job: &Job, group: &Group, tasks: &[Task]) -> Vec<Implied> {
    let mut list = List::default();
    for service in group.services.iter().chain(tasks.iter().flat_map(|task| &task.services)) {
        for_service(service, group, &mut list);
    }
    if group.networks.iter().any(|network| network.mode == "bridge") {
        for plugin in BRIDGE_PLUGINS {
            list.by_default(
                &format!("${{attr.plugins.cni.version.{plugin}}}"),
                "semver",
                ">= 0.4.0",
            );
        }
    }
    for consul in tasks.iter().map(|task| &task.consul).chain([&group.consul]) {
        if !consul.partition.is_empty() {
            let attribute = fingerprint("consul", &consul.cluster, "partition");
            list.always(&attribute, "=", &consul.partition);
        }
    }
    // Nomad holds every group to the providers of secrets that any group of the job uses.
    let all_tasks = job.task_groups.iter().flat_map(|group| &group.tasks);
    for secret in all_tasks.flat_map(|task| &task.secrets) {
        let attribute = format!("${{attr.plugins.secrets.{}.version}}", secret.provider);
        list.by_default(&attribute, "is_set", "");
    }
    let mut signals = BTreeSet::new();
    for task in tasks {
        for_task(task, &mut list);
        signals.extend(signals_of(task));
    }
    if !signals.is_empty() {
        list.always("${attr.os.signals}", "set_contains", &Vec::from_iter(signals).join(","));
    }
    list.constraints
}

fn for_service(service: &Service, group: &Group, list: &mut List) {
    if service.provider == "nomad" {
        list.always("${attr.nomad.service_discovery}", "=", "true");
        if !service.checks.is_empty() {
            list.always(NOMAD_VERSION, "semver", ">= 1.4.0");
        }
        return;
    }
    let cluster = if service.cluster.is_empty() { &group.consul.cluster } else { &service.cluster };
    let version = fingerprint("consul", cluster, "version");
    if has_proxy(service) {
        list.always(&version, "semver", ">= 1.8.0");
        list.always(&fingerprint("consul", cluster, "grpc"), ">", "0");
    } else {
        list.by_default(&version, "semver", ">= 1.8.0");
    }
    let sidecar = service.connect.sidecar_service.as_ref();
    if sidecar.is_some_and(|sidecar| sidecar.proxy.transparent_proxy.is_some()) {
        list.by_default("${attr.plugins.cni.version.consul-cni}", "semver", ">= 1.4.2");
        list.by_default(NOMAD_VERSION, "semver", ">= 1.8.0-dev");
    }
}

fn for_task(task: &Task, list: &mut List) {
    if let Some(vault) = &task.vault {
        let least = if or_default(&vault.cluster) == "default" { ">= 0.6.1" } else { ">= 1.11.0" };
        list.by_default(&fingerprint("vault", &vault.cluster, "version"), "semver", least);
    }
    if has_numa(task) {
        list.always(NOMAD_VERSION, "semver", ">= 1.6.3-dev");
        list.always("${attr.kernel.name}", "=", "linux");
    }
    if task.schedule.is_some() {
        list.by_default(NOMAD_VERSION, "semver", ">= 1.8.0-dev");
    }
}

/// The signals that the task may be sent, which its node must know.
fn signals_of(task: &Task) -> Vec<String> {
    let mut signals = Vec::new();
    if !task.kill_signal.is_empty() {
        signals.push(task.kill_signal.clone());
    }
    for template in task.templates.iter().filter(|template| template.change_mode == "signal") {
        signals.push(template.change_signal.to_uppercase());
    }
    if let Some(vault) = task.vault.as_ref()
        && vault.change_mode == "signal"
    {
        let signal = if vault.change_signal.is_empty() { "SIGHUP" } else { &vault.change_signal };
        signals.push(signal.to_uppercase());
    }
    signals
}
