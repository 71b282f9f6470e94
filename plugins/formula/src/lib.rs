//! Scores and vetoes by expressions over any inputs, in CEL's syntax.
//!
//! A formula is split into [`tokens`] and parsed into a [`syntax`] tree. [`compile`] checks its
//! names and types, and makes it an [`expression`], which [`evaluate`] runs on whole columns.

mod compile;
mod evaluate;
mod expression;
mod inputs;
mod mistake;
mod operations;
mod reason;
mod syntax;
mod tokens;
mod units;

use std::collections::BTreeMap;

use billet_sdk::{Batch, Node, Scorer, Setup, VETO};

use compile::Compiler;
use evaluate::Rows;
use expression::Number;
use inputs::Inputs;
pub use inputs::KNOWN_INPUTS;
use reason::{Reason, figure};

/// Rows are evaluated this many at a time, so that the partial results stay in the CPU's cache.
const PORTION: usize = 1024;
const DEFAULT_RANGE: [f64; 2] = [-1000.0, 1000.0];

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// A number for each node. Higher is better.
    score: Option<String>,
    /// A condition. A node that meets it is refused.
    veto: Option<String>,
    /// The lowest and the highest score. Results are clamped to it. By default ±1000.
    range: Option<[f64; 2]>,
    /// Numbers by name, to be looked up as in `price[node.label.site]`.
    tables: BTreeMap<String, BTreeMap<String, f64>>,
    /// The explanation, with formulas in braces. By default, the values that were read.
    reason: Option<String>,
}

pub struct Formula {
    score: Number,
    veto: Option<Veto>,
    lowest: f64,
    highest: f64,
    reason: Reason,
    inputs: Inputs,
}

struct Veto {
    condition: Number,
    /// As it was written, on one line.
    text: String,
}

impl Formula {
    /// Appends the scores of `rows` to `out`.
    fn score_rows(&self, rows: &Rows, out: &mut Vec<f64>) {
        let (lowest, highest) = (self.lowest, self.highest);
        // Clamping also keeps a score of −∞ from reading as a veto.
        let clamped = move |score: f64| {
            let score = if score < lowest { lowest } else { score };
            if score > highest { highest } else { score }
        };
        let scores = rows.numbers(&self.score).each(rows.count());
        let Some(veto) = &self.veto else {
            out.extend(scores.iter().map(|&score| clamped(score)));
            return;
        };
        // A veto is otherwise 0, or NaN: a node that it cannot judge has an unknown score.
        let vetoes = rows.numbers(&veto.condition).each(rows.count());
        let judged = |(&score, &veto): (&f64, &f64)| {
            if veto == 1.0 { VETO } else { clamped(score) - veto }
        };
        out.extend(scores.iter().zip(vetoes.iter()).map(judged));
    }
}

impl Scorer for Formula {
    const NAME: &str = "formula";
    const DESCRIPTION: &str = "Scores and vetoes by an expression over any inputs";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        if config.score.is_none() && config.veto.is_none() {
            return Err("give it a `score`, a `veto` or both, such as \
                        score: \"100 - node.metric.cpu_load\""
                .to_owned());
        }
        // A formula that only vetoes gives no points, even to a node that it cannot judge.
        let usual_range = if config.score.is_some() { DEFAULT_RANGE } else { [0.0, 0.0] };
        let [lowest, highest] = config.range.unwrap_or(usual_range);
        if lowest > highest {
            return Err("the lowest score must come first (in config.range)".to_owned());
        }
        setup.range(lowest, highest);

        let mut compiler = Compiler::new(config.tables)?;
        let mut score = Number::Constant(0.0);
        if let Some(source) = &config.score {
            score = compiler.score(source).map_err(|mistake| mistake.report("score", source))?;
        }
        let mut veto = None;
        if let Some(source) = &config.veto {
            let condition =
                compiler.veto(source).map_err(|mistake| mistake.report("veto", source))?;
            veto = Some(Veto { condition, text: mistake::on_one_line(source) });
            setup.may_veto();
        }
        let scoring_inputs = compiler.inputs.count();
        let reason = match &config.reason {
            Some(source) => Reason::from_template(source, &mut compiler)
                .map_err(|mistake| mistake.report("reason", source))?,
            None => Reason::listing(std::mem::take(&mut compiler.read)),
        };
        let mut inputs = compiler.inputs;
        inputs.declare(setup, scoring_inputs);
        Ok(Self { score, veto, lowest, highest, reason, inputs })
    }

    fn score(&self, node: &Node) -> f64 {
        let mut scores = Vec::with_capacity(1);
        self.score_rows(&Rows::new(&self.inputs.of_node(node), 0..1), &mut scores);
        scores[0]
    }

    fn score_all(&self, batch: &Batch) -> Vec<f64> {
        let mut scores = Vec::with_capacity(batch.rows());
        for first in (0..batch.rows()).step_by(PORTION) {
            let portion = first..batch.rows().min(first + PORTION);
            self.score_rows(&Rows::new(batch.columns(), portion), &mut scores);
        }
        scores
    }

    fn explain(&self, node: &Node) -> String {
        let columns = self.inputs.of_node(node);
        let row = Rows::new(&columns, 0..1);
        let reason = self.reason.of(&row);
        if let Some(veto) = &self.veto
            && row.numbers(&veto.condition).at(0) == 1.0
        {
            return if self.reason.is_template() {
                reason
            } else {
                reason::clipped(format!("{}, as {reason}", veto.text))
            };
        }
        let score = row.numbers(&self.score).at(0);
        if score < self.lowest || score > self.highest {
            return format!("{reason}; {} is clamped to the range", figure(score));
        }
        reason
    }
}

billet_sdk::export!(Formula);
