//! Workloads and running replicas from other schedulers. What they amount to is known only once
//! every file has been read, since a controller, its replicas and their nodes may each be in
//! another.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use billet_engine::spec::{AllocationSpec, AntiAffinity, FleetSpec, WorkloadSpec};
use billet_engine::wording::{counted, some_of};
use billet_engine::{Section, Timestamp};

/// A label that holds the id by which replicas may name a node.
pub(crate) const NODE_ID: &str = "node_id";

pub(crate) struct Import {
    pub system: &'static str,
    /// Such as `Deployment`. It tells apart two things of one name.
    pub kind: String,
    pub spec: WorkloadSpec,
    pub role: Role,
    /// What affects its placement, and is not modelled.
    pub gaps: Vec<String>,
}

pub(crate) enum Role {
    /// It wants replicas.
    Controller,
    /// One replica, of the controller that its class names, if it has an `owner`.
    Replica { owner: Option<String>, seat: Option<Seat> },
}

pub(crate) struct Seat {
    pub node: String,
    pub node_id: Option<String>,
    pub since: Option<Timestamp>,
}

/// `At` is where each came from.
pub(crate) struct Imports<At> {
    pub all: Vec<(At, Import)>,
}

impl<At> Default for Imports<At> {
    fn default() -> Self {
        Self { all: Vec::new() }
    }
}

/// What imports add to a fleet.
pub(crate) struct Resolved<At> {
    pub spec: FleetSpec,
    pub origins: Vec<(Section, At)>,
    pub warnings: Vec<String>,
}

/// A replica that another system has placed, and that only it may move.
pub(crate) fn mirrored(spec: WorkloadSpec, system: &str) -> WorkloadSpec {
    let (affinities, spread, wants) = Default::default();
    WorkloadSpec {
        source: Some(system.to_owned()),
        count: None,
        policy: None,
        affinities,
        spread,
        wants,
        ..spec
    }
}

impl<At: Clone> Imports<At> {
    pub fn resolve(self, resolver: &mut Resolver<At>) {
        let mut all = self.all;
        // So that the result does not depend on the order of the files.
        all.sort_by(|(_, a), (_, b)| {
            let key = |it: &Import| matches!(it.role, Role::Replica { .. });
            (key(a), &a.spec.name, &a.kind).cmp(&(key(b), &b.spec.name, &b.kind))
        });
        for (at, import) in all {
            resolver.add(at, import);
        }
    }
}

/// Gathers the workloads and allocations that imports amount to, and the warnings about them.
pub(crate) struct Resolver<'a, At> {
    out: Resolved<At>,
    nodes: HashSet<&'a str>,
    ids: HashMap<&'a str, &'a str>,
    /// The kind that first took each name.
    kinds: HashMap<String, String>,
    /// By kind and name, the place among the workloads.
    controllers: HashMap<(String, String), usize>,
    /// Each remark, and the names that it is about.
    notes: BTreeMap<String, BTreeSet<String>>,
}

impl<'a, At: Clone> Resolver<'a, At> {
    /// `fleet` has everything else that was read.
    pub fn new(fleet: &'a FleetSpec) -> Self {
        Self {
            out: Resolved { spec: FleetSpec::default(), origins: Vec::new(), warnings: Vec::new() },
            nodes: fleet.nodes.iter().map(|node| node.name.as_str()).collect(),
            ids: fleet
                .nodes
                .iter()
                .filter_map(|node| Some((node.labels.get(NODE_ID)?.as_str(), node.name.as_str())))
                .collect(),
            kinds: HashMap::new(),
            controllers: HashMap::new(),
            notes: BTreeMap::new(),
        }
    }

    /// Whether the files have the node that the replica `name` runs on. If not, it notes that.
    pub fn has_node_for(&mut self, node: &str, name: &str) -> bool {
        let is_known = self.nodes.contains(node);
        if !is_known {
            self.note("left out, since the node is in none of the files".into(), name);
        }
        is_known
    }

    pub fn allocate(&mut self, at: At, allocation: AllocationSpec) {
        self.out.spec.allocations.push(allocation);
        self.out.origins.push((Section::Allocations, at));
    }

    pub fn note_gap(&mut self, gap: &str, name: &str) {
        self.note(format!("{gap} is not modelled"), name);
    }

    pub fn note(&mut self, remark: String, name: &str) {
        self.notes.entry(remark).or_default().insert(name.to_owned());
    }

    fn add(&mut self, at: At, Import { system, kind, mut spec, role, gaps }: Import) {
        let Role::Replica { owner, seat } = role else {
            self.controllers
                .insert((kind.clone(), spec.name.clone()), self.out.spec.workloads.len());
            _ = self.declare(at, &kind, spec, gaps);
            return;
        };
        let controller =
            owner.and_then(|kind| self.controllers.get(&(kind, spec.class().to_owned())).copied());
        let Some(Seat { node, node_id, since }) = seat else {
            // Its controller's count covers it.
            if controller.is_none() {
                self.declare(at, &kind, spec, gaps);
            }
            return;
        };
        let node = node_id
            .and_then(|id| self.ids.get(id.as_str()).map(|&name| name.to_owned()))
            .unwrap_or(node);
        if !self.has_node_for(&node, &spec.name) {
            return;
        }
        let workload = match controller.map(|place| &mut self.out.spec.workloads[place]) {
            Some(controller) if controller.requests == spec.requests => controller.name.clone(),
            controller => {
                if let Some(controller) = controller {
                    controller.count = controller.count.map(|count| count.saturating_sub(1));
                    if controller.follows_nodes()
                        && !controller.anti_affinity.contains(&AntiAffinity::default())
                    {
                        controller.anti_affinity.push(AntiAffinity::default());
                    }
                    let name = controller.name.clone();
                    self.note("running replicas request other amounts; they stay, and count towards the total".into(), &name);
                }
                spec = mirrored(spec, system);
                self.declare(at.clone(), &kind, spec, Vec::new())
            }
        };
        let allocation =
            AllocationSpec { workload, node, placed_at: since, ..AllocationSpec::default() };
        self.allocate(at, allocation);
    }

    /// Returns its name.
    pub fn declare(
        &mut self,
        at: At,
        kind: &str,
        mut spec: WorkloadSpec,
        gaps: Vec<String>,
    ) -> String {
        if self.kinds.entry(spec.name.clone()).or_insert_with(|| kind.to_owned()) != kind {
            spec.class = Some(spec.class().to_owned());
            spec.name = format!("{} ({kind})", spec.name);
        }
        for gap in gaps {
            self.note_gap(&gap, &spec.name);
        }
        self.out.origins.push((Section::Workloads, at));
        self.out.spec.workloads.push_mut(spec).name.clone()
    }

    pub fn finish(mut self, fleet: &FleetSpec) -> Resolved<At> {
        for (remark, names) in &self.notes {
            self.out
                .warnings
                .push(format!("{}: {remark}", some_of(names.iter().take(5), names.len())));
        }
        let workloads = || fleet.workloads.iter().chain(&self.out.spec.workloads);
        let mixes =
            [("cpu", "cpu_mhz"), ("cpu_mhz", "cpu")].into_iter().find_map(|(asked, had)| {
                let user = workloads().find(|spec| !spec.request(asked).is_zero())?;
                let nodes = fleet.nodes.iter().filter(|node| {
                    node.capacity.contains_key(had) && !node.capacity.contains_key(asked)
                });
                Some((user, asked, nodes.count(), had)).filter(|&(_, _, nodes, _)| nodes > 0)
            });
        let warning = mixes.map(|(user, asked, nodes, had)| {
            let name = &user.name;
            let nodes = counted(nodes, "node");
            format!("workload {name:?} requests {asked}, and {nodes} declare {had}; cores and Nomad's MHz are never converted")
        });
        self.out.warnings.extend(warning);
        self.out
    }
}

/// Another system's label, as a constraint must name it.
pub(crate) fn label_attribute(key: &str) -> String {
    if key.starts_with("node.") { format!("node.label.{key}") } else { key.to_owned() }
}
