//! Sets two policies' answers to the same request side by side.

use std::collections::{BTreeMap, BTreeSet};

use billet_engine::answer::{Answer, Placement};
use schemars::JsonSchema;
use serde::Serialize;

const EXAMPLES: usize = 20;

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Comparison {
    pub requests: u64,
    /// Replicas that both were asked about.
    pub decisions: u64,
    /// Those that they would put on different nodes, or that only one would place.
    pub disagreements: u64,
    pub disagreement_rate: f64,
    pub newly_unplaced: u64,
    pub newly_placed: u64,
    /// The latest few.
    pub examples: Vec<Disagreement>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Disagreement {
    workload: String,
    replica: u32,
    /// Under the live policy, or the first of the two.
    from: Choice,
    to: Choice,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
struct Choice {
    node: Option<String>,
    /// The explanation, if it is placed.
    placement: Option<Placement>,
    /// Why it is not.
    reason: Option<String>,
}

/// What one policy did with one replica.
#[derive(Clone, Copy)]
enum Pick<'a> {
    Placed(&'a Placement),
    Unplaced(&'a str),
}

impl Pick<'_> {
    fn node(&self) -> Option<&str> {
        match self {
            Self::Placed(placement) => Some(&placement.node),
            Self::Unplaced(_) => None,
        }
    }

    fn choice(self) -> Choice {
        match self {
            Self::Placed(placement) => Choice {
                node: Some(placement.node.clone()),
                placement: Some(placement.abridged()),
                reason: None,
            },
            Self::Unplaced(reason) => {
                Choice { reason: Some(reason.to_owned()), ..Choice::default() }
            }
        }
    }
}

fn picks(answer: &Answer) -> BTreeMap<(&str, u32), Pick<'_>> {
    let placed = answer.placements.iter().map(|placement| {
        ((placement.workload.as_str(), placement.replica), Pick::Placed(placement))
    });
    placed
        .chain(answer.unplaced.iter().map(|unplaced| {
            ((unplaced.workload.as_str(), unplaced.replica), Pick::Unplaced(&unplaced.reason))
        }))
        .collect()
}

impl Comparison {
    /// Only the workloads that `to` answers for are compared.
    pub fn add(&mut self, from: &Answer, to: &Answer) {
        let asked: BTreeSet<&str> =
            to.workloads.iter().map(|report| report.name.as_str()).collect();
        let from = picks(from);
        let to = picks(to);
        let keys: BTreeSet<_> =
            from.keys().filter(|(workload, _)| asked.contains(workload)).chain(to.keys()).collect();
        let mut shown = 0;
        self.requests += 1;
        for key @ &(workload, replica) in keys {
            // Under one policy, a system workload may have replicas that the other never numbers.
            let [from, to] = [&from, &to].map(|picks| {
                picks.get(key).copied().unwrap_or(Pick::Unplaced("no further node passes"))
            });
            self.decisions += 1;
            if from.node() == to.node() {
                continue;
            }
            self.disagreements += 1;
            self.newly_unplaced += u64::from(to.node().is_none());
            self.newly_placed += u64::from(from.node().is_none());
            // After the first, a request's replicas differ largely because the first did.
            if shown < 2 {
                shown += 1;
                self.examples.insert(
                    0,
                    Disagreement {
                        workload: workload.to_owned(),
                        replica,
                        from: from.choice(),
                        to: to.choice(),
                    },
                );
                self.examples.truncate(EXAMPLES);
            }
        }
        self.disagreement_rate = self.disagreements as f64 / self.decisions.max(1) as f64;
    }
}
