//! The fields of Nomad's API objects that Billet reads. `fields.rs` accounts for the others.

use std::collections::BTreeMap;

use billet_engine::spec::Labels;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Every field may be left out, and is named in Pascal case.
macro_rules! objects {
    ($($(#[$more:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        $(#[$more])*
        pub(super) struct $name { $($(#[$note])* pub $field: $type,)* }
    )*};
}

objects! {
    Node {
        #[serde(rename = "ID")] id: String,
        name: String,
        datacenter: String,
        node_class: String,
        node_pool: String,
        attributes: Labels,
        meta: Labels,
        /// Of Nomad. Only an entry of a list has it, and that lacks the attributes and the meta.
        version: Option<String>,
        drivers: BTreeMap<String, Driver>,
        host_volumes: BTreeMap<String, HostVolume>,
        node_resources: Option<NodeResources>,
        reserved_resources: ReservedResources,
        node_max_allocs: u32,
        status: String,
        status_updated_at: i64,
        scheduling_eligibility: String,
        drain: bool,
        drain_strategy: Option<DrainStrategy>,
    }
    Driver { detected: bool, healthy: bool, }
    DrainStrategy { ignore_system_jobs: bool, }
    HostVolume {
        /// Only a dynamic volume has one.
        #[serde(rename = "ID")] id: String,
        read_only: bool,
    }
    NodeResources {
        cpu: Cpu,
        memory: Memory,
        disk: Disk,
        processors: Processors,
        devices: Vec<DeviceGroup>,
        networks: Vec<Network>,
        node_networks: Vec<NodeNetwork>,
        min_dynamic_port: u32,
        max_dynamic_port: u32,
    }
    ReservedResources { cpu: Cpu, memory: Memory, disk: Disk, networks: ReservedNetworks, }
    ReservedNetworks { reserved_host_ports: String, }
    Cpu {
        cpu_shares: u64,
        total_cpu_cores: u64,
        reservable_cpu_cores: Vec<u32>,
        /// Those that a node keeps for itself.
        reserved_cpu_cores: Vec<u32>,
        /// Those that a task holds.
        reserved_cores: Vec<u32>,
    }
    Processors { topology: Topology, }
    Topology { cores: Vec<Core>, }
    Core { base_speed: u64, max_speed: u64, guess_speed: u64, }
    Memory { #[serde(rename = "MemoryMB")] mib: u64, }
    Disk { #[serde(rename = "DiskMB")] mib: u64, }
    NodeNetwork { addresses: Vec<Address>, }
    Address { alias: String, address: String, reserved_ports: String, }
    DeviceGroup {
        vendor: String,
        r#type: String,
        name: String,
        attributes: BTreeMap<String, DeviceAttribute>,
        instances: Vec<Instance>,
    }
    DeviceAttribute {
        int: Option<i64>,
        float: Option<f64>,
        string: Option<String>,
        bool: Option<bool>,
        unit: String,
    }
    Instance { #[serde(rename = "ID")] id: String, healthy: bool, }

    Job {
        #[serde(rename = "ID")] id: String,
        name: String,
        namespace: String,
        r#type: String,
        version: Option<u64>,
        priority: Option<i32>,
        datacenters: Vec<String>,
        node_pool: String,
        stop: bool,
        periodic: Option<IgnoredAny>,
        parameterized_job: Option<IgnoredAny>,
        dispatched: bool,
        multiregion: Option<IgnoredAny>,
        constraints: Vec<Rule>,
        affinities: Vec<Rule>,
        spreads: Vec<Spread>,
        update: Update,
        migrate: Option<Migrate>,
        reschedule: Reschedule,
        task_groups: Vec<Group>,
    }
    Group {
        name: String,
        count: Option<u32>,
        scaling: Scaling,
        constraints: Vec<Rule>,
        affinities: Vec<Rule>,
        spreads: Vec<Spread>,
        tasks: Vec<Task>,
        ephemeral_disk: EphemeralDisk,
        networks: Vec<Network>,
        volumes: BTreeMap<String, Volume>,
        services: Vec<Service>,
        consul: Consul,
        update: Update,
        migrate: Option<Migrate>,
        reschedule_policy: Reschedule,
        disconnect: Disconnect,
        // Before Nomad 1.8, these three stood for `Disconnect`.
        max_client_disconnect: i64,
        stop_after_client_disconnect: i64,
        prevent_reschedule_on_lost: bool,
    }
    Scaling { min: Option<u32>, }
    EphemeralDisk { #[serde(rename = "SizeMB")] mib: Option<u64>, sticky: bool, migrate: bool, }
    Network {
        mode: String,
        #[serde(rename = "IP")] ip: String,
        #[serde(rename = "MBits")] mbits: u64,
        reserved_ports: Vec<Port>,
        dynamic_ports: Vec<Port>,
    }
    Port {
        value: u32,
        host_network: String,
        ignore_collision: bool,
        /// Of a port that an allocation holds.
        #[serde(rename = "HostIP")] host_ip: String,
    }
    Volume { r#type: String, source: String, read_only: bool, sticky: bool, per_alloc: bool, }
    Service {
        name: String,
        provider: String,
        cluster: String,
        checks: Vec<IgnoredAny>,
        connect: Connect,
    }
    Connect {
        sidecar_service: Option<SidecarService>,
        gateway: Option<IgnoredAny>,
        sidecar_task: SidecarTask,
    }
    SidecarService { proxy: Proxy, }
    Proxy { transparent_proxy: Option<IgnoredAny>, }
    SidecarTask { driver: String, resources: Resources, }
    Consul { cluster: String, partition: String, }
    Update { max_parallel: Option<u32>, canary: Option<u32>, }
    Migrate { max_parallel: Option<u32>, }
    /// Durations are in nanoseconds, here and in `Disconnect`.
    Reschedule {
        attempts: Option<i64>,
        interval: Option<i64>,
        delay: Option<i64>,
        delay_function: Option<String>,
        max_delay: Option<i64>,
        unlimited: Option<bool>,
    }
    Disconnect { lost_after: i64, stop_on_client_after: i64, replace: Option<bool>, }
    Task {
        name: String,
        driver: String,
        kind: String,
        constraints: Vec<Rule>,
        affinities: Vec<Rule>,
        resources: Resources,
        lifecycle: Lifecycle,
        services: Vec<Service>,
        consul: Consul,
        vault: Option<Vault>,
        secrets: Vec<Secret>,
        templates: Vec<Template>,
        kill_signal: String,
        schedule: Option<IgnoredAny>,
    }
    Vault { cluster: String, change_mode: String, change_signal: String, }
    Secret { provider: String, }
    Template { change_mode: String, change_signal: String, }
    Resources {
        #[serde(rename = "CPU")] mhz: Option<u64>,
        cores: u64,
        #[serde(rename = "MemoryMB")] mib: Option<u64>,
        #[serde(rename = "SecretsMB")] secrets_mib: u64,
        devices: Vec<Device>,
        networks: Vec<Network>,
        #[serde(rename = "NUMA")] numa: Numa,
    }
    Numa { affinity: String, }
    Device { name: String, count: Option<u64>, constraints: Vec<Rule>, affinities: Vec<Rule>, }
    Lifecycle { hook: String, sidecar: bool, }
    /// A constraint or an affinity.
    #[derive(PartialEq)]
    Rule { l_target: String, r_target: String, operand: String, weight: Option<i32>, }
    Spread { attribute: String, weight: Option<i32>, spread_target: Vec<Target>, }
    Target { value: String, percent: u32, }

    Allocation {
        #[serde(rename = "ID")] id: String,
        name: String,
        namespace: String,
        #[serde(rename = "JobID")] job_id: String,
        /// An entry of a list has this, and a whole allocation has `job`.
        job_version: Option<u64>,
        job: JobVersion,
        task_group: String,
        #[serde(rename = "NodeID")] node_id: String,
        node_name: String,
        desired_status: String,
        client_status: String,
        deployment_status: DeploymentStatus,
        next_allocation: String,
        create_time: i64,
        allocated_resources: Option<Allocated>,
    }
    JobVersion { version: Option<u64>, }
    DeploymentStatus { canary: bool, }
    Allocated {
        tasks: BTreeMap<String, AllocatedTask>,
        task_lifecycles: BTreeMap<String, Lifecycle>,
        shared: AllocatedShared,
    }
    AllocatedTask {
        cpu: Cpu,
        memory: Memory,
        devices: Vec<AllocatedDevices>,
        networks: Vec<Network>,
    }
    AllocatedDevices { r#type: String, #[serde(rename = "DeviceIDs")] ids: Vec<String>, }
    AllocatedShared {
        #[serde(rename = "DiskMB")] mib: u64,
        ports: Vec<Port>,
        networks: Vec<Network>,
    }
}

/// `text`, or Nomad's `default` in the place of an empty name.
pub(super) fn or_default(text: &str) -> &str {
    if text.is_empty() { "default" } else { text }
}
