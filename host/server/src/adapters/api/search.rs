//! Narrows a list by part of a name, and by labels.

use std::collections::BTreeSet;

use billet_engine::Fleet;
use billet_engine::spec::{Labels, Selector};
use billet_engine::wording::suggestion;

use super::paging::after;
use crate::base::Problem;
use crate::state::State;

/// The `search` and `selector` of a query. With neither, everything matches.
pub struct Search {
    /// In lower case.
    part_of_name: String,
    selector: Selector,
}

impl Search {
    pub fn new(search: Option<&str>, selector: Option<&str>) -> Result<Self, Problem> {
        Ok(Self {
            part_of_name: search.unwrap_or_default().trim().to_lowercase(),
            selector: selector.unwrap_or_default().parse().map_err(Problem::bad_request)?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.part_of_name.is_empty() && self.selector.0.is_empty()
    }

    /// A selector that only excludes would pick every node if its label were misspelt.
    pub fn refuse_unknown_keys(&self, fleet: &Fleet) -> Result<(), Problem> {
        if !self.selector.picks(&Labels::new()) {
            return Ok(());
        }
        let labels = fleet.node_names().filter_map(|name| fleet.node_labels(name));
        let known: BTreeSet<&str> = labels.flat_map(Labels::keys).map(String::as_str).collect();
        match self.selector.0.keys().find(|key| !known.contains(key.as_str())) {
            Some(key) => Err(Problem::bad_request(format!(
                "no node has the label {key:?}, so that term picks them all{}",
                suggestion(key, known)
            ))),
            None => Ok(()),
        }
    }

    /// The names of the nodes that match, in order, from just past `cursor`.
    pub fn nodes<'a>(
        &'a self,
        state: &'a State,
        cursor: Option<&'a str>,
    ) -> impl Iterator<Item = &'a str> {
        let names = state.nodes.range::<_, str>(after(cursor)).map(|(name, _)| &**name);
        names.filter(|name| self.finds_node(&state.fleet, name))
    }

    pub fn finds_name(&self, name: &str) -> bool {
        self.part_of_name.is_empty() || name.to_lowercase().contains(&self.part_of_name)
    }

    pub fn finds_node(&self, fleet: &Fleet, name: &str) -> bool {
        self.finds_name(name) && self.selects(|| fleet.node_labels(name))
    }

    pub fn finds_workload(&self, fleet: &Fleet, name: &str) -> bool {
        self.finds_name(name) && self.selects(|| Some(&fleet.workload_spec(name)?.labels))
    }

    /// What no longer exists has no labels to test, so only the empty selector picks it.
    fn selects<'a>(&self, labels: impl FnOnce() -> Option<&'a Labels>) -> bool {
        self.selector.0.is_empty() || labels().is_some_and(|labels| self.selector.picks(labels))
    }
}
