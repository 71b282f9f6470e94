//! Calls a policy's scorers, holds them to the contract, and keeps the record of their faults.

use super::score_cache::{CachedScores, Rows, ScoreCache};
use super::{BARRED, Scores};
use crate::base::limits;
use crate::base::wording::{clipped, counted};
use crate::decide::input::{CacheKey, Sources};
use crate::decide::policy::{Policy, Scorer};
use crate::fleet::{NodeId, NodeSet};
use crate::model::answer::FaultReport;
use crate::model::input::Input;
use crate::model::plugin::{Batch, Call, Column, Fault};

/// How the report of a fault under `order` begins.
pub(in crate::decide) const ORDER_FELL_BACK: &str = "the order fell back to that of submission: ";

/// Emptied columns of numbers, for a gathering to reuse.
pub(in crate::decide) type Spare = Vec<Vec<f64>>;

/// Runs a policy's scorers for the length of one pass, through a cache of their scores.
pub(crate) struct ScorerRunner<'policy> {
    pub policy: &'policy Policy,
    pub faults: Vec<FaultReport>,
    pub(super) cache: &'policy ScoreCache,
    /// For each scorer and each [`Call`], how many times in a row it has run into a limit.
    exhaustions: Vec<[u32; 2]>,
    /// Emptied columns. Every scorer gathers into the same few, which so stay in the CPU's cache.
    spare: Spare,
    /// An empty key, whose buffers each look-up reuses.
    spare_key: CacheKey,
    /// The nodes that were last scored, which the next scorer is likely to want too.
    listed: Option<Rows>,
    /// Whether a scorer under `order` has faulted. The order then counts for nothing in this pass.
    pub(in crate::decide) order_has_faulted: bool,
}

/// A scorer's result from another thread, with what it adds to the record of faults.
pub(super) struct Finished<'policy> {
    scorer_index: usize,
    result: Result<Scores<'policy>, Fault>,
    faults: Vec<FaultReport>,
    exhaustions: [u32; 2],
}

impl<'policy> ScorerRunner<'policy> {
    /// A runner that uses the cache that `policy` is paired with.
    pub fn new(policy: &'policy Policy) -> Self {
        Self::with_cache(policy, policy.cache())
    }

    /// `cache` must serve only policies with the same plugins and settings, in the same order.
    pub fn with_cache(policy: &'policy Policy, cache: &'policy ScoreCache) -> Self {
        Self {
            policy,
            cache,
            faults: Vec::new(),
            exhaustions: vec![[0; 2]; policy.scorers.len() + policy.order.len()],
            spare: Vec::new(),
            spare_key: CacheKey::default(),
            listed: None,
            order_has_faulted: false,
        }
    }

    /// The plugin is asked only about the nodes whose inputs have changed since it last scored
    /// them.
    pub fn score(
        &mut self,
        scorer_index: usize,
        sources: Sources,
        nodes: &NodeSet,
    ) -> Result<Scores<'policy>, Fault> {
        let cached = self.take_cached(scorer_index, sources);
        self.complete(scorer_index, sources, nodes, cached)
    }

    /// Takes out of the cache those of the scorer's scores that still hold.
    pub(super) fn take_cached(
        &mut self,
        scorer_index: usize,
        sources: Sources,
    ) -> Box<CachedScores> {
        let scorer = &self.policy.scorers[scorer_index];
        self.cache.take(scorer_index, scorer, sources, &mut self.spare_key)
    }

    /// Scores what `cached` lacks of `nodes`, and puts it back in the cache.
    pub(super) fn complete(
        &mut self,
        scorer_index: usize,
        sources: Sources,
        nodes: &NodeSet,
        mut cached: Box<CachedScores>,
    ) -> Result<Scores<'policy>, Fault> {
        let scorer = &self.policy.scorers[scorer_index];
        let filled = if nodes.is_within(&cached.known) {
            Ok(())
        } else {
            self.fill(scorer_index, sources, nodes, &mut cached)
        };
        let scores =
            Scores { scorer_index, scorer, column: cached.column.clone(), vetoes: cached.vetoes };
        self.cache.put_back(scorer_index, cached);
        filled?;
        Ok(scores)
    }

    pub(super) fn for_another_thread(&self) -> Self {
        Self { exhaustions: self.exhaustions.clone(), ..Self::with_cache(self.policy, self.cache) }
    }

    /// As [`Self::score`], for another runner to [accept](Self::accept).
    pub(super) fn score_apart(
        &mut self,
        scorer_index: usize,
        sources: Sources,
        nodes: &NodeSet,
    ) -> Finished<'policy> {
        let result = self.score(scorer_index, sources, nodes);
        let faults = std::mem::take(&mut self.faults);
        Finished { scorer_index, result, faults, exhaustions: self.exhaustions[scorer_index] }
    }

    /// Takes a result as if this runner had made the call.
    pub(super) fn accept(&mut self, finished: Finished<'policy>) -> Result<Scores<'policy>, Fault> {
        self.exhaustions[finished.scorer_index] = finished.exhaustions;
        for report in finished.faults {
            report.add_to(&mut self.faults);
        }
        finished.result
    }

    /// Has the plugin score those of `nodes` that `cached` lacks, and stores its answers there.
    fn fill(
        &mut self,
        scorer_index: usize,
        sources: Sources,
        nodes: &NodeSet,
        cached: &mut CachedScores,
    ) -> Result<(), Fault> {
        let scorer = &self.policy.scorers[scorer_index];
        let mut wanted = nodes.clone();
        wanted.remove(&cached.known);
        let listed = match self.listed.take() {
            Some(listed) if listed.set == wanted => listed,
            _ => Rows::new(wanted),
        };
        let rows = &listed.nodes;
        let sources = Sources { runs: &listed.runs, ..sources };
        let gather = |input: &Input, spare: &mut Spare| sources.gather(input, rows, spare);
        let filled = self.call(scorer_index, Call::Score, rows.len(), gather, |batch| {
            let scores = one_per_row(scorer.plugin.score(batch)?, batch, "score")?;
            // One pass without branches clears nearly every answer. NaN fails both comparisons.
            let outside = |score: f64| (score < scorer.lowest) | (score > scorer.highest);
            if scores.iter().fold(0_u64, |count, &score| count + u64::from(outside(score))) > 0 {
                let illegal = |score: f64| outside(score) && !(score == BARRED && scorer.may_veto);
                let offenders = rows.iter().zip(&scores).filter(|(_, score)| illegal(**score));
                let named = offenders.map(|(&node, &score)| (sources.view.fleet.name(node), score));
                if let Some((node, score)) = named.min_by_key(|&(node, _)| node) {
                    return Err(out_of_range(scorer, node, score));
                }
                cached.vetoes = true;
            }
            cached.insert(&listed, &scores);
            Ok(())
        });
        self.listed = Some(listed);
        filled
    }

    /// A sentence for each of `nodes`, which must be ascending. A fault here changes no decision.
    pub fn reasons(
        &mut self,
        scorer_index: usize,
        sources: Sources,
        nodes: &[NodeId],
    ) -> Vec<String> {
        self.reasons_for(scorer_index, nodes, |input, nodes, spare| {
            sources.gather(input, nodes, spare)
        })
    }

    /// A sentence for each of `rows`, whose inputs `gather` reads.
    pub(in crate::decide) fn reasons_for<Row>(
        &mut self,
        scorer_index: usize,
        rows: &[Row],
        gather: impl Fn(&Input, &[Row], &mut Spare) -> Column,
    ) -> Vec<String> {
        let plugin = &self.policy.scorer(scorer_index).plugin;
        let explain = |batch: &Batch| one_per_row(plugin.explain(batch)?, batch, "reason");
        let mut reasons = Vec::with_capacity(rows.len());
        // Sentences cost far more than scores, so they are asked for in portions that fit the
        // limits.
        for portion in rows.chunks(256) {
            let gather = |input: &Input, spare: &mut Spare| gather(input, portion, spare);
            match self.call(scorer_index, Call::Explain, portion.len(), gather, explain) {
                Ok(sentences) => reasons.extend(sentences.into_iter().map(bounded)),
                Err(_) => reasons
                    .extend(portion.iter().map(|_| "no reason: the plugin faulted".to_owned())),
            }
        }
        reasons
    }

    /// Gathers a batch of `rows` rows, has `run` send it, and keeps the record of how that went.
    pub(in crate::decide) fn call<T>(
        &mut self,
        scorer_index: usize,
        call: Call,
        rows: usize,
        gather: impl Fn(&Input, &mut Spare) -> Column,
        run: impl FnOnce(&Batch) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let scorer = self.policy.scorer(scorer_index);
        if self.exhaustions[scorer_index][call as usize] >= limits::EXHAUSTIONS {
            let times = limits::EXHAUSTIONS;
            let fault = Fault::Suspended(format!(
                "not called again after running into a limit {times} times in a row"
            ));
            self.record(scorer_index, call, &fault);
            return Err(fault);
        }
        let extra: &[Input] = match call {
            Call::Score => &[],
            Call::Explain => &scorer.reason_inputs,
        };
        let inputs = scorer.inputs.iter().chain(extra);
        let columns = inputs.map(|input| gather(input, &mut self.spare)).collect();
        let batch = Batch { rows: rows as u32, columns };
        let result = run(&batch);
        scorer.plugin.judged(call, result.as_ref().err());
        for column in batch.columns {
            if let Column::Numbers(mut buffer) = column {
                buffer.clear();
                self.spare.push(buffer);
            }
        }

        let streak = &mut self.exhaustions[scorer_index][call as usize];
        *streak = if matches!(result, Err(Fault::Exhausted(_))) { *streak + 1 } else { 0 };
        if let Err(fault) = &result {
            self.record(scorer_index, call, fault);
        }
        result
    }

    fn record(&mut self, scorer_index: usize, call: Call, fault: &Fault) {
        let scorer = self.policy.scorer(scorer_index);
        let is_in_order = scorer_index >= self.policy.scorers.len();
        let error = match call {
            Call::Score if is_in_order => bounded(format!("{ORDER_FELL_BACK}{fault}")),
            Call::Score => bounded(fault.to_string()),
            Call::Explain => bounded(format!("while explaining: {fault}")),
        };
        FaultReport { scorer: scorer.name.clone(), error, count: 1 }.add_to(&mut self.faults);
    }
}

fn bounded(text: String) -> String {
    if text.len() > limits::PLUGIN_TEXT_BYTES {
        clipped(&text, limits::PLUGIN_TEXT_BYTES)
    } else {
        text
    }
}

pub(in crate::decide) fn one_per_row<T>(
    answers: Vec<T>,
    batch: &Batch,
    noun: &str,
) -> Result<Vec<T>, Fault> {
    let rows = batch.rows as usize;
    if answers.len() != rows {
        return Err(Fault::Broken(format!(
            "returned {} for {}",
            counted(answers.len(), noun),
            counted(rows, "row")
        )));
    }
    Ok(answers)
}

/// `row` names the node or workload that got the score.
pub(in crate::decide) fn out_of_range(scorer: &Scorer, row: &str, score: f64) -> Fault {
    let Scorer { lowest, highest, .. } = scorer;
    Fault::Broken(match score {
        BARRED => format!("vetoed {row} without declaring that it may veto"),
        _ => format!("scored {row} {score:?}, outside its range of {lowest} to {highest}"),
    })
}
