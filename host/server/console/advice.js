// What could be saved and what is at risk, and the plans that would mend it.

import { actionButton } from "./actions.js";
import { get, Problem, send } from "./api.js";
import { automationNotices, pauseButton } from "./automation.js";
import { h } from "./dom.js";
import { clockTime, counted, sentence } from "./format.js";
import { redraw } from "./live.js";
import { Lookup } from "./lookup.js";
import {
  cardWithControls,
  caveats,
  code,
  empty,
  faint,
  nodeLinks,
  note,
  notice,
  pageTitle,
  row,
  tag,
} from "./parts.js";
import { moveTable, planSection } from "./plan.js";
import { mayChangeFleet } from "./session.js";

/** The server tries losing each rack and zone, and makes several plans, for one answer. */
const ADVICE_KEPT_MS = 60_000;
const MOST_NODE_NAMES = 6;

/** The kinds of finding that are not risks. */
const SAVINGS = ["consolidation", "room", "stranded_gpus"];

/** @returns {Page<{ automation: Automation, queued: QueuedMoves }>} */
export function advicePage() {
  /** @type {Lookup<Advice>} */
  const advice = new Lookup(ADVICE_KEPT_MS);
  const plans = planSection(() => advice.forget());

  function askForAdvice() {
    advice.ask("advice", () => send("GET", "advice"));
  }

  async function load() {
    const [automation, queued] = await Promise.all([get("pause"), get("rebalance")]);
    askForAdvice();
    return { automation, queued };
  }

  function findingsCard() {
    const onclick = () => {
      advice.forget();
      askForAdvice();
      redraw();
    };
    const controls = [
      advice.result ? faint(`As of ${clockTime(advice.answeredAt)}`) : null,
      h("button", { onclick }, "Look again"),
    ];
    return cardWithControls("Findings", controls, findings(advice.result, plans.start));
  }

  return {
    title: "Advice",
    load,
    view: ({ automation, queued }) => [
      pageTitle("Advice", null, pauseButton(automation)),
      automationNotices(automation),
      h(
        "div",
        { class: "split even" },
        findingsCard(),
        h("div", { class: "stack" }, plans.view(), queuedCard(queued)),
      ),
    ],
  };
}

/**
 * @param {Advice | Problem | null} advice
 * @param {(goal: import("./plan.js").Goal) => void} startPlan
 */
function findings(advice, startPlan) {
  if (advice === null) return empty("Looking the fleet over…");
  if (advice instanceof Problem) {
    return notice("bad", `There is no advice to show. ${sentence(advice.message)}`);
  }
  const items = advice.findings.map((finding) => findingItem(finding, startPlan));
  return [
    caveats(advice),
    h("ul", { class: "items", "data-rows": true }, items),
    items.length === 0 ? empty("Nothing was found to mend.") : null,
    advice.notes.length > 0
      ? h(
          "details",
          { class: "more" },
          h("summary", {}, "What else was checked"),
          advice.notes.map((text) => note(text)),
        )
      : null,
  ];
}

/**
 * @param {Finding} finding
 * @param {(goal: import("./plan.js").Goal) => void} startPlan
 */
function findingItem(finding, startPlan) {
  const goal = goalOf(finding);
  const kind = SAVINGS.includes(finding.kind) ? tag("saving", "good") : tag("risk", "warn");
  const button =
    goal && mayChangeFleet() ? h("button", { onclick: () => startPlan(goal) }, "Plan it") : null;
  return h(
    "li",
    { key: `${finding.kind} ${finding.command}` },
    h("div", {}, kind, " ", h("b", {}, finding.summary)),
    h(
      "ul",
      { class: "faint" },
      finding.details.map((detail) => h("li", {}, detail)),
    ),
    finding.nodes.length > 0 ? note("Nodes: ", nodeLinks(finding.nodes, MOST_NODE_NAMES)) : null,
    row(code(finding.command), h("div", { class: "row end" }, button)),
  );
}

/**
 * The plan that a finding's command makes, or null if the command is not `billet rebalance`.
 * @param {Finding} finding
 * @returns {import("./plan.js").Goal | null}
 */
function goalOf({ arguments: words }) {
  if (words[0] !== "rebalance") return null;
  /** @param {string} option */
  const valueOf = (option) => (words.includes(option) ? words[words.indexOf(option) + 1] : null);
  const objective = valueOf("--objective") ?? "balance";
  return {
    objective,
    // These promise a result, which a limit on the moves would fall short of.
    max_moves: objective === "consolidate" || objective === "room" ? "" : null,
    for: valueOf("--for"),
    all_pods: words.includes("--all-pods") ? "true" : null,
  };
}

/** @param {QueuedMoves} queued */
function queuedCard({ moves, dropped }) {
  if (moves.length === 0 && !dropped) return null;
  const button = actionButton({
    label: "Drop them",
    question: "Drop the moves that have not started?",
    details: () =>
      note(`There are ${counted(moves.length, "move")} now. Migrations under way go on.`),
    async perform() {
      await send("DELETE", "rebalance");
      return "The waiting moves are dropped.";
    },
  });
  return cardWithControls(
    "Moves that wait their turn",
    moves.length > 0 ? button : null,
    dropped ? notice("warn", `The rest of the last plan was dropped: ${dropped}`) : null,
    moveTable(moves),
  );
}
