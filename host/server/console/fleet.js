// The fleet at a glance.

import { href, setting } from "./address.js";
import { get, getAll, Problem } from "./api.js";
import { automationNotices } from "./automation.js";
import { balanceFigure, balanceMeters } from "./balance.js";
import { h } from "./dom.js";
import { filterBar, results, searchFields } from "./filters.js";
import { counted, figure, percent } from "./format.js";
import { heatMap } from "./heatmap.js";
import { noNodes } from "./nodes.js";
import {
  card,
  cardWithControls,
  empty,
  faint,
  link,
  meters,
  pageTitle,
  split,
  tile,
  tiles,
} from "./parts.js";
import { labelMenu, metricMenu, readingsLoader } from "./readings.js";
import { pager } from "./table.js";
import { waitReason } from "./waiting.js";

/** About as many squares as a screen can tell apart. */
const MOST_NODES = 10_000;
const MOST_PENDING = 4;

/**
 * @typedef {object} Overview
 * @property {FleetStatus} status
 * @property {number} cordoned How many of the nodes whose status is ready are cordoned.
 * @property {Workloads} pending
 * @property {import("./readings.js").Readings | Problem} readings
 */

/** @returns {Page<Overview>} */
export function fleetPage() {
  const loadReadings = readingsLoader();
  const drawMap = heatMap();

  async function load() {
    const [status, pending, readings] = await Promise.all([
      get("status"),
      get("workloads", { pending: true, total: true, limit: MOST_PENDING }),
      loadReadings({ after: setting("after"), limit: MOST_NODES }),
    ]);
    return { status, pending, readings, cordoned: await countCordoned(status, readings) };
  }

  /** @param {Overview["readings"]} readings */
  function nodesCard(readings) {
    const menus =
      readings instanceof Problem
        ? null
        : [metricMenu("Colour by", readings), labelMenu("Group by", readings)];
    const map = results(readings, (found) => [
      found.cells.length > 0 ? drawMap(found) : empty(noNodes()),
      pager(found.next, `The next ${figure(MOST_NODES)} nodes`),
    ]);
    return cardWithControls("Nodes", menus, filterBar(searchFields()), map);
  }

  /** @param {Overview} overview */
  function view({ status, cordoned, pending, readings }) {
    return [
      pageTitle("Fleet"),
      automationNotices(status),
      totals(status, cordoned),
      split(nodesCard(readings), [
        card("Pending", pendingList(pending)),
        card("Utilisation", utilisation(status)),
        card("Balance", balanceMeters(status.balance)),
      ]),
    ];
  }

  return { title: "Fleet", load, view };
}

/**
 * Counts the nodes that would be ready but for a cordon. The status has the cordons of draining
 * and down nodes in the same figure, so a fleet with both must be counted node by node.
 * @param {FleetStatus} status
 * @param {Overview["readings"]} readings
 */
async function countCordoned({ nodes }, readings) {
  if (nodes.ineligible === 0 || nodes.draining + nodes.down === 0) return nodes.ineligible;
  const all = nodes.ready + nodes.draining + nodes.down;
  const isWhole = !(readings instanceof Problem) && readings.cells.length === all;
  /** @type {Cell[]} */
  const cells = isWhole ? readings.cells : await getAll("heatmap", "cells");
  return cells.filter((cell) => cell.status === "ready" && !cell.eligible).length;
}

/**
 * @param {FleetStatus} status
 * @param {number} cordoned
 */
function totals({ nodes, replicas, workloads, balance }, cordoned) {
  const closed = Object.entries({ cordoned, draining: nodes.draining, down: nodes.down })
    .filter(([, count]) => count > 0)
    .map(([state, count]) => `${figure(count)} ${state}`);
  const migrating = `${figure(replicas.migrating)} migrating`;
  return tiles(
    tile("Nodes ready", figure(nodes.ready - cordoned), closed.join(", ") || "none out of service"),
    tile("Replicas placed", figure(replicas.placed), `of ${counted(workloads, "workload")}`),
    tile(
      "Replicas pending",
      figure(replicas.pending),
      migrating,
      replicas.pending > 0 ? "warn" : undefined,
    ),
    tile("Balance score", balanceFigure(balance.total), "lower is better"),
  );
}

/** @param {Workloads} pending */
function pendingList({ workloads, total }) {
  const items = workloads.map((workload) => {
    const reason = h("div", { class: "faint" }, waitReason(workload));
    return h("li", { key: workload.name }, link("workloads", workload.name), reason);
  });
  const all = h(
    "a",
    { href: href("workloads", "", { pending: true }) },
    `All ${figure(total)} pending workloads`,
  );
  return [
    h("ul", { class: "items", "data-rows": true }, items),
    total === 0 ? faint("Every replica has a node.") : null,
    total > workloads.length ? h("div", { class: "pager" }, all) : null,
  ];
}

/** @param {FleetStatus} status */
function utilisation(status) {
  const rows = Object.entries(status.utilisation).map(([name, { share }]) => {
    return { name, share, text: percent(share) };
  });
  return rows.length > 0 ? meters(rows) : faint("No node declares a resource.");
}
