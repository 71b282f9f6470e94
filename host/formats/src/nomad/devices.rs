//! A task's devices.
//!
//! Billet counts a node's devices by type, such as `gpu`. Nomad has them in groups of one vendor
//! and model, and fills each request from one group that matches it. Where that rules anything out,
//! the request also takes a derived resource, which counts only the devices that it can have.

use std::collections::HashSet;

use super::cluster::{Cluster, Member, short_name};
use super::device_attribute::DeviceRule;
use super::job::Builder;
use super::objects::{Device, DeviceGroup, Node};

impl Device {
    /// A device is asked for as `type`, `vendor/type` or `vendor/type/model`.
    pub fn kind(&self) -> &str {
        self.name.split('/').nth(1).unwrap_or(&self.name)
    }

    pub fn count(&self) -> u64 {
        self.count.unwrap_or(1)
    }

    /// Its name and its constraints.
    fn description(&self) -> String {
        let rules: Vec<String> = self.constraints.iter().map(ToString::to_string).collect();
        if rules.is_empty() {
            return self.name.clone();
        }
        format!("{} where {}", self.name, rules.join(" and "))
    }
}

/// Tells which groups of devices a request can be filled from.
struct Matcher<'a> {
    device: &'a Device,
    rules: Vec<DeviceRule<'a>>,
}

impl<'a> Matcher<'a> {
    fn new(device: &'a Device) -> Result<Self, String> {
        let rules = device.constraints.iter().map(DeviceRule::new).collect::<Result<_, _>>()?;
        Ok(Self { device, rules })
    }

    fn matches(&self, group: &DeviceGroup) -> bool {
        let parts: Vec<&str> = self.device.name.splitn(3, '/').collect();
        let (vendor, model) = match parts[..] {
            [vendor, _, model] => (vendor, model),
            [vendor, _] => (vendor, ""),
            _ => ("", ""),
        };
        group.r#type == self.device.kind()
            && (vendor.is_empty() || vendor == group.vendor)
            && (model.is_empty() || model == group.name)
            && self.rules.iter().all(|rule| rule.passes(group))
    }

    /// Whether the node has devices of its type that it cannot have.
    fn passes_over_some(&self, node: &Node) -> bool {
        groups(node).any(|group| group.r#type == self.device.kind() && !self.matches(group))
    }

    /// The free devices of each group that it matches.
    fn free(&self, member: &Member) -> Vec<u128> {
        let mut held = HashSet::new();
        for allocation in &member.allocations {
            for task in allocation.allocated_resources.iter().flat_map(|all| all.tasks.values()) {
                held.extend(task.devices.iter().flat_map(|devices| &devices.ids));
            }
        }
        let mut free = Vec::new();
        for group in groups(member.node).filter(|group| self.matches(group)) {
            let healthy = group.instances.iter().filter(|instance| instance.healthy);
            free.push(healthy.filter(|instance| !held.contains(&instance.id)).count() as u128);
        }
        free
    }

    /// An earlier request that competes with this one for some, but not all, of a node's devices.
    /// The two have separate resources, so each would count those devices as its own.
    fn rival(&self, resource: &str, cluster: &Cluster) -> Result<Option<String>, String> {
        for (other, device) in &cluster.narrow_devices {
            let rival = Matcher::new(device)?;
            let competes = |node: &Node| {
                self.passes_over_some(node)
                    && rival.passes_over_some(node)
                    && groups(node).any(|group| self.matches(group) && rival.matches(group))
            };
            if other != resource && cluster.nodes().any(competes) {
                return Ok(Some(other.clone()));
            }
        }
        Ok(None)
    }
}

fn groups(node: &Node) -> impl Iterator<Item = &DeviceGroup> {
    node.node_resources.iter().flat_map(|resources| &resources.devices)
}

impl Builder<'_, '_> {
    pub fn add_devices(&mut self) -> Result<(), String> {
        for device in self.tasks.iter().flat_map(|task| &task.resources.devices) {
            if !self.add_device(device)? {
                self.underived(&format!("the choice of the device {}", device.description()));
            }
            if !device.affinities.is_empty() {
                self.gap("a device's Affinities");
            }
            // Nomad also gives out only the devices that such a constraint lists.
            let mut sides =
                device.constraints.iter().flat_map(|rule| [&rule.l_target, &rule.r_target]);
            if sides.any(|side| side == "${device.ids}") {
                self.gap("which of a node's devices ${device.ids} picks");
            }
        }
        Ok(())
    }

    /// Returns false if the request needs a derived resource, and cannot have one.
    fn add_device(&mut self, device: &Device) -> Result<bool, String> {
        let matcher = Matcher::new(device)?;
        let description = device.description();
        let Some(cluster) = &mut self.cluster else { return Ok(description == device.kind()) };
        let count = u128::from(device.count());
        let resource = short_name(&description, cluster.narrow_devices.len());

        let has_several =
            |node: &Node| groups(node).filter(|group| matcher.matches(group)).count() > 1;
        if count > 1 && cluster.nodes().any(has_several) {
            let sets = format!("set of {count} {resource}");
            let free = |member: &Member| matcher.free(member).iter().map(|free| free / count).sum();
            if !cluster.derive_resource(&sets, free)? {
                return Ok(false);
            }
            self.requests.derived.add(&sets, 1);
        }

        if cluster.nodes().any(|node| matcher.passes_over_some(node)) {
            if !cluster.derive_resource(&resource, |member| matcher.free(member).iter().sum())? {
                return Ok(false);
            }
            self.requests.derived.add(&resource, count);
            let rival = matcher.rival(&resource, cluster)?;
            cluster.narrow_devices.insert(resource.clone(), device.clone());
            if let Some(rival) = rival {
                self.gap(&format!("that {resource} and {rival} can be the same device"));
            }
        }
        Ok(true)
    }
}
