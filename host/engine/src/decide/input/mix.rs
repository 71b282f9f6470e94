//! The commonest request shapes of a fleet, and which nodes suit each.

use std::sync::Arc;

use crate::base::limits;
use crate::decide::decision::least;
use crate::decide::view::FleetView;
use crate::fleet::NodeId;
use crate::model::input::MixInput;
use crate::model::plugin::Column;
use crate::model::spec::WorkloadSpec;

/// The values of the `fleet.mix.…` and `node.suits_mix` inputs, for one request.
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
        let all: u64 = demand.shapes().map(|shape| shape.replicas).sum();
        // The most replicas first, and of equals the one listed first.
        let commonest =
            least(demand.shapes().enumerate(), limits::MIX_SHAPES, |(a_at, a), (b_at, b)| {
                b.replicas.cmp(&a.replicas).then(a_at.cmp(b_at))
            });
        let shapes = commonest
            .into_iter()
            .map(|(_, shape)| (shape.replicas as f64 / all as f64, shape.example.clone()))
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
            let same = tested.iter().position(|other| {
                (&other.constraints, &other.tolerations) == (&spec.constraints, &spec.tolerations)
            });
            if let Some(earlier) = same.map(|at| places[at]) {
                for pattern in &mut self.patterns {
                    pattern.extend_from_within(earlier..=earlier);
                }
                continue;
            }
            tested.push(spec);
            places.push(place);
            let suited = view.suiting(spec);
            let mut split = vec![[None; 2]; self.patterns.len()];
            let old = self.patterns.split_off(0);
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
            MixInput::Share => Column::NumberList(shapes.map(|&(share, _)| share).collect()),
            MixInput::Request(resource) => {
                Column::NumberList(shapes.map(|(_, spec)| spec.request(resource).units()).collect())
            }
            MixInput::Suits => {
                Column::texts(&self.patterns, rows.iter().map(|node| self.codes[node.row()]))
            }
        }
    }
}
