// Lists of past decisions.

import { href, setting } from "./address.js";
import { get, orMistake } from "./api.js";
import { h } from "./dom.js";
import { filterBar, filterChip, filterField, results } from "./filters.js";
import { figure, replicaName } from "./format.js";
import { cardWithControls, link, pageTitle, when } from "./parts.js";
import { pager, table } from "./table.js";

/** @import { Problem } from "./api.js" */

const MOST_ROWS = 50;
const RECENT_ROWS = 10;
/** The server looks through only so many decisions for one request. */
const MOST_REQUESTS = 10;

/** The settings of the page, each of which is a parameter of the API. */
const FILTERS = ["search", "selector", "node_selector", "workload", "node"];

/**
 * The newest decisions that match. A filtered page may be short or empty and yet not the last, so
 * this asks for more. If it gives up, the reply still has `next`.
 * @param {Query} filter
 * @param {number} count
 * @returns {Promise<Decisions>}
 */
export async function findDecisions(filter, count) {
  /** @type {Decisions} */
  const found = await get("decisions", { ...filter, limit: count });
  for (let requests = 1; requests < MOST_REQUESTS; requests += 1) {
    const limit = count - found.decisions.length;
    if (!found.next || limit <= 0) break;
    /** @type {Decisions} */
    const page = await get("decisions", { ...filter, after: found.next, limit });
    found.decisions.push(...page.decisions);
    found.next = page.next;
  }
  return found;
}

/** @param {PolicyId | undefined} policy */
export function policyLink(policy) {
  if (!policy?.version) return policy?.name;
  return link("policies", policy.name, `${policy.name}@${policy.version}`);
}

/**
 * @param {Decision[]} decisions
 * @param {string} otherwise
 */
function decisionTable(decisions, otherwise) {
  return table(decisions, {
    key: (decision) => decision.id,
    columns: [
      { title: "Decision", cell: ({ id }) => h("span", { class: "whole" }, link("decisions", id)) },
      { title: "When", isMinor: true, cell: (decision) => when(decision.at) },
      { title: "Replica", cell: (row) => link("workloads", row.workload, replicaName(row)) },
      { title: "Node", cell: (decision) => link("nodes", decision.node) },
      {
        title: "Total",
        isFigure: true,
        isMinor: true,
        cell: ({ candidates, total }) => (candidates.length > 0 ? figure(total, 1) : null),
      },
      { title: "Policy", isMinor: true, cell: (decision) => policyLink(decision.policy) },
      { title: "Needed because", isProse: true, cell: (decision) => decision.reason },
    ],
    otherwise,
  });
}

/** @param {{ node: string } | { workload: string }} filter */
export function loadRecentDecisions(filter) {
  return findDecisions(filter, RECENT_ROWS);
}

/**
 * The card of decisions on a node's or a workload's page.
 * @param {Decisions} reply
 * @param {{ node: string } | { workload: string }} filter
 */
export function recentDecisions({ decisions, next }, filter) {
  const all = next ? h("a", { href: href("decisions", "", filter) }, "All of them") : null;
  return cardWithControls("Decisions", all, decisionTable(decisions, "None is on record."));
}

/** @returns {Page<Decisions | Problem>} */
export function decisionsPage() {
  return { title: "Decisions", load, view };
}

function chosenFilters() {
  return Object.fromEntries(FILTERS.map((name) => [name, setting(name)?.trim()]));
}

function load() {
  return orMistake(findDecisions({ ...chosenFilters(), after: setting("after") }, MOST_ROWS));
}

/** @param {Decisions | Problem} reply */
function view(reply) {
  const fields = filterBar(
    filterField("search", "Search by name", "Search by workload or node"),
    filterField("selector", "Workload's labels", "Workload's labels, such as app=web"),
    filterField("node_selector", "Node's labels", "Node's labels, such as zone=a"),
    filterChip("workload"),
    filterChip("node"),
  );
  const list = results(reply, ({ decisions, next }) => [
    decisionTable(decisions, whyEmpty(next)),
    pager(next, "Older decisions"),
  ]);
  return [pageTitle("Decisions"), h("section", { class: "card" }, fields, list)];
}

/** @param {string | undefined} next */
function whyEmpty(next) {
  if (next) return "None matches among the decisions searched so far. Older ones may.";
  if (setting("after")) return "There are no older ones.";
  if (Object.values(chosenFilters()).some(Boolean)) return "No decision matches.";
  return "No decision is on record. One is kept for each replica that is placed.";
}
