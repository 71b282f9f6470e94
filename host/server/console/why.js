// "Why not this node?"

import { describe } from "./api.js";
import { fill, h, latest } from "./dom.js";
import { ask, card, counted, figure, link, notice } from "./parts.js";
import { ranking } from "./ranking.js";

/** @param {Why} why */
function verdict({ node, outcome, winner, rank, feasible, margin, refusals, weight_change: change, note, candidate, rival }) {
  const by = margin === null ? "" : ` by ${figure(Math.abs(margin), 1)} points`;
  const sentences = {
    won: [` wins${by}.`],
    lost: [" loses to ", link("nodes", winner ?? ""), `${by}. It is number ${rank} of ${counted(feasible, "feasible node")}.`],
    refused: [" is refused:"],
    failed: [" gets nothing, since a scorer's fault fails the decision."],
  };
  return [
    h("p", {}, link("nodes", node), sentences[outcome]),
    refusals.map((it) => notice("bad", it.reason)),
    change && h("p", {}, `It would win if the weight of ${change.scorer} were ${change.to} in place of ${change.from}.`),
    note && notice("faint", note),
    candidate && ranking(rival ? [candidate, rival] : [candidate]),
  ];
}

/** @param {string} caveat @param {(node: string) => Promise<Why>} request */
export function whyNot(caveat, request) {
  const answer = h("div", { "aria-live": "polite" });
  let node = "";
  const refresh = latest(
    async () => node && request(node).then(verdict, (error) => notice("bad", describe(error))),
    (shown) => fill(answer, shown),
  );
  const form = ask("Node", "Ask", (name) => {
    node = name;
    refresh();
  });
  return { refresh, element: card("Why not this node?", h("p", { class: "faint" }, caveat), form, answer) };
}
