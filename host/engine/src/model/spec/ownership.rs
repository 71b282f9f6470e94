//! Who owns a workload, and whether its replicas may be moved. These are two questions: Billet owns
//! a pinned workload, and yet may not move it.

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
        let is_single = self.count() == Some(1) && self.standby.is_none();
        if self.placed_for.is_some() && !is_single {
            return Err(
                "a workload with placed_for has one replica, and no source or standby".into()
            );
        }
        Ok(())
    }

    pub fn is_movable(&self) -> bool {
        self.mobility() == Mobility::Movable
    }
}
