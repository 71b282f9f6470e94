// Which metric the nodes are coloured by, and the colour of one node.

import { setting } from "./address.js";
import { get, orMistake, Problem } from "./api.js";
import { searchQuery } from "./filters.js";
import { figure } from "./format.js";
import { menu, named } from "./forms.js";
import { changeSettings } from "./live.js";

/** @typedef {{ unit: string, low: number, high: number }} Scale */

/**
 * A heat map, with the metric and the label that it was asked for.
 * @typedef {HeatMap & { metric: string, by: string, scale: Scale }} Readings
 */

/** The API gives utilisation when no metric is named. */
const UTILISATION = "";

const METRIC_NAMES = new Map([
  ["temp", "Temperature"],
  ["cpu_load", "Load"],
  [UTILISATION, "Utilisation"],
]);

/** @type {Map<string, Scale>} */
const SCALES = new Map([
  ["temp", { unit: " °C", low: 30, high: 90 }],
  ["gpu_temp", { unit: " °C", low: 30, high: 90 }],
  ["cpu_load", { unit: "%", low: 0, high: 100 }],
  [UTILISATION, { unit: "%", low: 0, high: 100 }],
]);

/** The labels that most fleets would group by, the likeliest first. */
const USUAL_GROUPS = ["rack", "zone", "topology.kubernetes.io/zone"];

/**
 * Makes a function that loads the nodes which the page's settings ask for. Until the user picks
 * a metric and a label, it picks those that suit the fleet.
 */
export function readingsLoader() {
  /** @type {{ metric: string, by: string } | null} */
  let usual = null;

  /**
   * @param {Query} fields
   * @returns {Promise<Readings | Problem>}
   */
  return async function load(fields) {
    usual ??= await findUsualChoices();
    const metric = setting("metric") ?? usual?.metric ?? UTILISATION;
    const by = setting("by") ?? usual?.by ?? "";
    /** @type {HeatMap | Problem} */
    const reply = await orMistake(get("heatmap", { metric, by, ...searchQuery(), ...fields }));
    if (reply instanceof Problem) return reply;
    return { ...reply, metric, by, scale: SCALES.get(metric) ?? fittedScale(reply.cells) };
  };
}

/** Null while there are no nodes to go by. */
async function findUsualChoices() {
  /** @type {HeatMap} */
  const { cells, labels, metrics } = await get("heatmap", { limit: 1000 });
  if (cells.length === 0) return null;
  return {
    metric: metrics.includes("temp") ? "temp" : UTILISATION,
    by: USUAL_GROUPS.find((label) => labels.includes(label)) ?? "",
  };
}

/**
 * For a metric of the user's own, from the least reading to the greatest.
 * @param {Cell[]} cells
 * @returns {Scale}
 */
function fittedScale(cells) {
  const values = cells.flatMap((cell) => cell.value ?? []);
  if (values.length === 0) return { unit: "", low: 0, high: 1 };
  return { unit: "", low: Math.min(...values), high: Math.max(...values) };
}

/** @param {string} metric */
export function metricName(metric) {
  return METRIC_NAMES.get(metric) ?? metric;
}

/**
 * @param {string} label
 * @param {Readings} readings
 */
export function metricMenu(label, readings) {
  const own = readings.metrics.filter((metric) => !METRIC_NAMES.has(metric));
  const options = new Map([...METRIC_NAMES, ...named(own)]);
  const chosen = setting("metric") ?? readings.metric;
  return menu(label, options, chosen, (metric) => changeSettings({ metric }));
}

/**
 * @param {string} label
 * @param {Readings} readings
 */
export function labelMenu(label, readings) {
  const options = new Map([["", "Nothing"], ...named(readings.labels)]);
  return menu(label, options, setting("by") ?? readings.by, (by) => changeSettings({ by }));
}

/**
 * @param {Cell} cell
 * @param {Scale} scale
 */
export function readingText({ value }, { unit }) {
  return value === null ? "no fresh reading" : figure(value, 1) + unit;
}

/**
 * The attributes of a node's square. Stripes go over the colour, so that a node that is
 * cordoned for its heat still looks hot.
 * @param {Cell} cell
 * @param {Scale} scale
 * @returns {Attributes}
 */
export function squareStyle({ value, status, eligible }, { low, high }) {
  if (status === "down") return { class: "cell down" };
  const stripes = status === "ready" && eligible ? "" : " closed";
  if (value === null) return { class: `cell unknown${stripes}` };

  // The lower half of the scale mixes cold with mild, and the upper half mild with hot.
  const position = Math.min(1, Math.max(0, (value - low) / (high - low || 1)));
  const level = Math.round(200 * position);
  if (level > 100) return { class: `cell high${stripes}`, "--mix": `${level - 100}%` };
  return { class: `cell low${stripes}`, "--mix": `${level}%` };
}
