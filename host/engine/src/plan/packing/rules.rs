//! Rules that count items by domain, such as "at most one of these in each zone".

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::id_set::IdSet;
use super::{BinId, Item, ItemId, Problem};

/// The domain of the bins that a rule does not look at.
pub(in crate::plan) const NO_DOMAIN: u32 = u32::MAX;

/// A test that each domain's counts must pass.
pub(in crate::plan) struct Rule {
    pub counted: Counted,
    pub test: Test,
    /// The items that it counts.
    pub members: Vec<ItemId>,
    /// The replicas that it counts and that cannot move, each with its domain.
    pub fixed: Vec<(u32, Membership)>,
}

/// In which domain an item counts. Each list has the domain of every bin.
#[derive(Clone)]
pub(in crate::plan) enum Counted {
    /// The one that it is in.
    Present(Arc<[u32]>),
    /// The one that it is in, unless that is its home's.
    Entered(Arc<[u32]>),
    /// Its home's, once it has left that.
    Left(Arc<[u32]>),
    /// In domain 0, once it has left home.
    Moved,
}

pub(in crate::plan) enum Test {
    /// A limit on the selected replicas, with exceptions by domain.
    AtMost(u32, HashMap<u32, u32>),
    /// No owner is beside a selected replica, other than itself.
    Apart,
    /// Every owner is beside a selected replica.
    Together,
    /// It counts this many selected replicas, or none.
    AllOrNone(u32),
}

/// How many of an item's replicas have a rule, are selected by it, or both.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::plan) struct Membership {
    pub rule: usize,
    pub owners: i32,
    pub selected: i32,
    pub both: i32,
}

impl Membership {
    pub fn plus(self, other: Self, times: i32) -> Self {
        Self {
            rule: self.rule,
            owners: self.owners + times * other.owners,
            selected: self.selected + times * other.selected,
            both: self.both + times * other.both,
        }
    }
}

impl Rule {
    pub(super) fn domain(&self, item: &Item, bin: BinId) -> u32 {
        match &self.counted {
            Counted::Present(domains) => domains[bin],
            Counted::Entered(domains) if domains[bin] != domains[item.home] => domains[bin],
            Counted::Left(domains) if domains[bin] != domains[item.home] => domains[item.home],
            Counted::Moved if bin != item.home => 0,
            _ => NO_DOMAIN,
        }
    }

    /// Whether it keeps replicas apart, and so must hold between any two moves.
    fn separates(&self) -> bool {
        matches!(self.counted, Counted::Present(_)) && !matches!(self.test, Test::Together)
    }

    /// By how much a domain with these counts fails the test.
    fn failure(&self, domain: u32, counts: Membership) -> i64 {
        let selected = i64::from(counts.selected);
        match &self.test {
            Test::AtMost(usual, exceptions) => {
                (selected - i64::from(*exceptions.get(&domain).unwrap_or(usual))).max(0)
            }
            Test::Apart => i64::from(counts.owners) * selected - i64::from(counts.both),
            Test::Together if selected == 0 => counts.owners.into(),
            Test::Together => 0,
            Test::AllOrNone(all) => selected.min(i64::from(*all) - selected),
        }
    }
}

/// One rule's counts in one domain.
#[derive(Clone)]
pub(super) struct Tally {
    pub domain: u32,
    pub counts: Membership,
    /// The failure that it had before the plan, which the plan need not mend.
    tolerated: i64,
}

/// The counts of every rule, for one layout.
#[derive(Clone, Default)]
pub(super) struct Tallies {
    pub all: Vec<Tally>,
    index: HashMap<(usize, u32), usize, FixedState>,
    /// The indexes of those that fail by more than is tolerated.
    pub broken: IdSet,
}

impl Tallies {
    /// With every item at home.
    pub fn new(problem: &Problem) -> Self {
        let mut tallies = Self::default();
        for &(domain, membership) in problem.rules.iter().flat_map(|rule| &rule.fixed) {
            tallies.count(problem, domain, membership, 1);
        }
        for item in &problem.items {
            for &membership in &item.memberships {
                let domain = problem.rules[membership.rule].domain(item, item.home);
                tallies.count(problem, domain, membership, 1);
            }
        }
        for tally in &mut tallies.all {
            tally.tolerated = problem.rules[tally.counts.rule].failure(tally.domain, tally.counts);
        }
        Self { broken: IdSet::default(), ..tallies }
    }

    fn count(&mut self, problem: &Problem, domain: u32, membership: Membership, times: i32) {
        if domain == NO_DOMAIN {
            return;
        }
        let rule = membership.rule;
        let index = *self.index.entry((rule, domain)).or_insert_with(|| {
            let counts = Membership { rule, ..Membership::default() };
            self.all.push(Tally { domain, counts, tolerated: 0 });
            self.all.len() - 1
        });
        let tally = &mut self.all[index];
        tally.counts = tally.counts.plus(membership, times);
        let failure = problem.rules[rule].failure(domain, tally.counts);
        self.broken.set(index, failure > tally.tolerated);
    }

    pub fn note_move(&mut self, problem: &Problem, item: &Item, from: BinId, to: BinId) {
        for &membership in &item.memberships {
            let rule = &problem.rules[membership.rule];
            self.count(problem, rule.domain(item, from), membership, -1);
            self.count(problem, rule.domain(item, to), membership, 1);
        }
    }

    /// How much worse one domain would get, and the index of its tally if it has one.
    fn worsening(
        &self,
        rule: &Rule,
        domain: u32,
        membership: Membership,
        times: i32,
    ) -> (i64, Option<usize>) {
        if domain == NO_DOMAIN {
            return (0, None);
        }
        let Some(&index) = self.index.get(&(membership.rule, domain)) else {
            return (rule.failure(domain, membership), None);
        };
        let Tally { counts, tolerated, .. } = self.all[index];
        let breach = |counts| (rule.failure(domain, counts) - tolerated).max(0);
        (breach(counts.plus(membership, times)) - breach(counts), Some(index))
    }

    /// The change in the rules' weighted failures if `item` moves. `partner` goes the other way, and
    /// so cancels it in the rules that count both alike. A tally that has no weight counts as 1.
    pub fn cost_of_move(
        &self,
        problem: &Problem,
        item: &Item,
        [from, to]: [BinId; 2],
        partner: Option<&Item>,
        weights: &[f64],
    ) -> f64 {
        let mut cost = 0.0;
        for &membership in &item.memberships {
            let rule = &problem.rules[membership.rule];
            let old = rule.domain(item, from);
            let new = rule.domain(item, to);
            let is_cancelled = matches!(rule.counted, Counted::Present(_))
                && partner.is_some_and(|partner| partner.memberships.contains(&membership));
            if old == new || is_cancelled {
                continue;
            }
            for (domain, times) in [(old, -1), (new, 1)] {
                let (worsening, index) = self.worsening(rule, domain, membership, times);
                let weight = index.and_then(|index| weights.get(index)).unwrap_or(&1.0);
                cost += weight * worsening as f64;
            }
        }
        cost
    }

    /// Whether a move would bring `item` beside something that it must be apart from.
    pub fn would_clash(&self, problem: &Problem, item: &Item, from: BinId, to: BinId) -> bool {
        item.memberships.iter().any(|&membership| {
            let rule = &problem.rules[membership.rule];
            let new = rule.domain(item, to);
            rule.separates()
                && new != rule.domain(item, from)
                && self.worsening(rule, new, membership, 1).0 > 0
        })
    }
}
