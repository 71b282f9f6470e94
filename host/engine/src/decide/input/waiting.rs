//! Copies the inputs that an `order` scorer named out of the fleet, for some waiting workloads.

use std::collections::BTreeMap;

use crate::decide::view::FleetView;
use crate::fleet::queues::Queue;
use crate::fleet::queues::share::Side;
use crate::fleet::queues::usage::in_units;
use crate::fleet::{Fleet, Workload};
use crate::model::input::{Input, QueueFigure, WaitingInput};
use crate::model::plugin::Column;
use crate::model::spec::WorkloadSpec;

/// One row of an `order` scorer: a waiting workload, which stands for its whole gang.
pub(crate) struct WaitingRow<'a> {
    pub workload: &'a Workload,
    /// Empty unless it is in a gang, so that most rows allocate nothing.
    gang: Vec<&'a Workload>,
}

impl<'a> WaitingRow<'a> {
    pub fn new(fleet: &'a Fleet, workload: &'a Workload) -> Self {
        let gang = match workload.spec.gang() {
            Some(_) => fleet.workloads().unit(&workload.spec),
            None => Vec::new(),
        };
        Self { workload, gang }
    }

    fn members(&self) -> impl Iterator<Item = &'a Workload> {
        let members =
            if self.gang.is_empty() { std::slice::from_ref(&self.workload) } else { &self.gang };
        members.iter().copied()
    }

    fn priority(&self) -> f64 {
        self.members().map(|member| member.spec.priority()).max().map_or(f64::NAN, f64::from)
    }

    fn count(&self) -> f64 {
        self.members().map(|member| member.spec.count().map_or(f64::NAN, f64::from)).sum()
    }

    /// What its missing replicas request together.
    fn total(&self, resource: &str) -> f64 {
        self.members().map(|member| missing(member) * member.spec.request(resource).units()).sum()
    }
}

fn missing(workload: &Workload) -> f64 {
    workload.missing().map_or(f64::NAN, |missing| missing as f64)
}

/// Where the inputs of a policy's `order` come from.
#[derive(Clone, Copy)]
pub(crate) struct WaitingSources<'a> {
    pub view: FleetView<'a>,
    /// Whether a workload with no `duration` is expected to run as long as its class has.
    pub learned_durations: bool,
}

impl WaitingSources<'_> {
    /// A column of numbers reuses one of the `spare` buffers.
    pub fn gather(&self, input: &Input, rows: &[&WaitingRow], spare: &mut Vec<Vec<f64>>) -> Column {
        match input {
            Input::Waiting(input) => self.waiting(input, rows, spare),
            Input::Fleet(input) => Column::Number(self.view.fleet_input(input)),
            _ => unreachable!("a policy refuses all others under `order`"),
        }
    }

    fn waiting(
        &self,
        input: &WaitingInput,
        rows: &[&WaitingRow],
        spare: &mut Vec<Vec<f64>>,
    ) -> Column {
        match input {
            WaitingInput::Name => texts(rows, |spec| Some(&spec.name)),
            WaitingInput::Class => texts(rows, |spec| Some(spec.class())),
            WaitingInput::Job => texts(rows, |spec| spec.job.as_deref()),
            WaitingInput::Gang => texts(rows, WorkloadSpec::gang),
            WaitingInput::Kind => texts(rows, |spec| Some(spec.kind.name())),
            WaitingInput::Label(key) => {
                texts(rows, |spec| spec.labels.get(key).map(String::as_str))
            }
            WaitingInput::QueueName => texts(rows, |spec| Some(spec.queue())),
            WaitingInput::Priority => numbers(rows, spare, WaitingRow::priority),
            WaitingInput::Waited => numbers(rows, spare, |row| self.waited(row)),
            WaitingInput::Duration => numbers(rows, spare, |row| self.duration(row)),
            WaitingInput::Count => numbers(rows, spare, WaitingRow::count),
            WaitingInput::Missing => numbers(rows, spare, |row| row.members().map(missing).sum()),
            WaitingInput::Request(resource) => {
                numbers(rows, spare, |row| row.workload.spec.request(resource).units())
            }
            WaitingInput::Total(resource) => numbers(rows, spare, |row| row.total(resource)),
            WaitingInput::Share => numbers(rows, spare, |row| self.share(row)),
            WaitingInput::Queue(figure) => {
                let queues = self.view.fleet.queues();
                let mut by_queue = BTreeMap::new();
                numbers(rows, spare, |row| {
                    let name = row.workload.spec.queue();
                    *by_queue.entry(name).or_insert_with(|| match queues.get(name) {
                        Some(queue) => self.queue_figure(queue, figure),
                        None => f64::NAN,
                    })
                })
            }
        }
    }

    fn waited(&self, row: &WaitingRow) -> f64 {
        let since = row.members().filter_map(|member| member.history.waiting_since).min();
        since.map_or(f64::NAN, |since| self.view.now.since(since).seconds())
    }

    /// Unknown if that of any member is.
    fn duration(&self, row: &WaitingRow) -> f64 {
        let mut longest: f64 = 0.0;
        for member in row.members() {
            let mut duration = member.spec.duration;
            if duration.is_none() && self.learned_durations {
                duration = self.view.fleet.learned_duration(member.spec.class());
            }
            let Some(duration) = duration else { return f64::NAN };
            longest = longest.max(duration.seconds());
        }
        longest
    }

    /// A resource that no node has is left out.
    fn share(&self, row: &WaitingRow) -> f64 {
        if row.members().any(|member| member.missing().is_none()) {
            return f64::NAN;
        }
        let mut largest: f64 = 0.0;
        for (resource, &capacity) in self.view.fleet.capacity() {
            if capacity > 0 {
                largest = largest.max(row.total(resource) / in_units(capacity));
            }
        }
        largest
    }

    fn queue_figure(&self, queue: &Queue, figure: &QueueFigure) -> f64 {
        match figure {
            QueueFigure::Weight => queue.spec.weight(),
            QueueFigure::Share => self.view.fleet.dominant_share(Side::Tree(queue), self.view.now),
            QueueFigure::Used(resource) => in_units(queue.total.of(resource)),
            QueueFigure::Guaranteed(resource) => {
                in_units(queue.guarantee.get(resource).copied().unwrap_or(0))
            }
            QueueFigure::Limit(resource) => {
                queue.spec.limit.get(resource).map_or(f64::NAN, |limit| limit.units())
            }
        }
    }
}

fn numbers<'a>(
    rows: &[&WaitingRow<'a>],
    spare: &mut Vec<Vec<f64>>,
    mut read: impl FnMut(&WaitingRow<'a>) -> f64,
) -> Column {
    let mut values = spare.pop().unwrap_or_default();
    values.extend(rows.iter().map(|row| read(row)));
    Column::Numbers(values)
}

fn texts<'a>(
    rows: &[&WaitingRow<'a>],
    read: impl Fn(&'a WorkloadSpec) -> Option<&'a str>,
) -> Column {
    let mut values = Vec::new();
    let mut known = BTreeMap::new();
    let mut codes = Vec::with_capacity(rows.len());
    for row in rows {
        let code = match read(&row.workload.spec) {
            None => u32::MAX,
            Some(text) => *known.entry(text).or_insert_with(|| {
                values.push(text.to_owned());
                values.len() as u32 - 1
            }),
        };
        codes.push(code);
    }
    Column::Texts { values, codes }
}
