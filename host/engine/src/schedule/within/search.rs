//! Chooses the domain for the replicas that a unit lacks.
//!
//! It looks first for one domain at the innermost level, and gives up preferred levels one by one.
//! Only if no required domain has the room does it look for one to preempt in. Counts put the
//! domains in order, and then the unit is placed in the first few on trial.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::census::{Census, rounded};
use super::domains::{self, Domain, Merit, Selection};
use super::{Confinement, confined, refusal};
use crate::base::limits;
use crate::base::wording::{clipped, some_of};
use crate::fleet::rank::Ranks;
use crate::fleet::{Levels, NodeId, NodeSet, Resident};
use crate::model::Explain;
use crate::model::answer::Code;
use crate::schedule::Pass;
use crate::schedule::fill::{self, Setback};
use crate::schedule::queue::lineup::Unit;
use crate::schedule::reclaim::Reclaim;

/// What a search comes to.
pub(super) enum Verdict {
    Chosen(Choice),
    /// No required domain holds the unit, which has yet to start; or a scorer has faulted.
    Refused(Setback),
    /// There is nothing to choose. The filters hold each replica to what is required.
    Unconfined,
}

/// Nodes on which a trial has placed all that the unit lacks.
pub(super) struct Choice {
    pub confinement: Confinement,
    may_preempt: bool,
}

/// What a domain would cost the unit and others. It is guessed from counts, or found by a trial.
#[derive(Clone)]
struct Cost {
    /// The highest priority that is evicted, and how many replicas.
    victims: (Option<i32>, usize),
    /// How many domains the unit is then in, at each preferred level.
    spans: Vec<usize>,
    merit: Merit,
}

/// A domain that is worth a trial.
struct Candidate<'d> {
    domain: &'d Domain,
    /// The nodes to try, from the whole domain to the fewest.
    selections: Vec<Selection>,
    guess: Cost,
}

/// A trial that left the unit short.
pub(super) struct Failure {
    /// The name of its domain.
    pub domain: String,
    pub setback: Setback,
}

/// One search for one unit.
struct Search<'s> {
    unit: &'s Unit,
    levels: &'s Levels,
    census: &'s Census,
    /// Whether the unit has required levels, and no domain yet.
    must_choose: bool,
    /// The nodes that the unit runs on already.
    used: NodeSet,
    /// The failure that placed the most, unless a later one ended the search.
    nearest_failure: Option<Failure>,
}

impl Choice {
    pub fn fill(&self, pass: &mut Pass, unit: &Unit) -> Option<Setback> {
        confined(pass, &self.confinement, |pass| fill::fill_whole(pass, unit, self.may_preempt))
    }
}

impl Cost {
    /// The lower first.
    fn order(&self, other: &Self) -> Ordering {
        let harm = (self.victims, &self.spans).cmp(&(other.victims, &other.spans));
        harm.then(self.merit.order(&other.merit))
    }
}

/// Leaves the fleet as it is.
pub(super) fn search(pass: &mut Pass, unit: &Unit, levels: &Levels) -> Verdict {
    let may_preempt =
        !pass.options.paused && unit.iter().any(|spec| pass.policies.let_preempt(spec));
    search_with(pass, unit, levels, may_preempt)
}

pub(super) fn search_with(
    pass: &mut Pass,
    unit: &Unit,
    levels: &Levels,
    may_preempt: bool,
) -> Verdict {
    let fleet = pass.fleet();
    if unit.iter().all(|spec| pass.workload(spec).is_whole()) {
        return Verdict::Unconfined;
    }
    let levels = &in_use(pass, levels);
    let used = NodeSet::of(fleet.node_count(), fleet.nodes_of_unit(&unit[0]));
    let must_choose = fleet.needs_a_domain(levels, &unit[0]);
    if !must_choose && levels.preferred().next().is_none() {
        return Verdict::Unconfined;
    }
    let census = Census::take(pass, unit);
    let mut search =
        Search { unit, levels, census: &census, must_choose, used, nearest_failure: None };

    // One that runs already is not given a domain afresh, but adds as few as it can to its own.
    let innermost = if search.used.is_empty() { levels.all.len() } else { levels.required_count };
    let all_nodes: Vec<NodeId> = (0..pass.fleet().node_count()).map(NodeId::at).collect();
    let mut domains = Vec::new();
    for depth in (levels.required_count..=innermost).rev() {
        domains = domains::split(pass.fleet(), &census, &levels.all[..depth], &all_nodes);
        domains.retain(|domain| domain.is_labelled && census.suits(&domain.nodes));
        let candidates = search.with_room(pass, &domains, depth);
        if let Some(verdict) = search.try_each(pass, candidates, false) {
            return verdict;
        }
    }
    if !must_choose {
        return Verdict::Unconfined;
    }
    if may_preempt && !census.has_faulted {
        let candidates = search.with_victims(pass, &domains);
        if let Some(verdict) = search.try_each(pass, candidates, true) {
            return verdict;
        }
    }
    Verdict::Refused(refusal::refuse(pass, &census, levels, &domains, search.nearest_failure))
}

/// Leaves out the preferred levels that no node has, so that they do not spoil the inner ones.
fn in_use(pass: &Pass, levels: &Levels) -> Levels {
    let mut all = levels.required().to_vec();
    for level in &levels.all[levels.required_count..] {
        if !pass.fleet().texts(level.text()).values().is_empty() {
            all.push(level.clone());
        }
    }
    Levels { all, required_count: levels.required_count }
}

fn whole(domain: &Domain) -> Selection {
    Selection { nodes: domain.nodes.clone(), names: vec![domain.name.clone()] }
}

impl Search<'_> {
    /// The `domains`, which are of the first `depth` levels, whose counts suffice.
    fn with_room<'d>(
        &self,
        pass: &Pass,
        domains: &'d [Domain],
        depth: usize,
    ) -> Vec<Candidate<'d>> {
        let Self { census, levels, used, .. } = self;
        let mut candidates = Vec::new();
        for domain in domains.iter().filter(|domain| domain.room.holds(&census.need)) {
            let mut selections = vec![whole(domain)];
            let mut spans = Vec::new();
            for inner in (depth..levels.all.len()).map(|level| &levels.all[..=level]) {
                let outer = &selections[selections.len() - 1].nodes;
                let selection = domains::fewest(pass.fleet(), census, inner, outer, used);
                spans.push(selection.as_ref().map_or(usize::MAX, |few| few.names.len()));
                selections.extend(selection);
            }
            let merit = Merit {
                points: census.estimate(&selections[selections.len() - 1].nodes, &census.need),
                times: domain.room.times(&census.need),
            };
            let guess = Cost { victims: (None, 0), spans, merit };
            candidates.push(Candidate { domain, selections, guess });
        }
        candidates
    }

    /// The `domains` whose counts would suffice without the replicas that the unit may evict.
    fn with_victims<'d>(&self, pass: &Pass, domains: &'d [Domain]) -> Vec<Candidate<'d>> {
        let fleet = pass.fleet();
        let need = &self.census.need;
        let first = &self.unit[0];
        let own_priority = Ranks::default().priority(fleet, first);
        let reclaim = Reclaim::of(fleet, first);
        let is_evictable = |resident: &Resident| {
            let other = &resident.workload;
            if other.queue() == first.queue() {
                return resident.is_preemptible() && other.priority() < own_priority;
            }
            resident.is_preemptible()
                && reclaim.as_ref().is_some_and(|own| own.may_take(fleet, other))
        };
        let mut candidates = Vec::new();
        for domain in domains {
            let mut priorities = BTreeSet::new();
            for resident in domain.nodes.iter().flat_map(|&node| fleet.node(node).residents()) {
                if is_evictable(resident) {
                    priorities.insert(resident.workload.priority());
                }
            }
            let priorities = Vec::from_iter(priorities);
            let too_low = priorities.partition_point(|&highest| {
                let is_gone = |resident: &Resident| {
                    is_evictable(resident) && resident.workload.priority() <= highest
                };
                !self.census.room_without(fleet, &domain.nodes, is_gone).holds(need)
            });
            let Some(&highest) = priorities.get(too_low) else { continue };
            let mut lacking = need.clone();
            lacking.subtract(&domain.room);
            let displaced: u64 = lacking.0[..self.census.shapes.len()].iter().sum();
            let guess = Cost {
                victims: (Some(highest), displaced as usize),
                spans: Vec::new(),
                merit: Merit { points: 0.0, times: domain.room.times(need) },
            };
            candidates.push(Candidate { domain, selections: vec![whole(domain)], guess });
        }
        candidates
    }

    /// Tries the most promising, and chooses the one that costs least. None if none holds the unit.
    fn try_each(
        &mut self,
        pass: &mut Pass,
        mut candidates: Vec<Candidate>,
        may_preempt: bool,
    ) -> Option<Verdict> {
        candidates.sort_by(|a, b| a.guess.order(&b.guess));
        let replicas: u64 = self.census.shapes.iter().map(|shape| shape.wanted).sum();
        let enough =
            (limits::TRIAL_REPLICAS / replicas.max(1) as usize).clamp(1, limits::DOMAINS_COMPARED);
        let mut held: Vec<(Choice, Cost)> = Vec::new();
        for tried in 0..candidates.len().min(limits::DOMAINS_TRIED) {
            if held.len() == enough {
                break;
            }
            if tried == limits::DOMAINS_TRIED / 2 && held.is_empty() {
                // The counts promise too much for this unit, so the roomiest are its best hope.
                candidates[tried..]
                    .sort_by(|a, b| b.guess.merit.times.total_cmp(&a.guess.merit.times));
            }
            held.extend(self.try_candidate(pass, &candidates[tried], may_preempt));
            if pass.stopped {
                return Some(Verdict::Unconfined);
            }
            if let Some(failure) = self.nearest_failure.take_if(|failure| failure.is_final()) {
                // Where its queue allows only some of its replicas, it is given those.
                if failure.setback.lost.failed_by.is_none() && !self.must_choose {
                    return Some(Verdict::Unconfined);
                }
                return Some(Verdict::Refused(failure.setback));
            }
        }
        let (choice, _) = held.into_iter().min_by(|(_, a), (_, b)| a.order(b))?;
        Some(Verdict::Chosen(choice))
    }

    /// Tries the fewest of the domain's nodes first.
    fn try_candidate(
        &mut self,
        pass: &mut Pass,
        candidate: &Candidate,
        may_preempt: bool,
    ) -> Option<(Choice, Cost)> {
        for selection in candidate.selections.iter().rev() {
            let choice = Choice { confinement: confinement_to(pass, selection), may_preempt };
            let setback = match self.trial(pass, &choice, candidate.guess.merit.times) {
                Ok(cost) => return Some((choice, cost)),
                Err(setback) => *setback,
            };
            let failure = Failure { domain: candidate.domain.name.clone(), setback };
            if failure.is_final() {
                self.nearest_failure = Some(failure);
                return None;
            }
            let placed = failure.setback.undone;
            if self.nearest_failure.as_ref().is_none_or(|nearest| placed > nearest.setback.undone) {
                self.nearest_failure = Some(failure);
            }
        }
        None
    }

    /// Places the unit, sees what that costs, and takes it all back.
    fn trial(&self, pass: &mut Pass, choice: &Choice, times: f64) -> Result<Cost, Box<Setback>> {
        let start = pass.checkpoint();
        // Nobody is shown the candidates of a trial.
        let explain = std::mem::replace(&mut pass.explain, Explain::Best(0));
        let setback = choice.fill(pass, self.unit);
        pass.explain = explain;
        if let Some(setback) = setback {
            return Err(Box::new(setback));
        }

        let fleet = pass.fleet();
        let mut ranks = Ranks::default();
        let mut highest = None;
        let mut victims = 0;
        let mut points = 0.0;
        for placement in &pass.answer.placements[start.placements..] {
            points += placement.total;
            for victim in &placement.preempted {
                let spec = fleet.workload_spec(&victim.workload);
                highest = highest.max(spec.map(|spec| ranks.priority(fleet, spec)));
                victims += 1;
            }
        }
        let spanned = |levels| fleet.domains_spanned(levels, &self.unit[0]);
        let spans = self.levels.preferred().map(spanned).collect();
        pass.roll_back(&start);
        let merit = Merit { points: rounded(points), times };
        Ok(Cost { victims: (highest, victims), spans, merit })
    }
}

impl Failure {
    /// Whether every other domain would fail in the same way.
    fn is_final(&self) -> bool {
        let lost = &self.setback.lost;
        lost.failed_by.is_some() || lost.rejected.iter().any(|group| group.code == Code::Quota)
    }
}

fn confinement_to(pass: &Pass, selection: &Selection) -> Confinement {
    let names = &selection.names;
    let reason = match names.as_slice() {
        [only] => format!("outside {only}, which was chosen for it"),
        _ => {
            let shown = names.iter().take(3).map(|name| format!("({name})"));
            format!("outside the domains that were chosen for it: {}", some_of(shown, names.len()))
        }
    };
    Confinement {
        nodes: NodeSet::of(pass.fleet().node_count(), selection.nodes.iter().copied()),
        reason: clipped(&reason, limits::REASON_BYTES),
    }
}
