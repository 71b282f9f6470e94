// What stops a pending workload, and when it may start.

import { withStop } from "./format.js";
import { card, facts, faint, link, nodeLinks, notice, relativeTime, when } from "./parts.js";

const WAITS_FOR = {
  quota: "quota",
  turn: "its turn",
  room: "room",
  rule: "an allowed node",
};

/** @param {Workload} workload */
export function waitReason(workload) {
  return workload.wait_reason ?? workload.summary;
}

/** @param {Workload} workload */
export function waitsFor(workload) {
  return workload.waits_for ? WAITS_FOR[workload.waits_for] : null;
}

/** @param {Workload} workload */
export function expectedStart(workload) {
  return relativeTime(workload.expected_start) ?? faint("not known");
}

/** @param {Workload} workload */
export function isWaiting(workload) {
  return workload.status === "pending" || workload.status === "partial";
}

/** @param {Workload} workload One that waits. */
export function waitingCard(workload) {
  const { position, queue = "default", reservation = [] } = workload;
  const reason = waitReason(workload);
  const line = position ? [`number ${position} in `, link("queues", queue)] : null;
  return card(
    "What stops it",
    notice("warn", withStop(workload.summary)),
    workload.summary.includes(reason) ? null : notice("warn", withStop(reason)),
    facts([
      ["Waits for", waitsFor(workload)],
      ["Place in line", line],
      ["Waiting since", when(workload.waiting_since)],
      ["Expected start", expectedStart(workload)],
      ["Room kept on", reservation.length > 0 ? nodeLinks([...new Set(reservation)], 8) : null],
    ]),
  );
}
