// A policy's scorers: their names, their health, and which of them can refuse a node.

import { h } from "./dom.js";
import { counted, duration, figure } from "./format.js";
import { code, facts, faint, note, tag } from "./parts.js";
import { swatch } from "./ranking.js";
import { table } from "./table.js";
import { inline } from "./yaml.js";

/**
 * The name that the server knows a scorer by: its own, or else its plugin's without the folder,
 * the extension or a registry's tag.
 * @param {ScorerSpec} scorer
 */
export function scorerName({ name, plugin }) {
  if (name) return name;
  const last = plugin.replace(/^.*[/\\]/, "");
  return plugin.startsWith("oci://") ? last.replace(/[:@].*$/, "") : last.replace(/\.wasm$/, "");
}

/**
 * Those for nodes, and then those for the order.
 * @param {PolicySpec} policy
 */
export function allScorers({ scorers, order = [] }) {
  return [...scorers, ...order];
}

/**
 * @param {PolicySpec} policy
 * @param {Health[]} healths
 */
export function scorerTable(policy, healths) {
  const rows = allScorers(policy).map((spec, place) => {
    const name = scorerName(spec);
    const label = place < policy.scorers.length ? swatch(name, place) : [name, " ", faint("order")];
    return { name, label, spec, health: healths.find(({ scorer }) => scorer === name) };
  });

  /**
   * @param {string} title
   * @param {(health: Health) => string} text
   * @returns {import("./table.js").Column<(typeof rows)[number]>}
   */
  function costColumn(title, text) {
    return {
      title,
      isFigure: true,
      isMinor: true,
      cell: ({ health }) => (health ? text(health) : null),
    };
  }

  return table(rows, {
    key: (row) => row.name,
    columns: [
      { title: "Scorer", cell: (row) => row.label },
      { title: "Weight", isFigure: true, cell: (row) => row.spec.weight },
      costColumn("Calls", (health) => figure(health.calls)),
      costColumn("Time a call", (health) => duration(health.mean_us)),
      costColumn("Fuel a call", (health) => figure(health.mean_fuel)),
      { title: "State", cell: (row) => state(row.health) },
    ],
    otherwise: "It has no scorers, so the first feasible node by name wins.",
  });
}

/** @param {Health | undefined} health */
function state(health) {
  if (!health) return tag("could not start", "bad");
  if (health.suspended) return [tag("suspended", "bad"), " ", health.last_fault];
  if (health.faults > 0)
    return [tag(counted(health.faults, "fault"), "warn"), " ", health.last_fault];
  const { faults } = health.queries;
  return [
    tag("healthy", "good"),
    faults > 0
      ? faint(` ${counted(faults, "fault")} in what-ifs: ${health.queries.last_fault}`)
      : null,
  ];
}

/**
 * The vetoes that a policy's settings ask for, by scorer.
 * @param {PolicySpec} policy
 */
export function vetoList({ scorers }) {
  /** @type {[string, Child][]} */
  const vetoes = [];
  for (const spec of scorers) {
    const lines = vetoConditions(spec).map((condition) =>
      h("div", {}, "Refuses a node ", condition),
    );
    if (lines.length > 0) vetoes.push([scorerName(spec), lines]);
  }
  return [
    vetoes.length > 0 ? facts(vetoes) : h("p", {}, "Its settings ask for none."),
    note("A plugin of your own may also refuse nodes, by rules in its code."),
  ];
}

/** @param {ScorerSpec} spec */
function vetoConditions({ plugin, config = {}, unknown }) {
  /** @type {Child[]} */
  const conditions = [];
  if (plugin === "formula" && config.veto) conditions.push(["if ", code(config.veto)]);
  if (plugin === "thermal" && typeof config.limit === "number") {
    conditions.push(`that would be over ${config.limit} °C`);
  }
  if (plugin === "policy" && Array.isArray(config.rules)) {
    for (const { veto, ...condition } of config.rules) {
      if (veto) conditions.push(["that matches ", code(inline(condition))]);
    }
  }
  if (unknown === "exclude") conditions.push("whose score is unknown");
  return conditions;
}
