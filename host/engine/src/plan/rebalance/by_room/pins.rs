//! Why no room was found.

use super::{Unit, missing_replicas};
use crate::fleet::Ledger;
use crate::model::plan::Pin;
use crate::plan::packing::Layout;
use crate::plan::rebalance::Planning;
use crate::plan::rebalance::packing_model::PackingModel;
use crate::schedule::{Pass, quota};

/// Says what holds each node that would take the unit's first replica if it were empty.
pub(super) fn pins(pass: &mut Pass, planning: &Planning, unit: &Unit) -> Vec<Pin> {
    if quota::limit_reached(pass, unit).is_some() {
        return Vec::new();
    }
    let pending = missing_replicas(pass.fleet(), unit);
    let model = PackingModel::new(pass, planning, &pending[..1]);
    let newcomer = model.problem.items.len() - 1;
    let layout = Layout::new(&model.problem);
    let mut pins = Vec::new();
    for bin in model.problem.items[newcomer].allowed.ones() {
        let node = pass.fleet().node(model.nodes[bin]);
        let is_large_enough = Ledger::new(&node.spec).is_ok_and(|empty| empty.fits(&pending[0]));
        if !is_large_enough || node.ledger.fits(&pending[0]) {
            continue;
        }
        let mut sizes =
            model.problem.items[newcomer].size.iter().zip(&model.problem.bins[bin].capacity);
        let can_be_cleared = sizes.all(|(size, capacity)| size <= capacity);
        let (replica, cause) = match (&model.pins[bin], layout.hardest_to_move(bin)) {
            (Some(pin), _) if !can_be_cleared => (pin.replica.clone(), pin.cause.as_str()),
            _ if !can_be_cleared => {
                (None, "what serves the node, or is leaving it, takes too much")
            }
            (_, Some((item, true))) => {
                (Some(model.cargo[item].name()), "its rules bar the nodes that have room")
            }
            (_, Some((item, false))) => {
                (Some(model.cargo[item].name()), "no other node has room for it")
            }
            (_, None) => (None, "too few of its replicas can go elsewhere within the limits"),
        };
        pins.push(Pin {
            node: node.spec.name.clone(),
            replica,
            cause: cause.to_owned(),
            immovable: !can_be_cleared,
        });
    }
    pins
}
