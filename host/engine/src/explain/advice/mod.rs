//! What a fleet could save, and what puts it at risk. Each check is a file here.

mod heat;
mod losses;
mod room;
mod savings;
mod spreads;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::wording::some_of;
use crate::model::Explain;
use crate::model::answer::FaultReport;
use crate::model::balance::Weights;
use crate::model::change::ChangeError;
use crate::plan::balance::Overview;
use crate::schedule::Pass;

/// The most lines of detail in one finding.
const DETAILS: usize = 8;

/// What is worth doing about a fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    pub overview: Overview,
    /// Risks first, and then savings.
    pub findings: Vec<Finding>,
    /// A sentence for each check that found nothing, or had nothing to go by.
    pub notes: Vec<String>,
    pub faults: Vec<FaultReport>,
    pub warnings: Vec<String>,
}

/// One thing that could be saved, or is at risk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub summary: String,
    pub details: Vec<String>,
    /// All that it is about, in order of name.
    pub nodes: Vec<String>,
    /// The command that acts on it, ready for a shell.
    pub command: String,
    /// The same, as the arguments of `billet` for a server.
    pub arguments: Vec<String>,
}

/// Which check made a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// The fleet would not survive losing some rack, zone or the like.
    DomainLoss,
    HotNodes,
    BrokenSpreads,
    /// A pending workload would fit after some moves.
    Room,
    StrandedGpus,
    /// Nodes could be freed.
    Consolidation,
}

impl FindingKind {
    pub fn is_risk(self) -> bool {
        matches!(self, Self::DomainLoss | Self::HotNodes | Self::BrokenSpreads)
    }
}

impl Advice {
    /// Writes each finding's command. `inputs` are further arguments for it, such as the files that
    /// were read, and `policy` is the one that those were judged by.
    pub fn write_commands(&mut self, inputs: &[String], policy: Option<&str>) {
        for finding in &mut self.findings {
            let mut arguments: Vec<&str> = finding.arguments.iter().map(String::as_str).collect();
            // A server has no other policy to plan by than each workload's own.
            let is_for_gpus = finding.kind == FindingKind::StrandedGpus && !inputs.is_empty();
            if let Some(policy) = if is_for_gpus { Some("gpu") } else { policy } {
                arguments.extend(["--policy", policy]);
            }
            arguments.extend(inputs.iter().map(String::as_str));
            let quoted = shlex::Quoter::new().allow_nul(true).join(arguments);
            finding.command = format!("billet {}", quoted.unwrap_or_default());
        }
    }
}

/// Collects what the checks find.
#[derive(Default)]
struct Report {
    findings: Vec<Finding>,
    notes: Vec<String>,
    /// Whether a plan must be told that it may move another scheduler's replicas.
    has_foreign: bool,
}

impl Report {
    fn add(
        &mut self,
        kind: FindingKind,
        summary: String,
        mut details: Vec<String>,
        mut nodes: Vec<String>,
        arguments: &[&str],
    ) {
        if details.len() > DETAILS {
            let more = details.split_off(DETAILS - 1).len();
            details.push(format!("and {more} more"));
        }
        nodes.sort();
        nodes.dedup();
        let mut arguments: Vec<String> = arguments.iter().map(|&word| word.to_owned()).collect();
        if self.has_foreign && arguments[0] == "rebalance" {
            arguments.push("--all-pods".to_owned());
        }
        let command = String::new();
        self.findings.push(Finding { kind, summary, details, nodes, command, arguments });
    }
}

fn few(names: &[String]) -> String {
    some_of(names.iter().take(4), names.len())
}

/// `domains` are the labels whose values might each be lost. With none, the usual ones are taken.
pub(crate) fn advise(mut pass: Pass, domains: &[String]) -> Result<Advice, ChangeError> {
    let domains = losses::labels(pass.fleet(), domains)?;
    pass.explain = Explain::Best(0);
    pass.room_maker = None;
    pass.holds_back_preemption = true;
    let fleet = pass.fleet();
    let has_foreign = fleet.workload_specs().any(|spec| spec.is_foreign() && spec.is_replaceable());
    let overview = fleet.overview(&Weights::default());
    let mut warnings = Vec::from_iter(fleet.overbooking(fleet.node_names()));

    let mut report = Report { has_foreign, ..Report::default() };
    heat::check(&pass, &mut report);
    spreads::check(&pass, &mut report);
    room::check(&mut pass, &mut report);
    savings::check(&mut pass, &mut report);
    losses::check(&mut pass, &domains, &mut report);
    if pass.stopped {
        warnings.push("time ran out, so some findings may be missing or understated".to_owned());
    }

    let Report { mut findings, notes, .. } = report;
    findings.sort_by_key(|finding| finding.kind as u8);
    let faults = pass.policies.into_runners().into_iter().flat_map(|runner| runner.faults);
    let mut advice = Advice { overview, findings, notes, faults: faults.collect(), warnings };
    advice.write_commands(&[], None);
    Ok(advice)
}
