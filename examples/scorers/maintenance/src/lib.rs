//! Keeps jobs from running into a node's weekly maintenance.
//!
//! Label a node with the start of its window, in UTC: `maintenance: sun 02:00`.

use billet_sdk::{Node, Number, Scorer, Setup, Text, UNKNOWN, VETO, rounded};

const HOUR: f64 = 3600.0;
const WEEK: f64 = 7.0 * 24.0 * HOUR;
/// Unix time began on a Thursday.
const DAYS: [&str; 7] = ["thu", "fri", "sat", "sun", "mon", "tue", "wed"];

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// How long a window lasts.
    window_hours: f64,
    /// A job that ends this long before the window scores 100.
    margin_hours: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { window_hours: 4.0, margin_hours: 24.0 }
    }
}

pub struct Maintenance {
    config: Config,
    window: Text,
    duration: Number,
    now: Number,
}

enum Outlook {
    NoWindow,
    BadLabel,
    InWindow,
    /// Hours from the job's end to the window. A job of unknown length is taken to end now.
    Slack(f64),
}

/// Seconds into the week.
fn parse(label: &str) -> Option<f64> {
    let (day, time) = label.split_once(' ')?;
    let (hour, minute) = time.split_once(':')?;
    let day = DAYS.iter().position(|known| day.eq_ignore_ascii_case(known))?;
    let hour = hour.parse::<u8>().ok().filter(|&hour| hour < 24)?;
    let minute = minute.parse::<u8>().ok().filter(|&minute| minute < 60)?;
    Some((day as f64 * 24.0 + f64::from(hour)) * HOUR + f64::from(minute) * 60.0)
}

impl Maintenance {
    fn outlook(&self, node: &Node) -> Outlook {
        let Some(label) = node.text(self.window) else { return Outlook::NoWindow };
        let Some(start) = parse(label) else { return Outlook::BadLabel };
        let since = (node[self.now] - start).rem_euclid(WEEK);
        if since < self.config.window_hours * HOUR {
            return Outlook::InWindow;
        }
        Outlook::Slack((WEEK - since - node[self.duration].max(0.0)) / HOUR)
    }
}

impl Scorer for Maintenance {
    const NAME: &str = "maintenance";
    const DESCRIPTION: &str = "Keeps jobs from running into a node's weekly maintenance";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        if config.margin_hours <= 0.0 {
            return Err("margin_hours must be above 0".into());
        }
        setup.range(0.0, 100.0).may_veto();
        Ok(Self {
            config,
            window: setup.text("node.label.maintenance"),
            duration: setup.number("workload.duration"),
            now: setup.number("fleet.now"),
        })
    }

    fn score(&self, node: &Node) -> f64 {
        match self.outlook(node) {
            Outlook::NoWindow => 100.0,
            Outlook::BadLabel => UNKNOWN,
            Outlook::InWindow | Outlook::Slack(..0.0) => VETO,
            Outlook::Slack(hours) => (100.0 * hours / self.config.margin_hours).min(100.0),
        }
    }

    fn explain(&self, node: &Node) -> String {
        match self.outlook(node) {
            Outlook::NoWindow => "no maintenance window".into(),
            Outlook::BadLabel => "its maintenance label is not like \"sun 02:00\"".into(),
            Outlook::InWindow => "under maintenance now".into(),
            Outlook::Slack(hours @ ..0.0) => {
                format!("would run {} h into maintenance", rounded(-hours))
            }
            Outlook::Slack(hours) => format!("{} h to spare before maintenance", rounded(hours)),
        }
    }
}

billet_sdk::export!(Maintenance);
