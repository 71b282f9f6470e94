//! −100 × the GPUs that the replica strands, for the mix of requests that the fleet gets.

mod mix;

use std::collections::BTreeMap;

use billet_sdk::{Batch, Node, Number, NumberList, Scorer, Setup, Text};
use mix::{Mix, Room};

const MOST_POINTS: f64 = 1e6;
/// For each GPU left free. It only breaks ties, in favour of the fullest node.
const TIE_POINTS: f64 = 0.01;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The kind of device to pack.
    device: String,
    /// What a device counts for that the node has too little CPU or memory left to feed.
    #[schemars(range(min = 0, max = 100))]
    starved: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { device: "gpu".to_owned(), starved: 1.0 }
    }
}

pub struct Fragmentation {
    config: Config,
    shares: NumberList,
    /// Of the device, of CPU and of memory.
    shapes: [NumberList; 3],
    suits: Text,
    devices: [NumberList; 2],
    /// Of CPU and of memory, as is the request.
    free: [Number; 2],
    request: [Number; 2],
}

impl Fragmentation {
    fn mix(&self, node: &Node) -> Mix {
        Mix::new(node.number_list(self.shares), self.shapes.map(|it| node.number_list(it)))
    }

    /// Before and after placing.
    fn rooms<'a>(&self, node: &Node<'a>) -> [Room<'a>; 2] {
        let suits = node.text(self.suits).unwrap_or_default().as_bytes();
        [0, 1].map(|placed| {
            let left = |at: usize| node[self.free[at]] - placed as f64 * node[self.request[at]];
            let devices = node.number_list(self.devices[placed]);
            Room { devices, cpu: left(0), memory: left(1), suits }
        })
    }

    fn points(&self, mix: &Mix, [before, after]: &[Room; 2]) -> f64 {
        let stranded = |room| mix.unusable(room) + self.config.starved * mix.starved(room);
        let points = 100.0 * (stranded(before) - stranded(after)) - TIE_POINTS * after.free();
        points.clamp(-MOST_POINTS, MOST_POINTS)
    }
}

impl Scorer for Fragmentation {
    const NAME: &str = "fragmentation";
    const DESCRIPTION: &str = "Leaves GPUs usable by the requests that the fleet usually gets";
    type Config = Config;

    fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
        if !(0.0..=100.0).contains(&config.starved) {
            return Err("starved must be from 0 to 100".to_owned());
        }
        setup.range(-MOST_POINTS, MOST_POINTS);
        let device = config.device.as_str();
        Ok(Self {
            shares: setup.number_list("fleet.mix.share"),
            shapes: [device, "cpu", "memory"]
                .map(|it| setup.number_list(&format!("fleet.mix.request.{it}"))),
            suits: setup.text("node.suits_mix"),
            devices: ["node.device_free", "pair.device_free_after"]
                .map(|it| setup.number_list(&format!("{it}.{device}"))),
            free: ["cpu", "memory"].map(|it| setup.number(&format!("node.free.{it}"))),
            request: ["cpu", "memory"].map(|it| setup.number(&format!("workload.request.{it}"))),
            config,
        })
    }

    fn score(&self, node: &Node) -> f64 {
        self.points(&self.mix(node), &self.rooms(node))
    }

    /// Most nodes of a fleet are alike, so each different state is scored once.
    fn score_all(&self, batch: &Batch) -> Vec<f64> {
        let (mix, known) = (std::cell::OnceCell::new(), std::cell::RefCell::new(BTreeMap::new()));
        batch.map(|node| {
            let (mix, rooms) = (mix.get_or_init(|| self.mix(node)), self.rooms(node));
            *known.borrow_mut().entry(rooms[0].key()).or_insert_with(|| self.points(mix, &rooms))
        })
    }

    fn explain(&self, node: &Node) -> String {
        let (mix, rooms, device) = (self.mix(node), self.rooms(node), &self.config.device);
        if rooms[0].devices.is_empty() {
            return format!("no {device} devices");
        }
        let shown = |of: &dyn Fn(&Room) -> f64| {
            let [before, after] = [0, 1].map(|at| (of(&rooms[at]) * 100.0).round() / 100.0 + 0.0);
            format!("{before} → {after}")
        };
        format!(
            "{device} free {}, unusable for the mix {}, short of cpu or memory {}",
            shown(&|it| it.free()),
            shown(&|it| mix.unusable(it)),
            shown(&|it| mix.starved(it))
        )
    }
}

billet_sdk::export!(Fragmentation);
