//! Why a node is refused, as typed values. `words.rs` alone turns them into sentences.
//!
//! A [`Cause`] is what all the nodes that one filter refuses have in common, such as "not enough
//! cpu". A [`NodeCause`] adds the figures of one node, such as how much it lacks.

mod words;

pub(crate) use words::barred_group;

use crate::base::{Quantity, Span, Timestamp};
use crate::model::answer::{Code, Refusal};
use crate::model::condition::{Constraint, Grouping};
use crate::model::spec::{AffinityTo, Selector, Taint};

/// Why a group of nodes is refused.
#[derive(Clone, Copy)]
pub(crate) enum Cause<'a> {
    Down,
    Draining,
    Ineligible,
    /// The workload's `at` leaves the node out.
    NotListed,
    /// The decision is confined to other nodes.
    NotConsidered,
    /// Another scheduler did not offer the node.
    NotOffered,
    /// The workload's nominated node takes it, and this is another.
    NotNominated,
    Taint(&'a Taint),
    /// Taints that share a key, and differ in value.
    TaintKey(&'a str),
    Constraint(&'a Constraint),
    /// The workload's `hold`, which is its own reason.
    Held(&'a str),
    /// The node cannot reach this.
    NoAccess(&'a str),
    Anchor {
        name: &'a str,
        state: AnchorState,
    },
    /// The node could not take the workloads that are colocated with this one. `first` names a few
    /// of them.
    Dependants {
        first: &'a [String],
        count: usize,
    },
    Insufficient {
        resource: &'a str,
    },
    /// The room is kept for a replica that has waited longer.
    Reserved,
    /// The room is kept for a workload that is nominated for the node.
    Nominated,
    /// It would leave too little free for a failover.
    FailsN1,
    /// As a standby, the node lacks the room.
    CannotStandBy,
    /// As a standby, the node is the replica's own.
    RunsReplica,
    /// No other node could stand by for a replica on this one.
    NoStandby,
    OnePerNode,
    Distinct {
        attribute: &'a Grouping,
        limit: u32,
    },
    /// The workload's own anti-affinity. With no selector, it avoids its own class.
    Avoids {
        attribute: &'a Grouping,
        selector: Option<&'a Selector>,
    },
    /// Another workload's anti-affinity.
    AvoidedByOthers {
        attribute: &'a Grouping,
    },
    /// A required `affinity_to`.
    Affinity(&'a AffinityTo),
    /// A required `within`. With no value, the workload has no domain yet, or the node is in none.
    Within {
        attribute: &'a Grouping,
        value: Option<&'a str>,
    },
    /// A preferred `within`, while the domains that the workload is in have room.
    AnotherDomain {
        attribute: &'a Grouping,
    },
    /// A search has found a better lockstep group without the node.
    NotInGroup,
    Skew {
        attribute: &'a Grouping,
        max_skew: u32,
    },
    Vetoed {
        scorer: &'a str,
    },
    /// The scorer could not tell, and the policy excludes such nodes.
    Unknown {
        scorer: &'a str,
    },
    /// A pass keeps the replica off the node, for a reason that it words itself.
    KeptOff {
        code: Code,
        reason: &'a str,
    },
}

/// Why a workload cannot run beside its anchor on a node.
#[derive(Clone, Copy)]
pub(crate) enum AnchorState {
    Gone,
    Unplaced,
    Elsewhere,
}

/// Why one node is refused, with its own figures where it has any.
pub(crate) enum NodeCause<'a> {
    /// There is nothing to add to its group's cause.
    Plain(Cause<'a>),
    /// It has been down or draining since then.
    Since(Cause<'a>, Timestamp),
    /// `found` has the node's value for each condition of the constraint.
    Unmet {
        constraint: &'a Constraint,
        found: Vec<Found<'a>>,
    },
    Insufficient {
        resource: &'a str,
        needed: Quantity,
        room: Room,
    },
    /// A shared request cannot take a device.
    SharedDevice {
        resource: &'a str,
    },
    ReservedFor {
        workload: &'a str,
    },
    /// The room is reserved, and only a replica that runs no longer than this may borrow it.
    LentFor {
        workload: &'a str,
        longest: Span,
    },
    NominatedFor {
        workload: &'a str,
    },
    /// More than `reserve` must stay free. Both amounts are in thousandths.
    FailsN1 {
        resource: &'a str,
        reserve: u128,
        free: u64,
    },
    CannotStandBy {
        resource: &'a str,
        primary: &'a str,
    },
    HasReplica,
    /// The node is in the domain of this value, and the workload in another.
    Elsewhere {
        cause: Cause<'a>,
        value: &'a str,
    },
    /// The node's group holds too many replicas for a `distinct_…` or anti-affinity rule, or none
    /// for an affinity.
    Crowded(Cause<'a>, GroupCount<'a>),
    /// The node's group is too far ahead of the emptiest.
    Skewed {
        cause: Cause<'a>,
        group: GroupCount<'a>,
        emptiest: u32,
    },
    /// A scorer barred it, and gave this reason.
    Barred {
        cause: Cause<'a>,
        reason: &'a str,
    },
}

/// What a node has left of a resource that it has too little of. Amounts are in thousandths.
pub(crate) enum Room {
    /// The node has none at all.
    Absent,
    /// `short` is more than the request less `free` where the node is overbooked.
    Pooled { short: u128, free: u64, capacity: Quantity },
    /// For a request of less than one device: what the emptiest has free.
    OnOneDevice { free: u64 },
    /// For a request of whole devices. These are counts of devices.
    WholeDevices { needed: u64, free: u64, total: usize },
}

/// The replicas in a node's group: the nodes with the same value of an attribute.
pub(crate) struct GroupCount<'a> {
    pub attribute: &'a Grouping,
    /// `None` if the node has no value, and so is in no group.
    pub value: Option<&'a str>,
    pub count: u32,
}

/// What a node has for the attribute of a condition.
pub(crate) struct Found<'a> {
    pub attribute: &'a str,
    pub value: Value<'a>,
}

/// The value of one of a node's attributes.
pub(crate) enum Value<'a> {
    Unset,
    Text(&'a str),
    Set(&'a [String]),
    /// The free share of each device.
    Devices(Vec<f64>),
    /// In a resource's natural units.
    Amount(f64),
    Number(f64),
    /// A metric whose last reading, from this time, is too old.
    Stale(Timestamp),
    /// A metric whose last reading no working sensor could give.
    Impossible(f64),
}

impl Cause<'_> {
    pub fn code(self) -> Code {
        match self {
            Self::Down => Code::Down,
            Self::Draining => Code::Draining,
            Self::Ineligible => Code::Ineligible,
            Self::NotListed | Self::NotConsidered | Self::NotOffered | Self::NotNominated => {
                Code::Pinned
            }
            Self::Taint(_) | Self::TaintKey(_) => Code::Taint,
            Self::Constraint(_) | Self::Held(_) | Self::NoAccess(_) => Code::Constraint,
            Self::Anchor { .. } | Self::Dependants { .. } => Code::Colocation,
            Self::Insufficient { .. } => Code::Insufficient,
            Self::Reserved | Self::Nominated => Code::Reserved,
            Self::FailsN1 | Self::CannotStandBy | Self::NoStandby => Code::Failover,
            Self::RunsReplica | Self::OnePerNode | Self::Distinct { .. } => Code::Distinct,
            Self::Avoids { .. } | Self::AvoidedByOthers { .. } => Code::AntiAffinity,
            Self::Affinity(_) => Code::Affinity,
            Self::Within { .. } | Self::AnotherDomain { .. } | Self::NotInGroup => Code::Within,
            Self::Skew { .. } => Code::Skew,
            Self::Vetoed { .. } => Code::Veto,
            Self::Unknown { .. } => Code::Unknown,
            Self::KeptOff { code, .. } => code,
        }
    }
}

impl Refusal {
    pub(crate) fn new(code: Code, cause: &NodeCause) -> Self {
        Self { code, reason: cause.to_string() }
    }
}
