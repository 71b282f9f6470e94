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
    /// Only this other scheduler can act on it.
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

    /// Preemption, drains and plans ask this, rather than who the owner is.
    pub fn mobility(&self) -> Mobility<'_> {
        match self.owner() {
            Owner::Source(source) => Mobility::LeftTo(source),
            Owner::Billet if self.at.is_some() => Mobility::Pinned,
            Owner::Billet => Mobility::Movable,
        }
    }

    pub fn is_movable(&self) -> bool {
        self.mobility() == Mobility::Movable
    }
}
