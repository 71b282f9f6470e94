//! Every field of Kubernetes 1.37's pods, controllers and nodes. `docs/reference/kubernetes.md` has
//! the same for users.

/// The fields that one kind of mapping may have.
pub(super) struct Shape {
    /// Read in `objects.rs`, or of no bearing on placement.
    pub known: &'static [&'static str],
    /// They bear on placement, and are not read.
    pub unmodelled: &'static [&'static str],
    /// Mappings, or lists of them, whose own fields are accounted for in turn.
    pub nested: &'static [(&'static str, &'static Shape)],
}

#[rustfmt::skip]
static POD_SPEC: Shape = Shape {
    known: &[
        "activeDeadlineSeconds", "automountServiceAccountToken", "dnsConfig", "dnsPolicy",
        "enableServiceLinks", "ephemeralContainers", "evictionResponders", "hostAliases",
        "hostIPC", "hostNetwork", "hostPID", "hostUsers", "hostname", "hostnameOverride",
        "imagePullSecrets", "nodeName", "nodeSelector", "os", "overhead", "preemptionPolicy",
        "priority", "priorityClassName", "readinessGates", "restartPolicy", "runtimeClassName",
        "schedulerName", "schedulingGates", "securityContext", "serviceAccount", "serviceAccountName",
        "setHostnameAsFQDN", "shareProcessNamespace", "subdomain",
        "terminationGracePeriodSeconds",
    ],
    unmodelled: &["resourceClaims", "schedulingGroup", "workloadRef"],
    nested: &[
        ("affinity", &AFFINITY),
        ("containers", &CONTAINER),
        ("initContainers", &CONTAINER),
        ("resources", &RESOURCES),
        ("tolerations", &TOLERATION),
        ("topologySpreadConstraints", &SPREAD),
        ("volumes", &VOLUME),
    ],
};

#[rustfmt::skip]
static CONTAINER: Shape = Shape {
    known: &[
        "args", "command", "env", "envFrom", "image", "imagePullPolicy", "lifecycle",
        "livenessProbe", "name", "readinessProbe", "resizePolicy", "restartPolicy",
        "restartPolicyRules", "securityContext", "startupProbe", "stdin", "stdinOnce",
        "terminationMessagePath", "terminationMessagePolicy", "tty", "volumeDevices",
        "volumeMounts", "workingDir",
    ],
    unmodelled: &[],
    nested: &[("ports", &PORT), ("resources", &RESOURCES)],
};

#[rustfmt::skip]
static PORT: Shape = Shape {
    known: &["containerPort", "hostIP", "hostPort", "name", "protocol"],
    unmodelled: &[],
    nested: &[],
};

#[rustfmt::skip]
static RESOURCES: Shape = Shape {
    known: &["claims", "limits", "requests"],
    unmodelled: &[],
    nested: &[],
};

#[rustfmt::skip]
static TOLERATION: Shape = Shape {
    known: &["effect", "key", "operator", "tolerationSeconds", "value"],
    unmodelled: &[],
    nested: &[],
};

#[rustfmt::skip]
static SPREAD: Shape = Shape {
    known: &[
        "labelSelector", "matchLabelKeys", "maxSkew", "minDomains", "nodeAffinityPolicy",
        "nodeTaintsPolicy", "topologyKey", "whenUnsatisfiable",
    ],
    unmodelled: &[],
    nested: &[],
};

/// The disks that are not modelled count against a node's attach limit, or cannot be mounted twice.
#[rustfmt::skip]
static VOLUME: Shape = Shape {
    known: &[
        "azureFile", "cephfs", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "fc",
        "flexVolume", "flocker", "gitRepo", "glusterfs", "hostPath", "image", "name", "nfs",
        "persistentVolumeClaim", "photonPersistentDisk", "projected", "quobyte", "scaleIO",
        "secret", "storageos",
    ],
    unmodelled: &[
        "awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "iscsi",
        "portworxVolume", "rbd", "vsphereVolume",
    ],
    nested: &[],
};

#[rustfmt::skip]
static AFFINITY: Shape = Shape {
    known: &[],
    unmodelled: &[],
    nested: &[
        ("nodeAffinity", &NODE_AFFINITY),
        ("podAffinity", &POD_RULES),
        ("podAntiAffinity", &POD_RULES),
    ],
};

#[rustfmt::skip]
static NODE_AFFINITY: Shape = Shape {
    known: &[],
    unmodelled: &[],
    nested: &[
        ("requiredDuringSchedulingIgnoredDuringExecution", &NODE_TERMS),
        ("preferredDuringSchedulingIgnoredDuringExecution", &NODE_PREFERENCE),
    ],
};

#[rustfmt::skip]
static NODE_TERMS: Shape = Shape {
    known: &[],
    unmodelled: &[],
    nested: &[("nodeSelectorTerms", &NODE_TERM)],
};

#[rustfmt::skip]
static NODE_PREFERENCE: Shape = Shape {
    known: &["weight"],
    unmodelled: &[],
    nested: &[("preference", &NODE_TERM)],
};

#[rustfmt::skip]
static NODE_TERM: Shape = Shape {
    known: &["matchExpressions", "matchFields"],
    unmodelled: &[],
    nested: &[],
};

#[rustfmt::skip]
static POD_RULES: Shape = Shape {
    known: &[],
    unmodelled: &[],
    nested: &[
        ("requiredDuringSchedulingIgnoredDuringExecution", &POD_TERM),
        ("preferredDuringSchedulingIgnoredDuringExecution", &POD_PREFERENCE),
    ],
};

#[rustfmt::skip]
static POD_PREFERENCE: Shape = Shape {
    known: &["weight"],
    unmodelled: &[],
    nested: &[("podAffinityTerm", &POD_TERM)],
};

#[rustfmt::skip]
static POD_TERM: Shape = Shape {
    known: &[
        "labelSelector", "matchLabelKeys", "mismatchLabelKeys", "namespaceSelector",
        "namespaces", "topologyKey",
    ],
    unmodelled: &[],
    nested: &[],
};

#[rustfmt::skip]
static POD_STATUS: Shape = Shape {
    known: &[
        "allocatedResources", "conditions", "containerStatuses", "ephemeralContainerStatuses",
        "hostIP", "hostIPs", "initContainerStatuses", "message", "nominatedNodeName",
        "observedGeneration", "phase", "podIP", "podIPs", "qosClass", "reason", "resize",
        "resourceClaimStatuses", "resources", "startTime", "volumeHealth",
    ],
    unmodelled: &["extendedResourceClaimStatus", "nodeAllocatableResourceClaimStatuses"],
    nested: &[],
};

#[rustfmt::skip]
pub(super) static POD: Shape = Shape {
    known: &["apiVersion", "kind", "metadata"],
    unmodelled: &[],
    nested: &[("spec", &POD_SPEC), ("status", &POD_STATUS)],
};

/// The fields of all six kinds together.
#[rustfmt::skip]
static CONTROLLER_SPEC: Shape = Shape {
    known: &[
        "activeDeadlineSeconds", "backoffLimit", "backoffLimitPerIndex", "completionMode",
        "completions", "managedBy", "manualSelector", "maxFailedIndexes", "minReadySeconds",
        "ordinals", "parallelism", "paused", "persistentVolumeClaimRetentionPolicy",
        "podFailurePolicy", "podManagementPolicy", "podReplacementPolicy",
        "progressDeadlineSeconds", "replicas", "revisionHistoryLimit", "selector",
        "serviceName", "strategy", "successPolicy", "suspend", "ttlSecondsAfterFinished",
        "updateStrategy", "volumeClaimTemplates",
    ],
    unmodelled: &["scheduling"],
    nested: &[("template", &POD)],
};

#[rustfmt::skip]
pub(super) static CONTROLLER: Shape = Shape {
    known: &["apiVersion", "kind", "metadata", "status"],
    unmodelled: &[],
    nested: &[("spec", &CONTROLLER_SPEC)],
};

#[rustfmt::skip]
static NODE_SPEC: Shape = Shape {
    known: &[
        "configSource", "externalID", "podCIDR", "podCIDRs", "providerID", "unschedulable",
    ],
    unmodelled: &["podPreemptionPolicy"],
    nested: &[("taints", &TAINT)],
};

#[rustfmt::skip]
static TAINT: Shape = Shape {
    known: &["effect", "key", "timeAdded", "value"],
    unmodelled: &[],
    nested: &[],
};

#[rustfmt::skip]
static NODE_STATUS: Shape = Shape {
    known: &[
        "addresses", "allocatable", "capacity", "conditions", "config", "daemonEndpoints",
        "declaredFeatures", "features", "images", "nodeInfo", "phase", "runtimeHandlers",
        "volumesAttached", "volumesInUse",
    ],
    unmodelled: &[],
    nested: &[],
};

#[rustfmt::skip]
pub(super) static NODE: Shape = Shape {
    known: &["apiVersion", "kind", "metadata"],
    unmodelled: &[],
    nested: &[("spec", &NODE_SPEC), ("status", &NODE_STATUS)],
};
