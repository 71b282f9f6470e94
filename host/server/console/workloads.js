// Workloads, and where their replicas run.

import { get, path, query } from "./api.js";
import { decisionList } from "./decisions.js";
import { fill, h } from "./dom.js";
import { ask, card, facts, faint, link, notice, row, stack, statusTag, table, tag, when } from "./parts.js";

const MOST_ROWS = 100;
/** What a GET adds to a workload as it was declared. */
const REPORTED = [
  "revision", "expires_at", "status", "summary", "nodes", "group", "submitted_at", "waiting_since", "reservation", "reservation_terms", "finished",
  "waits_for", "wait_reason", "position", "expected_start", "nearest",
];

/** @param {Workload} workload */
export const declared = (workload) => Object.fromEntries(Object.entries(workload).filter(([field]) => !REPORTED.includes(field)));

/** Nothing for a workload that does not wait. @param {Workload} workload */
function placeInLine({ waits_for, position, expected_start, queue = "default" }) {
  if (!waits_for) return undefined;
  const start = expected_start ? ` It is expected to start ${new Date(expected_start).toLocaleString()}.` : "";
  return faint(`It is number ${position} in the queue ${queue}, and waits for: ${waits_for}.${start}`);
}

/** @param {{node: string} | {workload: string}} filter */
export async function replicaList(filter) {
  /** @type {{allocations: Allocation[], next?: string}} */
  const { allocations, next } = await get(`allocations${query({ ...filter, limit: MOST_ROWS })}`);
  const rows = allocations.map((it) => [
    link("workloads", it.workload, `${it.workload}/${it.replica}`),
    [link("nodes", it.node), it.migrating_from && [" ", tag(`moving from ${it.migrating_from}`, "warn")]],
    it.standby && link("nodes", it.standby),
    when(it.placed_at),
  ]);
  return [table(["Replica", "Node", "Standby", "Placed"], rows, "None is placed."), next && faint(`These are the first ${MOST_ROWS}.`)];
}

/** @param {URLSearchParams} settings @returns {Page} */
export function workloadsPage(settings) {
  const [pending, after] = ["pending", "after"].map((it) => settings.get(it));
  const list = h("div");
  async function refresh() {
    /** @type {{workloads: Workload[], next?: string}} */
    const { workloads, next } = await get(`workloads${query({ pending, after, limit: MOST_ROWS })}`);
    const rows = workloads.map(({ name, status, requests = {}, summary }) => [
      link("workloads", name), statusTag(status), Object.entries(requests).map((it) => it.join(" ")).join(", "), summary,
    ]);
    const none = pending ? "Every replica has a node." : ["There are no workloads yet. Declare some with ", h("code", {}, "billet workload declare FILE"), "."];
    fill(list,
      table(["Workload", "Status", "Each replica requests", "Summary"], rows, none),
      next && h("p", {}, h("a", { href: `#/workloads${query({ pending, after: next })}` }, "Next page")),
    );
  }
  const controls = h("div", { class: "row spaced" },
    h("h2", {}, pending ? "Pending" : "All"),
    h("a", { href: `#/workloads${pending ? "" : "?pending=true"}` }, pending ? "Show all" : "Show only pending"),
    ask("Workload", "Open", (name) => (location.hash = path`#/workloads/${name}`)),
  );
  return { title: "Workloads", refresh, body: [h("h1", {}, "Workloads"), h("section", { class: "card" }, controls, list)] };
}

/** @param {string} name @returns {Page} */
export function workloadPage(name) {
  const [head, replicas, decisions, spec] = [h("div"), h("div"), h("div"), h("div")];
  async function refresh() {
    /** @type {[Workload, Child, Child]} */
    const [it, placed, past] = await Promise.all([get(path`workloads/${name}`), replicaList({ workload: name }), decisionList({ workload: name, limit: 10 })]);
    const waits = ["pending", "partial"].includes(it.status);
    fill(head, row(h("h1", {}, name), statusTag(it.status)), waits ? notice("warn", it.summary) : faint(it.summary), placeInLine(it));
    fill(replicas, placed);
    fill(decisions, past);
    const fields = Object.entries(declared(it));
    fill(spec,
      facts(fields.map(([field, value]) => [field, typeof value === "object" ? h("pre", {}, JSON.stringify(value, null, 1).replace(/\n */g, " ")) : String(value)]), ""),
      !it.source && h("p", {}, h("a", { href: `#/try${query({ workload: name })}` }, "Try a copy of it")),
    );
  }
  return { title: name, refresh, body: [head, h("div", { class: "split" }, stack(card("Replicas", replicas), card("Decisions", decisions)), card("As declared", spec))] };
}
