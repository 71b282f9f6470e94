//! Every bound on what the engine accepts. `docs/reference/limits.md` lists them for users.

pub const NODES: usize = 1_000_000;
pub const WORKLOADS: usize = 2_000_000;
pub const REPLICAS_PER_WORKLOAD: u32 = 100_000;
pub const REPLICAS: usize = 5_000_000;
/// Resources, labels, sets or metrics on one node or workload.
pub const KEYS: usize = 1024;
pub const DEVICES_PER_NODE: u32 = 1024;
pub const NAME_BYTES: usize = 512;
/// Constraints, affinities, tolerations, spreads or anti-affinities on one workload; taints on one
/// node.
pub const RULES: usize = 100;
pub const ANY_OF_DEPTH: usize = 4;
pub const PATTERN_BYTES: usize = 1024;
pub const AFFINITY_WEIGHT: f64 = 1000.0;

pub const QUEUES: usize = 1000;
pub const QUEUE_DEPTH: usize = 8;
pub const LEAST_QUEUE_WEIGHT: f64 = 0.001;

pub const LINKS: usize = 1_000_000;
/// Anchors above one workload.
pub const COLOCATION_DEPTH: usize = 16;
/// Levels under one workload's `within`.
pub const WITHIN_LEVELS: usize = 8;
/// Domains of one level that a workload or gang is placed in on trial.
pub const DOMAINS_TRIED: usize = 32;
/// The trials end once this many domains have held it, or once they have placed this many replicas.
pub const DOMAINS_COMPARED: usize = 8;
pub const TRIAL_REPLICAS: usize = 512;
/// Nodes that a new lockstep group is grown from, and the rows that the whole search may read.
pub const LOCKSTEP_STARTS: usize = 8;
pub const LOCKSTEP_ROWS: usize = 2_000_000;
/// Pairs of a class and a node that are remembered. Past it, the one heard of longest ago goes.
pub const LEARNED_PAIRS: usize = 200_000;
/// Unless its policy says otherwise, a workload or gang reserves no room while this many ahead of
/// it do.
pub const RESERVATIONS: u32 = 8;
pub const MOST_RESERVATIONS: u32 = 64;
/// Starts are forecast for this many workloads or gangs, from the front of the line.
pub const FORECAST_DEPTH: usize = 500;
/// Sets of victims that are tried on one node, in search of a smaller one than the greedy choice.
pub const VICTIM_SETS: usize = 2000;
/// Decisions that one search for a tighter drain may take back.
pub const REPACK_DECISIONS: usize = 1000;

pub const MOVES_PER_PLAN: usize = 100_000;
/// For the objectives that go on while any move is worthwhile, unless the goal has its own limit.
pub const USUAL_MOVES_PER_PLAN: usize = 10_000;
/// Moves that a policy with `make_room` starts for one workload or gang.
pub const MOVES_TO_MAKE_ROOM: usize = 64;
/// Pending replicas that one plan makes room for.
pub const REPLICAS_TO_MAKE_ROOM: usize = 1_000;
/// A count of how many more replicas fit stops here.
pub const REPLICAS_COUNTED: usize = 1_000_000;
/// A replica is not moved back to the last nodes that the rebalancer took it from.
pub const MOVES_REMEMBERED: usize = 8;
pub const MOVES_REMEMBERED_FOR: crate::base::Span = crate::base::Span::from_seconds(7 * 86_400);
/// A replica that must move tries the nodes of its last failed moves after all others.
pub const FAILED_MOVES_REMEMBERED: usize = 32;

/// Request shapes in the mix that scorers are shown.
pub const MIX_SHAPES: usize = 128;

/// Each scorer keeps its scores for this many kinds of request, within this many bytes.
pub const KEPT_SHAPES: usize = 256;
pub const KEPT_SCORE_BYTES: usize = 48 << 20;

pub const SCORERS: usize = 64;
/// Waiting workloads in one call to an `order` scorer. More are sent in several calls.
pub const ORDER_ROWS: usize = 8192;
pub const INPUTS_PER_SCORER: usize = 128;
/// With [`SCORE`] and [`SCORERS`], this keeps every total finite.
pub const WEIGHT: f64 = 1e6;
pub const SCORE: f64 = 1e15;

pub const NODES_PER_REJECTION: usize = 10;
/// Reasons are repeated for every replica, so they are cut.
pub const REASON_BYTES: usize = 512;
/// Of one workload's unplaced replicas, this many repeat the same `rejected`.
pub const UNPLACED_IN_FULL: usize = 100;
/// In a decision that is stored.
pub const CANDIDATES_KEPT: usize = 10;
/// Longer text from a plugin is cut.
pub const PLUGIN_TEXT_BYTES: usize = 1024;
/// Different faults kept in one answer, for each scorer.
pub const FAULTS_PER_SCORER: usize = 10;
/// A scorer that runs into a sandbox limit this many times in a row sits out the rest of the pass.
pub const EXHAUSTIONS: u32 = 3;

/// Refuses `count` things if there may only be `limit`.
pub fn at_most(count: usize, limit: usize, things: &str) -> Result<(), String> {
    if count > limit {
        return Err(format!("{count} {things} is over the limit of {limit}"));
    }
    Ok(())
}
