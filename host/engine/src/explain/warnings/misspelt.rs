//! Labels and resources that a scorer reads, that no node has, and that look like a typo.
//!
//! Such an input is no error: it reads as not set, or as 0, and the policy quietly does nothing.

use std::collections::BTreeSet;

use crate::base::wording::suggestion;
use crate::decide::policy::Policy;
use crate::fleet::Fleet;
use crate::model::input::{
    Figure, Input, NodeInput, NodeNumber, NodeText, PairInput, WorkloadInput,
};

/// The built-in plugins read these on any fleet, and `cpu` is one letter from `gpu`.
const USUAL_RESOURCES: [&str; 4] = ["cpu", "cpu_mhz", "gpu", "memory"];

fn label_of(input: &Input) -> Option<&str> {
    match input {
        Input::Node(NodeInput::Text(NodeText::Label(key)))
        | Input::Pair(
            PairInput::ReplicasIn(NodeText::Label(key))
            | PairInput::NeighboursIn(NodeText::Label(key), _),
        ) => Some(key),
        _ => None,
    }
}

fn resource_of(input: &Input) -> Option<&str> {
    let figure = match input {
        Input::Workload(WorkloadInput::Request(resource))
        | Input::Node(NodeInput::DeviceFree(resource)) => return Some(resource),
        Input::Node(NodeInput::Number(NodeNumber::Figure(figure)))
        | Input::Pair(PairInput::Neighbours(figure) | PairInput::NeighboursIn(_, figure)) => figure,
        _ => return None,
    };
    match figure {
        Figure::Physical(resource)
        | Figure::Capacity(resource)
        | Figure::Used(resource)
        | Figure::Free(resource) => Some(resource),
        Figure::Neighbours(neighbours) => neighbours.resource.as_deref(),
        _ => None,
    }
}

impl Fleet {
    /// A warning for each label or resource that a scorer reads, and that is close to a real one.
    pub fn misspelt_inputs(&self, policy: &Policy) -> Vec<String> {
        let labels: BTreeSet<&str> = self.roster().label_keys.keys().map(String::as_str).collect();
        let resources: BTreeSet<&str> = self.usage().into_keys().collect();
        let mut warnings = BTreeSet::new();
        for scorer in policy.scorers.iter() {
            for input in &scorer.inputs {
                let resource = resource_of(input).filter(|name| !USUAL_RESOURCES.contains(name));
                let reads =
                    [("label", label_of(input), &labels), ("resource", resource, &resources)];
                for (kind, name, known) in reads {
                    let Some(name) = name.filter(|name| !known.contains(name)) else { continue };
                    let hint = suggestion(name, known.iter().copied());
                    if !hint.is_empty() {
                        let scorer = &scorer.name;
                        warnings.insert(format!(
                            "no node has the {kind} {name:?}, which scorer {scorer:?} reads{hint}"
                        ));
                    }
                }
            }
        }
        warnings.into_iter().collect()
    }
}
