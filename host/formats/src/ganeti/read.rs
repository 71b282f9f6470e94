//! Reads Ganeti's nodes as nodes, and each instance as a workload with one allocation.

use std::collections::{BTreeSet, HashMap};

use billet_engine::condition::{Condition, Constraint, Operand, Operator};
use billet_engine::spec::{
    AllocationSpec, AntiAffinity, NodeSpec, Requirement, Selector, StandbySpec, Status,
    WorkloadSpec,
};
use billet_engine::wording::unknown;
use billet_engine::{Quantity, Section};

use super::{GROUP, Ganeti, MIB, Row, USUAL_RATIOS, is_local};
use crate::error::Problem;
use crate::fleet::Part;

const TEMPLATES: [&str; 9] =
    ["drbd", "plain", "file", "diskless", "sharedfile", "blockdev", "rbd", "ext", "gluster"];
/// The templates whose instances `hbal` never moves.
const UNMOVABLE: [&str; 3] = ["plain", "file", "diskless"];
const EXCLUSION: &str = "htools:iextags:";

/// The state of reading one file.
struct Reader<'a> {
    part: Part,
    groups: Vec<Row<'a>>,
    policies: Vec<Row<'a>>,
    /// The prefixes of the tags that keep instances apart.
    exclusions: Vec<String>,
    /// The settings that are not modelled and have been warned of, so that each warning comes once.
    ignored: BTreeSet<String>,
}

fn amount(units: u64) -> Quantity {
    Quantity::from_milli(u128::from(units) * 1000).unwrap_or(Quantity::MAX)
}

pub(crate) fn read(text: &str) -> Result<(Part, Ganeti), Problem> {
    let mut sections = vec![Vec::new()];
    for (index, text) in text.lines().map(str::trim).enumerate() {
        match sections.last_mut() {
            Some(rows) if !text.is_empty() => rows.push(Row {
                line: index as u32 + 1,
                text,
                fields: text.split('|').map(str::trim).collect(),
            }),
            _ => sections.push(Vec::new()),
        }
    }
    if sections.len() < 4 {
        return Err(Problem::new(
            "it ends too soon; Ganeti's format has groups, nodes, instances, tags and policies, \
             split by empty lines",
        ));
    }
    if let Some(extra) = sections.iter().skip(5).flatten().next() {
        return Err(Problem::at(
            extra.line,
            "this is past the five sections of Ganeti's format; is there an empty line too many?",
        ));
    }
    sections.resize(5, Vec::new());
    let [groups, nodes, instances, tags, policies] =
        std::array::from_fn(|at| std::mem::take(&mut sections[at]));
    let lines = |rows: &[Row]| rows.iter().map(|row| row.text.to_owned()).collect();
    let kept = Ganeti {
        groups: lines(&groups),
        nodes: nodes.iter().map(Row::owned).collect(),
        instances: instances.iter().map(Row::owned).collect(),
        tags: lines(&tags),
        policies: lines(&policies),
    };
    for row in &groups {
        row.needs(3, "a group")?;
    }
    for row in &policies {
        row.needs(6, "a policy")?;
    }
    let exclusions = tags
        .iter()
        .filter_map(|row| row.text.strip_prefix(EXCLUSION))
        .map(|prefix| format!("{prefix}:"))
        .collect();
    let mut reader =
        Reader { part: Part::default(), groups, policies, exclusions, ignored: BTreeSet::new() };
    for tag in tags.iter().filter(|tag| !tag.text.starts_with(EXCLUSION)) {
        if tag.text.starts_with("htools:") {
            reader.ignore(tag, format!("the cluster tag {}", tag.text));
        } else if tag.fields.len() >= 6 {
            reader.ignore(
                tag,
                "a policy among the cluster tags, where an empty line too few has put it,"
                    .to_owned(),
            );
        }
    }
    for group in reader.groups.clone().iter().filter(|group| group.field(2) != "preferred") {
        reader.ignore(
            group,
            format!("the allocation policy {} of group {}", group.field(2), group.field(0)),
        );
    }
    for row in &nodes {
        reader.node(row)?;
    }
    let index: HashMap<&str, usize> =
        nodes.iter().enumerate().map(|(at, row)| (row.field(0), at)).collect();
    for row in &instances {
        reader.instance(row, &index)?;
    }
    Ok((reader.part, kept))
}

impl<'a> Reader<'a> {
    fn ignore(&mut self, row: &Row, what: String) {
        if self.ignored.insert(what.clone()) {
            self.part.warnings.push(Problem::at(
                row.line,
                format!("{what} affects placement in Ganeti, and is ignored"),
            ));
        }
    }

    /// The group's own policy, or else the cluster's.
    fn policy(&self, group: &str) -> Option<&Row<'a>> {
        [group, ""]
            .iter()
            .find_map(|owner| self.policies.iter().find(|policy| policy.field(0) == *owner))
    }

    fn node(&mut self, row: &Row) -> Result<(), Problem> {
        row.needs(9, "a node")?;
        let group = self
            .groups
            .iter()
            .find(|group| group.field(1) == row.field(8))
            .map(|group| group.field(0));
        let group = group.ok_or_else(|| {
            Problem::at(row.line, format!("no group has the UUID {:?}", row.field(8)))
        })?;
        let is_offline = match row.field(7) {
            "N" | "M" => (1..7).any(|index| row.field(index) == "?"),
            "Y" => true,
            other => return Err(Problem::at(row.line, unknown("role", other, &["N", "M", "Y"]))),
        };
        let number =
            |index, what| if row.field(index) == "?" { Ok(0) } else { row.number(index, what) };
        let memory = number(1, "total memory")?;
        let own_memory = number(2, "node memory")?;
        let disk = number(4, "total disk")?;
        let free_disk = number(5, "free disk")?;
        // Free memory follows from the instances, so it is only checked.
        number(3, "free memory")?;
        let cores = number(6, "cores")?;
        let spindles = row.number_or(9, "spindles", 1)?;
        let own_cpus = row.number_or(13, "node CPUs", 1)?;
        let ratio = |at: usize| {
            let (text, line) = match self.policy(group) {
                Some(policy) => (policy.field(4 + at), policy.line),
                None => (USUAL_RATIOS[at], row.line),
            };
            text.parse::<Quantity>().map_err(|cause| Problem::at(line, format!("a ratio: {cause}")))
        };
        let cpu_ratio = ratio(0)?;
        let spindle_ratio = ratio(1)?;
        // Billet reserves before it overcommits, and Ganeti after.
        let own_cores = Quantity::from_milli(
            u128::from(own_cpus) * 1_000_000 / u128::from(cpu_ratio.milli().max(1)),
        )
        .unwrap_or_default()
        .min(amount(cores));

        let named = |amounts: &[(&str, Quantity)]| {
            amounts.iter().map(|&(name, amount)| (name.to_owned(), amount)).collect()
        };
        let mut node = NodeSpec {
            name: row.field(0).to_owned(),
            capacity: named(&[
                ("cpu", amount(cores)),
                ("memory", amount(memory * MIB)),
                ("disk", amount(disk * MIB)),
                ("spindles", amount(spindles)),
            ]),
            // Each instance's disk is taken off this as it is read, which leaves what something
            // else uses.
            reserved: named(&[
                ("cpu", own_cores),
                ("memory", amount(own_memory.min(memory) * MIB)),
                ("disk", amount(disk.saturating_sub(free_disk) * MIB)),
            ]),
            overcommit: named(&[("cpu", cpu_ratio), ("spindles", spindle_ratio)]),
            labels: [(GROUP.to_owned(), group.to_owned())].into(),
            ..NodeSpec::default()
        };
        let tags: Vec<_> = row.list(10).map(str::to_owned).collect();
        if !tags.is_empty() {
            node.sets = Some([("tags".to_owned(), tags)].into());
        }
        if is_offline {
            node.status = Some(Status::Down);
        }
        node.reserved.retain(|_, amount| !amount.is_zero());
        if row.field(11) == "Y" {
            self.ignore(row, "exclusive storage".to_owned());
        }
        if row.field(14).parse::<f64>().is_ok_and(|speed| speed != 1.0) {
            self.ignore(row, "a node's CPU speed".to_owned());
        }
        self.part.spec.nodes.push(node);
        self.part.lines.push((Section::Nodes, row.line));
        Ok(())
    }

    fn instance(&mut self, row: &Row, nodes: &HashMap<&str, usize>) -> Result<(), Problem> {
        row.needs(9, "an instance")?;
        let name = row.field(0);
        let template = row.field(8);
        let primary = row.field(6);
        let standby = Some(row.field(7)).filter(|node| !node.is_empty());
        let wrong = |cause: String| Problem::at(row.line, format!("instance {name:?}: {cause}"));
        if !TEMPLATES.contains(&template) {
            return Err(wrong(unknown("disk template", template, &TEMPLATES)));
        }
        if standby.is_some() != (template == "drbd") {
            return Err(wrong(
                "an instance has a secondary node if, and only if, its template is drbd".to_owned(),
            ));
        }
        let is_balanced = match row.field(5) {
            flag @ ("Y" | "N") => flag == "Y",
            other => return Err(wrong(unknown("auto-balance flag", other, &["Y", "N"]))),
        };
        let sizes = [row.number(1, "memory")?, row.number(3, "vCPUs")?, row.number(2, "disk")?];
        let [memory, cpus, disk] = sizes;
        let mut requests = vec![("memory", amount(memory * MIB)), ("cpu", amount(cpus))];
        let mut group = String::new();
        for node in [primary].into_iter().chain(standby).rev() {
            let at =
                nodes.get(node).ok_or_else(|| wrong(format!("there is no node named {node:?}")))?;
            let node = &mut self.part.spec.nodes[*at];
            group.clone_from(&node.labels[GROUP]);
            let reserved = node.reserved.remove("disk").unwrap_or_default().milli();
            let own = if is_local(template) { amount(disk * MIB).milli() } else { 0 };
            if let Some(rest) = Quantity::from_milli(reserved.saturating_sub(own).into())
                && !rest.is_zero()
            {
                node.reserved.insert("disk".to_owned(), rest);
            }
        }
        if is_local(template) {
            requests.extend([
                ("disk", amount(disk * MIB)),
                ("spindles", amount(row.number_or(10, "spindle use", 1)?)),
            ]);
        }
        self.note_ignored(row, &group, sizes);

        let apart =
            row.list(9).filter(|tag| self.exclusions.iter().any(|prefix| tag.starts_with(prefix)));
        let labels: billet_engine::spec::Labels =
            apart.map(|tag| (tag.to_owned(), "true".to_owned())).collect();
        let in_group =
            Condition::new(GROUP.to_owned(), Operator::default(), Some(Operand::One(group)))
                .map_err(wrong)?;
        let list = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
        let is_pinned = !is_balanced || UNMOVABLE.contains(&template);
        let at = if is_pinned {
            Some([primary].into_iter().chain(standby).map(str::to_owned).collect())
        } else {
            None
        };
        let mut constraints = Vec::new();
        if self.groups.len() > 1 {
            constraints.push(Constraint::Holds(in_group));
        }
        self.part.spec.workloads.push(WorkloadSpec {
            name: name.to_owned(),
            requests: requests
                .into_iter()
                .map(|(resource, amount)| (resource.to_owned(), amount))
                .collect(),
            anti_affinity: labels
                .clone()
                .into_iter()
                .map(|(key, value)| AntiAffinity {
                    selector: Some(Selector([(key, Requirement::Equals(value))].into())),
                    ..AntiAffinity::default()
                })
                .collect(),
            labels,
            at,
            constraints,
            // Ganeti keeps no memory for an instance that it does not balance.
            standby: standby.map(|_| StandbySpec {
                holds: list(&["disk", "spindles"]),
                reserves: list(if is_balanced { &["memory"] } else { &[] }),
            }),
            ..WorkloadSpec::default()
        });
        self.part.spec.allocations.push(AllocationSpec {
            workload: name.to_owned(),
            node: primary.to_owned(),
            standby: standby.map(str::to_owned),
            ..AllocationSpec::default()
        });
        self.part.lines.extend([(Section::Workloads, row.line), (Section::Allocations, row.line)]);
        Ok(())
    }

    /// `sizes` are memory, CPUs and disk, as a policy's specs begin.
    fn note_ignored(&mut self, row: &Row, group: &str, sizes: [u64; 3]) {
        if row.field(4) == "ADMIN_offline" {
            self.ignore(
                row,
                "the status ADMIN_offline, which frees an instance's memory and CPUs,".to_owned(),
            );
        }
        if row.field(12) == "Y" {
            self.ignore(row, "that an instance is forthcoming".to_owned());
        }
        let Some(policy) = self.policy(group) else { return };
        let specs: Vec<Vec<u64>> = policy
            .field(2)
            .split(';')
            .map(|spec| spec.split(',').filter_map(|size| size.parse().ok()).collect())
            .collect();
        let allows = |range: &[Vec<u64>]| {
            (0..3).all(|at| {
                range[0].get(at) <= Some(&sizes[at])
                    && range[1].get(at).is_none_or(|most| sizes[at] <= *most)
            })
        };
        let is_allowed = specs.chunks_exact(2).any(allows)
            && policy.list(3).any(|template| template == row.field(8));
        if !is_allowed {
            self.ignore(row, "the policy's limit on instances' sizes and templates".to_owned());
        }
    }
}
