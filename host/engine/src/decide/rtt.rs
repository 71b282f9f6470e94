//! Each node's round-trip times to a workload's peers.

use std::collections::BTreeMap;

use crate::fleet::{Fleet, NodeId};
use crate::model::input::NodeText;

/// By node, over its peers. A peer on the node itself is 0 ms away.
pub(crate) struct Distances {
    /// Peers that no link covers.
    pub unlinked: Vec<f64>,
    pub linked: Vec<f64>,
    pub sum_ms: Vec<f64>,
    pub max_ms: Vec<f64>,
}

/// The ends of links that a node is at: its name if that has any, and its labels that do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ends(Vec<(bool, String)>);

impl Ends {
    fn of(fleet: &Fleet, node: NodeId) -> Self {
        let spec = &fleet.node(node).spec;
        let labels = spec
            .labels
            .iter()
            .filter(|_| fleet.has_links())
            .map(|(key, value)| (false, format!("{key}={value}")));
        let all = labels.chain([(true, spec.name.clone())]);
        Self(all.filter(|(_, end)| fleet.links_from(end).next().is_some()).collect())
    }

    /// To each node, by the link that names the most nodes, and of those the quickest.
    fn times_ms(&self, fleet: &Fleet) -> Vec<Option<f64>> {
        type Link = Option<(u8, f64)>;
        let offer = |held: &mut Link, (named, ms): (u8, f64)| {
            if held.is_none_or(|(most, least)| named > most || (named == most && ms < least)) {
                *held = Some((named, ms));
            }
        };
        let mut by_node: Vec<Link> = vec![None; fleet.node_count()];
        let mut by_label = BTreeMap::<&str, BTreeMap<&str, Link>>::new();
        for (is_node, end) in &self.0 {
            for (other, ms) in fleet.links_from(end) {
                match (fleet.node_id(other), other.split_once('=')) {
                    (Some(node), _) => {
                        offer(&mut by_node[node.row()], (u8::from(*is_node) + 1, ms))
                    }
                    (None, Some((key, value))) => offer(
                        by_label.entry(key).or_default().entry(value).or_default(),
                        (u8::from(*is_node), ms),
                    ),
                    (None, None) => {}
                }
            }
        }
        for (key, links) in by_label {
            let column = fleet.texts(&NodeText::Label(key.to_owned()));
            let by_code: Vec<Link> =
                column.values().iter().map(|value| *links.get(value.as_str())?).collect();
            for (held, &code) in by_node.iter_mut().zip(column.codes()) {
                by_code
                    .get(code as usize)
                    .copied()
                    .flatten()
                    .into_iter()
                    .for_each(|link| offer(held, link));
            }
        }
        by_node.into_iter().map(|link| link.map(|(_, ms)| ms)).collect()
    }
}

impl Distances {
    /// With `among`, a node that holds a peer is that peer, and so does not count it.
    pub fn to(fleet: &Fleet, peers: &[NodeId], among: bool) -> Self {
        let zeros = || vec![0.0; fleet.node_count()];
        let mut distances =
            Self { unlinked: zeros(), linked: zeros(), sum_ms: zeros(), max_ms: zeros() };
        // Peers at the same ends are equally far from everything, and are worked out once.
        let mut groups = BTreeMap::<Ends, Vec<NodeId>>::new();
        peers.iter().for_each(|&peer| groups.entry(Ends::of(fleet, peer)).or_default().push(peer));
        groups.iter().for_each(|(ends, peers)| distances.add(fleet, ends, peers));
        if among {
            distances
                .linked
                .iter_mut()
                .zip(Self::counts(fleet, peers))
                .for_each(|(linked, own)| *linked -= own.min(1.0));
        }
        distances
    }

    pub fn add_peer(&mut self, fleet: &Fleet, peer: NodeId) {
        self.add(fleet, &Ends::of(fleet, peer), &[peer]);
    }

    fn counts(fleet: &Fleet, peers: &[NodeId]) -> Vec<f64> {
        let mut counts = vec![0.0; fleet.node_count()];
        peers.iter().for_each(|peer| counts[peer.row()] += 1.0);
        counts
    }

    fn add(&mut self, fleet: &Fleet, ends: &Ends, peers: &[NodeId]) {
        for (row, (time, own)) in
            ends.times_ms(fleet).into_iter().zip(Self::counts(fleet, peers)).enumerate()
        {
            let others = peers.len() as f64 - own;
            self.linked[row] += own;
            match time {
                Some(ms) if others > 0.0 => {
                    self.linked[row] += others;
                    self.sum_ms[row] += others * ms;
                    self.max_ms[row] = self.max_ms[row].max(ms);
                }
                _ => self.unlinked[row] += others,
            }
        }
    }
}
