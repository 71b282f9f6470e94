// How a decision narrowed the fleet down to its feasible nodes.

import { h } from "./dom.js";
import { figure } from "./format.js";
import { faint, nodeLinks } from "./parts.js";

const MOST_NAMES = 3;

/**
 * Each node is counted once, under the first reason that refused it.
 * @param {Rejection[]} rejected
 * @param {number} feasible
 */
export function funnel(rejected, feasible) {
  const all = rejected.reduce((sum, rejection) => sum + rejection.count, feasible);
  /** @param {number} count */
  const across = (count) => `${(100 * count) / (all || 1)}%`;

  const steps = [];
  let left = all;
  for (const { reason, count, nodes } of rejected) {
    const names = h("small", { class: "faint" }, nodeLinks(nodes, MOST_NAMES, count));
    const bar = h("div", {
      class: "step",
      "--before": across(left),
      "--left": across(left - count),
    });
    steps.push(step(reason, -count, bar, names));
    left -= count;
  }

  const whole = h("div", { class: "meter hue6", "--share": "100%" });
  const rest = h("div", { class: "step last", "--left": across(feasible) });
  return h(
    "div",
    { class: "funnel" },
    step(faint("In the fleet"), all, whole),
    steps,
    step(h("b", {}, "Feasible"), feasible, rest),
  );
}

/**
 * @param {Child} label
 * @param {number} count
 * @param {View} bar
 * @param {View} [names]
 */
function step(label, count, bar, names) {
  return h(
    "div",
    {},
    h("span", {}, label),
    h("span", { class: "figure" }, figure(count)),
    bar,
    names,
  );
}
