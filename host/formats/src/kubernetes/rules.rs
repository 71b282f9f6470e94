//! A pod's rules about nodes and about other pods.

use billet_engine::condition::{Condition, Constraint, Grouping, Operand, Operator};
use billet_engine::spec::{
    Affinity, AntiAffinity, Effect, Honoured, Labels, Requirement, Selector, Spread, Tests,
    Toleration, TolerationOperator, WorkloadSpec,
};

use super::NAMESPACE;
use super::objects::{self, Expression, LabelSelector, NodeTerm, PodSpec, PodTerm};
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
}

/// `in` compares text exactly, where `=` would take 08 for 8.
fn on_node(
    attribute: String,
    Expression { operator, values, .. }: &Expression,
) -> Result<Vec<Condition>, String> {
    let new = |operator, value| Condition::new(attribute.clone(), operator, value);
    let (list, one) = (Some(Operand::List(values.clone())), Some(Operand::One(values.concat())));
    Ok(match operator.as_str() {
        "In" => vec![new(Operator::In, list)?],
        "NotIn" => vec![new(Operator::NotIn, list)?],
        "Exists" => vec![new(Operator::IsSet, None)?],
        "DoesNotExist" => vec![new(Operator::IsNotSet, None)?],
        "Gt" | "Lt" if values.len() == 1 && values[0].parse::<i64>().is_ok() => vec![
            new(if operator == "Gt" { Operator::Greater } else { Operator::Less }, one)?,
            // Kubernetes compares whole numbers only.
            new(Operator::Regexp, Some(Operand::One("^[0-9]+$".to_owned())))?,
        ],
        "Gt" | "Lt" => return Err(format!("{operator} takes one whole number")),
        _ => return Err(format!("unknown operator {operator:?} on {attribute}")),
    })
}

fn conditions(term: &NodeTerm) -> Result<Vec<Condition>, String> {
    let labels =
        term.match_expressions.iter().map(|test| on_node(label_attribute(&test.key), test));
    let fields = term.match_fields.iter().map(|test| on_node("node.name".to_owned(), test));
    labels.chain(fields).collect::<Result<Vec<_>, _>>().map(|all| all.concat())
}

fn grouping(key: &str) -> Result<Grouping, String> {
    label_attribute(key).try_into().map_err(|cause| format!("topologyKey: {cause}"))
}

fn among(values: &[String]) -> Requirement {
    Requirement::Meets(Tests { among: Some(values.iter().cloned().collect()), ..Tests::default() })
}

fn not_among(values: &[String]) -> Requirement {
    Requirement::Meets(Tests { not_in: values.iter().cloned().collect(), ..Tests::default() })
}

fn is_set(is_set: bool) -> Requirement {
    Requirement::Meets(Tests { is_set: Some(is_set), ..Tests::default() })
}

fn selector(written: &LabelSelector) -> Result<Selector, String> {
    let equalities = written
        .match_labels
        .iter()
        .map(|(key, value)| (key.clone(), Requirement::Equals(value.clone())));
    let mut selector = Selector(equalities.collect());
    for Expression { key, operator, values } in &written.match_expressions {
        let requirement = match operator.as_str() {
            "In" => among(values),
            "NotIn" => not_among(values),
            "Exists" | "DoesNotExist" => is_set(operator == "Exists"),
            _ => return Err(format!("unknown operator {operator:?} on {key}")),
        };
        selector.require(key, requirement);
    }
    Ok(selector)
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
        pod.topology_spread_constraints.iter().try_for_each(|spread| self.spread(spread))?;
        let (apart, together) = (&pod.affinity.pod_anti_affinity, &pod.affinity.pod_affinity);
        for term in &apart.required {
            let attribute = grouping(&term.topology_key)?;
            let rule =
                |selector| AntiAffinity { selector: Some(selector), attribute: attribute.clone() };
            let selectors = self.selectors(term)?;
            self.out.anti_affinity.extend(selectors.into_iter().map(rule));
        }
        for term in apart.preferred.iter().map(|weighted| &weighted.pod_affinity_term) {
            let attribute = grouping(&term.topology_key)?;
            let rule =
                |selector| Spread { selector: Some(selector), ..Spread::across(attribute.clone()) };
            let selectors = self.selectors(term)?;
            self.out.spread.extend(selectors.into_iter().map(rule));
        }
        if !together.required.is_empty() {
            self.gaps.push("podAffinity".to_owned());
        }
        if !together.preferred.is_empty() {
            self.gaps.push("preferred podAffinity".to_owned());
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
            let all =
                |term| conditions(term).map(|all| all.into_iter().map(Constraint::Holds).collect());
            let mut terms: Vec<Vec<_>> =
                required.node_selector_terms.iter().map(all).collect::<Result<_, _>>()?;
            // An empty term matches no node.
            terms.retain(|term| !term.is_empty());
            self.out.constraints.extend(match terms.len() {
                0 => vec!["node.name is_not_set".parse()?],
                1 => terms.concat(),
                _ => vec![Constraint::AnyOf(terms)],
            });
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

    /// A pod is meant if any one of them picks it.
    fn selectors(&mut self, term: &PodTerm) -> Result<Vec<Selector>, String> {
        let Some(mut pods) = term.label_selector.as_ref().map(selector).transpose()? else {
            return Ok(Vec::new());
        };
        like(&mut pods, &self.out.labels, &term.match_label_keys, among);
        like(&mut pods, &self.out.labels, &term.mismatch_label_keys, not_among);
        let mut namespaces =
            Vec::from_iter((!term.namespaces.is_empty()).then(|| among(&term.namespaces)));
        match term.namespace_selector.as_ref().map(selector).transpose()? {
            None if namespaces.is_empty() => {
                namespaces.push(Requirement::Equals(self.namespace.to_owned()))
            }
            None => {}
            Some(Selector(mut by_label)) => {
                match (by_label.remove("kubernetes.io/metadata.name"), by_label.len()) {
                    (by_name, 0) => namespaces.push(by_name.unwrap_or(is_set(true))),
                    _ => self.gaps.push("a namespaceSelector by any label but the name".to_owned()),
                }
            }
        }
        let within = |namespace| {
            let mut pods = pods.clone();
            pods.require(NAMESPACE, namespace);
            pods
        };
        Ok(namespaces.into_iter().map(within).collect())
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
