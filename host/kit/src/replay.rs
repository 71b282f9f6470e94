//! Makes a test case of a decision that a server has stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use billet_engine::Timestamp;
use billet_engine::answer::Placement;
use billet_engine::policy::{PolicySpec, ScorerSpec};
use billet_engine::spec::{FleetSpec, NodeSpec, WorkloadSpec};
use serde::Deserialize;

use crate::case::{CaseFile, Expect, Score};
use crate::project::CASES;
use crate::{Case, Error, Project};

/// A decision as the server returns it, with the metrics that it read.
#[derive(Deserialize)]
pub struct StoredDecision {
    at: Timestamp,
    #[serde(default)]
    metrics: BTreeMap<String, BTreeMap<String, Option<f64>>>,
    #[serde(flatten)]
    pub placement: Placement,
}

/// All that a server knows of one past decision.
pub struct Replay {
    pub decision: StoredDecision,
    /// As it is now.
    pub fleet: FleetSpec,
    /// The version that decided, if the server still has it.
    pub policy: Option<PolicySpec>,
}

impl Replay {
    /// Adds the case to `project`, and returns its file.
    pub fn save(self, project: &Project) -> Result<PathBuf, Error> {
        let id = self.decision.placement.id.clone().unwrap_or_default();
        // The server's text must not choose the folder.
        let id = id.replace(|c: char| !c.is_ascii_digit(), "-");
        let folder = project.folder.join(CASES);
        let path = folder.join(format!("decision-{id}.yaml"));
        if path.exists() {
            return Err(Error::Usage(format!("{} exists already", path.display())));
        }
        let cases = CaseFile { cases: vec![self.case(&id, &project.name)?] };
        std::fs::create_dir_all(&folder).map_err(Error::io(&folder))?;
        billet_formats::save(&path, |file| billet_formats::Format::Yaml.write(&cases, file))?;
        Ok(path)
    }

    fn case(mut self, id: &str, plugin: &str) -> Result<Case, Error> {
        let gone = |what: String| {
            Error::Failed(format!("{what} of that decision is no longer on the server"))
        };
        let workload = self.decision.placement.workload.clone();
        let node = self.decision.placement.node.clone();
        let position = self.fleet.workloads.iter().position(|spec| spec.name == workload);
        let workload = self
            .fleet
            .workloads
            .remove(position.ok_or_else(|| gone(format!("workload {workload:?}")))?);
        self.rewind(&workload);
        if !self.fleet.nodes.iter().any(|spec| spec.name == node) {
            return Err(gone(format!("node {node:?}")));
        }
        let scorer = self
            .policy
            .iter()
            .flat_map(|policy| &policy.scorers)
            .find(|scorer| scorer.plugin == plugin);
        let scores = scorer.map(|scorer| self.scores(scorer)).unwrap_or_default();
        // Other scorers had a say in the winner, so the scorer's own scores are the better test.
        let winner = if scores.is_empty() { Some(node.clone()) } else { None };
        Ok(Case {
            name: format!("decision {id}: {} on {node}", workload.name),
            config: scorer.map(|scorer| scorer.config.clone()).unwrap_or_default(),
            limits: scorer.and_then(|scorer| scorer.limits.clone()),
            now: Some(self.decision.at),
            expect: Expect { winner, scores, ..Expect::default() },
            workload: Some(workload.without_history()),
            waiting: Vec::new(),
            fleet: self.fleet,
        })
    }

    fn scores(&self, scorer: &ScorerSpec) -> BTreeMap<String, Score> {
        let candidates = self.decision.placement.candidates.iter();
        let kept = candidates
            .filter(|candidate| self.fleet.nodes.iter().any(|node| node.name == candidate.node));
        kept.filter_map(|candidate| {
            let own = candidate.scores.iter().find(|score| score.scorer == scorer.name())?;
            Some((candidate.node.clone(), own.score.map_or(Score::Unknown, Score::Number)))
        })
        .collect()
    }

    /// Keeps the decision's candidates, with the metrics that it read and the replicas that it
    /// found.
    fn rewind(&mut self, workload: &WorkloadSpec) {
        let StoredDecision { at, metrics, placement } = &self.decision;
        let fleet = &mut self.fleet;
        let shown =
            |node: &String| placement.candidates.iter().any(|candidate| candidate.node == *node);
        fleet.nodes.retain(|node| shown(&node.name));
        for node in &mut fleet.nodes {
            for (metric, value) in metrics.get(&node.name).into_iter().flatten() {
                node.metrics.remove(metric);
                if let Some(value) = *value {
                    node.metrics.insert(metric.clone(), value);
                }
            }
            *node = NodeSpec {
                metrics_at: None,
                status: None,
                status_since: None,
                eligible: None,
                ..node.clone()
            };
        }
        fleet.allocations.retain(|allocation| {
            let earlier_replica = allocation.workload == workload.name
                && allocation.replica < Some(placement.replica);
            shown(&allocation.node)
                && (allocation.placed_at < Some(*at)
                    || (allocation.placed_at == Some(*at) && earlier_replica))
        });
        for allocation in &mut fleet.allocations {
            allocation.migrating_from = None;
            allocation.migrating_from_devices = Default::default();
            allocation.standby = None;
            allocation.migrating_from_standby = None;
        }
        fleet.links.retain(|link| link.between.iter().all(|end| end.contains('=') || shown(end)));
        fleet.experience.retain(|record| {
            shown(&record.node)
                && record.workload.as_deref().is_none_or(|class| class == workload.class())
        });
        let resident: BTreeSet<&String> =
            fleet.allocations.iter().map(|allocation| &allocation.workload).collect();
        fleet.workloads.retain(|spec| resident.contains(&spec.name));
        fleet.profiles.retain(|profile| {
            profile.workload == workload.class() && profile.node.iter().all(shown)
        });
    }
}
