//! Nomad's resources. Its CPU is in MHz, and keeps a name of its own so that it never meets cores.

use std::collections::BTreeMap;

use billet_engine::Quantity;
use billet_engine::spec::Resources;

use super::objects::Lifecycle;

pub(super) const MHZ: &str = "cpu_mhz";
pub(super) const CORES: &str = "reserved_cores";

/// Whole units, by resource.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Units(pub BTreeMap<String, u128>);

pub(super) fn bytes(mib: u64) -> u128 {
    u128::from(mib) << 20
}

pub(super) fn quantity(resource: &str, amount: u128) -> Result<Quantity, String> {
    Quantity::from_milli(amount.saturating_mul(1000))
        .ok_or_else(|| format!("its {resource} is over the limit of {}", Quantity::MAX))
}

impl Units {
    pub fn add(&mut self, resource: &str, amount: u128) {
        if amount > 0 {
            let sum = self.0.entry(resource.to_owned()).or_default();
            *sum = sum.saturating_add(amount);
        }
    }

    pub fn resources(&self) -> Result<Resources, String> {
        let mut resources = Resources::new();
        for (resource, &amount) in &self.0 {
            resources.insert(resource.clone(), quantity(resource, amount)?);
        }
        Ok(resources)
    }
}

/// What one task asks for, or holds.
pub(super) struct TaskAmounts<'a> {
    pub lifecycle: &'a Lifecycle,
    pub mhz: u128,
    pub cores: u128,
    pub memory: u128,
    /// The type and the count.
    pub devices: Vec<(&'a str, u128)>,
}

/// The most that is in use at once: before the main tasks, beside them, or after them.
fn peak(tasks: &[TaskAmounts], amount: impl Fn(&TaskAmounts) -> u128) -> u128 {
    let mut before = 0;
    let mut during = 0;
    let mut after = 0;
    for task in tasks {
        match task.lifecycle.hook.as_str() {
            "prestart" if task.lifecycle.sidecar => {
                before += amount(task);
                during += amount(task);
            }
            "prestart" => before += amount(task),
            "poststop" => after += amount(task),
            _ => during += amount(task),
        }
    }
    before.max(during).max(after)
}

/// Tasks that run one after another share memory and MHz. Cores and devices are a task's alone.
pub(super) fn of_group(tasks: &[TaskAmounts], disk_mib: u64) -> Units {
    let mut units = Units::default();
    units.add("disk", bytes(disk_mib));
    units.add("memory", peak(tasks, |task| task.memory));
    units.add(MHZ, peak(tasks, |task| if task.cores == 0 { task.mhz } else { 0 }));
    for task in tasks {
        if task.cores > 0 {
            units.add(CORES, task.cores);
            units.add(MHZ, task.mhz);
        }
        for &(kind, count) in &task.devices {
            units.add(kind, count);
        }
    }
    units
}
