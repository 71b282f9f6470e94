// Cordoning and draining a node, and how far a drain has come.

import { actionButton } from "./actions.js";
import { path, send } from "./api.js";
import { h } from "./dom.js";
import { counted, figure } from "./format.js";
import { card, link, note, notice } from "./parts.js";

/**
 * @typedef {object} Change
 * @property {string} label
 * @property {string} question
 * @property {string} effect
 * @property {object} patch
 * @property {string} result How the node then is.
 */

/** @param {FleetNode} node */
export function maintenanceButtons(node) {
  return [cordonChange(node), statusChange(node)].map((change) => {
    return actionButton({
      label: change.label,
      question: change.question,
      details: () => note(change.effect),
      async perform() {
        await send("PATCH", path`nodes/${node.name}`, change.patch);
        return `${node.name} is ${change.result}.`;
      },
    });
  });
}

/**
 * @param {FleetNode} node
 * @returns {Change}
 */
function cordonChange({ name, eligible }) {
  if (eligible) {
    return {
      label: "Cordon",
      question: `Cordon ${name}?`,
      effect: "It takes no new replicas. Those that it has stay.",
      patch: { eligible: false },
      result: "cordoned",
    };
  }
  return {
    label: "Uncordon",
    question: `Uncordon ${name}?`,
    effect: "While it is ready, it takes new replicas again.",
    patch: { eligible: true },
    result: "uncordoned",
  };
}

/**
 * @param {FleetNode} node
 * @returns {Change}
 */
function statusChange({ name, status, replicas, eligible }) {
  if (status === "ready") {
    return {
      label: "Drain",
      question: `Drain ${name}?`,
      effect:
        `It has ${counted(replicas, "replica")}. Each starts on another node before it stops ` +
        "here, and the node takes no new ones.",
      patch: { status: "draining" },
      result: "draining",
    };
  }
  const isDraining = status === "draining";
  return {
    label: isDraining ? "End the drain" : "Mark as ready",
    question: isDraining ? `End the drain of ${name}?` : `Mark ${name} as ready?`,
    effect: eligible
      ? "It keeps the replicas that it still has, and takes new ones."
      : "It keeps the replicas that it still has, and stays cordoned.",
    patch: { status: "ready" },
    result: eligible ? "ready" : `cordoned, and no longer ${status}`,
  };
}

/** @param {Drain} drain */
export function drainProgress({ left, migrating, obstacles }) {
  if (left === 0 && migrating === 0 && obstacles.length === 0) {
    return notice("good", "The drain is complete: nothing is left on this node.");
  }
  const stops = obstacles.map(({ workload, reason }) => {
    return notice("warn", workload ? [link("workloads", workload), ": "] : null, reason);
  });
  return card(
    "Drain",
    h("p", {}, `${counted(left, "replica")} left, ${figure(migrating)} migrating.`),
    stops.length > 0 ? [h("h3", {}, "What stops it"), stops] : null,
  );
}
