// One node: what it has, how it is, and what runs on it.

import { get, path } from "./api.js";
import { recentDecisions, loadRecentDecisions } from "./decisions.js";
import { h } from "./dom.js";
import { labelLinks } from "./filters.js";
import { figure } from "./format.js";
import { drainProgress, maintenanceButtons } from "./maintenance.js";
import {
  card,
  caveats,
  faint,
  notice,
  pageTitle,
  relativeTime,
  split,
  standing,
  statusTag,
  tag,
} from "./parts.js";
import { loadReplicas, replicaTable } from "./replicas.js";
import { table } from "./table.js";

const MOST_PROFILES = 20;

/**
 * @typedef {object} NodeDetails
 * @property {FleetNode} node
 * @property {Condition} condition
 * @property {Allocations} replicas
 * @property {Decisions} decisions
 * @property {Profile[]} profiles
 */

/**
 * @param {string} name
 * @returns {Page<NodeDetails>}
 */
export function nodePage(name) {
  async function load() {
    // The node is asked for first, so that a wrong name gets the answer that suggests a right one.
    const node = await get(path`nodes/${name}`);
    const [condition, replicas, decisions, { profiles }] = await Promise.all([
      get(path`nodes/${name}/condition`),
      loadReplicas({ node: name }),
      loadRecentDecisions({ node: name }),
      get("profiles", { node: name, limit: MOST_PROFILES }),
    ]);
    return { node, condition, replicas, decisions, profiles };
  }
  return { title: name, load, view };
}

/** @param {NodeDetails} details */
function view({ node, condition, replicas, decisions, profiles }) {
  const tags = [standing(node).map(statusTag), node.silent ? tag("no heartbeat", "bad") : null];
  return [
    pageTitle(node.name, tags, maintenanceButtons(node)),
    caveats(node),
    condition.drain ? drainProgress(condition.drain) : null,
    split(
      [
        card("Replicas", replicaTable(replicas, node.name)),
        recentDecisions(decisions, { node: node.name }),
        card("What Billet has learned", profileTable(profiles)),
      ],
      [
        card("Metrics", metricTable(node, condition)),
        card("Resources", resourceTable(node)),
        card("Labels", labels(node)),
      ],
    ),
  ];
}

/**
 * @param {FleetNode} node
 * @param {Condition} condition
 */
function metricTable({ metrics = {}, metrics_at: sampledAt }, { stale_metrics: stale }) {
  /** @param {string} metric */
  function value(metric) {
    const text = figure(metrics[metric], 1);
    return stale.includes(metric)
      ? [tag("stale", "warn"), " ", h("div", { class: "faint" }, text)]
      : text;
  }
  /** @param {string} metric */
  function age(metric) {
    return relativeTime(typeof sampledAt === "object" ? sampledAt[metric] : sampledAt);
  }
  return [
    table(Object.keys(metrics), {
      key: (metric) => metric,
      columns: [
        { title: "Metric", cell: (metric) => h("div", { class: "long" }, metric) },
        { title: "Value", isFigure: true, cell: value },
        { title: "Sampled", isFigure: true, cell: age },
      ],
      otherwise: "None has been reported.",
    }),
    stale.length > 0
      ? notice("warn", "The default policy counts a stale reading as unknown.")
      : null,
  ];
}

/** @param {FleetNode} node */
function resourceTable({ used, free }) {
  return table(Object.keys(used), {
    key: (resource) => resource,
    columns: [
      { title: "Resource", cell: (resource) => h("div", { class: "long" }, resource) },
      { title: "Used", isFigure: true, cell: (resource) => used[resource] },
      { title: "Free", isFigure: true, cell: (resource) => free[resource] },
    ],
    otherwise: "It declares none.",
  });
}

/** @param {FleetNode} node */
function labels({ labels = {}, taints = [] }) {
  return [
    Object.keys(labels).length > 0 ? labelLinks("nodes", labels) : faint("It has none."),
    taints.map(({ key, value, effect }) => {
      return notice("warn", `Taint ${value ? `${key}=${value}` : key}:${effect}`);
    }),
  ];
}

/** @param {Profile[]} profiles */
function profileTable(profiles) {
  return table(profiles, {
    key: (profile) => profile.workload ?? "",
    columns: [
      { title: "Class", cell: (profile) => profile.workload ?? faint("any") },
      { title: "Thermal impact", isFigure: true, cell: (profile) => figure(profile.thermal) },
      { title: "Instability", isFigure: true, cell: (profile) => figure(profile.instability) },
      {
        title: "Performance",
        isFigure: true,
        isMinor: true,
        cell: (profile) => figure(profile.performance, 2),
      },
      {
        title: "Runs",
        isFigure: true,
        isMinor: true,
        cell: (profile) => figure(profile.samples, 1),
      },
    ],
    otherwise: "Nothing yet. It learns from the outcomes that agents report.",
  });
}
