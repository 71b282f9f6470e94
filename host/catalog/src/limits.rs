//! A scorer's limits: the defaults, what its policy asks for, and the most that it may ask for.

use std::time::Duration;

use billet_engine::Span;
use billet_engine::policy::{PolicyError, PolicySpec, ScorerSpec};
use billet_sandbox::Limits;

/// The ceilings, unless an operator sets others.
pub const CEILINGS: Limits = Limits {
    fuel_per_call: 2_000_000_000,
    fuel_per_row: 2_000_000,
    deadline: Duration::from_secs(20),
    memory_bytes: 1 << 30,
};

/// The limits that a scorer runs under.
pub(crate) fn of(scorer: &ScorerSpec) -> Limits {
    let asked = scorer.limits.clone().unwrap_or_default();
    let usual = Limits::default();
    Limits {
        fuel_per_call: asked.fuel_per_call.unwrap_or(usual.fuel_per_call),
        fuel_per_row: asked.fuel_per_row.unwrap_or(usual.fuel_per_row),
        deadline: asked.deadline.map_or(usual.deadline, Span::duration),
        memory_bytes: asked.memory.map_or(usual.memory_bytes, |bytes| bytes.units() as usize),
    }
}

/// Refuses a policy that raises a scorer's limit past its ceiling. The defaults are always allowed.
pub fn check_ceilings(spec: &PolicySpec, ceilings: Limits) -> Result<(), PolicyError> {
    let parts = |limits: Limits| {
        [
            limits.fuel_per_call,
            limits.fuel_per_row,
            limits.deadline.as_millis() as u64,
            limits.memory_bytes as u64,
        ]
    };
    let names =
        [("fuel_per_call", ""), ("fuel_per_row", ""), ("deadline", " ms"), ("memory", " bytes")];
    for (index, scorer) in spec.all_scorers().enumerate() {
        let bounds = parts(ceilings)
            .into_iter()
            .zip(parts(Limits::default()))
            .map(|(ceiling, usual)| ceiling.max(usual));
        for (((name, unit), asked), most) in names.into_iter().zip(parts(of(scorer))).zip(bounds) {
            if asked > most {
                return Err(spec.blame(
                    index,
                    format!("limits.{name} is {asked}{unit}, over the ceiling of {most}{unit}"),
                ));
            }
        }
    }
    Ok(())
}
