//! Round-trip times, by their ends.

use std::sync::Arc;

use imbl::OrdMap;

use super::Fleet;
use crate::base::limits;
use crate::model::change::ChangeError;
use crate::model::spec::LinkSpec;

/// Each link is held under both of its ends.
pub(super) type Links = OrdMap<(Arc<str>, Arc<str>), f64>;

impl Fleet {
    /// In order of their ends.
    pub fn links(&self) -> impl Iterator<Item = LinkSpec> {
        let once = self.links.iter().filter(|((a, b), _)| a <= b);
        once.map(|((a, b), &rtt_ms)| LinkSpec {
            between: vec![a.to_string(), b.to_string()],
            rtt_ms,
        })
    }

    pub(crate) fn has_links(&self) -> bool {
        !self.links.is_empty()
    }

    /// The other end of each link from `end`, and its time.
    pub(crate) fn links_from<'a>(&'a self, end: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
        let from = self.links.range((Arc::from(end), Arc::from(""))..);
        from.take_while(move |((own, _), _)| &**own == end)
            .map(|((_, other), &rtt_ms)| (&**other, rtt_ms))
    }

    pub(super) fn put_link(&mut self, link: &LinkSpec) -> Result<(), ChangeError> {
        link.check()?;
        let [a, b] = link.ends()?;
        for node in [a, b].into_iter().filter(|end| !end.contains('=')) {
            self.require_node(node)?;
        }
        limits::at_most(self.links.len() / 2 + 1, limits::LINKS, "links")?;
        self.links.insert((a.into(), b.into()), link.rtt_ms);
        self.links.insert((b.into(), a.into()), link.rtt_ms);
        Ok(())
    }

    pub(super) fn remove_link(&mut self, a: &str, b: &str) {
        self.links.remove(&(a.into(), b.into()));
        self.links.remove(&(b.into(), a.into()));
    }

    pub(super) fn unlink(&mut self, node: &str) {
        let others: Vec<String> =
            self.links_from(node).map(|(other, _)| other.to_owned()).collect();
        for other in &others {
            self.remove_link(node, other);
        }
    }
}
