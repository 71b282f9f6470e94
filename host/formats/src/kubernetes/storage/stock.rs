//! The free volumes of a class, as a resource of the nodes that they are on.
//!
//! A node with free volumes of 10Gi and 50Gi has 2 of `volumes/CLASS/10Gi` and 1 of
//! `volumes/CLASS/50Gi`: so many of at least that size. A claim for 20Gi takes one of each. Pods
//! that are placed together so never count on the same volume.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use billet_engine::Quantity;
use billet_engine::spec::{NodeSpec, Resources};

use super::{Class, Volume, whole};

/// How many sizes of one class are told apart. Binding a claim still looks at the exact sizes.
const SIZES: usize = 16;

/// The free volumes of one class.
#[derive(Default)]
pub(super) struct Stock {
    class: String,
    /// For each node, the sizes and names of those that it can reach, smallest first.
    pub by_node: BTreeMap<String, Vec<(Quantity, String)>>,
    /// The sizes that are resources, in order. There are none if the class can provision more, or
    /// if several nodes share a volume.
    sizes: Vec<Quantity>,
    /// Whether those are all the sizes that its volumes have.
    pub has_every_size: bool,
}

/// The stock of each class whose claims wait for their first consumer.
pub(super) fn take(
    classes: &BTreeMap<String, Class>,
    volumes: &BTreeMap<String, Volume>,
    nodes: &BTreeMap<String, Arc<NodeSpec>>,
) -> BTreeMap<String, Stock> {
    let mut finder = NodeFinder { nodes, by_label: HashMap::new() };
    let mut stocks = BTreeMap::new();
    for (name, class) in classes.iter().filter(|(_, class)| class.waits_for_consumer) {
        let mut stock = Stock { class: name.clone(), ..Stock::default() };
        // Bound volumes count here too, so that the resources keep their names as volumes are taken.
        let mut sizes = BTreeSet::new();
        let mut are_local = true;
        for (volume_name, volume) in volumes.iter().filter(|(_, volume)| volume.class == *name) {
            sizes.insert(volume.size);
            if !volume.is_free {
                continue;
            }
            let reaching = finder.reaching(volume);
            are_local &= reaching.len() <= 1;
            for node in reaching {
                let free = stock.by_node.entry(node.name.clone()).or_default();
                free.push((volume.size, volume_name.clone()));
            }
        }
        for free in stock.by_node.values_mut() {
            free.sort();
        }
        if are_local && class.driver.is_none() {
            stock.sizes =
                sizes.iter().copied().step_by(sizes.len().div_ceil(SIZES).max(1)).collect();
            stock.has_every_size = stock.sizes.len() == sizes.len();
        }
        stocks.insert(name.clone(), stock);
    }
    stocks
}

impl Stock {
    fn resource(&self, size: Quantity) -> String {
        format!("volumes/{}/{size}", self.class)
    }

    pub fn capacity_of(&self, node: &str) -> Resources {
        let mut capacity = Resources::new();
        let Some(free) = self.by_node.get(node) else { return capacity };
        for &least in &self.sizes {
            let count = free.iter().filter(|(size, _)| *size >= least).count();
            if count > 0 {
                capacity.insert(self.resource(least), whole(count as u32));
            }
        }
        capacity
    }

    /// The resources that a claim takes one each of. Nothing if they cannot stand for it.
    pub fn resources_for(&self, size: Quantity) -> Option<Vec<String>> {
        let smallest_fit = match self.sizes.iter().find(|&&least| least >= size) {
            Some(&least) if self.has_every_size => least,
            _ if self.has_every_size || self.sizes.is_empty() => return None,
            _ => size.max(self.sizes[0]),
        };
        let taken = self.sizes.iter().filter(|&&least| least <= smallest_fit);
        Some(taken.map(|&least| self.resource(least)).collect())
    }

    pub fn nodes_that_differ(old: Option<&Self>, new: Option<&Self>) -> Vec<String> {
        let has_same_sizes = old.map(|stock| &stock.sizes) == new.map(|stock| &stock.sizes);
        let is_same = |node: &String| {
            let [before, after] = [old, new].map(|stock| stock?.by_node.get(node));
            has_same_sizes && before == after
        };
        let nodes = old.into_iter().chain(new).flat_map(|stock| stock.by_node.keys());
        nodes.filter(|node| !is_same(node)).cloned().collect()
    }
}

/// Finds the nodes that can reach a volume, without testing every node for every local disk.
struct NodeFinder<'a> {
    nodes: &'a BTreeMap<String, Arc<NodeSpec>>,
    /// For each label that has been asked about, the nodes by their value of it.
    by_label: HashMap<String, HashMap<&'a str, Vec<&'a NodeSpec>>>,
}

impl<'a> NodeFinder<'a> {
    fn reaching(&mut self, volume: &Volume) -> Vec<&'a NodeSpec> {
        let nodes = self.nodes.values().map(|node| &**node);
        let mut candidates: Vec<&NodeSpec> = match &volume.home {
            None => nodes.collect(),
            Some((key, value)) => {
                let by_value = self.by_label.entry(key.clone()).or_insert_with(|| {
                    let mut by_value = HashMap::<&str, Vec<&NodeSpec>>::new();
                    for node in nodes {
                        if let Some(value) = node.labels.get(key) {
                            by_value.entry(value).or_default().push(node);
                        }
                    }
                    by_value
                });
                by_value.get(value.as_str()).cloned().unwrap_or_default()
            }
        };
        candidates.retain(|node| volume.is_reached_from(node));
        candidates
    }
}
