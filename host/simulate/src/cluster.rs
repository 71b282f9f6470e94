//! The machines themselves: the power that they draw, and how warm they get.
//!
//! Power is constant between events, so each temperature follows one exponential, and nothing is
//! approximated by steps. `libm` gives the same last digits on every machine.

use std::collections::HashMap;

use billet_engine::spec::{NodeSpec, Power, Status};
use billet_engine::{Fleet, Span};

const TIME_CONSTANT: Span = Span::from_seconds(120);

/// The power and thermal model of one node, and its present state.
#[derive(Default)]
struct Machine {
    power: Option<Power>,
    ambient: f64,
    degrees_per_watt: f64,
    degrees_per_rack_watt: f64,
    time_constant_s: f64,
    rack: Option<usize>,
    cores: f64,
    /// Thousandths, for each of the cluster's resources.
    used: Vec<u128>,
    cores_used: f64,
    is_awake: bool,
    is_down: bool,
    watts: f64,
    temp: f64,
    /// The time of `temp`.
    at_ms: i64,
}

/// Machines that share a `rack` label, and so warm each other.
#[derive(Default)]
struct Rack {
    watts: f64,
    /// The machines that the rack's heat reaches.
    warmed: Vec<usize>,
}

/// Temperature statistics over a run.
#[derive(Default)]
pub struct Heat {
    pub peak: f64,
    /// Time above the temperature limit, summed over the nodes.
    pub seconds_over: f64,
    /// The cores in use, integrated over time.
    pub core_seconds: f64,
    /// The same, weighted by the temperature of their node.
    pub degree_core_seconds: f64,
    /// The highest temperature since `take_recent_peak` was last called.
    recent_peak: f64,
}

/// The cluster's total of one resource, in thousandths.
pub struct Resource {
    pub name: String,
    pub capacity: u128,
    pub used: u128,
}

/// The physical side of a simulation: the machines behind the fleet's nodes.
pub struct SimulatedCluster {
    /// The nodes' names, sorted. `machines` is in the same order.
    pub names: Vec<String>,
    machines: Vec<Machine>,
    racks: Vec<Rack>,
    limit: f64,
    pub resources: Vec<Resource>,
    pub watts: f64,
    pub awake: usize,
    pub heat: Heat,
}

impl Machine {
    fn new(spec: &NodeSpec, rack: Option<usize>, resources: usize, at_ms: i64) -> Self {
        let thermal = spec.thermal.unwrap_or_default();
        Self {
            power: spec.power,
            ambient: thermal.ambient(),
            degrees_per_watt: thermal.degrees_per_watt(),
            degrees_per_rack_watt: thermal.degrees_per_rack_watt.unwrap_or(0.0),
            time_constant_s: thermal.time_constant.unwrap_or(TIME_CONSTANT).seconds(),
            rack,
            cores: spec.capacity.get("cpu").map_or(0.0, |cpu| cpu.units()),
            used: vec![0; resources],
            at_ms,
            ..Self::default()
        }
    }

    fn load(&self) -> f64 {
        if self.cores > 0.0 { (self.cores_used / self.cores).min(1.0) } else { 0.0 }
    }

    /// The temperature that it is heading for.
    fn steady(&self, racks: &[Rack]) -> f64 {
        let others = self.rack.map_or(0.0, |rack| racks[rack].watts - self.watts);
        self.ambient + self.degrees_per_watt * self.watts + self.degrees_per_rack_watt * others
    }
}

impl SimulatedCluster {
    /// Every node starts at the temperature that its first load would bring it to.
    pub fn new(fleet: &Fleet, limit: f64, now_ms: i64) -> Self {
        let resources = fleet.usage().into_iter().filter(|(_, usage)| usage.capacity > 0);
        let resources = resources.map(|(name, usage)| Resource {
            name: name.to_owned(),
            capacity: usage.capacity,
            used: 0,
        });
        let mut cluster = Self {
            names: fleet.node_names().map(str::to_owned).collect(),
            machines: Vec::new(),
            racks: Vec::new(),
            limit,
            resources: resources.collect(),
            watts: 0.0,
            awake: 0,
            heat: Heat { peak: f64::MIN, ..Heat::default() },
        };
        let mut racks = HashMap::new();
        for (node, spec) in fleet.node_names().filter_map(|name| fleet.node_spec(name)).enumerate()
        {
            let known = racks.len();
            let rack =
                spec.labels.get("rack").map(|label| *racks.entry(label.clone()).or_insert(known));
            cluster.racks.resize_with(racks.len(), Rack::default);
            let machine = Machine::new(&spec, rack, cluster.resources.len(), now_ms);
            if let Some(rack) = rack
                && machine.degrees_per_rack_watt > 0.0
            {
                cluster.racks[rack].warmed.push(node);
            }
            cluster.machines.push(machine);
            cluster.sync_node(fleet, node, now_ms);
        }
        for machine in &mut cluster.machines {
            machine.temp = machine.steady(&cluster.racks);
            cluster.heat.peak = cluster.heat.peak.max(machine.temp);
        }
        cluster.heat.recent_peak = cluster.heat.peak;
        cluster
    }

    pub fn node(&self, name: &str) -> Option<usize> {
        self.names.binary_search_by(|other| other.as_str().cmp(name)).ok()
    }

    /// How long it takes until every temperature has all but stopped changing.
    pub fn settles_in_ms(&self) -> i64 {
        (10_000.0 * self.machines.iter().map(|machine| machine.time_constant_s).fold(0.0, f64::max))
            as i64
    }

    /// Updates a machine's load and power from what the fleet has on its node.
    pub fn sync_node(&mut self, fleet: &Fleet, node: usize, now_ms: i64) {
        self.advance_temperature(node, now_ms);
        if let Some(rack) = self.machines[node].rack {
            for index in 0..self.racks[rack].warmed.len() {
                self.advance_temperature(self.racks[rack].warmed[index], now_ms);
            }
        }
        let name = &self.names[node];
        let machine = &mut self.machines[node];
        let usage = fleet.node_usage(name);
        let used = |resource: &str| usage.get(resource).map_or(0, |usage| usage.used);
        for (total, own) in self.resources.iter_mut().zip(&mut machine.used) {
            let used = used(&total.name);
            total.used = total.used + used - *own;
            *own = used;
        }
        machine.cores_used = used("cpu") as f64 / 1000.0;
        machine.is_down = fleet.node_status(name) == Some(Status::Down);
        self.awake -= usize::from(machine.is_awake);
        machine.is_awake = !machine.is_down && fleet.replicas_on(name) > 0;
        self.awake += usize::from(machine.is_awake);

        let power = machine.power.unwrap_or(Power::TYPICAL);
        let watts = if machine.is_down {
            0.0
        } else if !machine.is_awake {
            power.off()
        } else {
            power.awake(machine.load(), used("gpu") as f64 / 1000.0)
        };
        let change = watts - machine.watts;
        machine.watts = watts;
        self.watts += change;
        if let Some(rack) = machine.rack {
            self.racks[rack].watts += change;
        }
    }

    /// Brings a node's temperature up to `now_ms`.
    fn advance_temperature(&mut self, node: usize, now_ms: i64) {
        let machine = &mut self.machines[node];
        let heat = &mut self.heat;
        if now_ms <= machine.at_ms {
            return;
        }
        let seconds = (now_ms - machine.at_ms) as f64 / 1000.0;
        let tau = machine.time_constant_s;
        let from = machine.temp;
        let steady = machine.steady(&self.racks);
        let to = steady + (from - steady) * libm::exp(-seconds / tau);
        let until_limit =
            || (tau * libm::log((from - steady) / (self.limit - steady))).min(seconds);
        heat.seconds_over += match (from > self.limit, to > self.limit) {
            (true, true) => seconds,
            (true, false) => until_limit(),
            (false, true) => seconds - until_limit(),
            (false, false) => 0.0,
        };
        heat.core_seconds += machine.cores_used * seconds;
        heat.degree_core_seconds += machine.cores_used * (steady * seconds + (from - to) * tau);
        heat.peak = heat.peak.max(to);
        heat.recent_peak = heat.recent_peak.max(to);
        machine.temp = to;
        machine.at_ms = now_ms;
    }

    /// The highest temperature since this was last asked.
    pub fn take_recent_peak(&mut self, now_ms: i64) -> f64 {
        for node in 0..self.machines.len() {
            self.advance_temperature(node, now_ms);
        }
        let hottest = self.machines.iter().map(|machine| machine.temp).fold(f64::MIN, f64::max);
        std::mem::replace(&mut self.heat.recent_peak, hottest)
    }

    /// `cpu_load`, `temp` and `watts`, as a node's sensors would round them; nothing if it is down.
    pub fn sense(&mut self, node: usize, now_ms: i64) -> Option<[f64; 3]> {
        self.advance_temperature(node, now_ms);
        let machine = &self.machines[node];
        if machine.is_down {
            return None;
        }
        // A model may run hotter than any sensor reads, and must not then look like a broken one.
        let sensor = billet_engine::Bounds::TEMPERATURE;
        let temp = machine.temp.clamp(sensor.lowest, sensor.highest);
        let values = [100.0 * machine.load(), temp, machine.watts];
        Some(values.map(|value| (value * 10.0).round() / 10.0))
    }
}
