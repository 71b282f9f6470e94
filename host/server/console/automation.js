// Whether the server is moving and evicting replicas by itself.

import { actionButton } from "./actions.js";
import { send } from "./api.js";
import { note, notice } from "./parts.js";

/** @param {Automation} automation */
export function automationNotices({ paused, holding_off }) {
  return [
    paused ? notice("warn", "Automatic moves and evictions are paused.") : null,
    holding_off ? notice("warn", "Replicas on silent nodes are being left where they are.") : null,
  ];
}

/** @param {Automation} automation */
export function pauseButton({ paused }) {
  if (paused) {
    return actionButton({
      label: "Resume moves",
      question: "Resume automatic moves and evictions?",
      details: () => note("Those that the pause has held back start at once."),
      async perform() {
        await send("POST", "resume");
        return "Resumed.";
      },
    });
  }
  return actionButton({
    label: "Pause moves",
    question: "Pause automatic moves and evictions?",
    details: () => note("Drains and rebalancing wait until you resume. New work is still placed."),
    async perform() {
      await send("POST", "pause");
      return "Paused.";
    },
  });
}
