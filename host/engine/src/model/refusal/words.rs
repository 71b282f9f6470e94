//! The sentences that users read about refused nodes.

use std::fmt::{self, Display, Formatter};

use super::{AnchorState, Cause, Found, GroupCount, NodeCause, Room, Value};
use crate::base::wording::{clipped, counted, some_of};
use crate::base::{Quantity, limits};

impl Display for Cause<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Down => f.write_str("down"),
            Self::Draining => f.write_str("draining"),
            Self::Ineligible => f.write_str("not eligible"),
            Self::NotListed => f.write_str("not listed in at"),
            Self::NotConsidered => f.write_str("not under consideration"),
            Self::NotOffered => f.write_str("not offered"),
            Self::NotNominated => f.write_str("not its nominated node"),
            Self::Taint(taint) => write!(f, "taint {taint} is not tolerated"),
            Self::TaintKey(key) => write!(f, "taint {key} is not tolerated"),
            Self::Constraint(constraint) => {
                f.write_str(&clipped(&format!("needs {constraint}"), limits::REASON_BYTES))
            }
            Self::Held(reason) => write!(f, "on hold: {reason}"),
            Self::NoAccess(what) => write!(f, "has no access to {what}"),
            Self::Anchor { name, state } => match state {
                AnchorState::Gone => write!(f, "its anchor {name} is gone"),
                AnchorState::Unplaced => write!(f, "its anchor {name} is not placed"),
                AnchorState::Elsewhere => write!(f, "its anchor {name} is not there"),
            },
            Self::Dependants { first, count } => {
                write!(f, "could not also take {}, which must follow it", some_of(first, count))
            }
            Self::Insufficient { resource } => write!(f, "not enough {resource}"),
            Self::Reserved => {
                f.write_str("its room is reserved for a replica that has waited longer")
            }
            Self::Nominated => f.write_str("is nominated for another workload"),
            Self::FailsN1 => f.write_str("would fail N+1"),
            Self::CannotStandBy => f.write_str("has no room to stand by"),
            Self::RunsReplica => f.write_str("runs the replica itself"),
            Self::NoStandby => f.write_str("no node can stand by for it"),
            Self::OnePerNode => f.write_str("already has a replica"),
            Self::Distinct { attribute, limit } => {
                write!(f, "allows at most {limit} per {attribute}")
            }
            Self::Avoids { attribute, selector: Some(selector) } => {
                write!(f, "must not share a {attribute} with {selector}")
            }
            Self::Avoids { attribute, selector: None } => {
                write!(f, "must not share a {attribute} with its own class")
            }
            Self::AvoidedByOthers { attribute } => {
                write!(f, "another workload must not share a {attribute} with it")
            }
            Self::Affinity(rule) => write!(f, "must share {rule}"),
            Self::Within { attribute, value: Some(value) } => {
                write!(f, "must stay within {attribute} {value}")
            }
            Self::Within { attribute, value: None } => {
                write!(f, "must stay within one {attribute}, but {attribute} is not set")
            }
            Self::AnotherDomain { attribute } => {
                write!(f, "would take it into one more {attribute}")
            }
            Self::NotInGroup => f.write_str("not in the best group that was found"),
            Self::Skew { attribute, max_skew } => {
                write!(f, "allows a skew of {max_skew} across {attribute}")
            }
            Self::Vetoed { scorer } => write!(f, "vetoed by {scorer}"),
            Self::Unknown { scorer } => write!(f, "unknown to {scorer}"),
            Self::KeptOff { reason, .. } => f.write_str(reason),
        }
    }
}

impl Display for NodeCause<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Plain(cause) => cause.fmt(f),
            Self::Since(cause, since) => write!(f, "{cause} since {since}"),
            Self::Unmet { constraint, found } => {
                write!(f, "{}, but {}", Cause::Constraint(constraint), each_once(found))
            }
            Self::Insufficient { resource, needed, room } => {
                f.write_str(&shortage(resource, *needed, room))
            }
            Self::SharedDevice { resource } => {
                write!(f, "{resource} is a device there, which a shared request cannot take")
            }
            Self::ReservedFor { workload } => {
                write!(f, "its room is reserved for {workload}, which has waited longer")
            }
            Self::LentFor { workload, longest } => write!(
                f,
                "its room is reserved for {workload}, and lent only for a duration of up to {longest}"
            ),
            Self::NominatedFor { workload } => write!(f, "is nominated for {workload}"),
            Self::FailsN1 { resource, reserve, free } => write!(
                f,
                "would fail N+1: over {} {resource} must stay free for a failover, and {} is free \
                 now",
                Quantity::readable(*reserve),
                amount(*free)
            ),
            Self::CannotStandBy { resource, primary } => {
                write!(f, "has too little {resource} to stand by for {primary}")
            }
            Self::HasReplica => f.write_str("already has a replica, and may have only one"),
            Self::Elsewhere { cause, value } => write!(f, "{cause}, but the node is in {value}"),
            Self::Crowded(cause, group) => write!(f, "{cause}, but {group}"),
            Self::Skewed { cause, group, emptiest } => {
                write!(f, "{cause}, but {group} and the emptiest has {emptiest}")
            }
            Self::Barred { cause, reason } => write!(f, "{cause}: {reason}"),
        }
    }
}

/// A phrase such as `zone a has 2`.
impl Display for GroupCount<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.value {
            Some(value) => write!(f, "{} {value} has {}", self.attribute, self.count),
            None => write!(f, "{} is not set", self.attribute),
        }
    }
}

/// A phrase such as `os is "windows"`.
impl Display for Found<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let value = match &self.value {
            Value::Unset => "not set".to_owned(),
            Value::Text(text) => format!("{text:?}"),
            Value::Set(items) => format!("{items:?}"),
            Value::Devices(free) => format!("{free:?}"),
            Value::Amount(units) => Quantity::readable((units * 1000.0).round() as u128),
            Value::Number(number) => number.to_string(),
            Value::Stale(at) => format!("stale, from {at}"),
            Value::Impossible(reported) => format!("unknown, since {reported} is impossible"),
        };
        write!(f, "{} is {}", self.attribute, clipped(&value, 200))
    }
}

/// The reason for `count` nodes that a scorer barred. `reason` is the scorer's, for the first of
/// them.
pub(crate) fn barred_group(cause: Cause, count: usize, first: &str, reason: &str) -> String {
    if count == 1 {
        NodeCause::Barred { cause, reason }.to_string()
    } else {
        format!("{cause} ({first}: {reason})")
    }
}

/// Conditions on the same attribute find the same value, which is said once.
fn each_once(found: &[Found]) -> String {
    let mut phrases = Vec::new();
    for phrase in found.iter().map(Found::to_string) {
        if !phrases.contains(&phrase) {
            phrases.push(phrase);
        }
    }
    phrases.join(" and ")
}

fn amount(milli: u64) -> String {
    Quantity::readable(milli.into())
}

fn shortage(resource: &str, needed: Quantity, room: &Room) -> String {
    let asked = amount(needed.milli());
    match *room {
        Room::Absent => format!("needs {asked} more {resource} (the node has none)"),
        Room::Pooled { short, free, capacity } => format!(
            "needs {} more {resource} (asks for {asked}; {} of {} is free)",
            Quantity::readable(short),
            amount(free),
            amount(capacity.milli())
        ),
        Room::OnOneDevice { free } => format!(
            "needs {} more {resource} on one device (asks for {asked}; the emptiest has {} free)",
            amount(needed.milli() - free),
            amount(free)
        ),
        Room::WholeDevices { needed, free, total } => format!(
            "needs {} more {resource} (asks for {needed}; {free} of {} wholly free)",
            needed - free,
            counted(total, "device")
        ),
    }
}
