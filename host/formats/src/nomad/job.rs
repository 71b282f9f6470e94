//! A job: a workload for each task group.

use std::collections::BTreeSet;

use billet_engine::condition::{Condition, Constraint, Operand, Operator};
use billet_engine::spec::{Finished, Kind, WorkloadSpec};

use super::amounts::{self, TaskAmounts, Units, bytes};
use super::cluster::Cluster;
use super::objects::{Allocation, Group, Job, Node, Task, or_default};
use super::{JOB_LABEL, Remarks, SYSTEM, full_name, implied};
use crate::imports::{Import, Role};

/// Nomad's defaults.
const TASK_MHZ: u64 = 100;
const TASK_MIB: u64 = 300;
const DISK_MIB: u64 = 300;

/// The derived resource for `NodeMaxAllocs`, and how much of it a node with no limit has.
const ALLOCATIONS: &str = "allocations";
const NO_LIMIT: u128 = 1_000_000;

/// What each replica of a group takes.
#[derive(Default)]
pub(super) struct Requests {
    /// As an allocation lists it.
    pub plain: Units,
    /// Of the cluster's derived resources.
    pub derived: Units,
}

impl Requests {
    pub fn all(&self) -> Units {
        let mut all = self.plain.clone();
        for (resource, &amount) in &self.derived.0 {
            all.add(resource, amount);
        }
        all
    }
}

/// One task group, on its way to being a workload.
pub(super) struct Builder<'a, 'c> {
    pub job: &'a Job,
    pub group: &'a Group,
    /// With the proxies that Nomad adds for Consul's service mesh.
    pub tasks: &'a [Task],
    pub cluster: Option<&'a mut Cluster<'c>>,
    pub spec: WorkloadSpec,
    pub requests: Requests,
    remarks: &'a mut Remarks,
}

impl Job {
    pub fn id(&self) -> &str {
        if self.id.is_empty() { &self.name } else { &self.id }
    }

    pub fn full_name(&self) -> String {
        full_name(&self.namespace, self.id())
    }

    pub fn group_name(&self, group: &Group) -> String {
        format!("{}.{}", self.full_name(), group.name)
    }
}

/// `allocations` are the group's own, live or not.
pub(super) fn workload(
    job: &Job,
    group: &Group,
    allocations: &[&Allocation],
    cluster: Option<&mut Cluster>,
    remarks: &mut Remarks,
) -> Result<(Import, Requests), String> {
    let count = if job.stop { 0 } else { group.count.or(group.scaling.min).unwrap_or(1) };
    let kind = match job.r#type.as_str() {
        "" | "service" => Kind::Service,
        "batch" => Kind::Batch,
        // Billet's system workloads have no count, and so cannot be switched off.
        "system" | "sysbatch" if count == 0 => Kind::Service,
        "system" | "sysbatch" => Kind::System,
        other => return Err(format!("unknown Type {other:?}")),
    };
    let tasks = implied::tasks_with_proxies(group);
    let spec = WorkloadSpec {
        name: job.group_name(group),
        job: Some(job.full_name()),
        tasks: tasks.iter().map(|task| task.name.clone()).filter(|name| !name.is_empty()).collect(),
        kind,
        count: if kind == Kind::System { None } else { Some(count) },
        priority: job.priority.filter(|&priority| priority != 0),
        labels: [(JOB_LABEL.to_owned(), job.full_name())].into(),
        ..WorkloadSpec::default()
    };
    let requests = Requests::default();
    let mut builder = Builder { job, group, tasks: &tasks, cluster, spec, requests, remarks };
    builder.add_amounts()?;
    builder.add_scope()?;
    builder.add_rules()?;
    builder.add_networks()?;
    builder.add_devices()?;
    builder.add_volumes()?;
    builder.add_replacing();
    builder.add_finished(allocations);
    builder.note_launches();

    let Builder { mut spec, requests, .. } = builder;
    spec.requests = requests.all().resources()?;
    let import = Import {
        system: SYSTEM,
        kind: "job".to_owned(),
        spec,
        role: Role::Controller,
        gaps: Vec::new(),
    };
    Ok((import, requests))
}

/// Nomad's pattern, in which only `*` is special, as one of the alternatives of a glob.
fn glob_of(datacenter: &str) -> String {
    let mut glob = String::new();
    for c in datacenter.chars() {
        if "?[]{},\\".contains(c) {
            glob.push('\\');
        }
        if c != '*' || !glob.ends_with('*') {
            glob.push(c);
        }
    }
    glob
}

impl Builder<'_, '_> {
    pub fn remark(&mut self, remark: String) {
        self.remarks.add(&self.spec.name, remark);
    }

    /// Warns of something that bears on placement and is not modelled.
    pub fn gap(&mut self, what: &str) {
        self.remark(format!("{what} is not modelled"));
    }

    /// Warns of something that would have needed a derived label or resource.
    pub fn underived(&mut self, what: &str) {
        let cause = match self.cluster {
            None => "that takes Nomad's own nodes, and no others, in the same command",
            Some(_) => "the jobs ask for too many different things of its kind",
        };
        self.remark(format!("{what} is not modelled, since {cause}"));
    }

    pub fn constrain(&mut self, condition: Condition) {
        let constraint = Constraint::Holds(condition);
        if !self.spec.constraints.contains(&constraint) {
            self.spec.constraints.push(constraint);
        }
    }

    /// Keeps the workload to the nodes that pass a test, which `what` names.
    pub fn require(&mut self, what: &str, passes: impl Fn(&Node) -> bool) -> Result<(), String> {
        let condition = match &mut self.cluster {
            Some(cluster) if cluster.nodes().all(&passes) => return Ok(()),
            Some(cluster) => cluster.derive_flag(what, passes)?,
            None => None,
        };
        match condition {
            Some(condition) => self.constrain(condition),
            None => self.underived(&format!("the {what}")),
        }
        Ok(())
    }

    fn constrain_label(
        &mut self,
        key: &str,
        operator: Operator,
        value: Operand,
    ) -> Result<(), String> {
        self.constrain(Condition::new(key.to_owned(), operator, Some(value))?);
        Ok(())
    }

    /// The job's datacenters and node pool, and the tasks' drivers.
    fn add_scope(&mut self) -> Result<(), String> {
        let datacenters = &self.job.datacenters;
        if datacenters.iter().any(|name| name.contains('*')) {
            let globs: Vec<String> = datacenters.iter().map(|name| glob_of(name)).collect();
            if !globs.iter().any(|glob| glob == "*") {
                let glob = Operand::One(format!("{{{}}}", globs.join(",")));
                self.constrain_label("datacenter", Operator::Glob, glob)?;
            }
        } else if !datacenters.is_empty() {
            self.constrain_label("datacenter", Operator::In, Operand::List(datacenters.clone()))?;
        }
        if self.job.node_pool != "all" {
            self.add_equality("${node.pool}", or_default(&self.job.node_pool))?;
        }
        for task in self.tasks.iter().filter(|task| !task.driver.is_empty()) {
            let usable = Operand::One("1".to_owned());
            self.constrain_label(&format!("driver.{}", task.driver), Operator::Equal, usable)?;
        }
        Ok(())
    }

    fn add_amounts(&mut self) -> Result<(), String> {
        let mut tasks = Vec::new();
        for task in self.tasks {
            let resources = &task.resources;
            let mhz = match resources.cores {
                0 => resources.mhz.filter(|&mhz| mhz > 0).unwrap_or(TASK_MHZ).into(),
                cores => u128::from(cores) * u128::from(self.core_speed()),
            };
            let devices = resources.devices.iter();
            tasks.push(TaskAmounts {
                lifecycle: &task.lifecycle,
                mhz,
                cores: resources.cores.into(),
                memory: bytes(resources.mib.unwrap_or(TASK_MIB)) + bytes(resources.secrets_mib),
                devices: devices.map(|device| (device.kind(), device.count().into())).collect(),
            });
            if implied::has_numa(task) {
                self.gap("Resources.NUMA");
            }
        }
        let disk_mib = self.group.ephemeral_disk.mib.unwrap_or(DISK_MIB);
        self.requests.plain = amounts::of_group(&tasks, disk_mib);

        let Some(cluster) = &mut self.cluster else { return Ok(()) };
        if cluster.nodes().any(|node| node.node_max_allocs > 0) {
            cluster.derive_resource(ALLOCATIONS, |member| match member.node.node_max_allocs {
                0 => NO_LIMIT,
                most => u128::from(most).saturating_sub(member.allocations.len() as u128),
            })?;
            self.requests.derived.add(ALLOCATIONS, 1);
        }
        Ok(())
    }

    /// The MHz that a reserved core takes with it. A request is the same on every node, so where
    /// cores differ it is that of the slowest.
    fn core_speed(&mut self) -> u64 {
        let Some(cluster) = &self.cluster else {
            self.underived("the MHz that Resources.Cores takes");
            return 0;
        };
        let speeds: BTreeSet<u64> = cluster.nodes().flat_map(Node::core_speeds).collect();
        let slowest = speeds.first().copied().unwrap_or(0);
        if speeds.len() > 1 {
            self.remark(format!(
                "the nodes' cores differ in speed, and each of Resources.Cores counts as the \
                 slowest, {slowest} MHz"
            ));
        }
        slowest
    }

    /// Nomad does not run again what a batch job has completed.
    fn add_finished(&mut self, allocations: &[&Allocation]) {
        let version = self.job.version;
        let numbers: BTreeSet<u32> =
            allocations.iter().filter_map(|done| done.finished_number(version)).collect();
        if self.spec.kind == Kind::Batch {
            for &replica in numbers.range(..self.spec.count.unwrap_or(0)) {
                self.spec.finished.push(Finished { replica, success: true });
            }
        } else if self.job.r#type == "sysbatch" && !numbers.is_empty() {
            self.gap("that a sysbatch job has completed on a node");
        }
    }

    /// Warns of a job that is not simply run once, here and now.
    fn note_launches(&mut self) {
        let job = self.job;
        if job.periodic.is_some() {
            self.gap("how often a Periodic job is launched");
        }
        if job.parameterized_job.is_some() && !job.dispatched {
            self.gap("how often a ParameterizedJob is launched");
        }
        if job.multiregion.is_some() {
            self.gap("Multiregion");
        }
        if self.tasks.iter().any(|task| task.schedule.is_some()) {
            self.gap("a task's Schedule");
        }
    }
}
