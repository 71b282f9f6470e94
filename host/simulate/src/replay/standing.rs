//! The fleet files' own workloads, which are placed once and then stay where they are.

use std::sync::Arc;

use billet_engine::policy::Policy;
use billet_engine::spec::{NodeSpec, Power, WorkloadSpec};
use billet_engine::{Change, Explain, PassOptions, Placer, ScheduledFleet};

use crate::{Error, QueueRule, Study};

/// The name of a policy that never runs, so that the workloads which name it get no turn.
const NO_TURN: &str = "\u{2063}";

/// The fleet as a run starts with it. Scorers see the same power model that the cluster uses.
pub fn fleet(study: &Study, policy: &Policy) -> Result<ScheduledFleet, Error> {
    let mut fleet = study.fleet.clone();
    for spec in study.fleet.node_names().filter_map(|name| study.fleet.node_spec(name)) {
        let spec =
            NodeSpec { power: spec.power.or(Some(Power::TYPICAL)), metrics_at: None, ..spec };
        fleet.apply(Change::PutNode(Box::new(spec)), study.start)?;
    }
    Placer::new(&mut fleet, policy, study.start).explaining(Explain::Best(0)).place_all();
    // One that is left waiting would otherwise hold up the trace's jobs for good.
    for spec in study.fleet.workload_specs() {
        let name = spec.name.clone();
        let spec = WorkloadSpec { policy: Some(NO_TURN.to_owned()), ..spec.clone() };
        fleet.apply(Change::PutWorkload(Arc::new(spec)), study.start)?;
        let unreserve = Change::Reserve { workload: name, nodes: Vec::new(), terms: None };
        fleet.apply(unreserve, study.start)?;
    }
    Ok(fleet)
}

/// The options under which a pass serves the trace's jobs by `rule`, and leaves the rest alone.
pub fn options(rule: QueueRule) -> PassOptions {
    PassOptions {
        discipline: rule.discipline(),
        only_preempts: true,
        brief_refusals: true,
        unrunnable: vec![Some(NO_TURN.to_owned())],
        ..PassOptions::default()
    }
}
