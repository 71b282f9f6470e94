//! The commonest request shapes of a fleet, and which nodes suit each.

use std::sync::Arc;

use crate::base::limits;
use crate::decide::decision::least;
use crate::decide::view::FleetView;
use crate::fleet::NodeId;
use crate::model::input::MixInput;
use crate::model::plugin::Column;
use crate::model::spec::WorkloadSpec;

pub(crate) struct Mix {
    /// The commonest first, each with its share.
    shapes: Vec<(f64, Arc<WorkloadSpec>)>,
    /// Each different value of `node.suits_mix`, and which of them each node has.
    patterns: Vec<String>,
    codes: Vec<u32>,
}

impl Mix {
    pub fn of(view: FleetView) -> Self {
        let demand = &view.fleet.workloads().demand;
        let all: u64 = demand.shapes().map(|it| it.0).sum();
        let commonest = least(demand.shapes().enumerate(), limits::MIX_SHAPES, |a, b| {
            (b.1.0, a.0).cmp(&(a.1.0, b.0))
        });
        let shapes: Vec<_> = commonest
            .into_iter()
            .map(|(_, (count, spec))| (*count as f64 / all as f64, spec.clone()))
            .collect();
        let mut mix = Self { shapes, patterns: vec![String::new()], codes: vec![0; view.size()] };
        mix.sort_nodes(view);
        mix
    }

    /// Splits the nodes into groups once for each different set of rules, of which there are few.
    fn sort_nodes(&mut self, view: FleetView) {
        let mut tested: Vec<&WorkloadSpec> = Vec::new();
        let mut places = Vec::new();
        for (place, (_, spec)) in self.shapes.iter().enumerate() {
            let same = tested.iter().position(|it| {
                (&it.constraints, &it.tolerations) == (&spec.constraints, &spec.tolerations)
            });
            if let Some(earlier) = same.map(|at| places[at]) {
                self.patterns.iter_mut().for_each(|it| it.extend_from_within(earlier..=earlier));
                continue;
            }
            tested.push(spec);
            places.push(place);
            let suited = view.suiting(spec);
            let (mut split, old) =
                (vec![[None; 2]; self.patterns.len()], self.patterns.split_off(0));
            for (row, code) in self.codes.iter_mut().enumerate() {
                let suits = usize::from(suited.contains(NodeId::at(row)));
                *code = *split[*code as usize][suits].get_or_insert_with(|| {
                    self.patterns.push(format!("{}{suits}", old[*code as usize]));
                    self.patterns.len() as u32 - 1
                });
            }
        }
    }

    pub fn gather(&self, input: &MixInput, rows: &[NodeId]) -> Column {
        let shapes = self.shapes.iter();
        match input {
            MixInput::Share => Column::NumberList(shapes.map(|it| it.0).collect()),
            MixInput::Request(resource) => {
                Column::NumberList(shapes.map(|it| it.1.request(resource).units()).collect())
            }
            MixInput::Suits => {
                Column::texts(&self.patterns, rows.iter().map(|node| self.codes[node.row()]))
            }
        }
    }
}
