//! A test case: a fleet, a workload or some that wait, and what the scorer should make of them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use billet_engine::policy::{Config, LimitsSpec, OnFault, PolicySpec, ScorerSpec, Unknown};
use billet_engine::spec::{FleetSpec, Kind, NodeSpec, WorkloadSpec};
use billet_engine::wording::{clipped, suggestion};
use billet_engine::{ScheduledFleet, Timestamp};
use billet_formats::{Document, ReadError, Source};
use serde::{Deserialize, Serialize};

/// 2026-01-01T00:00:00Z. A case that reads the clock would pass on some days only.
const USUAL_NOW_MS: i64 = 1_767_225_600_000;

/// A file in a plugin's `cases` folder.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CaseFile {
    pub cases: Vec<Case>,
}

/// One test of a scorer.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub config: Config,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<LimitsSpec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) now: Option<Timestamp>,
    pub(crate) expect: Expect,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<WorkloadSpec>,
    /// The rows of a scorer for a policy's `order`, in place of `workload`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) waiting: Vec<WorkloadSpec>,
    #[serde(default)]
    pub(crate) fleet: FleetSpec,
}

/// What a case expects to happen.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Expect {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub winner: Option<String>,
    /// Some or all of the waiting workloads, the first first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scores: BTreeMap<String, Score>,
    /// A part of each row's reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: BTreeMap<String, String>,
    /// A part of the message with which the config is refused, or the scorer faults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A scorer's verdict on one row.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Score {
    Number(f64),
    Veto,
    Unknown,
}

impl Case {
    pub fn read(path: &Path) -> Result<Vec<Self>, ReadError> {
        let source = Source::open(path)?;
        let document = Document::parse(&source)?;
        let CaseFile { cases } = document.read()?;
        let refuse = |line, cause| ReadError { file: source.name.clone(), line, cause };
        if cases.is_empty() {
            return Err(refuse(None, "it holds no cases".to_owned()));
        }
        for (case, line) in cases.iter().zip(document.lines_of("cases")) {
            let name = clipped(&case.name, 80);
            case.check().map_err(|cause| refuse(Some(line), format!("case {name:?}: {cause}")))?;
        }
        Ok(cases)
    }

    /// For measuring a plugin that comes with no cases.
    pub fn generic() -> Self {
        let node = |index: u8| {
            serde_json::from_value(serde_json::json!({
                "name": format!("n{index}"), "capacity": {"cpu": "16", "memory": "64Gi"},
                "labels": {"zone": format!("z{}", index % 3)},
                "metrics": {"cpu_load": 10 * index, "temp": 40 + 3 * index},
            }))
        };
        let nodes = (0..10).map(node).collect::<Result<_, _>>().expect("these are nodes");
        Self {
            name: "generic nodes".into(),
            fleet: FleetSpec { nodes, ..FleetSpec::default() },
            ..Self::default()
        }
    }

    /// For measuring a scorer for a policy's `order` that comes with no cases.
    pub fn generic_waiting() -> Self {
        let job = |index: i64| {
            serde_json::from_value(serde_json::json!({
                "name": format!("job{index}"), "kind": "batch", "count": 1 + index,
                "requests": {"cpu": "1", "memory": "4Gi"}, "duration": format!("{}m", 1 << index),
                "submitted_at": Timestamp::from_unix_ms(USUAL_NOW_MS - 3_600_000 * index),
            }))
        };
        let waiting = (0..10).map(job).collect::<Result<_, _>>().expect("these are workloads");
        Self { name: "generic workloads".into(), waiting, ..Self::generic() }
    }

    /// Whether its rows are waiting workloads, as opposed to nodes.
    pub fn is_about_order(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// What one of its rows is called.
    pub fn row_noun(&self) -> &'static str {
        if self.is_about_order() { "workload" } else { "node" }
    }

    /// Whether the case expects scores, as opposed to an error.
    pub fn scores(&self) -> bool {
        self.expect.error.is_none()
    }

    fn check(&self) -> Result<(), String> {
        let Expect { winner, order, scores, reasons, error } = &self.expect;
        let mut named =
            winner.iter().chain(order).chain(scores.keys()).chain(reasons.keys()).peekable();
        match (named.peek(), error) {
            (None, None) => {
                return Err("it expects nothing; give winner, scores, reasons or error".into());
            }
            (Some(_), Some(_)) => return Err("a case that expects an error gets no scores".into()),
            _ => {}
        }
        if self.is_about_order() {
            return self.check_waiting(named);
        }
        if !order.is_empty() {
            return Err("it expects an order, but lists no workloads under `waiting`".into());
        }
        let (fleet, _) = self.stage()?;
        match named.find(|node| fleet.node_spec(node).is_none()) {
            Some(node) => Err(format!(
                "its fleet has no node {node:?}{}",
                suggestion(node, fleet.node_names())
            )),
            None => Ok(()),
        }
    }

    /// Refuses a case about the order that expects something of a workload that is not a row.
    fn check_waiting<'a>(&self, mut named: impl Iterator<Item = &'a String>) -> Result<(), String> {
        if self.workload.is_some() {
            return Err("give `workload` to score nodes or `waiting` to order, not both".into());
        }
        self.stage_waiting()?;
        let rows: Vec<&str> = self.waiting.iter().map(|spec| spec.name.as_str()).collect();
        match named.find(|name| !rows.contains(&name.as_str())) {
            Some(name) => {
                Err(format!("no workload {name:?} is under `waiting`{}", suggestion(name, rows)))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now.unwrap_or(Timestamp::from_unix_ms(USUAL_NOW_MS))
    }

    /// The fleet, and the name of the workload in it, which lacks a replica.
    pub(crate) fn stage(&self) -> Result<(ScheduledFleet, String), String> {
        let unnamed = || WorkloadSpec { name: "workload".into(), ..WorkloadSpec::default() };
        let mut workload = self.workload.clone().unwrap_or_else(unnamed);
        let mut spec = self.fleet.clone();
        let placed = spec
            .allocations
            .iter()
            .filter(|allocation| allocation.workload == workload.name)
            .count() as u32;
        // A group would be taken back when the pass stops after its first member.
        if workload.kind == Kind::Lockstep && placed == 0 {
            workload.count = Some(1);
        }
        if !workload.follows_nodes() {
            workload.count = workload.count.max(Some(placed + 1));
        }
        let name = workload.name.clone();
        spec.workloads.push(WorkloadSpec {
            policy: None,
            source: None,
            gang: None,
            standby: None,
            ..workload
        });
        ScheduledFleet::load(spec, self.now())
            .map(|fleet| (fleet, name))
            .map_err(|error| error.to_string())
    }

    /// The fleet, with the waiting workloads declared in it.
    pub(crate) fn stage_waiting(&self) -> Result<ScheduledFleet, String> {
        let mut spec = self.fleet.clone();
        spec.workloads.extend(self.waiting.iter().cloned());
        ScheduledFleet::load(spec, self.now()).map_err(|error| error.to_string())
    }

    /// The same case, with its nodes or its waiting workloads copied until there are `rows`.
    pub(crate) fn grown(&self, rows: usize) -> Self {
        let mut case = self.clone();
        if self.is_about_order() {
            let copies = self.waiting.iter().cycle().enumerate().take(rows);
            for (index, spec) in copies.skip(self.waiting.len()) {
                let name = format!("{}~{index}", spec.name);
                // Each copy is a row of its own, and must not swell the gang of its original.
                case.waiting.push(WorkloadSpec { name, gang: None, ..spec.clone() });
            }
            return case;
        }
        let copies =
            self.fleet.nodes.iter().cycle().enumerate().take(rows).skip(self.fleet.nodes.len());
        case.fleet.nodes.extend(copies.map(|(index, node)| NodeSpec {
            name: format!("{}~{index}", node.name),
            ..node.clone()
        }));
        case
    }

    /// A policy of this one scorer.
    pub(crate) fn policy(&self, plugin: &str) -> PolicySpec {
        let scorer = ScorerSpec {
            plugin: plugin.to_owned(),
            sha256: None,
            name: None,
            weight: 1.0,
            config: self.config.clone(),
            unknown: Unknown::Worst,
            on_fault: Some(OnFault::Fail),
            limits: self.limits.clone(),
            kinds: Vec::new(),
        };
        if self.is_about_order() {
            let order = vec![ScorerSpec { on_fault: None, ..scorer }];
            return PolicySpec { order, ..PolicySpec::default() };
        }
        PolicySpec { scorers: vec![scorer], ..PolicySpec::default() }
    }
}

impl TryFrom<String> for Score {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.as_str(), text.parse::<f64>()) {
            ("veto", _) => Ok(Self::Veto),
            ("unknown", _) => Ok(Self::Unknown),
            (_, Ok(number)) if number.is_finite() => Ok(Self::Number(number)),
            _ => Err(format!("expected a number, veto or unknown, not {:?}", clipped(&text, 40))),
        }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Veto => f.write_str("veto"),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

impl Serialize for Score {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => serializer.serialize_f64(*number),
            word => serializer.collect_str(word),
        }
    }
}
