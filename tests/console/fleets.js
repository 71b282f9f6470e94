// The fleets, policies and tokens that several tests start from.

export function node(name, zone, load, temp, rest = {}) {
  return {
    name,
    capacity: { cpu: 4 },
    labels: { zone },
    metrics: { cpu_load: load, temp },
    ...rest,
  };
}

/** `load` prefers idle, and `thermal` prefers cold. With equal weights idle wins by 20 points. */
export const SMALL = {
  fleet: {
    nodes: [
      node("cold", "a", 60, 40),
      node("idle", "b", 10, 70),
      node("off", "b", 0, 20, { eligible: false }),
    ],
  },
  policy: { scorers: [{ plugin: "load" }, { plugin: "thermal" }] },
};

/** A policy under which cold wins. */
export const PREFERS_COLD = { scorers: [{ plugin: "thermal", weight: 2 }] };

/** Three mirrored machines that all run on one node. */
export const LOPSIDED = {
  nodes: ["a", "b", "c"].map((name) => ({
    name,
    capacity: { cpu: 16, memory: "64Gi", disk: "1Ti" },
  })),
  workloads: [
    {
      name: "vm",
      count: 3,
      requests: { cpu: 4, memory: "16Gi", disk: "200Gi" },
      standby: { holds: ["disk"], reserves: ["memory"] },
    },
  ],
  allocations: [0, 1, 2].map((replica) => ({ workload: "vm", replica, node: "a", standby: "b" })),
};

export function token(name, roles, rest = {}) {
  return { name, roles, token: `the-secret-of-${name}`, ...rest };
}

export const ADMIN = token("oncall", ["admin"]);
export const READER = token("guest", ["read"]);
