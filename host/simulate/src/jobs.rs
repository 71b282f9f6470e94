//! A trace's jobs, made ready to be declared.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use billet_engine::answer::Answer;
use billet_engine::policy::Policy;
use billet_engine::spec::WorkloadSpec;
use billet_engine::wording::counted;
use billet_engine::{Change, ChangeError, Explain, Fleet, Placer, Span, Timestamp};

use crate::Error;

pub struct Job {
    pub name: String,
    pub workloads: Vec<Arc<WorkloadSpec>>,
    pub arrival: Span,
    pub runtime: Span,
    pub success: bool,
    /// Equal for jobs that need the same room on the same nodes.
    pub shape: usize,
}

pub struct Jobs {
    /// In order of arrival.
    pub all: Vec<Job>,
    /// By shape: why it would not fit even with no other job running.
    misfits: Vec<Option<String>>,
    pub by_workload: HashMap<String, usize>,
}

impl Job {
    /// Of all its replicas, in thousandths.
    pub fn demand(&self, resource: &str) -> u128 {
        let each = |it: &Arc<WorkloadSpec>| {
            u128::from(it.request(resource).milli()) * u128::from(it.count().unwrap_or(0))
        };
        self.workloads.iter().map(each).sum()
    }

    pub fn declare(&self, fleet: &mut Fleet, now: Timestamp) -> Result<(), ChangeError> {
        self.workloads.iter().try_for_each(|it| fleet.apply(Change::PutWorkload(it.clone()), now))
    }

    pub fn withdraw(&self, fleet: &mut Fleet, now: Timestamp) -> Result<(), ChangeError> {
        let names = self.workloads.iter().map(|it| it.name.clone());
        names.rev().try_for_each(|name| fleet.apply(Change::RemoveWorkload(name), now))
    }

    /// It must be declared.
    pub fn place(&self, fleet: &mut Fleet, policy: &Policy, now: Timestamp) -> Answer {
        let placer = Placer::new(fleet, policy, now).explaining(Explain::Best(0));
        placer.place(self.workloads.iter().map(|it| it.name.as_str()))
    }

    /// A copy under names that no trace or fleet has.
    pub fn copy(&self, number: usize) -> Self {
        let renamed = |name: &str| format!("{name}\u{2063}{number}");
        let workloads = self.workloads.iter().map(|it| {
            Arc::new(WorkloadSpec {
                name: renamed(&it.name),
                class: Some(it.class().to_owned()),
                gang: it.gang.as_deref().map(renamed),
                ..WorkloadSpec::clone(it)
            })
        });
        Self { name: self.name.clone(), workloads: workloads.collect(), ..*self }
    }

    /// Leaves out whatever waiting could change.
    fn lasting(&self) -> Vec<WorkloadSpec> {
        let lasting = |(place, it): (usize, &Arc<WorkloadSpec>)| WorkloadSpec {
            name: format!("\u{2063}{place}"),
            gang: it.gang.as_ref().map(|_| "\u{2063}".to_owned()),
            constraints: it.constraints.iter().filter(|it| it.is_lasting()).cloned().collect(),
            class: None,
            job: None,
            duration: None,
            colocate_with: None,
            ..WorkloadSpec::clone(it)
        };
        self.workloads.iter().enumerate().map(lasting).collect()
    }
}

/// Why a job has not started, if it has not.
pub fn refusal(answer: &Answer) -> Option<String> {
    let short = answer.workloads.iter().find(|it| !it.status.is_whole())?;
    let reason =
        answer.unplaced.iter().find(|it| !it.rejected.is_empty()).or(answer.unplaced.first());
    Some(reason.map_or(short.summary.clone(), |it| {
        it.reason.replace("gang \u{2063} ", "it ").replace("for \u{2063}", "for part ")
    }))
}

impl Jobs {
    /// Takes out of `fleet` the workloads that the trace has too, as a server's history does.
    pub fn new(
        fleet: &mut Fleet,
        trace: Vec<billet_formats::Job>,
        now: Timestamp,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let mut jobs = Self { all: Vec::new(), misfits: Vec::new(), by_workload: HashMap::new() };
        trace.into_iter().for_each(|job| jobs.add(job));

        let names: HashSet<&str> = jobs.all.iter().map(|it| it.name.as_str()).collect();
        let repeated = fleet.workload_specs().filter(|it| {
            jobs.by_workload.contains_key(&it.name)
                || it.gang().is_some_and(|it| names.contains(it))
        });
        let repeated: Vec<String> = repeated.map(|it| it.name.clone()).collect();
        warnings.extend(repeated.first().map(|first| {
            let count = counted(repeated.len(), "workload");
            format!("the trace replaces {count} of the fleet, such as {first:?}")
        }));
        repeated.into_iter().try_for_each(|name| fleet.apply(Change::RemoveWorkload(name), now))?;

        let (mut shapes, blank) = (HashMap::new(), Policy::blank());
        for job in &mut jobs.all {
            let lasting = job.lasting();
            let known = shapes.len();
            job.shape =
                *shapes.entry(serde_json::to_string(&lasting).unwrap_or_default()).or_insert(known);
            if job.shape == known {
                let workloads = lasting.into_iter().map(Arc::new).collect();
                let (bare, mut fleet) =
                    (Job { name: String::new(), workloads, ..*job }, fleet.clone());
                bare.declare(&mut fleet, now)?;
                jobs.misfits.push(refusal(&bare.place(&mut fleet, &blank, now)));
            }
        }
        Ok(jobs)
    }

    fn add(&mut self, job: billet_formats::Job) {
        let name = job.name().to_owned();
        let replicas: u32 = job.workloads.iter().map(|it| it.count().unwrap_or(1)).sum();
        let billet_formats::Job { workloads, arrival, runtime, success, .. } = job;
        let workloads = workloads.into_iter().map(|spec| {
            self.by_workload.insert(spec.name.clone(), self.all.len());
            let gang = (replicas > 1).then(|| name.clone());
            Arc::new(WorkloadSpec { gang, policy: None, source: None, ..spec.without_history() })
        });
        let workloads = workloads.collect();
        self.all.push(Job { name, workloads, arrival, runtime, success, shape: 0 });
    }

    pub fn misfit(&self, job: &Job) -> Option<&str> {
        self.misfits[job.shape].as_deref()
    }
}
