//! Writes a fleet in Ganeti's format, reusing the rows that it was read from.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use billet_engine::Quantity;
use billet_engine::spec::{FleetSpec, NodeSpec, Resources, Status, WorkloadSpec};

use super::{GROUP, Ganeti, MIB};

const ANY_SIZE: &str =
    "128,1,1024,1,1,1|0,0,0,0,0,0;16777216,4096,1073741824,16,8,64|diskless,plain,drbd";

/// What a node's instances take, in MiB.
#[derive(Clone, Copy, Default)]
struct Used {
    memory: u64,
    disk: u64,
}

/// An amount in whole multiples of `unit`, rounded up.
fn whole(amounts: &Resources, resource: &str, unit: u64) -> u64 {
    amounts.get(resource).map_or(0, |amount| amount.milli().div_ceil(1000 * unit))
}

fn group_of(node: &NodeSpec) -> &str {
    node.labels.get(GROUP).map_or("default", String::as_str)
}

fn ratio(node: &NodeSpec, resource: &str, absent: f64) -> String {
    format!("{:?}", node.overcommit.get(resource).map_or(absent, |ratio: &Quantity| ratio.units()))
}

fn join(fields: &[String]) -> io::Result<String> {
    match fields.iter().find(|field| field.contains(['|', '\n', '\r'])) {
        Some(field) => {
            Err(io::Error::other(format!("Ganeti's format cannot hold the name {field:?}")))
        }
        None => Ok(fields.join("|")),
    }
}

/// `kept` with the fields that Billet models put in, or else `usual` with them.
fn row<const N: usize>(
    kept: Option<&Vec<String>>,
    usual: &[&str],
    own: [(usize, String); N],
) -> io::Result<String> {
    let mut fields =
        kept.cloned().unwrap_or_else(|| usual.iter().map(|&field| field.to_owned()).collect());
    for (index, value) in own {
        if let Some(field) = fields.get_mut(index) {
            *field = value;
        }
    }
    join(&fields)
}

impl Ganeti {
    /// Replicas that are not placed are left out, since the format has no way to say so.
    pub fn write(&self, fleet: &FleetSpec, out: impl Write) -> io::Result<()> {
        let specs: HashMap<&str, &WorkloadSpec> =
            fleet.workloads.iter().map(|spec| (spec.name.as_str(), spec)).collect();
        let mut used = HashMap::<&str, Used>::new();
        let mut instances = Vec::new();
        for allocation in &fleet.allocations {
            let Some(spec) = specs.get(allocation.workload.as_str()) else { continue };
            let memory = whole(&spec.requests, "memory", MIB);
            let disk = whole(&spec.requests, "disk", MIB);
            used.entry(&allocation.node).or_default().memory += memory;
            for node in [&allocation.node].into_iter().chain(&allocation.standby) {
                used.entry(node).or_default().disk += disk;
            }
            let name = if spec.count() == Some(1) {
                spec.name.clone()
            } else {
                format!("{}.{}", spec.name, allocation.replica.unwrap_or_default())
            };
            let kept = self.instances.get(&name);
            let template = match (&allocation.standby, kept.map(|fields| fields[8].as_str())) {
                (Some(_), _) => "drbd",
                (None, Some(template)) if template != "drbd" => template,
                (None, _) if disk > 0 => "plain",
                (None, _) => "diskless",
            };
            let usual = [
                "",
                &memory.to_string(),
                &disk.to_string(),
                &whole(&spec.requests, "cpu", 1).to_string(),
                "running",
                if spec.is_movable() { "Y" } else { "N" },
                "",
                "",
                "",
                "",
                &whole(&spec.requests, "spindles", 1).to_string(),
            ];
            instances.push(row(
                kept,
                &usual,
                [
                    (0, name),
                    (6, allocation.node.clone()),
                    (7, allocation.standby.clone().unwrap_or_default()),
                    (8, template.to_owned()),
                ],
            )?);
        }

        let uuid = |line: &String| {
            Some((line.split('|').next()?.to_owned(), line.split('|').nth(1)?.to_owned()))
        };
        let mut uuids: BTreeMap<String, String> = self.groups.iter().filter_map(uuid).collect();
        let mut groups = self.groups.clone();
        let mut policies = self.policies.clone();
        let mut nodes = Vec::new();
        for node in &fleet.nodes {
            let group = group_of(node);
            let kept = self.nodes.get(&node.name);
            if !uuids.contains_key(group) {
                let uuid = format!("00000000-0000-0000-0000-{:012}", uuids.len());
                groups.push(join(&[
                    group.to_owned(),
                    uuid.clone(),
                    "preferred".to_owned(),
                    String::new(),
                    String::new(),
                ])?);
                let limits = format!(
                    "{ANY_SIZE}|{}|{}",
                    ratio(node, "cpu", 1.0),
                    ratio(node, "spindles", 32.0)
                );
                if policies.is_empty() {
                    policies.push(format!("|{limits}"));
                }
                policies.push(format!("{group}|{limits}"));
                uuids.insert(group.to_owned(), uuid);
            }
            nodes.push(node_row(
                node,
                kept,
                &uuids[group],
                used.get(node.name.as_str()).copied().unwrap_or_default(),
            )?);
        }
        if groups.is_empty() {
            return Err(io::Error::other("Ganeti's format cannot hold a fleet with no nodes"));
        }
        let mut out = io::BufWriter::new(out);
        for (index, section) in
            [&groups, &nodes, &instances, &self.tags, &policies].into_iter().enumerate()
        {
            if index > 0 {
                writeln!(out)?;
            }
            for line in section {
                writeln!(out, "{line}")?;
            }
        }
        out.flush()
    }
}

fn node_row(
    node: &NodeSpec,
    kept: Option<&Vec<String>>,
    group: &str,
    used: Used,
) -> io::Result<String> {
    let [memory, disk, cores] = [("memory", MIB), ("disk", MIB), ("cpu", 1)]
        .map(|(resource, unit)| whole(&node.capacity, resource, unit));
    let [own_memory, other_disk] =
        ["memory", "disk"].map(|resource| whole(&node.reserved, resource, MIB));
    if kept.is_none() && [memory, disk, cores].contains(&0) {
        return Err(io::Error::other(format!(
            "Ganeti's format needs cpu, memory and disk on every node, and {:?} lacks one",
            node.name
        )));
    }
    let free = |at: usize, amount: u64| {
        let is_unknown = kept.is_some_and(|fields| fields[at] == "?");
        (at, if is_unknown { "?".to_owned() } else { amount.to_string() })
    };
    let role = match (node.status(), kept.map(|fields| fields[7].as_str())) {
        (Status::Ready, Some("M")) => "M",
        (Status::Ready, _) => "N",
        _ => "Y",
    };
    let numbers = [memory, own_memory, disk, cores, whole(&node.capacity, "spindles", 1).max(1)]
        .map(|number| number.to_string());
    let usual = [
        &node.name,
        &numbers[0],
        &numbers[1],
        "",
        &numbers[2],
        "",
        &numbers[3],
        "",
        group,
        &numbers[4],
        "",
        "N",
        "0",
        "0",
        "1.0",
    ];
    row(
        kept,
        &usual,
        [
            free(3, memory.saturating_sub(own_memory + used.memory)),
            free(5, disk.saturating_sub(other_disk + used.disk)),
            (7, role.to_owned()),
        ],
    )
}
