//! Converts one of Nomad's allocations to a replica that is already placed.

use billet_engine::Timestamp;
use billet_engine::spec::WorkloadSpec;

use super::amounts::{self, TaskAmounts, Units, bytes};
use super::cluster::Cluster;
use super::job::Requests;
use super::objects::{Allocated, Allocation, Lifecycle};
use super::{JOB_LABEL, SYSTEM, full_name, short_id};
use crate::imports::{Import, Role, Seat};

fn held_units(held: &Allocated) -> Units {
    let main = Lifecycle::default();
    let mut tasks = Vec::new();
    for (name, task) in &held.tasks {
        let devices = task.devices.iter();
        tasks.push(TaskAmounts {
            lifecycle: held.task_lifecycles.get(name).unwrap_or(&main),
            mhz: task.cpu.cpu_shares.into(),
            cores: task.cpu.reserved_cores.len() as u128,
            memory: bytes(task.memory.mib),
            devices: devices.map(|held| (held.r#type.as_str(), held.ids.len() as u128)).collect(),
        });
    }
    amounts::of_group(&tasks, held.shared.mib)
}

impl Allocation {
    /// The name of its task group's workload.
    pub fn group_name(&self) -> String {
        format!("{}.{}", full_name(&self.namespace, &self.job_id), self.task_group)
    }

    /// Whether it takes room. One that is being stopped still does.
    pub fn is_live(&self) -> bool {
        !["complete", "failed", "lost"].contains(&self.client_status.as_str())
    }

    fn is_wanted(&self) -> bool {
        ["", "run"].contains(&self.desired_status.as_str())
    }

    /// Whether it counts towards its group's count. A canary runs beside the replica that it tests.
    fn is_replica(&self) -> bool {
        self.is_wanted() && self.next_allocation.is_empty() && !self.deployment_status.canary
    }

    /// Its number in its group, if it ran that version of its job to a good end.
    pub fn finished_number(&self, version: Option<u64>) -> Option<u32> {
        let is_current = version.is_some() && self.job_version.or(self.job.version) == version;
        if !is_current || self.client_status != "complete" || !self.is_wanted() {
            return None;
        }
        // Such as web.app[2].
        let (_, number) = self.name.strip_suffix(']')?.rsplit_once('[')?;
        number.parse().ok()
    }

    /// `asked` is what its group requests, if its job is among the files.
    pub fn to_import(
        &self,
        asked: Option<&Requests>,
        cluster: Option<&mut Cluster>,
    ) -> Result<Import, String> {
        let Some(held) = &self.allocated_resources else {
            return Err(
                "it has no AllocatedResources; list allocations with ?resources=true".into()
            );
        };
        let mut units = held_units(held);
        if let (Some(asked), Some(cluster)) = (asked, cluster)
            && self.is_replica()
            && units == asked.plain
        {
            cluster.hand_back(self, &asked.derived)?;
            units = asked.all();
        }
        let spec = WorkloadSpec {
            // An allocation and the one that replaces it have the same name.
            name: format!("{} {}", full_name(&self.namespace, &self.name), short_id(&self.id)),
            class: Some(self.group_name()),
            requests: units.resources()?,
            labels: [(JOB_LABEL.to_owned(), full_name(&self.namespace, &self.job_id))].into(),
            ..WorkloadSpec::default()
        };
        let since = if self.create_time > 0 {
            Some(Timestamp::from_unix_ms(self.create_time / 1_000_000))
        } else {
            None
        };
        let seat =
            Seat { node: self.node_name.clone(), node_id: Some(self.node_id.clone()), since };
        let owner = if self.is_replica() { Some("job".to_owned()) } else { None };
        Ok(Import {
            system: SYSTEM,
            kind: "allocation".to_owned(),
            spec,
            role: Role::Replica { owner, seat: Some(seat) },
            gaps: Vec::new(),
        })
    }
}
