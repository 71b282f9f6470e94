//! The headers that Billet knows, and what each means in a table of nodes, workloads or
//! allocations.

use billet_engine::wording::nearest;

/// What the rows of a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Nodes,
    Workloads,
    Allocations,
    /// A workload, such as a VM, together with the node that it runs on.
    Running,
}

/// How the cells of one column are read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Meaning {
    /// A field of the file format that holds one value.
    Field(&'static str),
    /// A field that holds a list of names.
    Names(&'static str),
    /// One key of a field that is a mapping. A unit in the header, such as `_mib`, gives the
    /// suffix.
    Keyed {
        field: &'static str,
        key: String,
        suffix: &'static str,
    },
    /// A label whose values are numbers with a decimal comma.
    DecimalLabel(String),
    /// A node's status, in any of the words that inventories have for it.
    Status,
    /// A yes or a no, for whether a node has this status.
    HasStatus(&'static str),
    /// The node that the row's workload runs on.
    Host,
    Labels,
    Taints,
    Tolerations,
    Constraints,
    Spread,
    /// The openb trace: how many GPUs, thousandths of each, and the models allowed.
    GpuCount,
    GpuMilli,
    GpuModels,
    Unused,
}

/// The headers that a column of names may have, in order of preference.
pub(super) const NAME_HEADERS: [&str; 8] =
    ["workload", "name", "node", "node_name", "workload_name", "hostname", "host", "sn"];
/// The headers that name a virtual machine.
pub(super) const VM_HEADERS: [&str; 4] = ["vm", "vm_name", "vmname", "virtual_machine"];
/// The headers that name the host of a virtual machine.
pub(super) const HOST_HEADERS: [&str; 8] =
    ["node", "host", "node_name", "vmhost", "vm_host", "esx_host", "esxi_host", "hypervisor"];
const NODE_FIELDS: [&str; 3] = ["status_since", "eligible", "metrics_at"];
const WORKLOAD_FIELDS: [&str; 13] = [
    "count",
    "priority",
    "queue",
    "kind",
    "class",
    "job",
    "duration",
    "gang",
    "colocate_with",
    "replace_after",
    "disruption_limit",
    "policy",
    "ttl",
];
pub(super) const ALLOCATION_FIELDS: [&str; 4] = ["workload", "replica", "node", "placed_at"];
const RESOURCES: [(&str, &str); 12] = [
    ("cpu", "cpu"),
    ("cpus", "cpu"),
    ("vcpu", "cpu"),
    ("vcpus", "cpu"),
    ("cores", "cpu"),
    ("cpu_cores", "cpu"),
    ("memory", "memory"),
    ("mem", "memory"),
    ("ram", "memory"),
    ("disk", "disk"),
    ("gpu", "gpu"),
    ("gpus", "gpu"),
];
const METRICS: [(&str, &str); 4] =
    [("cpu_load", "cpu_load"), ("temp", "temp"), ("temp_c", "temp"), ("temperature", "temp")];
const UNITS: [(&str, &str); 10] = [
    ("milli", "m"),
    ("bytes", ""),
    ("kib", "KiB"),
    ("mib", "MiB"),
    ("gib", "GiB"),
    ("tib", "TiB"),
    ("kb", "KB"),
    ("mb", "MB"),
    ("gb", "GB"),
    ("tb", "TB"),
];
const NODE_PREFIXES: [(&str, &str); 13] = [
    ("power", "power"),
    ("thermal", "thermal"),
    ("capacity", "capacity"),
    ("reserved", "reserved"),
    ("overcommit", "overcommit"),
    ("device", "devices"),
    ("devices", "devices"),
    ("metric", "metrics"),
    ("metrics", "metrics"),
    ("set", "sets"),
    ("sets", "sets"),
    ("label", "labels"),
    ("labels", "labels"),
];
const WORKLOAD_PREFIXES: [(&str, &str); 5] = [
    ("request", "requests"),
    ("requests", "requests"),
    ("wants", "wants"),
    ("label", "labels"),
    ("labels", "labels"),
];

/// `Memory (GiB)` and `memory_gib` are one header.
pub(crate) fn normalised(header: &str) -> String {
    let words = header.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

fn lookup(table: &[(&str, &'static str)], word: &str) -> Option<&'static str> {
    table.iter().find(|(known, _)| *known == word).map(|&(_, found)| found)
}

fn among(fields: &[&'static str], word: &str) -> Option<Meaning> {
    fields.iter().find(|&&field| field == word).map(|field| Meaning::Field(field))
}

pub(super) fn keyed(field: &'static str, key: &str) -> Meaning {
    Meaning::Keyed { field, key: key.to_owned(), suffix: "" }
}

fn prefixed(prefixes: &[(&str, &'static str)], header: &str) -> Option<Meaning> {
    let (prefix, key) = header.split_once('.')?;
    let field = lookup(prefixes, &prefix.to_lowercase())?;
    match field {
        "labels" => Some(keyed(field, key)),
        "power" | "thermal" => Some(keyed(field, &normalised(key))),
        _ => {
            // Keys are kept as typed, but for the ones that built-in plugins read.
            let builtin = ["cpu", "memory", "disk", "gpu", "cpu_load", "temp"];
            let known = builtin.into_iter().find(|known| known.eq_ignore_ascii_case(key));
            Some(keyed(field, known.unwrap_or(key)))
        }
    }
}

fn resource(subject: Subject, word: &str) -> Option<Meaning> {
    let with_unit = || {
        word.rsplit_once('_')
            .and_then(|(stem, unit)| Some((lookup(&RESOURCES, stem)?, lookup(&UNITS, unit)?)))
    };
    let (key, suffix) = lookup(&RESOURCES, word).map(|key| (key, "")).or_else(with_unit)?;
    let field = match (subject, key, suffix) {
        (Subject::Nodes, "gpu", "") => "devices",
        (_, "gpu", unit) if !unit.is_empty() => return None,
        (Subject::Nodes, ..) => "capacity",
        _ => "requests",
    };
    Some(Meaning::Keyed { field, key: key.to_owned(), suffix })
}

/// What a header means in a table of `subject`, if it is more than a label's name.
pub(super) fn known(subject: Subject, header: &str) -> Option<Meaning> {
    let word = normalised(header);
    match (subject, word.as_str()) {
        (_, "") => Some(Meaning::Unused),
        (Subject::Allocations, word) => among(&ALLOCATION_FIELDS, word),
        (_, "labels") => Some(Meaning::Labels),
        (Subject::Nodes, "status") => Some(Meaning::Status),
        (Subject::Nodes, "status_draining") => Some(Meaning::HasStatus("draining")),
        (Subject::Nodes, "status_down") => Some(Meaning::HasStatus("down")),
        (Subject::Running, "replica" | "placed_at") => among(&ALLOCATION_FIELDS, &word),
        (Subject::Nodes, "taints") => Some(Meaning::Taints),
        (Subject::Nodes, word) => prefixed(&NODE_PREFIXES, header)
            .or_else(|| among(&NODE_FIELDS, word))
            .or_else(|| lookup(&METRICS, word).map(|metric| keyed("metrics", metric)))
            .or_else(|| resource(subject, word)),
        (_, "replicas") => Some(Meaning::Field("count")),
        (_, "at") => Some(Meaning::Names("at")),
        (_, "tasks") => Some(Meaning::Names("tasks")),
        (_, "tolerations") => Some(Meaning::Tolerations),
        (_, "constraints") => Some(Meaning::Constraints),
        (_, "spread") => Some(Meaning::Spread),
        (_, "num_gpu") => Some(Meaning::GpuCount),
        (_, "gpu_milli") => Some(Meaning::GpuMilli),
        (_, "gpu_spec") => Some(Meaning::GpuModels),
        (_, "pod_phase" | "creation_time" | "deletion_time" | "scheduled_time") => {
            Some(Meaning::Unused)
        }
        (_, word) => prefixed(&WORKLOAD_PREFIXES, header)
            .or_else(|| among(&WORKLOAD_FIELDS, word))
            .or_else(|| resource(subject, word)),
    }
}

/// The fields of a workload that no column can give.
const BEYOND_TABLES: [&str; 8] = [
    "affinities",
    "affinity_to",
    "anti_affinity",
    "within",
    "requests",
    "shared",
    "standby",
    "node",
];

/// A warning for a column that becomes a label, but looks as if it was meant for more.
pub(super) fn doubt(subject: Subject, header: &str, word: &str) -> Option<String> {
    let own: &[&str] = match subject {
        Subject::Nodes => &["cpu_load", "temp", "status", "eligible", "taints"],
        _ => &["count", "priority", "queue", "duration", "constraints", "tolerations"],
    };
    let options = own.iter().copied().chain(["cpu", "memory", "disk"]);
    let meant =
        nearest(word, options.filter(|option| option.len() > 4 || option.len() != word.len()));
    let stem = word
        .split('_')
        .next()
        .and_then(|stem| lookup(&RESOURCES, stem))
        .filter(|&resource| resource == "memory");
    let unread = subject == Subject::Workloads && BEYOND_TABLES.contains(&word);
    let advice = match meant.or(stem) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None if unread => "that field needs YAML or JSON.".to_owned(),
        None => return None,
    };
    Some(format!(
        "column {header:?} is read as a label; {advice} Call it label.{header} to keep it as one"
    ))
}
