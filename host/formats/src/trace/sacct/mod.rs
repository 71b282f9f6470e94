//! Slurm's accounting records, as `sacct` prints them.

mod demand;
mod table;
mod values;

use std::collections::{BTreeMap, HashMap};

use billet_engine::spec::{Kind, NodeSpec, WorkloadSpec};
use billet_engine::wording::{counted, some_of};
use billet_engine::{Span, Timestamp};

use super::sizes::Sizes;
use super::{Draft, Job};
use crate::error::Problem;
use demand::Demand;
use table::{COMMAND, Header, Row};

const SUBMITTED: &[&str] = &["Submit", "Eligible"];
const FAILURES: [&str; 6] =
    ["FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE"];

/// The state of reading rows into jobs.
struct Reader {
    sizes: Sizes,
    /// In the order read, each with the time that it was submitted.
    jobs: Vec<(Timestamp, Job)>,
    /// By job ID: the index in `jobs` of each run, of which a job that was requeued has several.
    runs: HashMap<String, Vec<usize>>,
    /// The lines of the jobs that were left out, and of those that had not ended.
    left_out: Vec<u32>,
    unfinished: Vec<u32>,
    /// The first line on which each resource that is left out was seen.
    unmodelled: BTreeMap<String, u32>,
}

pub(super) fn is_sacct(text: &str) -> bool {
    Header::find(text).is_some() || table::unreadable(text).is_some()
}

pub(super) fn read(text: &str, nodes: &[NodeSpec]) -> Result<Draft, Problem> {
    let Some(header) = Header::find(text) else {
        return Err(table::unreadable(text).unwrap_or_else(|| Problem::new("it has no header")));
    };
    check_columns(&header)?;
    let mut reader = Reader {
        sizes: Sizes::of(nodes),
        jobs: Vec::new(),
        runs: HashMap::new(),
        left_out: Vec::new(),
        unfinished: Vec::new(),
        unmodelled: BTreeMap::new(),
    };
    let mut first_line = None;
    for row in header.rows(text) {
        let row = row?;
        first_line.get_or_insert(row.line);
        reader.add(&row).map_err(|cause| Problem::at(row.line, cause))?;
    }
    if let Some(line) = first_line
        && reader.jobs.is_empty()
        && reader.left_out.is_empty()
    {
        let cause =
            format!("every JobID has a dot, so these are steps and not jobs; run {COMMAND}");
        return Err(Problem::at(line, cause));
    }
    Ok(reader.finish())
}

fn check_columns(header: &Header) -> Result<(), Problem> {
    let has_length =
        header.has(&["Elapsed", "ElapsedRaw"]) || (header.has(&["Start"]) && header.has(&["End"]));
    let has_size = header.has(demand::TRES) || header.has(demand::CPUS);
    let needs =
        [("Submit", header.has(SUBMITTED)), ("Elapsed", has_length), ("AllocTRES", has_size)];
    let missing: Vec<&str> =
        needs.into_iter().filter(|&(_, is_there)| !is_there).map(|(name, _)| name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let cause = format!("sacct's output lacks {}; run {COMMAND}", missing.join(" and "));
    Err(Problem::at(header.line, cause))
}

/// The first word of its state, as in `CANCELLED by 1000`.
fn state(row: &Row) -> String {
    let text = row.text(&["State"]).unwrap_or_default();
    text.split([' ', '+']).next().unwrap_or_default().to_uppercase()
}

/// `None` for a job that never started.
fn runtime(row: &Row) -> Result<Option<Span>, String> {
    let start = row.value(&["Start"], values::time)?;
    if start.is_none() && row.text(&["Start"]).is_some() {
        return Ok(None);
    }
    let mut elapsed = row.value(&["ElapsedRaw"], |text| values::raw_length(text, 1))?;
    if elapsed.is_none() {
        elapsed = row.value(&["Elapsed"], values::length)?;
    }
    if elapsed.is_none()
        && let Some((start, end)) = start.zip(row.value(&["End"], values::time)?)
    {
        if end < start {
            return Err("it ends before it starts; add the Elapsed column".into());
        }
        elapsed = Some(end.since(start));
    }
    // Older versions give a job that was cancelled while it waited a start, and no length.
    let has_not_run = matches!(state(row).as_str(), "PENDING" | "CANCELLED");
    Ok(elapsed.filter(|elapsed| elapsed.ms() > 0 || !has_not_run))
}

fn time_limit(row: &Row) -> Result<Option<Span>, String> {
    let mut limit = row.value(&["Timelimit"], values::length)?;
    if limit.is_none() {
        limit = row.value(&["TimelimitRaw"], |text| values::raw_length(text, 60))?;
    }
    Ok(limit.filter(|limit| limit.ms() > 0))
}

impl Reader {
    fn add(&mut self, row: &Row) -> Result<(), String> {
        let id = row.text(table::ID).ok_or("it has no job ID")?;
        // A step, such as 7.batch or 7.0, runs inside its job's allocation.
        if id.contains('.') {
            return Ok(());
        }
        let times = row.value(SUBMITTED, values::time)?.zip(runtime(row)?);
        let Some(((submitted, runtime), demand)) = times.zip(Demand::of(row)?) else {
            self.left_out.push(row.line);
            return Ok(());
        };
        let state = state(row);
        if matches!(state.as_str(), "RUNNING" | "SUSPENDED") {
            self.unfinished.push(row.line);
        }
        for resource in &demand.unmodelled {
            self.unmodelled.entry(resource.clone()).or_insert(row.line);
        }

        // Outputs for adjoining periods both list a job that ran across the boundary.
        let runs = self.runs.entry(id.to_owned()).or_default();
        let known = runs.iter().position(|&index| self.jobs[index].0 == submitted);
        let run = known.unwrap_or(runs.len());
        let ending = if run == 0 { String::new() } else { format!("#{}", run + 1) };
        let name = format!("job-{id}{ending}");
        // The parts of a heterogeneous job, 7+0 and 7+1, start together.
        let gang = format!("job-{}{ending}", id.split('+').next().unwrap_or(id));
        let template = WorkloadSpec {
            kind: Kind::Batch,
            class: Some(row.text(&["User"]).map_or(gang.clone(), |user| format!("user-{user}"))),
            duration: time_limit(row)?,
            gang: Some(gang),
            ..WorkloadSpec::default()
        };
        let mut workloads = Vec::new();
        for (index, (count, requests)) in demand.pieces(&self.sizes)?.into_iter().enumerate() {
            let name = if index == 0 { name.clone() } else { format!("{name}-rest{index}") };
            workloads.push(WorkloadSpec { name, count: Some(count), requests, ..template.clone() });
        }
        let teams = ["Account", "Partition"].into_iter().filter_map(|column| row.text(&[column]));
        let job = Job {
            workloads,
            allocations: Vec::new(),
            arrival: Span::from_ms(0),
            runtime,
            success: !FAILURES.contains(&state.as_str()),
            teams: teams.map(str::to_owned).collect(),
            line: row.line,
        };
        if let Some(&index) = runs.get(run) {
            let (_, earlier) = std::mem::replace(&mut self.jobs[index], (submitted, job));
            if let Ok(position) = self.unfinished.binary_search(&earlier.line) {
                self.unfinished.remove(position);
            }
        } else {
            runs.push(self.jobs.len());
            self.jobs.push((submitted, job));
        }
        Ok(())
    }

    fn finish(self) -> Draft {
        let start = self.jobs.iter().map(|&(submitted, _)| submitted).min();
        let mut draft = Draft { start, ..Draft::default() };
        for (submitted, job) in self.jobs {
            draft.jobs.push(Job { arrival: submitted.since(start.unwrap_or(submitted)), ..job });
        }
        if let Some(&first) = self.left_out.first() {
            let jobs = counted(self.left_out.len(), "job");
            let cause = format!("left out {jobs} that never started, or of unknown length or size");
            draft.warnings.push(Problem::at(first, cause));
        }
        if let Some(&first) = self.unfinished.first() {
            let jobs = counted(self.unfinished.len(), "job");
            let cause = format!("{jobs} had not ended; the time so far stands in for the length");
            draft.warnings.push(Problem::at(first, cause));
        }
        if let Some(&first) = self.unmodelled.values().min() {
            let names = self.unmodelled.keys();
            let names = some_of(names.take(5), self.unmodelled.len());
            draft.warnings.push(Problem::at(first, format!("not modelled, and left out: {names}")));
        }
        draft
    }
}
