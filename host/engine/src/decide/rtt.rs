//! Each node's round-trip times to a workload's peers.

use std::collections::BTreeMap;

use crate::fleet::{Fleet, NodeId};
use crate::model::input::NodeText;

/// How far each node is from a workload's peers. A peer on the node itself is 0 ms away.
pub(crate) struct Distances {
    /// Peers that no link covers.
    pub unlinked: Vec<f64>,
    pub linked: Vec<f64>,
    pub sum_ms: Vec<f64>,
    pub max_ms: Vec<f64>,
}

/// One end of a link: a node's name, or a label such as `zone=a`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct End {
    is_node: bool,
    name: String,
}

/// The ends of links that a node is at: its name if that has any links, and its labels that do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ends(Vec<End>);

/// A link that covers a pair of nodes.
#[derive(Clone, Copy)]
struct Link {
    /// How many of its two ends name a node rather than a label.
    named: u8,
    ms: f64,
}

impl Link {
    /// Takes the place of `best` if it names more nodes, or as many and is quicker.
    fn offer_to(self, best: &mut Option<Self>) {
        let beats = |other: Self| {
            self.named > other.named || (self.named == other.named && self.ms < other.ms)
        };
        if best.is_none_or(beats) {
            *best = Some(self);
        }
    }
}

impl Ends {
    fn of(fleet: &Fleet, node: NodeId) -> Self {
        let spec = &fleet.node(node).spec;
        let mut ends = Vec::new();
        let mut add = |end: End| {
            if fleet.links_from(&end.name).next().is_some() {
                ends.push(end);
            }
        };
        if fleet.has_links() {
            for (key, value) in &spec.labels {
                add(End { is_node: false, name: format!("{key}={value}") });
            }
            add(End { is_node: true, name: spec.name.clone() });
        }
        Self(ends)
    }

    /// The time to each node, by the link that names the most nodes, and of those the quickest.
    fn times_ms(&self, fleet: &Fleet) -> Vec<Option<f64>> {
        let mut by_node: Vec<Option<Link>> = vec![None; fleet.node_count()];
        let mut by_label = BTreeMap::<&str, BTreeMap<&str, Option<Link>>>::new();
        for end in &self.0 {
            let named = u8::from(end.is_node);
            for (other, ms) in fleet.links_from(&end.name) {
                if let Some(node) = fleet.node_id(other) {
                    Link { named: named + 1, ms }.offer_to(&mut by_node[node.row()]);
                } else if let Some((key, value)) = other.split_once('=') {
                    let best = by_label.entry(key).or_default().entry(value).or_default();
                    Link { named, ms }.offer_to(best);
                }
            }
        }
        for (key, links) in by_label {
            let column = fleet.texts(&NodeText::Label(key.to_owned()));
            let by_code: Vec<Option<Link>> =
                column.values().iter().map(|value| *links.get(value.as_str())?).collect();
            for (best, &code) in by_node.iter_mut().zip(column.codes()) {
                if let Some(Some(link)) = by_code.get(code as usize) {
                    link.offer_to(best);
                }
            }
        }
        by_node.into_iter().map(|best| best.map(|link| link.ms)).collect()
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
        for &peer in peers {
            groups.entry(Ends::of(fleet, peer)).or_default().push(peer);
        }
        for (ends, peers) in &groups {
            distances.add(fleet, ends, peers);
        }
        if among {
            for (linked, own) in distances.linked.iter_mut().zip(Self::counts(fleet, peers)) {
                *linked -= own.min(1.0);
            }
        }
        distances
    }

    pub fn add_peer(&mut self, fleet: &Fleet, peer: NodeId) {
        self.add(fleet, &Ends::of(fleet, peer), &[peer]);
    }

    fn counts(fleet: &Fleet, peers: &[NodeId]) -> Vec<f64> {
        let mut counts = vec![0.0; fleet.node_count()];
        for peer in peers {
            counts[peer.row()] += 1.0;
        }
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
