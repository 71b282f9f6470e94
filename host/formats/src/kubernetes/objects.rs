//! The parts of Kubernetes' objects that are read. `fields.rs` accounts for all the others.

use billet_engine::Timestamp;
use billet_engine::spec::{Effect, Labels, Resources};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Every field may be left out, and is named in camel case.
macro_rules! objects {
    ($($name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(in crate::kubernetes) struct $name { $($(#[$note])* pub $field: $type,)* }
    )*};
}
pub(super) use objects;

objects! {
    Metadata {
        name: String,
        generate_name: String,
        namespace: String,
        uid: String,
        resource_version: String,
        labels: Labels,
        annotations: Annotations,
        owner_references: Vec<Owner>,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<Timestamp>,
    }
    Annotations {
        #[serde(rename = "billet/policy")] policy: Option<String>,
        #[serde(rename = "billet/queue")] queue: Option<String>,
        #[serde(rename = "billet/queues")] allowed_queues: Option<String>,
        #[serde(rename = "billet/duration")] duration: Option<String>,
        #[serde(rename = "billet/gang")] gang: Option<String>,
        #[serde(rename = "billet/gang-size")] gang_size: Option<String>,
        #[serde(rename = "billet/within")] within: String,
        #[serde(rename = "billet/prefer-within")] prefer_within: String,
        #[serde(rename = "scheduling.k8s.io/group-name")] volcano_group: Option<String>,
        #[serde(rename = "scheduling.volcano.sh/group-name")] volcano_own_group: Option<String>,
        #[serde(rename = "scheduling.volcano.sh/queue-name")] volcano_queue: Option<String>,
        #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")] deletion_cost: String,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")] safe_to_evict: String,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes")] disposable_volumes: String,
        #[serde(rename = "karpenter.sh/do-not-disrupt")] do_not_disrupt: Option<String>,
        #[serde(rename = "karpenter.sh/do-not-evict")] do_not_evict: Option<String>,
        #[serde(rename = "descheduler.alpha.kubernetes.io/prefer-no-eviction")] prefer_no_eviction: Option<String>,
        #[serde(rename = "pv.kubernetes.io/bind-completed")] bind_completed: Option<String>,
        #[serde(rename = "volume.beta.kubernetes.io/storage-class")] storage_class: Option<String>,
        #[serde(rename = "volume.kubernetes.io/selected-node")] selected_node: Option<String>,
        #[serde(rename = "storageclass.kubernetes.io/is-default-class")] is_default_class: String,
    }
    Owner { kind: String, name: String, uid: String, controller: bool, }
    Condition { r#type: String, status: String, reason: String, message: String, last_transition_time: Option<Timestamp>, }

    Node { metadata: Metadata, spec: NodeSpec, status: NodeStatus, }
    NodeSpec { unschedulable: bool, taints: Vec<Taint>, }
    Taint { key: String, value: String, effect: Effect, }
    NodeStatus {
        capacity: Resources,
        allocatable: Option<Resources>,
        conditions: Vec<Condition>,
        images: Vec<Image>,
        addresses: Vec<Address>,
    }
    Image { names: Vec<String>, }
    Address { r#type: String, address: String, }

    Pod { metadata: Metadata, spec: PodSpec, status: PodStatus, }
    PodSpec {
        node_name: String,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        overhead: Resources,
        resources: Requirements,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<Spread>,
        priority: Option<i32>,
        priority_class_name: String,
        preemption_policy: Option<String>,
        runtime_class_name: String,
        scheduler_name: String,
        host_network: bool,
        host_users: Option<bool>,
        os: Option<IgnoredAny>,
        volumes: Vec<Volume>,
        scheduling_gates: Vec<Gate>,
    }
    Gate { name: String, }
    Container {
        name: String,
        image: String,
        restart_policy: String,
        restart_policy_rules: Vec<RestartRule>,
        resources: Requirements,
        ports: Vec<Port>,
    }
    RestartRule { action: String, }
    Requirements { requests: Resources, limits: Resources, }
    Port { container_port: u32, host_port: u32, protocol: String, #[serde(rename = "hostIP")] host_ip: String, }
    Volume {
        name: String,
        persistent_volume_claim: Option<ClaimName>,
        ephemeral: Option<Ephemeral>,
        empty_dir: Option<EmptyDir>,
        host_path: Option<IgnoredAny>,
    }
    EmptyDir { medium: String, }
    ClaimName { claim_name: String, }
    Ephemeral { volume_claim_template: Claim, }
    Claim { metadata: Metadata, spec: ClaimSpec, status: Phase, }
    ClaimSpec {
        access_modes: Vec<String>,
        resources: Requirements,
        selector: Option<LabelSelector>,
        storage_class_name: Option<String>,
        volume_attributes_class_name: String,
        volume_mode: String,
        volume_name: String,
    }
    Phase { phase: String, }
    Toleration { key: String, operator: Option<String>, value: String, effect: String, toleration_seconds: Option<i64>, }
    PodStatus {
        phase: String,
        start_time: Option<Timestamp>,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        nominated_node_name: String,
        resize: String,
        resources: Option<Requirements>,
        allocated_resources: Resources,
    }
    ContainerStatus { name: String, resources: Option<Requirements>, allocated_resources: Resources, state: ContainerState, }
    ContainerState { terminated: Termination, }
    Termination { finished_at: Option<Timestamp>, }

    Affinity { node_affinity: NodeAffinity, pod_affinity: PodRules, pod_anti_affinity: PodRules, }
    NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Option<NodeTerms>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")] preferred: Vec<Preference>,
    }
    NodeTerms { node_selector_terms: Vec<NodeTerm>, }
    NodeTerm { match_expressions: Vec<Expression>, match_fields: Vec<Expression>, }
    Expression { key: String, operator: String, values: Vec<String>, }
    Preference { weight: i32, preference: NodeTerm, }
    PodRules {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")] preferred: Vec<PodPreference>,
    }
    PodPreference { weight: i32, pod_affinity_term: PodTerm, }
    PodTerm {
        topology_key: String,
        label_selector: Option<LabelSelector>,
        namespaces: Vec<String>,
        namespace_selector: Option<LabelSelector>,
        match_label_keys: Vec<String>,
        mismatch_label_keys: Vec<String>,
    }
    LabelSelector { match_labels: Labels, match_expressions: Vec<Expression>, }
    Spread {
        topology_key: String,
        max_skew: u32,
        min_domains: Option<u32>,
        when_unsatisfiable: String,
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<String>,
        node_affinity_policy: String,
        node_taints_policy: String,
    }

    Controller { metadata: Metadata, spec: ControllerSpec, status: ControllerStatus, }
    ControllerSpec {
        replicas: Option<u32>,
        parallelism: Option<u32>,
        completions: Option<u32>,
        suspend: bool,
        managed_by: String,
        pod_replacement_policy: String,
        pod_failure_policy: Option<IgnoredAny>,
        ordinals: Ordinals,
        strategy: Strategy,
        update_strategy: Strategy,
        template: Option<Pod>,
        volume_claim_templates: Vec<Claim>,
    }
    Ordinals { start: u32, }
    Strategy { r#type: String, rolling_update: RollingUpdate, }
    RollingUpdate { max_surge: Option<String>, }
    ControllerStatus { succeeded: u32, conditions: Vec<Condition>, }
    PriorityClass { metadata: Metadata, value: i32, global_default: bool, preemption_policy: Option<String>, }
}

impl Metadata {
    pub fn namespace(&self) -> &str {
        if self.namespace.is_empty() { "default" } else { &self.namespace }
    }

    pub fn full_name(&self) -> Result<String, String> {
        match [&self.name, &self.generate_name].into_iter().find(|name| !name.is_empty()) {
            Some(name) => Ok(format!("{}/{name}", self.namespace())),
            None => Err("it has no metadata.name".to_owned()),
        }
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

impl PodStatus {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.holds(name))
    }

    /// Whether the node has refused a resize for good. Before 1.33 that was a field of its own.
    pub fn cannot_resize(&self) -> bool {
        let mut pending =
            self.conditions.iter().filter(|condition| condition.r#type == "PodResizePending");
        self.resize == "Infeasible" || pending.any(|condition| condition.reason == "Infeasible")
    }
}

impl Condition {
    pub fn holds(&self, name: &str) -> bool {
        self.r#type == name && self.status == "True"
    }
}
