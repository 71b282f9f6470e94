//! The fleet at one moment, and the tests of its nodes that depend on that moment.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::base::quantity::units;
use crate::base::{Span, Timestamp};
use crate::fleet::rank::Rank;
use crate::fleet::{Fleet, Node, NodeId, NodeSet};
use crate::model::condition::{Condition, Constraint};
use crate::model::input::{Figure, NodeInput, NodeNumber};
use crate::model::policy::MetricAges;
use crate::model::refusal::{Found, Value};
use crate::model::spec::{Affinity, WorkloadSpec};

/// A fleet, with the time and the age limits that decide which of its metrics are stale.
#[derive(Clone, Copy)]
pub(crate) struct FleetView<'a> {
    pub fleet: &'a Fleet,
    pub now: Timestamp,
    pub max_metric_age: &'a MetricAges,
    pub line: LineView<'a>,
}

/// What each waiting unit has from its policy's `order`, by the name in its rank.
pub(crate) type OrderPoints = HashMap<Arc<str>, f64, foldhash::fast::RandomState>;

/// What a decision must know of the line, to tell which reservations bind it and how.
#[derive(Clone, Copy, Default)]
pub(crate) struct LineView<'a> {
    /// Whether the workload's policy lets it borrow reserved room.
    pub backfills: bool,
    pub learned_durations: bool,
    pub points: Option<&'a OrderPoints>,
}

impl LineView<'_> {
    /// The rank, with its unit's points if it has any.
    pub fn scored(&self, rank: Rank) -> Rank {
        match self.points.and_then(|points| points.get(&rank.name)) {
            Some(&points) => rank.with_points(points),
            None => rank,
        }
    }
}

impl<'a> FleetView<'a> {
    /// How long a replica of `spec` should run, if that is known.
    pub fn expected_duration(&self, spec: &WorkloadSpec) -> Option<Span> {
        spec.duration.or_else(|| self.learned_duration(spec))
    }

    /// What outcomes have taught, if the policy asks for that and the workload gives no duration.
    pub fn learned_duration(&self, spec: &WorkloadSpec) -> Option<Span> {
        if spec.duration.is_some() || !self.line.learned_durations {
            return None;
        }
        self.fleet.learned_duration(spec.class())
    }

    /// How many nodes there are.
    pub fn size(&self) -> usize {
        self.fleet.node_count()
    }

    /// Samples from before this time are stale.
    pub fn fresh_from_ms(&self, metric: &str) -> f64 {
        (self.now.unix_ms() - self.max_metric_age.of(metric).ms()) as f64
    }

    /// The node's reading of `metric`, unless that is stale or impossible.
    pub fn fresh_reading(&self, node: &Node, metric: &str) -> Option<f64> {
        let sample = node.sample(metric).filter(|sample| sample.is_possible())?;
        let is_fresh = sample.at.unix_ms() as f64 >= self.fresh_from_ms(metric);
        is_fresh.then_some(sample.value)
    }

    /// Appends the value of `number` on each of `nodes`.
    pub fn numbers(&self, number: &NodeNumber, nodes: &[NodeId], out: &mut Vec<f64>) {
        match number {
            NodeNumber::Figure(figure) => {
                let column = self.fleet.figures(figure);
                let column = column.as_slice();
                out.extend(nodes.iter().map(|node| column[node.row()]));
            }
            NodeNumber::Metric(metric) => {
                let readings = self.fleet.figures(&Figure::Reading(metric.clone()));
                let times = self.fleet.figures(&Figure::SampledAtMs(metric.clone()));
                let readings = readings.as_slice();
                let times = times.as_slice();
                let fresh_from = self.fresh_from_ms(metric);
                out.extend(nodes.iter().map(|node| {
                    let reading = readings[node.row()];
                    if times[node.row()] >= fresh_from { reading } else { f64::NAN }
                }));
            }
            NodeNumber::Matches(condition) => {
                let passing = self.passing(condition);
                out.extend(nodes.iter().map(|&node| f64::from(u8::from(passing.contains(node)))));
            }
        }
    }

    /// The same, for stretches of rows.
    pub fn numbers_in(&self, number: &NodeNumber, runs: &[Range<usize>], out: &mut Vec<f64>) {
        match number {
            NodeNumber::Figure(figure) => {
                let column = self.fleet.figures(figure);
                for run in runs {
                    out.extend_from_slice(&column[run.clone()]);
                }
            }
            NodeNumber::Metric(metric) => {
                let readings = self.fleet.figures(&Figure::Reading(metric.clone()));
                let times = self.fleet.figures(&Figure::SampledAtMs(metric.clone()));
                let fresh_from = self.fresh_from_ms(metric);
                for run in runs {
                    let samples = readings[run.clone()].iter().zip(&times[run.clone()]);
                    out.extend(
                        samples.map(
                            |(&reading, &at)| if at >= fresh_from { reading } else { f64::NAN },
                        ),
                    );
                }
            }
            NodeNumber::Matches(condition) => {
                let passing = self.passing(condition);
                for run in runs {
                    out.extend(
                        run.clone()
                            .map(|row| [0.0, 1.0][usize::from(passing.contains(NodeId::at(row)))]),
                    );
                }
            }
        }
    }

    pub fn device_free(&self, resource: &str, node: NodeId) -> Vec<f64> {
        let account = self.fleet.node(node).ledger.account(resource);
        account
            .into_iter()
            .flat_map(|account| account.device_free())
            .map(|free| units(free.into()))
            .collect()
    }

    pub fn set(&self, key: &str, node: NodeId) -> &'a [String] {
        self.fleet
            .node(node)
            .spec
            .sets
            .as_ref()
            .and_then(|sets| sets.get(key))
            .map_or(&[], Vec::as_slice)
    }

    /// The nodes that pass a condition.
    pub fn passing(&self, condition: &Condition) -> Arc<NodeSet> {
        let predicate = condition.predicate();
        let all = || (0..self.size()).map(NodeId::at).collect::<Vec<_>>();
        Arc::new(match condition.input() {
            NodeInput::Text(text) => return self.fleet.texts(text).passing(condition),
            NodeInput::Number(number) => {
                let mut values = Vec::new();
                self.numbers(number, &all(), &mut values);
                NodeSet::matching(&values, |&value| predicate.passes_numbers(&[value]))
            }
            NodeInput::DeviceFree(resource) => NodeSet::matching(&all(), |&node| {
                predicate.passes_numbers(&self.device_free(resource, node))
            }),
            NodeInput::Set(key) => {
                NodeSet::matching(&all(), |&node| predicate.passes_set(self.set(key, node)))
            }
        })
    }

    /// The nodes that meet an affinity.
    pub fn drawing(&self, affinity: &Affinity) -> Arc<NodeSet> {
        let mut nodes = self.passing(&affinity.condition);
        for condition in &affinity.and {
            Arc::make_mut(&mut nodes).keep(&self.passing(condition));
        }
        nodes
    }

    /// The nodes that meet all of `constraints`, leaving aside those that count replicas.
    pub fn meeting(&self, constraints: &[Constraint]) -> NodeSet {
        let mut nodes = NodeSet::all(self.size());
        for constraint in constraints {
            match constraint {
                Constraint::Holds(condition) => nodes.keep(&self.passing(condition)),
                Constraint::AnyOf(alternatives) => {
                    let mut any = NodeSet::none(self.size());
                    for all in alternatives {
                        any.add(&self.meeting(all));
                    }
                    nodes.keep(&any);
                }
                Constraint::DistinctHosts(_) | Constraint::DistinctProperty { .. } => {}
            }
        }
        nodes
    }

    /// The nodes that a workload's lasting constraints and its tolerations allow.
    pub fn suiting(&self, workload: &WorkloadSpec) -> NodeSet {
        let lasting: Vec<_> =
            workload.constraints.iter().filter(|rule| rule.is_lasting()).cloned().collect();
        let taints = self.fleet.roster().taints.iter();
        let barred =
            taints.filter(|(taint, _)| workload.is_barred_by(taint)).flat_map(|(_, nodes)| nodes);
        let mut nodes = self.meeting(&lasting);
        nodes.remove(&NodeSet::of(self.size(), barred.copied()));
        nodes
    }

    /// [`FleetView::meeting`], for one node.
    pub fn meets(&self, constraint: &Constraint, node: NodeId) -> bool {
        let condition = match constraint {
            Constraint::Holds(condition) => condition,
            Constraint::AnyOf(alternatives) => {
                return alternatives
                    .iter()
                    .any(|all| all.iter().all(|inner| self.meets(inner, node)));
            }
            Constraint::DistinctHosts(_) | Constraint::DistinctProperty { .. } => return true,
        };
        let predicate = condition.predicate();
        match condition.input() {
            NodeInput::Text(text) => predicate.passes_text(text.of(&self.fleet.node(node).spec)),
            NodeInput::Number(number) => {
                let mut value = Vec::new();
                self.numbers(number, &[node], &mut value);
                predicate.passes_numbers(&value)
            }
            NodeInput::DeviceFree(resource) => {
                predicate.passes_numbers(&self.device_free(resource, node))
            }
            NodeInput::Set(key) => predicate.passes_set(self.set(key, node)),
        }
    }

    /// What a node has for a condition's attribute.
    pub fn found(&self, condition: &'a Condition, node: NodeId) -> Found<'a> {
        let value = match condition.input() {
            NodeInput::Text(text) => {
                text.of(&self.fleet.node(node).spec).map_or(Value::Unset, Value::Text)
            }
            NodeInput::Number(number) => self.found_number(number, node),
            NodeInput::DeviceFree(resource) => Value::Devices(self.device_free(resource, node)),
            NodeInput::Set(key) => Value::Set(self.set(key, node)),
        };
        Found { attribute: condition.attribute(), value }
    }

    fn found_number(&self, number: &NodeNumber, node: NodeId) -> Value<'a> {
        let mut values = Vec::new();
        self.numbers(number, &[node], &mut values);
        let value = values[0];
        match number {
            NodeNumber::Metric(metric) if value.is_nan() => {
                match self.fleet.node(node).sample(metric) {
                    None => Value::Unset,
                    Some(sample) if sample.is_possible() => Value::Stale(sample.at),
                    Some(sample) => Value::Impossible(sample.reported),
                }
            }
            NodeNumber::Figure(_) => Value::Amount(value),
            _ => Value::Number(value),
        }
    }
}
