//! Takes off their nodes the replicas that cannot stay: as few, and of as low a priority, as will do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Placer;
use super::victims::{Search, VictimSearch};
use crate::base::{Patience, Span};
use crate::decide::filter::misfit;
use crate::fleet::rank::Ranks;
use crate::fleet::{Ledger, NodeId, Resident, Role, Workload};
use crate::model::answer::Removal;
use crate::model::condition::{Constraint, Grouping};
use crate::model::spec::{AntiAffinity, Status, WorkloadSpec};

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
    pub(crate) fn review(&mut self, timers: bool) {
        let mut timers = timers;
        while !self.restraint.paused && (timers || !self.fleet.agenda.suspect.is_empty()) {
            let nodes = self.fleet.take_suspects();
            let down = if std::mem::take(&mut timers) {
                self.fleet.closed_nodes(Status::Down)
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

    fn expel_misfits(&mut self, node: NodeId) {
        self.drop_standbys(node, |placer, spec| {
            misfit(placer.view(placer.fleet), spec, node).or_else(|| placer.lost_for(spec, node))
        });
        loop {
            let residents = self.fleet.node(node).residents().iter();
            let own =
                residents.filter(|it| it.role == Role::Settled && it.workload.source.is_none());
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
            removals.into_iter().for_each(|removal| self.evict(removal));
        }
    }

    fn cause_to_leave(&self, workload: &WorkloadSpec, id: NodeId) -> Option<String> {
        let (node, cause) = (self.fleet.node(id), misfit(self.view(self.fleet), workload, id));
        if cause.is_some() || !workload.is_movable() {
            return cause;
        }
        // Off a draining node it follows its anchor as a drain has it: starting first, and within its limit.
        let can_follow = |anchor: &str| {
            node.spec.status() == Status::Draining && self.fleet.workload_spec(anchor).is_some()
        };
        let unanchored = || {
            workload
                .anchor()
                .filter(|anchor| !node.hosts(anchor) && !can_follow(anchor))
                .map(|anchor| format!("its anchor {anchor} is not there"))
        };
        self.lost_for(workload, id).or_else(unanchored)
    }

    /// How long the node has been down, if that is long enough for the workload to give it up.
    pub(crate) fn lost_for(&self, workload: &WorkloadSpec, node: NodeId) -> Option<String> {
        let node = &self.fleet.node(node).spec;
        let is_lost = node.status() == Status::Down && !self.restraint.spared.contains(&node.name);
        match (workload.replace_after.unwrap_or(REPLACE_AFTER), node.status_since) {
            (Patience::After(_), None) if is_lost => Some("down".to_owned()),
            (Patience::After(wait), Some(since)) if is_lost && since + wait <= self.now => {
                Some(format!("down for {}s", self.now.since(since).ms() / 1000))
            }
            _ => None,
        }
    }

    /// Takes from a node, the lowest priority first, each standby that there is a `cause` for.
    fn drop_standbys(
        &mut self,
        node: NodeId,
        cause: impl Fn(&Self, &WorkloadSpec) -> Option<String>,
    ) {
        let mut standbys = self.fleet.node(node).standbys().to_vec();
        standbys.sort_by_key(|it| it.workload.priority());
        for standby in standbys.into_iter().filter(|it| it.workload.is_movable()) {
            let cause = cause(self, &standby.workload);
            let allocation = cause
                .as_ref()
                .and_then(|_| self.fleet.allocation(&standby.workload.name, standby.replica));
            if let Some((allocation, cause)) = allocation.filter(|it| !it.is_migrating()).zip(cause)
            {
                self.set_standby(
                    &allocation,
                    None,
                    &format!("it lost its standby on {}: {cause}", self.fleet.name(node)),
                );
            }
        }
    }

    /// Enforces the rules that keep replicas apart, for all that `nodes` hold.
    fn part(&mut self, nodes: &[NodeId]) {
        let residents = nodes.iter().flat_map(|&node| self.fleet.node(node).residents());
        let suspects: BTreeMap<&str, &Arc<WorkloadSpec>> =
            residents.map(|it| (it.workload.name.as_str(), &it.workload)).collect();
        // Many workloads of one class tend to have the same rule, which is then enforced once for all.
        let mut rules = BTreeMap::<_, (AntiAffinity, Vec<Arc<WorkloadSpec>>)>::new();
        for owner in self
            .fleet
            .workloads()
            .with_anti_affinity()
            .filter(|_| !suspects.is_empty())
            .map(|it| &it.spec)
        {
            for rule in &owner.anti_affinity {
                let key = (
                    rule.attribute.text(),
                    &rule.selector,
                    rule.selector.is_none().then(|| owner.class()),
                );
                let (_, owners) = rules.entry(key).or_insert_with(|| (rule.clone(), Vec::new()));
                owners.extend(
                    owners.last().is_none_or(|last| last.name != owner.name).then(|| owner.clone()),
                );
            }
        }
        let concerns = |(rule, owners): &(AntiAffinity, Vec<Arc<WorkloadSpec>>)| {
            suspects.len() > FEW_WORKLOADS
                || owners.iter().any(|it| suspects.contains_key(it.name.as_str()))
                || suspects.values().any(|it| owners[0].selects(rule.selector.as_ref(), it))
        };
        let rules: Vec<_> = rules.into_values().filter(concerns).collect();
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
        rules.iter().for_each(|(rule, owners)| self.separate(rule, owners, &mut ranks));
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
        removals.into_iter().for_each(|removal| self.evict(removal));
    }

    /// `owners` are in name order.
    fn separate(&mut self, rule: &AntiAffinity, owners: &[Arc<WorkloadSpec>], ranks: &mut Ranks) {
        let (fleet, selector, mut groups) =
            (&*self.fleet, rule.selector.as_ref(), BTreeMap::<&str, Vec<Party>>::new());
        let group_of = |node: NodeId| rule.attribute.text().of(&fleet.node(node).spec);
        for owner in owners {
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
        }
        let others =
            fleet.workloads().selected(&owners[0], selector).into_iter().filter(|it| {
                owners.binary_search_by(|owner| owner.name.cmp(&it.spec.name)).is_err()
            });
        for (resident, node) in others.flat_map(|it| self.parties(it)) {
            let group = group_of(node).and_then(|group| groups.get_mut(group));
            group.into_iter().for_each(|group| {
                group.push(Party { resident, node, owns: false, is_selected: true })
            });
        }

        let mut removals = Vec::new();
        for mut parties in groups.into_values().filter(|it| it.len() > 1) {
            let cause = format!(
                "anti-affinity of {} across {}",
                parties[0].resident.workload.name, rule.attribute
            );
            // At equal priority the larger side stays, and the owner gives way if neither is.
            let owners_stay =
                2 * parties.iter().filter(|it| !it.is_selected).count() > parties.len();
            parties.sort_by_cached_key(|it| {
                (
                    it.resident.gives_way(),
                    Reverse(ranks.priority(fleet, &it.resident.workload)),
                    it.is_selected == owners_stay,
                    it.owns,
                )
            });
            let (mut has_owner, mut has_selected) = (false, false);
            for Party { resident, node, owns, is_selected } in parties {
                if resident.gives_way() && ((owns && has_selected) || (is_selected && has_owner)) {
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
        removals.into_iter().for_each(|removal| self.evict(removal));
    }

    /// Evicts from an overbooked node until all that could be evicted fits.
    fn relieve(&mut self, id: NodeId) {
        // Giving up a standby stops nothing.
        self.drop_standbys(id, |placer, spec| {
            let is_short = |resource| {
                placer.fleet.node(id).ledger.account(resource).is_some_and(|it| it.is_overbooked())
            };
            spec.standby_demands()
                .find(|it| it.2 && is_short(it.0))
                .map(|it| format!("the node no longer has enough {}", it.0))
        });
        let node = self.fleet.node(id);
        let short = node.ledger.accounts().iter().filter(|it| it.is_overbooked());
        let short: Vec<&str> = short.map(|it| &*it.resource).collect();
        if short.is_empty() {
            return;
        }
        let mut strikes = VictimSearch::new(self.fleet, false);
        let search = Search::new(node, strikes.on(id, |resident, _| resident.gives_way()), &short);
        let all_fit = |ledger: &Ledger, gone: &[u32]| {
            let staying = node
                .residents()
                .iter()
                .zip(gone)
                .filter(|(it, gone)| **gone == 0 && it.gives_way());
            staying.into_iter().all(|(it, _)| ledger.shortage(&it.workload, &it.devices).is_none())
        };
        let cause = format!("the node no longer has enough {}", short.join(" and "));
        let victims = search.fewest(&all_fit).map(|it| it.removals(self.fleet, &cause));
        victims.into_iter().flatten().for_each(|removal| self.evict(removal));
    }
}
