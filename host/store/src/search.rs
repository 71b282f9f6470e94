//! The query for decisions, in SQL that both databases take.

use crate::{DecisionFilter, DecisionId};

pub enum Bound {
    Number(i64),
    Text(String),
}

/// A number that is too large for a column is past every row.
pub fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl DecisionFilter {
    pub(crate) fn sql(&self, table: &str, limit: usize) -> (String, Vec<Bound>) {
        let number = |number: Option<i64>| number.map(|it| vec![Bound::Number(it)]);
        let id = |DecisionId(revision, place)| {
            vec![Bound::Number(signed(revision)), Bound::Number(place.into())]
        };
        // No name holds a control character, and PostgreSQL's text cannot hold this one.
        let text = |text: &Option<String>| {
            text.as_ref().map(|text| vec![Bound::Text(text.replace('\0', "\u{1}"))])
        };
        let conditions = [
            ("AND (revision, place) = (?, ?)", self.id.map(id)),
            ("AND (revision, place) < (?, ?)", self.before.map(id)),
            ("AND workload = ?", text(&self.workload)),
            ("AND node = ?", text(&self.node)),
            ("AND policy = ?", text(&self.policy)),
            ("AND version = ?", number(self.version.map(i64::from))),
            ("AND at_ms >= ?", number(self.since_ms)),
            ("AND at_ms <= ?", number(self.until_ms)),
            ("AND revision > ?", number(self.after_revision.map(signed))),
            ("ORDER BY revision DESC, place DESC LIMIT ?", number(Some(signed(limit as u64)))),
        ];
        let columns = "revision, place, at_ms, workload, node, policy, version, body";
        let (mut sql, mut values) =
            (format!("SELECT {columns} FROM {table} WHERE true"), Vec::new());
        for (condition, bound) in conditions.into_iter().filter_map(|(sql, it)| Some((sql, it?))) {
            sql = format!("{sql} {condition}");
            for value in bound {
                values.push(value);
                sql = sql.replacen('?', &format!("${}", values.len()), 1);
            }
        }
        (sql, values)
    }
}
