//! What a scrape of node_exporter or DCGM's exporter says of a node.

mod text;

use std::collections::BTreeMap;

use billet_engine::{Bounds, Timestamp};

use crate::{ReadError, Source};
use text::Series;

/// The hwmon drivers of processors. Wi-Fi chips, disks and boards have sensors too.
pub const CPU_CHIPS: [&str; 5] = ["coretemp", "k10temp", "zenpower", "k8temp", "cpu_thermal"];
const CPU_ZONES: [&str; 3] = ["x86_pkg_temp", "cpu-thermal", "cpu_thermal"];
/// The series that tell how old a scrape is.
const DATED_BY: [&str; 5] = [
    "node_cpu_seconds_total",
    "node_hwmon_temp_celsius",
    "node_thermal_zone_temp",
    "node_memory_MemTotal_bytes",
    "DCGM_FI_DEV_GPU_TEMP",
];

/// The readings in one scrape.
#[derive(Debug, Default)]
pub struct Scrape {
    pub host: Option<String>,
    /// If its series have timestamps, the latest.
    pub at: Option<Timestamp>,
    /// `temp`, `gpu_temp` and `memory_used`, as far as it tells.
    pub metrics: BTreeMap<String, f64>,
    /// Counters, so it takes two scrapes to tell the load.
    pub cpu: Option<CpuSeconds>,
    /// The one-minute load average, in percent of the processors.
    pub load_average: Option<f64>,
    /// A warning for each metric that leaves out a sensor with an impossible reading.
    pub broken_sensors: Vec<String>,
}

/// The counters of CPU time, summed over the processors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuSeconds {
    idle: f64,
    all: f64,
}

impl CpuSeconds {
    /// In percent. Nothing if no time has passed, or the counters were reset.
    pub fn load_since(self, earlier: Self) -> Option<f64> {
        let idle = self.idle - earlier.idle;
        let all = self.all - earlier.all;
        if all > 0.0 && idle >= 0.0 {
            Some((100.0 * (1.0 - idle / all)).clamp(0.0, 100.0))
        } else {
            None
        }
    }
}

/// Whether `text` is a scrape, and so is not JSON or YAML.
pub fn is_scrape(text: &str) -> bool {
    text::series(text)
        .next()
        .is_some_and(|first| first.is_ok_and(|series| !series.name.ends_with(':')))
}

/// Every series of a scrape that has a finite value.
struct Samples<'a> {
    series: Vec<Series<'a>>,
}

impl Samples<'_> {
    fn named(&self, name: &str) -> impl Iterator<Item = &Series<'_>> {
        self.series.iter().filter(move |series| series.name == name)
    }

    fn values(&self, name: &str, counts: impl Fn(&Series) -> bool) -> Vec<f64> {
        self.named(name).filter(|series| counts(series)).map(|series| series.value).collect()
    }

    fn one(&self, name: &str) -> Option<f64> {
        self.named(name).map(|series| series.value).reduce(f64::max)
    }

    /// The sensors of the processors' own chips; and their thermal zones, if none of those works.
    fn cpu_temps(&self) -> Vec<f64> {
        let is_among =
            |value: Option<&str>, all: &[&str]| value.is_some_and(|value| all.contains(&value));
        let chips = self
            .named("node_hwmon_chip_names")
            .filter(|series| is_among(series.label("chip_name"), &CPU_CHIPS));
        let chips: Vec<&str> = chips.filter_map(|series| series.label("chip")).take(256).collect();
        let mut temps =
            self.values("node_hwmon_temp_celsius", |series| is_among(series.label("chip"), &chips));
        if !temps.iter().any(|&temp| Bounds::TEMPERATURE.contains(temp)) {
            temps.extend(self.values("node_thermal_zone_temp", |series| {
                is_among(series.label("type"), &CPU_ZONES)
            }));
        }
        temps
    }

    fn memory_used(&self) -> Option<f64> {
        let bytes = |field: &str| self.one(&format!("node_memory_{field}_bytes"));
        // Old kernels have no MemAvailable.
        let available = bytes("MemAvailable")
            .or_else(|| Some(bytes("MemFree")? + bytes("Buffers")? + bytes("Cached")?));
        Some((100.0 * (1.0 - available? / bytes("MemTotal")?)).clamp(0.0, 100.0))
    }

    /// Guests' time is counted twice by the kernel, and node_exporter keeps it out of these series.
    fn seconds(&self, counts: impl Fn(&str) -> bool) -> impl Iterator<Item = f64> {
        self.named("node_cpu_seconds_total")
            .filter(move |series| series.label("mode").is_some_and(&counts))
            .map(|series| series.value)
    }
}

impl Scrape {
    pub fn read(source: &Source) -> Result<Self, ReadError> {
        let mut all = Samples { series: Vec::new() };
        for series in text::series(&source.text) {
            let series = series.map_err(|problem| problem.in_file(&source.name))?;
            if series.value.is_finite() {
                all.series.push(series);
            }
        }
        let processors = all.seconds(|mode| mode == "idle").count();
        let host = all.named("node_uname_info").find_map(|series| series.label("nodename"));
        let dated = all.series.iter().filter(|series| DATED_BY.contains(&series.name));
        let mut scrape = Self {
            host: host.or_else(|| all.series.iter().find_map(Series::host)).map(str::to_owned),
            at: dated.filter_map(|series| series.at).max(),
            ..Self::default()
        };
        if processors > 0 {
            scrape.cpu = Some(CpuSeconds {
                idle: all.seconds(|mode| mode == "idle").sum(),
                all: all.seconds(|_| true).sum(),
            });
            if let Some(load) = all.one("node_load1")
                && load >= 0.0
            {
                scrape.load_average = Some((100.0 * load / processors as f64).min(100.0));
            }
        }
        scrape.add_hottest("temp", &all.cpu_temps());
        scrape.add_hottest("gpu_temp", &all.values("DCGM_FI_DEV_GPU_TEMP", |_| true));
        if let Some(used) = all.memory_used().filter(|used| used.is_finite()) {
            scrape.metrics.insert("memory_used".to_owned(), used);
        }
        Ok(scrape)
    }

    /// The hottest sensor that works. If none does, the metric gets an impossible value, which
    /// makes it unknown at once.
    fn add_hottest(&mut self, metric: &str, temps: &[f64]) {
        let bounds = Bounds::TEMPERATURE;
        let hottest = temps.iter().copied().filter(|&temp| bounds.contains(temp)).reduce(f64::max);
        if let Some(temp) = hottest.or(temps.first().copied()) {
            self.metrics.insert(metric.to_owned(), temp);
        }
        if hottest.is_some()
            && let Some(objection) = temps.iter().find_map(|&temp| bounds.objection(metric, temp))
        {
            self.broken_sensors.push(format!("a sensor reports {objection} and is left out"));
        }
    }
}
