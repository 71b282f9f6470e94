// The fleet at a glance.

import { get, path, query } from "./api.js";
import { fill, h, latest } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { ask, card, counted, empty, faint, figure, link, meters, notice, percent, stack, tile } from "./parts.js";

/** One page of the API, and about as many squares as a screen can tell apart. */
const MOST_NODES = 10_000;
/** The server works out each one's reason afresh. */
const MOST_PENDING = 6;

const METRICS = new Map([["temp", "Temperature"], ["cpu_load", "Load"], ["", "Utilisation"]]);
const PARTS = new Map([
  ["free_mem_cv", "Free memory"],
  ["free_disk_cv", "Free disk"],
  ["reserved_mem_cv", "Failover memory"],
  ["vcpu_ratio_cv", "CPU ratio"],
  ["n1_score", "N+1 failures"],
  ["offline_score", "On down nodes"],
]);

/** @param {FleetStatus} status */
function tiles({ nodes, replicas, workloads, balance }) {
  const others = Object.entries({ ...nodes, ready: 0 }).filter(([, count]) => count);
  const note = others.map(([state, count]) => `${figure(count)} ${state.replace("ineligible", "cordoned")}`).join(", ");
  return [
    tile("Nodes ready", figure(nodes.ready), note || "none out of service"),
    tile("Replicas placed", figure(replicas.placed), `of ${counted(workloads, "workload")}`),
    tile("Pending", figure(replicas.pending), `${figure(replicas.migrating)} migrating`, replicas.pending ? "warn" : ""),
    tile("Balance score", figure(balance.total, 4), "lower is better"),
  ];
}

/** @param {Record<string, number>} balance */
function balanceParts({ total, ...parts }) {
  return meters(Object.entries(parts).map(([part, value]) => [h("span", { title: part }, PARTS.get(part) ?? part), value / (total || 1), figure(value, 4)]));
}

async function pending() {
  /** @type {{workloads: Workload[], next?: string}} */
  const { workloads, next } = await get(`workloads?pending&limit=${MOST_PENDING}`);
  // It may have been deleted meanwhile.
  const explained = await Promise.all(workloads.map((it) => get(path`workloads/${it.name}`).catch(() => it)));
  if (!explained.length) return faint("Every replica has a node.");
  return h("ul", { class: "items" },
    explained.map(({ name, summary }) => h("li", {}, link("workloads", name), h("div", { class: "faint" }, summary))),
    next && h("li", {}, h("a", { href: "#/workloads?pending=true" }, "All pending workloads")),
  );
}

/** @param {HTMLSelectElement} select @param {Map<string, string>} options @param {string} chosen */
function offer(select, options, chosen) {
  const all = options.has(chosen) ? options : new Map([...options, [chosen, chosen]]);
  fill(select, [...all].map(([value, text]) => h("option", { value }, text)));
  select.value = chosen;
}

/** @param {URLSearchParams} settings @returns {Page} */
export function fleetPage(settings) {
  const [top, notices, usage, balance, waiting, beyond] = ["tiles", "", "", "", "", ""].map((name) => h("div", { class: name }));
  const [metric, by, map] = [h("select"), h("select"), heatMap()];

  /** @type {() => Promise<void>} */
  const refreshMap = latest(
    async () => {
      const chosen = { metric: settings.get("metric") ?? "temp", by: settings.get("by") ?? "" };
      /** @type {HeatMap} */
      const reply = await get(`heatmap${query({ ...chosen, after: settings.get("after"), limit: MOST_NODES })}`);
      return { ...reply, chosen };
    },
    ({ cells, labels, metrics, next, chosen }) => {
      // What most fleets would pick, until the user does.
      const usual = { by: ["rack", "zone", "topology.kubernetes.io/zone"].find((it) => labels.includes(it)), metric: cells.length && !metrics.includes("temp") ? "" : undefined };
      const unset = Object.entries(usual).filter(([key, value]) => value !== undefined && !settings.has(key));
      unset.forEach(([key, value]) => settings.set(key, value ?? ""));
      if (unset.length) return refreshMap();
      const named = (/** @type {string[]} */ names) => new Map(names.map((it) => [it, it]));
      offer(metric, new Map([...METRICS, ...named(metrics.filter((it) => !METRICS.has(it)))]), chosen.metric);
      offer(by, new Map([["", "Nothing"], ...named(labels)]), chosen.by);
      map.show(cells, chosen.metric);
      map.element.hidden = !cells.length;
      fill(beyond,
        !cells.length && empty("There are no nodes yet. Add some with ", h("code", {}, "billet node add FILE"), ", or look around a made-up fleet with ", h("code", {}, "billet serve --demo"), "."),
        next && h("a", { href: `#/${query({ ...chosen, after: next })}` }, `The next ${figure(MOST_NODES)} nodes`),
      );
    },
  );
  for (const [key, select] of Object.entries({ metric, by })) {
    select.onchange = () => {
      settings.set(key, select.value);
      history.replaceState(null, "", `#/?${settings}`);
      // A failure shows at the next refresh.
      refreshMap().catch(() => {});
    };
  }

  async function refresh() {
    /** @type {[FleetStatus, Child, void]} */
    const [status, list] = await Promise.all([get("status"), pending(), refreshMap()]);
    fill(top, tiles(status));
    fill(notices,
      status.paused && notice("warn", "Automatic moves and evictions are paused."),
      status.holding_off && notice("warn", "Replicas on silent nodes are being left where they are."),
    );
    const resources = Object.entries(status.utilisation);
    fill(usage, resources.length ? meters(resources.map(([name, { share }]) => [name, share, percent(share)])) : faint("No node declares a resource."));
    fill(balance, balanceParts(status.balance));
    fill(waiting, list);
  }

  const find = ask("Node", "Open", (name) => (location.hash = path`#/nodes/${name}`), { size: "10" });
  const controls = h("div", { class: "row spaced" }, h("h2", {}, "Nodes"), h("label", {}, faint("Colour by"), metric), h("label", {}, faint("Group by"), by), find);
  const side = stack(card("Pending", waiting), card("Utilisation", usage), card("Balance", balance));
  return { title: "Fleet", refresh, body: [h("h1", {}, "Fleet"), notices, top, h("div", { class: "split" }, h("section", { class: "card" }, controls, map.element, beyond), side)] };
}
