//! Namespaces: which ones a pod's rule is about, and which queues a namespace's pods may use.

use std::collections::BTreeMap;

use billet_engine::spec::{Labels, Requirement, Selector, Tests, WorkloadSpec};

use super::NAMESPACE;
use super::objects::{Metadata, PodTerm};
use super::selectors::{among, is_set, selector};

/// The label that the API server gives every namespace.
const NAME: &str = "kubernetes.io/metadata.name";

/// What is read of a Namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    labels: Labels,
    /// For the pods that name none.
    pub(super) queue: Option<String>,
    /// The only queues that its pods may use, if it is confined.
    pub(super) allowed_queues: Option<Vec<String>>,
}

impl Namespace {
    pub(super) fn new(metadata: Metadata) -> Self {
        let Metadata { name, mut labels, annotations, .. } = metadata;
        labels.insert(NAME.to_owned(), name);
        let allowed_queues = annotations.allowed_queues.as_deref().map(super::comma_list);
        let first_allowed = allowed_queues.as_ref().and_then(|queues| queues.first().cloned());
        Self { labels, queue: annotations.queue.or(first_allowed), allowed_queues }
    }
}

/// The place of one rule in a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RuleAt {
    AntiAffinity(usize),
    Spread(usize),
    AffinityTo(usize),
}

/// The namespaces that one affinity term is about: those listed, and those selected.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct NamespaceChoice {
    listed: Vec<String>,
    selector: Option<Selector>,
}

impl NamespaceChoice {
    pub fn of(term: &PodTerm, own: &str) -> Result<Self, String> {
        let selector = term.namespace_selector.as_ref().map(selector).transpose()?;
        let is_own_only = selector.is_none() && term.namespaces.is_empty();
        let listed = if is_own_only { vec![own.to_owned()] } else { term.namespaces.clone() };
        Ok(Self { listed, selector })
    }

    /// What it asks of a namespace's name, unless it looks at other labels too.
    pub fn by_name(&self) -> Option<Requirement> {
        let Some(Selector(by_label)) = &self.selector else { return Some(among(&self.listed)) };
        if by_label.keys().any(|key| key != NAME) {
            return None;
        }
        let mut names = self.listed.clone();
        match by_label.get(NAME) {
            None => return Some(is_set(true)),
            Some(Requirement::Equals(name)) => names.push(name.clone()),
            Some(Requirement::Meets(Tests { is_set: Some(false), .. })) => {}
            Some(Requirement::Meets(Tests { among: Some(among), not_in, .. })) => {
                names.extend(among.difference(not_in).cloned());
            }
            Some(Requirement::Meets(tests)) => {
                let mut tests = Tests { is_set: Some(true), ..tests.clone() };
                tests.not_in.retain(|name| !self.listed.contains(name));
                return Some(Requirement::Meets(tests));
            }
        }
        Some(among(&names))
    }

    /// Keeps the rule `at` to those of the `known` namespaces that it is about.
    pub fn narrow(&self, spec: &mut WorkloadSpec, at: RuleAt, known: &BTreeMap<String, Namespace>) {
        let mut names = self.listed.clone();
        for (name, namespace) in known {
            if self.selector.as_ref().is_some_and(|selector| selector.picks(&namespace.labels)) {
                names.push(name.clone());
            }
        }
        // The rule may have been cut, for being over a limit.
        let pods = match at {
            RuleAt::AntiAffinity(at) => {
                spec.anti_affinity.get_mut(at).map(|rule| &mut rule.selector)
            }
            RuleAt::Spread(at) => spec.spread.get_mut(at).map(|rule| &mut rule.selector),
            RuleAt::AffinityTo(at) => spec.affinity_to.get_mut(at).map(|rule| &mut rule.selector),
        };
        if let Some(Some(pods)) = pods {
            pods.require(NAMESPACE, among(&names));
        }
    }
}
