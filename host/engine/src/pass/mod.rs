//! A placement pass: gives each workload, in order, the replicas that it lacks.

mod declare;
mod explain;
mod outcome;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

pub use explain::Explain;

use crate::answer::{Answer, Placement, Removal, Unplaced};
use crate::decision::{Decision, Panel, Request};
use crate::fleet::{NodeId, Workload};
use crate::policy::Policy;
use crate::scene::Scene;
use crate::spec::{AllocationSpec, WorkloadSpec};
use crate::{Change, Fleet, Timestamp, limits, report, warnings};
use outcome::Outcome;

/// Places replicas on a fleet at one moment, and writes up the answer.
pub struct Placer<'a> {
    pub(crate) fleet: &'a mut Fleet,
    now: Timestamp,
    /// The pass's own policy, then those that workloads may name; and which is in use.
    seats: Vec<Seat<'a>>,
    named: BTreeMap<&'a str, usize>,
    seat: usize,
    explain: Explain,
    go_on: Option<&'a mut dyn FnMut() -> bool>,
    stopped: bool,
    changes: Option<&'a mut Vec<Change>>,
    answer: Answer,
}

/// A policy, and the workloads that it has served.
struct Seat<'a> {
    panel: Panel<'a>,
    served: Vec<Arc<WorkloadSpec>>,
}

impl<'a> Placer<'a> {
    pub fn new(fleet: &'a mut Fleet, policy: &'a Policy, now: Timestamp) -> Self {
        Self {
            fleet,
            now,
            seats: vec![Seat { panel: Panel::new(policy), served: Vec::new() }],
            named: BTreeMap::new(),
            seat: 0,
            explain: Explain::default(),
            go_on: None,
            stopped: false,
            changes: None,
            answer: Answer { policy: policy.id.clone(), ..Answer::default() },
        }
    }

    pub fn explaining(self, explain: Explain) -> Self {
        Self { explain, ..self }
    }

    /// `policy` places the workloads whose `policy` is `name`.
    pub fn knowing(mut self, name: &'a str, policy: &'a Policy) -> Self {
        let known = self.seats.iter().position(|seat| seat.panel.policy.id == policy.id);
        self.named.insert(name, known.unwrap_or(self.seats.len()));
        self.seats.extend(
            known.is_none().then(|| Seat { panel: Panel::new(policy), served: Vec::new() }),
        );
        self
    }

    /// `go_on` is called for each replica that is placed or given up on. If it returns false, the
    /// pass ends after that decision, and answers for what it did.
    pub fn watched(self, go_on: &'a mut dyn FnMut() -> bool) -> Self {
        Self { go_on: Some(go_on), ..self }
    }

    /// Appends to `changes` every change that it makes to the fleet.
    pub fn recording(self, changes: &'a mut Vec<Change>) -> Self {
        Self { changes: Some(changes), ..self }
    }

    /// The whole pass, over every workload.
    pub fn place_all(self) -> Answer {
        let overbooked = self.fleet.overbooking(self.fleet.node_names());
        let workloads = self.fleet.workloads().all().map(|it| it.spec.clone()).collect();
        let mut answer = self.run(workloads);
        answer.warnings.extend(overbooked);
        answer
    }

    /// A pass over the named workloads alone.
    pub fn place<'n>(self, names: impl IntoIterator<Item = &'n str>) -> Answer {
        let workloads = self.specs(names);
        self.run(workloads)
    }

    /// Names that the fleet lacks are passed over.
    pub(crate) fn specs<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Vec<Arc<WorkloadSpec>> {
        names
            .into_iter()
            .filter_map(|name| self.fleet.workloads().get(name))
            .map(|it| it.spec.clone())
            .collect()
    }

    fn run(mut self, workloads: Vec<Arc<WorkloadSpec>>) -> Answer {
        for workload in self.line_up(workloads) {
            self.fill(&workload);
        }
        self.finish()
    }

    fn finish(self) -> Answer {
        let Self { fleet, now, seats, mut answer, .. } = self;
        let (mut warnings, mut faults) = (Vec::new(), Vec::new());
        for Seat { panel, served } in seats.into_iter().filter(|seat| !seat.served.is_empty()) {
            let scene = Scene { fleet, now, max_metric_age: &panel.policy.max_metric_age };
            let own =
                warnings::about(scene, panel.policy, served.iter().map(|spec| &**spec), &answer);
            warnings.retain(|warning| !own.contains(warning));
            warnings.extend(own);
            faults.extend(panel.faults);
        }
        warnings.append(&mut answer.warnings);
        Answer { warnings, faults, ..answer }
    }

    /// Orders the workloads, and frees the room of their surplus replicas before anything is placed.
    pub(crate) fn line_up(&mut self, workloads: Vec<Arc<WorkloadSpec>>) -> Vec<Arc<WorkloadSpec>> {
        let workloads = in_order(workloads);
        for spec in &workloads {
            let Some(count) = spec.count() else { continue };
            let surplus =
                self.workload(spec).replicas.get(count as usize..).unwrap_or_default().to_vec();
            for (replica, node) in surplus.into_iter().rev() {
                let (workload, node) = (spec.name.clone(), self.fleet.name(node).to_owned());
                self.remove(Removal {
                    workload,
                    replica,
                    node,
                    reason: format!("the count is {count}"),
                });
            }
        }
        workloads
    }

    pub(crate) fn workload(&self, spec: &WorkloadSpec) -> &Workload {
        self.fleet.workloads().get(&spec.name).expect("a pass removes no workload")
    }

    /// Takes up the policy that places `spec`.
    pub(crate) fn turn_to(&mut self, spec: &WorkloadSpec) {
        let named = spec.policy.as_deref().map(|name| self.named.get(name).copied().ok_or(name));
        self.seat = named.and_then(Result::ok).unwrap_or(0);
        if let Some(Err(name)) = named {
            let warning = format!(
                "there is no policy {name:?} here, so {:?} places the workloads that name it",
                self.answer.policy.name
            );
            self.answer.warnings.retain(|earlier| *earlier != warning);
            self.answer.warnings.push(warning);
        }
    }

    pub(crate) fn panel(&mut self) -> &mut Panel<'a> {
        &mut self.seats[self.seat].panel
    }

    fn scene<'s>(&'s self, fleet: &'s Fleet) -> Scene<'s> {
        Scene {
            fleet,
            now: self.now,
            max_metric_age: &self.seats[self.seat].panel.policy.max_metric_age,
        }
    }

    pub(crate) fn request(&self, spec: &WorkloadSpec) -> Request {
        Request::new(self.scene(self.fleet), self.workload(spec))
    }

    /// Makes the decision about the request's next replica, and lets `read` look at it.
    pub(crate) fn decide<T>(
        &mut self,
        request: &Request,
        read: impl FnOnce(&Decision, &mut Panel) -> T,
    ) -> T {
        let panel = &mut self.seats[self.seat].panel;
        let scene = Scene {
            fleet: self.fleet,
            now: self.now,
            max_metric_age: &panel.policy.max_metric_age,
        };
        read(&Decision::make(scene, request, panel), panel)
    }

    /// Gives one workload its turn. Returns the decision that left it short, if one did.
    pub(crate) fn fill(&mut self, spec: &Arc<WorkloadSpec>) -> Option<Unplaced> {
        if self.stopped {
            return None;
        }
        self.turn_to(spec);
        let lost =
            (self.workload(spec).missing() != Some(0)).then(|| self.place_missing(spec)).flatten();
        let lost = lost.filter(|unplaced| self.give_up(spec, unplaced));
        let report =
            report::on(self.fleet, self.workload(spec), lost.as_ref().map(|it| &*it.reason));
        self.answer.workloads.push(report);
        self.seats[self.seat].served.push(spec.clone());
        lost
    }

    fn place_missing(&mut self, spec: &WorkloadSpec) -> Option<Unplaced> {
        let (mut request, explain) = (self.request(spec), self.explain);
        let policy = (self.seat != 0).then(|| self.panel().policy.id.clone());
        while !self.stopped && self.workload(spec).missing() != Some(0) {
            let winners = match self
                .decide(&request, |decision, panel| Outcome::of(decision, panel, explain))
            {
                Outcome::Won(winners) => winners,
                Outcome::Lost(unplaced) => return Some(unplaced),
            };
            for (node, placement) in winners {
                let AllocationSpec { replica, devices, .. } = self.allocate(&mut request, node);
                let (replica, policy) = (replica.unwrap_or_default(), policy.clone());
                self.answer.placements.push(Placement { replica, devices, policy, ..placement });
                self.tick();
            }
        }
        None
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
        self.commit(Change::Allocate(allocation.clone()))
            .expect("the node and the number are free");
        request.placed(node);
        allocation
    }

    pub(crate) fn remove(&mut self, removal: Removal) {
        self.commit(Change::Release(removal.clone())).expect("the replica is placed");
        self.answer.removed.push(removal);
    }

    /// Reports every replica that is still missing, since the same decision awaits them all.
    /// Returns whether the workload is left short.
    fn give_up(&mut self, spec: &WorkloadSpec, last: &Unplaced) -> bool {
        let workload = self.workload(spec);
        let missing = match workload.missing() {
            Some(missing) => missing,
            None if last.failed_by.is_some() => 1,
            // A system workload ends by running out of nodes.
            None => {
                let (warning, whole) =
                    (warnings::about_system(workload, last), workload.is_whole());
                self.answer.warnings.extend(warning);
                self.tick();
                return !whole;
            }
        };
        let mut unplaced = last.clone();
        for (index, replica) in
            workload.free_numbers().take(missing).collect::<Vec<_>>().into_iter().enumerate()
        {
            if index == limits::UNPLACED_IN_FULL {
                unplaced.rejected = Arc::default();
            }
            let verdicts = std::mem::take(&mut unplaced.verdicts);
            self.answer.unplaced.push(Unplaced { replica, verdicts, ..unplaced.clone() });
            self.tick();
        }
        true
    }

    fn commit(&mut self, change: Change) -> Result<(), crate::ChangeError> {
        let copy = self.changes.is_some().then(|| change.clone());
        self.fleet.apply(change, self.now)?;
        self.changes.iter_mut().zip(copy).for_each(|(changes, change)| changes.push(change));
        Ok(())
    }

    /// Returns whether the pass may go on.
    pub(crate) fn tick(&mut self) -> bool {
        self.stopped = self.stopped || self.go_on.as_mut().is_some_and(|go_on| !go_on());
        !self.stopped
    }
}

fn in_order(mut workloads: Vec<Arc<WorkloadSpec>>) -> Vec<Arc<WorkloadSpec>> {
    workloads
        .sort_by(|a, b| (Reverse(a.priority()), &a.name).cmp(&(Reverse(b.priority()), &b.name)));
    workloads.dedup_by(|a, b| a.name == b.name);
    workloads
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
