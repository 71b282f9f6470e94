//! When each node was last heard from. It is not stored: a restart or a new writer gives every node
//! a fresh start.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use billet_engine::spec::Status;

use crate::base::lock;
use crate::state::State;

/// Tracks heartbeats, and judges which nodes are silent.
pub struct Heartbeats {
    /// With none, nobody is marked down.
    pub timeout: Option<Duration>,
    max_silent_percent: u8,
    watch: Mutex<Watch>,
    holding_off: AtomicBool,
}

/// The part of [`Heartbeats`] that is under its lock.
struct Watch {
    nodes: HashMap<String, Silence>,
    /// Until then, the replicas on silent nodes stay where they are.
    hold_until: Instant,
}

/// How long a node has been quiet.
#[derive(Clone, Copy)]
struct Silence {
    since: Instant,
    /// False if `since` is only when this server began to watch the node.
    follows_heartbeat: bool,
}

/// The nodes whose status is to change.
#[derive(Default)]
pub struct Sweep {
    pub fell_silent: Vec<String>,
    pub came_back: Vec<String>,
    /// How soon another node falls silent, unless it is heard from.
    pub next_silence: Option<Duration>,
}

impl Heartbeats {
    pub fn new(timeout: Option<Duration>, max_silent_percent: u8) -> Self {
        let watch = Mutex::new(Watch { nodes: HashMap::new(), hold_until: Instant::now() });
        let heartbeats =
            Self { timeout, max_silent_percent, watch, holding_off: AtomicBool::default() };
        heartbeats.start_over();
        heartbeats
    }

    /// Nodes that were silent before get one more chance.
    pub fn start_over(&self) {
        let hold_until = Instant::now() + self.timeout.unwrap_or_default();
        *lock(&self.watch) = Watch { nodes: HashMap::new(), hold_until };
        self.holding_off.store(self.timeout.is_some(), Ordering::Relaxed);
    }

    pub fn heard(&self, nodes: impl Iterator<Item = String>) {
        let now = Instant::now();
        lock(&self.watch)
            .nodes
            .extend(nodes.map(|node| (node, Silence { since: now, follows_heartbeat: true })));
    }

    /// Whether the replicas on silent nodes are being left where they are.
    pub fn is_holding_off(&self) -> bool {
        self.holding_off.load(Ordering::Relaxed)
    }

    /// Finds the nodes that have fallen silent or come back, and decides whether to hold off.
    pub fn sweep(&self, state: &State) -> Sweep {
        let mut watch = lock(&self.watch);
        let now = Instant::now();
        let mut sweep = Sweep::default();
        if watch.nodes.len() > state.fleet.node_count() {
            watch.nodes.retain(|node, _| state.nodes.contains_key(node.as_str()));
        }
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let is_back = |node: &&_| {
            watch
                .nodes
                .get::<str>(node)
                .is_some_and(|silence| silence.follows_heartbeat && now - silence.since < timeout)
        };
        sweep.came_back =
            state.silenced.keys().map(|node| &**node).filter(is_back).map(str::to_owned).collect();
        if self.timeout.is_none() {
            return sweep;
        }

        let mut troubled = 0;
        let mut watched = 0;
        for node in state.fleet.node_names() {
            let is_silenced = state.silenced.contains_key(node);
            let is_watched = is_silenced || state.fleet.node_status(node) != Some(Status::Down);
            let since = match watch.nodes.get(node) {
                Some(silence) if is_watched => silence.since,
                _ => {
                    watch
                        .nodes
                        .insert(node.to_owned(), Silence { since: now, follows_heartbeat: false });
                    continue;
                }
            };
            let quiet = now - since;
            if quiet >= timeout && !is_silenced {
                sweep.fell_silent.push(node.to_owned());
            }
            if let Some(left) = timeout.checked_sub(quiet) {
                sweep.next_silence = Some(left.min(sweep.next_silence.unwrap_or(left)));
            }
            // Nodes that stop together time out one after another, so the late ones count already.
            // One that was emptied long ago says nothing about today.
            let is_relevant =
                quiet < timeout * 10 || state.fleet.allocations_on(node).next().is_some();
            watched += usize::from(is_relevant);
            troubled += usize::from(quiet > timeout / 2 && is_relevant);
        }
        if troubled > 1 && troubled * 100 > watched * usize::from(self.max_silent_percent) {
            // They will not all come back at the same moment either.
            watch.hold_until = now + timeout;
        }
        let holding_off = now < watch.hold_until;
        if holding_off && !self.holding_off.load(Ordering::Relaxed) {
            tracing::warn!(
                troubled,
                "many nodes are silent at once, so their replicas stay where they are"
            );
        }
        self.holding_off.store(holding_off, Ordering::Relaxed);
        sweep
    }
}
