//! Queries with optional conditions, and the one for decisions, in SQL that both databases take.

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

/// A statement that is being put together, and the values of its placeholders.
pub struct Query {
    pub sql: String,
    pub values: Vec<Parameter>,
}

impl Query {
    pub fn of(select: &str) -> Self {
        Self { sql: format!("{select} WHERE true"), values: Vec::new() }
    }

    /// Adds a clause that has a `?` for each value.
    pub fn add(&mut self, clause: &str, values: impl IntoIterator<Item = Parameter>) {
        self.sql = format!("{} {clause}", self.sql);
        for value in values {
            self.values.push(value);
            self.sql = self.sql.replacen('?', &format!("${}", self.values.len()), 1);
        }
    }

    pub fn add_number(&mut self, clause: &str, number: Option<i64>) {
        if let Some(number) = number {
            self.add(clause, [Parameter::Number(number)]);
        }
    }

    pub fn add_text(&mut self, clause: &str, text: &Option<String>) {
        if let Some(text) = text {
            // No name holds a control character, and PostgreSQL's text cannot hold this one.
            self.add(clause, [Parameter::Text(text.replace('\0', "\u{1}"))]);
        }
    }

    fn add_id(&mut self, clause: &str, id: Option<DecisionId>) {
        if let Some(DecisionId(revision, place)) = id {
            self.add(clause, [signed(revision), place.into()].map(Parameter::Number));
        }
    }
}

impl DecisionFilter {
    pub(crate) fn sql(&self, columns: &str, table: &str, limit: usize) -> Query {
        let mut query = Query::of(&format!("SELECT {columns} FROM {table}"));
        query.add_id("AND (revision, place) = (?, ?)", self.id);
        query.add_id("AND (revision, place) < (?, ?)", self.before);
        query.add_text("AND workload = ?", &self.workload);
        query.add_text("AND node = ?", &self.node);
        query.add_text("AND policy = ?", &self.policy);
        query.add_number("AND version = ?", self.version.map(i64::from));
        query.add_number("AND at_ms >= ?", self.since_ms);
        query.add_number("AND at_ms <= ?", self.until_ms);
        query.add_number("AND revision > ?", self.after_revision.map(signed));
        query.add_number("ORDER BY revision DESC, place DESC LIMIT ?", Some(signed(limit as u64)));
        query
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
