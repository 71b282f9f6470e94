//! Finds out when the samples behind a query's result were scraped.
//!
//! Prometheus dates a result by the query, and answers from samples of up to five minutes before.
//! Only `timestamp()` of a bare selector tells a sample's own time, so that is asked apart.

use std::collections::BTreeMap;

use billet_engine::{Span, Timestamp};

use super::Owners;
use super::client::{Client, from_unix_seconds};
use super::settings::Query;

/// Of one query. Each costs a request in every poll.
const MOST_SELECTORS: usize = 4;
/// How often a range is looked into for a series that has stopped.
const STEPS: i64 = 8;
/// No lookback is this long, so a value from further back is no sample's time.
const OLDEST: Span = Span::from_seconds(7 * 86_400);

/// When one selector's series were last scraped.
#[derive(Default)]
struct Scraped<'a> {
    by_node: BTreeMap<&'a str, Timestamp>,
    /// Of any series. It stands in where only the query's own relabelling finds the node.
    latest: Option<Timestamp>,
}

/// Dates the samples behind one evaluation of a query.
pub struct Ages<'a> {
    pub client: &'a Client,
    pub query: &'a Query,
    pub owners: &'a Owners<'a>,
    pub evaluated_at: Timestamp,
}

impl<'a> Ages<'a> {
    /// Moves each node's time back to the last scrape of the series that has been quiet longest.
    pub fn backdate(&self, times: &mut BTreeMap<&'a str, Timestamp>) -> Result<(), String> {
        let outline = &self.query.outline;
        for selector in outline.selectors.iter().take(MOST_SELECTORS) {
            let mut scraped = Scraped::default();
            self.ask(&format!("timestamp({selector})"), &mut scraped)?;
            // A series that has stopped has no timestamp, but counts for as long as it is in range.
            if let Some(reach) = outline.reach
                && times.keys().any(|node| !scraped.by_node.contains_key(node))
            {
                let range = reach.ms();
                let step = (reach.ms() / STEPS).max(1);
                let last = format!("max_over_time(timestamp({selector})[{range}ms:{step}ms])");
                self.ask(&last, &mut scraped)?;
            }
            for (node, time) in times.iter_mut() {
                if let Some(at) = scraped.by_node.get(node).copied().or(scraped.latest) {
                    *time = at.min(*time);
                }
            }
        }
        Ok(())
    }

    fn ask(&self, timestamps: &str, scraped: &mut Scraped<'a>) -> Result<(), String> {
        let labels = self.query.node_labels().join(", ");
        let text = format!("max by ({labels}) ({timestamps})");
        for series in self.client.ask(&text, Some(self.evaluated_at))?.series {
            let Some(at) = series.value().map(from_unix_seconds) else { continue };
            if self.evaluated_at.since(at) > OLDEST {
                continue;
            }
            scraped.latest = scraped.latest.max(Some(at));
            if let Some(node) = self.owners.of_series(self.query, &series.labels) {
                let known = scraped.by_node.entry(node).or_insert(at);
                *known = at.max(*known);
            }
        }
        Ok(())
    }
}
