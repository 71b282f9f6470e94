// Queues: each team's share of the fleet, and its line of waiting workloads.

import { href } from "./address.js";
import { get, path } from "./api.js";
import { h } from "./dom.js";
import { amounts, counted, figure, percent } from "./format.js";
import {
  card,
  cardWithControls,
  caveats,
  facts,
  faint,
  link,
  note,
  notice,
  pageTitle,
  relativeTime,
  split,
} from "./parts.js";
import { table } from "./table.js";
import { expectedStart, waitReason, waitsFor } from "./waiting.js";

/** The overview shows the heads of this many lines, those that have waited longest. */
const MOST_LINES = 6;
const HEAD_OF_LINE = 5;
const LONGEST_LINE = 200;

const SHARES_EXPLAINED =
  "A bar is the largest share of any resource that a queue uses, with the queues under it. " +
  "The mark is the fair share that the weights give it.";

/** @typedef {{ queue: Queue, line: Workloads }} QueueDetails */

/**
 * The line of a queue, and of the queues under it.
 * @param {Queue} queue
 * @param {number} limit
 * @returns {Promise<QueueDetails>}
 */
async function loadLine(queue, limit) {
  const fields = { pending: true, queue: queue.name, order: "position", total: true, limit };
  return { queue, line: await get("workloads", fields) };
}

/**
 * The head of a queue's own line, without the workloads of the queues under it.
 * @param {Queue} queue
 * @param {Queue[]} queues
 * @returns {Promise<QueueDetails>}
 */
async function loadOwnHead(queue, queues) {
  const total = ownWaiting(queue, queues);
  // The server gives the first of each line, then the second of each, and so on.
  const lines = total === queue.waiting ? 1 : queues.filter((other) => other.waiting > 0).length;
  const { line } = await loadLine(queue, lines * HEAD_OF_LINE);
  const own = line.workloads.filter((workload) => (workload.queue ?? "default") === queue.name);
  return { queue, line: { workloads: own.slice(0, HEAD_OF_LINE), total } };
}

/** @returns {Page<{ queues: Queue[], lines: QueueDetails[] }>} */
export function queuesPage() {
  async function load() {
    /** @type {{ queues: Queue[] }} */
    const { queues } = await get("queues");
    const waiting = queues.filter((queue) => ownWaiting(queue, queues) > 0);
    const longestWaiting = waiting
      .toSorted((first, second) => waitingSince(first) - waitingSince(second))
      .slice(0, MOST_LINES);
    // They are shown in the table's order, which does not change as workloads start.
    const shown = waiting.filter((queue) => longestWaiting.includes(queue));
    const lines = await Promise.all(shown.map((queue) => loadOwnHead(queue, queues)));
    return { queues, lines };
  }

  return {
    title: "Queues",
    load,
    view: ({ queues, lines }) => [
      pageTitle("Queues"),
      queues.map(({ name, warnings = [] }) => {
        return warnings.map((warning) => notice("warn", link("queues", name), `: ${warning}`));
      }),
      card("Shares", shareTable(queues), note(SHARES_EXPLAINED)),
      h("div", { class: "stack", "data-rows": true }, lines.map(headOfLine)),
    ],
  };
}

/**
 * How many workloads wait in a queue itself, and not in those under it.
 * @param {Queue} queue
 * @param {Queue[]} queues
 */
function ownWaiting(queue, queues) {
  const children = queues.filter((other) => other.parent === queue.name);
  return children.reduce((rest, child) => rest - child.waiting, queue.waiting);
}

/** @param {Queue} queue */
function waitingSince(queue) {
  return queue.waiting_since ? Date.parse(queue.waiting_since) : Date.now();
}

/** @param {Queue} queue */
function shareBar({ share, fair_share: fair }) {
  return h(
    "span",
    { class: "share" },
    h("span", { class: "meter marked", "--share": `${100 * share}%`, "--mark": `${100 * fair}%` }),
    h("span", { class: "figure" }, percent(share)),
  );
}

/** @param {Queue[]} queues Each is followed by those under it. */
function shareTable(queues) {
  const depths = new Map();
  for (const { name, parent } of queues) {
    depths.set(name, parent ? depths.get(parent) + 1 : 0);
  }
  /** @param {Queue} queue */
  function indented({ name }) {
    return h("span", { class: "indented", "--depth": depths.get(name) }, link("queues", name));
  }
  return table(queues, {
    key: (queue) => queue.name,
    columns: [
      { title: "Queue", cell: indented },
      { title: "Share", cell: shareBar },
      { title: "Fair", isFigure: true, cell: (queue) => percent(queue.fair_share) },
      { title: "Weight", isFigure: true, isMinor: true, cell: (queue) => queue.weight ?? 1 },
      { title: "Uses", isMinor: true, cell: (queue) => amounts(queue.used) },
      { title: "Limit", isMinor: true, cell: (queue) => amounts(queue.limit) },
      { title: "Waiting", isFigure: true, cell: (queue) => figure(queue.waiting) },
    ],
  });
}

/** @param {QueueDetails} details */
function headOfLine({ queue, line }) {
  const all = link("queues", queue.name, "The whole line");
  const more = line.total > line.workloads.length ? all : null;
  const title = `Next in ${queue.name}`;
  return h("div", { key: queue.name }, cardWithControls(title, more, lineTable(queue, line)));
}

/**
 * @param {Queue} queue
 * @param {Workloads} line
 */
function lineTable(queue, { workloads }) {
  /** @param {Workload} workload */
  function name(workload) {
    const own = workload.queue ?? "default";
    return [link("workloads", workload.name), own === queue.name ? null : faint(` in ${own}`)];
  }
  return table(workloads, {
    key: (workload) => workload.name,
    columns: [
      { title: "Place", cell: (workload) => workload.position },
      { title: "Workload", cell: name },
      { title: "Each replica requests", isMinor: true, cell: ({ requests }) => amounts(requests) },
      {
        title: "Waits for",
        cell: (workload) => h("span", { title: waitReason(workload) }, waitsFor(workload)),
      },
      { title: "Expected start", cell: expectedStart },
    ],
    otherwise: "Nothing waits.",
  });
}

/**
 * @param {string} name
 * @returns {Page<QueueDetails>}
 */
export function queuePage(name) {
  return {
    title: `Queue ${name}`,
    load: async () => loadLine(await get(path`queues/${name}`), LONGEST_LINE),
    view: queueView,
  };
}

/** @param {QueueDetails} details */
function queueView({ queue, line }) {
  const shown = line.workloads.length;
  const part = line.total > shown ? `These are the first ${shown} of ${figure(line.total)}.` : null;
  const workloads = h("a", { href: href("workloads", "", { queue: queue.name }) }, "Its workloads");
  const about = facts([
    ["Share", shareBar(queue)],
    ["Fair share", percent(queue.fair_share)],
    ["Weight", queue.weight ?? 1],
    ["Under", queue.parent ? link("queues", queue.parent) : null],
    ["Uses", amounts(queue.used) || "nothing"],
    ["Guaranteed", amounts(queue.guaranteed)],
    ["Limit", amounts(queue.limit)],
    ["Highest priority", queue.max_priority],
    ["Waiting", counted(queue.waiting, "workload")],
    ["Which request", amounts(queue.waiting_for)],
    ["Longest wait began", relativeTime(queue.waiting_since)],
  ]);
  return [
    pageTitle(`Queue ${queue.name}`),
    caveats(queue),
    split(
      card("The line", lineTable(queue, line), part ? note(part) : null),
      cardWithControls("Share and limits", workloads, about),
    ),
  ];
}
