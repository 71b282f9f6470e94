//! Random histories: some nodes, then joins, failures, drains, heat, requests and outcomes.
//!
//! A step means something in any fleet, and has its own time and names. So any step can be left
//! out, which is how a history shrinks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use billet_engine::plan::Objective;
use billet_engine::spec::{AllocationSpec, Kind, NodeSpec, Run, Status, WorkloadSpec};
use billet_engine::{Change, ScheduledFleet, Timestamp};
use fastrand::Rng;
use proptest::prelude::{Just, Strategy, any, prop_oneof};
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use proptest::{bool, collection, option, sample};

use crate::specs::{self, TEMPERATURES};

const MOST_NODES: usize = 7;
const MOST_WORKLOADS: usize = 9;

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_unix_ms((1_800_000_000 + seconds) * 1000)
}

/// A starting world, and what happens to it.
#[derive(Clone, Debug)]
pub struct History {
    pub preemption: bool,
    pub nodes: Vec<NodeSpec>,
    pub steps: Vec<Step>,
}

/// What happens between two passes, in the order of the fields.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its place in the history before any shrinking.
    pub number: i64,
    pub rebalance: Option<Objective>,
    event: Option<(Event, Pick)>,
    temperature: Option<(f64, Pick)>,
    request: Option<Request>,
    /// Draws the specs of the nodes and workloads that the step makes.
    seed: u64,
}

/// A change to the fleet that no pass made. If it has nothing to act on, a workload is added.
#[derive(Clone, Copy, Debug)]
enum Event {
    AddWorkload,
    /// In a full fleet, a node becomes ready instead.
    AddNode,
    SetStatus(Status),
    ReplaceNode,
    RemoveNode,
    Scale(u32),
    RemoveWorkload,
    EndMove {
        success: bool,
    },
    EndRun {
        success: bool,
    },
}

/// A declaration of an old workload at another size, and perhaps of a new one.
#[derive(Clone, Copy, Debug)]
struct Request {
    resized: Pick,
    adds_workload: bool,
    whole_only: bool,
}

/// A choice among whatever the fleet has by then. It goes by a hash of the names and not by
/// position, so it stays the same when shrinking takes the other options away.
#[derive(Clone, Copy, Debug)]
pub struct Pick(pub u64);

impl Pick {
    fn rank(self, name: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.0, name).hash(&mut hasher);
        hasher.finish()
    }

    pub fn node(self, fleet: &ScheduledFleet) -> Option<NodeSpec> {
        fleet.node_spec(fleet.node_names().min_by_key(|name| self.rank(name))?)
    }

    pub fn workload(self, fleet: &ScheduledFleet) -> Option<WorkloadSpec> {
        let spec = fleet.workload_specs().min_by_key(|spec| self.rank(&spec.name))?;
        fleet.workload_record(&spec.name)
    }

    fn replica(self, among: impl Iterator<Item = AllocationSpec>) -> Option<AllocationSpec> {
        among.min_by_key(|allocation| self.rank((&allocation.workload, allocation.replica)))
    }
}

/// The history of a seed, which can be shrunk, and a runner to do that with.
pub fn generate(seed: u64, steps: usize) -> (TestRunner, impl ValueTree<Value = History>) {
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 10_000,
        ..Config::default()
    });
    let history = histories(steps).new_tree(&mut runner).unwrap();
    (runner, history)
}

fn histories(length: usize) -> impl Strategy<Value = History> {
    let node = any::<u64>().no_shrink();
    let steps: Vec<_> = (0..length as i64).map(steps).collect();
    // A mask starts by keeping every step, and shrinks to drop them one by one. There are several,
    // since dropping a late step can free an early one.
    let masks = || vec![vec![bool::weighted(1.0); length]; 2];
    (masks(), collection::vec(node, 0..3), any::<bool>(), steps, masks()).prop_map(
        |(first_masks, node_seeds, preemption, mut steps, last_masks)| {
            for mask in first_masks.iter().chain(&last_masks) {
                steps.retain(|step| mask[step.number as usize]);
            }
            let node = |seed| specs::node(&mut Rng::with_seed(seed), format!("m{}", seed as u32));
            History { preemption, nodes: node_seeds.into_iter().map(node).collect(), steps }
        },
    )
}

fn steps(number: i64) -> impl Strategy<Value = Step> {
    let pick = || any::<u64>().no_shrink().prop_map(Pick);
    let status = sample::select(&[Status::Ready, Status::Down, Status::Draining][..]);
    let event = prop_oneof![
        4 => Just(Event::AddWorkload),
        3 => Just(Event::AddNode),
        3 => status.prop_map(Event::SetStatus),
        1 => Just(Event::ReplaceNode),
        1 => Just(Event::RemoveNode),
        2 => (0..5_u32).prop_map(Event::Scale),
        2 => Just(Event::RemoveWorkload),
        2 => bool::weighted(0.75).prop_map(|success| Event::EndMove { success }),
        2 => any::<bool>().prop_map(|success| Event::EndRun { success }),
    ];
    let request = (pick(), any::<bool>(), bool::weighted(0.25)).prop_map(
        |(resized, adds_workload, whole_only)| Request { resized, adds_workload, whole_only },
    );
    let parts = (
        option::weighted(0.1, sample::select(&[Objective::Policy, Objective::Balance][..])),
        option::weighted(0.99, (event, pick())),
        option::weighted(0.2, (sample::select(&TEMPERATURES[..]), pick())),
        option::weighted(0.25, request),
        any::<u64>().no_shrink(),
    );
    parts.prop_map(move |(rebalance, event, temperature, request, seed)| Step {
        number,
        rebalance,
        event,
        temperature,
        request,
        seed,
    })
}

impl Step {
    pub fn now(&self) -> Timestamp {
        at(self.number * 25)
    }

    pub fn rng(&self) -> Rng {
        Rng::with_seed(self.seed)
    }

    /// What the step's event does to this fleet.
    pub fn changes(&self, fleet: &ScheduledFleet) -> Vec<Change> {
        let Some((event, pick)) = self.event else { return Vec::new() };
        self.changes_of(event, pick, fleet)
            .or_else(|| self.changes_of(Event::AddWorkload, pick, fleet))
            .unwrap_or_default()
    }

    /// `None` if the event cannot happen in this fleet.
    fn changes_of(&self, event: Event, pick: Pick, fleet: &ScheduledFleet) -> Option<Vec<Change>> {
        let rng = &mut self.rng();
        let now = self.now();
        let put = |node: NodeSpec| vec![Change::PutNode(Box::new(node))];
        let declare = |spec: WorkloadSpec| Vec::from_iter(fleet.declaration(&spec, now));
        if fleet.node_count() == 0 {
            return Some(put(specs::node(rng, format!("n{}", self.number))));
        }
        Some(match event {
            Event::AddWorkload if fleet.workload_count() >= MOST_WORKLOADS => return None,
            Event::AddWorkload => {
                let anchor = pick.workload(fleet).map(|anchor| anchor.name);
                declare(specs::workload(rng, format!("w{}", self.number), anchor))
            }
            Event::AddNode if fleet.node_count() >= MOST_NODES => {
                return self.changes_of(Event::SetStatus(Status::Ready), pick, fleet);
            }
            Event::AddNode => put(specs::node(rng, format!("n{}", self.number))),
            Event::SetStatus(status) => {
                put(NodeSpec { status: Some(status), status_since: Some(now), ..pick.node(fleet)? })
            }
            Event::ReplaceNode => {
                let old = pick.node(fleet)?;
                put(NodeSpec { devices: old.devices, ..specs::node(rng, old.name) })
            }
            Event::RemoveNode => {
                let name = pick.node(fleet)?.name;
                if fleet.allocations_on(&name).chain(fleet.standbys_on(&name)).next().is_some() {
                    return None;
                }
                vec![Change::RemoveNode(name)]
            }
            Event::Scale(count) => {
                let old = pick.workload(fleet).filter(|old| old.kind != Kind::System)?;
                declare(WorkloadSpec { count: Some(count), ..old })
            }
            Event::RemoveWorkload => vec![Change::RemoveWorkload(pick.workload(fleet)?.name)],
            Event::EndMove { success } => {
                vec![Change::EndMove(pick.replica(fleet.migrations())?.move_end(success, ""))]
            }
            Event::EndRun { success } => {
                let placed = fleet.workload_specs().flat_map(|spec| fleet.allocations(&spec.name));
                end_run(fleet, pick.replica(placed)?, success)
            }
        })
    }

    /// The node that reports a new temperature, and that temperature.
    pub fn temperature(&self, fleet: &ScheduledFleet) -> Option<(String, f64)> {
        let (degrees, pick) = self.temperature?;
        Some((pick.node(fleet)?.name, degrees))
    }

    /// The workloads of the step's request, and whether they are to be placed whole or not at all.
    /// A workload that is migrating is the first choice for resizing.
    pub fn request(&self, fleet: &ScheduledFleet) -> Option<(Vec<Arc<WorkloadSpec>>, bool)> {
        let Request { resized, adds_workload, whole_only } = self.request?;
        let rng = &mut Rng::with_seed(resized.0);
        let name = match resized.replica(fleet.migrations()) {
            Some(migrating) => Some(migrating.workload),
            None => resized.workload(fleet).map(|spec| spec.name),
        };
        let WorkloadSpec { requests, shared, .. } = specs::workload(rng, String::new(), None);
        let mut workloads = Vec::new();
        if let Some(old) = name.and_then(|name| fleet.workload_spec(&name))
            && fleet.check_anchor(old).is_ok()
        {
            workloads.push(Arc::new(WorkloadSpec { requests, shared, ..old.clone() }));
        }
        if adds_workload && fleet.workload_count() < MOST_WORKLOADS {
            workloads.push(Arc::new(specs::workload(rng, format!("r{}", self.number), None)));
        }
        Some((workloads, whole_only))
    }
}

/// What a server does when it is told that a replica has exited.
fn end_run(fleet: &ScheduledFleet, replica: AllocationSpec, success: bool) -> Vec<Change> {
    let workload = replica.workload.clone();
    let number = replica.replica.unwrap();
    let run = Run {
        class: workload.clone(),
        node: replica.node.clone(),
        success: Some(success),
        ..Run::default()
    };
    let mut changes = vec![Change::Learn(run), replica.release("")];
    if fleet.workload_spec(&workload).unwrap().kind == Kind::Batch {
        changes.push(Change::Finish { workload, replica: number, success });
    }
    changes
}
