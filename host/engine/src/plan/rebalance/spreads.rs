//! Tells whether moves would leave any workload's replicas further from its `spread` rules.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::decide::topology::{Tally, nodes_of};
use crate::decide::view::FleetView;
use crate::fleet::{Fleet, NodeId, NodeSet};
use crate::model::plan::{Goal, PlannedMove};
use crate::model::spec::{Spread, Status, WorkloadSpec};

/// One `spread` rule of one workload.
struct Rule {
    owner: Arc<WorkloadSpec>,
    index: usize,
}

/// The fleet's `spread` rules, by the replicas that they count. The default has none.
#[derive(Default)]
pub(super) struct Spreads {
    by_class: HashMap<String, Vec<Rule>>,
    with_selector: Vec<Rule>,
}

/// How the replicas that one rule counts are distributed over its groups, such as zones.
struct Distribution {
    tally: Tally,
    /// The replicas that each group should have, by its code. None for the nodes with no value and
    /// for a group with no node that is ready: any other group is better than those.
    wanted: Vec<Option<f64>>,
}

impl Rule {
    fn spread(&self) -> &Spread {
        &self.owner.spread[self.index]
    }

    /// Whether it gives the same verdicts as `other`, which counts the same replicas.
    fn repeats(&self, other: &Self) -> bool {
        self.spread() == other.spread() && self.spread().targets.is_empty()
    }

    fn distribution(&self, view: FleetView) -> Distribution {
        let fleet = view.fleet;
        let rule = self.spread();
        let counted = fleet.workloads().spread_with(&self.owner, rule.selector.as_ref());
        let tally = Tally::new(fleet, &rule.attribute, nodes_of(counted));
        let total = f64::from(tally.counts.iter().sum::<u32>());
        let target = |code: usize| rule.targets.get(&tally.groups.values()[code]);
        let is_ready = |node: &NodeId| fleet.node(*node).spec.status() == Status::Ready;

        // Groups without a target share the rest evenly. With no targets any one figure will do.
        let mut even = 0.0;
        if !rule.targets.is_empty() {
            let usable = tally.groups_among(view.suiting(&self.owner).iter().filter(is_ready));
            let sharers = usable.into_iter().filter(|&code| target(code).is_none()).count();
            even = (100.0 - rule.targets.values().sum::<f64>()) / sharers.max(1) as f64;
        }
        let mut wanted = vec![None; tally.counts.len()];
        for code in tally.groups_among((0..fleet.node_count()).map(NodeId::at).filter(is_ready)) {
            wanted[code] = Some(target(code).unwrap_or(&even) / 100.0 * total);
        }
        Distribution { tally, wanted }
    }
}

impl Distribution {
    /// Whether moves, each from one node to another, make the distribution worse.
    ///
    /// It is worse if more replicas are outside every group. With as many outside, it is worse if
    /// the sum of the squared differences between the groups' counts and `wanted` is greater.
    fn is_worsened_by(&self, moves: &[(NodeId, NodeId)]) -> bool {
        let mut changes = BTreeMap::<usize, i32>::new();
        for &(from, to) in moves {
            *changes.entry(self.tally.groups.code(from)).or_default() -= 1;
            *changes.entry(self.tally.groups.code(to)).or_default() += 1;
        }
        let mut outside = 0;
        let mut squares = 0.0;
        for (code, change) in changes {
            let Some(wanted) = self.wanted[code] else {
                outside += change;
                continue;
            };
            let distance = f64::from(self.tally.counts[code]) - wanted;
            squares += (distance + f64::from(change)).powi(2) - distance.powi(2);
        }
        // The margin keeps rounding in the shares from refusing a move that changes nothing.
        outside > 0 || (outside == 0 && squares > 1e-6)
    }
}

impl Spreads {
    /// The rules that a plan for `goal` must not worsen.
    pub fn to_keep(fleet: &Fleet, goal: &Goal) -> Self {
        let mut spreads = Self::default();
        if goal.may_worsen_spread {
            return spreads;
        }
        for workload in fleet.workloads().all() {
            for (index, spread) in workload.spec.spread.iter().enumerate() {
                let rule = Rule { owner: workload.spec.clone(), index };
                let rules = match spread.selector {
                    None => spreads.by_class.entry(workload.spec.class().to_owned()).or_default(),
                    Some(_) => &mut spreads.with_selector,
                };
                // Workloads that are named alike, and so come together, tend to have one rule.
                if !rules.iter().rev().take(8).any(|earlier| rule.repeats(earlier)) {
                    rules.push(rule);
                }
            }
        }
        spreads
    }

    /// The rules that count the replicas of `spec`.
    fn counting<'a>(&'a self, spec: &WorkloadSpec) -> impl Iterator<Item = &'a Rule> {
        let of_class = self.by_class.get(spec.class()).into_iter().flatten();
        let selects = move |rule: &&Rule| rule.owner.selects(rule.spread().selector.as_ref(), spec);
        of_class.chain(self.with_selector.iter().filter(selects))
    }

    /// Whether any rule counts the replicas of `spec`.
    pub fn applies_to(&self, spec: &WorkloadSpec) -> bool {
        self.counting(spec).next().is_some()
    }

    /// The nodes where a replica of `spec` that is on `from` would worsen a spread.
    pub fn barred(&self, view: FleetView, spec: &WorkloadSpec, from: NodeId) -> NodeSet {
        let mut barred = NodeSet::none(view.size());
        for rule in self.counting(spec) {
            let distribution = rule.distribution(view);
            let nodes = (0..view.size()).map(NodeId::at);
            for to in nodes.filter(|&to| distribution.is_worsened_by(&[(from, to)])) {
                barred.insert(to);
            }
        }
        barred
    }

    /// Refuses a step that, made whole, would worsen a spread.
    pub fn check_step(&self, view: FleetView, step: &[PlannedMove]) -> Result<(), String> {
        let fleet = view.fleet;
        let mut moves = Vec::new();
        for planned in step {
            // A move that names what is not there is refused when it is made.
            if let Some(spec) = fleet.workload_spec(&planned.workload)
                && let Some(from) = fleet.node_id(&planned.from)
                && let Some(to) = fleet.node_id(&planned.to)
            {
                moves.push((spec, from, to));
            }
        }
        self.check(view, &moves)
    }

    /// Refuses moves that together would worsen a spread. Each has its old node, then its new one.
    pub fn check(
        &self,
        view: FleetView,
        moves: &[(&WorkloadSpec, NodeId, NodeId)],
    ) -> Result<(), String> {
        let mut by_rule = BTreeMap::new();
        for &(spec, from, to) in moves {
            for rule in self.counting(spec) {
                let key = (&rule.owner.name, rule.index);
                let (_, counted) = by_rule.entry(key).or_insert((rule, Vec::new()));
                counted.push((from, to));
            }
        }
        for (rule, counted) in by_rule.into_values() {
            if rule.distribution(view).is_worsened_by(&counted) {
                let attribute = &rule.spread().attribute;
                return Err(format!(
                    "it would worsen the spread of {} across {attribute}",
                    rule.owner.name
                ));
            }
        }
        Ok(())
    }
}
