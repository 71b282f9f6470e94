//! Takes off their nodes the replicas that cannot stay: as few, and of as low a priority, as will do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Placer;
use super::victims::{Search, Strike};
use crate::answer::Removal;
use crate::condition::{Constraint, Grouping};
use crate::filter::misfit;
use crate::fleet::{Ledger, NodeId, Resident, Workload};
use crate::order::Ranks;
use crate::spec::{Status, WorkloadSpec};
use crate::{Patience, Span};

const REPLACE_AFTER: Patience = Patience::After(Span::from_seconds(60));
/// With more suspects than this, checking every rule is quicker than finding those that apply.
const FEW_WORKLOADS: usize = 16;

/// A replica under a rule that keeps replicas apart.
struct Party<'a> {
    resident: &'a Resident,
    node: NodeId,
    owns: bool,
    is_selected: bool,
}

impl Placer<'_> {
    /// What has no other way out goes first, so that it may spare the rest.
    pub(super) fn review(&mut self, timers: bool) {
        let mut timers = timers;
        while !self.restraint.paused && (timers || !self.fleet.agenda.suspect.is_empty()) {
            let suspect = std::mem::take(&mut self.fleet.agenda.suspect);
            let nodes: Vec<NodeId> =
                suspect.iter().filter_map(|name| self.fleet.node_id(name)).collect();
            let down = if std::mem::take(&mut timers) {
                self.closed_nodes(Status::Down)
            } else {
                Vec::new()
            };
            nodes.iter().chain(&down).for_each(|&node| self.expel_misfits(node));
            self.trim_due();
            self.part(&nodes);
            nodes.iter().for_each(|&node| self.relieve(node));
        }
        self.trim_due();
    }

    fn trim_due(&mut self) {
        self.fleet.agenda.due.clone().iter().for_each(|name| self.trim(name));
    }

    /// Removes the highest-numbered of the replicas that are over the count.
    pub(super) fn trim(&mut self, name: &str) {
        let Some(workload) = self.fleet.workloads().get(name) else { return };
        let Some((wanted, count)) = workload.wanted().zip(workload.spec.count()) else { return };
        for replica in
            workload.replicas.get(wanted..).unwrap_or_default().to_vec().into_iter().rev()
        {
            self.remove(self.removal(name, replica, &format!("the count is {count}")));
        }
    }

    fn expel_misfits(&mut self, node: NodeId) {
        loop {
            let residents = self.fleet.node(node).residents().iter();
            let own = residents.filter(|it| it.transit.is_none() && it.workload.source.is_none());
            let removals: Vec<Removal> = own
                .filter_map(|it| {
                    Some(self.removal(
                        &it.workload.name,
                        (it.replica, node),
                        &self.cause_to_leave(&it.workload, node)?,
                    ))
                })
                .collect();
            if removals.is_empty() {
                return;
            }
            // Their dependants go in the next turn of the loop.
            removals.into_iter().for_each(|removal| self.remove(removal));
        }
    }

    fn cause_to_leave(&self, workload: &WorkloadSpec, id: NodeId) -> Option<String> {
        let (node, cause) = (self.fleet.node(id), misfit(self.scene(self.fleet), workload, id));
        if cause.is_some() || !workload.is_movable() {
            return cause;
        }
        if node.spec.status() == Status::Down && !self.restraint.spared.contains(&node.spec.name) {
            match (workload.replace_after.unwrap_or(REPLACE_AFTER), node.spec.status_since) {
                (Patience::After(_), None) => return Some("down".to_owned()),
                (Patience::After(wait), Some(since)) if since + wait <= self.now => {
                    return Some(format!("down for {}s", self.now.since(since).ms() / 1000));
                }
                _ => {}
            }
        }
        workload
            .anchor()
            .filter(|anchor| !node.hosts(anchor))
            .map(|anchor| format!("its anchor {anchor} is not there"))
    }

    /// Enforces the rules that keep replicas apart, for all that `nodes` hold.
    fn part(&mut self, nodes: &[NodeId]) {
        let residents = nodes.iter().flat_map(|&node| self.fleet.node(node).residents());
        let suspects: BTreeMap<&str, &Arc<WorkloadSpec>> =
            residents.map(|it| (it.workload.name.as_str(), &it.workload)).collect();
        let concerns = |owner: &&Workload| {
            let selects = |other| {
                owner
                    .spec
                    .anti_affinity
                    .iter()
                    .any(|rule| owner.spec.selects(rule.selector.as_ref(), other))
            };
            suspects.len() > FEW_WORKLOADS
                || suspects.contains_key(owner.spec.name.as_str())
                || suspects.values().any(|it| selects(it))
        };
        let owners = self
            .fleet
            .workloads()
            .with_anti_affinity()
            .filter(|_| !suspects.is_empty())
            .filter(concerns);
        let owners: Vec<_> = owners.map(|it| it.spec.clone()).collect();
        let suspects: Vec<_> = suspects.into_values().cloned().collect();

        let mut ranks = Ranks::default();
        for spec in suspects.iter().filter(|it| it.is_movable()) {
            let per_node = spec.is_one_per_node()
                || spec.constraints.contains(&Constraint::DistinctHosts(true));
            per_node.then(|| self.thin_out(spec, &Grouping::default(), 1));
            for constraint in &spec.constraints {
                if let Constraint::DistinctProperty { attribute, limit } = constraint {
                    self.thin_out(spec, attribute, *limit);
                }
            }
        }
        for owner in owners {
            (0..owner.anti_affinity.len()).for_each(|rule| self.separate(&owner, rule, &mut ranks));
        }
    }

    fn parties<'s>(
        &'s self,
        workload: &'s Workload,
    ) -> impl Iterator<Item = (&'s Resident, NodeId)> {
        workload.replicas.iter().filter_map(|&(replica, node)| {
            Some((self.fleet.node(node).resident(&workload.spec.name, replica)?, node))
        })
    }

    fn thin_out(&mut self, spec: &WorkloadSpec, attribute: &Grouping, limit: u32) {
        let mut replicas: Vec<_> = self.parties(self.workload(spec)).collect();
        replicas.sort_by_key(|(resident, _)| resident.is_movable());
        let (mut counts, mut removals) = (HashMap::<&str, u32>::new(), Vec::new());
        for (resident, node) in replicas {
            let count = attribute
                .text()
                .of(&self.fleet.node(node).spec)
                .map(|value| counts.entry(value).or_default());
            let cause = match count {
                Some(count) if *count < limit || !resident.is_movable() => {
                    *count += 1;
                    continue;
                }
                None if !resident.is_movable() => continue,
                Some(_) => format!("allows at most {limit} per {attribute}"),
                None => format!("{attribute} is not set"),
            };
            removals.push(self.removal(&spec.name, (resident.replica, node), &cause));
        }
        removals.into_iter().for_each(|removal| self.remove(removal));
    }

    fn separate(&mut self, owner: &WorkloadSpec, rule: usize, ranks: &mut Ranks) {
        let (fleet, rule) = (&*self.fleet, &owner.anti_affinity[rule]);
        let (selector, mut groups) = (rule.selector.as_ref(), BTreeMap::<&str, Vec<Party>>::new());
        let group_of = |node: NodeId| rule.attribute.text().of(&fleet.node(node).spec);
        let is_selected = owner.selects(selector, owner);
        for (resident, node) in self.parties(self.workload(owner)) {
            group_of(node).into_iter().for_each(|group| {
                groups.entry(group).or_default().push(Party {
                    resident,
                    node,
                    owns: true,
                    is_selected,
                })
            });
        }
        let others = fleet
            .workloads()
            .selected(owner, selector)
            .into_iter()
            .filter(|it| it.spec.name != owner.name);
        for (resident, node) in others.flat_map(|it| self.parties(it)) {
            let group = group_of(node).and_then(|group| groups.get_mut(group));
            group.into_iter().for_each(|group| {
                group.push(Party { resident, node, owns: false, is_selected: true })
            });
        }

        let (cause, mut removals) =
            (format!("anti-affinity of {} across {}", owner.name, rule.attribute), Vec::new());
        for mut parties in groups.into_values().filter(|it| it.len() > 1) {
            // At equal priority the larger side stays, and the owner gives way if neither is.
            let owners = parties.iter().filter(|it| it.owns).count();
            let owners_stay = !is_selected && 2 * owners > parties.len();
            parties.sort_by_cached_key(|it| {
                (
                    it.resident.is_movable(),
                    Reverse(ranks.priority(fleet, &it.resident.workload)),
                    it.owns != owners_stay,
                )
            });
            let (mut has_owner, mut has_selected) = (false, false);
            for Party { resident, node, owns, is_selected } in parties {
                if resident.is_movable() && ((owns && has_selected) || (is_selected && has_owner)) {
                    removals.push(self.removal(
                        &resident.workload.name,
                        (resident.replica, node),
                        &cause,
                    ));
                } else {
                    (has_owner, has_selected) = (has_owner || owns, has_selected || is_selected);
                }
            }
        }
        removals.into_iter().for_each(|removal| self.remove(removal));
    }

    /// Evicts from an overbooked node until all that could be evicted fits.
    fn relieve(&mut self, id: NodeId) {
        let node = self.fleet.node(id);
        let short = node.ledger.accounts().iter().filter(|it| it.is_overbooked());
        let short: Vec<&str> = short.map(|it| &*it.resource).collect();
        if short.is_empty() {
            return;
        }
        let mut strikes = Strike::new(self.fleet, false);
        let search = Search::new(node, strikes.on(id, |_| true), &short);
        let all_fit = |ledger: &Ledger, gone: &[u32]| {
            let staying = node
                .residents()
                .iter()
                .zip(gone)
                .filter(|(it, gone)| **gone == 0 && it.is_movable());
            staying.into_iter().all(|(it, _)| ledger.shortage(&it.workload, &it.devices).is_none())
        };
        let cause = format!("the node no longer has enough {}", short.join(" and "));
        let victims = search.fewest(&all_fit).map(|it| it.removals(self.fleet, &cause));
        victims.into_iter().flatten().for_each(|removal| self.remove(removal));
    }
}
