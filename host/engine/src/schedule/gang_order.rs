//! Puts the members of a gang after those that their `affinity_to` selects.

use super::queue::lineup::Unit;
use crate::model::spec::WorkloadSpec;

/// Orders a gang so that each member follows those that its `affinity_to` selects.
///
/// `unit` has its anchors first, and keeps them so. Where members are drawn to each other, a required
/// rule counts before a preferred one, and then the order stays as it was.
pub(super) fn drawn_last(mut unit: Unit) -> Unit {
    if unit.iter().all(|spec| spec.affinity_to.is_empty()) {
        return unit;
    }
    let mut ordered = Unit::with_capacity(unit.len());
    while !unit.is_empty() {
        let first_ready = |minds_preferred: bool| {
            unit.iter().position(|spec| !awaits_any(spec, &unit, minds_preferred))
        };
        let next = first_ready(true).or_else(|| first_ready(false)).unwrap_or(0);
        ordered.push(unit.remove(next));
    }
    ordered
}

/// Whether `spec` should follow one of `rest`. A rule that selects itself needs no other first.
fn awaits_any(spec: &WorkloadSpec, rest: &Unit, minds_preferred: bool) -> bool {
    if let Some(anchor) = spec.anchor()
        && rest.iter().any(|mate| mate.name == anchor)
    {
        return true;
    }
    spec.affinity_to.iter().any(|rule| {
        let selector = rule.selector.as_ref();
        (minds_preferred || rule.weight.is_none())
            && !spec.selects(selector, spec)
            && rest.iter().any(|mate| spec.selects(selector, mate))
    })
}
