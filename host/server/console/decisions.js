// Past decisions, and why each went as it did.

import { call, get, path, query } from "./api.js";
import { fill, h } from "./dom.js";
import { card, faint, figure, link, notice, stack, table, when } from "./parts.js";
import { funnel, ranking } from "./ranking.js";
import { whyNot } from "./why.js";

/** @param {PolicyId} policy */
const policyName = ({ name, version }) => (version ? link("policies", name, `${name}@${version}`) : name);

/** @param {Record<string, string | number | null>} filter */
export async function decisionList(filter) {
  /** @type {{decisions: Decision[], next?: string}} */
  const { decisions, next } = await get(`decisions${query(filter)}`);
  const rows = decisions.map((it) => [
    link("decisions", it.id), when(it.at), link("workloads", it.workload, `${it.workload}/${it.replica}`),
    link("nodes", it.node), figure(it.total, 1), policyName(it.policy), it.reason,
  ]);
  return [
    table(["Decision", "When", "Replica", "Node", "#Total", "Policy", "Needed because"], rows, "No decision is on record. One is kept for each replica that is placed."),
    next && h("p", {}, h("a", { href: `#/decisions${query({ ...filter, limit: null, after: next })}` }, "Older decisions")),
  ];
}

/** @param {URLSearchParams} settings @returns {Page} */
export function decisionsPage(settings) {
  const [workload, node, after] = ["workload", "node", "after"].map((it) => settings.get(it));
  const list = h("section", { class: "card" });
  return {
    title: "Decisions",
    body: [h("h1", {}, "Decisions", workload && ` for ${workload}`, node && ` on ${node}`), list],
    refresh: async () => fill(list, await decisionList({ workload, node, after, limit: 50 })),
  };
}

/** What a placement did besides taking its node. @param {Placement} placement */
export const sideEffects = ({ standby, preempted = [], skipped = [] }) => [
  standby && notice("faint", "Its standby is ", link("nodes", standby), "."),
  preempted.length > 0 && notice("warn", `It evicts ${preempted.map((it) => `${it.workload}/${it.replica}`).join(", ")}.`),
  skipped.length > 0 && notice("warn", `It was decided without ${skipped.join(", ")}, which faulted.`),
];

/** @param {string} id @returns {Page} */
export function decisionPage(id) {
  const body = stack();
  async function refresh() {
    // A past decision never changes.
    if (body.hasChildNodes()) return;
    /** @type {Decision} */
    const it = await get(path`decisions/${id}`);
    const { workload, replica } = it;
    const why = whyNot("This weighs the replica again, on the fleet and the policy as they are now.", (node) =>
      call("POST", "why", { body: JSON.stringify({ workload, replica, node }) }),
    );
    fill(body,
      h("div", {},
        h("h1", {}, link("workloads", workload, `${workload}/${replica}`), " → ", link("nodes", it.node)),
        faint(`Decision ${id} · `, when(it.at), ` · ${it.reason} · asked by ${it.by} · policy `, policyName(it.policy)),
        sideEffects(it),
      ),
      h("div", { class: "split" }, stack(card("Candidates", ranking(it.candidates)), why.element), card("Refusals", funnel(it.rejected, it.feasible))),
    );
  }
  return { title: `Decision ${id}`, body, refresh };
}
