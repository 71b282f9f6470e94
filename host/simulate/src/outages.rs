//! When nodes fail, and when they are back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::str::FromStr;

use billet_engine::wording::suggestion;
use billet_engine::{Fleet, Span};
use fastrand::Rng;

use crate::Error;

/// A planned failure of one node, written `NODE@TIME` or `NODE@TIME+DURATION`.
#[derive(Clone, Debug)]
pub struct Outage {
    node: String,
    /// When it starts, counted from the first arrival.
    at: Span,
    /// How long the node is down. With `None`, it never comes back.
    lasts: Option<Span>,
}

/// The failures that a replay injects.
pub struct Outages {
    pub planned: Vec<Outage>,
    /// Each node's mean time between random failures.
    pub mean_uptime: Option<Span>,
    /// How long a random failure lasts.
    pub repair: Span,
}

impl FromStr for Outage {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (node, times) =
            text.rsplit_once('@').ok_or("write NODE@TIME, or NODE@TIME+DURATION")?;
        let (at, lasts) = match times.split_once('+') {
            Some((at, lasts)) => (at, Some(lasts)),
            None => (times, None),
        };
        Ok(Self {
            node: node.to_owned(),
            at: at.parse()?,
            lasts: lasts.map(str::parse).transpose()?,
        })
    }
}

impl Outages {
    pub(crate) fn check(&self, fleet: &Fleet) -> Result<(), Error> {
        match self.planned.iter().find(|outage| fleet.node_status(&outage.node).is_none()) {
            Some(Outage { node, .. }) => {
                let hint = suggestion(node, fleet.node_names());
                Err(Error::Usage(format!("there is no node named {node:?} to fail{hint}")))
            }
            None => Ok(()),
        }
    }
}

/// What happens to a node. Events at one instant are handled in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Repair,
    /// A planned failure, with how many milliseconds it lasts.
    Planned(Option<i64>),
    Random,
}

/// One run's outages. Each node draws from its own stream, so every policy meets the same ones.
pub(crate) struct OutageSchedule<'a> {
    outages: &'a Outages,
    /// The time, event and node of what is to come, soonest first.
    events: BinaryHeap<Reverse<(i64, Event, usize)>>,
    streams: Vec<Rng>,
    /// For each node, how many outages are in progress, since they may overlap.
    under_way: Vec<u32>,
    repairs: usize,
}

impl<'a> OutageSchedule<'a> {
    /// `nodes` must be sorted. `from_ms` is the first arrival.
    pub fn new(outages: &'a Outages, nodes: &[String], from_ms: i64, rng: &mut Rng) -> Self {
        let planned = outages.planned.iter().filter_map(|outage| {
            let node = nodes.binary_search(&outage.node).ok()?;
            Some(Reverse((
                from_ms + outage.at.ms(),
                Event::Planned(outage.lasts.map(Span::ms)),
                node,
            )))
        });
        let mut schedule = Self {
            outages,
            events: planned.collect(),
            streams: nodes.iter().map(|_| rng.fork()).collect(),
            under_way: vec![0; nodes.len()],
            repairs: 0,
        };
        for node in 0..nodes.len() {
            schedule.draw(node, from_ms);
        }
        schedule
    }

    /// Schedules the node's next random failure.
    fn draw(&mut self, node: usize, from_ms: i64) {
        if let Some(mean) = self.outages.mean_uptime {
            let uptime = -libm::log(1.0 - self.streams[node].f64()) * mean.ms() as f64;
            self.events.push(Reverse((from_ms + 1 + uptime as i64, Event::Random, node)));
        }
    }

    pub fn next_ms(&self) -> Option<i64> {
        self.events.peek().map(|&Reverse((at_ms, _, _))| at_ms)
    }

    pub fn awaits_repair(&self) -> bool {
        self.repairs > 0
    }

    /// Takes the next event that is due by `now_ms`. Returns its node, and whether that node is
    /// then down.
    pub fn due(&mut self, now_ms: i64) -> Option<(usize, bool)> {
        if self.next_ms()? > now_ms {
            return None;
        }
        let Reverse((at, event, node)) = self.events.pop()?;
        let lasts = match event {
            Event::Repair => {
                self.repairs -= 1;
                self.under_way[node] -= 1;
                return Some((node, self.under_way[node] > 0));
            }
            Event::Planned(lasts) => lasts,
            Event::Random => {
                self.draw(node, at + self.outages.repair.ms());
                Some(self.outages.repair.ms())
            }
        };
        self.under_way[node] += 1;
        if let Some(lasts) = lasts {
            self.repairs += 1;
            self.events.push(Reverse((at + lasts, Event::Repair, node)));
        }
        Some((node, true))
    }
}
