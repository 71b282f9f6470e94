//! Metrics that are read, but are stale, missing, impossible or misspelt.

use std::collections::BTreeSet;

use crate::base::wording::{counted, some_of, suggestion};
use crate::decide::policy::Policy;
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, NodeId};
use crate::model::input::{Figure, FleetInput, Input, NodeInput, NodeNumber};

/// A pass looks at this many nodes for the name that was meant, so that a fleet with no telemetry
/// does not pay for a scan in every request.
const NODES_SEARCHED: usize = 32;
const NAMES_SHOWN: usize = 8;

/// The names of the metrics that the first `nodes` nodes report.
fn reported_names(fleet: &Fleet, nodes: usize) -> BTreeSet<&str> {
    let samples = fleet.nodes_by_name().take(nodes).flat_map(|node| node.samples());
    samples.map(|sample| &*sample.metric).collect()
}

/// `guard` is a scorer whose vetoes may rest on the metric.
pub(super) fn about_metric(view: FleetView, metric: &str, guard: Option<&str>) -> Vec<String> {
    let fleet = view.fleet;
    let times = fleet.figures(&Figure::SampledAtMs(metric.to_owned()));
    let values = fleet.figures(&Figure::Reading(metric.to_owned()));
    let down = &fleet.roster().down;
    let fresh_from = view.fresh_from_ms(metric);
    let count = |test: fn(f64, f64, f64) -> bool| {
        let samples = times.iter().zip(values.iter());
        let everywhere = samples.filter(|&(&at, &value)| test(at, value, fresh_from)).count();
        let on_down =
            down.iter().filter(|node| test(times[node.row()], values[node.row()], fresh_from));
        everywhere - on_down.count()
    };
    let stale = count(|at, _, fresh_from| at < fresh_from);
    let silent = count(|at, _, _| at.is_nan());
    let impossible = count(|at, value, fresh_from| at >= fresh_from && value.is_nan());
    let up = view.size() - down.count();
    let nodes = counted(up, "node");

    let mut warnings = Vec::new();
    if stale > 0 {
        let age = view.max_metric_age.of(metric);
        warnings.push(format!(
            "{metric} is stale (older than {age}) on {stale} of {nodes}, \
             and counts as unknown there"
        ));
    }
    if impossible > 0 {
        let rows = (0..times.len()).filter(|&row| times[row] >= fresh_from && values[row].is_nan());
        let broken = rows.map(NodeId::at).filter(|&node| !down.contains(node));
        let names: BTreeSet<&str> = broken.map(|node| fleet.name(node)).collect();
        let names = some_of(names.iter().take(3), impossible);
        warnings.push(format!(
            "{metric} is impossible on {impossible} of {nodes} ({names}), \
             and counts as unknown there"
        ));
    }
    let unknown = silent + stale + impossible;
    match guard {
        Some(scorer) if unknown > 0 => warnings.push(format!(
            "scorer {scorer:?} cannot check {metric} on {unknown} of {nodes}; \
             set unknown: exclude to refuse them"
        )),
        _ if silent > 0 && silent < up => warnings.push(format!(
            "{metric} is missing on {silent} of {nodes}, and counts as unknown there"
        )),
        _ => {}
    }
    // Running with no telemetry is ordinary, so a metric that nobody reports must look like a typo.
    if silent == up && up > 0 {
        let names = reported_names(fleet, NODES_SEARCHED);
        let hint = suggestion(metric, names.iter().copied());
        if !hint.is_empty() && !names.contains(metric) {
            warnings.push(format!("no node reports the metric {metric:?}{hint}"));
        }
    }
    warnings
}

/// The metric that an input rests on.
fn metric_of(input: &Input) -> Option<&str> {
    let number = match input {
        Input::Node(NodeInput::Number(number))
        | Input::Fleet(FleetInput::Mean(number) | FleetInput::Deviation(number)) => number,
        _ => return None,
    };
    match number {
        NodeNumber::Metric(metric) | NodeNumber::Figure(Figure::CpuSince(metric)) => Some(metric),
        NodeNumber::Matches(condition) => condition.input().metric(),
        NodeNumber::Figure(_) => None,
    }
}

impl Fleet {
    /// A warning for each metric that a scorer reads and no node reports, and for each label or
    /// resource that looks misspelt.
    pub fn missing_inputs(&self, policy: &Policy) -> Vec<String> {
        let mut warnings = self.misspelt_inputs(policy);
        if self.node_count() == 0 {
            return warnings;
        }
        let names = reported_names(self, usize::MAX);
        for scorer in policy.scorers.iter() {
            let read: BTreeSet<&str> = scorer.inputs.iter().filter_map(metric_of).collect();
            for metric in read.difference(&names) {
                let mut hint = suggestion(metric, names.iter().copied());
                if hint.is_empty() && !names.is_empty() {
                    let some = some_of(names.iter().take(NAMES_SHOWN), names.len());
                    hint = format!("; the nodes report {some}");
                }
                warnings.push(format!(
                    "no node reports the metric {metric:?}, which scorer {:?} reads{hint}",
                    scorer.name
                ));
            }
        }
        warnings
    }
}
