//! Nomad's nodes, jobs and allocations, as its API gives them.

mod amounts;
mod job;
mod objects;

use billet_engine::spec::{NodeSpec, Status, WorkloadSpec};
use billet_engine::{Section, Timestamp};

use crate::error::Problem;
use crate::fleet::Part;
use crate::imports::{Import, NODE_ID, Role, Seat};
use crate::tree;
use amounts::{CORES, MHZ, MIB};
use objects::{Allocation, Amounts, Job, Lifecycle, Node};

const SYSTEM: &str = "nomad";
const JOB_LABEL: &str = "billet/job";
/// Any one of these fields marks an object as Nomad's.
const MARKS: [&str; 6] =
    ["Job", "TaskGroups", "JobSummary", "JobID", "NodeResources", "Datacenter"];

fn full_name(namespace: &str, name: &str) -> String {
    format!("{}/{name}", if namespace.is_empty() { "default" } else { namespace })
}

pub(crate) fn is_object(root: &tree::Node) -> bool {
    MARKS.iter().any(|key| root.get(key).is_some())
}

pub(crate) fn read(object: &tree::Node, part: &mut Part) -> Result<(), Problem> {
    let (line, has) = (object.line, |key| object.get(key).is_some());
    let name = object.text("Name").or(object.text("ID")).unwrap_or_default();
    let about = |kind: &'static str| {
        move |cause: String| Problem::at(line, format!("{kind} {name:?}: {cause}"))
    };
    if has("JobID") {
        let import = allocation(object.read_foreign()?).map_err(about("allocation"))?;
        part.imports.all.extend(import.map(|it| (line, it)));
    } else if let Some(job) = object.get("Job") {
        read(job, part)?;
    } else if has("Datacenter") || has("NodeResources") {
        let node = node(object.read_foreign()?, part, line).map_err(about("node"))?;
        part.spec.nodes.push(node);
        part.lines.push((Section::Nodes, line));
    } else {
        let job: Job = object.read_foreign()?;
        if job.task_groups.is_empty() {
            return Err(about("job")("it has no TaskGroups; a list of jobs leaves them out, so save each with nomad job inspect".into()));
        }
        for group in &job.task_groups {
            part.imports.all.push((line, job::workload(&job, group).map_err(about("job"))?));
        }
    }
    Ok(())
}

fn pooled(it: &Amounts) -> [(&str, u128); 3] {
    [
        (MHZ, it.cpu.cpu_shares.into()),
        ("memory", u128::from(it.memory.mib) * MIB),
        ("disk", u128::from(it.disk.mib) * MIB),
    ]
}

fn node(node: Node, part: &mut Part, line: u32) -> Result<NodeSpec, String> {
    let all = node
        .node_resources
        .ok_or("it has no NodeResources; list nodes with ?resources=true, or save each")?;
    let cores = (CORES, all.cpu.reservable_cpu_cores.len() as u128);
    let mut out = NodeSpec {
        capacity: amounts::resources(amounts::units(pooled(&all).into_iter().chain([cores])))?,
        reserved: amounts::resources(amounts::units(pooled(&node.reserved_resources)))?,
        labels: node.attributes,
        status: match node.status.as_str() {
            "" | "ready" => {
                (node.drain || node.drain_strategy.is_some()).then_some(Status::Draining)
            }
            _ => Some(Status::Down),
        },
        eligible: (node.scheduling_eligibility == "ineligible").then_some(false),
        name: node.name,
        ..NodeSpec::default()
    };
    if out.status == Some(Status::Down) {
        out.status_since =
            Some(Timestamp::from_unix_ms(node.status_updated_at.saturating_mul(1000)));
        // A machine that joins anew leaves its old entry behind, under the same name.
        out.name = format!("{} ({})", out.name, node.id.chars().take(8).collect::<String>());
    }
    for group in &all.devices {
        *out.devices.entry(group.r#type.clone()).or_default() +=
            group.instances.iter().filter(|it| it.healthy).count() as u32;
    }
    for (name, driver) in node.drivers {
        out.labels.insert(
            format!("driver.{name}"),
            u8::from(driver.detected && driver.healthy).to_string(),
        );
    }
    let mut warn = |remark: String| {
        part.warnings.push(Problem::at(line, format!("node {:?}: {remark}", out.name)))
    };
    let pool = if node.node_pool.is_empty() { "default".to_owned() } else { node.node_pool };
    let own = [
        ("datacenter", node.datacenter),
        ("node_class", node.node_class),
        ("node_pool", pool),
        (NODE_ID, node.id),
    ];
    let own =
        own.into_iter().filter(|it| !it.1.is_empty()).map(|(key, value)| (key.to_owned(), value));
    for (key, value) in node.meta.into_iter().chain(own) {
        if let Some(old) = out.labels.insert(key.clone(), value.clone()).filter(|old| *old != value)
        {
            warn(format!(
                "attributes and meta share one set of labels, so {key} is {value:?} and not {old:?}"
            ));
        }
    }
    if node.node_max_allocs > 0 {
        warn("NodeMaxAllocs is not modelled".to_owned());
    }
    Ok(out)
}

/// Nothing for one that has stopped.
fn allocation(it: Allocation) -> Result<Option<Import>, String> {
    if matches!(it.client_status.as_str(), "complete" | "failed" | "lost") {
        return Ok(None);
    }
    let held = it
        .allocated_resources
        .ok_or("it has no AllocatedResources; list allocations with ?resources=true")?;
    let main = Lifecycle::default();
    let tasks = held.tasks.iter().map(|(name, task)| {
        let devices = task.devices.iter().map(|it| (it.r#type.as_str(), it.ids.len() as u128));
        let own = pooled(task).into_iter().chain([(CORES, task.cpu.reserved_cores.len() as u128)]);
        (held.task_lifecycles.get(name).unwrap_or(&main), amounts::units(own.chain(devices)))
    });
    let job = full_name(&it.namespace, &it.job_id);
    let spec = WorkloadSpec {
        // An allocation and the one that replaces it have the same name.
        name: format!(
            "{} {}",
            full_name(&it.namespace, &it.name),
            it.id.chars().take(8).collect::<String>()
        ),
        class: Some(format!("{job}.{}", it.task_group)),
        requests: amounts::of_group(tasks, held.shared.mib)?,
        labels: [(JOB_LABEL.to_owned(), job)].into(),
        ..WorkloadSpec::default()
    };
    let since = (it.create_time > 0).then(|| Timestamp::from_unix_ms(it.create_time / 1_000_000));
    let seat = Some(Seat { node: it.node_name, node_id: Some(it.node_id), since });
    // One that is being stopped still takes room, and is no longer among its job's replicas.
    let owner = matches!(it.desired_status.as_str(), "" | "run").then(|| "job".to_owned());
    let role = Role::Replica { owner, seat };
    Ok(Some(Import {
        system: SYSTEM,
        kind: "allocation".to_owned(),
        spec,
        role,
        gaps: Vec::new(),
        priority_class: None,
    }))
}
