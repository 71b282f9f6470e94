//! What a fleet file says of `within` and `affinity_to`, worked out with none of the engine's logic.

use std::collections::BTreeSet;

use billet_engine::spec::{AllocationSpec, FleetSpec, NodeSpec, WorkloadSpec};
use serde_json::json;

use crate::view::View;

/// The labels that a `within` may name, from outer to inner.
const LEVELS: [&str; 2] = ["zone", "rack"];

impl<'a> View<'a> {
    /// Its gang, or else itself alone.
    fn unit(self, workload: &WorkloadSpec) -> impl Iterator<Item = &'a WorkloadSpec> {
        self.0.workloads.iter().filter(|other| {
            other.name == workload.name || (other.gang.is_some() && other.gang == workload.gang)
        })
    }

    pub fn replicas_of_unit(self, workload: &WorkloadSpec) -> Vec<&'a AllocationSpec> {
        self.unit(workload).flat_map(|member| self.replicas(&member.name)).collect()
    }

    /// The labels that any member of its unit names; or with `required`, requires.
    pub fn levels(self, workload: &WorkloadSpec, required: bool) -> Vec<&'static str> {
        let is_named = |label: &&str| {
            let mut rules = self.unit(workload).flat_map(|member| &member.within);
            rules.any(|rule| rule.attribute.to_string() == *label && (rule.required || !required))
        };
        LEVELS.into_iter().filter(is_named).collect()
    }

    fn domains<'n>(
        self,
        levels: &[&str],
        nodes: impl IntoIterator<Item = &'n String>,
    ) -> BTreeSet<Vec<&'a String>> {
        let domain = |node: &String| {
            let labels = &self.node(node).labels;
            levels.iter().map(|&level| &labels[level]).collect()
        };
        nodes.into_iter().map(domain).collect()
    }

    /// How many domains of `levels` the replicas of its unit are in.
    fn span(self, workload: &WorkloadSpec, levels: &[&str]) -> usize {
        let replicas = self.replicas_of_unit(workload);
        self.domains(levels, replicas.iter().map(|replica| &replica.node)).len()
    }

    /// Whether its unit is in more than one required domain.
    pub fn is_split(self, workload: &WorkloadSpec) -> bool {
        self.span(workload, &self.levels(workload, true)) > 1
    }

    /// Whether `node` is in a required domain that the unit is in, leaving `own` aside. It is also
    /// true if the unit is in none.
    pub fn is_at_home(
        self,
        workload: &WorkloadSpec,
        node: &NodeSpec,
        own: Option<&AllocationSpec>,
    ) -> bool {
        let levels = self.levels(workload, true);
        let mut others = self.replicas_of_unit(workload);
        others.retain(|&replica| Some(replica) != own);
        let used = self.domains(&levels, others.iter().map(|replica| &replica.node));
        used.is_empty() || used.is_superset(&self.domains(&levels, [&node.name]))
    }

    /// Whether an `affinity_to` of `workload` selects any of the unit of `other`.
    pub fn is_drawn_to_unit(self, workload: &WorkloadSpec, other: &WorkloadSpec) -> bool {
        let mut selectors = workload.affinity_to.iter().flat_map(|rule| &rule.selector);
        selectors.any(|selector| self.unit(other).any(|member| selector.picks(&member.labels)))
    }

    /// Whether `node` meets its required affinities, leaving `own` aside.
    pub fn is_drawn_to(
        self,
        workload: &WorkloadSpec,
        node: &NodeSpec,
        own: Option<&AllocationSpec>,
    ) -> bool {
        workload.affinity_to.iter().filter(|rule| rule.weight.is_none()).all(|rule| {
            let picks = |other: &WorkloadSpec| rule.selector.as_ref().unwrap().picks(&other.labels);
            let mut zones = BTreeSet::new();
            for replica in &self.0.allocations {
                if Some(replica) != own && picks(self.workload(&replica.workload)) {
                    zones.insert(&self.node(&replica.node).labels["zone"]);
                }
            }
            zones.contains(&node.labels["zone"]) || (zones.is_empty() && picks(workload))
        })
    }
}

/// Billet splits no unit, and mends those that others have split, but for replicas in migration.
pub fn check_domains(before: &FleetSpec, after: &FleetSpec) -> Result<(), String> {
    let before = View(before);
    let after = View(after);
    for workload in &after.0.workloads {
        let name = &workload.name;
        require!(!after.is_split(workload) || before.is_split(workload), "{name} has been split");
        let mut settled = after.replicas_of_unit(workload);
        settled.retain(|replica| !replica.is_migrating());
        let nodes =
            settled.iter().flat_map(|replica| replica.standby.iter().chain([&replica.node]));
        let domains = after.domains(&after.levels(workload, true), nodes);
        require!(domains.len() <= 1, "{name} is left in {domains:?}");
    }
    Ok(())
}

/// A plan takes no unit into more domains, even preferred ones.
pub fn check_spans(before: &FleetSpec, after: &FleetSpec) -> Result<(), String> {
    for workload in &after.workloads {
        let mut levels = View(after).levels(workload, true);
        for level in View(after).levels(workload, false) {
            levels.push(level);
            require!(
                View(after).span(workload, &levels) <= View(before).span(workload, &levels),
                "{} is taken into one more {level}",
                workload.name
            );
        }
    }
    Ok(())
}

/// Judges the moment at which a new replica of `workload` is about to be put on `node`.
pub fn check_arrival(fleet: &FleetSpec, workload: &str, node: &str) -> Result<(), String> {
    let view = View(fleet);
    let spec = view.workload(workload);
    let target = view.node(node);
    require!(view.is_at_home(spec, target, None), "{workload} lands on {node}, outside its domain");
    require!(
        view.is_drawn_to(spec, target, None),
        "{workload} lands on {node}, against an affinity"
    );
    Ok(())
}

#[test]
fn the_audit_catches_a_unit_that_is_pulled_apart() {
    let fleet = |second_on: &str| {
        let node = |name, zone, rack| json!({"name": name, "labels": {"zone": zone, "rack": rack}});
        let within = json!([{"attribute": "zone", "required": true}, {"attribute": "rack"}]);
        let affinity = json!([{"selector": {"team": "red"}, "attribute": "zone"}]);
        crate::load(json!({
            "nodes": [node("near", "a", "1"), node("next", "a", "2"), node("far", "b", "1")],
            "workloads": [
                {"name": "first", "gang": "g", "within": within, "labels": {"team": "red"}},
                {"name": "second", "gang": "g"},
                {"name": "drawn", "affinity_to": affinity},
            ],
            "allocations": [
                {"workload": "first", "node": "near"},
                {"workload": "second", "node": second_on},
            ],
        }))
        .to_spec()
    };
    let [near, next, far] = ["near", "next", "far"].map(fleet);
    assert_eq!(check_domains(&near, &next), Ok(()));
    for (judgement, fault) in [
        (check_domains(&near, &far), "has been split"),
        (check_domains(&far, &far), "is left in"),
        (check_spans(&near, &next), "one more rack"),
        (check_arrival(&near, "second", "far"), "outside its domain"),
        (check_arrival(&near, "drawn", "far"), "against an affinity"),
    ] {
        assert!(judgement.unwrap_err().contains(fault), "{fault}");
    }
}
