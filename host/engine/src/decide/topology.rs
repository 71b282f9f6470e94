//! Counts replicas by node and by group of nodes, for the rules that keep them apart.

use std::sync::Arc;

use crate::fleet::{Fleet, NodeId, NodeSet, TextColumn, Workload};
use crate::model::condition::Grouping;
use crate::model::refusal::GroupCount;
use crate::model::spec::{Spread, WorkloadSpec};

/// The node of each replica of `workloads`.
pub(crate) fn nodes_of<'a>(
    workloads: impl IntoIterator<Item = &'a Workload>,
) -> impl Iterator<Item = NodeId> {
    workloads.into_iter().flat_map(|workload| workload.replicas.iter().map(|&(_, node)| node))
}

/// Replicas in each group of nodes that share the value of an attribute.
pub(crate) struct Tally {
    pub attribute: Grouping,
    pub groups: Arc<TextColumn>,
    /// By the group's code.
    pub counts: Vec<u32>,
}

impl Tally {
    pub fn new(
        fleet: &Fleet,
        attribute: &Grouping,
        replicas: impl Iterator<Item = NodeId>,
    ) -> Self {
        let groups = fleet.texts(attribute.text());
        let mut tally =
            Self { attribute: attribute.clone(), counts: vec![0; groups.unset() + 1], groups };
        for node in replicas {
            tally.add(node);
        }
        tally
    }

    pub fn add(&mut self, node: NodeId) {
        self.counts[self.groups.code(node)] += 1;
    }

    pub fn remove(&mut self, node: NodeId) {
        self.counts[self.groups.code(node)] -= 1;
    }

    pub fn at(&self, node: NodeId) -> u32 {
        self.counts[self.groups.code(node)]
    }

    /// The codes of the groups that have a node among `nodes`. Nodes with no value form no group.
    pub fn groups_among(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<usize> {
        let mut present = vec![false; self.counts.len()];
        let unset = self.groups.unset();
        let mut missing = self.groups.unset();
        for code in nodes.map(|node| self.groups.code(node)) {
            missing -= usize::from(!present[code] && code != unset);
            present[code] = true;
            if missing == 0 {
                break;
            }
        }
        (0..self.groups.unset()).filter(|&code| present[code]).collect()
    }

    /// The nodes whose group's count passes `test`; `None` stands for nodes with no value.
    pub fn nodes_where(&self, test: impl Fn(Option<u32>) -> bool) -> NodeSet {
        let unset = self.groups.unset();
        self.groups.nodes_where(|code| test((code != unset).then(|| self.counts[code])))
    }

    /// The nodes whose group holds a replica.
    pub fn occupied_nodes(&self) -> NodeSet {
        self.nodes_where(|count| count.is_some_and(|count| count > 0))
    }

    /// The group of `node`, and the replicas in it.
    pub fn group_of(&self, node: NodeId) -> GroupCount<'_> {
        GroupCount {
            attribute: &self.attribute,
            value: self.groups.text(node),
            count: self.at(node),
        }
    }
}

/// One `spread` rule, while its workload is being placed.
pub(crate) struct Spreading {
    pub tally: Tally,
    counts_itself: bool,
    /// Each group's target as a fraction, by code.
    targets: Vec<Option<f64>>,
    /// The fraction that the groups without a target share.
    rest: f64,
    /// The replicas that will count once the workload is whole.
    total: f64,
}

impl Spreading {
    pub fn new(fleet: &Fleet, workload: &Workload, rule: &Spread) -> Self {
        let spec: &WorkloadSpec = &workload.spec;
        let selected = fleet.workloads().spread_with(spec, rule.selector.as_ref());
        let tally = Tally::new(fleet, &rule.attribute, nodes_of(selected));
        let counts_itself = spec.selects(rule.selector.as_ref(), spec);
        let coming = if counts_itself { workload.missing().unwrap_or(0).max(1) } else { 1 };
        let target = |value: &String| rule.targets.get(value).map(|percent| percent / 100.0);
        Self {
            counts_itself,
            targets: tally.groups.values().iter().map(target).collect(),
            rest: (1.0 - rule.targets.values().sum::<f64>() / 100.0).max(0.0),
            total: f64::from(tally.counts.iter().sum::<u32>()) + coming as f64,
            tally,
        }
    }

    pub fn placed(&mut self, node: NodeId) {
        if self.counts_itself {
            self.tally.add(node);
        }
    }

    /// By code, how many replicas each group is ahead of the neediest group among `candidates`.
    ///
    /// Always serving the neediest is the largest-remainder method, which meets every target that
    /// whole replicas can. Nodes with no value come after every group.
    pub fn lags(&self, candidates: &NodeSet) -> Vec<f64> {
        let open = self.tally.groups_among(candidates.iter());
        let count = |code: usize| f64::from(self.tally.counts[code]);
        let untargeted = |code: &usize| self.targets[*code].is_none();
        let sharers = open.iter().copied().filter(untargeted);
        // What full or closed groups already hold of the shared part is not left to share.
        let all_held: f64 = (0..self.targets.len()).filter(untargeted).map(count).sum();
        let held_elsewhere = all_held - sharers.clone().map(count).sum::<f64>();
        let even = (self.rest * self.total - held_elsewhere) / sharers.count().max(1) as f64;
        let need =
            |code: usize| self.targets[code].map_or(even, |share| share * self.total) - count(code);

        let neediest = open.iter().map(|&code| need(code)).fold(f64::MIN, f64::max);
        let mut lags = vec![0.0; self.tally.counts.len()];
        for &code in &open {
            // The margin keeps rounding in the shares from parting groups that are level.
            lags[code] = (neediest - need(code) - 1e-9).ceil().abs();
        }
        if !open.is_empty() {
            lags[self.targets.len()] = lags.iter().fold(0.0, |most, &lag| lag.max(most)) + 1.0;
        }
        lags
    }

    pub fn describe(&self, node: NodeId) -> String {
        let held = self.tally.group_of(node).to_string();
        match self.targets.get(self.tally.groups.code(node)) {
            Some(Some(share)) => {
                format!("{held} of {} wanted", (share * self.total * 10.0).round() / 10.0)
            }
            _ => held,
        }
    }
}
