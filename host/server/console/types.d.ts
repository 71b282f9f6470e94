// The parts of the API's replies that the console reads. /openapi.json has the whole of them.

type Child = Node | string | number | false | null | undefined | Child[];

/** A page is built once. `refresh` then brings it up to date, again and again. */
interface Page { title: string; body: Child; refresh: () => Promise<void> }

interface Score { scorer: string; score: number | null; counted_as?: number; weight: number; points: number; reason: string }
interface Candidate { node: string; total: number; scores: Score[] }
interface Rejection { reason: string; count: number; nodes: string[] }
interface PolicyId { name: string; version?: number }
interface Placement {
  workload: string; replica: number; node: string; standby?: string; reason: string; total: number; feasible: number;
  candidates: Candidate[]; rejected: Rejection[]; skipped?: string[]; preempted?: { workload: string; replica: number }[];
}
interface Decision extends Placement { id: string; at: string; by: string; policy: PolicyId }
interface Unplaced { workload: string; replica: number; reason: string; rejected: Rejection[] }
interface Answer {
  placements: Placement[]; unplaced: Unplaced[]; workloads: { name: string; summary: string }[];
  faults: { scorer: string; error: string }[]; warnings: string[];
}
interface Why {
  node: string; outcome: "won" | "lost" | "refused" | "failed"; winner: string | null; feasible: number; rank: number | null;
  candidate: Candidate | null; rival: Candidate | null; margin: number | null; refusals: { reason: string }[];
  weight_change: { scorer: string; from: number; to: number } | null; note?: string;
}

interface Cell { node: string; group?: string; value: number | null; status: string; eligible: boolean; replicas: number }
interface HeatMap { cells: Cell[]; labels: string[]; metrics: string[]; next?: string }
interface FleetStatus {
  nodes: Record<"ready" | "draining" | "down" | "ineligible", number>;
  replicas: Record<"placed" | "pending" | "migrating", number>;
  workloads: number; paused: boolean; holding_off: boolean;
  utilisation: Record<string, { share: number }>; balance: Record<string, number>;
}
interface FleetNode {
  status: string; eligible: boolean; silent: boolean; warnings?: string[];
  used: Record<string, string | number>; free: Record<string, string | number>; labels?: Record<string, string>;
  metrics?: Record<string, number>; metrics_at?: string | Record<string, string>;
  taints?: { key: string; value?: string; effect: string }[];
}
interface Workload {
  name: string; status: string; summary: string; requests?: Record<string, string | number>; queue?: string;
  waits_for?: "quota" | "turn" | "room" | "rule"; position?: number; expected_start?: string; [field: string]: unknown;
}
interface Allocation { workload: string; replica: number; node: string; standby?: string; migrating_from?: string; placed_at?: string }

interface ScorerSpec { plugin: string; name?: string; weight: number }
interface PolicySpec { scorers: ScorerSpec[]; order?: ScorerSpec[] }
interface Pinned { policy: PolicySpec; plugins: Record<string, string>; at: string; by: string }
interface Version extends Pinned { version: number; how: string; previous: number | null }
interface Health {
  scorer: string; calls: number; mean_us: number; mean_fuel: number; faults: number; last_fault: string | null; suspended: boolean;
}
interface Policy extends Version { name: string; health: Health[]; shadow_digest: string | null; file: { last_error: string | null } | null }
interface Choice { node: string | null; reason: string | null }
interface Outcomes { workloads: number; from: Record<string, number>; to: Record<string, number> }
interface ShadowReport {
  shadow: Pinned; since: string; decisions: number; disagreement_rate: number; newly_unplaced: number; newly_placed: number; dropped: number;
  live_mean_us: number; shadow_mean_us: number; scorers: Health[]; outcomes?: Outcomes;
  examples: { workload: string; replica: number; from: Choice; to: Choice }[];
}
