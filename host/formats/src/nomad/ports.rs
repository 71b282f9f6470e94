//! A group's networks and ports. A static port is a derived resource: a node has one of it for
//! each address on which it is free.

use std::collections::BTreeSet;

use billet_engine::spec::AntiAffinity;

use super::cluster::Member;
use super::job::Builder;
use super::objects::{Address, Allocation, Node, Port, or_default};

/// Whether a list such as `22,8000-8100` has the port.
fn is_listed(ranges: &str, port: u32) -> bool {
    ranges.split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) => (first..=last).contains(&port),
            _ => false,
        }
    })
}

impl Node {
    fn has_network_mode(&self, mode: &str) -> bool {
        let mut networks = self.node_resources.iter().flat_map(|resources| &resources.networks);
        networks.any(|network| network.mode == mode)
    }

    /// Its addresses on a host network, whose name may be a variable.
    fn addresses(&self, host_network: &str) -> Vec<&Address> {
        let alias = self.resolve(host_network);
        let networks = self.node_resources.iter().flat_map(|resources| &resources.node_networks);
        let all = networks.flat_map(|network| &network.addresses);
        all.filter(|address| Some(address.alias.as_str()) == alias).collect()
    }

    fn shares_an_address(&self, host_network: &str, other: &str) -> bool {
        let others = self.addresses(other);
        let is_shared = |own: &&Address| others.iter().any(|other| other.address == own.address);
        self.addresses(host_network).iter().any(is_shared)
    }
}

impl Allocation {
    fn holds_port(&self, address: &str, number: u32) -> bool {
        let Some(held) = &self.allocated_resources else { return false };
        // A file that names no address is taken to mean any.
        let is_at = |ip: &str| ip == address || ip.is_empty() || address.is_empty();
        if !held.shared.ports.is_empty() {
            return held
                .shared
                .ports
                .iter()
                .any(|port| port.value == number && is_at(&port.host_ip));
        }
        let of_tasks = held.tasks.values().flat_map(|task| &task.networks);
        held.shared.networks.iter().chain(of_tasks).any(|network| {
            let mut ports = network.reserved_ports.iter().chain(&network.dynamic_ports);
            is_at(&network.ip) && ports.any(|port| port.value == number)
        })
    }
}

impl Member<'_> {
    /// On how many addresses of the host network the port is neither reserved nor held.
    fn free_ports(&self, host_network: &str, number: u32) -> u128 {
        if is_listed(&self.node.reserved_resources.networks.reserved_host_ports, number) {
            return 0;
        }
        let mut free = BTreeSet::new();
        for address in self.node.addresses(host_network) {
            let is_holder = |holder: &&Allocation| holder.holds_port(&address.address, number);
            if !is_listed(&address.reserved_ports, number)
                && !self.allocations.iter().any(is_holder)
            {
                free.insert(&address.address);
            }
        }
        free.len() as u128
    }
}

impl Builder<'_, '_> {
    /// Nomad reads the first network of the group, and the first of each task.
    pub fn add_networks(&mut self) -> Result<(), String> {
        if let Some(network) = self.group.networks.first() {
            let mode = if network.mode.is_empty() { "host" } else { &network.mode };
            // With no nodes to ask, what nearly every node has is not worth a warning.
            let has_nodes = self.cluster.is_some();
            if mode != "none" && (has_nodes || mode != "host") {
                self.require(&format!("network mode {mode}"), |node| node.has_network_mode(mode))?;
            }
            for port in network.reserved_ports.iter().chain(&network.dynamic_ports) {
                let name = or_default(&port.host_network);
                if has_nodes || name != "default" {
                    let what = format!("host network {name}");
                    self.require(&what, |node| !node.addresses(name).is_empty())?;
                }
            }
            for port in &network.reserved_ports {
                self.add_static_port(port, or_default(&port.host_network))?;
            }
        }
        for network in self.tasks.iter().filter_map(|task| task.resources.networks.first()) {
            for port in &network.reserved_ports {
                self.add_static_port(port, "default")?;
            }
            if network.mbits > 0 {
                self.gap("the MBits of a task's network");
            }
        }
        Ok(())
    }

    fn add_static_port(&mut self, port: &Port, host_network: &str) -> Result<(), String> {
        if port.ignore_collision {
            return Ok(());
        }
        let number = port.value;
        let resource = match host_network {
            "default" => format!("port {number}"),
            other => format!("port {number} on {other}"),
        };
        if let Some(cluster) = &mut self.cluster
            && cluster.derive_resource(&resource, |node| node.free_ports(host_network, number))?
        {
            self.requests.derived.add(&resource, 1);
            let networks = cluster.static_ports.entry(number).or_default();
            networks.insert(host_network.to_owned());
            let others = networks.clone();
            let overlapping = others.iter().find(|other| {
                *other != host_network
                    && cluster.nodes().any(|node| node.shares_an_address(host_network, other))
            });
            if let Some(other) = overlapping {
                self.gap(&format!(
                    "that {resource} can be the same port as on the network {other}"
                ));
            }
            return Ok(());
        }
        // Its own replicas, at least, can be kept from colliding.
        if !self.spec.anti_affinity.contains(&AntiAffinity::default()) {
            self.spec.anti_affinity.push(AntiAffinity::default());
        }
        self.underived(&format!("who else holds the static {resource}"));
        Ok(())
    }
}
