//! When nodes fail, and when they are back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::str::FromStr;

use billet_engine::wording::suggestion;
use billet_engine::{Fleet, Span};
use fastrand::Rng;

use crate::Error;

#[derive(Clone, Debug)]
pub struct Outage {
    node: String,
    /// Since the first arrival.
    at: Span,
    /// For good, if left out.
    lasts: Option<Span>,
}

pub struct Outages {
    pub planned: Vec<Outage>,
    /// Of each node, between failures that come at random.
    pub mean_uptime: Option<Span>,
    pub repair: Span,
}

impl FromStr for Outage {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (node, times) =
            text.rsplit_once('@').ok_or("write NODE@TIME, or NODE@TIME+DURATION")?;
        let (at, lasts) = times.split_once('+').map_or((times, None), |(at, it)| (at, Some(it)));
        Ok(Self {
            node: node.to_owned(),
            at: at.parse()?,
            lasts: lasts.map(str::parse).transpose()?,
        })
    }
}

impl Outages {
    pub(crate) fn check(&self, fleet: &Fleet) -> Result<(), Error> {
        match self.planned.iter().find(|it| fleet.node_status(&it.node).is_none()) {
            Some(Outage { node, .. }) => {
                let hint = suggestion(node, fleet.node_names());
                Err(Error::Usage(format!("there is no node named {node:?} to fail{hint}")))
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Repair,
    /// With how long it lasts.
    Planned(Option<i64>),
    Random,
}

/// One run's outages. Each node draws from its own stream, so every policy meets the same ones.
pub(crate) struct Calendar<'a> {
    outages: &'a Outages,
    turns: BinaryHeap<Reverse<(i64, Turn, usize)>>,
    streams: Vec<Rng>,
    /// By node, since outages may overlap.
    under_way: Vec<u32>,
    repairs: usize,
}

impl<'a> Calendar<'a> {
    /// `nodes` is in order. `from_ms` is the first arrival.
    pub fn new(outages: &'a Outages, nodes: &[String], from_ms: i64, rng: &mut Rng) -> Self {
        let planned = outages.planned.iter().filter_map(|it| {
            let node = nodes.binary_search(&it.node).ok()?;
            Some(Reverse((from_ms + it.at.ms(), Turn::Planned(it.lasts.map(Span::ms)), node)))
        });
        let mut calendar = Self {
            outages,
            turns: planned.collect(),
            streams: nodes.iter().map(|_| rng.fork()).collect(),
            under_way: vec![0; nodes.len()],
            repairs: 0,
        };
        (0..nodes.len()).for_each(|node| calendar.draw(node, from_ms));
        calendar
    }

    fn draw(&mut self, node: usize, from_ms: i64) {
        if let Some(mean) = self.outages.mean_uptime {
            let uptime = -libm::log(1.0 - self.streams[node].f64()) * mean.ms() as f64;
            self.turns.push(Reverse((from_ms + 1 + uptime as i64, Turn::Random, node)));
        }
    }

    pub fn next_ms(&self) -> Option<i64> {
        self.turns.peek().map(|it| it.0.0)
    }

    pub fn awaits_repair(&self) -> bool {
        self.repairs > 0
    }

    /// A node that has had a turn by `now_ms`, and whether it is then down.
    pub fn due(&mut self, now_ms: i64) -> Option<(usize, bool)> {
        self.next_ms().filter(|&at| at <= now_ms)?;
        let Reverse((at, turn, node)) = self.turns.pop()?;
        let lasts = match turn {
            Turn::Repair => {
                self.repairs -= 1;
                self.under_way[node] -= 1;
                return Some((node, self.under_way[node] > 0));
            }
            Turn::Planned(lasts) => lasts,
            Turn::Random => {
                self.draw(node, at + self.outages.repair.ms());
                Some(self.outages.repair.ms())
            }
        };
        self.under_way[node] += 1;
        self.repairs += usize::from(lasts.is_some());
        self.turns.extend(lasts.map(|lasts| Reverse((at + lasts, Turn::Repair, node))));
        Some((node, true))
    }
}
