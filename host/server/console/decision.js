// One past decision, found by its id or by the replica that it placed.

import { href, setting } from "./address.js";
import { ask, get, path } from "./api.js";
import { findDecisions, policyLink } from "./decisions.js";
import { h } from "./dom.js";
import { replicaName, withStop } from "./format.js";
import { changeSettings, redraw } from "./live.js";
import { Lookup } from "./lookup.js";
import {
  card,
  cardWithControls,
  caveats,
  faint,
  link,
  note,
  pageTitle,
  split,
  when,
} from "./parts.js";
import { ranking } from "./ranking.js";
import { marginOfVictory, recordedVerdict, sideEffects } from "./record.js";
import { funnel } from "./refusals.js";
import { nodeQuestion, verdict } from "./why.js";

/**
 * @param {string} id
 * @returns {Page<Decision>}
 */
export function decisionPage(id) {
  /** @type {Decision | null} */
  let decision = null;

  /** A past decision never changes, so it is asked for once. */
  async function load() {
    decision ??= /** @type {Decision} */ (await get(path`decisions/${id}`));
    return decision;
  }
  return { title: `Decision ${id}`, load, view: decisionView() };
}

/**
 * Why a replica is on a node: the last decision that put it there.
 * @param {string} workload
 * @returns {Page<Decisions>}
 */
export function replicaPage(workload) {
  const replica = Number(setting("replica"));
  const node = setting("node") ?? "";
  const showDecision = decisionView();

  /** @param {Decisions} found */
  function view({ decisions, next }) {
    if (decisions.length > 0) return showDecision(decisions[0]);
    const older = h(
      "a",
      { href: href("decisions", "", { workload, node, after: next }) },
      "Search the older ones",
    );
    const explanation = next
      ? ["None of the recent decisions put it there. ", older]
      : "No decision is on record. The replica was adopted where it already ran, is mirrored " +
        "from another system, or was put there by a fleet file; or its decision is no longer kept.";
    return [title({ workload, replica, node }), card("Why it is there", h("p", {}, explanation))];
  }

  return {
    title: replicaName({ workload, replica }),
    load: () => findDecisions({ workload, replica, node }, 1),
    view,
  };
}

/** @param {{ workload: string, replica: number, node: string }} placed */
function title(placed) {
  const replica = link("workloads", placed.workload, replicaName(placed));
  return pageTitle([replica, " → ", link("nodes", placed.node)]);
}

/** Makes the function that draws a decision, and that remembers what was asked about today. */
function decisionView() {
  /** @type {Lookup<Why>} */
  const today = new Lookup();

  /** @param {Decision} decision */
  return function view(decision) {
    const heading = h(
      "div",
      {},
      title(decision),
      faint(
        `Decision ${decision.id} · `,
        when(decision.at),
        ` · asked by ${decision.by}`,
        decision.policy ? [" · policy ", policyLink(decision.policy)] : null,
      ),
    );
    const isScored = decision.candidates.length > 0;
    const cards = [
      card("Why it is there", story(decision)),
      isScored ? card("Candidates", ranking(decision.candidates)) : null,
      whyNotCard(decision, today),
      todayCard(decision, today),
    ];
    if (!isScored) return [heading, cards];
    return [heading, split(cards, card("Refusals", funnel(decision.rejected, decision.feasible)))];
  };
}

/** @param {Decision} decision */
function story(decision) {
  const { reason, migrating_from: from, candidates } = decision;
  const cause = from ? ["It was moved from ", link("nodes", from)] : "It needed a node";
  const unscored =
    "No ranking of nodes was kept. A plan picks a move's node for the plan's objective, and a " +
    "failover goes to the replica's standby.";
  return [
    h("p", {}, cause, reason ? `: ${withStop(reason)}` : "."),
    candidates.length > 0 ? marginOfVictory(decision) : note(unscored),
    sideEffects(decision),
    caveats(decision),
  ];
}

/**
 * @param {Decision} decision
 * @param {Lookup<Why>} today
 */
function whyNotCard(decision, today) {
  const node = setting("why");
  const form = nodeQuestion((name) => {
    today.forget();
    changeSettings({ why: name });
  });
  return card(
    "Why not this node?",
    note("Answered from the record of this decision, as the fleet was then."),
    form,
    h("div", { "aria-live": "polite" }, node ? recordedVerdict(decision, node) : null),
  );
}

/**
 * The same question on the present fleet. It is another decision, so it has a card of its own.
 * @param {Decision} decision
 * @param {Lookup<Why>} today
 */
function todayCard({ workload, replica }, today) {
  const node = setting("why");
  if (!node) return null;
  const onclick = () => {
    today.forget();
    today.ask(node, () => ask("why", { workload, replica, node }));
    redraw();
  };
  return cardWithControls(
    "If it were placed today",
    h("button", { onclick }, `Weigh ${node} now`),
    note("This weighs it afresh, on today's fleet and policy. It does not explain the past."),
    h("div", { "aria-live": "polite" }, today.isPending ? note("Asking…") : verdict(today.result)),
  );
}
