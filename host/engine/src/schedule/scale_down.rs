//! Removes the replicas that are over a workload's count.

use std::collections::{BTreeMap, BinaryHeap};

use super::Pass;
use crate::decide::topology::{Tally, nodes_of};
use crate::fleet::{Fleet, NodeId, Workload};
use crate::model::spec::{ScaleDown, Spread, Status};

/// A replica's number, and its node.
type Replica = (u32, NodeId);

/// One `spread` rule, while replicas are taken away.
struct Shares<'a> {
    rule: &'a Spread,
    tally: Tally,
    /// By code, the fraction of the replicas that each group should have. Nothing for a group
    /// that has none, since no removal can help that one.
    fractions: Vec<Option<f64>>,
}

/// How soon a node should give up a replica. The greatest goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Crowding {
    /// A replica that does not run goes before any that does.
    is_down: bool,
    /// For each rule, the millionths of a replica by which the node's group is over its share.
    excess: Vec<i64>,
    is_closed: bool,
    replicas_here: usize,
    last_replica: Replica,
}

impl<'a> Shares<'a> {
    /// The rules that count the workload's own replicas, those with a `max_skew` first.
    fn of(fleet: &Fleet, workload: &'a Workload) -> Vec<Self> {
        let spec = &workload.spec;
        let mut rules: Vec<&Spread> =
            spec.spread.iter().filter(|rule| spec.selects(rule.selector.as_ref(), spec)).collect();
        rules.sort_by_key(|rule| rule.max_skew.is_none());
        rules.into_iter().map(|rule| Self::new(fleet, workload, rule)).collect()
    }

    fn new(fleet: &Fleet, workload: &Workload, rule: &'a Spread) -> Self {
        let counted = fleet.workloads().spread_with(&workload.spec, rule.selector.as_ref());
        let tally = Tally::new(fleet, &rule.attribute, nodes_of(counted));
        let groups = || tally.groups.values().iter().zip(&tally.counts);
        let untargeted =
            groups().filter(|(value, count)| **count > 0 && !rule.targets.contains_key(*value));
        let rest = (100.0 - rule.targets.values().sum::<f64>()).max(0.0);
        let even = rest / untargeted.count().max(1) as f64;
        let fractions = groups()
            .map(|(value, &count)| {
                (count > 0).then(|| rule.targets.get(value).unwrap_or(&even) / 100.0)
            })
            .collect();
        Self { rule, tally, fractions }
    }

    fn total(&self) -> f64 {
        self.tally.counts.iter().map(|&count| f64::from(count)).sum()
    }

    /// The replicas that a group has beyond its share of `total`.
    fn excess(&self, code: usize, total: f64) -> Option<f64> {
        let fraction = (*self.fractions.get(code)?)?;
        Some(f64::from(self.tally.counts[code]) - fraction * total)
    }

    /// How far the most crowded group is ahead of the least crowded.
    fn skew(&self) -> f64 {
        let total = self.total();
        let excesses = || (0..self.fractions.len()).filter_map(|code| self.excess(code, total));
        (excesses().fold(f64::MIN, f64::max) - excesses().fold(f64::MAX, f64::min)).max(0.0)
    }
}

/// Takes `surplus` replicas one by one, each from the group that is furthest over its share.
fn most_crowded(fleet: &Fleet, workload: &Workload, surplus: usize) -> Vec<Replica> {
    let mut shares = Shares::of(fleet, workload);
    let totals: Vec<f64> = shares.iter().map(|share| share.total() - surplus as f64).collect();
    let mut by_node = BTreeMap::<NodeId, Vec<Replica>>::new();
    for &(replica, node) in &workload.replicas {
        by_node.entry(node).or_default().push((replica, node));
    }
    let crowding = |shares: &[Shares], here: &[Replica]| {
        let &last_replica = here.last()?;
        let (_, node) = last_replica;
        let excess = shares.iter().zip(&totals).map(|(share, &total)| {
            // A node with no value belongs in no group, so its replicas go first.
            let excess = share.excess(share.tally.groups.code(node), total);
            excess.map_or(i64::MAX, |excess| (excess * 1e6).round() as i64)
        });
        Some(Crowding {
            is_down: fleet.node(node).spec.status() == Status::Down,
            excess: excess.collect(),
            is_closed: fleet.node(node).spec.status() != Status::Ready,
            replicas_here: here.len(),
            last_replica,
        })
    };

    let mut nodes: BinaryHeap<Crowding> =
        by_node.values().filter_map(|here| crowding(&shares, here)).collect();
    let mut leaving = Vec::new();
    while leaving.len() < surplus
        && let Some(noted) = nodes.pop()
    {
        let (_, node) = noted.last_replica;
        let here = by_node.entry(node).or_default();
        // Crowding only falls, so a node that still has what was noted for it has the most.
        if crowding(&shares, here).as_ref() == Some(&noted) {
            leaving.extend(here.pop());
            for share in &mut shares {
                share.tally.remove(node);
            }
        }
        nodes.extend(crowding(&shares, here));
    }
    leaving
}

/// A warning, if the going of `leaving` breaks a spread or makes a broken one worse.
fn spoiled_spread(fleet: &Fleet, workload: &Workload, leaving: &[Replica]) -> Option<String> {
    Shares::of(fleet, workload).into_iter().find_map(|mut share| {
        let allowed = share.skew().max(share.rule.max_skew.unwrap_or(1).into());
        for &(_, node) in leaving {
            share.tally.remove(node);
        }
        // The margin allows for rounding in the shares.
        (share.skew() > allowed + 1e-6).then(|| {
            format!(
                "workload {:?} is left uneven across {}, since its highest-numbered replicas go; \
                 with scale_down: balanced it would keep its spread",
                workload.spec.name, share.rule.attribute
            )
        })
    })
}

/// Removes the replicas that are over the count.
pub(super) fn trim(pass: &mut Pass, name: &str) {
    let fleet = pass.txn.fleet();
    let Some(workload) = fleet.workloads().get(name) else { return };
    let Some((wanted, count)) = workload.wanted().zip(workload.spec.count()) else { return };
    let surplus = workload.replicas.len().saturating_sub(wanted);
    if surplus == 0 {
        return;
    }
    let leaving = match workload.spec.scale_down {
        ScaleDown::Balanced => most_crowded(fleet, workload, surplus),
        ScaleDown::Highest => {
            let highest: Vec<Replica> = workload.replicas[wanted..].iter().rev().copied().collect();
            pass.answer.warnings.extend(spoiled_spread(fleet, workload, &highest));
            highest
        }
    };
    for (replica, node) in leaving {
        pass.remove(pass.removal(name, replica, node, &format!("the count is {count}")));
    }
}
