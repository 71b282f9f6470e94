//! Holds a step to every filter and veto, and makes it.

use crate::decide::decision::Request;
use crate::fleet::{Change, Move};
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::plan::{Goal, Objective, PlannedMove};
use crate::model::spec::{AllocationSpec, Status, WorkloadSpec};
use crate::schedule::Placer;

impl Placer<'_> {
    /// Checks a plan against the fleet as it is now, as if each step were done before the next.
    pub fn recheck(self, objective: Objective, moves: &[PlannedMove]) -> Result<(), String> {
        self.recheck_for(&Goal { objective, ..Goal::default() }, moves)
    }

    /// As [`Placer::recheck`], for a goal that may let a spread worsen.
    pub fn recheck_for(mut self, goal: &Goal, moves: &[PlannedMove]) -> Result<(), String> {
        let spreads = self.spreads_to_keep(goal);
        for step in moves.chunk_by(|a, b| a.step == b.step) {
            let number = step[0].step;
            let keeps_spreads = spreads.check_step(self.view(self.fleet), step);
            self.take_step(goal.objective, step)
                .map_err(|cause| format!("step {number}: {cause}"))?;
            keeps_spreads.map_err(|cause| {
                format!("step {number}: {cause}; may_worsen_spread allows that")
            })?;
            if !self.tick() {
                return Err("checking it took too long".to_owned());
            }
        }
        Ok(())
    }

    /// Starts steps in order, as migrations, until one cannot start yet. Returns how many moves it
    /// started, and what holds up the next.
    pub fn start_steps(
        mut self,
        objective: Objective,
        moves: &[PlannedMove],
    ) -> (usize, Option<String>) {
        let mut started = 0;
        for step in moves.chunk_by(|a, b| a.step == b.step) {
            let start = self.checkpoint();
            let checked = self.take_step(objective, step);
            self.roll_back(&start);
            if let Err(cause) = checked
                .and_then(|()| step.iter().try_for_each(|it| self.start_tracked(objective, it)))
            {
                self.roll_back(&start);
                return (started, Some(cause));
            }
            started += step.len();
            if !self.tick() {
                break;
            }
        }
        (started, None)
    }

    fn start_tracked(&mut self, objective: Objective, planned: &PlannedMove) -> Result<(), String> {
        let (spec, allocation) = self.subject(planned)?;
        if !self.fleet.may_disrupt(&spec) {
            return Err(format!("{} is at its disruption limit", spec.name));
        }
        // The step's earlier moves have not freed their room yet.
        self.check_nodes(&spec, &allocation, planned)?;
        self.start(objective, &spec, planned)
    }

    /// Makes every move of the step and completes it; or, if one is refused, none.
    pub(super) fn take_step(
        &mut self,
        objective: Objective,
        step: &[PlannedMove],
    ) -> Result<(), String> {
        let start = self.checkpoint();
        let made = step.iter().try_for_each(|planned| {
            self.take_move(objective, planned)
                .map_err(|cause| format!("{}/{}: {cause}", planned.workload, planned.replica))
        });
        let kept = made.and_then(|()| {
            step.iter().try_for_each(|planned| self.check_aftermath(&start.fleet, planned))
        });
        kept.inspect_err(|_| self.roll_back(&start))
    }

    fn subject(&self, planned: &PlannedMove) -> Result<(WorkloadSpec, AllocationSpec), String> {
        let it = self
            .fleet
            .require_allocation(&planned.workload, planned.replica)
            .map_err(|error| error.to_string())?;
        let spec = self.fleet.workload_spec(&it.workload).cloned().unwrap_or_default();
        let faults = [
            (it.is_migrating(), "it is migrating"),
            (it.size.is_some(), "it is waiting for room to grow"),
            (
                (&it.node, &it.standby) != (&planned.from, &planned.standby_from),
                "it is no longer where the plan found it",
            ),
            (!spec.is_movable(), "it is pinned or mirrored"),
            (spec.disruption_limit == Some(0), "its disruption limit is 0"),
            (
                it.standby.is_some() != planned.standby_to.is_some(),
                "a move neither adds nor drops a standby",
            ),
            (
                planned.to == it.node && self.fleet.node_status(&it.node) == Some(Status::Down),
                "its node is down, so a new standby has nothing to copy",
            ),
            (self.restraint.unrunnable.contains(&spec.policy), "its policy cannot run"),
        ];
        faults
            .into_iter()
            .find(|it| it.0)
            .map_or(Ok((spec, it)), |(_, cause)| Err(cause.to_owned()))
    }

    fn take_move(&mut self, objective: Objective, planned: &PlannedMove) -> Result<(), String> {
        let (spec, allocation) = self.subject(planned)?;
        self.check_nodes(&spec, &allocation, planned)?;
        self.start(objective, &spec, planned)?;
        let end = self
            .fleet
            .allocation(&spec.name, planned.replica)
            .map(|it| it.move_end(true, &planned.reason));
        end.into_iter()
            .try_for_each(|end| self.commit(Change::EndMove(end)))
            .map_err(|error| error.to_string())
    }

    fn start(
        &mut self,
        objective: Objective,
        spec: &WorkloadSpec,
        planned: &PlannedMove,
    ) -> Result<(), String> {
        let PlannedMove { workload, replica, from, to, standby_to: standby, reason, .. } =
            planned.clone();
        let target = self.fleet.require_node(&to).map_err(|error| error.to_string())?;
        let devices = if to == from {
            Default::default()
        } else {
            self.fleet.node(target).ledger.pick_devices(spec)
        };
        let placed_by =
            self.policy_of(spec).id.versioned().filter(|_| objective == Objective::Policy);
        let objective = Some(self.objective_of(spec, objective));
        self.commit(Change::Move(Move {
            workload,
            replica,
            from,
            to,
            devices,
            standby,
            objective,
            placed_by,
            reason,
        }))
        .map_err(|error| error.to_string())
    }

    /// N+1 is left to [`Placer::check_aftermath`], since a move may help a node that still fails it.
    fn check_nodes(
        &mut self,
        spec: &WorkloadSpec,
        it: &AllocationSpec,
        planned: &PlannedMove,
    ) -> Result<(), String> {
        let id = |name: &str| self.fleet.require_node(name).map_err(|error| error.to_string());
        let (to, standby) = (id(&planned.to)?, planned.standby_to.as_deref().map(id).transpose()?);
        self.turn_to(spec);
        self.without([it.clone().removal("")], |placer| {
            let primary = (planned.to != it.node).then(|| (to, placer.request(spec)));
            let new_standby = standby.filter(|_| planned.standby_to != it.standby);
            let standby = new_standby.map(|node| {
                (node, Request::for_standby(placer.view(placer.fleet), placer.workload(spec), to))
            });
            primary
                .into_iter()
                .chain(standby)
                .try_for_each(|(node, request)| placer.admits(request, node))
        })
    }

    fn admits(&mut self, mut request: Request, node: NodeId) -> Result<(), String> {
        request.filters.drop_preferences();
        request.filters.drop(Code::Failover);
        let refusals = match self.runner().policy.may_bar() {
            false => request.filters.refusals(self.view(self.fleet), &[node]),
            true => {
                request.filters.confine(NodeSet::of(self.fleet.node_count(), [node]));
                self.decide(&request, |decision, runner| match decision.failure {
                    Some(_) => Err(decision.why_unplaced()),
                    None => Ok(decision.refusals(&[node], runner)),
                })?
            }
        };
        refusals.concat().first().map_or(Ok(()), |it| {
            Err(format!("{} is refused: {}", self.fleet.name(node), it.reason))
        })
    }

    fn check_aftermath(
        &self,
        before: &crate::fleet::Fleet,
        planned: &PlannedMove,
    ) -> Result<(), String> {
        for name in [&planned.from, &planned.to].into_iter().chain(&planned.standby_to) {
            let Some((old, new)) =
                before.node_id(name).map(|id| (before.node(id), self.fleet.node(id)))
            else {
                continue;
            };
            if let Some(fault) = new.ledger.decline_from(&old.ledger) {
                return Err(format!("{name} {fault}"));
            }
            let is_stranded = |it: &&crate::fleet::Resident| {
                it.workload.anchor() == Some(&planned.workload) && !new.hosts(&planned.workload)
            };
            if let Some(dependant) =
                new.residents().iter().filter(|_| *name == planned.from).find(is_stranded)
            {
                return Err(format!(
                    "{} would be left on {name} without its anchor",
                    dependant.workload.name
                ));
            }
        }
        Ok(())
    }

    /// The nodes that the filters and vetoes would let a replica run on, and stand by on. Filters
    /// with the code `waived` are left out.
    pub(super) fn openings(
        &mut self,
        spec: &WorkloadSpec,
        it: &AllocationSpec,
        waived: Option<Code>,
    ) -> [NodeSet; 2] {
        self.turn_to(spec);
        let Some(node) = self.fleet.node_id(&it.node) else {
            return [(); 2].map(|()| NodeSet::none(self.fleet.node_count()));
        };
        self.without([it.clone().removal("")], |placer| {
            let standby =
                Request::for_standby(placer.view(placer.fleet), placer.workload(spec), node);
            let [primary, mut standby] = [placer.request(spec), standby].map(|mut request| {
                request.filters.drop(Code::Failover);
                if let Some(code) = waived {
                    request.filters.drop(code);
                }
                let open = match placer.runner().policy.may_bar() {
                    true => placer.decide(&request, |decision, _| decision.feasible.to_vec()),
                    false => request.filters.sift(placer.view(placer.fleet)).0.to_vec(),
                };
                NodeSet::of(placer.fleet.node_count(), open)
            });
            // Its own node was refused only for being the primary.
            standby.insert(node);
            [primary, standby]
        })
    }
}
