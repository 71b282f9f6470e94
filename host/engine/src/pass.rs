//! A placement pass: gives each workload, in order, the replicas that it lacks.

use std::cmp::Reverse;
use std::str::FromStr;
use std::sync::Arc;

use crate::answer::{Answer, Placement, PolicyId, Rejection, Removal, Unplaced};
use crate::decision::{Decision, Panel, Request};
use crate::fleet::{NodeId, Workload};
use crate::policy::Policy;
use crate::scene::Scene;
use crate::spec::{AllocationSpec, Kind, WorkloadSpec};
use crate::{Change, Fleet, Timestamp, report, warnings};

/// How many candidates each placement shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Explain {
    Best(usize),
    /// Every candidate, and every refused node's verdict.
    All,
}

impl Explain {
    fn count(self) -> usize {
        match self {
            Self::Best(count) => count,
            Self::All => usize::MAX,
        }
    }
}

impl Default for Explain {
    fn default() -> Self {
        Self::Best(5)
    }
}

impl FromStr for Explain {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "all" => Ok(Self::All),
            _ => {
                text.parse().map(Self::Best).map_err(|_| "expected a number or \"all\"".to_owned())
            }
        }
    }
}

/// Places replicas on a fleet by one policy, at one moment, and writes up the answer.
pub struct Placer<'a> {
    pub(crate) fleet: &'a mut Fleet,
    pub(crate) panel: Panel<'a>,
    pub(crate) now: Timestamp,
    explain: Explain,
    progress: Option<&'a mut dyn FnMut()>,
    answer: Answer,
    /// Each workload that had its turn, and why it is not whole.
    served: Vec<(Arc<WorkloadSpec>, Option<Arc<str>>)>,
}

/// What came of one decision.
enum Outcome {
    /// The nodes that each get a replica. Their placements lack only a number and devices.
    Won(Vec<(NodeId, Placement)>),
    Lost(Unplaced),
}

impl<'a> Placer<'a> {
    pub fn new(fleet: &'a mut Fleet, policy: &'a Policy, now: Timestamp) -> Self {
        let id = PolicyId { name: policy.name.clone(), digest: policy.digest.clone() };
        let answer = Answer { policy: id, ..Answer::default() };
        let panel = Panel::new(policy);
        Self {
            fleet,
            panel,
            now,
            explain: Explain::default(),
            progress: None,
            answer,
            served: Vec::new(),
        }
    }

    pub fn explaining(self, explain: Explain) -> Self {
        Self { explain, ..self }
    }

    /// `progress` is called for each replica that is placed or given up on.
    pub fn reporting(self, progress: &'a mut dyn FnMut()) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// The whole pass, over every workload.
    pub fn place_all(self) -> Answer {
        let overbooked = warnings::about_capacity(self.fleet);
        let workloads = self.fleet.workloads().all().map(|it| it.spec.clone()).collect();
        let mut answer = self.run(workloads);
        answer.warnings.extend(overbooked);
        answer
    }

    /// A pass over the named workloads alone. Names that the fleet lacks are passed over.
    pub fn place<'n>(self, names: impl IntoIterator<Item = &'n str>) -> Answer {
        let found = names.into_iter().filter_map(|name| self.fleet.workloads().get(name));
        let workloads = found.map(|it| it.spec.clone()).collect();
        self.run(workloads)
    }

    fn run(mut self, workloads: Vec<Arc<WorkloadSpec>>) -> Answer {
        for workload in self.line_up(workloads) {
            self.fill(&workload);
        }
        let Self { fleet, panel, now, mut answer, served, .. } = self;
        let scene = Scene { fleet, now, max_metric_age: &panel.policy.max_metric_age };
        for (spec, shortfall) in &served {
            let workload = fleet.workloads().get(&spec.name);
            answer.workloads.extend(workload.map(|it| report::on(fleet, it, shortfall.as_deref())));
        }
        let mut warnings =
            warnings::about(scene, panel.policy, served.iter().map(|(spec, _)| &**spec), &answer);
        warnings.append(&mut answer.warnings);
        Answer { warnings, faults: panel.faults, ..answer }
    }

    /// Orders the workloads, and frees the room of their surplus replicas before anything is placed.
    pub(crate) fn line_up(
        &mut self,
        mut workloads: Vec<Arc<WorkloadSpec>>,
    ) -> Vec<Arc<WorkloadSpec>> {
        workloads.sort_by(|a, b| {
            (Reverse(a.priority()), &a.name).cmp(&(Reverse(b.priority()), &b.name))
        });
        workloads.dedup_by(|a, b| a.name == b.name);
        for spec in &workloads {
            let Some(count) = spec.count() else { continue };
            let surplus =
                self.workload(spec).replicas.get(count as usize..).unwrap_or_default().to_vec();
            for (replica, node) in surplus.into_iter().rev() {
                let (workload, node) = (spec.name.clone(), self.fleet.name(node).to_owned());
                self.commit(Change::Release { workload: workload.clone(), replica });
                let reason = format!("the count is {count}");
                self.answer.removed.push(Removal { workload, replica, node, reason });
            }
        }
        workloads
    }

    pub(crate) fn workload(&self, spec: &WorkloadSpec) -> &Workload {
        self.fleet.workloads().get(&spec.name).expect("a pass removes no workload")
    }

    pub(crate) fn request(&self, spec: &WorkloadSpec) -> Request {
        let max_metric_age = &self.panel.policy.max_metric_age;
        Request::new(
            Scene { fleet: self.fleet, now: self.now, max_metric_age },
            self.workload(spec),
        )
    }

    /// Makes the decision about the request's next replica, and lets `read` look at it.
    pub(crate) fn decide<T>(
        &mut self,
        request: &Request,
        read: impl FnOnce(&Decision, &mut Panel) -> T,
    ) -> T {
        let max_metric_age = &self.panel.policy.max_metric_age;
        let scene = Scene { fleet: self.fleet, now: self.now, max_metric_age };
        read(&Decision::make(scene, request, &mut self.panel), &mut self.panel)
    }

    pub(crate) fn fill(&mut self, spec: &Arc<WorkloadSpec>) {
        let mut shortfall = None;
        if self.workload(spec).missing() != Some(0) {
            let mut request = self.request(spec);
            while shortfall.is_none() && self.workload(spec).missing() != Some(0) {
                let explain = self.explain;
                match self.decide(&request, |decision, panel| Outcome::of(decision, panel, explain))
                {
                    Outcome::Won(winners) => {
                        for (node, placement) in winners {
                            let AllocationSpec { replica, devices, .. } =
                                self.allocate(&mut request, node);
                            let replica = replica.unwrap_or_default();
                            self.answer.placements.push(Placement {
                                replica,
                                devices,
                                ..placement
                            });
                            self.tick();
                        }
                    }
                    Outcome::Lost(unplaced) => shortfall = Some(self.give_up(spec, unplaced)),
                }
            }
        }
        self.served.push((spec.clone(), shortfall.flatten()));
    }

    /// Puts the request's next replica on `node`.
    pub(crate) fn allocate(&mut self, request: &mut Request, node: NodeId) -> AllocationSpec {
        let allocation = AllocationSpec {
            workload: request.workload.name.clone(),
            replica: self.workload(&request.workload).free_numbers().next(),
            node: self.fleet.name(node).to_owned(),
            devices: self.fleet.node(node).ledger.pick_devices(&request.workload),
            placed_at: Some(self.now),
        };
        self.commit(Change::Allocate(allocation.clone()));
        request.placed(node);
        allocation
    }

    /// Reports every replica that is still missing, since the same decision awaits them all.
    /// Returns why the workload is not whole, if it is not.
    fn give_up(&mut self, spec: &WorkloadSpec, mut unplaced: Unplaced) -> Option<Arc<str>> {
        let workload = self.workload(spec);
        let missing = match workload.missing() {
            Some(missing) => missing,
            None if unplaced.failed_by.is_some() => 1,
            // A system workload ends by running out of nodes.
            None => {
                let (warning, nowhere) =
                    (warnings::about_system(workload, &unplaced), workload.replicas.is_empty());
                self.answer.warnings.extend(warning);
                return nowhere.then_some(unplaced.reason);
            }
        };
        for replica in workload.free_numbers().take(missing).collect::<Vec<_>>() {
            let verdicts = std::mem::take(&mut unplaced.verdicts);
            self.answer.unplaced.push(Unplaced { replica, verdicts, ..unplaced.clone() });
            self.tick();
        }
        Some(unplaced.reason)
    }

    pub(crate) fn commit(&mut self, change: Change) {
        self.fleet
            .apply(change, self.now)
            .expect("a pass makes only changes that the fleet accepts");
    }

    fn tick(&mut self) {
        self.progress.iter_mut().for_each(|progress| progress());
    }
}

impl Outcome {
    fn of(decision: &Decision, panel: &mut Panel, explain: Explain) -> Self {
        let workload = &decision.request.workload;
        let rejected: Arc<[Rejection]> = decision.rejected.as_slice().into();
        let mut verdicts =
            if explain == Explain::All { decision.verdicts(panel) } else { Vec::new() };
        let feasible = decision.feasible().count();
        if feasible == 0 {
            return Self::Lost(Unplaced {
                workload: workload.name.clone(),
                replica: 0,
                reason: decision.why_unplaced().into(),
                rejected,
                failed_by: decision.failure.as_ref().map(|(scorer, _)| scorer.name.clone()),
                verdicts,
            });
        }
        let mut placement = |row: usize, candidates| {
            let placement = Placement {
                workload: workload.name.clone(),
                replica: 0,
                node: decision.name(row).to_owned(),
                total: decision.totals[row],
                devices: Default::default(),
                feasible,
                candidates,
                rejected: rejected.clone(),
                skipped: decision.skipped_names(),
                verdicts: std::mem::take(&mut verdicts),
            };
            (decision.candidates[row], placement)
        };

        // Where no node's replica bears on another node, one decision places a whole system workload.
        if workload.kind == Kind::System && !decision.request.filters.couple_nodes() {
            let mut rows: Vec<usize> = decision.feasible().collect();
            rows.sort_by_cached_key(|&row| decision.name(row));
            let shown = if explain.count() == 0 { &[] } else { rows.as_slice() };
            let mut own = decision.explain(shown, panel).into_iter();
            return Self::Won(
                rows.iter().map(|&row| placement(row, own.next().into_iter().collect())).collect(),
            );
        }
        let best = decision.best(explain.count().max(1));
        let shown = &best[..best.len().min(explain.count())];
        Self::Won(vec![placement(best[0], decision.explain(shown, panel))])
    }
}

impl Fleet {
    /// How many replicas a pass would decide, counting a system workload as one per node.
    pub fn missing_replicas(&self) -> usize {
        let missing = |it: &Workload| {
            it.missing().unwrap_or(self.node_count().saturating_sub(it.replicas.len()))
        };
        self.workloads().all().map(missing).sum()
    }
}
