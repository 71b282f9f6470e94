// One node: what it has, how it is, and what runs on it.

import { get, path, query } from "./api.js";
import { decisionList } from "./decisions.js";
import { fill, h } from "./dom.js";
import { card, facts, faint, figure, notice, row, stack, statusTag, table, tag, when } from "./parts.js";
import { replicaList } from "./workloads.js";

/** @typedef {{workload?: string, thermal: number, instability: number, performance: number, samples: number}} Profile */

/** @param {FleetNode} node */
function about({ used, free, metrics = {}, metrics_at: at, labels = {}, taints = [] }) {
  const sampled = (/** @type {string} */ metric) => when(typeof at === "object" ? at[metric] : at);
  return [
    card("Resources", table(["Resource", "#Used", "#Free"], Object.keys(used).map((it) => [it, used[it], free[it]]), "It declares none.")),
    card("Metrics", table(["Metric", "#Value", "#Sampled"], Object.entries(metrics).map(([name, value]) => [name, figure(value, 1), sampled(name)]), "None has been reported.")),
    card("Labels", facts(Object.entries(labels), "It has none."), taints.map((it) => notice("warn", `Taint ${it.key}${it.value ? `=${it.value}` : ""}:${it.effect}`))),
  ];
}

/** @param {Profile[]} profiles */
function record(profiles) {
  const rows = profiles.map((it) => [
    it.workload ?? faint("any"), figure(it.thermal), figure(it.instability), figure(it.performance, 2), figure(it.samples, 1),
  ]);
  return table(["Class", "#Thermal impact", "#Instability", "#Performance", "#Runs"], rows, "Nothing yet. It learns from the outcomes that agents report.");
}

/** @param {string} name @returns {Page} */
export function nodePage(name) {
  const [head, replicas, decisions, learned, side] = [h("div"), h("div"), h("div"), h("div"), stack()];
  async function refresh() {
    /** @type {[FleetNode, Child, Child, {profiles: Profile[]}]} */
    const [it, placed, past, { profiles }] = await Promise.all([
      get(path`nodes/${name}`), replicaList({ node: name }), decisionList({ node: name, limit: 10 }), get(`profiles${query({ node: name, limit: 20 })}`),
    ]);
    fill(head,
      row(h("h1", {}, name), statusTag(it.status), !it.eligible && tag("cordoned", "warn"), it.silent && tag("no heartbeat", "bad")),
      it.warnings?.map((warning) => notice("warn", warning)),
    );
    fill(replicas, placed);
    fill(decisions, past);
    fill(learned, record(profiles));
    fill(side, about(it));
  }
  const centre = stack(card("Replicas", replicas), card("Decisions", decisions), card("What Billet has learned", learned));
  return { title: name, refresh, body: [head, h("div", { class: "split" }, centre, side)] };
}
