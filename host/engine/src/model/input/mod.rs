//! The inputs that a plugin may ask for, by name.

mod figure;
mod neighbours;
mod table;

use std::str::FromStr;

pub(crate) use figure::{Figure, Watts};
pub(crate) use neighbours::Neighbours;
pub use table::{INPUTS, InputKind, Shape};

use crate::base::limits;
use crate::base::wording::clipped;
use crate::model::balance::Weights;
use crate::model::condition::Condition;
use crate::model::spec::NodeSpec;

/// A parsed input name, such as `node.free.cpu`: one column of what a scorer is given.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    Node(NodeInput),
    Workload(WorkloadInput),
    Pair(PairInput),
    Fleet(FleetInput),
    Mix(MixInput),
    Waiting(WaitingInput),
}

/// An input about a node alone (`node.…`). Conditions test these too.
#[derive(Clone, Debug)]
pub(crate) enum NodeInput {
    Text(NodeText),
    Number(NodeNumber),
    DeviceFree(String),
    Set(String),
}

/// A node's name, or one of its labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum NodeText {
    Name,
    Label(String),
}

/// An input that gives one number for each node.
#[derive(Clone, Debug)]
pub(crate) enum NodeNumber {
    Figure(Figure),
    /// A reading, unless it is stale.
    Metric(String),
    Matches(Condition),
}

/// An input about the workload being placed (`workload.…`), the same for every node.
#[derive(Clone, Debug)]
pub(crate) enum WorkloadInput {
    Name,
    Class,
    Job,
    Kind,
    Priority,
    Count,
    Duration,
    Request(String),
    Label(String),
    Wants(String),
}

/// An input about the workload on one particular node (`pair.…`).
#[derive(Clone, Debug)]
pub(crate) enum PairInput {
    Replicas,
    ReplicasIn(NodeText),
    Neighbours(Figure),
    /// The same figure, summed over the nodes that have the same value of a label.
    NeighboursIn(NodeText, Figure),
    SpreadLag,
    SpreadGroups,
    Affinity,
    Affinities,
    AffinityFrom,
    AffinitiesFrom,
    SoftTaints,
    Profile(ProfileField),
    ProfileScope,
    Shared(String),
    BalanceChange(Weights),
    Peers,
    PeersUnlinked,
    RttMean,
    RttMax,
    Cached(String),
    DeviceFreeAfter(String),
}

/// One of the numbers in a class's profile (`pair.profile.…`).
#[derive(Clone, Copy, Debug)]
pub(crate) enum ProfileField {
    Thermal,
    Instability,
    Performance,
    Samples,
}

/// An input about the whole fleet (`fleet.…`), the same for every node.
#[derive(Clone, Debug)]
pub(crate) enum FleetInput {
    Now,
    Nodes,
    Mean(NodeNumber),
    Deviation(NodeNumber),
}

/// An input about the mix: the commonest request shapes among the declared workloads.
#[derive(Clone, Debug)]
pub(crate) enum MixInput {
    Share,
    Request(String),
    Suits,
}

/// An input about a waiting workload or gang (`waiting.…`), which is a row of a policy's `order`.
#[derive(Clone, Debug)]
pub(crate) enum WaitingInput {
    Name,
    Class,
    Job,
    Gang,
    Kind,
    Label(String),
    Priority,
    Waited,
    Duration,
    Count,
    Missing,
    Request(String),
    Total(String),
    Share,
    QueueName,
    Queue(QueueFigure),
}

/// A number about the queue that a workload waits in (`waiting.queue.…`).
#[derive(Clone, Debug)]
pub(crate) enum QueueFigure {
    Weight,
    Share,
    Used(String),
    Guaranteed(String),
    Limit(String),
}

impl NodeText {
    pub fn of<'a>(&self, node: &'a NodeSpec) -> Option<&'a str> {
        match self {
            Self::Name => Some(&node.name),
            Self::Label(key) => node.labels.get(key).map(String::as_str),
        }
    }
}

impl NodeInput {
    /// The metric that it reads, if any.
    pub fn metric(&self) -> Option<&str> {
        match self {
            Self::Number(NodeNumber::Metric(metric)) => Some(metric),
            Self::Number(NodeNumber::Matches(condition)) => condition.input().metric(),
            _ => None,
        }
    }
}

impl Input {
    /// Whether a new reading of a metric can change its value.
    pub fn follows_telemetry(&self) -> bool {
        let number = match self {
            Self::Node(NodeInput::Number(number))
            | Self::Fleet(FleetInput::Mean(number) | FleetInput::Deviation(number)) => number,
            // An affinity may name a metric.
            Self::Pair(PairInput::Affinity | PairInput::Affinities) => return true,
            _ => return false,
        };
        match number {
            NodeNumber::Figure(figure) => matches!(figure, Figure::CpuSince(_)),
            NodeNumber::Metric(_) => true,
            NodeNumber::Matches(condition) => {
                Self::Node(condition.input().clone()).follows_telemetry()
            }
        }
    }
}

impl FromStr for Input {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        limits::at_most(name.len(), 4 * limits::PATTERN_BYTES, "bytes of input name")?;
        for kind in INPUTS {
            let key = match kind.stem() {
                (stem, true) => name.strip_prefix(stem).filter(|key| !key.is_empty()),
                (stem, false) => (name == stem).then_some(""),
            };
            if let Some(key) = key {
                return (kind.build)(key.to_owned());
            }
        }
        Err(format!("unknown input {:?}; did you mean {:?}?", clipped(name, 80), nearest(name)))
    }
}

/// The valid name that takes the fewest edits to reach. The user's own key is carried over.
fn nearest(name: &str) -> String {
    let name = clipped(name, 200);
    let candidates = INPUTS.iter().flat_map(|kind| match kind.stem() {
        (stem, true) => {
            let keys = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
            let keyed = keys.filter(|key| !key.is_empty()).map(|key| format!("{stem}{key}"));
            keyed.chain([kind.name.to_owned()]).collect()
        }
        (stem, false) => vec![stem.to_owned()],
    });
    candidates.min_by_key(|candidate| strsim::osa_distance(&name, candidate)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_name_is_refused_with_the_nearest_valid_one() {
        for (typed, meant) in [
            ("node.metrics.temp", "node.metric.temp"),
            ("node.fre.nvidia.com/gpu", "node.free.nvidia.com/gpu"),
            ("workload.requests.cpu", "workload.request.cpu"),
            ("node.nmae", "node.name"),
            ("node.label.", "node.label.KEY"),
        ] {
            let error = typed.parse::<Input>().unwrap_err();
            assert!(error.ends_with(&format!("did you mean {meant:?}?")), "{error}");
        }
    }
}
