//! Who owns a workload, and whether its replicas may be moved. These are two questions: Billet owns
//! a pinned workload, and yet may not move it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WorkloadSpec;

/// Who decides how many replicas a workload has, and places them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner<'a> {
    Billet,
    /// Another scheduler, by name. Billet only counts the room that it takes.
    Source(&'a str),
}

/// Whether Billet may move or evict a replica without being asked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mobility<'a> {
    Movable,
    /// The workload names its nodes, with `at`.
    Pinned,
    /// Only this other system can move it.
    LeftTo(&'a str),
}

/// What the system that runs a replica does if that is evicted. If it does neither, the work is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnEviction {
    /// It starts another like it, which may run on any node. So a plan can move it.
    Replace,
    /// It starts another on the same node. The replica is a part of that node, and ends with it.
    Return,
}

/// A move of a replica that another system runs. The replica is evicted, and its replacement gets
/// the room that the stand-in holds. The stand-in lasts until both have happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StandIn {
    /// The one that moves.
    pub workload: String,
    pub from: String,
    pub to: String,
    pub cause: MoveCause,
    pub reason: String,
}

/// What has started a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MoveCause {
    Plan,
    Drain,
    /// A policy with `make_room`.
    Room,
}

impl WorkloadSpec {
    pub fn owner(&self) -> Owner<'_> {
        self.source.as_deref().map_or(Owner::Billet, Owner::Source)
    }

    /// Whether Billet places its replicas.
    pub fn is_own(&self) -> bool {
        self.owner() == Owner::Billet
    }

    /// Whether another scheduler places its replicas.
    pub fn is_foreign(&self) -> bool {
        !self.is_own()
    }

    /// The other system that declares it and runs it, whoever chooses its node.
    pub fn run_by(&self) -> Option<&str> {
        self.source.as_deref().or(self.placed_for.as_deref())
    }

    /// Drains and plans ask this, rather than who the owner is.
    pub fn mobility(&self) -> Mobility<'_> {
        match self.run_by() {
            Some(system) => Mobility::LeftTo(system),
            None if self.at.is_some() => Mobility::Pinned,
            None => Mobility::Movable,
        }
    }

    /// Whether a workload that is ahead of it may evict its replicas.
    pub fn is_preemptible(&self) -> bool {
        self.is_own() && self.at.is_none()
    }

    pub(super) fn check_ownership(&self) -> Result<(), String> {
        if self.terminating && self.run_by().is_none() {
            return Err("only a workload with a source or placed_for can be terminating".into());
        }
        if self.stand_in.is_some() && self.source.is_none() {
            return Err("stand_in is set by the server, for a pod that it moves".into());
        }
        let is_single = self.count() == Some(1) && self.standby.is_none();
        if self.placed_for.is_some() && !is_single {
            return Err(
                "a workload with placed_for has one replica, and no source or standby".into()
            );
        }
        Ok(())
    }

    /// Whether it could be moved by evicting it, and placing what its system starts in its stead.
    pub fn is_replaceable(&self) -> bool {
        self.on_eviction == Some(OnEviction::Replace)
            && self.do_not_move.is_none()
            && self.at.is_none()
            && !self.terminating
    }

    /// Whether Billet can do that itself, since it places the replacement.
    pub fn is_moved_by_eviction(&self) -> bool {
        self.placed_for.is_some() && self.is_replaceable()
    }

    /// Whether it is on a node only to serve that node, and so keeps none in use.
    pub fn serves_its_node(&self) -> bool {
        self.follows_nodes() || self.on_eviction == Some(OnEviction::Return)
    }

    pub fn is_movable(&self) -> bool {
        self.mobility() == Mobility::Movable
    }
}
