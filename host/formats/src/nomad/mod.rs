//! Nomad's nodes, jobs and allocations, as its API gives them.
//!
//! Nodes are converted as they are read. Jobs and allocations wait until every file has been read,
//! since some of what a job asks for can only be put in Billet's terms with the nodes at hand.

mod allocation;
mod amounts;
mod cluster;
mod device_attribute;
mod devices;
mod fields;
mod implied;
mod job;
mod node;
mod objects;
mod ports;
mod replacing;
mod rules;
mod volumes;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use billet_engine::Section;
use billet_engine::spec::NodeSpec;
use billet_engine::wording::some_of;

use crate::error::Problem;
use crate::fleet::Part;
use crate::imports::Import;
use crate::tree;
use cluster::Cluster;
use objects::{Allocation, Job, Node, or_default};

const SYSTEM: &str = "nomad";
const JOB_LABEL: &str = "billet/job";
/// Any one of these fields marks an object as Nomad's.
const MARKS: [&str; 6] =
    ["Job", "TaskGroups", "JobSummary", "JobID", "NodeResources", "Datacenter"];

/// Each warning, and the names that it is about.
#[derive(Default)]
struct Remarks {
    names: BTreeMap<String, BTreeSet<String>>,
}

impl Remarks {
    fn add(&mut self, name: &str, remark: String) {
        self.names.entry(remark).or_default().insert(name.to_owned());
    }

    fn add_all(&mut self, name: &str, remarks: Vec<String>) {
        for remark in remarks {
            self.add(name, remark);
        }
    }
}

/// What has been read of Nomad's. `At` is where each object came from.
pub(crate) struct Objects<At> {
    nodes: Vec<Node>,
    jobs: Vec<(At, Job)>,
    allocations: Vec<(At, Allocation)>,
    remarks: Remarks,
}

impl<At> Default for Objects<At> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            jobs: Vec::new(),
            allocations: Vec::new(),
            remarks: Remarks::default(),
        }
    }
}

fn full_name(namespace: &str, name: &str) -> String {
    format!("{}/{name}", or_default(namespace))
}

/// The start of an id, as Nomad's commands show it.
fn short_id(id: &str) -> String {
    id.chars().take(8).collect()
}

pub(crate) fn is_object(root: &tree::Node) -> bool {
    MARKS.iter().any(|key| root.get(key).is_some())
}

pub(crate) fn read(object: &tree::Node, part: &mut Part) -> Result<(), Problem> {
    let line = object.line;
    let name = object.text("Name").or(object.text("ID")).unwrap_or_default();
    let objects = &mut part.nomad;
    if object.get("JobID").is_some() {
        let allocation: Allocation = object.read_foreign()?;
        objects.remarks.add_all(name, fields::ALLOCATION.unknown_fields(object));
        objects.allocations.push((line, allocation));
    } else if let Some(job) = object.get("Job") {
        read(job, part)?;
    } else if object.get("Datacenter").is_some() || object.get("NodeResources").is_some() {
        let mut node: Node = object.read_foreign()?;
        node.fill_in();
        let spec = node
            .to_spec(&mut objects.remarks)
            .map_err(|cause| Problem::at(line, format!("node {name:?}: {cause}")))?;
        objects.remarks.add_all(&spec.name, fields::NODE.unknown_fields(object));
        objects.nodes.push(node);
        part.spec.nodes.push(spec);
        part.lines.push((Section::Nodes, line));
    } else {
        let job: Job = object.read_foreign()?;
        if job.task_groups.is_empty() {
            let cause = "it has no TaskGroups; a list of jobs leaves them out, so save each with \
                         nomad job inspect";
            return Err(Problem::at(line, format!("job {name:?}: {cause}")));
        }
        objects.remarks.add_all(&job.full_name(), fields::JOB.unknown_fields(object));
        objects.jobs.push((line, job));
    }
    Ok(())
}

impl<At: Clone> Objects<At> {
    /// Adds those of one document. `locate` turns a line of it into an origin.
    pub fn extend(&mut self, more: Objects<u32>, locate: impl Fn(u32) -> At) {
        self.nodes.extend(more.nodes);
        self.jobs.extend(more.jobs.into_iter().map(|(line, job)| (locate(line), job)));
        for (line, allocation) in more.allocations {
            self.allocations.push((locate(line), allocation));
        }
        for (remark, names) in more.remarks.names {
            self.remarks.names.entry(remark).or_default().extend(names);
        }
    }

    /// Converts the jobs and the allocations. `nodes` are all that were read, in order, and are
    /// given the labels and resources that the jobs need. An error comes with its origin.
    pub fn resolve(
        mut self,
        nodes: &mut [NodeSpec],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(At, Import)>, (At, String)> {
        // So that the result does not depend on the order of the files.
        self.jobs.sort_by_cached_key(|(_, job)| job.full_name());
        let mut by_group = HashMap::<String, Vec<&Allocation>>::new();
        for (_, allocation) in &self.allocations {
            by_group.entry(allocation.group_name()).or_default().push(allocation);
        }
        let allocations = self.allocations.iter().map(|(_, allocation)| allocation);
        let mut cluster = Cluster::new(&self.nodes, nodes, allocations);

        let mut imports = Vec::new();
        let mut requests = HashMap::new();
        for (at, job) in &self.jobs {
            for group in &job.task_groups {
                let name = job.group_name(group);
                let own = by_group.get(&name).map_or(&[][..], Vec::as_slice);
                let (import, asked) =
                    job::workload(job, group, own, cluster.as_mut(), &mut self.remarks)
                        .map_err(|cause| (at.clone(), format!("job {:?}: {cause}", job.id())))?;
                requests.insert(name, asked);
                imports.push((at.clone(), import));
            }
        }
        for (at, allocation) in &self.allocations {
            if allocation.is_live() {
                let asked = requests.get(&allocation.group_name());
                let import = allocation.to_import(asked, cluster.as_mut()).map_err(|cause| {
                    (at.clone(), format!("allocation {:?}: {cause}", allocation.name))
                })?;
                imports.push((at.clone(), import));
            }
        }
        if cluster.is_none() || self.jobs.is_empty() {
            for node in self.nodes.iter().filter(|node| node.node_max_allocs > 0) {
                let remark = "NodeMaxAllocs binds only Nomad's jobs in the same command";
                self.remarks.add(&node.name, remark.to_owned());
            }
        }
        for (remark, names) in &self.remarks.names {
            warnings.push(format!("{}: {remark}", some_of(names.iter().take(5), names.len())));
        }
        Ok(imports)
    }
}
