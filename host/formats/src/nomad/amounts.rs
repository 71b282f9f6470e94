//! Nomad's resources. Its CPU is in MHz, and keeps a name of its own so that it never meets cores.

use std::collections::BTreeMap;

use billet_engine::Quantity;
use billet_engine::spec::Resources;

use super::objects::Lifecycle;

pub(super) const MHZ: &str = "cpu_mhz";
pub(super) const CORES: &str = "reserved_cores";
pub(super) const MIB: u128 = 1 << 20;

/// Whole units, by resource.
pub(super) type Units = BTreeMap<String, u128>;

pub(super) fn units(pairs: impl IntoIterator<Item = (impl Into<String>, u128)>) -> Units {
    pairs.into_iter().fold(Units::new(), |mut all, (name, amount)| {
        *all.entry(name.into()).or_default() += amount;
        all
    })
}

pub(super) fn resources(units: Units) -> Result<Resources, String> {
    let each = units.into_iter().filter(|it| it.1 > 0).map(|(name, amount)| {
        let amount = Quantity::from_milli(amount.saturating_mul(1000));
        Ok((
            name.clone(),
            amount.ok_or_else(|| format!("its {name} is over the limit of {}", Quantity::MAX))?,
        ))
    });
    each.collect()
}

/// Tasks that run before or after the main ones take the same room. Sidecars run throughout.
pub(super) fn of_group<'a>(
    tasks: impl Iterator<Item = (&'a Lifecycle, Units)>,
    disk_mib: u64,
) -> Result<Resources, String> {
    let mut phases = BTreeMap::<String, [u128; 4]>::new();
    for (lifecycle, amounts) in tasks {
        let phase = match (lifecycle.hook.as_str(), lifecycle.sidecar) {
            ("prestart", true) => 0,
            ("prestart", false) => 1,
            ("poststop", _) => 2,
            _ => 3,
        };
        amounts
            .into_iter()
            .for_each(|(name, amount)| phases.entry(name).or_default()[phase] += amount);
    }
    let totals = phases.into_iter().map(|(name, [sidecars, before, after, main])| {
        (name, sidecars + before.max(after).max(main))
    });
    resources(totals.chain([("disk".to_owned(), u128::from(disk_mib) * MIB)]).collect())
}
