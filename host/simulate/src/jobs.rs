//! A trace's jobs, made ready to be declared.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use billet_engine::answer::Answer;
use billet_engine::policy::Policy;
use billet_engine::spec::{AllocationSpec, WorkloadSpec};
use billet_engine::wording::counted;
use billet_engine::{Change, ChangeError, Explain, Fleet, Placer, ScheduledFleet, Span, Timestamp};

use crate::{Error, queues};

/// One job of a trace: workloads that start and end together.
pub struct Job {
    pub name: String,
    pub workloads: Vec<Arc<WorkloadSpec>>,
    /// Where its replicas really were, if it starts there.
    pub allocations: Vec<AllocationSpec>,
    pub arrival: Span,
    pub runtime: Span,
    pub success: bool,
    /// Equal for jobs that need the same room on the same nodes.
    pub shape: usize,
}

/// All the jobs of a trace.
pub struct Jobs {
    /// In order of arrival.
    pub all: Vec<Job>,
    /// By shape: why it would not fit even with no other job running.
    misfits: Vec<Option<String>>,
    /// For each workload's name, the index of its job in `all`.
    pub by_workload: HashMap<String, usize>,
}

impl Job {
    /// How much of a resource all its replicas request, in thousandths.
    pub fn demand(&self, resource: &str) -> u128 {
        let each = |workload: &Arc<WorkloadSpec>| {
            u128::from(workload.request(resource).milli())
                * u128::from(workload.count().unwrap_or(0))
        };
        self.workloads.iter().map(each).sum()
    }

    pub fn declare(&self, fleet: &mut ScheduledFleet, now: Timestamp) -> Result<(), ChangeError> {
        for workload in &self.workloads {
            fleet.apply(Change::PutWorkload(workload.clone()), now)?;
        }
        Ok(())
    }

    /// Declares it as waiting from `now`, with the place in line that `submitted_at` gives it.
    pub fn submit(
        &self,
        fleet: &mut ScheduledFleet,
        submitted_at: Timestamp,
        now: Timestamp,
    ) -> Result<(), ChangeError> {
        for workload in &self.workloads {
            let spec = WorkloadSpec {
                submitted_at: Some(submitted_at),
                waiting_since: Some(now),
                ..WorkloadSpec::clone(workload)
            };
            fleet.apply(Change::PutWorkload(Arc::new(spec)), now)?;
        }
        Ok(())
    }

    pub fn queue(&self) -> &str {
        self.workloads[0].queue()
    }

    /// Whether it has all its replicas; or, where it follows the nodes, any.
    pub fn is_placed(&self, fleet: &Fleet) -> bool {
        self.workloads.iter().all(|workload| {
            if workload.follows_nodes() {
                fleet.allocations(&workload.name).next().is_some()
            } else {
                fleet.missing(&workload.name) == 0
            }
        })
    }

    pub fn withdraw(&self, fleet: &mut ScheduledFleet, now: Timestamp) -> Result<(), ChangeError> {
        for workload in self.workloads.iter().rev() {
            fleet.apply(Change::RemoveWorkload(workload.name.clone()), now)?;
        }
        Ok(())
    }

    /// Places the job, which must have been declared.
    pub fn place(&self, fleet: &mut ScheduledFleet, policy: &Policy, now: Timestamp) -> Answer {
        let placer = Placer::new(fleet, policy, now).explaining(Explain::Best(0));
        placer.place(self.workloads.iter().map(|workload| workload.name.as_str()))
    }

    /// A copy under names that no trace or fleet has.
    pub fn copy(&self, number: usize) -> Self {
        let renamed = |name: &str| format!("{name}\u{2063}{number}");
        let workloads = self.workloads.iter().map(|workload| {
            Arc::new(WorkloadSpec {
                name: renamed(&workload.name),
                class: Some(workload.class().to_owned()),
                gang: workload.gang.as_deref().map(renamed),
                ..WorkloadSpec::clone(workload)
            })
        });
        Self {
            name: self.name.clone(),
            workloads: workloads.collect(),
            allocations: Vec::new(),
            ..*self
        }
    }

    /// The job's workloads, without names or any rule whose outcome could change with waiting.
    fn lasting(&self) -> Vec<WorkloadSpec> {
        let lasting = |(place, workload): (usize, &Arc<WorkloadSpec>)| WorkloadSpec {
            name: format!("\u{2063}{place}"),
            gang: workload.gang.as_ref().map(|_| "\u{2063}".to_owned()),
            constraints: workload
                .constraints
                .iter()
                .filter(|constraint| constraint.is_lasting())
                .cloned()
                .collect(),
            class: None,
            job: None,
            duration: None,
            colocate_with: None,
            ..WorkloadSpec::clone(workload)
        };
        self.workloads.iter().enumerate().map(lasting).collect()
    }
}

/// Why a job has not started, if it has not.
pub fn refusal(answer: &Answer) -> Option<String> {
    let short = answer.workloads.iter().find(|workload| !workload.status.is_whole())?;
    let reason = answer
        .unplaced
        .iter()
        .find(|replica| !replica.rejected.is_empty())
        .or(answer.unplaced.first());
    Some(reason.map_or(short.summary.clone(), |replica| {
        replica.reason.replace("gang \u{2063} ", "it ").replace("for \u{2063}", "for part ")
    }))
}

impl Jobs {
    /// Takes out of `fleet` the workloads that the trace has too, as a server's history does.
    pub fn new(
        fleet: &mut ScheduledFleet,
        mut trace: Vec<billet_formats::Job>,
        is_history: bool,
        now: Timestamp,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        queues::assign(fleet, &mut trace, warnings)?;
        let mut jobs = Self { all: Vec::new(), misfits: Vec::new(), by_workload: HashMap::new() };
        for job in trace {
            jobs.add(job);
        }

        let names: HashSet<&str> = jobs.all.iter().map(|job| job.name.as_str()).collect();
        let repeated = fleet.workload_specs().filter(|workload| {
            jobs.by_workload.contains_key(&workload.name)
                || workload.gang().is_some_and(|gang| names.contains(gang))
        });
        let repeated: Vec<String> = repeated.map(|workload| workload.name.clone()).collect();
        if let Some(first) = repeated.first() {
            let count = counted(repeated.len(), "workload");
            warnings.push(format!("the trace replaces {count} of the fleet, such as {first:?}"));
        }
        for name in repeated {
            if is_history {
                jobs.keep_older_allocations(fleet, &name, now);
            }
            fleet.apply(Change::RemoveWorkload(name), now)?;
        }

        let mut shapes = HashMap::new();
        let blank = Policy::blank();
        for job in &mut jobs.all {
            let lasting = job.lasting();
            let known = shapes.len();
            job.shape =
                *shapes.entry(serde_json::to_string(&lasting).unwrap_or_default()).or_insert(known);
            if job.shape == known {
                let workloads = lasting.into_iter().map(Arc::new).collect();
                let bare = Job { name: String::new(), workloads, allocations: Vec::new(), ..*job };
                let mut fleet = fleet.clone();
                bare.declare(&mut fleet, now)?;
                let mut priorities = bare.workloads.iter().map(|workload| workload.priority());
                let unadmitted = priorities
                    .find_map(|priority| queues::priority_refusal(&fleet, bare.queue(), priority));
                jobs.misfits
                    .push(unadmitted.or_else(|| refusal(&bare.place(&mut fleet, &blank, now))));
            }
        }
        Ok(jobs)
    }

    /// A history that does not go back to the server's start lacks the placements before it. The
    /// fleet's file has those that still stand.
    fn keep_older_allocations(&mut self, fleet: &Fleet, workload: &str, start: Timestamp) {
        let Some(&index) = self.by_workload.get(workload) else { return };
        let job = &mut self.all[index];
        if job.allocations.iter().any(|allocation| allocation.workload == workload) {
            return;
        }
        let own = job.workloads.iter().find(|spec| spec.name == workload);
        let count = own.and_then(|spec| spec.count()).unwrap_or(0);
        let older = fleet.allocations(workload).filter(|allocation| {
            allocation.placed_at.is_some_and(|at| at < start) && allocation.replica < Some(count)
        });
        job.allocations
            .extend(older.map(|allocation| billet_formats::Job::start_of(workload, allocation)));
    }

    fn add(&mut self, job: billet_formats::Job) {
        let name = job.name().to_owned();
        let replicas: u32 =
            job.workloads.iter().map(|workload| workload.count().unwrap_or(1)).sum();
        let billet_formats::Job { workloads, allocations, arrival, runtime, success, .. } = job;
        let gang = if replicas > 1 { Some(name.clone()) } else { None };
        let mut specs = Vec::new();
        for spec in workloads {
            self.by_workload.insert(spec.name.clone(), self.all.len());
            specs.push(Arc::new(WorkloadSpec {
                gang: gang.clone(),
                policy: None,
                source: None,
                ..spec.without_history()
            }));
        }
        self.all.push(Job {
            name,
            workloads: specs,
            allocations,
            arrival,
            runtime,
            success,
            shape: 0,
        });
    }

    /// Why the job would not fit even with no other job running, if that is so.
    pub fn misfit(&self, job: &Job) -> Option<&str> {
        self.misfits[job.shape].as_deref()
    }
}
