//! A job's constraints, affinities and spreads.

use std::collections::BTreeSet;
use std::fmt;

use billet_engine::condition::{
    Condition, Constraint, Grouping, NomadOperator, NomadTest, Operand, Operator,
};
use billet_engine::spec::{self, Affinity, AntiAffinity, Requirement, Selector};
use billet_engine::wording::unknown;

use super::cluster::Member;
use super::job::Builder;
use super::node::go_bool;
use super::objects::{Node, Rule, Spread};
use super::{JOB_LABEL, implied};
use crate::imports::{NODE_ID, label_attribute};

/// Of an affinity or a spread.
const DEFAULT_WEIGHT: i32 = 50;

/// What a rule's operand asks.
#[derive(Clone, Copy)]
pub(super) enum Check {
    IsSet,
    IsNotSet,
    Compares(NomadOperator),
}

const OPERANDS: [(&str, Check); 17] = [
    ("=", Check::Compares(NomadOperator::Equal)),
    ("==", Check::Compares(NomadOperator::Equal)),
    ("is", Check::Compares(NomadOperator::Equal)),
    ("!=", Check::Compares(NomadOperator::NotEqual)),
    ("not", Check::Compares(NomadOperator::NotEqual)),
    ("<", Check::Compares(NomadOperator::Less)),
    ("<=", Check::Compares(NomadOperator::AtMost)),
    (">", Check::Compares(NomadOperator::Greater)),
    (">=", Check::Compares(NomadOperator::AtLeast)),
    ("regexp", Check::Compares(NomadOperator::Regexp)),
    ("set_contains", Check::Compares(NomadOperator::SetContains)),
    ("set_contains_all", Check::Compares(NomadOperator::SetContains)),
    ("set_contains_any", Check::Compares(NomadOperator::SetContainsAny)),
    ("version", Check::Compares(NomadOperator::Version)),
    ("semver", Check::Compares(NomadOperator::Semver)),
    ("is_set", Check::IsSet),
    ("is_not_set", Check::IsNotSet),
];

pub(super) fn is_variable(target: &str) -> bool {
    target.starts_with("${")
}

/// The label that holds one of Nomad's variables. None for the node's name, which is no label.
fn label_of(variable: &str) -> Option<&str> {
    match variable.strip_prefix("${")?.strip_suffix('}')? {
        "node.unique.id" => Some(NODE_ID),
        "node.datacenter" => Some("datacenter"),
        "node.class" => Some("node_class"),
        "node.pool" => Some("node_pool"),
        other => other.strip_prefix("attr.").or(other.strip_prefix("meta.")),
    }
}

/// How Billet's rules name one of Nomad's variables.
fn attribute_of(variable: &str) -> Option<String> {
    if variable == "${node.unique.name}" {
        return Some("node.name".to_owned());
    }
    label_of(variable).map(label_attribute)
}

impl Member<'_> {
    /// What Billet's rules find under [`attribute_of`] the variable. It can differ from what Nomad
    /// finds, since attributes and meta share one set of labels.
    fn attribute(&self, variable: &str) -> Option<&str> {
        match label_of(variable) {
            Some(label) => self.spec.labels.get(label).map(String::as_str),
            None => Some(&self.spec.name),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = format!("{} {} {}", self.l_target, self.operand, self.r_target);
        f.write_str(text.strip_suffix(' ').unwrap_or(&text))
    }
}

impl Rule {
    pub fn new(left: &str, operand: &str, right: &str) -> Self {
        Self {
            l_target: left.to_owned(),
            operand: operand.to_owned(),
            r_target: right.to_owned(),
            weight: None,
        }
    }

    pub fn check(&self) -> Result<Check, String> {
        let operand = if self.operand.is_empty() { "=" } else { &self.operand };
        match OPERANDS.iter().find(|(spelling, _)| *spelling == operand) {
            Some(&(_, check)) => Ok(check),
            None => Err(unknown("operator", operand, &OPERANDS.map(|(spelling, _)| spelling))),
        }
    }

    /// The operator with its right side compiled, unless that side is a variable or unused.
    pub fn fixed_test(&self) -> Result<Option<NomadTest>, String> {
        match self.check()? {
            Check::Compares(operator) if !is_variable(&self.r_target) => {
                NomadTest::new(operator, &self.r_target).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The same rule with its variable on the left, where its sides can change places.
    fn with_variable_first(&self) -> Self {
        let operand = match self.operand.as_str() {
            _ if is_variable(&self.l_target) || !is_variable(&self.r_target) => {
                return self.clone();
            }
            "<" => ">",
            "<=" => ">=",
            ">" => "<",
            ">=" => "<=",
            same @ ("" | "=" | "==" | "is" | "!=" | "not" | "set_contains_any") => same,
            _ => return self.clone(),
        };
        Self::new(&self.r_target, operand, &self.l_target)
    }

    /// The rule as a condition on a label, if it compares one variable with fixed text.
    fn on_label(&self) -> Result<Option<Condition>, String> {
        let check = self.check()?;
        let Some(attribute) = attribute_of(&self.l_target) else { return Ok(None) };
        let right = &self.r_target;
        let operator = match check {
            Check::IsSet => return Condition::new(attribute, Operator::IsSet, None).map(Some),
            Check::IsNotSet => {
                return Condition::new(attribute, Operator::IsNotSet, None).map(Some);
            }
            Check::Compares(_) if is_variable(right) => return Ok(None),
            Check::Compares(operator) => native_operator(operator, right),
        };
        Condition::new(attribute, operator, Some(Operand::One(right.clone()))).map(Some)
    }
}

/// Billet's own operator where it gives Nomad's verdicts against `right`, and else Nomad's.
fn native_operator(operator: NomadOperator, right: &str) -> Operator {
    // Billet takes 8 and 8.0 for the same, and passes over the empty items of a list.
    let is_text = !right.is_empty() && right.parse::<f64>().is_err();
    let is_full_list = right.split(',').all(|item| !item.trim().is_empty());
    match operator {
        NomadOperator::Equal if is_text => Operator::Equal,
        NomadOperator::NotEqual if is_text => Operator::NotEqual,
        NomadOperator::SetContains if is_full_list => Operator::SetContains,
        NomadOperator::SetContainsAny if is_full_list => Operator::SetContainsAny,
        _ => Operator::Nomad(operator),
    }
}

/// A rule, ready to be tried on nodes as Nomad does it.
struct CompiledRule<'a> {
    rule: &'a Rule,
    check: Check,
    /// The compiled right side, if that is the same on every node.
    fixed: Option<NomadTest>,
}

impl<'a> CompiledRule<'a> {
    fn new(rule: &'a Rule) -> Result<Self, String> {
        Ok(Self { rule, check: rule.check()?, fixed: rule.fixed_test()? })
    }

    fn passes(&self, node: &Node) -> bool {
        self.passes_with(node.resolve(&self.rule.l_target), node)
    }

    /// The verdict if the left side were `left`.
    fn passes_with(&self, left: Option<&str>, node: &Node) -> bool {
        let operator = match self.check {
            Check::IsSet => return left.is_some(),
            Check::IsNotSet => return left.is_none(),
            Check::Compares(operator) => operator,
        };
        if let Some(test) = &self.fixed {
            return test.passes(left);
        }
        match node.resolve(&self.rule.r_target) {
            Some(right) => NomadTest::new(operator, right).is_ok_and(|test| test.passes(left)),
            None => operator == NomadOperator::NotEqual && !left.unwrap_or_default().is_empty(),
        }
    }

    /// Whether the node's label gives another verdict than Nomad's variable does.
    fn is_misled_by(&self, member: &Member) -> bool {
        let label = member.attribute(&self.rule.l_target);
        label != member.node.resolve(&self.rule.l_target)
            && self.passes_with(label, member.node) != self.passes(member.node)
    }
}

/// Whether the first `distinct_hosts` among `rules` is switched on, which is the one that counts.
fn has_distinct_hosts(rules: &[Rule]) -> bool {
    let first = rules.iter().find(|rule| rule.operand == "distinct_hosts");
    first.is_some_and(|rule| go_bool(&rule.r_target) != Some(false))
}

impl Builder<'_, '_> {
    pub fn add_rules(&mut self) -> Result<(), String> {
        let job = self.job;
        let group = self.group;
        let spans_groups = job.task_groups.len() > 1;
        if has_distinct_hosts(&job.constraints) && spans_groups {
            self.keep_groups_apart(Grouping::default());
        } else if has_distinct_hosts(&job.constraints) || has_distinct_hosts(&group.constraints) {
            self.spec.anti_affinity.push(AntiAffinity::default());
        }
        for rule in &job.constraints {
            self.add_constraint(rule, spans_groups)?;
        }

        let implied = implied::constraints(job, group, self.tasks);
        let of_tasks = self.tasks.iter().flat_map(|task| &task.constraints);
        let written: Vec<&Rule> = group.constraints.iter().chain(of_tasks).collect();
        for &rule in &written {
            let is_implied = implied.iter().any(|implied| implied.is_like(rule));
            if !is_implied || !self.is_unknowable(rule) {
                self.add_constraint(rule, false)?;
            }
        }
        for implied in implied.iter().filter(|implied| !implied.is_settled_by(&written)) {
            if self.cluster.is_none() {
                self.underived(&format!("Nomad's own constraint {}", implied.rule));
            } else if !self.is_unknowable(&implied.rule) {
                self.add_constraint(&implied.rule, false)?;
            }
        }

        let of_tasks = self.tasks.iter().flat_map(|task| &task.affinities);
        for rule in job.affinities.iter().chain(&group.affinities).chain(of_tasks) {
            let weight = rule.weight.unwrap_or(DEFAULT_WEIGHT).clamp(-100, 100).into();
            if let Some(condition) = self.condition(rule)? {
                self.spec.affinities.push(Affinity { condition, and: Vec::new(), weight });
            }
        }

        // Nomad divides each spread's weight by their sum, so equal weights say nothing.
        let mut weights = BTreeSet::new();
        for rule in job.spreads.iter().chain(&group.spreads) {
            weights.insert(rule.weight.unwrap_or(DEFAULT_WEIGHT));
            self.add_spread(rule)?;
        }
        if weights.len() > 1 {
            self.gap("that spreads differ in Weight");
        }
        Ok(())
    }

    pub fn add_equality(&mut self, variable: &str, value: &str) -> Result<(), String> {
        self.add_constraint(&Rule::new(variable, "=", value), false)
    }

    /// Whether a constraint of Nomad's own is about an attribute that the files leave out. If so it
    /// warns, since the constraint is then taken as met.
    fn is_unknowable(&mut self, rule: &Rule) -> bool {
        let is_missing =
            |node: &Node| node.lacks_attributes() && node.resolve(&rule.l_target).is_none();
        if !self.cluster.as_ref().is_some_and(|cluster| cluster.nodes().any(is_missing)) {
            return false;
        }
        self.remark(format!(
            "Nomad's own constraint {rule} is taken as met, since a list of nodes lacks their \
             attributes; save each with nomad node status -json ID"
        ));
        true
    }

    fn add_constraint(&mut self, rule: &Rule, spans_groups: bool) -> Result<(), String> {
        match rule.operand.as_str() {
            "distinct_hosts" => {}
            "distinct_property" => self.add_distinct_property(rule, spans_groups)?,
            _ => {
                if let Some(condition) = self.condition(rule)? {
                    self.constrain(condition);
                }
            }
        }
        Ok(())
    }

    fn add_distinct_property(&mut self, rule: &Rule, spans_groups: bool) -> Result<(), String> {
        let text = if rule.r_target.is_empty() { "1" } else { &rule.r_target };
        let Some(limit) = text.parse().ok().filter(|&limit| limit > 0) else {
            return Err(format!(
                "distinct_property takes the most replicas per value, not {text:?}"
            ));
        };
        let Some(attribute) = self.grouping(&rule.l_target)? else { return Ok(()) };
        if spans_groups && limit == 1 {
            self.keep_groups_apart(attribute.clone());
        } else if spans_groups {
            self.gap("a distinct_property of more than 1 across task groups");
        }
        self.spec.constraints.push(Constraint::DistinctProperty { attribute, limit });
        Ok(())
    }

    /// No two replicas of the job, of whichever group, may share a value of `attribute`.
    fn keep_groups_apart(&mut self, attribute: Grouping) {
        let job = Requirement::Equals(self.job.full_name());
        let selector = Some(Selector([(JOB_LABEL.to_owned(), job)].into()));
        self.spec.anti_affinity.push(AntiAffinity { selector, attribute });
    }

    fn add_spread(&mut self, rule: &Spread) -> Result<(), String> {
        let Some(attribute) = self.grouping(&rule.attribute)? else { return Ok(()) };
        let mut spread = spec::Spread::across(attribute);
        // The values without a target share the rest in any case.
        for target in rule.spread_target.iter().filter(|target| target.value != "*") {
            spread.targets.insert(target.value.clone(), target.percent.into());
        }
        self.spec.spread.push(spread);
        Ok(())
    }

    /// Warns if `target` is an attribute or a meta key, and a node from a list cannot show it.
    fn note_if_unlisted(&mut self, target: &str) {
        let is_left_out = |node: &Node| node.version.is_some() && node.resolve(target).is_none();
        if self.cluster.as_ref().is_some_and(|cluster| cluster.nodes().any(is_left_out)) {
            self.remark(format!(
                "{target} counts as not set, since a list of nodes lacks their attributes and \
                 meta; save each with nomad node status -json ID"
            ));
        }
    }

    /// The condition that the nodes meet where Nomad's rule holds. None, with a warning, if there
    /// is no way to say it.
    fn condition(&mut self, rule: &Rule) -> Result<Option<Condition>, String> {
        let rule = rule.with_variable_first();
        self.note_if_unlisted(&rule.l_target);
        self.note_if_unlisted(&rule.r_target);
        let mut condition = rule.on_label()?;
        if let Some(cluster) = &mut self.cluster {
            let key = [rule.l_target.clone(), rule.operand.clone(), rule.r_target.clone()];
            if let Some(known) = cluster.conditions.get(&key) {
                return Ok(Some(known.clone()));
            }
            let compiled = CompiledRule::new(&rule)?;
            if condition.is_none() || cluster.members.iter().any(|node| compiled.is_misled_by(node))
            {
                condition = cluster.derive_flag(&rule.to_string(), |node| compiled.passes(node))?;
            }
            if let Some(condition) = &condition {
                cluster.conditions.insert(key, condition.clone());
            }
        }
        if condition.is_none() {
            self.underived(&format!("the rule {rule}"));
        }
        Ok(condition)
    }

    /// The attribute that sorts nodes as `target` does. None, with a warning, if there is none.
    fn grouping(&mut self, target: &str) -> Result<Option<Grouping>, String> {
        self.note_if_unlisted(target);
        let mut attribute = attribute_of(target);
        if let Some(cluster) = &mut self.cluster {
            let differs = |member: &Member| member.attribute(target) != member.node.resolve(target);
            if attribute.is_none() || cluster.members.iter().any(differs) {
                let label =
                    cluster.derive_label(target, |node| node.resolve(target).map(str::to_owned))?;
                attribute = label.map(|is_set| {
                    let (attribute, ..) = is_set.written();
                    attribute
                });
            }
        }
        if attribute.is_none() {
            self.underived(&format!("the grouping of nodes by {target}"));
        }
        attribute.map(Grouping::try_from).transpose()
    }
}
