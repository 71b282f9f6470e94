//! Puts the moves to a layout in an order in which each has room when its turn comes.
//!
//! A replica starts on its new node before it leaves the old. So two that swap full nodes cannot
//! go straight there: one takes a *detour* through a third node.

use std::collections::BTreeMap;

use super::id_set::IdSet;
use super::{BinId, Devices, ItemId, Layout};

/// How often a move that has been refused is offered again, after others have been made.
const OFFERS: u8 = 3;
/// How many other bins an item is offered, for a detour or in place of a refused one.
const OTHER_BINS: usize = 4;

/// Asked to make some moves in one step. It returns whether it did.
pub(in crate::plan) type Mover<'a> = &'a mut dyn FnMut(&[(ItemId, BinId)]) -> bool;

/// What came of making the moves.
pub(in crate::plan) struct Reached {
    /// The bin of each item.
    pub bins: Vec<BinId>,
    pub is_complete: bool,
    pub refusals: Vec<Refusal>,
}

/// A move that the model allowed, and the mover refused for good.
pub(in crate::plan) struct Refusal {
    pub item: ItemId,
    pub bin: BinId,
    /// Whether other items had come to that bin by then.
    pub was_fuller: bool,
}

struct Ordering<'p, 'm> {
    now: Layout<'p>,
    target: Layout<'p>,
    /// The items of each step that has yet to be made.
    steps: Vec<Vec<ItemId>>,
    /// How often each item's move has been refused.
    refused: Vec<u8>,
    detoured: IdSet,
    refusals: Vec<Refusal>,
    mover: Mover<'m>,
}

/// Makes as many of the moves to `target` as can be made.
pub(in crate::plan) fn make_moves(target: &Layout, mover: Mover) -> Reached {
    let problem = target.problem;
    let mut now = Layout::new(problem);
    let mut units = BTreeMap::<usize, Vec<ItemId>>::new();
    let mut steps = Vec::new();
    for (id, item) in problem.items.iter().enumerate().filter(|&(id, _)| target.away.contains(id)) {
        match item.unit {
            // It is not placed yet, and its room is kept from the start.
            _ if item.moves == 0 => now.place(id, target.bins()[id]),
            Some(unit) => units.entry(unit).or_default().push(id),
            None => steps.push(vec![id]),
        }
    }
    steps.extend(units.into_values());
    // Bins are emptied one after the other, so that a plan which is cut short has still freed some.
    steps.sort_by_key(|step| problem.items[step[0]].home);
    if let Some(Devices { dimension, .. }) = problem.devices {
        let size = |step: &[ItemId]| problem.items[step[0]].size[dimension];
        steps.sort_by(|a, b| size(b).total_cmp(&size(a)));
    }
    let mut ordering = Ordering {
        now,
        target: target.clone(),
        steps,
        refused: vec![0; problem.items.len()],
        detoured: IdSet::default(),
        refusals: Vec::new(),
        mover,
    };
    ordering.run();
    Reached {
        is_complete: ordering.steps.is_empty(),
        bins: ordering.now.bins().to_vec(),
        refusals: ordering.refusals,
    }
}

/// How many moves the model needs for `target`, detours included. Nothing if it finds no order.
pub(super) fn count_moves(target: &Layout) -> Option<usize> {
    let mut moves = 0;
    let reached = make_moves(target, &mut |step| {
        moves += step.iter().map(|&(item, _)| target.problem.items[item].moves).sum::<usize>();
        true
    });
    reached.is_complete.then_some(moves)
}

impl Ordering<'_, '_> {
    fn run(&mut self) {
        while !self.steps.is_empty() {
            let has_gone_on = self.sweep(true)
                || self.redirect_refused()
                || self.break_a_cycle()
                || self.sweep(false);
            if !has_gone_on {
                return;
            }
        }
    }

    /// Makes each step that has room. If it is `patient`, no item from a closing bin takes room
    /// that an exchange between open bins may need. Returns whether it made any.
    fn sweep(&mut self, patient: bool) -> bool {
        let mut being_left = IdSet::default();
        for &item in self.steps.iter().flatten() {
            being_left.set(self.now.bins()[item], true);
        }
        let count = self.steps.len();
        for step in std::mem::take(&mut self.steps) {
            let moves: Vec<_> = step.iter().map(|&item| (item, self.target.bins()[item])).collect();
            let (first, to) = moves[0];
            let should_wait = patient
                && being_left.contains(to)
                && !self.target.is_open(self.now.bins()[first])
                && !self.detoured.contains(first);
            if should_wait || self.refused[first] >= OFFERS || !self.make(&moves) {
                self.steps.push(step);
            }
        }
        self.steps.len() < count
    }

    fn is_clear(&self, item: ItemId, to: BinId) -> bool {
        let problem = self.now.problem;
        let from = self.now.bins()[item];
        self.now.has_room(item, to)
            && !self.now.tallies.would_clash(problem, &problem.items[item], from, to)
    }

    /// Makes one step, if the model and the mover both allow it.
    fn make(&mut self, moves: &[(ItemId, BinId)]) -> bool {
        self.now.commit();
        for &(item, to) in moves {
            if !self.is_clear(item, to) {
                self.now.undo();
                return false;
            }
            self.now.place(item, to);
        }
        if (self.mover)(moves) {
            return true;
        }
        self.now.undo();
        self.refused[moves[0].0] = self.refused[moves[0].0].saturating_add(1);
        false
    }

    /// Gives up on the moves that have been refused, and sends those items to other bins that the
    /// target has room in. Returns whether any went.
    fn redirect_refused(&mut self) -> bool {
        let count = self.steps.len();
        for step in std::mem::take(&mut self.steps) {
            let item = step[0];
            if !(1..u8::MAX).contains(&self.refused[item]) {
                self.steps.push(step);
                continue;
            }
            for &member in &step {
                self.note_refusal(member, self.target.bins()[member]);
            }
            if step.len() > 1 || !self.redirect(item) {
                self.refused[item] = u8::MAX;
                self.steps.push(step);
            }
        }
        self.steps.len() < count
    }

    fn note_refusal(&mut self, item: ItemId, bin: BinId) {
        let was_fuller = self.now.contents(bin).iter().any(|&other| self.now.away.contains(other));
        self.refusals.push(Refusal { item, bin, was_fuller });
    }

    fn redirect(&mut self, id: ItemId) -> bool {
        let problem = self.target.problem;
        let item = &problem.items[id];
        let planned = self.target.bins()[id];
        let suits = |&bin: &BinId| {
            ![planned, self.now.bins()[id]].contains(&bin)
                && item.may_be_in(bin)
                && self.target.has_room(id, bin)
                && self.target.without_device(bin, Some(id)).is_none()
                && self.target.tallies.cost_of_move(problem, item, [planned, bin], None, &[]) <= 0.0
                && self.is_clear(id, bin)
        };
        // Each item starts elsewhere, so that they do not all try the same few.
        let open = self.target.open.members();
        let (head, tail) = open.split_at(id % open.len());
        let bins: Vec<_> =
            tail.iter().chain(head).copied().filter(suits).take(OTHER_BINS).collect();
        for bin in bins {
            if self.make(&[(id, bin)]) {
                self.target.place(id, bin);
                return true;
            }
            self.note_refusal(id, bin);
        }
        false
    }

    /// Moves aside one item that is in the way of another.
    /// Returns whether it moved any.
    fn break_a_cycle(&mut self) -> bool {
        let mut arrivals = BTreeMap::<BinId, Vec<ItemId>>::new();
        let mut waiting = Vec::new();
        for step in self.steps.iter().filter(|step| self.refused[step[0]] < u8::MAX) {
            for &item in step {
                if !self.is_clear(item, self.target.bins()[item]) {
                    arrivals.entry(self.target.bins()[item]).or_default().push(item);
                }
            }
            if step.len() == 1 && !self.detoured.contains(step[0]) {
                waiting.push(step[0]);
            }
        }
        // First those whose going is enough for an item from an open bin, and then any in the way.
        for must_suffice in [true, false] {
            for &item in &waiting {
                let Some(blocked) = arrivals.get(&self.now.bins()[item]) else { continue };
                let is_enough = || blocked.iter().any(|&other| self.makes_way(item, other));
                if (!must_suffice || is_enough()) && self.take_detour(item) {
                    return true;
                }
            }
        }
        false
    }

    /// Whether the going of `item` leaves room for `other`, which makes way for more in its turn.
    fn makes_way(&self, item: ItemId, other: ItemId) -> bool {
        let items = &self.now.problem.items;
        let slack = self.now.slack(self.now.bins()[item]);
        self.target.is_open(self.now.bins()[other])
            && (0..slack.len()).all(|at| items[other].size[at] <= slack[at] + items[item].size[at])
    }

    fn take_detour(&mut self, id: ItemId) -> bool {
        let problem = self.now.problem;
        let item = &problem.items[id];
        let from = self.now.bins()[id];
        let suits = |&bin: &BinId| {
            bin != from
                && item.may_be_in(bin)
                && self.now.has_room(id, bin)
                && self.now.tallies.cost_of_move(problem, item, [from, bin], None, &[]) <= 0.0
        };
        // In a bin that is to close it is in nobody's way.
        let all = self.target.closed.members().iter().chain(self.target.open.members());
        let bins: Vec<BinId> = all.copied().filter(suits).take(OTHER_BINS).collect();
        let refused = self.refused[id];
        let has_moved = bins.into_iter().any(|bin| self.make(&[(id, bin)]));
        self.refused[id] = refused;
        if has_moved {
            self.detoured.set(id, true);
            self.steps.retain(|step| self.now.bins()[step[0]] != self.target.bins()[step[0]]);
        }
        has_moved
    }
}
