// How a decision came out: the candidates' points, and where the other nodes fell.

import { h } from "./dom.js";
import { counted, faint, figure, link, table } from "./parts.js";

const HUES = 8;

/** A scorer's colour goes by its place in the policy. @param {number} place */
export const hue = (place) => `hue${place % HUES}`;

/** @param {string} name @param {number} place */
export const swatch = (name, place) => h("span", { class: `swatch ${hue(place)}` }, name);

/** @param {Score[]} scores @param {1 | -1} side */
const reach = (scores, side) => scores.reduce((sum, it) => sum + Math.max(0, side * it.points), 0);

/**
 * Points gained go right of the line and points lost left of it, on one scale for all.
 * @param {Candidate[]} candidates @param {string[]} scorers In the policy's order.
 */
export function ranking(candidates, scorers = candidates[0]?.scores.map((it) => it.scorer) ?? []) {
  const [left, right] = /** @type {const} */ ([-1, 1]).map((side) => Math.max(0, ...candidates.map((it) => reach(it.scores, side))));
  const across = (/** @type {number} */ points) => `${(100 * points) / (left + right || 1)}%`;
  const place = (/** @type {Score} */ score) => Math.max(0, scorers.indexOf(score.scorer));

  /** @param {Score} score @param {number} at @param {Score[]} all */
  function segment(score, at, all) {
    const { scorer, points, reason } = score;
    const from = points < 0 ? left - reach(all.slice(0, at + 1), -1) : left + reach(all.slice(0, at), 1);
    const style = `${hue(place(score))} ${score.score === null ? "guessed" : ""}`;
    return points !== 0 && h("i", { class: style, title: `${scorer} ${figure(points, 1)}: ${reason}`, "--from": across(from), "--width": across(Math.abs(points)) });
  }

  /** @param {Score} it */
  const line = (it) => [
    swatch(it.scorer, place(it)),
    it.score === null ? `unknown, as ${figure(it.counted_as ?? 0, 1)}` : figure(it.score, 1),
    `× ${it.weight}`,
    figure(it.points, 1),
    it.reason,
  ];

  return [
    h("div", { class: "row spaced faint" }, candidates[0]?.scores.map((it) => swatch(it.scorer, place(it)))),
    candidates.map(({ node, total, scores }, rank) =>
      h("details", { class: "candidate", open: rank === 0 },
        h("summary", {}, h(rank ? "span" : "b", {}, node), h("span", { class: "bar", "--zero": across(left) }, scores.map(segment)), h("b", { class: "figure" }, figure(total, 1))),
        table(["Scorer", "#Score", "#Weight", "#Points", "Reason"], [...scores.map(line), [link("nodes", node), "", "", h("b", {}, figure(total, 1)), ""]]),
      ),
    ),
  ];
}

/** Each node is counted once, under the first reason that refused it. @param {Rejection[]} rejected @param {number} feasible */
export function funnel(rejected, feasible) {
  const all = rejected.reduce((sum, it) => sum + it.count, feasible);
  const across = (/** @type {number} */ count) => `${(100 * count) / (all || 1)}%`;
  let left = all;
  const steps = rejected.map(({ reason, count, nodes }) => {
    const some = nodes.slice(0, 3).map((it, at) => [at > 0 && ", ", link("nodes", it)]);
    return [
      h("span", {}, reason, h("br"), h("small", { class: "faint" }, some, count > some.length && ` and ${figure(count - some.length)} more`)),
      h("span", { class: "step", "--before": across(left), "--left": across((left -= count)) }),
      h("span", { class: "figure" }, figure(-count)),
    ];
  });
  return h("div", { class: "meters" },
    faint("In the fleet"), h("span", { class: "meter hue6", "--share": "100%" }), h("span", { class: "figure" }, figure(all)),
    steps,
    h("b", {}, counted(feasible, "feasible node")), h("span", { class: "step last", "--left": across(feasible) }), h("b", { class: "figure" }, figure(feasible)),
  );
}
