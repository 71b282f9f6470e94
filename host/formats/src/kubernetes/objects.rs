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
        pub(super) struct $name { $($(#[$note])* pub $field: $type,)* }
    )*};
}

objects! {
    Metadata {
        name: String,
        generate_name: String,
        namespace: String,
        uid: String,
        labels: Labels,
        annotations: Annotations,
        owner_references: Vec<Owner>,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<Timestamp>,
    }
    Annotations {
        #[serde(rename = "billet/policy")] policy: Option<String>,
        #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")] deletion_cost: String,
    }
    Owner { kind: String, name: String, controller: bool, }
    Condition { r#type: String, status: String, reason: String, last_transition_time: Option<Timestamp>, }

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
    }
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
    Volume { persistent_volume_claim: Option<IgnoredAny>, ephemeral: Option<IgnoredAny>, }
    Toleration { key: String, operator: Option<String>, value: String, effect: String, toleration_seconds: Option<i64>, }
    PodStatus {
        phase: String,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        nominated_node_name: String,
        resize: String,
        resources: Option<Requirements>,
        allocated_resources: Resources,
    }
    ContainerStatus { name: String, resources: Option<Requirements>, allocated_resources: Resources, }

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
    PodPreference { pod_affinity_term: PodTerm, }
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
        volume_claim_templates: Vec<IgnoredAny>,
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
