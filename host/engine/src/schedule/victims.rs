//! Chooses whom to evict from one node: the highest priority among them as low as can be, then the fewest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::base::limits;
use crate::fleet::Fleet;
use crate::fleet::rank::Ranks;
use crate::fleet::{Ledger, Node, NodeId, Resident};
use crate::model::answer::Removal;
use crate::model::spec::Kind;

/// A replica, by its workload and number.
type Replica<'a> = (&'a str, u32);

/// One eviction, with all that falls with it.
#[derive(Clone)]
pub(crate) struct EvictionSet<'a> {
    priority: i32,
    replicas: Rc<BTreeSet<Replica<'a>>>,
}

/// Works out what each eviction would take with it.
pub(crate) struct VictimSearch<'a> {
    fleet: &'a Fleet,
    /// Whether a gang or a lockstep group falls as one. If not, it may yet be mended.
    whole_groups: bool,
    pub ranks: Ranks,
    /// By a group's first workload; `None` if some part of it may not be evicted.
    groups: HashMap<&'a str, Option<Rc<BTreeSet<Replica<'a>>>>>,
}

impl<'a> VictimSearch<'a> {
    pub fn new(fleet: &'a Fleet, whole_groups: bool) -> Self {
        Self { fleet, whole_groups, ranks: Ranks::default(), groups: HashMap::new() }
    }

    /// The evictions that `node` offers among those `allowed` at their priority, the newest first.
    pub fn on(
        &mut self,
        node: NodeId,
        allowed: impl Fn(&Resident, i32) -> bool,
    ) -> Vec<EvictionSet<'a>> {
        let mut residents: Vec<_> =
            self.fleet.node(node).residents().iter().rev().filter(|it| it.is_movable()).collect();
        residents.sort_by_key(|it| Reverse(it.placed_at));
        let mut bundles: Vec<EvictionSet> = Vec::new();
        for resident in residents {
            let priority = self.ranks.priority(self.fleet, &resident.workload);
            let replicas =
                allowed(resident, priority).then(|| self.fallout(resident, node)).flatten();
            if let Some(replicas) = replicas.filter(|new| {
                new.len() == 1 || !bundles.iter().any(|it| Rc::ptr_eq(&it.replicas, new))
            }) {
                bundles.push(EvictionSet { priority, replicas });
            }
        }
        bundles
    }

    fn falls_whole(&self, resident: &Resident) -> bool {
        let spec = &resident.workload;
        self.whole_groups
            && (spec.gang.is_some() || (spec.kind == Kind::Lockstep && spec.count.is_some()))
    }

    fn fallout(
        &mut self,
        resident: &'a Resident,
        node: NodeId,
    ) -> Option<Rc<BTreeSet<Replica<'a>>>> {
        if !self.falls_whole(resident) {
            return self.trace(resident, node);
        }
        let group = self.fleet.workloads().first_of_unit(&resident.workload)?;
        if !self.groups.contains_key(group) {
            let traced = self.trace(resident, node);
            self.groups.insert(group, traced);
        }
        self.groups[group].clone()
    }

    fn trace(&self, first: &'a Resident, node: NodeId) -> Option<Rc<BTreeSet<Replica<'a>>>> {
        let (fleet, mut fallen, mut groups, mut open) =
            (self.fleet, BTreeSet::new(), BTreeSet::new(), vec![(first, node)]);
        while let Some((resident, node)) = open.pop() {
            let name = resident.workload.name.as_str();
            if !resident.is_movable() {
                return None;
            }
            if !fallen.insert((name, resident.replica)) {
                continue;
            }
            if self.falls_whole(resident)
                && groups.insert(fleet.workloads().first_of_unit(&resident.workload))
            {
                for mate in fleet.workloads().unit(&resident.workload) {
                    let seated = |&(replica, node)| {
                        Some((fleet.node(node).resident(&mate.spec.name, replica)?, node))
                    };
                    open.extend(mate.replicas.iter().filter_map(seated));
                }
            }
            let here = fleet.node(node).residents();
            let is_last = || {
                here.iter()
                    .all(|it| it.workload.name != name || fallen.contains(&(name, it.replica)))
            };
            if fleet.workloads().dependants(name).next().is_some() && is_last() {
                let dependants =
                    here.iter().filter(|it| it.workload.anchor() == Some(name) && it.is_movable());
                open.extend(dependants.map(|it| (it, node)));
            }
        }
        Some(Rc::new(fallen))
    }
}

/// Judges a node's books with some residents gone: those whose count is above 0.
pub(crate) type Enough<'e> = dyn Fn(&Ledger, &[u32]) -> bool + 'e;

pub(crate) struct Search<'a> {
    residents: &'a [Resident],
    ledger: Ledger,
    gone: Vec<u32>,
    /// Each with its residents here; the lowest priority first, and of equals the largest.
    offers: Vec<(EvictionSet<'a>, Vec<usize>, f64)>,
    tries_left: usize,
}

pub(crate) struct Victims<'a>(BTreeSet<Replica<'a>>);

impl Victims<'_> {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn removals(&self, fleet: &Fleet, reason: &str) -> Vec<Removal> {
        self.0
            .iter()
            .filter_map(|&(workload, replica)| {
                Some(fleet.allocation(workload, replica)?.removal(reason))
            })
            .collect()
    }
}

impl<'a> Search<'a> {
    /// An eviction's size is what it frees of `resources`.
    pub fn new(node: &'a Node, bundles: Vec<EvictionSet<'a>>, resources: &[&str]) -> Self {
        let residents = node.residents();
        let share = |at: usize, resource: &str| {
            let capacity = node.ledger.account(resource).map_or(0.0, |it| it.capacity.units());
            residents[at].workload.request(resource).units() / capacity.max(1e-3)
        };
        let offer = |bundle: EvictionSet<'a>| {
            let here: Vec<usize> = match bundle.replicas.len() < residents.len() {
                true => bundle
                    .replicas
                    .iter()
                    .filter_map(|&(name, replica)| node.position(name, replica).ok())
                    .collect(),
                false => (0..residents.len())
                    .filter(|&at| {
                        bundle
                            .replicas
                            .contains(&(&residents[at].workload.name, residents[at].replica))
                    })
                    .collect(),
            };
            let size = here
                .iter()
                .flat_map(|&at| resources.iter().map(move |it| share(at, it)))
                .sum::<f64>();
            let size = size / bundle.replicas.len() as f64;
            (bundle, here, size)
        };
        let mut offers: Vec<_> = bundles.into_iter().map(offer).collect();
        offers.sort_by(|a, b| a.0.priority.cmp(&b.0.priority).then(b.2.total_cmp(&a.2)));
        Self {
            residents,
            ledger: node.ledger.clone(),
            gone: vec![0; residents.len()],
            offers,
            tries_left: limits::VICTIM_SETS,
        }
    }

    fn evict(&mut self, offer: usize, evicting: bool) {
        for &at in &self.offers[offer].1 {
            let Resident { workload, devices, .. } = &self.residents[at];
            match (self.gone[at], evicting) {
                (0, true) => self.ledger.give_back(workload, devices),
                (1, false) => self.ledger.take(workload, devices),
                _ => {}
            }
            self.gone[at] = if evicting { self.gone[at] + 1 } else { self.gone[at] - 1 };
        }
    }

    /// The highest priority that must be evicted. None if nobody need be, or if nothing is enough.
    pub fn threshold(&mut self, enough: &Enough) -> Option<i32> {
        let mut taken = 0;
        while taken < self.offers.len() && !enough(&self.ledger, &self.gone) {
            self.evict(taken, true);
            taken += 1;
        }
        let suffices = enough(&self.ledger, &self.gone);
        (0..taken).for_each(|offer| self.evict(offer, false));
        Some(self.offers[taken.checked_sub(1).filter(|_| suffices)?].0.priority)
    }

    /// Fewer replicas first, then lower priorities.
    fn cost(&self, chosen: &[usize]) -> (usize, i64) {
        let bundles = chosen.iter().map(|&offer| &self.offers[offer].0);
        bundles.fold((0, 0), |(count, sum), it| {
            (count + it.replicas.len(), sum + i64::from(it.priority) * it.replicas.len() as i64)
        })
    }

    pub fn fewest(mut self, enough: &Enough) -> Option<Victims<'a>> {
        let highest = self.threshold(enough)?;
        self.offers.retain(|it| it.0.priority <= highest);
        let by_priority: Vec<usize> = (0..self.offers.len()).rev().collect();
        let mut by_size = by_priority.clone();
        by_size.sort_by(|&a, &b| self.offers[a].2.total_cmp(&self.offers[b].2));
        let greedy = [by_priority, by_size].map(|order| self.spare(order, enough));
        let mut best = greedy.into_iter().min_by_key(|chosen| self.cost(chosen))?;
        self.improve(&mut Vec::new(), &mut best, enough);
        Some(Victims(
            best.iter().flat_map(|&offer| self.offers[offer].0.replicas.iter().copied()).collect(),
        ))
    }

    /// Evicts all, then takes back in `order` each that is not needed.
    fn spare(&mut self, mut order: Vec<usize>, enough: &Enough) -> Vec<usize> {
        order.iter().for_each(|&offer| self.evict(offer, true));
        order.retain(|&offer| {
            self.evict(offer, false);
            let needed = !enough(&self.ledger, &self.gone);
            needed.then(|| self.evict(offer, true)).is_some()
        });
        order.iter().for_each(|&offer| self.evict(offer, false));
        order
    }

    /// Tries every set that begins with `chosen` and could cost less than `best`, while tries are left.
    fn improve(&mut self, chosen: &mut Vec<usize>, best: &mut Vec<usize>, enough: &Enough) {
        for offer in chosen.last().map_or(0, |last| last + 1)..self.offers.len() {
            let Some(left) = self.tries_left.checked_sub(1) else { return };
            self.tries_left = left;
            chosen.push(offer);
            if self.cost(chosen) < self.cost(best) {
                self.evict(offer, true);
                match enough(&self.ledger, &self.gone) {
                    true => best.clone_from(chosen),
                    false if self.cost(chosen).0 < self.cost(best).0 && chosen.len() < 64 => {
                        self.improve(chosen, best, enough)
                    }
                    false => {}
                }
                self.evict(offer, false);
            }
            chosen.pop();
        }
    }
}
