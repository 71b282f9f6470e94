// What the record of one decision says, in sentences.

import { h } from "./dom.js";
import { counted, figure, points, replicaName } from "./format.js";
import { link, nodeLinks, notice } from "./parts.js";
import { ranking } from "./ranking.js";

export const TIE_RULE = "A tie goes to the name that sorts first.";

const MOST_TIED_NAMES = 5;

/**
 * How the winner fared against the runner-up.
 * @param {Placement} placement One that has candidates.
 */
export function marginOfVictory({ node, candidates, feasible }) {
  const [winner, ...others] = candidates;
  if (winner.node !== node) return null;
  if (feasible === 1) return h("p", {}, `${node} is the only feasible node.`);
  if (others.length === 0) {
    return h("p", {}, `${node} is the best of ${counted(feasible, "feasible node")}.`);
  }

  const tied = others.filter((other) => other.total === winner.total).map((other) => other.node);
  if (tied.length > 0) {
    // The candidates are only the best few, so the tie may go on beyond them.
    const mayBeMore = tied.length === others.length && feasible > candidates.length;
    const names = [nodeLinks(tied, MOST_TIED_NAMES), mayBeMore ? ", and perhaps others" : null];
    return h("p", {}, `${node} ties with `, names, `. ${TIE_RULE}`);
  }
  const [runnerUp] = others;
  const margin = points(winner.total - runnerUp.total);
  return h(
    "p",
    {},
    `${node} is the best of ${counted(feasible, "feasible node")}, ${margin} ahead of `,
    link("nodes", runnerUp.node),
    `${mainCause(winner, runnerUp)}.`,
  );
}

/**
 * Names the scorer that favours the winner most.
 * @param {Candidate} winner
 * @param {Candidate} loser
 */
function mainCause(winner, loser) {
  let cause = "";
  let largest = 0;
  for (const score of winner.scores) {
    const other = loser.scores.find(({ scorer }) => scorer === score.scorer);
    const lead = score.points - (other?.points ?? 0);
    if (lead > largest) {
      cause = `, mostly on ${score.scorer}`;
      largest = lead;
    }
  }
  return cause;
}

/**
 * What a placement does besides taking its node.
 * @param {Placement} placement
 */
export function sideEffects({ standby, preempted = [], skipped = [] }) {
  const victims = preempted.map(replicaName).join(", ");
  const faulted = skipped.join(", ");
  return [
    standby ? notice("faint", "Its standby is ", link("nodes", standby), ".") : null,
    victims ? notice("warn", `It evicts ${victims}.`) : null,
    faulted ? notice("warn", `It was decided without ${faulted}, which faulted.`) : null,
  ];
}

/**
 * Why a node did not win a past decision, as far as the record goes.
 * @param {Placement} decision
 * @param {string} node
 */
export function recordedVerdict(decision, node) {
  if (node === decision.node) return h("p", {}, `${node} is the node that it went to.`);
  if (decision.candidates.some((candidate) => candidate.node === node)) {
    return lossOnPoints(decision, node);
  }
  const refusals =
    decision.verdicts?.find((verdict) => verdict.node === node)?.refusals ??
    decision.rejected.filter((rejection) => rejection.nodes.includes(node));
  if (refusals.length > 0) {
    return [
      h("p", {}, link("nodes", node), " was refused:"),
      refusals.map(({ reason }) => notice("bad", reason)),
    ];
  }
  return unnamed(decision, node);
}

/**
 * @param {Placement} decision
 * @param {string} node One of its candidates.
 */
function lossOnPoints({ candidates, feasible }, node) {
  const index = candidates.findIndex((candidate) => candidate.node === node);
  const winner = candidates[0];
  const loser = candidates[index];
  const margin = points(winner.total - loser.total);
  const outcome =
    loser.total === winner.total
      ? [" tied with ", link("nodes", winner.node), `. ${TIE_RULE}`]
      : [" lost to ", link("nodes", winner.node), ` by ${margin}${mainCause(winner, loser)}.`];
  const rank = ` It was number ${index + 1} of ${counted(feasible, "feasible node")}.`;
  return [h("p", {}, link("nodes", node), outcome, rank), ranking([loser, winner])];
}

/**
 * A record names only the best candidates, and a few nodes for each refusal. This lists what may
 * have become of any other node.
 * @param {Placement} decision
 * @param {string} node
 */
function unnamed({ candidates, feasible, rejected }, node) {
  const last = candidates.at(-1);
  if (!last) return h("p", {}, `No ranking was kept, so the record says nothing of ${node}.`);

  const fates = [];
  if (feasible > candidates.length) {
    const others = counted(feasible - candidates.length, "other feasible node");
    fates.push(`${others}, with ${figure(last.total, 1)} points or fewer`);
  }
  for (const { reason, count, nodes } of rejected) {
    if (count > nodes.length) {
      fates.push(`${counted(count - nodes.length, "other refused node")}: ${reason}`);
    }
  }
  if (fates.length === 0) {
    return h("p", {}, `The record names every node, and ${node} was not in the fleet then.`);
  }
  return [
    h("p", {}, `The record does not name ${node}. If it was in the fleet, it was among:`),
    h(
      "ul",
      {},
      fates.map((fate) => h("li", {}, fate)),
    ),
  ];
}
