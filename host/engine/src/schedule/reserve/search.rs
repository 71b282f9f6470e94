//! Finds the room that will be free soonest for the replicas that a unit must start together.
//! A unit that has yet to be given a required domain is searched for in each, and takes the soonest.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::prospect::{Companions, Outlook, Question, Start};
use crate::base::{Span, Timestamp};
use crate::decide::claims::Claims;
use crate::decide::filter::Filters;
use crate::fleet::{Fleet, Levels, NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::spec::WorkloadSpec;
use crate::schedule::Pass;
use crate::schedule::queue::lineup::Unit;

/// Against a known time, a wait for replicas that will end at some time counts as this long.
const UNTIMED_WAIT: Span = Span::from_seconds(86_400);
/// How often a gang's start may be put off, to one at which all its nodes are free together.
const POSTPONEMENTS: usize = 8;

/// The room that a unit waits for.
pub(crate) struct Room {
    /// For each of its workloads, a node for each replica.
    pub nodes: Vec<Vec<NodeId>>,
    pub(super) start: Start,
    /// The longest of its workloads', if all are known.
    pub(super) duration: Option<Span>,
    rating: Rating,
}

/// How good the room in one domain is to wait for. Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rating {
    /// Of its last node.
    ready_ms: i64,
    /// Whether the unit holds none of it yet.
    is_new: bool,
    shortage: u64,
}

impl Room {
    pub(super) fn node_names(&self, fleet: &Fleet) -> Vec<Vec<String>> {
        let mut all = Vec::new();
        for nodes in &self.nodes {
            let mut names: Vec<String> =
                nodes.iter().map(|&node| fleet.name(node).to_owned()).collect();
            names.sort();
            all.push(names);
        }
        all
    }
}

/// How good a node is to wait for. Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Prospect {
    /// In Unix milliseconds: when it has the room, or when it is taken to.
    ready_ms: i64,
    /// Of the nodes that will be ready in time, a gang leaves the idle ones to others.
    is_idle: bool,
    /// Keeping to one node is what makes the wait end.
    is_new: bool,
    shortage: u64,
    /// Its place in name order, which breaks ties.
    rank: u32,
    node: NodeId,
    /// `None` if the fields above are only the best that the node could do.
    start: Option<Start>,
}

/// What the filters say of each node, for one workload of the unit.
struct Openings {
    suited: NodeSet,
    full: NodeSet,
    /// The nodes that it reserves already.
    held: NodeSet,
    /// Whether choosing one node can close another.
    couples_nodes: bool,
    needs_a_domain: bool,
}

/// Which room a search is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wish {
    /// Room that is worth waiting for. A unit that has the room now was refused for something else,
    /// so it gets none.
    ToReserve,
    /// Any room, from this start on.
    From(Start),
}

/// One search for one unit's room.
struct Search<'a, 'pass> {
    pass: &'a Pass<'pass>,
    unit: &'a Unit,
    claims: &'a Claims,
    since: Timestamp,
    duration: Option<Span>,
    wish: Wish,
    /// In the order of `unit`.
    openings: Vec<Openings>,
}

/// The room that `unit`, which has waited `since` then, can have soonest beside `claims`. None if
/// waiting cannot help it.
pub(crate) fn soonest(
    pass: &Pass,
    unit: &Unit,
    claims: &Claims,
    since: Timestamp,
    wish: Wish,
) -> Option<Room> {
    let durations = unit.iter().map(|spec| pass.view(spec).expected_duration(spec));
    let duration = durations.collect::<Option<Vec<Span>>>().and_then(|all| all.into_iter().max());
    let fleet = pass.fleet();
    let levels = Levels::of(fleet, &unit[0]);
    let needs_a_domain = fleet.needs_a_domain(&levels, &unit[0]);
    let openings: Vec<Openings> =
        unit.iter().map(|spec| Openings::of(pass, spec, needs_a_domain)).collect();
    let mut usable = NodeSet::none(fleet.node_count());
    for member in &openings {
        usable.add(&member.suited);
    }
    let search = Search { pass, unit, claims, since, duration, wish, openings };
    if !needs_a_domain {
        return search.among(&usable.to_vec(), i64::MAX);
    }

    let mut best: Option<Room> = None;
    for domain in fleet.group_by_domain(levels.required(), usable.to_vec()) {
        let latest_ms = best.as_ref().map_or(i64::MAX, |best| best.rating.ready_ms);
        if fleet.domain(levels.required(), domain[0]).is_some()
            && let Some(room) = search.among(&domain, latest_ms)
            && best.as_ref().is_none_or(|best| room.rating < best.rating)
        {
            best = Some(room);
        }
    }
    best
}

impl Openings {
    /// If the unit `needs_a_domain`, the search keeps to one itself.
    fn of(pass: &Pass, spec: &WorkloadSpec, needs_a_domain: bool) -> Self {
        let view = pass.view(spec);
        let filters = Self::filters(pass, spec, needs_a_domain);
        let held = pass.workload(spec).history.reservation.iter();
        Self {
            suited: filters.suited(view, None),
            full: filters.refused_for(view, Code::Insufficient),
            held: NodeSet::of(view.size(), held.filter_map(|name| view.fleet.node_id(name))),
            couples_nodes: filters.couple_nodes(),
            needs_a_domain,
        }
    }

    fn filters(pass: &Pass, spec: &WorkloadSpec, needs_a_domain: bool) -> Filters {
        let mut filters = pass.filters(spec);
        // The rest of its gang has no nodes yet.
        filters.drop_those_met_by_mates(pass.fleet(), spec);
        if needs_a_domain {
            filters.drop(Code::Within);
        }
        filters
    }
}

impl Search<'_, '_> {
    /// The soonest room on `nodes`. None if there is none, or if it is sure to be after `latest_ms`.
    fn among(&self, nodes: &[NodeId], latest_ms: i64) -> Option<Room> {
        let earliest = match self.wish {
            Wish::ToReserve => Start::Now,
            Wish::From(start) => start,
        };
        let mut room = self.run(nodes, earliest, latest_ms)?;
        if room.start == Start::Now && self.wish == Wish::ToReserve {
            return None;
        }
        if room.nodes.iter().map(Vec::len).sum::<usize>() == 1 {
            return Some(room);
        }
        // A node that is free sooner than the others may be claimed again by the time that they are.
        for _ in 0..POSTPONEMENTS {
            let Start::At(_) = room.start else { return Some(room) };
            let Some(later) = self.run(nodes, room.start, i64::MAX) else { break };
            if later.start == room.start {
                return Some(later);
            }
            room = later;
        }
        room.start = Start::Unknown;
        room.rating.ready_ms =
            room.rating.ready_ms.max(self.ready_ms(room.start, Outlook::default()));
        Some(room)
    }

    /// Gives each replica in turn the best node that is left, for a start no sooner than `earliest`.
    fn run(&self, nodes: &[NodeId], earliest: Start, latest_ms: i64) -> Option<Room> {
        let rating = Rating { ready_ms: i64::MIN, is_new: true, shortage: 0 };
        let mut room = Room { nodes: Vec::new(), start: earliest, duration: self.duration, rating };
        let mut companions = Companions::default();
        for member in 0..self.unit.len() {
            let chosen = self.nodes_for(member, nodes, &mut companions, earliest, latest_ms)?;
            for prospect in &chosen {
                room.start = room.start.max(prospect.start?);
                room.rating.ready_ms = room.rating.ready_ms.max(prospect.ready_ms);
                room.rating.is_new &= prospect.is_new;
                room.rating.shortage += prospect.shortage;
            }
            room.nodes.push(chosen.iter().map(|prospect| prospect.node).collect());
        }
        Some(room)
    }

    /// Chooses a node for each replica of one member of the unit. Nodes are tried in order of an
    /// optimistic estimate, so the exact start of most is never worked out.
    fn nodes_for(
        &self,
        member: usize,
        nodes: &[NodeId],
        companions: &mut Companions,
        earliest: Start,
        latest_ms: i64,
    ) -> Option<Vec<Prospect>> {
        let spec = &self.unit[member];
        let view = self.pass.view(spec);
        let fleet = view.fleet;
        let workload = self.pass.workload(spec);
        let wanted = workload.next_batch();
        if wanted == 0 || spec.follows_nodes() {
            return Some(Vec::new());
        }
        let Openings { suited, full, held, couples_nodes, needs_a_domain } = &self.openings[member];
        let mut suited = Cow::Borrowed(suited);
        let mut coupled = None;
        if *couples_nodes {
            coupled = Some(Openings::filters(self.pass, spec, *needs_a_domain));
        }
        let question = Question {
            fleet,
            now: view.now,
            claims: self.claims,
            spec,
            resources: spec.resources().collect(),
            duration: self.duration,
            since: self.since,
        };
        // A node that has the room for a lone replica refused it for something else.
        let takes_free_room = self.wish != Wish::ToReserve || workload.starts_all_at_once();

        let ranks = &fleet.roster().rank;
        let mut prospects = Vec::with_capacity(nodes.len());
        for &node in nodes.iter().filter(|&&node| suited.contains(node)) {
            prospects.push(Reverse(Prospect {
                ready_ms: self.ready_at_best(node, full.contains(node), earliest),
                is_idle: earliest != Start::Now && !full.contains(node),
                is_new: !held.contains(node),
                shortage: 0,
                rank: ranks[node.row()],
                node,
                start: None,
            }));
        }
        let mut prospects = BinaryHeap::from(prospects);
        let mut chosen = Vec::new();
        while chosen.len() < wanted {
            let Reverse(prospect) = prospects.pop()?;
            if prospect.ready_ms > latest_ms {
                return None;
            }
            if !suited.contains(prospect.node) {
                continue;
            }
            if prospect.start.is_none() {
                let exact = self.work_out(prospect, &question, companions, earliest);
                let is_wanted =
                    |exact: &Prospect| takes_free_room || exact.start != Some(Start::Now);
                prospects.extend(exact.filter(is_wanted).map(Reverse));
                continue;
            }
            if let Some(filters) = &mut coupled {
                filters.placed(prospect.node);
                suited = Cow::Owned(filters.suited(view, None));
            }
            companions.add(prospect.node, spec);
            chosen.push(prospect);
            if may_share_a_node(spec) {
                prospects.push(Reverse(Prospect { start: None, ..prospect }));
            }
        }
        Some(chosen)
    }

    /// The soonest that the node could have room. A full one has none before something on it ends.
    fn ready_at_best(&self, node: NodeId, is_full: bool, earliest: Start) -> i64 {
        let untimed = self.ready_ms(Start::Unknown, Outlook::default());
        let mut best = earliest;
        if is_full {
            let first_end = self.pass.fleet().node(node).forecast().ends().first();
            best = best.max(first_end.map_or(Start::Unknown, |&end| Start::At(end)));
        }
        self.ready_ms(best, Outlook::default()).min(untimed)
    }

    fn ready_ms(&self, start: Start, outlook: Outlook) -> i64 {
        match start {
            Start::Now => i64::MIN,
            Start::At(time) => time.unix_ms(),
            Start::Unknown if outlook.blocked => i64::MAX,
            Start::Unknown => (self.pass.now() + UNTIMED_WAIT).unix_ms(),
        }
    }

    /// The node's true prospect. None if it will never have the room.
    fn work_out(
        &self,
        at_best: Prospect,
        question: &Question,
        companions: &Companions,
        earliest: Start,
    ) -> Option<Prospect> {
        let start = question.start_on(at_best.node, companions, earliest);
        let mut outlook = Outlook::default();
        if start == Start::Unknown {
            outlook = question.outlook(at_best.node, companions)?;
        }
        Some(Prospect {
            ready_ms: self.ready_ms(start, outlook),
            shortage: outlook.shortage,
            start: Some(start),
            ..at_best
        })
    }
}

/// Whether two of its replicas may run on one node.
fn may_share_a_node(spec: &WorkloadSpec) -> bool {
    !spec.has_distinct_hosts()
        && !spec.anti_affinity.iter().any(|rule| spec.selects(rule.selector.as_ref(), spec))
}
