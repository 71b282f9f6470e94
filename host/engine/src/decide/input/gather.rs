//! Copies the inputs that a scorer named out of the fleet, for the rows of one call.

use std::ops::Range;

use crate::base::quantity::{MILLI, units};
use crate::decide::balance::balance_changes;
use crate::decide::decision::Request;
use crate::decide::rtt::Distances;
use crate::decide::view::FleetView;
use crate::fleet::learning::{Estimate, Scope};
use crate::fleet::{NodeId, NodeSet, TextColumn};
use crate::model::input::{
    Figure, FleetInput, Input, NodeInput, NodeNumber, PairInput, ProfileField, WorkloadInput,
};
use crate::model::plugin::Column;
use crate::model::spec::Effect;

/// Where the inputs of one decision come from.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub view: FleetView<'a>,
    pub request: &'a Request,
    /// For each `spread` rule, the lag of each group.
    pub lags: &'a [Vec<f64>],
    /// The rows to be gathered, as stretches, where those are long enough to be worth copying
    /// whole.
    pub runs: &'a [Range<usize>],
}

impl Sources<'_> {
    /// `rows` must be ascending. A column of numbers reuses one of the `spare` buffers.
    pub fn gather(&self, input: &Input, rows: &[NodeId], spare: &mut Vec<Vec<f64>>) -> Column {
        let mut buffer = || spare.pop().unwrap_or_default();
        let each = rows.iter().copied();
        match input {
            Input::Node(NodeInput::Number(number)) => {
                let mut out = buffer();
                match self.runs {
                    [] => self.view.numbers(number, rows, &mut out),
                    runs => self.view.numbers_in(number, runs, &mut out),
                }
                Column::Numbers(out)
            }
            Input::Node(NodeInput::Text(text)) => texts(&self.view.fleet.texts(text), rows),
            Input::Node(NodeInput::DeviceFree(resource)) => Column::NumberLists(
                each.map(|node| self.view.device_free(resource, node)).collect(),
            ),
            Input::Node(NodeInput::Set(key)) => Column::TextLists(
                each.map(|node| self.view.set(key, node).iter().cloned()).collect(),
            ),
            Input::Workload(input) => self.workload(input),
            Input::Pair(input) => self.pair(input, rows, buffer),
            Input::Fleet(input) => Column::Number(self.view.fleet_input(input)),
            Input::Mix(input) => self.request.mix(self.view).gather(input, rows),
            Input::Waiting(_) => unreachable!("a policy refuses these under `scorers`"),
        }
    }

    fn workload(&self, input: &WorkloadInput) -> Column {
        let workload = &self.request.workload;
        let text = |text: &str| Column::Text(Some(text.to_owned()));
        match input {
            WorkloadInput::Name => text(&workload.name),
            WorkloadInput::Class => text(workload.class()),
            WorkloadInput::Job => Column::Text(workload.job.clone()),
            WorkloadInput::Kind => text(workload.kind.name()),
            WorkloadInput::Priority => Column::Number(workload.priority().into()),
            WorkloadInput::Count => Column::Number(workload.count().map_or(f64::NAN, f64::from)),
            WorkloadInput::Duration => {
                Column::Number(workload.duration.map_or(f64::NAN, |duration| duration.seconds()))
            }
            WorkloadInput::Request(resource) => Column::Number(workload.request(resource).units()),
            WorkloadInput::Label(key) => Column::Text(workload.labels.get(key).cloned()),
            WorkloadInput::Wants(key) => {
                Column::TextList(workload.wants.get(key).cloned().unwrap_or_default())
            }
        }
    }

    fn pair(
        &self,
        input: &PairInput,
        rows: &[NodeId],
        buffer: impl FnOnce() -> Vec<f64>,
    ) -> Column {
        let Self { view, request, lags, .. } = *self;
        let workload = &request.workload;
        let each = rows.iter().copied();
        match input {
            PairInput::Replicas => filled(buffer(), rows, 0.0, |out| {
                for (row, &count) in paired(&request.replicas, rows) {
                    out[row] = count.into();
                }
            }),
            PairInput::ReplicasIn(label) => {
                let groups = view.fleet.texts(label);
                let counts = request.replicas_by_group(&groups);
                numbers(buffer(), each.map(|node| counts[groups.code(node)]))
            }
            PairInput::Neighbours(figure) => {
                let column = view.fleet.figures(figure);
                numbers(buffer(), each.map(|node| column[node.row()]))
            }
            PairInput::NeighboursIn(label, figure) => {
                let groups = view.fleet.texts(label);
                let sums = view.sums_by_group(figure, &groups);
                numbers(buffer(), each.map(|node| sums[groups.code(node)]))
            }
            PairInput::SpreadLag => filled(buffer(), rows, 0.0, |out| {
                for (spread, lags) in request.spreads.iter().zip(lags) {
                    let groups = &*spread.tally.groups;
                    for (sum, &node) in out.iter_mut().zip(rows) {
                        *sum += lags[groups.code(node)];
                    }
                }
            }),
            PairInput::SpreadGroups => Column::TextLists(
                each.map(|node| request.spreads.iter().map(move |spread| spread.describe(node)))
                    .collect(),
            ),
            PairInput::Affinity => filled(buffer(), rows, 0.0, |out| {
                for affinity in &workload.affinities {
                    add_points(out, rows, &view.drawing(affinity), affinity.weight);
                }
                for attraction in &request.attractions {
                    add_points(out, rows, &attraction.nodes(), attraction.weight());
                }
            }),
            PairInput::Affinities => {
                let mut all = Vec::new();
                for affinity in &workload.affinities {
                    all.push((affinity.to_string(), view.drawing(affinity)));
                }
                for attraction in &request.attractions {
                    all.push((attraction.describe(), attraction.nodes().into()));
                }
                let met = |node| {
                    let met = all.iter().filter(move |(_, passing)| passing.contains(node));
                    met.map(|(phrase, _)| phrase.clone())
                };
                Column::TextLists(each.map(met).collect())
            }
            PairInput::AffinityFrom => filled(buffer(), rows, 0.0, |out| {
                for rule in request.affinities_from(view.fleet) {
                    add_points(out, rows, &rule.nodes, rule.weight);
                }
            }),
            PairInput::AffinitiesFrom => {
                let rules = request.affinities_from(view.fleet);
                let met = |node| rules.iter().filter(move |rule| rule.nodes.contains(node));
                let phrases = |node| met(node).map(|rule| rule.describe());
                Column::TextLists(each.map(phrases).collect())
            }
            PairInput::SoftTaints => filled(buffer(), rows, 0.0, |out| {
                let taints = view.fleet.roster().taints.iter();
                let soft = taints.filter(|(taint, _)| {
                    taint.effect == Effect::PreferNoSchedule && !workload.tolerates(taint)
                });
                for node in soft.flat_map(|(_, nodes)| nodes) {
                    if let Ok(row) = rows.binary_search(node) {
                        out[row] += 1.0;
                    }
                }
            }),
            PairInput::Profile(field) => self.profile(buffer(), rows, field.reader()),
            PairInput::ProfileScope => {
                let values = ["class", "node", "pair"].map(str::to_owned);
                let elsewhere =
                    if request.profiles.class.is_some() { Scope::Class as u32 } else { u32::MAX };
                let mut codes = vec![elsewhere; rows.len()];
                for (row, profile) in paired(&self.request.profiles.nodes, rows) {
                    codes[row] = profile.scope as u32;
                }
                Column::texts(&values, codes.into_iter())
            }
            PairInput::Shared(resource) => {
                let own = workload.request(resource).milli();
                let extra = |node| view.fleet.node(node).ledger.need(workload, resource) - own;
                numbers(buffer(), each.map(|node| units(extra(node).into())))
            }
            PairInput::BalanceChange(weights) => {
                Column::Numbers(balance_changes(view.fleet, request, weights, rows))
            }
            PairInput::Peers => {
                self.distance(buffer(), rows, |peers, row| peers.linked[row] + peers.unlinked[row])
            }
            PairInput::PeersUnlinked => {
                self.distance(buffer(), rows, |peers, row| peers.unlinked[row])
            }
            PairInput::RttMean => {
                self.distance(buffer(), rows, |peers, row| peers.sum_ms[row] / peers.linked[row])
            }
            PairInput::RttMax => self.distance(buffer(), rows, |peers, row| {
                if peers.linked[row] > 0.0 { peers.max_ms[row] } else { f64::NAN }
            }),
            PairInput::Cached(key) => {
                let wanted = workload.wants.get(key).map_or(&[][..], Vec::as_slice);
                let held =
                    |node| wanted.iter().filter(|item| view.set(key, node).contains(item)).count();
                numbers(buffer(), each.map(|node| held(node) as f64 / wanted.len().max(1) as f64))
            }
            PairInput::DeviceFreeAfter(resource) => Column::NumberLists(
                each.map(|node| self.device_free_after(resource, node)).collect(),
            ),
        }
    }

    fn distance(&self, out: Vec<f64>, rows: &[NodeId], of: fn(&Distances, usize) -> f64) -> Column {
        let distances = self.request.distances(self.view.fleet);
        numbers(out, rows.iter().map(|node| of(distances, node.row())))
    }

    fn profile(&self, out: Vec<f64>, rows: &[NodeId], field: fn(&Estimate) -> f64) -> Column {
        filled(out, rows, self.request.profiles.class.as_ref().map_or(f64::NAN, field), |out| {
            for (row, profile) in paired(&self.request.profiles.nodes, rows) {
                out[row] = field(profile);
            }
        })
    }

    fn device_free_after(&self, resource: &str, node: NodeId) -> Vec<f64> {
        let Some(account) = self.view.fleet.node(node).ledger.account(resource) else {
            return Vec::new();
        };
        let request = self.request.workload.request(resource);
        let mut free: Vec<u64> = account.device_free().collect();
        for index in account.pick(request) {
            let device = &mut free[index as usize];
            *device = device.saturating_sub(request.milli().min(MILLI));
        }
        free.into_iter().map(|free| units(free.into())).collect()
    }
}

impl FleetView<'_> {
    /// The value of a `fleet.…` input.
    pub(super) fn fleet_input(&self, input: &FleetInput) -> f64 {
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        match input {
            FleetInput::Now => (self.now.minute() * 60) as f64,
            FleetInput::Nodes => (self.size() - self.fleet.roster().down.count()) as f64,
            FleetInput::Mean(number) => mean(&self.known_values(number)),
            FleetInput::Deviation(number) => {
                let values = self.known_values(number);
                let centre = mean(&values);
                let squares: Vec<f64> =
                    values.iter().map(|value| (value - centre) * (value - centre)).collect();
                mean(&squares).sqrt()
            }
        }
    }

    /// The sum of an amount over each group, by the group's code; NaN for the nodes without a
    /// value. It adds whole thousandths, so the order of the rows does not matter.
    pub(super) fn sums_by_group(&self, amount: &Figure, groups: &TextColumn) -> Vec<f64> {
        let mut milli = vec![0; groups.unset() + 1];
        for (row, &value) in self.fleet.figures(amount).iter().enumerate() {
            if value > 0.0 {
                milli[groups.code(NodeId::at(row))] += u128::from((value * 1000.0 + 0.5) as u64);
            }
        }
        let mut sums: Vec<f64> = milli.into_iter().map(units).collect();
        sums[groups.unset()] = f64::NAN;
        sums
    }

    /// The known values on nodes that are not down. They are in name order, so that a sum of them
    /// rounds the same way however the nodes were registered.
    fn known_values(&self, number: &NodeNumber) -> Vec<f64> {
        let roster = self.fleet.roster();
        let mut nodes: Vec<NodeId> = roster.by_name.iter().map(|&(node, _)| node).collect();
        nodes.retain(|&node| !roster.down.contains(node));
        let mut values = Vec::new();
        self.numbers(number, &nodes, &mut values);
        values.retain(|value| !value.is_nan());
        values
    }
}

/// The values of some nodes, each with its place among `rows`. Both lists ascend.
fn paired<'a, T>(
    values: &'a [(NodeId, T)],
    rows: &[NodeId],
) -> impl Iterator<Item = (usize, &'a T)> {
    let mut row = 0;
    let is_sparse = values.len() < rows.len() / 16;
    values.iter().filter_map(move |(node, value)| {
        row += if is_sparse {
            rows[row..].partition_point(|other| other < node)
        } else {
            rows[row..].iter().take_while(|&other| other < node).count()
        };
        (rows.get(row) == Some(node)).then_some((row, value))
    })
}

fn numbers(mut out: Vec<f64>, values: impl Iterator<Item = f64>) -> Column {
    out.extend(values);
    Column::Numbers(out)
}

fn filled(mut out: Vec<f64>, rows: &[NodeId], value: f64, edit: impl FnOnce(&mut [f64])) -> Column {
    out.resize(rows.len(), value);
    edit(&mut out);
    Column::Numbers(out)
}

fn texts(column: &TextColumn, rows: &[NodeId]) -> Column {
    Column::texts(column.values(), rows.iter().map(|node| column.codes()[node.row()]))
}

impl ProfileField {
    /// The function that reads this field from an estimate.
    pub(super) fn reader(self) -> fn(&Estimate) -> f64 {
        match self {
            Self::Thermal => |estimate| estimate.thermal,
            Self::Instability => |estimate| estimate.instability,
            Self::Performance => |estimate| estimate.performance,
            Self::Samples => |estimate| estimate.samples,
        }
    }
}

/// Adds `weight` to the sums of the rows that are among `passing`.
fn add_points(sums: &mut [f64], rows: &[NodeId], passing: &NodeSet, weight: f64) {
    let points = [0.0, weight];
    for (sum, &node) in sums.iter_mut().zip(rows) {
        *sum += points[usize::from(passing.contains(node))];
    }
}
