//! Points for what operators and workloads say they prefer.

use billet_sdk::{Batch, Node, Number, Scorer, Setup, TextList, VETO};
use serde_json::Value;

/// Scores are held to this. It is beyond what affinities alone can add up to.
const BOUND: f64 = 1e6;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// Points for a node labelled `policy: preferred`.
    preferred: f64,
    /// Points for a node labelled `policy: avoid`.
    avoid: f64,
    /// Points for each `PreferNoSchedule` taint that the workload does not tolerate.
    soft_taint: f64,
    rules: Vec<RuleConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self { preferred: 20.0, avoid: -50.0, soft_taint: -50.0, rules: Vec::new() }
    }
}

/// Points for the nodes that meet a condition, which is written like a constraint.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct RuleConfig {
    attribute: String,
    /// `=` if left out.
    operator: Option<String>,
    #[serde(default)]
    value: Value,
    weight: Option<f64>,
    /// Refuses those nodes instead.
    #[serde(default)]
    veto: bool,
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

struct Rule {
    name: String,
    /// The reason for one time, since formatting a float is slow.
    usual_reason: String,
    /// How many times the rule applies to a node.
    times: Number,
    points: f64,
}

impl Rule {
    #[inline]
    fn points(&self, times: f64) -> f64 {
        if times > 0.0 { times * self.points } else { 0.0 }
    }
}

fn reason(name: &str, points: f64) -> String {
    if points == VETO { format!("{name} (veto)") } else { format!("{name} ({points:+})") }
}

#[inline]
fn bounded(sum: f64) -> f64 {
    if sum == VETO { VETO } else { sum.clamp(-BOUND, BOUND) }
}

pub struct Policy {
    rules: Vec<Rule>,
    affinity: Number,
    affinities: TextList,
}

impl Scorer for Policy {
    const NAME: &str = "policy";
    const DESCRIPTION: &str = "Follows node labels, configured rules and the workload's affinities";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        let mut wanted = vec![
            (
                "preferred".to_owned(),
                "node.matches.policy = preferred".to_owned(),
                config.preferred,
            ),
            ("avoid".to_owned(), "node.matches.policy = avoid".to_owned(), config.avoid),
            ("soft taint".to_owned(), "pair.soft_taints".to_owned(), config.soft_taint),
        ];
        for RuleConfig { attribute, operator, value, weight, veto } in config.rules {
            let condition =
                format!("{attribute} {} {}", operator.as_deref().unwrap_or("="), text(&value));
            let points = match (weight, veto) {
                (Some(weight), false) => weight,
                (None, true) => VETO,
                _ => {
                    return Err(format!(
                        "the rule on {attribute} needs either a weight or veto: true"
                    ));
                }
            };
            wanted.push((condition.trim().to_owned(), format!("node.matches.{condition}"), points));
        }
        if wanted.iter().any(|&(_, _, points)| points != VETO && points.abs() > BOUND) {
            return Err(format!("points must be from -{BOUND} to {BOUND}"));
        }
        setup.range(-BOUND, BOUND);
        if wanted.iter().any(|&(_, _, points)| points == VETO) {
            setup.may_veto();
        }
        wanted.retain(|&(_, _, points)| points != 0.0);
        let rule = |(name, input, points): (String, String, f64)| Rule {
            usual_reason: reason(&name, points),
            name,
            times: setup.number(&input),
            points,
        };
        Ok(Self {
            rules: wanted.into_iter().map(rule).collect(),
            affinity: setup.number("pair.affinity"),
            affinities: setup.for_reasons(|setup| setup.text_list("pair.affinities")),
        })
    }

    fn score(&self, node: &Node) -> f64 {
        bounded(
            self.rules
                .iter()
                .fold(node[self.affinity], |sum, rule| sum + rule.points(node[rule.times])),
        )
    }

    /// Rule by rule rather than node by node, which lets the inner loop use SIMD.
    fn score_all(&self, batch: &Batch) -> Vec<f64> {
        let mut sums = batch.numbers(self.affinity).into_owned();
        for rule in &self.rules {
            let column = batch.numbers(rule.times);
            sums.iter_mut().zip(&*column).for_each(|(sum, &times)| *sum += rule.points(times));
        }
        sums.into_iter().map(bounded).collect()
    }

    fn explain(&self, node: &Node) -> String {
        let met = self.rules.iter().filter(|rule| node[rule.times] > 0.0);
        let phrases = met.map(|rule| match node[rule.times] {
            1.0 => rule.usual_reason.clone(),
            times => reason(&rule.name, rule.points(times)),
        });
        let phrases: Vec<String> =
            phrases.chain(node.text_list(self.affinities).iter().cloned()).collect();
        if phrases.is_empty() { "no rule applies".to_owned() } else { phrases.join(", ") }
    }
}

billet_sdk::export!(Policy);
