//! A job: a workload for each task group.

use billet_engine::condition::{Condition, Constraint, Operand, Operator};
use billet_engine::spec::{
    self, Affinity, AntiAffinity, Kind, Requirement, Selector, WorkloadSpec,
};

use super::amounts::{self, CORES, MHZ, MIB, Units};
use super::objects::{Group, Job, Rule, Spread, Task};
use super::{JOB_LABEL, SYSTEM, full_name};
use crate::imports::{Import, NODE_ID, Role, label_attribute};

/// Nomad's defaults.
const TASK_MHZ: u64 = 100;
const TASK_MIB: u64 = 300;
const DISK_MIB: u64 = 300;

fn attribute(target: &str) -> Option<String> {
    let name = target.strip_prefix("${")?.strip_suffix('}')?;
    Some(match name {
        "node.unique.name" => "node.name".to_owned(),
        "node.unique.id" => NODE_ID.to_owned(),
        "node.datacenter" => "datacenter".to_owned(),
        "node.class" => "node_class".to_owned(),
        "node.pool" => "node_pool".to_owned(),
        _ => label_attribute(name.strip_prefix("attr.").or(name.strip_prefix("meta."))?),
    })
}

fn holds(attribute: &str, operator: Operator, value: &str) -> Result<Constraint, String> {
    Condition::new(attribute.to_owned(), operator, Some(Operand::One(value.to_owned())))
        .map(Constraint::Holds)
}

fn of_task(Task { resources: it, .. }: &Task) -> Units {
    let mhz = it.mhz.filter(|&mhz| mhz > 0).unwrap_or(if it.cores > 0 { 0 } else { TASK_MHZ });
    let own = [
        (MHZ, mhz.into()),
        (CORES, it.cores.into()),
        ("memory", u128::from(it.mib.unwrap_or(TASK_MIB)) * MIB),
    ];
    // A device is asked for as type, vendor/type or vendor/type/model.
    let devices = it
        .devices
        .iter()
        .map(|it| (it.name.split('/').nth(1).unwrap_or(&it.name), it.count.unwrap_or(1).into()));
    amounts::units(own.into_iter().chain(devices))
}

struct Builder<'a> {
    job: &'a Job,
    out: WorkloadSpec,
    gaps: Vec<String>,
}

impl Builder<'_> {
    fn condition(
        &mut self,
        Rule { l_target, r_target, operand, .. }: &Rule,
    ) -> Result<Option<Condition>, String> {
        let is_symmetric = ["", "=", "==", "is", "!=", "not"].contains(&operand.as_str());
        let is_reversed = is_symmetric && !l_target.contains("${") && attribute(r_target).is_some();
        let (l_target, r_target) =
            if is_reversed { (r_target, l_target) } else { (l_target, r_target) };
        let Some(attribute) = attribute(l_target).filter(|_| !r_target.contains("${")) else {
            self.gaps.push(format!("the rule {l_target} {operand} {r_target}"));
            return Ok(None);
        };
        let operator = match operand.as_str() {
            "" | "is" => Operator::Equal,
            "not" => Operator::NotEqual,
            "semver" => Operator::Version,
            "set_contains_all" => Operator::SetContains,
            other => other.parse()?,
        };
        let has_value = !matches!(operator, Operator::IsSet | Operator::IsNotSet);
        Condition::new(attribute, operator, has_value.then(|| Operand::One(r_target.clone())))
            .map(Some)
    }

    fn constraint(&mut self, rule: &Rule, is_the_jobs: bool) -> Result<(), String> {
        let spans_groups = is_the_jobs && self.job.task_groups.len() > 1;
        match (rule.operand.as_str(), attribute(&rule.l_target)) {
            ("distinct_hosts", _) if rule.r_target == "false" => {}
            ("distinct_hosts", _) => {
                let job = self.out.job.clone().filter(|_| spans_groups);
                let selector = job
                    .map(|it| Selector([(JOB_LABEL.to_owned(), Requirement::Equals(it))].into()));
                self.out.anti_affinity.push(AntiAffinity { selector, ..AntiAffinity::default() });
            }
            ("distinct_property", Some(attribute)) => {
                self.out
                    .constraints
                    .push(format!("{attribute} distinct_property {}", rule.r_target).parse()?);
                self.gaps.extend(
                    spans_groups.then(|| "distinct_property across task groups".to_owned()),
                );
            }
            _ => {
                let condition = self.condition(rule)?;
                self.out.constraints.extend(condition.map(Constraint::Holds));
            }
        }
        Ok(())
    }

    fn affinity(&mut self, rule: &Rule) -> Result<(), String> {
        let (condition, weight) =
            (self.condition(rule)?, rule.weight.unwrap_or(50).clamp(-100, 100).into());
        self.out.affinities.extend(condition.map(|condition| Affinity {
            condition,
            and: Vec::new(),
            weight,
        }));
        Ok(())
    }

    fn spread(&mut self, rule: &Spread) -> Result<(), String> {
        let Some(attribute) = attribute(&rule.attribute) else {
            self.gaps.push(format!("a spread across {}", rule.attribute));
            return Ok(());
        };
        // The values without a target share the rest in any case.
        let targets = rule.spread_target.iter().filter(|it| it.value != "*");
        let targets = targets.map(|it| (it.value.clone(), it.percent.into())).collect();
        self.out
            .spread
            .push(spec::Spread { targets, ..spec::Spread::across(attribute.try_into()?) });
        Ok(())
    }

    /// What a job asks for without saying so.
    fn implied(&mut self, group: &Group) -> Result<(), String> {
        let Job { datacenters, node_pool, .. } = self.job;
        if datacenters.iter().all(|it| !it.contains('*')) && !datacenters.is_empty() {
            self.out.constraints.push(holds("datacenter", Operator::In, &datacenters.join(","))?);
        } else if datacenters.iter().all(|it| it != "*") && !datacenters.is_empty() {
            self.out.constraints.push(holds(
                "datacenter",
                Operator::Glob,
                &format!("{{{}}}", datacenters.join(",")),
            )?);
        }
        if node_pool != "all" {
            let pool = if node_pool.is_empty() { "default" } else { node_pool };
            self.out.constraints.push(holds("node_pool", Operator::Equal, pool)?);
        }
        for task in group.tasks.iter().filter(|it| !it.driver.is_empty()) {
            let driver = holds(&format!("driver.{}", task.driver), Operator::Equal, "1")?;
            if !self.out.constraints.contains(&driver) {
                self.out.constraints.push(driver);
            }
        }
        Ok(())
    }

    fn note_gaps(&mut self, group: &Group) {
        let (job, tasks) = (self.job, || group.tasks.iter().map(|it| &it.resources));
        let is_picky = tasks()
            .flat_map(|it| &it.devices)
            .any(|it| it.name.matches('/').count() > 1 || !it.constraints.is_empty());
        let gaps = [
            (!group.volumes.is_empty(), "the place of a volume"),
            (group.networks.iter().any(|it| !it.reserved_ports.is_empty()), "a static port"),
            (is_picky, "a device's model or constraint"),
            (tasks().any(|it| it.cores > 0), "the MHz that reserved cores take"),
            (tasks().any(|it| it.numa.is_some()), "NUMA affinity"),
            (job.periodic.is_some() || job.parameterized_job.is_some(), "how often it is launched"),
        ];
        self.gaps.extend(gaps.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()));
    }
}

pub(super) fn workload(job: &Job, group: &Group) -> Result<Import, String> {
    let name = full_name(&job.namespace, if job.id.is_empty() { &job.name } else { &job.id });
    let kind = match job.r#type.as_str() {
        "" | "service" => Kind::Service,
        "batch" => Kind::Batch,
        "system" | "sysbatch" if job.stop => Kind::Service,
        "system" | "sysbatch" => Kind::System,
        other => return Err(format!("unknown Type {other:?}")),
    };
    let tasks = group.tasks.iter().map(|it| (&it.lifecycle, of_task(it)));
    let out = WorkloadSpec {
        name: format!("{name}.{}", group.name),
        tasks: group.tasks.iter().map(|it| it.name.clone()).filter(|it| !it.is_empty()).collect(),
        kind,
        count: (kind != Kind::System).then(|| if job.stop { 0 } else { group.count.unwrap_or(1) }),
        priority: job.priority.filter(|&it| it != 0),
        requests: amounts::of_group(tasks, group.ephemeral_disk.mib.unwrap_or(DISK_MIB))?,
        labels: [(JOB_LABEL.to_owned(), name.clone())].into(),
        gang: (job.all_at_once && kind != Kind::System).then(|| name.clone()),
        job: Some(name),
        ..WorkloadSpec::default()
    };
    let mut builder = Builder { job, out, gaps: Vec::new() };
    builder.implied(group)?;
    job.constraints.iter().try_for_each(|it| builder.constraint(it, true))?;
    let own = group.constraints.iter().chain(group.tasks.iter().flat_map(|it| &it.constraints));
    own.into_iter().try_for_each(|it| builder.constraint(it, false))?;
    let affinities = job
        .affinities
        .iter()
        .chain(&group.affinities)
        .chain(group.tasks.iter().flat_map(|it| &it.affinities));
    affinities.into_iter().try_for_each(|it| builder.affinity(it))?;
    job.spreads.iter().chain(&group.spreads).try_for_each(|it| builder.spread(it))?;
    builder.note_gaps(group);
    let Builder { out: spec, gaps, .. } = builder;
    Ok(Import {
        system: SYSTEM,
        kind: "job".to_owned(),
        spec,
        role: Role::Controller,
        gaps,
        priority_class: None,
    })
}
