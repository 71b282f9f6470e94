//! Which Prometheus to ask, what to ask it, and whose each series is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use billet_engine::spec::check_name;
use billet_engine::wording::unknown;
use billet_engine::{Bounds, Span};
use billet_formats::prometheus::CPU_CHIPS;
use billet_formats::{Document, Source};
use regex::Regex;
use serde::Deserialize;

use super::promql::Outline;

const METRICS: usize = 64;
/// Each ready-made query's name, and the metric that it fills unless a file says otherwise.
const READY_MADE: [(&str, &str); 3] =
    [("cpu_load", "cpu_load"), ("cpu_temp", "temp"), ("gpu_temp", "gpu_temp")];
/// Where exporters and the usual relabelling put a node's name, the most telling first.
const USUAL_LABELS: [&str; 6] =
    ["node", "kubernetes_node", "nodename", "Hostname", "hostname", "instance"];

/// The text of a preset query. Each keeps every label that could name a node.
fn ready_made(name: &str) -> Result<String, String> {
    Ok(match name {
        // A ratio of two rates, since one alone is too low while a series is younger than the
        // window.
        "cpu_load" => {
            let rate =
                |mode| format!("sum without (cpu, mode) (rate(node_cpu_seconds_total{mode}[2m]))");
            format!("100 * (1 - {} / {})", rate(r#"{mode="idle"}"#), rate(""))
        }
        // Broken sensors come apart from the hottest of the rest, so that they cannot hide it.
        "cpu_temp" => {
            let Bounds { lowest, highest } = Bounds::TEMPERATURE;
            let temps = "node_hwmon_temp_celsius";
            let chips = CPU_CHIPS.join("|");
            let of_cpu =
                format!(r#"and on (instance, chip) node_hwmon_chip_names{{chip_name=~"{chips}"}}"#);
            let working = format!("{temps} >= {lowest} <= {highest} {of_cpu}");
            let broken = format!("({temps} < {lowest} or {temps} > {highest}) {of_cpu}");
            format!("max without (chip, sensor) ({working}) or ({broken})")
        }
        "gpu_temp" => "DCGM_FI_DEV_GPU_TEMP".to_owned(),
        _ => return Err(unknown("preset", name, &READY_MADE.map(|(preset, _)| preset))),
    })
}

/// The settings that `--prometheus` gives.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Prometheus {
    pub(super) url: String,
    pub(super) every: Option<Span>,
    pub(super) token_file: Option<PathBuf>,
    pub(super) username: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) ca_cert: Option<PathBuf>,
    node: NodeRule,
    metrics: BTreeMap<String, Written>,
}

/// One metric's entry, as the settings file has it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Written {
    query: Option<String>,
    preset: Option<String>,
    node: Option<NodeRule>,
    combine: Combine,
    /// For a query that does not show how far back it averages, such as a recording rule.
    window: Option<Span>,
}

/// How to find the node that a series is about.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct NodeRule {
    /// Of the series.
    pub label: Option<String>,
    /// Its first group, or else its whole match, is taken from that label's value.
    pattern: Option<String>,
    /// A label of the node to find that in, in place of its name.
    pub node_label: Option<String>,
}

/// What to make of several series for one node.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Combine {
    #[default]
    Max,
    Min,
    Mean,
    Sum,
}

/// One metric's entry, checked and ready to run.
pub(super) struct Query {
    pub metric: String,
    pub text: String,
    pub rule: NodeRule,
    pub pattern: Option<Regex>,
    pub combine: Combine,
    pub outline: Outline,
    pub window: Option<Span>,
    /// Of one series. A preset keeps its own, whichever metric it fills.
    pub bounds: Bounds,
}

impl Query {
    /// The labels of a series that may name its node.
    pub fn node_labels(&self) -> Vec<&str> {
        match &self.rule.label {
            Some(label) => vec![label],
            None => USUAL_LABELS.to_vec(),
        }
    }
}

impl Prometheus {
    /// From a URL, or from the name of a file.
    pub fn new(given: &str) -> Result<Self, String> {
        let mut settings = if given.contains("://") {
            Self { url: given.to_owned(), ..Self::default() }
        } else {
            Self::read(Path::new(given)).map_err(|error| error.to_string())?
        };
        let url = &settings.url;
        if !(url.starts_with("http://") || url.starts_with("https://")) || url.contains(['@', '?'])
        {
            return Err("Prometheus' url is such as http://prometheus:9090, with no password or query in it".into());
        }
        if settings.every.is_some_and(|every| every.ms() < 1000) {
            return Err("Prometheus is asked at most once a second; raise every".into());
        }
        if settings.metrics.is_empty() {
            let written =
                |preset: &str| Written { preset: Some(preset.to_owned()), ..Written::default() };
            settings.metrics = READY_MADE
                .into_iter()
                .map(|(preset, metric)| (metric.to_owned(), written(preset)))
                .collect();
        }
        billet_engine::limits::at_most(settings.metrics.len(), METRICS, "metrics from Prometheus")?;
        Ok(settings)
    }

    /// Files that it names are relative to it.
    fn read(path: &Path) -> Result<Self, billet_formats::ReadError> {
        let mut settings: Self = Document::parse(&Source::open(path)?)?.read()?;
        for named in [&mut settings.token_file, &mut settings.password_file, &mut settings.ca_cert]
            .into_iter()
            .flatten()
        {
            *named = path.with_file_name("").join(&named);
        }
        Ok(settings)
    }

    pub(super) fn queries(&self) -> Result<Vec<Query>, String> {
        let query = |metric: &String, written: &Written| {
            check_name("its name", metric)?;
            let text = match (&written.query, &written.preset) {
                (Some(query), None) => query.clone(),
                (None, Some(preset)) => ready_made(preset)?,
                _ => return Err("it needs either a query or a preset".to_owned()),
            };
            let rule = written.node.as_ref().unwrap_or(&self.node).clone();
            let pattern = rule
                .pattern
                .as_deref()
                .map(Regex::new)
                .transpose()
                .map_err(|error| error.to_string())?;
            let outline = Outline::of(&text);
            let preset =
                READY_MADE.iter().find(|(name, _)| written.preset.as_deref() == Some(name));
            Ok(Query {
                metric: metric.clone(),
                text,
                rule,
                pattern,
                combine: written.combine,
                window: written.window.or(outline.window),
                outline,
                bounds: Bounds::of(preset.map_or(metric.as_str(), |&(_, filled)| filled)),
            })
        };
        let all = self.metrics.iter();
        all.map(|(metric, written)| {
            query(metric, written)
                .map_err(|cause| format!("metric {metric:?} from Prometheus: {cause}"))
        })
        .collect()
    }
}

impl Combine {
    pub fn of(self, values: &[f64]) -> f64 {
        let all = values.iter().copied();
        match self {
            Self::Max => all.fold(f64::MIN, f64::max),
            Self::Min => all.fold(f64::MAX, f64::min),
            Self::Mean => all.sum::<f64>() / values.len() as f64,
            Self::Sum => all.sum(),
        }
    }
}
