//! A pod's rules about nodes and about other pods.

use billet_engine::condition::{Condition, Constraint, Operand, Operator};
use billet_engine::spec::{
    Affinity, AffinityTo, AntiAffinity, Effect, Honoured, Labels, Requirement, Selector, Spread,
    Toleration, TolerationOperator, WorkloadSpec,
};

use super::NAMESPACE;
use super::namespaces::{NamespaceChoice, RuleAt};
use super::objects::{self, PodRules, PodSpec, PodTerm};
use super::selectors::{among, any_term, conditions, grouping, is_set, not_among, selector};
use crate::imports::label_attribute;

/// Stands for all of a node's addresses.
const ANY_ADDRESS: &str = "0.0.0.0";

/// The start of the label that stands for a host port.
pub(super) const PORT: &str = "billet/port.";

/// Adds rules to a workload that has its labels already.
pub(super) struct Rules<'a> {
    pub out: &'a mut WorkloadSpec,
    pub gaps: &'a mut Vec<String>,
    /// The tolerations that have no `tolerationSeconds`.
    pub lasting_tolerations: &'a mut Vec<Toleration>,
    pub namespace: &'a str,
    /// The rules that pick namespaces by their labels, and so far pick pods in every namespace.
    pub namespace_choices: &'a mut Vec<(RuleAt, NamespaceChoice)>,
}

/// Ties `keys` to the pod's own values of them.
fn like(
    selector: &mut Selector,
    labels: &Labels,
    keys: &[String],
    how: fn(&[String]) -> Requirement,
) {
    for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(key)) {
        selector.require(key, how(std::slice::from_ref(value)));
    }
}

impl Rules<'_> {
    pub fn add(&mut self, pod: &PodSpec) -> Result<(), String> {
        self.node_rules(pod)?;
        for written in &pod.tolerations {
            let toleration = self.toleration(written)?;
            if written.toleration_seconds.is_none() {
                self.lasting_tolerations.extend(toleration.clone());
            }
            self.out.tolerations.extend(toleration);
        }
        for spread in &pod.topology_spread_constraints {
            self.spread(spread)?;
        }
        self.pod_anti_affinity(&pod.affinity.pod_anti_affinity)?;
        self.pod_affinity(&pod.affinity.pod_affinity)
    }

    fn pod_anti_affinity(&mut self, rules: &PodRules) -> Result<(), String> {
        for term in &rules.required {
            let attribute = grouping(&term.topology_key)?;
            let at = RuleAt::AntiAffinity(self.out.anti_affinity.len());
            if let Some(selector) = self.pods_of([term], at)? {
                self.out.anti_affinity.push(AntiAffinity { selector: Some(selector), attribute });
            }
        }
        for preferred in &rules.preferred {
            let term = &preferred.pod_affinity_term;
            let rule = Spread::across(grouping(&term.topology_key)?);
            let Some(selector) = self.pods_of([term], RuleAt::Spread(self.out.spread.len()))?
            else {
                continue;
            };
            // A spread binds only its own pod. Unlike pods must hear of the rule in another way.
            if !selector.picks(&self.out.labels) {
                self.prefer_pods(term, f64::from(-preferred.weight.clamp(0, 100)))?;
            }
            self.out.spread.push(Spread { selector: Some(selector), ..rule });
        }
        Ok(())
    }

    fn pod_affinity(&mut self, rules: &PodRules) -> Result<(), String> {
        for term in &rules.required {
            // kube-scheduler counts only the pods that match every required term.
            let at = RuleAt::AffinityTo(self.out.affinity_to.len());
            let no_pod = || Selector([(NAMESPACE.to_owned(), among(&[]))].into());
            let selector = Some(self.pods_of(&rules.required, at)?.unwrap_or_else(no_pod));
            let attribute = grouping(&term.topology_key)?;
            self.out.affinity_to.push(AffinityTo { selector, attribute, weight: None });
        }
        for preferred in &rules.preferred {
            let weight = f64::from(preferred.weight.clamp(0, 100));
            self.prefer_pods(&preferred.pod_affinity_term, weight)?;
        }
        Ok(())
    }

    fn prefer_pods(&mut self, term: &PodTerm, weight: f64) -> Result<(), String> {
        let attribute = grouping(&term.topology_key)?;
        let selector = self.pods_of([term], RuleAt::AffinityTo(self.out.affinity_to.len()))?;
        if selector.is_some() {
            self.out.affinity_to.push(AffinityTo { selector, attribute, weight: Some(weight) });
        }
        Ok(())
    }

    fn node_rules(&mut self, pod: &PodSpec) -> Result<(), String> {
        for (key, value) in &pod.node_selector {
            let value = Some(Operand::List(vec![value.clone()]));
            self.out.constraints.push(Constraint::Holds(Condition::new(
                label_attribute(key),
                Operator::In,
                value,
            )?));
        }
        if let Some(required) = &pod.affinity.node_affinity.required {
            self.out.constraints.extend(any_term(&required.node_selector_terms)?);
        }
        for preferred in &pod.affinity.node_affinity.preferred {
            let mut all = conditions(&preferred.preference)?.into_iter();
            let weight = f64::from(preferred.weight.clamp(0, 100));
            self.out.affinities.extend(all.next().map(|condition| Affinity {
                condition,
                and: all.collect(),
                weight,
            }));
        }
        Ok(())
    }

    fn toleration(&mut self, it: &objects::Toleration) -> Result<Option<Toleration>, String> {
        let effect = match it.effect.as_str() {
            "" => None,
            "NoSchedule" => Some(Effect::NoSchedule),
            "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
            "NoExecute" => Some(Effect::NoExecute),
            other => return Err(format!("a toleration has the unknown effect {other:?}")),
        };
        let operator = match it.operator.as_deref() {
            None | Some("" | "Equal") => TolerationOperator::Equal,
            Some("Exists") => TolerationOperator::Exists,
            Some("Gt") => TolerationOperator::Gt,
            Some("Lt") => TolerationOperator::Lt,
            Some(other) => {
                self.gaps.push(format!("a toleration with the operator {other:?}"));
                return Ok(None);
            }
        };
        Ok(Some(Toleration { key: it.key.clone(), operator, value: it.value.clone(), effect }))
    }

    fn spread(&mut self, rule: &objects::Spread) -> Result<(), String> {
        let is_hard = rule.when_unsatisfiable != "ScheduleAnyway";
        if is_hard {
            // A node counts only if it has the key of every such rule.
            let key = Condition::new(label_attribute(&rule.topology_key), Operator::IsSet, None)?;
            self.out.constraints.push(Constraint::Holds(key));
        }
        let Some(mut selector) = rule.label_selector.as_ref().map(selector).transpose()? else {
            return Ok(());
        };
        like(&mut selector, &self.out.labels, &rule.match_label_keys, among);
        // kube-scheduler counts no pod for an empty selector here, unlike anywhere else.
        if selector.0.is_empty() {
            return Ok(());
        }
        selector.require(NAMESPACE, Requirement::Equals(self.namespace.to_owned()));
        let honoured = |yes| if yes { Honoured::Honor } else { Honoured::Ignore };
        self.out.spread.push(Spread {
            max_skew: is_hard.then_some(rule.max_skew),
            min_groups: rule.min_domains.filter(|_| is_hard),
            selector: Some(selector),
            taints: honoured(rule.node_taints_policy == "Honor"),
            constraints: honoured(rule.node_affinity_policy != "Ignore"),
            ..Spread::across(grouping(&rule.topology_key)?)
        });
        Ok(())
    }

    /// Picks the pods that match all of `terms`, for the rule that is about to be added `at`.
    /// Nothing if a term has no selector, since it then matches no pod.
    fn pods_of<'t>(
        &mut self,
        terms: impl IntoIterator<Item = &'t PodTerm>,
        at: RuleAt,
    ) -> Result<Option<Selector>, String> {
        let mut pods = Selector::default();
        let mut by_labels = Vec::new();
        for term in terms {
            let Some(written) = &term.label_selector else { return Ok(None) };
            for (key, requirement) in selector(written)?.0 {
                pods.require(&key, requirement);
            }
            like(&mut pods, &self.out.labels, &term.match_label_keys, among);
            like(&mut pods, &self.out.labels, &term.mismatch_label_keys, not_among);
            let choice = NamespaceChoice::of(term, self.namespace)?;
            match choice.by_name() {
                Some(namespaces) => pods.require(NAMESPACE, namespaces),
                None => by_labels.push((at, choice)),
            }
        }
        self.namespace_choices.extend(by_labels);
        Ok(Some(pods))
    }

    /// A host port is a label, which a pod that wants the port must not share a node with.
    pub fn ports(&mut self, pod: &PodSpec, is_bound: bool) {
        let sidecars =
            pod.init_containers.iter().filter(|container| container.restart_policy == "Always");
        for port in pod.containers.iter().chain(sidecars).flat_map(|container| &container.ports) {
            let number = if port.host_port == 0 && pod.host_network {
                port.container_port
            } else {
                port.host_port
            };
            if number == 0 {
                continue;
            }
            let key = format!(
                "{PORT}{}.{number}",
                if port.protocol.is_empty() { "TCP" } else { &port.protocol }
            );
            let address =
                if port.host_ip.is_empty() { ANY_ADDRESS } else { &port.host_ip }.to_owned();
            let taken = if address == ANY_ADDRESS {
                is_set(true)
            } else {
                among(&[address.clone(), ANY_ADDRESS.to_owned()])
            };
            // The rule of the pod that comes later is enough.
            let rule = (!is_bound).then(|| Selector([(key.clone(), taken)].into()));
            self.out.anti_affinity.extend(rule.map(|selector| AntiAffinity {
                selector: Some(selector),
                ..AntiAffinity::default()
            }));
            self.out
                .labels
                .entry(key)
                .and_modify(|held| *held = ANY_ADDRESS.to_owned())
                .or_insert(address);
        }
    }
}
