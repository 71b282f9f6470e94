use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use billet_engine::Quantity;
use billet_engine::spec::{FleetSpec, NodeSpec, Resources, Status, WorkloadSpec};

use super::{GROUP, Ganeti, MIB};

const ANY_SIZE: &str =
    "128,1,1024,1,1,1|0,0,0,0,0,0;16777216,4096,1073741824,16,8,64|diskless,plain,drbd";

fn whole(amounts: &Resources, resource: &str, unit: u64) -> u64 {
    amounts.get(resource).map_or(0, |it| it.milli().div_ceil(1000 * unit))
}

fn group_of(node: &NodeSpec) -> &str {
    node.labels.get(GROUP).map_or("default", String::as_str)
}

fn ratio(node: &NodeSpec, resource: &str, absent: f64) -> String {
    format!("{:?}", node.overcommit.get(resource).map_or(absent, |it: &Quantity| it.units()))
}

fn join(fields: &[String]) -> io::Result<String> {
    match fields.iter().find(|it| it.contains(['|', '\n', '\r'])) {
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
        kept.cloned().unwrap_or_else(|| usual.iter().map(|&it| it.to_owned()).collect());
    own.into_iter().for_each(|(at, value)| {
        fields.get_mut(at).into_iter().for_each(|it| it.clone_from(&value))
    });
    join(&fields)
}

impl Ganeti {
    /// Replicas that are not placed are left out, since the format has no way to say so.
    pub fn write(&self, fleet: &FleetSpec, out: impl Write) -> io::Result<()> {
        let specs: HashMap<&str, &WorkloadSpec> =
            fleet.workloads.iter().map(|it| (it.name.as_str(), it)).collect();
        let (mut used, mut instances) = (HashMap::<&str, [u64; 2]>::new(), Vec::new());
        for it in &fleet.allocations {
            let Some(spec) = specs.get(it.workload.as_str()) else { continue };
            let (memory, disk) =
                (whole(&spec.requests, "memory", MIB), whole(&spec.requests, "disk", MIB));
            used.entry(&it.node).or_default()[0] += memory;
            [&it.node]
                .into_iter()
                .chain(&it.standby)
                .for_each(|node| used.entry(node).or_default()[1] += disk);
            let name = if spec.count() == Some(1) {
                spec.name.clone()
            } else {
                format!("{}.{}", spec.name, it.replica.unwrap_or_default())
            };
            let kept = self.instances.get(&name);
            let template = match (&it.standby, kept.map(|it| it[8].as_str())) {
                (Some(_), _) => "drbd",
                (None, Some(template)) if template != "drbd" => template,
                (None, _) => {
                    if disk > 0 {
                        "plain"
                    } else {
                        "diskless"
                    }
                }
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
                    (6, it.node.clone()),
                    (7, it.standby.clone().unwrap_or_default()),
                    (8, template.to_owned()),
                ],
            )?);
        }

        let uuid = |line: &String| {
            Some((line.split('|').next()?.to_owned(), line.split('|').nth(1)?.to_owned()))
        };
        let mut uuids: BTreeMap<String, String> = self.groups.iter().filter_map(uuid).collect();
        let (mut groups, mut policies, mut nodes) =
            (self.groups.clone(), self.policies.clone(), Vec::new());
        for node in &fleet.nodes {
            let (group, kept) = (group_of(node), self.nodes.get(&node.name));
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
                policies.extend(policies.is_empty().then(|| format!("|{limits}")));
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
            write!(out, "{}", if index > 0 { "\n" } else { "" })?;
            section.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        }
        out.flush()
    }
}

/// `used` is the memory and the disk of its instances, in MiB.
fn node_row(
    node: &NodeSpec,
    kept: Option<&Vec<String>>,
    group: &str,
    used: [u64; 2],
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
        (at, kept.filter(|it| it[at] == "?").map_or(amount.to_string(), |_| "?".to_owned()))
    };
    let role = match (node.status(), kept.map(|it| it[7].as_str())) {
        (Status::Ready, Some("M")) => "M",
        (Status::Ready, _) => "N",
        _ => "Y",
    };
    let numbers = [memory, own_memory, disk, cores, whole(&node.capacity, "spindles", 1).max(1)]
        .map(|it| it.to_string());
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
            free(3, memory.saturating_sub(own_memory + used[0])),
            free(5, disk.saturating_sub(other_disk + used[1])),
            (7, role.to_owned()),
        ],
    )
}
