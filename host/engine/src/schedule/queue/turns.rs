//! Hands out the turns of a lineup, and passes over the units that have lost their chance.

use super::cursor::Cursor;
use super::lineup::{Entry, Lineup, Unit, unit_of};
use super::{News, wake};
use crate::fleet::rank::Rank;
use crate::schedule::turn::TurnEnd;
use crate::schedule::{Discipline, Pass};

/// A unit whose turn has come.
pub(crate) struct Turn {
    pub rank: Rank,
    pub unit: Unit,
    /// If it was parked.
    cursor: Option<Box<Cursor>>,
}

/// The next unit that is worth a turn. Where nobody may pass, the first in line always is.
pub(crate) fn next(pass: &mut Pass, lineup: &mut Lineup, news: &mut News) -> Option<Turn> {
    let is_strict = pass.options.discipline == Discipline::Strict;
    pass.queue.add_opened_since(pass.txn.fleet(), news);
    loop {
        let (rank, mut cursor) = match lineup.pop(pass)? {
            (rank, Entry::Parked(cursor)) => (rank, cursor),
            (rank, Entry::Unit(unit)) => {
                if is_strict || wake::may_still_fit(pass, &unit, &news.opened) {
                    return Some(Turn { rank, unit, cursor: None });
                }
                continue;
            }
        };
        let Some(group) = pass.queue.parked().group(&cursor.shape) else { continue };
        let mut prospects = None;
        if cursor.is_current(pass) && !lineup.has_unit(&rank.name) {
            prospects = (!is_strict).then(|| cursor.prospects(pass, group, news));
            if prospects.is_none_or(|own| cursor.is_worth_a_turn(pass, &cursor.member, own)) {
                let unit = unit_of(pass.fleet(), &cursor.member.spec);
                return Some(Turn { rank, unit, cursor: Some(cursor) });
            }
        }
        if cursor.advance(pass, prospects) {
            lineup.put_cursor(pass, cursor);
        }
    }
}

impl Turn {
    /// Puts the rest of its shape back in line, if it was parked.
    pub fn end(self, pass: &Pass, lineup: &mut Lineup, end: TurnEnd) {
        let Some(mut cursor) = self.cursor else { return };
        cursor.note(pass, end);
        if cursor.advance(pass, None) {
            lineup.put_cursor(pass, cursor);
        }
    }
}
