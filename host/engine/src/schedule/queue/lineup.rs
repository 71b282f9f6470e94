//! The order of turns within one pass.
//!
//! Each queue has a line, in order of [`Rank`]. The next turn goes to the head of one of those
//! lines, which is chosen anew each time, since every placement changes the queues' shares.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::cursor::Cursor;
use super::parked::Shape;
use super::{fair, order};
use crate::fleet::Fleet;
use crate::fleet::rank::{Rank, Ranks};
use crate::model::spec::{DEFAULT_QUEUE, WorkloadSpec};
use crate::schedule::{Discipline, Pass};

/// What gets one turn: a gang's workloads, anchors first; or one workload alone.
pub(crate) type Unit = Vec<Arc<WorkloadSpec>>;

/// What stands at one place in a line.
pub(crate) enum Entry {
    Unit(Unit),
    /// Stands for all the parked units of one shape, at the place of the next of them.
    Parked(Box<Cursor>),
}

/// A place in a line. The number tells apart entries that stand for the same unit.
type Place = (Rank, u64);

/// The units that are to get a turn.
#[derive(Default)]
pub(crate) struct Lineup {
    /// By queue. None is empty.
    lines: BTreeMap<String, BTreeMap<Place, Entry>>,
    /// Added, and still to be given their points and their places.
    new_units: Vec<(Rank, Unit)>,
    new_shapes: Vec<Shape>,
    /// By the name in its rank: each unit that is in line, and once it has one, its place.
    units: HashMap<Arc<str>, Option<(String, Place)>>,
    /// The number of each shape's cursor. Any other is out of date.
    cursors: HashMap<Shape, u64>,
    entries_made: u64,
    pub ranks: Ranks,
}

/// The workloads of the unit that `spec` belongs to, in the order that they are placed.
pub(crate) fn unit_of(fleet: &Fleet, spec: &WorkloadSpec) -> Unit {
    let mut members = fleet.workloads().unit(spec);
    members.sort_by_cached_key(|member| {
        (fleet.anchors(&member.spec).count(), member.history.submitted_at)
    });
    members.into_iter().map(|member| member.spec.clone()).collect()
}

impl Entry {
    fn spec(&self) -> &WorkloadSpec {
        match self {
            Self::Unit(unit) => &unit[0],
            Self::Parked(cursor) => &cursor.member.spec,
        }
    }
}

impl Lineup {
    /// Adds the unit that `spec` belongs to, unless it is there already.
    pub fn add(&mut self, fleet: &Fleet, spec: &WorkloadSpec) {
        let rank = self.ranks.of(fleet, spec);
        if !self.units.contains_key(&rank.name) {
            self.units.insert(rank.name.clone(), None);
            self.new_units.push((rank, unit_of(fleet, spec)));
        }
    }

    /// Adds all the parked units of a shape, from the first.
    pub fn add_parked(&mut self, shape: &Shape) {
        self.new_shapes.push(shape.clone());
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.new_units.is_empty() && self.new_shapes.is_empty()
    }

    /// Whether the unit with this name in its rank is in line by itself.
    pub fn has_unit(&self, name: &str) -> bool {
        self.units.contains_key(name)
    }

    /// The units that are in line by themselves. Their order says nothing about their turns.
    pub fn units(&self) -> impl Iterator<Item = (&Rank, &Unit)> {
        let placed = self.lines.values().flatten().filter_map(|((rank, _), entry)| match entry {
            Entry::Unit(unit) => Some((rank, unit)),
            Entry::Parked(_) => None,
        });
        placed.chain(self.new_units.iter().map(|(rank, unit)| (rank, unit)))
    }

    /// Each queue's units that are in line by themselves, the first first.
    pub fn lines(&mut self, pass: &mut Pass) -> impl Iterator<Item = Vec<&Unit>> {
        self.arrange(pass);
        self.lines.values().map(|line| {
            let units = line.values().filter_map(|entry| match entry {
                Entry::Unit(unit) => Some(unit),
                Entry::Parked(_) => None,
            });
            units.collect()
        })
    }

    /// The highest priority at the head of a line.
    pub fn next_priority(&mut self, pass: &mut Pass) -> Option<i32> {
        self.arrange(pass);
        let heads = self.lines.values().filter_map(|line| line.keys().next());
        heads.map(|(rank, _)| rank.priority()).max()
    }

    /// Takes out what goes next.
    pub fn pop(&mut self, pass: &mut Pass) -> Option<(Rank, Entry)> {
        self.arrange(pass);
        loop {
            let (queue, place) = self.next_place(pass)?;
            let line = self.lines.get_mut(&queue)?;
            let entry = line.remove(&place)?;
            if line.is_empty() {
                self.lines.remove(&queue);
            }
            let (rank, number) = place;
            match &entry {
                Entry::Unit(_) => _ = self.units.remove(&rank.name),
                Entry::Parked(cursor) if self.cursors.get(&cursor.shape) != Some(&number) => {
                    continue;
                }
                Entry::Parked(_) => {}
            }
            return Some((rank, entry));
        }
    }

    /// As [`Lineup::pop`], for a lineup that no parked units were added to.
    pub fn pop_unit(&mut self, pass: &mut Pass) -> Option<Unit> {
        loop {
            if let (_, Entry::Unit(unit)) = self.pop(pass)? {
                return Some(unit);
            }
        }
    }

    /// The units in the order that they would go in if each were placed. It changes nothing.
    pub fn into_order(mut self, pass: &mut Pass) -> Vec<Unit> {
        let savepoint = pass.txn.savepoint();
        let mut units = Vec::new();
        while let Some(unit) = self.pop_unit(pass) {
            pass.txn.suppose_placed(&unit);
            units.push(unit);
        }
        pass.txn.roll_back(&savepoint);
        units
    }

    /// Puts a cursor in line, at the place of the unit that it has come to.
    pub fn put_cursor(&mut self, pass: &Pass, cursor: Box<Cursor>) {
        let shape = cursor.shape.clone();
        let (_, (_, number)) = self.put(pass, cursor.rank.clone(), Entry::Parked(cursor));
        self.cursors.insert(shape, number);
    }

    fn put(&mut self, pass: &Pass, rank: Rank, entry: Entry) -> (String, Place) {
        let is_fair = pass.options.discipline == Discipline::Fair;
        let queue = if is_fair { entry.spec().queue() } else { DEFAULT_QUEUE }.to_owned();
        self.entries_made += 1;
        let place = (rank, self.entries_made);
        self.lines.entry(queue.clone()).or_default().insert(place.clone(), entry);
        (queue, place)
    }

    /// Gives what has been added its place.
    fn arrange(&mut self, pass: &mut Pass) {
        if self.new_units.is_empty() && self.new_shapes.is_empty() {
            return;
        }
        order::score(pass, &self.new_units, &self.new_shapes);
        for (rank, unit) in std::mem::take(&mut self.new_units) {
            let name = rank.name.clone();
            let place = self.put(pass, pass.rank_in_line(rank), Entry::Unit(unit));
            self.units.insert(name, Some(place));
        }
        for shape in std::mem::take(&mut self.new_shapes) {
            if let Some(cursor) = Cursor::start(pass, shape) {
                self.put_cursor(pass, Box::new(cursor));
            }
        }
    }

    fn next_place(&mut self, pass: &Pass) -> Option<(String, Place)> {
        let fleet = pass.txn.fleet();
        let mut heads = Vec::new();
        for (queue, line) in &self.lines {
            let (place, entry) = line.first_key_value()?;
            heads.push((queue, place, entry.spec()));
        }
        let mut next = 0;
        if heads.len() > 1 {
            let rivals: Vec<_> = heads.iter().map(|&(_, (rank, _), spec)| (spec, rank)).collect();
            next = fair::first(fleet, pass.now(), &rivals)?;
        }
        let &(queue, place, spec) = heads.get(next)?;
        let mut found = (queue.clone(), place.clone());
        if heads.len() > 1 {
            // An anchor goes before its dependants, even from another queue.
            for anchor in fleet.anchors(spec).filter_map(|name| fleet.workload_spec(name)) {
                let name = self.ranks.of(fleet, anchor).name;
                if let Some(Some(in_line)) = self.units.get(&name) {
                    found = in_line.clone();
                }
            }
        }
        Some(found)
    }
}
