//! Walks through the parked units of one shape, and stops only at those that are worth a turn.

use std::collections::HashSet;

use super::News;
use super::lineup::unit_of;
use super::parked::{Group, Member, Shape};
use super::prospects::{self, Prospects};
use crate::base::Span;
use crate::decide::claims::Window;
use crate::fleet::rank::Rank;
use crate::schedule::turn::{Refused, TurnEnd};
use crate::schedule::{Pass, reserve};

/// How far a round has come through the parked units of one shape.
pub(crate) struct Cursor {
    pub shape: Shape,
    /// The unit that it has come to.
    pub rank: Rank,
    pub member: Member,
    /// Where the policy has an `order`: the units after this one, the next last. Otherwise the
    /// group's own order serves.
    scored: Option<Vec<(Rank, Member)>>,
    /// What is left for the rest, after the refusals so far.
    window: Window,
    may_reserve: bool,
    /// Of the units that a rule or a veto has refused.
    refused_identities: HashSet<u64>,
    /// Of those that a rule or a veto has left with no node to wait for.
    hindered_identities: HashSet<u64>,
}

impl Cursor {
    /// At the first unit of `shape`, if any is parked.
    pub(super) fn start(pass: &Pass, shape: Shape) -> Option<Self> {
        let group = pass.queue.parked().group(&shape)?;
        let (rank, member) = group.first()?;
        let mut first = (rank.clone(), member.clone());
        let mut scored = None;
        if pass.order_points.contains_key(&rank.name) {
            let mut members = Vec::with_capacity(group.members.len());
            for (rank, member) in &group.members {
                members.push((pass.rank_in_line(rank.clone()), member.clone()));
            }
            members.sort_by(|(one, _), (other, _)| other.cmp(one));
            first = members.pop()?;
            scored = Some(members);
        }
        let (rank, member) = first;
        Some(Self {
            shape,
            rank,
            member,
            scored,
            window: Window::Open,
            may_reserve: true,
            refused_identities: HashSet::new(),
            hindered_identities: HashSet::new(),
        })
    }

    /// Whether the unit that it has come to is still parked under its shape.
    pub(super) fn is_current(&self, pass: &Pass) -> bool {
        pass.queue.parked().shape_of(&self.member.spec.name) == Some(&self.shape)
    }

    /// Whether the current unit could start or reserve. No later unit has better prospects, since
    /// all that is ahead of this one is ahead of those too.
    pub(super) fn prospects(&self, pass: &Pass, group: &Group, news: &News) -> Prospects {
        let unit = unit_of(pass.fleet(), &self.member.spec);
        let wanted = Prospects { window: self.window, may_reserve: self.may_reserve };
        prospects::of_parked(pass, &unit, group, news, wanted)
    }

    /// Whether `member` could start or reserve, given `prospects`.
    pub(super) fn is_worth_a_turn(
        &self,
        pass: &Pass,
        member: &Member,
        prospects: Prospects,
    ) -> bool {
        if prospects.may_reserve
            && !self.hindered_identities.contains(&member.identity)
            && reserve::is_starving(pass, &member.spec, member.waiting_since)
        {
            return true;
        }
        let is_in_time = match prospects.window {
            Window::Closed => false,
            Window::Open => true,
            window => window.admits(self.duration_of(pass, member)),
        };
        is_in_time && !self.refused_identities.contains(&member.identity)
    }

    fn duration_of(&self, pass: &Pass, member: &Member) -> Option<Span> {
        member.duration.or_else(|| pass.view(&member.spec).expected_duration(&member.spec))
    }

    /// Learns from the turn of the unit that it has come to.
    pub(super) fn note(&mut self, pass: &Pass, end: TurnEnd) {
        match end.cannot_reserve {
            None | Some(Refused::Itself) => {}
            Some(Refused::Identity) => _ = self.hindered_identities.insert(self.member.identity),
            Some(Refused::Shape | Refused::Length) => self.may_reserve = false,
        }
        match end.refused {
            None | Some(Refused::Itself) => {}
            Some(Refused::Identity) => _ = self.refused_identities.insert(self.member.identity),
            Some(Refused::Shape) => self.window = Window::Closed,
            Some(Refused::Length) => {
                let mut left = prospects::longest_loan(pass, &self.member.spec);
                if let Some(refused) = self.duration_of(pass, &self.member) {
                    left = left.min(Window::UpTo(Span::from_ms(refused.ms() - 1)));
                }
                self.window = self.window.min(left);
            }
        }
    }

    /// Moves to the next unit. With `prospects`, it passes over those that are not worth a turn.
    /// Returns whether there is one.
    pub(super) fn advance(&mut self, pass: &Pass, prospects: Option<Prospects>) -> bool {
        if prospects.is_some_and(Prospects::are_none) {
            return false;
        }
        let mut scored = self.scored.take();
        let is_wanted = |member: &Member| {
            prospects.is_none_or(|prospects| self.is_worth_a_turn(pass, member, prospects))
        };
        let next = match &mut scored {
            Some(rest) => std::iter::from_fn(|| rest.pop()).find(|(_, member)| is_wanted(member)),
            None => pass.queue.parked().group(&self.shape).and_then(|group| {
                let mut rest = group.behind(&self.rank);
                let (rank, member) = rest.find(|(_, member)| is_wanted(member))?;
                Some((rank.clone(), member.clone()))
            }),
        };
        self.scored = scored;
        let Some((rank, member)) = next else { return false };
        self.rank = rank;
        self.member = member;
        true
    }
}
