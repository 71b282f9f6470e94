//! Converts one of Nomad's nodes to a node spec.

use billet_engine::Timestamp;
use billet_engine::spec::{Labels, NodeSpec, Status};

use super::amounts::{CORES, MHZ, Units, bytes};
use super::objects::{Address, Network, Node, NodeNetwork, NodeResources, or_default};
use super::{Remarks, short_id};
use crate::imports::NODE_ID;

/// A range of dynamic ports that is narrower than this could run out before the node is full.
const AMPLE_PORTS: u32 = 1000;

/// A flag, as Go reads one.
pub(super) fn go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

impl Node {
    /// Gives it what a server would add, or what a list of nodes puts elsewhere.
    pub fn fill_in(&mut self) {
        self.node_pool = or_default(&self.node_pool).to_owned();
        if let Some(version) = &self.version {
            self.attributes.insert("nomad.version".to_owned(), version.clone());
        }
        let Some(resources) = &mut self.node_resources else { return };
        if resources.networks.is_empty() {
            resources.networks.push(Network::default());
        }
        for network in &mut resources.networks {
            if network.mode.is_empty() {
                network.mode = "host".to_owned();
            }
        }
        if resources.node_networks.is_empty() {
            for network in resources.networks.iter().filter(|network| network.mode == "host") {
                let address = Address {
                    alias: "default".to_owned(),
                    address: network.ip.clone(),
                    ..Address::default()
                };
                resources.node_networks.push(NodeNetwork { addresses: vec![address] });
            }
        }
    }

    /// Whether its attributes were left out, as they are in a list of nodes.
    pub fn lacks_attributes(&self) -> bool {
        self.version.is_some() || self.attributes.is_empty()
    }

    /// What a side of a rule stands for on this node: a variable's value, or else the text itself.
    pub fn resolve<'a>(&'a self, target: &'a str) -> Option<&'a str> {
        let Some(variable) = target.strip_prefix("${") else { return Some(target) };
        let value = match variable.strip_suffix('}')? {
            "node.unique.id" => &self.id,
            "node.unique.name" => &self.name,
            "node.datacenter" => &self.datacenter,
            "node.class" => &self.node_class,
            "node.pool" => &self.node_pool,
            other => match other.split_once('.')? {
                ("attr", key) => self.attributes.get(key)?,
                ("meta", key) => self.meta.get(key)?,
                _ => return None,
            },
        };
        Some(value)
    }

    pub fn to_spec(&self, remarks: &mut Remarks) -> Result<NodeSpec, String> {
        let Some(resources) = &self.node_resources else {
            return Err(
                "it has no NodeResources; list nodes with ?resources=true, or save each".into()
            );
        };
        let mut spec = NodeSpec {
            name: self.name.clone(),
            capacity: self.capacity(resources).resources()?,
            reserved: self.reserved().resources()?,
            ..NodeSpec::default()
        };
        if !["", "ready"].contains(&self.status.as_str()) {
            spec.status = Some(Status::Down);
            spec.status_since =
                Some(Timestamp::from_unix_ms(self.status_updated_at.saturating_mul(1000)));
            // A machine that joins anew leaves its old entry behind, under the same name.
            spec.name = format!("{} ({})", self.name, short_id(&self.id));
        } else if self.drain || self.drain_strategy.is_some() {
            spec.status = Some(Status::Draining);
        }
        if self.scheduling_eligibility == "ineligible" {
            spec.eligible = Some(false);
        }
        for group in &resources.devices {
            let healthy = group.instances.iter().filter(|instance| instance.healthy).count();
            *spec.devices.entry(group.r#type.clone()).or_default() += healthy as u32;
        }
        spec.labels = self.labels(&spec.name, remarks);

        if self.drain_strategy.as_ref().is_some_and(|drain| drain.ignore_system_jobs) {
            remarks.add(&spec.name, "DrainStrategy.IgnoreSystemJobs is not modelled".to_owned());
        }
        let dynamic_ports = resources.max_dynamic_port.saturating_sub(resources.min_dynamic_port);
        if resources.max_dynamic_port > 0 && dynamic_ports < AMPLE_PORTS {
            let remark = "the few ports from MinDynamicPort to MaxDynamicPort are not counted";
            remarks.add(&spec.name, remark.to_owned());
        }
        Ok(spec)
    }

    fn capacity(&self, resources: &NodeResources) -> Units {
        let kept = &self.reserved_resources.cpu.reserved_cpu_cores;
        let cores = resources.cpu.reservable_cpu_cores.iter().filter(|core| !kept.contains(core));
        let mut units = Units::default();
        units.add(MHZ, resources.cpu.cpu_shares.into());
        units.add(CORES, cores.count() as u128);
        units.add("memory", bytes(resources.memory.mib));
        units.add("disk", bytes(resources.disk.mib));
        units
    }

    fn reserved(&self) -> Units {
        let mut units = Units::default();
        units.add(MHZ, self.reserved_resources.cpu.cpu_shares.into());
        units.add("memory", bytes(self.reserved_resources.memory.mib));
        units.add("disk", bytes(self.reserved_resources.disk.mib));
        units
    }

    fn labels(&self, name: &str, remarks: &mut Remarks) -> Labels {
        let mut labels = self.attributes.clone();
        for (key, value) in &mut labels {
            let is_driver = key.strip_prefix("driver.").is_some_and(|rest| !rest.contains('.'));
            if is_driver && go_bool(value) == Some(true) {
                *value = "1".to_owned();
            }
        }
        for (driver, state) in &self.drivers {
            let is_usable = state.detected && state.healthy;
            labels.insert(format!("driver.{driver}"), u8::from(is_usable).to_string());
        }
        let own = [
            ("datacenter", &self.datacenter),
            ("node_class", &self.node_class),
            ("node_pool", &self.node_pool),
            (NODE_ID, &self.id),
        ];
        let own = own.into_iter().filter(|(_, value)| !value.is_empty());
        for (key, value) in self.meta.iter().map(|(key, value)| (key.as_str(), value)).chain(own) {
            if labels.insert(key.to_owned(), value.clone()).is_some_and(|old| old != *value) {
                let remark = format!(
                    "attributes and meta share one set of labels, so the label {key} has only one \
                     of its two values"
                );
                remarks.add(name, remark);
            }
        }
        labels
    }

    /// The MHz of each kind of core that a task can reserve here.
    pub fn core_speeds(&self) -> Vec<u64> {
        let Some(resources) = &self.node_resources else { return Vec::new() };
        let cpu = &resources.cpu;
        if cpu.reservable_cpu_cores.is_empty() {
            return Vec::new();
        }
        let mut speeds = Vec::new();
        for core in &resources.processors.topology.cores {
            let known = [core.base_speed, core.max_speed, core.guess_speed];
            speeds.extend(known.into_iter().find(|&mhz| mhz > 0));
        }
        if speeds.is_empty() {
            let cores = cpu.total_cpu_cores.max(cpu.reservable_cpu_cores.len() as u64);
            speeds.push(cpu.cpu_shares / cores);
        }
        speeds.dedup();
        speeds
    }
}
