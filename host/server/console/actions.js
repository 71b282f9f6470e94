// Buttons that change something: each asks first, sends one request, and says how that went.

import { Problem, orProblem } from "./api.js";
import { h, render } from "./dom.js";
import { sentence } from "./format.js";
import { redraw, reload } from "./live.js";
import { notice } from "./parts.js";
import { mayChangeFleet } from "./session.js";

/**
 * @typedef {object} Action
 * @property {string} label The button's text.
 * @property {string} question The dialog's title.
 * @property {() => Child} details What the dialog says will happen.
 * @property {() => Promise<Child>} perform Sends the request, and says what was done.
 * @property {string} [name] What a screen reader calls the button, if the label is not enough.
 * @property {boolean} [isPrimary]
 */

/** After no answer, one that cannot be read, or a gateway's, a change may have been made. */
const UNKNOWN_OUTCOME = [0, 200, 502, 504];

let isBusy = false;

/**
 * A button for a change to the fleet; or nothing, if the user may not make one.
 *
 * The action is the one that was on show at the click. A refresh behind the dialog does not
 * replace it, so the request is for what the user has read.
 * @param {Action} action
 */
export function actionButton(action) {
  if (!mayChangeFleet()) return null;
  const attributes = {
    class: action.isPrimary ? "primary" : undefined,
    "aria-label": action.name,
    // Unlike `disabled`, this keeps the focus.
    "aria-disabled": String(isBusy),
    onclick: () => run(action),
  };
  return h("button", attributes, action.label);
}

/** Removes the message about the last action. */
export function dismissOutcome() {
  render(outcomeBox(), null);
}

function outcomeBox() {
  return /** @type {HTMLElement} */ (document.querySelector("#outcome"));
}

/**
 * @param {Tone} tone
 * @param {Child} message
 */
function tell(tone, message) {
  const dismiss = h("button", { class: "quiet", onclick: dismissOutcome }, "Dismiss");
  render(outcomeBox(), [notice(tone, message), isBusy ? null : dismiss]);
}

/** @param {Action} action */
async function run(action) {
  if (isBusy || !(await confirm(action))) return;
  isBusy = true;
  tell("faint", `${action.label}: waiting for the server…`);
  redraw();
  let result;
  try {
    result = await orProblem(action.perform());
  } finally {
    isBusy = false;
  }
  if (result instanceof Problem) {
    tell("bad", describeFailure(result));
  } else {
    tell("good", result);
  }
  redraw();
  await reload();
}

/** @param {Problem} problem */
function describeFailure(problem) {
  const detail = sentence(problem.message);
  if (UNKNOWN_OUTCOME.includes(problem.status)) {
    return `${detail} The change may or may not have been made; look before you try again.`;
  }
  if (problem.status === 412) {
    return `Nothing was done, because what you saw has changed meanwhile. ${detail}`;
  }
  return `Nothing was done. ${detail}`;
}

/**
 * @param {Action} action
 * @returns {Promise<boolean>}
 */
function confirm({ question, label, details }) {
  const dialog = document.createElement("dialog");
  dialog.className = "card";
  dialog.ariaLabel = question;
  render(dialog, [
    h("h2", {}, question),
    details(),
    h(
      "form",
      { method: "dialog", class: "row" },
      h("button", { autofocus: true }, "Cancel"),
      h("button", { class: "primary", value: "yes" }, label),
    ),
  ]);
  document.body.append(dialog);
  dialog.showModal();

  // A question does not outlive the page that it is about.
  const cancel = () => dialog.close();
  addEventListener("hashchange", cancel);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", cancel);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
