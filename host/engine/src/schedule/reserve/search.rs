//! Finds the room that will be free soonest for the replicas that a unit must start together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::prospect::{Companions, Outlook, Question, Start};
use crate::base::{Span, Timestamp};
use crate::decide::claims::Claims;
use crate::fleet::{Fleet, NodeId, NodeSet};
use crate::model::answer::Code;
use crate::model::condition::Constraint;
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

/// One search for one unit's room.
struct Search<'a, 'pass> {
    pass: &'a Pass<'pass>,
    unit: &'a Unit,
    claims: &'a Claims,
    since: Timestamp,
    duration: Option<Span>,
    takes_free_room: bool,
}

/// The room that `unit`, which has waited `since` then, can have soonest beside `claims`. None if
/// waiting cannot help it. Unless it `takes_free_room`, that includes a unit which has the room
/// now, and so was refused for something else.
pub(crate) fn soonest(
    pass: &Pass,
    unit: &Unit,
    claims: &Claims,
    since: Timestamp,
    takes_free_room: bool,
) -> Option<Room> {
    let durations = unit.iter().map(|spec| pass.view(spec).expected_duration(spec));
    let duration = durations.collect::<Option<Vec<Span>>>().and_then(|all| all.into_iter().max());
    let search = Search { pass, unit, claims, since, duration, takes_free_room };
    let mut room = search.run(Start::Now)?;
    if room.start == Start::Now && !takes_free_room {
        return None;
    }
    if room.nodes.iter().map(Vec::len).sum::<usize>() == 1 {
        return Some(room);
    }
    // A node that is free sooner than the others may be claimed again by the time that they are.
    for _ in 0..POSTPONEMENTS {
        let Start::At(_) = room.start else { return Some(room) };
        let Some(later) = search.run(room.start) else { break };
        if later.start == room.start {
            return Some(later);
        }
        room = later;
    }
    Some(Room { start: Start::Unknown, ..room })
}

impl Search<'_, '_> {
    /// Gives each replica in turn the best node that is left, for a start no sooner than `earliest`.
    fn run(&self, earliest: Start) -> Option<Room> {
        let mut room = Room { nodes: Vec::new(), start: earliest, duration: self.duration };
        let mut companions = Companions::default();
        for spec in self.unit {
            let (nodes, start) = self.nodes_for(spec, &mut companions, earliest)?;
            room.nodes.push(nodes);
            room.start = room.start.max(start);
        }
        Some(room)
    }

    /// Nodes are tried in the order of the best that each could do, so most are never worked out.
    fn nodes_for(
        &self,
        spec: &Arc<WorkloadSpec>,
        companions: &mut Companions,
        earliest: Start,
    ) -> Option<(Vec<NodeId>, Start)> {
        let view = self.pass.view(spec);
        let fleet = view.fleet;
        let workload = self.pass.workload(spec);
        let wanted = workload.next_batch();
        if wanted == 0 || spec.follows_nodes() {
            return Some((Vec::new(), earliest));
        }
        // An anchor in the same gang has no node yet.
        let has_anchor_in_unit = self.unit.iter().any(|other| spec.anchor() == Some(&other.name));
        let waived = has_anchor_in_unit.then_some(Code::Colocation);
        let mut filters = self.pass.filters(spec);
        let mut suited = filters.suited(view, waived);
        let full = filters.refused_for(view, Code::Insufficient);
        let held = workload.history.reservation.iter().filter_map(|name| fleet.node_id(name));
        let held = NodeSet::of(view.size(), held);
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
        let takes_free_room = self.takes_free_room || workload.starts_all_at_once();

        let ranks = &fleet.roster().rank;
        let mut prospects = Vec::with_capacity(suited.count());
        for node in suited.iter() {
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
        let mut nodes = Vec::new();
        let mut last_start = earliest;
        while nodes.len() < wanted {
            let Reverse(prospect) = prospects.pop()?;
            if !suited.contains(prospect.node) {
                continue;
            }
            let Some(start) = prospect.start else {
                let exact = self.work_out(prospect, &question, companions, earliest);
                let is_wanted =
                    |exact: &Prospect| takes_free_room || exact.start != Some(Start::Now);
                prospects.extend(exact.filter(is_wanted).map(Reverse));
                continue;
            };
            filters.placed(prospect.node);
            if filters.couple_nodes() {
                suited = filters.suited(view, waived);
            }
            last_start = last_start.max(start);
            companions.add(prospect.node, spec);
            nodes.push(prospect.node);
            if may_share_a_node(spec) {
                prospects.push(Reverse(Prospect { start: None, ..prospect }));
            }
        }
        Some((nodes, last_start))
    }

    /// A node that is full has no room before something on it ends.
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
    !spec.is_one_per_node()
        && !spec.constraints.contains(&Constraint::DistinctHosts(true))
        && !spec.anti_affinity.iter().any(|rule| spec.selects(rule.selector.as_ref(), spec))
}
