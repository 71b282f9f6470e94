//! Chooses whom to evict from one node: the highest priority among them as low as can be, and then
//! the fewest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::base::limits;
use crate::fleet::rank::Ranks;
use crate::fleet::{Fleet, Ledger, Node, NodeId, Resident};
use crate::model::answer::Removal;
use crate::model::spec::{Kind, WorkloadSpec};

/// The search gives up on sets of more evictions than this, which bounds its recursion.
const LARGEST_SET: usize = 64;

/// Replicas, by workload and number.
type Replicas<'a> = BTreeSet<(&'a str, u32)>;

/// One eviction, with all that falls with it: the rest of its gang, and what is colocated with it.
#[derive(Clone)]
pub(super) struct EvictionSet<'a> {
    pub priority: i32,
    replicas: Rc<Replicas<'a>>,
}

impl EvictionSet<'_> {
    /// The workload of each of its replicas.
    pub fn workloads<'f>(&self, fleet: &'f Fleet) -> impl Iterator<Item = &'f WorkloadSpec> {
        self.replicas.iter().filter_map(|&(name, _)| fleet.workload_spec(name))
    }
}

/// Works out what each eviction would take with it.
pub(super) struct VictimSearch<'a> {
    fleet: &'a Fleet,
    /// Whether a gang or a lockstep group falls as one. If not, it may yet be mended.
    whole_groups: bool,
    pub ranks: Ranks,
    /// By a group's first workload; `None` if some part of it may not be evicted.
    groups: HashMap<&'a str, Option<Rc<Replicas<'a>>>>,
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
        let mut residents: Vec<_> = self.fleet.node(node).residents().iter().rev().collect();
        residents.retain(|resident| resident.is_preemptible());
        residents.sort_by_key(|resident| Reverse(resident.placed_at));
        let mut evictions: Vec<EvictionSet> = Vec::new();
        for resident in residents {
            let priority = self.ranks.priority(self.fleet, &resident.workload);
            if !allowed(resident, priority) {
                continue;
            }
            let Some(replicas) = self.fallout(resident, node) else { continue };
            let is_listed = replicas.len() > 1
                && evictions.iter().any(|listed| Rc::ptr_eq(&listed.replicas, &replicas));
            if !is_listed {
                // One that is going anyway costs nothing.
                let priority = if resident.workload.terminating { i32::MIN } else { priority };
                evictions.push(EvictionSet { priority, replicas });
            }
        }
        evictions
    }

    fn falls_whole(&self, resident: &Resident) -> bool {
        let spec = &resident.workload;
        self.whole_groups
            && (spec.gang.is_some() || (spec.kind == Kind::Lockstep && spec.count.is_some()))
    }

    /// As [`VictimSearch::trace`], but each group is traced once.
    fn fallout(&mut self, resident: &'a Resident, node: NodeId) -> Option<Rc<Replicas<'a>>> {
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

    /// All that falls with `first`. None if any of that may not be evicted.
    fn trace(&self, first: &'a Resident, node: NodeId) -> Option<Rc<Replicas<'a>>> {
        let workloads = self.fleet.workloads();
        let mut fallen = Replicas::new();
        let mut groups = BTreeSet::new();
        let mut to_visit = vec![(first, node)];
        while let Some((resident, node)) = to_visit.pop() {
            let name = resident.workload.name.as_str();
            if !resident.is_preemptible() {
                return None;
            }
            if !fallen.insert((name, resident.replica)) {
                continue;
            }
            if self.falls_whole(resident)
                && groups.insert(workloads.first_of_unit(&resident.workload))
            {
                for member in workloads.unit(&resident.workload) {
                    to_visit.extend(self.fleet.residents_of(member));
                }
            }
            if workloads.dependants(name).next().is_none() {
                continue;
            }
            // Dependants fall with the last replica of their anchor on the node.
            let here = self.fleet.node(node).residents();
            let stays = |other: &Resident| {
                other.workload.name == name && !fallen.contains(&(name, other.replica))
            };
            if !here.iter().any(stays) {
                for other in here {
                    if other.workload.anchor() == Some(name) && other.is_preemptible() {
                        to_visit.push((other, node));
                    }
                }
            }
        }
        Some(Rc::new(fallen))
    }
}

/// Judges a node's books with some residents gone: those whose count is above 0.
pub(super) type Enough<'e> = dyn Fn(&Ledger, &[u32]) -> bool + 'e;

/// An eviction, as it bears on one node.
struct Offer<'a> {
    eviction: EvictionSet<'a>,
    /// The positions of its replicas among the node's residents.
    here: Vec<usize>,
    /// The share of the node that it frees, for each replica that it takes.
    size: f64,
}

/// Tries sets of evictions on a copy of one node's books. A set is a list of indexes of offers.
pub(super) struct NodeSearch<'a> {
    residents: &'a [Resident],
    ledger: Ledger,
    /// For each resident, how many of the evictions being tried take it.
    gone: Vec<u32>,
    /// The lowest priority first, and of equals the largest.
    offers: Vec<Offer<'a>>,
    tries_left: usize,
}

/// The replicas that a search has chosen.
pub(super) struct Victims<'a>(Replicas<'a>);

impl Victims<'_> {
    /// How many of them are not terminating already.
    pub fn count(&self, fleet: &Fleet) -> usize {
        let specs = self.0.iter().filter_map(|&(name, _)| fleet.workload_spec(name));
        specs.filter(|spec| !spec.terminating).count()
    }

    pub fn removals(&self, fleet: &Fleet, reason: &str) -> Vec<Removal> {
        let allocations =
            self.0.iter().filter_map(|&(name, replica)| fleet.allocation(name, replica));
        allocations.map(|allocation| allocation.removal(reason)).collect()
    }
}

impl<'a> Offer<'a> {
    fn new(node: &Node, eviction: EvictionSet<'a>, resources: &[&str]) -> Self {
        let residents = node.residents();
        let mut here = Vec::new();
        // The shorter list is walked, and the longer searched.
        if eviction.replicas.len() < residents.len() {
            for &(name, replica) in eviction.replicas.iter() {
                here.extend(node.position(name, replica));
            }
        } else {
            for (at, resident) in residents.iter().enumerate() {
                if eviction.replicas.contains(&(&resident.workload.name, resident.replica)) {
                    here.push(at);
                }
            }
        }
        let mut freed = 0.0;
        for &at in &here {
            for resource in resources {
                let account = node.ledger.account(resource);
                let capacity = account.map_or(0.0, |account| account.capacity.units());
                freed += residents[at].workload.request(resource).units() / capacity.max(1e-3);
            }
        }
        let size = freed / eviction.replicas.len() as f64;
        Self { eviction, here, size }
    }
}

impl<'a> NodeSearch<'a> {
    /// An eviction's size is what it frees of `resources`.
    pub fn new(node: &'a Node, evictions: Vec<EvictionSet<'a>>, resources: &[&str]) -> Self {
        let mut offers: Vec<Offer> =
            evictions.into_iter().map(|eviction| Offer::new(node, eviction, resources)).collect();
        offers.sort_by(|a, b| {
            a.eviction.priority.cmp(&b.eviction.priority).then(b.size.total_cmp(&a.size))
        });
        Self {
            residents: node.residents(),
            ledger: node.ledger.clone(),
            gone: vec![0; node.residents().len()],
            offers,
            tries_left: limits::VICTIM_SETS,
        }
    }

    fn evict(&mut self, offer: usize) {
        for &at in &self.offers[offer].here {
            if self.gone[at] == 0 {
                self.ledger.give_back(&self.residents[at].workload, &self.residents[at].devices);
            }
            self.gone[at] += 1;
        }
    }

    fn put_back(&mut self, offer: usize) {
        for &at in &self.offers[offer].here {
            self.gone[at] -= 1;
            if self.gone[at] == 0 {
                self.ledger.take(&self.residents[at].workload, &self.residents[at].devices);
            }
        }
    }

    /// The highest priority that must be evicted. None if nobody need be, or if nothing is enough.
    pub fn threshold(&mut self, enough: &Enough) -> Option<i32> {
        let mut taken = 0;
        while taken < self.offers.len() && !enough(&self.ledger, &self.gone) {
            self.evict(taken);
            taken += 1;
        }
        let suffices = enough(&self.ledger, &self.gone);
        for offer in 0..taken {
            self.put_back(offer);
        }
        if !suffices || taken == 0 {
            return None;
        }
        Some(self.offers[taken - 1].eviction.priority)
    }

    /// How many replicas a set takes, and the sum of their priorities. Lower is better.
    fn cost(&self, chosen: &[usize]) -> (usize, i64) {
        let mut count = 0;
        let mut priorities = 0;
        for &offer in chosen {
            let EvictionSet { priority, replicas } = &self.offers[offer].eviction;
            count += replicas.len();
            priorities += i64::from(*priority) * replicas.len() as i64;
        }
        (count, priorities)
    }

    /// The cheapest set that is enough. It starts from two greedy ones, and then searches for better.
    pub fn fewest(mut self, enough: &Enough) -> Option<Victims<'a>> {
        let highest = self.threshold(enough)?;
        self.offers.retain(|offer| offer.eviction.priority <= highest);
        let by_priority: Vec<usize> = (0..self.offers.len()).rev().collect();
        let mut by_size = by_priority.clone();
        by_size.sort_by(|&a, &b| self.offers[a].size.total_cmp(&self.offers[b].size));
        let greedy = [self.spare(&by_priority, enough), self.spare(&by_size, enough)];
        let mut best = greedy.into_iter().min_by_key(|chosen| self.cost(chosen))?;
        self.improve(&mut Vec::new(), &mut best, enough);

        let mut victims = Replicas::new();
        for offer in best {
            victims.extend(self.offers[offer].eviction.replicas.iter().copied());
        }
        Some(Victims(victims))
    }

    /// Evicts all, then takes back in `order` each that is not needed. Returns the rest.
    fn spare(&mut self, order: &[usize], enough: &Enough) -> Vec<usize> {
        for &offer in order {
            self.evict(offer);
        }
        let mut needed = Vec::new();
        for &offer in order {
            self.put_back(offer);
            if !enough(&self.ledger, &self.gone) {
                self.evict(offer);
                needed.push(offer);
            }
        }
        for &offer in &needed {
            self.put_back(offer);
        }
        needed
    }

    /// Tries every set that begins with `chosen` and could cost less than `best`, while tries last.
    fn improve(&mut self, chosen: &mut Vec<usize>, best: &mut Vec<usize>, enough: &Enough) {
        for offer in chosen.last().map_or(0, |last| last + 1)..self.offers.len() {
            if self.tries_left == 0 {
                return;
            }
            self.tries_left -= 1;
            chosen.push(offer);
            let (count, priorities) = self.cost(chosen);
            let (best_count, best_priorities) = self.cost(best);
            if (count, priorities) < (best_count, best_priorities) {
                self.evict(offer);
                if enough(&self.ledger, &self.gone) {
                    best.clone_from(chosen);
                } else if count < best_count && chosen.len() < LARGEST_SET {
                    self.improve(chosen, best, enough);
                }
                self.put_back(offer);
            }
            chosen.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::base::Timestamp;
    use crate::schedule::ScheduledFleet;

    /// The victims that make room for `cpu` on a full node that runs one replica of each workload.
    fn victims(workloads: &[Value], cpu: u32) -> Option<Vec<String>> {
        let used: u64 =
            workloads.iter().map(|spec| spec["requests"]["cpu"].as_u64().unwrap()).sum();
        let allocations: Vec<Value> =
            workloads.iter().map(|spec| json!({"workload": spec["name"], "node": "a"})).collect();
        let spec = json!({
            "nodes": [{"name": "a", "capacity": {"cpu": used}}],
            "workloads": workloads,
            "allocations": allocations,
        });
        let spec = serde_json::from_value(spec).unwrap();
        let fleet = ScheduledFleet::load(spec, Timestamp::from_unix_ms(0)).unwrap();
        let wanted: WorkloadSpec =
            serde_json::from_value(json!({"name": "new", "requests": {"cpu": cpu}})).unwrap();

        let node = NodeId::at(0);
        let evictions = VictimSearch::new(&fleet, true).on(node, |_, _| true);
        let search = NodeSearch::new(fleet.node(node), evictions, &["cpu"]);
        let victims = search.fewest(&|ledger, _| ledger.fits(&wanted))?;
        Some(victims.removals(&fleet, "").into_iter().map(|removal| removal.workload).collect())
    }

    fn workload(name: &str, priority: i32, cpu: u32) -> Value {
        json!({"name": name, "priority": priority, "requests": {"cpu": cpu}})
    }

    fn with(mut workload: Value, key: &str, value: Value) -> Value {
        workload[key] = value;
        workload
    }

    #[test]
    fn two_of_a_low_priority_go_before_one_of_a_higher() {
        let running = [workload("a", 1, 2), workload("b", 1, 2), workload("c", 2, 4)];
        assert_eq!(victims(&running, 4).unwrap(), ["a", "b"]);
    }

    #[test]
    fn once_a_higher_priority_must_go_the_lower_ones_are_spared() {
        let running = [workload("a", 1, 1), workload("b", 1, 1), workload("c", 2, 4)];
        assert_eq!(victims(&running, 4).unwrap(), ["c"]);
    }

    #[test]
    fn a_gang_and_a_dependant_count_as_all_that_falls() {
        let in_gang = |name, cpu| with(workload(name, 1, cpu), "gang", json!("g"));
        let running = [in_gang("g1", 4), in_gang("g2", 1), workload("lone", 1, 3)];
        assert_eq!(victims(&running, 3).unwrap(), ["lone"]);
        assert_eq!(victims(&running, 4).unwrap(), ["g1", "g2"]);

        let sidecar = with(workload("side", 1, 1), "colocate_with", json!("main"));
        assert_eq!(victims(&[workload("main", 1, 4), sidecar], 4).unwrap(), ["main", "side"]);
    }

    #[test]
    fn nobody_goes_if_too_much_is_pinned() {
        let running = [with(workload("pinned", 1, 4), "at", json!(["a"])), workload("b", 1, 2)];
        assert_eq!(victims(&running, 3), None);
    }
}
