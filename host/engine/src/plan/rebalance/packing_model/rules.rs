//! Turns the fleet's rules that count replicas into the problem's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::Cargo;
use crate::fleet::{Fleet, NodeId, Workload};
use crate::model::condition::{Constraint, Grouping};
use crate::model::spec::{Selector, Spread, Status, WorkloadSpec};
use crate::plan::packing::{BinId, Counted, ItemId, Membership, NO_DOMAIN, Problem, Rule, Test};
use crate::plan::rebalance::{Planning, blockers};

/// Tells one rule from another: its attribute, and its selector or else its class. The pods of one
/// controller each have the same rules, and these count once.
type RuleKey<'f> = (&'f str, Result<&'f Selector, &'f str>);

fn key<'f>(
    spec: &'f WorkloadSpec,
    attribute: &'f Grouping,
    selector: &'f Option<Selector>,
) -> RuleKey<'f> {
    (attribute.written(), selector.as_ref().ok_or(spec.class()))
}

/// The bin of a replica, and its item if it may move.
type Place = (BinId, Option<ItemId>);

/// The bins, grouped by one attribute.
struct Domains {
    /// The domain of each bin. Those without the attribute are in none.
    of_bins: Arc<[u32]>,
    /// The same, but those are in the domain `unset`.
    with_unset: Arc<[u32]>,
    unset: u32,
    /// How many have a node that is ready.
    usable: u32,
}

struct RuleWriter<'a> {
    fleet: &'a Fleet,
    nodes: &'a [NodeId],
    problem: &'a mut Problem,
    /// Each workload's replicas.
    places: HashMap<&'a str, Vec<Place>>,
    /// The same for the standbys that may move.
    standbys: HashMap<&'a str, Vec<Place>>,
    domains: HashMap<String, Arc<Domains>>,
}

pub(super) fn add_rules(
    fleet: &Fleet,
    planning: &Planning,
    nodes: &[NodeId],
    cargo: &[Cargo],
    problem: &mut Problem,
) {
    let places = places(fleet, nodes, cargo, problem);
    let mut standbys = HashMap::<&str, Vec<_>>::new();
    for (id, own) in cargo.iter().enumerate() {
        if let Cargo::Standby(replica) = own {
            standbys
                .entry(&replica.spec.name)
                .or_default()
                .push((problem.items[id].home, Some(id)));
        }
    }
    let mut writer =
        RuleWriter { fleet, nodes, problem, places, standbys, domains: HashMap::new() };
    writer.add_rules_between_workloads();
    let mut spreads_seen = BTreeSet::new();
    let mut limits_seen = BTreeSet::new();
    for workload in fleet.workloads().all() {
        let spec = &*workload.spec;
        writer.add_distinct(workload);
        for rule in &spec.spread {
            let binds = !planning.goal.may_worsen_spread || rule.max_skew.is_some();
            if binds && spreads_seen.insert(key(spec, &rule.attribute, &rule.selector)) {
                writer.add_spread(spec, rule);
            }
        }
        // What another system runs is a workload for each replica, and has its limit by class.
        if let Some(limit) = blockers::disruption_limit(spec, planning)
            && (spec.run_by().is_none() || limits_seen.insert(spec.class()))
        {
            writer.add_disruption_limit(workload, limit);
        }
    }
    writer.add_units();
    writer.add_standbys(cargo);
}

fn places<'a>(
    fleet: &'a Fleet,
    nodes: &[NodeId],
    cargo: &'a [Cargo],
    problem: &Problem,
) -> HashMap<&'a str, Vec<Place>> {
    let mut places = HashMap::<&str, Vec<_>>::new();
    let mut items = HashMap::new();
    for (id, own) in cargo.iter().enumerate() {
        match own {
            Cargo::Replicas(all) => {
                items.extend(all.iter().map(|one| ((one.spec.name.as_str(), one.number), id)));
            }
            Cargo::Pending(spec) => {
                places.entry(&spec.name).or_default().push((problem.items[id].home, Some(id)));
            }
            Cargo::Standby(_) => {}
        }
    }
    for (bin, &node) in nodes.iter().enumerate() {
        for resident in fleet.node(node).residents().iter().filter(|one| !one.is_leaving()) {
            let name = resident.workload.name.as_str();
            let item = items.get(&(name, resident.replica)).copied();
            places.entry(name).or_default().push((bin, item));
        }
    }
    places
}

impl<'a> RuleWriter<'a> {
    fn domains(&mut self, attribute: &Grouping) -> Arc<Domains> {
        if let Some(known) = self.domains.get(attribute.written()) {
            return known.clone();
        }
        let column = self.fleet.texts(attribute.text());
        let unset = column.unset() as u32;
        let mut codes: Vec<u32> = self.nodes.iter().map(|&node| column.code(node) as u32).collect();
        let is_ready = |node| self.fleet.node(node).spec.status() == Status::Ready;
        let ready = self.nodes.iter().zip(&codes).filter(|&(&node, _)| is_ready(node));
        let usable: BTreeSet<_> =
            ready.map(|(_, &code)| code).filter(|&code| code != unset).collect();
        codes.push(NO_DOMAIN);
        let domains = Arc::new(Domains {
            of_bins: codes
                .iter()
                .map(|&code| if code == unset { NO_DOMAIN } else { code })
                .collect(),
            with_unset: codes.into(),
            unset,
            usable: usable.len() as u32,
        });
        self.domains.insert(attribute.written().to_owned(), domains.clone());
        domains
    }

    fn places_of(&self, workload: &Workload) -> &[Place] {
        self.places.get(workload.spec.name.as_str()).map_or(&[], Vec::as_slice)
    }

    /// Adds a rule, unless it counts nothing that may move.
    fn add(&mut self, counted: Counted, test: Test, owners: &[&Workload], selected: &[&Workload]) {
        let rule = self.problem.rules.len();
        let mut roles = BTreeMap::<&str, (&Workload, bool, bool)>::new();
        for &owner in owners {
            roles.insert(&owner.spec.name, (owner, true, false));
        }
        for &workload in selected {
            roles.entry(&workload.spec.name).or_insert((workload, false, false)).2 = true;
        }
        let mut counts = Vec::new();
        for (workload, is_owner, is_selected) in roles.into_values() {
            let membership = Membership {
                rule,
                owners: is_owner.into(),
                selected: is_selected.into(),
                both: (is_owner && is_selected).into(),
            };
            counts.extend(self.places_of(workload).iter().map(|&place| (place, membership)));
        }
        self.add_counts(counted, test, counts);
    }

    fn add_counts(&mut self, counted: Counted, test: Test, counts: Vec<(Place, Membership)>) {
        let mut rule = Rule { counted, test, members: Vec::new(), fixed: Vec::new() };
        for ((bin, id), membership) in counts {
            let Some(id) = id else {
                if let Counted::Present(domains) = &rule.counted {
                    rule.fixed.push((domains[bin], membership));
                }
                continue;
            };
            let item = &mut self.problem.items[id];
            // The other kinds count moves, and a pending replica makes none.
            if item.moves == 0 && !matches!(rule.counted, Counted::Present(_)) {
                continue;
            }
            match item.memberships.last_mut().filter(|last| last.rule == membership.rule) {
                Some(last) => *last = last.plus(membership, 1),
                None => {
                    item.memberships.push(membership);
                    rule.members.push(id);
                }
            }
        }
        if !rule.members.is_empty() {
            self.problem.rules.push(rule);
        }
    }

    /// Anti-affinities, and required affinities.
    fn add_rules_between_workloads(&mut self) {
        let mut rules = BTreeMap::<(bool, RuleKey), (&Grouping, Vec<&Workload>)>::new();
        for workload in self.fleet.workloads().all() {
            let spec = &*workload.spec;
            let apart =
                spec.anti_affinity.iter().map(|rule| (true, &rule.attribute, &rule.selector));
            let together =
                spec.required_affinities().map(|rule| (false, &rule.attribute, &rule.selector));
            for (is_apart, attribute, selector) in apart.chain(together) {
                let entry = rules.entry((is_apart, key(spec, attribute, selector)));
                entry.or_insert((attribute, Vec::new())).1.push(workload);
            }
        }
        for ((is_apart, (_, selector)), (attribute, owners)) in rules {
            let first = &owners[0].spec;
            let selected = self.fleet.workloads().selected(first, selector.ok());
            let domains = self.domains(attribute).of_bins.clone();
            if is_apart {
                self.add(Counted::Present(domains), Test::Apart, &owners, &selected);
            } else if first.selects(selector.ok(), first) {
                // Replicas that draw each other stay in their domain.
                self.add(Counted::Left(domains), Test::AtMost(0, HashMap::new()), &[], &selected);
            } else {
                self.add(Counted::Present(domains), Test::Together, &owners, &selected);
            }
        }
    }

    fn add_distinct(&mut self, workload: &Workload) {
        let by_node = Grouping::default();
        let mut limits = Vec::new();
        if workload.spec.is_one_per_node() && !workload.spec.follows_nodes() {
            limits.push((&by_node, 1));
        }
        for constraint in &workload.spec.constraints {
            match constraint {
                Constraint::DistinctHosts(true) => limits.push((&by_node, 1)),
                Constraint::DistinctProperty { attribute, limit } => {
                    limits.push((attribute, *limit))
                }
                _ => {}
            }
        }
        for (attribute, limit) in limits {
            let domains = self.domains(attribute);
            let test = Test::AtMost(limit, [(domains.unset, 0)].into());
            self.add(Counted::Present(domains.with_unset.clone()), test, &[], &[workload]);
        }
    }

    /// A replica may leave a domain that has more than an even share, rounded down, for one that has
    /// less than that share, rounded up. No such move worsens the spread, whatever their order.
    fn add_spread(&mut self, owner: &WorkloadSpec, rule: &Spread) {
        let selected = self.fleet.workloads().spread_with(owner, rule.selector.as_ref());
        let domains = self.domains(&rule.attribute);
        let mut counts = HashMap::<u32, u32>::new();
        for &(bin, _) in selected.iter().flat_map(|workload| self.places_of(workload)) {
            *counts.entry(domains.with_unset[bin]).or_default() += 1;
        }
        counts.retain(|&domain, _| domain != domains.unset && domain != NO_DOMAIN);
        let total: u32 = counts.values().sum();
        let mut least = u32::MAX;
        let mut most = 0;
        if rule.targets.is_empty() {
            least = total / domains.usable.max(1);
            most = total.max(1).div_ceil(domains.usable.max(1));
        }

        let mut may_enter: HashMap<u32, u32> =
            counts.iter().map(|(&domain, &count)| (domain, most.saturating_sub(count))).collect();
        may_enter.insert(domains.unset, 0);
        let entered = Counted::Entered(domains.with_unset.clone());
        self.add(entered, Test::AtMost(most, may_enter), &[], &selected);
        if least > 0 {
            let may_leave =
                counts.iter().map(|(&domain, &count)| (domain, count.saturating_sub(least)));
            let test = Test::AtMost(u32::MAX, may_leave.collect());
            self.add(Counted::Left(domains.with_unset.clone()), test, &[], &selected);
        }
    }

    fn add_disruption_limit(&mut self, workload: &Workload, limit: usize) {
        let spec = &workload.spec;
        let limited = match spec.run_by() {
            Some(_) => self.fleet.workloads().selected(spec, None),
            None => vec![workload],
        };
        let left = limit.saturating_sub(self.fleet.migrating_count(&spec.name));
        let mut places = Vec::new();
        for workload in limited {
            places.extend(self.places_of(workload));
            // A replica and its standby count as two, though they need not.
            places.extend(self.standbys.get(workload.spec.name.as_str()).into_iter().flatten());
        }
        if left < places.len() {
            self.add_plain(Counted::Moved, Test::AtMost(left as u32, HashMap::new()), &places);
        }
    }

    /// Adds a rule in which each of `places` counts once.
    fn add_plain(&mut self, counted: Counted, test: Test, places: &[Place]) {
        let rule = self.problem.rules.len();
        let membership = Membership { rule, selected: 1, ..Membership::default() };
        self.add_counts(counted, test, places.iter().map(|&place| (place, membership)).collect());
    }

    fn add_units(&mut self) {
        let mut units = BTreeMap::<usize, Vec<_>>::new();
        for (id, item) in self.problem.items.iter().enumerate() {
            if let Some(unit) = item.unit {
                units.entry(unit).or_default().push((item.home, Some(id)));
            }
        }
        for places in units.into_values() {
            self.add_plain(Counted::Moved, Test::AllOrNone(places.len() as u32), &places);
        }
    }

    /// Keeps each standby off the node of its replica.
    fn add_standbys(&mut self, cargo: &[Cargo]) {
        let mut pairs = BTreeMap::<(&str, u32), Vec<_>>::new();
        for (id, own) in cargo.iter().enumerate() {
            let replicas = match own {
                Cargo::Replicas(replicas) => replicas.as_slice(),
                Cargo::Standby(replica) => std::slice::from_ref(replica),
                Cargo::Pending(_) => &[],
            };
            for replica in replicas.iter().filter(|replica| replica.spec.standby.is_some()) {
                let place = (self.problem.items[id].home, Some(id));
                pairs.entry((&replica.spec.name, replica.number)).or_default().push(place);
            }
        }
        for places in pairs.into_values() {
            let by_node = Counted::Present(self.domains(&Grouping::default()).of_bins.clone());
            self.add_plain(by_node, Test::AtMost(1, HashMap::new()), &places);
        }
    }
}
