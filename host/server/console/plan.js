// Making a plan of moves, showing the fleet before and after it, and applying it.

import { actionButton } from "./actions.js";
import { setting, storeSettings } from "./address.js";
import { Problem, send } from "./api.js";
import { balanceFigure, balanceParts } from "./balance.js";
import { h } from "./dom.js";
import { clockTime, counted, figure, replicaName, sentence } from "./format.js";
import { menu, withValue } from "./forms.js";
import { redraw } from "./live.js";
import { Lookup } from "./lookup.js";
import { card, caveats, empty, faint, link, nodeLinks, note, notice, row } from "./parts.js";
import { mayChangeFleet } from "./session.js";
import { table } from "./table.js";

/**
 * What a plan is for, as the address holds it.
 * @typedef {Record<"objective" | "for" | "all_pods" | "max_moves", string | null>} Goal
 */

const OBJECTIVES = new Map([
  ["balance", "A better balance"],
  ["policy", "The nodes that the policy prefers"],
  ["consolidate", "Freeing nodes"],
  ["room", "Room for a pending workload"],
]);

const DEFAULT_MAX_MOVES = "20";
const MOST_ROWS = 200;
const MOST_NAMES = 10;

/**
 * The part of the Advice page that plans. A plan is made when asked for and never refreshed, so
 * the moves that are applied are those that were read.
 * @param {() => void} onApplied
 */
export function planSection(onApplied) {
  /** @type {Lookup<Plan>} */
  const plan = new Lookup();

  function makePlan() {
    const budget = setting("max_moves") ?? DEFAULT_MAX_MOVES;
    const maxMoves = budget === "" ? undefined : Number(budget);
    plan.forget();
    plan.ask("plan", () => send("POST", "rebalance", { ...goalFields(), max_moves: maxMoves }));
    redraw();
  }

  /**
   * A plan for other settings must not stay on show.
   * @param {Record<string, string | null>} changes
   */
  function change(changes) {
    storeSettings(changes);
    plan.forget();
    redraw();
  }

  /** @param {Goal} goal */
  function start(goal) {
    storeSettings(goal);
    makePlan();
    document.querySelector("#plan")?.scrollIntoView({ block: "center" });
  }

  /** @param {Plan} shown */
  async function apply(shown) {
    const request = { ...goalFields(), moves: shown.moves, apply: true };
    /** @type {Plan} */
    let applied;
    try {
      applied = await send("POST", "rebalance", request);
    } finally {
      // Even a refusal or a lost answer means that the fleet may no longer be as the plan found it.
      plan.forget();
      onApplied();
    }
    const started = counted(applied.started, "move");
    return `Applied: ${started} started, and ${figure(applied.queued)} queued.`;
  }

  function result() {
    if (plan.isPending) return empty("Planning…");
    if (plan.result === null) return note("Planning changes nothing. You see the moves first.");
    if (plan.result instanceof Problem) return notice("bad", sentence(plan.result.message));
    return planView(plan.result, plan.answeredAt, apply);
  }

  function view() {
    if (!mayChangeFleet()) {
      return card(
        "Plan",
        note("Planning and applying moves need an admin's token for the whole fleet."),
      );
    }
    return card("Plan", goalForm(change, makePlan), result());
  }

  return { view, start };
}

function goalFields() {
  const objective = setting("objective") ?? "balance";
  return {
    objective,
    for: objective === "room" ? (setting("for") ?? "") : undefined,
    all_pods: setting("all_pods") === "true",
  };
}

/**
 * @param {(changes: Record<string, string | null>) => void} change
 * @param {() => void} submit
 */
function goalForm(change, submit) {
  const goal = goalFields();
  const workload = h("input", {
    "aria-label": "Pending workload",
    placeholder: "Pending workload",
    required: true,
    value: goal.for,
    oninput: withValue((name) => change({ for: name })),
  });
  const budget = h("input", {
    type: "number",
    min: 1,
    max: 100_000,
    placeholder: "any",
    value: setting("max_moves") ?? DEFAULT_MAX_MOVES,
    oninput: withValue((count) => change({ max_moves: count })),
  });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    submit();
  }
  return h(
    "form",
    { id: "plan", class: "row", onsubmit },
    menu("For", OBJECTIVES, goal.objective, (objective) => change({ objective, all_pods: null })),
    goal.objective === "room" ? workload : null,
    h("label", {}, faint("Most moves"), budget),
    h("button", {}, "Make a plan"),
  );
}

/**
 * @param {Plan} plan
 * @param {Date} madeAt
 * @param {(plan: Plan) => Promise<string>} apply
 */
function planView(plan, madeAt, apply) {
  const remarks = [roomOutcome(plan), caveats(plan), stuckReplicas(plan)];
  if (plan.moves.length === 0) return [empty("The plan has no moves."), remarks];

  const count = counted(plan.moves.length, "move");
  const button = actionButton({
    label: "Apply",
    isPrimary: true,
    question: `Apply ${count}?`,
    details: () => [
      note("The server checks these moves again, and makes no others."),
      moveTable(plan.moves),
    ],
    perform: () => apply(plan),
  });
  const adviceOnly = faint("It moves another scheduler's pods, so it is only advice.");
  return [
    h("h3", {}, `${count}, planned at ${clockTime(madeAt)}`),
    plan.converged ? null : note("It stopped at its limit of moves or time, so more may help."),
    remarks,
    beforeAndAfter(plan),
    plan.freed?.length ? h("p", {}, "It frees ", nodeLinks(plan.freed, MOST_NAMES), ".") : null,
    h("div", { class: "pager" }, row(goalFields().all_pods ? adviceOnly : button)),
    h("h3", {}, "Moves"),
    moveTable(plan.moves),
  ];
}

/** @param {Plan} plan */
function roomOutcome({ room }) {
  if (!room) return null;
  const workload = link("workloads", room.workload);
  if (room.reason) return notice("warn", "It makes no room for ", workload, `: ${room.reason}`);
  return notice("good", "After the moves there is room for ", workload, ".");
}

/** @param {Plan} plan */
function stuckReplicas({ stuck = [] }) {
  const lines = stuck.slice(0, MOST_NAMES).map((replica) => {
    return notice(
      "warn",
      `${replicaName(replica)} stays although ${replica.reason}: ${replica.cause}`,
    );
  });
  const rest = stuck.length - lines.length;
  return [lines, rest > 0 ? note(`${figure(rest)} more cannot be moved.`) : null];
}

/** @param {Plan} plan */
function beforeAndAfter({ objective, moves, before, after, consolidation }) {
  const parts = [{ part: "total", name: "Balance score" }, ...balanceParts(before)];
  const rows = parts.map(({ part, name }) => ({
    name,
    before: balanceFigure(before[part], before.total),
    after: balanceFigure(after[part], before.total),
  }));
  if (consolidation) {
    const { nodes, watts } = consolidation;
    rows.unshift(
      { name: "Nodes in use", before: figure(nodes.before), after: figure(nodes.after) },
      { name: "Watts saved", before: "", after: figure(watts) },
    );
  }
  if (objective === "policy") rows.unshift(...policyGain(moves));
  return table(rows, {
    key: (measure) => measure.name,
    columns: [
      { title: "Measure", cell: (measure) => measure.name },
      { title: "Before", isFigure: true, cell: (measure) => measure.before },
      { title: "After", isFigure: true, cell: (measure) => measure.after },
    ],
  });
}

/**
 * What a plan for the policy gains. Its scores are replicas' totals, and a vetoed node has none.
 * @param {Move[]} moves
 */
function policyGain(moves) {
  // Replicas that move together share a step, and its scores.
  const steps = new Map(moves.map((move) => [move.step, move]));
  let before = 0;
  let after = 0;
  for (const move of steps.values()) {
    if (move.score_before === null) continue;
    before += move.score_before;
    after += move.score_after;
  }
  const vetoed = moves.filter((move) => move.score_before === null).length;
  return [
    { name: "Points of the moved replicas", before: figure(before, 1), after: figure(after, 1) },
    { name: "Moved replicas on vetoed nodes", before: figure(vetoed), after: "0" },
  ];
}

/** @param {Move[]} moves */
export function moveTable(moves) {
  const rest = moves.length - MOST_ROWS;
  return [
    table(moves.slice(0, MOST_ROWS), {
      key: (move) => `${move.step} ${replicaName(move)}`,
      columns: [
        { title: "Step", isFigure: true, isMinor: true, cell: (move) => move.step },
        { title: "Replica", cell: (move) => link("workloads", move.workload, replicaName(move)) },
        { title: "Move", cell: route },
        { title: "Why", isProse: true, cell: (move) => move.reason },
      ],
    }),
    rest > 0 ? note(`And ${figure(rest)} more.`) : null,
  ];
}

/** @param {Move} move */
function route({ from, to, standby_from: oldStandby, standby_to: newStandby }) {
  return [
    from === to ? null : h("div", {}, link("nodes", from), " → ", link("nodes", to)),
    oldStandby === newStandby
      ? null
      : faint(`standby ${oldStandby ?? "none"} → ${newStandby ?? "none"}`),
  ];
}
