//! Every input: its name, its shape and what it holds. The manual's table is made from this.

use super::{Figure, Watts, neighbours};
use super::{
    FleetInput as F, Input, MixInput, NodeInput as N, NodeNumber, NodeText, PairInput as P,
    ProfileField, QueueFigure, WaitingInput, WorkloadInput as W,
};

/// One entry of [`INPUTS`]: an input that plugins may ask for, and how its name is parsed.
pub struct InputKind {
    /// A last part in capitals stands for the user's own key.
    pub name: &'static str,
    pub shape: Shape,
    pub holds: &'static str,
    pub(super) build: fn(String) -> Result<Input, String>,
}

/// What one row of an input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Number,
    Text,
    NumberList,
    TextList,
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Text => "text",
            Self::NumberList => "number list",
            Self::TextList => "text list",
        }
    }
}

impl InputKind {
    /// Whether its rows are waiting workloads, so that only a policy's `order` may read it.
    pub fn is_about_waiting(&self) -> bool {
        self.name.starts_with("waiting.")
    }

    /// The name up to its key, and whether it takes one.
    pub(super) fn stem(&self) -> (&'static str, bool) {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_uppercase() || c == ':');
        (stem, stem.len() < self.name.len())
    }
}

fn figure(figure: Figure) -> Input {
    Input::Node(N::Number(NodeNumber::Figure(figure)))
}

fn queue_figure(figure: QueueFigure) -> Input {
    Input::Waiting(WaitingInput::Queue(figure))
}

fn node_number(name: &str) -> Result<NodeNumber, String> {
    if name.starts_with("node.")
        && let Input::Node(N::Number(number)) = name.parse()?
    {
        return Ok(number);
    }
    Err(format!("{name:?} is not a number about a node, such as node.metric.temp"))
}

macro_rules! inputs {
    ($($name:literal: $shape:ident, $holds:literal, |$key:pat_param| $build:expr;)*) => {
        pub const INPUTS: &[InputKind] = &[
            $(InputKind { name: $name, shape: Shape::$shape, holds: $holds, build: |$key| Ok($build) }),*
        ];
    };
}

inputs! {
    "node.name": Text, "The node's name",
        |_| Input::Node(N::Text(NodeText::Name));
    "node.label.KEY": Text, "A label, if set",
        |key| Input::Node(N::Text(NodeText::Label(key)));
    "node.set.KEY": TextList, "What the node holds of a set, such as `images`",
        |key| Input::Node(N::Set(key));
    "node.matches.CONDITION": Number, "1 if the node meets a condition such as `zone in a,b`, else 0",
        |key| Input::Node(N::Number(NodeNumber::Matches(key.parse()?)));
    "node.metric.METRIC": Number, "The last reading; unknown if there is none, or it is stale or impossible",
        |key| Input::Node(N::Number(NodeNumber::Metric(key)));
    "node.cpu_since.METRIC": Number, "Cores requested by the replicas placed since that metric was sampled; for an average, the share that it has yet to cover",
        |key| figure(Figure::CpuSince(key));
    "node.physical.RESOURCE": Number, "As declared",
        |key| figure(Figure::Physical(key));
    "node.capacity.RESOURCE": Number, "(declared − reserved) × overcommit",
        |key| figure(Figure::Capacity(key));
    "node.used.RESOURCE": Number, "Taken before this replica",
        |key| figure(Figure::Used(key));
    "node.free.RESOURCE": Number, "Capacity less used, and not below 0",
        |key| figure(Figure::Free(key));
    "node.device_free.RESOURCE": NumberList, "The free share of each device, 0 to 1",
        |key| Input::Node(N::DeviceFree(key));
    "node.allocations": Number, "Replicas on the node, of any workload",
        |_| figure(Figure::Allocations);
    "node.power.off": Number, "Watts drawn with no replica; unknown without a `power` model, as are the next three",
        |_| figure(Figure::Power(Watts::Off));
    "node.power.idle": Number, "Watts drawn when awake, at no load",
        |_| figure(Figure::Power(Watts::Idle));
    "node.power.full": Number, "Watts drawn with all its CPU requested",
        |_| figure(Figure::Power(Watts::Full));
    "node.power.per_gpu": Number, "Watts added for each whole GPU requested",
        |_| figure(Figure::Power(Watts::PerGpu));
    "node.suits_mix": Text, "A character for each shape of the mix: `1` if its constraints and tolerations allow the node, else `0`",
        |_| Input::Mix(MixInput::Suits);

    "workload.name": Text, "The workload's name",
        |_| Input::Workload(W::Name);
    "workload.class": Text, "Its class",
        |_| Input::Workload(W::Class);
    "workload.job": Text, "Its job, if set",
        |_| Input::Workload(W::Job);
    "workload.kind": Text, "Its kind, such as `service`",
        |_| Input::Workload(W::Kind);
    "workload.priority": Number, "Its priority",
        |_| Input::Workload(W::Priority);
    "workload.count": Number, "Replicas wanted; unknown for a workload that runs on every node",
        |_| Input::Workload(W::Count);
    "workload.duration": Number, "Expected seconds of running; unknown if not given",
        |_| Input::Workload(W::Duration);
    "workload.request.RESOURCE": Number, "What one replica requests",
        |key| Input::Workload(W::Request(key));
    "workload.label.KEY": Text, "A label, if set",
        |key| Input::Workload(W::Label(key));
    "workload.wants.KEY": TextList, "What it wants of a set",
        |key| Input::Workload(W::Wants(key));

    "pair.replicas": Number, "Replicas of this class on the node",
        |_| Input::Pair(P::Replicas);
    "pair.replicas_in.KEY": Number, "Replicas of this class on nodes with the same value of a label; unknown without the label",
        |key| Input::Pair(P::ReplicasIn(NodeText::Label(key)));
    "pair.neighbours.SELECTOR": Number, "Replicas on the node that a selector such as `class=db` or `app in (a,b)` picks",
        |key| neighbours::input("SELECTOR", &key)?;
    "pair.neighbours_in.KEY:SELECTOR": Number, "The same, on nodes with the same value of a label; unknown without the label",
        |key| neighbours::input("KEY:SELECTOR", &key)?;
    "pair.neighbour_requests.RESOURCE:SELECTOR": Number, "What the replicas on the node that a selector picks request together",
        |key| neighbours::input("RESOURCE:SELECTOR", &key)?;
    "pair.neighbour_requests_in.KEY:RESOURCE:SELECTOR": Number, "The same, on nodes with the same value of a label; unknown without the label",
        |key| neighbours::input("KEY:RESOURCE:SELECTOR", &key)?;
    "pair.spread_lag": Number, "How many replicas the node's group is ahead of the group that needs one most, summed over the workload's `spread` rules",
        |_| Input::Pair(P::SpreadLag);
    "pair.spread_groups": TextList, "For each `spread` rule, a phrase on the node's group",
        |_| Input::Pair(P::SpreadGroups);
    "pair.affinity": Number, "The sum of the weights of the `affinities` and `affinity_to` that the node meets",
        |_| Input::Pair(P::Affinity);
    "pair.affinities": TextList, "Those affinities, each with its weight",
        |_| Input::Pair(P::Affinities);
    "pair.affinity_from": Number, "The sum of the weights of other classes' `affinity_to` that select this workload, and that a replica on this node would meet",
        |_| Input::Pair(P::AffinityFrom);
    "pair.affinities_from": TextList, "Those rules, each with its class and weight",
        |_| Input::Pair(P::AffinitiesFrom);
    "pair.soft_taints": Number, "`PreferNoSchedule` taints that the workload does not tolerate",
        |_| Input::Pair(P::SoftTaints);
    "pair.profile.thermal": Number, "Thermal impact, 0 to 100, of this class on the node; unknown with no profile",
        |_| Input::Pair(P::Profile(ProfileField::Thermal));
    "pair.profile.instability": Number, "Instability, 0 to 100, from the same profile",
        |_| Input::Pair(P::Profile(ProfileField::Instability));
    "pair.profile.performance": Number, "Relative performance, where 1 is par, from the same profile",
        |_| Input::Pair(P::Profile(ProfileField::Performance));
    "pair.profile.scope": Text, "Whose record that rests on most: `pair`, `node` or `class`; not set with none",
        |_| Input::Pair(P::ProfileScope);
    "pair.profile.samples": Number, "Runs in that record, each counting less as it ages; 0 for a given profile",
        |_| Input::Pair(P::Profile(ProfileField::Samples));
    "pair.shared.RESOURCE": Number, "What the workload's `shared` request would add to the node; 0 where it is charged already",
        |key| Input::Pair(P::Shared(key));
    "pair.balance_change.WEIGHTS": Number, "What placing it on the node would add to the balance score, under weights such as `default`",
        |key| Input::Pair(P::BalanceChange(key.parse()?));
    "pair.peers": Number, "The workload's other replicas, and those of its gang",
        |_| Input::Pair(P::Peers);
    "pair.peers_unlinked": Number, "Those of them that no link from the node covers",
        |_| Input::Pair(P::PeersUnlinked);
    "pair.rtt_mean_ms": Number, "The mean round-trip time to the rest; unknown if there are none",
        |_| Input::Pair(P::RttMean);
    "pair.rtt_max_ms": Number, "The longest of those times",
        |_| Input::Pair(P::RttMax);
    "pair.cached.KEY": Number, "The share, 0 to 1, of what the workload wants of a set that the node holds; 0 if it wants nothing",
        |key| Input::Pair(P::Cached(key));
    "pair.device_free_after.RESOURCE": NumberList, "The free share of each device once this replica is placed",
        |key| Input::Pair(P::DeviceFreeAfter(key));

    "fleet.now": Number, "Unix seconds, rounded down to the minute",
        |_| Input::Fleet(F::Now);
    "fleet.nodes": Number, "Nodes that are not down",
        |_| Input::Fleet(F::Nodes);
    "fleet.mean.INPUT": Number, "The mean of a `node.…` number over those nodes, leaving out unknowns",
        |key| Input::Fleet(F::Mean(node_number(&key)?));
    "fleet.deviation.INPUT": Number, "Its population standard deviation",
        |key| Input::Fleet(F::Deviation(node_number(&key)?));
    "fleet.mix.share": NumberList, "For each of the commonest request shapes, its share, 0 to 1, of all declared replicas",
        |_| Input::Mix(MixInput::Share);
    "fleet.mix.request.RESOURCE": NumberList, "What each of those shapes requests",
        |key| Input::Mix(MixInput::Request(key));

    "waiting.name": Text, "The waiting workload's name; of a gang, its first waiting member's, as are the next four and `waiting.request`",
        |_| Input::Waiting(WaitingInput::Name);
    "waiting.class": Text, "Its class",
        |_| Input::Waiting(WaitingInput::Class);
    "waiting.job": Text, "Its job, if set",
        |_| Input::Waiting(WaitingInput::Job);
    "waiting.kind": Text, "Its kind, such as `batch`",
        |_| Input::Waiting(WaitingInput::Kind);
    "waiting.label.KEY": Text, "A label, if set",
        |key| Input::Waiting(WaitingInput::Label(key));
    "waiting.gang": Text, "Its gang, if set",
        |_| Input::Waiting(WaitingInput::Gang);
    "waiting.priority": Number, "Its priority; of a gang, the highest",
        |_| Input::Waiting(WaitingInput::Priority);
    "waiting.waited": Number, "Seconds since it began to wait; of a gang, the longest; unknown with no time of submission",
        |_| Input::Waiting(WaitingInput::Waited);
    "waiting.duration": Number, "Expected seconds of running: its `duration`, or under `learned_durations` its class's mean, else unknown; of a gang, the longest",
        |_| Input::Waiting(WaitingInput::Duration);
    "waiting.count": Number, "Replicas wanted, by the whole gang; unknown for a workload that runs on every node, as are `missing`, `total` and `share`",
        |_| Input::Waiting(WaitingInput::Count);
    "waiting.missing": Number, "Those of them that are neither placed nor finished",
        |_| Input::Waiting(WaitingInput::Missing);
    "waiting.request.RESOURCE": Number, "What one replica requests",
        |key| Input::Waiting(WaitingInput::Request(key));
    "waiting.total.RESOURCE": Number, "What the missing replicas request together",
        |key| Input::Waiting(WaitingInput::Total(key));
    "waiting.share": Number, "The largest such total, as a share of what the nodes that are not down have; 1 is the whole fleet",
        |_| Input::Waiting(WaitingInput::Share);
    "waiting.queue": Text, "The name of its queue",
        |_| Input::Waiting(WaitingInput::QueueName);
    "waiting.queue.weight": Number, "That queue's weight; unknown in a fleet that declares no queue, as are the next four",
        |_| queue_figure(QueueFigure::Weight);
    "waiting.queue.share": Number, "Its dominant share of the fleet, as fair share counts it: the mean of present and recent use",
        |_| queue_figure(QueueFigure::Share);
    "waiting.queue.used.RESOURCE": Number, "What it and the queues under it use",
        |key| queue_figure(QueueFigure::Used(key));
    "waiting.queue.guaranteed.RESOURCE": Number, "Its guarantee; 0 if it has none",
        |key| queue_figure(QueueFigure::Guaranteed(key));
    "waiting.queue.limit.RESOURCE": Number, "Its own limit; unknown if it has none",
        |key| queue_figure(QueueFigure::Limit(key));
}
