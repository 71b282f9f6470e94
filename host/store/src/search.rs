//! The query for decisions, in SQL that both databases take.

use crate::{Decision, DecisionFilter, DecisionId, Error};

pub const ALL_COLUMNS: &str = "revision, place, at_ms, workload, node, policy, version, body";
/// The indexes hold these, so they can be read when the rest of a row cannot.
pub const ID_COLUMNS: &str = "revision, place";

/// A value that is bound to a placeholder in a query.
pub enum Parameter {
    Number(i64),
    Text(String),
}

/// A number that is too large for a column is past every row.
pub fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl DecisionFilter {
    pub(crate) fn sql(&self, columns: &str, table: &str, limit: usize) -> (String, Vec<Parameter>) {
        let number = |number: Option<i64>| number.map(|value| vec![Parameter::Number(value)]);
        let id = |DecisionId(revision, place)| {
            vec![Parameter::Number(signed(revision)), Parameter::Number(place.into())]
        };
        // No name holds a control character, and PostgreSQL's text cannot hold this one.
        let text = |text: &Option<String>| {
            text.as_ref().map(|text| vec![Parameter::Text(text.replace('\0', "\u{1}"))])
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
        let mut sql = format!("SELECT {columns} FROM {table} WHERE true");
        let mut values = Vec::new();
        for (condition, bound) in conditions {
            let Some(bound) = bound else { continue };
            sql = format!("{sql} {condition}");
            for value in bound {
                values.push(value);
                sql = sql.replacen('?', &format!("${}", values.len()), 1);
            }
        }
        (sql, values)
    }
}

/// A database's table of decisions.
pub trait Table {
    fn rows(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<Decision>, Error>;

    fn ids(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<DecisionId>, Error>;

    /// One bad row fails a whole query, so after a failure the rows are read one by one.
    fn search(&self, filter: &DecisionFilter, limit: usize) -> Result<Vec<Decision>, Error> {
        match self.rows(filter, limit) {
            Err(Error::Damaged(_) | Error::Io(_)) => {}
            found => return found,
        }
        let mut found = Vec::new();
        for id in self.ids(filter, limit)? {
            match self.rows(&DecisionFilter { id: Some(id), ..DecisionFilter::default() }, 1) {
                Ok(row) => found.extend(row),
                Err(Error::Damaged(_) | Error::Io(_)) => {
                    found.push(Decision { id, ..Decision::default() });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}
