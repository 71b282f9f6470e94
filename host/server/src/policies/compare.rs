//! Sets two policies' answers to the same request side by side.

use std::collections::BTreeMap;
use std::time::Instant;

use billet_engine::answer::{Answer, FaultReport, Placement};
use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Change, Fleet, Placer, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;

use super::Recent;
use crate::app::App;
use crate::limits;
use crate::problem::Problem;
use crate::state::State;

const EXAMPLES: usize = 20;
/// A remembered request is asked again for at most this many replicas.
const REPLAYED_REPLICAS: u32 = 5;

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Comparison {
    pub requests: u64,
    /// Replicas that both were asked about.
    pub decisions: u64,
    /// Those that they would put on different nodes, or that only one would place.
    pub disagreements: u64,
    pub disagreement_rate: f64,
    pub newly_unplaced: u64,
    pub newly_placed: u64,
    /// The latest few.
    pub examples: Vec<Disagreement>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Disagreement {
    workload: String,
    replica: u32,
    /// Under the live policy, or the first of the two.
    from: Choice,
    to: Choice,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
struct Choice {
    node: Option<String>,
    /// The explanation, if it is placed.
    placement: Option<Placement>,
    /// Why it is not.
    reason: Option<String>,
}

#[derive(Clone, Copy)]
enum Pick<'a> {
    Placed(&'a Placement),
    Unplaced(&'a str),
}

impl Pick<'_> {
    fn node(&self) -> Option<&str> {
        match self {
            Self::Placed(placement) => Some(&placement.node),
            Self::Unplaced(_) => None,
        }
    }

    fn choice(self) -> Choice {
        match self {
            Self::Placed(it) => {
                Choice { node: Some(it.node.clone()), placement: Some(it.abridged()), reason: None }
            }
            Self::Unplaced(reason) => {
                Choice { reason: Some(reason.to_owned()), ..Choice::default() }
            }
        }
    }
}

fn picks(answer: &Answer) -> BTreeMap<(&str, u32), Pick<'_>> {
    let placed =
        answer.placements.iter().map(|it| ((it.workload.as_str(), it.replica), Pick::Placed(it)));
    placed
        .chain(
            answer
                .unplaced
                .iter()
                .map(|it| ((it.workload.as_str(), it.replica), Pick::Unplaced(&it.reason))),
        )
        .collect()
}

impl Comparison {
    /// Only the workloads that `to` answers for are compared.
    pub fn add(&mut self, from: &Answer, to: &Answer) {
        let asked: std::collections::BTreeSet<&str> =
            to.workloads.iter().map(|it| it.name.as_str()).collect();
        let (from, to) = (picks(from), picks(to));
        let keys: std::collections::BTreeSet<_> =
            from.keys().filter(|key| asked.contains(key.0)).chain(to.keys()).collect();
        let mut shown = 0;
        self.requests += 1;
        for key in keys {
            // Under one policy, a system workload may have replicas that the other never numbers.
            let [from, to] = [&from, &to].map(|picks| {
                picks.get(key).copied().unwrap_or(Pick::Unplaced("no further node passes"))
            });
            self.decisions += 1;
            if from.node() == to.node() {
                continue;
            }
            self.disagreements += 1;
            self.newly_unplaced += u64::from(to.node().is_none());
            self.newly_placed += u64::from(from.node().is_none());
            // After the first, a request's replicas differ largely because the first did.
            if shown < 2 {
                shown += 1;
                self.examples.insert(
                    0,
                    Disagreement {
                        workload: key.0.to_owned(),
                        replica: key.1,
                        from: from.choice(),
                        to: to.choice(),
                    },
                );
                self.examples.truncate(EXAMPLES);
            }
        }
        self.disagreement_rate = self.disagreements as f64 / self.decisions.max(1) as f64;
    }
}

/// Asks a remembered request again, as if its replicas were not placed yet. It gives up at `deadline`.
pub fn replay(
    fleet: &Fleet,
    policy: &Policy,
    workload: &WorkloadSpec,
    now: Timestamp,
    deadline: Instant,
) -> Result<Answer, Problem> {
    let mut fleet = fleet.clone();
    if fleet.workload_spec(&workload.name).is_some() {
        fleet.apply(Change::RemoveWorkload(workload.name.clone()), now)?;
    }
    let count = workload.count.map(|count| count.min(REPLAYED_REPLICAS));
    // Its anchor may have gone since, and its gang is not asked about.
    let colocate_with =
        workload.colocate_with.clone().filter(|it| fleet.workload_spec(it).is_some());
    let colocate_with = colocate_with.filter(|_| fleet.dependants(&workload.name).next().is_none());
    let asked = WorkloadSpec { count, colocate_with, gang: None, policy: None, ..workload.clone() };
    if let Some(declaration) = fleet.declaration(&asked, now) {
        fleet.apply(declaration, now)?;
    }
    let mut go_on = || Instant::now() < deadline;
    let answer = Placer::new(&mut fleet, policy, now).watched(&mut go_on).place([&*asked.name]);
    if Instant::now() >= deadline {
        return Err(Problem::refused(format!(
            "policy {:?} took over {:?} to answer recent requests",
            policy.id.name,
            limits::PASS_TIME
        )));
    }
    Ok(answer)
}

impl App {
    /// Answers the recent requests of the policy `name` under both, and gathers `to`'s faults.
    pub fn compare(
        &self,
        state: &State,
        name: &str,
        from: &Policy,
        to: &Policy,
    ) -> Result<(Comparison, Vec<FaultReport>), Problem> {
        let (now, deadline) = (crate::now(), Instant::now() + limits::PASS_TIME);
        let (mut comparison, mut faults) = (Comparison::default(), Vec::new());
        for Recent { workload, .. } in self.policies.recent(state, name).iter().rev() {
            let after = replay(&state.fleet, to, workload, now, deadline)?;
            comparison.add(&replay(&state.fleet, from, workload, now, deadline)?, &after);
            after.faults.into_iter().for_each(|it| it.add_to(&mut faults));
        }
        Ok((comparison, faults))
    }
}
