//! A node as the balance score sees it: small enough to copy for every move that is tried.

use super::conflicts::excess;
use crate::base::quantity::units;
use crate::fleet::Node;
use crate::model::spec::{Status, WorkloadSpec};

const RESOURCES: [&str; 4] = ["memory", "disk", "cpu", "spindles"];

#[derive(Clone, Copy)]
pub(crate) struct Gauge {
    capacity: f64,
    used: f64,
    /// NaN where the node has none.
    per_physical: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub is_down: bool,
    pub memory: Gauge,
    pub disk: Gauge,
    cpu: Gauge,
    spindles: Gauge,
    /// Of `cpu.used`, what standbys hold; and beside it, what the node keeps for itself.
    standby_cpu: f64,
    own_cpu: f64,
    /// Unlike the other shares, that of spindles is of the overcommitted capacity.
    per_spindle: f64,
    pub primaries: f64,
    standbys: f64,
    /// Memory that must stay free for a failover.
    pub reserve: f64,
    /// Whether it fails N+1 for a resource other than memory.
    fails_otherwise: bool,
    /// Replicas that an `anti_affinity` rule says should not be here.
    pub conflicts: f64,
}

/// What replicas take of [`RESOURCES`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    replicas: f64,
    runs: [f64; 4],
    holds: [f64; 4],
    /// Of memory.
    pub reserves: f64,
    /// The conflicts that end when it leaves its node. The filters let it begin none elsewhere.
    pub conflicts: f64,
}

impl Demand {
    pub fn of(workload: &WorkloadSpec) -> Self {
        let under = |listed: Option<&Vec<String>>, resource: &str| match listed
            .is_some_and(|it| it.iter().any(|it| it == resource))
        {
            true => workload.request(resource).units(),
            false => 0.0,
        };
        let standby = workload.standby.as_ref();
        Self {
            replicas: 1.0,
            runs: RESOURCES.map(|it| workload.request(it).units()),
            holds: RESOURCES.map(|it| under(standby.map(|it| &it.holds), it)),
            reserves: under(standby.map(|it| &it.reserves), "memory"),
            conflicts: 0.0,
        }
    }

    /// For replicas that run together. Their standbys are not counted.
    pub fn plus(self, other: Self) -> Self {
        Self {
            replicas: self.replicas + other.replicas,
            runs: std::array::from_fn(|at| self.runs[at] + other.runs[at]),
            conflicts: self.conflicts + other.conflicts,
            ..Self::default()
        }
    }
}

impl Gauge {
    #[inline]
    fn free(self) -> f64 {
        (self.capacity - self.used).max(0.0)
    }

    #[inline]
    pub fn free_share(self) -> f64 {
        self.free() * self.per_physical
    }
}

impl Load {
    pub fn of(node: &Node) -> Self {
        let [memory, disk, cpu, spindles] =
            RESOURCES.map(|resource| match node.ledger.account(resource) {
                Some(it) if !it.physical.is_zero() => Gauge {
                    capacity: it.capacity.units(),
                    used: units(it.used),
                    per_physical: 1.0 / it.physical.units(),
                },
                other => Gauge {
                    capacity: 0.0,
                    used: other.map_or(0.0, |it| units(it.used)),
                    per_physical: f64::NAN,
                },
            });
        let of_cpu = |amounts: &crate::model::spec::Resources, absent| {
            amounts.get("cpu").map_or(absent, |it| it.units())
        };
        Self {
            is_down: node.spec.status() == Status::Down,
            memory,
            disk,
            cpu,
            spindles,
            standby_cpu: node.standbys().iter().map(|it| Demand::of(&it.workload).holds[2]).sum(),
            own_cpu: of_cpu(&node.spec.reserved, 0.0) * of_cpu(&node.spec.overcommit, 1.0),
            per_spindle: if spindles.capacity > 0.0 { 1.0 / spindles.capacity } else { f64::NAN },
            primaries: node.residents().len() as f64,
            standbys: node.standbys().len() as f64,
            reserve: node.ledger.account("memory").map_or(0.0, |it| units(it.reserve())),
            fails_otherwise: node
                .ledger
                .accounts()
                .iter()
                .any(|it| &*it.resource != "memory" && it.fails_n1()),
            conflicts: excess(node) as f64,
        }
    }

    #[inline]
    fn taking(mut self, amounts: &[f64; 4], sign: f64) -> Self {
        for (gauge, amount) in [&mut self.memory, &mut self.disk, &mut self.cpu, &mut self.spindles]
            .into_iter()
            .zip(amounts)
        {
            gauge.used += sign * amount;
        }
        self
    }

    /// With the replicas, or for a `sign` of −1 without them.
    #[inline]
    pub fn running(self, demand: &Demand, sign: f64) -> Self {
        Self {
            primaries: self.primaries + sign * demand.replicas,
            conflicts: self.conflicts + sign.min(0.0) * demand.conflicts,
            ..self.taking(&demand.runs, sign)
        }
    }

    /// The same for a standby, after which the node's reserve is `reserve`.
    #[inline]
    pub fn standing_by(self, demand: &Demand, sign: f64, reserve: f64) -> Self {
        let (standbys, standby_cpu) =
            (self.standbys + sign, self.standby_cpu + sign * demand.holds[2]);
        Self { standbys, standby_cpu, reserve, ..self.taking(&demand.holds, sign) }
    }

    /// Whether it has the room for what it has gained since `before`, and keeps N+1 no worse.
    #[inline]
    pub fn is_sound_after(&self, before: &Self) -> bool {
        let fits = |own: Gauge, old: Gauge| {
            (own.used <= old.used) | (own.used <= own.capacity * (1.0 + 1e-12))
        };
        let margin = |it: &Self| it.memory.free() - it.reserve;
        fits(self.memory, before.memory)
            & fits(self.disk, before.disk)
            & fits(self.cpu, before.cpu)
            & fits(self.spindles, before.spindles)
            & (!self.fails_on_memory()
                | (before.fails_on_memory() & (margin(self) >= margin(before))))
    }

    #[inline]
    fn fails_on_memory(&self) -> bool {
        (self.reserve > 0.0) & (self.memory.free() <= self.reserve)
    }

    #[inline]
    pub fn if_up(&self, figure: f64) -> f64 {
        if self.is_down { f64::NAN } else { figure }
    }

    #[inline]
    pub fn if_down(&self, figure: f64) -> f64 {
        if self.is_down { figure } else { 0.0 }
    }

    #[inline]
    pub fn if_failing(&self, figure: f64) -> f64 {
        if self.fails_otherwise | self.fails_on_memory() { figure } else { 0.0 }
    }

    /// As [`Load::if_failing`], by Ganeti's rule: the reserve may take all the free memory.
    #[inline]
    pub fn if_short(&self, figure: f64) -> f64 {
        if self.fails_otherwise | (self.memory.free() < self.reserve) { figure } else { 0.0 }
    }

    #[inline]
    pub fn copies(&self) -> f64 {
        self.primaries + self.standbys
    }

    #[inline]
    pub fn reserve_share(&self) -> f64 {
        self.reserve * self.memory.per_physical
    }

    #[inline]
    pub fn cpu_of_primaries(&self) -> f64 {
        (self.cpu.used - self.standby_cpu) * self.cpu.per_physical
    }

    #[inline]
    pub fn cpu_with_own(&self) -> f64 {
        (self.cpu.used - self.standby_cpu + self.own_cpu) * self.cpu.per_physical
    }

    #[inline]
    pub fn spindle_share(&self) -> f64 {
        self.spindles.used * self.per_spindle
    }
}
