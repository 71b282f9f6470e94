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

#[derive(Deserialize)]
pub struct StoredDecision {
    at: Timestamp,
    #[serde(default)]
    metrics: BTreeMap<String, BTreeMap<String, Option<f64>>>,
    #[serde(flatten)]
    pub placement: Placement,
}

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
        let (workload, node) =
            (self.decision.placement.workload.clone(), self.decision.placement.node.clone());
        let position = self.fleet.workloads.iter().position(|it| it.name == workload);
        let workload = self
            .fleet
            .workloads
            .remove(position.ok_or_else(|| gone(format!("workload {workload:?}")))?);
        self.rewind(&workload);
        if !self.fleet.nodes.iter().any(|it| it.name == node) {
            return Err(gone(format!("node {node:?}")));
        }
        let scorer = self.policy.iter().flat_map(|it| &it.scorers).find(|it| it.plugin == plugin);
        let scores = scorer.map(|scorer| self.scores(scorer)).unwrap_or_default();
        Ok(Case {
            name: format!("decision {id}: {} on {node}", workload.name),
            config: scorer.map(|it| it.config.clone()).unwrap_or_default(),
            limits: scorer.and_then(|it| it.limits.clone()),
            now: Some(self.decision.at),
            // Other scorers had a say in the winner, so the scorer's own scores are the better test.
            expect: Expect {
                winner: scores.is_empty().then_some(node),
                scores,
                ..Expect::default()
            },
            workload: Some(workload.without_history()),
            fleet: self.fleet,
        })
    }

    fn scores(&self, scorer: &ScorerSpec) -> BTreeMap<String, Score> {
        let candidates = self.decision.placement.candidates.iter();
        let kept = candidates.filter(|it| self.fleet.nodes.iter().any(|node| node.name == it.node));
        kept.filter_map(|candidate| {
            let own = candidate.scores.iter().find(|it| it.scorer == scorer.name())?;
            Some((candidate.node.clone(), own.score.map_or(Score::Unknown, Score::Number)))
        })
        .collect()
    }

    /// Keeps the decision's candidates, with the metrics that it read and the replicas that it found.
    fn rewind(&mut self, workload: &WorkloadSpec) {
        let (StoredDecision { at, metrics, placement }, fleet) = (&self.decision, &mut self.fleet);
        let shown = |node: &String| placement.candidates.iter().any(|it| it.node == *node);
        fleet.nodes.retain(|node| shown(&node.name));
        for node in &mut fleet.nodes {
            for (metric, value) in metrics.get(&node.name).into_iter().flatten() {
                node.metrics.remove(metric);
                node.metrics.extend(value.map(|value| (metric.clone(), value)));
            }
            *node = NodeSpec {
                metrics_at: None,
                status: None,
                status_since: None,
                eligible: None,
                ..node.clone()
            };
        }
        fleet.allocations.retain(|it| {
            let earlier_replica =
                it.workload == workload.name && it.replica < Some(placement.replica);
            shown(&it.node)
                && (it.placed_at < Some(*at) || (it.placed_at == Some(*at) && earlier_replica))
        });
        fleet.allocations.iter_mut().for_each(|it| {
            (it.migrating_from, it.migrating_from_devices) = Default::default();
            (it.standby, it.migrating_from_standby) = (None, None);
        });
        fleet.links.retain(|it| it.between.iter().all(|end| end.contains('=') || shown(end)));
        fleet.experience.retain(|it| {
            shown(&it.node) && it.workload.as_deref().is_none_or(|it| it == workload.class())
        });
        let resident: BTreeSet<&String> = fleet.allocations.iter().map(|it| &it.workload).collect();
        fleet.workloads.retain(|it| resident.contains(&it.name));
        fleet.profiles.retain(|it| it.workload == workload.class() && it.node.iter().all(shown));
    }
}
