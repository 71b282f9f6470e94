//! A node as the balance score sees it: small enough to copy for every move that is tried.

use crate::model::spec::WorkloadSpec;

/// The resources that the balance score looks at.
pub(crate) const RESOURCES: [&str; 4] = ["memory", "disk", "cpu", "spindles"];

/// How much of one resource a node has and uses, in natural units.
#[derive(Clone, Copy)]
pub(crate) struct Gauge {
    pub capacity: f64,
    pub used: f64,
    /// NaN where the node has none.
    pub per_physical: f64,
}

/// The figures of one node that the balance score is made from.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub is_down: bool,
    pub memory: Gauge,
    pub disk: Gauge,
    pub cpu: Gauge,
    pub spindles: Gauge,
    /// Of `cpu.used`, what standbys hold; and beside it, what the node keeps for itself.
    pub standby_cpu: f64,
    pub own_cpu: f64,
    /// Unlike the other shares, that of spindles is of the overcommitted capacity.
    pub per_spindle: f64,
    pub primaries: f64,
    pub standbys: f64,
    /// Memory that must stay free for a failover.
    pub reserve: f64,
    /// Whether it fails N+1 for a resource other than memory.
    pub fails_otherwise: bool,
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
        let under = |listed: Option<&Vec<String>>, resource: &str| {
            let is_listed = listed.is_some_and(|names| names.iter().any(|name| name == resource));
            if is_listed { workload.request(resource).units() } else { 0.0 }
        };
        let holds = workload.standby.as_ref().map(|standby| &standby.holds);
        let reserves = workload.standby.as_ref().map(|standby| &standby.reserves);
        Self {
            replicas: 1.0,
            runs: RESOURCES.map(|resource| workload.request(resource).units()),
            holds: RESOURCES.map(|resource| under(holds, resource)),
            reserves: under(reserves, "memory"),
            conflicts: 0.0,
        }
    }

    /// The cores that the replica's standby holds.
    pub fn standby_cpu(&self) -> f64 {
        self.holds[2]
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
        let standbys = self.standbys + sign;
        let standby_cpu = self.standby_cpu + sign * demand.standby_cpu();
        Self { standbys, standby_cpu, reserve, ..self.taking(&demand.holds, sign) }
    }

    /// Whether it has the room for what it has gained since `before`, and keeps N+1 no worse.
    #[inline]
    pub fn is_sound_after(&self, before: &Self) -> bool {
        let fits = |own: Gauge, old: Gauge| {
            (own.used <= old.used) | (own.used <= own.capacity * (1.0 + 1e-12))
        };
        let margin = |load: &Self| load.memory.free() - load.reserve;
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
