// "Why not this node?", as the server answers it on the fleet as it is now.

import { setting } from "./address.js";
import { ask, orProblem, Problem } from "./api.js";
import { h } from "./dom.js";
import { counted, points, sentence } from "./format.js";
import { textForm } from "./forms.js";
import { changeSettings, isBehindInput } from "./live.js";
import { card, caveats, link, note, notice } from "./parts.js";
import { ranking } from "./ranking.js";
import { TIE_RULE } from "./record.js";

/**
 * Asks about the node that the address names; null if it names none.
 * @param {object} question The rest of the request.
 * @returns {Promise<Why | Problem | null>}
 */
export async function loadWhy(question) {
  const node = setting("why");
  return node ? orProblem(ask("why", { ...question, node })) : null;
}

/** @param {(node: string) => void} submit */
export function nodeQuestion(submit) {
  return textForm("Node", "Ask", submit, { value: setting("why") ?? "" });
}

/**
 * @param {string} scope What the answer holds for.
 * @param {Why | Problem | null} why
 */
export function whyCard(scope, why) {
  return card(
    "Why not this node?",
    note(scope),
    nodeQuestion((node) => changeSettings({ why: node })),
    h("div", { "aria-live": "polite", "aria-busy": String(isBehindInput()) }, verdict(why)),
  );
}

/** @param {Why | Problem | null} why */
export function verdict(why) {
  if (why === null) return null;
  if (why instanceof Problem) return notice("bad", sentence(why.message));
  const { candidate, rival, weight_change: change } = why;
  return [
    h("p", {}, link("nodes", why.node), outcome(why)),
    why.refusals.map(({ reason }) => notice("bad", reason)),
    change ? h("p", {}, winningWeight(change)) : null,
    why.note ? notice("faint", why.note) : null,
    caveats(why),
    candidate ? ranking(rival ? [candidate, rival] : [candidate]) : null,
  ];
}

/** @param {Why} why */
function outcome({ outcome, rival, margin, rank, feasible }) {
  if (outcome === "refused") return " is refused:";
  if (outcome === "failed") return " gets nothing, since a scorer's fault fails the decision.";
  if (!rival) return outcome === "won" ? " wins." : " loses.";

  const other = link("nodes", rival.node);
  if (!margin) {
    return [" ties with ", other, `, and ${outcome === "won" ? "wins" : "loses"}. ${TIE_RULE}`];
  }
  if (outcome === "won") return ` wins by ${points(margin)}.`;
  const place = `It is number ${rank} of ${counted(feasible, "feasible node")}.`;
  return [" loses to ", other, ` by ${points(margin)}. ${place}`];
}

/** @param {NonNullable<Why["weight_change"]>} change */
function winningWeight({ scorer, from, to }) {
  return `It would win if the weight of ${scorer} were ${to} in place of ${from}.`;
}
