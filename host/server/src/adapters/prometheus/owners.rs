//! Finds the node that a series or a scrape is about.

use std::collections::HashMap;

use billet_engine::Fleet;
use billet_engine::spec::Labels;
use billet_formats::kubernetes::ADDRESS;

use super::settings::Query;

/// The nodes, by each alias that they go by. An alias that several nodes share names none.
pub struct Owners<'a>(HashMap<&'a str, Option<&'a str>>);

/// `a1` for `a1.example.com`. An address has no such form.
fn short(host: &str) -> Option<&str> {
    host.split_once('.').map(|(first, _)| first).filter(|first| first.parse::<u8>().is_err())
}

impl<'a> Owners<'a> {
    /// By the value of `label`; or else by name, by short name and by address.
    pub fn new(fleet: &'a Fleet, label: Option<&str>) -> Self {
        let mut owners = HashMap::new();
        for node in fleet.node_names() {
            let aliases = match label {
                Some(label) => [fleet.node_label(node, label), None],
                None => [fleet.node_label(node, ADDRESS), short(node)],
            };
            for alias in aliases.into_iter().flatten() {
                owners.entry(alias).and_modify(|owner| *owner = None).or_insert(Some(node));
            }
        }
        if label.is_none() {
            owners.extend(fleet.node_names().map(|node| (node, Some(node))));
        }
        Self(owners)
    }

    /// The node for a host name, which may have a port, or a domain that the node's name lacks.
    pub fn of_host(&self, host: &str) -> Option<&'a str> {
        let bare = host
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(host, |(name, _)| name);
        let bare = bare.trim_matches(['[', ']']);
        let exact = [host, bare].into_iter().find_map(|name| *self.0.get(name)?);
        // a1.east is not the node a1.west.
        exact.or_else(|| self.0.get(short(bare)?)?.filter(|node| !node.contains('.')))
    }

    pub(super) fn of_series(&self, query: &Query, labels: &Labels) -> Option<&'a str> {
        query.node_labels().into_iter().find_map(|label| {
            let value = labels.get(label)?;
            let Some(pattern) = &query.pattern else { return self.of_host(value) };
            let found = pattern.captures(value)?;
            *self.0.get(found.get(1).or(found.get(0))?.as_str())?
        })
    }
}
