// The candidates of a decision, each as a bar of its scorers' points.

import { h } from "./dom.js";
import { figure } from "./format.js";
import { link } from "./parts.js";
import { table } from "./table.js";

const HUES = 8;

/**
 * The class that gives a scorer its colour.
 * @param {number} place The scorer's place in its policy.
 */
export function hue(place) {
  return `hue${place % HUES}`;
}

/**
 * @param {string} name
 * @param {number} place
 */
export function swatch(name, place) {
  return h("span", { class: `swatch ${hue(place)}`, title: name }, name);
}

/**
 * The scale that all the bars share.
 * @typedef {object} Axis
 * @property {number} zero How many points lie left of the line.
 * @property {(points: number) => string} across Points as a share of the bar's width.
 * @property {(score: Score) => number} place A scorer's place in the policy.
 */

/** @param {Candidate} candidate */
function pointsGained({ scores }) {
  return scores.reduce((sum, score) => sum + Math.max(0, score.points), 0);
}

/** @param {Candidate} candidate */
function pointsLost({ scores }) {
  return scores.reduce((sum, score) => sum + Math.max(0, -score.points), 0);
}

/**
 * Points gained go right of the line, and points lost left of it.
 * @param {Candidate[]} candidates At least one.
 * @param {string[]} [scorers] The policy's, in order, if colours must match others on the page.
 */
export function ranking(candidates, scorers = []) {
  const { scores } = candidates[0];
  const names = [...new Set([...scorers, ...scores.map((score) => score.scorer)])];
  const zero = Math.max(...candidates.map(pointsLost));
  const width = zero + Math.max(...candidates.map(pointsGained));
  /** @type {Axis} */
  const axis = {
    zero,
    across: (points) => `${(100 * points) / (width || 1)}%`,
    place: (score) => Math.max(0, names.indexOf(score.scorer)),
  };
  const longestName = Math.max(...candidates.map(({ node }) => node.length));
  const legend = scores.map((score) => swatch(score.scorer, axis.place(score)));
  const rows = candidates.map((candidate, index) => candidateRow(candidate, index === 0, axis));
  return [
    h("div", { class: "row heading faint" }, legend),
    h("div", { "data-rows": true, "--longest-name": `${longestName}ch` }, rows),
  ];
}

/**
 * @param {Candidate} candidate
 * @param {boolean} isFirst
 * @param {Axis} axis
 */
function candidateRow({ node, total, scores }, isFirst, axis) {
  return h(
    "details",
    { key: node, class: `candidate ${isFirst ? "first" : ""}`, open: isFirst },
    h(
      "summary",
      {},
      h("span", {}, node),
      bar(scores, axis),
      h("b", { class: "figure" }, figure(total, 1)),
    ),
    scoreTable(scores, axis),
    h("p", {}, link("nodes", node, `Open ${node}`)),
  );
}

/**
 * @param {Score[]} scores
 * @param {Axis} axis
 */
function bar(scores, axis) {
  const segments = [];
  let leftEnd = axis.zero;
  let rightEnd = axis.zero;
  for (const score of scores) {
    if (score.points === 0) continue;
    let from = rightEnd;
    if (score.points < 0) {
      leftEnd += score.points;
      from = leftEnd;
    } else {
      rightEnd += score.points;
    }
    const attributes = {
      key: score.scorer,
      class: `${hue(axis.place(score))} ${score.score === null ? "guessed" : ""}`,
      title: `${score.scorer} ${figure(score.points, 1)}: ${score.reason}`,
      "--from": axis.across(from),
      "--width": axis.across(Math.abs(score.points)),
    };
    segments.push(h("i", attributes));
  }
  return h("span", { class: "bar", "--zero": axis.across(axis.zero) }, segments);
}

/**
 * @param {Score[]} scores
 * @param {Axis} axis
 */
function scoreTable(scores, axis) {
  /** @param {Score} score */
  function value({ score, counted_as: countedAs = 0 }) {
    return score === null ? `unknown, as ${figure(countedAs, 1)}` : figure(score, 1);
  }
  return table(scores, {
    key: (score) => score.scorer,
    columns: [
      { title: "Scorer", cell: (score) => swatch(score.scorer, axis.place(score)) },
      { title: "Score", isFigure: true, isMinor: true, cell: value },
      { title: "Weight", isFigure: true, isMinor: true, cell: (score) => `× ${score.weight}` },
      { title: "Points", isFigure: true, cell: (score) => figure(score.points, 1) },
      { title: "Reason", isProse: true, cell: (score) => score.reason },
    ],
  });
}
