// The console's own shapes, and the parts of the API's replies that it reads.
// /openapi.json has the whole of those.

// Pages

type Attributes = Record<
  string,
  string | number | boolean | undefined | ((event: Event) => unknown)
>;

/** The description of an element. */
interface View {
  tag: string;
  attributes: Attributes;
  children: Child[];
}
type Child = View | string | number | null | undefined | Child[];
type Tone = "good" | "warn" | "bad" | "faint";
type Query = Record<string, string | number | boolean | null | undefined>;

/** `load` is called again and again, and `view` describes what it last gave. */
interface Page<Data> {
  title: string;
  load: () => Promise<Data>;
  view: (data: Data) => Child;
}

interface Identity {
  name: string;
  roles: string[];
  queues?: string[];
  tokens: boolean;
}

// Nodes

type Amounts = Record<string, string | number>;
type Balance = Record<string, number>;

interface Cell {
  node: string;
  group?: string;
  value: number | null;
  status: string;
  eligible: boolean;
  replicas: number;
}
interface HeatMap {
  cells: Cell[];
  labels: string[];
  metrics: string[];
  next?: string;
  total?: number;
}
interface FleetStatus {
  nodes: Record<"ready" | "draining" | "down" | "ineligible", number>;
  replicas: Record<"placed" | "pending" | "migrating", number>;
  workloads: number;
  paused: boolean;
  holding_off: boolean;
  utilisation: Record<string, { share: number }>;
  balance: Balance;
}
interface FleetNode {
  name: string;
  status: string;
  eligible: boolean;
  silent: boolean;
  replicas: number;
  standbys: number;
  warnings?: string[];
  used: Amounts;
  free: Amounts;
  labels?: Record<string, string>;
  metrics?: Record<string, number>;
  metrics_at?: string | Record<string, string>;
  taints?: { key: string; value?: string; effect: string }[];
}
interface Drain {
  left: number;
  migrating: number;
  obstacles: { workload?: string; reason: string }[];
}
interface Condition {
  stale_metrics: string[];
  drain?: Drain;
}
interface Profile {
  workload?: string;
  thermal: number;
  instability: number;
  performance: number;
  samples: number;
}

// Workloads and queues

interface Workload {
  name: string;
  status: string;
  summary: string;
  requests?: Amounts;
  labels?: Record<string, string>;
  queue?: string;
  priority?: number;
  policy?: string;
  class?: string;
  gang?: string;
  job?: string;
  colocate_with?: string;
  source?: string;
  waits_for?: "quota" | "turn" | "room" | "rule";
  wait_reason?: string;
  waiting_since?: string;
  position?: number;
  expected_start?: string;
  reservation?: string[];
}
interface Workloads {
  workloads: Workload[];
  next?: string;
  total: number;
}
interface Allocation {
  workload: string;
  replica: number;
  node: string;
  standby?: string;
  migrating_from?: string;
  placed_at?: string;
}
interface Allocations {
  allocations: Allocation[];
  next?: string;
}
interface Queue {
  name: string;
  parent?: string;
  weight?: number;
  guaranteed?: Amounts;
  limit?: Amounts;
  max_priority?: number;
  used: Amounts;
  share: number;
  fair_share: number;
  waiting: number;
  waiting_for: Amounts;
  waiting_since?: string;
  warnings?: string[];
}

// Decisions

interface Fault {
  scorer: string;
  error: string;
}
interface Score {
  scorer: string;
  score: number | null;
  counted_as?: number;
  weight: number;
  points: number;
  reason: string;
}
interface Candidate {
  node: string;
  total: number;
  scores: Score[];
}
interface Rejection {
  code: string;
  reason: string;
  count: number;
  nodes: string[];
}
interface PolicyId {
  name: string;
  version?: number;
}
interface Placement {
  workload: string;
  replica: number;
  node: string;
  standby?: string;
  migrating_from?: string;
  reason?: string;
  policy?: PolicyId;
  total: number;
  feasible: number;
  candidates: Candidate[];
  rejected: Rejection[];
  verdicts?: { node: string; refusals: { reason: string }[] }[];
  skipped?: string[];
  preempted?: { workload: string; replica: number }[];
  warnings?: string[];
}
interface Decision extends Placement {
  id: string;
  at: string;
  by: string;
}
interface Decisions {
  decisions: Decision[];
  next?: string;
}
interface Unplaced {
  workload: string;
  replica: number;
  reason: string;
  rejected: Rejection[];
}
interface Answer {
  placements: Placement[];
  unplaced: Unplaced[];
  workloads: { name: string; summary: string }[];
  faults: Fault[];
  warnings: string[];
}
interface Why {
  node: string;
  outcome: "won" | "lost" | "refused" | "failed";
  winner: string | null;
  feasible: number;
  rank: number | null;
  candidate: Candidate | null;
  rival: Candidate | null;
  margin: number | null;
  refusals: { reason: string }[];
  weight_change: { scorer: string; from: number; to: number } | null;
  note?: string;
  faults: Fault[];
}

// Policies

interface ScorerConfig {
  score?: string | null;
  veto?: string | null;
  [setting: string]: unknown;
}
interface ScorerSpec {
  plugin: string;
  name?: string;
  weight: number;
  config?: ScorerConfig;
  unknown?: string | number;
  kinds?: string[];
  sha256?: string;
}
interface PolicySpec {
  scorers: ScorerSpec[];
  order?: ScorerSpec[];
}
/** A policy with the digest of each scorer's component. */
interface Resolved {
  policy: PolicySpec;
  plugins: Record<string, string>;
}
interface Pinned extends Resolved {
  digest: string;
  at: string;
  by: string;
  extends?: string;
}
interface Version extends Pinned {
  version: number;
  how: string;
}
interface Health {
  scorer: string;
  calls: number;
  mean_us: number;
  mean_fuel: number;
  faults: number;
  last_fault: string | null;
  suspended: boolean;

  queries: { faults: number; last_fault: string | null };
}
interface FileStatus {
  source: string;
  last_error: string | null;
  wanted_digest: string | null;
}
interface Policy extends Version {
  name: string;
  health: Health[];
  shadow_digest: string | null;
  file: FileStatus | null;
}
interface Policies {
  policies: Policy[];
  refused_files: Record<string, FileStatus>;
}
interface Choice {
  node: string | null;
  reason: string | null;
  placement?: Placement | null;
}
interface Disagreement {
  workload: string;
  replica: number;
  from: Choice;
  to: Choice;
}
interface Outcomes {
  workloads: number;
  from: Record<string, number | null>;
  to: Record<string, number | null>;
}
interface ShadowReport {
  shadow: Pinned;
  since: string;
  decisions: number;
  disagreement_rate: number;
  newly_unplaced: number;
  newly_placed: number;
  dropped: number;
  live_mean_us: number;
  shadow_mean_us: number;
  scorers: Health[];
  outcomes?: Outcomes;
  examples: Disagreement[];
  warnings?: string[];
}

// Advice and plans

interface Finding {
  kind: string;
  summary: string;
  details: string[];
  nodes: string[];
  command: string;
  arguments: string[];
}
interface Advice {
  findings: Finding[];
  notes: string[];
  faults: Fault[];
  warnings: string[];
}
interface Move {
  step: number;
  workload: string;
  replica: number;
  from: string;
  to: string;
  standby_from?: string;
  standby_to?: string;
  score_before: number | null;
  score_after: number;
  reason?: string;
}
interface Plan {
  objective: string;
  moves: Move[];
  before: Balance;
  after: Balance;
  converged: boolean;
  started: number;
  queued: number;
  consolidation?: { nodes: { before: number; after: number }; watts: number };
  freed?: string[];
  room?: { workload: string; missing: number; reason?: string };
  stuck?: { workload: string; replica: number; node: string; reason: string; cause: string }[];
  faults: Fault[];
  warnings: string[];
}
interface QueuedMoves {
  moves: Move[];
  dropped?: string;
}
interface Automation {
  paused: boolean;
  holding_off: boolean;
}
