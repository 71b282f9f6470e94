//! What a scorer's rows depend on besides the nodes' own records. The score cache uses it to find
//! earlier scores, and to tell which of them still hold.

use std::sync::Arc;

use super::Sources;
use crate::fleet::learning::{Estimate, Profiles};
use crate::fleet::{NodeId, NodeSet, TextColumn, Touched};
use crate::model::condition::Condition;
use crate::model::input::{Figure, FleetInput, Input, NodeInput, NodeNumber, PairInput};
use crate::model::plugin::Column;
use crate::model::spec::Effect;

/// A figure for each group of nodes is part of a key up to this many groups.
const GROUPS_IN_KEY: usize = 64;

/// Identifies one kind of request to one scorer, by the values of that scorer's inputs.
#[derive(Default)]
pub(crate) struct CacheKey {
    /// What all rows depend on. Scores under different keys are kept apart.
    pub bytes: Vec<u8>,
    /// What some rows depend on. Equal keys come with the same kinds, in the same order.
    pub dependencies: Vec<Dependency>,
    /// Whether placing one of the request's replicas may change either.
    pub changes_with_placement: bool,
}

/// Something outside a node's own record that the rows of some nodes depend on.
pub(crate) enum Dependency {
    /// A row depends on whether its node is in the set.
    Set(Arc<NodeSet>),
    /// Ascending; 0 for the other nodes.
    Counts(Vec<(NodeId, u32)>),
    Profiles(Arc<Profiles>, fn(&Estimate) -> f64),
    /// The key has a figure for each group's code, which means the same while the column does.
    Groups(Arc<TextColumn>),
    /// A row depends on the sum of its group, by the group's code.
    GroupSums(Arc<TextColumn>, Vec<f64>),
    /// Its rows depend on other nodes, so none is kept.
    Unknown,
}

/// Calls `differs` on the nodes that only one ascending list has, or that have different values.
fn compare<T>(
    [old, new]: [&[(NodeId, T)]; 2],
    same: impl Fn(&T, &T) -> bool,
    mut differs: impl FnMut(NodeId),
) {
    let mut old = old.iter().peekable();
    for (node, value) in new {
        while let Some((gone, _)) = old.next_if(|(other, _)| other < node) {
            differs(*gone);
        }
        let earlier = old.next_if(|(other, _)| other == node);
        if !earlier.is_some_and(|(_, earlier)| same(earlier, value)) {
            differs(*node);
        }
    }
    for (gone, _) in old {
        differs(*gone);
    }
}

impl Dependency {
    /// Takes out of `known` the nodes whose rows differ between `self` and `new`.
    pub fn invalidate(&self, new: &Self, known: &mut NodeSet) {
        match (self, new) {
            (Self::Set(old), Self::Set(new)) => known.keep_agreeing(old, new),
            (Self::Counts(old), Self::Counts(new)) => {
                compare([old, new], u32::eq, |node| known.take(node))
            }
            (Self::Profiles(old, _), Self::Profiles(new, _)) if Arc::ptr_eq(old, new) => {}
            (Self::Profiles(old, _), Self::Profiles(new, field))
                if old.class.map(|class| field(&class).to_bits())
                    == new.class.map(|class| field(&class).to_bits()) =>
            {
                let same = |a: &Estimate, b: &Estimate| field(a).to_bits() == field(b).to_bits();
                compare([&old.nodes, &new.nodes], same, |node| known.take(node));
            }
            (Self::Groups(old), Self::Groups(new)) if Arc::ptr_eq(old, new) => {}
            (Self::GroupSums(old_groups, old), Self::GroupSums(groups, new))
                if Arc::ptr_eq(old_groups, groups) =>
            {
                let has_changed = |code: usize| old[code].to_bits() != new[code].to_bits();
                if (0..new.len()).any(has_changed) {
                    known.remove(&groups.nodes_where(has_changed));
                }
            }
            _ => known.clear(),
        }
    }
}

impl Input {
    /// The parts of a node's own record that its row follows.
    pub fn watches(&self) -> Touched {
        let parts = match self {
            Self::Node(NodeInput::Number(NodeNumber::Figure(figure))) => figure.watches(),
            Self::Node(NodeInput::Number(NodeNumber::Metric(metric))) => Touched::metric(metric),
            Self::Node(NodeInput::DeviceFree(_))
            | Self::Pair(
                PairInput::Neighbours(_) | PairInput::Shared(_) | PairInput::DeviceFreeAfter(_),
            ) => Touched::RESIDENTS,
            _ => Touched::NOTHING,
        };
        Touched::DECLARATION | parts
    }
}

impl CacheKey {
    /// Empties it, and keeps its buffers.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.dependencies.clear();
        self.changes_with_placement = false;
    }

    fn number(&mut self, number: f64) {
        self.bytes.extend(number.to_bits().to_le_bytes());
    }

    fn text(&mut self, text: Option<&str>) {
        self.number(text.map_or(-1.0, |text| text.len() as f64));
        self.bytes.extend(text.unwrap_or_default().as_bytes());
    }

    fn numbers(&mut self, numbers: &[f64]) {
        self.number(numbers.len() as f64);
        for &number in numbers {
            self.number(number);
        }
    }

    fn texts(&mut self, texts: &[String]) {
        self.number(texts.len() as f64);
        for text in texts {
            self.text(Some(text));
        }
    }

    fn unknown(&mut self) {
        self.changes_with_placement = true;
        self.dependencies.push(Dependency::Unknown);
    }

    fn groups(&mut self, label: &str, groups: &Arc<TextColumn>, figures: &[f64]) {
        self.changes_with_placement = true;
        let is_small = figures.len() <= GROUPS_IN_KEY;
        self.text(Some(label));
        self.numbers(if is_small { figures } else { &[] });
        self.dependencies.push(if is_small {
            Dependency::Groups(groups.clone())
        } else {
            Dependency::Unknown
        });
    }

    /// The set decides each row. The condition is in the key only so that unlike ones keep their
    /// own scores.
    fn condition(&mut self, sources: Sources, condition: &Condition) {
        self.changes_with_placement |= !condition.is_lasting();
        self.bytes.extend(condition.fingerprint().to_le_bytes());
        self.dependencies.push(Dependency::Set(sources.view.passing(condition)));
    }

    /// Adds what one input depends on.
    pub fn add(&mut self, sources: Sources, input: &Input) {
        match input {
            Input::Node(NodeInput::Number(NodeNumber::Metric(metric))) => {
                let times = sources.view.fleet.figures(&Figure::SampledAtMs(metric.clone()));
                let fresh_from = sources.view.fresh_from_ms(metric);
                let fresh = NodeSet::matching(&times, |&at| at >= fresh_from);
                self.dependencies.push(Dependency::Set(Arc::new(fresh)));
            }
            Input::Node(NodeInput::Number(NodeNumber::Matches(condition))) => {
                self.condition(sources, condition)
            }
            Input::Node(_) | Input::Waiting(_) => {}
            Input::Pair(input) => self.add_pair(sources, input),
            Input::Workload(_) | Input::Fleet(_) | Input::Mix(_) => {
                self.changes_with_placement |=
                    matches!(input, Input::Fleet(FleetInput::Mean(_) | FleetInput::Deviation(_)));
                match sources.gather(input, &[], &mut Vec::new()) {
                    Column::Number(number) => self.number(number),
                    Column::Text(text) => self.text(text.as_deref()),
                    Column::NumberList(numbers) => self.numbers(&numbers),
                    Column::TextList(texts) => self.texts(&texts),
                    _ => self.unknown(),
                }
            }
        }
    }

    fn add_pair(&mut self, sources: Sources, input: &PairInput) {
        let Sources { view, request, lags, .. } = sources;
        let workload = &request.workload;
        match input {
            PairInput::Replicas => {
                self.changes_with_placement = true;
                self.dependencies.push(Dependency::Counts(request.replicas.clone()));
            }
            PairInput::ReplicasIn(label) => {
                let groups = view.fleet.texts(label);
                self.groups("", &groups, &request.replicas_by_group(&groups));
            }
            PairInput::Neighbours(_) => {}
            PairInput::NeighboursIn(label, figure) => {
                self.changes_with_placement = true;
                let groups = view.fleet.texts(label);
                let sums = view.sums_by_group(figure, &groups);
                self.dependencies.push(Dependency::GroupSums(groups, sums));
            }
            PairInput::SpreadLag => {
                self.number(lags.len() as f64);
                for (spread, lags) in request.spreads.iter().zip(lags) {
                    self.groups(spread.tally.attribute.written(), &spread.tally.groups, lags);
                }
            }
            PairInput::Affinity => {
                self.number(workload.affinities.len() as f64);
                for affinity in &workload.affinities {
                    self.number(affinity.weight);
                    self.number(affinity.and.len() as f64);
                    for condition in affinity.conditions() {
                        self.condition(sources, condition);
                    }
                }
                self.number(request.attractions.len() as f64);
                for attraction in &request.attractions {
                    self.changes_with_placement |= attraction.counts_itself;
                    self.number(attraction.weight());
                    self.dependencies.push(Dependency::Set(Arc::new(attraction.nodes())));
                }
            }
            PairInput::AffinityFrom => {
                let rules = request.affinities_from(view.fleet);
                self.number(rules.len() as f64);
                for rule in rules {
                    self.number(rule.weight);
                    self.dependencies.push(Dependency::Set(Arc::new(rule.nodes.clone())));
                }
            }
            PairInput::SoftTaints => {
                let taints = view.fleet.roster().taints.keys();
                let mut soft = taints.filter(|taint| taint.effect == Effect::PreferNoSchedule);
                let tolerations =
                    if soft.next().is_some() { &workload.tolerations[..] } else { &[] };
                self.text(Some(&format!("{tolerations:?}")));
            }
            PairInput::Profile(field) => self.profiles(sources, field.reader()),
            PairInput::ProfileScope => {
                self.profiles(sources, |estimate| f64::from(estimate.scope as u8))
            }
            PairInput::Shared(resource) => {
                let shared = workload.shared_demands().find(|&(_, shared, _)| shared == resource);
                self.text(shared.map(|(name, _, _)| name));
                let amount = shared.map_or(0, |(_, _, amount)| amount.milli());
                self.bytes.extend(amount.to_le_bytes());
                self.bytes.extend(workload.request(resource).milli().to_le_bytes());
            }
            PairInput::DeviceFreeAfter(resource) => {
                self.bytes.extend(workload.request(resource).milli().to_le_bytes())
            }
            PairInput::Cached(key) => {
                self.texts(workload.wants.get(key).map_or(&[], Vec::as_slice))
            }
            PairInput::SpreadGroups
            | PairInput::Affinities
            | PairInput::AffinitiesFrom
            | PairInput::BalanceChange(_)
            | PairInput::Peers
            | PairInput::PeersUnlinked
            | PairInput::RttMean
            | PairInput::RttMax => self.unknown(),
        }
    }

    fn profiles(&mut self, sources: Sources, field: fn(&Estimate) -> f64) {
        let profiles = &sources.request.profiles;
        let class = sources.request.workload.class();
        self.text(if profiles.class.is_some() { Some(class) } else { None });
        self.dependencies.push(Dependency::Profiles(profiles.clone(), field));
    }
}
