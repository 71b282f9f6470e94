//! The parts of Nomad's API objects that bear on placement. Other fields are passed over.

use std::collections::BTreeMap;

use billet_engine::spec::Labels;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Every field may be left out, and is named in Pascal case.
macro_rules! objects {
    ($($name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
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
        drivers: BTreeMap<String, Driver>,
        node_resources: Option<Amounts>,
        reserved_resources: Amounts,
        node_max_allocs: u32,
        status: String,
        status_updated_at: i64,
        scheduling_eligibility: String,
        drain: bool,
        drain_strategy: Option<IgnoredAny>,
    }
    Driver { detected: bool, healthy: bool, }
    Amounts { cpu: Cpu, memory: Memory, disk: Disk, devices: Vec<DeviceGroup>, }
    Cpu { cpu_shares: u64, reservable_cpu_cores: Vec<IgnoredAny>, reserved_cores: Vec<IgnoredAny>, }
    Memory { #[serde(rename = "MemoryMB")] mib: u64, }
    Disk { #[serde(rename = "DiskMB")] mib: u64, }
    DeviceGroup { r#type: String, instances: Vec<Instance>, #[serde(rename = "DeviceIDs")] ids: Vec<IgnoredAny>, }
    Instance { healthy: bool, }

    Job {
        #[serde(rename = "ID")] id: String,
        name: String,
        namespace: String,
        r#type: String,
        priority: Option<i32>,
        datacenters: Vec<String>,
        node_pool: String,
        stop: bool,
        all_at_once: bool,
        periodic: Option<IgnoredAny>,
        parameterized_job: Option<IgnoredAny>,
        constraints: Vec<Rule>,
        affinities: Vec<Rule>,
        spreads: Vec<Spread>,
        task_groups: Vec<Group>,
    }
    Group {
        name: String,
        count: Option<u32>,
        constraints: Vec<Rule>,
        affinities: Vec<Rule>,
        spreads: Vec<Spread>,
        tasks: Vec<Task>,
        ephemeral_disk: EphemeralDisk,
        networks: Vec<Network>,
        volumes: BTreeMap<String, IgnoredAny>,
    }
    EphemeralDisk { #[serde(rename = "SizeMB")] mib: Option<u64>, }
    Network { reserved_ports: Vec<IgnoredAny>, }
    Task {
        name: String,
        driver: String,
        constraints: Vec<Rule>,
        affinities: Vec<Rule>,
        resources: Resources,
        lifecycle: Lifecycle,
    }
    Resources {
        #[serde(rename = "CPU")] mhz: Option<u64>,
        cores: u64,
        #[serde(rename = "MemoryMB")] mib: Option<u64>,
        devices: Vec<Device>,
        #[serde(rename = "NUMA")] numa: Option<IgnoredAny>,
    }
    Device { name: String, count: Option<u64>, constraints: Vec<IgnoredAny>, }
    Lifecycle { hook: String, sidecar: bool, }
    Rule { l_target: String, r_target: String, operand: String, weight: Option<i32>, }
    Spread { attribute: String, spread_target: Vec<Target>, }
    Target { value: String, percent: u32, }

    Allocation {
        #[serde(rename = "ID")] id: String,
        name: String,
        namespace: String,
        #[serde(rename = "JobID")] job_id: String,
        task_group: String,
        #[serde(rename = "NodeID")] node_id: String,
        node_name: String,
        desired_status: String,
        client_status: String,
        create_time: i64,
        allocated_resources: Option<Allocated>,
    }
    Allocated { tasks: BTreeMap<String, Amounts>, task_lifecycles: BTreeMap<String, Lifecycle>, shared: Disk, }
}
