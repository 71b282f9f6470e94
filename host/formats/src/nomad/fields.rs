//! Finds the fields that Nomad 1.11 does not have, in the blocks that can bear on placement.
//!
//! Each list has the fields that Billet reads, and those that it knows to have no bearing. Any
//! other is a slip, or comes from a later Nomad. Blocks such as `Config` and `Templates` are not
//! searched.

use billet_engine::wording::{clipped, suggestion};

use crate::tree::{Node, Value};

/// The known fields of one kind of object.
pub(super) struct Block {
    /// The plain fields' names, separated by spaces.
    fields: &'static str,
    /// Further fields, each of which holds a block or a list of blocks.
    blocks: &'static [(&'static str, &'static Block)],
    /// Further fields, each of which maps names to blocks.
    maps: &'static [(&'static str, &'static Block)],
}

const fn plain(fields: &'static str) -> Block {
    Block { fields, blocks: &[], maps: &[] }
}

const RULE: Block = plain("LTarget RTarget Operand Weight");
const SPREAD: Block =
    Block { blocks: &[("SpreadTarget", &plain("Value Percent"))], ..plain("Attribute Weight") };
const UPDATE: Block = plain(
    "Stagger MaxParallel HealthCheck MinHealthyTime HealthyDeadline ProgressDeadline Canary \
     AutoRevert AutoPromote",
);
const MIGRATE: Block = plain("MaxParallel HealthCheck MinHealthyTime HealthyDeadline");
const RESCHEDULE: Block = plain("Attempts Interval Delay DelayFunction MaxDelay Unlimited");
const CONSUL: Block = plain("Namespace Cluster Partition");
const PORT: Block = plain("Label Value To HostNetwork IgnoreCollision");
const NETWORK: Block = Block {
    blocks: &[("ReservedPorts", &PORT), ("DynamicPorts", &PORT)],
    ..plain("Mode Device CIDR IP DNS Hostname MBits CNI")
};
const DEVICE: Block =
    Block { blocks: &[("Constraints", &RULE), ("Affinities", &RULE)], ..plain("Name Count") };
const RESOURCES: Block = Block {
    blocks: &[("Networks", &NETWORK), ("Devices", &DEVICE), ("NUMA", &plain("Affinity Devices"))],
    ..plain("CPU Cores MemoryMB MemoryMaxMB SecretsMB DiskMB IOPS")
};
const TASK: Block = Block {
    blocks: &[
        ("Constraints", &RULE),
        ("Affinities", &RULE),
        ("Resources", &RESOURCES),
        ("Lifecycle", &plain("Hook Sidecar")),
        ("Consul", &CONSUL),
    ],
    ..plain(
        "Name Driver User Config Env Services RestartPolicy Meta KillTimeout KillSignal LogConfig \
         Artifacts Vault Templates DispatchPayload VolumeMounts CSIPluginConfig Leader \
         ShutdownDelay Kind ScalingPolicies Secrets Identity Identities Actions Schedule",
    )
};
const VOLUME: Block =
    plain("Name Type Source ReadOnly Sticky AccessMode AttachmentMode MountOptions PerAlloc");
const GROUP: Block = Block {
    fields: "Name Count Scaling RestartPolicy Meta Services ShutdownDelay MaxClientDisconnect \
             StopAfterClientDisconnect PreventRescheduleOnLost",
    blocks: &[
        ("Constraints", &RULE),
        ("Affinities", &RULE),
        ("Spreads", &SPREAD),
        ("Tasks", &TASK),
        ("Networks", &NETWORK),
        ("EphemeralDisk", &plain("SizeMB Sticky Migrate")),
        ("Update", &UPDATE),
        ("Migrate", &MIGRATE),
        ("ReschedulePolicy", &RESCHEDULE),
        ("Disconnect", &plain("LostAfter StopOnClientAfter Replace Reconcile")),
        ("Consul", &CONSUL),
    ],
    maps: &[("Volumes", &VOLUME)],
};
pub(super) const JOB: Block = Block {
    blocks: &[
        ("Constraints", &RULE),
        ("Affinities", &RULE),
        ("Spreads", &SPREAD),
        ("TaskGroups", &GROUP),
        ("Update", &UPDATE),
        ("Migrate", &MIGRATE),
        ("Reschedule", &RESCHEDULE),
    ],
    ..plain(
        "ID Name Namespace Region Type Priority AllAtOnce Datacenters NodePool Multiregion \
         Periodic ParameterizedJob Meta UI Stop ParentID Dispatched DispatchIdempotencyToken \
         Payload ConsulNamespace ConsulToken VaultNamespace VaultToken NomadTokenID Status \
         StatusDescription Stable Version VersionTag SubmitTime CreateIndex ModifyIndex \
         JobModifyIndex",
    )
};

const DEVICE_GROUP: Block = Block {
    blocks: &[("Instances", &plain("ID Healthy HealthDescription Locality"))],
    ..plain("Vendor Type Name Attributes")
};
const NODE_RESOURCES: Block = Block {
    blocks: &[("Devices", &DEVICE_GROUP)],
    ..plain("Cpu Processors Memory Disk Networks NodeNetworks MinDynamicPort MaxDynamicPort")
};
pub(super) const NODE: Block = Block {
    blocks: &[
        ("NodeResources", &NODE_RESOURCES),
        ("ReservedResources", &plain("Cpu Memory Disk Networks")),
    ],
    ..plain(
        "ID SecretID Name Datacenter NodeClass NodePool ComputedClass Attributes Meta Version \
         Address HTTPAddr TLSEnabled Links CgroupParent Resources Reserved Drivers HostVolumes \
         HostNetworks GCVolumesOnNodeGC CSIControllerPlugins CSINodePlugins NodeMaxAllocs Status \
         StatusDescription StatusUpdatedAt SchedulingEligibility Drain DrainStrategy LastDrain \
         Events IdentitySigningKeyID LastMissedHeartbeatIndex LastAllocUpdateIndex CreateIndex \
         ModifyIndex",
    )
};

const ALLOCATED: Block = Block {
    fields: "TaskLifecycles",
    blocks: &[("Shared", &plain("DiskMB Networks Ports"))],
    maps: &[("Tasks", &plain("Cpu Memory Networks Devices"))],
};
pub(super) const ALLOCATION: Block = Block {
    blocks: &[("AllocatedResources", &ALLOCATED)],
    ..plain(
        "ID Name Namespace EvalID NodeID NodeName JobID Job JobType JobVersion TaskGroup \
         Resources SharedResources TaskResources Services Metrics DesiredStatus \
         DesiredDescription DesiredTransition ClientStatus ClientDescription TaskStates \
         AllocStates PreviousAllocation NextAllocation DeploymentID DeploymentStatus \
         RescheduleTracker NetworkStatus FollowupEvalID PreemptedAllocations \
         PreemptedByAllocation SignedIdentities SigningKeyID CreateIndex ModifyIndex \
         AllocModifyIndex CreateTime ModifyTime",
    )
};

/// Whether it is what Go writes for a field that was never set.
fn is_unset(node: &Node) -> bool {
    match &node.value {
        Value::Bare(text) => node.is_null() || text == "0" || text == "false",
        Value::Quoted(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.iter().all(|entry| is_unset(&entry.node)),
    }
}

impl Block {
    /// A remark on each unknown field of `object` that has a value.
    pub fn unknown_fields(&self, object: &Node) -> Vec<String> {
        let mut remarks = Vec::new();
        self.search(object, "", &mut remarks);
        remarks
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        let nested = self.blocks.iter().chain(self.maps).map(|(name, _)| *name);
        self.fields.split(' ').chain(nested)
    }

    fn search(&self, object: &Node, path: &str, remarks: &mut Vec<String>) {
        for entry in object.entries() {
            let key = &*entry.key;
            if let Some((_, block)) = self.blocks.iter().find(|(name, _)| *name == key) {
                for item in entry.node.as_list().unwrap_or(std::slice::from_ref(&entry.node)) {
                    block.search(item, &format!("{path}{key}."), remarks);
                }
            } else if let Some((_, block)) = self.maps.iter().find(|(name, _)| *name == key) {
                for item in entry.node.entries() {
                    block.search(&item.node, &format!("{path}{key}."), remarks);
                }
            } else if !self.names().any(|name| name == key) && !is_unset(&entry.node) {
                let field = format!("{path}{}", clipped(key, 80));
                let hint = suggestion(key, self.names());
                remarks.push(format!("the field {field:?} is unknown, and is passed over{hint}"));
            }
        }
    }
}
